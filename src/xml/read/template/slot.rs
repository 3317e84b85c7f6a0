//! Finds the end of a slot's value. A value may have only *plain* characters: those that XML allows
//! there, that the parser leaves unchanged, and that cannot end the value.

const CHUNK: usize = 16;
/// The first byte of the characters from U+F000 on, of which XML forbids U+FFFE and U+FFFF.
const LAST_BLOCK: u8 = 0xEF;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Slot {
    Attribute { quote: u8 },
    Text,
}

impl Slot {
    /// The length of the plain value at the start of `bytes`. An empty text gives `None`, because
    /// it makes no node.
    #[inline]
    pub fn length_in(self, bytes: &[u8]) -> Option<usize> {
        let mut length = 0;
        loop {
            length += self.next_special(&bytes[length..])?;
            match bytes[length..] {
                [LAST_BLOCK, 0xBF, 0xBE | 0xBF, ..] => break,
                [LAST_BLOCK, ..] => length += 1,
                _ => break,
            }
        }
        (length > 0 || self != Self::Text).then_some(length)
    }

    /// The offset of the first character that may not be plain.
    #[inline(always)]
    fn next_special(self, bytes: &[u8]) -> Option<usize> {
        let is_special = |byte: u8| (byte == b'<') | (byte == b'&') | (byte == LAST_BLOCK);
        match self {
            // The parser turns tabs and line ends into spaces.
            Self::Attribute { quote } => position(bytes, |byte| {
                is_special(byte) | (byte < b' ') | (byte == quote)
            }),
            // A `>` may be the end of `]]>`, and the parser turns a CR into an LF.
            Self::Text => position(bytes, |byte| {
                let is_control = (byte < b' ') & (byte != b'\t') & (byte != b'\n');
                is_special(byte) | is_control | (byte == b'>')
            }),
        }
    }

    pub fn is_closed_by(self, byte: u8) -> bool {
        match self {
            Self::Attribute { quote } => byte == quote,
            Self::Text => byte == b'<',
        }
    }
}

/// Like `Iterator::position`, in a form that compiles to vector instructions. `memchr` searches for
/// at most three bytes.
#[inline(always)]
fn position(bytes: &[u8], is_match: impl Fn(u8) -> bool) -> Option<usize> {
    let (chunks, tail) = bytes.as_chunks::<CHUNK>();
    for (index, chunk) in chunks.iter().enumerate() {
        let found = u128::from_le_bytes(chunk.map(|byte| u8::from(is_match(byte)).wrapping_neg()));
        if found != 0 {
            return Some(index * CHUNK + found.trailing_zeros() as usize / 8);
        }
    }
    Some(chunks.len() * CHUNK + tail.iter().position(|byte| is_match(*byte))?)
}

//! Bytes to text, for every file and body that Pathbell reads whole.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

pub(crate) struct Decoded<'a> {
    /// Has no byte order mark. Malformed bytes are replaced by U+FFFD.
    pub text: Cow<'a, str>,
    pub encoding: &'static Encoding,
    /// The offset in `text` at which the first malformed bytes were replaced.
    pub malformed_at: Option<usize>,
}

/// Decodes by the byte order mark if there is one, else as `declared`, else as UTF-8.
pub(crate) fn decode_text<'a>(bytes: &'a [u8], declared: Option<&'static Encoding>) -> Decoded<'a> {
    let (text, encoding, is_malformed) = declared.unwrap_or(UTF_8).decode(bytes);
    // A search for U+FFFD would also find one that the input really has.
    let malformed_at = is_malformed.then(|| {
        let mut valid = String::with_capacity(text.len() + 4);
        let mut decoder = encoding.new_decoder_with_bom_removal();
        let _ = decoder.decode_to_string_without_replacement(bytes, &mut valid, true);
        valid.len()
    });
    Decoded {
        text,
        encoding,
        malformed_at,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_overrides_the_declared_encoding() {
        let latin = Some(encoding_rs::WINDOWS_1252);
        assert_eq!(decode_text(b"\xe9", latin).text, "é");
        assert_eq!(decode_text(b"\xef\xbb\xbf\xc3\xa9", latin).text, "é");
        assert_eq!(decode_text(b"\xff\xfe\xe9\0", None).text, "é");
    }

    #[test]
    fn malformed_bytes_are_located_after_a_real_replacement_character() {
        let decoded = decode_text(b"\xef\xbb\xbf\xef\xbf\xbda\xffb", None);
        assert_eq!(decoded.text, "\u{fffd}a\u{fffd}b");
        assert_eq!(decoded.malformed_at, Some(4));
    }
}

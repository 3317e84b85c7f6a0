//! A position in XML text, and the reading of its smallest parts: names, values and references.

use memchr::memmem;
use wide::u8x16;

use super::error::{Error, Result};
use crate::xml::characters::{continues_name, is_forbidden, starts_name};
use crate::xml::storage::{QName, Span};

/// The first byte of the characters from U+F000 on, of which XML forbids U+FFFE and U+FFFF.
const LAST_BLOCK: u8 = 0xEF;

const STARTS_NAME: u8 = 1;
const CONTINUES_NAME: u8 = 2;
/// What each ASCII character may do in a name.
static NAME_BYTES: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] = starts_name(byte as char) as u8 * STARTS_NAME
            + continues_name(byte as char) as u8 * CONTINUES_NAME;
        byte += 1;
    }
    table
};

#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    /// The document. Within an entity, it ends where the entity's value does.
    pub text: &'a str,
    pub at: usize,
}

/// Bytes in a SIMD register. Each test sets all bits of the bytes that pass it.
#[derive(Clone, Copy)]
struct Chunk(u8x16);

impl Chunk {
    const BYTES: usize = 16;

    /// A shorter text is padded with zeros.
    #[inline(always)]
    fn first_of(text: &[u8]) -> Self {
        #[cold]
        fn padded(text: &[u8]) -> [u8; Chunk::BYTES] {
            std::array::from_fn(|at| text.get(at).copied().unwrap_or(0))
        }
        Self(u8x16::from_array(
            text.first_chunk().copied().unwrap_or_else(|| padded(text)),
        ))
    }

    #[inline(always)]
    fn is(self, byte: u8) -> u8x16 {
        self.0.simd_eq(u8x16::splat(byte))
    }

    #[inline(always)]
    fn is_within(self, first: u8, last: u8) -> u8x16 {
        let offsets = self.0 - u8x16::splat(first);
        offsets.min(u8x16::splat(last - first)).simd_eq(offsets)
    }

    #[inline(always)]
    fn is_control(self) -> u8x16 {
        self.is_within(0, b' ' - 1)
    }

    #[inline(always)]
    fn is_markup(self) -> u8x16 {
        self.is(b'<') | self.is(b'>') | self.is(b'&')
    }
}

pub(super) enum Reference<'a> {
    Character(char),
    Entity(&'a str),
}

impl<'a> Scanner<'a> {
    /// A scanner for a part of the same text.
    pub fn within(self, span: Span) -> Self {
        Self {
            text: &self.text[..span.range().end],
            at: span.range().start,
        }
    }

    #[inline(always)]
    pub fn rest(self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline(always)]
    pub fn peek(self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    #[cold]
    pub fn error(self, cause: impl Into<String>) -> Box<Error> {
        let before = &self.text[..self.text.floor_char_boundary(self.at)];
        Error::after(before, cause).into()
    }

    #[cold]
    pub fn expected(self, what: &str) -> Box<Error> {
        match self.text[self.at..].chars().next() {
            Some(found) => self.error(format!("expected {what}, not {found:?}")),
            None => self.cut_short(),
        }
    }

    #[cold]
    pub fn cut_short(self) -> Box<Error> {
        let cause = "the XML ends before its elements are closed";
        Error::after(self.text.trim_end(), cause).into()
    }

    /// Skips `literal` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, literal: &str) -> bool {
        let is_next = self.rest().starts_with(literal.as_bytes());
        if is_next {
            self.at += literal.len();
        }
        is_next
    }

    /// Skips `</name>` if it comes next. `name` is an earlier part of the text.
    #[inline(always)]
    pub fn eat_end_tag(&mut self, name: Span) -> bool {
        let (bytes, start, len) = (self.text.as_bytes(), self.at + 2, name.range().len());
        if bytes.get(start + len) != Some(&b'>') {
            return false;
        }
        // Comparing one wide word takes a fraction of the time of a call to `memcmp`.
        let word_at = |at: usize| Some(u128::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let is_next = match word_at(start).zip(word_at(name.range().start)) {
            Some((one, other)) if len <= 16 => (one ^ other).trailing_zeros() as usize >= 8 * len,
            _ => bytes.get(name.range()) == Some(&bytes[start..start + len]),
        };
        if is_next {
            self.at = start + len + 1;
        }
        is_next
    }

    #[inline(always)]
    pub fn expect(&mut self, literal: &str) -> Result<()> {
        match self.eat(literal) {
            true => Ok(()),
            false => Err(self.expected(&format!("'{literal}'"))),
        }
    }

    /// Returns whether there were any.
    #[inline(always)]
    pub fn skip_spaces(&mut self) -> bool {
        let start = self.at;
        while let Some(b' ' | b'\t' | b'\r' | b'\n') = self.peek() {
            self.at += 1;
        }
        self.at > start
    }

    pub fn expect_spaces(&mut self) -> Result<()> {
        match self.skip_spaces() {
            true => Ok(()),
            false => Err(self.expected("a space")),
        }
    }

    /// Skips an opening quote, and returns it.
    pub fn quote(&mut self) -> Result<u8> {
        let quote = self.peek().filter(|byte| matches!(byte, b'"' | b'\''));
        let quote = quote.ok_or_else(|| self.expected("a quote"))?;
        self.at += 1;
        Ok(quote)
    }

    /// Reads what stands between two quotes, as it is.
    pub fn quoted(&mut self) -> Result<Span> {
        let quote = self.quote()?;
        self.until(&[quote])
    }

    /// Reads up to `end`, and skips that too.
    pub fn until(&mut self, end: &[u8]) -> Result<Span> {
        let start = self.at;
        let length = memmem::find(self.rest(), end).ok_or_else(|| self.cut_short())?;
        let mut content = self.within(Span::new(start, start + length));
        while content.skip_plain_text(true).is_some() {
            content.character()?;
        }
        self.at += length + end.len();
        Ok(Span::new(start, start + length))
    }

    /// Reads a character that XML allows.
    pub fn character(&mut self) -> Result<char> {
        let character = self.text[self.at..].chars().next();
        let character = character.ok_or_else(|| self.cut_short())?;
        if is_forbidden(character) {
            return Err(self.error(format!("XML does not allow the character {character:?}")));
        }
        self.at += character.len_utf8();
        Ok(character)
    }

    /// Skips the characters that stand for themselves in a text, and returns the byte after them.
    /// Markup stands for itself if the text `is_literal`.
    #[inline(always)]
    pub fn skip_plain_text(&mut self, is_literal: bool) -> Option<u8> {
        self.skip_until(|chunk| {
            let control = chunk.is_control() & !chunk.is(b'\t') & !chunk.is(b'\n');
            match is_literal {
                true => control | chunk.is(LAST_BLOCK),
                false => control | chunk.is(LAST_BLOCK) | chunk.is_markup(),
            }
        })
    }

    /// The same in an attribute's value, where tabs and line ends become spaces.
    #[inline(always)]
    pub fn skip_plain_value(&mut self, quote: u8) -> Option<u8> {
        self.skip_until(|chunk| {
            chunk.is_markup() | chunk.is(quote) | chunk.is_control() | chunk.is(LAST_BLOCK)
        })
    }

    /// Like `memchr`, but for more than three bytes. `is_end` must accept a zero: the text is padded
    /// with zeros, and the loop would run past its end otherwise.
    #[inline(always)]
    fn skip_until(&mut self, is_end: impl Fn(Chunk) -> u8x16) -> Option<u8> {
        loop {
            match is_end(Chunk::first_of(self.rest())).to_bitmask() {
                0 => self.at += Chunk::BYTES,
                ends => {
                    self.at += ends.trailing_zeros() as usize;
                    return self.peek();
                }
            }
        }
    }

    /// Reads a name that has at most one colon. One at its start, as in Vue's `:class`, is ignored.
    #[inline(always)]
    pub fn qname(&mut self) -> Result<QName> {
        let start = self.at as u32;
        let mut local = Span::default();
        if self.peek() != Some(b':') {
            local = self.name_without_colon()?;
        }
        if self.eat(":") {
            local = self.name_without_colon()?;
        }
        Ok(QName { start, local })
    }

    #[inline(always)]
    fn name_without_colon(&mut self) -> Result<Span> {
        let start = self.at;
        let may = |byte: Option<u8>, role| byte.is_some_and(|b| NAME_BYTES[b as usize] & role != 0);
        if may(self.peek(), STARTS_NAME) {
            self.at += 1;
            while may(self.peek(), CONTINUES_NAME) {
                self.at += 1;
            }
            if self.peek().is_some_and(|byte| byte.is_ascii()) {
                return Ok(Span::new(start, self.at));
            }
        }
        self.at = Self { at: start, ..*self }.end_of_name(false)?;
        Ok(Span::new(start, self.at))
    }

    /// Reads the name of an entity or of a processing instruction.
    pub fn name(&mut self) -> Result<&'a str> {
        let start = self.at;
        self.at = self.end_of_name(true)?;
        Ok(&self.text[start..self.at])
    }

    #[inline(never)]
    fn end_of_name(self, allows_colon: bool) -> Result<usize> {
        let (rest, is_colon) = (&self.text[self.at..], |c| allows_colon && c == ':');
        match rest.starts_with(|c| starts_name(c) || is_colon(c)) {
            true => {
                let after = rest.trim_start_matches(|c| continues_name(c) || is_colon(c));
                Ok(self.text.len() - after.len())
            }
            false => Err(self.expected("a name")),
        }
    }

    /// Reads from `&` to `;`.
    pub fn reference(&mut self) -> Result<Reference<'a>> {
        const PREDEFINED: [(&str, char); 5] = [
            ("&lt;", '<'),
            ("&gt;", '>'),
            ("&amp;", '&'),
            ("&quot;", '"'),
            ("&apos;", '\''),
        ];

        for (written, character) in PREDEFINED {
            if self.eat(written) {
                return Ok(Reference::Character(character));
            }
        }
        let start = *self;
        self.at += 1;
        let reference = match self.eat("#") {
            true => self.numbered_character().map(Reference::Character),
            false => self.name().ok().map(Reference::Entity),
        };
        reference
            .filter(|_| self.eat(";"))
            .ok_or_else(|| match self.peek() {
                Some(_) => start.error("malformed entity reference; write & itself as &amp;"),
                None => self.cut_short(),
            })
    }

    fn numbered_character(&mut self) -> Option<char> {
        let radix = if self.eat("x") { 16 } else { 10 };
        let start = self.at;
        while self.peek().is_some_and(|b| char::from(b).is_digit(radix)) {
            self.at += 1;
        }
        let number = u32::from_str_radix(&self.text[start..self.at], radix).ok()?;
        char::from_u32(number).filter(|character| !is_forbidden(*character))
    }
}

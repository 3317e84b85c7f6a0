//! The parser's position in the text: reads tokens there, and makes errors with hints.

use std::fmt::Display;

use super::error::{Parsed, SyntaxError};
use crate::xpath::read_number;

/// A prefix, if there is one, and a local name or `*`.
pub(super) type QName<'a> = (Option<&'a str>, &'a str);

/// Always positioned after any white space. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let rest = text.trim_ascii_start();
        Self { text, rest }
    }

    pub fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    #[inline]
    pub fn peek_byte(&self) -> Option<u8> {
        self.rest.bytes().next()
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_ascii_start();
        taken
    }

    /// Consumes a symbol or a whole word, if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, token: &str) -> bool {
        // The first byte rules out nearly all of the operators that are tried at each position.
        if self.rest.as_bytes().first() != token.as_bytes().first() {
            return false;
        }
        let is_word = token.as_bytes()[0].is_ascii_alphabetic();
        let found = self.rest.as_bytes().starts_with(token.as_bytes())
            && !(is_word && self.rest[token.len()..].starts_with(is_name_start));
        if found {
            self.take(token.len());
        }
        found
    }

    #[inline(always)]
    pub fn eat_any<T: Copy>(&mut self, tokens: &[(&str, T)]) -> Option<T> {
        for (token, meaning) in tokens {
            if self.eat(token) {
                return Some(*meaning);
            }
        }
        None
    }

    #[inline(always)]
    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{token}`"))),
        }
    }

    #[inline]
    pub fn is_at_name(&self) -> bool {
        self.rest.starts_with(is_name_start)
    }

    /// `name`, `prefix:name` or `prefix:*`.
    #[inline(always)]
    pub fn name(&mut self) -> Option<QName<'a>> {
        let first = leading_name(self.rest)?;
        if self.rest.as_bytes().get(first.len()) != Some(&b':') {
            return Some((None, self.take(first.len())));
        }
        Some(self.qualified_name(first))
    }

    fn qualified_name(&mut self, first: &'a str) -> QName<'a> {
        let second = self.rest[first.len()..]
            .strip_prefix(':')
            .and_then(|after| {
                leading_name(after).or_else(|| after.starts_with('*').then_some("*"))
            });
        self.take(first.len() + second.map_or(0, |local| 1 + local.len()));
        second.map_or((None, first), |local| (Some(first), local))
    }

    #[inline]
    pub fn literal(&mut self) -> Parsed<Option<&'a str>> {
        let Some(quote @ (b'\'' | b'"')) = self.peek_byte() else {
            return Ok(None);
        };
        let Some(length) = memchr::memchr(quote, &self.rest.as_bytes()[1..]) else {
            let hint = format!("end it with {}", char::from(quote));
            return Err(self.error_at(self.offset(), "this text is never closed", hint));
        };
        Ok(Some(&self.take(length + 2)[1..=length]))
    }

    #[inline]
    pub fn number(&mut self, strict: bool) -> Parsed<Option<f64>> {
        let bytes = self.rest.as_bytes();
        if !matches!(bytes, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]) {
            return Ok(None);
        }
        let after_digits = |from: usize| {
            from + bytes[from..]
                .iter()
                .take_while(|b| b.is_ascii_digit())
                .count()
        };
        let mut end = after_digits(0);
        if bytes.get(end) == Some(&b'.') {
            end = after_digits(end + 1);
        }
        if let [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] =
            bytes[end..]
        {
            if strict {
                let cause = "numbers have no exponent in strict XPath 1.0";
                return Err(self.error_at(self.offset() + end, cause, "write the digits out"));
            }
            end = after_digits(end + 2);
        }
        Ok(Some(read_number(self.take(end), strict)))
    }

    #[cold]
    pub fn error_at(&self, offset: usize, cause: impl Display, hint: impl Display) -> SyntaxError {
        SyntaxError {
            position: self.text[..offset].chars().count() + 1,
            message: format!("{cause}; {hint}"),
        }
    }

    /// The error for finding something other than `wanted` here.
    #[cold]
    pub fn expected(&self, wanted: &str) -> SyntaxError {
        let found = match (leading_name(self.rest), self.peek()) {
            (Some(name), _) => format!("`{name}`"),
            (None, Some(symbol @ ('\'' | '"' | '\\'))) => format!("`{symbol}`"),
            (None, Some(symbol)) => format!("`{}`", symbol.escape_debug()),
            (None, None) => "the end".to_owned(),
        };
        let cause = format!("expected {wanted}, found {found}");
        self.error_at(self.offset(), cause, self.hint())
    }

    /// A guess at what the author meant to write at this position.
    fn hint(&self) -> &'static str {
        let before = self.text[..self.offset()].trim_ascii_end();
        let word = leading_name(self.rest)
            .unwrap_or_default()
            .to_ascii_lowercase();
        match (self.peek(), word.as_str()) {
            (None, _) if before.is_empty() => "write an expression such as //Machine[Load > 4]",
            (None, _) => "the expression is not finished",
            (Some('='), _) if before.ends_with('=') => "equality is a single =",
            (Some('>'), _) if before.ends_with('<') => "write != for \"is not\"",
            (Some('<' | '>'), _) if before.ends_with('=') => "write <= or >=",
            (Some('|'), _) if before.ends_with('|') => "write `or` for ||",
            (Some('&'), _) => "write `and` for &&, and < and > as they are",
            (Some('!'), _) => "write not(…) to negate, and != for \"is not\"",
            (Some('$'), _) => "there are no variables, so write the value itself",
            (Some('‘' | '’' | '“' | '”' | '`'), _) => {
                "put text in straight quotes, ' or \""
            }
            (Some(')' | ']'), _) => "check that the brackets pair up and none is empty",
            (Some(space), _) if space.is_whitespace() => "use a plain space",
            (_, "and" | "or" | "div" | "mod") => "operators are written in lower case",
            (_, "like" | "contains") => "write contains(field, 'text')",
            (_, "in") => "write field = 'a' or field = 'b'",
            _ => "join conditions with `and` or `or`, and put text in quotes",
        }
    }
}

/// For each byte, whether it is an ASCII character that a name may contain.
const IS_ASCII_NAME_PART: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte.is_ascii() {
        table[byte as usize] = is_name_part(byte as char);
        byte += 1;
    }
    table
};

#[inline(always)]
fn leading_name(text: &str) -> Option<&str> {
    if !text.bytes().next()?.is_ascii_alphabetic() && !text.starts_with(is_name_start) {
        return None;
    }
    let mut end = text
        .bytes()
        .take_while(|byte| IS_ASCII_NAME_PART[usize::from(*byte)])
        .count();
    if text
        .as_bytes()
        .get(end)
        .is_some_and(|byte| !byte.is_ascii())
    {
        end = text.find(|c| !is_name_part(c)).unwrap_or(text.len());
    }
    Some(&text[..end])
}

/// XML's `NameStartChar`, without the colon.
#[inline]
const fn is_name_start(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphabetic() || c == '_';
    }
    matches!(c as u32,
        0xC0..=0xD6 | 0xD8..=0xF6 | 0xF8..=0x2FF | 0x370..=0x37D | 0x37F..=0x1FFF | 0x200C..=0x200D
        | 0x2070..=0x218F | 0x2C00..=0x2FEF | 0x3001..=0xD7FF | 0xF900..=0xFDCF | 0xFDF0..=0xFFFD
        | 0x10000..=0xEFFFF)
}

const fn is_name_part(c: char) -> bool {
    is_name_start(c)
        || matches!(c, '0'..='9' | '-' | '.' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}' | '\u{2040}')
}

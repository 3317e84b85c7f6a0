//! The parser's place in the text, the tokens that it reads there, and hints at what it finds.

use std::fmt::Display;

use super::{Parsed, SyntaxError};
use crate::xpath::read_number;

/// Always rests after any white space. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Cursor<'a> {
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

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_ascii_start();
        taken
    }

    /// Passes over a symbol or a whole word, if it comes next.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        // The first byte alone rules out nearly all of the operators that are tried at each place.
        if self.rest.as_bytes().first() != token.as_bytes().first() {
            return false;
        }
        let found = self.rest.strip_prefix(token).is_some_and(|after| {
            !(token.starts_with(is_name_start) && after.starts_with(is_name_start))
        });
        if found {
            self.take(token.len());
        }
        found
    }

    #[inline]
    pub fn eat_any<T: Copy>(&mut self, tokens: &[(&str, T)]) -> Option<T> {
        let (_, meaning) = tokens.iter().find(|(token, _)| self.eat(token))?;
        Some(*meaning)
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        match self.eat(token) {
            true => Ok(()),
            false => Err(self.expected(&format!("`{token}`"))),
        }
    }

    /// `name`, `prefix:name` or `prefix:*`, as the prefix and the rest.
    pub fn name(&mut self) -> Option<(Option<&'a str>, &'a str)> {
        let first = leading_name(self.rest)?;
        let second = self.rest[first.len()..]
            .strip_prefix(':')
            .and_then(|after| {
                leading_name(after).or_else(|| after.starts_with('*').then_some("*"))
            });
        self.take(first.len() + second.map_or(0, |local| 1 + local.len()));
        Some(second.map_or((None, first), |local| (Some(first), local)))
    }

    pub fn literal(&mut self) -> Parsed<Option<&'a str>> {
        let Some(quote @ ('\'' | '"')) = self.peek() else {
            return Ok(None);
        };
        let Some((content, _)) = self.rest[1..].split_once(quote) else {
            let hint = format!("end it with {quote}");
            return Err(self.error_at(self.offset(), "this text is never closed", hint));
        };
        self.take(content.len() + 2);
        Ok(Some(content))
    }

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

    pub fn error_at(&self, offset: usize, cause: impl Display, hint: impl Display) -> SyntaxError {
        SyntaxError {
            position: self.text[..offset].chars().count() + 1,
            message: format!("{cause}; {hint}"),
        }
    }

    /// The error for finding something other than `wanted` here.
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

    /// What someone who wrote this most likely meant.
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

fn leading_name(text: &str) -> Option<&str> {
    let end = text.find(|c| !is_name_part(c)).unwrap_or(text.len());
    text.starts_with(is_name_start).then(|| &text[..end])
}

/// XML's `NameStartChar`, without the colon.
fn is_name_start(c: char) -> bool {
    if c.is_ascii() {
        return c.is_ascii_alphabetic() || c == '_';
    }
    matches!(u32::from(c),
        0xC0..=0xD6 | 0xD8..=0xF6 | 0xF8..=0x2FF | 0x370..=0x37D | 0x37F..=0x1FFF | 0x200C..=0x200D
        | 0x2070..=0x218F | 0x2C00..=0x2FEF | 0x3001..=0xD7FF | 0xF900..=0xFDCF | 0xFDF0..=0xFFFD
        | 0x10000..=0xEFFFF)
}

fn is_name_part(c: char) -> bool {
    is_name_start(c)
        || matches!(c, '0'..='9' | '-' | '.' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}' | '\u{2040}')
}

//! Rows as plain bytes, in which form they are hashed and spooled without an allocation.
//!
//! A block is a run of rows. Each row, and each value within one, follows its length in 4 bytes. A
//! value starts with a tag for its variant of [`Value`].

use super::value::{Row, Value};

const NULL: u8 = 0;
const NUMBER: u8 = 1;
const TEXT: u8 = 2;
const BYTES: u8 = 3;

/// The size of the length before each row or value. No database sends a row of 4 GB.
pub(super) const LENGTH_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct Block(pub Vec<u8>);

impl Block {
    /// Adds a row, whose values `fill` pushes.
    pub fn push_row<E>(&mut self, fill: impl FnOnce(&mut Self) -> Result<(), E>) -> Result<(), E> {
        let start = self.0.len();
        self.0.extend([0; LENGTH_BYTES]);
        fill(self)?;
        let length = (self.0.len() - start - LENGTH_BYTES) as u32;
        self.0[start..start + LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        Ok(())
    }

    pub fn push_value(&mut self, value: &Value) {
        let tag = match value {
            Value::Null => NULL,
            Value::Number(_) => NUMBER,
            Value::Text(_) => TEXT,
            Value::Bytes(_) => BYTES,
        };
        self.push(tag, value.bytes());
    }

    /// `None` is NULL.
    pub fn push_text(&mut self, text: Option<&[u8]>) {
        self.push(
            if text.is_some() { TEXT } else { NULL },
            text.unwrap_or(&[]),
        );
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        items(&self.0)
    }

    fn push(&mut self, tag: u8, bytes: &[u8]) {
        self.0.extend((bytes.len() as u32 + 1).to_le_bytes());
        self.0.push(tag);
        self.0.extend_from_slice(bytes);
    }
}

pub(super) fn decode_row(row: &[u8]) -> Row {
    items(row).map(decode).collect()
}

pub(super) fn decode_column(row: &[u8], column: usize) -> Value {
    items(row).nth(column).map_or(Value::Null, decode)
}

fn decode(value: &[u8]) -> Value {
    match value.split_first() {
        Some((&NUMBER, digits)) => Value::Number(String::from_utf8_lossy(digits).into()),
        Some((&TEXT, text)) => Value::text(text),
        Some((&BYTES, bytes)) => Value::Bytes(bytes.into()),
        _ => Value::Null,
    }
}

fn items(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (item, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        bytes = rest;
        Some(item)
    })
}

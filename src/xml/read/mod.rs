//! Reads untrusted XML: [`decode`] turns bytes into text, and [`parse`] turns text into a tree.
//!
//! The parser is Pathbell's own, because parsing an event costs about as much as matching it, and
//! because each limit must stop the parse before what it refuses is built. Its time and memory are
//! linear in the text, and nothing outside the document is loaded. The tests and the fuzzer compare
//! it with roxmltree.

mod builder;
mod encoding;
mod entities;
mod error;
#[cfg(test)]
mod oracle;
mod parsed_element;
mod parser;
mod scanner;
#[cfg(test)]
mod tests;

pub(crate) use encoding::{declared_encoding, decode};
pub(crate) use error::Error;
pub(crate) use parsed_element::{KeptDocument, ParsedElement};
pub(crate) use parser::{parse, parse_envelope};

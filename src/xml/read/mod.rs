//! Reads untrusted XML: [`decode`] turns bytes into text, and [`parse`] turns text into a tree.
//!
//! Size and depth are limited, and nothing outside the document is loaded. A [`TemplateCache`]
//! skips the parse for a document whose markup it has seen before.

mod bounds;
mod encoding;
mod error;
mod template;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use encoding::decode;
pub(crate) use error::Error;
pub(crate) use template::{TemplateCache, TemplateMatch};
#[cfg(test)]
pub(crate) use tree::PARSES;
pub(crate) use tree::parse;

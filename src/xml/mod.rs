//! Reads and writes XML.
//!
//! [`read::decode`] turns bytes into text, and [`read::parse`] turns text into a [`Document`] within
//! the limits. [`mod@write`] serializes canonically: `<a x = '1'></a>` and `<a x="1"/>` give the same
//! bytes, so an [`Event`] can be compared by its digest.

mod characters;
mod event;
mod outline;
pub(crate) mod read;
mod storage;
mod tree;
pub(crate) mod write;

pub(crate) use event::Event;
pub(crate) use outline::Outline;
pub(crate) use storage::{NS_XML_URI, NodeId, NodeType};
pub(crate) use tree::{Attribute, Document, Node};

#[cfg(test)]
impl<'a> Document<'a> {
    pub fn parse(text: &'a str) -> Result<Self, read::Error> {
        read::parse(text, &Default::default())
    }
}

//! Reads and writes XML.
//!
//! [`read::decode`] turns bytes into text, and [`read::parse`] turns text into a tree within the
//! limits. [`mod@write`] serializes canonically: `<a x = '1'></a>` and `<a x="1"/>` give the same
//! bytes, so an [`Event`] can be compared by its digest.

mod event;
pub(crate) mod read;
pub(crate) mod write;

pub(crate) use event::Event;
pub(crate) use roxmltree::{Document, NS_XML_URI, Namespace, NodeId, NodeType};

pub(crate) type Node<'a> = roxmltree::Node<'a, 'a>;
pub(crate) type Attribute<'a> = roxmltree::Attribute<'a, 'a>;

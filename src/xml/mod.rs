//! XML in and out: bytes to a checked tree within limits, trees to text, and the [`Event`].

mod event;
pub(crate) mod read;
pub(crate) mod write;

pub(crate) use event::Event;

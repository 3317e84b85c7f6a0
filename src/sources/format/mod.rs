//! Turning what a source reads into an XML document, in front of the splitter.
//!
//! JSON, CSV and flawed feeds are first written as XML text. So the limits on XML, and everything
//! that comes after the parser, apply to them unchanged.

mod csv;
mod decoder;
mod findings;
mod input;
mod json;
mod recover;
#[cfg(test)]
mod tests;

pub(crate) use decoder::{Decoder, Format, FormatKeys};
pub(crate) use findings::Findings;
pub(crate) use input::Input;
pub(super) use json::write_json;
pub(super) use recover::Recovery;

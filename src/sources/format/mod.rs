//! Turning what a source reads into an XML document, in front of the splitter.
//!
//! JSON, CSV and flawed feeds are first written as XML text. So the limits on XML, and everything
//! that comes after the parser, apply to them unchanged.

mod csv;
mod decoder;
mod json;
mod recover;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use decoder::{Decoder, Findings, Format, FormatKeys};
pub(super) use json::write_json;
pub(super) use recover::Recovery;
pub(crate) use text::Input;

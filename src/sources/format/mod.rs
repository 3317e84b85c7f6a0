//! Turning what a source reads into XML text, in front of the splitter.

mod json;

pub(super) use json::write_json;

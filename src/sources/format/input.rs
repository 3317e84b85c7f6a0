//! A document's bytes, and the limits on their size.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;

use crate::model::Limits;
use crate::sources::Error;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// One document as it arrived.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub bytes: &'a [u8],
    /// Empty if there is none.
    pub content_type: &'a str,
}

impl<'a> Input<'a> {
    pub fn file(bytes: &'a [u8], path: &Path) -> Self {
        let content_type = match path.extension().and_then(|name| name.to_str()) {
            Some("jsonl" | "ndjson") => "application/jsonl",
            _ => "",
        };
        Self {
            bytes,
            content_type,
        }
    }

    pub(super) fn charset(&self) -> Option<&'static Encoding> {
        let mut parameters = self
            .content_type
            .split(';')
            .filter_map(|one| one.split_once('='));
        let (_, label) =
            parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
        Encoding::for_label_no_replacement(label.trim_matches([' ', '"', '\'']).as_bytes())
    }
}

impl<'a> From<&'a [u8]> for Input<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            content_type: "",
        }
    }
}

/// Unpacks gzip, and leaves other bytes as they are.
pub(super) fn unpack<'a>(bytes: &'a [u8], limits: &Limits) -> Result<Cow<'a, [u8]>, Error> {
    if !bytes.starts_with(GZIP_MAGIC) {
        return Ok(bytes.into());
    }
    let enough_to_refuse = (limits.view_size.0 as u64).saturating_add(1);
    let mut unpacked = Vec::new();
    flate2::read::MultiGzDecoder::new(bytes)
        .take(enough_to_refuse)
        .read_to_end(&mut unpacked)
        .map_err(|error| Error::of("gzip", error))?;
    match unpacked.len() > limits.view_size.0 {
        true => Err(Error::view_too_large(limits)),
        false => Ok(unpacked.into()),
    }
}

/// Stops a conversion whose output has outgrown the limit.
pub(super) fn check_size(xml: &str, limits: &Limits) -> Result<(), Error> {
    match xml.len() > limits.view_size.0 {
        true => Err(Error::view_too_large(limits).at("as XML")),
        false => Ok(()),
    }
}

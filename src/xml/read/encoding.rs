//! Finds the encoding of an XML document, and decodes it.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use quick_xml::encoding::detect_encoding;
use quick_xml::events::Event;

use super::error::Error;
use crate::model::decode_text;

/// Decodes XML by its byte order mark or its declaration, and else as UTF-8.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let decoded = decode_text(bytes, Some(declared_encoding(bytes)?));
    let Some(offset) = decoded.malformed_at else {
        return Ok(decoded.text);
    };
    if bytes.starts_with(b"\x1f\x8b") {
        return Err(Error::after(
            "",
            "this is compressed with gzip; unpack it first",
        ));
    }
    let cause = format!(
        "the bytes here are not {}; name the real encoding, as in <?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>",
        decoded.encoding.name()
    );
    Err(Error::after(&decoded.text[..offset], cause))
}

/// The encoding that the XML declaration names, and else UTF-8.
pub(crate) fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding, Error> {
    let start = bytes.trim_ascii_start();
    if !start.starts_with(b"<?xml") {
        // The declaration may itself be in UTF-16.
        return Ok(detect_encoding(bytes).map_or(UTF_8, |found| found.encoding()));
    }
    let Ok(Event::Decl(declaration)) = quick_xml::Reader::from_reader(start).read_event() else {
        return Ok(UTF_8);
    };
    match (declaration.encoder(), declaration.encoding()) {
        // A declaration that was readable as ASCII is not in UTF-16, even if it says so.
        (Some(encoding), _) => Ok(encoding.output_encoding()),
        (None, Some(Ok(name))) => {
            let blank = String::from_utf8_lossy(&bytes[..bytes.len() - start.len()]);
            let cause = format!("the declared encoding {name:?} is unknown");
            Err(Error::after(&blank, cause))
        }
        (None, _) => Ok(UTF_8),
    }
}

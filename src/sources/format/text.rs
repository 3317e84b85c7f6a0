//! From a document's bytes to its text.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;

use crate::model::{Limits, decode_text};
use crate::sources::Error;
use crate::xml;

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
}

impl<'a> From<&'a [u8]> for Input<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            content_type: "",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    /// The text may declare its own encoding.
    pub is_xml: bool,
    /// Malformed bytes are an error. Otherwise they are a warning.
    pub is_strict: bool,
}

/// As RFC 7303 says, a byte order mark comes first, then the charset of `Content-Type`, and then the
/// declaration.
pub(super) fn decode<'a>(
    input: Input<'a>,
    syntax: Syntax,
    limits: &Limits,
    warnings: &mut Vec<String>,
) -> Result<Cow<'a, str>, Error> {
    let charset = charset(input.content_type);
    if !input.bytes.starts_with(GZIP_MAGIC) {
        return decode_unpacked(input.bytes, charset, syntax, warnings);
    }
    let (mut bytes, enough_to_refuse) = (Vec::new(), (limits.view_size.0 as u64).saturating_add(1));
    let mut unpacked = flate2::read::MultiGzDecoder::new(input.bytes).take(enough_to_refuse);
    unpacked
        .read_to_end(&mut bytes)
        .map_err(|error| Error::of("gzip", error))?;
    if bytes.len() > limits.view_size.0 {
        return Err(Error::view_too_large(limits));
    }
    Ok(decode_unpacked(&bytes, charset, syntax, warnings)?
        .into_owned()
        .into())
}

fn charset(content_type: &str) -> Option<&'static Encoding> {
    let media_type: mime::Mime = content_type.parse().ok()?;
    Encoding::for_label_no_replacement(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}

fn decode_unpacked<'a>(
    bytes: &'a [u8],
    charset: Option<&'static Encoding>,
    syntax: Syntax,
    warnings: &mut Vec<String>,
) -> Result<Cow<'a, str>, Error> {
    // Servers add a default charset to files that they know nothing about. Text in another encoding
    // is next to never valid UTF-8.
    let charset = charset.filter(|one| !one.is_single_byte() || str::from_utf8(bytes).is_err());
    let by_charset = charset.map(|_| decode_text(bytes, charset));
    if syntax.is_xml
        && by_charset
            .as_ref()
            .is_none_or(|one| one.malformed_at.is_some())
    {
        match xml::read::decode(bytes) {
            Err(_) if !syntax.is_strict => {}
            declared => return Ok(declared?),
        }
    }
    let decoded = by_charset.unwrap_or_else(|| decode_text(bytes, None));
    let Some(offset) = decoded.malformed_at else {
        return Ok(decoded.text);
    };
    let (line, name) = (
        decoded.text[..offset].matches('\n').count() + 1,
        decoded.encoding.name(),
    );
    let flaw = format!("line {line}: the bytes here are not {name}");
    if syntax.is_strict {
        return Err(Error::new(flaw));
    }
    // A few broken characters among good ones don't make it another encoding.
    let count = |wanted: fn(&char) -> bool| decoded.text.chars().filter(wanted).count();
    if count(|c| !c.is_ascii()) >= 2 * count(|c| *c == char::REPLACEMENT_CHARACTER) {
        warnings.push(format!("{flaw}, and were replaced"));
        return Ok(decoded.text);
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    let guess = detector.guess(None, Utf8Detection::Deny);
    warnings.push(format!("{flaw}, so the text was read as {}", guess.name()));
    Ok(guess.decode_with_bom_removal(bytes).0)
}

/// Stops a conversion whose output has outgrown the limit.
pub(super) fn check_size(xml: &str, limits: &Limits) -> Result<(), Error> {
    match xml.len() > limits.view_size.0 {
        true => Err(Error::view_too_large(limits).at("as XML")),
        false => Ok(()),
    }
}

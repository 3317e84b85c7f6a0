//! A source's format, and reading a document in it.

use std::borrow::Cow;

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::csv::{self, CsvOptions};
use super::findings::Findings;
use super::input::{Input, unpack};
use super::json;
use super::recover::{self, Recovery};
use crate::model::{Limits, decode_text};
use crate::sources::Error;
use crate::xml::{self, Document};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema
)]
#[derive(clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Format {
    #[default]
    Xml,
    Json,
    Csv,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct FormatKeys {
    pub format: Option<Format>,
    pub delimiter: Option<String>,
    pub decimal: Option<String>,
    pub encoding: Option<String>,
}

/// How a source's bytes are read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decoder {
    pub format: Format,
    /// Overrides what the publisher says.
    encoding: Option<&'static Encoding>,
    csv: CsvOptions,
    /// `split` selects the items of an array, so a single line of JSON is one of JSON Lines.
    expects_items: bool,
    pub recovery: Option<Recovery>,
}

impl Decoder {
    /// `row` names the elements of CSV's rows. `split` and `key` are the source's, or empty.
    pub fn new(keys: &FormatKeys, row: &str, split: &str, key: &str) -> Result<Self, Error> {
        let format = keys.format.unwrap_or_default();
        for (name, value) in [("delimiter", &keys.delimiter), ("decimal", &keys.decimal)] {
            if value.is_some() && format != Format::Csv {
                return Err(Error::of(name, "has no meaning unless format is csv"));
            }
        }
        let delimiter = match keys.delimiter.as_deref().map(str::as_bytes) {
            None => None,
            Some(b"tab" | br"\t") => Some(b'\t'),
            Some(&[one]) if !b"\"\r\n".contains(&one) => Some(one),
            Some(_) => {
                return Err(Error::of(
                    "delimiter",
                    "must be one character, such as \";\", or \"tab\"",
                ));
            }
        };
        let decimal = match keys.decimal.as_deref() {
            None => None,
            Some(mark @ ("." | ",")) => mark.chars().next(),
            Some(_) => return Err(Error::of("decimal", "must be \".\" or \",\"")),
        };
        let encoding = keys.encoding.as_ref().map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes())
                .ok_or_else(|| Error::of("encoding", "must be a name such as \"windows-1252\""))
        });
        Ok(Self {
            format,
            encoding: encoding.transpose()?,
            csv: CsvOptions {
                delimiter,
                decimal,
                row: row.to_owned(),
                key: key.trim().to_owned(),
            },
            expects_items: matches!(split.trim(), "/json/item" | "/*/item" | "//item"),
            recovery: None,
        })
    }

    /// A text that changes when the same bytes would give other XML. Its hash is stored, and it is
    /// empty for XML without `encoding`.
    pub(in crate::sources) fn identity(&self) -> String {
        let CsvOptions {
            delimiter, decimal, ..
        } = self.csv;
        let format = match self.format {
            Format::Xml => String::new(),
            format => serde_json::json!([format, delimiter, decimal]).to_string(),
        };
        format + self.encoding.map_or("", Encoding::name)
    }

    /// The input as XML text, which may still be ill-formed.
    pub fn to_xml<'a>(
        &self,
        input: Input<'a>,
        limits: &Limits,
        findings: &mut Findings,
    ) -> Result<Cow<'a, str>, Error> {
        let (charset, warnings) = (input.charset(), &mut findings.warnings);
        let text = match unpack(input.bytes, limits)? {
            Cow::Borrowed(bytes) => self.decode(bytes, charset, warnings)?,
            Cow::Owned(bytes) => self.decode(&bytes, charset, warnings)?.into_owned().into(),
        };
        Ok(match self.format {
            Format::Xml => text,
            Format::Json => (self.json_to_xml(&text, input.content_type, limits, warnings)?).into(),
            Format::Csv => csv::to_xml(&text, &self.csv, limits, findings)?.into(),
        })
    }

    /// As RFC 7303 says, a byte order mark comes first, then the charset of `Content-Type`, then
    /// XML's declaration, and then UTF-8. Nothing is guessed from the bytes.
    fn decode<'a>(
        &self,
        bytes: &'a [u8],
        charset: Option<&'static Encoding>,
        warnings: &mut Vec<String>,
    ) -> Result<Cow<'a, str>, Error> {
        let mut report = |flaw: String| match self.recovery {
            Some(_) => {
                warnings.push(flaw);
                Ok(())
            }
            None => Err(Error::new(flaw)),
        };
        let mut encoding = self.encoding.or(charset);
        if encoding.is_none() && self.format == Format::Xml {
            match xml::read::declared_encoding(bytes) {
                Ok(declared) => encoding = Some(declared),
                Err(unknown) => report(unknown.to_string())?,
            }
        }
        let decoded = decode_text(bytes, encoding);
        if let Some(offset) = decoded.malformed_at {
            let line = decoded.text[..offset].matches('\n').count() + 1;
            report(format!(
                "line {line}: the bytes here are not {}; save the file as UTF-8, or set encoding \
                 to the real one, such as \"windows-1252\"",
                decoded.encoding.name()
            ))?;
        }
        Ok(decoded.text)
    }

    fn json_to_xml(
        &self,
        text: &str,
        content_type: &str,
        limits: &Limits,
        warnings: &mut Vec<String>,
    ) -> Result<String, Error> {
        let mut reader = json::Reader::new(text, limits);
        reader.is_lenient = self.recovery.is_some();
        // GitHub's webhooks come as a form, unless they are set to JSON.
        if text.starts_with("payload=") {
            let (_, json) = url::form_urlencoded::parse(text.as_bytes())
                .next()
                .unwrap_or_default();
            return json::Reader::new(&json, limits).convert(false);
        }
        let is_labelled_lines = ["ndjson", "jsonl"]
            .iter()
            .any(|name| content_type.contains(name));
        let line = text.trim_ascii();
        let is_one_line =
            line.starts_with('{') && !line.contains('\n') && !line.contains("\"item\"");
        let is_lines = (is_labelled_lines && !line.starts_with('['))
            || (self.expects_items && (is_one_line || line.is_empty()));
        let xml = reader.convert(is_lines)?;
        let warning = |flaw| format!("the feed was read as well as possible: {flaw}");
        warnings.extend(reader.first_flaw.map(warning));
        Ok(xml)
    }

    /// Hands the input's document to `visit`.
    pub fn read<T>(
        &self,
        input: Input,
        (limits, cancelled): (&Limits, &CancellationToken),
        findings: &mut Findings,
        visit: impl FnOnce(&Document) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let text = self.to_xml(input, limits, findings)?;
        let flaw = match xml::read::parse(&text, limits) {
            Ok(document) => return visit(&document),
            Err(flaw) => flaw,
        };
        let recovered = match &self.recovery {
            // The place would be one in the converted text.
            _ if self.format != Format::Xml => return Err(Error::of("as XML", flaw.cause)),
            // Tags that are never closed, such as `<br>`, look like deep nesting.
            Some(recovery)
                if !flaw.cause.contains("(limits.")
                    || (recovery.accepts_cut && flaw.cause.contains("(limits.xml_depth")) =>
            {
                let recovered = recover::recover(&text, recovery, limits, cancelled)?;
                recovered.filter(|one| recovery.accepts_cut || !one.is_cut_short)
            }
            _ => None,
        };
        let Some(recovered) = recovered else {
            return Err(flaw.into());
        };
        let Ok(document) = xml::read::parse(&recovered.xml, limits) else {
            return Err(flaw.into());
        };
        findings.warnings.push(match recovered.is_cut_short {
            true => {
                format!("the feed is cut short, and was read up to its last whole entry: {flaw}")
            }
            false => {
                format!("the feed is not well-formed XML, and was read as well as possible: {flaw}")
            }
        });
        visit(&document)
    }
}

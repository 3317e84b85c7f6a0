//! A source's format, and reading a document in it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::csv::{self, CsvOptions};
use super::json;
use super::recover::{self, Recovery};
use super::text::{self, Input, Syntax};
use crate::model::Limits;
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
}

/// How a source's bytes are read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decoder {
    pub format: Format,
    csv: CsvOptions,
    /// `split` selects the items of an array, so a single line of JSON is one of JSON Lines.
    expects_items: bool,
    pub recovery: Option<Recovery>,
}

/// What reading a document has shown besides its content.
#[derive(Default)]
pub(crate) struct Findings {
    pub warnings: Vec<String>,
    /// The names of a CSV file's columns.
    pub columns: Vec<String>,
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
        Ok(Self {
            format,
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
    /// empty for XML.
    pub(in crate::sources) fn identity(&self) -> String {
        let CsvOptions {
            delimiter, decimal, ..
        } = self.csv;
        match self.format {
            Format::Xml => String::new(),
            format => serde_json::json!([format, delimiter, decimal]).to_string(),
        }
    }

    /// The input as XML text, which may still be ill-formed.
    pub fn to_xml<'a>(
        &self,
        input: Input<'a>,
        limits: &Limits,
        findings: &mut Findings,
    ) -> Result<Cow<'a, str>, Error> {
        let syntax = Syntax {
            is_xml: self.format == Format::Xml,
            is_strict: self.format != Format::Csv && self.recovery.is_none(),
        };
        let text = text::decode(input, syntax, limits, &mut findings.warnings)?;
        Ok(match self.format {
            Format::Xml => text,
            Format::Json => self.json_to_xml(&text, input.content_type, limits)?.into(),
            Format::Csv => {
                let (xml, columns) = csv::to_xml(&text, &self.csv, limits)?;
                findings.columns.extend(columns);
                xml.into()
            }
        })
    }

    fn json_to_xml(
        &self,
        text: &str,
        content_type: &str,
        limits: &Limits,
    ) -> Result<String, Error> {
        // GitHub's webhooks come as a form, unless they are set to JSON.
        if text.starts_with("payload=") {
            let (_, json) = url::form_urlencoded::parse(text.as_bytes())
                .next()
                .unwrap_or_default();
            return json::to_xml(&json, false, limits);
        }
        let is_labelled_lines = ["ndjson", "jsonl"]
            .iter()
            .any(|name| content_type.contains(name));
        let line = text.trim_ascii();
        let is_one_line =
            line.starts_with('{') && !line.contains('\n') && !line.contains("\"item\"");
        let is_lines =
            is_labelled_lines || (self.expects_items && (is_one_line || line.is_empty()));
        json::to_xml(text, is_lines, limits)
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
            Some(recovery) if !flaw.cause.contains("(limits.") => {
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
        // A feed that ends before its first entry, at every poll, must not look healthy.
        let entry = self.recovery.as_ref().map(|recovery| recovery.entry);
        if recovered.is_cut_short
            && !document
                .descendants()
                .any(|node| Some(node.tag_name().name()) == entry)
        {
            return Err(flaw.into());
        }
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

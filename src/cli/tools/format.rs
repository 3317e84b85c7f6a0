//! The options that say whether the inputs are XML, JSON or CSV.

use std::path::Path;

use crate::model::Limits;
use crate::sources::{Decoder, Findings, Format, FormatKeys, Input};
use crate::xml::write;

#[derive(clap::Args)]
pub(super) struct FormatArgs {
    /// The inputs' format [default: by the first one's extension, else xml]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// What divides the cells of CSV, such as ; or tab [default: found from the file]
    #[arg(long, value_name = "CHARACTER")]
    delimiter: Option<String>,
    /// The decimal mark of CSV, . or , [default: found from the file]
    #[arg(long, value_name = "MARK")]
    decimal: Option<String>,
    /// The inputs' encoding, such as windows-1252 [default: the one they declare, else UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
}

impl FormatArgs {
    /// `row` names the rows of CSV. `split` and `key` may be empty.
    pub fn decoder(
        self,
        first_input: &Path,
        row: Option<&str>,
        split: &str,
        key: &str,
    ) -> anyhow::Result<Decoder> {
        let extension = first_input
            .extension()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let by_extension = match extension.to_str() {
            Some("json" | "jsonl" | "ndjson" | "geojson") => Some(Format::Json),
            Some("csv" | "tsv") => Some(Format::Csv),
            _ => None,
        };
        let keys = FormatKeys {
            format: self.format.or(by_extension),
            delimiter: self.delimiter,
            decimal: self.decimal,
            encoding: self.encoding,
        };
        let row = write::name(row.filter(|name| !name.is_empty()).unwrap_or("Row"));
        Ok(Decoder::new(&keys, &row, split, key)?)
    }
}

/// Converts one input, and prints its warnings.
pub(super) fn to_xml(
    decoder: &Decoder,
    bytes: &[u8],
    path: &Path,
    limits: &Limits,
) -> anyhow::Result<String> {
    let mut findings = Findings::default();
    let xml = decoder.to_xml(Input::file(bytes, path), limits, &mut findings)?;
    print_warnings(path, &findings.warnings);
    Ok(xml.into_owned())
}

pub(super) fn print_warnings(path: &Path, warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {}: {warning}", path.display());
    }
}

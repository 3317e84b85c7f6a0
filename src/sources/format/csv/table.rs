//! Finds the delimiter and the header of a CSV file, and reads the rows below that.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};

use crate::sources::Error;
use crate::xml::write;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows the delimiter and the header are inferred from.
const SAMPLE_ROWS: usize = 200;
/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;
/// Appended as a last row. If it does not come out as one, a quote was left open.
const END_MARK: &str = "\u{FDD0}";

#[derive(Clone, Debug, Default)]
pub(crate) struct CsvOptions {
    /// Found from the file if `None`, as is `decimal`.
    pub delimiter: Option<u8>,
    pub decimal: Option<char>,
    /// The name of each row's element.
    pub row: String,
    /// The source's `key`. If it is just a column's name, it tells the header from a title.
    pub key: String,
}

pub(super) struct Table<'a> {
    text: &'a str,
    pub delimiter: u8,
    /// Trimmed. A column without a name has an empty one.
    pub header: Vec<String>,
    /// How many rows that are not blank come before the data.
    skipped: usize,
}

impl<'a> Table<'a> {
    pub fn find(text: &'a str, options: &CsvOptions) -> Result<Self, Error> {
        if text.trim_ascii_start().starts_with(['<', '{']) || text.starts_with("PK\x03\x04") {
            return Err(Error::new(
                "not CSV: it looks like XML, HTML, JSON or a workbook",
            ));
        }
        // Excel reads the delimiter from such a first line.
        let declared = text.lines().next().map(|line| line.trim_matches('"'));
        let declared = declared.and_then(|line| line.strip_prefix("sep=")?.bytes().next());
        let delimiter = match options.delimiter.or(declared.filter(u8::is_ascii)) {
            Some(delimiter) => delimiter,
            None => infer_delimiter(text)?,
        };
        let rows = sample(text, delimiter);
        let position = header_position(&rows, &options.key)
            .ok_or_else(|| Error::new("the CSV is empty; it needs at least a header"))?;
        let header = Vec::from_iter(rows[position].iter().map(|name| name.trim().to_owned()));
        if header.len() > MAX_COLUMNS {
            return Err(Error::new(format_args!(
                "the CSV has more than {MAX_COLUMNS} columns"
            )));
        }
        if !header.iter().any(|name| name.contains(char::is_alphabetic)) {
            return Err(Error::new(
                "the CSV has no header that names its columns; add one, or set delimiter",
            ));
        }
        Ok(Self {
            text,
            delimiter,
            header,
            skipped: position + 1,
        })
    }

    /// Visits each row of data with the number of its line. Blank rows and repeats of the header
    /// are left out.
    pub fn for_each_row(
        &self,
        mut visit: impl FnMut(u64, &StringRecord) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut line = 1;
        for (index, row) in rows(self.text, self.delimiter).enumerate() {
            line = row.position().map_or(line, csv::Position::line);
            if row.iter().eq([END_MARK]) {
                return Ok(());
            }
            let is_cut = row.iter().any(|cell| cell.ends_with(END_MARK));
            if is_cut || index < self.skipped || row.iter().map(str::trim).eq(&self.header) {
                continue;
            }
            let (cells, columns) = (width(&row), self.header.len());
            if cells > columns {
                return Err(Error::new(format_args!(
                    "line {line} has {cells} cells, and the header only {columns}; quote the values \
                     that hold {:?}, or set delimiter",
                    char::from(self.delimiter)
                )));
            }
            visit(line, &row)?;
        }
        Err(Error::new(format_args!(
            "line {line}: a quote is never closed"
        )))
    }
}

/// The rows that are not blank, and then [`END_MARK`].
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = StringRecord> {
    let input = text.as_bytes().chain(&b"\n"[..]).chain(END_MARK.as_bytes());
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true);
    // Reading can't fail: the text is valid, the delimiter is ASCII, and rows may differ in length.
    let records = builder.from_reader(input).into_records().flatten();
    // A table that was copied from a chat has a Markdown fence around it.
    records.filter(|row| width(row) > 1 || (width(row) == 1 && !row[0].starts_with("```")))
}

fn sample(text: &str, delimiter: u8) -> Vec<StringRecord> {
    let rows = rows(text, delimiter).take(SAMPLE_ROWS);
    rows.filter(|row| !row.iter().eq([END_MARK])).collect()
}

/// The number of cells up to the last that is filled.
fn width(row: &StringRecord) -> usize {
    row.len()
        - row
            .iter()
            .rev()
            .take_while(|cell| cell.trim().is_empty())
            .count()
}

/// The most frequent of the numbers, and of several the largest.
fn most_frequent(numbers: impl Iterator<Item = usize>) -> usize {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    let longest = numbers.chunk_by(PartialEq::eq).max_by_key(|run| run.len());
    longest.map_or(0, |run| run[0])
}

/// The delimiter that gives the most rows one length. Only rows above the first of those, which
/// may be titles, differ at no cost.
///
/// The sniffing crates return only their best guess, so a tie would be misread instead of reported.
fn infer_delimiter(text: &str) -> Result<u8, Error> {
    let score = |delimiter: u8| {
        let rows = sample(text, delimiter);
        let lengths = rows.iter().map(StringRecord::len);
        let usual = most_frequent(lengths.clone().filter(|length| *length > 1));
        let table = lengths.skip_while(|length| *length != usual);
        let points = table.map(|length| match length {
            _ if length == usual => 2,
            1 => -1,
            _ => 1,
        });
        (points.sum::<i64>(), delimiter)
    };
    let mut scores = DELIMITERS.map(score);
    scores.sort_by_key(|(score, _)| -score);
    match scores {
        [(best, first), (second_best, second), ..] if best > 0 && best == second_best => {
            Err(Error::new(format_args!(
                "the columns may be divided by {:?} or by {:?}; set delimiter to one",
                char::from(first),
                char::from(second)
            )))
        }
        // Short rows can outnumber the whole ones. With a single column any delimiter will do.
        [(..=0, _), ..] => Ok(scores
            .iter()
            .find(|(score, _)| *score < 0)
            .map_or(b',', |one| one.1)),
        [(_, best), ..] => Ok(best),
    }
}

/// The row that names the key's column, or else the first that is as wide as the table.
fn header_position(rows: &[StringRecord], key: &str) -> Option<usize> {
    let is_key = |cell: &str| !cell.is_empty() && (cell == key || write::name(cell) == key);
    let filled = |row: &StringRecord| row.iter().filter(|cell| !cell.trim().is_empty()).count();
    let min_filled = rows.iter().map(filled).max()?.min(2);
    let usual = most_frequent(rows.iter().map(width));
    let is_title = |row: &StringRecord| filled(row) < min_filled;
    let names_key = |row: &StringRecord| !is_title(row) && row.iter().map(str::trim).any(is_key);
    let by_width = || {
        rows.iter()
            .position(|row| !is_title(row) && width(row) >= usual)
    };
    rows.iter()
        .position(names_key)
        .or_else(by_width)
        .or(Some(0))
}

//! Numbers as spreadsheets write them, such as `1.234,5`, in the form that XPath reads.

use std::borrow::Cow;

use super::table::Table;
use crate::sources::Error;

const MARKS: [char; 2] = ['.', ','];
/// What else may stand between groups of three digits.
const GROUP_SEPARATORS: [char; 5] = [' ', '\u{A0}', '\u{202F}', '\'', '’'];
/// What a cell's format puts beside its number.
const SYMBOLS: [char; 6] = ['$', '€', '£', '¥', '₹', '%'];

/// Each column's decimal mark. `None` for a column whose cells stay as they are.
pub(super) struct DecimalMarks(Vec<Option<char>>);

/// What a column's cells show about its decimal mark.
#[derive(Clone, Default)]
struct Evidence {
    /// For each of [`MARKS`]: a cell is a number with it alone.
    proves: [bool; 2],
    /// The first cell whose value depends on the mark, with its line.
    ambiguous: Option<(u64, String)>,
    /// A cell such as `1,2,3` or `10.0.0.1` shows that the column holds no numbers.
    is_text: bool,
}

impl Evidence {
    fn add(&mut self, line: u64, cell: &str) {
        if !cell.contains(MARKS)
            || !cell
                .chars()
                .all(|c| c.is_ascii_digit() || is_punctuation(c))
        {
            return;
        }
        match MARKS.map(|mark| number(cell, mark).is_some()) {
            [true, true] => drop(
                self.ambiguous
                    .get_or_insert_with(|| (line, cell.to_owned())),
            ),
            [false, false] => self.is_text |= cell.contains(|c: char| c.is_ascii_digit()),
            [_, is_comma] => self.proves[usize::from(is_comma)] = true,
        }
    }
}

fn only_mark(proves: [bool; 2]) -> Option<char> {
    (proves[0] != proves[1]).then_some(MARKS[usize::from(proves[1])])
}

impl DecimalMarks {
    /// A column's mark is the `configured` one, or else the one that its cells prove, or else the
    /// one that the file's other columns do.
    pub fn of(table: &Table, configured: Option<char>) -> Result<Self, Error> {
        let mut columns = vec![Evidence::default(); table.header.len()];
        table.for_each_row(|line, cells| {
            for (column, cell) in columns.iter_mut().zip(cells) {
                column.add(line, &without_symbol(cell.trim()));
            }
            Ok(())
        })?;
        let numeric = || columns.iter().filter(|column| !column.is_text);
        let of_file = only_mark([0, 1].map(|mark| numeric().any(|column| column.proves[mark])));
        let mark = |column: &Evidence| {
            let known = configured.or(only_mark(column.proves)).or(of_file);
            match (known, &column.ambiguous) {
                _ if column.is_text => Ok(None),
                // Where the comma is the decimal mark, spreadsheets divide cells by semicolons.
                (None, Some((line, cell))) if cell.contains(',') || table.delimiter == b';' => {
                    Err(Error::new(format_args!(
                        "line {line}: {cell} may be a fraction or thousands; set decimal to \".\" or \",\""
                    )))
                }
                (known, _) => Ok(known.or(Some('.'))),
            }
        };
        columns.iter().map(mark).collect::<Result<_, _>>().map(Self)
    }

    /// The cell as a plain number if it is one, and else as it is.
    pub fn normalize<'a>(&self, column: usize, cell: &'a str) -> Cow<'a, str> {
        let mark = self.0.get(column).copied().flatten();
        let bare = without_symbol(cell);
        let mark = mark.filter(|_| bare != cell || cell.contains(is_punctuation));
        // A hand-typed cell may have the other mark. If that is its only reading, it is taken.
        let number =
            mark.and_then(|mark| number(&bare, mark).or_else(|| number(&bare, other(mark))));
        number.map_or(cell.into(), Cow::Owned)
    }
}

/// Takes the currency or percent sign off a cell such as `-$5` or `0,8 €`.
fn without_symbol(cell: &str) -> Cow<'_, str> {
    match cell.split_once(SYMBOLS) {
        Some((sign @ ("" | "-" | "−"), number)) => [sign, number.trim_start()].concat().into(),
        Some((number, "")) => number.trim_end().into(),
        _ => cell.into(),
    }
}

fn other(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

fn is_punctuation(c: char) -> bool {
    MARKS.contains(&c) || GROUP_SEPARATORS.contains(&c) || matches!(c, '-' | '−')
}

/// The cell as a plain number, if it is one with this decimal mark.
fn number(cell: &str, mark: char) -> Option<String> {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let unsigned = cell.strip_prefix(['-', '−']);
    let (sign, unsigned) = unsigned.map_or(("", cell), |unsigned| ("-", unsigned));
    let (whole, fraction) = match unsigned.split_once(mark) {
        Some((whole, fraction)) => (whole, Some(fraction)),
        None => (unsigned, None),
    };
    let groups = Vec::from_iter(whole.split(|c| c == other(mark) || GROUP_SEPARATORS.contains(&c)));
    let is_grouped_well = match &groups[..] {
        // An IP address can look like a number of billions.
        [_, _, _, _] if fraction.is_none() && cell.parse::<std::net::Ipv4Addr>().is_ok() => false,
        [first, rest @ ..] if !rest.is_empty() => {
            first.len() <= 3 && !first.starts_with('0') && rest.iter().all(|one| one.len() == 3)
        }
        _ => true,
    };
    let digits = fraction.map(|fraction| {
        fraction
            .split_once(['E', 'e'])
            .map_or(fraction, |(digits, _)| digits)
    });
    if !is_grouped_well || !groups.iter().copied().chain(digits).all(is_digits) {
        return None;
    }
    let point = if fraction.is_some() { "." } else { "" };
    let plain = [sign, &groups.concat(), point, fraction.unwrap_or_default()].concat();
    plain.parse::<f64>().is_ok().then_some(plain)
}

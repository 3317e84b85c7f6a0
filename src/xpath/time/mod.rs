//! Parses the timestamp formats that feeds use, for `seconds()` and a source's `time`.

mod names;
#[cfg(test)]
mod tests;
mod written;

use std::ops::Range;

use jiff::Timestamp;

use super::read_number;
use crate::model::Time;

/// As seconds this would be after the year 5000, so a larger number counts a smaller unit.
const MAX_SECONDS: f64 = 1e11;
/// As Unix time, these would be decades or centuries from now.
const DATE_LIKE_NUMBERS: [Range<f64>; 4] = [
    // A year, a spreadsheet's count of days, `202612` or `31122026`.
    1e3..1e8,
    // A date with a clock: `311220261000`, `31122026100000` or `20261231100000123`.
    1e11..1e12,
    1e13..1e15,
    1e16..1e18,
];

/// Reads RFC 3339, Unix time, and RFC 822 with the variants that people and programs write. A time
/// without a zone is in UTC.
pub(crate) fn read_time(text: &str) -> Option<Time> {
    read(text, |_| true)
}

/// Like [`read_time`], but refuses a number that is more likely a date than Unix time.
pub(crate) fn read_unambiguous_time(text: &str) -> Option<Time> {
    read(text, |number| {
        !DATE_LIKE_NUMBERS
            .iter()
            .any(|range| range.contains(&number))
    })
}

fn read(text: &str, is_unix_time: impl Fn(f64) -> bool) -> Option<Time> {
    let text = text.trim_ascii();
    let number = read_number(text, false);
    let timestamp = match number.is_finite() {
        true => compact_date(text).or_else(|| unix_time(number).filter(|_| is_unix_time(number))),
        false => (text.parse().ok())
            .or_else(|| dotnet_date(text))
            .or_else(|| written::read(text)),
    };
    timestamp.map(Time::from)
}

/// Reads `20260105`, `202601051000` and `20260105100000`.
fn compact_date(text: &str) -> Option<Timestamp> {
    let is_date = matches!(text.len(), 8 | 12 | 14)
        && (text.starts_with("19") || text.starts_with("20"))
        && text.bytes().all(|byte| byte.is_ascii_digit());
    is_date.then(|| written::read(text))?
}

/// Reads .NET's `/Date(1767607200000+0100)/`. The milliseconds are in UTC, whatever the offset.
fn dotnet_date(text: &str) -> Option<Timestamp> {
    let inner = text.trim_matches(['/', '\\']).strip_prefix("Date(")?;
    let inner = inner.strip_suffix(')')?;
    let milliseconds = match inner.rsplit_once(['+', '-']) {
        Some((number, offset)) if !number.is_empty() => {
            (offset.len() == 4 && offset.parse::<u16>().is_ok()).then_some(number)?
        }
        _ => inner,
    };
    Timestamp::from_millisecond(milliseconds.parse().ok()?).ok()
}

/// Reads seconds, milliseconds, microseconds or nanoseconds.
fn unix_time(number: f64) -> Option<Timestamp> {
    let mut units = [1.0, 1e3, 1e6, 1e9].into_iter();
    let per_second = units.find(|per_second| number / per_second < MAX_SECONDS)?;
    Timestamp::from_millisecond((number * 1000.0 / per_second).round() as i64).ok()
}

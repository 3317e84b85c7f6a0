//! Parses the timestamp formats that feeds use, for `seconds()`.

mod names;
#[cfg(test)]
mod tests;
mod written;

use jiff::Timestamp;

use super::read_number;
use crate::model::Time;

/// As seconds this would be after the year 5000, so a larger number counts a smaller unit.
const MAX_SECONDS: f64 = 1e11;

/// Reads RFC 3339, Unix time, and RFC 822 with the variants that people and programs write. A time
/// without a zone is in UTC.
pub(crate) fn read_time(text: &str) -> Option<Time> {
    let text = text.trim_ascii();
    let number = read_number(text, false);
    let timestamp = match text.len() {
        _ if !number.is_finite() => text.parse().ok().or_else(|| written::read(text)),
        // As Unix time, `20260105` and `20260105100000` would be in 1970 and 2612.
        8 | 12 | 14 if text.starts_with("20") && !text.contains('.') => {
            written::read(text).or_else(|| unix_time(number))
        }
        _ => unix_time(number),
    };
    timestamp.map(Time::from)
}

/// Reads seconds, milliseconds, microseconds or nanoseconds.
fn unix_time(number: f64) -> Option<Timestamp> {
    let mut units = [1.0, 1e3, 1e6, 1e9].into_iter();
    let per_second = units.find(|per_second| number / per_second < MAX_SECONDS)?;
    Timestamp::from_millisecond((number * 1000.0 / per_second).round() as i64).ok()
}

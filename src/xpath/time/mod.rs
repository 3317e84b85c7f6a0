//! Parses the timestamp formats that feeds use, for `seconds()`.

mod names;
#[cfg(test)]
mod tests;
mod written;

use jiff::Timestamp;

use super::read_number;
use crate::model::Time;

/// As seconds this would be after the year 5000, so a larger number counts milliseconds.
const MIN_MILLISECONDS: f64 = 1e11;

/// Reads RFC 3339, Unix time, and RFC 822 with the variants that people and programs write. A time
/// without a zone is in UTC.
pub(crate) fn read_time(text: &str) -> Option<Time> {
    let text = text.trim_ascii();
    let number = read_number(text, false);
    let timestamp = match number {
        _ if !number.is_finite() => text.parse().ok().or_else(|| written::read(text)),
        ..MIN_MILLISECONDS => Timestamp::from_millisecond((number * 1000.0).round() as i64).ok(),
        _ => Timestamp::from_millisecond(number.round() as i64).ok(),
    };
    timestamp.map(Time::from)
}

//! Timestamps and durations in whole milliseconds, and their text forms.

use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::serde_as_string;

/// Milliseconds since the Unix epoch. Written as RFC 3339.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize
)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Time(pub i64);

impl Time {
    /// The wall clock. Pure modules take the time as an argument instead.
    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(if self.0 < 0 {
            jiff::Timestamp::MIN
        } else {
            jiff::Timestamp::MAX
        })
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(timestamp: jiff::Timestamp) -> Self {
        Self(timestamp.as_millisecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl TryFrom<String> for Time {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse::<jiff::Timestamp>()
            .map(Self::from)
            .map_err(|_| format!("{text:?} is not a time; write it as 2026-01-05T10:00:00Z"))
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

/// A duration in milliseconds, never negative. Written `500ms`, `30s`, `5m`, `4h`, `7d` or `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Span(pub i64);

const UNITS: [(&str, Span); 5] = [
    ("d", Span::days(1)),
    ("h", Span::hours(1)),
    ("m", Span::minutes(1)),
    ("s", Span::seconds(1)),
    ("ms", Span(1)),
];

impl Span {
    pub const ZERO: Self = Self(0);
    /// Keeps sums of times and spans far from overflow.
    const MAX: Self = Self::days(36_500);

    pub const fn seconds(count: i64) -> Self {
        Self(count * 1000)
    }

    pub const fn minutes(count: i64) -> Self {
        Self::seconds(count * 60)
    }

    pub const fn hours(count: i64) -> Self {
        Self::minutes(count * 60)
    }

    pub const fn days(count: i64) -> Self {
        Self::hours(count * 24)
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0.max(0) as u64)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a duration; write 500ms, 30s, 5m, 4h or 7d");
        let mut rest = text.trim();
        let mut total: i64 = 0;
        loop {
            let after_count = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            let count = &rest[..rest.len() - after_count.len()];
            let count: i64 = count.parse().map_err(|_| invalid())?;
            let after_count = after_count.trim_start();
            rest = after_count.trim_start_matches(|c: char| c.is_ascii_alphabetic());
            let unit = match &after_count[..after_count.len() - rest.len()] {
                "sec" | "second" | "seconds" => "s",
                "min" | "minute" | "minutes" => "m",
                "hour" | "hours" => "h",
                "day" | "days" => "d",
                symbol => symbol,
            };
            let (_, unit) = UNITS.iter().find(|u| u.0 == unit).ok_or_else(invalid)?;
            total = total.saturating_add(count.saturating_mul(unit.0));
            rest = rest.trim_start();
            if rest.is_empty() {
                break;
            }
        }
        if total > Self::MAX.0 {
            return Err(format!("{text:?} is longer than 100 years"));
        }
        Ok(Self(total))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, unit)| self.0 % unit.0 == 0) {
            Some((name, unit)) if self.0 != 0 => write!(f, "{}{name}", self.0 / unit.0),
            _ => f.write_str("0s"),
        }
    }
}

serde_as_string!(Span, "a duration such as \"30s\"");

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Time {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

/// The time since `earlier`, or zero if `earlier` is in fact later.
impl Sub for Time {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0).max(0))
    }
}

impl Mul<i64> for Span {
    type Output = Self;

    fn mul(self, times: i64) -> Self {
        Self(self.0.saturating_mul(times))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_are_read_and_written_in_their_largest_unit() {
        for (text, written) in [
            ("500ms", "500ms"),
            ("120s", "2m"),
            (" 4 h ", "4h"),
            ("1h30m", "90m"),
            ("7d", "7d"),
            ("5 seconds", "5s"),
            ("1 hour 30 min", "90m"),
            ("0ms", "0s"),
        ] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), written);
        }
    }

    #[test]
    fn a_span_needs_a_count_and_a_known_unit() {
        for text in [
            "",
            "30",
            "s",
            "-1s",
            "1.5h",
            "3 weeks",
            "5M",
            "99999999999d",
        ] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_are_rfc_3339() {
        let time = Time::try_from("2026-01-05T11:00:00.25+01:00".to_owned()).unwrap();
        assert_eq!(time.to_string(), "2026-01-05T10:00:00.25Z");
    }
}

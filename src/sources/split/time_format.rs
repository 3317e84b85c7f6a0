//! Parses times by a source's `time_format`.

use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use crate::model::Time;
use crate::sources::Error;

/// A `strptime` pattern that is known to yield a time.
#[derive(Debug)]
pub(super) struct TimeFormat(String);

impl TimeFormat {
    pub fn new(pattern: &str) -> Result<Self, Error> {
        let format = Self(pattern.to_owned());
        let sample = Time(1_700_000_000_000)
            .timestamp()
            .to_zoned_datetime(TimeZone::UTC);
        let tried = strtime::format(pattern, &sample).and_then(|text| format.read(&text));
        match tried {
            Ok(_) => Ok(format),
            Err(error) => Err(Error::of(
                "time_format",
                format_args!("{pattern:?} reads no time: {error}"),
            )),
        }
    }

    /// A time without a zone is in UTC, and a date without a time means midnight. A year or a month
    /// alone means its start.
    pub fn read(&self, text: &str) -> Result<Time, jiff::Error> {
        let mut parts = strtime::parse(&self.0, text)?;
        let mut directives = self.0.split('%').skip(1);
        if directives.all(|rest| rest.starts_with(['Y', 'y', 'm', 'b', 'B'])) {
            parts.set_month(parts.month().or(Some(1)))?;
            parts.set_day(Some(1))?;
        }
        let timestamp = if parts.iana_time_zone().is_some() {
            parts.to_zoned_datetime()?.timestamp()
        } else if parts.offset().is_some() || parts.timestamp().is_some() {
            parts.to_timestamp()?
        } else {
            TimeZone::UTC.to_timestamp(parts.to_datetime()?)?
        };
        Ok(timestamp.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_reads_times_with_and_without_a_zone() {
        for (pattern, text, time) in [
            ("%d/%m/%Y %H:%M", "05/01/2026 10:00", "2026-01-05T10:00:00Z"),
            ("%Y%m%d", "20260105", "2026-01-05T00:00:00Z"),
            (
                "%F %T %z",
                "2026-01-05 10:00:00 +0100",
                "2026-01-05T09:00:00Z",
            ),
            ("%Y", "2026", "2026-01-01T00:00:00Z"),
            ("%Y%m", "202612", "2026-12-01T00:00:00Z"),
            ("%s", "86400", "1970-01-02T00:00:00Z"),
        ] {
            let read = TimeFormat::new(pattern).unwrap().read(text).unwrap();
            assert_eq!(read.to_string(), time);
        }
    }

    #[test]
    fn a_pattern_that_can_read_no_time_is_refused() {
        for pattern in ["%H:%M", "%m", "%Y %W", "yyyy-MM-dd", "%F %", "%F %T %Z"] {
            let error = TimeFormat::new(pattern).unwrap_err().to_string();
            assert!(error.starts_with("time_format: "), "{error}");
        }
    }
}

//! Parses the timestamp formats that feeds use, for `seconds()`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::rfc2822;
use jiff::tz::Offset;

use super::read_number;
use crate::model::Time;

/// Reads RFC 3339, RFC 2822, Unix seconds, and, as UTC, a date or date-time with no zone or in
/// the form `Jan 22, 2018 15:00 PM UTC`.
pub(crate) fn read_time(text: &str) -> Option<Time> {
    static MAIL: rfc2822::DateTimeParser = rfc2822::DateTimeParser::new().relaxed_weekday(true);
    let text = text.trim_ascii();
    let seconds = read_number(text, false);
    let timestamp = if seconds.is_finite() {
        Timestamp::from_millisecond((seconds * 1000.0).round() as i64).ok()
    } else {
        text.parse()
            .or_else(|_| MAIL.parse_timestamp(text))
            .ok()
            .or_else(|| read_utc(text))
    };
    timestamp.map(Time::from)
}

fn read_utc(text: &str) -> Option<Timestamp> {
    let text = without_any_suffix(text, &["UTC", "GMT", "Z"]);
    let civil = text.parse().ok().or_else(|| read_month_first(text))?;
    Offset::UTC.to_timestamp(civil).ok()
}

fn read_month_first(text: &str) -> Option<DateTime> {
    let bare = without_any_suffix(text, &["AM", "PM"]);
    let civil = ["%b %d, %Y %H:%M:%S", "%b %d, %Y %H:%M", "%b %d, %Y"]
        .iter()
        .find_map(|format| DateTime::strptime(format, bare).ok())?;
    // Some feeds put AM or PM after the hours of a 24-hour clock.
    let hour = match civil.hour() {
        12 if text.ends_with("AM") => 0,
        hour @ 1..12 if text.ends_with("PM") => hour + 12,
        hour => hour,
    };
    civil.with().hour(hour).build().ok()
}

fn without_any_suffix<'a>(text: &'a str, suffixes: &[&str]) -> &'a str {
    let rest = suffixes.iter().find_map(|suffix| text.strip_suffix(suffix));
    rest.unwrap_or(text).trim_ascii_end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_forms_are_read() {
        for text in [
            "2018-01-22T15:00:00Z",
            "\n 2018-01-22T16:00:00.000+01:00 ",
            "2018-01-22T15:00:00",
            "2018-01-22 15:00",
            "2018-01-22 15:00:00 UTC",
            "Mon, 22 Jan 2018 10:00:00 EST",
            "Fri, 22 Jan 2018 15:00:00 +0000",
            "22 Jan 2018 15:00 GMT",
            "1516633200",
            "Jan 22, 2018 15:00 PM UTC",
            "Jan 22, 2018 03:00 PM UTC",
            "Jan 22, 2018 15:00:00",
        ] {
            assert_eq!(read_time(text), Some(Time(1_516_633_200_000)), "{text}");
        }
        for midnight in [
            "2018-01-22",
            "Jan 22, 2018",
            "Jan 22, 2018 12:00 AM",
            "Jan 22, 2018 00:00 AM UTC",
        ] {
            assert_eq!(
                read_time(midnight),
                Some(Time(1_516_579_200_000)),
                "{midnight}"
            );
        }
    }

    #[test]
    fn nothing_is_guessed() {
        for text in [
            "",
            "soon",
            "01/02/2018",
            "2018-02-30",
            "1e30",
            "Jan 22, 2018 15:00 CET",
        ] {
            assert_eq!(read_time(text), None, "{text}");
        }
    }
}

//! The `Retry-After` header.

use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};

use crate::model::{Span, Time};
use crate::xpath::read_time;

/// How long the server asks clients to wait. The value is a date or seconds, which Discord sends
/// with a fraction.
pub(crate) fn retry_after(headers: &HeaderMap, now: Time) -> Option<Span> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let value = text(RETRY_AFTER)?;
    match value.parse::<f64>() {
        Ok(seconds) if seconds >= 0.0 => Some(Span((seconds * 1000.0).ceil() as i64)),
        Ok(_) => None,
        // Compare with the server's clock, which may differ from ours.
        Err(_) => Some(date(value)? - text(DATE).and_then(date).unwrap_or(now)),
    }
}

/// An HTTP date, or one of the formats that servers send instead, such as RFC 3339.
fn date(text: &str) -> Option<Time> {
    match httpdate::parse_http_date(text) {
        Ok(time) => jiff::Timestamp::try_from(time).ok().map(Time::from),
        Err(_) => read_time(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = read_time("2026-01-05T10:00:00Z").unwrap();
        for (value, wait) in [
            ("120", Some(Span::minutes(2))),
            ("0.25", Some(Span(250))),
            ("Mon, 05 Jan 2026 10:05:00 GMT", Some(Span::minutes(5))),
            ("Monday, 05-Jan-26 10:05:00 GMT", Some(Span::minutes(5))),
            ("Mon Jan  5 10:05:00 2026", Some(Span::minutes(5))),
            ("Mon, 5 Jan 2026 11:05:00 +0100", Some(Span::minutes(5))),
            ("2026-01-05T10:05:00Z", Some(Span::minutes(5))),
            ("Mon, 05 Jan 2026 09:00:00 GMT", Some(Span::ZERO)),
            ("99999999999999999999999", Some(Span(i64::MAX))),
            ("-1", None),
            ("NaN", None),
            ("soon", None),
        ] {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]);
            assert_eq!(retry_after(&headers, now), wait, "{value}");
        }
    }
}

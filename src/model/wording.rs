//! Formats counts and durations, for both pages and reports.

use super::Span;

/// A count with thousands separators.
pub(crate) fn grouped(count: impl ToString) -> String {
    indicatif::HumanCount(count.to_string().parse().unwrap_or_default()).to_string()
}

/// A count with its noun: `1 thing`, `12,000 things`.
pub(crate) fn counted(count: impl ToString, noun: &str) -> String {
    let count = grouped(count);
    let ending = if count == "1" { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// The first few names as part of a sentence: `a and b`, or `a, b, c, d and 3 more`.
pub(crate) fn listed(names: &[String]) -> String {
    const MAX_NAMES: usize = 4;

    match names {
        [] => String::new(),
        [only] => only.clone(),
        [first @ .., last] if names.len() <= MAX_NAMES => {
            format!("{} and {last}", first.join(", "))
        }
        _ => {
            let more = grouped(names.len() - MAX_NAMES);
            format!("{} and {more} more", names[..MAX_NAMES].join(", "))
        }
    }
}

/// A computed time between polls: `1.7s` in place of `1667ms`, and whole seconds from ten on.
pub(crate) fn period(span: &Span) -> String {
    match span.0 {
        ..1000 => span.to_string(),
        1000..10_000 => format!("{}s", (span.0 as f64 / 100.0).round() / 10.0),
        _ => Span::seconds((span.0 + 500) / 1000).to_string(),
    }
}

/// A duration in its two largest units: `3 h 20 min`.
pub(crate) fn duration(span: Span) -> String {
    let two = |large, large_unit, small, small_unit| match small {
        0 => format!("{large} {large_unit}"),
        _ => format!("{large} {large_unit} {small} {small_unit}"),
    };
    match span.0 / 1000 {
        ..=0 => "under 1 s".to_owned(),
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => two(seconds / 60, "min", seconds % 60, "s"),
        seconds @ ..86_400 => two(seconds / 3600, "h", seconds / 60 % 60, "min"),
        seconds => two(seconds / 86_400, "d", seconds / 3600 % 24, "h"),
    }
}

//! Formats properties' values for pages and notices.

/// Formats a number with about four significant digits.
pub(crate) fn format_number(number: f64) -> String {
    let decimals = if number == 0.0 {
        0
    } else {
        (3 - number.abs().log10().floor() as i32).clamp(0, 9)
    };
    let scale = 10_f64.powi(decimals);
    ((number * scale).round() / scale).to_string()
}

/// Formats a property's value with its unit.
pub(crate) fn format_value(property: &str, value: f64) -> String {
    match property {
        "sampling_rate" | "event_rate" => format!("{} a minute", format_number(value)),
        "latency" | "age" => format!("{} s", format_number(value)),
        "completeness" | "confidence" | "accuracy" => format!("{}%", format_number(value * 100.0)),
        _ => format_number(value),
    }
}

/// A property's name for people.
pub(crate) fn property_label(property: &str) -> String {
    let label = match property {
        "sampling_rate" => "Updates from the source",
        "age" => "Age of the data",
        "latency" => "Delay until you are told",
        "completeness" => "Share of things reported",
        "alternatives" => "Working sources",
        "confidence" => "Confidence",
        "accuracy" => "Accuracy",
        "publishers" => "Working sources in total",
        "subscribers" => "Subscribers in total",
        "event_rate" => "Changes in total",
        other => return other.replace('_', " "),
    };
    label.to_owned()
}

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

//! How good the data is, and how the federation stands.

mod federation;
mod plot;
mod quality;

use axum::routing::get;

use super::Routes;
use crate::qoi::State;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/quality", get(quality::page))
        .route("/federation", get(federation::page))
}

/// A number to about four digits.
fn figure(number: f64) -> String {
    let decimals = if number == 0.0 {
        0
    } else {
        (3 - number.abs().log10().floor() as i32).clamp(0, 9)
    };
    let scale = 10_f64.powi(decimals);
    ((number * scale).round() / scale).to_string()
}

/// A property's value, with its unit.
pub(super) fn amount(property: &str, value: f64) -> String {
    match property {
        "sampling_rate" | "event_rate" => format!("{} a minute", figure(value)),
        "latency" | "age" => format!("{} s", figure(value)),
        "completeness" | "confidence" | "accuracy" => format!("{}%", figure(value * 100.0)),
        _ => figure(value),
    }
}

/// The class of a state's badge.
pub(super) fn tone(state: &State) -> &'static str {
    match state {
        State::Satisfied => "ok",
        State::Pending => "info",
        State::Unsatisfied => "bad",
        State::Suspended => "",
    }
}

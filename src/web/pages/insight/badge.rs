//! The badge that shows the state of an expectation.

use crate::qoi::State;

/// The class of a state's badge.
pub(in crate::web::pages) fn tone(state: &State) -> &'static str {
    match state {
        State::Satisfied => "ok",
        State::Pending => "info",
        State::Unsatisfied => "bad",
        State::Suspended => "",
    }
}

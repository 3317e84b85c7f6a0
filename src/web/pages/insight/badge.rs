//! The badge that shows the state of an expectation.

use crate::qoi::Satisfaction;

/// The CSS class of a state's badge.
pub(in crate::web::pages) fn badge_class(state: &Satisfaction) -> &'static str {
    match state {
        Satisfaction::Satisfied => "ok",
        Satisfaction::Pending => "info",
        Satisfaction::Unsatisfied => "bad",
        Satisfaction::Suspended => "",
    }
}

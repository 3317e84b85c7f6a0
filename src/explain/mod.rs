//! Explains the result of an XPath expression to people.
//!
//! [`evidence`] picks the values of an event that decided the result, for notices and previews. For
//! `//Process[@Status < 1]` it returns `Process sshd Status: 0`, so the reader need not search the
//! XML. [`trace`] follows the evaluation to find those nodes, and [`label`] names them.
//!
//! [`lost_value`](lost_value()) tells a recovery from a value that merely went missing.
//!
//! [`builder`] has the logic behind the GUI's subscription builder.

pub(crate) mod builder;
mod counterpart;
mod finding;
mod label;
mod lost_value;
#[cfg(test)]
mod tests;
mod trace;

use crate::xml::Document;
use crate::xpath::{Environment, XPath};
use finding::Finding;
use label::Evidence;
pub(crate) use lost_value::lost_value;
use trace::Tracer;

const MAX_LINES: usize = 8;

/// The values that make an expression match or, if it does not match, the current values of the
/// fields that it compares. If the step budget runs out, returns what was found until then.
pub(crate) fn evidence(
    xpath: &XPath,
    document: &Document,
    environment: Environment,
) -> Vec<Evidence> {
    let findings = Tracer::findings(xpath, document, environment);
    // Skip `Process Name: sshd` if another line already says `Process sshd Status: 0`.
    let is_in_a_label = |finding: &Finding| match finding {
        Finding::Value(item, _) => findings
            .iter()
            .any(|other| label::identifier_in_label(other) == Some(*item)),
        _ => false,
    };
    let mut lines = Vec::new();
    for finding in findings.iter().filter(|finding| !is_in_a_label(finding)) {
        let line = label::to_evidence(finding);
        if lines.len() < MAX_LINES && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

//! Which of an event's values made an expression match, or fail.

pub(crate) mod builder;
mod label;
#[cfg(test)]
mod tests;
mod trace;

use roxmltree::Document;

use crate::xpath::{Environment, XPath};
use trace::{Finding, Tracer};

/// More would not be read at a glance.
const MOST_LINES: usize = 8;

/// A value of an event, labelled for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Evidence {
    pub label: String,
    pub value: String,
}

/// The values that make an expression match. Where it does not match, the present values of the
/// fields that it compares. If the budget runs out, those that were found until then.
pub(crate) fn evidence(
    xpath: &XPath,
    document: &Document,
    environment: Environment,
) -> Vec<Evidence> {
    let findings = Tracer::findings(xpath, document, environment);
    // `Process Name: sshd` says nothing beside `Process sshd Status: 0`.
    let is_in_a_label = |finding: &Finding| match finding {
        Finding::Value(item, _) => findings
            .iter()
            .any(|other| other.identifier() == Some(*item)),
        _ => false,
    };
    let mut lines = Vec::new();
    for finding in findings.iter().filter(|finding| !is_in_a_label(finding)) {
        let line = finding.to_evidence();
        if lines.len() < MOST_LINES && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

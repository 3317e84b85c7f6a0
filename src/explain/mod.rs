//! Which of an event's values made an expression match, or fail.

pub(crate) mod builder;
mod label;
#[cfg(test)]
mod tests;
mod trace;

use roxmltree::Document;

use crate::xpath::syntax::Comparison;
use crate::xpath::{Environment, Value, XPath, read_number};
use trace::{Finding, Tracer};

/// More would not be read at a glance.
const MAX_LINES: usize = 8;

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
        if lines.len() < MAX_LINES && !lines.contains(&line) {
            lines.push(line);
        }
    }
    lines
}

/// Whether a node with this text is one of those that make a comparison with `other` true.
fn passes(text: &str, comparison: Comparison, other: &Value, strict: bool) -> bool {
    let number = |text| read_number(text, strict);
    match other {
        Value::Number(other) => comparison.holds(number(text), *other),
        Value::String(other) if comparison.is_ordering() => {
            comparison.holds(number(text), number(other))
        }
        Value::String(other) => comparison.holds(text, other),
        Value::Nodes(_) | Value::Boolean(_) => true,
    }
}

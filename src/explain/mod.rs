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
mod values;

use crate::xml::Document;
use crate::xpath::syntax::Expr;
use crate::xpath::{Environment, Moment, Past, XPath};
use finding::Finding;
pub(crate) use label::Evidence;
pub(crate) use lost_value::lost_value;
use trace::Tracer;
pub(crate) use values::{LabelledValues, changes, values, was_and_now};

const MAX_LINES: usize = 8;

/// The values that make an expression match or, if it does not match, the current values of the
/// fields that it compares. If the step budget runs out, returns what was found until then.
///
/// A value that the expression reads from the `past` joins the present one: `was 100, now 70`. An
/// expression that asks for any change gets all the values that have changed.
pub(crate) fn evidence(
    xpath: &XPath,
    document: &Document,
    past: Past,
    environment: Environment,
) -> Vec<Evidence> {
    let findings = Tracer::findings(xpath, document, past, environment);
    // Skip `Process Name: sshd` if another line already says `Process sshd Status: 0`.
    let is_in_a_label = |finding: &Finding| match finding {
        Finding::Value(item, _) => findings
            .iter()
            .any(|other| label::identifier_in_label(other) == Some(*item)),
        _ => false,
    };
    let moment_of = |finding: &Finding| match finding {
        Finding::Value(item, _) | Finding::Missing(item, _) => (past.iter())
            .find(|(_, event)| item.node.ancestors().last() == Some(event.root()))
            .map(|(moment, _)| *moment),
        Finding::Total(..) => None,
    };
    let mut lines = Vec::new();
    for finding in findings.iter().filter(|finding| !is_in_a_label(finding)) {
        let line = (moment_of(finding), label::to_evidence(finding));
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
    let (earlier, present): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.0.is_some());
    let mut lines = Vec::from_iter(present.into_iter().map(|(_, line)| line));
    for (moment, was) in earlier {
        add_earlier(&mut lines, moment, was);
    }
    let previous = past.iter().find(|(moment, _)| *moment == Moment::Previous);
    if let Some((_, before)) = previous.filter(|_| asks_for_any_change(xpath.expr())) {
        let changed = changes(&values(before), &values(document));
        if !changed.is_empty() {
            lines = changed;
        }
    }
    lines.truncate(MAX_LINES);
    lines
}

fn asks_for_any_change(expr: &Expr) -> bool {
    match expr {
        Expr::And(terms) => terms.iter().any(asks_for_any_change),
        _ => Moment::of(expr) == Some(Moment::Previous),
    }
}

fn add_earlier(lines: &mut Vec<Evidence>, moment: Option<Moment>, was: Evidence) {
    let when = moment
        .and_then(Moment::span)
        .map(|span| format!(" ({span} ago)"));
    let words = format!("was {}{}", was.value, when.unwrap_or_default());
    match lines.iter_mut().find(|line| line.label == was.label) {
        Some(now) if now.value == was.value => {}
        Some(now) if now.value.starts_with("was ") => now.value = format!("{words}, {}", now.value),
        Some(now) => now.value = format!("{words}, now {}", now.value),
        None => lines.push(Evidence {
            label: was.label,
            value: words,
        }),
    }
}

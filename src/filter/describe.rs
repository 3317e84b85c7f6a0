//! The text of `pathbell explain`: which index decides each part of a subscription.

use std::fmt::{self, Display, Formatter};

use super::plan::{Condition, Hop, HopLabel, TestSubject, ValueSource, ValueTest, plan_with_guard};
use super::program::IndexKind;
use crate::xpath::XPath;
use crate::xpath::syntax::Expr;

/// One line for each part of a subscription's plan, indented by nesting, with the index that
/// decides it.
pub(crate) fn describe(xpath: &XPath) -> String {
    let mut lines = Vec::new();
    let (guard, condition) = plan_with_guard(xpath);
    if let Some(guard) = guard {
        add_lines(&guard, 1, &mut lines);
    }
    if !lines.is_empty() {
        lines.insert(0, ("", 0, "only in an event with".to_owned()));
    }
    add_lines(&condition, 0, &mut lines);
    let lines = lines
        .iter()
        .map(|(decider, depth, what)| format!("{decider:<10} {}{what}\n", "  ".repeat(*depth)));
    lines.collect()
}

fn add_lines(condition: &Condition, depth: usize, lines: &mut Vec<(&'static str, usize, String)>) {
    let (decider, what, parts) = match condition {
        Condition::All(terms) => {
            return terms.iter().for_each(|term| add_lines(term, depth, lines));
        }
        Condition::Any(alternatives) => {
            for (index, alternative) in alternatives.iter().enumerate() {
                lines.push((
                    "",
                    depth,
                    if index == 0 { "either" } else { "or" }.to_owned(),
                ));
                add_lines(alternative, depth + 1, lines);
            }
            return;
        }
        Condition::Not(inner) => ("", "not".to_owned(), Some(inner)),
        Condition::Exists(hops, inner) => (
            "path",
            hops.iter().map(Hop::to_string).collect(),
            Some(inner),
        ),
        Condition::Test(subject, test) => {
            let (decider, what) = describe_test(subject, *test);
            (decider, what, None)
        }
        Condition::Positional(step) => ("evaluator", format!("is among {step}"), None),
        Condition::Postponed(expr) => ("evaluator", expr.to_string(), None),
    };
    lines.push((decider, depth, what));
    parts
        .into_iter()
        .for_each(|inner| add_lines(inner, depth + 1, lines));
}

fn describe_test(subject: &TestSubject, test: ValueTest) -> (&'static str, String) {
    let subject = match &subject.source {
        ValueSource::Computed(expr) => expr.to_string(),
        ValueSource::Hops(hops) if hops.is_empty() => ".".to_owned(),
        ValueSource::Hops(hops) => hops
            .iter()
            .map(Hop::to_string)
            .collect::<String>()
            .split_off(1),
    };
    let quoted = |text: &str| Expr::Literal(text.into());
    let (index_kind, what) = match test {
        ValueTest::Text(text) => (IndexKind::Text, format!("{subject} = {}", quoted(text))),
        ValueTest::Number(number) => (IndexKind::Number, format!("{subject} = {number}")),
        ValueTest::Prefix(text) => (
            IndexKind::Prefixes,
            format!("starts-with({subject}, {})", quoted(text)),
        ),
        ValueTest::Keyword(text) => (
            IndexKind::Keywords,
            format!("contains({subject}, {})", quoted(text)),
        ),
        ValueTest::Between(low, high) => {
            // A strict bound is stored as the adjacent float, which has many more digits. Show the
            // shorter form.
            let shorter =
                |one: String, other: String| if other.len() < one.len() { other } else { one };
            let bounds = [
                low.is_finite().then(|| {
                    shorter(
                        format!("{subject} >= {low}"),
                        format!("{subject} > {}", low.next_down() + 0.0),
                    )
                }),
                high.is_finite().then(|| {
                    shorter(
                        format!("{subject} <= {high}"),
                        format!("{subject} < {}", high.next_up() + 0.0),
                    )
                }),
            ];
            (
                IndexKind::MinMax,
                bounds
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(" and "),
            )
        }
    };
    (index_kind.index_name(), what)
}

impl Display for Hop<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(if self.descendant { "//" } else { "/" })?;
        match self.label {
            HopLabel::Element(name) => write!(f, "{name}"),
            HopLabel::Attribute(name) => write!(f, "@{name}"),
            HopLabel::Text => f.write_str("text()"),
        }
    }
}

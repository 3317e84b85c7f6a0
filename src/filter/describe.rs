//! The filter's workings, for people: the plan of a subscription, and a drawing of the NFA.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::Automaton;
use super::condition::{Condition, Hop, Label, Source, Subject, Test};
use super::names::{Kind, Name};
use super::nfa::{Nfa, StateId};
use super::plan::plan_apart;
use super::program::{Op, Reading};
use super::slab::Id;
use crate::xpath::XPath;
use crate::xpath::syntax::Expr;

/// How many subscriptions a drawn state lists.
const MAX_LISTED: usize = 8;

/// A line for each part of a subscription, with what decides it, indented under the part it is in.
pub(crate) fn describe(xpath: &XPath) -> String {
    let mut lines = Vec::new();
    let (guard, condition) = plan_apart(xpath);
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
        Condition::Among(step) => ("evaluator", format!("is among {step}"), None),
        Condition::Postponed(expr) => ("evaluator", expr.to_string(), None),
    };
    lines.push((decider, depth, what));
    parts
        .into_iter()
        .for_each(|inner| add_lines(inner, depth + 1, lines));
}

fn describe_test(subject: &Subject, test: Test) -> (&'static str, String) {
    let subject = match &subject.source {
        Source::Computed(expr) => expr.to_string(),
        Source::Hops(hops) if hops.is_empty() => ".".to_owned(),
        Source::Hops(hops) => hops
            .iter()
            .map(Hop::to_string)
            .collect::<String>()
            .split_off(1),
    };
    let quoted = |text: &str| Expr::Literal(text.into());
    let (reading, what) = match test {
        Test::Text(text) => (Reading::Text, format!("{subject} = {}", quoted(text))),
        Test::Number(number) => (Reading::Number, format!("{subject} = {number}")),
        Test::Prefix(text) => (
            Reading::Prefixes,
            format!("starts-with({subject}, {})", quoted(text)),
        ),
        Test::Keyword(text) => (
            Reading::Keywords,
            format!("contains({subject}, {})", quoted(text)),
        ),
        Test::Between(low, high) => {
            // A strict bound is kept as the next number, which has many more digits.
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
                Reading::Extremes,
                bounds
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join(" and "),
            )
        }
    };
    (reading.index_name(), what)
}

impl Reading {
    fn index_name(self) -> &'static str {
        match self {
            Self::Text | Self::Number => "hash",
            Self::Prefixes => "prefixes",
            Self::Keywords => "keywords",
            Self::Extremes => "thresholds",
        }
    }
}

impl Display for Hop<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str(if self.deep { "//" } else { "/" })?;
        match self.label {
            Label::Element(name) => write!(f, "{name}"),
            Label::Attribute(name) => write!(f, "@{name}"),
            Label::Text => f.write_str("text()"),
        }
    }
}

impl Display for Name<&str> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.kind {
            Kind::Text => return f.write_str("text()"),
            Kind::Attribute => f.write_str("@")?,
            Kind::Element => {}
        }
        if let Some(uri) = self.uri.filter(|uri| !uri.is_empty()) {
            write!(f, "{{{uri}}}")?;
        }
        f.write_str(self.local.unwrap_or("*"))
    }
}

/// What is written in a drawn state.
#[derive(Default)]
struct Notes {
    subscriptions: Vec<u64>,
    indexes: Vec<String>,
}

impl Automaton {
    /// The NFA in Graphviz's language, drawn as YFilter does: `//` is an ε edge to a looping state.
    pub fn to_dot(&self) -> String {
        let node = |state: StateId| match state {
            Nfa::START => "start".to_owned(),
            _ => format!("s{}", state.index()),
        };
        let mut lines = vec![
            "rankdir=LR".to_owned(),
            "node [shape=circle, label=\"\", width=0.3]".to_owned(),
            "start [style=filled]".to_owned(),
        ];
        let mut looping = foldhash::HashSet::default();
        for (edge, state) in self.catalog.nfa.edges() {
            let mut from = node(edge.from());
            if edge.is_deep() {
                if looping.insert(edge.from()) {
                    lines.push(format!("{from} -> {from}_loop [label=\"ε\", style=dashed]"));
                    lines.push(format!("{from}_loop -> {from}_loop [label=\"*\"]"));
                }
                from += "_loop";
            }
            let name = self.catalog.nfa.names.name(edge.symbol()).to_string();
            lines.push(format!(
                "{from} -> {} [label={}]",
                node(state),
                dot_string(&name)
            ));
        }
        for (
            state,
            Notes {
                mut subscriptions,
                indexes,
            },
        ) in self.notes()
        {
            subscriptions.sort_unstable();
            subscriptions.dedup();
            let mut listed: Vec<String> = subscriptions
                .iter()
                .take(MAX_LISTED)
                .map(|id| format!("Q{id}"))
                .collect();
            if subscriptions.len() > MAX_LISTED {
                listed.push(format!("{} more", subscriptions.len() - MAX_LISTED));
            }
            let label = dot_string(format!("{}\n{}", listed.join(", "), indexes.join("\n")).trim());
            lines.push(format!(
                "{} [shape=ellipse, peripheries=2, label={label}]",
                node(state)
            ));
        }
        format!("digraph nfa {{\n  {}\n}}\n", lines.join("\n  "))
    }

    fn notes(&self) -> BTreeMap<StateId, Notes> {
        let mut notes: BTreeMap<StateId, Notes> = BTreeMap::new();
        for (_, query) in self.queries.iter() {
            for op in &query.program {
                if let Op::Exists { link, .. } = op {
                    notes
                        .entry(link.state)
                        .or_default()
                        .subscriptions
                        .extend(&query.subscriptions);
                }
            }
        }
        for (id, indexed) in self.catalog.fields.iter() {
            let (field, size) = (indexed.field, self.catalog.fields.uses(id));
            let subject = field
                .computed
                .map(|expr| format!(" on {}", self.catalog.expressions[expr].expr));
            let index = format!(
                "{}{} ({size})",
                field.reading.index_name(),
                subject.unwrap_or_default()
            );
            notes.entry(field.source).or_default().indexes.push(index);
        }
        notes
    }
}

fn dot_string(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
    )
}

//! Draws the NFA for `pathbell explain --dot`.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::collections::SlabId;
use super::nfa::{NodeKind, NodeName, StateId};
use super::program::{Catalog, Op};

/// The maximum number of subscriptions in a state's label.
const MAX_LISTED: usize = 8;

/// The contents of a state's label.
#[derive(Default)]
struct StateLabel {
    subscriptions: Vec<u64>,
    indexes: Vec<String>,
}

/// A query's program and its subscriptions.
type QueryParts<'a> = (&'a [Op], &'a [u64]);

/// The NFA in Graphviz's language, drawn as YFilter does: `//` is an ε edge to a looping state.
pub(super) fn draw_nfa<'a>(
    catalog: &Catalog,
    queries: impl Iterator<Item = QueryParts<'a>>,
) -> String {
    let node = |state: StateId| match state {
        StateId::START => "start".to_owned(),
        _ => format!("s{}", state.index()),
    };
    let mut lines = vec![
        "rankdir=LR".to_owned(),
        "node [shape=circle, label=\"\", width=0.3]".to_owned(),
        "start [style=filled]".to_owned(),
    ];
    let mut looping = foldhash::HashSet::default();
    for (edge, state) in catalog.nfa.edges() {
        let mut from = node(edge.from());
        if edge.is_descendant() {
            if looping.insert(edge.from()) {
                lines.push(format!("{from} -> {from}_loop [label=\"ε\", style=dashed]"));
                lines.push(format!("{from}_loop -> {from}_loop [label=\"*\"]"));
            }
            from += "_loop";
        }
        let name = catalog.nfa.names.name(edge.symbol()).to_string();
        lines.push(format!(
            "{from} -> {} [label={}]",
            node(state),
            dot_string(&name)
        ));
    }
    for (
        state,
        StateLabel {
            mut subscriptions,
            indexes,
        },
    ) in labels(catalog, queries)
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

fn labels<'a>(
    catalog: &Catalog,
    queries: impl Iterator<Item = QueryParts<'a>>,
) -> BTreeMap<StateId, StateLabel> {
    let mut labels: BTreeMap<StateId, StateLabel> = BTreeMap::new();
    for (program, subscriptions) in queries {
        for op in program {
            if let Op::Exists { path, .. } = op {
                labels
                    .entry(path.state)
                    .or_default()
                    .subscriptions
                    .extend(subscriptions);
            }
        }
    }
    for (id, indexed) in catalog.fields.iter() {
        let (field, size) = (indexed.field, catalog.fields.uses(id));
        let subject = field
            .computed
            .map(|expr| format!(" on {}", catalog.expressions[expr].expr));
        let index = format!(
            "{}{} ({size})",
            field.index_kind.index_name(),
            subject.unwrap_or_default()
        );
        labels.entry(field.source).or_default().indexes.push(index);
    }
    labels
}

fn dot_string(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n")
    )
}

impl Display for NodeName<&str> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.kind {
            NodeKind::Text => return f.write_str("text()"),
            NodeKind::Attribute => f.write_str("@")?,
            NodeKind::Element => {}
        }
        if let Some(uri) = self.uri.filter(|uri| !uri.is_empty()) {
            write!(f, "{{{uri}}}")?;
        }
        f.write_str(self.local.unwrap_or("*"))
    }
}

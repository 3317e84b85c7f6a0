//! Looks up an event's values in the fields' indexes. A field is read on first use, and the result
//! serves all subscriptions.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::filter::collections::{HitSet, LargeSet, Range32, SparseMap};
use crate::filter::index::Interval;
use crate::filter::nfa::{NodeIndex, NodeKey, StateHits};
use crate::filter::program::{
    Catalog, ExprId, FieldId, IndexKind, IndexedField, LiteralId, StoredExpr, number_literal,
};
use crate::xml::Document;
use crate::xpath::{Environment, Evaluator, Focus, Item, OverBudget, read_number};

const MAX_CACHED_LITERALS: usize = 256;
/// Scanning this many of a field's literals is faster than sorting them.
const MAX_UNSORTED: usize = 12;

/// An event and its hits: everything that a search reads.
#[derive(Clone, Copy)]
pub(crate) struct MatchInput<'a> {
    pub catalog: &'a Catalog,
    pub document: &'a Document<'a>,
    /// Indexed by [`NodeIndex`].
    pub nodes: &'a [NodeKey],
    pub state_hits: &'a StateHits,
    /// The subscription ID of each query. The search only prefetches it, for listing the matches
    /// later.
    pub subscriptions: &'a [u64],

    pub environment: Environment,
}

impl<'a> MatchInput<'a> {
    #[inline(always)]
    fn item(&self, node_index: NodeIndex) -> Item<'a> {
        let (id, part) = self.nodes[node_index as usize];
        let node = self.document.node(id);
        Item { node, part }
    }

    #[inline(always)]
    fn text(&self, node_index: NodeIndex) -> Cow<'a, str> {
        self.item(node_index).text()
    }

    /// The evaluator's context for a node.
    pub fn focus(&self, node_index: NodeIndex) -> Focus<'a> {
        Focus::on(self.item(node_index))
    }
}

#[derive(Default)]
pub(crate) struct FieldValues<S> {
    /// Each field's range: in `min_max` for [`IndexKind::MinMax`], otherwise in `literals`.
    read: SparseMap<FieldId, Range32>,
    /// The fields whose computation ran out of steps, each with the steps that it had.
    over_budget: HashMap<FieldId, u64>,
    /// The literals found, each with the hits of the scope that have it. Those of a field are
    /// ascending if there are more than [`MAX_UNSORTED`].
    pub literals: Vec<(LiteralId, S)>,
    /// For each field, one interval for each hit of its scope.
    pub min_max: Vec<Interval>,
    /// A buffer for the field being read: each literal found, with a hit that has it.
    found: Vec<(LiteralId, u32)>,
    /// For a positional step and a parent, the range in `selected` of the nodes that the step
    /// selects.
    selections: HashMap<(ExprId, NodeIndex), Range32>,
    selected: Vec<NodeKey>,
}

impl<S: HitSet> FieldValues<S> {
    pub fn clear(&mut self) {
        self.read.clear();
        self.over_budget.clear();
        self.literals.clear();
        self.min_max.clear();
        self.selections.clear();
        self.selected.clear();
    }

    #[inline]
    pub fn read_field(
        &mut self,
        field: FieldId,
        event: &MatchInput,
        steps_left: &mut u64,
    ) -> Result<Range32, OverBudget> {
        let known = self.read.get(field);
        known.map_or_else(|| self.read_and_cache(field, event, steps_left), Ok)
    }

    /// Prefetches the lookups for a field that has too many literals to stay in the CPU cache.
    pub fn prefetch(&self, id: FieldId, event: &MatchInput) {
        let IndexedField { field, literals } = &event.catalog.fields[id];
        if literals.len() > MAX_CACHED_LITERALS
            && matches!(field.index_kind, IndexKind::Text | IndexKind::Prefixes)
            && field.computed.is_none()
            && self.read.get(id).is_none()
        {
            for node_index in event.state_hits.hits(field.source) {
                literals.prefetch(event.text(*node_index).as_bytes());
            }
        }
    }

    /// The hits whose value has `literal`, in a field that has been read.
    #[inline]
    pub fn having(&self, field: Range32, literal: LiteralId) -> Option<&S> {
        let found = &self.literals[field.range()];
        if found.len() <= MAX_UNSORTED {
            // Scanning on past a match avoids a branch that the CPU can't predict.
            let at = (found.iter().enumerate()).fold(usize::MAX, |at, (index, (other, _))| {
                std::hint::select_unpredictable(*other == literal, index, at)
            });
            return found.get(at).map(|(_, hits)| hits);
        }
        let at = found.binary_search_by_key(&literal, |(literal, _)| *literal);
        at.ok().map(|at| &found[at].1)
    }

    /// Whether a step with positional predicates selects a node from its parent.
    pub fn is_selected(
        &mut self,
        step: ExprId,
        node_index: NodeIndex,
        event: &MatchInput,
        steps_left: &mut u64,
    ) -> Result<bool, OverBudget> {
        let parent = event.state_hits.parent(node_index);
        let selection = match self.selections.entry((step, parent)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(unknown) => {
                let StoredExpr { expr, strict } = &event.catalog.expressions[step];
                let mut evaluator = Evaluator::new(
                    Environment {
                        steps: *steps_left,
                        ..event.environment
                    },
                    *strict,
                );
                let nodes = evaluator.nodes(expr, event.focus(parent))?;
                *steps_left = evaluator.steps_left();
                let start = self.selected.len();
                self.selected
                    .extend(nodes.iter().map(|item| (item.node.id(), item.part)));
                *unknown.insert(Range32::new(start, self.selected.len()))
            }
        };
        Ok(self.selected[selection.range()]
            .binary_search(&event.nodes[node_index as usize])
            .is_ok())
    }

    #[inline(never)]
    fn read_and_cache(
        &mut self,
        id: FieldId,
        event: &MatchInput,
        steps_left: &mut u64,
    ) -> Result<Range32, OverBudget> {
        let (indexed, steps) = (&event.catalog.fields[id], *steps_left);
        // Another try needs far more steps, or each query that uses the field could waste as many.
        let is_hopeless = |too_few: &u64| steps / 2 <= *too_few;
        if indexed.field.computed.is_some() && self.over_budget.get(&id).is_some_and(is_hopeless) {
            return Err(OverBudget);
        }
        let found_at = match indexed.field.index_kind {
            IndexKind::MinMax => self.read_min_max(indexed, event, steps_left),
            _ => self.read_literals(indexed, event, steps_left),
        };
        match found_at {
            Ok(found_at) => self.read.insert(id, found_at),
            Err(OverBudget) => _ = self.over_budget.insert(id, steps),
        }
        found_at
    }

    fn read_min_max(
        &mut self,
        indexed: &IndexedField,
        event: &MatchInput,
        steps_left: &mut u64,
    ) -> Result<Range32, OverBudget> {
        let start = self.min_max.len();
        self.min_max.resize(
            start + event.state_hits.hits(indexed.field.scope).len(),
            Interval::EMPTY,
        );
        for_each_value(indexed, event, steps_left, |hit, value| {
            let so_far = &mut self.min_max[start + hit];
            *so_far = so_far.with(Interval::of(value.number(indexed.field.strict)));
        })?;
        Ok(Range32::new(start, self.min_max.len()))
    }

    fn read_literals(
        &mut self,
        indexed: &IndexedField,
        event: &MatchInput,
        steps_left: &mut u64,
    ) -> Result<Range32, OverBudget> {
        let IndexedField { field, literals } = indexed;
        let found = &mut self.found;
        found.clear();
        match field.index_kind {
            IndexKind::Text => for_each_value(indexed, event, steps_left, |hit, value| {
                found.extend(
                    literals
                        .equal_to(value.text())
                        .map(|literal| (literal, hit as u32)),
                )
            }),
            IndexKind::Prefixes => for_each_value(indexed, event, steps_left, |hit, value| {
                literals.prefixes_of(value.text(), |literal| found.push((literal, hit as u32)))
            }),
            IndexKind::Keywords => for_each_value(indexed, event, steps_left, |hit, value| {
                literals.substrings_of(value.text(), |literal| found.push((literal, hit as u32)))
            }),
            IndexKind::Number | IndexKind::MinMax => {
                for_each_value(indexed, event, steps_left, |hit, value| {
                    let bytes = number_literal(value.number(field.strict));
                    found.extend(
                        literals
                            .equal_to(&bytes)
                            .map(|literal| (literal, hit as u32)),
                    )
                })
            }
        }?;
        let (start, is_sorted) = (self.literals.len(), self.found.len() > MAX_UNSORTED);
        if is_sorted {
            self.found.sort_unstable_by_key(|(literal, _)| *literal);
        }
        for &(literal, hit) in &self.found {
            let known = &mut self.literals[start..];
            let candidate = match is_sorted {
                true => known.last_mut(),
                false => known.iter_mut().find(|(other, _)| *other == literal),
            };
            match candidate {
                Some((other, hits)) if *other == literal => hits.insert(hit as usize),
                _ => self.literals.push((literal, S::single(hit as usize))),
            }
        }
        Ok(Range32::new(start, self.literals.len()))
    }
}

#[derive(Clone, Copy)]
enum FieldValue<'a> {
    Text(&'a str),
    Number(f64),
}

impl<'a> FieldValue<'a> {
    fn text(self) -> &'a [u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Number(_) => &[],
        }
    }

    fn number(self, strict: bool) -> f64 {
        match self {
            Self::Text(text) => read_number(text, strict),
            Self::Number(number) => number,
        }
    }
}

/// Calls `emit` with each value of a field, and the index of the scope's hit that it belongs to.
fn for_each_value(
    indexed: &IndexedField,
    event: &MatchInput,
    steps_left: &mut u64,
    mut emit: impl FnMut(usize, FieldValue),
) -> Result<(), OverBudget> {
    let field = indexed.field;
    let scope = event.state_hits.hits(field.scope);
    let Some(expr) = field.computed else {
        // A function reads only the first value of each hit. The values of nested hits interleave,
        // so this takes a set.
        let mut has_value = LargeSet::default();
        for (index, &node_index) in event.state_hits.hits(field.source).iter().enumerate() {
            let hit = match scope.len() {
                1 => 0,
                _ => {
                    let ancestor = event.state_hits.ancestor(node_index, field.hops);
                    // Usually each hit has exactly one value, which saves the search.
                    match scope.get(index) == Some(&ancestor) {
                        true => index,
                        false => scope.partition_point(|hit| *hit < ancestor),
                    }
                }
            };
            if !field.every {
                if has_value.contains(hit) {
                    continue;
                }
                has_value.insert(hit);
            }
            emit(hit, FieldValue::Text(&event.text(node_index)));
        }
        return Ok(());
    };
    let expr = &event.catalog.expressions[expr].expr;
    let environment = Environment {
        steps: *steps_left,
        ..event.environment
    };
    let mut evaluator = Evaluator::new(environment, field.strict);
    for (hit, node_index) in scope.iter().enumerate() {
        let focus = event.focus(*node_index);
        match field.index_kind {
            _ if field.every => {
                for item in evaluator.nodes(expr, focus)? {
                    emit(hit, FieldValue::Text(&evaluator.text_of(item)?));
                }
            }
            IndexKind::Number | IndexKind::MinMax => {
                emit(hit, FieldValue::Number(evaluator.number(expr, focus)?))
            }
            IndexKind::Text | IndexKind::Prefixes | IndexKind::Keywords => {
                emit(hit, FieldValue::Text(&evaluator.string(expr, focus)?))
            }
        }
    }
    *steps_left = evaluator.steps_left();
    Ok(())
}

//! Chooses which of an entry's conditions the tree branches on next.

use std::cmp::Reverse;

use super::strategy::Strategy;
use crate::filter::nfa::StateId;
use crate::filter::program::{Catalog, FieldId, Op, siblings};

/// Nested alternatives get separate entries only while a query has at most this many.
const MAX_COPIES: usize = 64;
/// A computed field gets a branch only if at least this many conditions use it.
const MIN_COMPUTED_USES: u32 = 4;

/// A condition's expected selectivity; greater is better. It depends on the field and not on the
/// literal, so that entries choose the same order and share branches.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// A higher state ID tends to mean a longer or rarer path.
    Path(StateId),
    /// Branching on the least precise bound first makes a quadtree of conditions on several
    /// numbers.
    Bound(Reverse<u8>, Reverse<FieldId>),
    /// Tests nothing, but restricts later tests to the descendants of the hits found so far.
    Join,
    /// The logarithm of the number of distinct literals that the field is compared with.
    Literal(u32, Reverse<FieldId>),
    /// A join that a later bound will need anyway. It ranks above literals, so that they share
    /// one join instead of each having its own.
    JoinForBound,
}

/// An operation that must hold for its entry to match.
#[derive(Clone, Copy)]
pub(crate) struct BranchChoice {
    rank: Rank,
    pub at: usize,
    /// The offset of the `Exists` whose hits the operation filters; `None` for the root.
    pub scope: Option<usize>,
}

pub(crate) struct Chooser<'a> {
    pub catalog: &'a Catalog,
    pub strategy: Strategy,
}

impl Chooser<'_> {
    /// The entry's most selective condition, or `None` if no index can test any of them.
    pub fn choose(&self, entry: &[Op]) -> Option<BranchChoice> {
        let Op::Entry { query_ref, .. } = entry[0] else {
            return None;
        };
        self.best(&entry[1..], 1, None, query_ref.copies.into())
    }

    fn best(
        &self,
        ops: &[Op],
        offset: usize,
        scope: Option<usize>,
        copies: usize,
    ) -> Option<BranchChoice> {
        let mut best = None;
        for (at, op, body) in siblings(ops) {
            let at = offset + at;
            let here = |rank| BranchChoice { rank, at, scope };
            let choice = match *op {
                Op::Exists { path, .. } => {
                    let is_only_a_path = matches!(body, [next @ Op::Exists { .. }, rest @ ..] if next.length() == rest.len());
                    let own_rank = match path.narrowed_at {
                        0 => Some(Rank::Path(path.state)),
                        _ => (scope.is_none() && is_only_a_path).then(|| rank_of_join(body)),
                    };
                    let own = own_rank.map(|rank| BranchChoice {
                        rank,
                        at,
                        scope: Some(at),
                    });
                    better(self.best(body, at + 1, Some(at), copies), own)
                }
                Op::All { .. } => self.best(body, at + 1, scope, copies),
                Op::Any { .. } => self.rank_of_alternatives(body, copies).map(here),
                _ => self.rank_of_test(*op).map(here),
            };
            best = better(best, choice);
        }
        best
    }

    fn rank_of_alternatives(&self, body: &[Op], copies: usize) -> Option<Rank> {
        let count = siblings(body).count();
        if copies > 1 && copies * count > MAX_COPIES {
            return None;
        }
        let ranks = siblings(body).map(|(at, op, _)| {
            let alternative = &body[at..=at + op.length()];
            Some(self.best(alternative, 0, None, copies * count)?.rank)
        });
        Some(match ranks.min()?? {
            Rank::Literal(distinct, field) => {
                Rank::Literal(distinct.saturating_sub(count.ilog2()), field)
            }
            weakest => weakest,
        })
    }

    #[inline(always)]
    fn rank_of_test(&self, op: Op) -> Option<Rank> {
        let fields = &self.catalog.fields;
        let (field, rank) = match op {
            _ if self.strategy == Strategy::SelectionPostponed => return None,
            Op::Has { field, .. } => (
                field,
                Rank::Literal(fields[field].literals.len().ilog2(), Reverse(field)),
            ),
            Op::AtLeast {
                field, precision, ..
            }
            | Op::AtMost {
                field, precision, ..
            } => (field, Rank::Bound(Reverse(precision), Reverse(field))),
            _ => return None,
        };
        let is_rare =
            fields[field].field.computed.is_some() && fields.uses(field) < MIN_COMPUTED_USES;
        (!is_rare).then_some(rank)
    }
}

fn rank_of_join(body: &[Op]) -> Rank {
    match (body.iter()).any(|op| matches!(op, Op::AtLeast { .. } | Op::AtMost { .. })) {
        true => Rank::JoinForBound,
        false => Rank::Join,
    }
}

/// The first wins a tie, so that a lower bound is chosen before the upper bound that follows it.
#[inline(always)]
fn better(one: Option<BranchChoice>, other: Option<BranchChoice>) -> Option<BranchChoice> {
    let rank = |choice: Option<BranchChoice>| choice.map(|choice| choice.rank);
    if rank(other) > rank(one) { other } else { one }
}

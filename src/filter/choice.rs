//! Chooses the condition by which an entry is filed next.

use std::cmp::Reverse;

use super::api::Strategy;
use super::nfa::StateId;
use super::program::{Catalog, FieldId, Op, siblings};

/// Alternatives within alternatives are filed apart only while they make no more entries than this.
const MAX_COPIES: usize = 64;
/// A computed field is worth a branch only if this many conditions share it.
const WELL_SHARED: u32 = 4;

/// How well a condition is expected to tell events apart; later is better. It depends on the field
/// and not on the literal, so that entries agree on an order and share their way through the tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// A newer state has a longer or a less common path.
    Path(StateId),
    /// Taking the coarsest bound first makes a quadtree of conditions on several numbers.
    Bound(Reverse<u8>, Reverse<FieldId>),
    /// Not a test, but it makes those after it speak of the right elements.
    Join,
    /// The logarithm of how many different literals the field is compared with.
    Literal(u32, Reverse<FieldId>),
}

/// An operation that must hold for its entry to match.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    rank: Rank,
    pub at: usize,
    /// Where the `Exists` is whose hits it keeps, unless those are the root.
    pub scope: Option<usize>,
}

pub(super) struct Chooser<'a> {
    pub catalog: &'a Catalog,
    pub strategy: Strategy,
}

impl Chooser<'_> {
    /// The best condition of an entry, if it has any that an index can test.
    pub fn choose(&self, entry: &[Op]) -> Option<Choice> {
        let Op::Entry { owner, .. } = entry[0] else {
            return None;
        };
        self.best(&entry[1..], 1, None, owner.copies.into())
    }

    fn best(
        &self,
        ops: &[Op],
        offset: usize,
        scope: Option<usize>,
        copies: usize,
    ) -> Option<Choice> {
        let mut best = None;
        for (at, op, body) in siblings(ops) {
            let at = offset + at;
            let here = |rank| Choice { rank, at, scope };
            let choice = match *op {
                Op::Exists { link, .. } => {
                    let only_leads_on = matches!(body, [next @ Op::Exists { .. }, rest @ ..] if next.length() == rest.len());
                    let own_rank = match link.narrowed_at {
                        0 => Some(Rank::Path(link.state)),
                        _ => (scope.is_none() && only_leads_on).then_some(Rank::Join),
                    };
                    let own = own_rank.map(|rank| Choice {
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
            Rank::Literal(variety, field) => {
                Rank::Literal(variety.saturating_sub(count.ilog2()), field)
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
            Op::AtLeast { field, grain, .. } | Op::AtMost { field, grain, .. } => {
                (field, Rank::Bound(Reverse(grain), Reverse(field)))
            }
            _ => return None,
        };
        let is_rare = fields[field].field.computed.is_some() && fields.uses(field) < WELL_SHARED;
        (!is_rare).then_some(rank)
    }
}

/// The first of two equals wins, so that a lower bound is chosen before the upper one beside it.
#[inline(always)]
fn better(one: Option<Choice>, other: Option<Choice>) -> Option<Choice> {
    let rank = |choice: Option<Choice>| choice.map(|choice| choice.rank);
    if rank(other) > rank(one) { other } else { one }
}

//! Entries of which only bounds on two fields are left to test.
//!
//! No order serves both fields, so they lie in short lists that are read whole, at a tenth of the
//! cost of checking entries. Those that find a node's list full go on by their rounded bounds.

use smallvec::SmallVec;

use super::key::{Interval, Question, Topic};
use super::program::{Catalog, FieldId, Link, Op, Owner, siblings};

/// Reading this many costs about as much as taking a few branches. Tests get to fill short lists.
pub(super) const MAX_PAIRS: usize = if cfg!(test) { 4 } else { 160 };

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Pair {
    /// In the order of the question's fields.
    pub bounds: [Interval; 2],
    pub owner: Owner,
}

/// Which hit must meet a pair's second bounds, given one that meets its first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    Same,
    /// Any, of those that were left at some level.
    Apart {
        narrows: u8,
    },
    /// One of those that also lies below it, as a [`Link`] says.
    Below {
        narrows: u8,
        hops: u8,
        deep: bool,
    },
}

/// Where in an entry some bounds stand.
#[derive(Clone, Copy, Default)]
struct Scope {
    /// Of the `Exists`, or 0 for the root.
    at: usize,
    narrows: u8,
    /// If it is within another `Exists`.
    inner_link: Option<Link>,
}

/// The bounds on one field in one scope.
struct Side {
    scope: Scope,
    field: FieldId,
    bounds: Interval,
}

type Sides = SmallVec<[Side; 2]>;

impl Pair {
    /// An entry as a pair, if it is one, with the question that it answers.
    pub fn of(entry: &[Op], catalog: &Catalog) -> Option<(Question, Self)> {
        let [Op::Entry { owner, .. }, program @ ..] = entry else {
            return None;
        };
        let mut sides = Sides::new();
        gather(program, Scope::default(), &mut sides)?;
        sides.sort_by_key(|side| (side.scope.inner_link.is_some(), side.field));
        let [first, second] = sides.as_slice() else {
            return None;
        };
        let narrows = second.scope.narrows;
        let relation = match second.scope.inner_link {
            _ if first.scope.at == second.scope.at => Relation::Same,
            Some(Link { hops, deep, .. }) => Relation::Below {
                narrows,
                hops,
                deep,
            },
            None => Relation::Apart { narrows },
        };
        let question = Question {
            state: catalog.fields[first.field].field.source,
            narrows: first.scope.narrows,
            topic: Topic::Pairs([first.field, second.field], relation),
        };
        let (bounds, owner) = ([first.bounds, second.bounds], *owner);
        Some((question, Self { bounds, owner }))
    }
}

/// Fails at a third side, at any other test, and at an `Exists` that has no bounds of its own.
fn gather(ops: &[Op], scope: Scope, sides: &mut Sides) -> Option<()> {
    for (at, op, body) in siblings(ops) {
        let (field, low, high) = match *op {
            Op::AtLeast { field, bound, .. } => (field, bound.0, f64::INFINITY),
            Op::AtMost { field, bound, .. } => (field, f64::NEG_INFINITY, bound.0),
            Op::Exists { link, .. } => {
                let inner = Scope {
                    at: scope.at + 1 + at,
                    narrows: link.narrowed_at,
                    inner_link: (scope.at != 0).then_some(link),
                };
                gather(body, inner, sides)?;
                sides.iter().find(|side| side.scope.at == inner.at)?;
                continue;
            }
            _ => return None,
        };
        let known = sides
            .iter()
            .position(|side| (side.scope.at, side.field) == (scope.at, field));
        match known {
            Some(index) => {
                let bounds = &mut sides[index].bounds;
                (bounds.low, bounds.high) = (bounds.low.max(low), bounds.high.min(high));
            }
            None if sides.len() == 2 => return None,
            None => sides.push(Side {
                scope,
                field,
                bounds: Interval { low, high },
            }),
        }
    }
    Some(())
}

/// A bit for each of up to 64 pairs: whether some values meet its bounds on one side. There is no
/// branch, as it could not be foreseen.
#[inline]
pub(super) fn met(pairs: &[Pair], side: usize, values: Interval) -> u64 {
    pairs.iter().rfold(0, |met, pair| {
        2 * met + u64::from(values.meets(pair.bounds[side]))
    })
}

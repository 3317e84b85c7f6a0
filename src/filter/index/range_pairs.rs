//! The entries that have only bounds on two fields left to test, such as `[Load > 4][Free < 100]`.
//!
//! No sort order serves both fields, so these are kept in short lists that are scanned whole, at a
//! tenth of the cost of checking entries. When a node's list is full, further entries branch on
//! their rounded bounds.

use smallvec::SmallVec;

use super::branch_test::{BranchTest, Relation, TestKind};
use super::interval::Interval;
use crate::filter::program::{Catalog, FieldId, Op, PathRef, QueryRef, siblings};

/// Scanning this many pairs costs about as much as following a few branches.
pub(crate) const MAX_PAIRS: usize = 160;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RangePair {
    /// In the order of the fields in [`TestKind::Pairs`].
    pub bounds: [Interval; 2],
    pub query_ref: QueryRef,
}

/// The `Exists` that contains some bounds.
#[derive(Clone, Copy, Default)]
struct Scope {
    /// Its offset in the entry, or 0 for the root.
    at: usize,
    narrows: u8,
    /// Its path, if it is nested in another `Exists`.
    inner_path: Option<PathRef>,
}

/// The bounds on one field in one scope.
struct PairSide {
    scope: Scope,
    field: FieldId,
    bounds: Interval,
}

type PairSides = SmallVec<[PairSide; 2]>;

impl RangePair {
    /// Converts an entry to a pair and its branch test, if it has that form.
    pub fn of(entry: &[Op], catalog: &Catalog) -> Option<(BranchTest, Self)> {
        let [Op::Entry { query_ref, .. }, program @ ..] = entry else {
            return None;
        };
        let mut sides = PairSides::new();
        collect_sides(program, Scope::default(), &mut sides)?;
        sides.sort_by_key(|side| (side.scope.inner_path.is_some(), side.field));
        let [first, second] = sides.as_slice() else {
            return None;
        };
        let narrows = second.scope.narrows;
        let relation = match second.scope.inner_path {
            _ if first.scope.at == second.scope.at => Relation::Same,
            Some(PathRef {
                hops, descendant, ..
            }) => Relation::Below {
                narrows,
                hops,
                descendant,
            },
            None => Relation::Independent { narrows },
        };
        let test = BranchTest {
            state: catalog.fields[first.field].field.source,
            narrows: first.scope.narrows,
            kind: TestKind::Pairs([first.field, second.field], relation),
        };
        let (bounds, query_ref) = ([first.bounds, second.bounds], *query_ref);
        Some((test, Self { bounds, query_ref }))
    }
}

/// Collects the bounds in `ops`. Fails on a third side, on any other test, and on an `Exists` with
/// no bounds of its own.
fn collect_sides(ops: &[Op], scope: Scope, sides: &mut PairSides) -> Option<()> {
    for (at, op, body) in siblings(ops) {
        let (field, low, high) = match *op {
            Op::AtLeast { field, bound, .. } => (field, bound.0, f64::INFINITY),
            Op::AtMost { field, bound, .. } => (field, f64::NEG_INFINITY, bound.0),
            Op::Exists { path, .. } => {
                let inner = Scope {
                    at: scope.at + 1 + at,
                    narrows: path.narrowed_at,
                    inner_path: (scope.at != 0).then_some(path),
                };
                collect_sides(body, inner, sides)?;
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
            None => sides.push(PairSide {
                scope,
                field,
                bounds: Interval { low, high },
            }),
        }
    }
    Some(())
}

/// A bit for each of up to 64 pairs: whether `values` meet its bounds on one side. It avoids
/// branches, which would be unpredictable.
#[inline]
pub(crate) fn met(pairs: &[RangePair], side: usize, values: Interval) -> u64 {
    pairs.iter().rfold(0, |met, pair| {
        2 * met + u64::from(values.meets(pair.bounds[side]))
    })
}

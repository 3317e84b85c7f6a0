//! Removes a chosen condition from an entry, and turns it into the test and the key of a branch.

use smallvec::SmallVec;

use super::branch_test::{BranchTest, TestKind};
use super::choice::BranchChoice;
use super::interval::Interval;
use super::range_pairs::RangePair;
use super::thresholds::Threshold;
use crate::filter::program::{Catalog, FieldId, LiteralId, Op, PathRef, siblings};

/// How many leading bits of a bound are kept at each precision. The first keeps the sign and the
/// exponent.
const PRECISION_BITS: [u32; 13] = [12, 14, 16, 19, 22, 25, 28, 32, 36, 40, 44, 48, 64];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BranchKey {
    Passed,
    Literal(LiteralId),
    Interval(Interval),
    Threshold(Threshold),
    Pair(RangePair),
}

/// Removes from `entry` as much of the chosen condition as a branch to `level` proves. The choice
/// must not be an [`Op::Any`].
pub(crate) fn take_branch(
    entry: &mut Vec<Op>,
    choice: BranchChoice,
    level: u8,
    catalog: &Catalog,
) -> (BranchTest, BranchKey) {
    let narrows = choice
        .scope
        .map_or(0, |scope| narrow(&mut entry[scope], level));
    let about = |field: FieldId, kind| BranchTest {
        state: catalog.fields[field].field.source,
        narrows,
        kind,
    };
    let branch = match entry[choice.at] {
        Op::Has { field, literal } => {
            remove(entry, choice.at);
            (
                about(field, TestKind::Values(field)),
                BranchKey::Literal(literal),
            )
        }
        Op::AtLeast {
            field, precision, ..
        }
        | Op::AtMost {
            field, precision, ..
        } => match take_bounds(entry, choice, field, precision) {
            key @ BranchKey::Threshold(_) => (about(field, TestKind::Thresholds(field)), key),
            key => (about(field, TestKind::Values(field)), key),
        },
        Op::Exists { path, .. } if narrows == 0 => (
            BranchTest {
                state: path.state,
                narrows,
                kind: TestKind::Reached,
            },
            BranchKey::Passed,
        ),
        Op::Exists { path: outer, .. } if let Op::Exists { path, .. } = entry[choice.at + 1] => {
            let PathRef {
                state,
                hops,
                descendant,
                ..
            } = path;
            let kind = TestKind::Below {
                scope: outer.state,
                level: narrows,
                hops,
                descendant,
            };
            remove(entry, choice.at);
            let narrows = narrow(&mut entry[choice.at], level);
            // The path now starts at the root, so its distance in hops is no longer exact.
            if let Op::Exists { path, .. } = &mut entry[choice.at] {
                path.descendant = true;
            }
            (
                BranchTest {
                    state,
                    narrows,
                    kind,
                },
                BranchKey::Passed,
            )
        }
        op => unreachable!("{op:?} is never chosen"),
    };
    drop_proved_paths(entry);
    branch
}

/// As [`take_branch`], if the choice is a list of literals for one field: gives a key for each.
pub(crate) fn take_list(
    entry: &mut Vec<Op>,
    choice: BranchChoice,
    level: u8,
    catalog: &Catalog,
) -> Option<(BranchTest, SmallVec<[BranchKey; 1]>)> {
    let [Op::Any { length }, Op::Has { field, .. }, ..] = entry[choice.at..] else {
        return None;
    };
    let key = |op: &Op| match *op {
        Op::Has {
            field: own,
            literal,
        } if own == field => Some(BranchKey::Literal(literal)),
        _ => None,
    };
    let alternatives = &entry[choice.at + 1..][..length as usize];
    let mut keys = SmallVec::with_capacity(alternatives.len());
    for op in alternatives {
        keys.push(key(op)?);
    }
    // All alternatives leave the same entry once their literal is removed, so the first serves for all.
    let first_copy = split_alternatives(entry, choice)?.next()?;
    *entry = first_copy;
    Some((take_branch(entry, choice, level, catalog).0, keys))
}

/// Makes an `Exists` start from the hits that remain at `level`. Returns its previous level.
fn narrow(scope: &mut Op, level: u8) -> u8 {
    match scope {
        Op::Exists { path, .. } => std::mem::replace(&mut path.narrowed_at, level),
        _ => 0,
    }
}

/// If the choice is an [`Op::Any`], returns a copy of the entry for each alternative.
pub(crate) fn split_alternatives(
    entry: &[Op],
    choice: BranchChoice,
) -> Option<impl Iterator<Item = Vec<Op>>> {
    let Op::Any { length } = entry[choice.at] else {
        return None;
    };
    let all = &entry[choice.at + 1..][..length as usize];
    let count = u16::try_from(siblings(all).count()).unwrap_or(u16::MAX);
    Some(siblings(all).map(move |(at, op, body)| {
        let terms = match op {
            Op::All { .. } => body,
            _ => &all[at..=at + body.len()],
        };
        let mut copy = [
            &entry[..choice.at],
            terms,
            &entry[choice.at + 1 + all.len()..],
        ]
        .concat();
        resize_enclosing(&mut copy, choice.at, 1 + all.len(), terms.len());
        if let Op::Entry { query_ref, .. } = &mut copy[0] {
            query_ref.copies = query_ref.copies.saturating_mul(count);
        }
        copy
    }))
}

/// The key for a bound, together with the upper bound that follows a lower one. If the entry has
/// nothing else, the key is an exact threshold. Otherwise it is rounded to the current precision,
/// and the bounds stay in the entry until the finest.
fn take_bounds(
    entry: &mut Vec<Op>,
    choice: BranchChoice,
    field: FieldId,
    precision: u8,
) -> BranchKey {
    let enclosing = choice.scope.unwrap_or(0);
    let has_upper = matches!(
        entry[choice.at..=enclosing + entry[enclosing].length()],
        [Op::AtLeast { .. }, Op::AtMost { field: next, precision: next_precision, .. }, ..] if (next, next_precision) == (field, precision)
    );
    let count = 1 + usize::from(has_upper);
    let mut interval = Interval::ALL;
    for op in &mut entry[choice.at..][..count] {
        match op {
            Op::AtLeast {
                bound, precision, ..
            } => (interval.low, *precision) = (bound.0, *precision + 1),
            Op::AtMost {
                bound, precision, ..
            } => (interval.high, *precision) = (bound.0, *precision + 1),
            _ => {}
        }
    }
    if let Op::Entry { query_ref, .. } = entry[0]
        && entry.len() == 1 + usize::from(choice.scope.is_some()) + count
    {
        return BranchKey::Threshold(Threshold {
            interval,
            query_ref,
        });
    }
    if usize::from(precision) + 1 == PRECISION_BITS.len() {
        (0..count).for_each(|_| remove(entry, choice.at));
    }
    BranchKey::Interval(interval.rounded(PRECISION_BITS[usize::from(precision)]))
}

/// Removes each `Exists` whose hits the tree has found and whose body is empty. This is only safe
/// under the root or the root element, where the hits have one possible ancestor.
fn drop_proved_paths(entry: &mut Vec<Op>) {
    while let Some(at) = proved_path(&entry[1..]) {
        remove(entry, 1 + at);
    }
}

fn proved_path(program: &[Op]) -> Option<usize> {
    let is_proved = |op: &Op| matches!(op, Op::Exists { path, length: 0 } if path.narrowed_at != 0);
    siblings(program).find_map(|(at, op, body)| match op {
        _ if is_proved(op) => Some(at),
        Op::Exists { path, .. } if path.hops == 1 && !path.descendant => {
            let (inner, ..) = siblings(body).find(|(_, op, _)| is_proved(op))?;
            Some(at + 1 + inner)
        }
        _ => None,
    })
}

/// Removes an operation, and leaves its body in its place.
fn remove(entry: &mut Vec<Op>, at: usize) {
    entry.remove(at);
    resize_enclosing(entry, at, 1, 0);
}

/// Corrects the enclosing operations' lengths after `removed` operations at `at` were replaced by
/// `added`.
fn resize_enclosing(entry: &mut [Op], at: usize, removed: usize, added: usize) {
    for (start, op) in entry[..at].iter_mut().enumerate() {
        if start + op.length() >= at {
            op.set_length(op.length() + added - removed);
        }
    }
}

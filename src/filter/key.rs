//! Chooses the condition by which an entry is filed next, and takes it out of the entry.

use std::cmp::Reverse;

use super::api::Strategy;
use super::literals::LiteralId;
use super::nfa::StateId;
use super::program::{Catalog, FieldId, Op, siblings};

/// Alternatives within alternatives are filed apart only while they make no more entries than this.
const MOST_COPIES: usize = 64;
/// How many leading bits of a bound count at each grain: at first the sign and the exponent.
const GRAINS: [u32; 11] = [12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 64];
/// A computed field is worth its evaluation on every event only if this many conditions share it.
const WELL_SHARED: u32 = 4;

/// What a branch of the tree asks of an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Question {
    /// An event without hits of this state has no answer.
    pub state: StateId,
    /// `None` asks only whether the state has hits.
    pub field: Option<FieldId>,
    /// The earlier level whose hits it is asked of, so that both speak of the same element; or 0.
    pub narrows: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Answer {
    Reached,
    Literal(LiteralId),
    Interval(Interval),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// Widens it to bounds with only `bits` leading bits, which many intervals then share.
    fn rounded(self, bits: u32) -> Self {
        let dropped = u64::MAX.unbounded_shr(bits);
        let round = |bound: f64, away_from_zero: bool| match away_from_zero && bound.is_finite() {
            true => f64::from_bits(bound.to_bits() | dropped),
            false => f64::from_bits(bound.to_bits() & !dropped),
        };
        Self {
            low: round(self.low, self.low.is_sign_negative()),
            high: round(self.high, self.high.is_sign_positive()),
        }
    }
}

/// How well a condition is expected to tell events apart; later is better. It depends on the field
/// and not on the literal, so that entries agree on an order and share their way through the tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    RarelyComputed,
    /// A newer state has a longer or a less common path.
    Path(StateId),
    /// Taking the coarsest bound first makes a quadtree of conditions on several numbers.
    Bound(Reverse<u8>, Reverse<FieldId>),
    /// The logarithm of how many different literals the field is compared with.
    Literal(u32, Reverse<FieldId>),
}

/// An operation that must hold for its entry to match.
#[derive(Clone, Copy)]
pub(super) struct Choice {
    rank: Rank,
    at: usize,
    /// Where the `Exists` is whose hits it keeps, unless those are the root.
    scope: Option<usize>,
}

pub(super) struct Chooser<'a> {
    pub catalog: &'a Catalog,
    pub strategy: Strategy,
}

impl Chooser<'_> {
    /// The best condition of an entry, if it has any that an index can test.
    pub fn choose(&self, entry: &[Op]) -> Option<Choice> {
        let Op::Entry { copies, .. } = entry[0] else {
            return None;
        };
        self.best(&entry[1..], 1, None, copies.into())
    }

    fn best(
        &self,
        ops: &[Op],
        offset: usize,
        scope: Option<usize>,
        copies: usize,
    ) -> Option<Choice> {
        let choices = siblings(ops).filter_map(|(at, op, body)| {
            let at = offset + at;
            let here = |rank| Choice { rank, at, scope };
            match *op {
                Op::Exists { link, .. } => {
                    let path = Choice {
                        rank: Rank::Path(link.state),
                        at,
                        scope: Some(at),
                    };
                    let inner = self.best(body, at + 1, Some(at), copies);
                    inner
                        .into_iter()
                        .chain((link.narrowed_at == 0).then_some(path))
                        .reduce(better)
                }
                Op::All { .. } => self.best(body, at + 1, scope, copies),
                Op::Any { .. } => self.rank_of_alternatives(body, copies).map(here),
                _ => self.rank_of_test(*op).map(here),
            }
        });
        choices.reduce(better)
    }

    fn rank_of_alternatives(&self, body: &[Op], copies: usize) -> Option<Rank> {
        let count = siblings(body).count();
        if copies > 1 && copies * count > MOST_COPIES {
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
        Some(if is_rare { Rank::RarelyComputed } else { rank })
    }

    /// Takes a choice other than alternatives out of an entry, as far as a branch to `level` of
    /// the tree will have proved it.
    pub fn take(&self, entry: &mut Vec<Op>, choice: Choice, level: u8) -> (Question, Answer) {
        let mut narrows = 0;
        if let Some(Op::Exists { link, .. }) = choice.scope.map(|at| &mut entry[at]) {
            narrows = std::mem::replace(&mut link.narrowed_at, level);
        }
        let about = |field: FieldId| {
            let state = self.catalog.fields[field].field.source;
            Question {
                state,
                field: Some(field),
                narrows,
            }
        };
        let key = match entry[choice.at] {
            Op::Has { field, literal } => {
                remove(entry, choice.at);
                (about(field), Answer::Literal(literal))
            }
            Op::AtLeast { field, grain, .. } | Op::AtMost { field, grain, .. } => (
                about(field),
                Answer::Interval(take_bounds(entry, choice, field, grain)),
            ),
            Op::Exists { link, .. } => (
                Question {
                    state: link.state,
                    field: None,
                    narrows,
                },
                Answer::Reached,
            ),
            op => unreachable!("{op:?} has no rank of its own"),
        };
        drop_proved_paths(entry);
        key
    }
}

/// The first of two equals wins, so that a lower bound is chosen before the upper one beside it.
fn better(one: Choice, other: Choice) -> Choice {
    if other.rank > one.rank { other } else { one }
}

/// If the choice is among alternatives, an entry for each of them.
pub(super) fn alternatives(entry: &[Op], choice: Choice) -> Option<impl Iterator<Item = Vec<Op>>> {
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
        if let Op::Entry { copies, .. } = &mut copy[0] {
            *copies = copies.saturating_mul(count);
        }
        copy
    }))
}

/// The interval of a bound, and of the upper bound beside a lower one, at their present grain.
/// They stay in the entry until the finest grain.
fn take_bounds(entry: &mut Vec<Op>, choice: Choice, field: FieldId, grain: u8) -> Interval {
    let enclosing = choice.scope.unwrap_or(0);
    let has_upper = matches!(
        entry[choice.at..=enclosing + entry[enclosing].length()],
        [Op::AtLeast { .. }, Op::AtMost { field: next, grain: next_grain, .. }, ..] if (next, next_grain) == (field, grain)
    );
    let bounds = choice.at..=choice.at + usize::from(has_upper);
    let mut interval = Interval {
        low: f64::NEG_INFINITY,
        high: f64::INFINITY,
    };
    for op in &mut entry[bounds.clone()] {
        match op {
            Op::AtLeast { bound, grain, .. } => (interval.low, *grain) = (bound.0, *grain + 1),
            Op::AtMost { bound, grain, .. } => (interval.high, *grain) = (bound.0, *grain + 1),
            _ => {}
        }
    }
    if usize::from(grain) + 1 == GRAINS.len() {
        bounds.for_each(|_| remove(entry, choice.at));
    }
    interval.rounded(GRAINS[usize::from(grain)])
}

/// Drops each `Exists` of which the tree has found hits that nothing more is asked of, where it
/// starts from the root or the root element, so that there is no doubt whose hits they are.
fn drop_proved_paths(entry: &mut Vec<Op>) {
    while let Some(at) = proved_path(&entry[1..]) {
        remove(entry, 1 + at);
    }
}

fn proved_path(program: &[Op]) -> Option<usize> {
    let is_proved = |op: &Op| matches!(op, Op::Exists { link, length: 0 } if link.narrowed_at != 0);
    siblings(program).find_map(|(at, op, body)| match op {
        _ if is_proved(op) => Some(at),
        Op::Exists { link, .. } if link.hops == 1 && !link.deep => {
            let (inner, ..) = siblings(body).find(|(_, op, _)| is_proved(op))?;
            Some(at + 1 + inner)
        }
        _ => None,
    })
}

/// Removes an operation that has no body.
fn remove(entry: &mut Vec<Op>, at: usize) {
    entry.remove(at);
    resize_enclosing(entry, at, 1, 0);
}

/// Corrects the lengths after `removed` operations at some offset gave way to `added` ones.
fn resize_enclosing(entry: &mut [Op], at: usize, removed: usize, added: usize) {
    for (start, op) in entry[..at].iter_mut().enumerate() {
        if start + op.length() >= at {
            op.set_length(op.length() + added - removed);
        }
    }
}

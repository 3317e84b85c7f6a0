//! A program's operations: a tree in prefix order, in a flat array of 16-byte items.

use std::hash::{Hash, Hasher};

use super::literals::LiteralId;
use crate::filter::collections::{SlabId, id};
use crate::filter::nfa::StateId;
use crate::xpath::syntax::Number;

id! { FieldId }
id! { ExprId }
id! {
    /// Identifies a program, and so all subscriptions that compile to it.
    QueryId
}

/// An operation filters the hits of the enclosing state, its *scope*. If it has a `length`, that
/// many following operations are its body. Sibling operations must all hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    /// The header of an entry in the tree. Its body is the part of a program that is left to check.
    Entry {
        query_ref: QueryRef,
        length: u32,
    },
    /// The body must hold for some hit of a later state.
    Exists {
        path: PathRef,
        length: u32,
    },
    /// One operation of the body must hold.
    Any {
        length: u32,
    },
    All {
        length: u32,
    },
    Not {
        length: u32,
    },
    Has {
        field: FieldId,
        literal: LiteralId,
    },
    /// `precision` counts how often the tree has branched on this bound in rounded form.
    AtLeast {
        field: FieldId,
        bound: Number,
        precision: u8,
    },
    AtMost {
        field: FieldId,
        bound: Number,
        precision: u8,
    },
    Positional(ExprId),
    Evaluate(ExprId),
}

/// Two words distinguish operations well enough, and hash much faster than the fields one by one.
impl Hash for Op {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let (id, value) = match *self {
            Self::Exists { path, length } => (path.state.index(), length.into()),
            Self::Has { field, literal } => (field.index(), literal.index() as u64),
            Self::AtLeast { field, bound, .. } => (field.index(), bound.0.to_bits()),
            Self::AtMost { field, bound, .. } => (!field.index(), bound.0.to_bits()),
            Self::Positional(expr) | Self::Evaluate(expr) => (expr.index(), u64::MAX),
            Self::Not { length } => (usize::MAX, length.into()),
            _ => (usize::MAX - 1, self.length() as u64),
        };
        state.write_u128((id as u128) << 64 | u128::from(value));
    }
}

const _: () = assert!(size_of::<Op>() == 16);

/// The query that an entry belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(crate) struct QueryRef {
    pub query: QueryId,
    /// An upper bound on the number of entries that alternatives have split the query into so far.
    pub copies: u16,
}

/// A path from a scope to a later state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PathRef {
    pub state: StateId,
    /// The number of levels between their hits: exact, or a minimum if `descendant`.
    pub hops: u8,
    pub descendant: bool,
    /// Whether the body calls the evaluator.
    pub is_costly: bool,
    /// The level of the tree that has already filtered the state's hits, or 0.
    pub narrowed_at: u8,
}

impl Op {
    pub fn length(self) -> usize {
        match self {
            Self::Entry { length, .. }
            | Self::Exists { length, .. }
            | Self::Any { length }
            | Self::All { length }
            | Self::Not { length } => length as usize,
            _ => 0,
        }
    }

    pub fn set_length(&mut self, new: usize) {
        if let Self::Entry { length, .. }
        | Self::Exists { length, .. }
        | Self::Any { length }
        | Self::All { length }
        | Self::Not { length } = self
        {
            *length = new as u32;
        }
    }
}

/// The top-level operations of `ops`, each with its offset and its body.
pub(crate) fn siblings(ops: &[Op]) -> impl Iterator<Item = (usize, &Op, &[Op])> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, op) = (next, ops.get(next)?);
        next += 1 + op.length();
        Some((at, op, &ops[at + 1..next]))
    })
}

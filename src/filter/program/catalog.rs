//! What programs refer to by ID: the NFA, fields with their literals, and expressions.

use std::hash::{Hash, Hasher};

use super::literals::Literals;
use super::op::{ExprId, FieldId, Op};
use crate::filter::collections::{Interned, Interner, SlabId};
use crate::filter::nfa::{Nfa, StateId};
use crate::xpath::syntax::Expr;

/// The values that belong to each hit of a state, such as `@Name` at `//Process`, and how they are
/// indexed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct FieldSpec {
    pub scope: StateId,
    /// The state of the nodes that hold the values, `hops` levels below the scope.
    pub source: StateId,
    pub hops: u8,
    /// An expression that computes the values instead, at each hit of the scope.
    pub computed: Option<ExprId>,
    pub every: bool,
    pub index_kind: IndexKind,
    pub strict: bool,
}

impl Hash for FieldSpec {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let computed = self.computed.map_or(0, |expr| expr.index() + 1);
        let parts = [
            self.scope.index(),
            self.source.index(),
            computed,
            self.index_kind as usize,
        ];
        state.write_u128(
            parts
                .into_iter()
                .fold(0, |all, part| all << 32 | part as u128),
        );
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IndexKind {
    Text,
    Prefixes,
    Keywords,
    Number,
    /// The minimum and maximum number, for comparison with bounds.
    MinMax,
}

impl IndexKind {
    /// The name that `pathbell explain` shows.
    pub fn index_name(self) -> &'static str {
        match self {
            Self::Text | Self::Number => "hash",
            Self::Prefixes => "prefixes",
            Self::Keywords => "keywords",
            Self::MinMax => "thresholds",
        }
    }
}

pub(crate) struct IndexedField {
    pub field: FieldSpec,
    pub literals: Literals,
}

impl Interned for IndexedField {
    type Key<'a> = FieldSpec;

    fn key(&self) -> FieldSpec {
        self.field
    }

    fn has_key(&self, key: FieldSpec) -> bool {
        self.field == key
    }
}

pub(crate) struct StoredExpr {
    pub expr: Expr,
    pub strict: bool,
}

impl Interned for StoredExpr {
    type Key<'a> = (&'a Expr, bool);

    fn key(&self) -> (&Expr, bool) {
        (&self.expr, self.strict)
    }

    fn has_key(&self, key: (&Expr, bool)) -> bool {
        self.key() == key
    }
}

/// The bytes under which a number is indexed. Adding zero turns -0 into 0.
pub(crate) fn number_literal(number: f64) -> [u8; 8] {
    (number + 0.0).to_le_bytes()
}

/// The paths, fields and expressions that programs refer to, each stored once and
/// reference-counted.
#[derive(Default)]
pub(crate) struct Catalog {
    pub nfa: Nfa,
    pub fields: Interner<FieldId, IndexedField>,
    pub expressions: Interner<ExprId, StoredExpr>,
}

impl Catalog {
    pub fn release(&mut self, program: &[Op]) {
        for op in program {
            match *op {
                Op::Exists { path, .. } => self.nfa.release(path.state),
                Op::Has { field, literal } => {
                    self.fields[field].literals.release(literal);
                    self.release_field(field);
                }
                Op::AtLeast { field, .. } | Op::AtMost { field, .. } => self.release_field(field),
                Op::Positional(expr) | Op::Evaluate(expr) => drop(self.expressions.release(expr)),
                Op::Entry { .. } | Op::Any { .. } | Op::All { .. } | Op::Not { .. } => {}
            }
        }
    }

    fn release_field(&mut self, id: FieldId) {
        let field = self.fields[id].field;
        self.fields.release(id);
        self.nfa.release(field.source);
        if let Some(expr) = field.computed {
            self.expressions.release(expr);
        }
    }
}

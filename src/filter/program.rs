//! The compact form in which conditions are kept: a flat tree of 16-byte operations, whose paths,
//! fields, literals and expressions are stored once in a [`Catalog`].

use super::condition::{Condition, Source, Subject, Test};
use super::literals::{LiteralId, Literals};
use super::nfa::{Nfa, StateId};
use super::slab::{Interned, Interner, id};
use crate::xpath::syntax::{Expr, Number};

id! { FieldId }
id! { ExprId }
id! {
    /// Stands for all subscriptions with one program.
    QueryId
}

/// An operation keeps some of the hits of the state that it is in: its *scope*. One that has a
/// `length` is followed by that many more, its body. Operations side by side must all hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    /// Starts what is left of a query's program where it is filed.
    Entry {
        owner: Owner,
        length: u32,
    },
    /// Has a body whose scope is a later state.
    Exists {
        link: Link,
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
    /// `grain` counts how often the tree has filed it by a rounded bound.
    AtLeast {
        field: FieldId,
        bound: Number,
        grain: u8,
    },
    AtMost {
        field: FieldId,
        bound: Number,
        grain: u8,
    },
    Among(ExprId),
    Evaluate(ExprId),
}

const _: () = assert!(size_of::<Op>() == 16);

/// The query that an entry belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(super) struct Owner {
    pub query: QueryId,
    /// Into how many entries, at most, alternatives have split the query on the way here.
    pub copies: u16,
}

/// How the hits of a later state belong to those of a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Link {
    pub state: StateId,
    /// How many generations lie between them: exactly, or if `deep`, at least.
    pub hops: u8,
    pub deep: bool,
    /// Whether the body calls the evaluator.
    pub is_costly: bool,
    /// The level of the tree that has already narrowed the hits down, or 0.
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

/// The operations that stand side by side, each with its offset and its body.
pub(super) fn siblings(ops: &[Op]) -> impl Iterator<Item = (usize, &Op, &[Op])> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, op) = (next, ops.get(next)?);
        next += 1 + op.length();
        Some((at, op, &ops[at + 1..next]))
    })
}

/// Values that belong to the hits of a state, and how they are read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Field {
    pub scope: StateId,
    /// The state of the nodes that hold the values, `hops` generations below the scope.
    pub source: StateId,
    pub hops: u8,
    /// What gives the values instead, at each hit of the scope.
    pub computed: Option<ExprId>,
    pub every: bool,
    pub reading: Reading,
    pub strict: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reading {
    Text,
    Prefixes,
    Keywords,
    Number,
    /// The least and the greatest number.
    Extremes,
}

pub(super) struct IndexedField {
    pub field: Field,
    pub literals: Literals,
}

impl Interned for IndexedField {
    type Key<'a> = Field;

    fn key(&self) -> Field {
        self.field
    }

    fn has_key(&self, key: Field) -> bool {
        self.field == key
    }
}

pub(super) struct Expression {
    pub expr: Expr,
    pub strict: bool,
}

impl Interned for Expression {
    type Key<'a> = (&'a Expr, bool);

    fn key(&self) -> (&Expr, bool) {
        (&self.expr, self.strict)
    }

    fn has_key(&self, key: (&Expr, bool)) -> bool {
        self.key() == key
    }
}

/// The bytes under which a number is a literal. Adding zero turns -0 into 0.
pub(super) fn number_literal(number: f64) -> [u8; 8] {
    (number + 0.0).to_le_bytes()
}

/// All that programs refer to, each thing kept while one does.
#[derive(Default)]
pub(super) struct Catalog {
    pub nfa: Nfa,
    pub fields: Interner<FieldId, IndexedField>,
    pub expressions: Interner<ExprId, Expression>,
}

impl Catalog {
    /// The program of a condition on the root. It must be released.
    pub fn compile(&mut self, condition: &Condition, strict: bool) -> Vec<Op> {
        let mut compiler = Compiler {
            catalog: self,
            strict,
            ops: Vec::with_capacity(16),
        };
        compiler.terms(condition, Nfa::START);
        compiler.ops
    }

    pub fn release(&mut self, program: &[Op]) {
        for op in program {
            match *op {
                Op::Exists { link, .. } => self.nfa.release(link.state),
                Op::Has { field, literal } => {
                    self.fields[field].literals.release(literal);
                    self.release_field(field);
                }
                Op::AtLeast { field, .. } | Op::AtMost { field, .. } => self.release_field(field),
                Op::Among(expr) | Op::Evaluate(expr) => drop(self.expressions.release(expr)),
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

struct Compiler<'a> {
    catalog: &'a mut Catalog,
    strict: bool,
    ops: Vec<Op>,
}

impl Compiler<'_> {
    /// Appends operations that must all hold.
    fn terms(&mut self, condition: &Condition, scope: StateId) {
        match condition {
            Condition::All(terms) => terms.iter().for_each(|term| self.terms(term, scope)),
            Condition::Any(alternatives) => self.with_body(Op::Any { length: 0 }, |this| {
                alternatives.iter().for_each(|one| this.single(one, scope));
            }),
            Condition::Not(inner) => {
                self.with_body(Op::Not { length: 0 }, |this| this.terms(inner, scope))
            }
            Condition::Exists(hops, inner) => {
                let link = Link {
                    state: self.catalog.nfa.acquire(scope, hops),
                    hops: hops.len() as u8,
                    deep: hops.iter().any(|hop| hop.deep),
                    is_costly: inner.is_postponed(),
                    narrowed_at: 0,
                };
                self.with_body(Op::Exists { link, length: 0 }, |this| {
                    this.terms(inner, link.state)
                });
            }
            Condition::Test(subject, test) => self.test(subject, *test, scope),
            Condition::Among(expr) => {
                let expr = self.expression(expr);
                self.ops.push(Op::Among(expr));
            }
            Condition::Postponed(expr) => {
                let expr = self.expression(expr);
                self.ops.push(Op::Evaluate(expr));
            }
        }
    }

    /// Appends exactly one operation.
    fn single(&mut self, condition: &Condition, scope: StateId) {
        let start = self.ops.len();
        self.terms(condition, scope);
        if siblings(&self.ops[start..]).count() != 1 {
            let length = (self.ops.len() - start) as u32;
            self.ops.insert(start, Op::All { length });
        }
    }

    fn with_body(&mut self, op: Op, body: impl FnOnce(&mut Self)) {
        let start = self.ops.len();
        self.ops.push(op);
        body(self);
        let length = self.ops.len() - start - 1;
        self.ops[start].set_length(length);
    }

    fn test(&mut self, subject: &Subject, test: Test, scope: StateId) {
        let mut has = |reading, literal: &[u8]| {
            let field = self.field(subject, reading, scope);
            let is_part = matches!(reading, Reading::Prefixes | Reading::Keywords);
            let literal = self.catalog.fields[field]
                .literals
                .acquire(literal, is_part);
            self.ops.push(Op::Has { field, literal });
        };
        match test {
            Test::Text(text) => has(Reading::Text, text.as_bytes()),
            Test::Prefix(text) => has(Reading::Prefixes, text.as_bytes()),
            Test::Keyword(text) => has(Reading::Keywords, text.as_bytes()),
            Test::Number(number) => has(Reading::Number, &number_literal(number)),
            Test::Between(low, high) => {
                if low > f64::NEG_INFINITY {
                    let field = self.field(subject, Reading::Extremes, scope);
                    self.ops.push(Op::AtLeast {
                        field,
                        bound: Number(low),
                        grain: 0,
                    });
                }
                if high < f64::INFINITY {
                    let field = self.field(subject, Reading::Extremes, scope);
                    self.ops.push(Op::AtMost {
                        field,
                        bound: Number(high),
                        grain: 0,
                    });
                }
            }
        }
    }

    fn field(&mut self, subject: &Subject, reading: Reading, scope: StateId) -> FieldId {
        let (hops, computed) = match &subject.source {
            Source::Hops(hops) => (hops.as_slice(), None),
            Source::Computed(expr) => ([].as_slice(), Some(self.expression(expr))),
        };
        let field = Field {
            scope,
            source: self.catalog.nfa.acquire(scope, hops),
            hops: hops.len() as u8,
            computed,
            every: subject.every,
            reading,
            strict: self.strict,
        };
        self.catalog.fields.acquire(field, || IndexedField {
            field,
            literals: Literals::default(),
        })
    }

    fn expression(&mut self, expr: &Expr) -> ExprId {
        let strict = self.strict;
        self.catalog
            .expressions
            .acquire((expr, strict), || Expression {
                expr: expr.clone(),
                strict,
            })
    }
}

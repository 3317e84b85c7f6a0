//! Compiles conditions to programs, and adds their paths, fields and literals to the catalog.

use std::borrow::Cow;
use std::ops::Range;

use super::catalog::{Catalog, FieldSpec, IndexKind, IndexedField, StoredExpr, number_literal};
use super::literals::{LiteralId, Literals};
use super::op::{ExprId, FieldId, Op, PathRef, siblings};
use crate::filter::collections::SlabId;
use crate::filter::nfa::StateId;
use crate::filter::plan::{Condition, TestSubject, ValueSource, ValueTest};
use crate::xpath::syntax::{Expr, Number};

/// Compiles several programs into one vector. The caller must pass each to [`Catalog::release`] in
/// the end.
pub(crate) struct Compiler<'c, 'a> {
    catalog: &'c mut Catalog,
    strict: bool,
    ops: Vec<Op>,
    /// One for each [`Op::Has`]. `finish` looks them up together, so that their cache misses
    /// overlap.
    literals: Vec<Cow<'a, [u8]>>,
}

impl<'c, 'a> Compiler<'c, 'a> {
    pub fn new(catalog: &'c mut Catalog, programs: usize) -> Self {
        Self {
            catalog,
            strict: false,
            ops: Vec::with_capacity(8 * programs),
            literals: Vec::with_capacity(4 * programs),
        }
    }

    /// Compiles a condition on the root. Returns the program's range in the result of `finish`.
    pub fn add(&mut self, condition: &Condition<'a>, strict: bool) -> Range<usize> {
        let start = self.ops.len();
        self.strict = strict;
        self.terms(condition, StateId::START);
        start..self.ops.len()
    }

    pub fn finish(mut self) -> Vec<Op> {
        let tests = self.ops.iter_mut().filter_map(|op| match op {
            Op::Has { field, literal } => Some((*field, literal)),
            _ => None,
        });
        for ((field, literal), bytes) in tests.zip(&self.literals) {
            let IndexedField { field, literals } = &mut self.catalog.fields[field];
            let is_substring =
                matches!(field.index_kind, IndexKind::Prefixes | IndexKind::Keywords);
            *literal = literals.acquire(bytes, is_substring);
        }
        self.ops
    }

    /// Appends operations that must all hold.
    fn terms(&mut self, condition: &Condition<'a>, scope: StateId) {
        match condition {
            Condition::All(terms) => terms.iter().for_each(|term| self.terms(term, scope)),
            Condition::Any(alternatives) => self.with_body(Op::Any { length: 0 }, |this| {
                alternatives.iter().for_each(|one| this.single(one, scope));
            }),
            Condition::Not(inner) => {
                self.with_body(Op::Not { length: 0 }, |this| this.terms(inner, scope))
            }
            Condition::Exists(hops, inner) => {
                let path = PathRef {
                    state: self.catalog.nfa.acquire(scope, hops),
                    hops: hops.len() as u8,
                    descendant: hops.iter().any(|hop| hop.descendant),
                    is_costly: inner.is_postponed(),
                    narrowed_at: 0,
                };
                self.with_body(Op::Exists { path, length: 0 }, |this| {
                    this.terms(inner, path.state)
                });
            }
            Condition::Test(subject, test) => self.test(subject, *test, scope),
            Condition::Positional(expr) => {
                let expr = self.expression(expr);
                self.ops.push(Op::Positional(expr));
            }
            Condition::Postponed(expr) => {
                let expr = self.expression(expr);
                self.ops.push(Op::Evaluate(expr));
            }
        }
    }

    /// Appends exactly one operation.
    fn single(&mut self, condition: &Condition<'a>, scope: StateId) {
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

    fn test(&mut self, subject: &TestSubject, test: ValueTest<'a>, scope: StateId) {
        let mut has = |index_kind, bytes: Cow<'a, [u8]>| {
            let field = self.field(subject, index_kind, scope);
            self.catalog.fields[field].literals.prefetch_literal(&bytes);
            self.literals.push(bytes);
            let literal = LiteralId::new(0);
            self.ops.push(Op::Has { field, literal });
        };
        match test {
            ValueTest::Text(text) => has(IndexKind::Text, text.as_bytes().into()),
            ValueTest::Prefix(text) => has(IndexKind::Prefixes, text.as_bytes().into()),
            ValueTest::Keyword(text) => has(IndexKind::Keywords, text.as_bytes().into()),
            ValueTest::Number(number) => {
                has(IndexKind::Number, number_literal(number).to_vec().into())
            }
            ValueTest::Between(low, high) => {
                if low > f64::NEG_INFINITY {
                    let field = self.field(subject, IndexKind::MinMax, scope);
                    self.ops.push(Op::AtLeast {
                        field,
                        bound: Number(low),
                        precision: 0,
                    });
                }
                if high < f64::INFINITY {
                    let field = self.field(subject, IndexKind::MinMax, scope);
                    self.ops.push(Op::AtMost {
                        field,
                        bound: Number(high),
                        precision: 0,
                    });
                }
            }
        }
    }

    fn field(&mut self, subject: &TestSubject, index_kind: IndexKind, scope: StateId) -> FieldId {
        let (hops, computed) = match &subject.source {
            ValueSource::Hops(hops) => (hops.as_slice(), None),
            ValueSource::Computed(expr) => ([].as_slice(), Some(self.expression(expr))),
        };
        let field = FieldSpec {
            scope,
            source: self.catalog.nfa.acquire(scope, hops),
            hops: hops.len() as u8,
            computed,
            every: subject.every,
            index_kind,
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
            .acquire((expr, strict), || StoredExpr {
                expr: expr.clone(),
                strict,
            })
    }
}

//! A parsed expression.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::context::{Dialect, Environment, Focus, OverBudget};
use super::evaluate::Evaluator;
use super::parse::{self, SyntaxError};
use super::past::{self, Moment, Past, Requirement};
use super::syntax::Expr;
use super::value::Value;

/// An expression whose prefixes are resolved and whose types are checked, so that only its
/// budget can make an evaluation fail.
#[derive(Clone, Debug)]
pub(crate) struct XPath {
    expr: Arc<Expr>,
    strict: bool,
}

impl XPath {
    pub fn parse(text: &str, dialect: &Dialect) -> Result<Self, SyntaxError> {
        Ok(Self {
            expr: Arc::new(parse::parse(text, dialect)?),
            strict: dialect.strict,
        })
    }

    pub fn expr(&self) -> &Expr {
        &self.expr
    }

    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// Whether the result can change while the document does not.
    pub fn uses_now(&self) -> bool {
        self.expr.uses_now()
    }

    /// Whether it calls `distance()` or `in-area()`.
    pub fn uses_places(&self) -> bool {
        use super::syntax::Function::{Distance, InArea};
        (self.expr).any_within(&mut |part| matches!(part, Expr::Call(Distance | InArea, _)))
    }

    pub fn evaluate<'a>(
        &'a self,
        context: crate::xml::Node<'a>,
        environment: Environment,
    ) -> Result<Value<'a>, OverBudget> {
        self.evaluate_with_past(context, &[], environment)
    }

    pub fn evaluate_with_past<'a>(
        &'a self,
        context: crate::xml::Node<'a>,
        past: Past<'a>,
        environment: Environment,
    ) -> Result<Value<'a>, OverBudget> {
        let mut evaluator = Evaluator::new(environment, self.strict).with_past(past);
        evaluator.value(&self.expr, Focus::on(context.into()))
    }

    /// The earlier events that it reads with `previous()` and `ago()`.
    pub fn moments(&self) -> BTreeSet<Moment> {
        past::moments(&self.expr)
    }

    /// A condition that reads no earlier event, and holds whenever this one does.
    pub fn without_past(&self, requirement: Requirement) -> Self {
        Self {
            expr: Arc::new(past::necessary_condition(&self.expr, requirement)),
            strict: self.strict,
        }
    }
}

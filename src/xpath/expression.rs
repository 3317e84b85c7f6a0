//! A parsed expression.

use std::sync::Arc;

use super::context::{Dialect, Environment, Focus, OverBudget};
use super::evaluate::Evaluator;
use super::parse::{self, SyntaxError};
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

    pub fn evaluate<'a>(
        &'a self,
        context: crate::xml::Node<'a>,
        environment: Environment,
    ) -> Result<Value<'a>, OverBudget> {
        Evaluator::new(environment, self.strict).value(&self.expr, Focus::on(context.into()))
    }
}

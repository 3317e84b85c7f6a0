//! What tracing an evaluation finds, before it is put into words.

use crate::xpath::Item;
use crate::xpath::syntax::{Comparison, Expr, Function, Path, Step};

pub(super) enum Finding<'a> {
    /// A node's value, and the keyword that `contains()` looked for in it.
    Value(Item<'a>, Option<&'a str>),
    /// A step selects nothing from this node.
    Missing(Item<'a>, &'a Step),
    /// The result of `count()` or `sum()` over a path with this last step.
    Total(Function, &'a Step, String),
}

/// The terms of a step's predicates that have the form `field = 'text'`.
pub(super) fn naming_terms(step: &Step) -> impl Iterator<Item = &Expr> {
    let terms = step
        .predicates
        .iter()
        .flat_map(|predicate| match predicate {
            Expr::And(terms) => terms.as_slice(),
            term => std::slice::from_ref(term),
        });
    terms.filter(|term| field_and_text(term).is_some())
}

pub(super) fn field_and_text(term: &Expr) -> Option<(&Path, &str)> {
    let Expr::Compare(left, Comparison::Equal, right) = term else {
        return None;
    };
    match (&**left, &**right) {
        (Expr::Path(field), Expr::Literal(text)) | (Expr::Literal(text), Expr::Path(field)) => {
            Some((field, text))
        }
        _ => None,
    }
}

//! XPath 1.0: a parser, its syntax tree, and an evaluator with a budget.
//!
//! ```text
//! let xpath = XPath::parse("//Machine[Load > 4]", &dialect)?;
//! let is_match = xpath.evaluate(document.root(), environment)?.boolean();
//! ```
//!
//! Parsing resolves prefixes and checks types, so a user sees every mistake on saving. Users write
//! the expressions, so evaluation counts its steps, and its only failure is [`OverBudget`].

mod axes;
mod context;
mod display;
mod evaluate;
mod expression;
mod functions;
#[cfg(test)]
pub(crate) mod generate;
mod item;
mod parse;
mod past;
mod pattern;
mod places;
pub(crate) mod syntax;
#[cfg(test)]
mod tests;
mod time;
mod value;

pub(crate) use context::{Dialect, Environment, Focus, OverBudget};
#[cfg(test)]
pub(crate) use evaluate::EVALUATIONS;
pub(crate) use evaluate::Evaluator;
pub(crate) use expression::XPath;
pub(crate) use functions::normalize_space;
pub(crate) use item::{Item, Part};
pub(crate) use parse::SyntaxError;
pub(crate) use past::{Moment, Past, Requirement};
pub(crate) use pattern::pattern_problem;
pub(crate) use places::Point;
pub(crate) use time::{read_time, read_unambiguous_time};
pub(crate) use value::{NodeSet, Value, read_number};

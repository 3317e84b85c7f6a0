//! Stage 2: compiles a condition to a *program*, a flat array of operations on shared IDs.
//!
//! `//Process[@Name = 'sshd'][@Status < 1]` becomes:
//!
//! ```text
//! Exists state(//Process), length 2
//!     Has     field(@Name as text), literal('sshd')
//!     AtMost  field(@Status as a number), the float below 1
//! ```
//!
//! A *field* is a value at the hits of an NFA state. The [`Catalog`] stores each path, field and
//! literal once. So an event's `@Name` is looked up once among the literals of all subscriptions,
//! and equal subscriptions have equal programs. A distinct program is a *query*.

mod catalog;
mod compile;
mod literals;
mod op;
mod prefilter;

pub(super) use catalog::{Catalog, IndexKind, IndexedField, StoredExpr, number_literal};
pub(super) use compile::Compiler;
pub(super) use literals::LiteralId;
pub(super) use op::{ExprId, FieldId, Op, PathRef, QueryId, QueryRef, siblings};

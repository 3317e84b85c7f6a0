//! An XPath expression as groups of conditions, which a page can show as menus and inputs.
//!
//! A condition is a field, a test and operands. It holds if some node at the field's path passes
//! the test. A group can name a repeated element, and then one occurrence must meet all of it:
//!
//! ```text
//! some Process where Name is "sshd" and Status is 0
//! /Event/Machine/Process[@Name = 'sshd' and @Status = 0]
//! ```
//!
//! Only the XPath is stored. [`to_xpath`] writes it, and [`from_xpath`] recovers the form.

mod changes;
pub(crate) mod edit;
mod operands;
mod operator;
mod parts;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use operator::{Operands, Test, UNITS};
pub(super) use parts::Reading;
pub(crate) use parts::{Condition, Group, Join, MATCH_ALL, MAX_DEPTH, Part};
pub(crate) use read::from_xpath;
pub(super) use read::step_text;
pub(crate) use write::to_xpath;

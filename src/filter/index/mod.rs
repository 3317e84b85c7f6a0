//! Stage 3: a decision tree over the queries, so that an event reaches only those that it may
//! match.
//!
//! A node holds a few *entries*: what is left to check of a query once an event has come that far.
//! A node with too many splits, and each entry moves down a branch for its most selective
//! condition. With many queries such as `/e[@host = 'a'][@port = 22][not(up)]`:
//!
//! ```text
//! root -- @host --+-- 'a' -- @port --+-- 22: [not(up)]
//!                 |                  +-- 80: [not(up)]
//!                 +-- 'b': [@port = 22][not(up)]
//! ```
//!
//! A query with alternatives has an entry for each. An entry with only bounds left needs no node,
//! and goes in a [`ThresholdIndex`] or a list of [`RangePair`]s.

mod branch_key;
mod branch_test;
mod choice;
mod insert;
mod interval;
mod range_pairs;
mod remove;
mod strategy;
mod thresholds;
mod tree;

pub(super) use branch_test::{BranchTest, Relation, TestKind};
pub(super) use choice::Chooser;
#[cfg(test)]
pub(super) use insert::MAX_ENTRIES;
pub(super) use insert::insert_queries;
pub(super) use interval::Interval;
#[cfg(test)]
pub(super) use range_pairs::MAX_PAIRS;
pub(super) use range_pairs::{RangePair, met};
pub(super) use remove::{remove_and_merge, remove_query};
pub use strategy::Strategy;
pub(super) use thresholds::ThresholdIndex;
#[cfg(test)]
pub(super) use tree::TreeNode;
pub(super) use tree::{Branch, Child, Children, QueryTree, TreeNodeId, child_for, hash_of};

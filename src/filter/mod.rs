//! Matches an event against all subscriptions at once. The cost depends on the event's size and
//! the number of matches, not on the number of subscriptions.
//!
//! The idea is to index the subscriptions and to use the event as the query. Given a million
//! subscriptions such as `//Machine[@Name = 'db7'][Load > 4]`, the filter finds the event's
//! `Machine` elements once, looks their `@Name` up in a hash table, and tests `Load` only for the
//! few subscriptions with that name.
//!
//! Adding a subscription:
//! 1. [`plan`] splits its expression into paths, tests of values, and a remainder for the
//!    evaluator.
//! 2. [`program`] compiles that, and adds the paths to the shared [`nfa`].
//! 3. [`index`] inserts the program into a decision tree.
//!
//! Matching an event:
//! 1. The [`nfa`] finds the nodes that each path selects.
//! 2. [`search`] descends the tree by the values of those nodes, and checks the queries that it
//!    reaches.
//!
//! [`Automaton`] runs these stages. Threads share it for matching, each with its own [`Scratch`].

pub(crate) mod api;
mod automaton;
mod collections;
mod describe;
mod dot;
mod index;
mod meter;
mod nfa;
mod plan;
mod program;
mod scratch;
mod search;
mod subscribers;
#[cfg(test)]
mod tests;

pub(crate) use automaton::Automaton;
pub(crate) use describe::describe;
pub(crate) use meter::Meter;
pub(crate) use plan::is_indexed;
pub(crate) use scratch::{EVENTS_AT_ONCE, Matches, Scratch};

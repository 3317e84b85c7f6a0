//! YFilter's NFA: finds the nodes that each path selects, for all paths in one run.
//!
//! Paths share the states of their common prefix. A step without its predicates is a *hop*, and
//! makes one edge. `/a/b`, `/a/c` and `/a//c` need four states:
//!
//! ```text
//! start --/a--> 1 --/b---> 2
//!               1 --/c---> 3
//!               1 --//c--> 4
//! ```
//!
//! The nodes that a state's path selects are its *hits*: in `<a><b><c/></b></a>`, state 4 has the
//! hit `c` and state 3 has none. Hits do not depend on values. So an event is first reduced to a
//! [`skeleton`], and the [`shape_cache`] reuses the hits of an earlier event with the same shape. For
//! an event with exactly the nodes and names of an earlier one, the [`outline_cache`] skips that step too.

mod edge;
mod event_hits;
mod names;
mod outline_cache;
mod run;
mod shape_cache;
mod skeleton;
mod state_hits;
mod states;

pub(super) use edge::StateId;
pub(super) use event_hits::{EventHits, HitCaches};
pub(super) use names::{NodeKind, NodeName};
pub(super) use skeleton::{NodeIndex, NodeKey};
pub(super) use state_hits::StateHits;
pub(super) use states::Nfa;

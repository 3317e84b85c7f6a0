//! The shared automaton.

pub(crate) mod api;

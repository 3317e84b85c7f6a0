//! Timelines in virtual time, against a [`world::World`] that obeys effects or ignores them.

mod balancing;
mod input;
mod lifecycle;
mod mechanisms;
mod restart;
mod watchdogs;
mod world;

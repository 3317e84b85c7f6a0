//! Timelines of the whole engine, in virtual time and with no database.

mod edits;
mod feeds;
mod incidents;
mod memory_store;
mod promises;
mod simulation;
mod sources;
mod streams;

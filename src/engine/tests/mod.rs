//! Timelines of the whole engine, in virtual time and with no database.

mod condition_promises;
mod conditions;
mod edits;
mod feeds;
mod incidents;
mod promises;
mod simulation;
mod sources;
mod streams;

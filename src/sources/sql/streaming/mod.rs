//! Polls a table of any size, and makes events only of the things whose rows have changed.
//!
//! ```text
//!  read ─────────────► find keys ──────► compare ──────────► write
//!  hash and spool      of rows whose     each thing's rows   the changed things,
//!  every row           hash is new       with the stored     a few thousand at a time
//! ```
//!
//! No event can be made while rows still arrive, because any later row may have the same key or be
//! nested in an earlier one. So the rows wait in a [`spool`]. The database's transaction is then as
//! short as a plain client's, and a read that fails has stored nothing.
//!
//! The [`index`] is what a [`TableReader`] remembers between polls. It is only a cache: an empty one
//! makes every thing count as changed, and the engine then finds that the events are as stored.

mod changes;
mod index;
mod reader;
mod rows;
mod scan;
mod spool;

pub(crate) use reader::TableReader;
pub(crate) use scan::{PollProgress, Scan, SharedProgress};

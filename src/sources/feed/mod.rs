//! What Atom, RSS, JSON Feed and CAP mean, beyond where their entries are.

pub(crate) mod cap;
mod entry;
mod identity;
mod keys;
#[cfg(test)]
mod tests;

pub(super) use entry::absolute_link;
pub(crate) use entry::{Entry, child, child_text, link_of};
pub(super) use identity::distinct_key;
pub(crate) use identity::{KnownEntry, Origin};
pub(crate) use keys::{assign_keys, mark_old_entries, stored_entries, unrecognized_keys};

//! The plumbing that all tables share.
//!
//! A `Location` says where the database is, and `Connections` holds its pools. A `Db` is one
//! connection, which binds arguments and decodes rows: `db.optional("SELECT * FROM users WHERE id =
//! $1", &[&id])`. A `Tx` is a `Db` in a write transaction. Their statements go through the drivers
//! `sqlite` and `postgres`.

pub(super) mod batch_queue;
pub(super) mod checkpoints;
pub(super) mod columns;
pub(super) mod connections;
mod early_sync;
pub(super) mod location;
pub(super) mod mailbox;
pub(super) mod migrations;
mod outdated_caches;
pub(super) mod pool;
mod postgres;
pub(super) mod rows;
pub(super) mod secret_key;
pub(super) mod shared;
pub(super) mod sql;
mod sqlite;
pub(super) mod statements;
#[cfg(test)]
mod tests;
pub(super) mod transaction;
mod types;

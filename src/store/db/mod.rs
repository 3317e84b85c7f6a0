//! The plumbing that every table shares: connections, statements, column types and transactions.

pub(super) mod backup;
pub(super) mod columns;
pub(super) mod connect;
pub(super) mod connections;
pub(super) mod mailbox;
pub(super) mod statements;
pub(super) mod transaction;
pub(super) mod wal;

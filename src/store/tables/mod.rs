//! The SQL, in one file for each group of tables.
//!
//! Each file declares its records, and adds its queries to `Db` and its writes to `Tx`. These are the
//! only `impl` blocks that live apart from their types, so that a transaction can reach any table.
//! `put_` inserts or updates, and `add_` only inserts. In a statement, `(…)` stands for a list of keys
//! or rows.

mod acknowledgements;
mod batches;
pub(crate) mod browse;
pub(super) mod channels;
pub(super) mod cluster;
mod fan_out;
pub(crate) mod federation;
mod flap_states;
mod groups;
mod hidden_history;
pub(crate) mod history;
pub(super) mod incidents;
mod inhibition;
mod messages;
pub(super) mod mutes;
pub(super) mod notice_queues;
pub(super) mod notices;
mod outages;
mod pagers;
pub(super) mod people;
pub(crate) mod quality;
pub(super) mod quotas;
mod readers;
pub(super) mod reports;
pub(super) mod retention;
pub(super) mod rules;
pub(crate) mod saved_sources;
pub(super) mod sources;
mod statistics;
pub(super) mod streams;
pub(crate) mod subjects;
pub(super) mod subscriptions;
pub(super) mod system_mail;
pub(super) mod teams;
pub(crate) mod thing_history;
pub(super) mod things;
pub(super) mod tokens;
mod upgrades;
mod usage;
pub(super) mod users;
mod withdrawals;

//! The service's own database, SQLite or PostgreSQL. All SQL is in this module, and the same statements
//! serve both.
//!
//! [`Store::read`] gives a [`Db`], whose methods are the queries. [`Store::write`] gives a [`Tx`],
//! which adds the writes and rolls back unless it is committed. So `tx.user(id)`, `tx.put_user(&user)`
//! and `tx.commit()` change a user atomically. A query on behalf of a user takes the `owners` that the
//! user acts for, and returns only their rows.
//!
//! `db` has the plumbing, `tables` the SQL, and `transfer` the move from SQLite to PostgreSQL.

mod db;
mod error;
mod handle;
mod incident_cache;
mod page;
mod rule_cache;
pub(crate) mod secrets;
mod tables;
#[cfg(test)]
pub(crate) mod testing;
mod thing_cache;
pub(crate) mod transfer;

pub(crate) use db::batch_queue::{Turn, Workload};
pub(crate) use db::location::Location;
pub(crate) use db::secret_key::SecretKey;
pub(crate) use db::shared::Fence;
pub(crate) use db::statements::Db;
pub(crate) use db::transaction::Tx;
pub(crate) use error::{Error, Result};
pub(crate) use handle::Store;
pub(crate) use page::Page;
pub(crate) use tables::channels::{Channel, ChannelPlan, ChannelState, DueChannel};
pub(crate) use tables::cluster::{LeaseKey, LeaseRecord, NodeRecord};
pub(crate) use tables::incidents::{IncidentFilter, ListedIncident};
pub(crate) use tables::mutes::Mute;
pub(crate) use tables::notice_queues::WaitingNotice;
pub(crate) use tables::notices::ReportedNotice;
pub(crate) use tables::people::managed::Managed;
pub(crate) use tables::people::sent_forms::SentForm;
pub(crate) use tables::quotas::{SubscriptionUsage, WaitingCount};
pub(crate) use tables::reports::{Attempt, ReportRecord, ReportState, Schedule};
pub(crate) use tables::retention::Pruning;
pub(crate) use tables::rules::CatchUp;
pub(crate) use tables::streams::StoredEntry;
pub(crate) use tables::subscriptions::{Subscription, SubscriptionRecord, Templates};
pub(crate) use tables::system_mail::QueuedMail;
pub(crate) use tables::teams::Team;
pub(crate) use tables::tokens::{Purpose, Token};
pub(crate) use tables::users::{Owner, User, UserStatus};
pub(crate) use tables::{browse, federation, history, quality, saved_sources, subjects};

pub(crate) use crate::engine::{IncidentRecord, SourceRecord};

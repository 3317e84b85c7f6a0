//! The service's own database: all of its SQL, one file a group of tables.
//!
//! The same statements serve SQLite and PostgreSQL. Reads are methods of [`Db`], writes of [`Tx`].
//! A read on behalf of a user takes the `owners` that the user acts for, and binds them as parameters.

mod db;
mod tables;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod transfer;

use std::sync::Arc;

use tokio::sync::{Mutex, Notify};

pub(crate) use db::connect::Location;
pub(crate) use db::connections::Db;
pub(crate) use db::transaction::Tx;
pub(crate) use tables::blindness::BlindType;
pub(crate) use tables::channels::{Channel, ChannelState};
pub(crate) use tables::cluster::{Fence, LeaseKey, LeaseRecord, NodeRecord};
pub(crate) use tables::incidents::{IncidentFilter, ListedIncident};
pub(crate) use tables::mutes::Mute;
pub(crate) use tables::notices::ReportedNotice;
pub(crate) use tables::reports::{Attempt, ReportRecord, ReportState, Schedule};
pub(crate) use tables::retention::Pruning;
pub(crate) use tables::rules::CatchUp;
pub(crate) use tables::subscriptions::{Subscription, SubscriptionRecord};
pub(crate) use tables::system_mail::QueuedMail;
pub(crate) use tables::teams::Team;
pub(crate) use tables::tokens::{Purpose, Token};
pub(crate) use tables::users::{Owner, User, UserStatus};
pub(crate) use tables::{browse, federation, history, quality, saved_sources, subjects};

pub(crate) use crate::engine::{IncidentRecord, SourceRecord};
use crate::model::{Id, IdPrefix};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Database(String),
    #[error("the stored {column} is unreadable: {cause}")]
    Unreadable { column: String, cause: String },
    #[error("{0}")]
    Unusable(String),
    #[error("another node has taken this work over")]
    LeaseLost,
    #[error("another node has moved the subject on, or lists other subjects for the source")]
    SubjectMoved,
    #[error("the {job} duty: {cause}")]
    Unanswered { job: String, cause: String },
    #[error("the records that this depends on keep changing, or have been deleted")]
    Conflict,
    /// It was begun beside others, and has turned out to need more than its things.
    #[error("the transaction must run alone")]
    MustRunAlone,
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(match error {
            // Its full text ends with a line of the server's source code.
            sqlx::Error::Database(error) => error.message().to_owned(),
            sqlx::Error::PoolTimedOut => {
                "no connection in time: the database is down, or too busy".to_owned()
            }
            error => error.to_string(),
        })
    }
}

impl Error {
    /// Logs why a source's reader could not go on. The loss of its lease is no fault.
    pub fn log_for(&self, source: &str) {
        match self {
            Self::LeaseLost => tracing::debug!(source, "{self}"),
            Self::SubjectMoved => tracing::warn!(source, "{self}"),
            _ => tracing::error!(source, error = %self, "what was read could not be stored"),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Part of a list, by ID. Lists of history run from the newest down, the others upwards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Page {
    pub after: Option<Id>,
    pub limit: i64,
}

impl Page {
    pub const ALL: Self = Self {
        after: None,
        limit: i64::MAX,
    };
}

#[derive(Clone)]
pub(crate) struct Store(Arc<Shared>, Option<Fence>);

struct Shared {
    connections: Arc<db::connections::Connections>,
    posting: Mutex<()>,
    id_prefix: IdPrefix,
    link_key: String,
    signals: Signals,
}

/// Wake this process's tasks after a commit that gave them work. They also look by themselves,
/// for the commits of other processes.
#[derive(Default)]
pub(crate) struct Signals {
    pub subscriptions: Notify,
    pub outbox: Notify,
    committed: Notify,
}

impl Store {
    pub fn id_prefix(&self) -> &IdPrefix {
        &self.0.id_prefix
    }

    /// The secret that signs the links in mails.
    pub fn link_key(&self) -> &str {
        &self.0.link_key
    }

    pub fn signals(&self) -> &Signals {
        &self.0.signals
    }

    pub async fn read(&self) -> Result<Db> {
        self.0.connections.reader().await
    }

    /// Whether other nodes may be working on it too.
    pub fn is_shared(&self) -> bool {
        !self.0.connections.is_sqlite()
    }

    async fn aside(&self) -> Result<Db> {
        self.0.connections.aside().await
    }

    /// For when the database has stopped answering on the present connections.
    pub fn reconnect(&self) {
        self.0.connections.reconnect();
    }

    pub async fn close(&self) {
        self.0.connections.close().await;
    }
}

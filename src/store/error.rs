//! The error type of all store operations.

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
    #[error("timed out waiting for the database's write lock")]
    Stalled,
    /// A concurrent transaction needs more than it has locked or reserved. Retry it exclusively.
    #[error("the transaction must run alone")]
    NeedsExclusiveLock,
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
    /// Logs why a source's reader stopped. Losing a lease is normal, and not logged as an error.
    pub fn log_for(&self, source: &str) {
        match self {
            Self::LeaseLost => tracing::debug!(source, "{self}"),
            Self::SubjectMoved => tracing::warn!(source, "{self}"),
            _ => tracing::error!(source, error = %self, "what was read could not be stored"),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

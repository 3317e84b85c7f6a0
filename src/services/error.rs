//! The error type of all services.

use crate::model::Span;
use crate::{sources, store};

/// Why a service call failed. The messages are written for users.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ServiceError {
    #[error("{0}")]
    Invalid(String),
    /// Also for another owner's records, so that their existence is not revealed.
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    Conflict(String),
    /// A form would change something that has been changed since the form's page was made.
    #[error("{0}")]
    Outdated(String),
    /// With the time until the rate limit's window ends.
    #[error("{0}")]
    RateLimited(String, Span),
    /// A temporary failure: the same request may succeed later.
    #[error("{0}")]
    Unavailable(String),
    /// A database failure, whose message is for the log and not for the user.
    #[error(transparent)]
    Database(store::Error),
}

pub(crate) type Result<T> = std::result::Result<T, ServiceError>;

impl ServiceError {
    pub fn invalid(detail: impl ToString) -> Self {
        Self::Invalid(detail.to_string())
    }

    pub fn database_timeout() -> Self {
        Self::Unavailable("the database does not answer".into())
    }

    pub fn bad_cursor() -> Self {
        Self::invalid("after: not the `next` of an earlier page")
    }
}

impl From<sources::Error> for ServiceError {
    fn from(error: sources::Error) -> Self {
        Self::invalid(error)
    }
}

impl From<store::Error> for ServiceError {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Unanswered { .. } => Self::Unavailable(format!("{error}; try again")),
            error => Self::Database(error),
        }
    }
}

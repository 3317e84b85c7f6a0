//! The result of one attempt to send.

use crate::model::Span;

/// `detail` is the receiver's response or the error, as one short line without credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SendOutcome {
    Delivered {
        detail: String,
    },
    /// A temporary failure. `after` is the receiver's `Retry-After`.
    Retry {
        detail: String,
        after: Option<Span>,
    },
    /// A permanent failure of this report or mail.
    Refused {
        detail: String,
    },
    /// The address no longer exists, so the channel is disabled.
    Gone {
        detail: String,
    },
}

impl SendOutcome {
    pub fn retry(detail: String) -> Self {
        Self::Retry {
            detail,
            after: None,
        }
    }

    pub fn refused(detail: String) -> Self {
        Self::Refused { detail }
    }

    pub fn is_delivered(&self) -> bool {
        matches!(self, Self::Delivered { .. })
    }

    pub fn detail(&self) -> &str {
        match self {
            Self::Delivered { detail }
            | Self::Retry { detail, .. }
            | Self::Refused { detail }
            | Self::Gone { detail } => detail,
        }
    }
}

//! The result of one attempt to send.

use crate::model::Span;

/// `detail` is the receiver's response or the error, as one short line without credentials.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SendOutcome {
    Delivered {
        detail: String,
    },
    /// A failure of the channel, which may end. `after` is the receiver's `Retry-After`.
    Retry {
        detail: String,
        after: Option<Span>,
    },
    /// An error that may be about the channel, or only about this report. It is retried too.
    Ambiguous {
        detail: String,
    },
    /// A final refusal of this message or its recipient.
    Refused {
        detail: String,
    },
    /// The address no longer exists, so the channel is disabled. The report waits for it.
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
            | Self::Ambiguous { detail }
            | Self::Refused { detail }
            | Self::Gone { detail } => detail,
        }
    }
}

use std::fmt::Display;

use crate::model::{Limits, Span, plain_error};
use crate::xml;

/// Why a source can't be built or read. The message is one line, without credentials.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    message: String,
    too_large: bool,
    denied: bool,
    retry_after: Option<Span>,
}

impl Error {
    /// Whether a size limit was exceeded.
    pub fn is_too_large(&self) -> bool {
        self.too_large
    }

    /// How long the server asked clients to wait before they retry.
    pub fn retry_after(&self) -> Option<Span> {
        self.retry_after
    }

    pub(super) fn new(message: impl Display) -> Self {
        Self {
            message: one_line(&plain_error(&message.to_string())),
            too_large: false,
            denied: false,
            retry_after: None,
        }
    }

    pub(super) fn of(prefix: impl Display, cause: impl Display) -> Self {
        Self::new(cause).at(prefix)
    }

    pub(super) fn too_large(message: impl Display) -> Self {
        Self {
            too_large: true,
            ..Self::new(message)
        }
    }

    pub(super) fn denied(message: impl Display) -> Self {
        Self {
            denied: true,
            ..Self::new(message)
        }
    }

    /// Whether the source's sandbox denied an access.
    pub(super) fn is_denied(&self) -> bool {
        self.denied
    }

    pub(super) fn view_too_large(limits: &Limits) -> Self {
        let limit = limits.view_size;
        Self::too_large(format_args!(
            "the data is larger than {limit} (limits.view_size)"
        ))
    }

    /// Prefixes the message with the key, file or page at fault.
    pub(super) fn at(self, prefix: impl Display) -> Self {
        let message = format!("{}: {}", one_line(&prefix.to_string()), self.message);
        Self { message, ..self }
    }

    pub(super) fn with_retry_after(self, retry_after: Option<Span>) -> Self {
        Self {
            retry_after,
            ..self
        }
    }
}

fn one_line(text: &str) -> String {
    let lines: Vec<&str> = text
        .split(char::is_control)
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    lines.join(" ")
}

impl From<xml::read::Error> for Error {
    fn from(error: xml::read::Error) -> Self {
        Self {
            too_large: ["limits.view_size", "limits.xml_nodes"]
                .iter()
                .any(|limit| error.cause.contains(limit)),
            ..Self::new(error)
        }
    }
}

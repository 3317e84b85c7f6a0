//! Errors in XML input, with their line and column.

/// Why some input cannot be read as XML, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub(crate) struct Error {
    /// Counts from 1.
    pub line: usize,
    /// Counts characters from 1.
    pub column: usize,
    pub cause: String,
}

impl Error {
    /// An error at the position that follows the text `before`.
    pub(super) fn after(before: &str, cause: impl Into<String>) -> Self {
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            line: before.matches('\n').count() + 1,
            column: last_line.chars().count() + 1,
            cause: cause.into(),
        }
    }

    /// Shifts the position by `skipped`, which preceded the parsed text.
    pub(super) fn offset_by(self, skipped: &str) -> Self {
        let start = Self::after(skipped, self.cause);
        Self {
            line: start.line + self.line - 1,
            column: match self.line {
                1 => start.column + self.column - 1,
                _ => self.column,
            },
            cause: start.cause,
        }
    }

    pub(super) fn ill_formed(text: &str, error: &roxmltree::Error) -> Self {
        use roxmltree::Error::{NoRootNode, UnclosedRootNode, UnexpectedEndOfStream, UnknownToken};
        match error {
            NoRootNode => Self::after(text.trim_end(), "there is no XML element"),
            UnclosedRootNode | UnexpectedEndOfStream => Self::after(
                text.trim_end(),
                "the XML ends before its elements are closed",
            ),
            _ => Self {
                line: error.pos().row as usize,
                column: error.pos().col as usize,
                cause: match error {
                    UnknownToken(_) => {
                        "this is not XML, or it stands outside the one root element".to_owned()
                    }
                    _ => error
                        .to_string()
                        .replace(&format!(" at {}", error.pos()), ""),
                },
            },
        }
    }
}

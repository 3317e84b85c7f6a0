//! Errors in XML input, with their line and column.

/// The error is boxed, so that the parser's results fit into registers.
pub(super) type Result<T> = std::result::Result<T, Box<Error>>;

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
}

//! Syntax errors.

/// Why an expression is invalid, where, and what to write instead.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("position {position}: {message}")]
pub(crate) struct SyntaxError {
    pub(super) position: usize,
    pub(super) message: String,
}

impl SyntaxError {
    /// Counts characters from 1.
    pub fn position(&self) -> usize {
        self.position
    }
}

pub(super) type Parsed<T> = Result<T, SyntaxError>;

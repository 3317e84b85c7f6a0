//! The error for rejected configuration, expectations and declarations.

/// Rejected input: the field that is wrong, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[derive(serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("{field}: {cause}")]
pub(crate) struct QualityError {
    #[serde(rename = "place")]
    pub field: String,
    pub cause: String,
}

impl QualityError {
    pub(super) fn new(field: impl Into<String>, cause: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            cause: cause.into(),
        }
    }
}

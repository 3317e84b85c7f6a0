//! Validating text that users type.

use super::{Result, ServiceError};

/// Trims a name or comment. Fails if it is longer than `max` characters.
pub(super) fn text(field: &str, text: &str, max: usize) -> Result<String> {
    let text = text.trim();
    if text.chars().count() > max {
        return Err(ServiceError::Invalid(format!(
            "{field}: longer than {max} characters"
        )));
    }
    // PostgreSQL cannot store NUL in text.
    if text.contains('\0') {
        return Err(ServiceError::Invalid(format!(
            "{field}: has a NUL character in it"
        )));
    }
    Ok(text.to_owned())
}

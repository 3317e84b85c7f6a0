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

/// Trims and sorts a list of names, and removes duplicates.
pub(super) fn names(field: &str, names: &mut Vec<String>) -> Result<()> {
    const MAX_NAMES: usize = 1000;

    if names.len() > MAX_NAMES {
        return Err(ServiceError::Invalid(format!(
            "{field}: more than {MAX_NAMES} names"
        )));
    }
    for name in &mut *names {
        *name = text(field, name, 200)?;
    }
    names.sort_unstable();
    names.dedup();
    Ok(())
}

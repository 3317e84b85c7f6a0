//! A service's error as a sentence for a page.

use super::setting_labels::{setting_label, source_label, special_label};
use crate::model::plain_error;

/// Capitalizes an error message, names its field as the form does, and ends it with a full stop.
pub(super) fn sentence(detail: &str) -> String {
    let detail = plain_error(detail);
    let labelled = (detail.split_once(": "))
        .and_then(|(key, cause)| Some(format!("{}: {cause}", label(key)?)));
    let mut sentence = labelled.unwrap_or(detail);
    let first_word = sentence.split([' ', ':', ',']).next().unwrap_or_default();
    let after_colon = sentence[first_word.len()..].strip_prefix(':');
    // An email address, a URL or a file's name keeps its case.
    if first_word.bytes().all(|byte| byte.is_ascii_lowercase())
        && after_colon.is_none_or(|rest| rest.starts_with(' '))
        && let Some(initial) = sentence.get_mut(..1)
    {
        initial.make_ascii_uppercase();
    }
    if !sentence.ends_with(['.', '?', '!']) {
        sentence.push('.');
    }
    sentence
}

/// Like [`sentence`], for the errors and warnings of a source that the editor can change.
pub(super) fn source_sentence(detail: &str) -> String {
    let detail = match detail.strip_suffix("check time_format") {
        Some(start) => format!("{start}check “{}”", source_label("time_format")),
        None => detail.to_owned(),
    };
    match detail.strip_prefix("every: ") {
        Some(cause) => sentence(&format!("{}: {cause}", source_label("every"))),
        None => sentence(&detail),
    }
}

/// Like [`sentence`], for a source of the configuration file. Whoever mends it types its key, so the
/// key follows a label that is not the same word.
pub(super) fn configured_source_sentence(detail: &str) -> String {
    let labelled = detail.split_once(": ").and_then(|(key, cause)| {
        let label = label(key).filter(|label| !label.eq_ignore_ascii_case(key))?;
        Some(format!("{label} ({key}): {cause}"))
    });
    sentence(labelled.as_deref().unwrap_or(detail))
}

/// `None` if the text is no key.
fn label(key: &str) -> Option<String> {
    if let Some((position, _)) = key
        .strip_prefix("levels[")
        .and_then(|rest| rest.split_once(']'))
    {
        return Some(format!(
            "Level {}",
            position.parse::<u8>().ok()?.checked_add(1)?
        ));
    }
    let known = key.split('.').next().and_then(special_label);
    let is_key = key
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    (known.map(str::to_owned)).or_else(|| is_key.then(|| setting_label(key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_becomes_the_forms_own_word() {
        for (detail, expected) in [
            ("ends_at: must be later", "End: must be later."),
            ("time_zone: not known", "Time zone: not known."),
            ("levels[0].xpath: too long", "Level 1: too long."),
            (
                "ann@example.org is disabled",
                "ann@example.org is disabled.",
            ),
            ("mysql://db/x: refused", "mysql://db/x: refused."),
            ("sqlite:a.db: locked", "sqlite:a.db: locked."),
            ("db:5432: refused", "db:5432: refused."),
            ("rules.toml: is it there?", "rules.toml: is it there?"),
        ] {
            assert_eq!(sentence(detail), expected);
        }
    }

    #[test]
    fn a_sources_error_begins_with_the_editors_word() {
        for (detail, saved, configured) in [
            (
                "url: no file matches",
                "URL: no file matches.",
                "URL: no file matches.",
            ),
            (
                "every: too short",
                "Poll every: too short.",
                "Every: too short.",
            ),
            (
                "time: unreadable; check time_format",
                "Time of an event: unreadable; check “Format of the time”.",
                "Time of an event (time): unreadable; check time_format.",
            ),
        ] {
            assert_eq!(source_sentence(detail), saved);
            assert_eq!(configured_source_sentence(detail), configured);
        }
    }
}

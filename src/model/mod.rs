//! The small types that all modules share: IDs, times, durations, limits and enums. It imports no
//! other module.
//!
//! Each type has one text form, used in the configuration and the API: `"90s".parse::<Span>()`,
//! `"64MB".parse::<Size>()`.

#[cfg(feature = "service")]
mod channel_kind;
#[cfg(feature = "service")]
pub(crate) mod columns;
mod decode;
#[cfg(feature = "service")]
pub(crate) mod hours;
mod id;
#[cfg(feature = "service")]
mod kinds;
mod limits;
#[cfg(feature = "service")]
mod plain_errors;
pub(crate) mod search;
mod text;
mod time;
#[cfg(feature = "service")]
pub(crate) mod wording;

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(feature = "service")]
pub(crate) use channel_kind::{ChannelKind, Receiver, with_channel_kinds};
pub(crate) use decode::decode_text;
#[cfg(feature = "service")]
pub(crate) use hours::Hours;
pub(crate) use id::{Id, IdPrefix};
#[cfg(feature = "service")]
pub(crate) use kinds::{Mode, NoticeKind, Severity};
pub(crate) use limits::{Limits, Size};
#[cfg(feature = "service")]
pub(crate) use plain_errors::plain_error;
pub(crate) use text::{deserialize_text, serde_as_string};
pub(crate) use time::{Span, Time};

/// Namespace URIs by prefix.
pub(crate) type Namespaces = BTreeMap<String, String>;

/// Bytes that nobody can guess, for keys and tokens.
#[cfg(feature = "service")]
pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}

/// Locks a mutex and ignores poisoning, so that one task's panic does not spread to the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The innermost cause: the outer errors of network libraries only say that a request failed.
pub(crate) fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}

/// The candidate that `word` most likely misspells, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            let similarity =
                strsim::normalized_damerau_levenshtein(&word, &candidate.to_lowercase());
            (similarity, candidate)
        })
        .filter(|(similarity, _)| *similarity >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nearest_finds_a_misspelling_but_not_an_unrelated_word() {
        let keys = ["listen", "database", "public_url"];
        assert_eq!(nearest("Databse", keys), Some("database"));
        assert_eq!(nearest("colour", keys), None);
    }
}

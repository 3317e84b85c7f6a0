//! NATS subjects: words separated by dots. `*` matches one word, and a final `>` one or more.

use crate::sources::Error;

/// Each subject costs a connection, and a row that is read with every batch.
const MAX_SUBJECTS: usize = 256;
const MAX_SUBJECT_BYTES: usize = 256;

pub(super) fn check(subjects: &[String]) -> Result<(), Error> {
    let refuse = |cause: String| Err(Error::of("subjects", cause));
    if subjects.is_empty() {
        return refuse("is needed for kind nats, as in [\"grid.hosts.>\"]".to_owned());
    }
    if subjects.len() > MAX_SUBJECTS {
        return refuse(format!("lists more than {MAX_SUBJECTS}; use wildcards"));
    }
    for (position, subject) in subjects.iter().enumerate() {
        if subject.len() > MAX_SUBJECT_BYTES {
            return refuse(format!("one is longer than {MAX_SUBJECT_BYTES} bytes"));
        }
        if let Some(fault) = fault(subject) {
            return refuse(format!("{subject:?} {fault}"));
        }
        let mut earlier = subjects[..position].iter();
        if let Some(other) = earlier.find(|other| overlap(other, subject)) {
            return refuse(format!(
                "{other} and {subject} overlap, so a message would be read twice"
            ));
        }
    }
    Ok(())
}

fn fault(subject: &str) -> Option<&'static str> {
    let has_word = |is_such: fn(&str) -> bool| subject.split('.').any(is_such);
    if subject.contains(|c: char| c.is_whitespace() || c.is_control()) {
        Some("holds white space; list each subject on its own")
    } else if has_word(str::is_empty) {
        Some("has an empty word")
    } else if has_word(|word| word.len() > 1 && word.contains(['*', '>'])) {
        Some("has a wildcard inside a word; * and > stand alone between dots")
    } else if subject.contains(">.") {
        Some("has > before its end")
    } else {
        None
    }
}

/// Whether some message would match both subjects.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    let agree = |one: &str, other: &str| one == other || one == "*" || other == "*";
    includes(one, other, agree) || includes(other, one, agree)
}

/// Whether every message that matches `narrow` also matches `wide`.
pub(crate) fn covers(wide: &str, narrow: &str) -> bool {
    includes(wide, narrow, |wide, narrow| {
        wide == narrow || wide == "*" && narrow != ">"
    })
}

/// Whether the words agree pairwise, until both subjects end or `wide` reaches its `>`.
fn includes(wide: &str, narrow: &str, agree: fn(&str, &str) -> bool) -> bool {
    let (mut wide, mut narrow) = (wide.split('.'), narrow.split('.'));
    loop {
        match (wide.next(), narrow.next()) {
            (None, None) | (Some(">"), Some(_)) => return true,
            (Some(wide), Some(narrow)) if agree(wide, narrow) => {}
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_overlap_and_cover() {
        for (one, other, overlaps, is_wider) in [
            ("a.b", "a.b", true, true),
            ("a.b", "a.c", false, false),
            ("a.*", "a.b", true, true),
            ("a.*", "*.b", true, false),
            ("a.*", "a.b.c", false, false),
            ("a.*", "a.>", true, false),
            ("a.>", "a.*.c", true, true),
            ("a.>", "a", false, false),
            ("*.b.c", "a.>", true, false),
            (">", "a.>", true, true),
        ] {
            assert_eq!(overlap(one, other), overlaps, "{one} {other}");
            assert_eq!(overlap(other, one), overlaps, "{other} {one}");
            assert_eq!(covers(one, other), is_wider, "{one} {other}");
        }
    }
}

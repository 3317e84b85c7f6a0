//! Recognizing the entries of a view among the stored ones.
//!
//! A `guid` should do, but publishers leave it out, use one for all entries, and rewrite it when
//! they move their site. So an entry takes the key of the stored entry that it is most like. Where
//! the evidence is weak it counts as new, since a repeated notice does less harm than a lost one.

use std::collections::{HashMap, HashSet};

use super::entry::Entry;
use crate::model::Span;
use crate::sources::fingerprint::fingerprint;

/// An entry is compared with this many stored ones that share its ID, its link or its title.
const MAX_CANDIDATES: usize = 50;
/// Some feeds date every entry at the time of the request. A date that moves less is taken for that.
const MIN_RECURRENCE: Span = Span::hours(1);

/// With a suffix, a key must still be within the limit on keys.
const MAX_KEPT_KEY_BYTES: usize = 900;

/// A stored entry.
#[derive(Clone, Debug)]
pub(crate) struct KnownEntry {
    pub key: String,
    pub entry: Entry,
    /// The source's last view had it.
    pub is_listed: bool,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    OwnSource,
    /// Another source has it under a key that is the same in all feeds.
    SharedKey,
    /// Another source has it under a key that starts with that source's name.
    LocalKey,
}

/// For each entry, the position in `known` of the one that it is. No position is given twice.
pub(super) fn identify(entries: &[&Entry], known: &[KnownEntry]) -> Vec<Option<usize>> {
    let feed = Feed::new(entries, known);
    let mut by_part: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut unchanged: HashMap<&Entry, usize> = HashMap::new();
    let normal = |entry: &Entry| Entry {
        links_to_site: false,
        ..entry.clone()
    };
    // A stored entry no longer has its feed around it.
    let stored = Vec::from_iter(known.iter().map(|one| normal(&one.entry)));
    for (position, entry) in stored
        .iter()
        .enumerate()
        .filter(|(at, _)| known[*at].origin == Origin::OwnSource)
    {
        unchanged.entry(entry).or_insert(position);
    }
    let mut found = Vec::from_iter(entries.iter().map(|entry| unchanged.remove(&normal(entry))));
    let mut taken: HashSet<usize> = found.iter().flatten().copied().collect();
    for (position, one) in known
        .iter()
        .enumerate()
        .filter(|(at, _)| !taken.contains(at))
    {
        for part in parts(&one.entry) {
            by_part.entry(part).or_default().push(position);
        }
    }
    let mut pairs = Vec::new();
    for (index, entry) in entries
        .iter()
        .enumerate()
        .filter(|(at, _)| found[*at].is_none())
    {
        let candidates = parts(entry).filter_map(|part| by_part.get(part));
        let candidates = candidates.flat_map(|all| all.iter().copied().take(MAX_CANDIDATES));
        // A corrected title with no link has no part in common.
        let vanished = by_part
            .get("")
            .into_iter()
            .flatten()
            .copied()
            .take(MAX_CANDIDATES);
        for position in candidates.chain(vanished) {
            let other = &known[position];
            let likeness = feed.likeness(entry, other);
            pairs.extend(likeness.map(|likeness| (other.origin, likeness, position, index)));
        }
    }
    pairs.sort_unstable();
    for (.., position, index) in pairs {
        if found[index].is_none() && taken.insert(position) {
            found[index] = Some(position);
        }
    }
    found
}

/// What candidates are looked up by. An entry with neither ID nor link is listed under `""`.
fn parts(entry: &Entry) -> impl Iterator<Item = &str> {
    let is_bare = entry.id.is_empty() && entry.link.is_empty();
    let parts = [&entry.id, &entry.link, &entry.title].map(String::as_str);
    let filled = parts.into_iter().filter(|part| !part.is_empty());
    filled.chain(is_bare.then_some(""))
}

/// A key for an entry whose own key another entry has.
pub(in crate::sources) fn distinct_key(key: &str, entry: &Entry, attempt: u32) -> String {
    let (date, text) = (entry.date.unwrap_or_default().0, entry.text.unwrap_or(0));
    let hash = fingerprint([
        &entry.link,
        &entry.title,
        &format!("{date} {text} {attempt}"),
    ]);
    let key = &key[..key.floor_char_boundary(MAX_KEPT_KEY_BYTES)];
    format!("{key}#{hash:.12}")
}

/// Why two entries are one, the strongest reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    SameId,
    SameLinkAndTitle,
    Moved,
    Retitled,
}

/// What a feed's entries together show about which of their parts can be trusted.
struct Feed<'a> {
    shared_ids: HashSet<&'a str>,
    shared_links: HashSet<&'a str>,
    /// Several entries all have one date, which is probably that of the request.
    has_one_date: bool,
}

impl<'a> Feed<'a> {
    fn new(entries: &[&'a Entry], known: &'a [KnownEntry]) -> Self {
        let own = known.iter().filter(|one| one.origin == Origin::OwnSource);
        let stored = Vec::from_iter(own.map(|one| &one.entry));
        let shared = |part: fn(&Entry) -> &str| {
            let repeated = |entries: &[&'a Entry]| {
                let mut seen = HashSet::new();
                let parts = entries.iter().map(|entry| part(entry));
                Vec::from_iter(parts.filter(|part| !seen.insert(*part)))
            };
            HashSet::from_iter([repeated(entries), repeated(&stored), vec![""]].concat())
        };
        Self {
            shared_ids: shared(|entry| &entry.id),
            shared_links: shared(|entry| &entry.link),
            has_one_date: entries.len() > 2
                && entries.iter().all(|one| one.date == entries[0].date),
        }
    }

    fn likeness(&self, new: &Entry, known: &KnownEntry) -> Option<Likeness> {
        let old = &known.entry;
        let has_id = |entry: &Entry| !self.shared_ids.contains(entry.id.as_str());
        let has_own_page = !new.links_to_site && !self.shared_links.contains(new.link.as_str());
        let (same_link, same_title) = (new.link == old.link, new.title == old.title);
        let same_date = new.date.is_some() && new.date == old.date;
        let is_retitled = || is_correction(&old.title, &new.title);

        if known.origin != Origin::OwnSource {
            // An ID that is no URI, such as 17, means nothing outside its feed.
            let is_same = match known.origin == Origin::SharedKey && new.id == old.id && has_id(new)
            {
                true => {
                    same_title
                        || same_link
                        || same_date
                        || new.link.is_empty()
                        || old.link.is_empty()
                }
                false => {
                    same_title && same_link && !new.link.is_empty() && (has_own_page || same_date)
                }
            };
            return is_same.then_some(Likeness::SameId);
        }
        if new.id == old.id && has_id(new) {
            let has_other_link = !same_link && !new.link.is_empty() && !old.link.is_empty();
            let is_other = has_other_link && !same_date && !same_title && !is_retitled();
            return (!is_other).then_some(Likeness::SameId);
        }
        let has_moved = same_title
            && same_date
            && !(new.link.is_empty() || same_link)
            && (path(&new.link) == path(&old.link) || (new.text.is_some() && new.text == old.text));
        if has_moved {
            return Some(Likeness::Moved);
        }
        if has_id(new) && has_id(old) {
            // The IDs differ, so all else must agree. A feed that makes up its IDs at each request
            // often does so with its dates too.
            let is_redated = known.is_listed
                && (new.date.zip(old.date)).is_some_and(|(new, old)| new - old < MIN_RECURRENCE);
            let same_text = new.text == old.text;
            let agrees = match has_own_page {
                true => new.date == old.date || self.has_one_date || (is_redated && same_text),
                false if new.text.is_some() => same_text && (same_date || is_redated),
                false => same_text && same_date && !new.link.is_empty(),
            };
            return match same_title {
                _ if !same_link => None,
                true => agrees.then_some(Likeness::SameLinkAndTitle),
                // Some IDs are a hash of the title.
                false => (has_own_page && same_date && known.is_listed && is_retitled())
                    .then_some(Likeness::Retitled),
            };
        }
        match (same_link, same_title) {
            (true, true) => {
                let is_again = self.comes_again(new, known, has_own_page);
                (!is_again).then_some(Likeness::SameLinkAndTitle)
            }
            (true, false) if has_own_page => {
                (same_date || is_retitled()).then_some(Likeness::Retitled)
            }
            (true, false) => {
                (same_date && known.is_listed && is_retitled()).then_some(Likeness::Retitled)
            }
            (false, _) => None,
        }
    }

    /// Whether an entry with the link and title of a stored one is a new occasion of the same thing.
    fn comes_again(&self, new: &Entry, known: &KnownEntry, has_own_page: bool) -> bool {
        let old = &known.entry;
        let has_other_text = !has_own_page && new.text != old.text;
        match new.date.zip(old.date) {
            None => has_other_text,
            Some((new, old)) if new <= old => false,
            Some(_) if has_other_text || !known.is_listed => true,
            Some((new, old)) => !has_own_page && !self.has_one_date && new - old >= MIN_RECURRENCE,
        }
    }
}

/// A link without its host.
fn path(link: &str) -> &str {
    link.find(['/', '?']).map_or(link, |at| &link[at..])
}

/// Whether one title is the other with a few letters changed, or with a remark added. Other numbers
/// make another title, as those of two releases do.
fn is_correction(old: &str, new: &str) -> bool {
    let digits = |title: &str| String::from_iter(title.chars().filter(char::is_ascii_digit));
    let is_extended = !old.is_empty() && new.contains(old);
    digits(old) == digits(new)
        && (is_extended || strsim::normalized_damerau_levenshtein(old, new) >= 0.8)
}

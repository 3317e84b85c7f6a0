//! Gives a polled feed's entries the keys under which they are stored already.

use std::collections::{HashMap, HashSet};

use super::entry::Entry;
use super::identity::{KnownEntry, Origin, distinct_key, identify};
use crate::engine::{self, predates_baseline};
use crate::model::{Limits, Time};
use crate::sources::view::{View, ViewEvent};
use crate::xml::{self, Event};

/// The entries of a stored event. Earlier releases put all entries with one `guid` into one event.
pub(crate) fn stored_entries(xml: &str, limits: &Limits) -> Vec<Entry> {
    let Ok(document) = xml::read::parse(xml, limits) else {
        return Vec::new();
    };
    let payloads = document
        .root_element()
        .children()
        .filter(|node| node.is_element());
    let mut entries = Vec::from_iter(payloads.map(Entry::read));
    entries.dedup_by(|later, first| later.is_version_of(first));
    entries
}

/// For each of the view's events: its entry and own key, and the known entry that it is.
fn recognize<'a>(
    view: &'a View,
    known: &'a [KnownEntry],
) -> Vec<(&'a (Entry, String), Option<&'a KnownEntry>)> {
    let listed = Vec::from_iter(
        view.events
            .iter()
            .flat_map(|one| view.stream.entries.get(&one.event.key)),
    );
    let found = identify(
        &Vec::from_iter(listed.iter().map(|(entry, _)| entry)),
        known,
    );
    let found = found.into_iter().map(|position| known.get(position?));
    listed.into_iter().zip(found).collect()
}

/// The own keys of the entries that are none of the known ones.
pub(crate) fn unrecognized_keys(view: &View, known: &[KnownEntry]) -> Vec<String> {
    let recognized = recognize(view, known).into_iter();
    let unknown = recognized.filter(|(_, found)| found.is_none());
    unknown.map(|((_, own_key), _)| own_key.clone()).collect()
}

/// A known entry takes its stored key. A new one takes its own, unless another entry has that.
pub(crate) fn assign_keys(view: &mut View, known: &[KnownEntry]) {
    let own = known.iter().filter(|one| one.origin == Origin::OwnSource);
    let own_keys: HashSet<&str> = own.map(|one| one.key.as_str()).collect();
    let mut taken: HashSet<String> = known.iter().map(|one| one.key.clone()).collect();
    let mut assigned = HashSet::new();
    let choose = |((entry, own_key), found): (&(Entry, String), Option<&KnownEntry>)| {
        let is_free =
            |one: &&KnownEntry| one.origin == Origin::OwnSource || !own_keys.contains(&*one.key);
        if let Some(found) = found
            .filter(is_free)
            .filter(|one| assigned.insert(one.key.clone()))
        {
            return (found.key.clone(), true);
        }
        let mut key = own_key.clone();
        for attempt in 0.. {
            if taken.insert(key.clone()) {
                break;
            }
            key = distinct_key(own_key, entry, attempt);
        }
        // An entry that was stored in one event with another has been seen, although its key is new.
        (key, found.is_none())
    };
    let keys = Vec::from_iter(recognize(view, known).into_iter().map(choose));
    let mut facts = HashMap::new();
    for (event, (key, may_be_news)) in view.events.iter_mut().zip(keys) {
        if let Some(mut moved) = view.stream.facts.remove(&event.event.key) {
            moved.is_news &= may_be_news;
            facts.insert(key.clone(), moved);
        }
        change_key(event, key);
    }
    view.stream.facts = facts;
}

fn change_key(ViewEvent { event, digest, .. }: &mut ViewEvent, key: String) {
    if event.key == key {
        return;
    }
    let open_tag = |key: &str| {
        let mut tag = String::new();
        Event::write_start_tag(&mut tag, &event.event_type, key, "");
        tag.pop();
        tag
    };
    let (old, new) = (open_tag(&event.key), open_tag(&key));
    event.xml.replace_range(..old.len(), &new);
    (*digest, event.key) = (engine::digest(&event.xml), key);
}

/// Marks the entries that are dated before the source's baseline as no news.
pub(crate) fn mark_old_entries(view: &mut View, baseline_at: Time) {
    for (key, facts) in &mut view.stream.facts {
        let date = view
            .stream
            .entries
            .get(key)
            .and_then(|(entry, _)| entry.date);
        // The first day of 1970 and the year 1 are how programs write a date that they lack.
        let date = date.filter(|date| date.0 > 86_400_000);
        facts.is_news &=
            facts.until.is_some() || !date.is_some_and(|date| predates_baseline(date, baseline_at));
    }
}

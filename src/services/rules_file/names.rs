//! The names by which a file identifies things, and the keys that refer to them.

use std::collections::HashMap;

use serde_json::Value;

use super::outcome::Kind;
use crate::model::Id;

/// The keys whose values are IDs in the API, and names in a file. A list stands for each of its items.
pub(super) const REFERENCES: [(&str, Kind); 5] = [
    ("channels", Kind::Channel),
    ("escalate.channels", Kind::Channel),
    ("levels.channels", Kind::Channel),
    ("inhibited_by.subscription", Kind::Subscription),
    ("subscriptions", Kind::Subscription),
];

/// Calls `keep` with each text under a dotted path, and removes those that it refuses.
pub(super) fn retain_texts(
    value: &mut Value,
    path: &str,
    keep: &mut impl FnMut(&mut String) -> bool,
) -> bool {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Array(items) => {
            items.retain_mut(|item| retain_texts(item, path, keep));
            true
        }
        Value::String(text) if path.is_empty() => keep(text),
        _ => (value.get_mut(key)).is_none_or(|inner| retain_texts(inner, rest, keep)),
    }
}

/// The name of the `count`th of several things that have the same one.
pub(super) fn numbered(name: &str, count: usize) -> String {
    match count {
        1 => name.to_owned(),
        _ => format!("{name} ({count})"),
    }
}

/// Whether `name` is the `stored` one with a number.
pub(super) fn is_numbered(name: &str, stored: &str) -> bool {
    let number =
        (name.strip_prefix(stored)).and_then(|rest| rest.strip_prefix(" (")?.strip_suffix(')'));
    number.is_some_and(|number| number.parse::<usize>().is_ok())
}

/// A name is unique among the things of one kind and owner.
#[derive(Default)]
pub(super) struct Names {
    ids: HashMap<(Kind, Id, String), Id>,
    entries: HashMap<Id, (Kind, Id, String)>,
    counts: HashMap<(Kind, Id, String), usize>,
}

impl Names {
    /// Gives a thing this name, with a number if the name is taken.
    pub fn add(&mut self, kind: Kind, owner: Id, name: &str, id: Id) {
        self.remove(id);
        let mut entry = (kind, owner, name.to_owned());
        let count = self.counts.entry(entry.clone()).or_insert(1);
        while self.ids.contains_key(&entry) {
            *count += 1;
            entry.2 = numbered(name, *count);
        }
        self.ids.insert(entry.clone(), id);
        self.entries.insert(id, entry);
    }

    pub fn remove(&mut self, id: Id) {
        if let Some(entry) = self.entries.remove(&id) {
            self.ids.remove(&entry);
        }
    }

    pub fn id(&self, kind: Kind, owner: Id, name: &str) -> Option<Id> {
        self.ids
            .get(&(kind, owner, name.trim().to_owned()))
            .copied()
    }

    pub fn name(&self, id: Id) -> Option<&str> {
        self.entries.get(&id).map(|entry| entry.2.as_str())
    }

    pub fn has(&self, kind: Kind, owner: Id, id: Id) -> bool {
        (self.entries.get(&id)).is_some_and(|entry| (entry.0, entry.1) == (kind, owner))
    }

    pub fn all(&self, kind: Kind, owner: Id) -> impl Iterator<Item = &str> + Clone {
        let own = self
            .ids
            .keys()
            .filter(move |entry| (entry.0, entry.1) == (kind, owner));
        own.map(|entry| entry.2.as_str())
    }
}

//! The rules of streams beyond "each key once": updates that overtake their originals, edits of a
//! feed's entries, and subscriptions that name their sources.

use std::collections::{BTreeMap, BTreeSet};

use super::batch::Batch;
use super::change::{Cause, Change};
use super::thing_incidents::ThingIncidents;
use super::things::ChangedThings;
use crate::engine::changeset::Changeset;
use crate::engine::evaluation::Scope;
use crate::engine::stream::{EventName, StreamFacts};
use crate::engine::update::ThingId;
use crate::model::Id;

/// The names of the events that this batch has stored, by type and name, each with its event's key.
#[derive(Default)]
pub(super) struct EventNames<'a>(BTreeMap<(&'a str, String), Vec<(&'a str, EventName)>>);

impl<'a> EventNames<'a> {
    /// Stores those of an event's names that are new or have changed.
    pub fn record(
        &mut self,
        batch: &mut Batch<'a>,
        (event_type, key): ThingId<'a>,
        source: Id,
        facts: &StreamFacts,
    ) {
        for record in facts.names(source, key) {
            if self
                .named(batch, event_type, &record.name)
                .iter()
                .any(|(_, known)| *known == record)
            {
                continue;
            }
            let written = self.0.entry((event_type, record.name.clone())).or_default();
            written.retain(|(_, one)| {
                (one.source, &*one.key, one.supersedes) != (source, key, record.supersedes)
            });
            written.push((key, record));
        }
    }

    /// Finds the events that a stream's new event supersedes. If it is itself superseded, it is no
    /// news, and those who heard of the earlier events are told of its latest successor instead.
    pub fn link(
        &self,
        batch: &mut Batch<'a>,
        things: &mut ChangedThings<'a>,
        change: &mut Change<'a>,
        facts: &StreamFacts,
    ) {
        let (event_type, key) = change.thing;
        let mut successor = None;
        for record in facts.names(Id::default(), key) {
            if !record.supersedes {
                successor = self.last_successor(batch, event_type, record);
                continue;
            }
            let named = self.named(batch, event_type, &record.name).into_iter();
            let earlier = named.filter(|(_, one)| record.replaces(one));
            change.stream.follows.extend(earlier.map(|(key, _)| key));
        }
        let Some(successor) = successor else {
            return;
        };
        (change.stream.is_stale, change.stream.edited_from) = (true, None);
        if let Some(event) = things.stream_event(batch, (event_type, successor)) {
            (change.thing, change.event) = ((event_type, successor), Some(event));
        }
    }

    pub fn finish(self, changeset: &mut Changeset<'a>) {
        for ((event_type, _), written) in self.0 {
            (changeset.event_names)
                .extend(written.into_iter().map(|(_, record)| (event_type, record)));
        }
    }

    fn last_successor(
        &self,
        batch: &mut Batch<'a>,
        event_type: &'a str,
        mut event: EventName,
    ) -> Option<&'a str> {
        let (mut last, mut visited) = (None, BTreeSet::from([event.key.clone()]));
        loop {
            let mut later = self.named(batch, event_type, &event.name);
            later.retain(|(key, one)| one.replaces(&event) && !visited.contains(*key));
            let Some((key, next)) = later.into_iter().max_by_key(|(key, one)| (one.sent, *key))
            else {
                return last;
            };
            visited.insert(key.to_owned());
            last = Some(key);
            event = EventName {
                name: next.own_name.clone(),
                supersedes: false,
                ..next
            };
        }
    }

    fn named(
        &self,
        batch: &mut Batch<'a>,
        event_type: &'a str,
        name: &str,
    ) -> Vec<(&'a str, EventName)> {
        let stored = batch.inputs.event_names(event_type, name).iter();
        let stored = stored.map(|record| (record.key.as_str(), record.clone()));
        let written = self
            .0
            .get(&(event_type, name.to_owned()))
            .into_iter()
            .flatten();
        stored.chain(written.cloned()).collect()
    }
}

/// Whether a change that matches the subscription is one to tell it of.
pub(super) fn concerns<'a>(
    thing: &mut ThingIncidents<'_, 'a>,
    change: &Change<'a>,
    subscription: Id,
) -> bool {
    let Some(rule) = thing.rule(subscription) else {
        return true;
    };
    if !change.reporters.include_one_of(rule) || change.reporters.are_unchanged_for(rule) {
        return false;
    }
    if change.cause != Cause::Stream || thing.live.contains_key(&subscription) {
        return true;
    }
    let Some(before) = &change.stream.edited_from else {
        return !change.stream.is_stale;
    };
    // A count of comments must not announce an old entry.
    let inputs = &mut thing.batch.inputs;
    inputs.text(before).is_some_and(|before| {
        let matches = inputs.matches(thing.id, &before, Scope::All, rule.version);
        let is_newly_matched =
            matches.is_some_and(|all| all.matched.binary_search(&subscription).is_err());
        let watched =
            [&before, &thing.event].map(|event| inputs.watched(rule, event)?.as_ref().ok());
        is_newly_matched || watched[0] != watched[1]
    })
}

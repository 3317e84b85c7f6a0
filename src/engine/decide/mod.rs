//! [`decide`]: from a batch of updates to the records that they change.
//!
//! Each update passes two steps. [`things`] works out whether subscribers can see a [`Change`],
//! and [`incidents`] brings that change to the subscriptions that it concerns. Both keep what they
//! have changed in memory, so a later update of the same thing sees the effect of an earlier one.

mod batch;
mod change;
mod changes;
mod group_incidents;
mod incidents;
mod inputs;
mod members;
mod observations;
mod streams;
mod thing_incidents;
mod things;

pub(crate) use inputs::Missing;

use super::access::GONE_TYPE;
use super::changeset::{Changeset, Ids};
use super::evaluation::Evaluations;
use super::health;
use super::snapshot::Snapshot;
use super::source::SourceUpdate;
use super::update::{EventText, IngestOptions, Recheck, StoredThing, ThingUpdate, Update};
use crate::model::Time;
use crate::xml::{self, Event};
use batch::Batch;
use change::{Cause, Change};
use incidents::Incidents;
use inputs::Inputs;
use streams::EventNames;
use things::ChangedThings;

/// A batch ends with the update that takes it to this many notices, to keep its commit short.
const NOTICES_PER_BATCH: usize = 10_000;

/// A batch of at least this many updates may be only a part of a view.
const LARGE_BATCH: usize = 500;

/// Applies as many of the updates as fit one batch, in order, and at least one.
pub(crate) fn decide<'a>(
    snapshot: &'a Snapshot,
    evaluations: &'a Evaluations,
    updates: &[Update<'a>],
    now: Time,
    ids: &mut Ids,
) -> Result<Changeset<'a>, Box<Missing>> {
    let mut decision = Decision {
        batch: Batch {
            inputs: Inputs::new(snapshot, evaluations),
            changeset: Changeset {
                notices: Vec::with_capacity(updates.len()),
                event_copies: Vec::with_capacity(updates.len()),
                ..Changeset::default()
            },
            now,
            ids: *ids,
        },
        things: ChangedThings::with_capacity(updates.len()),
        incidents: Incidents::default(),
        names: EventNames::default(),
    };
    for update in updates {
        let is_full = decision.batch.changeset.notices.len() >= NOTICES_PER_BATCH;
        match *update {
            // A checkpoint commits with the last event before it.
            Update::Source(options, update) => decision.update_source(options, update),
            _ if is_full => break,
            Update::Thing(options, update) => decision.update_thing(options, update),
            Update::Recheck(thing, reason) => decision.recheck(thing, reason),
        }
        decision.batch.changeset.applied += 1;
    }
    let has_events = updates.iter().any(|one| matches!(one, Update::Thing(..)));
    let may_be_partial =
        updates.len() >= LARGE_BATCH || decision.batch.changeset.applied < updates.len();
    (decision.incidents).decide_groups(&mut decision.batch, has_events && may_be_partial);
    *ids = decision.batch.ids;
    let mut changeset = decision.batch.changeset;
    decision.batch.inputs.finish()?;
    decision.things.finish(&mut changeset);
    decision.names.finish(&mut changeset);
    decision.incidents.finish(&mut changeset);
    Ok(changeset)
}

struct Decision<'a> {
    batch: Batch<'a>,
    things: ChangedThings<'a>,
    incidents: Incidents<'a>,
    names: EventNames<'a>,
}

impl<'a> Decision<'a> {
    /// A source's health is itself a thing, of the type `Source`, that admins subscribe to.
    fn update_source(&mut self, options: &'a IngestOptions, update: &SourceUpdate) {
        let batch = &mut self.batch;
        let Some(stored) = batch.inputs.source(&options.event_type, options.source) else {
            batch.changeset.has_unknown_source = true;
            return;
        };
        let now = batch.now;
        let source = batch.source_mut(stored);
        let before = source.health.clone();
        source.apply(update, options.stale_after, now);
        if source.health.differs_from(&before) || matches!(update, SourceUpdate::Registered { .. })
        {
            let event = ThingUpdate::event(&stored.name, source.health.event(&stored.name).xml);
            batch.changeset.reports_health = true;
            let sources = batch.inputs.sources(health::EVENT_TYPE);
            if let Some(own) = sources.iter().find(|source| source.is_builtin()) {
                let options = IngestOptions::new(own.id, &own.event_type);
                self.update_thing(&options, &event);
            }
        }
    }

    fn update_thing(&mut self, options: &IngestOptions, update: &ThingUpdate<'a>) {
        let batch = &mut self.batch;
        let Some(source) = batch.inputs.source(&options.event_type, options.source) else {
            batch.changeset.has_unknown_source = true;
            return;
        };
        let mut change = self.things.apply(batch, source, options, update);
        if let Some(facts) = update.stream_facts()
            && self.things.has_accepted(source, update)
        {
            (self.names).record(batch, (&source.event_type, update.key), source.id, facts);
            if let Some(change) = &mut change {
                self.names.link(batch, &mut self.things, change, facts);
            }
        }
        let Some(change) = change else {
            return;
        };
        self.incidents.apply(batch, &change);
        // The `Gone` of a source would notify the subscribers of every thing's going.
        if change.cause == Cause::Gone && source.event_type != health::EVENT_TYPE {
            self.emit_gone_event(&change, &source.name);
        }
    }

    /// `<Gone>` has the attributes of the thing's last envelope. It leaves the payload out, which
    /// would match the subscriptions that the thing matched.
    fn emit_gone_event(&mut self, gone: &Change<'a>, source: &'a str) {
        let last_event = gone.event.as_ref();
        let Some(last_event) = last_event.and_then(|event| self.batch.inputs.text(event)) else {
            return;
        };
        let Ok(document) = xml::read::parse(&last_event.xml, self.batch.inputs.limits()) else {
            return;
        };
        let attributes = document.root_element().attributes();
        let attributes = attributes
            .map(|attribute| (attribute.name(), attribute.value()))
            .filter(|(name, _)| *name != "Source")
            .chain([("Source", source)]);
        let (_, key) = gone.thing;
        let event = Event::with_attributes(GONE_TYPE, key, &Vec::from_iter(attributes));
        let mut change = Change {
            origin: Some(self.batch.now),
            ..Change::new(
                (GONE_TYPE, key),
                Cause::GoneEvent,
                EventText::new(event.xml),
            )
        };
        change.reporters.names.push(source);
        self.incidents.apply(&mut self.batch, &change);
    }

    fn recheck(&mut self, thing: &'a StoredThing, reason: Recheck) {
        if reason == Recheck::Timer {
            self.incidents.add_due_groups(&mut self.batch, thing);
        }
        let change = (self.things.recheck(&mut self.batch, thing, reason))
            .or_else(|| self.things.recheck_stream(&mut self.batch, thing, reason));
        if let Some(change) = change {
            self.incidents.apply(&mut self.batch, &change);
        }
    }
}

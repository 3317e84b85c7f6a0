//! The second step: which subscriptions a change concerns, and what it means to each.
//!
//! The filter ran before the write lock was taken, so a subscription may have been edited since.
//! The change then counts as having come just before the edit. The incident keeps the older
//! version, and is checked against the edited subscription right afterwards.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::batch::Batch;
use super::change::{Cause, Change, EventRef};
use super::changes::notify_change;
use super::group_incidents;
use super::members::Memberships;
use super::streams;
use super::thing_incidents::{FlapStates, LiveIncidents, ThingIncidents, TrackedIncident};
use crate::engine::changeset::Changeset;
use crate::engine::evaluation::{Matches, Scope};
use crate::engine::incident::{Incident, Latest, Observation, Phase, after_edit};
use crate::engine::snapshot::StoredEvent;
use crate::engine::update::{EventText, Recheck, StoredThing, ThingId};
use crate::model::Id;

/// The incidents of the things that this batch has touched.
#[derive(Default)]
pub(super) struct Incidents<'a> {
    /// By thing, and by whether they come from a stream. The two sorts don't affect each other.
    /// The order of arrival leaves new incidents sorted by ID.
    live: IndexMap<(ThingId<'a>, bool), LiveIncidents<'a>, RandomState>,
    flap_states: FlapStates<'a>,
    memberships: Memberships<'a>,
}

impl<'a> Incidents<'a> {
    pub fn apply(&mut self, batch: &mut Batch<'a>, change: &Change<'a>) {
        let is_stream = matches!(
            change.cause,
            Cause::Stream | Cause::GoneEvent | Cause::KeyExpired
        );
        let key = (change.thing, is_stream);
        let (is_tracked, mut live) = match self.live.get_mut(&key) {
            Some(live) => (true, std::mem::take(live)),
            None if change.cause == Cause::GoneEvent => (false, LiveIncidents::new()),
            None => (false, stored_incidents(batch, key)),
        };
        let had_incidents = !live.is_empty();
        if change.cause != Cause::KeyExpired {
            self.decide(batch, change, &mut live);
        }
        if matches!(change.cause, Cause::GoneEvent | Cause::KeyExpired) {
            // Closing a stream's incident lets its key notify again.
            for mut incident in std::mem::take(&mut live).into_values() {
                incident.record.state.phase = Phase::Closed;
                batch.changeset.incidents.push(incident.record);
            }
        }
        if is_tracked || had_incidents || !live.is_empty() {
            self.live.insert(key, live);
        }
    }

    pub fn add_due_groups(&mut self, batch: &mut Batch<'a>, due: &'a StoredThing) {
        group_incidents::add_due_groups(batch, &mut self.memberships, due);
    }

    pub fn decide_groups(&mut self, batch: &mut Batch<'a>, may_be_partial: bool) {
        group_incidents::decide_groups(
            batch,
            &mut self.flap_states,
            &mut self.memberships,
            may_be_partial,
        );
    }

    pub fn finish(self, changeset: &mut Changeset<'a>) {
        self.memberships.finish(&mut changeset.groups);
        changeset.incidents.reserve(self.live.len());
        let live = self.live.into_values().flat_map(BTreeMap::into_values);
        let changed = live.filter(|incident| incident.stored != Some(&incident.record));
        (changeset.incidents).extend(changed.map(|incident| incident.record));
        let discarded = (changeset.incidents).extract_if(.., |one| one.state.ended_within_hold());
        changeset.discarded_incidents = discarded.map(|incident| incident.id).collect();
        changeset.incidents.sort_unstable_by_key(|one| one.id);
        changeset.flap_states = self.flap_states.into_changed();
    }

    /// Returns `None` where it stops early, for a missing input or an unreadable event.
    fn decide(
        &mut self,
        batch: &mut Batch<'a>,
        change: &Change<'a>,
        live: &mut LiveIncidents<'a>,
    ) -> Option<()> {
        let event = match &change.event {
            Some(event) => batch.inputs.text(event)?,
            None => batch.inputs.text(&kept_event(live)?)?,
        };
        let min_version = match change.cause {
            // A catch-up pass that has begun will not come to this event.
            Cause::Stream if change.stream.is_current => batch.inputs.catch_up_target(),
            Cause::Stream | Cause::GoneEvent => Id::default(),
            // A catch-up pass or another batch may have applied newer subscriptions to this thing.
            // An older result would undo that.
            _ => (live.values().map(|incident| incident.record.state.version))
                .fold(batch.inputs.catch_up_target(), Id::max),
        };
        let matches = match change.cause {
            Cause::Gone | Cause::KeyExpired | Cause::Recheck(Recheck::Timer) => None,
            Cause::Recheck(Recheck::CatchUp(target)) => Some((Scope::CatchingUp, target)),
            Cause::Stream if let Some(target) = change.stream.catch_up => {
                Some((Scope::CatchingUp, target))
            }
            Cause::Recheck(Recheck::Clock) => Some((Scope::TimeDependent, min_version)),
            Cause::State | Cause::Stream | Cause::GoneEvent => Some((Scope::All, min_version)),
        };
        let matches = match matches {
            Some((scope, version)) => {
                let matches = batch.inputs.matches(change.thing, &event, scope, version)?;
                Some((scope, matches))
            }
            None => None,
        };
        let follow_ups = match (change.cause, matches) {
            (Cause::Stream, Some((Scope::All, matches)))
                if change.reporters.unchanged_leader.is_none() =>
            {
                self.audience(batch, change, matches)
            }
            _ => BTreeMap::new(),
        };

        let mut thing = ThingIncidents {
            origin: change.origin,
            lost_columns: &change.lost_columns,
            reporters: Some(&change.reporters),
            ..ThingIncidents::new(batch, &mut self.flap_states, live, change.thing, event)
        };
        if !matches!(change.cause, Cause::Stream | Cause::GoneEvent) {
            apply_edits(&mut thing, change, matches, min_version)?;
        }
        let no_matches = Matches::default();
        let matches = matches.map_or(&no_matches, |(_, matches)| thing.use_matches(matches));
        if matches.is_unreadable {
            return None;
        }
        // An update or a cancellation reaches everyone who was notified of the original.
        for (subscription, channels) in follow_ups {
            thing.begin(subscription, Vec::from_iter(channels));
            thing.observe(subscription, Observation::FollowUp);
        }
        thing.previous.clone_from(&change.previous);
        apply_change(&mut thing, change, matches);
        self.memberships.apply(&mut thing, change, matches);
        notify_change(&mut thing, change, matches)
    }

    /// By subscription, the channels that were notified of the events that this one follows.
    fn audience(
        &self,
        batch: &mut Batch<'a>,
        change: &Change,
        matches: &Matches,
    ) -> BTreeMap<Id, BTreeSet<Id>> {
        let mut audience: BTreeMap<Id, BTreeSet<Id>> = BTreeMap::new();
        let written = matches.follows.iter().map(String::as_str);
        for key in written.chain(change.stream.follows.iter().copied()) {
            let thing = (change.thing.0, key);
            let in_batch = self.live.get(&(thing, true)).into_iter().flatten();
            let in_batch = in_batch.map(|(_, incident)| &incident.record);
            for incident in batch.inputs.incidents(thing).iter().chain(in_batch) {
                let channels = audience.entry(incident.subscription).or_default();
                channels.extend(&incident.state.channels);
            }
        }
        audience.retain(|_, channels| !channels.is_empty());
        audience
    }
}

fn stored_incidents<'a>(
    batch: &mut Batch<'a>,
    (thing, is_stream): (ThingId, bool),
) -> LiveIncidents<'a> {
    let stored = batch.inputs.incidents(thing).iter();
    stored
        .filter(|record| {
            !record.state.is_group && (record.state.phase == Phase::Notified) == is_stream
        })
        .map(|record| (record.subscription, TrackedIncident::stored(record)))
        .collect()
}

/// The last event that incidents have kept of a thing that is gone.
fn kept_event<'a>(live: &LiveIncidents) -> Option<EventRef<'a>> {
    let copies = live.values().map(|incident| incident.record.event);
    Some(EventRef::Stored(StoredEvent::Copy(
        copies.max()?.unwrap_or_default(),
    )))
}

/// Checks the incidents whose subscriptions were edited against the thing's event from before the
/// change. Otherwise an edit that is closely followed by an event would look like a recovery.
fn apply_edits<'a>(
    thing: &mut ThingIncidents<'_, 'a>,
    change: &Change<'a>,
    new_matches: Option<(Scope, &Matches)>,
    min_version: Id,
) -> Option<()> {
    let (event_type, _) = thing.id;
    let edited = thing.edited_subscriptions();
    if edited.is_empty() {
        return Some(());
    }
    let inputs = &mut thing.batch.inputs;
    let before: EventText = match (change.cause, &change.previous) {
        (Cause::State, Some(previous)) => inputs.text(previous)?,
        (Cause::State, None) => inputs.text(&kept_event(thing.live)?)?,
        _ => thing.event.clone(),
    };
    let matches = inputs.matches(change.thing, &before, Scope::All, min_version);
    // The two events must be matched against the same version of the subscriptions. A catch-up
    // pass needs no such care, since it only ever opens incidents.
    if let Some((scope @ (Scope::All | Scope::TimeDependent), new)) = new_matches
        && matches.is_none_or(|matches| matches.version != new.version)
    {
        inputs.match_again(event_type, &before, Scope::All);
        inputs.match_again(event_type, &thing.event, scope);
        return None;
    }
    let matches = thing.use_matches(matches?);
    let event = std::mem::replace(&mut thing.event, before);
    let origin = thing.origin.take();
    thing.is_edit = true;
    for subscription in edited {
        let observation = thing.state_observation(subscription, matches);
        let observation = match thing.rule(subscription) {
            Some(rule) if !change.reporters.include_one_of(rule) => Observation::Withdrawn,
            Some(rule) => after_edit(&thing.live[&subscription].record.state, rule, observation),
            None => Observation::Withdrawn,
        };
        thing.observe(subscription, observation);
    }
    (thing.event, thing.event_copy, thing.origin) = (event, None, origin);
    thing.is_edit = false;
    Some(())
}

fn apply_change<'a>(thing: &mut ThingIncidents<'_, 'a>, change: &Change<'a>, matches: &Matches) {
    let (cause, mut matched) = (change.cause, matches.matched.clone());
    // Without a column that it reads, a subscription's result means nothing either way.
    matched.retain(|id| !thing.reads_lost_column(*id) && streams::concerns(thing, change, *id));
    if let Cause::Recheck(Recheck::CatchUp(target)) = cause {
        // A subscription that was edited again is left to the next pass.
        matched.retain(|id| thing.rule(*id).is_some_and(|rule| rule.version <= target));
    }
    for subscription in &matched {
        thing.begin(*subscription, Vec::new());
    }
    let now = thing.batch.now;
    for subscription in Vec::from_iter(thing.live.keys().copied()) {
        let is_matched = matched.binary_search(&subscription).is_ok();
        let Incident { due_at, latest, .. } = thing.live[&subscription].record.state;
        let observation = match cause {
            // The incident must not take an event that lacks the column for its last match.
            Cause::State if latest == Latest::Matching && thing.reads_lost_column(subscription) => {
                Observation::Inconclusive
            }
            Cause::State => thing.state_observation(subscription, matches),
            Cause::Stream | Cause::GoneEvent if is_matched => Observation::StreamEvent,
            Cause::Gone => Observation::Gone,
            Cause::Recheck(Recheck::CatchUp(_)) if is_matched => Observation::Matches,
            Cause::Recheck(Recheck::Clock)
                if thing
                    .rule(subscription)
                    .is_some_and(|rule| rule.time_dependent) =>
            {
                thing.state_observation(subscription, matches)
            }
            Cause::Recheck(Recheck::Timer) if due_at.is_some_and(|due| due <= now) => {
                Observation::TimePassed
            }
            _ => continue,
        };
        let observation = match observation {
            Observation::Recovered => thing.check_recovery(subscription),
            other => other,
        };
        thing.observe(subscription, observation);
    }
}

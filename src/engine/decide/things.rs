//! The first step: what an update does to a thing's replicas, and whether subscribers can see it.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::batch::Batch;
use super::change::{Cause, Change, EventRef, Reporters, StreamChange};
use crate::engine::changeset::Changeset;
use crate::engine::history::HistoryEntry;
use crate::engine::replica::{Candidate, MAX_OUTDATED_POLLS, Replica, elect_leader};
use crate::engine::snapshot::StoredEvent;
use crate::engine::source::SourceRecord;
use crate::engine::update::{
    Digest, EventText, IngestOptions, Recheck, StoredThing, ThingId, ThingUpdate, UpdateKind,
};
use crate::model::columns::LostColumn;
use crate::model::{Mode, Span};

/// The replicas of the things that this batch has touched. Sources in state mode and streams
/// don't stand in for each other, so the mode is part of the key.
pub(super) struct ChangedThings<'a>(IndexMap<(ThingId<'a>, Mode), Replicas<'a>, RandomState>);

type Replicas<'a> = SmallVec<[TrackedReplica<'a>; 1]>;

struct TrackedReplica<'a> {
    replica: Replica,
    source: &'a SourceRecord,
    /// `None` if this batch has created the replica.
    stored: Option<&'a Replica>,
    /// Set if this batch has given the replica another event.
    new_event: Option<EventText<'a>>,
}

impl<'a> TrackedReplica<'a> {
    fn lost_columns(&self, batch: &Batch) -> Vec<LostColumn> {
        batch.source(self.source).lost_columns()
    }

    fn event(&self) -> EventRef<'a> {
        match &self.new_event {
            Some(text) => EventRef::Text(text.clone()),
            None => EventRef::Stored(StoredEvent::Replica(self.replica.id)),
        }
    }
}

/// What an update did to the replica of its own source.
enum ReplicaChange<'a> {
    Unchanged,
    NewEvent,
    /// With the replica's last event.
    Removed(EventRef<'a>),
}

impl<'a> ChangedThings<'a> {
    pub fn with_capacity(things: usize) -> Self {
        Self(IndexMap::with_capacity_and_hasher(
            things,
            RandomState::default(),
        ))
    }

    pub fn apply(
        &mut self,
        batch: &mut Batch<'a>,
        source: &'a SourceRecord,
        options: &IngestOptions,
        update: &ThingUpdate<'a>,
    ) -> Option<Change<'a>> {
        let thing = (&*source.event_type, update.key);
        let replicas = self.replicas(batch, thing, source.mode)?;
        let previous = current(replicas).map(TrackedReplica::event);
        let (facts, count_before) = (update.stream_facts(), replicas.len());
        let is_own = |one: &&TrackedReplica| one.source.id == source.id;
        let edited_from = (facts.filter(|facts| facts.is_entry))
            .and_then(|_| replicas.iter().find(is_own))
            .map(TrackedReplica::event);
        let before = current(replicas).map(|one| (one.source, one.replica.digest));
        let outcome = update_own_replica(batch, replicas, source, options, update);

        let has_new_event = matches!(outcome, ReplicaChange::NewEvent);
        let leader = elect_leader(replicas.iter().map(|one| {
            let state = batch.source(one.source);
            let is_current = one.replica.leads || one.replica.is_current(state.health.since);
            Candidate {
                rank: state.precedence(),
                healthy: state.is_healthy() && is_current,
                leads: one.replica.leads,
                fresh: has_new_event && state.id == source.id,
            }
        }));
        let leader_led_before = leader.is_some_and(|leader| replicas[leader].replica.leads);
        for (position, one) in replicas.iter_mut().enumerate() {
            one.replica.leads = leader == Some(position);
        }

        let leader = leader.map(|position| &replicas[position]);
        let is_new = has_new_event && leader.is_some_and(|one| one.source.id == source.id);
        let lost_columns = leader
            .map(|one| one.lost_columns(batch))
            .unwrap_or_default();
        let is_rechecked =
            options.rechecks_unchanged && matches!(update.kind, UpdateKind::Event { .. });
        let is_current = facts.is_some_and(|facts| facts.is_current(batch.now));
        let supersedes = facts.is_some_and(|facts| !facts.supersedes.is_empty());
        let mut reporters = reporters(replicas);
        let (cause, event) = match (source.mode, leader, outcome) {
            (Mode::State, Some(leader), _) if is_new || is_rechecked || !leader_led_before => {
                (Cause::State, leader.event())
            }
            (Mode::State, _, ReplicaChange::Removed(last)) if replicas.is_empty() => {
                (Cause::Gone, last)
            }
            (Mode::State, Some(leader), _) if replicas.len() != count_before => {
                reporters.unchanged_leader = Some(&leader.source.name);
                (Cause::State, leader.event())
            }
            (Mode::Stream, Some(leader), ReplicaChange::NewEvent)
                if !options.is_baseline || is_current || supersedes =>
            {
                reporters = Reporters {
                    names: [source.name.as_str()].into_iter().collect(),
                    unchanged_leader: (!is_new).then_some(&leader.source.name),
                };
                (Cause::Stream, replicas.iter().find(is_own)?.event())
            }
            (Mode::Stream, _, ReplicaChange::Removed(last)) if replicas.is_empty() => {
                return Some(Change::new(thing, Cause::KeyExpired, last));
            }
            _ => return None,
        };
        let after = leader.map(|one| (one.source, one.replica.digest));
        add_history(batch, thing, [before, after], &event);
        if reporters.unchanged_leader.is_none() {
            *batch.changeset.change_counts.entry(source.id).or_default() += 1;
        }
        let time = match update.kind {
            UpdateKind::Event { time, .. } => time,
            _ => None,
        };
        Some(Change {
            previous,
            previous_digest: before.map(|(_, digest)| digest),
            lost_columns,
            reporters,
            stream: StreamChange {
                is_stale: !is_current
                    && (options.is_baseline || facts.is_some_and(|facts| !facts.is_news)),
                edited_from: edited_from.filter(|_| !options.is_baseline),
                is_current,
                ..StreamChange::default()
            },
            origin: is_new.then(|| time.or(options.began).unwrap_or(batch.now)),
            ..Change::new(thing, cause, event)
        })
    }

    /// The change for checking a stored thing again, unless the thing has changed since it was
    /// read. The update that changed it was matched against the same subscriptions, and has fired
    /// the timers that were due.
    pub fn recheck(
        &mut self,
        batch: &mut Batch<'a>,
        stored: &'a StoredThing,
        reason: Recheck,
    ) -> Option<Change<'a>> {
        let thing = (&*stored.event_type, &*stored.key);
        let replicas = self.replicas(batch, thing, Mode::State)?;
        let (leader, event) = (current(replicas), stored.event.as_ref());
        (leader.map(|one| one.replica.digest) == event.map(|event| event.digest)).then(|| Change {
            thing,
            cause: Cause::Recheck(reason),
            event: event.map(|event| event.borrowed().into()),
            reporters: reporters(replicas),
            stream: StreamChange::default(),
            previous: None,
            previous_digest: None,
            origin: None,
            lost_columns: leader
                .map(|one| one.lost_columns(batch))
                .unwrap_or_default(),
        })
    }

    /// The change that brings a stream's current event to the subscriptions that are catching up.
    pub fn recheck_stream(
        &mut self,
        batch: &mut Batch<'a>,
        stored: &'a StoredThing,
        reason: Recheck,
    ) -> Option<Change<'a>> {
        let (Recheck::CatchUp(target), Some(event)) = (reason, &stored.event) else {
            return None;
        };
        let thing = (&*stored.event_type, &*stored.key);
        let replicas = self.replicas(batch, thing, Mode::Stream)?;
        (current(replicas)?.replica.digest == event.digest).then(|| Change {
            reporters: reporters(replicas),
            stream: StreamChange {
                catch_up: Some(target),
                ..StreamChange::default()
            },
            ..Change::new(thing, Cause::Stream, event.borrowed())
        })
    }

    pub fn stream_event(
        &mut self,
        batch: &mut Batch<'a>,
        thing: ThingId<'a>,
    ) -> Option<EventRef<'a>> {
        current(self.replicas(batch, thing, Mode::Stream)?).map(TrackedReplica::event)
    }

    /// Whether the update's event is the one that its source now has, and was not dropped as outdated.
    pub fn has_accepted(&self, source: &'a SourceRecord, update: &ThingUpdate<'a>) -> bool {
        let replicas = self
            .0
            .get(&((&*source.event_type, update.key), source.mode));
        let own = replicas
            .into_iter()
            .flatten()
            .find(|one| one.source.id == source.id);
        matches!((&update.kind, own), (UpdateKind::Event { text, .. }, Some(own)) if own.replica.digest == text.digest)
    }

    pub fn finish(self, changeset: &mut Changeset<'a>) {
        changeset.written_replicas.reserve(self.0.len());
        for one in self.0.into_values().flatten() {
            if one.source.indexed_by_key {
                changeset.indexed_sources.insert(one.source.id);
            }
            match one.new_event {
                Some(event) => changeset.written_replicas.push((one.replica, event.xml)),
                None if one.stored != Some(&one.replica) => {
                    changeset.touched_replicas.push(one.replica)
                }
                None => {}
            }
        }
        // The database writes rows fastest in the order of their IDs.
        (changeset.written_replicas).sort_unstable_by_key(|(replica, _)| replica.id);
        (changeset.touched_replicas).sort_unstable_by_key(|replica| replica.id);
    }

    fn replicas(
        &mut self,
        batch: &mut Batch<'a>,
        thing: ThingId<'a>,
        mode: Mode,
    ) -> Option<&mut Replicas<'a>> {
        let stored = batch.inputs.replicas(thing)?;
        let track = |replica: &'a Replica| {
            let source = batch.inputs.source(thing.0, replica.source)?;
            (source.mode == mode).then(|| TrackedReplica {
                replica: replica.clone(),
                source,
                stored: Some(replica),
                new_event: None,
            })
        };
        let entry = self.0.entry((thing, mode));
        Some(entry.or_insert_with(|| stored.iter().filter_map(track).collect()))
    }
}

fn reporters<'a>(replicas: &[TrackedReplica<'a>]) -> Reporters<'a> {
    Reporters {
        names: replicas
            .iter()
            .map(|one| one.source.name.as_str())
            .collect(),
        unchanged_leader: None,
    }
}

/// Records a thing's new event, or its end, if its source keeps history. The pair has the leading
/// source and the event's digest before the change and after it.
fn add_history<'a>(
    batch: &mut Batch<'a>,
    thing: ThingId<'a>,
    [before, after]: [Option<(&SourceRecord, Digest)>; 2],
    event: &EventRef<'a>,
) {
    let [before, after] = [before, after].map(|one| {
        let kept = one.filter(|(source, _)| source.history.is_some());
        kept.map(|(source, digest)| (source.id, digest))
    });
    let entry = match (before, after) {
        _ if before == after => None,
        (_, Some((source, _))) => batch.inputs.text(event).map(|text| (source, text.xml)),
        (before, None) => before.map(|(source, _)| (source, "".into())),
    };
    if let Some((source, xml)) = entry {
        let id = batch.ids.take();
        (batch.changeset.history).push(HistoryEntry {
            id,
            source,
            thing,
            xml,
        });
    }
}

/// The leading replica or, where none leads, the oldest.
fn current<'t, 'a>(replicas: &'t [TrackedReplica<'a>]) -> Option<&'t TrackedReplica<'a>> {
    (replicas.iter()).min_by_key(|one| (!one.replica.leads, one.replica.id))
}

fn update_own_replica<'a>(
    batch: &mut Batch<'a>,
    replicas: &mut Replicas<'a>,
    source: &'a SourceRecord,
    options: &IngestOptions,
    update: &ThingUpdate<'a>,
) -> ReplicaChange<'a> {
    let now = batch.now;
    let Some(position) = replicas.iter().position(|one| one.source.id == source.id) else {
        let UpdateKind::Event { text, time, .. } = &update.kind else {
            return ReplicaChange::Unchanged;
        };
        replicas.push(TrackedReplica {
            replica: Replica {
                id: batch.ids.take(),
                source: source.id,
                key: update.key.into(),
                leads: false,
                digest: text.digest,
                time: *time,
                seen_at: now,
                misses: 0,
                outdated_polls: 0,
            },
            source,
            stored: None,
            new_event: Some(text.clone()),
        });
        return ReplicaChange::NewEvent;
    };
    let replica = &mut replicas[position].replica;
    // A source that is back from an outage retakes the lead only of things that it has reported
    // since, so their `seen_at` must be exact.
    let awaits_lead = !replica.leads && replica.seen_at < batch.source(source).health.since;
    let resolution = match awaits_lead {
        true => Span::ZERO,
        false => options.last_seen_resolution,
    };
    match &update.kind {
        UpdateKind::Event {
            text,
            time,
            time_is_assumed,
            ..
        } => {
            // An unchanged event keeps its first assumed time. If that moved forward with every
            // poll, a change that arrives with a delay would be dropped as outdated.
            let is_repeated = *time_is_assumed && text.digest == replica.digest;
            let time = if is_repeated { replica.time } else { *time };
            let is_older = replica.is_newer_than(time) && !options.accepts_older;
            if is_older && replica.outdated_polls < MAX_OUTDATED_POLLS {
                replica.outdated_polls += i64::from(options.follows_clock_changes);
                replica.mark_seen(resolution, now);
                let count = batch.changeset.outdated_counts.entry(source.id);
                *count.or_default() += usize::from(text.digest != replica.digest);
            } else if replica.update(text.digest, time, resolution, now) {
                replicas[position].new_event = Some(text.clone());
                return ReplicaChange::NewEvent;
            }
        }
        UpdateKind::Rejected => replica.mark_seen(resolution, now),
        UpdateKind::Missed if replica.misses + 1 < options.gone_after => replica.mark_missed(now),
        UpdateKind::Expired(before) if replica.seen_at >= *before => {}
        UpdateKind::Missed | UpdateKind::Expired(_) | UpdateKind::Removed => {
            let removed = replicas.remove(position);
            batch.changeset.removed_replicas.push(removed.replica.id);
            return ReplicaChange::Removed(removed.event());
        }
        UpdateKind::Failover => {}
    }
    ReplicaChange::Unchanged
}

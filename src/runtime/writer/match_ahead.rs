//! Matching a batch's events before the write lock is taken.
//!
//! This only predicts what the engine will ask for. If the prediction is wrong, because another
//! batch commits in between, the engine reports what is missing and the batch takes another round.

use std::time::Duration;

use foldhash::HashMap;

use super::handle::Writer;
use super::past_ahead::evaluate_past;
use crate::engine::evaluation::{MatchRequest, Scope};
use crate::engine::{Digest, Evaluations, EventText, Recheck, Update, UpdateKind};
use crate::runtime::evaluator::{BatchLimit, Evaluator};
use crate::runtime::shared_filters::Pending;
use crate::store::Result;

pub(in crate::runtime) const UPDATES_PER_BATCH: usize = 1000;
/// A batch loads an incident and a rule for each match, so their number bounds its memory. The time
/// bounds how long its first events wait for its last.
const BATCH_LIMIT: BatchLimit = BatchLimit {
    matches: 20_000,
    time: Duration::from_millis(100),
};

/// In a batch of at least `MIN_EVENTS_TO_SAMPLE`, this many events are first compared with the stored ones.
const SAMPLE_SIZE: usize = 16;
const MIN_EVENTS_TO_SAMPLE: usize = 200;

#[derive(Default)]
pub(in crate::runtime) struct MatchedAhead {
    pub(super) evaluations: Evaluations,
    /// For each update that is covered: whether it is expected to concern incidents.
    pub(super) concerns_incidents: Vec<bool>,
}

impl MatchedAhead {
    /// Whether the subscriptions that are catching up are known to have no interest in the event.
    pub fn is_unmatched(&self, event: &EventText) -> bool {
        let found = (self.evaluations.matches).get(&(event.digest, Scope::CatchingUp));
        found.is_some_and(|found| {
            [&found.matched, &found.over_budget, &found.grouped]
                .iter()
                .all(|ids| ids.is_empty())
                && found.state_candidates.is_empty()
        })
    }

    /// For when so many of the rechecks that it covers have been left out.
    pub fn leave_out(&mut self, rechecks: usize) {
        let left = self.concerns_incidents.len().saturating_sub(rechecks);
        self.concerns_incidents.truncate(left);
    }
}

/// Matches the changed events among the first updates. `evaluator` is normally the writer's own.
pub(in crate::runtime) async fn match_ahead(
    writer: &Writer,
    evaluator: &Evaluator,
    updates: &[Update<'_>],
) -> Result<MatchedAhead> {
    let mut ahead = MatchedAhead::default();
    let updates = first_updates(updates, UPDATES_PER_BATCH);
    if updates.iter().all(|one| matches!(one, Update::Source(..))) {
        ahead.concerns_incidents.resize(updates.len(), false);
        return Ok(ahead);
    }
    let mut digests = stored_digests(writer, updates).await?;
    let (mut requests, mut positions) = (Vec::with_capacity(updates.len()), Vec::new());
    for (position, update) in updates.iter().enumerate() {
        let to_match = match *update {
            Update::Thing(options, thing) if !options.is_baseline => match &thing.kind {
                UpdateKind::Event {
                    text,
                    payload_nodes,
                    ..
                } => {
                    let is_changed = digests.insert(thing.key, text.digest) != Some(text.digest);
                    is_changed.then_some((&options.event_type, text, *payload_nodes, Scope::All))
                }
                _ => None,
            },
            Update::Recheck(thing, reason) => {
                let scope = match reason {
                    Recheck::CatchUp(_) => Some(Scope::CatchingUp),
                    Recheck::Clock => Some(Scope::TimeDependent),
                    Recheck::Timer => None,
                };
                let event = thing.event.as_ref().zip(scope);
                event.map(|(event, scope)| (&thing.event_type, event, None, scope))
            }
            _ => None,
        };
        let is_recheck = matches!(update, Update::Recheck(..));
        (ahead.concerns_incidents).push(is_recheck || to_match.is_some());
        if let Some((event_type, event, payload_nodes, scope)) = to_match {
            positions.push(position);
            requests.push(MatchRequest {
                event_type: event_type.into(),
                event: event.to_static(),
                payload_nodes: payload_nodes.cloned(),
                scope,
            });
        }
    }
    let (evaluations, idle) = (&mut ahead.evaluations, writer.store.batch_queue().idle());
    let matching = evaluator.match_events(requests, BATCH_LIMIT, writer.now(), idle, evaluations);
    let (events, matches) = matching.await?;
    writer.metrics.count_matching(events, matches);
    if let Some(first_unmatched) = positions.get(events) {
        ahead.concerns_incidents.truncate(*first_unmatched);
    }
    let matched = &updates[..ahead.concerns_incidents.len()];
    evaluate_past(writer, evaluator, matched, &mut ahead.evaluations).await?;
    Ok(ahead)
}

/// The first `max` updates of things. Updates of a source don't count, so that a checkpoint stays
/// in the batch of the last event before it.
pub(super) fn first_updates<'u, 'a>(updates: &'u [Update<'a>], max: usize) -> &'u [Update<'a>] {
    let mut of_things = (0..updates.len()).filter(|at| !matches!(updates[*at], Update::Source(..)));
    &updates[..of_things.nth(max).unwrap_or(updates.len())]
}

/// The digests that are stored for the events among the updates, which are all of one source.
///
/// Reading a digest that is not cached costs about as much as matching an event. So if a sample of
/// those events have all changed, the others are taken to have changed too.
async fn stored_digests<'a>(
    writer: &Writer,
    updates: &[Update<'a>],
) -> Result<HashMap<&'a str, Digest>> {
    let mut db = writer.refresh_filters(Pending::Skip).await?;
    let (mut source, mut events) = (None, Vec::new());
    for update in updates {
        if let Update::Thing(options, thing) = update
            && let UpdateKind::Event { text, .. } = &thing.kind
            && !options.is_baseline
        {
            source = Some(options.source);
            events.push((thing.key, text.digest));
        }
    }
    let Some(source) = source else {
        return Ok(HashMap::default());
    };
    let mut digests = writer.store.take_cached_digests(source, &mut events);
    if events.len() >= MIN_EVENTS_TO_SAMPLE {
        let sample = HashMap::from_iter(events.iter().step_by(events.len() / SAMPLE_SIZE).copied());
        let stored = db
            .digests_by_key(source, &Vec::from_iter(sample.keys().copied()))
            .await?;
        if stored
            .iter()
            .all(|(key, digest)| sample.get(key.as_str()) != Some(digest))
        {
            return Ok(digests);
        }
    }
    let mut keys = Vec::from_iter(events.iter().map(|(key, _)| *key));
    keys.sort_unstable();
    keys.dedup();
    let stored = db.digests_by_key(source, &keys).await?.into_iter();
    let with_key = |(key, digest): (String, Digest)| {
        Some((keys[keys.binary_search(&key.as_str()).ok()?], digest))
    };
    digests.extend(stored.filter_map(with_key));
    Ok(digests)
}

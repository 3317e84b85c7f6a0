//! Subscriptions that use `previous()`. Each change that matches one is an incident that closes at
//! once, so they have no incidents to update, and nothing to catch up with.

use super::change::{Cause, Change};
use super::thing_incidents::ThingIncidents;
use crate::engine::evaluation::Matches;
use crate::engine::incident::{Observation, Phase};

/// Returns `None` where it stops early, for a missing input.
pub(super) fn notify_change<'a>(
    thing: &mut ThingIncidents<'_, 'a>,
    change: &Change<'a>,
    matches: &Matches,
) -> Option<()> {
    let is_new_event = matches!(
        change.cause,
        Cause::State | Cause::Stream | Cause::GoneEvent
    ) && change.previous_digest != Some(thing.event.digest)
        && change.reporters.unchanged_leader.is_none()
        && change.stream.catch_up.is_none()
        && (!change.stream.is_stale || change.stream.edited_from.is_some());
    if matches.change_candidates.is_empty() || !is_new_event {
        return Some(());
    }
    let found = (thing.batch.inputs).change_matches(change, &thing.event, matches)?;
    let previous = found.previous.as_ref().map(|text| text.borrowed().into());
    let previous = std::mem::replace(&mut thing.previous, previous);
    let lasting = std::mem::take(thing.live);
    for &subscription in &thing.use_matches(&found.matches).matched {
        if !thing.reads_lost_column(subscription) && !thing.is_out_of_reach(subscription) {
            thing.begin(subscription, Vec::new());
            thing.observe(subscription, Observation::StreamEvent);
        }
    }
    thing.previous = previous;
    for mut incident in std::mem::replace(thing.live, lasting).into_values() {
        incident.record.state.phase = Phase::Closed;
        thing.batch.changeset.incidents.push(incident.record);
    }
    Some(())
}

//! What a group's counts mean to its incident. This is decided once, at the end of a batch.

use super::batch::Batch;
use super::members::Memberships;
use super::thing_incidents::{FlapStates, LiveIncidents, ThingIncidents, TrackedIncident};
use crate::engine::group::{GroupRecord, Quorum};
use crate::engine::incident::{Incident, Latest, Observation, after_edit};
use crate::engine::rule::Rule;
use crate::engine::update::{StoredThing, ThingId};
use crate::model::{Span, Time};

/// How long the groups of a large batch wait for the rest of its view. A share of only the things
/// that have been stored so far could open an incident that the whole view does not.
const SETTLING_TIME: Span = Span::seconds(2);
/// How often the timer of an incident is put off while its subscription catches up.
const CATCH_UP_WAIT: Span = Span::seconds(1);

/// Marks the groups with this name for a decision, if they or their incidents are due.
pub(super) fn add_due_groups<'a>(
    batch: &mut Batch<'a>,
    memberships: &mut Memberships<'a>,
    due: &'a StoredThing,
) {
    let (name, now) = ((&*due.event_type, &*due.key), batch.now);
    let is_due = |at: Option<Time>| at.is_some_and(|at| at <= now);
    for incident in batch.inputs.incidents(name) {
        if incident.state.is_group && is_due(incident.state.due_at) {
            memberships.group(batch, name, incident.subscription);
        }
    }
    // A group's own timer comes without an event.
    if due.event.is_none() {
        for group in batch.inputs.groups(name) {
            if is_due(group.due_at) {
                memberships.group(batch, name, group.id.subscription);
            }
        }
    }
}

/// Decides the groups that the batch has touched. `may_be_partial` says that it may hold only a
/// part of a view.
pub(super) fn decide_groups<'a>(
    batch: &mut Batch<'a>,
    flap_states: &mut FlapStates<'a>,
    memberships: &mut Memberships<'a>,
    may_be_partial: bool,
) {
    for ((name, _), mut group) in std::mem::take(&mut memberships.groups) {
        if may_be_partial {
            group.due_at.get_or_insert(batch.now + SETTLING_TIME);
            batch.changeset.groups.groups.push(group);
        } else {
            group.due_at = None;
            decide_group(batch, flap_states, memberships, name, group);
        }
    }
}

/// Returns `None` where it stops early, for a missing input.
fn decide_group<'a>(
    batch: &mut Batch<'a>,
    flap_states: &mut FlapStates<'a>,
    memberships: &Memberships<'a>,
    name: ThingId<'a>,
    mut group: GroupRecord,
) -> Option<()> {
    let (subscription, now) = (group.id.subscription, batch.now);
    let mut stored = batch.inputs.incidents(name).iter();
    let stored = stored.find(|one| one.state.is_group && one.subscription == subscription);
    let rule = batch.inputs.rule(subscription, name.0);
    let rule = rule.and_then(|rule| Some((rule, rule.group.as_ref()?.at_least)));
    let incident = stored.map(|record| &record.state);
    let observation = match rule {
        // Until the subscription has all its members, its counts mean nothing.
        Some((rule, _)) if rule.version > batch.inputs.caught_up_version() => {
            let due = stored.filter(|one| one.state.due_at.is_some_and(|due| due <= now));
            if let Some(mut record) = due.cloned() {
                record.state.due_at = Some(now + CATCH_UP_WAIT);
                batch.changeset.incidents.push(record);
            }
            batch.changeset.groups.groups.push(group);
            return Some(());
        }
        Some((rule, quorum)) => observe(&group, quorum, rule, incident),
        None => Observation::Withdrawn,
    };

    let mut live =
        LiveIncidents::from_iter(stored.map(|one| (subscription, TrackedIncident::stored(one))));
    let has_news = match (incident, rule) {
        (Some(incident), Some((rule, _))) => !is_unaffected(incident, rule, observation, now),
        _ => incident.is_some() || observation == Observation::Matches,
    };
    if has_news {
        let event = memberships.event(batch, &group)?;
        let mut thing = ThingIncidents::new(batch, flap_states, &mut live, name, event);
        thing.is_group = true;
        thing.is_edit = incident
            .zip(rule)
            .is_some_and(|(one, (rule, _))| one.version != rule.version);
        thing.begin(subscription, Vec::new());
        thing.observe(subscription, observation);
    }

    let (changes, has_incident) = (&mut batch.changeset.groups, !live.is_empty());
    group.blind_since = (group.ungrouped > group.total).then(|| group.blind_since.unwrap_or(now));
    if rule.is_none() || (group.total + group.ungrouped == 0 && !has_incident) {
        changes.removed.push(group.id);
    } else {
        if group.lost + group.gone > 0 && (observation == Observation::Matches || !has_incident) {
            (group.lost, group.gone) = (0, 0);
            changes.cleared.push(group.id.clone());
        }
        changes.groups.push(group);
    }
    let changed = live
        .into_values()
        .filter(|one| one.stored != Some(&one.record));
    batch
        .changeset
        .incidents
        .extend(changed.map(|one| one.record));
    Some(())
}

/// A group has recovered only if it would not match even with the members that went missing.
fn observe(
    group: &GroupRecord,
    quorum: Quorum,
    rule: &Rule,
    incident: Option<&Incident>,
) -> Observation {
    let doubtful = group.matching + group.lost + group.gone;
    let observation = match group.total {
        total if quorum.is_met(group.matching, total) => Observation::Matches,
        total if total == 0 || quorum.is_met(doubtful, total + group.gone) => Observation::Gone,
        _ => Observation::Recovered,
    };
    let is_edited = |one: &&Incident| {
        one.version < rule.expression_version
            || (one.version < rule.version && one.latest == Latest::Absent)
    };
    match incident.filter(is_edited) {
        Some(incident) => after_edit(incident, rule, observation),
        None => observation,
    }
}

/// Whether members have only come and gone in a group that goes on matching. Its event need not
/// be built then.
fn is_unaffected(incident: &Incident, rule: &Rule, observation: Observation, now: Time) -> bool {
    (incident.latest, observation) == (Latest::Matching, Observation::Matches)
        && incident.version == rule.version
        && incident.due_at.is_none_or(|due| due > now)
        && rule.levels.is_empty()
        && rule.watch.is_none()
}

//! One thing's incidents while one event is applied to them, and the notices that result.

use std::collections::BTreeMap;

use super::batch::Batch;
use super::change::{EventRef, Reporters};
use crate::engine::changeset::{FlapRecord, NewNotice, Pause};
use crate::engine::detail::WithdrawalReason;
use crate::engine::evaluation::{Matches, TOO_COSTLY};
use crate::engine::flap_state::FlapState;
use crate::engine::incident::{
    self, Incident, IncidentRecord, Latest, Observation, Phase, PlannedNotice, RuleContext,
};
use crate::engine::inhibition::InhibitionWait;
use crate::engine::reporting::ReportPace;
use crate::engine::rule::Rule;
use crate::engine::update::{EventText, ThingId};
use crate::model::columns::LostColumn;
use crate::model::{Id, NoticeKind, Receiver, Time};

/// A thing's incidents that are not closed, by subscription. They are boxed, because a map's
/// smallest node has room for eleven.
pub(super) type LiveIncidents<'a> = BTreeMap<Id, Box<TrackedIncident<'a>>>;

pub(super) struct TrackedIncident<'a> {
    pub record: IncidentRecord,
    /// `None` if this batch has begun the incident.
    pub stored: Option<&'a IncidentRecord>,
}

impl<'a> TrackedIncident<'a> {
    pub fn stored(record: &'a IncidentRecord) -> Box<Self> {
        Box::new(Self {
            record: record.clone(),
            stored: Some(record),
        })
    }
}

/// The flap states that this batch has changed, by thing and subscription.
#[derive(Default)]
pub(super) struct FlapStates<'a>(BTreeMap<(ThingId<'a>, Id), FlapRecord<'a>>);

impl<'a> FlapStates<'a> {
    pub fn into_changed(self) -> Vec<FlapRecord<'a>> {
        self.0.into_values().collect()
    }
}

pub(super) struct ThingIncidents<'b, 'a> {
    pub batch: &'b mut Batch<'a>,
    pub flap_states: &'b mut FlapStates<'a>,
    pub live: &'b mut LiveIncidents<'a>,
    pub id: ThingId<'a>,
    pub event: EventText<'a>,
    /// The ID of the event's copy, once an incident or a notice refers to it.
    pub event_copy: Option<Id>,
    pub origin: Option<Time>,
    /// The oldest version of the subscriptions among the matches in use.
    pub filter_version: Id,
    pub lost_columns: &'b [LostColumn],
    /// `None` for a group.
    pub reporters: Option<&'b Reporters<'a>>,
    /// For the next observation: the lost field's name, and the last event that had it.
    pub lost_value: Option<(&'a str, EventText<'a>)>,
    /// The thing's event before this one, if the change replaces one.
    pub previous: Option<EventRef<'a>>,
    /// The ID of the copy that has both events, once a notice about the change refers to it.
    pub change_copy: Option<Id>,
    /// The event is an aggregate of too few sites.
    pub is_incomplete: bool,
    /// The observations are about an edit of their subscriptions, and not about a new event.
    pub is_edit: bool,
    /// The "thing" is a group.
    pub is_group: bool,
}

impl<'b, 'a> ThingIncidents<'b, 'a> {
    pub fn new(
        batch: &'b mut Batch<'a>,
        flap_states: &'b mut FlapStates<'a>,
        live: &'b mut LiveIncidents<'a>,
        id: ThingId<'a>,
        event: EventText<'a>,
    ) -> Self {
        Self {
            batch,
            flap_states,
            live,
            id,
            event,
            event_copy: None,
            origin: None,
            filter_version: Id::LAST,
            lost_columns: &[],
            reporters: None,
            lost_value: None,
            previous: None,
            change_copy: None,
            is_incomplete: false,
            is_edit: false,
            is_group: false,
        }
    }

    pub fn rule(&mut self, subscription: Id) -> Option<&'a Rule> {
        let rule = self.batch.inputs.rule(subscription, self.id.0);
        rule.filter(|rule| self.is_readable(rule))
    }

    fn is_readable(&self, rule: &Rule) -> bool {
        let (event_type, key) = self.id;
        rule.access.may_read_event(event_type, key, &self.event.xml)
    }

    /// The subscriptions that have changed since their incidents were last checked.
    pub fn edited_subscriptions(&mut self) -> Vec<Id> {
        let mut is_edited = |subscription: Id, incident: &TrackedIncident| {
            let rule = self.batch.inputs.rule(subscription, self.id.0);
            rule.is_none_or(|rule| rule.version != incident.record.state.version)
        };
        let edited = self.live.iter().filter(|(id, one)| is_edited(**id, one));
        edited.map(|(id, _)| *id).collect()
    }

    /// Notes the matches' version, and pauses the subscriptions that ran out of steps.
    pub fn use_matches<'m>(&mut self, matches: &'m Matches) -> &'m Matches {
        self.filter_version = self.filter_version.min(matches.version);
        self.is_incomplete = matches.is_incomplete;
        for subscription in &matches.over_budget {
            if self.rule(*subscription).is_some() {
                let reason = format!("on events of type {} it {TOO_COSTLY}", self.id.0);
                let version = matches.version;
                self.pause(*subscription, Pause { version, reason });
            }
        }
        matches
    }

    /// Begins an incident, unless the subscription has one. `notified` are the channels that
    /// already know about the thing.
    pub fn begin(&mut self, subscription: Id, notified: Vec<Id>) {
        let rule = self.rule(subscription);
        let Some(rule) = rule.filter(|rule| rule.group.is_some() == self.is_group) else {
            return;
        };
        let changeset = &mut self.batch.changeset;
        if self.live.contains_key(&subscription) || changeset.pauses.contains_key(&subscription) {
            return;
        }
        if !rule.owner_is_admin {
            let of_owner = changeset.begun.entry(rule.owner).or_default();
            *of_owner.entry(subscription).or_default() += 1;
        }
        let record = IncidentRecord {
            id: self.batch.ids.take(),
            owner: rule.owner,
            subscription,
            event_type: self.id.0.to_owned(),
            key: self.id.1.to_owned(),
            event: None,
            state: Incident {
                channels: notified,
                ..Incident::begin(rule, self.batch.now)
            },
        };
        let stored = None;
        self.live
            .insert(subscription, Box::new(TrackedIncident { record, stored }));
    }

    /// Applies an observation to the subscription's incident, if it has one.
    pub fn observe(&mut self, subscription: Id, observation: Observation) {
        let lost_value = self.lost_value.take();
        // Pausing withdraws the subscription's incidents.
        if self.batch.changeset.pauses.contains_key(&subscription) {
            return;
        }
        let Some(mut incident) = self.live.remove(&subscription) else {
            return;
        };
        let record = &mut incident.record;
        match self.rule(subscription) {
            Some(rule) if observation != Observation::Withdrawn => {
                self.observe_with(rule, record, observation, lost_value)
            }
            _ if record.state.phase == Phase::Notified => {}
            _ => self.withdraw(record),
        }
        match incident.record.state.phase {
            Phase::Closed => self.batch.changeset.incidents.push(incident.record),
            _ => drop(self.live.insert(subscription, incident)),
        }
    }

    fn withdraw(&mut self, record: &mut IncidentRecord) {
        let batch = &mut *self.batch;
        let inactive;
        let (rule, reason) = match batch.inputs.any_rule(record.subscription) {
            Some(rule) if !rule.access.may_read_thing(self.id.0, self.id.1) => {
                (rule, WithdrawalReason::AccessLost)
            }
            Some(rule) => (rule, WithdrawalReason::Edited),
            None => {
                inactive = batch.inputs.inactive_rule(record.subscription);
                (&inactive.0, inactive.1)
            }
        };
        let receivers = batch.inputs.receivers(&record.state.channels);
        let notices =
            incident::withdraw(record, reason, rule, &receivers, batch.now, &mut batch.ids);
        batch.changeset.notices.extend(notices);
    }

    fn observe_with(
        &mut self,
        rule: &Rule,
        record: &mut IncidentRecord,
        observation: Observation,
        lost_value: Option<(&str, EventText<'a>)>,
    ) {
        let (inputs, now) = (&mut self.batch.inputs, self.batch.now);
        let watched = match inputs.watched(rule, &self.event).cloned().transpose() {
            Ok(watched) => watched,
            Err(fault) => return self.pause(rule.id, fault),
        };
        let muted_until = match rule.is_link {
            true => None,
            false => inputs.muted_until(rule, &self.event),
        };
        let causes = inputs.cause_keys(rule, self.id.1, &self.event);
        let (causes, levels) = match (causes, self.read_levels(rule, &record.state, observation)) {
            (Ok(causes), Ok(levels)) => (causes, levels),
            (Err(fault), _) | (_, Err(fault)) => return self.pause(rule.id, fault),
        };
        let context = RuleContext {
            rule,
            now,
            watched,
            muted_until,
            inhibition: self.batch.inputs.inhibition(rule.owner, &causes),
            levels,
            lost_field: lost_value.as_ref().map(|(field, _)| *field),
        };
        let state = &mut record.state;
        let was_absent = state.latest == Latest::Absent;
        let planned = self.with_flap_state(rule, |flap_state| {
            incident::observe(state, observation, context, flap_state)
        });
        // The event was matched before an edit, so check the incident again at once.
        if self.filter_version < rule.version && state.closed_at.is_none() {
            (state.version, state.due_at) = (self.filter_version, Some(now));
        }

        // An incident that outlasts its thing or its value keeps the last event that had it. That is
        // for its reminders, and to recognize the value when it is back.
        let outlasts = !was_absent && (state.latest, state.phase) == (Latest::Absent, Phase::Open);
        let opens = record.event.is_none() && state.notified_at.is_some();
        match lost_value {
            Some((_, last_match)) if outlasts => record.event = Some(self.copy(last_match)),
            _ if opens && rule.is_about_changes() => record.event = Some(self.change_copy()),
            _ if outlasts || opens => record.event = Some(self.event_copy()),
            _ => {}
        }
        if !rule.inhibited_by.is_empty() && !planned.is_empty() {
            let (incident, owner) = (record.id, rule.owner);
            (self.batch.changeset.inhibition_waits).push(InhibitionWait {
                incident,
                owner,
                causes,
            });
        }
        for notice in planned {
            self.add_notices(rule, record.id, notice);
        }
    }

    fn with_flap_state<T>(&mut self, rule: &Rule, change: impl FnOnce(&mut FlapState) -> T) -> T {
        if !rule.needs_flap_state() {
            return change(&mut FlapState::default());
        }
        let (id, before) = match self.flap_states.0.get(&(self.id, rule.id)) {
            Some(changed) => Some((changed.id, &changed.state)),
            None => self.batch.inputs.flap_state(self.id, rule.id),
        }
        .unzip();
        let before = before.cloned().unwrap_or_default();
        let mut state = before.clone();
        let result = change(&mut state);
        if state != before {
            let record = FlapRecord {
                id: id.unwrap_or_else(|| self.batch.ids.take()),
                thing: self.id,
                subscription: rule.id,
                state,
                expires_at: FlapState::expires_at(rule, self.batch.now),
            };
            self.flap_states.0.insert((self.id, rule.id), record);
        }
        result
    }

    fn add_notices(&mut self, rule: &Rule, incident: Id, notice: PlannedNotice) {
        let PlannedNotice {
            kind,
            mut channels,
            detail,
        } = notice;
        // Without `restored`, only pagers hear of the end, so that their pages are resolved.
        if !rule.restored && matches!(kind, NoticeKind::Restored | NoticeKind::Gone) {
            let receivers = self.batch.inputs.receivers(&channels);
            channels.retain(|channel| receivers.get(channel) == Some(&Receiver::Pager));
        }
        if kind == NoticeKind::Withdrawn {
            let receivers = self.batch.inputs.receivers(&channels);
            channels.retain(|channel| {
                receivers
                    .get(channel)
                    .is_some_and(|one| one.keeps_incidents())
            });
        }
        let pace = ReportPace {
            is_held: !rule.inhibited_by.is_empty(),
            ..rule.pace
        };
        // A level's own channels don't wait for the hours of delivery.
        let of_levels = Vec::from_iter(channels.extract_if(.., |one| rule.is_level_channel(*one)));
        for (channels, pace) in [(channels, pace), (of_levels, pace.at_any_hour())] {
            if channels.is_empty() {
                continue;
            }
            let event = match rule.is_about_changes()
                || (kind == NoticeKind::Changed && rule.watch.is_some())
            {
                true => self.change_copy(),
                false => self.event_copy(),
            };
            self.batch.changeset.notices.push(NewNotice {
                incident: Some(incident),
                origin: self.origin.filter(|_| rule.degraded.is_some()),
                pace,
                ..NewNotice::new(
                    &mut self.batch.ids,
                    channels,
                    rule,
                    kind,
                    event,
                    detail.clone(),
                )
            });
        }
    }

    /// A copy of the event that also has the one before it, if there is one.
    fn change_copy(&mut self) -> Id {
        if self.change_copy.is_none()
            && let Some(previous) = &self.previous
            && let Some(previous) = self.batch.inputs.text(previous)
        {
            let id = self.copy(self.event.clone());
            self.batch
                .changeset
                .previous_events
                .insert(id, previous.xml);
            self.change_copy = Some(id);
        }
        self.change_copy.unwrap_or_else(|| self.event_copy())
    }

    fn event_copy(&mut self) -> Id {
        let id = self
            .event_copy
            .unwrap_or_else(|| self.copy(self.event.clone()));
        *self.event_copy.insert(id)
    }

    fn copy(&mut self, event: EventText<'a>) -> Id {
        let id = self.batch.ids.take();
        (self.batch.changeset.event_copies).push((id, self.id, event.xml));
        id
    }

    pub fn pause(&mut self, subscription: Id, pause: Pause) {
        self.batch.changeset.pauses.insert(subscription, pause);
    }
}

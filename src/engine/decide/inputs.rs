//! Lookups in the snapshot and the evaluations, which record whatever they don't find.
//!
//! After a failed lookup the decision goes on as well as it can, to discover what else it needs.
//! Its changeset is then thrown away.

use std::collections::{BTreeMap, BTreeSet};

use super::change::{Change, EventRef};
use crate::engine::detail::WithdrawalReason;
use crate::engine::evaluation::{
    ChangeMatches, Evaluations, Expression, ExpressionRequests, Fault, MatchRequest, Matches, Scope,
};
use crate::engine::flap_state::FlapState;
use crate::engine::group::{GroupId, GroupRecord, Member};
use crate::engine::incident::{IncidentRecord, WatchedValue};
use crate::engine::inhibition::{CauseKey, Inhibition};
use crate::engine::levels::HoldingLevels;
use crate::engine::replica::Replica;
use crate::engine::rule::Rule;
use crate::engine::snapshot::{Snapshot, Wanted};
use crate::engine::source::SourceRecord;
use crate::engine::stream::EventName;
use crate::engine::update::{EventText, ThingId};
use crate::model::{Id, Limits, Receiver, Time};
use crate::xpath::Moment;

/// What `decide` needs and was not given.
#[derive(Default)]
pub(crate) struct Missing {
    /// These can be loaded under the write lock.
    pub records: Wanted,
    /// These and the expressions must be evaluated without the lock.
    pub matches: Vec<MatchRequest>,
    pub expressions: ExpressionRequests,
}

pub(super) struct Inputs<'a> {
    snapshot: &'a Snapshot,
    evaluations: &'a Evaluations,
    missing: Missing,
}

impl<'a> Inputs<'a> {
    pub fn new(snapshot: &'a Snapshot, evaluations: &'a Evaluations) -> Self {
        Self {
            snapshot,
            evaluations,
            missing: Missing::default(),
        }
    }

    pub fn finish(self) -> Result<(), Box<Missing>> {
        let Missing {
            records,
            matches,
            expressions,
        } = &self.missing;
        match records.is_empty() && matches.is_empty() && expressions.is_empty() {
            true => Ok(()),
            false => Err(Box::new(self.missing)),
        }
    }

    pub fn limits(&self) -> &'a Limits {
        &self.snapshot.limits
    }

    pub fn catch_up_target(&self) -> Id {
        self.snapshot.catch_up_target
    }

    pub fn sources(&mut self, event_type: &str) -> &'a [SourceRecord] {
        let loaded = self.snapshot.types.get(event_type);
        if loaded.is_none() {
            self.missing.records.of_type(event_type);
        }
        loaded.map_or(&[], |of_type| &of_type.sources)
    }

    pub fn source(&mut self, event_type: &str, id: Id) -> Option<&'a SourceRecord> {
        let sources = self.sources(event_type);
        sources.iter().find(|source| source.id == id)
    }

    pub fn replicas(&mut self, (event_type, key): ThingId) -> Option<&'a [Replica]> {
        let of_type = self.snapshot.types.get(event_type);
        let loaded = of_type.and_then(|of_type| of_type.replicas.get(key));
        if loaded.is_none() {
            let wanted = self.missing.records.of_type(event_type);
            wanted.replicas.insert(key.into());
        }
        loaded.map(|replicas| &replicas[..])
    }

    pub fn incidents(&mut self, (event_type, key): ThingId) -> &'a [IncidentRecord] {
        let of_type = self.snapshot.types.get(event_type);
        let loaded = of_type.and_then(|of_type| of_type.incidents.get(key));
        if loaded.is_none() {
            let wanted = self.missing.records.of_type(event_type);
            wanted.incidents.insert(key.into());
        }
        loaded.map_or(&[], |incidents| incidents)
    }

    pub fn event_names(&mut self, event_type: &str, name: &str) -> &'a [EventName] {
        let of_type = self.snapshot.types.get(event_type);
        let loaded = of_type.and_then(|of_type| of_type.event_names.get(name));
        if loaded.is_none() {
            let wanted = self.missing.records.of_type(event_type);
            wanted.event_names.insert(name.to_owned());
        }
        loaded.map_or(&[], Vec::as_slice)
    }

    /// The stored state with its row's ID, if there is one.
    pub fn flap_state(
        &mut self,
        (event_type, key): ThingId,
        subscription: Id,
    ) -> Option<(Id, &'a FlapState)> {
        let of_type = self.snapshot.types.get(event_type);
        let loaded = of_type.and_then(|of_type| of_type.flap_states.get(key));
        if loaded.is_none() {
            let wanted = self.missing.records.of_type(event_type);
            wanted.flap_states.insert(key.into());
        }
        let found = loaded?.iter().find(|(_, one, _)| *one == subscription);
        found.map(|(id, _, state)| (*id, state))
    }

    /// `None` if the subscription is not active, or does not apply to this event type.
    pub fn rule(&mut self, subscription: Id, event_type: &str) -> Option<&'a Rule> {
        let loaded = self.snapshot.rules.get(&subscription);
        if loaded.is_none() {
            self.missing.records.rules.insert(subscription);
        }
        loaded?.as_deref().filter(|rule| rule.covers(event_type))
    }

    pub fn text(&mut self, event: &EventRef<'a>) -> Option<EventText<'a>> {
        match event {
            EventRef::Text(text) => Some(text.clone()),
            EventRef::Stored(location) => {
                let loaded = self.snapshot.events.get(location);
                if loaded.is_none() {
                    self.missing.records.events.insert(*location);
                }
                loaded.map(EventText::borrowed)
            }
        }
    }

    /// The event's matches, unless they are from a filter older than `min_version`.
    pub fn matches(
        &mut self,
        thing: ThingId,
        event: &EventText,
        scope: Scope,
        min_version: Id,
    ) -> Option<&'a Matches> {
        let found = self.evaluations.matches.get(&(event.digest, scope));
        let found = found.filter(|matches| matches.version >= min_version);
        if found.is_none() {
            self.match_again(thing.0, event, scope);
        }
        let candidates = &found?.state_candidates;
        if candidates.is_empty() {
            return found;
        }
        self.request_past(thing, event, candidates.iter().flat_map(|one| &one.moments));
        self.or_request(None, Expression::StateCandidates(scope), event)
    }

    /// Which of the `change_candidates` among the event's matches this change does match.
    pub fn change_matches(
        &mut self,
        change: &Change<'a>,
        event: &EventText,
        filtered: &Matches,
    ) -> Option<&'a ChangeMatches> {
        let found = (self.evaluations.changes).get(&(event.digest, change.previous_digest));
        let found = found.filter(|found| found.matches.version == filtered.version);
        if found.is_none() {
            let candidates = filtered.change_candidates.iter();
            self.request_past(change.thing, event, candidates.flat_map(|one| &one.moments));
            if let Some((previous, digest)) = change.previous.as_ref().zip(change.previous_digest) {
                let xml = self.text(previous)?.xml;
                self.requests_for(&EventText { xml, digest });
            }
        }
        self.or_request(
            found,
            Expression::ChangeCandidates(change.previous_digest),
            event,
        )
    }

    /// Asks for the thing's events that `ago()` will read.
    fn request_past<'m>(
        &mut self,
        (event_type, key): ThingId,
        event: &EventText,
        moments: impl IntoIterator<Item = &'m Moment>,
    ) {
        for span in moments.into_iter().filter_map(|moment| moment.span()) {
            if !(self.snapshot.earlier_events).contains_key(&(event.digest, span)) {
                let wanted = self
                    .missing
                    .records
                    .earlier_events
                    .entry((event.digest, span));
                wanted.or_insert_with(|| (event_type.to_owned(), key.to_owned()));
            }
        }
    }

    /// Which of the rule's levels hold, if it has any.
    pub fn levels(
        &mut self,
        rule: &Rule,
        thing: ThingId,
        event: &EventText,
        previous: Option<&EventText>,
    ) -> Option<&'a Result<HoldingLevels, Fault>> {
        rule.levels.first()?;
        let expression = Expression::Levels(rule.id, previous.map(|text| text.digest));
        let found = self.evaluations.levels.get(&(event.digest, expression));
        if found.is_none() {
            self.request_past(thing, event, &rule.moments);
            previous.map(|previous| self.requests_for(previous));
        }
        self.or_request(found, expression, event)
    }

    /// The causes that would inhibit the rule's incident about this thing.
    pub fn cause_keys(
        &mut self,
        rule: &Rule,
        key: &str,
        event: &EventText,
    ) -> Result<Vec<CauseKey>, Fault> {
        let same_key = rule.inhibited_by.iter().filter(|one| one.key.is_none());
        let mut causes = Vec::from_iter(same_key.map(|one| (one.subscription, key.to_owned())));
        if causes.len() < rule.inhibited_by.len() {
            let found = self.evaluations.cause_keys.get(&(event.digest, rule.id));
            let found = self.or_request(found, Expression::CauseKeys(rule.id), event);
            causes.extend(found.cloned().transpose()?.unwrap_or_default());
        }
        Ok(causes)
    }

    pub fn inhibition(&mut self, owner: Id, causes: &[CauseKey]) -> Option<Inhibition> {
        Inhibition::longest(causes.iter().filter_map(|cause| {
            let key = (owner, cause.clone());
            let loaded = self.snapshot.causes.get(&key);
            if loaded.is_none() {
                self.missing.records.causes.insert(key);
            }
            *loaded?
        }))
    }

    /// The name of the thing's group, if the rule has a `group`.
    pub fn group_name(
        &mut self,
        rule: &Rule,
        event: &EventText,
    ) -> Option<&'a Result<String, Fault>> {
        rule.group.as_ref()?;
        let found = self.evaluations.group_names.get(&(event.digest, rule.id));
        self.or_request(found, Expression::GroupName(rule.id), event)
    }

    pub fn members(&mut self, (event_type, key): ThingId) -> Option<&'a [Member]> {
        let thing = (event_type.to_owned(), key.to_owned());
        let loaded = self.snapshot.groups.members.get(&thing);
        if loaded.is_none() {
            self.missing.records.groups.members.insert(thing);
        }
        loaded.map(Vec::as_slice)
    }

    pub fn groups(&mut self, (event_type, name): ThingId) -> &'a [GroupRecord] {
        let name = (event_type.to_owned(), name.to_owned());
        let loaded = self.snapshot.groups.groups.get(&name);
        if loaded.is_none() {
            self.missing.records.groups.groups.insert(name);
        }
        loaded.map_or(&[], Vec::as_slice)
    }

    pub fn matching_keys(&mut self, group: &GroupId) -> Option<&'a [String]> {
        let loaded = self.snapshot.groups.matching_keys.get(group);
        if loaded.is_none() {
            self.missing
                .records
                .groups
                .matching_keys
                .insert(group.clone());
        }
        loaded.map(Vec::as_slice)
    }

    pub fn caught_up_version(&self) -> Id {
        self.snapshot.groups.caught_up_version
    }

    pub fn match_again(&mut self, event_type: &str, event: &EventText, scope: Scope) {
        let request = MatchRequest {
            event_type: event_type.into(),
            event: event.to_static(),
            payload_nodes: None,
            scope,
        };
        self.missing.matches.push(request);
    }

    /// The value of the rule's `watch`, if it has one.
    pub fn watched(
        &mut self,
        rule: &Rule,
        event: &EventText,
    ) -> Option<&'a Result<WatchedValue, Fault>> {
        rule.watch.as_ref()?;
        let found = self.evaluations.watched.get(&(event.digest, rule.id));
        self.or_request(found, Expression::Watch(rule.id), event)
    }

    /// The result of the rule's `restore_when`, if it has one.
    pub fn restores(
        &mut self,
        rule: &Rule,
        thing: ThingId,
        event: &EventText,
    ) -> Option<&'a Result<bool, Fault>> {
        rule.restore_when.as_ref()?;
        let found = self.evaluations.restores.get(&(event.digest, rule.id));
        if found.is_none() {
            self.request_past(thing, event, &rule.moments);
        }
        self.or_request(found, Expression::RestoreWhen(rule.id), event)
    }

    /// The field whose loss since `matched` is why the rule, or its level at this position, does not
    /// match `event`, if that is so.
    pub fn lost_field(
        &mut self,
        rule: &Rule,
        level: Option<usize>,
        matched: &EventText,
        event: &EventText,
    ) -> Option<&'a str> {
        let expression = Expression::LostValue(rule.id, level, matched.digest);
        let found = self
            .evaluations
            .lost_values
            .get(&(event.digest, expression));
        if found.is_none() {
            self.requests_for(matched);
        }
        self.or_request(found, expression, event)?.as_deref()
    }

    /// The receivers of those channels that are not deleted.
    pub fn receivers(&mut self, channels: &[Id]) -> BTreeMap<Id, Receiver> {
        let known = &self.snapshot.receivers;
        let unknown = channels.iter().filter(|id| !known.contains_key(*id));
        self.missing.records.channels.extend(unknown);
        let receiver = |id: &Id| Some((*id, (*known.get(id)?)?));
        channels.iter().filter_map(receiver).collect()
    }

    /// Why an inactive subscription's incidents end, and a rule with only its ID and its pace.
    pub fn inactive_rule(&mut self, id: Id) -> (Rule, WithdrawalReason) {
        let loaded = self.snapshot.withdrawals.get(&id);
        if loaded.is_none() {
            self.missing.records.withdrawals.insert(id);
        }
        let otherwise = (WithdrawalReason::OwnerDisabled, Default::default());
        let (reason, pace) = loaded.copied().flatten().unwrap_or(otherwise);
        let rule = Rule {
            id,
            pace,
            ..Rule::default()
        };
        (rule, reason)
    }

    /// The subscription's rule, even if it does not apply to the type in hand.
    pub fn any_rule(&self, subscription: Id) -> Option<&'a Rule> {
        self.snapshot.rules.get(&subscription)?.as_deref()
    }

    /// The latest end of the owner's active mutes that cover the event for this rule.
    pub fn muted_until(&mut self, rule: &Rule, event: &EventText) -> Option<Time> {
        let owner = rule.owner;
        let active = self.snapshot.mutes.get(&owner);
        let active = active.filter(|mutes| mutes.iter().any(|mute| mute.applies_to(rule.id)))?;
        let found = self.evaluations.mutes.get(&(event.digest, owner));
        let covering = self.or_request(found, Expression::Mutes(owner), event)?;
        let active = active
            .iter()
            .filter(|mute| mute.applies_to(rule.id) && covering.contains(&mute.id));
        active.map(|mute| mute.ends_at).max()
    }

    fn or_request<T>(
        &mut self,
        found: Option<T>,
        expression: Expression,
        event: &EventText,
    ) -> Option<T> {
        if found.is_none() {
            self.requests_for(event).insert(expression);
        }
        found
    }

    fn requests_for(&mut self, event: &EventText) -> &mut BTreeSet<Expression> {
        let requests = self.missing.expressions.entry(event.digest);
        &mut requests
            .or_insert_with(|| (event.xml.to_string(), BTreeSet::new()))
            .1
    }
}

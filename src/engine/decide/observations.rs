//! What an event means to a subscription: a match, a recovery, a lost value or another level.

use super::change::EventRef;
use super::thing_incidents::ThingIncidents;
use crate::engine::changeset::Pause;
use crate::engine::evaluation::Matches;
use crate::engine::incident::{self, Incident, Latest, LevelReading, Observation, Phase};
use crate::engine::rule::Rule;
use crate::engine::snapshot::StoredEvent;
use crate::engine::update::EventText;
use crate::model::Id;
use crate::xpath::read_time;

impl<'a> ThingIncidents<'_, 'a> {
    /// What the event, as the thing's state, means to one subscription.
    pub fn state_observation(&mut self, subscription: Id, matches: &Matches) -> Observation {
        if self.is_out_of_reach(subscription) {
            return Observation::Gone;
        }
        if self.reads_lost_column(subscription) {
            return Observation::TimePassed;
        }
        match self.rule(subscription) {
            Some(rule) if rule.group.is_some() || rule.is_about_changes() => Observation::Withdrawn,
            _ if matches.matched.binary_search(&subscription).is_ok() => Observation::Matches,
            _ => self.recovery_observation(subscription, matches),
        }
    }

    /// Whether the subscription names its sources, and none of them reports the thing.
    pub fn is_out_of_reach(&mut self, subscription: Id) -> bool {
        let known = self.rule(subscription).zip(self.reporters);
        known.is_some_and(|(rule, reporters)| !reporters.include_one_of(rule))
    }

    /// What an event that does not match says about a recovery.
    pub fn recovery_observation(&mut self, subscription: Id, matches: &Matches) -> Observation {
        if matches.is_incomplete || matches.undecided.contains(&subscription) {
            return Observation::Inconclusive;
        }
        let Some(rule) = self.rule(subscription) else {
            return Observation::Withdrawn;
        };
        match self.batch.inputs.restores(rule, self.id, &self.event) {
            None | Some(Ok(true)) => Observation::Recovered,
            Some(Ok(false)) => Observation::Inconclusive,
            Some(Err(fault)) => {
                self.pause(subscription, fault.clone());
                Observation::Inconclusive
            }
        }
    }

    pub fn reads_lost_column(&mut self, subscription: Id) -> bool {
        let columns = self.lost_columns;
        !columns.is_empty()
            && (self.rule(subscription))
                .is_some_and(|rule| columns.iter().any(|one| rule.reads(one)))
    }

    /// A thing that no longer matches has recovered only if the values that made it match are still
    /// there. Otherwise it is gone.
    pub fn check_recovery(&mut self, subscription: Id) -> Observation {
        let record = &self.live[&subscription].record;
        let last_match = match record.state.latest {
            _ if record.state.phase != Phase::Open => None,
            Latest::Matching => self.previous.clone(),
            Latest::Absent | Latest::Lingering => {
                (record.event).map(|copy| EventRef::Stored(StoredEvent::Copy(copy)))
            }
            Latest::Recovered => None,
        };
        let rule = self.rule(subscription);
        let rule = rule.filter(|rule| !rule.is_link);
        self.lost_value =
            rule.and_then(|rule| self.find_lost_value(rule, None, last_match.as_ref()));
        match self.lost_value {
            Some(_) => Observation::Gone,
            None => Observation::Recovered,
        }
    }

    /// The field whose loss is why the rule, or its level at this position, no longer matches, with
    /// the last event that had it.
    pub fn find_lost_value(
        &mut self,
        rule: &Rule,
        level: Option<usize>,
        last_match: Option<&EventRef<'a>>,
    ) -> Option<(&'a str, EventText<'a>)> {
        let inputs = &mut self.batch.inputs;
        let matched = inputs.text(last_match?)?;
        if differs_only_in_numbers(&matched.xml, &self.event.xml) {
            return None;
        }
        Some((
            inputs.lost_field(rule, level, &matched, &self.event)?,
            matched,
        ))
    }

    pub fn read_levels(
        &mut self,
        rule: &Rule,
        incident: &Incident,
        observation: Observation,
    ) -> Result<LevelReading<'a>, Pause> {
        let is_new_event = observation != Observation::TimePassed && !self.is_incomplete;
        let mut reading = LevelReading {
            is_conclusive: self.is_edit || is_new_event,
            is_edit: self.is_edit,
            ..LevelReading::default()
        };
        if rule.levels.is_empty()
            || matches!(observation, Observation::Recovered | Observation::Gone)
        {
            return Ok(reading);
        }
        reading.is_conclusive &= !self.reads_lost_column(rule.id);
        let inputs = &mut self.batch.inputs;
        let previous = self.previous.as_ref().filter(|_| rule.is_about_changes());
        let previous = previous.and_then(|previous| inputs.text(previous));
        let holding = inputs.levels(rule, self.id, &self.event, previous.as_ref());
        reading.holding = holding.cloned().transpose()?.unwrap_or_default();
        let left = incident::left_channels(incident, rule, reading.holding, self.batch.now);
        for (position, level) in rule.levels.iter().enumerate() {
            if holding.is_some() && level.channels.iter().any(|one| left.contains(one)) {
                let lost =
                    self.find_lost_value(rule, Some(position), self.previous.clone().as_ref());
                reading.lost_field = reading.lost_field.or(lost.map(|(field, _)| field));
            }
        }
        Ok(reading)
    }
}

/// Whether two events have the same markup and texts, apart from numbers and times. No value is lost
/// then, which spares most recoveries the search for one.
fn differs_only_in_numbers(before: &str, after: &str) -> bool {
    const DELIMITERS: [char; 4] = ['<', '>', '"', '\''];
    let is_number = |text: &str| text.parse::<f64>().is_ok_and(f64::is_finite);
    let is_time = |text: &str| text.contains(':') && read_time(text).is_some();
    let mut after = after.split(DELIMITERS);
    let is_kept = |old: &str| {
        after.next().is_some_and(|new| {
            old == new || (is_number(old) && is_number(new)) || (is_time(old) && is_time(new))
        })
    };
    before.split(DELIMITERS).all(is_kept) && after.next().is_none()
}

//! Applying an observation to one incident, and working out which channels to notify of what.

use super::observation::Observation;
use super::severity::{LevelReading, left_channels};
use super::state::{Ending, Incident, Latest, Phase, WatchedValue};
use crate::engine::detail::Detail;
use crate::engine::flap_state::FlapState;
use crate::engine::inhibition::Inhibition;
use crate::engine::rule::{OnGone, Repeat, Rule};
use crate::model::{Id, NoticeKind, Time};

/// The subscription, and the results of its expressions on the thing's latest event.
#[derive(Clone, Copy)]
pub(crate) struct RuleContext<'a> {
    pub rule: &'a Rule,
    pub now: Time,
    pub watched: Option<WatchedValue>,
    /// The latest end of the owner's mutes that cover the event.
    pub muted_until: Option<Time>,
    pub inhibition: Option<Inhibition>,
    pub levels: LevelReading<'a>,
    /// For [`Observation::Gone`]: the field that is missing from a thing that is still there.
    pub lost_field: Option<&'a str>,
}

/// A notice to make for each of these channels.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PlannedNotice {
    pub kind: NoticeKind,
    pub channels: Vec<Id>,
    pub detail: Detail,
}

pub(crate) fn observe(
    incident: &mut Incident,
    observation: Observation,
    context: RuleContext,
    flap_state: &mut FlapState,
) -> Vec<PlannedNotice> {
    incident.version = context.rule.version;
    let mut notifier = Notifier {
        incident,
        flap_state,
        rule: context.rule,
        now: context.now,
        watched: context.watched,
        muted_until: context.muted_until,
        inhibition: context.inhibition,
        levels: context.levels,
        lost_field: context.lost_field,
        planned: Vec::new(),
    };
    match (notifier.incident.phase, observation) {
        (Phase::Closed, _) => {}
        (_, Observation::StreamEvent | Observation::FollowUp) => {
            notifier.notify_stream_event(observation)
        }
        (Phase::Notified, _) => {}
        _ => {
            notifier.record(observation);
            if notifier.incident.phase != Phase::Closed {
                notifier.incident.due_at = notifier.notify_what_is_due();
            }
        }
    }
    let mut planned = notifier.planned;
    planned.retain(|notice| !notice.channels.is_empty());
    planned
}

struct Notifier<'a> {
    incident: &'a mut Incident,
    flap_state: &'a mut FlapState,
    rule: &'a Rule,
    now: Time,
    watched: Option<WatchedValue>,
    muted_until: Option<Time>,
    inhibition: Option<Inhibition>,
    levels: LevelReading<'a>,
    lost_field: Option<&'a str>,
    planned: Vec<PlannedNotice>,
}

impl Notifier<'_> {
    fn record(&mut self, observation: Observation) {
        let (rule, now) = (self.rule, self.now);
        let latest = match observation {
            Observation::TimePassed | Observation::StreamEvent | Observation::FollowUp => return,
            Observation::Withdrawn => return self.incident.end(Ending::Withdrawn, now),
            Observation::Matches => Latest::Matching,
            Observation::Inconclusive => Latest::Lingering,
            Observation::Recovered => Latest::Recovered,
            Observation::Gone => Latest::Absent,
        };
        let before = std::mem::replace(&mut self.incident.latest, latest);
        let flips = (before == Latest::Recovered) != (latest == Latest::Recovered);
        if flips || (latest == Latest::Matching && self.watch_differs()) {
            self.flap_state.record_change(rule);
        }
        if flips && self.incident.flapping_until.is_some() {
            let within = rule.flapping.map(|flapping| flapping.within);
            self.incident.flapping_until = Some(now + within.unwrap_or_default());
        }
        if self.incident.phase == Phase::Held && latest != Latest::Matching {
            self.incident.end(Ending::Withdrawn, now);
        } else if latest == Latest::Absent && before != Latest::Absent {
            self.notify_closing(NoticeKind::Gone, None);
            self.incident.flapping_until = None;
            if rule.on_gone == OnGone::Close || before == Latest::Recovered {
                self.incident.end(Ending::Gone, now);
            }
        }
    }

    /// Returns when the incident must next be looked at.
    fn notify_what_is_due(&mut self) -> Option<Time> {
        let (rule, now) = (self.rule, self.now);
        let throttled_until = self.flap_state.throttled_until(rule, now);
        if matches!(self.incident.latest, Latest::Matching | Latest::Lingering) {
            self.apply_levels();
        }
        if self.incident.phase == Phase::Held {
            let opens_at = Some(self.incident.began_at + rule.hold).max(throttled_until);
            if Some(now) < opens_at {
                return opens_at;
            }
            self.open();
        }
        let incident = &mut *self.incident;
        if rule.flapping.is_none() {
            incident.flapping_until = incident.flapping_until.map(|until| until.min(now));
        }
        let flapping_until = incident.flapping_until.filter(|until| *until > now);
        if incident.latest == Latest::Recovered {
            if let Some(later) = flapping_until.max(throttled_until) {
                return Some(later);
            }
            let count = self.flap_state.record_notice(rule, now);
            self.notify_closing(NoticeKind::Restored, count);
            self.incident.end(Ending::Restored, now);
            return None;
        }
        (incident.muted_until, incident.inhibition) = (self.muted_until, self.inhibition);
        let cause = self.inhibition.map(|inhibition| inhibition.cause);
        (incident.log).record_suppression(self.muted_until.is_some(), cause, now);
        if incident.muted_until.is_some() || incident.inhibition.is_some() {
            // The end of a cause that is still open sets the timer.
            return incident
                .muted_until
                .max(self.inhibition.and_then(|one| one.until));
        }
        let expired = (incident.acknowledgement)
            .take_if(|given| given.until.is_some_and(|until| until <= now));
        if expired.is_some() {
            incident.unacknowledged_since = now;
        }

        let (delayed_until, opening) = match flapping_until {
            Some(until) => (Some(until), NoticeKind::Flapping),
            None => (self.update_notified_channels(), NoticeKind::Matched),
        };
        self.notify_new_channels(opening);
        let reminder = self.reminder_due().filter(|_| delayed_until.is_none());
        let expiry = (self.incident.acknowledgement.as_ref()).and_then(|given| given.until);
        [delayed_until, reminder, expiry, self.escalation_due()]
            .into_iter()
            .flatten()
            .min()
    }

    /// A rise in severity ends the acknowledgement. A level's channels hear that it is left, even
    /// during a mute.
    fn apply_levels(&mut self) {
        let (incident, levels) = (&mut *self.incident, self.levels);
        let before = incident.severity;
        incident.severity = levels.severity(self.rule, before);
        if incident.severity > before && incident.acknowledgement.take().is_some() {
            incident.unacknowledged_since = self.now;
        }
        if levels.is_conclusive && !self.rule.levels.is_empty() {
            let left = left_channels(incident, self.rule, levels.holding, self.now);
            incident.channels.retain(|channel| !left.contains(channel));
            let (kind, detail) = levels.closing(before);
            *self.notify(kind, left) = detail;
        }
    }

    /// A stream event that arrives during a mute is not reported, unless it is a follow-up to one
    /// that was. The key's next event after the mute counts as its first.
    fn notify_stream_event(&mut self, observation: Observation) {
        let is_new = self.incident.phase == Phase::Held;
        let is_follow_up = is_new && observation == Observation::FollowUp;
        let was_muted = self.incident.channels.is_empty()
            && (self.incident.muted_until.is_some() || self.incident.inhibition.is_some());
        let is_muted = self.muted_until.is_some() || self.inhibition.is_some();
        self.incident.severity = self.levels.severity(self.rule, self.incident.severity);
        if !is_follow_up && !is_muted && (is_new || was_muted) {
            self.add_channels(NoticeKind::Matched, &self.levels.channels(self.rule));
        } else if is_follow_up || (self.watch_differs() && !is_muted) {
            self.notify(NoticeKind::Changed, self.incident.channels.clone());
        }
        let incident = &mut *self.incident;
        if is_new || !is_muted {
            incident.watched = self.watched;
        }
        if is_new {
            (incident.latest, incident.notified_at) = (Latest::Matching, Some(self.now));
            (incident.muted_until, incident.inhibition) = (self.muted_until, self.inhibition);
            incident.end(Ending::News, self.now);
        }
    }

    /// A closing notice goes to every channel that was notified of the opening, even during a mute.
    fn notify_closing(&mut self, kind: NoticeKind, count: Option<i64>) {
        let field = self.lost_field.map(str::to_owned);
        let detail = self.notify(kind, self.incident.channels.clone());
        (detail.count, detail.field) = (count, field);
    }

    fn open(&mut self) {
        let (incident, now) = (&mut *self.incident, self.now);
        incident.phase = Phase::Open;
        (incident.notified_at, incident.unacknowledged_since) = (Some(now), now);
        let flapping = (self.rule.flapping).filter(|one| self.flap_state.record_episode(*one, now));
        incident.flapping_until = flapping.map(|flapping| now + flapping.within);
    }

    /// Notifies the channels that know of the incident that it has stopped flapping, has changed or
    /// is still open. Returns until when the throttle delays a change.
    fn update_notified_channels(&mut self) -> Option<Time> {
        let (rule, now) = (self.rule, self.now);
        let has_stopped_flapping = self.incident.flapping_until.take().is_some();
        let has_changed = self.incident.latest == Latest::Matching && self.watch_differs();
        if self.incident.channels.is_empty() {
            return None;
        }
        let severity = self.incident.severity;
        let known_severity = self.incident.notified_severity.replace(severity);
        let has_new_severity = known_severity != Some(severity);
        let notice = if has_stopped_flapping {
            Some((NoticeKind::Matched, None))
        } else if has_changed || has_new_severity {
            // A throttle never delays a change of severity.
            if let Some(later) = self
                .flap_state
                .throttled_until(rule, now)
                .filter(|_| !has_new_severity)
            {
                return Some(later);
            }
            if has_changed && self.incident.acknowledgement.take().is_some() {
                self.incident.unacknowledged_since = now;
            }
            let count = self.flap_state.record_notice(rule, now);
            Some((NoticeKind::Changed, count))
        } else {
            let due = self.reminder_due().filter(|due| *due <= now);
            due.map(|_| (NoticeKind::Reminder, None))
        };
        if self.incident.latest == Latest::Matching {
            self.incident.watched = self.watched;
        }
        if let Some((kind, count)) = notice {
            self.incident.notified_at = Some(now);
            let mut channels = self.incident.channels.clone();
            channels.retain(|channel| rule.has_channel(*channel));
            let detail = self.notify(kind, channels);
            detail.count = count;
            detail.previous_severity =
                known_severity.filter(|known| *known != severity && kind == NoticeKind::Changed);
        }
        None
    }

    /// Notifies the channels that don't know of the incident: at first all, later those that an
    /// edit, a level or the escalation adds.
    fn notify_new_channels(&mut self, kind: NoticeKind) {
        let (rule, now) = (self.rule, self.now);
        if self.has_nothing_to_announce() {
            return;
        }
        let known = self.incident.channels.len();
        let (channels, mut count) = (self.levels.channels(rule), None);
        if known == 0 {
            self.incident.notified_severity = Some(self.incident.severity);
        }
        if known == 0 && !channels.is_empty() {
            // Reminders and escalation count from the first notice, however long a mute delayed it.
            (
                self.incident.notified_at,
                self.incident.unacknowledged_since,
            ) = (Some(now), now);
            self.incident.watched = self.watched;
            count = self.flap_state.record_notice(rule, now);
        }
        self.add_channels(kind, &channels).count = count;
        if let Some(escalation) = &rule.escalate
            && self.escalation_due().is_some_and(|due| due <= now)
        {
            self.add_channels(kind, &escalation.channels).escalated = true;
        }
        if self.incident.latest == Latest::Absent {
            self.notify(NoticeKind::Gone, self.incident.channels[known..].to_vec());
        }
    }

    /// Adds those of the channels that the incident lacks, and notifies them.
    fn add_channels(&mut self, kind: NoticeKind, channels: &[Id]) -> &mut Detail {
        let mut added = channels.to_vec();
        added.retain(|channel| !self.incident.channels.contains(channel));
        self.incident.channels.extend(&added);
        self.notify(kind, added)
    }

    fn notify(&mut self, kind: NoticeKind, channels: Vec<Id>) -> &mut Detail {
        let detail = Detail {
            severity: self.incident.severity,
            ..Detail::default()
        };
        let notice = PlannedNotice {
            kind,
            channels,
            detail,
        };
        &mut self.planned.push_mut(notice).detail
    }

    /// No channel knows of the incident, and the thing does not match now.
    fn has_nothing_to_announce(&self) -> bool {
        self.incident.channels.is_empty() && self.incident.latest == Latest::Lingering
    }

    fn watch_differs(&self) -> bool {
        let values = self.incident.watched.zip(self.watched);
        values.is_some_and(|(old, new)| old.expression == new.expression && old != new)
    }

    fn reminder_due(&self) -> Option<Time> {
        match (self.rule.repeat, &self.incident.acknowledgement) {
            (Repeat::After(pause), None) if !self.incident.channels.is_empty() => {
                Some(self.rule.after_delivery(self.incident.notified_at?, pause))
            }
            _ => None,
        }
    }

    fn escalation_due(&self) -> Option<Time> {
        let incident = &*self.incident;
        let escalation = (self.rule.escalate.as_ref())
            .filter(|_| incident.acknowledgement.is_none() && !self.has_nothing_to_announce())?;
        let is_pending = (escalation.channels.iter()).any(|one| !incident.channels.contains(one));
        is_pending.then(|| {
            self.rule
                .after_delivery(incident.unacknowledged_since, escalation.after)
        })
    }
}

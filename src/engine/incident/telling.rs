//! What an incident's channels are told, given what is known and what they have heard.

use super::{Ending, Incident, Latest, Observation, Phase, Scene};
use crate::engine::{Detail, Recent, Repeat, Rule};
use crate::model::{Id, NoticeKind, Time};

/// A notice to make, once for each channel.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Telling {
    pub kind: NoticeKind,
    pub channels: Vec<Id>,
    pub detail: Detail,
}

impl Telling {
    fn new(kind: NoticeKind, channels: Vec<Id>) -> Self {
        Self {
            kind,
            channels,
            detail: Detail::default(),
        }
    }

    fn counting(mut self, count: Option<i64>) -> Self {
        self.detail.count = count;
        self
    }
}

impl Incident {
    /// Returns when to look again.
    pub(super) fn tell_what_is_due(
        &mut self,
        scene: Scene,
        recent: &mut Recent,
        tellings: &mut Vec<Telling>,
    ) -> Option<Time> {
        let Scene { rule, now, .. } = scene;
        let quiet_until = recent.quiet_until(rule, now);
        if self.phase == Phase::Held {
            let opens_at = quiet_until
                .into_iter()
                .fold(self.began_at + rule.hold, Time::max);
            if now < opens_at {
                return Some(opens_at);
            }
            self.open(scene, recent);
        }
        if rule.flapping.is_none() {
            self.flapping_until = self.flapping_until.map(|until| until.min(now));
        }
        let flapping_until = self.flapping_until.filter(|until| *until > now);
        if self.latest == Latest::Recovered {
            if let Some(later) = flapping_until.max(quiet_until) {
                return Some(later);
            }
            let count = recent.note_told(rule, now);
            tellings.extend(
                self.farewell(NoticeKind::Restored, rule)
                    .map(|telling| telling.counting(count)),
            );
            self.end(Ending::Restored, now);
            return None;
        }
        self.muted_until = scene.muted_until;
        if self.muted_until.is_some() {
            return self.muted_until;
        }
        if self
            .acknowledgement
            .take_if(|given| given.until.is_some_and(|until| until <= now))
            .is_some()
        {
            self.unheeded_since = now;
        }

        let mut held_back = flapping_until;
        if flapping_until.is_none() {
            held_back = self.tell_those_who_know(scene, recent, tellings);
        }
        let opening = if flapping_until.is_some() {
            NoticeKind::Flapping
        } else {
            NoticeKind::Matched
        };
        self.tell_newcomers(opening, scene, recent, tellings);
        let reminder = self.reminder_due(rule).filter(|_| held_back.is_none());
        let expiry = self.acknowledgement.as_ref().and_then(|given| given.until);
        [held_back, reminder, expiry, self.escalation_due(rule)]
            .into_iter()
            .flatten()
            .min()
    }

    /// A stream's news is told at once or, under a mute, never.
    pub(super) fn tell_news(
        &mut self,
        observation: Observation,
        scene: Scene,
        tellings: &mut Vec<Telling>,
    ) {
        let is_new = self.phase == Phase::Held;
        let is_sequel = is_new && observation == Observation::Follows;
        if is_sequel || (self.watch_differs(scene) && scene.muted_until.is_none()) {
            tellings.push(Telling::new(NoticeKind::Changed, self.channels.clone()));
        } else if is_new && scene.muted_until.is_none() {
            self.channels.clone_from(&scene.rule.channels);
            tellings.push(Telling::new(NoticeKind::Matched, self.channels.clone()));
        }
        self.watched = scene.watched;
        if is_new {
            (self.latest, self.told_at, self.muted_until) =
                (Latest::Matching, Some(scene.now), scene.muted_until);
            self.end(Ending::News, scene.now);
        }
    }

    /// The end is told to all that heard of the opening, muted or not.
    pub(super) fn farewell(&self, kind: NoticeKind, rule: &Rule) -> Option<Telling> {
        rule.restored
            .then(|| Telling::new(kind, self.channels.clone()))
    }

    fn open(&mut self, Scene { rule, now, .. }: Scene, recent: &mut Recent) {
        self.phase = Phase::Open;
        (self.told_at, self.unheeded_since) = (Some(now), now);
        let flapping = rule
            .flapping
            .filter(|flapping| recent.note_episode(*flapping, now));
        self.flapping_until = flapping.map(|flapping| now + flapping.within);
    }

    /// That it has settled, has changed, or is still open. Returns until when a change is held back.
    fn tell_those_who_know(
        &mut self,
        scene: Scene,
        recent: &mut Recent,
        tellings: &mut Vec<Telling>,
    ) -> Option<Time> {
        let Scene { rule, now, .. } = scene;
        let has_settled = self.flapping_until.take().is_some();
        let has_changed = self.latest == Latest::Matching && self.watch_differs(scene);
        if self.channels.is_empty() {
            return None;
        }
        let escalated = rule
            .escalate
            .iter()
            .flat_map(|escalation| &escalation.channels);
        let mut listeners = self.channels.clone();
        listeners.retain(|channel| {
            rule.channels
                .iter()
                .chain(escalated.clone())
                .any(|own| own == channel)
        });
        let telling = if has_settled {
            Some(Telling::new(NoticeKind::Matched, listeners))
        } else if has_changed {
            if let Some(later) = recent.quiet_until(rule, now) {
                return Some(later);
            }
            if self.acknowledgement.take().is_some() {
                self.unheeded_since = now;
            }
            Some(Telling::new(NoticeKind::Changed, listeners).counting(recent.note_told(rule, now)))
        } else {
            self.reminder_due(rule)
                .filter(|due| *due <= now)
                .map(|_| Telling::new(NoticeKind::Reminder, listeners))
        };
        if self.latest == Latest::Matching {
            self.watched = scene.watched;
        }
        if telling.is_some() {
            self.told_at = Some(now);
        }
        tellings.extend(telling);
        None
    }

    /// The channels that have not heard yet: at first all, later those that an edit or the escalation adds.
    fn tell_newcomers(
        &mut self,
        kind: NoticeKind,
        scene: Scene,
        recent: &mut Recent,
        tellings: &mut Vec<Telling>,
    ) {
        let Scene { rule, now, .. } = scene;
        if self.is_no_news() {
            return;
        }
        let known = self.channels.len();
        let mut count = None;
        if self.channels.is_empty() && !rule.channels.is_empty() {
            // However long a mute has kept it back, for its channels it all starts now.
            (self.told_at, self.unheeded_since, self.watched) = (Some(now), now, scene.watched);
            count = recent.note_told(rule, now);
        }
        tellings.push(self.admit(kind, &rule.channels).counting(count));
        if let Some(escalation) = &rule.escalate
            && self.escalation_due(rule).is_some_and(|due| due <= now)
        {
            let mut telling = self.admit(kind, &escalation.channels);
            telling.detail.escalated = true;
            tellings.push(telling);
        }
        if self.latest == Latest::Absent && rule.restored {
            tellings.push(Telling::new(
                NoticeKind::Gone,
                self.channels[known..].to_vec(),
            ));
        }
    }

    /// Nobody has heard of it, and it does not match now.
    fn is_no_news(&self) -> bool {
        self.channels.is_empty() && self.latest == Latest::Lingering
    }

    fn admit(&mut self, kind: NoticeKind, channels: &[Id]) -> Telling {
        let mut newcomers = channels.to_vec();
        newcomers.retain(|channel| !self.channels.contains(channel));
        self.channels.extend(&newcomers);
        Telling::new(kind, newcomers)
    }

    fn reminder_due(&self, rule: &Rule) -> Option<Time> {
        match (rule.repeat, &self.acknowledgement) {
            (Repeat::After(pause), None) if !self.channels.is_empty() => {
                Some(self.told_at? + pause)
            }
            _ => None,
        }
    }

    fn escalation_due(&self, rule: &Rule) -> Option<Time> {
        let escalation = rule
            .escalate
            .as_ref()
            .filter(|_| self.acknowledgement.is_none() && !self.is_no_news())?;
        let is_open = escalation
            .channels
            .iter()
            .any(|channel| !self.channels.contains(channel));
        is_open.then_some(self.unheeded_since + escalation.after)
    }
}

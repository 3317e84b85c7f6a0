//! One episode of one thing matching one subscription.

use super::{Repeat, Rule};
use crate::model::{Id, NoticeKind, Time, words};

words! {
    Phase {
        /// It matches, and waits out the subscription's `hold`. Nobody has been told.
        Held = "held",
        Open = "open",
        /// A stream's news has been told. It stays on file so that its key is not told twice.
        Told = "told",
        Closed = "closed",
    }
}

words! {
    /// Why an incident closed.
    Ending {
        Restored = "restored",
        Gone = "gone",
        /// The subscription was edited, paused or deleted, which says nothing about the thing.
        Withdrawn = "withdrawn",
        /// It came from a stream, and so was over once told.
        News = "news",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Acknowledgement {
    pub by: String,
    pub at: Time,
    pub comment: String,
    /// Reminders go on from here.
    pub until: Option<Time>,
}

/// What has become known about an incident's thing or subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Observation {
    /// The thing's present state matches.
    Matches,
    /// An event of a stream matches.
    Arrives,
    /// A later event of the thing does not match.
    Recovers,
    /// No source reports the thing any more.
    Goes,
    /// The subscription no longer asks about it.
    Withdrawn,
    /// Nothing but time has passed.
    Clock,
}

/// A notice to make, once for each channel.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Telling {
    pub kind: NoticeKind,
    pub channels: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Incident {
    /// The version of the subscription under which the thing was last seen to match.
    pub version: Id,
    pub phase: Phase,
    /// The channels that heard of the opening, and so will hear of the end.
    pub channels: Vec<Id>,
    /// When the thing began to match.
    pub began_at: Time,
    pub told_at: Option<Time>,
    /// When the clock alone will next change something.
    pub due_at: Option<Time>,
    pub acknowledgement: Option<Acknowledgement>,
    pub closed_at: Option<Time>,
    pub ending: Option<Ending>,
}

impl Incident {
    /// An episode begins. Let it [`observe`](Self::observe) the match that began it.
    pub fn begin(rule: &Rule, now: Time) -> Self {
        Self {
            version: rule.version,
            phase: Phase::Held,
            channels: Vec::new(),
            began_at: now,
            told_at: None,
            due_at: None,
            acknowledgement: None,
            closed_at: None,
            ending: None,
        }
    }

    pub fn observe(&mut self, observation: Observation, rule: &Rule, now: Time) -> Option<Telling> {
        let telling = match (self.phase, observation) {
            (Phase::Told | Phase::Closed, _) => return None,
            (_, Observation::Matches) => {
                self.version = rule.version;
                self.announce_if_held(rule, now)
            }
            (_, Observation::Arrives) => {
                let telling = self.announce(rule, now);
                self.end(Ending::News, now);
                telling
            }
            (Phase::Held, Observation::Clock) => self.announce_if_held(rule, now),
            (Phase::Open, Observation::Clock) => self.remind(rule, now),
            (_, Observation::Recovers) => {
                self.close(Ending::Restored, NoticeKind::Restored, rule, now)
            }
            (_, Observation::Goes) => self.close(Ending::Gone, NoticeKind::Gone, rule, now),
            (_, Observation::Withdrawn) => {
                self.end(Ending::Withdrawn, now);
                None
            }
        };
        self.due_at = self.next_timer(rule);
        telling.filter(|telling| !telling.channels.is_empty())
    }

    /// Stops the reminders of an open incident.
    pub fn acknowledge(&mut self, acknowledgement: Acknowledgement) {
        if self.phase == Phase::Open {
            self.due_at = acknowledgement.until;
            self.acknowledgement = Some(acknowledgement);
        }
    }

    /// Whether it ended within its `hold`, and so never was an incident to anyone.
    pub fn is_void(&self) -> bool {
        self.phase == Phase::Closed && self.told_at.is_none()
    }

    /// Closes it without a notice.
    pub fn end(&mut self, ending: Ending, now: Time) {
        self.phase = match ending {
            Ending::News => Phase::Told,
            _ => Phase::Closed,
        };
        self.closed_at = Some(now);
        self.ending = Some(ending);
        self.due_at = None;
    }

    fn announce_if_held(&mut self, rule: &Rule, now: Time) -> Option<Telling> {
        if self.phase == Phase::Held && now < self.began_at + rule.hold {
            return None;
        }
        self.announce(rule, now)
    }

    /// Tells the channels that have not heard yet: at first all, later any that an edit added.
    fn announce(&mut self, rule: &Rule, now: Time) -> Option<Telling> {
        self.phase = Phase::Open;
        self.told_at.get_or_insert(now);
        let mut channels = rule.channels.clone();
        channels.retain(|channel| !self.channels.contains(channel));
        self.channels.extend(&channels);
        Some(Telling {
            kind: NoticeKind::Matched,
            channels,
        })
    }

    fn remind(&mut self, rule: &Rule, now: Time) -> Option<Telling> {
        self.acknowledgement
            .take_if(|given| given.until.is_some_and(|until| until <= now));
        self.next_timer(rule).filter(|due| *due <= now)?;
        self.told_at = Some(now);
        let mut channels = self.channels.clone();
        channels.retain(|channel| rule.channels.contains(channel));
        Some(Telling {
            kind: NoticeKind::Reminder,
            channels,
        })
    }

    fn close(
        &mut self,
        ending: Ending,
        kind: NoticeKind,
        rule: &Rule,
        now: Time,
    ) -> Option<Telling> {
        self.end(ending, now);
        rule.restored.then(|| Telling {
            kind,
            channels: self.channels.clone(),
        })
    }

    fn next_timer(&self, rule: &Rule) -> Option<Time> {
        match (self.phase, &self.acknowledgement, rule.repeat) {
            (Phase::Held, _, _) => Some(self.began_at + rule.hold),
            (Phase::Open, Some(acknowledgement), _) => acknowledgement.until,
            (Phase::Open, None, Repeat::After(pause)) => Some(self.told_at? + pause),
            (Phase::Open, None, Repeat::Never) | (Phase::Told | Phase::Closed, _, _) => None,
        }
    }
}

#[cfg(test)]
mod tests;

//! One episode of one thing matching one subscription.
//!
//! An observation only updates what is known. What is told follows from comparing that with what
//! the channels have heard, so whatever a hold, a mute or a throttle keeps back is told when it ends.

mod telling;

pub(crate) use telling::Telling;

use super::{OnGone, Recent, Rule};
use crate::model::{Id, NoticeKind, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Phase {
    /// It matches, and waits out the subscription's `hold`. Nobody has been told.
    Held,
    Open,
    /// A stream's news has been told. It stays on file so that its key is not told twice.
    Told,
    Closed,
}

/// Why an incident closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Ending {
    Restored,
    Gone,
    /// The subscription was edited, paused or deleted, which says nothing about the thing.
    Withdrawn,
    /// It came from a stream, and so was over once told.
    News,
}

/// What is last known of an incident's thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Latest {
    Matching,
    /// It does not match, but does not meet `restore_when` either.
    Lingering,
    /// It has recovered, which is not told while it flaps or is throttled.
    Recovered,
    /// It is gone, and the subscription keeps its incident.
    Absent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Acknowledgement {
    pub by: String,
    pub at: Time,
    pub comment: String,
    /// Reminders go on from here.
    pub until: Option<Time>,
}

/// Hashes of a `watch` expression and of its value. Values of different expressions don't compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Watched {
    pub expression: i64,
    pub value: i64,
}

/// What has become known about an incident's thing or subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Observation {
    /// The thing's present state matches.
    Matches,
    /// It does not, but is no proof of a recovery either.
    Lingers,
    Recovers,
    /// No source reports the thing any more.
    Goes,
    /// An event of a stream matches.
    Arrives,
    /// An event of a stream is the sequel of one that the incident's channels have heard of.
    Follows,
    /// The subscription no longer asks about it.
    Withdrawn,
    /// Nothing but time has passed.
    Clock,
}

/// The circumstances of an observation.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub rule: &'a Rule,
    pub now: Time,
    /// The subscription's `watch` on the thing's latest event.
    pub watched: Option<Watched>,
    /// The end of the owner's mutes that cover that event.
    pub muted_until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Incident {
    /// The version of the subscription under which it was last judged.
    pub version: Id,
    pub phase: Phase,
    pub latest: Latest,
    /// The channels that heard of the opening, and so will hear of the end.
    pub channels: Vec<Id>,
    /// When the thing began to match.
    pub began_at: Time,
    pub told_at: Option<Time>,
    /// Since when it has been waiting for an acknowledgement.
    pub unheeded_since: Time,
    /// As the channels last heard it.
    pub watched: Option<Watched>,
    /// While it flaps: when it will have settled, unless it changes again.
    pub flapping_until: Option<Time>,
    pub muted_until: Option<Time>,
    /// When the clock alone may next change something.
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
            latest: Latest::Recovered,
            channels: Vec::new(),
            began_at: now,
            told_at: None,
            unheeded_since: now,
            watched: None,
            flapping_until: None,
            muted_until: None,
            due_at: None,
            acknowledgement: None,
            closed_at: None,
            ending: None,
        }
    }

    pub fn observe(
        &mut self,
        observation: Observation,
        scene: Scene,
        recent: &mut Recent,
    ) -> Vec<Telling> {
        self.version = scene.rule.version;
        let mut tellings = Vec::new();
        match (self.phase, observation) {
            (Phase::Closed, _) => {}
            (_, Observation::Arrives | Observation::Follows) => {
                self.tell_news(observation, scene, &mut tellings)
            }
            (Phase::Told, _) => {}
            _ => {
                self.take_in(observation, scene, recent, &mut tellings);
                if self.phase != Phase::Closed {
                    self.due_at = self.tell_what_is_due(scene, recent, &mut tellings);
                }
            }
        }
        tellings.retain(|telling| !telling.channels.is_empty());
        tellings
    }

    /// What an edit of the subscription means, given what the edited one makes of the stored event.
    /// It is never a recovery.
    pub fn after_edit(&self, rule: &Rule, stored: Observation) -> Observation {
        let means_the_same = self.version >= rule.meaning;
        match (self.latest, stored) {
            (Latest::Absent, _) if rule.on_gone == OnGone::Close => Observation::Withdrawn,
            (Latest::Absent, Observation::Matches) => Observation::Clock,
            (_, Observation::Matches) => Observation::Matches,
            (Latest::Absent | Latest::Recovered, _) | (_, Observation::Lingers)
                if means_the_same =>
            {
                Observation::Clock
            }
            // Downstream, a thing that the link no longer carries must not stay as it was.
            _ if rule.is_link => Observation::Goes,
            _ => Observation::Withdrawn,
        }
    }

    /// Stops the reminders and the escalation of an open incident.
    pub fn acknowledge(&mut self, acknowledgement: Acknowledgement) {
        if self.phase == Phase::Open {
            self.due_at = self.due_at.into_iter().chain(acknowledgement.until).min();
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

    fn take_in(
        &mut self,
        observation: Observation,
        scene: Scene,
        recent: &mut Recent,
        tellings: &mut Vec<Telling>,
    ) {
        let Scene { rule, now, .. } = scene;
        let latest = match observation {
            Observation::Clock | Observation::Arrives | Observation::Follows => return,
            Observation::Withdrawn => return self.end(Ending::Withdrawn, now),
            Observation::Matches => Latest::Matching,
            Observation::Lingers => Latest::Lingering,
            Observation::Recovers => Latest::Recovered,
            Observation::Goes => Latest::Absent,
        };
        let before = std::mem::replace(&mut self.latest, latest);
        let flips = (before == Latest::Recovered) != (latest == Latest::Recovered);
        if flips || (latest == Latest::Matching && self.watch_differs(scene)) {
            recent.note_change(rule);
        }
        if flips && self.flapping_until.is_some() {
            self.flapping_until = Some(
                now + rule
                    .flapping
                    .map(|flapping| flapping.within)
                    .unwrap_or_default(),
            );
        }
        if self.phase == Phase::Held && latest != Latest::Matching {
            self.end(Ending::Withdrawn, now);
        } else if latest == Latest::Absent && before != Latest::Absent {
            tellings.extend(self.farewell(NoticeKind::Gone, rule));
            self.flapping_until = None;
            if rule.on_gone == OnGone::Close || before == Latest::Recovered {
                self.end(Ending::Gone, now);
            }
        }
    }

    fn watch_differs(&self, scene: Scene) -> bool {
        matches!((self.watched, scene.watched), (Some(told), Some(seen)) if told.expression == seen.expression && told != seen)
    }
}

#[cfg(test)]
mod tests;

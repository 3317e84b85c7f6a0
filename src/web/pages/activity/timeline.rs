//! What happened in an incident, and why each notice was or was not sent.

use super::deliveries::{Delivery, NOT_SENT, deliveries, delivery, why_inactive};
use super::labels::{ACKNOWLEDGED, BadgeStyle, HELD, Label, Labelled, label};
use super::suppression;
use crate::engine::WithdrawalReason::Paused;
use crate::engine::{Acknowledgement, Ending, Escalation, Latest, Phase, Repeat};
use crate::model::wording::duration;
use crate::model::{Id, NoticeKind, Span, Time};
use crate::services::channels::ChannelState;
use crate::services::incident_history::IncidentHistory;
use crate::services::reports::ListedNotice;
use crate::xpath::Moment;

#[derive(Debug)]
pub(in crate::web) struct TimelineEntry {
    /// `None` for a future step whose time is unknown.
    pub at: Option<Time>,
    pub is_upcoming: bool,
    pub label: Label,
    pub detail: String,
    pub deliveries: Vec<Delivery>,
    /// The kind of the notices that the step is about.
    notice: Option<NoticeKind>,
    is_escalation: bool,
}

impl TimelineEntry {
    /// Its title on the page, where an acknowledgement and its notice must not look like two
    /// acknowledgements. The API gives the label.
    pub(super) fn heading(&self) -> &'static str {
        match self.notice {
            Some(NoticeKind::Acknowledged) => "Channels told",
            _ if self.is_escalation => "Escalated",
            _ => self.label.text,
        }
    }
}

/// The timeline as the page shows it: the notice of an acknowledgement follows it, though both have
/// the same time.
pub(super) fn page_timeline(history: &IncidentHistory, now: Time) -> Vec<TimelineEntry> {
    let mut steps = timeline(history, now);
    for simultaneous in steps.chunk_by_mut(|one, other| one.at == other.at) {
        simultaneous.sort_by_key(|step| step.notice == Some(NoticeKind::Acknowledged));
    }
    steps
}

fn past(at: Time, label: Label, detail: impl Into<String>) -> TimelineEntry {
    TimelineEntry {
        at: Some(at),
        is_upcoming: false,
        label,
        detail: detail.into(),
        deliveries: Vec::new(),
        notice: None,
        is_escalation: false,
    }
}

fn upcoming(at: Option<Time>, text: &'static str, detail: impl Into<String>) -> TimelineEntry {
    TimelineEntry {
        at,
        is_upcoming: true,
        ..past(Time::default(), label(text, BadgeStyle::Neutral), detail)
    }
}

/// An incident's past steps in order, followed by the upcoming ones.
pub(in crate::web) fn timeline(history: &IncidentHistory, now: Time) -> Vec<TimelineEntry> {
    TimelineBuilder(history).build(now)
}

struct TimelineBuilder<'a>(&'a IncidentHistory);

impl std::ops::Deref for TimelineBuilder<'_> {
    type Target = IncidentHistory;

    fn deref(&self) -> &IncidentHistory {
        self.0
    }
}

impl TimelineBuilder<'_> {
    fn build(&self, now: Time) -> Vec<TimelineEntry> {
        let mut steps = Vec::from_iter(self.held_step());
        let mut groups = self
            .notices
            .chunk_by(|a, b| (a.kind, a.at) == (b.kind, b.at))
            .peekable();
        if let Some(at) = self.opened_at {
            let group =
                groups.next_if(|group| (group[0].kind, group[0].at) == (NoticeKind::Matched, at));
            steps.push(self.opened_step(at, group.unwrap_or_default(), now));
        }
        let suppressions = suppression::steps(self).into_iter();
        steps.extend(suppressions.map(|(at, label, detail)| past(at, label, detail)));
        steps.extend(groups.map(|group| self.notice_step(group, now)));
        steps.extend(self.acknowledgements.iter().map(acknowledged_step));
        steps.extend(self.closed_step());
        steps.sort_by_key(|step| step.at);
        steps.extend(self.upcoming_steps());
        steps
    }

    fn held_step(&self) -> Option<TimelineEntry> {
        let began_at = self.incident.state.began_at;
        let detail = match self.opened_at {
            Some(opened_at) if opened_at == began_at => return None,
            Some(opened_at) => format!(
                "It began to match. The subscription held the notice back for {}, in case it would pass.",
                duration(opened_at - began_at)
            ),
            None => format!(
                "It began to match. Nobody is told unless it still does after {}.",
                duration(self.subscription.settings.hold)
            ),
        };
        Some(past(began_at, HELD, detail))
    }

    fn opened_step(&self, at: Time, group: &[ListedNotice], now: Time) -> TimelineEntry {
        let (state, settings) = (&self.incident.state, &self.subscription.settings);
        let detail = match state.ending {
            Some(Ending::News) if self.subscription.moments.contains(&Moment::Previous) => {
                "It changed, and the change matched. That is told once, with no reminder and no recovery."
            }
            Some(Ending::News) => {
                "It arrived and matched. News is told once, with no reminder and no recovery."
            }
            _ if !state.log.entries.is_empty() && !settings.channels.is_empty() => {
                "The incident opened."
            }
            _ if state.muted_until.is_some() && state.channels.is_empty() => {
                "The incident opened. Nothing was sent, as a mute covers the thing."
            }
            _ if state.inhibition.is_some() && state.channels.is_empty() => {
                "The incident opened. Nothing was sent, as another incident explains it."
            }
            _ if settings.channels.is_empty() && state.channels.is_empty() => {
                "The incident opened. Nothing was sent, as the subscription has no channel."
            }
            _ => "The incident opened.",
        };
        let mut step = past(at, NoticeKind::Matched.label(), detail);
        step.deliveries = deliveries(self, group, now);
        let has_notice = |id: Id| {
            let mut notices = self.notices.iter();
            notices.any(|notice| notice.channel == id)
                || state.muted_until.is_some()
                || state.inhibition.is_some()
                || (state.channels.is_empty() && suppression::has_occurred(self))
        };
        for channel in self
            .channels
            .values()
            .filter(|channel| !has_notice(channel.id))
        {
            let (outcome, reason) = match channel.state {
                _ if state.channels.contains(&channel.id) => (
                    label("Expired", BadgeStyle::Neutral),
                    "Its report is older than the history that is kept.",
                ),
                ChannelState::Active => (
                    NOT_SENT,
                    "The channel was not active then, or not one of the subscription's.",
                ),
                inactive => (NOT_SENT, why_inactive(inactive)),
            };
            step.deliveries
                .push(delivery(self, channel.id, outcome, reason));
        }
        step
    }

    /// The step for a non-empty group of notices with the same kind and time.
    fn notice_step(&self, group: &[ListedNotice], now: Time) -> TimelineEntry {
        let ListedNotice { kind, at, .. } = group[0];
        let lasted = duration(at - self.incident.state.began_at);
        let detail = group[0].detail.clone().unwrap_or_default();
        let settings = &self.subscription.settings;
        let is_of_level = |notice: &ListedNotice| {
            !settings.channels.contains(&notice.channel)
                && settings
                    .levels
                    .iter()
                    .any(|level| level.channels.contains(&notice.channel))
        };
        let is_about_level =
            group.iter().all(is_of_level) && self.incident.state.closed_at != Some(at);
        let is_earlier_flapping = |notice: &ListedNotice| {
            (notice.kind, notice.channel) == (NoticeKind::Flapping, group[0].channel)
                && notice.at < at
        };
        let is_escalation = detail.escalated;
        let detail = match kind {
            NoticeKind::Matched if is_about_level && !detail.escalated => {
                format!(
                    "It reached the level {}, so further channels were told.",
                    detail.severity
                )
            }
            NoticeKind::Restored if is_about_level => {
                format!("It left the level {}, and stays open.", detail.severity)
            }
            NoticeKind::Changed if let Some(before) = detail.previous_severity => {
                format!("Its severity went from {before} to {}.", detail.severity)
            }
            NoticeKind::Matched if detail.escalated => {
                "It was unacknowledged for too long, so it goes to further channels.".to_owned()
            }
            NoticeKind::Matched if suppression::ended_at(self, at) => {
                "It still matched, so the notice that had been kept back was sent.".to_owned()
            }
            NoticeKind::Matched if self.notices.iter().any(is_earlier_flapping) => {
                "It had stopped flapping, and still matched.".to_owned()
            }
            NoticeKind::Matched => {
                "It was already open, and channels that had not heard of it were told.".to_owned()
            }
            NoticeKind::Changed => {
                "What the subscription watches changed, which ends any acknowledgement.".to_owned()
            }
            NoticeKind::Flapping => {
                "It keeps coming and going, so nothing more is told until it settles.".to_owned()
            }
            NoticeKind::Acknowledged => format!(
                "The team was told that {} took it.",
                detail.acknowledgement.map(|ack| ack.by).unwrap_or_default()
            ),
            NoticeKind::Blind | NoticeKind::Resumed | NoticeKind::Expectation => String::new(),
            NoticeKind::Reminder => format!("A reminder, unacknowledged after {lasted}."),
            NoticeKind::Restored => format!("It stopped matching after {lasted}."),
            NoticeKind::Gone => match detail.field {
                Some(field) => {
                    format!("After {lasted}, {field} was missing or no longer a number.")
                }
                None => format!("After {lasted}, no source reported it any more."),
            },
            NoticeKind::Withdrawn => match detail.reason {
                Some(reason) => format!("This is no recovery: {}.", reason.explain()),
                None => "This is no recovery.".to_owned(),
            },
        };
        TimelineEntry {
            deliveries: deliveries(self, group, now),
            notice: Some(kind),
            is_escalation,
            ..past(at, kind.label(), detail)
        }
    }

    /// The step for an incident that closed without a notice.
    fn closed_step(&self) -> Option<TimelineEntry> {
        let state = &self.incident.state;
        let (at, ending) = state.closed_at.zip(state.ending)?;
        let (kind, what) = match ending {
            Ending::News => return None,
            Ending::Withdrawn => {
                let is_end =
                    |notice: &ListedNotice| (notice.kind, notice.at) == (NoticeKind::Withdrawn, at);
                let is_silent = !self.notices.iter().any(is_end);
                return is_silent.then(|| past(at, ending.label(), self.why_withdrawn()));
            }
            Ending::Restored => (NoticeKind::Restored, "It stopped matching."),
            Ending::Gone => (NoticeKind::Gone, "No source reported it any more."),
        };
        if let Some(reason) = state.log.withdrawal_reason() {
            let detail = format!("It ended because {}.", reason.explain());
            return Some(past(at, ending.label(), detail));
        }
        if self.notices.iter().any(|notice| notice.kind == kind) {
            return None;
        }
        let why = match state.channels.is_empty() {
            true => "no channel had heard of the opening",
            false => "the subscription was set not to tell when it is over",
        };
        Some(past(
            at,
            ending.label(),
            format!("{what} Nothing was sent, as {why}."),
        ))
    }

    fn why_withdrawn(&self) -> String {
        let (subscription, state) = (&self.subscription, &self.incident.state);
        let is_self_paused = subscription.pause_reason.is_some();
        let logged = state.log.withdrawal_reason();
        if let Some(reason) = logged.filter(|one| !(is_self_paused && *one == Paused)) {
            let reason = reason.explain();
            return format!("It ended because {reason}. That is no recovery, so nothing was sent.");
        }
        let cause = match &subscription.pause_reason {
            _ if subscription.deleted_at.is_some()
                && subscription.deleted_at <= state.closed_at =>
            {
                "was deleted".to_owned()
            }
            Some(reason) => format!("is paused, because {reason}"),
            None => "was paused or edited, or somebody closed the incident".to_owned(),
        };
        format!("The subscription {cause}. That is no recovery, so nothing was sent.")
    }

    /// When a reminder or an escalation is due, `pause` after a notice of the time `at`.
    fn after_delivery(&self, at: Time, pause: Span) -> Time {
        match self.subscription.settings.deliver {
            Some(hours) => hours.after_delivery(at, pause, &self.owner.zone()),
            None => at + pause,
        }
    }

    fn upcoming_steps(&self) -> Vec<TimelineEntry> {
        let (state, settings) = (&self.incident.state, &self.subscription.settings);
        let reminder = match (state.phase, &state.acknowledgement, settings.repeat) {
            (Phase::Notified | Phase::Closed, ..) => return Vec::new(),
            (Phase::Held, ..) => {
                return vec![upcoming(state.due_at, "Opens", "If it still matches then.")];
            }
            _ if state.muted_until.is_some() => upcoming(
                state.muted_until,
                "The mute ends",
                "What it has kept back is told then.",
            ),
            _ if let Some(inhibition) = state.inhibition => upcoming(
                inhibition.until,
                "Its cause ends",
                "If it still matches then, it is told.",
            ),
            _ if state.flapping_until.is_some() => upcoming(
                state.flapping_until,
                "Settles",
                "Its state is told then, unless it changes again.",
            ),
            (_, _, Repeat::Never) => upcoming(
                None,
                "No reminders",
                "The subscription asks for a single notification.",
            ),
            (_, Some(ack), _) if ack.until.is_none() => {
                upcoming(None, "No reminders", "It is acknowledged until it is over.")
            }
            (_, Some(ack), _) => upcoming(
                ack.until,
                "Acknowledgement ends",
                "No reminder is sent until then.",
            ),
            (_, None, Repeat::After(interval)) => {
                let detail = format!(
                    "Every {}, until somebody acknowledges it.",
                    duration(interval)
                );
                upcoming(
                    state
                        .notified_at
                        .map(|at| self.after_delivery(at, interval)),
                    "Next reminder",
                    detail,
                )
            }
        };
        let end = match (settings.restored, state.channels.is_empty()) {
            (false, _) => "Nothing will be sent: the subscription is set not to tell.",
            (true, true) => "Nothing will be sent, unless a channel hears of the opening first.",
            (true, false) => "The channels that heard of it will be told, acknowledged or not.",
        };
        let is_pending = |escalation: &&Escalation| {
            state.acknowledgement.is_none()
                && escalation
                    .channels
                    .iter()
                    .any(|id| !state.channels.contains(id))
        };
        let escalation = settings.escalate.as_ref().filter(is_pending);
        let escalation = escalation.map(|escalation| {
            upcoming(
                Some(self.after_delivery(state.unacknowledged_since, escalation.after)),
                "Escalates",
                "Unless somebody acknowledges it.",
            )
        });
        let stays = match state.latest {
            Latest::Lingering => {
                Some("It no longer matches, but the data does not show a recovery.")
            }
            Latest::Absent => {
                Some("Its thing is gone, which the subscription does not take for a recovery.")
            }
            Latest::Matching | Latest::Recovered => None,
        };
        let mut timed = Vec::from_iter([reminder].into_iter().chain(escalation));
        timed.sort_by_key(|step| step.at);
        let stays = stays.map(|why| upcoming(None, "Stays open", why));
        let end = upcoming(None, "When it is over", end);
        stays.into_iter().chain(timed).chain([end]).collect()
    }
}

fn acknowledged_step(ack: &Acknowledgement) -> TimelineEntry {
    let mut detail = format!("By {}", ack.by);
    if let Some(until) = ack.until {
        // Round up, because the expiry was computed just before the acknowledgement was stored.
        let span = until + Span(999) - ack.at;
        detail += &format!(", for {}", duration(span));
    }
    detail += &match ack.comment.as_str() {
        "" => ".".to_owned(),
        comment => format!(": “{comment}”"),
    };
    past(ack.at, ACKNOWLEDGED, detail)
}

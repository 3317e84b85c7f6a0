//! What happened in an incident, and why each notice was or was not sent.

use super::wording::{ACKNOWLEDGED, HELD, Label, Labelled, Tone, label};
use crate::engine::reporting::{self, NoticeQueue};
use crate::engine::{Ending, Escalation, Frequency, Latest, Phase, Repeat};
use crate::model::wording::duration;
use crate::model::{Id, NoticeKind, Span, Time};
use crate::services::channels::ChannelState;
use crate::services::incident_history::IncidentHistory;
use crate::services::reports::{ListedNotice, ReportRecord, ReportState};

#[derive(Debug)]
pub(in crate::web) struct Step {
    /// `None` for what has no time yet.
    pub at: Option<Time>,
    pub is_ahead: bool,
    pub label: Label,
    pub detail: String,
    pub deliveries: Vec<Delivery>,
}

/// What became of a step's notice on one channel.
#[derive(Debug)]
pub(in crate::web) struct Delivery {
    pub channel: Id,
    pub channel_name: String,
    pub outcome: Label,
    pub reason: String,
    pub report: Option<Id>,
    /// When it is next tried.
    pub due_at: Option<Time>,
}

const NOT_SENT: Label = label("Not sent", Tone::Plain);
const WAITING: Label = label("Waiting", Tone::Wary);

fn past(at: Time, label: Label, detail: impl Into<String>) -> Step {
    Step {
        at: Some(at),
        is_ahead: false,
        label,
        detail: detail.into(),
        deliveries: Vec::new(),
    }
}

fn ahead(at: Option<Time>, text: &'static str, detail: impl Into<String>) -> Step {
    Step {
        at,
        is_ahead: true,
        ..past(Time::default(), label(text, Tone::Plain), detail)
    }
}

/// An incident's past in order, followed by what lies ahead.
pub(in crate::web) fn timeline(history: &IncidentHistory, now: Time) -> Vec<Step> {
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
    fn build(&self, now: Time) -> Vec<Step> {
        let mut steps = Vec::from_iter(self.holding());
        let mut rounds = self
            .notices
            .chunk_by(|a, b| (a.kind, a.at) == (b.kind, b.at))
            .peekable();
        if let Some(at) = self.opened_at {
            let round =
                rounds.next_if(|round| (round[0].kind, round[0].at) == (NoticeKind::Matched, at));
            steps.push(self.opening(at, round.unwrap_or_default(), now));
        }
        steps.extend(rounds.map(|round| self.telling(round, now)));
        steps.extend(self.acknowledging());
        steps.extend(self.silent_closing());
        steps.sort_by_key(|step| step.at);
        steps.extend(self.outlook());
        steps
    }

    fn holding(&self) -> Option<Step> {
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

    fn opening(&self, at: Time, round: &[ListedNotice], now: Time) -> Step {
        let (state, settings) = (&self.incident.state, &self.subscription.settings);
        let detail = match state.ending {
            Some(Ending::News) => {
                "It arrived and matched. News is told once, with no reminder and no recovery."
            }
            _ if state.muted_until.is_some() && state.channels.is_empty() => {
                "The incident opened. Nothing was sent, as a mute covers the thing."
            }
            _ if settings.channels.is_empty() && state.channels.is_empty() => {
                "The incident opened. Nothing was sent, as the subscription has no channel."
            }
            _ => "The incident opened.",
        };
        let mut step = past(at, NoticeKind::Matched.label(), detail);
        step.deliveries = self.deliveries(round, now);
        let has_notice = |id: Id| {
            let mut notices = self.notices.iter();
            notices.any(|notice| notice.channel == id) || state.muted_until.is_some()
        };
        for channel in self
            .channels
            .values()
            .filter(|channel| !has_notice(channel.id))
        {
            let (outcome, reason) = match channel.state {
                _ if state.channels.contains(&channel.id) => (
                    label("Expired", Tone::Plain),
                    "Its report is older than the history that is kept.",
                ),
                ChannelState::Active => (
                    NOT_SENT,
                    "The channel was not active then, or not one of the subscription's.",
                ),
                inactive => (NOT_SENT, why_inactive(inactive)),
            };
            step.deliveries
                .push(self.delivery(channel.id, outcome, reason));
        }
        step
    }

    /// `round` is notices of one kind and time, and has at least one.
    fn telling(&self, round: &[ListedNotice], now: Time) -> Step {
        let ListedNotice { kind, at, .. } = round[0];
        let lasted = duration(at - self.incident.state.began_at);
        let said = round[0].detail.clone().unwrap_or_default();
        let detail = match kind {
            NoticeKind::Matched if said.escalated => {
                "Nobody had acknowledged it, so further channels were told.".to_owned()
            }
            NoticeKind::Matched => {
                "It still matched after a mute or after flapping, or a channel was added."
                    .to_owned()
            }
            NoticeKind::Changed => {
                "What the subscription watches changed, which ends any acknowledgement.".to_owned()
            }
            NoticeKind::Flapping => {
                "It keeps coming and going, so nothing more is told until it settles.".to_owned()
            }
            NoticeKind::Acknowledged => format!(
                "The team was told that {} took it.",
                said.acknowledgement
                    .map(|given| given.by)
                    .unwrap_or_default()
            ),
            NoticeKind::Blind | NoticeKind::Resumed | NoticeKind::Expectation => String::new(),
            NoticeKind::Reminder => format!("A reminder, unacknowledged after {lasted}."),
            NoticeKind::Restored => format!("It stopped matching after {lasted}."),
            NoticeKind::Gone => match said.field {
                Some(field) => {
                    format!("After {lasted}, {field} was missing or no longer a number.")
                }
                None => format!("After {lasted}, no source reported it any more."),
            },
            NoticeKind::Withdrawn => match said.reason {
                Some(reason) => format!("This is no recovery: {}.", reason.explain()),
                None => "This is no recovery.".to_owned(),
            },
        };
        let mut step = past(at, kind.label(), detail);
        step.deliveries = self.deliveries(round, now);
        step
    }

    fn acknowledging(&self) -> Option<Step> {
        let given = self.incident.state.acknowledgement.as_ref()?;
        let mut detail = format!("By {}", given.by);
        if let Some(until) = given.until {
            // The expiry was reckoned an instant before the acknowledgement was stored.
            let span = until + Span(999) - given.at;
            detail += &format!(", for {}", duration(span));
        }
        detail += &match given.comment.as_str() {
            "" => ".".to_owned(),
            comment => format!(": “{comment}”"),
        };
        Some(past(given.at, ACKNOWLEDGED, detail))
    }

    /// The end of an incident of which no notice was made.
    fn silent_closing(&self) -> Option<Step> {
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

    fn outlook(&self) -> Vec<Step> {
        let (state, settings) = (&self.incident.state, &self.subscription.settings);
        let reminder = match (state.phase, &state.acknowledgement, settings.repeat) {
            (Phase::Notified | Phase::Closed, ..) => return Vec::new(),
            (Phase::Held, ..) => {
                return vec![ahead(state.due_at, "Opens", "If it still matches then.")];
            }
            _ if state.muted_until.is_some() => ahead(
                state.muted_until,
                "The mute ends",
                "What it has kept back is told then.",
            ),
            _ if state.flapping_until.is_some() => ahead(
                state.flapping_until,
                "Settles",
                "Its state is told then, unless it changes again.",
            ),
            (_, _, Repeat::Never) => ahead(
                None,
                "No reminders",
                "The subscription asks for a single notification.",
            ),
            (_, Some(given), _) if given.until.is_none() => {
                ahead(None, "No reminders", "It is acknowledged until it is over.")
            }
            (_, Some(given), _) => ahead(
                given.until,
                "Acknowledgement ends",
                "No reminder is sent until then.",
            ),
            (_, None, Repeat::After(pause)) => {
                let detail = format!("Every {}, until somebody acknowledges it.", duration(pause));
                ahead(
                    state.notified_at.map(|at| at + pause),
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
        let unheard = |escalation: &&Escalation| {
            state.acknowledgement.is_none()
                && escalation
                    .channels
                    .iter()
                    .any(|id| !state.channels.contains(id))
        };
        let escalation = settings.escalate.as_ref().filter(unheard);
        let escalation = escalation.map(|escalation| {
            ahead(
                Some(state.unacknowledged_since + escalation.after),
                "Escalates",
                "Unless somebody acknowledges it.",
            )
        });
        let stays = match state.latest {
            Latest::Lingering => Some(
                "It no longer matches, but does not show the recovery that the subscription asks for.",
            ),
            Latest::Absent => {
                Some("Its thing is gone, which the subscription does not take for a recovery.")
            }
            Latest::Matching | Latest::Recovered => None,
        };
        let steps = [
            stays.map(|why| ahead(None, "Stays open", why)),
            Some(reminder),
            escalation,
            Some(ahead(None, "When it is over", end)),
        ];
        steps.into_iter().flatten().collect()
    }

    fn deliveries(&self, round: &[ListedNotice], now: Time) -> Vec<Delivery> {
        let fate = |notice: &ListedNotice| match notice.report.and_then(|id| self.reports.get(&id))
        {
            Some(report) => self.reported(report),
            None => self.waiting(notice, now),
        };
        round.iter().map(fate).collect()
    }

    fn reported(&self, report: &ReportRecord) -> Delivery {
        let attempts = self
            .attempts
            .iter()
            .filter(|attempt| attempt.report == report.id);
        let (count, last) = (attempts.clone().count(), attempts.clone().next_back());
        let reason = match (report.state, last) {
            (ReportState::Delivered, _) if count > 1 => format!("At attempt {count}."),
            (ReportState::Delivered, _) => String::new(),
            (_, Some(last)) if !last.delivered => format!("Attempt {count}: {}", last.detail),
            _ => "Its report is in the channel's queue.".to_owned(),
        };
        let is_retried = report.state == ReportState::Pending && report.schedule.retries > 0;
        Delivery {
            report: Some(report.id),
            due_at: is_retried.then_some(report.schedule.due_at),
            ..self.delivery(report.channel, report.label(), reason)
        }
    }

    fn waiting(&self, notice: &ListedNotice, now: Time) -> Delivery {
        let state = self
            .channels
            .get(&notice.channel)
            .map(|channel| channel.state);
        if let Some(inactive) = state.filter(|state| *state != ChannelState::Active) {
            return self.delivery(notice.channel, NOT_SENT, why_inactive(inactive));
        }
        let (profile, pace) = (self.owner.profile, notice.pace.0);
        let frequency = pace.frequency.unwrap_or(profile.frequency);
        let notice_queues = self
            .notice_queues
            .get(&notice.channel)
            .into_iter()
            .flatten();
        let on_its_clock: Vec<NoticeQueue> = notice_queues
            .filter(|queue| queue.pace.frequency.unwrap_or(profile.frequency) == frequency)
            .copied()
            .collect();
        let due_at = reporting::plan(&on_its_clock, profile, &self.owner.zone(), now).next;
        let reason = match (due_at, frequency) {
            (None, _) => "It goes out once the channel's earlier reports have.".to_owned(),
            (_, Frequency::Daily(_)) => "It waits for the daily digest.".to_owned(),
            (_, Frequency::Every(pause))
                if on_its_clock
                    .iter()
                    .any(|g| g.reported_at.map(|at| at + pause) == due_at) =>
            {
                format!(
                    "The channel gets at most one report every {}.",
                    duration(pause)
                )
            }
            _ => format!(
                "Notices gather for {}, to go out in one report.",
                duration(pace.gather.unwrap_or(profile.gather))
            ),
        };
        Delivery {
            due_at,
            ..self.delivery(notice.channel, WAITING, reason)
        }
    }

    fn delivery(&self, channel: Id, outcome: Label, reason: impl Into<String>) -> Delivery {
        let name = self
            .channels
            .get(&channel)
            .map(|channel| channel.name.clone());
        Delivery {
            channel,
            channel_name: name.unwrap_or_default(),
            outcome,
            reason: reason.into(),
            report: None,
            due_at: None,
        }
    }
}

fn why_inactive(state: ChannelState) -> &'static str {
    match state {
        ChannelState::Unverified => "The address is not confirmed yet.",
        ChannelState::Deleted => "The channel is deleted.",
        ChannelState::Disabled | ChannelState::Active => "The channel is disabled.",
    }
}

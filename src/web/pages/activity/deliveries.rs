//! What became of an incident's notices on each channel, and why.

use super::labels::{BadgeStyle, Label, Labelled, label};
use crate::engine::Frequency;
use crate::engine::reporting::{self, NoticeQueue};
use crate::model::wording::duration;
use crate::model::{Id, Receiver, Time};
use crate::services::channels::ChannelState;
use crate::services::incident_history::IncidentHistory;
use crate::services::reports::{ListedNotice, ReportRecord, ReportState};

/// The delivery status of a step's notice on one channel.
#[derive(Debug)]
pub(in crate::web) struct Delivery {
    pub channel: Id,
    pub channel_name: String,
    pub outcome: Label,
    pub reason: String,
    pub report: Option<Id>,
    /// The time of the next attempt.
    pub due_at: Option<Time>,
}

pub(super) const NOT_SENT: Label = label("Not sent", BadgeStyle::Neutral);
const WAITING: Label = label("Waiting", BadgeStyle::Warning);

pub(super) fn deliveries(
    history: &IncidentHistory,
    group: &[ListedNotice],
    now: Time,
) -> Vec<Delivery> {
    let of_notice =
        |notice: &ListedNotice| match notice.report.and_then(|id| history.reports.get(&id)) {
            Some(report) => reported(history, report),
            None => waiting(history, notice, now),
        };
    group.iter().map(of_notice).collect()
}

fn reported(history: &IncidentHistory, report: &ReportRecord) -> Delivery {
    let attempts = history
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
        ..delivery(history, report.channel, report.label(), reason)
    }
}

fn waiting(history: &IncidentHistory, notice: &ListedNotice, now: Time) -> Delivery {
    let state = history
        .channels
        .get(&notice.channel)
        .map(|channel| channel.state);
    if let Some(inactive) = state.filter(|state| *state != ChannelState::Active) {
        return delivery(history, notice.channel, NOT_SENT, why_inactive(inactive));
    }
    let (profile, pace) = (history.owner.profile, notice.pace.0);
    if pace.is_held {
        return Delivery {
            due_at: Some(notice.at + profile.gather),
            ..delivery(
                history,
                notice.channel,
                WAITING,
                "It waits in case its cause arrives.",
            )
        };
    }
    let channel = history.channels.get(&notice.channel);
    let receiver = channel.map_or(Receiver::Person, |channel| channel.kind.receiver());
    let (zone, frequency) = (
        history.owner.zone(),
        pace.effective_frequency(receiver, profile),
    );
    let notice_queues = history
        .notice_queues
        .get(&notice.channel)
        .into_iter()
        .flatten();
    let same_frequency: Vec<NoticeQueue> = notice_queues
        .filter(|queue| queue.pace.effective_frequency(receiver, profile) == frequency)
        .filter(|queue| queue.pace.hours == pace.hours)
        .copied()
        .collect();
    let due_at = reporting::plan(&same_frequency, receiver, profile, &zone, now).next;
    let reason = match (due_at, frequency) {
        (None, _) => "It goes out once the channel's earlier reports have.".to_owned(),
        _ if let Some(hours) = pace.hours.filter(|hours| !hours.contains(now, &zone)) => {
            format!("It waits for the hours of delivery, {hours}.")
        }
        (_, Frequency::Daily(_)) => "It waits for the daily digest.".to_owned(),
        (_, Frequency::Every(interval))
            if same_frequency
                .iter()
                .any(|queue| queue.reported_at.map(|at| at + interval) == due_at) =>
        {
            format!(
                "The channel gets at most one report every {}.",
                duration(interval)
            )
        }
        _ => format!(
            "Notices gather for {}, to go out in one report.",
            duration(pace.gather.unwrap_or(profile.gather))
        ),
    };
    Delivery {
        due_at,
        ..delivery(history, notice.channel, WAITING, reason)
    }
}

pub(super) fn delivery(
    history: &IncidentHistory,
    channel: Id,
    outcome: Label,
    reason: impl Into<String>,
) -> Delivery {
    let name = history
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

pub(super) fn why_inactive(state: ChannelState) -> &'static str {
    match state {
        ChannelState::Unverified => "The address is not confirmed yet.",
        ChannelState::Deleted => "The channel is deleted.",
        ChannelState::Disabled | ChannelState::Active => "The channel is disabled.",
    }
}

//! Counting the reports that a replay's notices would make, by the outbox's own rules.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use crate::engine::changeset::NewNotice;
use crate::engine::reporting::{self, NoticeQueue, Profile, ReportPace};
use crate::model::{Id, Receiver, Time};

pub(crate) struct ReportCounter {
    profile: Profile,
    zone: TimeZone,
    receivers: BTreeMap<Id, Receiver>,
    /// By channel: its queues, and when they must next be looked at.
    channels: BTreeMap<Id, (Vec<NoticeQueue>, Option<Time>)>,
    notices: usize,
    reports: usize,
}

impl ReportCounter {
    pub fn new(profile: Profile, zone: TimeZone, receivers: BTreeMap<Id, Receiver>) -> Self {
        Self {
            profile,
            zone,
            receivers,
            channels: BTreeMap::new(),
            notices: 0,
            reports: 0,
        }
    }

    pub(super) fn receivers(&self) -> &BTreeMap<Id, Receiver> {
        &self.receivers
    }

    /// Takes notices in the order of their times.
    pub(super) fn add(&mut self, notice: &NewNotice, at: Time) {
        let pace = ReportPace {
            is_held: false,
            ..notice.pace
        };
        for &channel in &notice.channels {
            self.notices += 1;
            self.report_before(channel, at);
            let (queues, next) = self.channels.entry(channel).or_default();
            match queues.iter_mut().find(|queue| queue.pace == pace) {
                Some(queue) => queue.waiting_since = queue.waiting_since.or(Some(at)),
                None => queues.push(NoticeQueue {
                    pace,
                    waiting_since: Some(at),
                    reported_at: None,
                }),
            }
            *next = Some(at);
        }
    }

    /// The numbers of notices and of reports, once those that still wait have been sent too.
    pub fn finish(mut self) -> (usize, usize) {
        for channel in Vec::from_iter(self.channels.keys().copied()) {
            self.report_before(channel, Time(i64::MAX));
        }
        (self.notices, self.reports)
    }

    fn report_before(&mut self, channel: Id, until: Time) {
        let receiver = self.receivers.get(&channel).copied();
        let receiver = receiver.unwrap_or(Receiver::Person);
        let (queues, next) = self.channels.entry(channel).or_default();
        while let Some(now) = next.filter(|next| *next < until) {
            let plan = reporting::plan(queues, receiver, self.profile, &self.zone, now);
            if plan.due.is_empty() {
                *next = plan.next.filter(|next| *next > now);
                continue;
            }
            self.reports += 1;
            for queue in queues.iter_mut().filter(|one| plan.due.contains(&one.pace)) {
                (queue.waiting_since, queue.reported_at) = (None, Some(now));
            }
        }
    }
}

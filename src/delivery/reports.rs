//! Grouping the notices that wait for channels into new reports.

use std::collections::HashMap;

use super::channel::{Batching, MAX_COMPLETE_NOTICES, batching};
use crate::engine::ReportPace;
use crate::model::{Id, Time};
use crate::store::{Channel, ReportRecord, ReportState, Result, Schedule, Tx, WaitingNotice};

/// Bounds the transaction that creates a report for mail or chat.
const MAX_ABRIDGED_NOTICES: usize = 10_000;
/// The limit for the events in a report for a program. A single event may exceed it.
const MAX_COMPLETE_EVENT_BYTES: i64 = 4 << 20;
/// A channel's queue is short if no more notices wait for it. Those of many are read at once.
pub(super) const SHORT_QUEUE: i64 = 10;
/// Once a transaction has read this many notices of long queues, it reads no further one.
const NOTICES_PER_TRANSACTION: usize = 500;

/// The reports that one transaction creates. They are written together, by [`store`](Self::store).
#[derive(Default)]
pub(super) struct NewReports {
    /// The new reports, and others whose schedules have changed.
    pub changed: Vec<ReportRecord>,
    /// By channel, all notices of the short queues.
    short_queues: HashMap<Id, Vec<WaitingNotice>>,
    read_from_long_queues: usize,
    /// Each notice with its report.
    assignments: Vec<(Id, Id)>,
    /// Each emptied queue with the time of its report, if it had notices.
    emptied: Vec<(Id, ReportPace, Option<Time>)>,
}

impl NewReports {
    pub async fn load(tx: &mut Tx, channels: &[Id]) -> Result<Self> {
        Ok(Self {
            short_queues: tx.short_notice_queues(channels, SHORT_QUEUE).await?,
            ..Self::default()
        })
    }

    pub fn has_room_for(&self, channel: Id) -> bool {
        self.read_from_long_queues < NOTICES_PER_TRANSACTION || self.has_short_queue(channel)
    }

    pub fn has_short_queue(&self, channel: Id) -> bool {
        self.short_queues.contains_key(&channel)
    }

    /// Creates a report from the notices waiting in `paces`. Those that don't fit stay due.
    pub async fn create(
        &mut self,
        tx: &mut Tx,
        channel: &Channel,
        paces: &[ReportPace],
        now: Time,
    ) -> Result<Option<ReportRecord>> {
        let (max_notices, max_bytes) = match batching(channel.kind, &channel.settings) {
            Batching::Abridged => (MAX_ABRIDGED_NOTICES, i64::MAX),
            Batching::Complete => (MAX_COMPLETE_NOTICES, MAX_COMPLETE_EVENT_BYTES),
            Batching::Single => (1, i64::MAX),
        };
        let waiting = match self.short_queues.remove(&channel.id) {
            Some(mut all) => {
                all.retain(|notice| paces.contains(&notice.pace));
                all
            }
            None => {
                let oldest = (tx.waiting_notices(channel.id, paces, max_notices + 1)).await?;
                self.read_from_long_queues += oldest.len();
                oldest
            }
        };
        let (mut count, mut size) = (0, 0);
        for notice in waiting.iter().take(max_notices) {
            if count > 0 && size + notice.size > max_bytes {
                break;
            }
            (count, size) = (count + 1, size + notice.size);
        }
        if count == waiting.len() {
            let reported_at = (count > 0).then_some(now);
            (self.emptied).extend(paces.iter().map(|pace| (channel.id, *pace, reported_at)));
        }
        if count == 0 {
            return Ok(None);
        }
        let report = ReportRecord {
            id: tx.next_id(),
            owner: channel.owner,
            channel: channel.id,
            created_at: now,
            notices: count as i64,
            size,
            state: ReportState::Pending,
            schedule: Schedule::immediate(now),
            finished_at: None,
        };
        (self.assignments).extend(waiting[..count].iter().map(|one| (one.id, report.id)));
        self.changed.push(report.clone());
        Ok(Some(report))
    }

    pub async fn store(self, tx: &mut Tx) -> Result<()> {
        tx.put_reports(&self.changed).await?;
        tx.assign_notices(&self.assignments).await?;
        tx.mark_queues_empty(&self.emptied).await
    }
}

//! Reading the channels that are due into the scheduler, at a bounded share of the processor.
//!
//! A channel stays due while it waits in the scheduler, so each read would return a backlog again.
//! Most reads therefore leave the busy owners out, and a long read is followed by a longer pause.

use std::time::{Duration, Instant};

use super::scheduler::Scheduler;
use crate::model::{Id, Span, Time};
use crate::store::{Db, Result, Store};

/// How often the database is checked for work that other processes have committed.
pub(super) const POLL_INTERVAL: Span = Span(500);
/// A read of up to this many channels needs no pause.
const FEW_CHANNELS: usize = 50;
const PAUSE_FACTOR: i64 = 10;

#[derive(Default)]
pub(super) struct DueChannels {
    /// When some channel may next be due.
    wanted_at: Time,
    /// The end of the pause after the last read that left the busy owners out.
    allowed_at: Time,
    /// The end of the pause after the last read of all owners.
    all_allowed_at: Time,
}

impl DueChannels {
    pub fn until_next_read(&self) -> Duration {
        let pause = self.wanted_at.max(self.allowed_at) - Time::now();
        // A longer pause means that the clock has been set back.
        (if pause > POLL_INTERVAL {
            Span::ZERO
        } else {
            pause
        })
        .duration()
    }

    pub fn expect_one_at(&mut self, at: Time) {
        self.wanted_at = self.wanted_at.min(at);
    }

    /// Adds the channels that are due now, except those of busy owners. It does nothing during a pause.
    pub async fn read_quiet_owners(
        &self,
        db: &mut Db,
        node: Option<Id>,
        scheduler: &mut Scheduler,
    ) -> Result<()> {
        let now = Time::now();
        if now >= self.allowed_at {
            let channels = db
                .channels_due_by(now, node, &scheduler.busy_owners())
                .await?;
            channels
                .into_iter()
                .for_each(|channel| scheduler.add(channel));
        }
        Ok(())
    }

    pub async fn read(&mut self, store: &Store, scheduler: &mut Scheduler) -> Result<()> {
        let now = Time::now();
        (self.wanted_at, self.allowed_at) = (now + POLL_INTERVAL, now);
        self.all_allowed_at = self.all_allowed_at.min(self.wanted_at);
        let reads_all = now >= self.all_allowed_at;
        let skipped = match reads_all {
            true => Vec::new(),
            false => scheduler.busy_owners(),
        };
        let (mut db, began) = (store.read().await?, Instant::now());
        let channels = (db.channels_due_by(self.wanted_at, store.node(), &skipped)).await?;
        if channels.len() > FEW_CHANNELS {
            let pause = Span(began.elapsed().as_millis() as i64 * PAUSE_FACTOR);
            let pause_ends = now + pause.min(POLL_INTERVAL);
            match reads_all {
                true => self.all_allowed_at = pause_ends,
                false => self.allowed_at = pause_ends,
            }
        }
        if !skipped.is_empty() {
            self.expect_one_at(self.all_allowed_at);
        }
        for channel in channels {
            match channel.due_at <= now {
                true => scheduler.add(channel),
                false => self.expect_one_at(channel.due_at),
            }
        }
        Ok(())
    }
}

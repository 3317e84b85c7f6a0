//! Sharing the write lock fairly between workloads, by start-time fair queuing.
//!
//! The next turn goes to the waiting workload that has held the lock for the least time. So a push
//! of a quiet event type waits for one transaction, and not for the polls of a thousand feeds.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};

use crate::model::lock;

/// The batches of one workload take their turns in order of arrival.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Workload {
    /// What the sources of this event type report.
    Events(String),
    /// Timers, catching up and the other background jobs.
    Jobs,
    /// The steps of fan-outs and of withdrawals.
    Deferred,
    Outbox,
}

/// Lets one batch at a time ask for the write lock, so that users' requests get in between.
#[derive(Default)]
pub(crate) struct BatchQueue(Arc<Mutex<Shares>>);

#[derive(Default)]
struct Shares {
    by_workload: HashMap<Workload, Share>,
    /// What the latest turn's workload had used. An idle workload rejoins here, and so saves up nothing.
    virtual_time: Duration,
    is_taken: bool,
    became_idle: Arc<Notify>,
    /// Since when no turn has got the database's lock, though one has asked for it.
    blocked_since: Option<Instant>,
}

#[derive(Default)]
struct Share {
    used: Duration,
    waiting: VecDeque<oneshot::Sender<Turn>>,
}

/// Dropping it passes the turn on.
pub(crate) struct Turn {
    shares: Arc<Mutex<Shares>>,
    workload: Workload,
    began: Instant,
}

impl BatchQueue {
    /// Waits for the workload's turn, and then begins a transaction.
    pub async fn begin<T, E>(
        &self,
        workload: Workload,
        begin: impl Future<Output = Result<T, E>>,
    ) -> Result<(T, Turn), E> {
        let turn = self.turn(workload).await;
        lock(&self.0).blocked_since.get_or_insert_with(Instant::now);
        let transaction = begin.await?;
        lock(&self.0).blocked_since = None;
        Ok((transaction, turn))
    }

    /// For how long the database has not given its lock.
    pub fn blocked_for(&self) -> Duration {
        (lock(&self.0).blocked_since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Returns once no batch has the turn.
    pub async fn idle(&self) {
        let became_idle = {
            let shares = lock(&self.0);
            (shares.is_taken).then(|| shares.became_idle.clone().notified_owned())
        };
        if let Some(became_idle) = became_idle {
            became_idle.await;
        }
    }

    async fn turn(&self, workload: Workload) -> Turn {
        let (sender, receiver) = oneshot::channel();
        let was_taken = {
            let shares = &mut *lock(&self.0);
            let share = shares.by_workload.entry(workload).or_default();
            share.used = share.used.max(shares.virtual_time);
            share.waiting.push_back(sender);
            std::mem::replace(&mut shares.is_taken, true)
        };
        if !was_taken {
            give_next_turn(&self.0);
        }
        (receiver.await)
            .expect("the queue keeps a sender until it has sent or its receiver is gone")
    }
}

impl Shares {
    fn next(&mut self) -> Option<(Workload, oneshot::Sender<Turn>)> {
        loop {
            let waiting = (self.by_workload.iter_mut()).filter(|(_, one)| !one.waiting.is_empty());
            let least_served = waiting.min_by_key(|(_, share)| share.used);
            self.is_taken = least_served.is_some();
            let Some((workload, share)) = least_served else {
                self.became_idle.notify_waiters();
                return None;
            };
            if let Some(sender) = share.waiting.pop_front().filter(|one| !one.is_closed()) {
                self.virtual_time = share.used;
                return Some((workload.clone(), sender));
            }
        }
    }
}

fn give_next_turn(shares: &Arc<Mutex<Shares>>) {
    let next = lock(shares).next();
    if let Some((workload, sender)) = next {
        // If the waiter has just given up, the turn is dropped here, and so goes to the next.
        let turn = Turn {
            shares: shares.clone(),
            workload,
            began: Instant::now(),
        };
        sender.send(turn).ok();
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(share) = lock(&self.shares).by_workload.get_mut(&self.workload) {
            share.used += self.began.elapsed();
        }
        give_next_turn(&self.shares);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::BoxFuture;

    use super::*;

    fn events(event_type: &str) -> Workload {
        Workload::Events(event_type.to_owned())
    }

    fn join(queue: &BatchQueue, workload: Workload) -> BoxFuture<'_, Turn> {
        let mut waiting = queue.turn(workload).boxed();
        assert!((&mut waiting).now_or_never().is_none());
        waiting
    }

    /// Ends a turn as if it had lasted so many seconds more.
    fn end(mut turn: Turn, seconds: u64) {
        turn.began -= Duration::from_secs(seconds);
    }

    #[test]
    fn the_workload_that_has_used_the_least_time_goes_next() {
        let queue = BatchQueue::default();
        let fan_out = queue.turn(Workload::Deferred).now_or_never().unwrap();
        let next_fan_out = join(&queue, Workload::Deferred);
        let [first, second, third] = [(); 3].map(|()| join(&queue, events("Entry")));
        end(fan_out, 30);
        let first = first.now_or_never().unwrap();
        let door = join(&queue, events("Door"));
        end(first, 20);
        end(door.now_or_never().unwrap(), 0);
        end(second.now_or_never().unwrap(), 20);
        end(next_fan_out.now_or_never().unwrap(), 0);
        assert!(third.now_or_never().is_some());
    }

    #[test]
    fn a_batch_that_gives_up_passes_its_turn_on() {
        let queue = BatchQueue::default();
        let turn = queue.turn(Workload::Jobs).now_or_never().unwrap();
        let [early, late, last] = [(); 3].map(|()| join(&queue, Workload::Jobs));
        drop((early, turn, late));
        drop(last.now_or_never().unwrap());
        assert!(queue.turn(Workload::Jobs).now_or_never().is_some());
    }
}

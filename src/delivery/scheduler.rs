//! Which channels may send next: owners take turns, and none can occupy all the sending slots.
//!
//! An owner may start a send only while they hold fewer slots than are free. So one owner with any
//! number of hanging webhooks holds half of the slots, a second a quarter, and so on.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::model::Id;
use crate::store::DueChannel;

const SHARED_SLOTS: usize = 400;
/// An owner gets this many slots even when the shared ones are taken, up to [`MAX_SLOTS`].
const GUARANTEED_SLOTS: usize = 2;
/// Each send holds a socket, and a process is commonly limited to 1,024.
const MAX_SLOTS: usize = 600;
/// The size of the SMTP pool, so that no report spends its timeout waiting for a connection.
pub(super) const MAX_CONCURRENT_MAILS: usize = 8;
const MAX_CONCURRENT_RENDERS: usize = 2;
/// How many bytes of events an owner's reports may hold in memory while they are being sent.
pub(super) const MAX_BYTES_IN_FLIGHT: u32 = 16 << 20;
/// An owner with this many channels in the scheduler is busy.
const BUSY_CHANNELS: usize = 20;
const MAX_LISTED_OWNERS: usize = 100;

/// The channels that take one turn between them: those of a user and of the teams that share their
/// quotas. The failing ones have a share of their own, so that they don't delay the working ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ShareId {
    quota_owner: Id,
    is_failing: bool,
}

impl ShareId {
    fn of(channel: &DueChannel) -> Self {
        Self {
            quota_owner: channel.quota_owner,
            is_failing: channel.is_failing,
        }
    }
}

/// What the sends of one share may use at once.
pub(super) struct Permits {
    pub bytes: Semaphore,
    pub mails: Semaphore,
    pub renders: Semaphore,
}

impl Default for Permits {
    fn default() -> Self {
        Self {
            bytes: Semaphore::new(MAX_BYTES_IN_FLIGHT as usize),
            mails: Semaphore::new(MAX_CONCURRENT_MAILS),
            renders: Semaphore::new(MAX_CONCURRENT_RENDERS),
        }
    }
}

#[derive(Default)]
struct Share {
    waiting: VecDeque<DueChannel>,
    slots: usize,
    permits: Arc<Permits>,
}

#[derive(Default)]
pub(super) struct Scheduler {
    shares: HashMap<ShareId, Share>,
    /// The shares that have waiting channels, in the order of their turns.
    turns: VecDeque<ShareId>,
    /// By owner, the channels that wait or hold a slot.
    channels: HashMap<Id, HashSet<Id>>,
    slots: usize,
    /// The quota owners whose long queues of notices were read while others had to wait, latest last.
    recently_served: Vec<Id>,
}

impl Scheduler {
    /// Queues a channel, unless it waits or holds a slot already.
    pub fn add(&mut self, channel: DueChannel) {
        if !(self.channels.entry(channel.owner).or_default()).insert(channel.id) {
            return;
        }
        let id = ShareId::of(&channel);
        let waiting = &mut self.shares.entry(id).or_default().waiting;
        if waiting.is_empty() {
            self.turns.push_back(id);
        }
        match channel.is_urgent() {
            true => waiting.push_front(channel),
            false => waiting.push_back(channel),
        }
    }

    /// Gives slots to up to `max` channels, one of each share in turn.
    pub fn take(&mut self, max: usize) -> Vec<DueChannel> {
        let (mut taken, mut full) = (Vec::new(), Vec::new());
        while taken.len() < max
            && self.slots < MAX_SLOTS
            && let Some(id) = self.turns.pop_front()
        {
            let share = self.shares.entry(id).or_default();
            let free = SHARED_SLOTS.saturating_sub(self.slots);
            if share.slots >= free.max(GUARANTEED_SLOTS) {
                full.push(id);
                continue;
            }
            taken.extend(share.waiting.pop_front());
            (share.slots, self.slots) = (share.slots + 1, self.slots + 1);
            if !share.waiting.is_empty() {
                self.turns.push_back(id);
            }
        }
        self.turns.extend(full);
        taken
    }

    /// A round has room for only some long queues of notices. This puts the owners who had it least
    /// recently first, so that one owner's backlog does not take it every time.
    pub fn sort_for_round(&self, channels: &mut [DueChannel]) {
        let served = &self.recently_served;
        channels.sort_by_key(|channel| served.iter().position(|id| *id == channel.quota_owner));
    }

    /// Takes the channels whose long queues a round has read, and whether others did not fit.
    pub fn record_round(&mut self, served: impl Iterator<Item = DueChannel>, was_full: bool) {
        for DueChannel { quota_owner, .. } in served {
            self.recently_served.retain(|id| *id != quota_owner);
            self.recently_served.push(quota_owner);
        }
        if !was_full {
            self.recently_served.clear();
        }
    }

    /// The permits of a channel that holds a slot.
    pub fn permits(&self, channel: &DueChannel) -> Arc<Permits> {
        let share = self.shares.get(&ShareId::of(channel));
        share.map(|one| one.permits.clone()).unwrap_or_default()
    }

    /// Frees the slot of a channel that [`take`](Self::take) has returned.
    pub fn release(&mut self, channel: &DueChannel) {
        let id = ShareId::of(channel);
        let share = self.shares.entry(id).or_default();
        (share.slots, self.slots) = (share.slots - 1, self.slots - 1);
        if share.slots == 0 && share.waiting.is_empty() {
            self.shares.remove(&id);
        }
        let of_owner = self.channels.entry(channel.owner).or_default();
        of_owner.remove(&channel.id);
        if of_owner.is_empty() {
            self.channels.remove(&channel.owner);
        }
    }

    /// Some of the owners who have so many channels here that reading them again would be costly.
    pub fn busy_owners(&self) -> Vec<Id> {
        let busy = (self.channels.iter()).filter(|(_, channels)| channels.len() >= BUSY_CHANNELS);
        busy.map(|(id, _)| *id).take(MAX_LISTED_OWNERS).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Time;

    fn channel(owner: i64, number: i64) -> DueChannel {
        DueChannel {
            id: Id(owner * 100_000 + number),
            owner: Id(owner),
            quota_owner: Id(owner),
            is_failing: false,
            due_at: Time(1),
        }
    }

    fn owners(channels: &[DueChannel]) -> Vec<i64> {
        channels.iter().map(|channel| channel.owner.0).collect()
    }

    #[test]
    fn owners_take_turns_and_a_channel_is_queued_once() {
        let mut scheduler = Scheduler::default();
        for (owner, number) in [(1, 1), (1, 2), (1, 3), (1, 3), (2, 1), (3, 1), (3, 2)] {
            scheduler.add(channel(owner, number));
        }
        assert_eq!(owners(&scheduler.take(2)), [1, 2]);
        assert_eq!(owners(&scheduler.take(10)), [3, 1, 3, 1]);
        scheduler.add(channel(2, 1));
        assert!(scheduler.take(10).is_empty());
        scheduler.release(&channel(2, 1));
        scheduler.add(channel(2, 1));
        assert_eq!(owners(&scheduler.take(10)), [2]);
    }

    #[test]
    fn each_owner_with_a_long_queue_gets_a_round() {
        let mut scheduler = Scheduler::default();
        let served = [(); 6].map(|()| {
            let mut channels = [channel(1, 1), channel(1, 2), channel(2, 1), channel(3, 1)];
            scheduler.sort_for_round(&mut channels);
            scheduler.record_round([channels[0]].into_iter(), true);
            channels[0]
        });
        assert_eq!(owners(&served), [1, 2, 3, 1, 2, 3]);
    }

    #[test]
    fn fifty_owners_with_hanging_webhooks_leave_a_slot_for_another() {
        let mut scheduler = Scheduler::default();
        let mut held = Vec::new();
        for owner in 1..=50 {
            (0..1000).for_each(|number| scheduler.add(channel(owner, number)));
            held.push(scheduler.take(usize::MAX).len());
        }
        assert_eq!((held[0], held[1], held[49]), (200, 100, 2));
        scheduler.add(channel(99, 1));
        assert_eq!(owners(&scheduler.take(100)), [99]);
    }

    #[test]
    fn teams_share_their_creators_slots_but_failing_channels_do_not() {
        let mut scheduler = Scheduler::default();
        let of_first_user = |owner, number, is_failing| DueChannel {
            quota_owner: Id(1),
            is_failing,
            ..channel(owner, number)
        };
        (0..500).for_each(|number| scheduler.add(of_first_user(2 + number % 5, number, true)));
        assert_eq!(scheduler.take(usize::MAX).len(), 200);
        scheduler.add(of_first_user(1, 1, false));
        assert_eq!(owners(&scheduler.take(100)), [1]);
    }
}

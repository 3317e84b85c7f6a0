//! The aggregation pool: the peers with which a session is due or open.

use std::collections::VecDeque;

use fastrand::Rng;

use super::peer::{NodeId, PeerHandle};
use super::settings::{MAX_NODES, Round, SelectionStrategy, StableMap};

/// Why a session is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SessionReason {
    Unexploited,
    Outdated,
    /// The filters may be wrong about this peer: a reply is missing, or the member table disagrees.
    Recheck,
}

struct PendingSession {
    peer: PeerHandle,
    attempts: u8,
}

#[derive(Default)]
pub(super) struct AggregationPool {
    /// The queues below may name peers that are no longer in this map. Those are skipped.
    pending: StableMap<NodeId, PendingSession>,
    unexploited: Vec<NodeId>,
    outdated: Vec<NodeId>,
    rechecks: VecDeque<NodeId>,
    /// The open sessions, oldest first: the round, the peer and the attempt's number.
    open: VecDeque<(Round, NodeId, u8)>,
}

impl AggregationPool {
    /// How long to wait for a reply before retrying. A later reply still counts.
    pub const REPLY_TIMEOUT: Round = 2;
    pub const MAX_ATTEMPTS: u8 = 6;

    /// Returns false if the peer is already in the pool, or the pool is full.
    pub fn add(&mut self, peer: &PeerHandle, reason: SessionReason) -> bool {
        if let Some(session) = self.pending.get_mut(&peer.id) {
            if peer.incarnation > session.peer.incarnation {
                session.peer = peer.clone();
            }
            return false;
        }
        if self.pending.len() >= MAX_NODES {
            return false;
        }
        let peer = peer.clone();
        match reason {
            SessionReason::Unexploited => self.unexploited.push(peer.id),
            SessionReason::Outdated => self.outdated.push(peer.id),
            SessionReason::Recheck => self.rechecks.push_back(peer.id),
        }
        self.pending
            .insert(peer.id, PendingSession { peer, attempts: 0 });
        true
    }

    /// Removes a peer from the pool, and returns whether it was there.
    pub fn close(&mut self, node: NodeId) -> bool {
        self.pending.remove(&node).is_some()
    }

    /// The next unexploited or outdated peer, chosen by `strategy`.
    pub fn next_classified(
        &mut self,
        strategy: SelectionStrategy,
        random: &mut Rng,
    ) -> Option<PeerHandle> {
        while self.has_classified() {
            let (unexploited, outdated) = (self.unexploited.len(), self.outdated.len());
            let exploit = match strategy {
                SelectionStrategy::Exploitation => unexploited > 0,
                SelectionStrategy::Update => outdated == 0,
                SelectionStrategy::Random => random.usize(..unexploited + outdated) < unexploited,
            };
            let queue = if exploit {
                &mut self.unexploited
            } else {
                &mut self.outdated
            };
            let node = queue.swap_remove(random.usize(..queue.len()));
            if let Some(session) = self
                .pending
                .get(&node)
                .filter(|session| session.attempts == 0)
            {
                return Some(session.peer.clone());
            }
        }
        None
    }

    pub fn next_recheck(&mut self) -> Option<PeerHandle> {
        let mut queue = std::iter::from_fn(|| self.rechecks.pop_front());
        queue.find_map(|node| Some(self.pending.get(&node)?.peer.clone()))
    }

    pub fn opened(&mut self, node: NodeId, now: Round) {
        if let Some(session) = self.pending.get_mut(&node) {
            session.attempts = session.attempts.saturating_add(1);
            self.open.push_back((now, node, session.attempts));
        }
    }

    /// Queues unanswered sessions for a retry. Returns the peers that have had their last attempt.
    pub fn time_out(&mut self, now: Round) -> Vec<PeerHandle> {
        let mut unreachable = Vec::new();
        while let Some((_, node, attempt)) = self
            .open
            .pop_front_if(|open| now - open.0 >= Self::REPLY_TIMEOUT)
        {
            if self
                .pending
                .get(&node)
                .is_none_or(|session| session.attempts != attempt)
            {
                continue;
            }
            if attempt < Self::MAX_ATTEMPTS {
                self.rechecks.push_back(node);
            } else {
                unreachable.extend(self.pending.remove(&node).map(|session| session.peer));
            }
        }
        unreachable
    }

    pub fn has_classified(&self) -> bool {
        !self.unexploited.is_empty() || !self.outdated.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dias::{Identity, Role};

    /// The order in which 20 unexploited (u) and 20 outdated (o) peers are served.
    fn order(strategy: SelectionStrategy) -> String {
        let mut pool = AggregationPool::default();
        for (letter, reason) in [
            ("u", SessionReason::Unexploited),
            ("o", SessionReason::Outdated),
        ] {
            for index in 0..20 {
                let peer = PeerHandle::new(Identity {
                    name: format!("{letter}{index}").try_into().unwrap(),
                    address: letter.into(),
                    role: Role::Both,
                    incarnation: 1,
                });
                assert!(pool.add(&peer, reason) && !pool.add(&peer, reason));
            }
        }
        let mut random = Rng::with_seed(1);
        let served = std::iter::from_fn(|| pool.next_classified(strategy, &mut random));
        served.map(|peer| peer.address.to_string()).collect()
    }

    #[test]
    fn the_strategy_decides_the_order_of_sessions() {
        let (unexploited, outdated) = ("u".repeat(20), "o".repeat(20));
        assert_eq!(
            order(SelectionStrategy::Exploitation),
            format!("{unexploited}{outdated}")
        );
        assert_eq!(
            order(SelectionStrategy::Update),
            format!("{outdated}{unexploited}")
        );
        let mixed = order(SelectionStrategy::Random);
        assert!(mixed.len() == 40 && mixed.contains("uo") && mixed.contains("ou"));
    }
}

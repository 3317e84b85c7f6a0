//! The aggregation pool: the peers with which a session is due or open.

use std::collections::VecDeque;

use fastrand::Rng;

use super::peer::{NodeId, Peer};
use super::{MAX_NODES, Map, Round};

/// Which aggregators go first when a round has too few sessions for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Strategy {
    // Those that do not count this node yet.
    Exploitation,
    // Those that count an earlier state.
    Update,
    Random,
}

/// Why a session is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Unexploited,
    Outdated,
    /// The filters can't be trusted about this peer: a reply is missing, or the ledger disagrees.
    Doubt,
}

struct Errand {
    peer: Peer,
    attempts: u8,
}

#[derive(Default)]
pub(super) struct Agenda {
    /// The queues may name peers that have no errand any more; those are skipped.
    errands: Map<NodeId, Errand>,
    unexploited: Vec<NodeId>,
    outdated: Vec<NodeId>,
    doubts: VecDeque<NodeId>,
    /// Sessions by the round in which they were opened, with the attempt that each was.
    open: VecDeque<(Round, NodeId, u8)>,
}

impl Agenda {
    /// The wait for a reply. A later one still counts.
    pub const PATIENCE: Round = 2;
    pub const ATTEMPTS: u8 = 6;

    /// False if the peer is on the agenda already.
    pub fn add(&mut self, peer: &Peer, reason: Reason) -> bool {
        if let Some(errand) = self.errands.get_mut(&peer.id) {
            if peer.incarnation > errand.peer.incarnation {
                errand.peer = peer.clone();
            }
            return false;
        }
        if self.errands.len() >= MAX_NODES {
            return false;
        }
        let peer = peer.clone();
        match reason {
            Reason::Unexploited => self.unexploited.push(peer.id),
            Reason::Outdated => self.outdated.push(peer.id),
            Reason::Doubt => self.doubts.push_back(peer.id),
        }
        self.errands.insert(peer.id, Errand { peer, attempts: 0 });
        true
    }

    /// Whether there was an errand.
    pub fn close(&mut self, node: NodeId) -> bool {
        self.errands.remove(&node).is_some()
    }

    /// The next peer that the filters have put here.
    pub fn next_classified(&mut self, strategy: Strategy, random: &mut Rng) -> Option<Peer> {
        while self.has_classified() {
            let (unexploited, outdated) = (self.unexploited.len(), self.outdated.len());
            let exploit = match strategy {
                Strategy::Exploitation => unexploited > 0,
                Strategy::Update => outdated == 0,
                Strategy::Random => random.usize(..unexploited + outdated) < unexploited,
            };
            let queue = if exploit {
                &mut self.unexploited
            } else {
                &mut self.outdated
            };
            let node = queue.swap_remove(random.usize(..queue.len()));
            if let Some(errand) = self
                .errands
                .get(&node)
                .filter(|errand| errand.attempts == 0)
            {
                return Some(errand.peer.clone());
            }
        }
        None
    }

    pub fn next_doubt(&mut self) -> Option<Peer> {
        let mut queue = std::iter::from_fn(|| self.doubts.pop_front());
        queue.find_map(|node| Some(self.errands.get(&node)?.peer.clone()))
    }

    pub fn opened(&mut self, node: NodeId, now: Round) {
        if let Some(errand) = self.errands.get_mut(&node) {
            errand.attempts = errand.attempts.saturating_add(1);
            self.open.push_back((now, node, errand.attempts));
        }
    }

    /// Turns unanswered sessions into doubts. Returns the peers that have had their last attempt.
    pub fn time_out(&mut self, now: Round) -> Vec<Peer> {
        let mut unreachable = Vec::new();
        while let Some((_, node, attempt)) = self
            .open
            .pop_front_if(|open| now - open.0 >= Self::PATIENCE)
        {
            if self
                .errands
                .get(&node)
                .is_none_or(|errand| errand.attempts != attempt)
            {
                continue;
            }
            if attempt < Self::ATTEMPTS {
                self.doubts.push_back(node);
            } else {
                unreachable.extend(self.errands.remove(&node).map(|errand| errand.peer));
            }
        }
        unreachable
    }

    pub fn has_classified(&self) -> bool {
        !self.unexploited.is_empty() || !self.outdated.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.errands.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dias::{Identity, Role};

    /// The order in which 20 unexploited (u) and 20 outdated (o) peers are served.
    fn order(strategy: Strategy) -> String {
        let mut agenda = Agenda::default();
        for (letter, reason) in [("u", Reason::Unexploited), ("o", Reason::Outdated)] {
            for index in 0..20 {
                let peer = Peer::new(Identity {
                    name: format!("{letter}{index}").try_into().unwrap(),
                    address: letter.into(),
                    role: Role::Both,
                    incarnation: 1,
                });
                assert!(agenda.add(&peer, reason) && !agenda.add(&peer, reason));
            }
        }
        let mut random = Rng::with_seed(1);
        let served = std::iter::from_fn(|| agenda.next_classified(strategy, &mut random));
        served.map(|peer| peer.address.to_string()).collect()
    }

    #[test]
    fn the_strategy_decides_who_goes_first() {
        let (unexploited, outdated) = ("u".repeat(20), "o".repeat(20));
        assert_eq!(
            order(Strategy::Exploitation),
            format!("{unexploited}{outdated}")
        );
        assert_eq!(order(Strategy::Update), format!("{outdated}{unexploited}"));
        let mixed = order(Strategy::Random);
        assert!(mixed.len() == 40 && mixed.contains("uo") && mixed.contains("ou"));
    }
}

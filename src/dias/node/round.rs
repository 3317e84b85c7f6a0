//! What a node does of its own accord, once a round.

use std::sync::Arc;

use super::{Node, Presence};
use crate::dias::Round;
use crate::dias::agenda::Reason;
use crate::dias::aggregator::Member;
use crate::dias::message::{Body, Outgoing, Request, Retraction};
use crate::dias::peer::Peer;

/// The period of the slow refresh.
const REFRESH: Round = 10;
/// Nothing leaves a simple filter, so past lives would fill it. This often, the filters start afresh.
const RENEWAL: Round = 20_000;
/// For how long a retracted node is remembered, and looked for.
const MEMORY: Round = 100_000;

impl Node {
    /// Begins the next round, and returns the messages to send in it.
    pub fn tick(&mut self) -> Vec<Outgoing> {
        if self.presence != Presence::Present {
            return self.migrate().into_iter().collect();
        }
        self.now += 1;
        self.view.age();
        self.retract_the_silent();
        if self.now.is_multiple_of(RENEWAL) {
            self.renew_filters();
            if let Some(aggregator) = &mut self.aggregator {
                aggregator.forget(self.now.saturating_sub(MEMORY));
            }
        }
        if std::mem::take(&mut self.reclassify) {
            self.classify_all();
        }
        if self.disseminator.is_some() && !self.agenda.has_classified() {
            self.settled = Some(self.selected.version());
        }
        if self.now.is_multiple_of(REFRESH) {
            self.refresh();
        }
        let mut outgoing = self.open_sessions();
        for address in self.gossip_partners() {
            let message = self.message(Body::Gossip(self.gossip()));
            outgoing.push(Outgoing { address, message });
        }
        outgoing
    }

    fn counted(&self) -> impl Iterator<Item = &Member> {
        self.members().filter(|member| member.held.is_some())
    }

    fn retract_the_silent(&mut self) {
        for retraction in self.wards.lapse(self.now) {
            self.adopt(&retraction);
        }
        // The last resort, for a node whose carriers died with it or are beyond a partition. It concerns this
        // aggregator alone: all the others do the same.
        for peer in self.agenda.time_out(self.now) {
            let member = self
                .aggregator
                .as_ref()
                .and_then(|aggregator| aggregator.member(peer.id));
            if let Some(member) = member.filter(|member| member.held.is_some()) {
                let (peer, down_for) = (member.peer.clone(), self.horizon());
                self.retract(&Retraction { peer, down_for });
            }
        }
    }

    /// Gossip would bring up each aggregator in time, but the ledger has them all at hand.
    fn classify_all(&mut self) {
        let known = self.counted().map(|member| &member.peer);
        let sampled = self
            .view
            .descriptors()
            .iter()
            .map(|descriptor| &descriptor.peer);
        let peers: Vec<Peer> = known.chain(sampled).cloned().collect();
        peers.iter().for_each(|peer| self.classify(peer));
    }

    /// Whatever the filters say, has a session with one node at random, and with all that are overdue.
    fn refresh(&mut self) {
        let (horizon, chosen) = (
            self.horizon(),
            self.random.usize(..self.counted().count().max(1)),
        );
        let due = (self.counted().enumerate())
            .filter(|(index, member)| *index == chosen || self.now - member.heard >= horizon);
        let mut due: Vec<Peer> = due.map(|(_, member)| member.peer.clone()).collect();
        self.random.shuffle(&mut due);
        for peer in due {
            self.agenda.add(&peer, Reason::Doubt);
        }
    }

    /// One peer from the view. Now and then also a seed and a retracted node, which is how a partition heals.
    fn gossip_partners(&mut self) -> Vec<Arc<str>> {
        let neighbour = self.view.pick(&mut self.random);
        let mut partners: Vec<Arc<str>> =
            neighbour.iter().map(|peer| peer.address.clone()).collect();
        if partners.is_empty() || self.now.is_multiple_of(REFRESH) {
            partners.extend(self.random.choice(&self.seeds).cloned());
            let retracted = self.members().filter(|member| member.held.is_none());
            let lost: Vec<Arc<str>> = retracted
                .map(|member| member.peer.address.clone())
                .collect();
            partners.extend(self.random.choice(lost));
            partners.dedup();
        }
        partners
    }

    fn open_sessions(&mut self) -> Vec<Outgoing> {
        let mut sessions = Vec::new();
        if self.disseminator.is_some() {
            let carriers = self.carriers.due(&self.view, self.now, &mut self.random);
            sessions.extend(carriers.iter().map(|carrier| self.request(carrier, true)));
        }
        sessions.extend(
            self.wards
                .to_probe(self.now)
                .iter()
                .map(|ward| self.request(ward, false)),
        );
        while sessions.len() < self.settings.sessions {
            // Every fifth session is kept for doubts, so that a restless value can't starve them.
            let peer = if (self.counters.sessions + sessions.len() as u64).is_multiple_of(5) {
                self.agenda.next_doubt().or_else(|| self.next_in_need())
            } else {
                self.next_in_need().or_else(|| self.agenda.next_doubt())
            };
            let Some(peer) = peer else { break };
            self.agenda.opened(peer.id, self.now);
            sessions.push(self.request(&peer, false));
        }
        self.counters.sessions += sessions.len() as u64;
        sessions
    }

    /// Passes over the peers that have been served by a session of their own while they waited.
    fn next_in_need(&mut self) -> Option<Peer> {
        loop {
            let peer = self
                .agenda
                .next_classified(self.settings.strategy, &mut self.random)?;
            if self.need(&peer).is_some() {
                return Some(peer);
            }
            self.agenda.close(peer.id);
        }
    }

    pub(super) fn request(&self, peer: &Peer, entrust: bool) -> Outgoing {
        let request = Request {
            offer: self.selected.clone(),
            receipt: self
                .aggregator
                .as_ref()
                .and_then(|aggregator| aggregator.receipt(peer.id)),
            entrust,
            retractions: self.wards.owed(Some(peer), self.now).collect(),
        };
        Outgoing {
            address: peer.address.clone(),
            message: self.message(Body::Session(request)),
        }
    }

    /// Asks each carrier in turn, and then anyone in the view.
    fn migrate(&mut self) -> Option<Outgoing> {
        let Presence::Leaving { attempts } = self.presence else {
            return None;
        };
        self.presence = Presence::Leaving {
            attempts: attempts + 1,
        };
        let carrier = self.carriers.peers().nth(attempts);
        let address = carrier
            .or_else(|| self.view.pick(&mut self.random))?
            .address
            .clone();
        let own = Retraction {
            peer: self.me.clone(),
            down_for: 0,
        };
        let retractions = std::iter::once(own).chain(self.wards.owed(None, self.now));
        let message = self.message(Body::Migration(retractions.collect()));
        Some(Outgoing { address, message })
    }
}

//! Peer sampling: a bounded view of the federation, renewed by push-pull gossip.

use fastrand::Rng;

use super::Round;
use super::message::Descriptor;
use super::peer::Peer;

/// The youngest descriptors that gossip has brought, one for each node. A dead node makes no young ones, so it
/// drops out.
pub(super) struct View {
    capacity: usize,
    /// Ends descriptors in a federation too small for younger ones to push them out.
    oldest: Round,
    descriptors: Vec<Descriptor>,
}

impl View {
    pub fn new(capacity: usize, oldest: Round) -> Self {
        Self {
            capacity,
            oldest,
            descriptors: Vec::new(),
        }
    }

    pub fn descriptors(&self) -> &[Descriptor] {
        &self.descriptors
    }

    pub fn pick(&self, random: &mut Rng) -> Option<&Peer> {
        random
            .choice(&self.descriptors)
            .map(|descriptor| &descriptor.peer)
    }

    pub fn age(&mut self) {
        self.descriptors.retain_mut(|descriptor| {
            descriptor.age = descriptor.age.saturating_add(1);
            descriptor.age <= self.oldest
        });
    }

    pub fn merge(&mut self, received: Vec<Descriptor>, random: &mut Rng) {
        let all = &mut self.descriptors;
        all.extend(received);
        all.sort_unstable_by_key(|descriptor| (descriptor.peer.id, descriptor.age));
        all.dedup_by_key(|descriptor| descriptor.peer.id);
        random.shuffle(all);
        all.sort_by_key(|descriptor| descriptor.age);
        all.truncate(self.capacity);
    }

    pub fn remove(&mut self, peer: &Peer) {
        self.descriptors
            .retain(|descriptor| descriptor.peer.life() != peer.life());
    }
}

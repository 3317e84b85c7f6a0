//! Peer sampling: a bounded view of the federation, renewed by push-pull gossip.

use fastrand::Rng;

use super::Round;
use super::message::Descriptor;
use super::peer::PeerHandle;

/// The youngest descriptors that gossip has brought, one for each node. A dead node creates no new
/// descriptors, so it drops out.
pub(super) struct PeerView {
    capacity: usize,
    /// Expires descriptors in a federation that is too small for younger ones to displace them.
    max_age: Round,
    descriptors: Vec<Descriptor>,
}

impl PeerView {
    pub fn new(capacity: usize, max_age: Round) -> Self {
        Self {
            capacity,
            max_age,
            descriptors: Vec::new(),
        }
    }

    pub fn descriptors(&self) -> &[Descriptor] {
        &self.descriptors
    }

    pub fn pick(&self, random: &mut Rng) -> Option<&PeerHandle> {
        random
            .choice(&self.descriptors)
            .map(|descriptor| &descriptor.peer)
    }

    pub fn age(&mut self) {
        self.descriptors.retain_mut(|descriptor| {
            descriptor.age = descriptor.age.saturating_add(1);
            descriptor.age <= self.max_age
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

    pub fn remove(&mut self, peer: &PeerHandle) {
        self.descriptors
            .retain(|descriptor| descriptor.peer.incarnation_id() != peer.incarnation_id());
    }
}

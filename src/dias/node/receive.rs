//! What a node does with a message.

use super::{Node, Presence};
use crate::dias::agenda::Reason;
use crate::dias::aggregator::{Member, Verdict};
use crate::dias::message::{Body, Descriptor, Message, Offer, Receipt, Reply, Request};
use crate::dias::peer::{Identity, Peer};

impl Node {
    /// Takes in a message, and returns the answer if it is one that has an answer.
    pub fn handle(&mut self, Message { from, body }: Message) -> Option<Message> {
        if from.id == self.me.id {
            return None;
        }
        if self.presence != Presence::Present {
            if matches!(body, Body::MigrationReply) {
                self.presence = Presence::Left;
            }
            return None;
        }
        self.wards.hear(&from, self.now);
        let answer = match body {
            Body::Gossip(descriptors) => {
                let answer = Body::GossipReply(self.gossip());
                self.sample(descriptors);
                Some(answer)
            }
            Body::GossipReply(descriptors) => {
                self.sample(descriptors);
                None
            }
            Body::Session(request) => Some(Body::SessionReply(self.answer(&from, &request))),
            Body::SessionReply(reply) => {
                self.conclude(&from, &reply);
                None
            }
            Body::Migration(retractions) => {
                retractions
                    .iter()
                    .for_each(|retraction| self.adopt(retraction));
                Some(Body::MigrationReply)
            }
            Body::MigrationReply => None,
        };
        answer.map(|body| self.message(body))
    }

    fn sample(&mut self, mut descriptors: Vec<Descriptor>) {
        descriptors.retain_mut(|descriptor| {
            // A descriptor that always moved on just before its holder's round would otherwise stay young for ever.
            descriptor.age = descriptor.age.saturating_add(1);
            descriptor.peer.id != self.me.id && self.inspect(descriptor)
        });
        self.view.merge(descriptors, &mut self.random);
    }

    /// Classifies a sampled node, and compares it with the ledger. False if it is known to be gone.
    fn inspect(&mut self, descriptor: &Descriptor) -> bool {
        let (peer, alive_at) = (&descriptor.peer, self.now.saturating_sub(descriptor.age));
        self.wards.hear(peer, alive_at);
        let Some(aggregator) = &mut self.aggregator else {
            self.classify(peer);
            return true;
        };
        let member = aggregator.hear(peer, alive_at);
        if let Some(member) = member.filter(|member| has_outlived(member, peer)) {
            // A sign of life from after the end: the node must be told, so that it begins a new life.
            let is_alive = alive_at > member.heard || descriptor.age == 1;
            if is_alive {
                self.agenda.add(peer, Reason::Doubt);
            }
            return is_alive;
        }
        let is_behind = is_behind(member, descriptor);
        self.classify(peer);
        if is_behind && self.agenda.add(peer, Reason::Doubt) {
            self.counters.repairs += 1;
        }
        true
    }

    fn answer(&mut self, from: &Peer, request: &Request) -> Reply {
        self.refute(request.receipt);
        let verdict = self.take_offer(from, &request.offer);
        let (mut retracted, mut refused) = (Vec::new(), Vec::new());
        for retraction in &request.retractions {
            let list = if self.retract(retraction) {
                &mut retracted
            } else {
                &mut refused
            };
            list.push(retraction.peer.life());
        }
        // The reply is as good as delivered: the other node asks again until it has one.
        if let Some(disseminator) = &mut self.disseminator
            && from.role.aggregates()
        {
            disseminator.note(from.life(), self.selected.state.id);
        }
        Reply {
            offer: self.selected.clone(),
            receipt: self
                .aggregator
                .as_ref()
                .and_then(|aggregator| aggregator.receipt(from.id)),
            carrying: request.entrust
                && verdict != Some(Verdict::Rejected)
                && self.wards.entrust(from, self.now),
            retracted,
            refused,
        }
    }

    fn conclude(&mut self, from: &Peer, reply: &Reply) {
        self.refute(reply.receipt);
        let verdict = self.take_offer(from, &reply.offer);
        self.wards
            .answered(from.life(), &reply.retracted, &reply.refused);
        if reply.carrying {
            self.carriers
                .confirm(from, self.now + self.settings.grace.div_ceil(2));
        }
        let was_open = self.agenda.close(from.id);
        let is_mine = |receipt: &Receipt| {
            receipt.node == self.me.id && receipt.incarnation == self.me.incarnation
        };
        let held = reply
            .receipt
            .filter(is_mine)
            .and_then(|receipt| receipt.version);
        let is_current = held == Some(self.selected.version());
        if let (Some(disseminator), Some(held)) = (&mut self.disseminator, held)
            && (was_open || is_current)
        {
            disseminator.note(from.life(), held.state);
        }
        if !was_open {
            return;
        }
        if held.is_some() && !is_current {
            // A later request may still be on its way, so there is no telling which state will stay.
            self.agenda.add(from, Reason::Doubt);
        } else if reply.receipt.is_some() && verdict != Some(Verdict::Rejected) {
            self.classify(from);
        }
    }

    fn take_offer(&mut self, from: &Peer, offer: &Offer) -> Option<Verdict> {
        let verdict = self.aggregator.as_mut()?.validate(from, offer, self.now);
        *match verdict {
            Verdict::Added => &mut self.counters.exploitations,
            Verdict::Replaced => &mut self.counters.updates,
            Verdict::Duplicate => &mut self.counters.duplicates,
            Verdict::Rejected => &mut self.counters.rejections,
        } += 1;
        Some(verdict)
    }

    /// Begins a new life if a peer holds something that this one could never replace: its retraction, or a state
    /// from before a restart that is numbered higher.
    fn refute(&mut self, receipt: Option<Receipt>) {
        let concerns = |receipt: &Receipt| {
            receipt.node == self.me.id && receipt.incarnation >= self.me.incarnation
        };
        let Some(receipt) = receipt.filter(concerns) else {
            return;
        };
        let own = self.selected.version();
        let is_overtaken = receipt.incarnation > self.me.incarnation
            || receipt
                .version
                .is_some_and(|held| held.sequence >= own.sequence && held != own);
        if is_overtaken || receipt.version.is_none() {
            self.counters.overtaken += u64::from(is_overtaken);
            self.me = Peer::new(Identity {
                incarnation: receipt.incarnation.saturating_add(1),
                ..Identity::clone(&self.me)
            });
            self.settled = None;
            self.renew_filters();
            self.count_self();
        }
    }
}

/// Whether the ledger has seen the end of this life.
fn has_outlived(member: &Member, peer: &Peer) -> bool {
    member.peer.incarnation > peer.incarnation
        || (member.peer.incarnation == peer.incarnation && member.held.is_none())
}

/// Whether the ledger lacks the state that a node believes to be everywhere.
fn is_behind(member: Option<&Member>, descriptor: &Descriptor) -> bool {
    let same_life = member.filter(|member| member.peer.incarnation == descriptor.peer.incarnation);
    let held = same_life.and_then(|member| member.held.as_ref());
    descriptor.settled.is_some_and(|settled| {
        held.is_none_or(|held| held.sequence < settled.sequence && held.state.id != settled.state)
    })
}

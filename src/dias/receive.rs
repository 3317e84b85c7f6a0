//! How a node handles a message.

use super::aggregator::{MemberEntry, Validation};
use super::message::{
    Descriptor, DiasMessage, MessageKind, SessionReply, SessionRequest, StateOffer, StateReceipt,
};
use super::node::{DiasNode, NodeStatus};
use super::peer::{Identity, PeerHandle};
use super::pool::SessionReason;

/// Handles a message, and returns the response if the message calls for one.
pub(crate) fn receive(
    node: &mut DiasNode,
    DiasMessage { from, body }: DiasMessage,
) -> Option<DiasMessage> {
    if from.id == node.me.id {
        return None;
    }
    if node.status != NodeStatus::Running {
        if matches!(body, MessageKind::MigrationReply) {
            node.status = NodeStatus::Left;
        }
        return None;
    }
    node.primaries.mark_alive(&from, node.now);
    let response = match body {
        MessageKind::Gossip(descriptors) => {
            let response = MessageKind::GossipReply(node.gossip());
            merge_gossip(node, descriptors);
            Some(response)
        }
        MessageKind::GossipReply(descriptors) => {
            merge_gossip(node, descriptors);
            None
        }
        MessageKind::Session(request) => Some(MessageKind::SessionReply(handle_session(
            node, &from, &request,
        ))),
        MessageKind::SessionReply(reply) => {
            handle_reply(node, &from, &reply);
            None
        }
        MessageKind::Migration(retractions) => {
            retractions
                .iter()
                .for_each(|retraction| node.adopt(retraction));
            Some(MessageKind::MigrationReply)
        }
        MessageKind::MigrationReply => None,
    };
    response.map(|body| node.message(body))
}

fn merge_gossip(node: &mut DiasNode, mut descriptors: Vec<Descriptor>) {
    descriptors.retain_mut(|descriptor| {
        // Without this, a descriptor that always moves on just before its holder's round would
        // never age.
        descriptor.age = descriptor.age.saturating_add(1);
        descriptor.peer.id != node.me.id && inspect(node, descriptor)
    });
    node.view.merge(descriptors, &mut node.random);
}

/// Classifies a sampled node, and compares it with the member table. Returns false if it is
/// known to be gone.
fn inspect(node: &mut DiasNode, descriptor: &Descriptor) -> bool {
    let (peer, alive_at) = (&descriptor.peer, node.now.saturating_sub(descriptor.age));
    node.primaries.mark_alive(peer, alive_at);
    let Some(aggregator) = &mut node.aggregator else {
        node.classify(peer);
        return true;
    };
    let member = aggregator.mark_alive(peer, alive_at);
    if let Some(member) = member.filter(|member| has_ended(member, peer)) {
        // A node that is alive after its retraction needs a session, so that it starts a new
        // incarnation.
        let is_alive = alive_at > member.last_seen || descriptor.age == 1;
        if is_alive {
            node.pool.add(peer, SessionReason::Recheck);
        }
        return is_alive;
    }
    let is_behind = is_behind(member, descriptor);
    node.classify(peer);
    if is_behind && node.pool.add(peer, SessionReason::Recheck) {
        node.counters.repairs += 1;
    }
    true
}

fn handle_session(
    node: &mut DiasNode,
    from: &PeerHandle,
    request: &SessionRequest,
) -> SessionReply {
    refute(node, request.receipt);
    let validation = apply_offer(node, from, &request.offer);
    let (mut retracted, mut refused) = (Vec::new(), Vec::new());
    for retraction in &request.retractions {
        let list = if node.retract(retraction) {
            &mut retracted
        } else {
            &mut refused
        };
        list.push(retraction.peer.incarnation_id());
    }
    // The reply can be treated as delivered, because the peer retries until it gets one.
    if let Some(disseminator) = &mut node.disseminator
        && from.role.aggregates()
    {
        disseminator.record(from.incarnation_id(), node.selected.state.id);
    }
    SessionReply {
        offer: node.selected.clone(),
        receipt: node.receipt(from.id),
        is_backup: request.wants_backup
            && validation != Some(Validation::Rejected)
            && node.primaries.back_up(from, node.now),
        retracted,
        refused,
    }
}

fn handle_reply(node: &mut DiasNode, from: &PeerHandle, reply: &SessionReply) {
    refute(node, reply.receipt);
    let validation = apply_offer(node, from, &reply.offer);
    node.primaries
        .record_reply(from.incarnation_id(), &reply.retracted, &reply.refused);
    if reply.is_backup {
        node.backups
            .confirm(from, node.now + node.settings.grace.div_ceil(2));
    }
    let was_open = node.pool.close(from.id);
    let is_mine = |receipt: &StateReceipt| {
        receipt.node == node.me.id && receipt.incarnation == node.me.incarnation
    };
    let held = reply
        .receipt
        .filter(is_mine)
        .and_then(|receipt| receipt.version);
    let is_current = held == Some(node.selected.version());
    if let (Some(disseminator), Some(held)) = (&mut node.disseminator, held)
        && (was_open || is_current)
    {
        disseminator.record(from.incarnation_id(), held.state);
    }
    if !was_open {
        return;
    }
    if held.is_some() && !is_current {
        // A later request may still be in flight, so the state that the peer will keep is
        // unknown.
        node.pool.add(from, SessionReason::Recheck);
    } else if reply.receipt.is_some() && validation != Some(Validation::Rejected) {
        node.classify(from);
    }
}

fn apply_offer(node: &mut DiasNode, from: &PeerHandle, offer: &StateOffer) -> Option<Validation> {
    let validation = node.aggregator.as_mut()?.validate(from, offer, node.now);
    *match validation {
        Validation::Added => &mut node.counters.exploitations,
        Validation::Replaced => &mut node.counters.updates,
        Validation::Duplicate => &mut node.counters.duplicates,
        Validation::Rejected => &mut node.counters.rejections,
    } += 1;
    Some(validation)
}

/// Starts a new incarnation if a peer holds something that the present one could never replace:
/// its retraction, or a higher-numbered state from before a restart.
fn refute(node: &mut DiasNode, receipt: Option<StateReceipt>) {
    let concerns = |receipt: &StateReceipt| {
        receipt.node == node.me.id && receipt.incarnation >= node.me.incarnation
    };
    let Some(receipt) = receipt.filter(concerns) else {
        return;
    };
    let own = node.selected.version();
    let is_superseded = receipt.incarnation > node.me.incarnation
        || receipt
            .version
            .is_some_and(|held| held.sequence >= own.sequence && held != own);
    if is_superseded || receipt.version.is_none() {
        node.counters.superseded += u64::from(is_superseded);
        node.me = PeerHandle::new(Identity {
            incarnation: receipt.incarnation.saturating_add(1),
            ..Identity::clone(&node.me)
        });
        node.settled = None;
        node.renew_filters();
        node.count_self();
    }
}

/// Whether the member table shows that this incarnation has ended.
fn has_ended(member: &MemberEntry, peer: &PeerHandle) -> bool {
    member.peer.incarnation > peer.incarnation
        || (member.peer.incarnation == peer.incarnation && member.held.is_none())
}

/// Whether the member table lacks the state that a node believes every aggregator to have.
fn is_behind(member: Option<&MemberEntry>, descriptor: &Descriptor) -> bool {
    let same_incarnation =
        member.filter(|member| member.peer.incarnation == descriptor.peer.incarnation);
    let held = same_incarnation.and_then(|member| member.held.as_ref());
    descriptor.settled.is_some_and(|settled| {
        held.is_none_or(|held| held.sequence < settled.sequence && held.state.id != settled.state)
    })
}

//! What a node does once a round: expire silent nodes, open sessions and gossip.

use std::sync::Arc;

use super::Round;
use super::aggregator::MemberEntry;
use super::message::{MessageKind, OutgoingMessage, Retraction, SessionRequest};
use super::node::{DiasNode, NodeStatus};
use super::peer::PeerHandle;
use super::pool::SessionReason;

/// The rounds between two refresh sessions, and between two attempts to heal a partition.
const REFRESH_PERIOD: Round = 10;
/// The rounds after which the filters are rebuilt. A simple filter has no removal, so old
/// incarnations would fill it.
const FILTER_LIFETIME: Round = 20_000;
/// For how many rounds a retracted node is remembered and contacted.
const RETRACTED_RETENTION: Round = 100_000;

/// Begins the next round, and returns the messages to send in it.
pub(crate) fn begin_round(node: &mut DiasNode) -> Vec<OutgoingMessage> {
    if node.status != NodeStatus::Running {
        return migrate(node).into_iter().collect();
    }
    node.now += 1;
    node.view.age();
    retract_silent_nodes(node);
    if node.now.is_multiple_of(FILTER_LIFETIME) {
        node.renew_filters();
        if let Some(aggregator) = &mut node.aggregator {
            aggregator.forget(node.now.saturating_sub(RETRACTED_RETENTION));
        }
    }
    if std::mem::take(&mut node.reclassify) {
        classify_all(node);
    }
    if node.disseminator.is_some() && !node.pool.has_classified() {
        node.settled = Some(node.selected.version());
    }
    if node.now.is_multiple_of(REFRESH_PERIOD) {
        refresh(node);
    }
    let mut outgoing = open_sessions(node);
    for address in gossip_partners(node) {
        let message = node.message(MessageKind::Gossip(node.gossip()));
        outgoing.push(OutgoingMessage { address, message });
    }
    outgoing
}

fn counted_members(node: &DiasNode) -> impl Iterator<Item = &MemberEntry> {
    node.members().filter(|member| member.held.is_some())
}

fn retract_silent_nodes(node: &mut DiasNode) {
    for retraction in node.primaries.expire(node.now) {
        node.adopt(&retraction);
    }
    // The last resort, for a node whose backups died with it or are beyond a partition. The
    // retraction is not sent on, because every other aggregator does the same.
    for peer in node.pool.time_out(node.now) {
        let member = node.aggregator.as_ref().and_then(|it| it.member(peer.id));
        if let Some(member) = member.filter(|member| member.held.is_some()) {
            let (peer, down_for) = (member.peer.clone(), node.probe_after());
            node.retract(&Retraction { peer, down_for });
        }
    }
}

/// Classifies every known aggregator at once, which is faster than waiting for gossip to
/// mention each.
fn classify_all(node: &mut DiasNode) {
    let known = counted_members(node).map(|member| &member.peer);
    let sampled = node.view.descriptors().iter().map(|it| &it.peer);
    let peers: Vec<PeerHandle> = known.chain(sampled).cloned().collect();
    peers.iter().for_each(|peer| node.classify(peer));
}

/// Queues a session, whatever the filters say, with one random node and with all that have been
/// silent too long.
fn refresh(node: &mut DiasNode) {
    let (probe_after, chosen) = (
        node.probe_after(),
        node.random.usize(..counted_members(node).count().max(1)),
    );
    let due = (counted_members(node).enumerate())
        .filter(|(index, member)| *index == chosen || node.now - member.last_seen >= probe_after);
    let mut due: Vec<PeerHandle> = due.map(|(_, member)| member.peer.clone()).collect();
    node.random.shuffle(&mut due);
    for peer in due {
        node.pool.add(&peer, SessionReason::Recheck);
    }
}

/// Picks one peer from the view. Periodically it adds a seed and a retracted node, which heals
/// a partition.
fn gossip_partners(node: &mut DiasNode) -> Vec<Arc<str>> {
    let neighbour = node.view.pick(&mut node.random);
    let mut partners: Vec<Arc<str>> = neighbour.iter().map(|peer| peer.address.clone()).collect();
    if partners.is_empty() || node.now.is_multiple_of(REFRESH_PERIOD) {
        partners.extend(node.random.choice(&node.seeds).cloned());
        let retracted = node.members().filter(|member| member.held.is_none());
        let lost: Vec<Arc<str>> = retracted
            .map(|member| member.peer.address.clone())
            .collect();
        partners.extend(node.random.choice(lost));
        partners.dedup();
    }
    partners
}

fn open_sessions(node: &mut DiasNode) -> Vec<OutgoingMessage> {
    let mut sessions = Vec::new();
    if node.disseminator.is_some() {
        let backups = node.backups.due(&node.view, node.now, &mut node.random);
        sessions.extend(
            backups
                .iter()
                .map(|backup| session_request(node, backup, true)),
        );
    }
    for primary in node.primaries.to_probe(node.now) {
        sessions.push(session_request(node, &primary, false));
    }
    while sessions.len() < node.settings.sessions {
        // Every fifth session is reserved for rechecks, so that a value that keeps changing
        // cannot starve them.
        let peer = if (node.counters.sessions + sessions.len() as u64).is_multiple_of(5) {
            node.pool.next_recheck().or_else(|| next_classified(node))
        } else {
            next_classified(node).or_else(|| node.pool.next_recheck())
        };
        let Some(peer) = peer else { break };
        node.pool.opened(peer.id, node.now);
        sessions.push(session_request(node, &peer, false));
    }
    node.counters.sessions += sessions.len() as u64;
    sessions
}

/// The next classified peer. Skips peers that got the state meanwhile, in a session that they
/// opened.
fn next_classified(node: &mut DiasNode) -> Option<PeerHandle> {
    loop {
        let peer = node
            .pool
            .next_classified(node.settings.strategy, &mut node.random)?;
        if node.session_reason(&peer).is_some() {
            return Some(peer);
        }
        node.pool.close(peer.id);
    }
}

pub(super) fn session_request(
    node: &DiasNode,
    peer: &PeerHandle,
    wants_backup: bool,
) -> OutgoingMessage {
    let request = SessionRequest {
        offer: node.selected.clone(),
        receipt: node.receipt(peer.id),
        wants_backup,
        retractions: node.primaries.unconfirmed(Some(peer), node.now).collect(),
    };
    OutgoingMessage {
        address: peer.address.clone(),
        message: node.message(MessageKind::Session(request)),
    }
}

/// Offers the disseminator to each backup in turn, and then to any node in the view.
fn migrate(node: &mut DiasNode) -> Option<OutgoingMessage> {
    let NodeStatus::Leaving { attempts } = node.status else {
        return None;
    };
    node.status = NodeStatus::Leaving {
        attempts: attempts + 1,
    };
    let backup = node.backups.peers().nth(attempts);
    let address = backup
        .or_else(|| node.view.pick(&mut node.random))?
        .address
        .clone();
    let own = Retraction {
        peer: node.me.clone(),
        down_for: 0,
    };
    let retractions = std::iter::once(own).chain(node.primaries.unconfirmed(None, node.now));
    let message = node.message(MessageKind::Migration(retractions.collect()));
    Some(OutgoingMessage { address, message })
}

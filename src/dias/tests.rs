use super::message::Retraction;
use super::pool::SessionReason;
use super::simulation::network::Network;
use super::simulation::{Accuracy, Faults};
use super::*;

const GRACE: Round = 20;

fn name(text: &str) -> ShortName {
    text.to_owned().try_into().unwrap()
}

fn state(value: f64) -> NodeState {
    NodeState::new([(name("load"), WeightedValue::unweighted(value).unwrap())].into())
}

fn settings() -> DiasSettings {
    DiasSettings {
        grace: GRACE,
        view: 8,
        ..DiasSettings::default()
    }
}

fn node(node_name: &str, incarnation: u64, value: f64) -> DiasNode {
    let identity = Identity {
        name: name(node_name),
        address: node_name.into(),
        role: Role::Both,
        incarnation,
    };
    let mut node = DiasNode::new(identity, Vec::new(), settings(), 1);
    node.select(state(value));
    node
}

fn count_and_sum(node: &DiasNode) -> (usize, f64) {
    node.summary(&name("load"))
        .map_or((0, 0.0), |summary| (summary.nodes, summary.sum))
}

fn request(from: &DiasNode, to: &DiasNode) -> DiasMessage {
    round::session_request(from, &to.me, false).message
}

fn session(from: &mut DiasNode, to: &mut DiasNode) {
    let request = request(from, to);
    let reply = receive(to, request).unwrap();
    assert!(receive(from, reply).is_none());
}

fn is_exact(network: &Network) -> bool {
    Accuracy::of(network, &name("load")).inexact_nodes == 0
}

/// Runs until all nodes are exact, and returns the number of epochs.
fn converge(network: &mut Network) -> Round {
    let start = network.epoch;
    while !is_exact(network) {
        assert!(network.epoch < start + 400, "not exact");
        network.step();
    }
    network.epoch - start
}

/// A converged network in which each node has its backups. Node `i` has the value `i`.
fn federation(roles: &[Role], seed: u64) -> Network {
    let mut network = Network::new(settings(), Faults::default(), seed);
    for (index, role) in roles.iter().enumerate() {
        network.add(name(&format!("n{index}")), *role, state(index as f64));
    }
    converge(&mut network);
    (0..GRACE).for_each(|_| network.step());
    network
}

fn running(network: &Network, index: usize) -> &DiasNode {
    network.sites[index].node.as_ref().unwrap()
}

#[test]
fn one_session_serves_both_nodes_and_changes_the_filters_only_with_the_reply() {
    let (mut a, mut b) = (node("a", 1, 1.0), node("b", 1, 10.0));
    let message = request(&a, &b);
    let reply = receive(&mut b, message).unwrap();
    assert_eq!(a.session_reason(&b.me), Some(SessionReason::Unexploited));
    receive(&mut a, reply);
    assert_eq!(count_and_sum(&a), (2, 11.0));
    assert_eq!(count_and_sum(&b), (2, 11.0));
    assert_eq!(a.session_reason(&b.me), None);
    assert_eq!(b.session_reason(&a.me), None);
    a.select(state(2.0));
    assert_eq!(a.session_reason(&b.me), Some(SessionReason::Outdated));
    a.select(state(1.0));
    assert_eq!(a.session_reason(&b.me), None, "b still holds this state");
}

#[test]
fn a_lost_reply_counts_nothing_twice() {
    let (mut a, mut b) = (node("a", 1, 1.0), node("b", 1, 10.0));
    let message = request(&a, &b);
    receive(&mut b, message);
    session(&mut a, &mut b);
    assert_eq!(count_and_sum(&b), (2, 11.0));
    assert_eq!(b.counters().exploitations, 1);
    assert_eq!(b.counters().duplicates, 1);
}

#[test]
fn the_maximum_falls_with_an_update_and_a_late_request_does_not_raise_it() {
    let (mut a, mut b) = (node("a", 1, 0.9), node("b", 1, 0.418));
    let late = request(&a, &b);
    session(&mut a, &mut b);
    a.select(state(0.376));
    session(&mut a, &mut b);
    receive(&mut b, late);
    assert_eq!(b.summary(&name("load")).unwrap().max, 0.418);
    assert_eq!((b.counters().updates, b.counters().rejections), (1, 1));
}

#[test]
fn a_restart_replaces_the_value_whatever_the_clock_says() {
    for incarnation in [5, 100, 200] {
        let (mut a, mut b) = (node("a", 100, 1.0), node("b", 1, 10.0));
        let late = request(&a, &b);
        session(&mut a, &mut b);
        let mut a = node("a", incarnation, 2.0);
        session(&mut a, &mut b);
        session(&mut a, &mut b);
        receive(&mut b, late);
        assert_eq!(count_and_sum(&a), (2, 12.0));
        assert_eq!(count_and_sum(&b), (2, 12.0));
        assert_eq!(a.counters().superseded, u64::from(incarnation <= 100));
    }
}

#[test]
fn a_retracted_value_stays_out_until_its_node_starts_a_new_incarnation() {
    let (mut a, mut b) = (node("a", 1, 1.0), node("b", 1, 10.0));
    let retraction = Retraction {
        peer: a.me.clone(),
        down_for: 0,
    };
    assert!(b.retract(&retraction));
    session(&mut a, &mut b);
    assert_eq!(count_and_sum(&b), (1, 10.0));
    session(&mut a, &mut b);
    assert!(!b.retract(&retraction));
    assert_eq!(count_and_sum(&b), (2, 11.0));
}

#[test]
fn a_partitioned_backup_cannot_retract_a_node_that_others_see() {
    let (mut a, mut b) = (node("a", 1, 1.0), node("b", 1, 10.0));
    session(&mut a, &mut b);
    assert!(!b.retract(&Retraction {
        peer: a.me.clone(),
        down_for: 5
    }));
    assert_eq!(count_and_sum(&b), (2, 11.0));
}

#[test]
fn a_node_with_no_value_has_the_results_but_is_not_counted() {
    let mut network = federation(&[Role::Both; 3], 1);
    network.select(2, NodeState::default());
    converge(&mut network);
    assert_eq!(count_and_sum(running(&network, 2)), (2, 1.0));
    (0..2).for_each(|index| network.select(index, NodeState::default()));
    converge(&mut network);
    assert_eq!(running(&network, 2).summary(&name("load")), None);
    assert!(
        running(&network, 2)
            .members()
            .all(|member| member.state().is_some())
    );
}

#[test]
fn a_clean_leave_is_retracted_at_once_and_a_crash_after_the_grace() {
    for seed in 0..5 {
        let mut network = federation(&[Role::Both; 12], seed);
        network.leave(3);
        assert!(converge(&mut network) <= 4);
        assert!(network.sites[3].node.is_none(), "it has left");
        network.crash(5);
        let epochs = converge(&mut network);
        assert!((GRACE / 2..=GRACE + 4).contains(&epochs), "{epochs}");
        assert_eq!(count_and_sum(running(&network, 0)), (10, 58.0));
        (3..=5).for_each(|index| network.start(index));
        assert!(converge(&mut network) <= 15);
    }
}

#[test]
fn a_node_that_dies_with_its_backups_is_retracted_too() {
    let mut network = federation(&[Role::Both; 12], 1);
    let backups = running(&network, 4).backups.peers();
    let backups: Vec<usize> = backups.map(|peer| peer.address.parse().unwrap()).collect();
    assert_eq!(backups.len(), 2);
    backups
        .into_iter()
        .chain([4])
        .for_each(|index| network.crash(index));
    assert!(converge(&mut network) > GRACE + 4);
}

#[test]
fn an_outage_shorter_than_the_grace_changes_nothing() {
    let mut network = federation(&[Role::Both; 6], 1);
    let revision = running(&network, 0).revision();
    network.sites[3].side = 1;
    (0..GRACE / 2).for_each(|_| network.step());
    network.sites[3].side = 0;
    (0..3 * GRACE).for_each(|_| network.step());
    assert_eq!(running(&network, 0).revision(), revision);
}

#[test]
fn the_first_node_which_has_no_seed_is_found_again() {
    let mut network = federation(&[Role::Both; 4], 1);
    network.crash(0);
    (0..10 * GRACE).for_each(|_| network.step());
    assert!(
        running(&network, 1)
            .neighbours()
            .all(|(peer, _)| peer.name != name("n0"))
    );
    network.start(0);
    assert!(converge(&mut network) <= 15);
}

#[test]
fn messages_survive_json() {
    let (mut a, mut b) = (node("a", 1, 0.1 + 0.2), node("b", u64::MAX, 1e-7));
    let through_json = |message: DiasMessage| {
        serde_json::from_slice(&serde_json::to_vec(&message).unwrap()).unwrap()
    };
    let message = through_json(request(&a, &b));
    let reply = receive(&mut b, message).unwrap();
    receive(&mut a, through_json(reply));
    assert_eq!(a.summary(&name("load")), b.summary(&name("load")));
    assert_eq!(a.session_reason(&b.me), None);
}

/// Sites upgrade at different times, so the JSON of a session must stay as it is.
#[test]
fn a_session_keeps_its_wire_format() {
    let request = serde_json::json!({
        "from": {"name": "a", "address": "a", "role": "both", "incarnation": 1},
        "body": {"session": {
            "offer": {"sequence": 1, "state": {"load": {"value": "1e0", "weight": "1e0"}}},
            "receipt": null, "entrust": true, "retractions": [],
        }},
    });
    let mut b = node("b", 1, 10.0);
    let reply = receive(&mut b, serde_json::from_value(request).unwrap());
    assert_eq!(count_and_sum(&b), (2, 11.0));
    let reply = &serde_json::json!(reply)["body"]["session_reply"];
    assert_eq!(reply["carrying"], true);
    assert_eq!(reply["receipt"]["version"]["sequence"], 1);
}

/// New disturbances come before earlier ones are repaired, on nodes of all roles.
#[test]
fn any_mix_of_disturbances_ends_exact() {
    let roles = [Role::Both, Role::Both, Role::Disseminator, Role::Aggregator].repeat(3);
    for seed in 0..12 {
        let mut network = federation(&roles, seed);
        network.faults = Faults {
            loss: 0.2,
            duplication: 0.2,
            reordering: 0.3,
        };
        for _ in 0..120 {
            // Site 0 stays up, because all seeds lead to it.
            let index = network.random.usize(1..roles.len());
            match network.random.u8(..12) {
                0 => network.crash(index),
                1 => network.leave(index),
                2 => network.start(index),
                3 => network.sites[index].clock /= 2,
                4 => network.sites[index].side ^= 1,
                5 => network.select(index, NodeState::default()),
                value => network.select(index, state(f64::from(value % 3))),
            }
            network.step();
        }
        for index in 0..roles.len() {
            network.sites[index].side = 0;
            if network.sites[index].node.is_none() || network.sites[index].is_leaving {
                network.start(index);
            }
        }
        converge(&mut network);
        (0..3 * GRACE).for_each(|_| network.step());
        assert!(is_exact(&network), "seed {seed}");
    }
}

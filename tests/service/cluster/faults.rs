//! Three nodes, fed by pushes and by JetStream, under each kind of fault. Every accepted change
//! must be notified exactly once, in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{lease_holder, start, wait_for_nodes};
use crate::support::nats::Nats;
use crate::support::{
    Answer, BUSY, HOSTS, Polling, Postgres, Receiver, Service, client, hosts, pause,
    postgres_database, until, until_every,
};

const PUSHERS: [&str; 2] = ["p", "q"];
const SUBJECTS: [&str; 3] = ["grid.a", "grid.b", "grid.c"];
const THINGS_EACH: usize = 3;
const MAX_BACKLOG: usize = 30;

/// A cluster with publishers that keep switching their own things between busy and idle.
struct Traffic {
    nodes: [Service; 3],
    nats: Nats,
    receiver: Arc<Receiver>,
    /// The number of accepted views of each publisher.
    accepted: BTreeMap<&'static str, Arc<AtomicUsize>>,
    publishers: JoinSet<()>,
    stop: CancellationToken,
}

impl Traffic {
    async fn start(database: &str) -> Self {
        let nats = Nats::start().await;
        nats.add_stream("GRID", &["grid.*"]).await;
        let streamed = format!(
            "[[source]]\nname = 'streamed'\nkind = 'nats'\nurl = '{}'\nsubjects = {SUBJECTS:?}
             type = 'Streamed'\nsplit = '/hosts/Host'\nkey = '@name'",
            nats.url()
        );
        let nodes = start(database, &format!("{HOSTS}{streamed}")).await;
        let (receiver, _) = nodes[0].subscribe(json!({"xpath": BUSY})).await;
        let receiver = Arc::new(receiver);
        let (accepted, publishers, stop) = Default::default();
        let mut traffic = Self {
            nodes,
            nats,
            receiver,
            accepted,
            publishers,
            stop,
        };
        for name in PUSHERS.into_iter().chain(SUBJECTS) {
            traffic.add_publisher(name);
        }
        for (node, _) in traffic.nodes.iter().enumerate() {
            until("each node has a subject", async || {
                let leases = super::leases(&traffic.nodes[0]).await;
                leases
                    .into_iter()
                    .find(|(held_by, name)| *held_by == node && name.starts_with("grid."))
            })
            .await;
        }
        traffic.wait_for_progress().await;
        traffic
    }

    fn add_publisher(&mut self, name: &'static str) {
        let accepted = self.accepted.entry(name).or_default().clone();
        let (nats, stop, token) = (
            self.nats.clone(),
            self.stop.clone(),
            self.nodes[0].token.clone(),
        );
        let urls = self
            .nodes
            .each_ref()
            .map(|node| format!("{}/api/v1/sources/hosts/events", node.url));
        let receiver = self.receiver.clone();
        self.publishers.spawn(async move {
            let (client, mut turns) = (client(), (0..urls.len()).cycle());
            let mut turns_to_skip = [0_u32; 3];
            // The pace of the load: ten views a second.
            let mut pace = tokio::time::interval(Duration::from_millis(100));
            pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            while !stop.is_cancelled() {
                pace.tick().await;
                let load = [9, 1][accepted.load(Ordering::Relaxed) % 2];
                let view = hosts((0..THINGS_EACH).map(|n| (format!("{name}{n}"), load)));
                if SUBJECTS.contains(&name) {
                    nats.publish(name, view).await;
                } else {
                    // A node that failed sits out its next 20 turns.
                    let is_due = |node: &usize| {
                        turns_to_skip[*node] = turns_to_skip[*node].saturating_sub(1);
                        turns_to_skip[*node] == 0
                    };
                    let node = turns.find(is_due).unwrap();
                    // The timeout exceeds the lease, so that a node is evicted before its push is
                    // retried elsewhere.
                    let push = client.post(&urls[node]).bearer_auth(&token).body(view);
                    let status = Answer::to(push.timeout(Duration::from_secs(12)))
                        .await
                        .status;
                    if status != 202 {
                        turns_to_skip[node] = 21;
                        continue;
                    }
                }
                accepted.fetch_add(1, Ordering::Relaxed);
                // Backpressure, so that the backlog stays bounded on a slow machine.
                let last = format!("matched {name}0");
                let notified = || {
                    2 * receiver
                        .summaries()
                        .iter()
                        .filter(|line| **line == last)
                        .count()
                };
                let polling = Polling::every(200, "the notices catch up");
                while !stop.is_cancelled()
                    && accepted.load(Ordering::Relaxed) > MAX_BACKLOG + notified()
                {
                    polling.wait().await;
                }
            }
        });
    }

    /// The kinds of the notices about each thing, in the order of their first arrival.
    fn kinds_by_thing(&self) -> BTreeMap<String, Vec<String>> {
        let mut kinds: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for line in self.receiver.summaries() {
            let (kind, key) = line.split_once(' ').unwrap_or((&line, ""));
            kinds
                .entry(key.to_owned())
                .or_default()
                .push(kind.to_owned());
        }
        kinds
    }

    async fn wait_for_notices(&self, further: usize) {
        for (name, accepted) in &self.accepted {
            let (key, wanted) = (
                format!("{name}{}", THINGS_EACH - 1),
                accepted.load(Ordering::Relaxed) + further,
            );
            until_every(
                100,
                &format!("{wanted} changes of {key} are notified"),
                async || {
                    self.kinds_by_thing()
                        .remove(&key)
                        .filter(|kinds| kinds.len() >= wanted)
                },
            )
            .await;
        }
    }

    /// Waits until further views of every publisher have been notified.
    async fn wait_for_progress(&self) {
        self.wait_for_notices(4).await
    }

    /// Sends a last busy thing by each publisher's route, and waits for its notice. Any duplicate
    /// would have arrived before it. Returns those notices.
    async fn send_markers(&self) -> BTreeMap<String, Vec<String>> {
        let mut markers = BTreeMap::new();
        for name in self.accepted.keys() {
            let key = format!("{name}-marker");
            let view = hosts([(&key, 9)]);
            if SUBJECTS.contains(name) {
                self.nats.publish(name, view).await;
            } else {
                // No test kills the last node.
                self.nodes[2].push(view).await;
            }
            until("the marker is notified", async || {
                self.kinds_by_thing().remove(&key)
            })
            .await;
            markers.insert(key, vec!["matched".to_owned()]);
        }
        markers
    }

    async fn assert_each_change_notified_once(mut self) {
        self.wait_for_progress().await;
        self.stop.cancel();
        while let Some(ended) = self.publishers.join_next().await {
            ended.unwrap();
        }
        self.wait_for_notices(0).await;
        let mut expected = self.send_markers().await;
        for (name, accepted) in &self.accepted {
            let kinds = ["matched", "restored"]
                .into_iter()
                .cycle()
                .map(str::to_owned);
            let kinds = Vec::from_iter(kinds.take(accepted.load(Ordering::Relaxed)));
            expected.extend((0..THINGS_EACH).map(|n| (format!("{name}{n}"), kinds.clone())));
        }
        assert_eq!(self.kinds_by_thing(), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and nats-server: run under scripts/with-servers"]
async fn killing_a_node_loses_and_repeats_nothing() {
    let mut traffic = Traffic::start(&postgres_database().await).await;
    assert_eq!(lease_holder(&traffic.nodes[1], "timers").await, 0);
    traffic.nodes[0].kill();
    wait_for_nodes(&traffic.nodes[1], &["n1", "n2"]).await;
    assert_ne!(lease_holder(&traffic.nodes[1], "timers").await, 0);
    traffic.wait_for_progress().await;
    traffic.nodes[0].launch().await;
    traffic.nodes[1].kill();
    traffic.assert_each_change_notified_once().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and nats-server: run under scripts/with-servers"]
async fn freezing_a_node_past_its_lease_loses_and_repeats_nothing() {
    let database = postgres_database().await;
    let traffic = Traffic::start(&database).await;
    freeze_within_a_transaction(&traffic.nodes[0], &database).await;
    wait_for_nodes(&traffic.nodes[1], &["n1", "n2"]).await;
    traffic.wait_for_progress().await;
    traffic.nodes[0].signal("CONT");
    wait_for_nodes(&traffic.nodes[1], &["n0", "n1", "n2"]).await;
    assert!(traffic.nodes[0].log().contains("was taken for dead"));
    traffic.assert_each_change_notified_once().await;
}

/// Stops the node while it holds locks that the others need, which is the worst case.
async fn freeze_within_a_transaction(node: &Service, database: &str) {
    use sqlx::Connection;

    let mut connection = sqlx::PgConnection::connect(database).await.unwrap();
    let holds_locks =
        "SELECT count(*) FROM pg_stat_activity JOIN nodes ON application_name = process
                       WHERE name = 'n0' AND state = 'idle in transaction'";
    until("the node is frozen within a transaction", async || {
        node.signal("STOP");
        // Time for PostgreSQL to run a COMMIT that the node had already sent. Nothing shows one in transit.
        pause(20).await;
        let open: i64 = sqlx::query_scalar(holds_locks)
            .fetch_one(&mut connection)
            .await
            .unwrap();
        if open == 0 {
            node.signal("CONT");
        }
        (open > 0).then_some(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and nats-server: run under scripts/with-servers"]
async fn a_postgres_outage_longer_than_the_lease_loses_and_repeats_nothing() {
    let postgres = Postgres::start();
    let traffic = Traffic::start(&postgres.url()).await;
    postgres.crash();
    // The outage must last longer than the lease of 4 s.
    pause(4500).await;
    postgres.launch();
    traffic.wait_for_progress().await;
    wait_for_nodes(&traffic.nodes[1], &["n0", "n1", "n2"]).await;
    traffic.assert_each_change_notified_once().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and nats-server: run under scripts/with-servers"]
async fn a_nats_crash_loses_and_repeats_nothing() {
    let traffic = Traffic::start(&postgres_database().await).await;
    traffic.nats.kill();
    until("the source fails", async || {
        let source = traffic.nodes[0].get("/api/v1/sources/streamed").await;
        (source.json()["status"] == "failing").then_some(())
    })
    .await;
    traffic.nats.launch().await;
    traffic.assert_each_change_notified_once().await;
}

//! Three nodes, fed by pushes and by JetStream, through each kind of fault. Every change that was
//! accepted is told once, in order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{holder, nodes_become, start};
use crate::support::nats::Nats;
use crate::support::{
    Answer, BUSY, HOSTS, Postgres, Receiver, Service, client, hosts, pause, postgres_database,
    until,
};

const PUSHERS: [&str; 2] = ["p", "q"];
const SUBJECTS: [&str; 3] = ["grid.a", "grid.b", "grid.c"];
const THINGS_EACH: usize = 3;
const MAX_UNTOLD: usize = 30;

/// Publishers that each turn their own things from busy to idle and back, without end.
struct Traffic {
    nodes: [Service; 3],
    nats: Nats,
    receiver: Arc<Receiver>,
    /// How many views each has had accepted.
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
        traffic.flows().await;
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
            let mut shunned = [0; 3];
            while !stop.is_cancelled() {
                let load = [9, 1][accepted.load(Ordering::Relaxed) % 2];
                let view = hosts((0..THINGS_EACH).map(|n| (format!("{name}{n}"), load)));
                if SUBJECTS.contains(&name) {
                    nats.publish(name, view).await;
                } else {
                    let node = turns.next().unwrap();
                    if shunned[node] > 0 {
                        shunned[node] -= 1;
                        continue;
                    }
                    // It gives a node up only once that has been silent for longer than its lease.
                    let push = client.post(&urls[node]).bearer_auth(&token).body(view);
                    let status = Answer::to(push.timeout(Duration::from_secs(12)))
                        .await
                        .status;
                    if status != 202 {
                        shunned[node] = 20;
                        pause(20).await;
                        continue;
                    }
                }
                accepted.fetch_add(1, Ordering::Relaxed);
                pause(100).await;
                // A slow machine must not fall ever further behind.
                let last = format!("matched {name}0");
                while !stop.is_cancelled()
                    && accepted.load(Ordering::Relaxed)
                        > MAX_UNTOLD
                            + 2 * receiver.told().iter().filter(|line| **line == last).count()
                {
                    pause(200).await;
                }
            }
        });
    }

    /// The kinds of the notices about each thing, in the order of their first arrival.
    fn told(&self) -> BTreeMap<String, Vec<String>> {
        let mut told: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for line in self.receiver.told() {
            let (kind, key) = line.split_once(' ').unwrap_or((&line, ""));
            told.entry(key.to_owned())
                .or_default()
                .push(kind.to_owned());
        }
        told
    }

    async fn is_told(&self, further: usize) {
        for (name, accepted) in &self.accepted {
            let (key, wanted) = (
                format!("{name}{}", THINGS_EACH - 1),
                accepted.load(Ordering::Relaxed) + further,
            );
            until(&format!("{wanted} changes of {key} are told"), async || {
                pause(100).await;
                self.told()
                    .remove(&key)
                    .filter(|kinds| kinds.len() >= wanted)
            })
            .await;
        }
    }

    /// Waits until new views of every publisher have been told.
    async fn flows(&self) {
        self.is_told(4).await
    }

    async fn ends_with_each_change_told_once(mut self) {
        self.flows().await;
        self.stop.cancel();
        while let Some(ended) = self.publishers.join_next().await {
            ended.unwrap();
        }
        self.is_told(0).await;
        pause(1000).await;
        let mut expected = BTreeMap::new();
        for (name, accepted) in &self.accepted {
            let kinds = ["matched", "restored"]
                .into_iter()
                .cycle()
                .map(str::to_owned);
            let kinds = Vec::from_iter(kinds.take(accepted.load(Ordering::Relaxed)));
            expected.extend((0..THINGS_EACH).map(|n| (format!("{name}{n}"), kinds.clone())));
        }
        assert_eq!(self.told(), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and nats-server: run under scripts/with-servers"]
async fn a_node_is_killed() {
    let mut traffic = Traffic::start(&postgres_database().await).await;
    assert_eq!(holder(&traffic.nodes[1], "timers").await, 0);
    traffic.nodes[0].kill();
    nodes_become(&traffic.nodes[1], &["n1", "n2"]).await;
    assert_ne!(holder(&traffic.nodes[1], "timers").await, 0);
    traffic.flows().await;
    traffic.nodes[0].launch().await;
    traffic.nodes[1].kill();
    traffic.ends_with_each_change_told_once().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and nats-server: run under scripts/with-servers"]
async fn a_node_is_frozen_past_its_lease_and_wakes() {
    let database = postgres_database().await;
    let traffic = Traffic::start(&database).await;
    freeze_within_a_transaction(&traffic.nodes[0], &database).await;
    nodes_become(&traffic.nodes[1], &["n1", "n2"]).await;
    traffic.flows().await;
    traffic.nodes[0].signal("CONT");
    nodes_become(&traffic.nodes[1], &["n0", "n1", "n2"]).await;
    assert!(traffic.nodes[0].log().contains("was taken for dead"));
    traffic.ends_with_each_change_told_once().await;
}

/// The worst moment, as it then holds locks that the others need.
async fn freeze_within_a_transaction(node: &Service, database: &str) {
    use sqlx::Connection;

    let mut connection = sqlx::PgConnection::connect(database).await.unwrap();
    let holds_locks =
        "SELECT count(*) FROM pg_stat_activity JOIN nodes ON application_name = process
                       WHERE name = 'n0' AND state = 'idle in transaction'";
    until("the node is frozen within a transaction", async || {
        node.signal("STOP");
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
async fn postgresql_crashes_and_returns_after_a_lease() {
    let postgres = Postgres::start();
    let traffic = Traffic::start(&postgres.url()).await;
    postgres.crash();
    pause(4500).await;
    postgres.launch();
    traffic.flows().await;
    nodes_become(&traffic.nodes[1], &["n0", "n1", "n2"]).await;
    traffic.ends_with_each_change_told_once().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and nats-server: run under scripts/with-servers"]
async fn nats_crashes_and_returns() {
    let traffic = Traffic::start(&postgres_database().await).await;
    traffic.nats.kill();
    pause(1500).await;
    traffic.nats.launch().await;
    traffic.ends_with_each_change_told_once().await;
}

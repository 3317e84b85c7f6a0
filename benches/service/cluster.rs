//! Benchmarks one node and two nodes on a private PostgreSQL with durable commits.

use std::time::Instant;

use futures_util::future::join_all;
use serde_json::json;
use sqlx::Connection;

use crate::support::nats::Nats;
use crate::support::{ADMIN, HOSTS, Postgres, Service, hosts, pause, until, until_every};

const EVENTS: u32 = 100_000;
const VIEW: u32 = 500;

pub async fn run() {
    for count in [1, 2] {
        ingest(count).await;
    }
    for count in [1, 2] {
        backlog(count).await;
    }
    takeover().await;
}

async fn start(postgres: &Postgres, count: usize, sources: &str) -> Vec<Service> {
    let sections = format!(
        "database = '{}'\n{sources}\n[profile]\ngather = '1h'",
        postgres.url()
    );
    let mut nodes = Vec::from_iter((0..count).map(|_| Service::new(&sections)));
    let token = nodes[0].add_user(ADMIN, true);
    for node in &mut nodes {
        node.token.clone_from(&token);
        node.launch().await;
    }
    let subscription = |load| json!({"name": "n", "xpath": format!("//Host[@load = '{load}']")});
    let subscriptions = (0..10_000).map(subscription).collect();
    nodes[0].call("POST", "/subscriptions", subscriptions).await;
    // Idle time, so that work left from the set-up is not measured.
    pause(3000).await;
    nodes
}

fn view(first: u32, is_busy: bool) -> String {
    let load = |number| if is_busy { number % 100 * 100 } else { 10_000 };
    hosts((first..first + VIEW).map(|number| (number, load(number))))
}

/// Two clients push views of 500 things: new ones that each open an incident, then changes that
/// close those, then changes that match nothing.
async fn ingest(count: usize) {
    let postgres = Postgres::start();
    let nodes = start(&postgres, count, HOSTS).await;
    let phases: [(&str, &dyn Fn(u32) -> String); 3] = [
        ("opening incidents", &|first| view(first, true)),
        ("closing them", &|first| view(first, false)),
        ("matching nothing", &|first| {
            view(first, false).replace("10000\"/", "10001\"/")
        }),
    ];
    for (phase, view) in phases {
        let (before, started) = (processor_times(&postgres, &nodes).await, Instant::now());
        let client = async |number: u32| {
            for first in (number * VIEW..EVENTS).step_by(2 * VIEW as usize) {
                nodes[number as usize % count].push(view(first)).await;
            }
        };
        join_all([0, 1].map(client)).await;
        let rate = f64::from(EVENTS) / started.elapsed().as_secs_f64();
        let after = processor_times(&postgres, &nodes).await;
        let [ours, theirs] =
            [0, 1].map(|side| (after[side] - before[side]) * 1e6 / f64::from(EVENTS));
        println!(
            "cluster: {count} node(s), {phase}: {rate:.0} events a second; an event takes {ours:.0} µs in Pathbell, {theirs:.0} µs in PostgreSQL"
        );
    }
    let size: i64 = scalar(&postgres, "SELECT pg_database_size(current_database())").await[0];
    println!(
        "cluster: {count} node(s): peak {} MB a node; {} MB in PostgreSQL",
        nodes[0].peak_megabytes(),
        size >> 20
    );
}

/// Drains 100,000 messages from two subjects. Each has one new thing, which opens an incident.
async fn backlog(count: usize) {
    let (postgres, nats) = (Postgres::start(), Nats::start().await);
    nats.add_stream("GRID", &["grid.*"]).await;
    let publish = async |pace: u32| {
        for number in (pace..EVENTS).step_by(100) {
            let subject = format!("grid.{}", number % 2);
            nats.publish(&subject, hosts([(number, number % 100 * 100)]))
                .await;
        }
    };
    join_all((0..100).map(publish)).await;
    let nodes = start(&postgres, count, "").await;
    let source = json!({"name": "grid", "kind": "nats", "url": nats.url(), "subjects": ["grid.0", "grid.1"],
                        "type": "Host", "split": "/hosts/Host", "key": "@name"});
    let started = Instant::now();
    nodes[0].call("POST", "/sources", source).await;
    until_every(200, "the backlog is stored", async || {
        let sequences = scalar(&postgres, "SELECT sequence FROM subjects WHERE backlog = 0").await;
        (sequences.iter().filter(|sequence| **sequence > 0).count() == 2).then_some(())
    })
    .await;
    let rate = f64::from(EVENTS) / started.elapsed().as_secs_f64();
    assert_eq!(
        nodes[0].metric("pathbell_open_incidents").await,
        u64::from(EVENTS)
    );
    println!(
        "cluster: {count} node(s), from JetStream: {rate:.0} messages a second, peak {} MB",
        nodes[0].peak_megabytes()
    );
}

/// The time from killing the node that runs the timers until the other takes over, with the default
/// lease.
async fn takeover() {
    let postgres = Postgres::start();
    let mut nodes = start(&postgres, 2, HOSTS).await;
    let holder = async || scalar(&postgres, "SELECT node FROM leases WHERE name = 'timers'").await;
    let (before, started) = (holder().await, Instant::now());
    nodes[0].kill();
    until("the timers move", async || {
        Some(holder().await).filter(|now| !now.is_empty() && *now != before)
    })
    .await;
    println!(
        "cluster: a dead node's work moves after {:.1?}",
        started.elapsed()
    );
}

async fn scalar(postgres: &Postgres, sql: &'static str) -> Vec<i64> {
    let mut connection = sqlx::PgConnection::connect(&postgres.url()).await.unwrap();
    let values = sqlx::query_scalar(sql)
        .fetch_all(&mut connection)
        .await
        .unwrap();
    connection.close().await.unwrap();
    values
}

/// The CPU seconds used so far by the nodes and by PostgreSQL's current processes, from Linux's
/// `/proc`.
async fn processor_times(postgres: &Postgres, nodes: &[Service]) -> [f64; 2] {
    let seconds = |pid: i64| {
        let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        let ticks = status
            .split(' ')
            .skip(13)
            .take(2)
            .flat_map(str::parse::<f64>);
        ticks.sum::<f64>() / 100.0
    };
    let backends = scalar(postgres, "SELECT CAST(pid AS BIGINT) FROM pg_stat_activity").await;
    [
        nodes.iter().map(|node| seconds(node.pid().into())).sum(),
        backends.into_iter().map(seconds).sum(),
    ]
}

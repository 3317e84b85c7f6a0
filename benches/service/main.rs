//! Times the whole service, as a process on loopback.
//!
//! `cargo bench --bench service [-- NAME…]` runs the parts below, or those named. `soak [MINUTES]`,
//! `isolation`, `kills [COUNT]`, and `cluster` and `tables`, which need `scripts/with-servers`, run
//! only when they are named.

#[allow(
    dead_code,
    unused_imports,
    reason = "shared with the tests, which use the rest"
)]
#[path = "../../tests/support/mod.rs"]
mod support;

mod cluster;
mod costs;
mod delays;
mod isolation;
mod kills;
mod soak;
mod steady;
mod tables;
#[allow(dead_code, reason = "the filter's benchmark uses the rest")]
#[path = "../filter/workloads.rs"]
mod workloads;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::{Answer, BUSY, HOSTS, Receiver, Service, hosts, pause, sqlite, until, until_every};

const PUSH: &str = "/sources/hosts/events";

#[tokio::main]
async fn main() {
    let names: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let number = names.iter().find_map(|word| word.parse().ok());
    let is_named = |part: &str| names.iter().any(|name| name == part);
    let is_wanted = |part: &str| names.is_empty() || is_named(part);
    if is_wanted("steady") {
        steady::run(false).await;
    }
    if is_wanted("ingest") {
        // Alternating the two variants cancels out drift in the machine's speed.
        let mut rates = [Vec::new(), Vec::new()];
        for round in 0..6 {
            rates[round % 2].push(ingest(round % 2 == 1).await);
        }
        let [plain, with_expectations] = rates.map(|mut rates| percentile(&mut rates, 50));
        println!(
            "ingest: {plain} durable events a second; {with_expectations} with 10,000 satisfied expectations"
        );
    }
    if is_wanted("latency") {
        latency().await;
    }
    if is_wanted("poll") {
        poll().await;
    }
    if is_wanted("million") {
        million().await;
    }
    if is_wanted("reports") {
        costs::reports().await;
    }
    if is_wanted("sources") {
        costs::sources().await;
    }
    if is_named("isolation") {
        isolation::run().await;
    }
    if is_named("cluster") {
        steady::run(true).await;
        cluster::run().await;
    }
    if is_named("tables") {
        tables::run().await;
    }
    if is_named("kills") {
        kills::run(number.unwrap_or(1000)).await;
    }
    if is_named("soak") {
        soak::run(number.unwrap_or(30) as u64).await;
    }
}

fn percentile<T: Ord + Copy>(values: &mut [T], percent: usize) -> T {
    values.sort_unstable();
    values[(values.len() - 1) * percent / 100]
}

/// One client pushes views of 500 new things, each of which opens an incident.
async fn ingest(with_expectations: bool) -> u64 {
    const EVENTS: usize = 100_000;

    let service = Service::start(&format!(
        "{HOSTS}declares = {{ confidence = 0.9 }}\n[profile]\ngather = '5s'\nfrequency = '0s'"
    ))
    .await;
    let receiver = Receiver::start().await;
    let channel = service
        .call(
            "POST",
            "/channels",
            json!({"kind": "webhook", "url": receiver.url}),
        )
        .await;
    let expectations =
        Vec::from_iter(with_expectations.then(|| json!({"require": {"confidence": {"min": 0.5}}})));
    let subscription = |load| {
        let xpath = format!("//Host[@load = '{load}']");
        json!({"name": "n", "type": "Host", "xpath": xpath, "channels": [channel["id"]], "expectations": expectations})
    };
    service
        .call(
            "POST",
            "/subscriptions",
            (0..10_000).map(subscription).collect(),
        )
        .await;
    until_every(
        1000,
        "the expectations are satisfied, and their notices sent",
        async || {
            service.push(hosts([("first", 10_000)])).await;
            (receiver.notices().len() == expectations.len() * 10_000).then_some(())
        },
    )
    .await;
    let started = Instant::now();
    for first in (0..EVENTS as u32).step_by(500) {
        service
            .push(hosts(
                (first..first + 500).map(|number| (number, number % 100 * 100)),
            ))
            .await;
    }
    (EVENTS as f64 / started.elapsed().as_secs_f64()) as u64
}

/// Pushes one event every millisecond, without waiting for responses.
async fn latency() {
    const EVENTS: u32 = 20_000;

    let service = Service::start(HOSTS).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let mut ticks = tokio::time::interval(Duration::from_millis(1));
    let (mut due, mut pushes) = (HashMap::new(), Vec::new());
    for number in 0..EVENTS {
        due.insert(number.to_string(), ticks.tick().await.into_std());
        pushes.push(tokio::spawn(Answer::to(
            service.request("POST", PUSH).body(hosts([(number, 9)])),
        )));
    }
    for push in pushes {
        assert_eq!(push.await.unwrap().status, 202);
    }
    until("all are notified", async || {
        (receiver.notices().len() == due.len()).then_some(())
    })
    .await;
    let delays = delays::of_notices(&receiver, &due);
    println!("latency: push to webhook at 1,000 a second: {delays}");
    println!("latency: a disk sync: {}", delays::of_disk_sync());
}

/// A table of 100,000 rows: the first poll, and then polls that find nothing changed.
async fn poll() {
    let source = "[[source]]\nname = 'rows'\nkind = 'sql'\ntype = 'Row'\nurl = 'sqlite:rows.db'\nview = 'row'\nkey = 'name'\nevery = '1ms'";
    let mut service = Service::new(source);
    let table = "CREATE TABLE row AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
                 SELECT 'wn' || i || '.example.org' AS name, 's' || (i % 500) AS site, i % 97 / 10.0 AS load FROM n";
    sqlite(&service.path("rows.db"), table).await;
    service.token = service.add_user(support::ADMIN, true);
    service.launch().await;
    let time_until = async |views: u32| {
        let (started, line) = (
            Instant::now(),
            format!("source=\"rows\",outcome=\"stored\"}} {views}\n"),
        );
        until("the view is stored", async || {
            service
                .get("/metrics")
                .await
                .text
                .contains(&line)
                .then_some(())
        })
        .await;
        started.elapsed()
    };
    let (first, later) = (time_until(1).await, time_until(6).await / 5);
    println!(
        "poll: 100,000 rows: first {first:.2?}, unchanged {later:.2?}, peak {} MB",
        service.peak_megabytes()
    );
}

/// A million subscriptions are saved beside 100,000 things while pushes go on; then a restart.
async fn million() {
    const THINGS: u32 = 100_000;

    let mut service = Service::start(HOSTS).await;
    for first in (0..THINGS).step_by(10_000) {
        service
            .push(hosts(
                (first..first + 10_000).map(|number| (format!("h{number}"), 1)),
            ))
            .await;
    }
    let subscription = |number: u32| {
        let (host, threshold) = (number % THINGS, 5 + number / THINGS);
        json!({"name": format!("s{number}"), "xpath": format!("/Event/Host[@name = 'h{host}'][@load > {threshold}]")})
    };
    let is_done = AtomicBool::new(false);
    let save = async {
        let started = Instant::now();
        for first in (0..1_000_000).step_by(10_000) {
            let body: Value = (first..first + 10_000).map(subscription).collect();
            assert_eq!(
                service.attempt("POST", "/subscriptions", body).await.status,
                201
            );
        }
        let saved = started.elapsed();
        let (receiver, _) = service
            .subscribe(json!({"xpath": format!("//Host[@name = 'h{}']", THINGS - 1)}))
            .await;
        until("they have caught up", async || receiver.summaries().pop()).await;
        is_done.store(true, Ordering::Relaxed);
        (saved, started.elapsed())
    };
    let mut rng = fastrand::Rng::with_seed(1);
    let mut timed_push = async || {
        let view = hosts((0..20).map(|_| (format!("h{}", rng.u32(..THINGS - 1)), rng.u32(..7))));
        let started = Instant::now();
        service.push(view).await;
        let took = started.elapsed();
        pause(20).await;
        took
    };
    let (mut before, mut meanwhile) = (Vec::new(), Vec::new());
    for _ in 0..200 {
        before.push(timed_push().await);
    }
    let keep_pushing = async {
        while !is_done.load(Ordering::Relaxed) {
            meanwhile.push(timed_push().await);
        }
    };
    let ((saved, caught_up), ()) = tokio::join!(save, keep_pushing);
    let [before, meanwhile] = [before, meanwhile].map(|mut times| percentile(&mut times, 99));
    println!(
        "million: saved in {saved:.1?}, caught up in {caught_up:.1?}; 99% of the pushes within {meanwhile:.0?}, and within {before:.0?} before"
    );
    service.terminate().await;
    let started = Instant::now();
    service.launch().await;
    println!(
        "million: ready {:.1?} after the start, peak {} MB",
        started.elapsed(),
        service.peak_megabytes()
    );
}

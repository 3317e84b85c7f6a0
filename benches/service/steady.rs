//! The steady state: known things change all the time, and few changes open or close an incident.

use std::time::Instant;

use cpu_time::ThreadTime;
use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::{Postgres, Receiver, Service, pause};
use crate::{percentile, workloads};

const MACHINES: usize = 50_000;
const SUBSCRIPTIONS: usize = 100_000;
const PER_VIEW: usize = 1000;
const ROUNDS: usize = 5;
const SOURCE: &str = "[[source]]\nname = 'hosts'\nkind = 'push'\ntype = 'Machine'\nsplit = '/grid/Machine'\nkey = '@Host'";

/// With `on_postgres`, this needs `scripts/with-servers`.
pub async fn run(on_postgres: bool) {
    let machines = workloads::machines(MACHINES);
    let grid = workloads::ALL[0].subscriptions(SUBSCRIPTIONS);
    measure("SQLite", SOURCE, &machines, &grid).await;
    if on_postgres {
        let postgres = Postgres::start();
        let configuration = format!("database = '{}'\n{SOURCE}", postgres.url());
        return measure("PostgreSQL", &configuration, &machines, &grid).await;
    }
    let with_history = format!("{SOURCE}\nhistory = '1h'");
    measure("with history", &with_history, &machines, &grid).await;
    let hosts = machines
        .iter()
        .filter_map(|machine| machine.split('"').nth(1));
    let rises = hosts.flat_map(|host| {
        [4, 5]
            .map(|times| format!("//Machine[@Host = '{host}'][Load > {times} * previous()//Load]"))
    });
    measure("with previous()", SOURCE, &machines, &Vec::from_iter(rises)).await;
}

/// Two clients push every machine with a new load, one in a hundred of which is high.
async fn measure(name: &str, configuration: &str, machines: &[String], xpaths: &[String]) {
    let service = Service::start(&format!(
        "{configuration}\n[profile]\ngather = '1s'\nfrequency = '0s'"
    ))
    .await;
    let receiver = Receiver::start().await;
    let channel = json!({"kind": "webhook", "url": receiver.url});
    let channel = service.call("POST", "/channels", channel).await;
    for xpaths in xpaths.chunks(10_000) {
        let subscription = |xpath| json!({"name": "n", "type": "Machine", "xpath": xpath, "channels": [channel["id"]]});
        let subscriptions: Value = xpaths.iter().map(subscription).collect();
        service.call("POST", "/subscriptions", subscriptions).await;
    }
    let (mut rng, mut rates, mut baselines) = (Rng::with_seed(1), Vec::new(), Vec::new());
    for _ in 0..=ROUNDS {
        let views = Vec::from_iter(machines.chunks(PER_VIEW).map(|some| view(some, &mut rng)));
        pause(2000).await;
        let started = Instant::now();
        let client = async |first: usize| {
            for view in views.iter().skip(first).step_by(2) {
                service.push(view.clone()).await;
            }
        };
        join_all([0, 1].map(client)).await;
        rates.push((MACHINES as f64 / started.elapsed().as_secs_f64()) as u64);
        let started = ThreadTime::now();
        assert!(
            views
                .iter()
                .all(|view| roxmltree::Document::parse(view).is_ok())
        );
        baselines.push((MACHINES as f64 / started.elapsed().as_secs_f64()) as u64);
    }
    // The first round makes the things.
    let [rate, baseline] = [rates, baselines].map(|mut all| percentile(&mut all[1..], 50));
    println!(
        "steady, {name}: {rate} durable events a second, while roxmltree parses {baseline}; {} notices, peak {} MB",
        receiver.notices().len(),
        service.peak_megabytes()
    );
}

fn view(machines: &[String], rng: &mut Rng) -> String {
    let mut view = String::from("<grid>");
    for machine in machines {
        let (before, rest) = machine.split_once("<Load>").unwrap();
        let (_, after) = rest.split_once("</Load>").unwrap();
        let load = match rng.u8(..100) {
            0 => 8.0 + 22.0 * rng.f64(),
            _ => 1.0 + 1.9 * rng.f64(),
        };
        view += &format!("{before}<Load>{load:.3}</Load>{after}");
    }
    view + "</grid>"
}

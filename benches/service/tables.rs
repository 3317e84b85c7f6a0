//! Large PostgreSQL tables: a poll beside psql, and the delay from commit to webhook.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::support::{Postgres, Receiver, Service, pause, until, until_every};
use crate::{delays, percentile};

const QUERY: &str = "SELECT name, site, role, load, seen FROM machine";
const FOLLOW: &str =
    "follow = { publication = 'alerts', column = 'name', tables = { machine = 'name' } }";
const CHANGED_ROWS: usize = 100;
const COMMITS: u32 = 20_000;
const WRITERS: u32 = 8;

pub async fn run() {
    for rows in [100_000, 1_000_000] {
        poll(rows).await;
    }
    follow(200_000).await;
}

/// A table of machines, and a service that has read it. Returns the time that took.
async fn start(rows: usize, keys: &str) -> (Postgres, Service, Receiver, Duration) {
    let postgres = Postgres::start_with("-c wal_level=logical");
    let table = format!(
        "CREATE TABLE machine (name text PRIMARY KEY, site text, role text, load float8, seen timestamptz);
         INSERT INTO machine SELECT 'wn' || n, 's' || n % 2000, 'worker-node', n % 400 / 100.0, now()
             FROM generate_series(1, {rows}) n;
         CREATE PUBLICATION alerts FOR TABLE machine"
    );
    postgres.execute(&table).await;
    postgres.execute("VACUUM ANALYZE machine").await;
    let service = Service::start(&format!(
        "[[source]]\nname = 'machines'\nkind = 'sql'\ntype = 'Machine'\nkey = 'name'\nevery = '1h'
         url = '{}'\nquery = '{QUERY}'\n{keys}",
        postgres.url()
    ))
    .await;
    let started = Instant::now();
    service.wait_for_poll().await;
    let first_poll = started.elapsed();
    // The last row matches, so its notice shows that the subscription has caught up.
    let xpath = format!("//Machine[load > 5 or name = 'wn{rows}']");
    let (receiver, _) = service.subscribe(json!({"xpath": xpath})).await;
    until("it has caught up", async || receiver.notices().pop()).await;
    pause(2000).await;
    (postgres, service, receiver, first_poll)
}

/// Polls in which a hundred rows have changed, each from its request to its last notice.
async fn poll(rows: usize) {
    let (postgres, service, receiver, first) = start(rows, "").await;
    let (mut polls, mut prints) = (Vec::new(), Vec::new());
    for round in 1..=5 {
        let step = rows / CHANGED_ROWS;
        let names = format!(
            "SELECT 'wn' || n * {step} - {round} FROM generate_series(1, {CHANGED_ROWS}) n"
        );
        postgres
            .execute(&format!(
                "UPDATE machine SET load = 9 WHERE name IN ({names})"
            ))
            .await;
        prints.push(psql_time(&postgres));
        let started = Instant::now();
        service
            .call("POST", "/sources/machines/poll", Value::Null)
            .await;
        let are_told = async || (receiver.notices().len() > CHANGED_ROWS * round).then_some(());
        until_every(50, "the changed rows are told", are_told).await;
        polls.push(receiver.deliveries().last().unwrap().at - started);
    }
    let (poll, psql) = (percentile(&mut polls, 50), percentile(&mut prints, 50));
    println!(
        "tables: {rows} rows: first poll {first:.1?}; later ones {poll:.2?}, {:.1} times psql's {psql:.2?}; peak {} MB",
        poll.div_duration_f64(psql),
        service.peak_megabytes()
    );
}

fn psql_time(postgres: &Postgres) -> Duration {
    let programs = std::env::var("PATHBELL_TEST_POSTGRES_BIN").unwrap();
    let mut psql = Command::new(format!("{programs}/psql"));
    psql.args(["-XAt", &postgres.url(), "-c", QUERY])
        .stdout(Stdio::null());
    let started = Instant::now();
    assert!(psql.status().unwrap().success());
    started.elapsed()
}

/// Commits one change every millisecond. Each delay counts from when its commit was due.
async fn follow(rows: usize) {
    let (postgres, _service, receiver, _) = start(rows, FOLLOW).await;
    let begin = Instant::now() + Duration::from_secs(1);
    let due = |number: u32| begin + Duration::from_millis(number.into());
    let write = async |writer: u32| {
        let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
        for number in (writer..=COMMITS).step_by(WRITERS as usize) {
            tokio::time::sleep_until(due(number).into()).await;
            let sql = format!("UPDATE machine SET load = 9 WHERE name = 'wn{number}'");
            connection.execute(AssertSqlSafe(sql)).await.unwrap();
        }
    };
    join_all((1..=WRITERS).map(write)).await;
    let are_told = async || (receiver.notices().len() > COMMITS as usize).then_some(());
    until_every(500, "all are told", are_told).await;
    let due = HashMap::<_, _>::from_iter(
        (1..=COMMITS).map(|number| (format!("wn{number}"), due(number))),
    );
    let delays = delays::of_notices(&receiver, &due);
    println!("tables: commit to webhook at 1,000 a second: {delays}");
    println!("tables: a disk sync: {}", delays::of_disk_sync());
}

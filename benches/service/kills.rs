//! Kills the service at random moments under pushes, polls and webhook deliveries, and compares the
//! notices that arrive with a record that the benchmark keeps itself.
//!
//! A push counts once it is answered with 202, a row once it is committed, and a change in the feed
//! once it is served.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::routing::{get, post};
use serde_json::{Value, json};
use sqlx::ConnectOptions;
use tokio_util::sync::CancellationToken;

use crate::support::{ADMIN, Answer, BUSY, HOSTS, Service, hosts, pause, sqlite, until};

const THINGS_PER_PUSH: u32 = 5;
const FEED_THINGS: u32 = 20;
/// The longest time between being ready and being killed, unless the start itself takes longer.
const MAX_UPTIME: Duration = Duration::from_millis(300);
/// What has not arrived after this long without any notice is lost.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(15);

/// The kinds of each thing's notices in order, by the thing's key.
type Notices = HashMap<String, Vec<String>>;

#[derive(Default)]
struct Record {
    expected: Notices,
    received: Notices,
    notice_ids: HashSet<String>,
    /// Notices that came again with the same ID, which at-least-once delivery allows.
    repeats: usize,
}

type SharedRecord = Arc<Mutex<Record>>;

impl Record {
    fn expect(&mut self, key: String, kind: &str) {
        self.expected.entry(key).or_default().push(kind.to_owned());
    }

    fn receive(&mut self, notice: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if self.notice_ids.insert(text(&notice["id"])) {
            let kinds = self.received.entry(text(&notice["event"]["key"]));
            kinds.or_default().push(text(&notice["kind"]));
        } else {
            self.repeats += 1;
        }
    }
}

pub async fn run(kills: u32) {
    let (record, stop) = (SharedRecord::default(), CancellationToken::new());
    let mut service = start(&serve(record.clone(), stop.clone()).await).await;
    let request = service.request("POST", crate::PUSH);
    let load = [
        tokio::spawn(push(request, record.clone(), stop.clone())),
        tokio::spawn(append_rows(
            service.path("rows.db"),
            record.clone(),
            stop.clone(),
        )),
    ];

    let started = Instant::now();
    let mut startup = Duration::ZERO;
    for kill in 1..=kills {
        service.kill();
        let (serve, launched) = (service.command(&["serve"]), Instant::now());
        if kill % 10 == 0 && kill < kills {
            // Every tenth process is killed while it starts.
            let lifetime = startup.mul_f64(fastrand::f64());
            let _ = tokio::time::timeout(lifetime, service.launch_as(serve)).await;
        } else {
            service.launch_as(serve).await;
            startup = launched.elapsed();
            tokio::time::sleep(MAX_UPTIME.max(startup).mul_f64(fastrand::f64())).await;
        }
    }
    let round = started.elapsed() / kills.max(1);
    stop.cancel();
    for task in load {
        task.await.unwrap();
    }
    wait_for_notices(&record).await;

    let record = record.lock().unwrap();
    let Record {
        expected,
        received,
        repeats,
        ..
    } = &*record;
    let (lost, doubled) = (surplus(expected, received), surplus(received, expected));
    let count = |prefix| -> usize {
        let things = expected.iter().filter(|(key, _)| key.starts_with(prefix));
        things.map(|(_, kinds)| kinds.len()).sum()
    };
    let [pushed, rows, polled] = ["push", "row", "feed"].map(count);
    println!(
        "kills: {kills} kills, one in {round:.2?}; notices of {pushed} pushed changes, {rows} rows and \
         {polled} polled changes: {} lost, {} doubled; {repeats} repeated with the same ID",
        lost.len(),
        doubled.len()
    );
    assert!(
        lost.is_empty() && doubled.is_empty(),
        "lost: {lost:?}; doubled: {doubled:?}"
    );
    assert!(expected == received, "a thing's notices are out of order");
    assert!(pushed > 0 && rows > 0 && polled > 0, "a source had no load");
}

/// The notices that `these` has more often than `those`.
fn surplus(these: &Notices, those: &Notices) -> Vec<String> {
    let mut surplus = Vec::new();
    for (key, kinds) in these {
        let mut unmatched = those.get(key).cloned().unwrap_or_default();
        for kind in kinds {
            match unmatched.iter().position(|other| other == kind) {
                Some(position) => drop(unmatched.swap_remove(position)),
                None => surplus.push(format!("{kind} {key}")),
            }
        }
    }
    surplus
}

/// Waits until all expected notices have arrived or none comes any more, and then for doubles.
async fn wait_for_notices(record: &SharedRecord) {
    let (mut seen, mut last_notice) = (0, Instant::now());
    while last_notice.elapsed() < SILENCE_TIMEOUT {
        pause(500).await;
        let record = record.lock().unwrap();
        if record.notice_ids.len() > seen {
            (seen, last_notice) = (record.notice_ids.len(), Instant::now());
        } else if surplus(&record.expected, &record.received).is_empty() {
            return;
        }
    }
}

/// Starts a service whose one subscription covers all three sources. `url` is that of [`serve`].
async fn start(url: &str) -> Service {
    let mut service = Service::new(&format!(
        "{HOSTS}
         [[source]]\nname = 'feed'\nkind = 'http'\ntype = 'Polled'\nurl = '{url}'
         split = '/hosts/Host'\nkey = '@name'\nevery = '20ms'
         [[source]]\nname = 'rows'\nkind = 'sql'\ntype = 'Row'\nmode = 'stream'\nurl = 'sqlite:rows.db'
         query = 'SELECT * FROM log'\nkey = 'name'\ncursor = 'id'\nevery = '20ms'"
    ));
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE log (id INTEGER PRIMARY KEY, name TEXT)";
    sqlite(&service.path("rows.db"), schema).await;
    for arguments in [
        &["user", "add", ADMIN, "--admin"][..],
        &["token", "add", ADMIN],
    ] {
        let output = service.command(arguments).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        service.token = String::from_utf8(output.stdout).unwrap().trim().to_owned();
    }
    service.launch_as(service.command(&["serve"])).await;
    // The rows of a stream's first poll are not news.
    until("the empty table is read", async || {
        let source = service.call("GET", "/sources/rows", Value::Null).await;
        (source["status"] == "ok").then_some(())
    })
    .await;
    let webhook = json!({"kind": "webhook", "url": url});
    let channel = service.call("POST", "/channels", webhook).await;
    let xpath = format!("{BUSY} | /Event[@Type = 'Row']");
    let subscription = json!({"name": "all", "xpath": xpath, "channels": [channel["id"]]});
    service.call("POST", "/subscriptions", subscription).await;
    service
}

/// Serves the feed by GET and the webhook by POST, and returns the URL.
async fn serve(record: SharedRecord, stop: CancellationToken) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let shared = record.clone();
    let feed = async move || next_view(&mut shared.lock().unwrap(), !stop.is_cancelled());
    let receive = async move |axum::Json(body): axum::Json<Value>| {
        if fastrand::u32(..50) == 0 {
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        for notice in body["data"]["notices"].as_array().unwrap() {
            record.lock().unwrap().receive(notice);
        }
        // A kill during this pause leaves a report received, but not recorded as delivered.
        pause(fastrand::u64(..10)).await;
        StatusCode::OK
    };
    let router = axum::Router::new()
        .route("/", get(feed).merge(post(receive)))
        .layer(axum::extract::DefaultBodyLimit::disable());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// A poll sees only the present state, so a thing changes only once its last change has been
/// notified. Every change must then give one notice.
fn next_view(record: &mut Record, may_change: bool) -> String {
    hosts((0..FEED_THINGS).map(|number| {
        let key = format!("feed{number}");
        let count = |notices: &Notices| notices.get(&key).map_or(0, Vec::len);
        let mut changes = count(&record.expected);
        if may_change && count(&record.received) >= changes && fastrand::bool() {
            record.expect(key.clone(), ["matched", "restored"][changes % 2]);
            changes += 1;
        }
        (key, [1, 9][changes % 2])
    }))
}

/// Pushes new things that become busy and recover. A push is repeated until it is accepted, and
/// never after that.
async fn push(request: reqwest::RequestBuilder, record: SharedRecord, stop: CancellationToken) {
    let mut first = 0;
    while !stop.is_cancelled() {
        let keys =
            Vec::from_iter((first..first + THINGS_PER_PUSH).map(|number| format!("push{number}")));
        for (load, kind) in [(9, "matched"), (1, "restored")] {
            let view = hosts(keys.iter().map(|key| (key, load)));
            while Answer::to(request.try_clone().unwrap().body(view.clone()))
                .await
                .status
                != 202
            {
                pause(5).await;
            }
            for key in &keys {
                record.lock().unwrap().expect(key.clone(), kind);
            }
        }
        first += THINGS_PER_PUSH;
        pause(fastrand::u64(..10)).await;
    }
}

/// Adds rows to the polled table, also while the service is down.
async fn append_rows(path: std::path::PathBuf, record: SharedRecord, stop: CancellationToken) {
    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(path);
    let mut connection = options.connect().await.unwrap();
    for number in (0..).take_while(|_: &u32| !stop.is_cancelled()) {
        let key = format!("row{number}");
        let insert = sqlx::query("INSERT INTO log (name) VALUES ($1)").bind(&key);
        insert.execute(&mut connection).await.unwrap();
        record.lock().unwrap().expect(key, "matched");
        pause(10).await;
    }
}

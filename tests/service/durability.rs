//! Every accepted change is notified exactly once, despite kills, a full disk or a database crash.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use serde_json::json;

use crate::support::*;

const PUSH: &str = "/sources/hosts/events";

fn round(number: usize, load: u32) -> String {
    hosts((0..30).map(|host| (format!("r{number}h{host}"), load)))
}

async fn push_until_accepted(service: &Service, view: String) {
    let accepted = async || {
        (service
            .attempt("POST", PUSH, view.clone().into())
            .await
            .status
            == 202)
            .then_some(())
    };
    until("a push is accepted", accepted).await;
}

/// Asserts that every host of these rounds was matched and then restored, and that no report
/// changed between attempts.
async fn assert_notified_once(service: &Service, receiver: &Receiver, rounds: usize) {
    until("the outbox is empty", async || {
        let metrics = service.get("/metrics").await.text;
        (metrics.contains("pending_reports 0") && metrics.contains("waiting_notices 0"))
            .then_some(())
    })
    .await;
    let mut kinds: HashMap<String, Vec<String>> = HashMap::new();
    for line in receiver.summaries() {
        let (kind, key) = line.split_once(' ').unwrap();
        kinds
            .entry(key.to_owned())
            .or_default()
            .push(kind.to_owned());
    }
    assert_eq!(kinds.len(), rounds * 30);
    for (key, kinds) in kinds {
        assert_eq!(kinds, ["matched", "restored"], "{key}");
    }
    let (accepted, refused): (Vec<_>, Vec<_>) = receiver
        .deliveries()
        .into_iter()
        .partition(|sent| sent.accepted);
    let accepted: HashSet<String> = accepted
        .iter()
        .map(|sent| sent.report.to_string())
        .collect();
    assert!(
        refused
            .iter()
            .all(|sent| accepted.contains(&sent.report.to_string()))
    );
}

async fn survives_kills(database: &str) {
    let mut service = Service::start(&format!("database = '{database}'\n{HOSTS}")).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let mut rng = fastrand::Rng::with_seed(1);
    for number in 0..10 {
        receiver.answer_with(if number % 3 == 0 { 503 } else { 200 });
        for load in [9, 1] {
            // The random delay puts the kill before, during or after the commit. The push is
            // repeated only if it was not accepted.
            let push = tokio::spawn(Answer::to(
                service.request("POST", PUSH).body(round(number, load)),
            ));
            pause(rng.u64(0..40)).await;
            service.kill();
            let was_accepted = push.await.unwrap().status == 202;
            service.launch().await;
            if !was_accepted {
                push_until_accepted(&service, round(number, load)).await;
            }
        }
    }
    receiver.answer_with(200);
    assert_notified_once(&service, &receiver, 10).await;
}

#[tokio::test]
async fn kills_lose_and_repeat_nothing_on_sqlite() {
    survives_kills("sqlite:pathbell.db").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn kills_lose_and_repeat_nothing_on_postgres() {
    survives_kills(&postgres_database().await).await;
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A file size limit makes writes fail like a full disk, and can be set and lifted without root.
#[tokio::test]
#[ignore = "needs Linux's prlimit"]
async fn a_full_disk_refuses_pushes_and_the_service_recovers_by_itself() {
    let mut service = Service::new(HOSTS);
    service.token = service.add_user(ADMIN, true);
    let mut serve = Command::new("sh");
    serve
        .args([
            "-c",
            "trap '' XFSZ; exec \"$0\" serve",
            env!("CARGO_BIN_EXE_pathbell"),
        ])
        .current_dir(service.path(""));
    service.launch_as(serve).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let limit = |bytes: &str| {
        succeed(
            Command::new("prlimit")
                .arg(format!("--pid={}", service.pid()))
                .arg(format!("--fsize={bytes}:")),
        )
    };

    limit("1500000");
    let mut accepted = 0;
    let refusal = loop {
        let answer = service
            .attempt("POST", PUSH, round(accepted, 9).into())
            .await;
        if answer.status != 202 {
            break answer;
        }
        accepted += 1;
        assert!(accepted < 1000, "the disk never filled");
    };
    assert!(
        accepted > 0 && refusal.status == 503 && refusal.headers.contains_key("retry-after"),
        "{}",
        refusal.text
    );
    limit("unlimited");
    for number in 0..accepted {
        push_until_accepted(&service, round(number, 1)).await;
    }
    assert_notified_once(&service, &receiver, accepted).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_crash_of_the_database_loses_nothing_and_the_service_recovers_by_itself() {
    let server = Postgres::start();
    let service = Service::start(&format!("database = '{}'\n{HOSTS}", server.url())).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    for number in 0..3 {
        push_until_accepted(&service, round(number, 9)).await;
        server.crash();
        let restart = async {
            // The length of the outage, during which the push keeps trying.
            pause(300).await;
            server.launch();
        };
        tokio::join!(push_until_accepted(&service, round(number, 1)), restart);
    }
    assert_notified_once(&service, &receiver, 3).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn the_log_has_the_cause_and_the_end_of_a_database_outage() {
    let server = Postgres::start();
    let configuration = format!("database = '{}'\n[cluster]\nlease = '2s'", server.url());
    let service = Service::start(&configuration).await;
    let logged =
        async |text| until(text, async || service.log().contains(text).then_some(())).await;
    server.crash();
    logged("the database is unavailable: ").await;
    assert!(service.log().contains("refused"));
    server.launch();
    logged("the database answers again").await;
}

#[tokio::test]
async fn nothing_is_accepted_into_a_deleted_database_file() {
    let service = Service::start(HOSTS).await;
    service.push(round(0, 9)).await;
    std::fs::remove_file(service.path("pathbell.db")).unwrap();
    let pushed = service.attempt("POST", PUSH, round(0, 1).into()).await;
    assert_eq!(pushed.status, 503);
    assert_eq!(service.get("/readyz").await.status, 503);
    assert!(service.get("/metrics").await.text.contains("database_up 0"));
    assert!(service.log().contains("has been deleted or replaced"));

    service.configure(&format!("retention = '9d'\n{HOSTS}"));
    service.signal("HUP");
    until("the reload is refused", async || {
        service.log().contains("was not reloaded").then_some(())
    })
    .await;
    assert!(!service.path("pathbell.db").exists());
}

/// Simulates a failover to a replica that was lagging.
#[tokio::test]
async fn the_filter_follows_a_database_rollback() {
    let service = Service::start(HOSTS).await;
    let (receiver, saved) = service.subscribe(json!({"xpath": BUSY})).await;
    let database = service.path("pathbell.db");
    sqlite(
        &database,
        "CREATE TABLE kept AS SELECT id, xpath, version, expression_version FROM subscriptions",
    )
    .await;
    let path = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    let edit = json!({"xpath": "//Host[@load > 50]"});
    service.call("PATCH", &path, edit).await;
    service.push(hosts([("a", 99)])).await;
    receiver.expect(&["matched a"]).await;

    let roll_back = "BEGIN IMMEDIATE;
        UPDATE subscriptions SET xpath = kept.xpath, version = kept.version, expression_version = kept.expression_version
            FROM kept WHERE kept.id = subscriptions.id;
        UPDATE installation SET subscriptions_version = (SELECT max(version) FROM kept);
        UPDATE installation SET caught_up_version = subscriptions_version, catch_up_target = subscriptions_version;
        COMMIT";
    sqlite(&database, roll_back).await;
    service.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched a", "matched b"]).await;
}

//! The `nats` source, against a real server.

mod access;
mod streams;

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::nats::Nats;
use crate::support::*;

const SUBJECTS: &str = "subjects = ['hosts.*']";

/// The configuration of the source `hosts`, with extra keys.
fn source(url: &str, keys: &str) -> String {
    format!("{}url = '{url}'\n{keys}\n", HOSTS.replace("push", "nats"))
}

async fn server() -> Nats {
    let nats = Nats::start().await;
    nats.add_stream("HOSTS", &["hosts.*"]).await;
    nats
}

/// A service with a subscription to busy hosts, whose source has connected or failed.
async fn start_subscribed(nats: &Nats, keys: &str) -> (Service, Receiver) {
    let service = Service::start(&source(&nats.url(), keys)).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    wait_for_source(&service, |source| {
        source["subjects"][0]["stream"].is_string() || source["status"] == "failing"
    })
    .await;
    (service, receiver)
}

/// Waits until the source's status in the API satisfies `condition`.
async fn wait_for_source(service: &Service, condition: impl Fn(&Value) -> bool) -> Value {
    until("the source is as expected", async || {
        Some(service.get("/api/v1/sources/hosts").await.json()).filter(&condition)
    })
    .await
}

async fn wait_for_sequence(service: &Service, sequence: u64) -> Value {
    wait_for_source(service, |source| {
        source["subjects"][0]["sequence"] == sequence
    })
    .await
}

async fn publish_load(nats: &Nats, host: &str, load: u32) -> u64 {
    let subject = format!("hosts.{host}");
    nats.publish(&subject, hosts([(host, load)])).await
}

/// Asserts that each of `things` hosts was matched and restored exactly `times` times. A marker
/// event goes last, so that any duplicate would arrive before its notice.
async fn assert_notified(nats: &Nats, receiver: &Receiver, things: usize, times: usize) {
    publish_load(nats, "last", 9).await;
    let is_all = |received: &Vec<String>| {
        received.len() > 2 * things * times && received.iter().any(|line| line == "matched last")
    };
    let received = until("all is notified", async || {
        Some(receiver.summaries()).filter(is_all)
    })
    .await;
    let mut kinds: HashMap<&str, Vec<&str>> = HashMap::new();
    for (kind, key) in received.iter().filter_map(|line| line.split_once(' ')) {
        kinds.entry(key).or_default().push(kind);
    }
    kinds.remove("last");
    assert_eq!(kinds.len(), things);
    for (key, kinds) in kinds {
        assert_eq!(kinds, ["matched", "restored"].repeat(times), "{key}");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn messages_go_in_order_and_bad_ones_block_nothing() {
    let nats = server().await;
    let limits = "[limits]\nview_size = '8KB'";
    let (service, receiver) = start_subscribed(&nats, &format!("{SUBJECTS}\n{limits}")).await;
    publish_load(&nats, "a", 9).await;
    for bad in [&b"<script>{\"load\": 1}"[..], b"", b"\xff\0", &[b' '; 9000]] {
        nats.publish("hosts.bad", bad).await;
    }
    publish_load(&nats, "a", 1).await;
    publish_load(&nats, "b", 9).await;
    receiver
        .expect(&["matched a", "restored a", "matched b"])
        .await;

    let source = wait_for_sequence(&service, 7).await;
    assert_eq!(source["status"], "ok");
    assert_eq!(source["subjects"][0]["set_aside"], 4);
    let latest = &source["set_aside"][0];
    assert_eq!(
        (&latest["sequence"], &latest["size"]),
        (&json!(5), &json!(9000))
    );
    assert_eq!(latest["excerpt"], " ".repeat(1000));
    assert!(
        latest["reason"]
            .as_str()
            .unwrap()
            .contains("limits.view_size")
    );
    let metrics = service.get("/metrics").await.text;
    assert!(metrics.contains(r#"{source="hosts",outcome="set_aside"} 4"#));
}

/// Views of 1,500 hosts span batch boundaries, and the small views share a batch.
async fn survives_kills(retention: &str) {
    let nats = Nats::start().await;
    let stream = json!({"subjects": ["hosts.*"], "retention": retention});
    nats.add_stream_with("HOSTS", stream).await;
    let (mut service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    publish_load(&nats, "last", 1).await;
    wait_for_sequence(&service, 1).await;
    service.kill();
    for level in [9, 1, 9, 1] {
        let view = hosts((0..1500).map(|host| (host, level)));
        nats.publish("hosts.all", view).await;
        for host in 0..20 {
            publish_load(&nats, &format!("small{host}"), level).await;
        }
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..6 {
        service.launch().await;
        until("a batch is stored", async || {
            let metrics = service.get("/metrics").await.text;
            let source = service.get("/api/v1/sources/hosts").await.json();
            (metrics.contains("notices_total{") || source["subjects"][0]["sequence"] == 85)
                .then_some(())
        })
        .await;
        // The random delay puts the kill at different points of the next batch.
        pause(rng.u64(..50)).await;
        service.kill();
    }
    service.launch().await;
    assert_notified(&nats, &receiver, 1520, 2).await;
    assert_eq!(
        wait_for_sequence(&service, 86).await["subjects"][0]["loss"],
        Value::Null
    );
    if retention != "limits" {
        until("the stream is empty", async || {
            let info = nats.call("STREAM.INFO.HOSTS", Value::Null).await;
            (info["state"]["messages"] == 0).then_some(())
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn kills_in_mid_stream_replay_nothing() {
    survives_kills("limits").await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn kills_in_the_middle_of_a_work_queue_replay_nothing() {
    survives_kills("workqueue").await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn kills_in_a_stream_kept_by_interest_replay_nothing() {
    survives_kills("interest").await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn the_source_fails_while_nats_is_down_and_loses_nothing() {
    let nats = server().await;
    let (service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    let killed = tokio::sync::Notify::new();
    let publishing = async {
        for (round, level) in [9, 1].repeat(5).into_iter().enumerate() {
            // The first half races with the kill, and the second half spans the outage.
            if round == 5 {
                killed.notified().await;
            }
            for host in 0..20 {
                publish_load(&nats, &host.to_string(), level).await;
            }
        }
    };
    let restarting = async {
        wait_for_source(&service, |source| source["things"] == 20).await;
        nats.kill();
        killed.notify_one();
        let is_refused = |source: &Value| source["error"].to_string().contains("refused");
        let source = wait_for_source(&service, is_refused).await;
        let error = source["error"].as_str().unwrap();
        assert!(
            error.starts_with(&format!("hosts.*: {}", nats.url())),
            "{error}"
        );
        assert_eq!(source["status"], "failing");
        nats.launch().await;
    };
    tokio::join!(publishing, restarting);
    assert_notified(&nats, &receiver, 20, 5).await;
    let source = wait_for_source(&service, |source| source["status"] == "ok").await;
    assert_eq!(source["subjects"][0]["loss"], Value::Null);
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_backlog_stays_in_jetstream_and_shares_commits() {
    let nats = server().await;
    let (mut service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    let idle = service.peak_megabytes();
    service.kill();
    let padded = hosts([("large", 1)]) + &" ".repeat(1_000_000);
    for _ in 0..150 {
        nats.publish("hosts.large", padded.as_str()).await;
    }
    for level in [9, 1].repeat(10) {
        for host in 0..100 {
            publish_load(&nats, &host.to_string(), level).await;
        }
    }
    service.launch().await;
    wait_for_source(&service, |source| {
        source["subjects"][0]["backlog"].as_u64() > Some(0)
    })
    .await;
    assert_notified(&nats, &receiver, 100, 10).await;
    wait_for_sequence(&service, 2151).await;
    wait_for_source(&service, |source| source["subjects"][0]["backlog"] == 0).await;
    let (peak, batches) = (
        service.peak_megabytes(),
        service.metric("pathbell_batch_seconds_count").await,
    );
    assert!(peak < idle + 100, "{peak} MB, and {idle} MB when idle");
    assert!(batches < 300, "{batches}");
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn things_expire_and_an_idle_source_becomes_silent() {
    let nats = server().await;
    let (service, receiver) = start_subscribed(
        &nats,
        &format!("{SUBJECTS}\nexpire = '1s'\nstale_after = '5s'"),
    )
    .await;
    publish_load(&nats, "a", 9).await;
    receiver.expect(&["matched a", "gone a"]).await;
    wait_for_source(&service, |source| source["status"] == "silent").await;
    publish_load(&nats, "a", 1).await;
    wait_for_source(&service, |source| source["status"] == "ok").await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn stream_events_are_notified_once_without_a_baseline() {
    let nats = server().await;
    let (_service, receiver) =
        start_subscribed(&nats, &format!("{SUBJECTS}\nmode = 'stream'")).await;
    for (host, level) in [("a", 9), ("a", 9), ("a", 1), ("b", 9)] {
        publish_load(&nats, host, level).await;
    }
    receiver.expect(&["matched a", "matched b"]).await;
}

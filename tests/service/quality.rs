//! Expectations, and the real effect of each of the four actions.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::*;

const QOI: &str = "[qoi]\nwindow = '2s'\npatience = '30s'\ndegree = 0.5";

fn table(name: &str, keys: &str) -> String {
    format!(
        "[[source]]\nname = '{name}'\nkind = 'sql'\ntype = 'Host'\nurl = 'sqlite:{name}.db'\nkey = '@name'\n\
         query = 'SELECT name AS \"@name\", load AS \"@load\", at AS \"@at\" FROM host'\n{keys}\n"
    )
}

async fn polling(sources: &[(&str, &str)]) -> Service {
    let tables: String = sources
        .iter()
        .map(|(name, keys)| table(name, keys))
        .collect();
    let mut service = Service::new(&format!("{tables}{QOI}"));
    for (name, _) in sources {
        sqlite(
            &service.path(&format!("{name}.db")),
            "CREATE TABLE host AS SELECT 'a' AS name, 9 AS load, unixepoch() AS at",
        )
        .await;
    }
    service.token = service.add_user(ADMIN, true);
    service.launch().await;
    service
}

fn expecting(require: Value) -> Value {
    json!({"xpath": BUSY, "type": "Host", "expectations": [{"require": require}]})
}

fn path(subscription: &Value) -> String {
    format!("/subscriptions/{}", subscription["id"].as_str().unwrap())
}

async fn wait_for_state(service: &Service, subscription: &Value, state: &str) -> Value {
    let read = async || {
        service.call("GET", &path(subscription), Value::Null).await["expectations"][0].take()
    };
    until(&format!("it is {state}"), async || {
        Some(read().await).filter(|expectation| expectation["state"] == state)
    })
    .await
}

async fn polls(service: &Service) -> u64 {
    service.metric("pathbell_poll_seconds_count").await
}

fn changes(receiver: &Receiver) -> Vec<String> {
    receiver
        .summaries()
        .into_iter()
        .filter(|line| line != "expectation")
        .collect()
}

#[tokio::test]
async fn one_source_serves_a_slow_and_a_fast_subscriber_and_relaxes_afterwards() {
    let mut service = polling(&[(
        "first",
        "every = '10s'\nsampling_rate = { min = 1, max = 600 }",
    )])
    .await;
    let (_, slow) = service
        .subscribe(expecting(json!({"sampling_rate": {"min": 30, "max": 35}})))
        .await;
    let (receiver, fast) = service
        .subscribe(expecting(json!({"sampling_rate": {"min": 120}})))
        .await;
    wait_for_state(&service, &fast, "satisfied").await;
    wait_for_state(&service, &slow, "satisfied").await;
    until("the state is stored, with its notice", async || {
        let mut notices = receiver.notices().into_iter();
        notices.find(|notice| notice["expectation"]["state"] == "satisfied")
    })
    .await;

    service.kill();
    service.launch().await;
    assert_eq!(
        service.call("GET", &path(&fast), Value::Null).await["expectations"][0]["state"],
        "satisfied"
    );
    until("it is polled fast again", async || {
        (polls(&service).await > 8).then_some(())
    })
    .await;
    for subscription in [slow, fast] {
        service
            .call("DELETE", &path(&subscription), Value::Null)
            .await;
    }
    let (mut count, mut since) = (0, Instant::now());
    until("three seconds pass without a poll", async || {
        let latest = polls(&service).await;
        if latest != count {
            (count, since) = (latest, Instant::now());
        }
        (since.elapsed() >= Duration::from_secs(3)).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_upper_bound_merges_changes_and_the_latest_state_arrives() {
    let service = Service::start(&format!("{HOSTS}{QOI}")).await;
    let mut subscription = expecting(json!({"sampling_rate": {"max": 20}}));
    (
        subscription["watch"],
        subscription["expectations"][0]["excess"],
    ) = ("//@load".into(), "merge".into());
    let (receiver, saved) = service.subscribe(subscription).await;
    until("it is throttled", async || {
        service.push(hosts([("a", 1)])).await;
        (service.call("GET", &path(&saved), Value::Null).await["expectations"][0]["state"]
            == "satisfied")
            .then_some(())
    })
    .await;
    for load in 10..=40 {
        service.push(hosts([("a", load)])).await;
    }
    let is_latest = |notice: &Value| {
        notice["event"]["xml"]
            .as_str()
            .is_some_and(|xml| xml.contains("load=\"40\""))
    };
    until("the latest arrives", async || {
        receiver.notices().into_iter().find(is_latest)
    })
    .await;
    let counts: Vec<i64> = receiver
        .notices()
        .iter()
        .filter_map(|notice| notice["count"].as_i64())
        .collect();
    assert!(
        counts.len() < 15 && counts.iter().sum::<i64>() == 31,
        "{counts:?}"
    );
}

#[tokio::test]
async fn subscribers_move_to_the_replica_that_is_fresh_with_no_false_notice() {
    let keys = "every = '200ms'\ntime = '@at'";
    let service = polling(&[("first", keys), ("second", keys)]).await;
    let (receiver, _) = service
        .subscribe(expecting(json!({"age": {"max": 4}})))
        .await;
    until("the second leads", async || {
        sqlite(
            &service.path("second.db"),
            "UPDATE host SET load = 8, at = unixepoch()",
        )
        .await;
        service
            .get("/api/v1/events/Host/a")
            .await
            .text
            .contains("load=\"8\"")
            .then_some(())
    })
    .await;
    sqlite(
        &service.path("second.db"),
        "UPDATE host SET load = 1, at = unixepoch()",
    )
    .await;
    let notices = until("the recovery is notified", async || {
        Some(changes(&receiver)).filter(|notices| notices.len() > 1)
    })
    .await;
    assert_eq!(notices, ["matched a", "restored a"]);
}

#[tokio::test]
async fn an_outage_breaks_an_expectation_unless_another_source_has_the_things() {
    let keys = "every = '200ms'";
    let service = polling(&[("north", keys), ("south", keys), ("replica", keys)]).await;
    let run = async |name: &str, sql: &'static str| {
        sqlite(&service.path(&format!("{name}.db")), sql).await
    };
    run("south", "UPDATE host SET name = 's'").await;
    until("the south has a host of its own", async || {
        (service.get("/api/v1/events/Host/s").await.status == 200).then_some(())
    })
    .await;
    run("north", "ALTER TABLE host RENAME TO away").await;
    until("the north is failing", async || {
        (service.get("/api/v1/sources/north").await.json()["status"] == "failing").then_some(())
    })
    .await;
    let require = json!({"age": {"max": 3}, "completeness": {"min": 1}});
    let (_receiver, subscription) = service.subscribe(expecting(require)).await;
    wait_for_state(&service, &subscription, "satisfied").await;
    run("south", "ALTER TABLE host RENAME TO away").await;
    until("the south's outage is the cause", async || {
        let expectation = wait_for_state(&service, &subscription, "unsatisfied").await;
        (expectation["cause"] == "unavailable" && expectation["reasons"][1]["provided"] == 0.0)
            .then_some(())
    })
    .await;
    run("south", "ALTER TABLE away RENAME TO host").await;
    wait_for_state(&service, &subscription, "satisfied").await;
}

#[tokio::test]
async fn an_expectation_of_latency_shortens_the_wait_of_its_own_reports_only() {
    let service = Service::start(&format!(
        "{HOSTS}[profile]\ngather = '1h'\nfrequency = '1h'\n{QOI}"
    ))
    .await;
    let (ordinary, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let (urgent, _) = service
        .subscribe(expecting(json!({"latency": {"max": 4}})))
        .await;
    until("a notice arrives", async || {
        service.push(hosts([("a", 9)])).await;
        changes(&urgent).pop()
    })
    .await;
    assert!(ordinary.summaries().is_empty());
}

#[tokio::test]
async fn a_frozen_table_gives_one_notice_and_no_recovery() {
    let service = polling(&[("first", "every = '200ms'\ntime = '@at'")]).await;
    let (receiver, subscription) = service
        .subscribe(expecting(json!({"age": {"max": 4}})))
        .await;
    let refresh_rows = async || {
        sqlite(
            &service.path("first.db"),
            "UPDATE host SET at = unixepoch()",
        )
        .await
    };
    let states = || {
        Vec::from_iter(
            receiver
                .notices()
                .iter()
                .filter_map(|notice| notice["expectation"]["state"].as_str().map(str::to_owned)),
        )
    };
    until("it is satisfied", async || {
        refresh_rows().await;
        states().pop().filter(|state| state == "satisfied")
    })
    .await;
    let before = states().len();
    assert_eq!(
        wait_for_state(&service, &subscription, "unsatisfied").await["reasons"][0]["property"],
        "age"
    );
    sqlite(
        &service.path("first.db"),
        "INSERT INTO host SELECT 'b', 9, at FROM host",
    )
    .await;
    until("b is notified", async || {
        receiver
            .notices()
            .pop()
            .filter(|notice| notice["event"]["key"] == "b" && notice["degraded"] == true)
    })
    .await;
    assert_eq!(states()[before..], ["unsatisfied"]);
    assert_eq!(changes(&receiver), ["matched a", "matched b"]);
}

#[tokio::test]
async fn a_publisher_that_ignores_advice_ends_unsatisfied_and_unadvised() {
    let service = Service::start(&format!("{HOSTS}{}", QOI.replace("30s", "3s"))).await;
    service
        .call(
            "PUT",
            "/sources/hosts/capabilities",
            json!({"sampling_rate": {"min": 1, "max": 60_000}}),
        )
        .await;
    let (_, subscription) = service
        .subscribe(expecting(json!({"sampling_rate": {"min": 30_000}})))
        .await;
    let advice = async || {
        service.push(hosts([("a", 1)])).await["advice"]
            .as_array()
            .unwrap()
            .clone()
    };
    let given = until("it is advised", async || advice().await.pop()).await;
    assert!(
        given["capability"] == "sampling_rate" && given["target"].as_f64().unwrap() >= 30_000.0,
        "{given}"
    );
    until("the advice is withdrawn", async || {
        advice().await.is_empty().then_some(())
    })
    .await;
    assert!(
        wait_for_state(&service, &subscription, "unsatisfied").await["reasons"][0]["provided"]
            .is_number()
    );
}

#[tokio::test]
async fn what_can_never_hold_is_refused_with_its_cause() {
    let service = Service::start(HOSTS).await;
    let mut untyped = expecting(json!({"age": {"max": 1}}));
    untyped["type"] = Value::Null;
    for (mut subscription, cause) in [
        (untyped, "type"),
        (
            expecting(json!({"latncy": {"max": 1}})),
            "did you mean latency",
        ),
        (expecting(json!({"age": {"min": 5, "max": 1}})), "age"),
    ] {
        subscription["name"] = "n".into();
        let answer = service
            .attempt("POST", "/subscriptions", subscription)
            .await;
        assert!(
            answer.status == 422 && answer.text.contains(cause),
            "{}",
            answer.text
        );
    }
}

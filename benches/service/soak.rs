//! Mixed load with a retention of one minute. Memory and database size should level
//! off, and no notice may be lost.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{BUSY, HOSTS, Receiver, Service, hosts, pause, until};

const THINGS_PER_PUSH: u32 = 20;
const POLLED_THINGS: u32 = 1000;

pub async fn run(minutes: u64) {
    let polls = Arc::new(AtomicU32::new(0));
    let feed = serve_feed(polls.clone()).await;
    let service = Service::start(&format!(
        "retention = '1m'\n{HOSTS}expire = '20s'
         [[source]]\nname = 'feed'\nkind = 'http'\ntype = 'Polled'\nurl = '{feed}'
         split = '/hosts/Host'\nkey = '@name'\nevery = '500ms'"
    ))
    .await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let end = Instant::now() + Duration::from_secs(60 * minutes);
    // Polling goes on after the last push, and only the polls well before it are sure to be notified.
    let pushing = async {
        (
            push(&service, end).await,
            polls.load(Ordering::Relaxed) - 10,
        )
    };
    let ((pushed, polls), changes, ..) = tokio::join!(
        pushing,
        change_subscriptions(&service, end),
        fail_now_and_then(&receiver, end),
        sample(&service, minutes),
    );

    let last = format!("restored p{}", pushed - 1);
    until("all is notified", async || {
        receiver.summaries().contains(&last).then_some(())
    })
    .await;
    let mut received: HashMap<String, Vec<String>> = HashMap::new();
    for line in receiver.summaries() {
        let (kind, key) = line.split_once(' ').unwrap();
        received
            .entry(key.to_owned())
            .or_default()
            .push(kind.to_owned());
    }
    for number in 0..pushed {
        assert_eq!(received[&format!("p{number}")], ["matched", "restored"]);
    }
    for number in 0..POLLED_THINGS {
        let episodes = (0..polls).filter(|poll| is_busy(number, *poll)).count();
        let (kinds, turns) = (
            &received[&format!("f{number}")],
            ["matched", "restored"].iter().cycle(),
        );
        assert!(
            kinds.iter().zip(turns).all(|(kind, turn)| kind == turn),
            "f{number}: {kinds:?}"
        );
        assert!(
            kinds.len() >= 2 * episodes,
            "f{number} has {} notices for {episodes} incidents",
            kinds.len()
        );
    }
    let refused = receiver
        .deliveries()
        .iter()
        .filter(|delivery| !delivery.accepted)
        .count();
    println!(
        "soak: {pushed} things pushed, {polls} polls, {changes} changes of subscriptions, {refused} refused attempts; \
         {} notices, none lost or doubled",
        received.values().map(Vec::len).sum::<usize>()
    );
}

fn is_busy(thing: u32, poll: u32) -> bool {
    thing % 100 == poll % 100
}

async fn serve_feed(polls: Arc<AtomicU32>) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let answer = async move || {
        let poll = polls.fetch_add(1, Ordering::Relaxed);
        hosts((0..POLLED_THINGS).map(|number| {
            (
                format!("f{number}"),
                if is_busy(number, poll) { 9 } else { 1 },
            )
        }))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    url
}

/// Pushes new things that become busy, recover, and are left to expire. Returns their number.
async fn push(service: &Service, end: Instant) -> u32 {
    let (mut ticks, mut pushed) = (tokio::time::interval(Duration::from_millis(100)), 0);
    while ticks.tick().await.into_std() < end {
        for load in [9, 1] {
            let things =
                (pushed..pushed + THINGS_PER_PUSH).map(|number| (format!("p{number}"), load));
            service.push(hosts(things)).await;
        }
        pushed += THINGS_PER_PUSH;
    }
    pushed
}

/// Replaces 50 subscriptions every second. Returns the number of additions and deletions.
async fn change_subscriptions(service: &Service, end: Instant) -> u32 {
    let mut changes = 0;
    while Instant::now() < end {
        let subscription = |number| json!({"name": "n", "xpath": format!("//Host[@name = 'x{number}'][@load > 5]")});
        let saved = service
            .call(
                "POST",
                "/subscriptions",
                (changes..changes + 50).map(subscription).collect(),
            )
            .await;
        pause(1000).await;
        for one in saved.as_array().unwrap() {
            let path = format!("/subscriptions/{}", one["id"].as_str().unwrap());
            service.call("DELETE", &path, Value::Null).await;
        }
        changes += 100;
    }
    changes
}

/// Makes the receiver fail for 15 seconds of each minute.
async fn fail_now_and_then(receiver: &Receiver, end: Instant) {
    while Instant::now() + Duration::from_secs(30) < end {
        pause(15_000).await;
        receiver.answer_with(503);
        pause(15_000).await;
        receiver.answer_with(200);
        pause(30_000).await;
    }
}

/// The peak only ever rises, so a leak shows in the least resident memory of each minute.
async fn sample(service: &Service, minutes: u64) {
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    for minute in 1..=minutes {
        let (mut least, mut most) = (u64::MAX, 0);
        for _ in 0..60 {
            ticks.tick().await;
            let resident = service.resident_megabytes();
            (least, most) = (least.min(resident), most.max(resident));
        }
        let [database, log] = ["pathbell.db", "pathbell.db-wal"]
            .map(|name| service.path(name).metadata().unwrap().len() as f64 / 1048576.0);
        println!(
            "soak: minute {minute}: resident memory {least} to {most} MB, database {database:.1} MB, its log {log:.1} MB"
        );
    }
}

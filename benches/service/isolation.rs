//! Several users and publishers are as costly as the default limits allow, all at once, while a
//! bystander's pushes are timed on their way to a webhook.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::costs::Sink;
use crate::delays;
use crate::support::{Answer, BUSY, HOSTS, Service, hosts, pause, until};

const LENGTH: Duration = Duration::from_secs(90);
const BASELINE_LENGTH: Duration = Duration::from_secs(10);
const BYSTANDER_INTERVAL: Duration = Duration::from_millis(50);
const SOURCES: &str = "
[[source]]\nname = 'doors'\nkind = 'push'\ntype = 'Door'\nkey = '@name'
[[source]]\nname = 'farm'\nkind = 'push'\ntype = 'Farm'\nsplit = '/hosts/Host'\nkey = '@name'
[[source]]\nname = 'alarms'\nkind = 'push'\ntype = 'Alarm'\nkey = '@name'
[[source]]\nname = 'news'\nkind = 'push'\ntype = 'News'\nmode = 'stream'\nsplit = '/r/*'
";
/// On a host of [`farm`], this stays just under `limits.steps`.
const COSTLY: &str =
    "count(//P[count(../*[count(../*[count(../*[count(../*[@s]) >= 0]) >= 0]) >= 0]) >= 0]) < 0";

pub async fn run() {
    let (feeds, webhooks) = (Sink::start().await, Sink::start().await);
    let service = &Service::start(&format!("{HOSTS}{SOURCES}{}", feeds.sources(1000, "30s"))).await;
    let (receiver, _) = service
        .subscribe(json!({"xpath": "//Door", "type": "Door"}))
        .await;
    // It accepts connections, and never answers.
    let hanging = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hanging_url = format!("http://{}/", hanging.local_addr().unwrap());
    let users =
        Vec::from_iter((0..10).map(|n| service.add_user(&format!("user{n}@example.org"), false)));
    let [costly, long, reminded, wide, huge, hung @ ..] = &users[..] else {
        unreachable!()
    };

    let on_alarm = json!({"xpath": "//Alarm", "type": "Alarm"});
    for user in hung {
        subscribe(service, user, &hanging_url, 99, &on_alarm, 1).await;
    }
    let admin = service.add_user("fan-out@example.org", true);
    subscribe(service, &admin, &webhooks.url, 9999, &on_alarm, 1).await;
    subscribe(service, wide, &webhooks.url, 99, &on_alarm, 20_000).await;
    let reminding =
        json!({"xpath": BUSY, "type": "Host", "repeat": "100ms", "frequency": "daily 08:00"});
    subscribe(service, reminded, &webhooks.url, 99, &reminding, 1).await;

    let loads = async {
        tokio::join!(
            costly_expressions(service, costly),
            long_expressions(service, long),
            huge_requests(service, huge),
            service.push(hosts((0..1000).map(|number| (number, 9)))),
            service.call("POST", "/sources/alarms/events", "<Alarm name='a'/>".into()),
        )
    };
    let doors = || service.request("POST", "/sources/doors/events");
    let alone = push_doors(doors(), "alone", BASELINE_LENGTH).await;
    // In a task of its own, so that building the other requests does not delay the bystander's.
    let bystander = tokio::spawn(push_doors(doors(), "loaded", LENGTH));
    loads.await;
    let loaded = bystander.await.unwrap();
    let has_all = async || (receiver.notices().len() == alone.len() + loaded.len()).then_some(());
    until("the bystander has every notice", has_all).await;
    for (when, pushed_at) in [("before", alone), ("during", loaded)] {
        let delays = delays::of_notices(&receiver, &pushed_at);
        println!("isolation: a bystander's push to webhook {when} the loads: {delays}");
    }
    println!(
        "isolation: peak {} MB; meanwhile {} reports were delivered to others, and {} feeds polled",
        service.peak_megabytes(),
        webhooks.requests(),
        feeds.requests()
    );
}

/// Saves `count` subscriptions that all notify the same new webhooks.
async fn subscribe(
    service: &Service,
    user: &str,
    url: &str,
    webhooks: usize,
    settings: &Value,
    count: usize,
) {
    let mut settings = settings.clone();
    settings["name"] = "n".into();
    settings["channels"] = service.add_webhooks(user, url, webhooks).await.into();
    for some in vec![settings; count].chunks(5000) {
        service
            .call_as(user, "POST", "/subscriptions", some.into())
            .await;
    }
}

/// Returns when each key was due to be pushed. It does not wait for one answer to send the next push.
async fn push_doors(
    request: reqwest::RequestBuilder,
    prefix: &str,
    length: Duration,
) -> HashMap<String, Instant> {
    let (mut ticks, end) = (
        tokio::time::interval(BYSTANDER_INTERVAL),
        Instant::now() + length,
    );
    let (mut pushed_at, mut pushes) = (HashMap::new(), Vec::new());
    while Instant::now() < end {
        let key = format!("{prefix}{}", pushed_at.len());
        let push = (request.try_clone().unwrap()).body(format!("<Door name='{key}'/>"));
        pushed_at.insert(key, ticks.tick().await.into_std());
        // A push that is turned away is sent again, and its delay counts from the first try.
        pushes.push(tokio::spawn(async move {
            while Answer::to(push.try_clone().unwrap()).await.status != 202 {
                pause(50).await;
            }
        }));
    }
    join_all(pushes).await;
    pushed_at
}

fn farm(round: u32) -> Value {
    let processes = "<P s='1'/>".repeat(20);
    let host = |number| {
        format!(
            "<Host name='{number}' load='{}'>{processes}</Host>",
            6 + round
        )
    };
    format!("<hosts>{}</hosts>", (0..300).map(host).collect::<String>()).into()
}

/// A costly expression as a subscription, as 100 watches, as 100 mutes and as previews.
async fn costly_expressions(service: &Service, user: &str) {
    let post = async |path, body| service.attempt_as(user, "POST", path, body).await;
    let watching = json!({"name": "n", "type": "Farm", "xpath": BUSY, "watch": COSTLY});
    service.call("POST", "/sources/farm/events", farm(0)).await;
    post("/subscriptions", json!({"name": "n", "xpath": COSTLY})).await;
    post("/subscriptions", vec![watching; 100].into()).await;
    for _ in 0..100 {
        post(
            "/mutes",
            json!({"xpath": COSTLY, "ends_at": "2999-01-01T00:00:00Z"}),
        )
        .await;
    }
    for round in 1..5 {
        post("/preview", json!({"xpath": COSTLY, "type": "Farm"})).await;
        (service.attempt("POST", "/sources/farm/events", farm(round))).await;
        pause(5000).await;
    }
}

/// Tries to save 3,000 unions of 1,260 paths each, 20 at a time.
async fn long_expressions(service: &Service, user: &str) {
    let union = |number| {
        let paths = Vec::from_iter((0..1260).map(|path| format!("//a{number}x{path}")));
        json!({"name": "n", "xpath": paths.join("|")})
    };
    for first in (0..3000).step_by(20) {
        let some = (first..first + 20).map(union).collect();
        service
            .attempt_as(user, "POST", "/subscriptions", some)
            .await;
    }
}

/// Requests that are just within `limits.view_size`, or that were once slow to refuse.
async fn huge_requests(service: &Service, user: &str) {
    let attributes: String = (0..40_000).map(|number| format!(" a{number}=''")).collect();
    let entities: String = (0..50_000)
        .map(|number| format!("<!ENTITY e{number} 'x'>"))
        .collect();
    for view in [
        format!("<r>{}</r>", "<a/>".repeat(15 << 20)),
        format!("<r><a{attributes}/></r>"),
        format!("<!DOCTYPE r [{entities}]><r><a/></r>"),
    ] {
        (service.attempt("POST", "/sources/news/events", view.into())).await;
        pause(3000).await;
    }
    let item = r#"{"name":"n","xpath":"/"}"#;
    let list = format!("[{}{item}]", format!("{item},").repeat(2_500_000));
    (service.attempt_as(user, "POST", "/subscriptions", list.into())).await;
}

//! One owner's load delays no other owner, and loses nothing.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn more_hanging_webhooks_than_sending_slots_delay_no_other_owner() {
    let delivery = "[delivery]\nallow_networks = ['127.0.0.0/8']\ntimeout = '1h'";
    let service = Service::start(&format!("{HOSTS}{delivery}")).await;
    let heavy = service.add_user("heavy@example.org", true);
    let hanging = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", hanging.local_addr().unwrap());
    let channels = service.add_webhooks(&heavy, &url, 410).await;
    let subscription = json!({"name": "n", "xpath": "//Host[@name = 'a']", "channels": channels});
    (service.call_as(&heavy, "POST", "/subscriptions", subscription)).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;

    service.push(hosts([("a", 1)])).await;
    let _first_connection = hanging.accept().await.unwrap();
    service.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched b"]).await;
}

async fn a_fan_out_is_whole_and_in_order_across_a_kill(database: &str) {
    const CHANNELS: usize = 40;
    const SUBSCRIPTIONS: usize = 100;

    let mut service = Service::start(&format!("{database}\n{HOSTS}")).await;
    let receiver = Receiver::start().await;
    let channels = (service.add_webhooks(&service.token, &receiver.url, CHANNELS)).await;
    let mut subscription = json!({"name": "n", "xpath": BUSY, "channels": channels});
    let all = vec![subscription.clone(); SUBSCRIPTIONS];
    service.call("POST", "/subscriptions", all.into()).await;
    // Its few notices would be stored at once, if they did not have to queue behind the others.
    (subscription["name"], subscription["xpath"]) =
        ("last".into(), "//Host[@name = 'last']".into());
    service.call("POST", "/subscriptions", subscription).await;

    service.push(hosts([("a", 9)])).await;
    service.push(hosts([("a", 1)])).await;
    service.push(hosts([("last", 1)])).await;
    service.kill();
    service.launch().await;
    let expected = CHANNELS * (2 * SUBSCRIPTIONS + 1);
    let has_all = async || (receiver.notices().len() >= expected).then_some(());
    until_every(500, "every notice has arrived", has_all).await;

    let mut channel_of = HashMap::new();
    for report in service.list("/reports?limit=1000").await {
        channel_of.insert(report["id"].to_string(), report["channel"].to_string());
    }
    let mut kinds: HashMap<&String, Vec<Value>> = HashMap::new();
    let mut deliveries = receiver.deliveries();
    let mut seen = std::collections::HashSet::new();
    deliveries.retain(|one| seen.insert(one.report["id"].to_string()));
    for delivery in deliveries {
        let notices = delivery.report["notices"].as_array().unwrap().iter();
        let channel = &channel_of[&delivery.report["id"].to_string()];
        (kinds.entry(channel).or_default()).extend(notices.map(|notice| notice["kind"].clone()));
    }
    let in_order = [
        vec!["matched"; SUBSCRIPTIONS],
        vec!["restored"; SUBSCRIPTIONS],
        vec!["matched"],
    ]
    .concat();
    assert_eq!(kinds.len(), CHANNELS);
    assert!(kinds.values().all(|received| *received == in_order));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fan_out_survives_a_kill_on_sqlite() {
    a_fan_out_is_whole_and_in_order_across_a_kill("").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_fan_out_survives_a_kill_on_postgres() {
    let database = format!("database = '{}'", postgres_database().await);
    a_fan_out_is_whole_and_in_order_across_a_kill(&database).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_service_is_not_ready_while_it_can_not_write() {
    use sqlx::{ConnectOptions, Executor};

    let service = Service::start("").await;
    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(service.path("pathbell.db"));
    let mut other = options.connect().await.unwrap();
    other.execute("BEGIN IMMEDIATE").await.unwrap();
    assert_eq!(service.get("/readyz").await.status, 503);
    other.execute("ROLLBACK").await.unwrap();
    let is_ready = async || (service.get("/readyz").await.status == 200).then_some(());
    until("it is ready again", is_ready).await;
    service.call("POST", "/teams", json!({"name": "t"})).await;
}

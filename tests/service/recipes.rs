//! The recipes of docs/recipes.md and docs/teams.md, each with the subscription that its page gives.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::*;

pub fn recipe(name: &str) -> Value {
    let pages = concat!(
        include_str!("../../docs/recipes.md"),
        include_str!("../../docs/teams.md")
    );
    let blocks = pages.split("```json").skip(1);
    let mut recipes = blocks
        .map(|block| serde_json::from_str::<Value>(block.split("```").next().unwrap()).unwrap());
    recipes.find(|recipe| recipe["name"] == name).unwrap()
}

/// A service that polls the file `feed.xml`, which starts with this content.
async fn start_polling(keys: &str, content: &str) -> Service {
    let source = "[[source]]\nname = 'farm'\nkind = 'file'\nurl = 'feed.xml'\nevery = '100ms'";
    let mut service = Service::new(&format!("reevaluate = '200ms'\n{source}\n{keys}"));
    publish(&service, content);
    service.token = service.add_user(ADMIN, true);
    service.launch().await;
    service.wait_for_poll().await;
    service
}

fn publish(service: &Service, content: &str) {
    std::fs::write(service.path("next.xml"), content).unwrap();
    std::fs::rename(service.path("next.xml"), service.path("feed.xml")).unwrap();
}

async fn publish_and_wait(
    service: &Service,
    content: &str,
    thing: &str,
    condition: impl Fn(&str) -> bool,
) {
    publish(service, content);
    until("it is stored", async || {
        condition(&service.get(&format!("/api/v1/events/{thing}")).await.text).then_some(())
    })
    .await;
}

fn ganglia(host: Option<(u32, Option<f64>)>) -> String {
    let now = Timestamp::now().as_second();
    let host = host.map_or(String::new(), |(silent_for, load)| {
        let metric = load.map_or(String::new(), |load| {
            format!("<METRIC NAME='load_one' VAL='{load}'/>")
        });
        format!("<HOST NAME='wn1' REPORTED='{now}' TN='{silent_for}' TMAX='20'>{metric}</HOST>")
    });
    format!(
        "<GANGLIA_XML><CLUSTER NAME='farm'><HOST NAME='head' REPORTED='{now}' TN='1' TMAX='20'/>{host}</CLUSTER></GANGLIA_XML>"
    )
}

#[tokio::test]
async fn a_missing_metric_or_a_dropped_host_is_no_recovery() {
    let service = start_polling("preset = 'ganglia'", &ganglia(Some((1, Some(1.0))))).await;
    let (load, _) = service.subscribe(recipe("High load")).await;
    let (heartbeat, _) = service.subscribe(recipe("No heartbeat")).await;
    let (dropped, _) = service.subscribe(recipe("A host has left the farm")).await;
    let host = "Host/farm%2Fwn1";
    publish(&service, &ganglia(Some((1, Some(9.0)))));
    load.expect(&["matched farm/wn1"]).await;
    publish_and_wait(&service, &ganglia(Some((1, Some(7.0)))), host, |xml| {
        xml.contains("VAL=\"7\"")
    })
    .await;
    publish(&service, &ganglia(Some((500, None))));
    heartbeat.expect(&["matched farm/wn1"]).await;
    publish(&service, &ganglia(None));
    dropped.expect(&["matched farm/wn1"]).await;
    assert_eq!(service.list("/incidents?state=open").await.len(), 2);
    publish(&service, &ganglia(Some((1, Some(2.0)))));
    for receiver in [load, heartbeat] {
        receiver
            .expect(&["matched farm/wn1", "gone farm/wn1", "restored farm/wn1"])
            .await;
    }
}

fn downtime(starts_in: SignedDuration) -> String {
    let start = (Timestamp::now() + starts_in).strftime("%b %d, %Y %H:%M %p UTC");
    format!(
        "<Downtimes><FutureDowntimes><Downtime><ID>7</ID><ResourceName>ce</ResourceName>\
         <ResourceGroup><GroupName>Bari</GroupName></ResourceGroup><StartTime>{start}</StartTime></Downtime></FutureDowntimes></Downtimes>"
    )
}

#[tokio::test]
async fn a_downtime_is_notified_when_it_is_near_and_again_when_it_moves() {
    let service = start_polling(
        "preset = 'osg-downtimes'",
        &downtime(SignedDuration::from_hours(30)),
    )
    .await;
    let (receiver, _) = service.subscribe(recipe("Downtime within a day")).await;
    publish(&service, &downtime(SignedDuration::from_hours(20)));
    receiver.expect(&["matched 7/ce"]).await;
    publish(&service, &downtime(SignedDuration::from_hours(10)));
    receiver.expect(&["matched 7/ce", "changed 7/ce"]).await;
    publish(&service, &downtime(SignedDuration::from_hours(72)));
    receiver
        .expect(&["matched 7/ce", "changed 7/ce", "restored 7/ce"])
        .await;
}

#[tokio::test]
async fn a_certificate_matches_as_time_passes_without_a_new_event() {
    let service = Service::start(&format!(
        "reevaluate = '200ms'\n{}",
        HOSTS.replace("Host", "Certificate")
    ))
    .await;
    let (receiver, _) = service.subscribe(recipe("Certificate expires")).await;
    let end = Timestamp::now() + SignedDuration::from_secs(14 * 86_400 + 3);
    service
        .push(format!(
            "<hosts><Certificate name='www' NotAfter='{end}'/></hosts>"
        ))
        .await;
    receiver.expect(&["matched www"]).await;
    assert!(
        receiver.notices()[0]["at"]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
            >= end - SignedDuration::from_secs(14 * 86_400 + 1)
    );
}

/// CAP messages from one sender, each given as its number, type, severity and the number that it
/// references.
fn alerts(messages: &[(u32, &str, &str, Option<u32>)]) -> String {
    let sent = |number| format!("2026-01-05T10:0{number}:00+00:00");
    let alert = |(number, kind, severity, earlier): &(u32, &str, &str, Option<u32>)| {
        let references = earlier.map_or(String::new(), |earlier| {
            format!("<references>met,{earlier},{}</references>", sent(earlier))
        });
        format!(
            "<alert xmlns='urn:oasis:names:tc:emergency:cap:1.2'><identifier>{number}</identifier><sender>met</sender>\
             <sent>{}</sent><msgType>{kind}</msgType>{references}<info><severity>{severity}</severity></info></alert>",
            sent(*number)
        )
    };
    format!(
        "<alerts>{}</alerts>",
        messages.iter().map(alert).collect::<String>()
    )
}

#[tokio::test]
async fn updates_and_cancellations_reach_those_who_got_the_alert() {
    let service = start_polling("preset = 'cap'", &alerts(&[])).await;
    let (receiver, _) = service.subscribe(recipe("Severe alerts")).await;
    publish(
        &service,
        &alerts(&[
            (3, "Update", "Extreme", Some(1)),
            (2, "Alert", "Minor", None),
            (1, "Alert", "Severe", None),
        ]),
    );
    until("two are notified", async || {
        (receiver.summaries().len() >= 2).then_some(())
    })
    .await;
    publish(
        &service,
        &alerts(&[
            (4, "Cancel", "Unknown", Some(2)),
            (5, "Cancel", "Unknown", Some(3)),
        ]),
    );
    let line = |kind, number| format!("{kind} met,{number},2026-01-05T10:0{number}:00+00:00");
    receiver
        .expect(&[
            &line("matched", 1),
            &line("changed", 3),
            &line("changed", 5),
        ])
        .await;
}

#[tokio::test]
async fn a_second_dead_daemon_is_notified_despite_an_acknowledgement() {
    let service = Service::start(HOSTS).await;
    let (receiver, _) = service.subscribe(recipe("Dead daemons")).await;
    let daemons = |sshd| {
        format!(
            "<hosts><Host name='a'><Process Name='ntpd' Status='0'/><Process Name='sshd' Status='{sshd}'/></Host></hosts>"
        )
    };
    service.push(daemons(1)).await;
    let incident = format!(
        "/incidents/{}",
        service.list("/incidents").await[0]["id"].as_str().unwrap()
    );
    service
        .call("POST", &format!("{incident}/ack"), Value::Null)
        .await;
    service.push(daemons(0)).await;
    receiver.expect(&["matched a", "changed a"]).await;
    assert_eq!(
        service.call("GET", &incident, Value::Null).await["acknowledged"],
        false
    );
}

#[tokio::test]
async fn subscribers_are_notified_of_a_broken_or_stale_feed() {
    let keys = "type = 'Host'\nsplit = '/hosts/Host'\nkey = '@name'\ntime = '@at'\nstale_after = '1h'\nblind_after = '300ms'";
    let reported = |ago| {
        format!(
            "<hosts><Host name='a' at='{}'/></hosts>",
            Timestamp::now() - SignedDuration::from_secs(ago)
        )
    };
    let mut service = start_polling(keys, &reported(3595)).await;
    service.token = service.add_user("user@example.org", false);
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    receiver.expect(&["blind"]).await;
    publish(&service, &reported(0));
    receiver.expect(&["blind", "resumed"]).await;
    publish(&service, "<html>Bad gateway");
    receiver.expect(&["blind", "resumed", "blind"]).await;
    let notice = &receiver.notices()[2];
    assert_eq!(
        (
            &notice["source"],
            notice.get("event"),
            notice.get("incident")
        ),
        (&json!("farm"), None, None)
    );
}

#[tokio::test]
async fn the_heartbeat_is_called_once_the_service_has_a_user() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut service = Service::new(&format!(
        "heartbeat_url = 'http://{}/ping'",
        listener.local_addr().unwrap()
    ));
    service.launch().await;
    until("the heartbeat waits", async || {
        service.log().contains("no heartbeat until").then_some(())
    })
    .await;
    service.add_user("ann@example.org", false);
    let called = tokio::time::timeout(std::time::Duration::from_secs(60), listener.accept());
    let mut request = [0; 9];
    tokio::io::AsyncReadExt::read_exact(&mut called.await.unwrap().unwrap().0, &mut request)
        .await
        .unwrap();
    assert_eq!(&request, b"GET /ping");
}

#[tokio::test]
async fn a_team_shares_acknowledgements_and_escalates_but_unsubscribes_one_by_one() {
    let mut service = Service::start(HOSTS).await;
    let admin = service.token.clone();
    let [second, outsider] =
        ["second@example.org", "outsider@example.org"].map(|email| service.add_user(email, false));
    let team = service
        .call("POST", "/teams", json!({"name": "On call"}))
        .await["id"]
        .clone();
    let members = format!("/teams/{}/members", team.as_str().unwrap());
    service
        .call("POST", &members, json!({"email": "second@example.org"}))
        .await;
    let manager = Receiver::start().await;
    let channel = service
        .call(
            "POST",
            "/channels",
            json!({"kind": "webhook", "url": manager.url, "team": team}),
        )
        .await;
    let mut subscription = recipe("Busy hosts, on call");
    (subscription["team"], subscription["escalate"]) = (
        team.clone(),
        json!({"after": "4s", "channels": [channel["id"]]}),
    );
    service.call("POST", "/subscriptions", subscription).await;

    service.push(hosts([("a", 9)])).await;
    service.token = second;
    let incident = format!(
        "/incidents/{}",
        service.list("/incidents").await[0]["id"].as_str().unwrap()
    );
    service
        .call(
            "POST",
            &format!("{incident}/ack"),
            json!({"comment": "mine"}),
        )
        .await;
    let says_who = async || {
        service
            .mails(ADMIN)
            .into_iter()
            .find(|(_, text)| text.contains("second@example.org") && text.contains("mine"))
    };
    until("the others are notified of who took it", says_who).await;
    service.token = outsider;
    assert_eq!(
        service.attempt("GET", &incident, Value::Null).await.status,
        404
    );
    assert_eq!(
        service
            .attempt("POST", &members, json!({"email": "outsider@example.org"}))
            .await
            .status,
        404
    );

    let link = service
        .mailed_link("second@example.org", "/links/unsubscribe/")
        .await;
    let one_click = service
        .client
        .post(link)
        .header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(
        Answer::to(one_click.body("List-Unsubscribe=One-Click"))
            .await
            .status,
        200
    );
    service.token = admin;
    service.push(hosts([("unacknowledged", 9)])).await;
    manager.expect(&["matched unacknowledged"]).await;
    assert_eq!(manager.notices()[0]["escalated"], true);
    let was_mailed = |address| {
        service
            .mails(address)
            .iter()
            .any(|(_, text)| text.contains("unacknowledged"))
    };
    assert_eq!(
        (was_mailed(ADMIN), was_mailed("second@example.org")),
        (true, false)
    );
}

#[tokio::test]
async fn a_mute_withholds_matching_notices_until_it_ends() {
    let service = Service::start(HOSTS).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let ends_at = (Timestamp::now() + SignedDuration::from_hours(1)).to_string();
    let mute = service
        .call(
            "POST",
            "/mutes",
            json!({"xpath": "//Host[@name = 'a']", "ends_at": ends_at}),
        )
        .await;
    service.push(hosts([("a", 9), ("b", 9)])).await;
    receiver.expect(&["matched b"]).await;
    service
        .call(
            "DELETE",
            &format!("/mutes/{}", mute["id"].as_str().unwrap()),
            Value::Null,
        )
        .await;
    receiver.expect(&["matched b", "matched a"]).await;
    assert_eq!(service.list("/mutes").await.len(), 0);
}

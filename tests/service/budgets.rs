//! An owner's expressions share a budget of processor time.

use serde_json::{Value, json};

use crate::support::*;

const USER: &str = "heavy@example.org";
/// Takes about 30,000 steps on a host of `farm`.
const COSTLY: &str = "count(//P[count(../*[count(../*[@s]) >= 0]) >= 0]) < 0";

fn farm(hosts: usize) -> String {
    let host = |n| {
        format!(
            "<Host name='{n}' load='9'>{}</Host>",
            "<P s='1'/>".repeat(20)
        )
    };
    format!(
        "<hosts>{}</hosts>",
        (0..hosts).map(host).collect::<String>()
    )
}

/// A service whose requests are an ordinary user's, and the admin's token.
async fn service_of_a_user() -> (Service, String) {
    let mut service = Service::start(&format!("{HOSTS}[limits]\nsteps = 100000")).await;
    let user = service.add_user(USER, false);
    let admin = std::mem::replace(&mut service.token, user);
    (service, admin)
}

async fn mail_about(service: &Service, subject: &str) -> String {
    until("the owner is mailed", async || {
        let mut mails = service.mails(USER).into_iter();
        mails
            .find(|(one, _)| one.contains(subject))
            .map(|(_, text)| text)
    })
    .await
}

#[tokio::test]
async fn the_costliest_subscription_is_paused_with_a_hint_and_admins_see_its_cost() {
    let (mut service, admin) = service_of_a_user().await;
    let subscriptions = json!([
        {"name": "Costly", "xpath": COSTLY},
        {"name": "Modest", "xpath": "//Host[count(P[@s = 1]) > count(P[@s = 0])]"},
    ]);
    service.call("POST", "/subscriptions", subscriptions).await;
    let user = std::mem::replace(&mut service.token, admin.clone());
    service.push(farm(100)).await;
    let mail = mail_about(&service, "paused").await;
    assert!(
        mail.contains("Costly") && mail.contains("exact value"),
        "{mail}"
    );

    let usage = service.list("/usage").await;
    assert_eq!(
        (&usage[0]["owner"], &usage[0]["costliest"][0]["name"]),
        (&json!(USER), &json!("Costly"))
    );
    service.token = user;
    let paused = Vec::from_iter(
        service
            .list("/subscriptions")
            .await
            .iter()
            .map(|one| one["paused"].clone()),
    );
    assert_eq!(paused, [true, false]);
    assert_eq!(service.list("/incidents?limit=1000").await.len(), 100);
    assert_eq!(
        service.attempt("GET", "/usage", Value::Null).await.status,
        403
    );
}

#[tokio::test]
async fn a_teams_watches_count_against_its_creator() {
    let (mut service, admin) = service_of_a_user().await;
    for name in 0..30 {
        let team = service
            .call("POST", "/teams", json!({"name": format!("t{name}")}))
            .await;
        let watch = json!({"name": "w", "xpath": "//Host", "watch": COSTLY, "team": team["id"]});
        service.call("POST", "/subscriptions", watch).await;
    }
    service.token = admin;
    service.push(farm(1)).await;
    assert!(
        mail_about(&service, "paused")
            .await
            .contains("its watch takes too much")
    );
}

#[tokio::test]
async fn a_costly_mute_is_ended_and_hides_nothing() {
    let (mut service, admin) = service_of_a_user().await;
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "Busy", "xpath": "//Host[@load > 5]"}),
        )
        .await;
    let mute = json!({"xpath": COSTLY, "ends_at": "2099-01-01T00:00:00Z"});
    service.call("POST", "/mutes", mute).await;
    let user = std::mem::replace(&mut service.token, admin);
    service.push(farm(100)).await;
    assert!(
        mail_about(&service, "mutes has been ended")
            .await
            .contains("too much processor time")
    );
    service.token = user;
    assert_eq!(service.list("/mutes").await, Vec::<Value>::new());
    assert_eq!(service.list("/incidents?limit=1000").await.len(), 100);
}

#[tokio::test]
async fn a_teams_quotas_pass_on_when_their_owner_leaves_and_end_for_an_admin() {
    let service = Service::start(&format!("{HOSTS}[quotas]\nsubscriptions = 1")).await;
    let (creator, heir) = (
        service.add_user("creator@example.org", false),
        service.add_user(USER, false),
    );
    let team = service
        .call_as(&creator, "POST", "/teams", json!({"name": "Ops"}))
        .await;
    let members = format!("/teams/{}/members", team["id"].as_str().unwrap());
    service
        .call_as(&creator, "POST", &members, json!({"email": USER}))
        .await;
    let status = async |token: &str, team: &Value| {
        let subscription = json!({"name": "Busy", "xpath": BUSY, "team": team});
        service
            .attempt_as(token, "POST", "/subscriptions", subscription)
            .await
            .status
    };
    assert_eq!(status(&creator, &team["id"]).await, 201);
    assert_eq!(status(&creator, &Value::Null).await, 403);

    let users = service.list("/users").await;
    let id = |position: usize| users[position]["id"].as_str().unwrap();
    service
        .call_as(
            &heir,
            "DELETE",
            &format!("{members}/{}", id(1)),
            Value::Null,
        )
        .await;
    assert_eq!(status(&creator, &Value::Null).await, 201);
    assert_eq!(status(&heir, &Value::Null).await, 403);
    mail_about(&service, "counts towards your quotas").await;

    // An admin's subscription to the health of sources is not counted against the team.
    service
        .call(
            "PATCH",
            &format!("/users/{}", id(2)),
            json!({"admin": true}),
        )
        .await;
    service
        .call_as(
            &heir,
            "POST",
            &members,
            json!({"email": "creator@example.org"}),
        )
        .await;
    let of_team = service
        .call_as(&heir, "GET", "/subscriptions", Value::Null)
        .await["items"][0]["id"]
        .take();
    let path = format!("/subscriptions/{}", of_team.as_str().unwrap());
    service.call_as(&heir, "DELETE", &path, Value::Null).await;
    assert_eq!(status(&creator, &team["id"]).await, 201);
}

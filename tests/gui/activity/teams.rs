//! Several people on one team's incidents: joining, acknowledging, being disabled and leaving.

use serde_json::{Value, json};

use super::{ANN, Session, id_text, incident, start};
use crate::gui::browser::Browser;
use crate::support::{Answer, BUSY, Service, hosts, postgres_database, until};

const BOB: &str = "bob@example.org";

/// Ann's team, which has a subscription with an open incident before Bob joins it.
struct Team {
    service: Service,
    id: String,
    bob_token: String,
}

impl Team {
    async fn start(configuration: &str) -> Self {
        let (service, _) = start(configuration).await;
        let team = service
            .call("POST", "/teams", json!({"name": "On call"}))
            .await;
        let busy =
            json!({"name": "Busy hosts", "xpath": BUSY, "team": team["id"], "watch": "//@load"});
        service.call("POST", "/subscriptions", busy).await;
        let unmailed =
            json!({"name": "Unmailed", "xpath": "//Rack", "team": team["id"], "channels": []});
        service.call("POST", "/subscriptions", unmailed).await;
        service.push(hosts([("a", 9)])).await;
        let (id, bob_token) = (
            id_text(&team["id"]).to_owned(),
            service.add_user(BOB, false),
        );
        service
            .call(
                "POST",
                &format!("/teams/{id}/members"),
                json!({"email": BOB}),
            )
            .await;
        Self {
            service,
            id,
            bob_token,
        }
    }

    async fn as_bob(&self, path: &str, body: Value) {
        let url = format!("{}/api/v1{path}", self.service.url);
        let request = self.service.client.post(url).bearer_auth(&self.bob_token);
        let answer = Answer::to(request.body(body.to_string())).await;
        assert!(answer.status < 300, "{}", answer.text);
    }

    async fn user_path(&self, email: &str) -> String {
        let users = self.service.list(&format!("/users?q={email}")).await;
        format!("/users/{}", id_text(&users[0]["id"]))
    }
}

#[tokio::test]
async fn a_new_member_gets_the_mail_of_existing_subscriptions() {
    let Team { service, .. } = Team::start("").await;
    service.push(hosts([("later", 9)])).await;
    let mail = async || {
        service
            .mails(BOB)
            .into_iter()
            .find(|(_, text)| text.contains("later"))
    };
    until("the new member is notified", mail).await;
    let unmailed = service.list("/subscriptions").await.pop().unwrap();
    assert_eq!(unmailed["channels"], json!([]));
}

#[tokio::test]
async fn a_disabled_users_links_are_refused_until_they_are_enabled() {
    let team = Team::start("").await;
    let (service, reader) = (&team.service, Session::stranger(&team.service));
    let night = json!({"kind": "email", "address": "night@example.org", "team": team.id});
    team.as_bob("/channels", night).await;
    let links = [
        (service.mailed_link(BOB, "/links/acknowledge/").await, 403),
        (service.mailed_link(BOB, "/links/unsubscribe/").await, 403),
        (
            service
                .mailed_link("night@example.org", "/links/verify/")
                .await,
            404,
        ),
    ];
    let bob = team.user_path(BOB).await;
    service
        .call("PATCH", &bob, json!({"state": "disabled"}))
        .await;
    for (link, status) in &links {
        assert_eq!(reader.get(link).await.status, *status, "{link}");
        assert_eq!(reader.post(link, &[]).await.status, *status, "{link}");
    }
    assert_eq!(incident(service, "a").await["acknowledged"], false);
    let anns = service.mailed_link(ANN, "/links/acknowledge/").await;
    assert_eq!(reader.get(&anns).await.status, 200);

    service
        .call("PATCH", &bob, json!({"state": "active"}))
        .await;
    for (link, _) in &links {
        assert_eq!(reader.get(link).await.status, 200, "{link}");
    }
}

async fn the_timeline_keeps_each_acknowledgement(configuration: &str) {
    let team = Team::start(configuration).await;
    let service = &team.service;
    let path = format!(
        "/incidents/{}",
        id_text(&incident(service, "a").await["id"])
    );
    let ack = format!("{path}/ack");
    let ends = async || {
        let is_over =
            async || (incident(service, "a").await["acknowledged"] == false).then_some(());
        until("the acknowledgement ends", is_over).await
    };
    let timeline = async || json!(service.list(&format!("{path}/timeline")).await).to_string();

    team.as_bob(&ack, json!({"comment": "rebooting"})).await;
    let soon = jiff::Timestamp::now() + std::time::Duration::from_secs(3);
    service
        .call(
            "POST",
            &ack,
            json!({"comment": "briefly", "until": soon.to_string()}),
        )
        .await;
    ends().await;
    service
        .call("POST", &ack, json!({"comment": "again"}))
        .await;
    service.push(hosts([("a", 10)])).await;
    ends().await;
    team.as_bob(&ack, json!({"comment": "replacing"})).await;
    let text = timeline().await;
    for entry in [
        format!("{BOB}: “rebooting”"),
        "“briefly”".into(),
        format!("{ANN}: “again”"),
        format!("{BOB}: “replacing”"),
    ] {
        assert_eq!(text.matches(&entry).count(), 1, "{entry} in {text}");
    }

    service
        .call("DELETE", &team.user_path(BOB).await, Value::Null)
        .await;
    let erased = async || Some(timeline().await).filter(|text| !text.contains(BOB));
    let text = until("the deleted user is erased", erased).await;
    assert!(text.contains("“again”") && !text.contains("rebooting") && !text.contains("replacing"));
    assert_eq!(
        incident(service, "a").await["acknowledgement"]["by"],
        "a deleted user"
    );
}

#[tokio::test]
async fn the_timeline_keeps_each_acknowledgement_on_sqlite() {
    the_timeline_keeps_each_acknowledgement("").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn the_timeline_keeps_each_acknowledgement_on_postgres() {
    the_timeline_keeps_each_acknowledgement(&format!("database = '{}'", postgres_database().await))
        .await;
}

#[tokio::test]
async fn the_team_is_warned_when_a_subscriptions_only_reader_leaves() {
    let team = Team::start("").await;
    let service = &team.service;
    let channels = service.list("/channels").await;
    let bobs = channels
        .iter()
        .find(|channel| channel["address"] == BOB)
        .unwrap();
    let only_bob =
        json!({"name": "Only Bob", "xpath": BUSY, "team": team.id, "channels": [bobs["id"]]});
    service.call("POST", "/subscriptions", only_bob).await;
    let member = team.user_path(BOB).await.replace("users", "members");
    service
        .call(
            "DELETE",
            &format!("/teams/{}{member}", team.id),
            Value::Null,
        )
        .await;
    let warning = async || {
        service
            .mails(ANN)
            .into_iter()
            .find(|(subject, _)| subject.contains("last channel"))
    };
    let (_, text) = until("the team is warned", warning).await;
    assert!(
        text.contains("Only Bob") && !text.contains("Busy hosts"),
        "{text}"
    );
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn the_pages_show_acknowledgements_and_warn_of_a_last_channel() {
    let team = Team::start("").await;
    let service = &team.service;
    let browser = Browser::start(service).await;
    browser.join(service, "eve@example.org", false).await;
    let members = format!("/teams/{}/members", team.id);
    service
        .call("POST", &members, json!({"email": "eve@example.org"}))
        .await;

    let path = format!(
        "/incidents/{}",
        id_text(&incident(service, "a").await["id"])
    );
    team.as_bob(&format!("{path}/ack"), json!({"comment": "Rebooting it"}))
        .await;
    service
        .call(
            "POST",
            &format!("{path}/ack"),
            json!({"comment": "I have it now"}),
        )
        .await;
    browser.open(&path).await;
    browser.wait_for("Rebooting it").await;
    browser.screenshot("acknowledgements").await;

    let pager =
        json!({"kind": "webhook", "name": "Pager", "url": "http://127.0.0.1:9/", "team": team.id});
    let pager = service.call("POST", "/channels", pager).await["id"].take();
    let racks = json!({"name": "Racks", "xpath": "//Rack", "team": team.id, "channels": [pager]});
    service.call("POST", "/subscriptions", racks).await;
    browser.open("/channels").await;
    let card = format!("#channel-{}", id_text(&pager));
    browser.click(&format!("{card} summary")).await;
    browser.click(&format!("{card} .danger")).await;
    browser.client.accept_alert().await.unwrap();
    browser.wait_for("“Racks” will tell nobody").await;
    browser.screenshot("last-channel").await;
}

//! Forms that are sent twice or from an old page, over plain HTTP.

mod browser;

use futures_util::future::join_all;
use serde_json::json;

use super::browser::{PASSWORD, Session};
use crate::support::{Answer, HOSTS, Service, postgres_database, until};

const ANN: &str = "ann@example.org";

/// A service with Ann signed in as its admin. API calls use her token.
async fn start(configuration: &str) -> (Service, Session) {
    let mut service = Service::new(&format!("{configuration}\n{HOSTS}"));
    service.launch().await;
    let ann = Session::join(&service, ANN, true).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    (service, ann)
}

/// The hidden inputs of a page's last form.
struct Stamp {
    key: String,
    version: String,
}

impl Stamp {
    fn of(page: &Answer) -> Self {
        let value = |name: &str| {
            let input = format!(r#"name="{name}" value=""#);
            let (_, rest) = page.text.rsplit_once(&input).unwrap();
            rest.split('"').next().unwrap().to_owned()
        };
        Self {
            key: value("_key"),
            version: value("_version"),
        }
    }

    async fn post(&self, session: &Session, path: &str, fields: &[(&str, &str)]) -> Answer {
        let stamp = [("_key", &*self.key), ("_version", &*self.version)];
        session.post(path, &[&stamp[..], fields].concat()).await
    }
}

fn token_in(page: &Answer) -> &str {
    let (_, rest) = page.text.split_once("<code>pb_").expect(&page.text);
    rest.split('<').next().unwrap()
}

/// Sends the form for a token several times at once, to these services in turn.
async fn assert_one_token_is_made(ann: &Session, services: &[&Service]) {
    let stamp = Stamp::of(&ann.get("/profile/tokens").await);
    let urls = services.iter().cycle().take(6);
    let urls = Vec::from_iter(urls.map(|service| format!("{}/profile/tokens", service.url)));
    let fields = [("purpose", "api"), ("name", "once")];
    let pages = join_all(urls.iter().map(|url| stamp.post(ann, url, &fields))).await;
    assert!(
        pages
            .iter()
            .all(|page| token_in(page) == token_in(&pages[0]))
    );
    let tokens = services[0].list("/tokens").await;
    assert_eq!(
        tokens
            .iter()
            .filter(|token| token["name"] == "once")
            .count(),
        1
    );
}

#[tokio::test]
async fn a_repeated_form_makes_one_token_and_shows_it_each_time() {
    let (service, ann) = start("").await;
    assert_one_token_is_made(&ann, &[&service]).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_form_that_reaches_two_nodes_is_handled_once() {
    let configuration = format!("database = '{}'", postgres_database().await);
    let (first, ann) = start(&configuration).await;
    let mut second = Service::new(&format!("{configuration}\n{HOSTS}"));
    second.launch().await;
    assert_one_token_is_made(&ann, &[&first, &second]).await;

    let stamp = Stamp::of(&ann.get("/profile").await);
    (first.call("PATCH", "/account", json!({"gather": "7s"}))).await;
    let fields = [("gather", "1s"), ("frequency", "1s"), ("time_zone", "UTC")];
    let url = format!("{}/profile", second.url);
    assert_eq!(stamp.post(&ann, &url, &fields).await.status, 412);
}

#[tokio::test]
async fn a_second_delete_succeeds_as_the_first_did_and_a_refused_form_can_be_tried_again() {
    let (service, ann) = start("").await;
    let team = service.call("POST", "/teams", json!({"name": "ops"})).await;
    let path = format!("/teams/{}", team["id"].as_str().unwrap());
    let stamp = Stamp::of(&ann.get("/teams").await);

    let (members, bob) = (format!("{path}/members"), [("email", "bob@example.org")]);
    assert_eq!(stamp.post(&ann, &members, &bob).await.status, 422);
    service.add_user("bob@example.org", false);
    assert_eq!(stamp.post(&ann, &members, &bob).await.status, 303);

    let stamp = Stamp::of(&ann.get("/teams").await);
    for _ in 0..2 {
        let answer = stamp.post(&ann, &format!("{path}/delete"), &[]).await;
        assert_eq!(answer.status, 303, "{}", answer.text);
    }
}

#[tokio::test]
async fn a_link_that_works_once_survives_a_double_click() {
    let (service, _ann) = start("").await;
    let bob = "bob@example.org";
    service.call("POST", "/users", json!({"email": bob})).await;
    let link = service.mailed_link(bob, "/password/").await;
    // A browser drops the first response, with its cookie.
    let [dropped, kept] = [&service; 2].map(Session::stranger);
    let stamp = Stamp::of(&kept.get(&link).await);
    for session in [&dropped, &kept] {
        let answer = stamp.post(session, &link, &[("password", PASSWORD)]).await;
        assert_eq!(answer.status, 303);
    }
    assert_eq!(kept.get("/profile").await.status, 200);
}

#[tokio::test]
async fn no_old_page_changes_or_deletes_what_has_been_changed_since() {
    let (service, ann) = start("").await;
    let add = async |path: &str, body: serde_json::Value| {
        let added = service.call("POST", path, body).await;
        format!("{path}/{}", added["id"].as_str().unwrap())
    };
    let subscription = add("/subscriptions", json!({"name": "a", "xpath": "/a"})).await;
    let channel = add(
        "/channels",
        json!({"kind": "email", "address": "a@example.org"}),
    )
    .await;
    let team = add("/teams", json!({"name": "a"})).await;
    let user = add("/users", json!({"email": "bob@example.org"})).await;
    let mut source = json!({"name": "racks", "kind": "push", "type": "Rack", "key": "@a"});
    service.call("POST", "/sources", source.clone()).await;

    let old = Stamp::of(&ann.get("/profile").await);
    for path in [&subscription, &channel, &team] {
        service.call("PATCH", path, json!({"name": "newer"})).await;
    }
    service.call("PATCH", &user, json!({"groups": ["a"]})).await;
    service
        .call("PATCH", "/account", json!({"gather": "7s"}))
        .await;
    source["key"] = "@b".into();
    service.call("PUT", "/sources/racks", source).await;

    let pace = "gather=1s&frequency=1s&time_zone=UTC";
    for (path, fields) in [
        (format!("{subscription}/delete"), ""),
        (format!("{channel}/rename"), "name=older"),
        (format!("{channel}/delete"), ""),
        (team.clone(), &*format!("name=older&{pace}")),
        (format!("{team}/delete"), ""),
        (format!("/admin{user}/groups"), "groups=b"),
        (format!("/admin{user}/delete"), ""),
        ("/profile".to_owned(), pace),
        (
            "/admin/sources/racks/edit".to_owned(),
            "name=racks&kind=push&type=Rack&key=@c",
        ),
        ("/admin/sources/racks/delete".to_owned(), ""),
    ] {
        let fields = Vec::from_iter(fields.split('&').filter_map(|field| field.split_once('=')));
        let before = service.list("/audit").await;
        let answer = old.post(&ann, &path, &fields).await;
        assert_eq!(answer.status, 412, "{path}: {}", answer.text);
        assert!(answer.text.contains("since this page was opened"), "{path}");
        assert_eq!(service.list("/audit").await, before, "{path}");
    }
}

#[tokio::test]
async fn another_error_does_not_make_an_old_form_new() {
    let (service, ann) = start("").await;
    let old = Stamp::of(&ann.get("/profile").await);
    service
        .call("PATCH", "/account", json!({"gather": "7s"}))
        .await;
    let fields = |gather| {
        [
            ("gather", gather),
            ("frequency", "1s"),
            ("time_zone", "UTC"),
        ]
    };
    let invalid = old.post(&ann, "/profile", &fields("soon")).await;
    assert_eq!(invalid.status, 422);
    let outdated = Stamp::of(&invalid)
        .post(&ann, "/profile", &fields("1s"))
        .await;
    assert_eq!(outdated.status, 412);
    let insisted = Stamp::of(&outdated)
        .post(&ann, "/profile", &fields("1s"))
        .await;
    assert_eq!(insisted.status, 303);
}

#[tokio::test]
async fn an_invitation_can_be_sent_again_until_a_password_is_set() {
    let (service, ann) = start("").await;
    let bob = "bob@example.org";
    let user = service.call("POST", "/users", json!({"email": bob})).await;
    let path = format!("/admin/users/{}", user["id"].as_str().unwrap());
    let first = service.mailed_link(bob, "/password/").await;
    ann.submit(&path, &[("state", "disabled")]).await;
    let page = ann.submit(&path, &[("state", "active")]).await;
    assert!(page.contains("has no password yet") && !page.contains("can now sign in"));

    let again = format!("{path}/invitation");
    ann.submit(&again, &[]).await;
    let second = until("a new link is mailed", async || {
        Some(service.mailed_link(bob, "/password/").await).filter(|link| *link != first)
    })
    .await;
    let visitor = Session::stranger(&service);
    visitor.submit(&second, &[("password", PASSWORD)]).await;
    assert_eq!(ann.post(&again, &[]).await.status, 422);
}

//! A service in which one user owns one resource of every kind.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Route, Who};
use crate::gui::browser::Session;
use crate::support::{Answer, BUSY, HOSTS, Receiver, Service, hosts, until};

/// A marker in the names of the owner's resources, which must never reach another user.
pub const PRIVATE: &str = "hush-hush";
/// A source that an admin added.
const SOURCE: &str = "racks";

/// A source that only the group `finance` may read, and an aggregate of its type.
const RESTRICTED: &str = "
[[source]]
name = 'covert-source'
kind = 'push'
type = 'Salary'
key = '@name'
history = '1h'
readers = ['finance']
[federation]
round = '50ms'
[[aggregate]]
name = 'covert-sum'
type = 'Salary'
reduce = 'count'
";

pub struct Fixture {
    /// The type that requests ask about.
    pub event_type: &'static str,
    service: Service,
    /// Each user's session and API token, in the order of [`Who`].
    users: Vec<(Session, String)>,
    ids: HashMap<&'static str, String>,
    _receiver: Receiver,
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with("").await
    }

    /// The owner reads a restricted type, and their subscription, incident and report are about it.
    /// Its source, its aggregate, and its things' fields and values all have `covert` in them.
    pub async fn with_restricted_type() -> Self {
        let mut fixture = Self::with(RESTRICTED).await;
        fixture.event_type = "Salary";
        fixture.set_owner_groups(&["finance"]).await;
        let xpath = "/Event[*/@pay > 5 or */@Name[contains(., '-sum')]]";
        let (receiver, subscription) = fixture.service.subscribe(json!({"xpath": xpath})).await;
        for key in ["a", "covert-key"] {
            let event = format!("<Salary name='{key}' pay='9' covert-field='covert-value'/>");
            (fixture.as_admin("POST", "/sources/covert-source/events", event)).await;
        }
        let is_told = async || (receiver.summaries().len() == 3).then_some(());
        until("both things and the aggregate are told", is_told).await;
        let incident = fixture.service.list("/incidents").await.remove(0);
        let report = fixture.service.list("/reports").await.remove(0);
        for (kind, resource) in [
            ("subscription", subscription),
            ("incident", incident),
            ("report", report),
        ] {
            (fixture.ids).insert(kind, resource["id"].as_str().unwrap().to_owned());
        }
        fixture
    }

    pub async fn set_owner_groups(&self, groups: &[&str]) {
        let body = json!({"groups": groups}).to_string();
        (self.as_admin("PATCH", &format!("/users/{}", self.ids["user"]), body)).await;
    }

    async fn as_admin(&self, method: &str, path: &str, body: String) {
        let (session, token) = &self.users[Who::Admin as usize];
        let request = session.request(method, &format!("/api/v1{path}"));
        let answer = Answer::to(request.bearer_auth(token).body(body)).await;
        assert!((200..300).contains(&answer.status), "{}", answer.text);
    }

    async fn with(sections: &str) -> Self {
        let mut service = Service::start(&format!("{HOSTS}{sections}")).await;
        let source = json!({"name": SOURCE, "kind": "push", "type": "Rack", "key": "@name"});
        service.call("POST", "/sources", source).await;
        let push_token = service
            .call(
                "POST",
                "/tokens",
                json!({"purpose": "push", "name": SOURCE}),
            )
            .await;
        service.push(hosts([("a", 9)])).await;
        let mut users = vec![(Session::stranger(&service), String::new())];
        for (name, admin) in [("other", false), ("boss", true), ("owner", false)] {
            let email = format!("{name}@example.org");
            let session = Session::join(&service, &email, admin).await;
            service.token = service.printed_by(&["token", "add", &email]);
            users.push((session, service.token.clone()));
        }

        let (receiver, subscription) = service
            .subscribe(json!({"name": PRIVATE, "xpath": BUSY}))
            .await;
        let path = format!(
            "/channels/{}",
            subscription["channels"][0].as_str().unwrap()
        );
        let channel = service.call("PATCH", &path, json!({"name": PRIVATE})).await;
        let report = until("the report is delivered", async || {
            service
                .list("/reports")
                .await
                .pop()
                .filter(|report| report["state"] == "delivered")
        })
        .await;
        let resources = [
            ("subscription", subscription),
            ("channel", channel),
            ("report", report),
            ("incident", service.list("/incidents").await.remove(0)),
            (
                "token",
                service
                    .call("POST", "/tokens", json!({"name": PRIVATE}))
                    .await,
            ),
            ("push token", push_token),
            ("team", service.call("POST", "/teams", json!({"name": PRIVATE})).await),
            ("mute", service.call("POST", "/mutes", json!({"xpath": "/none", "comment": PRIVATE, "ends_at": "2999-01-01T00:00:00Z"})).await),
            ("user", service.call("GET", "/account", Value::Null).await),
        ];
        let ids =
            resources.map(|(kind, resource)| (kind, resource["id"].as_str().unwrap().to_owned()));
        Self {
            event_type: "Host",
            service,
            users,
            ids: ids.into(),
            _receiver: receiver,
        }
    }

    /// The owner's resources, as the API lists them.
    pub async fn owner_resources(&self) -> Vec<Value> {
        let mut owner_resources = Vec::new();
        for path in [
            "/account",
            "/subscriptions",
            "/channels",
            "/incidents",
            "/reports",
            "/tokens",
            "/teams",
            "/mutes",
        ] {
            owner_resources.push(self.service.call("GET", path, Value::Null).await);
        }
        owner_resources
    }

    pub async fn description(&self) -> Value {
        self.service.call("GET", "/openapi.json", Value::Null).await
    }

    pub async fn send(&self, route: &Route, who: Who) -> Answer {
        Answer::to(self.request(route, who)).await
    }

    pub async fn send_cross_site(&self, route: &Route) -> Answer {
        Answer::to(
            self.request(route, Who::Owner)
                .header("sec-fetch-site", "cross-site"),
        )
        .await
    }

    fn request(&self, route: &Route, who: Who) -> reqwest::RequestBuilder {
        let (session, token) = &self.users[who as usize];
        let input = self.ids.keys().fold(
            route.input.replace("$who", &format!("{who:?}")),
            |input, kind| input.replace(&format!("${kind}"), &self.ids[kind]),
        );
        let (path, input) = (self.path(route), input.replace("Host", self.event_type));
        let request = match route.method {
            "GET" => session.request("GET", &format!("{path}?{input}")),
            method => session.request(method, &path).body(input),
        };
        match route.takes_token() {
            true => request.bearer_auth(token),
            false => request.header("content-type", "application/x-www-form-urlencoded"),
        }
    }

    fn path(&self, route: &Route) -> String {
        let mut segments: Vec<&str> = Vec::new();
        for segment in route.pattern.split('/') {
            segments.push(
                match (segments.last().copied().unwrap_or_default(), segment) {
                    ("tokens", "{id}") if route.access == "admin" => &self.ids["push token"],
                    ("inbox", "{id}") | (_, "{secret}" | "{signature}") => "pb_wrong",
                    (kind, "{id}") => &self.ids[kind.trim_end_matches('s')],
                    (_, "{channel}" | "{incident}") => &self.ids[segment.trim_matches(['{', '}'])],
                    (_, "{member}") => &self.ids["user"],
                    (_, "{name}") => SOURCE,
                    (_, "{type}") => self.event_type,
                    (_, "{key}") => "a",
                    (_, "{sort}") => "nest",
                    (_, "{*path}") => "pathbell.css",
                    _ => segment,
                },
            );
        }
        let path = segments.join("/");
        assert!(!path.contains('{'), "nothing to fill {path} with");
        path
    }
}

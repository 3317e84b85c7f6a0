//! An installation stored by the first release keeps working after an upgrade. See fixtures/stored.

mod schema_0011;

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Uri};
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};

use crate::support::*;

/// The host of every receiver and server in the fixtures.
const PEER: &str = "peer.example.org";
const PUBLIC_HOST: &str = "alerts.example.org";

fn fixture(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/stored");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

#[derive(Clone)]
struct Request {
    path: String,
    headers: HeaderMap,
    body: String,
}

/// Stands in for [`PEER`], and records each request.
struct Peer {
    address: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Peer {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let kept = requests.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
            kept.lock().unwrap().push(Request {
                path: uri.path().to_owned(),
                headers,
                body,
            });
            r#"<sites><Site name="bari"/></sites>"#
        };
        let router = axum::Router::new().fallback(answer);
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { address, requests }
    }

    /// Replaces every host that the service would contact by this server.
    fn localize(&self, text: &str) -> String {
        for url in text.split("://").skip(1) {
            assert!(
                url.starts_with(PEER) || url.starts_with(PUBLIC_HOST),
                "a fixture names another host: {url:.40}"
            );
        }
        text.replace(PEER, &self.address)
    }

    fn requests_to(&self, path: &str) -> Vec<Request> {
        let mut requests = self.requests.lock().unwrap().clone();
        requests.retain(|request| request.path == path);
        requests
    }

    async fn first_request_to(&self, path: &str) -> Request {
        let first = async || self.requests_to(path).into_iter().next();
        until(&format!("{path} is requested"), first).await
    }

    fn notices_to(&self, path: &str) -> Vec<Value> {
        let notices = |request: &Request| {
            let body: Value = serde_json::from_str(&request.body).unwrap();
            body["data"]["notices"].as_array().unwrap().clone()
        };
        self.requests_to(path).iter().flat_map(notices).collect()
    }
}

#[derive(Clone, Copy)]
enum Database {
    Sqlite,
    Postgres,
}

struct Installation {
    service: Service,
    database_url: String,
    peer: Peer,
    known: Value,
    /// The number of the main webhook's notices that have been checked.
    checked_notices: usize,
}

impl Installation {
    /// Loads the first release's installation.
    async fn load(database: Database) -> Self {
        let installation = Self::load_from(".", ".", database).await;
        // The third row was added while the service was down.
        let log = "CREATE TABLE log (id INTEGER PRIMARY KEY, message TEXT);
            INSERT INTO log VALUES (1, 'one'), (2, 'two'), (3, 'three')";
        sqlite(&installation.service.path("log.db"), log).await;
        installation
    }

    /// Loads the dump in `dump_folder` with the other files in `folder`, and does not start the service yet.
    async fn load_from(folder: &str, dump_folder: &str, database: Database) -> Self {
        sqlx::any::install_default_drivers();
        let (peer, mut service) = (Peer::start().await, Service::new(""));
        let (database_url, dump) = match database {
            Database::Sqlite => {
                let file = service.path("pathbell.db");
                sqlite(&file, "PRAGMA journal_mode = WAL").await;
                (format!("sqlite:{}", file.display()), "sqlite.sql")
            }
            Database::Postgres => (postgres_database().await, "postgres.sql"),
        };
        let localized = |name: &str| peer.localize(&fixture(&format!("{folder}/{name}")));
        let configuration = localized("pathbell.toml");
        service.configure(&format!("database = '{database_url}'\n{configuration}"));
        let known: Value = serde_json::from_str(&localized("known.json")).unwrap();
        service.token = known["tokens"]["ada"].as_str().unwrap().to_owned();
        let dump = peer.localize(&fixture(&format!("{dump_folder}/{dump}")));
        run_sql(&database_url, dump).await;
        Self {
            service,
            database_url,
            peer,
            known,
            checked_notices: 0,
        }
    }

    fn known(&self, pointer: &str) -> &str {
        self.known.pointer(pointer).unwrap().as_str().unwrap()
    }

    async fn get_as(&self, holder: &str, path: &str) -> Answer {
        let request = self.service.client.get(self.service.url.clone() + path);
        Answer::to(request.bearer_auth(self.known(&format!("/tokens/{holder}")))).await
    }

    async fn push(&self, view: String) {
        let url = format!("{}/api/v1/sources/hosts/events", self.service.url);
        let request = self.service.client.post(url).body(view);
        let answer = Answer::to(request.bearer_auth(self.known("/tokens/push"))).await;
        assert_eq!(answer.status, 202, "{}", answer.text);
    }

    async fn incident_of(&self, key: &str) -> Value {
        let id = self.known(&format!("/incidents/{key}"));
        let path = format!("/incidents/{id}");
        self.service.call("GET", &path, Value::Null).await
    }

    /// Asserts the kind and the thing or source of the main webhook's next notice.
    async fn expect_notice(&mut self, kind: &str, about: &str) -> Value {
        let next = async || {
            self.peer
                .notices_to("/main")
                .get(self.checked_notices)
                .cloned()
        };
        let notice = until(&format!("{kind} {about} is notified"), next).await;
        self.checked_notices += 1;
        let subject = notice.pointer("/event/key").unwrap_or(&notice["source"]);
        assert_eq!((&notice["kind"], subject), (&json!(kind), &json!(about)));
        notice
    }

    async fn the_password_signs_in(&self) {
        let sign_in = async |password: &str| {
            let request = self
                .service
                .client
                .post(format!("{}/sign-in", self.service.url))
                .header("content-type", "application/x-www-form-urlencoded")
                .body(format!("email=ada@example.org&password={password}"));
            Answer::to(request).await.status
        };
        assert!((400..500).contains(&sign_in("not-her-password").await));
        assert_eq!(sign_in(self.known("/password")).await, 303);
    }

    async fn the_api_answers_as_it_did(&self) {
        for (holder, answers) in self.known["answers"].as_object().unwrap() {
            for (path, then) in answers.as_object().unwrap() {
                let now = self.get_as(holder, &format!("/api/v1{path}")).await;
                assert!(
                    includes(&now.json(), then),
                    "{path} gave {holder}\n{then}\nand now gives\n{}",
                    now.text
                );
            }
        }
    }

    async fn tokens_keep_their_rights(&self) {
        assert_eq!(self.get_as("metrics", "/metrics").await.status, 200);
        assert_eq!(self.get_as("disabled", "/api/v1/account").await.status, 401);
    }

    async fn the_refused_report_is_sent_again(&self) {
        let Request { headers, body, .. } = self.peer.first_request_to("/main").await;
        let report: Value = serde_json::from_str(&body).unwrap();
        assert!(includes(&report, &self.known["pending"]), "{report}");
        let header = |name: &str| headers[name].to_str().unwrap();
        assert_eq!(header("webhook-id"), self.known("/pending/data/id"));
        let key = BASE64_STANDARD.decode(&self.known("/secret")["whsec_".len()..]);
        let (id, timestamp) = (header("webhook-id"), header("webhook-timestamp"));
        let mac = Hmac::<sha2::Sha256>::new_from_slice(&key.unwrap()).unwrap();
        let mac = mac.chain_update(format!("{id}.{timestamp}.{body}"));
        let signature = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let mut signatures = header("webhook-signature").split(' ');
        assert!(signatures.any(|given| given == signature));
    }

    async fn pending_deliveries_are_sent(&mut self) {
        self.the_refused_report_is_sent_again().await;
        self.expect_notice("matched", "busy-late").await;

        let mail = async || self.service.mails("bob@example.org").pop();
        let (_, text) = until("the queued mail is sent", mail).await;
        assert!(text.contains(&format!("{PUBLIC_HOST}/password/")), "{text}");

        // This incident's hold expired while the service was down.
        self.peer.first_request_to("/patient").await;
        assert_eq!(self.peer.notices_to("/patient")[0]["event"]["key"], "slow");
    }

    async fn incidents_continue(&mut self) {
        // The first two pushes must notify nothing, so the next notice is the recovery.
        self.push(self.known("/view").to_owned()).await;
        self.push(hosts([("held", 0), ("busy-muted-too", 9)])).await;
        self.push(hosts([("busy-open", 0)])).await;
        let restored = self.expect_notice("restored", "busy-open").await;
        assert_eq!(restored["incident"], self.known("/incidents/busy-open"));
        assert_eq!(self.incident_of("busy-open").await["state"], "closed");

        self.push(hosts([("watched", 9)])).await;
        let changed = self.expect_notice("changed", "watched").await;
        assert_eq!(changed["incident"], self.known("/incidents/watched"));
        // This thing's earlier episode still counts toward flapping.
        self.push(hosts([("shaky-once", 9)])).await;
        self.expect_notice("flapping", "shaky-once").await;

        self.push(hosts([("chatty", 0)])).await;
        for room in ["/slack", "/discord", "/teams", "/ntfy"] {
            let message = self.peer.first_request_to(room).await;
            assert!(message.body.contains("chatty"), "{}", message.body);
        }
        let ntfy = self.peer.first_request_to("/ntfy").await;
        assert_eq!(ntfy.headers["authorization"], "Bearer tk_example");
    }

    async fn sources_resume(&mut self) {
        self.peer.first_request_to("/lines").await;
        let lines = self.peer.notices_to("/lines");
        let keys = Vec::from_iter(lines.iter().map(|notice| &notice["event"]["key"]));
        assert_eq!(keys, ["3"]);

        let racks = r#"<racks><Rack name="r1"/></racks>"#;
        std::fs::write(self.service.path("racks.xml"), racks).unwrap();
        self.expect_notice("resumed", "racks").await;

        let poll = self.peer.first_request_to("/sites.xml").await;
        assert_eq!(poll.headers["x-key"], "example");
        let pull = self.known["pull"].clone();
        let pulled = self.service.call("POST", "/links/bari", pull).await;
        assert!(includes(&pulled, &self.known["haul"]), "{pulled}");
    }

    async fn old_acknowledgements_are_in_the_timeline(&self) {
        let incidents = self.service.list("/incidents").await;
        let acknowledged = incidents
            .iter()
            .find(|one| one["acknowledged"] == true)
            .unwrap();
        let path = format!(
            "/incidents/{}/timeline",
            acknowledged["id"].as_str().unwrap()
        );
        let by = format!(
            "By {}",
            acknowledged["acknowledgement"]["by"].as_str().unwrap()
        );
        assert!(
            json!(self.service.list(&path).await)
                .to_string()
                .contains(&by)
        );
    }

    async fn the_link_in_an_old_mail_acknowledges(&self) {
        assert_eq!(self.incident_of("mailed").await["acknowledged"], false);
        let url = self.service.url.clone() + self.known("/acknowledge");
        let form = "application/x-www-form-urlencoded";
        let answer = Answer::to(self.service.client.post(url).header("content-type", form)).await;
        assert!((200..400).contains(&answer.status), "{}", answer.text);
        assert_eq!(self.incident_of("mailed").await["acknowledged"], true);
    }

    async fn stops_with_no_other_notice_or_error(&mut self) {
        assert!(self.service.terminate().await.success());
        let received = self.peer.notices_to("/main");
        assert_eq!(received.len(), self.checked_notices, "{received:?}");
        let log = self.service.log();
        assert!(!log.contains("ERROR"), "{log}");
    }
}

/// Whether `now` contains everything in `then`. Objects may have gained keys, and arrays items.
fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => then
            .iter()
            .all(|(key, then)| now.get(key).is_some_and(|now| includes(now, then))),
        (Value::Array(now), Value::Array(then)) => {
            let mut rest = now.iter();
            then.iter().all(|then| rest.any(|now| includes(now, then)))
        }
        _ => now == then,
    }
}

/// Runs statements, and returns the first column of each row.
async fn run_sql(url: &str, sql: String) -> Vec<String> {
    let mut connection = AnyConnection::connect(url).await.unwrap();
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch_all(&mut connection);
    let rows = rows.await.unwrap();
    connection.close().await.unwrap();
    rows.iter().map(|row| sqlx::Row::get(row, 0)).collect()
}

async fn upgrade_keeps_everything(database: Database) {
    let mut installation = Installation::load(database).await;
    installation.service.launch().await;
    installation.the_password_signs_in().await;
    installation.the_api_answers_as_it_did().await;
    installation.tokens_keep_their_rights().await;
    installation
        .old_acknowledgements_are_in_the_timeline()
        .await;
    installation.pending_deliveries_are_sent().await;
    installation.incidents_continue().await;
    installation.sources_resume().await;
    installation.the_link_in_an_old_mail_acknowledges().await;
    installation.stops_with_no_other_notice_or_error().await;
}

/// The expression that the builder of 0.1 generated for `/Event/Host[@load > 5 or @disk > 90]`.
const GENERATED_RECOVERY: &str =
    "/Event/Host[(@load >= 0 or @load < 0) and (@disk >= 0 or @disk < 0)]";

async fn upgrade_clears_generated_recoveries_once(database: Database) {
    let mut installation = Installation::load(database).await;
    let edit = format!(
        "UPDATE subscriptions SET xpath = '/Event/Host[@load > 5 or @disk > 90]',
         restore_when = '{GENERATED_RECOVERY}', paused = 1 WHERE name = 'choosy'"
    );
    run_sql(&installation.database_url, edit).await;
    let service = &mut installation.service;
    service.launch().await;
    let named = async |service: &Service, name: &str| {
        let all = service.list("/subscriptions").await;
        all.into_iter().find(|one| one["name"] == name).unwrap()
    };
    let generated = named(service, "choosy").await;
    assert_eq!(generated["restore_when"], Value::Null);
    assert_eq!(
        named(service, "watched").await["restore_when"],
        "//Host/@load < 2"
    );

    // After the upgrade, the same expression is the user's own.
    let path = format!("/subscriptions/{}", generated["id"].as_str().unwrap());
    service
        .call("PATCH", &path, json!({"restore_when": GENERATED_RECOVERY}))
        .await;
    service.terminate().await;
    service.launch().await;
    assert_eq!(
        named(service, "choosy").await["restore_when"],
        GENERATED_RECOVERY
    );
}

#[tokio::test]
async fn an_upgrade_clears_generated_recoveries_once_on_sqlite() {
    upgrade_clears_generated_recoveries_once(Database::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn an_upgrade_clears_generated_recoveries_once_on_postgres() {
    upgrade_clears_generated_recoveries_once(Database::Postgres).await;
}

async fn a_newer_database_is_refused(database: Database) {
    let installation = Installation::load(database).await;
    let (service, url) = (&installation.service, &installation.database_url);
    let upgrade =
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
         SELECT 999, 'future', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    run_sql(url, upgrade.to_owned()).await;
    let contents = async || match database {
        Database::Sqlite => std::fs::read(service.path("pathbell.db")).unwrap(),
        Database::Postgres => {
            let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'";
            let tables = run_sql(url, tables.to_owned()).await;
            let select = |table| format!("SELECT '{table}' || t::text FROM {table} t");
            let selects = Vec::from_iter(tables.iter().map(select)).join(" UNION ALL ");
            let rows = run_sql(url, selects + " ORDER BY 1").await;
            rows.concat().into_bytes()
        }
    };
    // Remove the sources, so that only the database can cause a failure.
    service.configure(&format!("database = '{url}'"));
    let before = contents().await;
    let commands: &[&[&str]] = &[&["serve"], &["user", "add", "new@example.org"], &["check"]];
    for command in commands {
        let output = service.run(command);
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{command:?}: {message}");
        let cause = "a newer Pathbell has written it; upgrade this one";
        assert!(message.contains(cause), "{command:?}: {message}");
        assert!(contents().await == before, "{command:?} changed it");
    }
}

#[tokio::test]
async fn an_upgrade_keeps_everything_on_sqlite() {
    upgrade_keeps_everything(Database::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn an_upgrade_keeps_everything_on_postgres() {
    upgrade_keeps_everything(Database::Postgres).await;
}

#[tokio::test]
async fn a_newer_sqlite_database_is_refused_and_left_unchanged() {
    a_newer_database_is_refused(Database::Sqlite).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_newer_postgres_database_is_refused_and_left_unchanged() {
    a_newer_database_is_refused(Database::Postgres).await;
}

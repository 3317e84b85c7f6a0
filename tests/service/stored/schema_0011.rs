//! What the migrations from 0002 on store keeps working after an upgrade. See fixtures/stored.

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use hmac::{Hmac, Mac};
use serde_json::{Value, json};

use super::{Database, Installation, fixture, run_sql};
use crate::support::{Answer, hosts, until};

const FOLDER: &str = "0011_forms";
/// The folders with dumps of that installation.
const DUMP_FOLDERS: [&str; 3] = [FOLDER, "0012_fill_factor", "0013_leaner_indexes"];

fn file(name: &str) -> String {
    fixture(&format!("{FOLDER}/{name}"))
}

/// Points the channels' encrypted URLs at the test's own server.
async fn localize_channels(installation: &Installation) {
    const PREFIX: &str = "xchacha20poly1305:";
    let key = BASE64_STANDARD.decode(file("pathbell.key").trim()).unwrap();
    let cipher = XChaCha20Poly1305::new_from_slice(&key).unwrap();
    let addresses = "SELECT address FROM channels WHERE kind <> 'email'";
    for stored in run_sql(&installation.database_url, addresses.to_owned()).await {
        let encoded = stored.strip_prefix(PREFIX).unwrap();
        let bytes = BASE64_STANDARD.decode(encoded).unwrap();
        let (nonce, encrypted) = bytes.split_first_chunk::<24>().unwrap();
        let url = cipher.decrypt(&XNonce::from(*nonce), encrypted).unwrap();
        let url = installation.peer.localize(&String::from_utf8(url).unwrap());
        // Reusing the nonce is harmless, since the key is no secret.
        let encrypted = cipher.encrypt(&XNonce::from(*nonce), url.as_bytes());
        let local = BASE64_STANDARD.encode([nonce.to_vec(), encrypted.unwrap()].concat());
        let update =
            format!("UPDATE channels SET address = '{PREFIX}{local}' WHERE address = '{stored}'");
        run_sql(&installation.database_url, update).await;
    }
}

impl Installation {
    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.service.path(name), text).unwrap();
    }

    async fn push_host(&self, attributes: &str) {
        self.push(format!("<hosts><Host {attributes}/></hosts>"))
            .await;
    }

    /// Waits for a webhook's first notice, and asserts its kind and the start of its key.
    async fn expect_first_notice(&self, path: &str, kind: &str, key: &str) {
        let first = async || self.peer.notices_to(path).into_iter().next();
        let notice = until(&format!("{path} is notified"), first).await;
        assert_eq!(notice["kind"], kind, "{notice}");
        let notified = notice["event"]["key"].as_str().unwrap();
        assert!(notified.starts_with(key), "{notice}");
    }

    async fn streams_take_no_new_baseline(&self) {
        // While the service was down, one entry was added and another got a new guid.
        self.expect_first_notice("/news", "matched", "urn:news:3")
            .await;
        // One of two alerts was cancelled, which is only sent to those who were notified of it.
        self.expect_first_notice("/warnings", "changed", "office,all-clear,")
            .await;
    }

    async fn earlier_events_are_read(&mut self) {
        self.push_host("name='app' version='3'").await;
        let upgraded = self.expect_notice("matched", "app").await;
        let previous = upgraded["event"]["previous_xml"].as_str().unwrap();
        assert!(previous.contains(r#"version="2""#), "{previous}");

        // The stored history ends at 15.
        self.push_host("name='store' disk='31'").await;
        self.expect_first_notice("/trend", "matched", "store").await;
    }

    async fn groups_count_and_inhibit(&mut self) {
        // The stored member pisa1 is down too, so the group holds back pisa2's own incident.
        self.push_host("name='pisa2' site='pisa' up='0'").await;
        self.expect_notice("matched", "pisa").await;

        self.push_host("name='bari1' site='bari' up='1'").await;
        let group = self.expect_notice("restored", "bari").await;
        assert_eq!(group["incident"], self.known("/incidents/bari"));
        let released = self.expect_notice("matched", "bari2").await;
        assert_eq!(released["incident"], self.known("/incidents/bari2"));
    }

    async fn leaving_a_level_resolves_its_alert(&mut self) {
        self.push_host("name='oven' heat='60'").await;
        let changed = self.expect_notice("changed", "oven").await;
        assert_eq!(changed["previous_severity"], "critical");
        assert_eq!(changed["severity"], "info");
        let request = self.peer.first_request_to("/pager").await;
        let body: Value = serde_json::from_str(&request.body).unwrap();
        assert_eq!(body["event_action"], "resolve");
        assert_eq!(body["dedup_key"], self.known("/alert"));
        assert_eq!(body["routing_key"], "0123456789abcdef0123456789abcdef");
    }

    async fn templates_fill_an_http_request(&self) {
        self.push_host("name='batch' jobs='2'").await;
        let request = self.peer.first_request_to("/tickets/batch").await;
        assert_eq!(request.headers["authorization"], "Bearer example");
        let body: Value = serde_json::from_str(&request.body).unwrap();
        let expected = json!({
            "title": "restored: batch has 2 jobs",
            "body": "Sent by worded.",
            "link": "https://alerts.example.org/hosts/batch",
        });
        assert_eq!(body, expected);
    }

    async fn a_notice_outside_its_hours_is_kept(&self) {
        let path = format!("/subscriptions/{}", self.known("/subscriptions/office"));
        let any_time = json!({"deliver": null});
        self.service.call("PATCH", &path, any_time).await;
        self.expect_first_notice("/office", "matched", "printer")
            .await;
    }

    async fn the_weekly_mute_lasts_until_deleted(&mut self) {
        self.push(hosts([("muted-too", 9)])).await;
        self.push(hosts([("muted-too", 0)])).await;
        let path = format!("/mutes/{}", self.known("/mute"));
        self.service.call("DELETE", &path, Value::Null).await;
        let unmuted = self.expect_notice("matched", "muted").await;
        assert_eq!(unmuted["incident"], self.known("/incidents/muted"));
    }

    async fn the_team_shares_its_incident(&self) {
        let path = format!("/api/v1/incidents/{}", self.known("/incidents/replica"));
        let incident = self.get_as("bob", &path).await.json();
        assert_eq!(incident["acknowledgement"]["comment"], "Catching up");
        self.push_host("name='replica' lag='0'").await;
        self.expect_first_notice("/team", "restored", "replica")
            .await;
    }

    async fn the_saved_source_keeps_its_readers_and_secret(&mut self) {
        let invoice = "/api/v1/events/Invoice/7";
        assert_eq!(self.get_as("ada", invoice).await.status, 200);
        assert_eq!(self.get_as("bob", invoice).await.status, 404);

        let body = r#"{"invoices": [{"number": 7, "due": 0}]}"#;
        let secret = self.known("/source_secret").as_bytes();
        let mac = <Hmac<sha2::Sha256> as hmac::KeyInit>::new_from_slice(secret).unwrap();
        let signature = hex::encode(mac.chain_update(body).finalize().into_bytes());
        let url = format!("{}/api/v1/sources/invoices/events", self.service.url);
        let request = self.service.client.post(url).body(body);
        let request = request
            .header("content-type", "application/json")
            .header("x-hub-signature-256", format!("sha256={signature}"));
        assert_eq!(Answer::to(request).await.status, 202);
        self.expect_notice("restored", "7").await;
    }

    async fn the_outage_ends(&mut self) {
        self.write("racks.json", r#"{"racks": [{"name": "r1", "power": 0}]}"#);
        self.expect_notice("resumed", "racks").await;
        self.write("racks.json", r#"{"racks": [{"name": "r1", "power": 230}]}"#);
        let restored = self.expect_notice("restored", "r1").await;
        assert_eq!(restored["incident"], self.known("/incidents/r1"));
    }

    fn apply_knows_what_it_created(&self) {
        let apply = |rules: &str| {
            self.write("rules.toml", rules);
            let mut command = self.service.command(&["apply", "rules.toml", "--prune"]);
            command.arg("--url").arg(&self.service.url);
            command.env("PATHBELL_TOKEN", &self.service.token);
            let output = command.output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        let rules = file("rules.toml");
        assert_eq!(apply(&rules).trim(), "Nothing to change; 2 unchanged.");
        let (without_mute, _) = rules.split_once("[[mute]]").unwrap();
        let pruned = "delete mute \"backups\"\n1 changed, 1 unchanged.";
        assert_eq!(apply(without_mute).trim(), pruned);
    }
}

async fn upgrade_keeps_everything(dump_folder: &str, database: Database) {
    let mut stored = Installation::load_from(FOLDER, dump_folder, database).await;
    for name in ["pathbell.key", "news.rss", "warnings.xml"] {
        stored.write(name, &file(name));
    }
    localize_channels(&stored).await;
    stored.service.launch().await;

    stored.the_password_signs_in().await;
    stored.the_api_answers_as_it_did().await;
    stored.the_refused_report_is_sent_again().await;
    stored.expect_notice("matched", "late").await;
    stored.streams_take_no_new_baseline().await;
    // The stored state must notify nothing when it is pushed again.
    stored.push(stored.known("/view").to_owned()).await;
    stored.earlier_events_are_read().await;
    stored.groups_count_and_inhibit().await;
    stored.leaving_a_level_resolves_its_alert().await;
    stored.templates_fill_an_http_request().await;
    stored.a_notice_outside_its_hours_is_kept().await;
    stored.the_weekly_mute_lasts_until_deleted().await;
    stored.the_team_shares_its_incident().await;
    stored.the_saved_source_keeps_its_readers_and_secret().await;
    stored.the_outage_ends().await;
    stored.apply_knows_what_it_created();
    stored.the_link_in_an_old_mail_acknowledges().await;
    stored.stops_with_no_other_notice_or_error().await;

    for path in ["/news", "/warnings", "/office", "/team"] {
        assert_eq!(stored.peer.notices_to(path).len(), 1, "{path}");
    }
    for path in ["/pager", "/tickets/batch"] {
        assert_eq!(stored.peer.requests_to(path).len(), 1, "{path}");
    }
}

#[tokio::test]
async fn an_upgrade_keeps_everything_on_sqlite() {
    for folder in DUMP_FOLDERS {
        upgrade_keeps_everything(folder, Database::Sqlite).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn an_upgrade_keeps_everything_on_postgres() {
    for folder in DUMP_FOLDERS {
        upgrade_keeps_everything(folder, Database::Postgres).await;
    }
}

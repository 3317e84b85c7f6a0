//! The form for Matrix, against Synapse. `PATHBELL_TEST_SYNAPSE` names a Python that has it.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::ANN;
use crate::gui::browser::Session;
use crate::support::*;

struct Synapse {
    process: Child,
    url: String,
    _folder: TempDir,
}

impl Synapse {
    async fn start() -> Self {
        let python = std::env::var_os("PATHBELL_TEST_SYNAPSE")
            .expect("PATHBELL_TEST_SYNAPSE is set, as in .ci/run");
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let configuration = json!({
            "server_name": "localhost", "report_stats": false, "trusted_key_servers": [],
            "signing_key_path": "signing.key", "macaroon_secret_key": "only for a test",
            "enable_registration": true, "enable_registration_without_verification": true,
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "listeners": [{"port": port, "bind_addresses": ["127.0.0.1"], "type": "http", "resources": [{"names": ["client"]}]}],
        });
        std::fs::write(
            folder.path().join("homeserver.yaml"),
            configuration.to_string(),
        )
        .unwrap();
        std::fs::write(
            folder.path().join("signing.key"),
            format!("ed25519 a_test {}", "A".repeat(43)),
        )
        .unwrap();
        let process = Command::new(python)
            .args([
                "-m",
                "synapse.app.homeserver",
                "--config-path",
                "homeserver.yaml",
            ])
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let synapse = Self {
            process,
            url: format!("http://127.0.0.1:{port}"),
            _folder: folder,
        };
        until_every(250, "Synapse answers", async || {
            synapse
                .call("GET", "login", "", Value::Null)
                .await
                .get("flows")
                .map(drop)
        })
        .await;
        synapse
    }

    async fn call(&self, method: &str, path: &str, token: &str, body: Value) -> Value {
        let url = format!("{}/_matrix/client/v3/{path}", self.url);
        let mut request = client()
            .request(method.parse().unwrap(), url)
            .body(body.to_string());
        if !token.is_empty() {
            request = request.bearer_auth(token);
        }
        Answer::to(request).await.json()
    }
}

impl Drop for Synapse {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

#[tokio::test]
#[ignore = "needs Synapse"]
async fn a_large_report_is_posted_once_however_often_it_is_sent() {
    let (synapse, mut service) = (Synapse::start().await, Service::start(HOSTS).await);
    let user = json!({"username": "bell", "password": "only for a test", "auth": {"type": "m.login.dummy"}});
    let user = synapse.call("POST", "register", "", user).await;
    let token = user["access_token"].as_str().unwrap();
    let room = synapse.call("POST", "createRoom", token, json!({})).await;
    let room = room["room_id"].as_str().unwrap();

    let host = |n| {
        format!(
            "<Host name='h{n}' load='9' a='{0}' b='{0}'/>",
            "\"".repeat(240)
        )
    };
    service
        .push(format!(
            "<hosts>{}</hosts>",
            String::from_iter((0..80).map(host))
        ))
        .await;
    let ann = Session::join(&service, ANN, false).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    let inputs = [synapse.url.as_str(), room, token].map(|value| ("value", value));
    ann.submit(
        "/channels",
        &[&[("kind", "http"), ("service", "matrix")][..], &inputs].concat(),
    )
    .await;
    let channel = service.list("/channels").await.pop().unwrap();
    let subscription = json!({"name": "Busy", "xpath": BUSY, "channels": [channel["id"]]});
    service.call("POST", "/subscriptions", subscription).await;
    // Catching up may take several batches, and so make several reports.
    let delivered = async || {
        let mut reports = service.list("/reports").await;
        reports.retain(|report| report["state"] == "delivered");
        let notices: u64 = reports
            .iter()
            .filter_map(|one| one["notices"].as_u64())
            .sum();
        (notices == 80).then_some(reports)
    };
    let reports = until("all notices are delivered", delivered).await;
    let replay = format!("/reports/{}/replay", reports[0]["id"].as_str().unwrap());
    service.call("POST", &replay, Value::Null).await;
    until("it is delivered again", delivered).await;

    let events = synapse
        .call(
            "GET",
            &format!("rooms/{room}/messages?dir=b&limit=100"),
            token,
            Value::Null,
        )
        .await;
    let texts = Vec::from_iter(
        (events["chunk"].as_array().unwrap().iter())
            .filter_map(|event| event["content"]["body"].as_str()),
    );
    assert_eq!(texts.len(), reports.len());
    assert!(texts.iter().all(|text| text.contains("] Busy: h")));
}

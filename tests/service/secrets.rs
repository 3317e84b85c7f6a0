//! Secrets at rest: encrypting them, rotating the key, and losing it.

use serde_json::{Value, json};

use crate::support::{BUSY, HOSTS, Service, hosts, postgres_database};

const KEY_FILE: &str = "secret_key_file = 'key'";
const FIRST_KEY: &str = "MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=\r\n";

fn refusal(service: &Service, arguments: &[&str]) -> String {
    let output = service.run(arguments);
    assert_eq!(output.status.code(), Some(2), "{arguments:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn stored_bytes(service: &Service) -> String {
    let files = ["pathbell.db", "pathbell.db-wal"].map(|name| std::fs::read(service.path(name)));
    String::from_utf8_lossy(&files.map(Result::unwrap_or_default).concat()).into_owned()
}

/// Takes an installation from secrets in clear to a first key, a second, and the loss of that.
async fn life_of_a_key(database: &str) {
    // Nothing listens on the mail server's port, so the invitation stays queued.
    let mail = format!(
        "[mail]\nfrom = 'p@example.org'\nhost = '127.0.0.1'\nport = {}\ntls = 'none'",
        crate::support::free_port()
    );
    let configuration = |key: &str| format!("database = '{database}'\n{key}\n{HOSTS}\n{mail}");
    let mut service = Service::start(&configuration("")).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    let chat = json!({"kind": "slack", "url": "https://chat.example.org/hush-path"});
    service.call("POST", "/channels", chat).await;
    let source = json!({"name": "feed", "kind": "http", "preset": "atom", "type": "News",
        "url": format!("http://me:hush-password@127.0.0.1:{}/feed", crate::support::free_port()), "every": "1h"});
    service.call("POST", "/sources", source).await;
    (service.call("POST", "/users", json!({"email": "new@example.org"}))).await;
    service.kill();
    let secrets = ["hush-path", "hush-password", "whsec_", "/password/pb_"];
    let in_clear = |service: &Service| secrets.map(|secret| stored_bytes(service).contains(secret));
    assert_eq!(in_clear(&service), [database.starts_with("sqlite"); 4]);

    service.configure(&configuration(KEY_FILE));
    assert!(refusal(&service, &["serve"]).contains("secret_key_file: can't read"));
    let checked = refusal(&service, &["check"]);
    assert!(
        checked.contains("key: No such file or directory\n"),
        "{checked}"
    );
    std::fs::write(service.path("key"), FIRST_KEY).unwrap();
    service.launch().await;
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    std::fs::rename(service.path("key"), service.path("old")).unwrap();
    assert!(refusal(&service, &["key", "rotate", "old"]).contains("stop"));
    service.terminate().await;
    assert_eq!(in_clear(&service), [false; 4]);

    service.printed_by(&["key", "rotate", "old"]);
    assert!(refusal(&service, &["key", "forget-secrets"]).contains("the right one"));
    service.launch().await;
    service.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched a", "matched b"]).await;
    service.terminate().await;

    std::fs::rename(service.path("old"), service.path("key")).unwrap();
    for key in ["", KEY_FILE] {
        service.configure(&configuration(key));
        for command in ["serve", "check"] {
            assert!(refusal(&service, &[command]).contains("secrets are encrypted"));
        }
    }
    assert!(refusal(&service, &["serve"]).contains("pathbell key rotate"));
    assert!((service.printed_by(&["key", "forget-secrets"])).contains("2 channels"));
    service.launch().await;
    let states = service.list("/channels").await.into_iter();
    let states = Vec::from_iter(states.map(|channel| channel["state"].clone()));
    assert_eq!(states, ["active", "disabled", "disabled"]);
    let incidents = service.list("/incidents").await;
    assert_eq!(
        incidents
            .iter()
            .filter(|one| one["type"] != "Source")
            .count(),
        2
    );
    let source = service.call("GET", "/sources/feed", Value::Null).await;
    assert_eq!(source["settings"]["every"], "1h");
    assert_ne!(source["status"], "stopped");
}

#[tokio::test]
async fn a_key_can_be_set_rotated_and_lost_on_sqlite() {
    life_of_a_key("sqlite:pathbell.db").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_key_can_be_set_rotated_and_lost_on_postgres() {
    life_of_a_key(&postgres_database().await).await;
}

#[tokio::test]
async fn init_makes_a_private_key_and_a_backup_says_to_keep_it() {
    let mut service = Service::new("secret_key_file = 'pathbell.key'");
    service.printed_by(&["init", "--config", "new.toml"]);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let permissions = service
            .path("pathbell.key")
            .metadata()
            .unwrap()
            .permissions();
        assert_eq!(permissions.mode() & 0o777, 0o600);
    }
    service.token = service.add_user("ada@example.org", false);
    service.launch().await;
    service.subscribe(json!({"xpath": BUSY})).await;
    let said = service.run(&["backup", "copy.db"]).stderr;
    assert!(String::from_utf8(said).unwrap().contains("pathbell.key"));
    service.kill();
    assert!(!stored_bytes(&service).contains("whsec_"));
    service.configure("secret_key_file = 'pathbell.key'\ndatabase = 'sqlite:copy.db'");
    service.launch().await;
    assert_eq!(service.list("/channels").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn encrypted_secrets_move_to_postgres() {
    let mut service = Service::new(&format!("{KEY_FILE}\n{HOSTS}"));
    std::fs::write(service.path("key"), FIRST_KEY).unwrap();
    service.token = service.add_user("ada@example.org", true);
    service.launch().await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.terminate().await;
    let url = postgres_database().await;
    assert!((service.printed_by(&["migrate", "--to", &url])).contains("Keep the key"));
    service.configure(&format!("database = '{url}'\n{KEY_FILE}\n{HOSTS}"));
    service.launch().await;
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
}

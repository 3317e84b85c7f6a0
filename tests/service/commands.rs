//! `init`, `serve`, `check`, `user`, `token`, `backup` and `completions`.

use serde_json::json;

use crate::support::*;

fn failure(service: &Service, arguments: &[&str]) -> String {
    let output = service.run(arguments);
    assert_eq!(output.status.code(), Some(2), "{arguments:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn init_writes_a_configuration_whose_every_setting_works_and_overwrites_nothing() {
    let service = Service::new("");
    let read = |name| std::fs::read_to_string(service.path(name)).unwrap();
    let own = read("pathbell.toml");
    assert!(failure(&service, &["init"]).contains("pathbell.toml exists already"));
    assert_eq!(read("pathbell.toml"), own);

    let message = service.printed_by(&["init", "--config", "new.toml"]);
    assert!(
        message.contains("pathbell check --config new.toml"),
        "{message}"
    );
    service.printed_by(&["check", "--config", "new.toml"]);
    let written = read("new.toml");
    let lines = written.lines().filter(|line| !line.starts_with("# "));
    let settings: Vec<&str> = lines.map(|line| line.trim_start_matches('#')).collect();
    assert!(settings.contains(&"[[source]]"));
    assert_eq!(crate::docs::try_configuration(&settings.join("\n")), Ok(()));
}

#[test]
fn the_version_and_shell_completions_are_printed() {
    let service = Service::new("");
    let version = concat!("pathbell ", env!("CARGO_PKG_VERSION"));
    assert_eq!(service.printed_by(&["--version"]), version);
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = service.printed_by(&["completions", shell]);
        assert!(script.contains("migrate") && script.contains("threads"));
    }
}

#[tokio::test]
async fn check_tries_each_source_and_stores_nothing() {
    let source = "[[source]]\nname = 'sites'\nkind = 'sql'\ntype = 'Site'\nurl = 'sqlite:grid.db'\nview = 'site'\nkey = 'name'";
    let service = Service::new(source);
    sqlite(&service.path("grid.db"), "CREATE TABLE other (name)").await;
    let message = failure(&service, &["check"]);
    assert!(
        message.contains("source sites") && message.contains("no such table"),
        "{message}"
    );
    sqlite(
        &service.path("grid.db"),
        "CREATE TABLE site AS SELECT 'bari' AS name",
    )
    .await;
    assert!(service.printed_by(&["check"]).contains("\"bari\""));
    assert!(!service.path("pathbell.db").exists());
}

#[test]
fn mistakes_on_the_command_line_and_in_the_file_are_named() {
    let service = Service::new("");
    service.add_user("User@Example.org", false);
    assert!(
        failure(&service, &["user", "add", "user@example.org"]).contains("has an account already")
    );
    assert!(failure(&service, &["user", "add", "user"]).contains("not an email address"));
    assert!(failure(&service, &["token", "add", "nobody@example.org"]).contains("no user"));
    assert!(failure(&service, &["serve", "--config", "missing.toml"]).contains("missing.toml"));
    service.configure("databse = 'sqlite:x.db'");
    assert!(
        failure(&service, &["serve"])
            .contains("line 2, column 1: databse: unknown key `databse`; did you mean `database`?")
    );
}

#[tokio::test]
async fn a_second_service_on_one_file_is_refused_and_the_first_stops_cleanly() {
    let mut first = Service::start("").await;
    let second = Service::new(&format!(
        "database = 'sqlite:{}'",
        first.path("pathbell.db").display()
    ));
    assert!(failure(&second, &["serve"]).contains("another Pathbell is serving it"));
    assert!(first.terminate().await.success());
    assert!(
        !first.path("pathbell.db-wal").exists(),
        "the database was closed"
    );
}

#[tokio::test]
async fn a_backup_made_while_running_restores_and_reuses_no_id() {
    let mut service = Service::start(HOSTS).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("a", 9)])).await;
    service.printed_by(&["backup", "copy.db"]);
    assert!(failure(&service, &["backup", "copy.db"]).contains("exists already"));
    service.push(hosts([("b", 9), ("c", 9)])).await;
    receiver
        .expect(&["matched a", "matched b", "matched c"])
        .await;
    service.terminate().await;

    std::fs::rename(service.path("copy.db"), service.path("pathbell.db")).unwrap();
    service.launch().await;
    assert_eq!(service.get("/api/v1/events/Host/b").await.status, 404);
    service.push(hosts([("a", 1), ("d", 9)])).await;
    receiver
        .expect(&[
            "matched a",
            "matched b",
            "matched c",
            "restored a",
            "matched d",
        ])
        .await;
}

#[tokio::test]
async fn unbinding_a_prefix_pauses_its_subscription_and_notifies_the_owner() {
    let mut service = Service::start("[namespaces]\np = 'urn:p'").await;
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "prefixed", "xpath": "//p:a"}),
        )
        .await;
    service.kill();
    service.configure(HOSTS);
    service.launch().await;
    let (subject, text) = until("a mail arrives", async || service.mails(ADMIN).pop()).await;
    assert!(
        subject.contains("paused") && text.contains("prefixed"),
        "{subject} {text}"
    );
}

#[tokio::test]
async fn commands_on_the_database_need_no_secrets_of_mail_or_sources() {
    let service = Service::new(&format!(
        "{HOSTS}namespace = '${{UNSET_A}}'\n[mail]\npassword = '${{UNSET_B}}'"
    ));
    service.printed_by(&["user", "add", ADMIN]);
    service.printed_by(&["token", "add", ADMIN]);
    service.printed_by(&["backup", "copy.db"]);
    assert!(service.path("copy.db").exists());
    assert!(failure(&service, &["check"]).contains("no variable UNSET_"));
}

#[tokio::test]
async fn a_backup_changes_no_table_of_the_original() {
    let service = Service::new("");
    let original = service.path("pathbell.db");
    crate::support::sqlite(&original, "CREATE TABLE installation (is_backup)").await;
    let before = std::fs::read(&original).unwrap();
    service.printed_by(&["backup", "copy.db"]);
    assert!(std::fs::read(&original).unwrap() == before);
}

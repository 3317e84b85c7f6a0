use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};

use super::{DATA_FOLDER, Feed, grid_service, machines, wait_for_status, write};
use crate::gui::browser::Browser;
use crate::support::{HOSTS, Postgres, Service};

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_admin_adds_a_sql_source() {
    let service = grid_service("").await;
    let browser = Browser::start(&service).await;
    browser.join(&service, "root@example.org", true).await;
    browser.press("Sources").await;
    browser.wait_for("No sources yet").await;
    browser.screenshot("sources-empty").await;
    browser.press("Add a source").await;
    browser.wait_for("Connect to list them").await;
    browser.screenshot("source-new").await;
    browser.fill("#url", "sqlite:grid.db").await;
    browser.press("Connect").await;
    browser.wait_for("is not below one of").await;
    browser.fill("#url", "sqlite:data/grid.db").await;
    browser.press("Connect").await;
    browser.choose("#view", "machine_status").await;
    browser.wait_for("3 events").await;
    browser.press("Save").await;
    browser.wait_for("Name: is needed").await;
    browser.fill("[name=name]", "machines").await;
    browser.fill("#type", "Machine").await;
    browser.press("Nested rows").await;
    browser.press("Add a nested query").await;
    browser.fill("[name='nest.name']", "Disks/Disk").await;
    browser
        .fill(
            "[name='nest.value']",
            r#"SELECT hostname AS parent, mount AS "@Mount" FROM disk"#,
        )
        .await;
    browser.press("@Hostname").await;
    browser.wait_for(r#"<Disk Mount="/scratch"/>"#).await;
    browser.screenshot("source-preview").await;
    browser.press("Save").await;
    browser.wait_for("The source is saved").await;
    browser.press("Poll now").await;
    browser.wait_for("Polled just now").await;
    browser.screenshot("source-sql").await;
    let event = service.get("/api/v1/events/Machine/ce01").await.text;
    assert!(event.contains("<Load>0.4</Load><Disks>"), "{event}");

    browser.press("Edit").await;
    browser.press("Remove").await;
    crate::support::until("the nest is removed", async || {
        (!browser.text().await.contains("Remove")).then_some(())
    })
    .await;
    browser.press("Save").await;
    browser.wait_for("The source is saved").await;
    assert_eq!(
        wait_for_status(&service, "machines", "ok").await["settings"],
        machines("machines", "sqlite:data/grid.db")
    );
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn a_restored_draft_keeps_its_table() {
    let service = grid_service("").await;
    let browser = Browser::start(&service).await;
    browser.join(&service, "root@example.org", true).await;
    browser.open("/admin/sources/-/new").await;
    browser.fill("#url", "sqlite:data/grid.db").await;
    browser.press("Connect").await;
    browser.choose("#view", "machine_status").await;
    browser.press("@Hostname").await;
    browser.wait_for_value("#key", "@Hostname").await;
    browser.fill("[name=name]", "machines").await;
    browser.fill("#type", "Machine").await;
    for _ in 0..2 {
        browser.client.refresh().await.unwrap();
        browser.wait_for_value("#view", "machine_status").await;
        browser.wait_for(r#"Type="Machine" Key="ce01""#).await;
    }
    browser.screenshot("source-draft").await;
    browser.press("Save").await;
    browser.wait_for("The source is saved").await;
    assert_eq!(
        wait_for_status(&service, "machines", "ok").await["settings"],
        machines("machines", "sqlite:data/grid.db")
    );
}

#[tokio::test]
#[ignore = "needs chromium and chromedriver"]
async fn an_admin_sees_what_is_wrong_with_each_source() {
    let mut service: Service = grid_service("").await;
    let feed = Feed::start().await;
    write(
        &service,
        "data/hosts.xml",
        "<hosts><Host name='a' at='noon'/><Host name='b'/><Host/></hosts>",
    );
    for table in [
        machines("hosts", "sqlite:data/grid.db"),
        machines("machines", "sqlite:data/grid.db"),
        machines("archive", "sqlite:data/archive.db"),
        json!({"name": "spool", "kind": "file", "type": "Host", "url": "data/*.xml", "split": "//Host", "key": "@name", "time": "@at"}),
        json!({"name": "cluster", "kind": "http", "type": "Host", "url": format!("http://monitor:hush@{}/hosts.xml", feed.address), "headers": {"X-Key": "hush"}, "split": "//Host", "key": "@name"}),
    ] {
        service.call("POST", "/sources", table).await;
    }
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "s", "xpath": "//Host[@load > @limit]"}),
        )
        .await;
    service.kill();
    service.configure(&format!("{DATA_FOLDER}{HOSTS}"));
    service.launch().await;
    let browser = Browser::start(&service).await;
    browser.join(&service, "root@example.org", true).await;
    for (path, text, name) in [
        ("", "has taken its name", "sources-full"),
        (
            "/spool",
            "spool is preferred for 2, cluster for 0",
            "source-overlap",
        ),
        ("/archive", "Failing:", "source-failing"),
        ("/hosts/edit", "Stopped:", "source-stopped"),
        ("/-/new?kind=push", "Sample", "source-new-push"),
        ("/-/new?kind=file", "Path or glob", "source-new-file"),
        ("/-/new?kind=tcp", "closes the connection", "source-new-tcp"),
    ] {
        browser.open(&format!("/admin/sources{path}")).await;
        browser.wait_for(text).await;
        browser.screenshot(name).await;
    }
    browser.open("/admin/sources/cluster/edit").await;
    browser.press("More settings").await;
    browser.click("#try").await;
    browser.wait_for("2 events").await;
    browser.screenshot("source-edit-http").await;
    browser.open("/admin/sources/hosts").await;
    browser.press("Make a token").await;
    browser.wait_for("it is not shown again").await;
    browser.screenshot("source-push").await;
}

#[tokio::test]
#[ignore = "needs chromium, chromedriver and PostgreSQL: run under scripts/with-servers"]
async fn an_admin_accepts_the_offer_to_follow_a_table() {
    let postgres = Postgres::start_with("-c wal_level=logical");
    let table = "CREATE TABLE machine AS SELECT 'ce01' AS name, 0.4 AS load";
    postgres.execute(table).await;
    let service = Service::start("").await;
    let browser = Browser::start(&service).await;
    browser.join(&service, "root@example.org", true).await;
    browser.open("/admin/sources/-/new").await;
    browser.fill("#url", &postgres.url()).await;
    browser.press("Connect").await;
    browser.choose("#view", "machine").await;
    browser.click("#use-key-1").await;
    browser.click("#use-follow").await;
    let statements = [
        "ALTER TABLE machine REPLICA IDENTITY FULL;",
        "CREATE PUBLICATION pathbell FOR TABLE machine;",
    ];
    for statement in statements {
        browser.wait_for(statement).await;
    }
    browser.fill("[name=name]", "machines").await;
    browser.fill("#type", "Machine").await;
    browser.screenshot("source-follow-preview").await;
    browser.press("Save").await;
    browser
        .wait_for("Polling, because following is broken")
        .await;
    browser.screenshot("source-follow-broken").await;

    postgres.execute(&statements.concat()).await;
    browser.wait_for("as a cross-check").await;
    let mut blocker = PgConnection::connect(&postgres.url()).await.unwrap();
    blocker.execute("BEGIN; LOCK machine").await.unwrap();
    service
        .call("POST", "/sources/machines/poll", Value::Null)
        .await;
    browser.wait_for("0 rows read").await;
    browser.screenshot("source-follow-polling").await;
}

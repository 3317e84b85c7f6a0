use serde_json::{Value, json};

use super::{Feed, GRID, grid_service, machines, make_grid, run_sql, wait_for_status, write};
use crate::support::{ADMIN, Service};

/// Asserts that a table can be neither previewed nor saved, and that the error has `cause`.
async fn refused(service: &Service, table: Value, cause: &str) {
    for path in ["/sources/-/preview", "/sources"] {
        let answer = service.attempt("POST", path, table.clone()).await;
        assert!(
            answer.status == 422 && answer.text.contains(cause),
            "{path} {table}: {}",
            answer.text
        );
    }
}

fn files(url: &str) -> Value {
    json!({"name": "files", "kind": "file", "type": "Host", "url": url, "key": "@n"})
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_outside_the_data_folders_is_read() {
    use std::os::unix::fs::symlink;

    let service = grid_service("").await;
    write(&service, "data-private/a.xml", "<h n='private'/>");
    write(&service, "data/in/a.xml", "<h n='public'/>");
    make_grid(&service, "data-private/grid.db").await;
    symlink(service.path("data-private"), service.path("data/link")).unwrap();
    let absolute = service.path("data-private/a.xml").display().to_string();
    for url in [
        &absolute,
        "data-private/missing.xml",
        "data/../data-private/a.xml",
        "data/link/a.xml",
        "data/*/a.xml",
        "data/**/a.xml",
        "dat*/a.xml",
        "data/i*/../../data-private/a.xml",
    ] {
        refused(&service, files(url), "data_folders").await;
    }
    for url in [
        "sqlite:data-private/grid.db",
        "sqlite:data/link/grid.db",
        "sqlite:data/%2E%2E/data-private/grid.db",
    ] {
        refused(&service, machines("m", url), "data_folders").await;
    }
    let address = Feed::start().await.address;
    let feed = json!({"name": "f", "kind": "http", "preset": "rss", "url": format!("https://{address}/"), "ca_file": absolute});
    refused(&service, feed, "data_folders").await;
    for key in ["credentials_file", "ca_file", "cert_file"] {
        let url = format!("nats://{address}");
        let source = json!({"name": "n", "kind": "nats", "preset": "rss", "url": url, "subjects": ["a"], key: absolute});
        refused(&service, source, "data_folders").await;
    }
    refused(
        &service,
        machines(
            "m",
            &format!("postgres://u@{address}/d?sslrootcert={absolute}"),
        ),
        "data_folders",
    )
    .await;

    service
        .call("POST", "/sources", files("data/in/*.xml"))
        .await;
    wait_for_status(&service, "files", "ok").await;
    symlink(&absolute, service.path("data/in/later.xml")).unwrap();
    service
        .call("POST", "/sources/files/poll", Value::Null)
        .await;
    wait_for_status(&service, "files", "failing").await;
    assert_eq!(service.get("/api/v1/events/Host/private").await.status, 404);
}

#[cfg(unix)]
#[tokio::test]
async fn the_services_own_files_are_denied_even_in_a_data_folder() {
    let service = Service::start("data_folders = ['.']").await;
    make_grid(&service, "grid.db").await;
    std::os::unix::fs::symlink(service.path("pathbell.db"), service.path("soft.db")).unwrap();
    std::fs::hard_link(service.path("pathbell.db"), service.path("hard.db")).unwrap();
    service.printed_by(&["backup", "copy.db"]);
    for name in [
        "pathbell.db",
        "./pathbell%2Edb?immutable=1",
        "soft.db",
        "hard.db",
        "copy.db",
    ] {
        refused(
            &service,
            machines("m", &format!("sqlite:{name}")),
            "Pathbell's own",
        )
        .await;
    }
    for url in ["pathbell.toml", "*.toml", "pathbell.db-wal"] {
        refused(&service, files(url), "Pathbell's own").await;
    }
    for (query, cause) in [
        ("ATTACH 'pathbell.db' AS own", "must be a SELECT"),
        ("/* SELECT */ PRAGMA cache_size = 1", "must be a SELECT"),
        (
            "SELECT 1; ATTACH 'pathbell.db' AS own",
            "more than one statement",
        ),
        (
            "SELECT $a(');ATTACH [pathbell.db] AS own --')",
            "holds a parameter",
        ),
    ] {
        let table = json!({"name": "m", "kind": "sql", "type": "T", "key": ".", "url": "sqlite:grid.db", "query": query});
        refused(&service, table, cause).await;
    }
    service
        .call("POST", "/sources", machines("m", "sqlite:grid.db"))
        .await;
    wait_for_status(&service, "m", "ok").await;
}

#[tokio::test]
async fn a_database_url_cannot_use_the_services_socket_or_certificate() {
    let mut service = Service::new("");
    service.token = service.add_user(ADMIN, true);
    let mut command = service.command(&["serve"]);
    command.env("PGSSLKEY", service.path("own.key"));
    service.launch_as(command).await;
    let (address, folder) = (
        Feed::start().await.address,
        service.path("").display().to_string(),
    );
    for (url, cause) in [
        (format!("postgres://{address}/d"), "must name a user"),
        (
            format!("postgres://u@{}/d", folder.replace('/', "%2F")),
            "not a socket",
        ),
        (
            format!("postgres://u@{address}/d?host={folder}"),
            "only the configuration",
        ),
        (
            format!("mysql://u@{address}/d?socket={folder}s"),
            "only the configuration",
        ),
        (format!("postgres://u@{address}/d"), "PGSSLKEY"),
    ] {
        refused(&service, machines("m", &url), cause).await;
    }
}

/// A new database on the server that a variable names.
async fn create_database(variable: &str) -> url::Url {
    let server = std::env::var(variable).unwrap();
    let name = format!("test_{}", fastrand::u64(..));
    run_sql(&server, &format!("CREATE DATABASE {name}")).await;
    url::Url::parse(&server).unwrap().join(&name).unwrap()
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn on_postgres_a_source_cannot_use_the_services_database_or_password() {
    let own = create_database("PATHBELL_TEST_POSTGRES").await;
    let grid = create_database("PATHBELL_TEST_POSTGRES").await;
    run_sql(
        grid.as_str(),
        &format!("{GRID}; CREATE SCHEMA s; CREATE TABLE s.t (a int)"),
    )
    .await;
    let password = own.password().unwrap();
    let mut service = Service::new(&format!("database = '{own}'"));
    service.token = service.add_user(ADMIN, true);
    write(&service, "pgpass", &format!("*:*:*:*:{password}\n"));
    #[cfg(unix)]
    std::fs::set_permissions(
        service.path("pgpass"),
        std::os::unix::fs::PermissionsExt::from_mode(0o600),
    )
    .unwrap();
    let mut command = service.command(&["serve"]);
    command
        .env("PGPASSWORD", password)
        .env("PGPASSFILE", service.path("pgpass"));
    service.launch_as(command).await;

    let respelt = own
        .as_str()
        .replace("postgres://", "postgresql://")
        .replace("test_", "%74est_");
    for url in [
        own.to_string(),
        format!("{respelt}?options=-csearch_path%3Dnone"),
    ] {
        refused(&service, machines("m", &url), "Pathbell's own").await;
    }
    let bare = grid.as_str().replace(&format!(":{password}@"), "@");
    let answer = service
        .attempt("POST", "/sources/-/tables", json!({"url": bare}))
        .await;
    assert!(
        answer.text.contains("empty password returned by client"),
        "{}",
        answer.text
    );

    for name in ["first", "second"] {
        service
            .call("POST", "/sources", machines(name, grid.as_str()))
            .await;
        wait_for_status(&service, name, "ok").await;
    }
    let tables = service
        .call(
            "POST",
            "/sources/-/tables",
            json!({"name": "first", "url": bare}),
        )
        .await;
    assert_eq!(
        tables["items"][2],
        json!({"name": "machine_status", "is_view": true})
    );
    assert_eq!(tables["items"][3]["name"], "s.t");
    assert_eq!(
        wait_for_status(&service, "second", "ok").await["overlap"][0]["led_by_other"],
        3
    );
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "s", "xpath": "//*[@a > @b]"}),
        )
        .await;
    crate::support::until("the subscription is counted", async || {
        let figures = service.call("GET", "/filter", Value::Null).await;
        (figures["unindexed_by_user"][0]["subscriptions"] == 1).then_some(())
    })
    .await;
    service.call("DELETE", "/sources/first", Value::Null).await;
    assert!(!service.get("/api/v1/sources").await.text.contains(password));
}

#[tokio::test]
#[ignore = "needs MariaDB: run under scripts/with-servers"]
async fn mariadb_lists_its_tables_and_is_polled() {
    let url = create_database("PATHBELL_TEST_MYSQL").await.to_string();
    run_sql(&url, "CREATE TABLE m (h TEXT); INSERT INTO m VALUES ('a'); CREATE VIEW machine_status AS SELECT h AS `@Hostname` FROM m").await;
    let service = Service::start("").await;
    let tables = service
        .call("POST", "/sources/-/tables", json!({"url": url}))
        .await;
    assert_eq!(
        tables["items"],
        json!([{"name": "m", "is_view": false}, {"name": "machine_status", "is_view": true}])
    );
    service.call("POST", "/sources", machines("m", &url)).await;
    assert_eq!(wait_for_status(&service, "m", "ok").await["things"], 1);
}

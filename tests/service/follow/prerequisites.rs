//! What `pathbell check`, the preview and a source's page say that a database lacks.

use super::*;

/// The statements that `pathbell check` asks for.
fn statements(service: &Service) -> Vec<String> {
    let output = service.run(&["check"]);
    let errors = String::from_utf8(output.stderr).unwrap();
    let lines = errors.lines().filter_map(|line| line.split_once("Run: "));
    let statements = Vec::from_iter(lines.map(|(_, statement)| statement.to_owned()));
    assert_eq!(output.status.success(), statements.is_empty(), "{errors}");
    statements
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn the_source_polls_until_the_statements_that_check_names_have_been_run() {
    let postgres = Postgres::start();
    postgres
        .execute(&format!(
            "{TABLES}; DROP PUBLICATION alerts; ALTER TABLE process REPLICA IDENTITY DEFAULT;
             CREATE ROLE \"Reader\" LOGIN; GRANT SELECT ON status, process TO \"Reader\""
        ))
        .await;
    let url = postgres.url().replace("test@", "Reader@");
    let service = Service::start(&source(&url, &format!("every = '200ms'\n{MACHINES}"))).await;
    let needed = [
        "ALTER SYSTEM SET wal_level = logical;",
        "ALTER ROLE \"Reader\" REPLICATION;",
        "ALTER TABLE process REPLICA IDENTITY FULL;",
        "CREATE PUBLICATION alerts FOR TABLE machine, process;",
    ];
    assert_eq!(statements(&service), needed);
    let remark = wait_for_follow(&service, "broken").await["remarks"][0].take();
    let remark = remark.as_str().unwrap();
    assert!(needed.iter().all(|sql| remark.contains(sql)), "{remark}");
    let (receiver, _) = service.subscribe(json!({"xpath": ALARM})).await;
    let steps: &[(&str, &[&str])] = &[(
        "UPDATE machine SET load = 9 WHERE name = 'a'",
        &["matched a"],
    )];
    expect_each(&postgres, &receiver, steps).await;

    for statement in needed {
        postgres.execute(statement).await;
    }
    postgres.crash();
    postgres.launch();
    assert!(statements(&service).is_empty());
    assert_eq!(
        wait_for_follow(&service, "following").await["remarks"],
        json!(["follow: the query also reads site, whose changes wait for the next poll"])
    );

    // No connection breaks when a table leaves the publication.
    let change = "ALTER PUBLICATION alerts DROP TABLE process; ALTER PUBLICATION alerts SET (publish = 'insert, update')";
    postgres.execute(change).await;
    assert_eq!(
        statements(&service),
        [
            "ALTER PUBLICATION alerts ADD TABLE process;",
            "ALTER PUBLICATION alerts SET (publish = 'insert, update, delete, truncate');"
        ]
    );
    wait_for_follow(&service, "broken").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn the_preview_offers_follow_for_a_table_and_names_a_wrong_setting() {
    let (postgres, service) = (logical_server(TABLES).await, Service::start("").await);
    let preview = async |view: &str, follow: Value| {
        let table = json!({"kind": "sql", "url": postgres.url(), "view": view, "key": "name", "follow": follow});
        service.call("POST", "/sources/-/preview", table).await
    };
    assert_eq!(
        preview("status", Value::Null).await["follow_offer"],
        Value::Null
    );
    let offer = preview("machine", Value::Null).await["follow_offer"].take();
    assert_eq!(
        offer,
        json!({"publication": "alerts", "column": "name", "tables": {"machine": "name"}})
    );
    assert_eq!(
        preview("machine", offer).await["follow_findings"],
        json!([])
    );

    let tables = json!({"Machine": "name", "process": "name", "status": "name"});
    let wrong = json!({"publication": "alerts", "column": "host", "tables": tables});
    let findings = preview("machine", wrong).await["follow_findings"].take();
    let findings = findings.as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(findings.map(|finding| &finding["problem"])),
        [
            "follow.column: the query has no column \"host\", only name, site, load",
            "follow.tables: Machine does not exist; write its name in its exact case",
            "follow.tables: process has no column \"name\"",
            "follow.tables: status is not a table; for a view, list the tables that it reads",
        ]
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_change_is_told_at_once_even_if_a_view_transforms_the_followed_column() {
    let view = "CREATE VIEW loud AS SELECT upper(name) AS name, load FROM machine";
    let postgres = logical_server(&format!("{TABLES}; {view}")).await;
    let keys = "view = 'loud'\nkey = 'name'
        follow = { publication = 'alerts', column = 'name', tables = { machine = 'name' } }";
    let (service, receiver) = following(&postgres, keys).await;
    let steps: &[(&str, &[&str])] = &[
        (
            "UPDATE machine SET load = 9 WHERE name = 'a'",
            &["matched A"],
        ),
        ("INSERT INTO machine VALUES ('c', 1, 9)", &["matched C"]),
        ("DELETE FROM machine WHERE name = 'a'", &["gone A"]),
    ];
    expect_each(&postgres, &receiver, steps).await;
    let remarks = wait_for_follow(&service, "following").await["remarks"].to_string();
    assert!(
        remarks.contains("name is computed as upper(name)"),
        "{remarks}"
    );
}

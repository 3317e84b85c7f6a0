//! Sources that follow PostgreSQL's logical replication.

mod faults;
mod prerequisites;
mod random;

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::support::*;

const TABLES: &str = "
    CREATE TABLE site (id int PRIMARY KEY, title text);
    CREATE TABLE machine (name text PRIMARY KEY, site int, load int);
    CREATE TABLE process (id serial PRIMARY KEY, host text, state text);
    ALTER TABLE process REPLICA IDENTITY FULL;
    CREATE VIEW status AS SELECT name, title, load FROM machine LEFT JOIN site ON site.id = site;
    INSERT INTO site VALUES (1, 'bari');
    INSERT INTO machine VALUES ('a', 1, 1), ('b', 1, 1);
    CREATE PUBLICATION alerts FOR TABLE site, machine, process";

const MACHINES: &str = "
    view = 'status'
    key = 'name'
    follow = { publication = 'alerts', column = 'name', tables = { machine = 'name', process = 'host' } }
    nest = [{ path = 'Process', query = 'SELECT host AS parent, state FROM process ORDER BY id' }]";

const ALARM: &str =
    "/Event[count(Machine[load > 5 or Process/state = 'dead' or title = 'closed']) > 0]";

async fn logical_server(sql: &str) -> Postgres {
    let postgres = Postgres::start_with("-c wal_level=logical -c fsync=off");
    postgres.execute(sql).await;
    postgres
}

fn source(url: &str, keys: &str) -> String {
    format!(
        "[[source]]\nname = 'machines'\nkind = 'sql'\ntype = 'Machine'\nurl = '{url}'\n{keys}\n"
    )
}

/// A service whose source follows, and a subscription to [`ALARM`].
async fn following(postgres: &Postgres, keys: &str) -> (Service, Receiver) {
    let service = Service::start(&source(&postgres.url(), keys)).await;
    wait_for_follow(&service, "following").await;
    let (receiver, _) = service.subscribe(json!({"xpath": ALARM})).await;
    (service, receiver)
}

/// Waits until the source has this status of `follow`, has had a poll, and is not polling.
async fn wait_for_follow(service: &Service, status: &str) -> Value {
    until(&format!("follow is {status}"), async || {
        let source = service.get("/api/v1/sources/machines").await.json();
        let is_idle = source["status"] == "ok" && source["progress"].is_null();
        (source["follow"]["status"] == status && is_idle).then_some(source)
    })
    .await
}

async fn full_polls(service: &Service) -> u64 {
    service.metric("pathbell_poll_seconds_count").await
}

/// Runs each statement, and waits for just its notices.
async fn expect_each(postgres: &Postgres, receiver: &Receiver, steps: &[(&str, &[&str])]) {
    for (sql, wanted) in steps {
        let before = receiver.notices().len();
        postgres.execute(sql).await;
        let mut received = until(sql, async || {
            let all = receiver.summaries();
            (all.len() >= before + wanted.len()).then(|| all[before..].to_vec())
        })
        .await;
        received.sort();
        assert_eq!(received, *wanted, "{sql}");
    }
}

/// Waits until no poll is owed for the connection's start, and returns the number of polls. Such a
/// poll might find one change, but can't find several in a row.
async fn settled(service: &Service, postgres: &Postgres) -> u64 {
    until("changes are read without a poll", async || {
        let (polls, mark) = (full_polls(service).await, fastrand::u32(1..1 << 30));
        for load in [-i64::from(mark), 0] {
            let upsert = format!("INSERT INTO machine (name, load) VALUES ('mark', {load}) ON CONFLICT (name) DO UPDATE SET load = {load}");
            postgres.execute(&upsert).await;
            until("the mark is read", async || {
                let event = service.get("/api/v1/events/Machine/mark").await.text;
                event.contains(&format!("<load>{load}</load>")).then_some(())
            })
            .await;
        }
        (full_polls(service).await == polls).then_some(polls)
    })
    .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn changes_of_a_view_and_its_nest_are_read_by_their_keys() {
    let postgres = logical_server(TABLES).await;
    let (service, receiver) = following(&postgres, MACHINES).await;
    let polls = settled(&service, &postgres).await;
    let by_key: &[(&str, &[&str])] = &[
        (
            "UPDATE machine SET load = 9 WHERE name = 'a'",
            &["matched a"],
        ),
        (
            "INSERT INTO process (host, state) VALUES ('b', 'dead'), (NULL, 'dead')",
            &["matched b"],
        ),
        (
            "UPDATE machine SET name = 'it''s' WHERE name = 'a'",
            &["gone a", "matched it's"],
        ),
        (
            "UPDATE process SET host = 'mark' WHERE host = 'b'",
            &["matched mark", "restored b"],
        ),
        (
            "DELETE FROM machine WHERE name <> 'b'",
            &["gone it's", "gone mark"],
        ),
    ];
    expect_each(&postgres, &receiver, by_key).await;
    assert_eq!(full_polls(&service).await, polls);

    let by_poll: &[(&str, &[&str])] = &[
        ("UPDATE site SET title = 'closed'", &["matched b"]),
        ("TRUNCATE machine", &["gone b"]),
        (
            "ALTER TABLE machine ADD rack int; INSERT INTO machine VALUES ('c', 1, 1)",
            &["matched c"],
        ),
        (
            "INSERT INTO process (host) SELECT n FROM generate_series(1, 60000) n; DELETE FROM machine",
            &["gone c"],
        ),
    ];
    expect_each(&postgres, &receiver, by_poll).await;
    assert!(full_polls(&service).await >= polls + 3);
    assert_eq!(
        wait_for_follow(&service, "following").await["remarks"],
        json!([])
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn the_followed_column_need_not_be_the_key() {
    let postgres = logical_server(
        "CREATE TABLE machine (at timestamptz PRIMARY KEY, name text, load int) PARTITION BY RANGE (at);
         CREATE TABLE early PARTITION OF machine FOR VALUES FROM (MINVALUE) TO (MAXVALUE);
         CREATE PUBLICATION \"All Tables\" FOR ALL TABLES",
    )
    .await;
    let keys = "view = 'machine'\nkey = 'name'\ntime = 'at'\ntime_zone = 'Asia/Tokyo'
        follow = { publication = 'All Tables', column = 'at', tables = { 'public.machine' = 'at' } }";
    let (_service, receiver) = following(&postgres, keys).await;
    let replace_often = "DO $$ BEGIN FOR n IN 1..300 LOOP
        DELETE FROM machine; INSERT INTO machine VALUES (timestamptz '2020-01-05' + n * interval '1s', 'a', 9); COMMIT;
        END LOOP; END $$";
    let steps: &[(&str, &[&str])] = &[
        (
            "INSERT INTO machine VALUES ('2020-01-05', 'a', 9)",
            &["matched a"],
        ),
        (replace_often, &[]),
        ("UPDATE machine SET name = 'b'", &["gone a", "matched b"]),
        (
            "UPDATE machine SET at = '2020-01-04', load = 1",
            &["restored b"],
        ),
        // The thing now has two rows, which no one value finds.
        (
            "INSERT INTO machine VALUES ('2020-01-06', 'b', 9)",
            &["matched b"],
        ),
        ("DELETE FROM machine WHERE load = 9", &["restored b"]),
    ];
    expect_each(&postgres, &receiver, steps).await;
    assert_eq!(receiver.notices().len(), 6);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_padded_key_or_parent_makes_nothing_gone_or_restored() {
    let postgres = logical_server(
        "CREATE TABLE machine (name char(8) PRIMARY KEY, load int);
         CREATE TABLE process (id serial PRIMARY KEY, host text, state text);
         ALTER TABLE process REPLICA IDENTITY FULL;
         CREATE VIEW status AS SELECT name::text AS name, load FROM machine;
         INSERT INTO machine VALUES ('a', 1), ('b', 1);
         CREATE PUBLICATION alerts FOR TABLE machine, process",
    )
    .await;
    let (service, receiver) = following(&postgres, MACHINES).await;
    let polls = settled(&service, &postgres).await;
    let steps: &[(&str, &[&str])] = &[
        (
            "INSERT INTO process (host, state) VALUES ('b ', 'dead')",
            &["matched b"],
        ),
        (
            "UPDATE machine SET load = CASE name WHEN 'a' THEN 9 ELSE 2 END",
            &["matched a"],
        ),
        ("DELETE FROM machine WHERE name = 'a'", &["gone a"]),
        ("DELETE FROM process", &["restored b"]),
    ];
    expect_each(&postgres, &receiver, steps).await;
    assert_eq!(full_polls(&service).await, polls);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_stream_tells_each_new_row_once_with_or_without_a_cursor() {
    for cursor in ["", "cursor = 'id'"] {
        let postgres = logical_server(
            "CREATE TABLE log (id serial, load int); INSERT INTO log (load) VALUES (9);
             CREATE PUBLICATION alerts FOR TABLE log WITH (publish = 'insert')",
        )
        .await;
        let keys = format!(
            "view = 'log'\nkey = 'id'\nmode = 'stream'\n{cursor}
             follow = {{ publication = 'alerts', column = 'id', tables = {{ log = 'id' }} }}"
        );
        let (_service, receiver) = following(&postgres, &keys).await;
        let steps: &[(&str, &[&str])] = &[
            ("INSERT INTO log (load) VALUES (9), (1)", &["matched 2"]),
            (
                "DELETE FROM log WHERE id = 2; INSERT INTO log VALUES (2, 9), (4, 9)",
                &["matched 4"],
            ),
        ];
        expect_each(&postgres, &receiver, steps).await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_source_without_changes_is_fresh_for_as_long_as_it_follows() {
    let postgres = logical_server(TABLES).await;
    let keys = format!("stale_after = '3s'\n{MACHINES}\n[qoi]\nwindow = '2s'\ndegree = 0.5");
    let (service, _) = following(&postgres, &keys).await;
    let expectations = json!([{"require": {"age": {"max": 2}}}]);
    let subscription = json!({"xpath": ALARM, "type": "Machine", "expectations": expectations});
    let (_, saved) = service.subscribe(subscription).await;
    let path = format!("/api/v1/subscriptions/{}", saved["id"].as_str().unwrap());
    let state = async || service.get(&path).await.json()["expectations"][0]["state"].take();
    pause(4000).await;
    wait_for_follow(&service, "following").await;
    until("it is satisfied", async || {
        (state().await == "satisfied").then_some(())
    })
    .await;

    postgres
        .execute(&format!("DROP PUBLICATION alerts; {CUT_REPLICATION}"))
        .await;
    until("it is not satisfied", async || {
        (state().await != "satisfied").then_some(())
    })
    .await;
}

const CUT_REPLICATION: &str = "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots";

async fn number(postgres: &Postgres, sql: &str) -> i64 {
    let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
    let query = sqlx::query_scalar(AssertSqlSafe(sql));
    query.fetch_one(&mut connection).await.unwrap()
}

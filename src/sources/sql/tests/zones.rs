//! The connection's time zone, and that of timestamps without one.

use serde_json::json;

use super::{Db, Dbms, on_each_dbms, payloads};
use crate::sources::Checkpoint;
use crate::sources::testing::{TestEnv, keys, poll};

on_each_dbms!(
    time_zone_is_that_of_timestamps_without_one,
    a_cursor_survives_a_change_of_zone,
    a_cursor_on_local_time_reads_the_repeated_hour,
);

const NEW_YORK: &str = "time_zone = 'America/New_York'\n";

fn local_type(db: &Db) -> &'static str {
    if db.dbms == Dbms::Postgres {
        "timestamp"
    } else {
        "DATETIME"
    }
}

async fn time_zone_is_that_of_timestamps_without_one(mut db: Db) {
    db.run(&format!(
        "CREATE TABLE t (a {0}, b {0}); INSERT INTO t VALUES ('2026-01-05 10:00:00', '2026-07-05 10:00:00')",
        local_type(&db)
    ))
    .await;
    for (zone, winter, summer) in [
        ("America/New_York", 15, 14),
        ("-02:00", 12, 12),
        ("UTC", 10, 10),
    ] {
        let view = db
            .view(
                "SELECT * FROM t",
                &format!("key = '1'\ntime_zone = '{zone}'"),
            )
            .await;
        let row =
            format!("<T><a>2026-01-05T{winter}:00:00Z</a><b>2026-07-05T{summer}:00:00Z</b></T>");
        assert_eq!(payloads(&view), [row], "{zone}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn postgres_answers_in_the_servers_zone() {
    let mut db = Db::new(Dbms::Postgres).await;
    let name = db.url.rsplit('/').next().unwrap().to_owned();
    db.run(&format!(
        "ALTER DATABASE {name} SET timezone = 'Asia/Tokyo'"
    ))
    .await;
    let query = "SELECT t, t::text AS local, timestamptz '9999-12-31 23:59:59Z' AS never
        FROM (SELECT timestamptz '2026-01-05 10:00Z' AS t) AS one";
    let row = |local: &str| {
        format!(
            "<T><t>2026-01-05T10:00:00Z</t><local>2026-01-05 {local}</local><never>9999-12-31T23:59:59Z</never></T>"
        )
    };
    assert_eq!(db.rows(query).await, row("19:00:00+09"));
    let view = db.view(query, "key = '1'\ntime_zone = '+02:00'").await;
    assert_eq!(payloads(&view), [row("12:00:00+02")]);

    for query in [
        "SELECT localtimestamp AS seen WHERE false",
        "SELECT ARRAY[localtimestamp] AS seen",
    ] {
        let error = db.failure(query, "key = '1'").await;
        assert!(
            error.contains("\"seen\"") && error.contains("set time_zone"),
            "{error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs MariaDB: run under scripts/with-servers"]
async fn mysql_honours_the_zone_in_its_url() {
    let mut db = Db::new(Dbms::MySql).await;
    db.run(
        "SET time_zone = '+00:00'; CREATE TABLE t (a TIMESTAMP(2) NULL);
         INSERT INTO t VALUES ('2026-01-05 10:00:00.25')",
    )
    .await;
    db.url += "?timezone=+08:00";
    assert_eq!(
        db.rows("SELECT a, HOUR(a) AS h, CAST(a AS DATETIME) AS d FROM t")
            .await,
        "<T><a>2026-01-05T10:00:00.25Z</a><h>18</h><d>2026-01-05T10:00:00Z</d></T>"
    );
}

#[test]
fn a_setting_that_cannot_be_honoured_is_refused() {
    for (url, keys, expected) in [
        (
            "sqlite:a.db",
            "time_zone = 'Europe/Bari'",
            "is not a time zone",
        ),
        (
            "mysql://u@localhost/d?timezone=x",
            "",
            "url: \"x\" is not a time zone",
        ),
        (
            "mysql://u@localhost/d?timezone=UTC",
            NEW_YORK,
            "differs from timezone=",
        ),
        ("mysql://u@localhost/d?charset=latin1", "", "utf8mb4"),
        ("mysql://u@localhost/d?collation=latin1_bin", "", "utf8mb4"),
    ] {
        let table = format!("kind = 'sql'\nurl = '{url}'\nview = 'v'\nkey = 'k'\n{keys}");
        let error = TestEnv::new().try_source(&table).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

async fn a_cursor_survives_a_change_of_zone(mut db: Db) {
    let instant = if db.dbms == Dbms::Postgres {
        "timestamptz"
    } else {
        "TIMESTAMP NULL"
    };
    db.run(&format!("CREATE TABLE log (id INTEGER, at {instant})"))
        .await;
    let insert = |id: u32| format!("INSERT INTO log VALUES ({id}, '2026-01-05 10:{id:02}:00')");
    let source = |db: &Db, zone: &str| {
        let keys = "mode = 'stream'\nkey = 'id'\ncursor = 'at'\ncursor_overlap = 2";
        db.source(
            "SELECT * FROM log",
            &format!("{keys}\ntime_zone = '{zone}'"),
        )
    };
    for id in 0..5 {
        db.run(&insert(id)).await;
    }
    let mut checkpoint = Checkpoint::default();
    poll(&source(&db, "UTC"), &mut checkpoint).await.unwrap();
    // All that a release stored which always read in UTC.
    let mut stored = json!(checkpoint);
    let position = stored["cursor"].as_object_mut().unwrap();
    position.retain(|key, _| key == "floor" || key == "seen");
    checkpoint = serde_json::from_value(stored).unwrap();

    for (id, zone) in (5..).zip(["America/New_York", "America/New_York", "+09:00", "UTC"]) {
        db.run(&insert(id)).await;
        let view = poll(&source(&db, zone), &mut checkpoint).await.unwrap();
        assert_eq!(keys(&view), [id.to_string()], "{zone}");
        assert!(view.warnings.is_empty(), "{view:?}");
        assert_eq!(poll(&source(&db, zone), &mut checkpoint).await, None);
    }
}

async fn a_cursor_on_local_time_reads_the_repeated_hour(mut db: Db) {
    db.run(&format!(
        "CREATE TABLE log (id INTEGER, at {})",
        local_type(&db)
    ))
    .await;
    let settings =
        format!("{NEW_YORK}mode = 'stream'\nkey = 'id'\ncursor = 'at'\ncursor_overlap = 2");
    let (source, checkpoint) = (
        &db.source("SELECT * FROM log", &settings),
        &mut Checkpoint::default(),
    );
    poll(source, checkpoint).await.unwrap();
    let times = [
        "01:10", "01:20", "01:40", "01:50", "01:59", "01:00", "01:20", "02:00",
    ];
    for (id, time) in times.iter().enumerate() {
        db.run(&format!(
            "INSERT INTO log VALUES ({id}, '2026-11-01 {time}:00')"
        ))
        .await;
        let view = poll(source, checkpoint).await.unwrap();
        assert_eq!(keys(&view), [id.to_string()]);
    }
}

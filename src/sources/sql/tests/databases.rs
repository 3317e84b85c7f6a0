//! Behaviour that differs between the databases, mostly their column types.

use sqlx::{AnyConnection, Connection, Executor};

use super::{Db, Dbms, payloads};
use crate::sources::testing::{TestEnv, keys};

/// Stores each value in a column of its type, and checks the content of the row's element.
async fn check_types(db: &mut Db, cases: &[(&str, &str, &str)]) {
    let columns: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(index, case)| format!("c{index} {}", case.0))
        .collect();
    let values: Vec<_> = cases.iter().map(|case| case.1).collect();
    db.run(&format!(
        "CREATE TABLE t ({}); INSERT INTO t VALUES ({})",
        columns.join(", "),
        values.join(", ")
    ))
    .await;
    let view = db.view("SELECT * FROM t", "key = '1'").await;
    let document = crate::xml::read::parse(payloads(&view)[0], &Default::default()).unwrap();
    for (index, (sql_type, value, expected)) in cases.iter().enumerate() {
        let elements = document
            .descendants()
            .filter(|node| node.tag_name().name() == format!("c{index}"));
        let texts: Vec<_> = elements
            .map(|element| format!("[{}]", element.text().unwrap_or_default()))
            .collect();
        assert_eq!(texts.concat(), *expected, "{value} as {sql_type}");
    }
}

#[tokio::test]
async fn sqlite_types() {
    let cases = [
        ("INTEGER", "-9223372036854775808", "[-9223372036854775808]"),
        ("REAL", "0.87", "[0.87]"),
        ("REAL", "1e-7", "[0.0000001]"),
        ("REAL", "1e21", "[1000000000000000000000]"),
        ("REAL", "9e999", "[Infinity]"),
        ("DECIMAL(5, 2)", "1.5", "[1.5]"),
        ("BOOLEAN", "TRUE", "[1]"),
        (
            "DATETIME",
            "'2026-01-05 10:00:00'",
            "[2026-01-05T10:00:00Z]",
        ),
        (
            "TIMESTAMP",
            "'2026-01-05 11:00:00.25+01:00'",
            "[2026-01-05T10:00:00.25Z]",
        ),
        ("DATETIME", "1767607200", "[1767607200]"),
        ("DATETIME", "'soon'", "[soon]"),
        ("DATE", "'2026-01-05'", "[2026-01-05]"),
        ("BLOB", "x'00ff10'", "[AP8Q]"),
        ("INTEGER", "'many'", "[many]"),
        ("TEXT", "CAST(x'61ff0062' AS TEXT)", "[a\u{FFFD}\u{FFFD}b]"),
        ("TEXT", "'a' || char(13, 10)", "[a\r\n]"),
        ("TEXT", "NULL", ""),
    ];
    check_types(&mut Db::new(Dbms::Sqlite).await, &cases).await;
}

#[tokio::test]
async fn a_sqlite_file_is_found_from_the_configurations_folder_and_never_created() {
    let db = Db::new(Dbms::Sqlite).await;
    let table = |url: &str| {
        format!(
            "kind = 'sql'\nurl = '{url}'\nkey = '.'\nquery = \"SELECT ';' AS [a;]; -- done; really\""
        )
    };
    assert_eq!(keys(&db.env.view(&table("sqlite:test.db")).await), [";"]);
    let env = TestEnv::new();
    let error = env.failure(&table("sqlite:absent.db?mode=rwc")).await;
    assert!(
        error.ends_with("absent.db: unable to open database file"),
        "{error}"
    );
    assert!(!env.path("absent.db").exists());
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn postgres_types() {
    let mut db = Db::new(Dbms::Postgres).await;
    db.run(
        "CREATE TYPE mood AS ENUM ('up', 'down'); CREATE DOMAIN flag AS boolean;
         CREATE TYPE pair AS (a int, b text); CREATE EXTENSION hstore",
    )
    .await;
    let cases = [
        ("smallint", "-3", "[-3]"),
        ("bigint", "9223372036854775807", "[9223372036854775807]"),
        (
            "numeric",
            "123456789012345678901234567890.50",
            "[123456789012345678901234567890.50]",
        ),
        ("numeric", "'NaN'", "[NaN]"),
        ("real", "0.1", "[0.1]"),
        ("double precision", "1e-7", "[0.0000001]"),
        ("double precision", "'-Infinity'", "[-Infinity]"),
        ("money", "-1234.5", "[-1234.50]"),
        ("boolean", "true", "[true]"),
        ("flag", "false", "[false]"),
        (
            "timestamptz",
            "'2026-01-05 11:00:00.25+01'",
            "[2026-01-05T10:00:00.25Z]",
        ),
        (
            "timestamptz",
            "'9999-12-31 23:59:59Z'",
            "[9999-12-31T23:59:59Z]",
        ),
        (
            "timestamp",
            "'2026-01-05 10:00:00.000001'",
            "[2026-01-05T10:00:00.000001Z]",
        ),
        ("timestamp", "'infinity'", "[infinity]"),
        ("date", "'2026-01-05'", "[2026-01-05]"),
        ("time", "'10:00'", "[10:00:00]"),
        ("timetz", "'10:00-02'", "[10:00:00-02:00]"),
        ("timetz", "'10:00+05:30'", "[10:00:00+05:30]"),
        ("interval", "'1 day 90 minutes'", "[P1DT1H30M]"),
        (
            "uuid",
            "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'",
            "[a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11]",
        ),
        ("json", r#"'{"a":[1]}'"#, r#"[{"a":[1]}]"#),
        ("jsonb", r#"'{"a":"<"}'"#, r#"[{"a": "<"}]"#),
        ("bytea", r"'\x00ff10'", "[AP8Q]"),
        ("char(5)", "'ab'", "[ab]"),
        ("mood", "'up'", "[up]"),
        ("inet", "'192.0.2.1'", "[192.0.2.1]"),
        ("bit(3)", "B'101'", "[101]"),
        ("int4range", "'[1,3)'", "[[1,3)]"),
        ("tsvector", "'a'", "['a']"),
        ("hstore", "'a=>1'", r#"["a"=>"1"]"#),
        ("pair", "(1, 'b')", "[(1,b)]"),
        ("int[]", "'[0:1][1:2]={{1,2},{NULL,4}}'", "[1][2][4]"),
        (
            "text[]",
            r#"ARRAY['a b', '', 'NULL', '{"\,}']"#,
            r#"[a b][][NULL][{"\,}]"#,
        ),
        ("text[]", "'{}'", ""),
        ("mood[]", "'{up,down}'", "[up][down]"),
        ("flag[]", "'{t,f}'", "[true][false]"),
        (
            "timestamptz[]",
            "'{2026-01-05 10:00Z}'",
            "[2026-01-05T10:00:00Z]",
        ),
        ("bytea[]", r"ARRAY['\x00ff10'::bytea]", "[AP8Q]"),
        ("text", "NULL", ""),
    ];
    check_types(&mut db, &cases).await;
    assert_eq!(
        db.rows(r#"SELECT ARRAY[1, 2] AS "@a", ROW(1, 2) AS b"#)
            .await,
        r#"<T a="1 2"><b>(1,2)</b></T>"#
    );
    let error = db.failure("SELECT '{}'::int4multirange", "key = '1'").await;
    assert!(error.ends_with("cast it to text"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn postgres_xml_arrives_as_elements() {
    let db = Db::new(Dbms::Postgres).await;
    for (value, content) in [
        (
            r#"<a xmlns="u" b="1"><c/></a>"#,
            r#"<a xmlns="u" b="1"><c/></a>"#,
        ),
        (
            r#"<?xml version="1.0" standalone="yes"?>t<a/><b/>"#,
            "t<a/><b/>",
        ),
        (r#"<!DOCTYPE a [<!ENTITY e "t">]><a>&e;</a>"#, "<a>t</a>"),
    ] {
        assert_eq!(
            db.rows(&format!("SELECT '{value}'::xml AS x")).await,
            format!("<T><x>{content}</x></T>")
        );
    }
    let view = db
        .view("SELECT '<p:unbound/>'::xml AS x", "key = '1'")
        .await;
    assert_eq!(payloads(&view), ["<T><x>&lt;p:unbound/&gt;</x></T>"]);
    assert!(view.warnings[0].starts_with("an xml value was kept as text: "));
}

#[tokio::test]
#[ignore = "needs MariaDB: run under scripts/with-servers"]
async fn mysql_types() {
    let mut db = Db::new(Dbms::MySql).await;
    db.run("SET time_zone = '+01:00', sql_mode = ''").await;
    let cases = [
        ("TINYINT", "-3", "[-3]"),
        (
            "BIGINT UNSIGNED",
            "18446744073709551615",
            "[18446744073709551615]",
        ),
        (
            "DECIMAL(40, 2)",
            "123456789012345678901234567890.5",
            "[123456789012345678901234567890.50]",
        ),
        ("FLOAT", "0.1", "[0.1]"),
        ("DOUBLE", "1e-20", "[0.00000000000000000001]"),
        ("BOOLEAN", "TRUE", "[1]"),
        ("BIT(10)", "b'1000000001'", "[513]"),
        (
            "TIMESTAMP(2)",
            "'2026-01-05 11:00:00.25'",
            "[2026-01-05T10:00:00.25Z]",
        ),
        (
            "DATETIME",
            "'9999-12-31 23:59:59'",
            "[9999-12-31T23:59:59Z]",
        ),
        ("DATETIME", "'0000-00-00'", ""),
        ("DATE", "'2026-01-05'", "[2026-01-05]"),
        ("TIME", "'-100:00:00'", "[-100:00:00]"),
        ("YEAR", "2026", "[2026]"),
        ("JSON", r#"'{"a": "<"}'"#, r#"[{"a": "<"}]"#),
        ("ENUM('up', 'down')", "'up'", "[up]"),
        ("SET('a', 'b')", "'a,b'", "[a,b]"),
        ("BLOB", "x'00ff10'", "[AP8Q]"),
        ("VARBINARY(9)", "'abc'", "[YWJj]"),
        ("VARCHAR(9) COLLATE utf8mb4_bin", "'é😀'", "[é😀]"),
        ("TEXT CHARACTER SET latin1", "'é'", "[é]"),
        ("CHAR(5)", "'ab'", "[ab]"),
        ("TEXT", "NULL", ""),
    ];
    check_types(&mut db, &cases).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and MariaDB: run under scripts/with-servers"]
async fn a_wrong_password_is_reported_but_not_shown() {
    for dbms in [Dbms::Postgres, Dbms::MySql] {
        let mut db = Db::new(dbms).await;
        let mut url = url::Url::parse(&db.url).unwrap();
        url.set_password(Some("s3cret")).unwrap();
        db.url = url.into();
        let error = db.failure("SELECT 1", "key = '1'").await;
        assert!(
            error.contains("password") && error.contains("127.0.0.1") && !error.contains("s3cret"),
            "{error}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and MariaDB: run under scripts/with-servers"]
async fn the_queries_of_a_poll_see_one_snapshot() {
    for (dbms, lock, is_waiting, unlock) in [
        (
            Dbms::Postgres,
            "SELECT pg_advisory_lock(1)",
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'",
            "SELECT pg_advisory_unlock(1)",
        ),
        (
            Dbms::MySql,
            "SELECT get_lock(database(), 60)",
            "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND state = 'User lock'",
            "SELECT release_lock(database())",
        ),
    ] {
        let mut db = Db::new(dbms).await;
        db.run("CREATE TABLE t (n INTEGER); INSERT INTO t VALUES (1)")
            .await;
        let mut writer = AnyConnection::connect(&db.url).await.unwrap();
        writer.execute(lock).await.unwrap();
        let write_between_the_queries = async {
            while sqlx::query_scalar::<_, i64>(is_waiting)
                .fetch_one(&mut writer)
                .await
                .unwrap()
                == 0
            {}
            writer.execute("UPDATE t SET n = 2").await.unwrap();
            writer.execute(unlock).await.unwrap();
        };
        let nest = "key = '1'\n[[nest]]\npath = 'N'\nquery = 'SELECT 1 AS parent, n FROM t'";
        let (view, ()) = tokio::join!(db.view(lock, nest), write_between_the_queries);
        assert!(
            payloads(&view)[0].ends_with("<N><n>1</n></N></T>"),
            "{view:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn postgres_authenticates_with_scram() {
    let mut db = Db::new(Dbms::Postgres).await;
    db.run("DROP ROLE IF EXISTS scram; CREATE ROLE scram LOGIN PASSWORD 'p@ss/wörd'")
        .await;
    let mut url = url::Url::parse(&db.url).unwrap();
    url.set_username("scram").unwrap();
    url.set_password(Some("p@ss/wörd")).unwrap();
    db.url = url.to_string();
    let query = "SELECT current_user AS who";
    assert!(db.rows(query).await.contains("<who>scram</who>"));
    url.set_password(Some("not-the-password")).unwrap();
    db.url = url.into();
    let error = db.failure(query, "key = '1'").await;
    assert!(error.contains("password authentication failed"), "{error}");
    assert!(!error.contains("not-the-password"), "{error}");
}

#[tokio::test]
#[ignore = "needs MariaDB: run under scripts/with-servers"]
async fn mysql_bits_are_the_same_number_in_an_expression() {
    let mut db = Db::new(Dbms::MySql).await;
    db.run("CREATE TABLE t (up BIT(1), mask BIT(8)); INSERT INTO t VALUES (0, 49)")
        .await;
    for (expression, number) in [
        ("up", 0),
        ("mask", 49),
        ("max(up)", 0),
        ("max(mask)", 49),
        ("ifnull(up, up)", 0),
        ("(SELECT up FROM t)", 0),
    ] {
        let row = db.rows(&format!("SELECT {expression} AS v FROM t")).await;
        assert_eq!(row, format!("<T><v>{number}</v></T>"), "{expression}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer: run under scripts/with-servers"]
async fn postgres_is_read_through_a_transaction_pooler() {
    let mut db = Db::new(Dbms::Postgres).await;
    let mut url = url::Url::parse(&db.url).unwrap();
    let port = std::env::var("PATHBELL_TEST_POOLER_PORT").unwrap();
    url.set_port(port.parse().ok()).unwrap();
    db.url = url.into();
    // The polls share one connection to the server.
    for _ in 0..3 {
        let row = db.rows("SELECT 0.1::float8 + 0.2 AS v").await;
        assert_eq!(row, "<T><v>0.30000000000000004</v></T>");
    }
}

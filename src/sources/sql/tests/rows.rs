//! How rows become events, and how a poll fails.

use super::{Db, Dbms, numbers, on_each_dbms, payloads};
use crate::model::Size;
use crate::sources::Checkpoint;
use crate::sources::testing::{keys, xml};

on_each_dbms!(
    nests_add_to_the_row_with_their_parents_key,
    column_names_are_paths,
    a_view_is_read_by_its_exact_name,
    a_failing_query_is_named,
    a_poll_cannot_write,
    the_timeout_ends_a_long_query,
    a_whole_document_past_the_size_limit_is_refused,
    json_columns_become_elements,
);

const MACHINES: &str = "
    CREATE TABLE machine (hostname TEXT, role TEXT);
    CREATE TABLE process (hostname TEXT, name TEXT, status INTEGER);
    INSERT INTO machine VALUES ('ce', 'ce-access-node'), (' wn ', NULL), ('idle', NULL), (NULL, 'nameless');
    INSERT INTO process VALUES ('ce', 'sshd', 1), ('wn', 'sshd', NULL), ('ce', 'gatekeeper', 0), ('other', 'sshd', 1), (NULL, 'sshd', 1)";

async fn nests_add_to_the_row_with_their_parents_key(mut db: Db) {
    db.run(MACHINES).await;
    let query = r#"SELECT hostname AS "@Hostname", role AS "Info/@Role" FROM machine;"#;
    let settings = r#"
        type = "Machine"
        key = "@Hostname"
        namespace = "urn:gridice"
        fields = { Stopped = "count(Info/Process[@Status = 0])" }
        [[nest]]
        path = "Info/Process"
        query = 'SELECT hostname AS parent, name AS "@Name", status AS "@Status" FROM process ORDER BY name'
        [[nest]]
        path = "Tag"
        query = "SELECT 'ce' AS \"PARENT\", 'a<b' AS \".\""
        [[nest]]
        path = "Stray"
        query = "SELECT 'CE.example.org' AS parent""#;
    let view = db.view(query, settings).await;
    assert_eq!(
        xml(&view),
        [
            concat!(
                r#"<Event Type="Machine" Key="ce" Stopped="1" xmlns="urn:gridice"><Machine xmlns="urn:gridice" Hostname="ce">"#,
                r#"<Info Role="ce-access-node"><Process Name="gatekeeper" Status="0"/><Process Name="sshd" Status="1"/></Info>"#,
                "<Tag>a&lt;b</Tag></Machine></Event>"
            ),
            concat!(
                r#"<Event Type="Machine" Key="wn" Stopped="0" xmlns="urn:gridice"><Machine xmlns="urn:gridice" Hostname=" wn ">"#,
                r#"<Info><Process Name="sshd"/></Info></Machine></Event>"#
            ),
            r#"<Event Type="Machine" Key="idle" Stopped="0" xmlns="urn:gridice"><Machine xmlns="urn:gridice" Hostname="idle"/></Event>"#,
        ]
    );
    assert_eq!(view.refused.len(), 1);
    assert_eq!(
        view.columns.join(" "),
        "Hostname Info Machine/@Hostname Machine/Info Machine/Info/@Role Machine/Info/Process \
         Machine/Info/Process/@Name Machine/Info/Process/@Status Machine/Stray Machine/Tag \
         Name Process Role Status Stray Tag"
    );
    assert_eq!(
        view.warnings,
        [r#"nest "Stray", query: no parent, such as "CE.example.org", equals a key, such as "ce""#]
    );
}

async fn column_names_are_paths(db: Db) {
    for (columns, row) in [
        (
            r#"1 AS "Load/@Last5Min", 2 AS "@Id", 3 AS "Load", 4 AS "A/B/C", 5 AS "A/D""#,
            r#"<T Id="2"><Load Last5Min="1">3</Load><A><B><C>4</C></B><D>5</D></A></T>"#,
        ),
        (
            r#"NULL AS "@A", NULL AS "B/C/@D", '' AS "E", '' AS "@F""#,
            r#"<T F=""><E/></T>"#,
        ),
        (
            r#"1 AS "free space", 2 AS "@5m", 3 AS "@xmlns""#,
            r#"<T _x0035_m="2" _x0078_mlns="3"><free_x0020_space>1</free_x0020_space></T>"#,
        ),
        (r#"1 AS "A", 2 AS "A""#, "<T><A>1</A><A>2</A></T>"),
        (
            "'<b>\u{1}&é😀' AS a",
            "<T><a>&lt;b&gt;\u{FFFD}&amp;é😀</a></T>",
        ),
    ] {
        // A JSON string is a TOML string too, and can hold a control character.
        let query = serde_json::to_string(&format!("SELECT {columns}")).unwrap();
        let view = db
            .env
            .view(&format!(
                "kind = 'sql'\nurl = '{}'\nkey = '1'\nquery = {query}",
                db.url
            ))
            .await;
        assert_eq!(payloads(&view), [row]);
    }
    let view = db
        .view(
            "SELECT 1 AS a, 2 AS b",
            "split = '/Rows/T/*'\nkey = 'name()'",
        )
        .await;
    assert_eq!(keys(&view), ["a", "b"]);
}

async fn a_view_is_read_by_its_exact_name(mut db: Db) {
    let (quoted, schema) = match db.dbms {
        Dbms::Sqlite => (r#""Odd ""`name""#, "main"),
        Dbms::Postgres => (r#""Odd ""`name""#, "public"),
        Dbms::MySql => (r#"`Odd "``name`"#, db.url.rsplit('/').next().unwrap()),
    };
    let table = format!(
        "kind = 'sql'\nurl = '{}'\nkey = 'a'\nview = '{schema}.Odd \"`name'",
        db.url
    );
    db.run(&format!("CREATE VIEW {quoted} AS SELECT 7 AS a"))
        .await;
    assert_eq!(keys(&db.env.view(&table).await), ["7"]);
}

async fn a_failing_query_is_named(db: Db) {
    let nest = |query: &str| format!("key = 'a'\n[[nest]]\npath = 'N'\nquery = '{query}'");
    for (query, settings, prefix, cause) in [
        ("SELECT * FROM absent", "key = 'a'", "query: ", "absent"),
        (
            r#"SELECT 1 AS "@a", 2 AS "@a""#,
            "key = 'a'",
            "query: column \"@a\": ",
            "another column",
        ),
        (
            r#"SELECT 1 AS "@a/b""#,
            "key = 'a'",
            "query: column \"@a/b\": ",
            "only the last step",
        ),
        (
            r#"SELECT 1 AS "a//b""#,
            "key = 'a'",
            "query: column \"a//b\": ",
            "no name",
        ),
        (
            "SELECT 1 AS a",
            &nest("SELECT * FROM absent"),
            "nest \"N\", query: ",
            "absent",
        ),
        (
            "SELECT 1 AS a",
            &nest("SELECT 1 AS b"),
            "nest \"N\", query: ",
            "column named parent",
        ),
        (
            "SELECT 1 AS a",
            "mode = 'stream'\ncursor = 'b'",
            "cursor: ",
            "no column \"b\", only a",
        ),
    ] {
        let error = db.failure(query, settings).await;
        assert!(
            error.starts_with(prefix) && error.contains(cause),
            "{error}"
        );
    }
}

async fn a_poll_cannot_write(mut db: Db) {
    db.run("CREATE TABLE kept (a INTEGER); INSERT INTO kept VALUES (1)")
        .await;
    for query in [
        "DELETE FROM kept",
        "DELETE FROM kept RETURNING a",
        "DROP TABLE kept",
        "SELECT 1 AS a; COMMIT; DELETE FROM kept",
    ] {
        if let Ok(source) = db.env.try_source(&db.table(query, "key = 'a'")) {
            source.poll(&Checkpoint::default()).await.unwrap_err();
        }
    }
    assert_eq!(db.number("SELECT count(*) FROM kept").await, 1);
}

async fn the_timeout_ends_a_long_query(mut db: Db) {
    db.run(&format!(
        "CREATE TABLE many AS SELECT n FROM {}",
        numbers(3)
    ))
    .await;
    let endless =
        "SELECT sum(a.n + b.n + c.n + d.n) AS endless FROM many a, many b, many c, many d";
    assert_eq!(
        db.failure(endless, "key = '1'\ntimeout = '1s'").await,
        "the poll took longer than 1s (timeout)"
    );
    let still_running = match db.dbms {
        // A WAL checkpoint can't finish while a query is running.
        Dbms::Sqlite => "PRAGMA wal_checkpoint(TRUNCATE)",
        Dbms::Postgres => {
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'SELECT sum%'"
        }
        Dbms::MySql => {
            "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info LIKE 'SELECT sum%'"
        }
    };
    for _ in 0..100 {
        if db.number(still_running).await == 0 {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("the query is still running");
}

async fn json_columns_become_elements(mut db: Db) {
    let json = if db.dbms == Dbms::Postgres {
        "jsonb"
    } else {
        "JSON"
    };
    db.run(&format!(
        r#"CREATE TABLE t (k INTEGER, details {json});
           INSERT INTO t VALUES (1, '{{"a b": [1.50, null, {{"c": "<"}}]}}'), (2, '[true]'), (3, 'null'), (4, NULL)"#
    ))
    .await;
    let nest = "[[nest]]\npath = 'N'\nquery = 'SELECT 4 AS parent, details FROM t WHERE k = 2'";
    let settings = format!("key = 'k'\njson_columns = ['details']\n{nest}");
    assert_eq!(
        payloads(&db.view("SELECT * FROM t ORDER BY k", &settings).await),
        [
            "<T><k>1</k><details><a_x0020_b>1.50</a_x0020_b><a_x0020_b><c>&lt;</c></a_x0020_b></details></T>",
            "<T><k>2</k><details><item>true</item></details></T>",
            "<T><k>3</k></T>",
            "<T><k>4</k><N><details><item>true</item></details></N></T>",
        ]
    );
    assert_eq!(
        db.failure("SELECT * FROM t", "key = 'k'\njson_columns = ['detail']")
            .await,
        "json_columns: the query has no column \"detail\", only k, details"
    );
}

async fn a_whole_document_past_the_size_limit_is_refused(mut db: Db) {
    db.run(&format!(
        "CREATE TABLE many AS SELECT n FROM {}",
        numbers(3)
    ))
    .await;
    db.env.limits.view_size = Size(10_000);
    // Reading all of the first query would take far longer than the timeout. The second exceeds the
    // limit only as XML.
    for query in [
        "SELECT NULL AS a FROM many a, many b, many c",
        "SELECT n AS a_long_name FROM many",
    ] {
        let error = db
            .source(query, "key = '1'\nsplit = '/Rows'")
            .poll(&Checkpoint::default())
            .await
            .unwrap_err();
        assert!(
            error.is_too_large() && error.to_string().contains("limits.view_size"),
            "{error}"
        );
    }
}

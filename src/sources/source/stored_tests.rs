//! Pins the values that databases hold about a source. If one changed, an upgrade would make
//! streams take a new baseline, and lose the events that arrived meanwhile.

use serde_json::{Value, json};

use crate::model::Size;
use crate::sources::Checkpoint;
use crate::sources::testing::{TestEnv, keys, poll};

const TABLES: [&str; 10] = [
    "kind = 'push'\nkey = '@n'",
    "kind = 'push'\npreset = 'cap'\nfields = { B = '2', A = '1' }",
    "kind = 'tcp'\nurl = 'tcp://gmond.example.org:8649'\npreset = 'ganglia'",
    "kind = 'file'\nurl = 'in/*.xml'\nkey = '@n'\nsplit = '/r/h'\nrename = 'Host'
     time = '@t'\ntime_format = '%F'\nnamespace = 'urn:hosts'",
    "kind = 'http'\nurl = 'https://feeds.example.org/atom'\npreset = 'atom'",
    r#"kind = 'http'
       url = " https://u:p@feeds.example.org/é?a='1'"
       preset = 'gocdb-downtimes'
       headers = { X-Key = "a\"b\\c\td", Accept = 'text/xml' }
       next = '/r/@next'"#,
    "kind = 'sql'\nurl = 'sqlite:grid.db'\nview = 'machine'\nkey = '@n'
     nest = [{ path = 'A/B', view = 'w' }, { path = 'C', query = 'SELECT 1 AS parent' }]",
    "kind = 'sql'\nurl = 'postgres://u:p@db.example.org:5432/grid'\nquery = 'SELECT * FROM log;'
     mode = 'stream'\ncursor = 'id'\ncursor_overlap = 5",
    "kind = 'nats'\nurl = 'nats://nats.example.org'\nsubjects = ['a.>']\nkey = '@n'",
    "kind = 'broker'\nurl = 'https://upstream.example.org'\ntoken = 't'\nfilter = '/Event[1]'",
];

#[test]
fn shapes_are_as_stored() {
    let shapes = [
        r#"["[\"/*\",\"@n\",\"T\",null,null,null,{},null]",null,null,null]"#,
        r#"["[\"//alert[identifier]\",\"concat(normalize-space(sender), ',', normalize-space(identifier), ',', normalize-space(sent))\",\"Alert\",null,\"sent\",null,{\"A\":\"1\",\"B\":\"2\",\"Follows\":\"references\"},null]",null,null,null]"#,
        r#"["[\"//CLUSTER/HOST\",\"concat(../@NAME, '/', @NAME)\",\"Host\",null,\"@REPORTED\",null,{\"Cluster\":\"../@NAME\"},null]",null,null,null]"#,
        r#"["[\"/r/h\",\"@n\",\"T\",\"Host\",\"@t\",\"%F\",{},\"urn:hosts\"]",null,null,null]"#,
        r#"["[\"/feed/entry | /entry\",\"id[namespace-uri() = namespace-uri(..)][contains(., ':')]\",\"Entry\",null,\"updated | published[not(../updated)]\",null,{},null]",null,null,null]"#,
        r#"["[\"/results/DOWNTIME\",\"concat(@PRIMARY_KEY, '/', HOSTNAME, '/', SERVICE_TYPE)\",\"Downtime\",null,\"INSERT_DATE\",null,{},null]",null,null,null]"#,
        r#"["[\"/Rows/*\",\"@n\",\"T\",null,null,null,{},null]",null,"machine",[{"path":"A/B","query":null,"view":"w"},{"path":"C","query":"SELECT 1 AS parent","view":null}]]"#,
        r#"["[\"/Rows/*\",null,\"T\",null,null,null,{},null]","SELECT * FROM log;",null,null]id"#,
        r#"["[\"/*\",\"@n\",\"T\",null,null,null,{},null]",null,null,null]"#,
        r#"["[\"/*\",null,\"T\",null,null,null,{},null]",null,null,null]"#,
    ];
    for (table, shape) in TABLES.iter().zip(shapes) {
        assert_eq!(TestEnv::new().source(table).shape(), shape);
    }
}

/// Only `http` and `sql` sources put their fingerprint into checkpoints.
#[test]
fn fingerprints_are_as_stored() {
    let mut env = TestEnv::new();
    let fingerprints = [
        "ddec21a844dae6f773e1a99df4d1df21",
        "dd6445ee9b1d12d4460ee863521b65d9",
        "2a797b351d7c78ade7d1d0d444008b06",
        "9f802b9d3eaef93d3def7575fdb6dcd3",
    ];
    for (table, fingerprint) in TABLES[4..8].iter().zip(fingerprints) {
        assert_eq!(env.source(table).fingerprint, fingerprint, "{table}");
    }
    env.namespaces.insert("g".into(), "urn:grid".into());
    (env.limits.view_size, env.limits.steps) = (Size(1000), 7);
    assert_eq!(
        env.source(TABLES[4]).fingerprint,
        "160f0c48d9a30a44d282fd4fde310795"
    );
}

#[tokio::test]
async fn a_stored_cursor_is_resumed() {
    const STORED: &str = r#"{"settings":"18557e498a9906a3a6c6610ae986882b","cursor":{"floor":"2","seen":[2270399971181656484,6918964024143850984]},"validators":{"resource":"","etag":null,"last_modified":null}}"#;
    let env = TestEnv::new();
    env.write("log.db", "");
    let source = env.source(
        r#"kind = 'sql'
           url = 'sqlite:log.db'
           query = "SELECT 1 AS id, 'a' AS v UNION SELECT 2, NULL UNION SELECT 3, ''"
           mode = 'stream'
           key = 'id'
           cursor = 'id'
           cursor_overlap = 2"#,
    );
    let mut checkpoint = serde_json::from_str(STORED).unwrap();
    assert!(
        poll(&source, &mut checkpoint)
            .await
            .unwrap()
            .events
            .is_empty()
    );
    assert_eq!(poll(&source, &mut checkpoint).await, None);

    let mut checkpoint = Checkpoint::default();
    assert_eq!(
        keys(&poll(&source, &mut checkpoint).await.unwrap()),
        ["2", "3"]
    );
    let stored: Value = STORED.parse().unwrap();
    for path in ["/settings", "/cursor/floor", "/cursor/seen"] {
        assert_eq!(json!(checkpoint).pointer(path), stored.pointer(path));
    }
}

use super::*;
use crate::model::Size;
use crate::sources::testing::{TestEnv, keys};

const PUSH: &str = "kind = 'push'\nkey = '@n'\n";
const SQL: &str = "kind = 'sql'\nkey = '@n'\nurl = 'sqlite:a.db'\n";
const HTTP: &str = "kind = 'http'\nkey = '@n'\nurl = 'https://feeds.example.org/'\n";

#[test]
fn a_source_and_its_poll_can_move_between_threads() {
    fn shared<T: Send + Sync>(value: &T) -> &T {
        value
    }
    fn sent(_: impl Send) {}
    let source = TestEnv::new().source(PUSH);
    sent(shared(&source).poll(&Checkpoint::default()));
    assert_eq!((source.kind(), source.every()), (SourceKind::Push, None));
}

#[test]
fn a_name_may_be_in_any_script() {
    for name in ["समाचार-स्रोत", "ข่าว", "خبر\u{200c}ها", "ニュース・速報"]
    {
        assert_eq!(
            TestEnv::new()
                .source(&format!("name = '{name}'\n{PUSH}"))
                .name(),
            name
        );
    }
}

#[test]
fn a_pushs_secret_is_hidden_and_survives_an_edit() {
    let saved = TestEnv::new().source(&format!("{PUSH}secret = 'phrase'"));
    let mut edit = saved.config().without_secrets();
    assert_eq!(edit.text("secret"), Some("***"));
    edit.clone().restore_secrets(None).unwrap_err();
    edit.restore_secrets(Some(saved.config())).unwrap();
    assert_eq!(edit.text("secret"), Some("phrase"));
}

#[test]
fn defaults_are_as_documented() {
    let source = TestEnv::new().source(&format!("{SQL}view = 'v'"));
    assert_eq!(
        (source.mode(), source.every()),
        (Mode::State, Some(Span::seconds(30)))
    );
    assert_eq!(
        (
            source.gone_after(),
            source.allow_empty(),
            source.follows_cursor()
        ),
        (2, false, false)
    );
    assert_eq!((source.expire(), source.stale_after()), (None, None));
}

#[test]
fn a_bad_setting_is_refused_by_its_key_and_cause() {
    let nest = "view = 'v'\n[[nest]]\n";
    for (base, keys, message) in [
        ("name = 'a/b'\n", PUSH, "name: \"a/b\" must be made of"),
        (
            PUSH,
            "type = 'Gone'",
            "type: Gone is the type of Pathbell's own",
        ),
        (PUSH, "type = ' '", "type: is needed"),
        (
            PUSH,
            &format!("type = '{}'", "T".repeat(201)),
            "type: has more than 200",
        ),
        ("kind = 'push'", "", "key: is needed in state mode"),
        (
            PUSH,
            "every = '1s'",
            "every: has no meaning for kind push, only for sql, http, tcp, file",
        ),
        (PUSH, "split = '/a/'", "split: "),
        (PUSH, "time = 'p:t'", "time: "),
        (
            PUSH,
            "time_format = '%F'",
            "time_format: has no meaning without time",
        ),
        (PUSH, "rename = 'a b'", "rename: \"a b\" is not an XML name"),
        (PUSH, "namespace = ''", "namespace: \"\" can't"),
        (PUSH, "fields = { Key = '1' }", "fields.Key: the event has"),
        (
            PUSH,
            "fields = { xmlns = '1' }",
            "fields.xmlns: is not an XML name",
        ),
        (PUSH, "fields = { A = '(' }", "fields.A: "),
        (PUSH, "until = 'end'", "until: needs mode"),
        (PUSH, "encoding = 'ansi'", "encoding: must be a name"),
        (PUSH, "decimal = ','", "decimal: has no meaning unless"),
        (
            PUSH,
            "format = 'csv'\ndelimiter = ';;'",
            "delimiter: must be one",
        ),
        (PUSH, "secret = ''", "secret: is empty"),
        (PUSH, "expire = '0s'", "expire: must be above zero"),
        (
            HTTP,
            "expire = '1m'",
            "expire: has no meaning for kind http",
        ),
        (HTTP, "gone_after = 0", "gone_after: must be above zero"),
        (
            HTTP,
            "headers = { A = \"a\\nb\" }",
            "headers: the value of a holds",
        ),
        (
            HTTP,
            "key_file = 'k.pem'",
            "key_file: has no meaning without cert_file",
        ),
        (HTTP, "next = '//a['", "next: "),
        ("kind = 'http'\n", "", "url: is needed for kind http"),
        (
            "kind = 'http'\n",
            "url = 'example.org/feed'",
            "url: must be a URL that starts",
        ),
        (
            "kind = 'tcp'\n",
            "url = 'tcp://example.org'",
            "url: must be written tcp://HOST:PORT",
        ),
        (
            "kind = 'file'\n",
            "url = 'a/[b'",
            "url: Pattern syntax error",
        ),
        (
            "kind = 'sql'\n",
            "url = 'grid.db'",
            "url: must start with sqlite:",
        ),
        (
            "kind = 'sql'\n",
            "url = 'sqlite::memory:'",
            "url: must name a file",
        ),
        (SQL, "", "query: is needed, unless a view"),
        (SQL, "query = ' ; '", "query: is empty"),
        (
            SQL,
            "query = 'SELECT 1; SELECT 2'",
            "query: holds more than one statement",
        ),
        (
            SQL,
            "query = 'SELECT 1'\nview = 'v'",
            "view: can't be combined with query",
        ),
        (
            SQL,
            "view = 'v'\npreset = 'rss'",
            "preset: has no meaning for kind sql",
        ),
        (
            SQL,
            "view = 'v'\ncursor = 'id'",
            "cursor: needs mode = \"stream\"",
        ),
        (
            SQL,
            "view = 'v'\ncursor_overlap = 5",
            "cursor_overlap: has no meaning without",
        ),
        (
            SQL,
            &format!("{nest}path = 'A'"),
            "nest \"A\", query: is needed",
        ),
        (
            SQL,
            &format!("{nest}path = 'A/@B'\nview = 'w'"),
            "nest \"A/@B\", path: only the last step",
        ),
        (
            SQL,
            &format!("split = '//A'\n{nest}path = 'A'\nview = 'w'"),
            "nest: adds to rows",
        ),
    ] {
        let refusal = TestEnv::new().try_source(&format!("{base}{keys}")).err();
        let error = refusal
            .unwrap_or_else(|| panic!("{keys} was accepted"))
            .to_string();
        assert!(
            error.starts_with(message) && !error.contains('\n'),
            "{error}"
        );
    }
}

#[test]
fn a_table_survives_being_stored_as_json_and_an_unknown_key_is_refused() {
    let table = format!(
        "name = 'a'\n{SQL}every = '90s'\nfields = {{ A = 'b' }}\n[[nest]]\npath = 'A'\nview = 'w'\n"
    );
    let config: SourceConfig = toml::from_str(&table).unwrap();
    let stored = serde_json::to_string(&config).unwrap();
    assert_eq!(
        serde_json::from_str::<SourceConfig>(&stored).unwrap(),
        config
    );
    let error = toml::from_str::<SourceConfig>(&table.replace("every", "evry")).unwrap_err();
    assert!(
        error
            .message()
            .starts_with("unknown field `evry`, expected one of `name`"),
        "{error}"
    );
}

#[test]
fn a_parse_error_points_at_its_key_or_value_wherever_the_kind_is_written() {
    for (keys, at_fault) in [
        ("evry = '1s'", "evry"),
        ("every = 30", "30"),
        ("cursor_overlap = 'many'", "'many'"),
        ("nest = [{ path = 'A', veiw = 'w' }]", "veiw"),
        ("subjects = ['a', 7]", "7"),
    ] {
        let table = format!("{keys}\nname = 'a'\nkind = 'sql'");
        let error = toml::from_str::<SourceConfig>(&table).unwrap_err();
        assert_eq!(&table[error.span().unwrap()], at_fault, "{error}");
    }
}

#[test]
fn null_in_json_is_a_key_that_is_not_set() {
    let json = r#"{"name": "a", "kind": "push", "query": null, "every": null}"#;
    let config: SourceConfig = serde_json::from_str(json).unwrap();
    assert_eq!(
        serde_json::to_string(&config).unwrap(),
        r#"{"name":"a","kind":"push"}"#
    );
}

#[test]
fn credentials_show_nowhere() {
    for (kind, url, location) in [
        (
            "sql",
            "postgres://u:s3cret@db.example.org/grid",
            Some("postgres://db.example.org:5432/grid"),
        ),
        (
            "sql",
            "postgres://db.example.org:1/grid?password=s3cret",
            Some("postgres://db.example.org:1/grid"),
        ),
        (
            "sql",
            "mariadb://u:s3cret@db.example.org/grid",
            Some("mysql://db.example.org:3306/grid"),
        ),
        (
            "http",
            "https://u:s3cret@example.org/a?key=s3cret#s3cret",
            Some("https://example.org/a?…"),
        ),
        ("sql", "postgres://u:s3cret/x@db.example.org/grid", None),
        ("sql", "postgres://u:12/s3cret@db.example.org/grid", None),
        ("sql", "postgres://u:12?s3cret@db.example.org/grid", None),
        ("sql", "mysql://u:12#s3cret@db.example.org/grid", None),
        ("sql", "oracle://u:s3cret@db.example.org/grid", None),
        ("tcp", "tcp://u:s3cret@example.org:8649", None),
    ] {
        let view = if kind == "sql" { "view = 'v'" } else { "" };
        let table = format!("name = 'a'\nkind = '{kind}'\nurl = '{url}'\nkey = '@n'\n{view}");
        let config: SourceConfig = toml::from_str(&table).unwrap();
        let shown = TestEnv::new()
            .try_source(&table)
            .map(|source| source.location());
        assert!(
            !format!("{config:?} {shown:?}").contains("s3cret"),
            "{shown:?}"
        );
        assert_eq!(shown.ok().as_deref(), location);
    }
}

#[test]
fn a_push_is_read_in_its_declared_encoding() {
    let source = TestEnv::new().source(PUSH);
    let view = source.split(
        b"<?xml version='1.0' encoding='ISO-8859-1'?>\r\n<h n='Forl\xEC'/>",
        Time(0),
    );
    assert_eq!(keys(&view.unwrap()), ["Forlì"]);
}

#[test]
fn an_oversized_push_is_distinguished_from_an_ill_formed_one() {
    let mut env = TestEnv::new();
    env.limits.view_size = Size(200);
    let failure = |view: &str| {
        env.source(PUSH)
            .split(view.as_bytes(), Time(0))
            .unwrap_err()
    };
    let expanding = format!(
        "<!DOCTYPE h [<!ENTITY e '{}'>]><h>&e;&e;&e;&e;</h>",
        "x".repeat(100)
    );
    for view in [format!("<h>{}</h>", "x".repeat(200)), expanding] {
        let error = failure(&view);
        assert!(
            error.is_too_large() && error.to_string().contains("limits.view_size"),
            "{error}"
        );
    }
    let error = failure("<h>\n</i>");
    assert!(
        !error.is_too_large() && error.to_string().starts_with("line 2, column "),
        "{error}"
    );
}

#[test]
fn a_cursor_survives_a_new_password_or_folder_but_not_a_new_database() {
    let settings = |url: &str| {
        let table =
            format!("kind = 'sql'\nurl = '{url}'\nview = 'log'\nmode = 'stream'\ncursor = 'id'");
        TestEnv::new().source(&table).fingerprint
    };
    assert_eq!(settings("sqlite:a.db"), settings("sqlite:a.db"));
    let first = settings("postgres://u:old@db.example.org/a");
    assert_eq!(first, settings("postgres://u:new@db.example.org/a"));
    assert_ne!(first, settings("postgres://u:old@db.example.org/b"));
}

use super::*;

fn read(text: impl AsRef<[u8]>) -> anyhow::Result<Config> {
    let variables = |name: &str| (name == "HOST").then(|| "db.example.org".to_owned());
    let config: Config = toml_file::read(text.as_ref(), &[], &variables)?;
    config.validate().map(|()| config)
}

fn error(text: impl AsRef<[u8]>) -> String {
    format!("{:#}", read(text).err().unwrap())
}

#[test]
fn a_mistyped_key_gets_its_position_and_a_suggestion() {
    assert_eq!(
        error("\n[profile]\n  frequncy = '5m'"),
        "line 3, column 3: profile.frequncy: unknown key `frequncy`; did you mean `frequency`?"
    );
    assert!(error("registration = 'opn'").ends_with("did you mean `open`?"));
    assert!(
        error("[profile]\ngather = '10'")
            .starts_with("line 2, column 10: profile.gather: \"10\" is not a duration")
    );
}

#[test]
fn variables_come_from_the_environment() {
    let config = read("database = 'postgres://${HOST}/a$${b}'").unwrap();
    assert_eq!(config.database, "postgres://db.example.org/a${b}");
    assert_eq!(
        error("\ndatabase = '${NONE}'"),
        "line 2, column 12: the environment has no variable NONE"
    );
}

#[test]
fn an_error_does_not_quote_a_password() {
    assert!(!error("[mail]\npassword = \"hunter2").contains("hunter2"));
    assert!(!error("database = 'mysql://me:hunter2@host/db'").contains("hunter2"));
}

#[test]
fn byte_order_marks_utf16_and_crlf_are_accepted() {
    let text = "\u{feff}\r\n# Caffè\r\nlisten = '127.0.0.1:9'\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(text).unwrap().listen, "127.0.0.1:9");
    assert_eq!(read(utf16).unwrap().listen, "127.0.0.1:9");
    assert!(error(b"\n# Caff\xe8\n").starts_with("line 2, column 7: the file is not in UTF-8"));
}

#[test]
fn sources_need_distinct_names() {
    let source = "[[source]]\nname = 'a'\nkind = 'push'\ntype = 'A'\nkey = '@k'\n";
    assert_eq!(error(source.repeat(2)), "two sources are named \"a\"");
}

#[test]
fn the_public_url_defaults_to_the_listen_address() {
    let url = |text| read(text).unwrap().public_url(None).unwrap();
    assert_eq!(
        url("public_url = 'https://alerts.example.org/'"),
        "https://alerts.example.org"
    );
    assert_eq!(url("listen = '0.0.0.0:81'"), "http://localhost:81");
    assert!(error("public_url = 'alerts.example.org'").starts_with("public_url:"));
}

#[test]
fn common_mistakes_get_advice() {
    for (text, advice) in [
        (
            "retention = 30",
            "retention: expected a duration such as \"30s\"",
        ),
        (
            "[limits]\nview_size = 64",
            "expected a size such as \"64MB\"",
        ),
        (
            "[mail]\npassword = 1234",
            "mail.password: expected text in quotes",
        ),
        (
            "[mail]\nport = '25'",
            "expected a whole number, without quotes",
        ),
        ("[source]\nname = 'a'", "each headed in [[double brackets]]"),
        ("data_folders = '/srv'", "expected a list in [brackets]"),
        (
            "[mail]\ndatabase = 'sqlite:a'",
            "move it above the first one",
        ),
        (
            "database = \"sqlite:C:\\data\"",
            "use single quotes, or write \\\\",
        ),
        (
            "database = \"sqlite:C:\\Users\"",
            "use single quotes, or write \\\\",
        ),
        (
            "\nlisten = “a:1”",
            "line 2, column 10: this is a curly quote; write a straight \" or '",
        ),
        (
            "listen\u{a0}= 'a:1'",
            "column 7: this is a special space; write an ordinary one",
        ),
    ] {
        assert!(error(text).ends_with(advice), "{text}: {}", error(text));
    }
}

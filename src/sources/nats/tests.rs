use super::Servers;
use crate::sources::testing::TestEnv;

fn table(url: &str, more: &str) -> String {
    format!("kind = 'nats'\nkey = '@name'\nurl = '{url}'\n{more}")
}

#[test]
fn an_error_in_the_table_names_its_key() {
    let one = "subjects = ['a']";
    for (url, more, error) in [
        ("nats://h", "", "subjects: is needed"),
        (
            "nats://h",
            "subjects = ['a b']",
            "subjects: \"a b\" holds white space",
        ),
        (
            "nats://h",
            "subjects = ['a..b']",
            "subjects: \"a..b\" has an empty word",
        ),
        (
            "nats://h",
            "subjects = ['a*']",
            "subjects: \"a*\" has a wildcard inside",
        ),
        (
            "nats://h",
            "subjects = ['>.a']",
            "subjects: \">.a\" has > before",
        ),
        (
            "nats://h",
            "subjects = ['a.*', 'b', '*.c']",
            "subjects: a.* and *.c overlap",
        ),
        (
            "nats://h",
            "subjects = ['a']\nstream = 'a.b'",
            "stream: \"a.b\" can't name",
        ),
        (
            "nats://h",
            "subjects = ['a']\nevery = '1s'",
            "every: has no meaning",
        ),
        (
            "nats://u:secret@h",
            "subjects = ['a']\ntoken = 'secret'",
            "token: can't go with a user",
        ),
        ("h:4222", one, "url: write nats://"),
        ("nats://u:12,secret@h", one, "url: write nats://"),
        ("nats://u:12/secret@h", one, "url: write nats://"),
        (
            "nats://h,nats://u:secret@i",
            one,
            "url: the user and password of the first",
        ),
    ] {
        let refusal = TestEnv::new().try_source(&table(url, more)).err().unwrap();
        let refusal = refusal.to_string();
        assert!(refusal.starts_with(error), "{refusal}");
        assert!(!refusal.contains("secret"), "{refusal}");
    }
}

#[test]
fn the_first_server_has_the_login_of_all() {
    let login = "u%40x:a+b&c=%2C%25";
    let text = format!("nats://{login}@a:1, tls://{login}@b,nats://c");
    let servers = Servers::parse(&text).unwrap();
    assert_eq!(servers.addresses(), ["nats://a:1", "tls://b", "nats://c"]);
    let login = ("u@x".to_owned(), Some("a+b&c=,%".to_owned()));
    assert_eq!(servers.login(), Some(login));
}

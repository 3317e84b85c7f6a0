//! Errors of sources, channels and requests say nothing that only a programmer can follow.

use serde_json::{Value, json};

use crate::support::{Receiver, Service, free_port};

/// Asserts that the message has `expected` in it, and no name of a type or of a library's error.
#[track_caller]
fn assert_plain(message: &Value, expected: &str) {
    let message = message.as_str().unwrap_or_else(|| panic!("{message}"));
    let mut pairs = message.chars().zip(message.chars().skip(1));
    let has_camel_case = pairs.any(|(one, next)| one.is_lowercase() && next.is_uppercase());
    let internals = ["os error", "EOF", "struct", "invalid type", "usize", "u32"];
    let has_internals = internals.iter().any(|word| message.contains(word));
    assert!(
        message.contains(expected) && !has_camel_case && !has_internals,
        "expected {expected:?} in plain words, not {message:?}"
    );
}

#[tokio::test]
async fn a_failed_connection_is_explained_for_sources_and_channels() {
    let service = Service::start("").await;
    let receiver = Receiver::start().await;
    let closed = format!("127.0.0.1:{}", free_port());
    for (url, expected) in [
        (format!("http://{closed}/"), "refused"),
        (
            receiver.url.replace("http:", "https:"),
            "does not answer in TLS",
        ),
    ] {
        let source = json!({"kind": "http", "url": url, "type": "A", "key": "@a"});
        let answer = service.attempt("POST", "/sources/-/preview", source).await;
        assert_plain(&answer.json()["detail"], expected);

        let channel = json!({"kind": "webhook", "url": url});
        let channel = service.call("POST", "/channels", channel).await;
        let path = format!("/channels/{}/test", channel["id"].as_str().unwrap());
        let test = service.call("POST", &path, Value::Null).await;
        assert_plain(&test["detail"], expected);
    }
    for scheme in ["postgres", "mysql"] {
        let source = json!({"url": format!("{scheme}://ann@{closed}/grid")});
        let answer = service.attempt("POST", "/sources/-/tables", source).await;
        assert_plain(&answer.json()["detail"], "refused");
    }
}

#[tokio::test]
async fn a_malformed_request_is_explained() {
    let service = Service::start("").await;
    let source =
        json!({"name": "a", "kind": "http", "url": "http://127.0.0.1/", "sampling_rate": 5});
    for (path, body, expected) in [
        ("/sources", source, "`max`"),
        ("/teams", r#"{"name": "a"#.into(), "ends too early"),
        ("/teams", json!({"name": 1}), "name: expected a string"),
        (
            "/subscriptions",
            json!({"name": "a", "xpath": "/a", "group": 1}),
            "group: expected an object",
        ),
        (
            "/subscriptions",
            json!({"name": "a", "xpath": "/a", "channels": "a"}),
            "channels: expected a list",
        ),
        ("/channels", json!({"kind": "pigeon"}), "pigeon"),
        ("/channels", json!({"kind": 3}), "kind: expected a word"),
    ] {
        let answer = service.attempt("POST", path, body).await;
        assert_plain(&answer.json()["detail"], expected);
    }
    let answer = service.get("/api/v1/teams?limit=many").await;
    assert_plain(&answer.json()["detail"], "limit: expected a whole number");
}

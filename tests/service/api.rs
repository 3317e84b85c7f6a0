//! The API's request and response formats, and its errors.

mod outages;
mod warnings;

use serde_json::{Value, json};

use crate::support::*;

async fn error_response(service: &Service, method: &str, path: &str, body: Value) -> (u16, String) {
    let answer = service.attempt(method, path, body).await;
    assert_eq!(
        answer.headers["content-type"], "application/problem+json",
        "{method} {path}"
    );
    (
        answer.status,
        answer.json()["detail"].as_str().unwrap().to_owned(),
    )
}

#[tokio::test]
async fn a_subscription_gets_its_defaults_and_can_be_changed_and_deleted() {
    let service = Service::start(HOSTS).await;
    let saved = service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "busy", "xpath": BUSY}),
        )
        .await;
    let email = &service.list("/channels").await[0]["id"];
    let defaults = json!({"type": null, "strict": false, "channels": [email], "hold": "0s", "repeat": "4h", "restored": true, "frequency": null});
    for (key, value) in defaults.as_object().unwrap() {
        assert_eq!(&saved[key], value, "{key}");
    }
    let path = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    assert_eq!(service.call("PATCH", &path, saved.clone()).await, saved);
    let changed = service
        .call(
            "PATCH",
            &path,
            json!({"repeat": "never", "frequency": "90s"}),
        )
        .await;
    assert_eq!(
        (&changed["repeat"], &changed["frequency"], &changed["xpath"]),
        (&json!("never"), &json!("90s"), &json!(BUSY))
    );
    assert_eq!(service.call("GET", &path, Value::Null).await, changed);
    assert_eq!(
        service.attempt("DELETE", &path, Value::Null).await.status,
        204
    );
    assert_eq!(
        error_response(&service, "GET", &path, Value::Null).await.0,
        404
    );
}

#[tokio::test]
async fn bad_input_gets_a_located_error_and_changes_nothing() {
    let service = Service::start(HOSTS).await;
    let good = json!({"name": "good", "xpath": BUSY});
    let push = "/sources/hosts/events";
    for (path, body, status, message) in [
        (
            "/subscriptions",
            json!([good, {"name": "bad", "xpath": "//a[@b >"}]),
            422,
            "subscription 2: xpath: ",
        ),
        (
            "/subscriptions",
            json!([good, {"name": "bad", "xpath": "/a", "hold": "5"}]),
            422,
            "[1].hold: ",
        ),
        (
            "/subscriptions",
            json!({"name": "bad", "xpath": "//p:a"}),
            422,
            "prefix",
        ),
        (
            "/subscriptions",
            json!({"name": "bad", "xpath": "/a", "repaet": "1h"}),
            422,
            "repaet",
        ),
        (
            "/subscriptions",
            json!({"name": "bad", "xpath": "/a", "channels": ["7"]}),
            422,
            "channels: ",
        ),
        ("/subscriptions", json!("{\"name\": "), 400, "not JSON"),
        (
            "/channels",
            json!({"kind": "webhook", "url": "ftp://example.org"}),
            422,
            "http",
        ),
        (
            push,
            json!("<hosts><Host name='a' load='9'/>\n<Host></hosts>"),
            400,
            "line 2",
        ),
        ("/sources/other/events", json!("<hosts/>"), 404, "source"),
        (
            "/channels",
            json!({"kind": "email", "url": "a@example.org"}),
            422,
            "takes address instead",
        ),
        (
            "/registrations",
            json!(" ".repeat((2 << 20) + 1)),
            413,
            "too large",
        ),
    ] {
        let (got, detail) = error_response(&service, "POST", path, body).await;
        assert!(
            got == status && detail.contains(message),
            "{path}: {got} {detail}"
        );
    }
    assert_eq!(
        service.list("/subscriptions").await.len(),
        1,
        "only the admin's own"
    );
    assert_eq!(
        error_response(&service, "GET", "/events/Host/a", Value::Null)
            .await
            .0,
        404
    );
    assert_eq!(
        error_response(&service, "GET", "/incidents?state=ajar", Value::Null)
            .await
            .0,
        400
    );
}

#[tokio::test]
async fn a_push_reports_its_accepted_and_refused_events() {
    let service = Service::start(HOSTS).await;
    let receipt = service
        .push(hosts([("a/é", 1), ("a/é", 2), (" ", 3)]))
        .await;
    assert_eq!(
        (&receipt["events"], &receipt["refused"]),
        (&json!(1), &json!(1))
    );
    let event = service.get("/api/v1/events/Host/a%2F%C3%A9").await.text;
    assert_eq!(event.matches("<Host ").count(), 2, "{event}");
}

#[tokio::test]
async fn lists_are_paged() {
    let mut service = Service::start("").await;
    service.token = service.add_user("user@example.org", false);
    let all: Vec<Value> = (0..4)
        .map(|number| json!({"name": number.to_string(), "xpath": "/a"}))
        .collect();
    let saved = service.call("POST", "/subscriptions", all.into()).await;
    let first = service
        .call("GET", "/subscriptions?limit=2", Value::Null)
        .await;
    let after = format!(
        "/subscriptions?limit=2&after={}",
        first["next"].as_str().unwrap()
    );
    assert_eq!(first["items"], json!([saved[0], saved[1]]));
    assert_eq!(
        service.call("GET", &after, Value::Null).await,
        json!({"items": [saved[2], saved[3]], "next": null})
    );
    assert_eq!(
        error_response(&service, "GET", "/subscriptions?limit=1001", Value::Null)
            .await
            .0,
        422
    );
}

#[tokio::test]
async fn short_lists_are_paged_too() {
    let service = Service::start(HOSTS).await;
    let mute = json!({"xpath": "/a", "ends_at": "2999-01-01T00:00:00Z"});
    for (path, body) in [
        ("/mutes", mute),
        ("/teams", json!({"name": "a"})),
        ("/tokens", json!({})),
    ] {
        service.call("POST", path, body.clone()).await;
        service.call("POST", path, body).await;
    }
    for path in ["/mutes", "/teams", "/tokens", "/types"] {
        let all = service.list(path).await;
        let first = service
            .call("GET", &format!("{path}?limit=1"), Value::Null)
            .await;
        let rest = format!("{path}?after={}", first["next"].as_str().unwrap());
        assert_eq!(first["items"], json!(all[..1]), "{path}");
        assert_eq!(
            service.call("GET", &rest, Value::Null).await,
            json!({"items": all[1..], "next": null})
        );
    }
}

#[tokio::test]
async fn a_notice_is_read_back_as_the_webhook_got_it() {
    let service = Service::start(HOSTS).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    let report = service.list("/reports").await.remove(0);
    let path = format!("/reports/{}/notices", report["id"].as_str().unwrap());
    assert_eq!(service.list(&path).await, receiver.notices());
}

#[tokio::test]
async fn each_token_grants_only_its_own_purpose() {
    let mut service = Service::start(&format!(
        "{HOSTS}{}",
        HOSTS.replace("\"hosts\"", "\"other\"")
    ))
    .await;
    let admin = service.token.clone();
    let user = service.add_user("user@example.org", false);
    let pusher = service.printed_by(&["token", "add", "--source", "hosts"]);
    let scraper = service
        .call("POST", "/tokens", json!({"purpose": "metrics"}))
        .await;
    for (token, wanted) in [
        (admin.as_str(), [202, 202, 200, 200, 200]),
        (&user, [403, 403, 403, 200, 403]),
        (&pusher, [202, 403, 403, 403, 403]),
        (
            scraper["token"].as_str().unwrap(),
            [403, 403, 200, 403, 403],
        ),
        ("pb_unknown", [401; 5]),
    ] {
        service.token = token.to_owned();
        let got = [
            service
                .attempt("POST", "/sources/hosts/events", "<hosts/>".into())
                .await
                .status,
            service
                .attempt("POST", "/sources/other/events", "<hosts/>".into())
                .await
                .status,
            service.get("/metrics").await.status,
            service.get("/api/v1/channels").await.status,
            service.get("/api/v1/events/Source/hosts").await.status,
        ];
        assert_eq!(got, wanted);
    }
    service.token = admin;
    service
        .call(
            "DELETE",
            &format!("/tokens/{}", scraper["id"].as_str().unwrap()),
            Value::Null,
        )
        .await;
    service.token = scraper["token"].as_str().unwrap().to_owned();
    assert_eq!(service.get("/metrics").await.status, 401);
}

#[tokio::test]
async fn metrics_count_each_stage() {
    let service = Service::start(HOSTS).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("a", 9), ("b", 1)])).await;
    receiver.expect(&["matched a"]).await;
    let delivered = r#"pathbell_delivery_attempts_total{kind="webhook",outcome="delivered"} 1"#;
    let metrics = until("it is counted", async || {
        Some(service.get("/metrics").await.text).filter(|text| text.contains(delivered))
    })
    .await;
    for line in [
        r#"pathbell_payloads_total{source="hosts",outcome="accepted"} 2"#,
        r#"pathbell_notices_total{kind="matched"} 1"#,
        r#"pathbell_source_up{source="hosts"} 1"#,
        "pathbell_subscriptions 2",
        "pathbell_open_incidents 1",
    ] {
        assert!(
            metrics.lines().any(|found| found == line),
            "{line} in {metrics}"
        );
    }
}

#[tokio::test]
async fn the_description_allows_no_body_that_is_refused_for_its_shape() {
    let service = Service::start("").await;
    let description = service.get("/api/v1/openapi.json").await.json();
    let schemas = &description["components"]["schemas"];
    for (name, key) in [
        ("NewChannel", "url"),
        ("ChannelChange", "enabled"),
        ("NewExpectation", "state"),
    ] {
        assert_eq!(schemas[name]["additionalProperties"], false, "{name}");
        assert!(schemas[name]["properties"][key].is_object(), "{name}");
    }
    let tested = &schemas["BacktestRequest"]["properties"]["subscription"];
    assert_eq!(tested["$ref"], "#/components/schemas/NewSubscription");
    let body = &description["paths"]["/incidents/{id}/ack"]["post"]["requestBody"];
    assert_eq!(body["required"], false);
    assert!(body["content"]["application/json"]["schema"]["$ref"].is_string());
}

#[tokio::test]
async fn every_openapi_reference_resolves() {
    let service = Service::start("").await;
    let description = service.get("/api/v1/openapi.json").await;
    let references = description.text.split("\"$ref\":\"#").skip(1);
    let pointers: Vec<&str> = references
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    assert!(pointers.contains(&"/components/schemas/Problem"));
    let description = description.json();
    for pointer in pointers {
        assert!(description.pointer(pointer).is_some(), "{pointer}");
    }
}

//! Exceeding a limit gives an error that names it, and the service keeps running.

use serde_json::{Value, json};

use crate::support::*;

const PUSH: &str = "/sources/hosts/events";

fn inside_a_host(content: &str) -> String {
    format!("<hosts><Host name='a'>{content}</Host></hosts>")
}

#[tokio::test]
async fn exceeding_a_limit_gives_an_error_that_names_it() {
    let service = Service::start(HOSTS).await;
    let entities: String = (1..10)
        .map(|level| {
            format!(
                "<!ENTITY e{level} '{}'>",
                format!("&e{};", level - 1).repeat(10)
            )
        })
        .collect();
    let nested_entities = format!(
        "<!DOCTYPE hosts [<!ENTITY e0 'ha'>{entities}]>{}",
        inside_a_host("&e9;")
    );
    let repeated_entity = format!(
        "<!DOCTYPE hosts [<!ENTITY e '{}'>]>{}",
        "x".repeat(100_000),
        inside_a_host(&"&e;".repeat(50_000))
    );
    let deep = inside_a_host(&format!(
        "{}{}",
        "<a>".repeat(100_000),
        "</a>".repeat(100_000)
    ));
    let subscription = |xpath: String| json!({"name": "n", "xpath": xpath});
    let cases: [(&str, Value, &str); _] = [
        (PUSH, " ".repeat((64 << 20) + 1).into(), "limits.view_size"),
        (PUSH, nested_entities.into(), "limits.view_size"),
        (PUSH, repeated_entity.into(), "limits.view_size"),
        (PUSH, deep.into(), "limits.xml_depth"),
        (
            "/subscriptions",
            subscription(format!("/a[. = '{}']", "x".repeat(17_000))),
            "the expression is longer than",
        ),
        (
            "/subscriptions",
            subscription(format!("{}1{}", "(".repeat(5000), ")".repeat(5000))),
            "the expression nests more than",
        ),
        (
            "/subscriptions",
            vec![subscription("/a".into()); 10_001].into(),
            "at most 10000",
        ),
        (
            "/subscriptions",
            format!("[{}0]", "0,".repeat(2_500_000)).into(),
            "200000 in one list",
        ),
        ("/tokens", json!([null, null]), "not an array"),
    ];
    for (path, body, names) in cases {
        let answer = service.attempt("POST", path, body).await;
        assert!(
            [400, 413, 422].contains(&answer.status) && answer.text.contains(names),
            "{names}: {} {}",
            answer.status,
            answer.text
        );
    }
    let large = format!(
        "<hosts><Host name='a'>{}</Host><Host name='b'/></hosts>",
        "x".repeat(4 << 20)
    );
    let receipt = service.push(large).await;
    assert!(
        receipt["events"] == 1
            && receipt["remarks"][0]
                .as_str()
                .unwrap()
                .contains("limits.event_size"),
        "{receipt}"
    );
    assert_eq!(service.get("/api/v1/events/Host/a").await.status, 404);
    if cfg!(target_os = "linux") {
        assert!(
            service.peak_megabytes() < 250,
            "{} MB",
            service.peak_megabytes()
        );
    }
}

#[tokio::test]
async fn quotas_apply_to_users_but_not_admins() {
    let mut service =
        Service::start("[quotas]\nsubscriptions = 3\nunindexed_subscriptions = 1").await;
    let some = |xpath: &str, count| Value::from(vec![json!({"name": "n", "xpath": xpath}); count]);
    service.call("POST", "/subscriptions", some("/a", 4)).await;
    service.token = service.add_user("user@example.org", false);
    for (body, names) in [
        (some("/a", 4), " subscriptions, counting"),
        (some("not(//a)", 2), "slow to match"),
    ] {
        let answer = service.attempt("POST", "/subscriptions", body).await;
        assert!(
            answer.status == 403 && answer.text.contains(names),
            "{}",
            answer.text
        );
    }
    assert_eq!(
        service
            .call("POST", "/subscriptions", some("/a", 3))
            .await
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn under_overload_pushes_get_retry_after_and_memory_stays_bounded() {
    let service = Service::start(&format!("{HOSTS}[limits]\nview_size = '4MB'")).await;
    let view = axum::body::Bytes::from(inside_a_host(&"x".repeat(3 << 20)));
    let push = |_| tokio::spawn(Answer::to(service.request("POST", PUSH).body(view.clone())));
    let answers = futures_util::future::try_join_all((0..150).map(push))
        .await
        .unwrap();
    let (accepted, refused): (Vec<_>, Vec<_>) =
        answers.iter().partition(|answer| answer.status == 202);
    assert!(!accepted.is_empty() && !refused.is_empty());
    for answer in refused {
        assert!(
            answer.status == 503 && answer.headers.contains_key("retry-after"),
            "{}",
            answer.text
        );
    }
    if cfg!(target_os = "linux") {
        assert!(
            service.peak_megabytes() < 350,
            "{} MB, of 450 MB sent",
            service.peak_megabytes()
        );
    }
    service.push(hosts([("b", 1)])).await;
}

#[tokio::test]
async fn teams_do_not_multiply_quotas_and_a_lowered_quota_refuses_only_growth() {
    let quotas = |terms| format!("[quotas]\nexpression_terms = {terms}\nchannels = 3");
    let mut service = Service::start(&quotas(10)).await;
    let admin = service.token.clone();
    service.token = service.add_user("user@example.org", false);
    let team = service.call("POST", "/teams", json!({"name": "own"})).await["id"].take();
    let of_admin =
        (service.call_as(&admin, "POST", "/teams", json!({"name": "ops"}))).await["id"].take();
    let members = format!("/teams/{}/members", of_admin.as_str().unwrap());
    (service.call_as(
        &admin,
        "POST",
        &members,
        json!({"email": "user@example.org"}),
    ))
    .await;
    let six_terms = |team: &Value| json!({"name": "n", "xpath": "a|b|c|d|e|f", "team": team});
    let webhook =
        |team: &Value| json!({"kind": "webhook", "url": "http://127.0.0.1/", "team": team});

    let saved = (service.call("POST", "/subscriptions", six_terms(&Value::Null))).await;
    // With the user's own address these are three. The team's channel for a member does not count.
    service
        .call("POST", "/channels", webhook(&Value::Null))
        .await;
    service.call("POST", "/channels", webhook(&team)).await;
    for (path, body, quota) in [
        (
            "/subscriptions",
            &six_terms as &dyn Fn(&Value) -> Value,
            "terms in the conditions",
        ),
        (
            "/channels",
            &webhook,
            " channels, counting those of any team",
        ),
    ] {
        let answer = service.attempt("POST", path, body(&team)).await;
        assert!(
            answer.status == 403 && answer.text.contains(quota),
            "{}",
            answer.text
        );
        service.call("POST", path, body(&of_admin)).await;
    }

    service.kill();
    service.configure(&quotas(2));
    service.launch().await;
    let path = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    for (xpath, status) in [("a|b|c|d|e|f|g", 403), ("a|b|c|d|e|z", 200), ("a|b|c", 200)] {
        let answer = service
            .attempt("PATCH", &path, json!({"xpath": xpath}))
            .await;
        assert_eq!(answer.status, status, "{xpath}: {}", answer.text);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_edits_of_one_subscription_all_apply() {
    let service = Service::start("").await;
    let saved = (service.call(
        "POST",
        "/subscriptions",
        json!({"name": "n", "xpath": "/a"}),
    ))
    .await;
    let path = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    let changes = [
        ("name", "new"),
        ("xpath", "/b"),
        ("hold", "5m"),
        ("repeat", "never"),
        ("watch", "/c"),
    ];
    let edits = changes.map(|(key, value)| service.call("PATCH", &path, json!({key: value})));
    futures_util::future::join_all(edits).await;
    let stored = service.call("GET", &path, Value::Null).await;
    assert!(
        changes.iter().all(|(key, value)| stored[key] == *value),
        "{stored}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_long_polls_of_a_users_links_do_not_wait_for_each_other() {
    let mut service = Service::start(HOSTS).await;
    service.token = service.add_user("user@example.org", false);
    let pull = json!({"node": "other", "type": "Host", "filter": "/*", "namespaces": {}, "views": 0, "advice": []});
    let paths = Vec::from_iter((0..20).map(|number| format!("/links/l{number}")));
    let started = std::time::Instant::now();
    let pulls = (paths.iter()).map(|path| service.call("POST", path, pull.clone()));
    futures_util::future::join_all(pulls).await;
    // Each waits 2 s for a change, so two at a time would take 20 s.
    assert!(started.elapsed().as_secs() < 18);
}

//! Mistakes that the API points out instead of accepting them silently.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn saving_names_the_likely_type_and_field() {
    let service = Service::start(HOSTS).await;
    let view = "<hosts><Host name='a'><Disk>50</Disk></Host></hosts>";
    service.push(view.to_owned()).await;
    let typos = json!({"name": "n", "type": "Hots", "xpath": "//Host[Dsik > 80]"});
    let saved = service.call("POST", "/subscriptions", typos).await;
    let warnings = saved["warnings"].to_string();
    assert!(
        warnings.contains("mean Host?") && warnings.contains("mean Disk?"),
        "{warnings}"
    );

    // An answer can be sent back with its warnings.
    let (path, mut mended) = (
        format!("/subscriptions/{}", saved["id"].as_str().unwrap()),
        saved,
    );
    (mended["type"], mended["xpath"]) = ("Host".into(), "//Host[Disk > 80]".into());
    assert_eq!(
        service.call("PATCH", &path, mended).await["warnings"],
        json!([])
    );

    let one = |number| {
        let field = if number == 299 { "Dsik" } else { "Disk" };
        json!({"name": "n", "type": "Host", "xpath": format!("//Host[{field} > {number}]")})
    };
    let saved = service
        .call("POST", "/subscriptions", (0..300).map(one).collect())
        .await;
    let warned = (0..300).filter(|index| saved[index]["warnings"] != json!([]));
    assert_eq!(Vec::from_iter(warned), [299]);
}

#[tokio::test]
async fn deleting_the_only_channel_warns() {
    let service = Service::start(HOSTS).await;
    let (_, lone) = service
        .subscribe(json!({"name": "Lone", "xpath": BUSY}))
        .await;
    let (_, other) = service
        .subscribe(json!({"name": "Other", "xpath": BUSY}))
        .await;
    let path = |kind: &str, id: &Value| format!("/{kind}/{}", id.as_str().unwrap());
    let both = json!({"channels": [lone["channels"][0], other["channels"][0]]});
    service
        .call("PATCH", &path("subscriptions", &lone["id"]), both)
        .await;
    service
        .call("DELETE", &path("subscriptions", &other["id"]), Value::Null)
        .await;

    let delete = async |of: &Value| {
        service
            .attempt("DELETE", &path("channels", &of["channels"][0]), Value::Null)
            .await
    };
    assert_eq!(delete(&other).await.status, 204);
    assert!(
        delete(&lone).await.json()["warnings"][0]
            .as_str()
            .unwrap()
            .contains("“Lone”")
    );
    let listed = service.list("/subscriptions").await.pop().unwrap();
    assert!(listed["warnings"].to_string().contains("no active channel"));
}

#[tokio::test]
async fn incidents_are_filtered_by_subscription() {
    let service = Service::start(HOSTS).await;
    let (_, wanted) = service.subscribe(json!({"xpath": BUSY})).await;
    service.subscribe(json!({"xpath": BUSY})).await;
    service.push(hosts([("a", 9), ("b", 9)])).await;
    service.push(hosts([("a", 1)])).await;
    let path = format!("/incidents?subscription={}", wanted["id"].as_str().unwrap());
    let incidents = service.list(&path).await;
    assert_eq!(
        Vec::from_iter(incidents.iter().map(|one| &one["subscription"])),
        [&wanted["id"]; 2]
    );
    assert_eq!(service.list(&format!("{path}&state=open")).await.len(), 1);
}

#[tokio::test]
async fn every_route_refuses_an_unknown_query_parameter() {
    let service = Service::start(HOSTS).await;
    let description = service.call("GET", "/openapi.json", Value::Null).await;
    for (path, operations) in description["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let path = path.replace(['{', '}'], "") + "?stat=open";
            let answer = service
                .attempt(&method.to_uppercase(), &path, Value::Null)
                .await;
            let is_refused = answer.status == 400 && answer.text.contains("stat: no such query");
            assert!(is_refused, "{method} {path}: {}", answer.text);
        }
    }
}

#[tokio::test]
async fn the_command_line_issues_a_token_for_a_saved_source() {
    let mut service = Service::start("").await;
    let source =
        json!({"name": "hosts", "kind": "push", "type": "Host", "split": "//Host", "key": "@name"});
    service.call("POST", "/sources", source).await;
    assert!(
        !service
            .run(&["token", "add", "--source", "host"])
            .status
            .success()
    );
    service.token = service.printed_by(&["token", "add", "--source", "hosts"]);
    assert_eq!(service.push(hosts([("a", 1)])).await["events"], 1);
}

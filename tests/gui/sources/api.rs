use serde_json::{Value, json};

use super::{DATA_FOLDER, Feed, grid_service, machines, wait_for_status, write};
use crate::support::{HOSTS, Service, until};

#[tokio::test]
async fn a_database_is_browsed_previewed_saved_changed_and_deleted() {
    let mut service = grid_service("").await;
    let url = "sqlite:data/grid.db";
    let tables = service
        .call("POST", "/sources/-/tables", json!({"url": url}))
        .await;
    let table = |name, is_view| json!({"name": name, "is_view": is_view});
    assert_eq!(
        tables["items"],
        json!([
            table("disk", false),
            table("machine", false),
            table("machine_status", true)
        ])
    );
    let draft = json!({"kind": "sql", "url": url, "view": "machine_status"});
    let preview = service.call("POST", "/sources/-/preview", draft).await;
    assert_eq!(
        (&preview["events"], &preview["keys"]),
        (&json!(3), &json!(["@Hostname"]))
    );
    assert!(service.list("/sources").await.is_empty());

    let mut table = machines("grid", url);
    assert_eq!(
        service.call("POST", "/sources", table.clone()).await["settings"],
        table
    );
    assert_eq!(
        service
            .attempt("POST", "/sources", table.clone())
            .await
            .status,
        409
    );
    assert_eq!(wait_for_status(&service, "grid", "ok").await["things"], 3);

    table["nest"] = json!([{"path": "Disk", "query": r#"SELECT hostname AS parent, mount AS "@Mount" FROM disk"#}]);
    service.call("PUT", "/sources/grid", table.clone()).await;
    let event = "/api/v1/events/Machine/ce01";
    until("the nest shows", async || {
        service
            .get(event)
            .await
            .text
            .contains("/scratch")
            .then_some(())
    })
    .await;

    service.kill();
    service.launch().await;
    assert_eq!(
        wait_for_status(&service, "grid", "ok").await["settings"],
        table
    );
    table["name"] = "other".into();
    assert_eq!(
        service.attempt("PUT", "/sources/grid", table).await.status,
        422
    );
    service.call("DELETE", "/sources/grid", Value::Null).await;
    assert!(service.list("/sources").await.is_empty());
    until("its things go", async || {
        (service.get(event).await.status == 404).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_configured_source_leads_a_saved_one_and_is_read_only() {
    let service = Service::start(&format!("{DATA_FOLDER}{HOSTS}")).await;
    write(
        &service,
        "data/hosts.xml",
        "<hosts><Host name='a'/><Host name='b'/><Host/></hosts>",
    );
    let table = json!({"name": "spare", "kind": "file", "type": "Host", "url": "data/*.xml", "split": "//Host", "key": "@name", "every": "1h"});
    service.call("POST", "/sources", table.clone()).await;
    let spare = wait_for_status(&service, "spare", "ok").await;
    assert_eq!(
        spare["remarks"],
        json!(["record 3, <Host>, has an empty key (@name)"])
    );
    service.push("<hosts><Host name='a'/></hosts>".into()).await;
    assert_eq!(
        wait_for_status(&service, "spare", "ok").await["overlap"],
        json!([{"source": "hosts", "shared": 1, "led_by_this": 0, "led_by_other": 1}])
    );
    assert_eq!(
        service.attempt("PUT", "/sources/hosts", table).await.status,
        403
    );
    assert_eq!(
        service
            .attempt("DELETE", "/sources/hosts", Value::Null)
            .await
            .status,
        403
    );
    assert_eq!(
        service
            .attempt("POST", "/sources/hosts/poll", Value::Null)
            .await
            .status,
        422
    );

    write(&service, "data/hosts.xml", "<hosts>");
    service
        .call("POST", "/sources/spare/poll", Value::Null)
        .await;
    assert!(
        wait_for_status(&service, "spare", "failing").await["error"]
            .as_str()
            .unwrap()
            .contains("hosts.xml")
    );
}

#[tokio::test]
async fn saved_secrets_are_hidden_and_sent_to_one_server_only() {
    let service = Service::start("").await;
    let (feed, other) = (Feed::start().await, Feed::start().await);
    let table = json!({
        "name": "feed", "kind": "http", "type": "Host", "split": "//Host", "key": "@name",
        "url": format!("http://u:hush1@{}/first?key=hush2", feed.address), "headers": {"X-Key": "hush3 ${PATH}"},
    });
    let shown = service.call("POST", "/sources", table).await;
    feed.request_for("/first").await;
    let moved = |from: &str, to: &str| -> Value {
        serde_json::from_str(&shown["settings"].to_string().replace(from, to)).unwrap()
    };
    service
        .call("PUT", "/sources/feed", moved("/first", "/second"))
        .await;
    let request = feed.request_for("/second?key=hush2").await;
    assert!(
        request.contains("hush3 ${PATH}") && request.contains("Basic dTpodXNoMQ=="),
        "{request}"
    );

    for (method, path) in [("PUT", "/sources/feed"), ("POST", "/sources/-/preview")] {
        let answer = service
            .attempt(method, path, moved(&feed.address, &other.address))
            .await;
        assert!(
            answer.status == 422 && answer.text.contains("again"),
            "{}",
            answer.text
        );
    }
    assert!(other.requests.lock().unwrap().is_empty());
    let seen = format!(
        "{shown} {} {}",
        service.get("/api/v1/sources").await.text,
        service.log()
    );
    assert!(!seen.contains("hush"), "{seen}");
}

#[tokio::test]
async fn a_source_that_has_lost_its_name_or_folder_says_so_and_the_service_runs() {
    let mut service = grid_service("").await;
    for name in ["hosts", "grid"] {
        service
            .call("POST", "/sources", machines(name, "sqlite:data/grid.db"))
            .await;
    }
    service.kill();
    service.configure(HOSTS);
    service.launch().await;
    assert!(
        wait_for_status(&service, "grid", "failing").await["error"]
            .as_str()
            .unwrap()
            .contains("data_folders")
    );
    let stopped = service.list("/sources").await.pop().unwrap();
    assert_eq!(stopped["status"], "stopped");
    assert_eq!(
        stopped["error"],
        "a source in the configuration file has taken its name"
    );

    let renamed = json!({"name": "renamed", "kind": "push", "type": "T", "key": "@n"});
    assert_eq!(
        service.call("PUT", "/sources/hosts", renamed).await["status"],
        "waiting"
    );
    let names: Vec<Value> = service
        .list("/sources")
        .await
        .iter()
        .map(|source| source["name"].clone())
        .collect();
    assert_eq!(names, ["hosts", "renamed", "grid"]);
}

#[tokio::test]
async fn the_filter_counts_its_unindexed_subscriptions_by_user() {
    let service = Service::start(HOSTS).await;
    for xpath in ["//Host[@load > 5]", "//Host[@load > @limit]"] {
        service
            .call(
                "POST",
                "/subscriptions",
                json!({"name": "s", "xpath": xpath}),
            )
            .await;
    }
    service.push("<hosts><Host name='a'/></hosts>".into()).await;
    let figures = service.call("GET", "/filter", Value::Null).await;
    assert_eq!(figures["unindexed"], 1);
    assert_eq!(
        figures["unindexed_by_user"],
        json!([{"email": crate::support::ADMIN, "subscriptions": 1}])
    );
}

#[tokio::test]
async fn subscriptions_may_use_the_prefixes_of_a_saved_sources_preset() {
    let service = Service::start("").await;
    let source = json!({"name": "news", "kind": "push", "preset": "atom"});
    service.call("POST", "/sources", source).await;
    let (receiver, _) = service.subscribe(json!({"xpath": "//atom:entry"})).await;
    let entry = "<entry xmlns='http://www.w3.org/2005/Atom'><id>urn:a</id></entry>";
    service
        .call("POST", "/sources/news/events", entry.into())
        .await;
    receiver.expect(&["matched urn:a"]).await;
}

//! Reloading the configuration on SIGHUP.

use serde_json::{Value, json};

use crate::support::{Answer, BUSY, HOSTS, Service, client, hosts, postgres_database, until};

/// Sends SIGHUP, and waits for a new line with this text in the log.
async fn reload(service: &Service, logged: &str) {
    let before = service.log().matches(logged).count();
    service.signal("HUP");
    until(&format!("the log says {logged:?}"), async || {
        (service.log().matches(logged).count() > before).then_some(())
    })
    .await;
}

async fn reloads_on(database: &str) {
    let configure = |service: &Service, rest: &str| {
        service.configure(&format!("database = '{database}'\n{rest}"))
    };
    let racks = "[[source]]\nname = 'racks'\nkind = 'push'\ntype = 'Rack'\nkey = '@name'\n";
    let mut service = Service::start(&format!("database = '{database}'\n{racks}")).await;
    let (receiver, _) = service.subscribe(json!({"xpath": BUSY})).await;

    configure(&service, HOSTS);
    reload(&service, "reloading the configuration: source").await;
    service.push(hosts([("a", 9)])).await;
    let pushed = service.attempt("POST", "/sources/racks/events", "<Rack name='r'/>".into());
    assert_eq!(pushed.await.status, 404);
    assert_eq!(service.log().matches("ready at").count(), 1);

    configure(&service, "[[source");
    reload(&service, "line 3, column").await;
    let metrics = async |service: &Service| {
        let request = client().get(format!("{}/metrics", service.url));
        Answer::to(request.bearer_auth(&service.token)).await.text
    };
    assert!(metrics(&service).await.contains("pathbell_reload_failed 1"));
    service.configure(&format!("database = 'sqlite:other.db'\n{HOSTS}"));
    reload(&service, "need a restart: database").await;
    service.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched a", "matched b"]).await;
    assert!(metrics(&service).await.contains("pathbell_reload_failed 0"));

    configure(
        &service,
        &format!("{HOSTS}[limits]\nexpression_size = '30B'"),
    );
    reload(&service, "reloading the configuration: limits").await;
    let long = json!({"xpath": format!("//Host[@name = '{}']", "a".repeat(30))});
    until("the new limit applies", async || {
        let request = client().post(format!("{}/api/v1/preview", service.url));
        let answer = Answer::to(request.bearer_auth(&service.token).body(long.to_string())).await;
        (answer.status == 422).then_some(())
    })
    .await;
    service.push(hosts([("a", 1)])).await;
    (receiver.expect(&["matched a", "matched b", "restored a"])).await;
    let account = service.call("GET", "/account", Value::Null).await;
    assert_eq!(account["admin"], true);
    assert!(service.terminate().await.success());
}

#[tokio::test]
async fn sources_and_limits_reload_and_a_bad_file_changes_nothing_on_sqlite() {
    reloads_on("sqlite:pathbell.db").await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn sources_and_limits_reload_and_a_bad_file_changes_nothing_on_postgres() {
    reloads_on(&postgres_database().await).await;
}

#[tokio::test]
async fn queued_mail_goes_to_the_mail_server_of_the_reloaded_file() {
    let port = crate::support::free_port();
    let dead =
        format!("[mail]\nfrom = 'p@example.org'\nhost = '127.0.0.1'\nport = {port}\ntls = 'none'");
    let service = Service::start(&dead).await;
    (service.call("POST", "/users", json!({"email": "new@example.org"}))).await;
    service.configure("");
    reload(&service, "reloading the configuration: mail").await;
    service.mailed_link("new@example.org", "/password/").await;
}

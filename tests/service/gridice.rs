//! GridICE's own example, from SQL to a mail and a webhook; and the demo.

use serde_json::{Value, json};

use crate::support::*;

const S1: &str = "//GridICE:Event/GridICE:Machine[@RoleName = 'ce-access-node'] \
    and //GridICE:Event/GridICE:Machine/GridICE:DaemonsInfo/GridICE:Process[@Status < 1] \
    and //GridICE:Event/GridICE:Machine[contains(@Hostname, '.ba.infn.it')]";

const CONFIGURATION: &str = r#"
[namespaces]
GridICE = "urn:gridice"

[[source]]
name = "machines"
kind = "sql"
type = "Machine"
url = "sqlite:grid.db"
query = 'SELECT host AS "@Hostname", role AS "@RoleName" FROM machine'
key = "@Hostname"
every = "100ms"
namespace = "urn:gridice"

[[source.nest]]
path = "DaemonsInfo/Process"
query = 'SELECT host AS parent, name AS "@Name", status AS "@Status" FROM process'
"#;

#[tokio::test]
async fn a_dead_daemon_is_notified_acknowledged_and_restored_across_an_outage() {
    let mut service = Service::new(CONFIGURATION);
    let grid = service.path("grid.db");
    let tables = "CREATE TABLE machine (host, role); CREATE TABLE process (host, name, status);
        INSERT INTO machine VALUES ('ce.ba.infn.it', 'ce-access-node'), ('wn.ba.infn.it', 'worker-node');
        INSERT INTO process SELECT host, 'gatekeeper', 1 FROM machine";
    sqlite(&grid, tables).await;
    service.token = service.add_user("operator@example.org", false);
    service.launch().await;
    service.add_user(ADMIN, true);
    service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "S1 by mail", "xpath": S1}),
        )
        .await;
    let (receiver, _) = service.subscribe(json!({"xpath": S1})).await;

    sqlite(&grid, "UPDATE process SET status = 0").await;
    receiver.expect(&["matched ce.ba.infn.it"]).await;
    let (subject, text) = until("a mail comes", async || {
        service.mails("operator@example.org").pop()
    })
    .await;
    assert!(subject.contains("ce.ba.infn.it"), "{subject}");
    assert!(
        text.contains("S1 by mail") && text.contains("gatekeeper") && !text.contains('<'),
        "{text}"
    );
    let incident = receiver.notices()[0]["incident"]
        .as_str()
        .unwrap()
        .to_owned();
    let acknowledged = service
        .call(
            "POST",
            &format!("/incidents/{incident}/ack"),
            json!({"comment": "on it"}),
        )
        .await;
    assert_eq!(
        acknowledged["acknowledgement"]["by"],
        "operator@example.org"
    );

    sqlite(&grid, "ALTER TABLE machine RENAME TO away").await;
    let (_, text) = until("the admin is notified of the outage", async || {
        service.mails(ADMIN).pop()
    })
    .await;
    assert!(text.contains("no such table"), "{text}");
    assert_eq!(service.list("/incidents?state=open").await.len(), 2);

    sqlite(
        &grid,
        "UPDATE process SET status = 1; ALTER TABLE away RENAME TO machine",
    )
    .await;
    receiver
        .expect(&["matched ce.ba.infn.it", "restored ce.ba.infn.it"])
        .await;
    assert_eq!(
        service.list("/incidents?state=open").await,
        [] as [Value; 0]
    );
}

#[tokio::test]
async fn the_demo_prints_a_link_that_signs_in_and_mails_a_first_report() {
    let mut service = Service::new("");
    let listen = service.url.replace("http://", "");
    service
        .launch_as(service.command(&["demo", "--listen", &listen, "--data", "."]))
        .await;
    let log = service.log();
    let link = log
        .split_whitespace()
        .find(|word| word.contains("/sign-in/"))
        .unwrap();
    assert!(
        Answer::to(service.client.get(link))
            .await
            .headers
            .contains_key("set-cookie")
    );
    until("S1 is notified", async || {
        let mails = service.mails("operator@example.org");
        mails
            .into_iter()
            .find(|(_, text)| text.contains("S1") && text.contains(".ba.infn.it"))
    })
    .await;
    assert!(service.terminate().await.success());
}

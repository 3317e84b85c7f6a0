//! Sites that share aggregates, and the simulator.

use serde_json::{Value, json};

use crate::support::{HOSTS, Receiver, Service, hosts, sqlite, until};

const SECRET: &str = "a secret that only this test knows";
const LOAD: &str = "[[aggregate]]
name = 'load'
type = 'Host'
value = '/Event/Host/@load'
reduce = 'sum'
states = { step = 1 }
";

/// `keys` go in `[federation]`, and `more` after the aggregate `load`.
fn configuration(node: &str, peer: &Service, keys: &str, more: &str) -> String {
    let federation = format!(
        "node = '{node}'\npeers = ['{}']\nround = '50ms'\n{keys}",
        peer.url
    );
    format!("{HOSTS}[federation]\n{federation}\n{LOAD}{more}")
}

/// Starts nodes with these loads, each of which knows only the next.
async fn ring(loads: &[u32], grace: &str, more: &str) -> Vec<Service> {
    let mut nodes: Vec<Service> = loads.iter().map(|_| Service::new("")).collect();
    let keys = format!("secret = '{SECRET}'\ngrace = '{grace}'");
    for (index, load) in loads.iter().enumerate() {
        let next = &nodes[(index + 1) % loads.len()];
        let configuration = configuration(&format!("n{index}"), next, &keys, more);
        let node = &mut nodes[index];
        node.configure(&configuration);
        node.token = node.add_user("admin@example.org", true);
        node.launch().await;
        node.push(hosts([("a", *load)])).await;
    }
    nodes
}

async fn aggregate(node: &Service, name: &str) -> String {
    node.get(&format!("/api/v1/events/Aggregate/{name}"))
        .await
        .text
}

/// Waits until the aggregate's event is the same on all nodes, and contains all these parts.
async fn converge(nodes: &[Service], name: &str, parts: &[&str]) {
    until(&format!("all nodes have {parts:?}"), async || {
        let first = aggregate(&nodes[0], name).await;
        for node in &nodes[1..] {
            (aggregate(node, name).await == first).then_some(())?;
        }
        parts.iter().all(|part| first.contains(part)).then_some(())
    })
    .await;
}

/// The kinds of the notices about the aggregate `load`, or about its outage.
fn kinds(receiver: &Receiver) -> Vec<String> {
    let mut notices = receiver.notices();
    notices.retain(|notice| notice["event"]["key"] == "load" || notice["source"] == "load");
    let kind = |notice: &Value| notice["kind"].as_str().unwrap().to_owned();
    notices.iter().map(kind).collect()
}

async fn wait_for_notice(receiver: &Receiver, kind: &str) {
    until(kind, async || {
        kinds(receiver).into_iter().find(|one| one == kind)
    })
    .await;
}

#[tokio::test]
async fn nodes_agree_through_a_change_a_crash_and_a_return() {
    let mut nodes = ring(&[10, 20, 90], "2s", "").await;
    let top = r#"<Top><Value Node="n2">90</Value><Value Node="n1">20</Value><Value Node="n0">10</Value></Top>"#;
    converge(
        &nodes,
        "load",
        &[
            r#"Nodes="3" Complete="true"><Sum>120</Sum><Average>40</Average>"#,
            top,
        ],
    )
    .await;
    converge(&nodes, "publishers", &["<Sum>3</Sum>"]).await;

    nodes[2].push(hosts([("a", 2), ("b", 3)])).await;
    converge(
        &nodes,
        "load",
        &["<Sum>35</Sum>", "<Min>5</Min><Max>20</Max>"],
    )
    .await;
    nodes[2].kill();
    converge(&nodes[..2], "load", &[r#"Nodes="2""#, "<Sum>30</Sum>"]).await;
    nodes[2].launch().await;
    converge(&nodes, "load", &[r#"Nodes="3""#, "<Sum>35</Sum>"]).await;
}

#[tokio::test]
async fn a_clean_leave_needs_no_grace_and_an_incomplete_result_is_no_recovery() {
    let mut nodes = ring(&[10, 90], "1h", "").await;
    let (receiver, _) = nodes[0]
        .subscribe(json!({"xpath": "//Aggregate[@Name = 'load']/Sum > 50"}))
        .await;
    until("the sum matches", async || receiver.notices().pop()).await;
    // Each admin is subscribed to the sources' health from the start.
    converge(&nodes, "subscribers", &["<Sum>2</Sum>"]).await;

    assert!(nodes[1].terminate().await.success());
    converge(
        &nodes[..1],
        "load",
        &[r#"Nodes="1" Complete="false"><Sum>10</Sum>"#],
    )
    .await;
    assert_eq!(nodes[0].list("/incidents?state=open").await.len(), 1);
    wait_for_notice(&receiver, "blind").await;
    // A restart does not forget the missing node.
    nodes[0].kill();
    nodes[0].launch().await;
    nodes[0].push(hosts([("a", 11)])).await;
    converge(
        &nodes[..1],
        "load",
        &[r#"Complete="false"><Sum>11</Sum>"#, r#"MissingNodes="1""#],
    )
    .await;

    nodes[1].launch().await;
    nodes[1].push(hosts([("a", 5)])).await;
    wait_for_notice(&receiver, "restored").await;
    wait_for_notice(&receiver, "resumed").await;
    let mut received = kinds(&receiver);
    received.sort();
    assert_eq!(received, ["blind", "matched", "restored", "resumed"]);

    assert!(nodes[1].terminate().await.success());
    converge(&nodes[..1], "load", &[r#"Complete="false""#]).await;
    let keys = format!("secret = '{SECRET}'\nmax_expected_nodes = 1");
    let alone = configuration("n0", &nodes[1], &keys, "");
    nodes[0].kill();
    nodes[0].configure(&alone);
    nodes[0].launch().await;
    converge(&nodes[..1], "load", &[r#"Nodes="1" Complete="true""#]).await;
}

#[tokio::test]
async fn a_source_that_is_out_at_one_site_makes_the_result_incomplete_at_all() {
    let table = "[[source]]\nname = 'table'\nkind = 'sql'\ntype = 'Host'\nurl = 'sqlite:hosts.db'\nkey = '@name'\n\
        query = 'SELECT name AS \"@name\", 5 AS \"@load\" FROM host'\nevery = '100ms'\nblind_after = '200ms'\n";
    let mut nodes = ring(&[10, 90], "1h", "").await;
    let path = nodes[1].path("hosts.db");
    sqlite(&path, "CREATE TABLE host AS SELECT 'b' AS name").await;
    let with_table = configuration("n1", &nodes[0], &format!("secret = '{SECRET}'"), table);
    nodes[1].kill();
    nodes[1].configure(&with_table);
    nodes[1].launch().await;
    converge(&nodes, "load", &[r#"Complete="true"><Sum>105</Sum>"#]).await;
    let subscription =
        json!({"type": "Aggregate", "xpath": "//Aggregate[@Name = 'load']/Sum > 500"});
    let (receiver, _) = nodes[0].subscribe(subscription).await;

    sqlite(&path, "ALTER TABLE host RENAME TO away").await;
    converge(
        &nodes,
        "load",
        &[r#"Complete="false"><Sum>105</Sum>"#, r#"BlindNodes="1""#],
    )
    .await;
    receiver.expect(&["blind"]).await;
    sqlite(&path, "ALTER TABLE away RENAME TO host").await;
    converge(&nodes, "load", &[r#"Complete="true""#]).await;
    receiver.expect(&["blind", "resumed"]).await;
}

#[tokio::test]
async fn a_node_that_restarts_publishes_nothing_until_it_has_caught_up() {
    let mut nodes = ring(&[10, 90], "1h", "").await;
    converge(&nodes, "load", &["<Sum>100</Sum>"]).await;
    nodes.iter_mut().for_each(Service::kill);
    let warnings = |node: &Service| node.log().matches("unreachable").count();
    let before = warnings(&nodes[0]);
    nodes[0].launch().await;
    nodes[0].push(hosts([("a", 11)])).await;
    until("the node has been alone for many rounds", async || {
        (warnings(&nodes[0]) > before).then_some(())
    })
    .await;
    converge(&nodes[..1], "load", &["<Sum>100</Sum>"]).await;
    nodes[1].launch().await;
    converge(&nodes, "load", &["<Sum>101</Sum>"]).await;
}

#[tokio::test]
async fn a_node_with_another_secret_or_a_taken_name_stays_out_and_says_why() {
    let nodes = ring(&[10], "1h", "").await;
    for (name, secret, cause) in [
        (
            "n1",
            "another secret, just as long",
            "it has another federation.secret",
        ),
        ("n0", SECRET, "it has the same federation.node"),
    ] {
        let other = Service::start(&configuration(
            name,
            &nodes[0],
            &format!("secret = '{secret}'"),
            "",
        ))
        .await;
        other.push(hosts([("a", 5)])).await;
        until(cause, async || other.log().contains(cause).then_some(())).await;
        assert!(!other.log().contains(secret));
        assert_eq!(other.run(&["check"]).status.success(), secret == SECRET);
        converge(&[other], "load", &[r#"Nodes="1""#, "<Sum>5</Sum>"]).await;
        converge(&nodes, "load", &[r#"Nodes="1""#, "<Sum>10</Sum>"]).await;
    }
}

#[tokio::test]
async fn with_no_federation_an_aggregate_covers_the_one_node_until_it_is_unconfigured() {
    let mut node = [Service::start(&format!("{HOSTS}{LOAD}")).await];
    node[0].push(hosts([("a", 1), ("b", 2)])).await;
    converge(
        &node,
        "load",
        &[r#"Nodes="1" Complete="true"><Sum>3</Sum>"#],
    )
    .await;
    node[0].kill();
    node[0].configure(HOSTS);
    node[0].launch().await;
    until("the aggregate is gone", async || {
        (node[0].get("/api/v1/events/Aggregate/load").await.status == 404).then_some(())
    })
    .await;
}

#[test]
fn the_simulator_prints_a_table_or_json_and_draws_a_plot() {
    let service = Service::new("");
    let simulate = [
        "simulate", "dias", "--nodes", "12", "--loss", "20%", "--churn", "0.3", "--grace", "20",
    ];
    let table = service.printed_by(&[&simulate[..], &["--svg", "plot.svg"]].concat());
    let phases: Vec<&str> = table
        .lines()
        .filter_map(|line| line.split(' ').next())
        .collect();
    assert_eq!(
        phases,
        [
            "Phase", "start", "change", "leave", "return", "settle", "quiet"
        ]
    );
    let svg = std::fs::read_to_string(service.path("plot.svg")).unwrap();
    let plot = roxmltree::Document::parse(&svg).unwrap();
    assert_eq!(
        plot.descendants()
            .filter(|node| node.has_tag_name("polyline"))
            .count(),
        4
    );

    let report: Value =
        serde_json::from_str(&service.printed_by(&[&simulate[..], &["--json"]].concat())).unwrap();
    assert_eq!(&report["exact"], &json!(true));
    assert_eq!(&report["phases"][2]["nodes"], &json!(8));
    let lossy = service.run(&[
        "simulate", "dias", "--nodes", "3", "--loss", "1", "--epochs", "5",
    ]);
    assert_eq!(lossy.status.code(), Some(1));
}

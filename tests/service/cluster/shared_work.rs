//! A healthy cluster: the state that nodes share, and the work that only one of them does.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{lease_holder, leases, start, start_with_lease, wait_for_nodes};
use crate::support::{
    BUSY, HOSTS, Service, hosts, postgres_copy_of, postgres_database, until, until_every,
};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn nodes_that_get_the_same_things_at_once_open_one_incident_each() {
    let nodes = start_with_lease::<3>(&postgres_database().await, HOSTS, "1m").await;
    wait_for_nodes(&nodes[0], &["n0", "n1", "n2"]).await;
    let (receiver, _) = nodes[2].subscribe(json!({"xpath": BUSY})).await;
    for load in [9, 1, 9, 1] {
        // Each node gets the things in a different order, which could cause a deadlock.
        let view = |stride: usize| hosts((0..200).map(|n| (n * stride % 200, load)));
        join_all(
            nodes
                .iter()
                .zip([1, 199, 77])
                .map(|(node, stride)| node.push(view(stride))),
        )
        .await;
    }
    nodes[1].push(hosts([("last", 9)])).await;
    until("all is notified", async || {
        receiver
            .summaries()
            .pop()
            .filter(|last| last == "matched last")
    })
    .await;
    let received = receiver.summaries();
    assert_eq!(received.len(), 801);
    for (round, kind) in received
        .chunks(200)
        .zip(["matched", "restored", "matched", "restored"])
    {
        let expected = BTreeSet::from_iter((0..200).map(|n| format!("{kind} {n}")));
        assert_eq!(BTreeSet::from_iter(round.iter().cloned()), expected);
    }
    assert!(
        receiver.deliveries().len()
            == BTreeSet::from_iter(
                receiver
                    .deliveries()
                    .iter()
                    .map(|sent| sent.report["id"].to_string())
            )
            .len()
    );
    for node in &nodes {
        assert!(!node.log().contains("ERROR"), "{}", node.log());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn changes_saved_on_one_node_apply_on_all_at_once() {
    let [first, second] = start(&postgres_database().await, "").await;
    let source = json!({"name": "hosts", "kind": "push", "type": "Host", "split": "/hosts/Host", "key": "@name", "mode": "stream"});
    first.call("POST", "/sources", source).await;
    // A new subscription does not catch up with stream events, so only an up-to-date filter matches
    // them.
    for round in 0..5 {
        let (receiver, _) = first
            .subscribe(json!({"xpath": format!("//Host[@load = {round}]")}))
            .await;
        second.push(hosts([(round, round)])).await;
        receiver.expect(&[&format!("matched {round}")]).await;
    }
    second.call("DELETE", "/sources/hosts", Value::Null).await;
    until("the first node drops the source", async || {
        let answer = first
            .attempt("POST", "/sources/hosts/events", "<hosts/>".into())
            .await;
        (answer.status == 404).then_some(())
    })
    .await;
}

/// Serves a feed in which host `a` has the number of earlier polls as its load. Returns the URL and
/// the poll counter.
async fn counting_feed() -> (String, Arc<AtomicUsize>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let polls = Arc::new(AtomicUsize::new(0));
    let counter = polls.clone();
    let answer = async move || hosts([("a", counter.fetch_add(1, Ordering::Relaxed) as u32)]);
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    (url, polls)
}

fn polled_source(name: &str, url: &str, keys: &str) -> String {
    format!(
        "[[source]]\nname = '{name}'\nkind = 'http'\ntype = '{name}'\nurl = '{url}'\nsplit = '/hosts/Host'\nkey = '@name'\n{keys}\n"
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn sources_spread_are_polled_once_and_move_when_their_node_dies() {
    let feeds = join_all((0..3).map(|_| counting_feed())).await;
    let sources = feeds
        .iter()
        .zip(["a", "b", "c"])
        .map(|((url, _), name)| polled_source(name, url, "every = '1h'"));
    let mut nodes = start::<3>(&postgres_database().await, &String::from_iter(sources)).await;
    until("each node has a source", async || {
        let leases = leases(&nodes[0]).await;
        let readers = leases
            .iter()
            .filter(|(_, name)| name.len() == 1)
            .map(|(node, _)| node);
        (BTreeSet::from_iter(readers).len() == 3).then_some(())
    })
    .await;
    // A node polls a source as soon as it takes the lease.
    let poller = lease_holder(&nodes[0], "a").await;
    until("the lease holder has polled", async || {
        let metrics = nodes[poller].get("/metrics").await.text;
        metrics
            .contains(r#"source="a",outcome="stored""#)
            .then_some(())
    })
    .await;

    // Whichever node gets the request, only the lease holder polls.
    let polls = || feeds[0].1.load(Ordering::Relaxed);
    let before = polls();
    for (count, node) in (1..).zip(&nodes) {
        node.call("POST", "/sources/a/poll", Value::Null).await;
        until("it is polled", async || {
            (polls() >= before + count).then_some(())
        })
        .await;
    }
    until("the latest poll is stored", async || {
        let event = nodes[0].get("/api/v1/events/a/a").await.text;
        event
            .contains(&format!("load=\"{}\"", polls() - 1))
            .then_some(())
    })
    .await;
    assert_eq!(polls(), before + 3);

    let dead = lease_holder(&nodes[0], "a").await;
    nodes[dead].kill();
    until("another node polls it", async || {
        (polls() > before + 3).then_some(())
    })
    .await;
    let survivor = &nodes[(dead + 1) % 3];
    assert_ne!(lease_holder(survivor, "a").await, dead);
    let metrics = survivor.get("/metrics").await.text;
    assert!(metrics.contains("pathbell_cluster_nodes 2\n"), "{metrics}");
    assert!(metrics.contains(r#"duty="timers"} 1"#), "{metrics}");
}

async fn wait_for_expectation(node: &Service, subscription: &Value, state: &str) -> Value {
    let path = format!("/subscriptions/{}", subscription["id"].as_str().unwrap());
    until(&format!("the expectation is {state}"), async || {
        let expectation = node.call("GET", &path, Value::Null).await["expectations"][0].take();
        (expectation["state"] == state).then_some(expectation)
    })
    .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn one_quality_controller_serves_all_nodes_and_fails_over() {
    let feeds = join_all((0..2).map(|_| counting_feed())).await;
    let keys = "every = '2s'\nsampling_rate = { min = 30, max = 600 }";
    let sections = format!(
        "{HOSTS}{}{}[qoi]\nwindow = '3s'\npatience = '5m'\ndegree = 0.5",
        polled_source("a", &feeds[0].0, keys),
        polled_source("b", &feeds[1].0, keys)
    );
    let [mut first, second] = start(&postgres_database().await, &sections).await;
    assert_eq!(lease_holder(&second, "expectations").await, 0);
    let remote_source = until("the second node has a source", async || {
        leases(&second)
            .await
            .into_iter()
            .find_map(|(node, name)| (node == 1).then_some(name))
    })
    .await;
    let expect = |event_type: &str, require: Value| json!({"type": event_type, "xpath": "false()", "expectations": [{"require": require}]});

    let (receiver, fast) = second
        .subscribe(expect(
            &remote_source,
            json!({"sampling_rate": {"min": 90}}),
        ))
        .await;
    wait_for_expectation(&second, &fast, "satisfied").await;
    let satisfied_notice = async || {
        receiver
            .notices()
            .into_iter()
            .find(|notice| notice["expectation"]["state"] == "satisfied")
    };
    until("the subscriber is notified", satisfied_notice).await;
    let (_, unsatisfiable) = second
        .subscribe(expect(&remote_source, json!({"confidence": {"min": 0.5}})))
        .await;
    assert_eq!(
        unsatisfiable["expectations"][0]["reasons"][0]["property"],
        "confidence"
    );

    let offer = json!({"sampling_rate": {"min": 1, "max": 600}});
    second
        .call("PUT", "/sources/hosts/capabilities", offer)
        .await;
    second
        .subscribe(expect("Host", json!({"sampling_rate": {"min": 500}})))
        .await;
    let is_advised = async || second.push(hosts([("a", 1)])).await["advice"][0]["target"].as_f64();
    assert!(until_every(500, "the publisher is advised", is_advised).await >= 500.0);

    first.kill();
    wait_for_nodes(&second, &["n1"]).await;
    wait_for_expectation(&second, &fast, "satisfied").await;
    wait_for_expectation(&second, &unsatisfiable, "unsatisfied").await;
    assert!(until_every(500, "the advice stands", is_advised).await >= 500.0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_cluster_is_one_site_of_a_federation_at_any_of_its_nodes() {
    let site = |name: &str, peers: &str| {
        format!(
            "{HOSTS}[federation]\nnode = '{name}'\npeers = [{peers}]\nsecret = 'known to these two sites only'
             round = '200ms'\ngrace = '30s'
             [[aggregate]]\nname = 'load'\ntype = 'Host'\nvalue = '/Event/Host/@load'\nreduce = 'sum'\nstates = {{ step = 1 }}"
        )
    };
    // The public URL leads to the node without the federation agent, as a load balancer might.
    let (database, port) = (postgres_database().await, crate::support::free_port());
    let public = format!("http://127.0.0.1:{port}");
    let sections = format!("public_url = '{public}'\n{}", site("big", ""));
    let [mut first] = start(&database, &sections).await;
    let mut second = Service::new("");
    (second.url, second.token) = (public.clone(), first.token.clone());
    second.configure(&format!(
        "database = '{database}'\n{sections}\n[cluster]\nlease = '4s'\nnode = 'n1'"
    ));
    assert_eq!(lease_holder(&first, "federation").await, 0);
    second.launch().await;
    let small = Service::start(&site("small", &format!("'{public}'"))).await;

    let sum_becomes = async |sum: u32| {
        for node in [&small, &second] {
            until(&format!("the sum is {sum}"), async || {
                let event = node.get("/api/v1/events/Aggregate/load").await.text;
                (event.contains(&format!("<Sum>{sum}</Sum>")) && event.contains(r#"Nodes="2""#))
                    .then_some(())
            })
            .await;
        }
    };
    first.push(hosts([("a", 1)])).await;
    second.push(hosts([("b", 2)])).await;
    small.push(hosts([("c", 4)])).await;
    sum_becomes(7).await;
    assert_eq!(second.list("/peers").await[0]["node"], "small");

    assert!(first.terminate().await.success());
    second.push(hosts([("a", 9)])).await;
    sum_becomes(15).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_restarted_node_resumes_its_work_before_its_lease_expires() {
    let database = postgres_database().await;
    let mut node = Service::start(&format!(
        "database = '{database}'\n{HOSTS}[cluster]\nlease = '1h'"
    ))
    .await;
    let (receiver, _) = node.subscribe(json!({"xpath": BUSY, "hold": "1s"})).await;
    node.push(hosts([("a", 9)])).await;
    node.kill();
    node.launch().await;
    receiver.expect(&["matched a"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_prefix_can_be_used_once_every_node_binds_it() {
    let database = postgres_database().await;
    let [mut old] = start(&database, "").await;
    let mut new = Service::new(&format!(
        "database = '{database}'\n[namespaces]\ng = 'urn:g'"
    ));
    new.token.clone_from(&old.token);
    new.launch().await;
    let subscription = json!({"name": "prefixed", "xpath": "//g:Host"});
    let refusal = new
        .attempt("POST", "/subscriptions", subscription.clone())
        .await;
    assert!(
        refusal.status == 422 && refusal.text.contains("the node n0"),
        "{}",
        refusal.text
    );
    old.terminate().await;
    new.call("POST", "/subscriptions", subscription).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn starting_a_node_does_not_reset_a_sources_stale_timer() {
    let [first, mut second] = start(
        &postgres_database().await,
        &format!("{HOSTS}stale_after = '1h'"),
    )
    .await;
    let since =
        async || first.call("GET", "/sources/hosts", Value::Null).await["status_since"].take();
    let before = since().await;
    second.kill();
    second.launch().await;
    assert!(before.is_string() && since().await == before);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_rolled_back_database_reuses_no_id() {
    let original = postgres_database().await;
    let [mut node] = start(&original, HOSTS).await;
    let (receiver, _) = node.subscribe(json!({"xpath": BUSY})).await;
    node.terminate().await;
    let copy = postgres_copy_of(original.rsplit('/').next().unwrap()).await;
    node.launch().await;
    node.push(hosts([("a", 9)])).await;
    receiver.expect(&["matched a"]).await;
    node.terminate().await;

    node.configure(&format!("database = '{copy}'\n{HOSTS}"));
    node.launch().await;
    node.push(hosts([("b", 9)])).await;
    receiver.expect(&["matched a", "matched b"]).await;
}

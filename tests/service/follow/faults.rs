//! Restarts, late visibility, TLS and a node that dies.

use super::*;

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn nothing_is_lost_across_a_restart_of_either_side() {
    let postgres = logical_server(TABLES).await;
    let (mut service, receiver) = following(&postgres, MACHINES).await;
    postgres.crash();
    wait_for_failure(&service).await;
    postgres.launch();
    let steps: &[(&str, &[&str])] = &[("UPDATE machine SET load = 9", &["matched a", "matched b"])];
    expect_each(&postgres, &receiver, steps).await;
    wait_for_follow(&service, "following").await;

    service.kill();
    until("no slot holds the log back", async || {
        let slots = number(&postgres, "SELECT count(*) FROM pg_replication_slots").await;
        (slots == 0).then_some(())
    })
    .await;
    postgres
        .execute("DELETE FROM machine WHERE name = 'a'")
        .await;
    service.launch().await;
    receiver.expect(&["matched a", "matched b", "gone a"]).await;
    settled(&service, &postgres).await;
}

async fn wait_for_failure(service: &Service) {
    until("the source is failing", async || {
        let source = service.get("/api/v1/sources/machines").await.json();
        (source["status"] == "failing").then_some(())
    })
    .await
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_commit_is_read_only_once_other_connections_can_see_it() {
    let postgres = Postgres::start_with(
        "-c wal_level=logical -c synchronous_standby_names=absent -c synchronous_commit=local",
    );
    postgres.execute(TABLES).await;
    let (service, receiver) = following(&postgres, MACHINES).await;
    let polls = settled(&service, &postgres).await;
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let held = postgres
        .execute("SET synchronous_commit = on; UPDATE machine SET load = 9 WHERE name = 'a'");
    let release = async {
        until("the commit waits for the standby", async || {
            (number(&postgres, &format!("SELECT count(*) {waiting}")).await == 1).then_some(())
        })
        .await;
        let later: &[(&str, &[&str])] = &[(
            "UPDATE machine SET load = 9 WHERE name = 'b'",
            &["matched b"],
        )];
        expect_each(&postgres, &receiver, later).await;
        postgres
            .execute(&format!("SELECT pg_cancel_backend(pid) {waiting}"))
            .await;
    };
    tokio::join!(held, release);
    receiver.expect(&["matched b", "matched a"]).await;
    assert_eq!(full_polls(&service).await, polls);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn an_ordinary_role_follows_over_verified_tls() {
    let postgres = logical_server(&format!(
        "{TABLES}; CREATE ROLE reader LOGIN REPLICATION PASSWORD 'p@ss+w=rd &';
         GRANT SELECT ON status, process TO reader"
    ))
    .await;
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    postgres.write_private("server.crt", &identity.cert.pem());
    postgres.write_private("server.key", &identity.signing_key.serialize_pem());
    let rules = "host all test all trust\nhostssl all reader all scram-sha-256";
    postgres.write_private("pg_hba.conf", rules);
    postgres.execute("ALTER SYSTEM SET ssl = on").await;
    postgres.crash();
    postgres.launch();

    let url = postgres
        .url()
        .replace("test@", "reader:p%40ss%2Bw%3Drd%20%26@");
    let mut service = Service::new(&source(
        &format!("{url}?sslmode=verify-full&sslrootcert=ca.pem"),
        MACHINES,
    ));
    std::fs::write(service.path("ca.pem"), identity.cert.pem()).unwrap();
    service.token = service.add_user(ADMIN, true);
    service.launch().await;
    wait_for_follow(&service, "following").await;
    settled(&service, &postgres).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn only_the_node_with_the_lease_follows_and_another_takes_over() {
    let (postgres, database) = (logical_server(TABLES).await, postgres_database().await);
    let sources = source(&postgres.url(), MACHINES);
    let mut nodes: [Service; 2] = crate::service::cluster::start(&database, &sources).await;
    for node in &nodes {
        wait_for_follow(node, "following").await;
    }
    let (receiver, _) = nodes[0].subscribe(json!({"xpath": ALARM})).await;
    let holder = crate::service::cluster::lease_holder(&nodes[0], "machines").await;
    until("there is one slot", async || {
        let slots = number(&postgres, "SELECT count(*) FROM pg_replication_slots").await;
        (slots == 1).then_some(())
    })
    .await;
    nodes[holder].kill();
    let steps: &[(&str, &[&str])] = &[(
        "UPDATE machine SET load = 9 WHERE name = 'a'",
        &["matched a"],
    )];
    expect_each(&postgres, &receiver, steps).await;
    wait_for_follow(&nodes[1 - holder], "following").await;
    settled(&nodes[1 - holder], &postgres).await;
}

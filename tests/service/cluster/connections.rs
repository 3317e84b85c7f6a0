//! PostgreSQL connections that die silently, and stale ones that keep their locks.

use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::{lease_holder, start, wait_for_nodes};
use crate::support::{ADMIN, Answer, BUSY, HOSTS, Service, hosts, postgres_database, until};

/// Returns the database's URL through a proxy, and a signal that makes the proxy forget its
/// connections. As after a failover, a client notices only when it next writes. With `firewall`,
/// neither side ever notices.
async fn behind_a_proxy(database: &str, firewall: bool) -> (String, watch::Sender<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut url: url::Url = database.parse().unwrap();
    let port = url.port().unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port()))
        .unwrap();
    let failover = watch::Sender::new(());
    let signal = failover.clone();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut failover = signal.subscribe();
            tokio::spawn(async move {
                let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                for stream in [&client, &server] {
                    stream.set_nodelay(true).unwrap();
                }
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => return,
                    _ = failover.changed() => {}
                }
                if firewall {
                    std::future::pending::<()>().await;
                }
                drop(server);
                client.read_u8().await.ok();
            });
        }
    });
    (url.into(), failover)
}

/// Locks the row that every commit updates, with `process` as the connection's application name.
async fn lock_commit_row(database: &str, process: &str) -> PgConnection {
    let url = format!("{database}?application_name={process}");
    let mut connection = PgConnection::connect(&url).await.unwrap();
    connection
        .execute("BEGIN; UPDATE installation SET next_id = next_id")
        .await
        .unwrap();
    connection
}

async fn wait_until_blocked(database: &str, node: &str) {
    let mut connection = PgConnection::connect(database).await.unwrap();
    let blocked = "SELECT pid FROM pg_stat_activity JOIN nodes ON application_name = process
                   WHERE name = $1 AND wait_event_type = 'Lock'";
    until(&format!("{node} waits for a lock"), async || {
        let query = sqlx::query(blocked).bind(node);
        query.fetch_optional(&mut connection).await.unwrap()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn nodes_recover_from_a_failover_that_closes_no_connection() {
    recovers_from_dead_connections(false).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn nodes_recover_after_a_firewall_drops_their_connections() {
    recovers_from_dead_connections(true).await
}

async fn recovers_from_dead_connections(firewall: bool) {
    let database = postgres_database().await;
    let (url, failover) = behind_a_proxy(&database, firewall).await;
    let [first, second] = start(&url, HOSTS).await;
    wait_for_nodes(&second, &["n0", "n1"]).await;
    assert_eq!(lease_holder(&second, "expectations").await, 0);
    let (receiver, _) = first.subscribe(json!({"xpath": BUSY})).await;

    // The failover happens while the second node's writer is waiting for the database.
    let lock = lock_commit_row(&database, "other").await;
    let (cut_off, ()) = tokio::join!(
        second.attempt("POST", "/sources/hosts/events", hosts([("a", 9)]).into()),
        async {
            wait_until_blocked(&database, "n1").await;
            failover.send_replace(());
            lock.close().await.unwrap();
        }
    );
    assert_eq!(cut_off.status, 503);
    for (method, path, body) in [
        ("POST", "/sources/hosts/events", hosts([("a", 9)]).into()),
        ("PUT", "/sources/hosts/capabilities", json!({})),
    ] {
        let is_accepted = async || {
            (second.attempt(method, path, body.clone()).await.status / 100 == 2).then_some(())
        };
        until(&format!("{path} works again"), is_accepted).await;
    }
    receiver.expect(&["matched a"]).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn a_frozen_non_member_blocks_neither_a_start_nor_pushes_for_good() {
    let database = postgres_database().await;
    let mut node = Service::new(&format!(
        "database = '{database}'\n{HOSTS}[cluster]\nlease = '4s'"
    ));
    node.token = node.add_user(ADMIN, true);
    let _frozen = lock_commit_row(&database, "pathbell%20lost").await;
    node.launch().await;
    let _frozen = lock_commit_row(&database, "pathbell%20joining").await;
    until("a push is accepted", async || {
        let push = node.request("POST", "/sources/hosts/events");
        (Answer::to(push.body(hosts([("a", 9)]))).await.status == 202).then_some(())
    })
    .await;
}

//! What the service answers while its database is down or stalled.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sqlx::{Connection, Executor, PgConnection};

use crate::support::*;

/// The promised 2 seconds, with a margin for a busy test machine.
const MAX_WAIT: Duration = Duration::from_secs(4);

async fn scrape(service: &Service, token: &Value) -> Answer {
    let request = service.client.get(format!("{}/metrics", service.url));
    let start = Instant::now();
    let answer = Answer::to(request.bearer_auth(token["token"].as_str().unwrap())).await;
    assert!(start.elapsed() < MAX_WAIT, "{:?}", start.elapsed());
    answer
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn metrics_and_pushes_are_answered_in_time_without_the_database() {
    let server = Postgres::start();
    let service = Service::start(&format!("database = '{}'\n{HOSTS}", server.url())).await;
    let issue = async || {
        service
            .call("POST", "/tokens", json!({"purpose": "metrics"}))
            .await
    };
    let (token, revoked) = (issue().await, issue().await);
    assert!(
        scrape(&service, &revoked)
            .await
            .text
            .contains("database_up 1")
    );
    let path = format!("/tokens/{}", revoked["id"].as_str().unwrap());
    service.call("DELETE", &path, Value::Null).await;

    let check = async || {
        let metrics = scrape(&service, &token).await.text;
        assert!(
            metrics.contains("database_up 0") && metrics.contains("http_requests_total"),
            "{metrics}"
        );
        assert_eq!(scrape(&service, &revoked).await.status, 503);
        let (start, view) = (Instant::now(), hosts([("a", 9)]).into());
        let push = service.attempt("POST", "/sources/hosts/events", view).await;
        assert!(
            push.status == 503 && start.elapsed() < MAX_WAIT,
            "{}",
            push.text
        );
    };
    let mut blocker = PgConnection::connect(&server.url()).await.unwrap();
    blocker.execute("BEGIN; LOCK TABLE tokens").await.unwrap();
    check().await;
    server.crash();
    check().await;

    server.launch();
    let is_up = async || {
        scrape(&service, &token)
            .await
            .text
            .contains("database_up 1")
            .then_some(())
    };
    until("the database is back", is_up).await;
}

//! Polled sources whose settings change between two starts.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn adding_or_removing_a_cursor_notifies_no_old_row() {
    let source = "[[source]]\nname = 'log'\nkind = 'sql'\ntype = 'Line'\nurl = 'sqlite:log.db'\n\
        query = 'SELECT id AS Id FROM log'\nkey = 'Id'\nmode = 'stream'\nevery = '100ms'\n";
    let mut service = Service::new(source);
    let log = service.path("log.db");
    sqlite(
        &log,
        "CREATE TABLE log (id INTEGER); INSERT INTO log VALUES (1), (2)",
    )
    .await;
    service.token = service.add_user(ADMIN, true);
    service.launch().await;
    service.wait_for_poll().await;
    let (receiver, _) = service.subscribe(json!({"xpath": "//Line"})).await;
    service.terminate().await;

    // With a different key, the old rows cannot be recognized as already seen.
    let source = source.replace("key = 'Id'", "key = 'Id * 10'");
    service.configure(&format!("{source}cursor = 'Id'"));
    service.launch().await;
    service.wait_for_poll().await;
    sqlite(&log, "INSERT INTO log VALUES (3)").await;
    receiver.expect(&["matched 30"]).await;
    service.terminate().await;

    service.configure(&source);
    service.launch().await;
    service.wait_for_poll().await;
    sqlite(&log, "INSERT INTO log VALUES (4)").await;
    receiver.expect(&["matched 30", "matched 40"]).await;
}

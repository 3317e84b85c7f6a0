//! Messages between nodes, carried by PostgreSQL's `NOTIFY`, so that nodes need not reach each other. A
//! message may be lost, for example while its recipient reconnects.

use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions};

use crate::net::PostgresProxy;
use crate::store::db::pool::PoolKind;
use crate::store::db::shared::Shared;
use crate::store::{Db, Error, Location, Result};

/// A notification holds fewer than 8,000 bytes.
const PART_SIZE: usize = 7900;

pub(crate) struct Mailbox {
    listener: PgListener,
    /// The listener reconnects through it.
    _proxy: PostgresProxy,
}

impl Mailbox {
    pub(in crate::store) async fn open(shared: &Shared, name: &str) -> Result<Self> {
        let Location::Postgres(url) = &shared.connections.location else {
            return Err(Error::Unusable("SQLite has no nodes".to_owned()));
        };
        let proxy = PostgresProxy::in_utc(url)?;
        let options: PgConnectOptions = proxy.url().as_str().parse()?;
        let options = sqlx::ConnectOptions::disable_statement_logging(options);
        let pool = PgPoolOptions::new()
            .max_connections(1)
            .connect_lazy_with(options.application_name(&shared.connections.process));
        let mut listener = PgListener::connect_with(&pool).await?;
        listener.listen(name).await?;
        Ok(Self {
            listener,
            _proxy: proxy,
        })
    }

    /// Sends all parts of a message in one statement, so that they arrive together and in order.
    pub(in crate::store) async fn post(shared: &Shared, name: &str, message: &str) -> Result<()> {
        let parts = serde_json::json!(parts(message)).to_string();
        let sql = "SELECT count(pg_notify($1, part)) FROM json_array_elements_text(CAST($2 AS json)) AS part";
        // One at a time, so that messages leave the other connections to renewals and batches.
        let _guard = shared.posting.lock().await;
        let mut db = Db::acquire(&shared.connections, PoolKind::Priority).await?;
        db.run(sql, &[&name, &parts]).await
    }

    pub async fn receive(&mut self) -> Result<String> {
        let mut message = String::new();
        loop {
            let Some(notification) = self.listener.try_recv().await? else {
                message.clear();
                continue;
            };
            let (following, text) = notification.payload().split_once(' ').unwrap_or_default();
            message.push_str(text);
            if following == "0" {
                return Ok(message);
            }
        }
    }
}

/// Splits a message. Each part begins with the number of parts that follow, which also keeps PostgreSQL
/// from merging equal ones.
fn parts(mut message: &str) -> Vec<String> {
    let mut texts = Vec::new();
    while !message.is_empty() {
        let (text, rest) = message.split_at(message.floor_char_boundary(PART_SIZE));
        texts.push(text);
        message = rest;
    }
    let following = (0..texts.len()).rev();
    following
        .zip(texts)
        .map(|(following, text)| format!("{following} {text}"))
        .collect()
}

#[cfg(test)]
mod tests {
    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs PostgreSQL: run under scripts/with-servers"]
    async fn long_and_repetitive_messages_arrive_whole() {
        let store = crate::store::testing::postgres().await;
        let mut mailbox = store.open_mailbox("Box-1").await.unwrap();
        for message in ["a".repeat(100_000), "€ \"\\".repeat(9000), "a".into()] {
            store.post("other", "not for it").await.unwrap();
            store.post("Box-1", &message).await.unwrap();
            assert!(mailbox.receive().await.unwrap() == message);
        }
    }
}

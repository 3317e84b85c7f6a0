//! The service's own mails, until they are sent.

use crate::model::{Id, Time};
use crate::store::db::columns::record;
use crate::store::{Db, Result, Tx};

pub(crate) struct QueuedLetter {
    pub id: Id,
    pub address: String,
    /// As JSON.
    pub content: String,
    pub retries: i64,
    pub due_at: Time,
}

record!(QueuedLetter {
    id,
    address,
    content,
    retries,
    due_at
});

impl Db {
    pub async fn next_letter(&mut self) -> Result<Option<QueuedLetter>> {
        self.optional("SELECT * FROM letters ORDER BY due_at, id LIMIT 1", &[])
            .await
    }
}

impl Tx {
    pub async fn put_letter(&mut self, letter: &QueuedLetter) -> Result<()> {
        self.wakes_letters = true;
        self.run(
            "INSERT INTO letters (id, address, content, retries, due_at) VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (id) DO UPDATE SET retries = $4, due_at = $5",
            &[&letter.id, &letter.address, &letter.content, &letter.retries, &letter.due_at],
        )
        .await
        .map(drop)
    }

    pub async fn delete_letter(&mut self, id: Id) -> Result<()> {
        self.run("DELETE FROM letters WHERE id = $1", &[&id])
            .await
            .map(drop)
    }
}

//! The queue of Pathbell's own mail. A row is deleted once its mail is sent or refused.

use crate::model::{Id, Time};
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

pub(crate) struct QueuedMail {
    pub id: Id,
    pub address: String,
    /// A `SystemMail`, as JSON.
    pub content: String,
    /// How many retries have been used.
    pub retries: i64,
    pub due_at: Time,
}

from_row! { QueuedMail { id, address, content, retries, due_at } }

impl Db {
    /// Of each address's oldest mail, the one that is due first.
    pub async fn next_system_mail(&mut self) -> Result<Option<QueuedMail>> {
        let sql = "SELECT * FROM system_mail WHERE id IN (SELECT min(id) FROM system_mail GROUP BY address)
                   ORDER BY due_at, id LIMIT 1";
        let mut mail: Option<QueuedMail> = self.optional(sql, &[]).await?;
        if let Some(mail) = &mut mail {
            self.decrypt(&mut mail.content)?;
        }
        Ok(mail)
    }

    /// The node that is sending system mail, unless it has been evicted since.
    pub async fn system_mail_sender(&mut self) -> Result<Option<Id>> {
        let sql = "SELECT n.id FROM system_mail m JOIN nodes n ON n.id = m.sender";
        Ok(self.values(sql, &[]).await?.pop())
    }
}

impl Tx {
    /// Queues a mail that is due immediately, and so are those ahead of it for the same address.
    pub async fn add_system_mail(&mut self, address: String, content: String) -> Result<()> {
        self.wakes_outbox = true;
        let sql = "UPDATE system_mail SET due_at = 0 WHERE address = $1";
        self.run(sql, &[&address]).await?;
        let (id, content) = (self.next_id(), self.encrypt(&content)?);
        let sql = "INSERT INTO system_mail (id, address, content, retries, due_at) VALUES ($1, $2, $3, 0, 0)";
        self.run(sql, &[&id, &address, &content]).await
    }

    /// Reserves the queue for `node`, until this mail is rescheduled or deleted.
    pub async fn claim_system_mail(&mut self, id: Id, node: Id) -> Result<()> {
        let sql = "UPDATE system_mail SET sender = $2 WHERE id = $1";
        self.run(sql, &[&id, &node]).await
    }

    pub async fn reschedule_system_mail(
        &mut self,
        id: Id,
        retries: i64,
        due_at: Time,
    ) -> Result<()> {
        let sql = "UPDATE system_mail SET retries = $2, due_at = $3, sender = NULL WHERE id = $1";
        self.run(sql, &[&id, &retries, &due_at]).await
    }

    pub async fn delete_system_mail(&mut self, id: Id) -> Result<()> {
        let sql = "DELETE FROM system_mail WHERE id = $1";
        self.run(sql, &[&id]).await
    }
}

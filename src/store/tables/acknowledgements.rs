//! The log of each incident's acknowledgements. Its rows are deleted with their incident.

use crate::engine::{Acknowledged, Acknowledgement, Detail};
use crate::model::{Id, Time};
use crate::store::{Db, Result, Tx};

/// Bounds the size of a timeline.
const MAX_LOADED: i64 = 1000;
const ERASED_AUTHOR: &str = "a deleted user";

impl Db {
    /// An incident's latest acknowledgements, oldest first.
    pub async fn acknowledgements(&mut self, incident: Id) -> Result<Vec<Acknowledgement>> {
        let sql = "SELECT author, at, comment, expires_at FROM acknowledgements
                   WHERE incident = $1 ORDER BY number DESC LIMIT $2";
        let rows: Vec<(String, Time, String, Option<Time>)> =
            self.all(sql, &[&incident, &MAX_LOADED]).await?;
        let read = |(by, at, comment, until)| Acknowledgement {
            by,
            at,
            comment,
            until,
        };
        Ok(rows.into_iter().rev().map(read).collect())
    }
}

impl Tx {
    /// Logs the acknowledgement that was just stored for each of these incidents, if it is open.
    pub async fn log_acknowledgements(&mut self, incidents: &[Id]) -> Result<()> {
        let sql = "INSERT INTO acknowledgements (incident, number, user_id, author, at, comment, expires_at)
            SELECT i.id, (SELECT coalesce(max(number) + 1, 0) FROM acknowledgements WHERE incident = i.id),
                u.id, i.acknowledged_by, i.acknowledged_at, i.acknowledged_comment, i.acknowledged_until
            FROM incidents i LEFT JOIN users u ON u.email = lower(i.acknowledged_by)
            WHERE i.id IN (…) AND i.phase = 'open'";
        self.run_in(sql, &[], incidents).await
    }

    /// Erases a user's address and comments from up to `limit` incidents, with their notices. The
    /// acknowledgements stay in force. Returns whether it found any.
    pub(super) async fn erase_acknowledgements(&mut self, user: Id, limit: i64) -> Result<bool> {
        let sql = "SELECT DISTINCT incident FROM acknowledgements WHERE user_id = $1 LIMIT $2";
        let incidents: Vec<Id> = self.values(sql, &[&user, &limit]).await?;
        let by = ERASED_AUTHOR.to_owned();
        let detail = Detail {
            acknowledgement: Some(Acknowledged {
                by: by.clone(),
                comment: String::new(),
            }),
            ..Detail::default()
        };
        let sql = "UPDATE notices SET detail = $2 WHERE incident IN (…) AND kind = 'acknowledged'
            AND at IN (SELECT a.at FROM acknowledgements a WHERE a.incident = notices.incident AND a.user_id = $1)";
        self.run_in(sql, &[&user, &detail], &incidents).await?;
        for sql in [
            "UPDATE incidents SET acknowledged_by = $2, acknowledged_comment = '' WHERE id IN (…)
             AND acknowledged_at IN (SELECT at FROM acknowledgements WHERE incident = incidents.id AND user_id = $1)",
            "UPDATE acknowledgements SET user_id = NULL, author = $2, comment = '' WHERE incident IN (…) AND user_id = $1",
        ] {
            self.run_in(sql, &[&user, &by], &incidents).await?;
        }
        Ok(!incidents.is_empty())
    }
}

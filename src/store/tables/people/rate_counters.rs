//! How often something was tried lately.

use crate::model::{Span, Time};
use crate::store::{Db, Result, Tx};

impl Db {
    /// When the window ends, if `most` tries have been counted in it.
    pub async fn rate_counter_full_until(
        &mut self,
        name: &str,
        most: i64,
        now: Time,
    ) -> Result<Option<Time>> {
        let sql = "SELECT expires_at AS value FROM rate_counters WHERE name = $1 AND count >= $2 AND expires_at > $3";
        Ok(self.values(sql, &[&name, &most, &now]).await?.pop())
    }
}

impl Tx {
    /// Counts a try. The first one opens a window.
    pub async fn increment_rate_counter(
        &mut self,
        name: &str,
        window: Span,
        now: Time,
    ) -> Result<()> {
        self.run("DELETE FROM rate_counters WHERE expires_at <= $1", &[&now])
            .await?;
        self.run(
            "INSERT INTO rate_counters (name, count, expires_at) VALUES ($1, 1, $2)
             ON CONFLICT (name) DO UPDATE SET count = rate_counters.count + 1",
            &[&name, &(now + window)],
        )
        .await
        .map(drop)
    }

    pub async fn decrement_rate_counter(&mut self, name: &str) -> Result<()> {
        self.run(
            "UPDATE rate_counters SET count = count - 1 WHERE name = $1 AND count > 0",
            &[&name],
        )
        .await
        .map(drop)
    }
}

//! Fixed-window counters for rate limits.

use crate::model::{Span, Time};
use crate::store::{Db, Result, Tx};

impl Db {
    /// The end of the window, if `max` attempts have been counted in it.
    pub async fn rate_counter_full_until(
        &mut self,
        name: &str,
        max: i64,
        now: Time,
    ) -> Result<Option<Time>> {
        let sql = "SELECT expires_at FROM rate_counters WHERE name = $1 AND count >= $2 AND expires_at > $3";
        Ok(self.values(sql, &[&name, &max, &now]).await?.pop())
    }
}

impl Tx {
    /// Counts an attempt. The first one opens a window.
    pub async fn increment_rate_counter(
        &mut self,
        name: &str,
        window: Span,
        now: Time,
    ) -> Result<()> {
        let sql = "DELETE FROM rate_counters WHERE expires_at <= $1";
        self.run(sql, &[&now]).await?;
        let sql = "INSERT INTO rate_counters (name, count, expires_at) VALUES ($1, 1, $2)
                   ON CONFLICT (name) DO UPDATE SET count = rate_counters.count + 1";
        self.run(sql, &[&name, &(now + window)]).await
    }

    pub async fn decrement_rate_counter(&mut self, name: &str) -> Result<()> {
        let sql = "UPDATE rate_counters SET count = count - 1 WHERE name = $1 AND count > 0";
        self.run(sql, &[&name]).await
    }
}

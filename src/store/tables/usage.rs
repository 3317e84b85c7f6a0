//! How many steps each subscription, each mute and each user's previews have taken, hour by hour.

use crate::model::{Id, Span, Time};
use crate::store::db::columns::row;
use crate::store::db::rows::from_row;
use crate::store::{Db, Result, Tx};

/// The hours before the present one that are kept.
const KEPT: Span = Span::hours(24);

pub(crate) struct Usage {
    /// A subscription, a mute, or for previews the user.
    pub spender: Id,
    pub steps: i64,
    pub owner: Id,
    /// The owner's address, or the team's name.
    pub owner_name: String,
    pub subscription_name: Option<String>,
}

from_row! { Usage { spender, steps, owner, owner_name, subscription_name } }

impl Db {
    /// The highest uses of the last day, the highest first.
    pub async fn usage(&mut self, now: Time, limit: i64) -> Result<Vec<Usage>> {
        let sql = "SELECT x.spender, x.steps, o.id AS owner, coalesce(u.email, t.name, '') AS owner_name,
                          s.name AS subscription_name
            FROM (SELECT spender, CAST(sum(steps) AS BIGINT) AS steps FROM processor_usage WHERE hour >= $1
                  GROUP BY spender ORDER BY 2 DESC LIMIT $2) AS x
            LEFT JOIN subscriptions s ON s.id = x.spender LEFT JOIN mutes m ON m.id = x.spender
            JOIN owners o ON o.id = coalesce(s.owner, m.owner, x.spender)
            LEFT JOIN users u ON u.id = o.id LEFT JOIN teams t ON t.id = o.id
            ORDER BY x.steps DESC, x.spender";
        self.all(sql, &[&(now - KEPT), &limit]).await
    }
}

impl Tx {
    pub async fn add_usage(&mut self, usage: &[(Id, u64)], now: Time) -> Result<()> {
        let hour = Time(now.0 - now.0.rem_euclid(Span::hours(1).0));
        let rows = usage
            .iter()
            .map(|(id, steps)| row![*id, hour, *steps as i64]);
        let sql = "INSERT INTO processor_usage (spender, hour, steps) VALUES (…)
            ON CONFLICT (hour, spender) DO UPDATE SET steps = processor_usage.steps + excluded.steps";
        self.run_rows(sql, rows.collect()).await?;
        let sql = "DELETE FROM processor_usage WHERE hour < $1";
        self.run(sql, &[&(now - KEPT)]).await
    }
}

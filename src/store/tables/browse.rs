//! Going through things and subscriptions for people, a bounded piece at a time.

use crate::model::{Id, Time};
use crate::store::db::columns::record;
use crate::store::{Db, Result, SubscriptionRecord};

pub(crate) struct StoredThing {
    pub key: String,
    /// `None` if another source leads the thing.
    pub xml: Option<String>,
}

record!(StoredThing { key, xml });

/// Which source a thing is known from.
pub(crate) struct Sighted {
    pub source: String,
    pub time: Option<Time>,
    pub misses: i64,
}

record!(Sighted {
    source,
    time,
    misses
});

impl Db {
    /// A source's things by key, leaving out `skipped` of those that follow the key `after`.
    pub async fn things_after(
        &mut self,
        source: Id,
        after: &str,
        skipped: i64,
        limit: i64,
    ) -> Result<Vec<StoredThing>> {
        self.all(
            "SELECT key, CASE WHEN leads = 1 THEN xml END AS xml FROM things
             WHERE source = $1 AND key > $2 ORDER BY key LIMIT $3 OFFSET $4",
            &[&source, &after, &limit, &skipped],
        )
        .await
    }

    /// Counts from the index alone, unless the things that other sources lead are to be left out.
    pub async fn count_things_of(&mut self, source: Id, only_led: bool) -> Result<i64> {
        let sql = match only_led {
            true => "SELECT count(*) AS value FROM things WHERE source = $1 AND leads = 1",
            false => "SELECT count(*) AS value FROM things WHERE source = $1",
        };
        self.value(sql, &[&source]).await
    }

    /// The leading source comes first.
    pub async fn sightings(&mut self, event_type: &str, key: &str) -> Result<Vec<Sighted>> {
        self.all(
            "SELECT s.name AS source, t.time, t.misses FROM sources s CROSS JOIN things t
             WHERE s.event_type = $1 AND t.source = s.id AND t.key = $2 ORDER BY t.leads DESC, s.rank",
            &[&event_type, &key],
        )
        .await
    }

    /// The ID of the owner's subscription that is `count` older than `before`, if there are so many.
    pub async fn subscription_back_from(
        &mut self,
        owner: Id,
        before: Id,
        count: i64,
    ) -> Result<Option<Id>> {
        let sql = "SELECT id AS value FROM subscriptions WHERE owner IN ($1 and teams) AND deleted_at IS NULL AND id < $2
                   ORDER BY id DESC LIMIT 1 OFFSET $3";
        Ok(self
            .values(sql, &[&owner, &before, &(count - 1)])
            .await?
            .pop())
    }

    /// The newest of an owner's subscriptions with IDs in a range whose name, type or expression contains `text`.
    pub async fn search_subscriptions(
        &mut self,
        owner: Id,
        ids: std::ops::Range<Id>,
        text: &str,
        limit: i64,
    ) -> Result<Vec<SubscriptionRecord>> {
        let pattern = containing(text);
        self.all(
            r"SELECT * FROM subscriptions WHERE owner IN ($1 and teams) AND deleted_at IS NULL AND id >= $2 AND id < $3
                 AND lower(name || ' ' || coalesce(event_type, '') || ' ' || xpath) LIKE lower($4) ESCAPE '\'
             ORDER BY id DESC LIMIT $5",
            &[&owner, &ids.start, &ids.end, &pattern, &limit],
        )
        .await
    }
}

/// The pattern with which `LIKE … ESCAPE '\'` finds this text anywhere.
pub(in crate::store) fn containing(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('%', r"\%")
        .replace('_', r"\_");
    format!("%{escaped}%")
}

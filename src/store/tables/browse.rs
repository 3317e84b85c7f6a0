//! Going through things and subscriptions for people, a bounded piece at a time.

use std::cmp::Reverse;

use crate::model::{Id, Time};
use crate::store::db::columns::{Single, record};
use crate::store::db::statements::first_by_key;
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

    /// The ID of the owners' subscription that is `count` older than `before`, if there are so many.
    pub async fn subscription_back_from(
        &mut self,
        owners: &[Id],
        before: Id,
        count: i64,
    ) -> Result<Option<Id>> {
        let sql = "SELECT id AS value FROM subscriptions WHERE owner IN (…) AND deleted_at IS NULL AND id < $1
                   ORDER BY id DESC LIMIT 1 OFFSET $2";
        let found: Vec<Single<Id>> = self.all_in(sql, &[&before, &(count - 1)], owners).await?;
        Ok(found.into_iter().map(|id| id.0).max())
    }

    /// The newest of the owners' subscriptions with IDs in a range whose name, type or expression contains `text`.
    pub async fn search_subscriptions(
        &mut self,
        owners: &[Id],
        ids: std::ops::Range<Id>,
        text: &str,
        limit: i64,
    ) -> Result<Vec<SubscriptionRecord>> {
        let pattern = containing(text);
        let records: Vec<SubscriptionRecord> = self.all_by_owner(
            r"SELECT * FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND id >= $2 AND id < $3
                 AND lower(name || ' ' || coalesce(event_type, '') || ' ' || xpath) LIKE lower($4) ESCAPE '\'
             ORDER BY id DESC LIMIT $5",
            owners, &[&ids.start, &ids.end, &pattern, &limit]).await?;
        Ok(first_by_key(records, limit, |record| Reverse(record.id)))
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

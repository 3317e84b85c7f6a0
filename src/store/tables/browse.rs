//! Pages through a source's things, for the pages and the API.

use crate::model::{Id, Time};
use crate::store::db::rows::from_row;
use crate::store::{Db, Result};

pub(crate) struct ListedThing {
    pub key: String,
    /// `None` if another source leads the thing.
    pub xml: Option<String>,
}

from_row! { ListedThing { key, xml } }

/// One source's replica of a thing.
pub(crate) struct ReplicaSummary {
    pub source: String,
    pub time: Option<Time>,
    pub misses: i64,
}

from_row! { ReplicaSummary { source, time, misses } }

impl Db {
    /// A source's things by key, leaving out `skipped` of those that follow the key `after`.
    pub async fn things_after(
        &mut self,
        source: Id,
        after: &str,
        skipped: i64,
        limit: i64,
    ) -> Result<Vec<ListedThing>> {
        let sql = "SELECT key, CASE WHEN leads = 1 THEN xml END AS xml FROM things
                   WHERE source = $1 AND key > $2 ORDER BY key LIMIT $3 OFFSET $4";
        self.all(sql, &[&source, &after, &limit, &skipped]).await
    }

    /// Counts from the index alone, unless the things that other sources lead are to be left out.
    pub async fn count_things_of(&mut self, source: Id, only_led: bool) -> Result<i64> {
        let sql = match only_led {
            true => "SELECT count(*) FROM things WHERE source = $1 AND leads = 1",
            false => "SELECT count(*) FROM things WHERE source = $1",
        };
        self.value(sql, &[&source]).await
    }

    /// The leading source comes first.
    pub async fn replicas_of_thing(
        &mut self,
        event_type: &str,
        key: &str,
    ) -> Result<Vec<ReplicaSummary>> {
        let sql = "SELECT s.name AS source, t.time, t.misses FROM sources s CROSS JOIN things t
                   WHERE s.event_type = $1 AND t.source = s.id AND t.key = $2 ORDER BY t.leads DESC, s.rank";
        self.all(sql, &[&event_type, &key]).await
    }
}

//! Deleting old history, in steps so small that no push waits long behind one.

use crate::model::{Id, Time};
use crate::store::{Result, Store, Tx};

const ROWS_PER_STEP: i64 = 500;

/// An incident, its event's copy and its notice mostly have consecutive IDs, in that order. The indexes
/// by event leave such rows out, and are used only if a query repeats their conditions exactly.
const EVENT_IS_UNREFERENCED: &str = "
    NOT EXISTS (SELECT 1 FROM notices n WHERE n.event = events.id AND n.id = events.id + 1)
    AND NOT EXISTS (SELECT 1 FROM notices n WHERE n.event = events.id AND n.event <> n.id - 1)
    AND NOT EXISTS (SELECT 1 FROM incidents i WHERE i.event = events.id AND i.id = events.id - 1)
    AND NOT EXISTS (SELECT 1 FROM incidents i WHERE i.event = events.id AND i.event <> i.id + 1)";

/// The tables to prune, those that refer to others first. Each entry is the table, the condition for an
/// old row, and the condition that nothing refers to it.
const SWEEPS: [(&str, &str, &str); 11] = [
    (
        "incidents",
        "closed_at < $3",
        "phase = 'closed' AND NOT EXISTS (SELECT 1 FROM notices n WHERE n.incident = incidents.id)",
    ),
    (
        "events",
        "created_at < $3",
        EVENT_IS_UNREFERENCED,
    ),
    (
        "subscriptions",
        "deleted_at < $3",
        // Its open incidents closed when it was deleted.
        "NOT EXISTS (SELECT 1 FROM incidents i WHERE i.subscription = subscriptions.id AND i.closed_at IS NOT NULL)
         AND id NOT IN (SELECT subscription FROM outage_channels)
         AND id NOT IN (SELECT subscription FROM notices WHERE incident IS NULL)",
    ),
    ("subscription_versions", "at < $3", "id < (SELECT subscriptions_version FROM installation)"),
    ("tokens", "expires_at < $3", "TRUE"),
    ("mutes", "ends_at < $3", "TRUE"),
    ("flap_states", "expires_at < $3", "TRUE"),
    ("adaptations", "at < $3", "TRUE"),
    ("samples", "at < $3", "TRUE"),
    (
        "managed",
        "CAST($3 AS BIGINT) IS NOT NULL AND NOT EXISTS (SELECT 1 FROM subscriptions s WHERE s.id = managed.id)
         AND NOT EXISTS (SELECT 1 FROM mutes m WHERE m.id = managed.id)
         AND NOT EXISTS (SELECT 1 FROM channels c WHERE c.id = managed.id AND c.state <> 'deleted')",
        "TRUE",
    ),
    // The audit record is kept a year longer than other history.
    ("audit", "at < $3 - 31536000000", "TRUE"),
];

/// One pass over the history. Pending reports and open incidents are never touched.
pub(crate) struct Pruning {
    before: Time,
    stage: Stage,
}

#[derive(Clone, Copy)]
enum Stage {
    Reports,
    Sweep { table: usize, after: Id },
}

impl Pruning {
    pub fn new(before: Time) -> Self {
        Self {
            before,
            stage: Stage::Reports,
        }
    }

    /// Deletes one batch of rows. Returns whether there is more to do.
    pub async fn step(&mut self, store: &Store) -> Result<bool> {
        let sweep = |table| Stage::Sweep {
            table,
            after: Id::default(),
        };
        let Stage::Sweep { table, after } = self.stage else {
            let mut tx = store.write().await?;
            if tx.prune_reports(self.before).await? == 0 {
                self.stage = sweep(0);
            }
            return tx.commit().await.map(|()| true);
        };
        let Some((name, is_old, is_free)) = SWEEPS.get(table) else {
            return Ok(false);
        };
        // The search for old rows may be long, and so is kept out of the write transaction.
        let sql = format!("SELECT id FROM {name} WHERE id > $1 AND {is_old} ORDER BY id LIMIT $2");
        let old: Vec<Id> = store
            .read()
            .await?
            .values(&sql, &[&after, &ROWS_PER_STEP, &self.before])
            .await?;
        let (Some(first), Some(last)) = (old.first(), old.last()) else {
            self.stage = sweep(table + 1);
            return Ok(true);
        };
        let mut tx = store.write().await?;
        let sql =
            format!("DELETE FROM {name} WHERE id >= $1 AND id <= $2 AND {is_old} AND {is_free}");
        tx.run(&sql, &[first, last, &self.before]).await?;
        self.stage = Stage::Sweep {
            table,
            after: *last,
        };
        tx.commit().await.map(|()| true)
    }
}

impl Tx {
    /// Deletes notices of the oldest finished reports, and those reports once they are empty.
    async fn prune_reports(&mut self, before: Time) -> Result<u64> {
        let oldest = "SELECT id FROM reports WHERE finished_at < $1 ORDER BY finished_at LIMIT 100";
        let notices = format!(
            "DELETE FROM notices WHERE id IN (SELECT id FROM notices WHERE report IN ({oldest}) LIMIT $2)"
        );
        let reports = format!(
            "DELETE FROM reports WHERE id IN ({oldest})
             AND NOT EXISTS (SELECT 1 FROM notices n WHERE n.report = reports.id)"
        );
        Ok(self
            .count_changed(&notices, &[&before, &ROWS_PER_STEP])
            .await?
            + self.count_changed(&reports, &[&before]).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::testing::on_both_databases;
    use crate::store::{Subscription, SubscriptionRecord};

    on_both_databases!(
        a_deleted_subscription_stays_while_a_notice_of_no_incident_names_it,
        an_event_stays_while_any_incident_or_notice_refers_to_it
    );

    async fn an_event_stays_while_any_incident_or_notice_refers_to_it(store: Store) {
        let mut tx = store.write().await.unwrap();
        for event in [10, 20, 30, 40, 50] {
            let sql = "INSERT INTO events (id, created_at, event_type, key, xml) VALUES ($1, 1, 'Host', 'a', '')";
            tx.run(sql, &[&Id(event)]).await.unwrap();
        }
        // Event 50 has neighbours in both tables, which refer to other events.
        for (id, event) in [(9, 10), (49, 20)] {
            let sql = "INSERT INTO incidents (id, event, owner, subscription, version, event_type, key, phase, channels, began_at)
                       VALUES ($1, $2, 1, 1, 1, 'Host', 'a', 'open', '', 1)";
            tx.run(sql, &[&Id(id), &Id(event)]).await.unwrap();
        }
        for (id, event) in [(31, 30), (51, 40)] {
            let sql = "INSERT INTO notices (id, event, channel, subscription, kind, at) VALUES ($1, $2, 1, 1, 'matched', 1)";
            tx.run(sql, &[&Id(id), &Id(event)]).await.unwrap();
        }
        tx.commit().await.unwrap();

        let mut pruning = Pruning::new(Time(5));
        while pruning.step(&store).await.unwrap() {}
        let mut db = store.read().await.unwrap();
        let left = db.values::<i64>("SELECT id FROM events ORDER BY id", &[]);
        assert_eq!(left.await.unwrap(), [10, 20, 30, 40]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn references_to_an_event_are_found_without_a_scan() {
        let (store, _folder) = crate::store::testing::sqlite().await;
        let sql = format!(
            "EXPLAIN QUERY PLAN SELECT id FROM events WHERE id = 1 AND {EVENT_IS_UNREFERENCED}"
        );
        let mut db = store.read().await.unwrap();
        let plan: Vec<(i64, i64, i64, String)> = db.all(&sql, &[]).await.unwrap();
        let searches = plan
            .iter()
            .filter(|step| step.3.starts_with("SEARCH") && !step.3.contains("AUTOMATIC"));
        assert_eq!(searches.count(), 5, "{plan:?}");
    }

    async fn a_deleted_subscription_stays_while_a_notice_of_no_incident_names_it(store: Store) {
        let deleted = |id| SubscriptionRecord {
            deleted_at: Some(Time(1)),
            ..SubscriptionRecord::new(Id(id), Id(1), Subscription::new("n", "/*", vec![]), Time(0))
        };
        let mut tx = store.write().await.unwrap();
        for sql in [
            "INSERT INTO owners (id, gather, frequency, time_zone) VALUES (1, 0, 0, 'UTC')",
            "INSERT INTO notices (id, channel, subscription, event, kind, at)
             VALUES (4, 5, 2, 6, 'resumed', 9)",
        ] {
            tx.run(sql, &[]).await.unwrap();
        }
        let mut records = [deleted(2), deleted(3)];
        tx.put_subscriptions(&mut records, Time(1)).await.unwrap();
        tx.commit().await.unwrap();

        let mut pruning = Pruning::new(Time(5));
        while pruning.step(&store).await.unwrap() {}
        let mut db = store.read().await.unwrap();
        let left = db.subscriptions_by_id(&[Id(2), Id(3)]).await.unwrap();
        assert_eq!(Vec::from_iter(left.iter().map(|record| record.id)), [Id(2)]);
    }
}

//! [`Store`], which opens the database and hands out connections and transactions.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use tokio::time::Instant;

use crate::engine::Digest;
use crate::model::{Id, IdPrefix, Span, Time, lock, random_bytes};
use crate::store::db::batch_queue::BatchQueue;
use crate::store::db::checkpoints;
use crate::store::db::connections::Connections;
use crate::store::db::location::create_if_missing;
use crate::store::db::mailbox::Mailbox;
use crate::store::db::pool::PoolKind;
use crate::store::db::shared::{Shared, Signals, check_fence};
use crate::store::db::sql::NOW;
use crate::store::db::transaction::{Counters, RESERVED_IDS};
use crate::store::{Db, Fence, Location, Result, Tx};

/// The keys of the global advisory lock. Two keys can't collide with the one-key locks of things.
const GLOBAL_LOCK: &str = "(1885434984, 1)";

/// A handle to the database. Clones share its connections.
#[derive(Clone)]
pub(crate) struct Store {
    shared: Arc<Shared>,
    fence: Option<Fence>,
}

impl Store {
    /// Opens the database, and creates or upgrades its tables.
    pub async fn open(location: &Location) -> Result<Self> {
        Self::connect(location)
            .await
            .map_err(|error| location.in_error(error))
    }

    async fn connect(location: &Location) -> Result<Self> {
        // Probe first: a pool would retry until its timeout, and then hide the cause.
        location.probe().await?;
        if let Location::Sqlite(path) = location {
            create_if_missing(path).map_err(|error| location.unusable(error))?;
        }
        let connections = Connections::new(location)?;
        connections.migrate().await?;
        let id_prefix = installation(&mut Db::acquire(&connections, PoolKind::Read).await?).await?;
        let shared = Arc::new(Shared {
            connections,
            posting: Default::default(),
            id_prefix: IdPrefix(id_prefix),
            signals: Signals::default(),
            batch_queue: BatchQueue::default(),
            thing_cache: Default::default(),
            rule_cache: Default::default(),
        });
        Ok(Self {
            shared,
            fence: None,
        })
    }

    /// The same database, as another process would have it.
    #[cfg(test)]
    pub async fn reopened(&self) -> Self {
        Self::open(&self.shared.connections.location).await.unwrap()
    }

    pub fn id_prefix(&self) -> &IdPrefix {
        &self.shared.id_prefix
    }

    pub fn signals(&self) -> &Signals {
        &self.shared.signals
    }

    pub fn batch_queue(&self) -> &BatchQueue {
        &self.shared.batch_queue
    }

    pub async fn read(&self) -> Result<Db> {
        Db::acquire(&self.shared.connections, PoolKind::Read).await
    }

    /// Takes the events whose things are cached out of `events`, and returns their stored digests. The
    /// cache may be out of date here, so they serve only to predict which events have changed.
    pub fn take_cached_digests<'k>(
        &self,
        source: Id,
        events: &mut Vec<(&'k str, Digest)>,
    ) -> foldhash::HashMap<&'k str, Digest> {
        let cache = lock(&self.shared.thing_cache);
        let mut digests =
            foldhash::HashMap::with_capacity_and_hasher(events.len(), Default::default());
        events.retain(|(key, _)| {
            let cached = cache.digest(source, key);
            digests.extend(cached.flatten().map(|digest| (*key, digest)));
            cached.is_none()
        });
        digests
    }

    /// Reads these rules into the cache, so that a batch need not do so under the write lock.
    /// Returns the version that they are of.
    pub async fn prefetch_rules(&self, mut ids: Vec<Id>) -> Result<i64> {
        let mut db = self.read().await?;
        let version = db
            .value("SELECT rules_version FROM installation", &[])
            .await?;
        {
            let mut cache = lock(&self.shared.rule_cache);
            let cached = cache.at(version);
            ids.retain(|id| !cached.contains_key(id));
        }
        ids.sort_unstable();
        let rules = db.rules_with_all_channels(&ids).await?;
        lock(&self.shared.rule_cache).add(version, rules.into_iter().map(Arc::new));
        Ok(version)
    }

    /// Whether other nodes may use the database too.
    pub fn is_shared(&self) -> bool {
        !self.shared.connections.is_sqlite()
    }

    async fn priority(&self) -> Result<Db> {
        Db::acquire(&self.shared.connections, PoolKind::Priority).await
    }

    /// Replaces all connections, for when the database has stopped answering on them.
    pub fn reconnect(&self) {
        self.shared.connections.reconnect();
    }

    /// Tries a new connection. Unlike a pool's, its error names the cause.
    pub async fn probe(&self) -> Result<()> {
        self.shared.connections.location.probe().await.map(drop)
    }

    pub async fn close(&self) {
        self.shared.connections.close().await;
    }

    /// Begins an exclusive transaction.
    pub async fn write(&self) -> Result<Tx> {
        self.begin_locked(&format!("BEGIN; SELECT pg_advisory_xact_lock{GLOBAL_LOCK}"))
            .await
    }

    /// Begins a transaction that does not wait for running batches. It must not write things,
    /// incidents, sources or subscriptions.
    pub async fn write_metadata(&self) -> Result<Tx> {
        self.begin_locked("BEGIN").await
    }

    /// Begins a PostgreSQL transaction that locks only these things, each given by a stable hash. It
    /// may write them, their incidents and notices, and after [`Tx::lock_for_commit`] their source.
    pub async fn write_things(&self, things: &BTreeSet<i64>) -> Result<Tx> {
        let things: Vec<String> = things.iter().map(i64::to_string).collect();
        let begin = format!(
            "BEGIN; SELECT pg_advisory_xact_lock_shared{GLOBAL_LOCK};
             SELECT count(pg_advisory_xact_lock(thing)) FROM unnest('{{{}}}'::bigint[]) AS thing",
            things.join(",")
        );
        let db = Db::begin(&self.shared.connections, &begin).await?;
        // Reserved after the locks, so that a thing's later change has the higher IDs.
        let reserve = format!(
            "UPDATE installation SET next_id = {} + $1
             RETURNING next_id - $1 AS next_id, subscriptions_version, catch_up_target, things_version, rules_version, incidents_version",
            next_id_by_the_clock()
        );
        let counters: Counters = self
            .priority()
            .await?
            .one(&reserve, &[&RESERVED_IDS])
            .await?;
        Ok(Tx::concurrent(
            db,
            &self.shared,
            self.fence.clone(),
            counters,
        ))
    }

    async fn begin_locked(&self, on_postgres: &str) -> Result<Tx> {
        let (next_id, for_update) = match self.is_shared() {
            true => (next_id_by_the_clock(), " FOR UPDATE"),
            false => ("next_id".to_owned(), ""),
        };
        let mut db = Db::begin(&self.shared.connections, on_postgres).await?;
        let sql = format!(
            "SELECT {next_id} AS next_id, subscriptions_version, catch_up_target, things_version, rules_version, incidents_version FROM installation{for_update}"
        );
        let counters: Counters = db.one(&sql, &[]).await?;
        check_fence(self.fence.as_ref(), &mut db).await?;
        Ok(Tx::new(db, &self.shared, self.fence.clone(), counters))
    }

    /// A handle whose transactions fail once the fence's node is evicted or its lease is lost.
    pub fn with_fence(&self, fence: Fence) -> Self {
        Self {
            shared: self.shared.clone(),
            fence: Some(fence),
        }
    }

    /// The node of this handle's fence.
    pub fn node(&self) -> Option<Id> {
        self.fence.as_ref().map(|fence| fence.node)
    }

    /// Runs work that no transaction guards, such as sending. The work is suspended whenever this node
    /// may have been evicted, so that a node which wakes from a freeze does nothing until it has
    /// renewed.
    pub async fn while_member<T>(&self, work: impl Future<Output = T>) -> T {
        let Some(mut valid_until) = self.fence.as_ref().map(|fence| fence.valid_until.clone())
        else {
            return work.await;
        };
        let mut work = pin!(work);
        loop {
            let step = std::future::poll_fn(|context| {
                if *valid_until.borrow_and_update() <= Instant::now() {
                    return Poll::Ready(None);
                }
                work.as_mut().poll(context).map(Some)
            });
            if let Some(outcome) = step.await {
                return outcome;
            }
            if valid_until.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Extends a node's membership by `term`. Returns false if the node has been evicted.
    pub async fn renew_node(&self, node: Id, term: Span) -> Result<bool> {
        // NOWAIT, because the node that is evicting this one may be frozen.
        let sql = format!(
            "UPDATE nodes SET renewed_at = {NOW}, term = $2
             WHERE id = (SELECT id FROM nodes WHERE id = $1 FOR NO KEY UPDATE NOWAIT)"
        );
        Ok(self
            .priority()
            .await?
            .count_changed(&sql, &[&node, &term])
            .await?
            > 0)
    }

    /// Terminates connections that would hold their locks for minutes: those of other nodes called
    /// `named`, and those that this process abandoned in a transaction. With `term`, also those of
    /// expired nodes, and of any Pathbell that is not a node and has left a transaction open for that
    /// long.
    pub async fn disconnect_nodes(&self, term: Option<Span>, named: Option<&str>) -> Result<()> {
        const IS_OPEN: &str = "state LIKE 'idle in transaction%'";
        let sql = format!(
            "SELECT count(pg_terminate_backend(pid))
             FROM pg_stat_activity LEFT JOIN nodes ON process = application_name
             WHERE usename = current_user AND datname = current_database() AND application_name LIKE 'pathbell %'
               AND CASE WHEN application_name = $1 THEN {IS_OPEN} AND backend_start < now() - $4 * interval '1 ms'
                   ELSE name = $3 OR $2 > 0 AND coalesce(
                       renewed_at + term < {NOW}, {IS_OPEN} AND state_change < now() - $2 * interval '1 ms') END"
        );
        let (connections, named) = (&self.shared.connections, named.map(str::to_owned));
        let mut db = self.priority().await?;
        // One second more, to allow for this statement's own latency.
        let age = connections.age().as_millis() as i64 + 1000;
        db.run(&sql, &[&connections.process, &term, &named, &age])
            .await
    }

    pub async fn open_mailbox(&self, name: &str) -> Result<Mailbox> {
        Mailbox::open(&self.shared, name).await
    }

    /// Sends a message to the node that has opened `mailbox`.
    pub async fn post(&self, mailbox: &str, message: &str) -> Result<()> {
        Mailbox::post(&self.shared, mailbox, message).await
    }

    /// Checkpoints SQLite's WAL in the background, until the future is dropped.
    pub async fn checkpoint_wal(self) {
        if !self.is_shared() {
            checkpoints::run(&self.shared).await;
        }
    }
}

fn next_id_by_the_clock() -> String {
    format!("greatest(next_id, {NOW} * {})", Id::PER_MILLISECOND)
}

/// Creates the installation's row if it is missing. Returns its ID prefix.
async fn installation(db: &mut Db) -> Result<String> {
    let key = random_bytes::<32>();
    let prefix: String = std::iter::repeat_with(|| fastrand::digit(36))
        .take(6)
        .collect();
    db.run(
        // NOT EXISTS avoids a conflict, which would wait for the row's lock, perhaps held by a dead
        // node.
        "INSERT INTO installation (id, id_prefix, link_key, next_id)
         SELECT 1, $1, $2, 1 WHERE NOT EXISTS (SELECT 1 FROM installation)
         ON CONFLICT DO NOTHING",
        &[&prefix, &BASE64_URL_SAFE_NO_PAD.encode(key)],
    )
    .await?;
    let sql =
        "UPDATE installation SET next_id = $1, is_backup = 0 WHERE is_backup = 1 AND next_id < $1";
    db.run(sql, &[&Id::above_all_before(Time::now())]).await?;
    db.value("SELECT id_prefix FROM installation", &[]).await
}

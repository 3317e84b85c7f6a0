//! Write transactions, and the locks that order them.
//!
//! On SQLite they run one at a time. PostgreSQL has three kinds, whose locks are always taken in the
//! order of the columns, so that they can't deadlock:
//!
//! | Begun by | The global lock | Its things | The row of `installation` |
//! |---|---|---|---|
//! | `Store::write` | exclusive | | throughout |
//! | `Store::write_things` | shared | ascending | from [`Tx::lock_for_commit`] on |
//! | `Store::write_metadata` | | | throughout |
//!
//! Every commit holds that row's lock. So no other transaction commits while it is held, and a lease that
//! its holder has checked can't be lost before the commit.
//!
//! On PostgreSQL, IDs keep up with the database's clock, so that none is used twice after a
//! restore, or after a failover to a replica that lagged.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, MutexGuard};

use futures_util::future::BoxFuture;

use crate::engine::{Ids, ReportPace};
use crate::model::{Id, Time, lock};
use crate::store::db::columns::Cell;
use crate::store::db::rows::from_row;
use crate::store::db::shared::{Fence, Shared, check_fence};
use crate::store::thing_cache::ThingCache;
use crate::store::{Db, Error, Result};

/// How many IDs a concurrent transaction reserves: enough unless one event causes tens of thousands of
/// notices.
pub(in crate::store) const RESERVED_IDS: i64 = 1 << 16;
/// The part of the reserved IDs that is kept for rows outside the changeset, such as dead letters.
const SPARE_IDS: i64 = 100;
/// Many rows are built and written this many at a time, which bounds their memory.
pub(in crate::store) const ROWS_PER_CHUNK: usize = 250;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::store) struct Counters {
    next_id: Id,
    pub subscriptions_version: Id,
    catch_up_target: Id,
    pub things_version: i64,
    rules_version: i64,
    incidents_version: i64,
}

from_row! { Counters { next_id, subscriptions_version, catch_up_target, things_version, rules_version, incidents_version } }

/// A write transaction. It reads as a [`Db`] does, sees its own writes, and rolls back unless it is
/// committed.
pub(crate) struct Tx {
    db: Db,
    pub(in crate::store) shared: Arc<Shared>,
    fence: Option<Fence>,
    began_with: Counters,
    pub(in crate::store) counters: Counters,
    /// The end of the reserved IDs, in a concurrent transaction.
    reserved_until: Option<Id>,
    /// `Some` while writes to the rows that other batches share are deferred.
    pub(in crate::store) deferred: Option<Deferred>,
    /// By insert statement, an ID from which on its table has no rows.
    unwritten_from: BTreeMap<&'static str, Id>,
    pub(in crate::store) wakes_outbox: bool,
}

#[derive(Default)]
pub(in crate::store) struct Deferred {
    pub notice_queues: BTreeSet<(Id, ReportPace)>,
    pub waiting_since: Time,
    /// Counts of changes, by source.
    pub changes: BTreeMap<Id, usize>,
}

impl Tx {
    /// A transaction that runs concurrently with others, and has reserved [`RESERVED_IDS`] IDs.
    pub(in crate::store) fn concurrent(
        db: Db,
        shared: &Arc<Shared>,
        fence: Option<Fence>,
        counters: Counters,
    ) -> Self {
        Self {
            reserved_until: Some(Id(counters.next_id.0 + RESERVED_IDS)),
            deferred: Some(Deferred::default()),
            ..Self::new(db, shared, fence, counters)
        }
    }

    pub(in crate::store) fn new(
        db: Db,
        shared: &Arc<Shared>,
        fence: Option<Fence>,
        counters: Counters,
    ) -> Self {
        Self {
            db,
            shared: shared.clone(),
            fence,
            began_with: counters,
            counters,
            reserved_until: None,
            deferred: None,
            unwritten_from: BTreeMap::new(),
            wakes_outbox: false,
        }
    }

    pub fn next_id(&mut self) -> Id {
        let id = self.counters.next_id;
        self.counters.next_id = Id(id.0 + 1);
        id
    }

    /// The unused IDs, for the engine to take from. Pass what is left to [`use_ids`](Self::use_ids).
    pub fn ids(&self) -> Ids {
        Ids(self.counters.next_id)
    }

    /// Marks the IDs before `left` as used. Fails if that is more than this transaction has reserved.
    pub fn use_ids(&mut self, Ids(left): Ids) -> Result<()> {
        if self
            .reserved_until
            .is_some_and(|end| left.0 + SPARE_IDS > end.0)
        {
            return Err(Error::NeedsExclusiveLock);
        }
        self.counters.next_id = left;
        Ok(())
    }

    /// The version of the subscriptions before this transaction, and after it.
    pub fn subscription_versions(&self) -> (Id, Id) {
        (
            self.began_with.subscriptions_version,
            self.counters.subscriptions_version,
        )
    }

    pub fn rules_version(&self) -> i64 {
        self.counters.rules_version
    }

    /// Whether this transaction has handed out the ID.
    pub(in crate::store) fn is_new(&self, id: Id) -> bool {
        id >= self.began_with.next_id
    }

    pub(in crate::store) fn catch_up_target(&self) -> Id {
        self.counters.catch_up_target
    }

    /// Upserts rows whose first column is their ID. `insert` contains `VALUES (…)`. Rows that must be
    /// new are inserted without `on_conflict`, which is faster.
    pub(in crate::store) async fn put_rows<const WIDTH: usize>(
        &mut self,
        insert: &'static str,
        on_conflict: &str,
        mut rows: impl ExactSizeIterator<Item = [Cell; WIDTH]>,
    ) -> Result<()> {
        let unwritten_from = self.unwritten_from.insert(insert, self.counters.next_id);
        let unwritten_from = unwritten_from.unwrap_or(self.began_with.next_id).0;
        let is_new =
            |row: &[Cell; WIDTH]| matches!(row[0], Cell::Integer(Some(id)) if id >= unwritten_from);
        let upsert = format!("{insert} {on_conflict}");
        // PostgreSQL writes each chunk while the next is being built.
        while rows.len() > 0 {
            let count = rows.len().min(ROWS_PER_CHUNK);
            let (mut new, mut known) = (Vec::with_capacity(count), Vec::with_capacity(count));
            for row in rows.by_ref().take(count) {
                match is_new(&row) {
                    true => new.push(row),
                    false => known.push(row),
                }
            }
            self.run_rows(insert, new).await?;
            self.run_rows(&upsert, known).await?;
        }
        Ok(())
    }

    /// The cache of things, unless other nodes may be changing them.
    pub(in crate::store) fn thing_cache(&self) -> Option<MutexGuard<'_, ThingCache>> {
        let mut cache = Some(lock(&self.shared.thing_cache)).filter(|_| !self.is_concurrent())?;
        cache.validate(self.counters.things_version);
        cache.incidents.validate(self.counters.incidents_version);
        Some(cache)
    }

    /// Whether this is a concurrent transaction, begun by `Store::write_things`.
    pub fn is_concurrent(&self) -> bool {
        self.reserved_until.is_some()
    }

    /// Defers writes to the rows that batches share until [`Self::lock_for_commit`], so that the other
    /// statements can be pipelined.
    pub fn defer_shared_rows(&mut self) {
        self.deferred.get_or_insert_default();
    }

    /// Takes the commit lock and writes the deferred rows. Other batches may have committed before this
    /// call, but none can after it.
    pub async fn lock_for_commit(&mut self) -> Result<()> {
        let Some(deferred) = self.deferred.take() else {
            return Ok(());
        };
        if self.is_concurrent() {
            self.run("SELECT 1 FROM installation FOR UPDATE", &[])
                .await?;
            check_fence(self.fence.as_ref(), &mut self.db).await?;
        }
        for (source, changes) in deferred.changes {
            self.count_changes(source, changes).await?;
        }
        self.mark_queues_waiting(deferred.notice_queues, deferred.waiting_since)
            .await
    }

    pub fn commit(mut self) -> BoxFuture<'static, Result<()>> {
        Box::pin(async move {
            self.lock_for_commit().await?;
            if self.outdated.rules {
                self.counters.rules_version = fastrand::i64(..);
            }
            if self.outdated.incidents {
                self.counters.incidents_version = fastrand::i64(..);
            }
            let counters = self.counters;
            if let Some(end) = self.reserved_until {
                if counters.next_id > end
                    || self.outdated.rules
                    || counters.subscriptions_version != self.began_with.subscriptions_version
                {
                    return Err(Error::NeedsExclusiveLock);
                }
                // Return the unused IDs, unless another transaction has reserved some since.
                let sql = "UPDATE installation
                SET next_id = CASE WHEN next_id = $2 THEN $1 ELSE next_id END, things_version = $3";
                self.run(sql, &[&counters.next_id, &end, &fastrand::i64(..)])
                    .await?;
            } else if counters != self.began_with {
                self.run(
                "UPDATE installation SET next_id = $1, subscriptions_version = $2, things_version = $3,
                     rules_version = $4, incidents_version = $5",
                &[&counters.next_id, &counters.subscriptions_version, &counters.things_version,
                  &counters.rules_version, &counters.incidents_version],
            )
            .await?;
            }
            if counters.subscriptions_version != self.began_with.subscriptions_version {
                let sql = "INSERT INTO subscription_versions (id, at) VALUES ($1, $2)";
                self.run(sql, &[&counters.subscriptions_version, &Time::now()])
                    .await?;
            }
            self.db.commit().await?;
            let signals = &self.shared.signals;
            signals.committed.notify_one();
            if counters.subscriptions_version != self.began_with.subscriptions_version {
                signals.subscriptions.notify_one();
            }
            if self.wakes_outbox {
                signals.outbox.notify_one();
            }
            Ok(())
        })
    }
}

impl Deref for Tx {
    type Target = Db;

    fn deref(&self) -> &Db {
        &self.db
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Db {
        &mut self.db
    }
}

//! Write transactions, and the locks that order them.
//!
//! On SQLite they run one at a time. PostgreSQL has three kinds, whose locks are always taken in the
//! order of the columns, so that none waits for another in a circle:
//!
//! | Begun by | The gate | Its things | The row of `installation` |
//! |---|---|---|---|
//! | [`Store::write`] | alone | | throughout |
//! | [`Store::write_things`] | shared | ascending | from [`Tx::close`] on |
//! | [`Store::write_briefly`] | | | throughout |
//!
//! Nothing commits but under that row. So its holder sees no commit of another, and a lease that it
//! has checked can't be lost before it commits.
//!
//! On PostgreSQL, IDs keep up with the database's clock, as nothing tells of a restore or of a failover to a
//! replica that was behind.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};

use crate::engine::{Ids, ReportPace};
use crate::model::{Id, Time};
use crate::store::db::columns::{Cell, record};
use crate::store::tables::cluster::NOW;
use crate::store::{Db, Error, Result, Store};

/// Advisory locks with two keys never meet those with one, which things have.
const GATE: &str = "(1885434984, 1)";
/// More than a batch takes, unless one event makes tens of thousands of notices.
const RESERVED_IDS: i64 = 1 << 16;
/// The part of the reserved IDs that is kept for rows outside the changeset, such as dead letters.
const SPARE_IDS: i64 = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::store) struct Counters {
    next_id: Id,
    pub subscriptions_version: Id,
    catch_up_target: Id,
}

record!(Counters {
    next_id,
    subscriptions_version,
    catch_up_target
});

/// A write transaction. It reads as a [`Db`] does, sees its own writes, and rolls back unless it is
/// committed.
pub(crate) struct Tx {
    db: Db,
    pub(in crate::store) store: Store,
    began_with: Counters,
    pub(in crate::store) counters: Counters,
    /// Where its IDs end, if it runs beside others.
    reserved_until: Option<Id>,
    /// `Some` for as long as it must keep off the rows that other batches write too.
    pub(in crate::store) deferred: Option<Deferred>,
    /// By insert statement, an ID from which on its table has no rows.
    unwritten_from: BTreeMap<&'static str, Id>,
    pub(in crate::store) wakes_outbox: bool,
}

#[derive(Default)]
pub(in crate::store) struct Deferred {
    pub notice_queues: BTreeSet<(Id, ReportPace)>,
    pub waiting_since: Time,
    /// By source.
    pub changes: BTreeMap<Id, usize>,
}

fn next_id_by_the_clock() -> String {
    format!("greatest(next_id, {NOW} * {})", Id::PER_MILLISECOND)
}

impl Store {
    /// Begins a transaction that runs alone.
    pub async fn write(&self) -> Result<Tx> {
        self.begin_locked(&format!("BEGIN; SELECT pg_advisory_xact_lock{GATE}"))
            .await
    }

    /// Begins one that does not wait for the batches under way, and so must write no thing, incident,
    /// source or subscription.
    pub async fn write_briefly(&self) -> Result<Tx> {
        self.begin_locked("BEGIN").await
    }

    /// Begins one on PostgreSQL that runs beside those of other things, each given by a stable hash.
    /// It may write them, their incidents and notices, and once it is [closed](Tx::close), its source.
    pub async fn write_things(&self, things: &BTreeSet<i64>) -> Result<Tx> {
        let things: Vec<String> = things.iter().map(i64::to_string).collect();
        let begin = format!(
            "BEGIN; SELECT pg_advisory_xact_lock_shared{GATE};
             SELECT count(pg_advisory_xact_lock(thing)) FROM unnest('{{{}}}'::bigint[]) AS thing",
            things.join(",")
        );
        let db = self.0.connections.begin(&begin).await?;
        // Reserved after the locks, so that a thing's later change has the higher IDs.
        let reserve = format!(
            "UPDATE installation SET next_id = {} + $1
             RETURNING next_id - $1 AS next_id, subscriptions_version, catch_up_target",
            next_id_by_the_clock()
        );
        let counters: Counters = self.aside().await?.one(&reserve, &[&RESERVED_IDS]).await?;
        Ok(Tx {
            reserved_until: Some(Id(counters.next_id.0 + RESERVED_IDS)),
            deferred: Some(Deferred::default()),
            ..Tx::new(db, self, counters)
        })
    }

    async fn begin_locked(&self, on_postgres: &str) -> Result<Tx> {
        let (begin, next_id, lock) = match self.is_shared() {
            true => (on_postgres, next_id_by_the_clock(), " FOR UPDATE"),
            false => ("BEGIN IMMEDIATE", "next_id".to_owned(), ""),
        };
        let mut db = self.0.connections.begin(begin).await?;
        let sql = format!(
            "SELECT {next_id} AS next_id, subscriptions_version, catch_up_target FROM installation{lock}"
        );
        let counters: Counters = db.one(&sql, &[]).await?;
        self.check_fence(&mut db).await?;
        Ok(Tx::new(db, self, counters))
    }
}

impl Tx {
    fn new(db: Db, store: &Store, counters: Counters) -> Self {
        Self {
            db,
            store: store.clone(),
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
            return Err(Error::MustRunAlone);
        }
        self.counters.next_id = left;
        Ok(())
    }

    pub(in crate::store) fn catch_up_target(&self) -> Id {
        self.counters.catch_up_target
    }

    /// Adds or updates rows whose first column is their ID. `insert` says `VALUES (…)`. Those that
    /// must be new are added without `on_conflict`, which is the faster.
    pub(in crate::store) async fn put_rows<const WIDTH: usize>(
        &mut self,
        insert: &'static str,
        on_conflict: &str,
        rows: impl Iterator<Item = [Cell; WIDTH]>,
    ) -> Result<()> {
        let unwritten_from = self.unwritten_from.insert(insert, self.counters.next_id);
        let unwritten_from = unwritten_from.unwrap_or(self.began_with.next_id).0;
        let is_new =
            |row: &[Cell; WIDTH]| matches!(row[0], Cell::Integer(Some(id)) if id >= unwritten_from);
        let (new, known) = rows.partition(is_new);
        self.run_rows(insert, new).await?;
        self.run_rows(&format!("{insert} {on_conflict}"), known)
            .await
    }

    /// Whether it was begun by [`Store::write_things`].
    pub fn runs_beside_others(&self) -> bool {
        self.reserved_until.is_some()
    }

    /// Puts off writing the rows that many batches share until it is [closed](Self::close). Its other
    /// statements then follow each other with no wait for an answer between them.
    pub fn defer_shared_rows(&mut self) {
        self.deferred.get_or_insert_default();
    }

    /// Takes the turn to commit. Other batches may have committed since it began, and none will now.
    pub async fn close(&mut self) -> Result<()> {
        let Some(deferred) = self.deferred.take() else {
            return Ok(());
        };
        if self.runs_beside_others() {
            self.run("SELECT 1 FROM installation FOR UPDATE", &[])
                .await?;
            self.store.check_fence(&mut self.db).await?;
        }
        for (source, changes) in deferred.changes {
            self.count_changes(source, changes).await?;
        }
        self.mark_queues_waiting(deferred.notice_queues, deferred.waiting_since)
            .await
    }

    pub async fn commit(mut self) -> Result<()> {
        self.close().await?;
        let counters = self.counters;
        if let Some(end) = self.reserved_until {
            if counters.next_id > end
                || counters.subscriptions_version != self.began_with.subscriptions_version
            {
                return Err(Error::MustRunAlone);
            }
            // Unless another has reserved since, the IDs that are left over go back.
            let sql = "UPDATE installation SET next_id = $1 WHERE next_id = $2";
            self.run(sql, &[&counters.next_id, &end]).await?;
        } else if counters != self.began_with {
            self.run(
                "UPDATE installation SET next_id = $1, subscriptions_version = $2",
                &[&counters.next_id, &counters.subscriptions_version],
            )
            .await?;
        }
        self.db.commit().await?;
        let signals = self.store.signals();
        signals.committed.notify_one();
        if counters.subscriptions_version != self.began_with.subscriptions_version {
            signals.subscriptions.notify_one();
        }
        if self.wakes_outbox {
            signals.outbox.notify_one();
        }
        Ok(())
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

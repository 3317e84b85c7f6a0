//! Keeps the filters in step with the database.
//!
//! A saved subscription applies to every later push, so a push first loads what has changed. That would
//! make everybody wait for one user's large save. So the request that adds subscriptions loads them
//! itself before it is answered. Until then they are *pending*, and pushes are matched without them.
//! Versions load in order, so a later edit of any subscription does make pushes wait for that load.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex as AsyncMutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::task::block_in_place;

use crate::engine::evaluation::{Filters, SubscriptionChange};
use crate::engine::{Language, Pause};
use crate::model::{Id, lock};
use crate::store::{Db, Result, Tx};

const SUBSCRIPTIONS_PER_READ: i64 = 5000;
/// Loading pending subscriptions releases the filters this often, so that matching goes on.
const MAX_WRITE_LOCK_TIME: Duration = Duration::from_millis(10);
/// That time is checked after this much XPath.
const BYTES_PER_TIME_CHECK: usize = 4 << 10;
/// Matching releases the filters this often, so that a new subscription need not wait for a batch.
pub(super) const MAX_READ_LOCK_TIME: Duration = Duration::from_millis(20);
const WRITE_LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

pub(super) struct SharedFilters {
    filters: RwLock<Filters>,
    language: Arc<Language>,
    /// Held by the task that loads changes.
    loading: AsyncMutex<()>,
    /// For each version that only adds pending subscriptions, the version before it.
    pending: Mutex<BTreeMap<Id, Id>>,
}

/// Whether a refresh also loads the pending subscriptions.
#[derive(Clone, Copy)]
pub(super) enum Pending {
    Load,
    Skip,
}

/// Subscriptions are pending until this is dropped.
pub(super) struct PendingGuard {
    filters: Arc<SharedFilters>,
    version: Id,
}

impl Drop for PendingGuard {
    fn drop(&mut self) {
        lock(&self.filters.pending).remove(&self.version);
    }
}

impl SharedFilters {
    pub fn new(filters: Filters, language: Arc<Language>) -> Arc<Self> {
        Arc::new(Self {
            filters: RwLock::new(filters),
            language,
            loading: AsyncMutex::default(),
            pending: Mutex::default(),
        })
    }

    pub fn blocking_read(&self) -> RwLockReadGuard<'_, Filters> {
        self.filters.blocking_read()
    }

    pub async fn version(&self) -> Id {
        self.filters.read().await.version
    }

    /// How many subscriptions there are, how many of them no index serves, and those that don't parse.
    pub async fn status(&self) -> (usize, usize, BTreeMap<Id, Pause>) {
        let filters = self.filters.read().await;
        let (subscriptions, unindexed) = filters.size();
        (subscriptions, unindexed, filters.unparsable.clone())
    }

    /// `tx` has added subscriptions, has changed no others, and is yet to commit.
    pub fn mark_pending(self: &Arc<Self>, tx: &Tx) -> PendingGuard {
        let (before, version) = tx.subscription_versions();
        if before < version {
            lock(&self.pending).insert(version, before);
        }
        PendingGuard {
            filters: self.clone(),
            version,
        }
    }

    /// Loads the subscriptions that have changed since the last call.
    pub async fn refresh(&self, db: &mut Db, pending: Pending) -> Result<()> {
        // Our own version is read first. Then a lower stored version can only mean a restore.
        let mut known = self.version().await;
        let stored = db.catch_up().await?.subscriptions_version;
        // After a restore, new edits may already have taken the version past the known one.
        if stored < known || (stored > known && !db.has_had_version(known).await?) {
            let _loading = self.loading.lock().await;
            let mut filters = self.write().await;
            // Another task may have noticed it first.
            if filters.version == known {
                tracing::warn!("the database has gone back in time, so the filter is loaded anew");
                *filters = Filters::after(Id::default(), filters.budgets.clone());
            }
            known = filters.version;
        }
        let wanted = match pending {
            Pending::Load => stored,
            Pending::Skip => self.before_pending(stored),
        };
        match wanted <= known {
            true => Ok(()),
            false => self.load_at_least(db, wanted).await,
        }
    }

    pub async fn load_at_least(&self, db: &mut Db, version: Id) -> Result<()> {
        let _loading = self.loading.lock().await;
        self.load_at_once(db, self.before_pending(version)).await?;
        self.load_in_slices(db, version).await
    }

    /// For a catch-up pass, which leaves the subscriptions that have been edited again to the next.
    pub async fn load_exactly(&self, db: &mut Db, version: Id) -> Result<()> {
        let mut filters = self.write().await;
        let after = filters.version;
        self.apply(&mut filters, db, after, version).await?;
        filters.publish(version);
        Ok(())
    }

    /// A waiting writer blocks new readers. So this retries with a timeout, which lets other events be
    /// matched while a costly one holds the filters. The timeout grows, so that it can't starve.
    async fn write(&self) -> RwLockWriteGuard<'_, Filters> {
        let mut max_wait = MAX_READ_LOCK_TIME * 3 / 2;
        loop {
            if let Ok(filters) = tokio::time::timeout(max_wait, self.filters.write()).await {
                return filters;
            }
            tokio::time::sleep(WRITE_LOCK_RETRY_DELAY).await;
            max_wait += max_wait / 16;
        }
    }

    /// Steps back from `version` for as long as it is a pending one.
    fn before_pending(&self, version: Id) -> Id {
        let pending = lock(&self.pending);
        let earlier = std::iter::successors(Some(version), |one| pending.get(one).copied());
        earlier.last().unwrap_or(version)
    }

    /// Holds the filters throughout, as matching must not see only some of a version's edits.
    async fn load_at_once(&self, db: &mut Db, mut version: Id) -> Result<()> {
        let mut loaded = self.version().await;
        if version <= loaded {
            return Ok(());
        }
        let mut filters = self.write().await;
        while loaded < version {
            self.apply(&mut filters, db, loaded, version).await?;
            loaded = version;
            // A subscription that has been edited again has left that range of versions. Without it,
            // the filters would still have its expression from before both edits.
            version = self.before_pending(db.catch_up().await?.subscriptions_version);
        }
        filters.publish(loaded);
        Ok(())
    }

    async fn apply(&self, filters: &mut Filters, db: &mut Db, after: Id, until: Id) -> Result<()> {
        let mut pages = ChangePages::new(after, until);
        while let Some(changes) = pages.next(db).await? {
            block_in_place(|| filters.apply(&changes, &self.language));
        }
        Ok(())
    }

    /// Loads versions that only add subscriptions.
    async fn load_in_slices(&self, db: &mut Db, version: Id) -> Result<()> {
        let loaded = self.version().await;
        if version <= loaded {
            return Ok(());
        }
        let mut pages = ChangePages::new(loaded, version);
        while let Some(page) = pages.next(db).await? {
            let mut left = &page[..];
            while !left.is_empty() {
                let mut filters = self.write().await;
                let until = Instant::now() + MAX_WRITE_LOCK_TIME;
                block_in_place(|| {
                    while !left.is_empty() && Instant::now() < until {
                        filters.add_hidden(take_chunk(&mut left), &self.language);
                    }
                });
            }
        }
        self.write().await.publish(version);
        Ok(())
    }
}

/// Takes the first changes, with about [`BYTES_PER_TIME_CHECK`] of XPath.
fn take_chunk<'a>(changes: &mut &'a [SubscriptionChange]) -> &'a [SubscriptionChange] {
    let mut bytes = 0;
    let is_past_limit = |change: &SubscriptionChange| {
        bytes += change.xpath.as_ref().map_or(0, String::len);
        bytes > BYTES_PER_TIME_CHECK
    };
    let count = (changes.iter().position(is_past_limit)).map_or(changes.len(), |last| last + 1);
    changes.split_off(..count).unwrap_or_default()
}

/// Reads the changes between two versions.
struct ChangePages {
    /// The version and the ID of the last change that was read. `None` after the last page.
    position: Option<(Id, Id)>,
    until: Id,
}

impl ChangePages {
    fn new(after: Id, until: Id) -> Self {
        Self {
            position: Some((after, Id::LAST)),
            until,
        }
    }

    async fn next(&mut self, db: &mut Db) -> Result<Option<Vec<SubscriptionChange>>> {
        let Some(position) = self.position else {
            return Ok(None);
        };
        let page = db.changed_subscriptions(position, self.until, SUBSCRIPTIONS_PER_READ);
        let page = page.await?;
        let last = page.get(SUBSCRIPTIONS_PER_READ as usize - 1);
        self.position = last.map(|last| (last.version, last.id));
        Ok(Some(page))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_load_that_waits_for_a_costly_event_lets_other_events_pass() {
        let shared = SharedFilters::new(Filters::default(), Arc::default());
        let costly_event = shared.filters.read().await;
        let mut load = shared.write().map(drop).boxed();
        assert!((&mut load).now_or_never().is_none());
        tokio::select! {
            () = &mut load => panic!("the costly event still has the filters"),
            _ = shared.version() => {}
        }
        drop(costly_event);
        load.await;
    }
}

//! What all services share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::Mutex;

use super::scan_pacer::ScanPacer;
use super::{Result, ServiceError, ServiceSettings};
use crate::delivery::Outbox;
use crate::engine::Language;
use crate::model::IdPrefix;
use crate::runtime::Runtime;
use crate::store::Store;
use crate::store::saved_sources::SavedSource;

/// The first argument of every service function. The store is private to `services`, so `web` can
/// reach the database only through a service.
pub(crate) struct Services {
    pub(super) store: Store,
    pub(super) runtime: Arc<Runtime>,
    pub outbox: Arc<Outbox>,
    pub language: Arc<Language>,
    pub settings: ServiceSettings,
    /// The saved sources that this node has started or tried to start, by name. The lock is held from a
    /// change's commit until the runtime has applied it, so that both see changes in the same order.
    pub(super) running_sources: Mutex<HashMap<String, SavedSource>>,
    /// The hashes of the tokens that may read the metrics while the database is down.
    pub(super) metrics_readers: std::sync::Mutex<HashSet<String>>,
    /// The last reload ended with an error.
    pub has_failed_reload: AtomicBool,
    pub(super) scans: ScanPacer,
}

impl Services {
    pub fn new(
        store: Store,
        runtime: Arc<Runtime>,
        outbox: Arc<Outbox>,
        language: Arc<Language>,
        settings: ServiceSettings,
    ) -> Self {
        Self {
            store,
            runtime,
            outbox,
            language,
            running_sources: Mutex::default(),
            metrics_readers: Default::default(),
            has_failed_reload: AtomicBool::new(false),
            scans: ScanPacer::default(),
            settings,
        }
    }

    /// Converts between IDs and the form that users see.
    pub fn id_prefix(&self) -> &IdPrefix {
        self.store.id_prefix()
    }

    /// Whether other nodes may be working on the same database.
    pub fn is_clustered(&self) -> bool {
        self.store.is_shared()
    }

    pub fn is_ready(&self) -> bool {
        self.runtime.is_ready()
    }

    pub(super) fn require_ready(&self) -> Result<()> {
        match self.is_ready() {
            true => Ok(()),
            false => Err(ServiceError::Unavailable(
                "the service is starting or stopping; try again".into(),
            )),
        }
    }
}

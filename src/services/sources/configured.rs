//! Replacing the sources of the configuration file while the service runs.

use std::sync::Arc;

use super::build::build_saved;
use super::saved::follow_saved;
use crate::model::lock;
use crate::services::{Result, Services, readers};
use crate::sources::Source;

/// Starts the sources that are new or changed, and stops those that are no longer there. The others
/// are not interrupted.
pub(crate) async fn reconfigure(services: &Arc<Services>, sources: Vec<Source>) -> Result<()> {
    let mut running_saved = services.running_sources.lock().await;
    let configured = &services.settings.sources.configured;
    let is_new = |name: &str| sources.iter().any(|source| source.name() == name);
    let mut saved = services.store.read().await?.saved_sources().await?;
    saved.retain(|saved| !is_new(&saved.name));
    let saved = Vec::from_iter(saved.iter().flat_map(|one| build_saved(services, one)));
    readers::store(services, &Vec::from_iter(sources.iter().chain(&saved))).await?;

    let old = lock(configured).clone();
    let removed = Vec::from_iter(old.iter().filter(|config| !is_new(&config.name)));
    let configs = Vec::from_iter(sources.iter().map(|source| source.config().clone()));
    for (source, rank) in sources.into_iter().zip(0..) {
        let is_running = services.runtime.running_source(source.name()).is_some();
        if !is_running || old.get(rank) != Some(source.config()) {
            services.runtime.start_source(source, rank as i64).await?;
        }
    }
    for config in removed {
        services.runtime.remove_source(&config.name).await?;
        // A saved source of the same name can start now.
        running_saved.remove(&config.name);
    }
    *lock(configured) = configs;
    drop(running_saved);
    follow_saved(services).await
}

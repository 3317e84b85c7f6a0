//! Saving and deleting sources, and keeping this node's running sources in step with the saved ones.

use std::sync::Arc;

use super::build::{build_saved, config_of, global_settings, is_configured, sandbox, to_saved};
use crate::runtime::RunningSource;
use crate::services::access::AdminRights;
use crate::services::audit::{self, SourceOf};
use crate::services::{Result, ServiceError, Services, readers};
use crate::sources::{Source, SourceConfig};
use crate::store::saved_sources::SavedSource;
use crate::store::{self, User};

/// Saved sources rank after the configured ones, the oldest first.
const FIRST_RANK: i64 = 1 << 32;

/// The sources to start with the service, each with its rank.
pub(crate) async fn load_saved(services: &Services) -> Result<Vec<(Source, i64)>> {
    let mut tx = services.store.write().await?;
    for saved in tx.saved_sources().await? {
        // A migration added `without_secrets`, but SQL can't tell which keys are secret.
        if let (true, Ok(config)) = (saved.without_secrets.is_empty(), config_of(&saved)) {
            tx.put_saved_source(&to_saved(saved.id, &config)).await?;
        }
    }
    let saved = tx.saved_sources().await?;
    tx.commit().await?;
    let sources = saved
        .iter()
        .filter_map(|saved| ranked(services, saved))
        .collect();
    *services.running_sources.lock().await = saved
        .into_iter()
        .map(|saved| (saved.name.clone(), saved))
        .collect();
    Ok(sources)
}

/// Starts and stops the sources that other nodes have saved and deleted.
pub(crate) async fn follow_saved(services: &Arc<Services>) -> Result<()> {
    let services = services.clone();
    run_detached(async move {
        let mut running = services.running_sources.lock().await;
        let all = services.store.read().await?.saved_sources().await?;
        let is_deleted = |name: &String| !all.iter().any(|saved| saved.name == *name);
        for name in Vec::from_iter(
            running
                .extract_if(|name, _| is_deleted(name))
                .map(|(name, _)| name),
        ) {
            if !is_configured(&services, &name) {
                services.runtime.stop_source(&name).await;
            }
        }
        for saved in all {
            let known = running.get(&saved.name);
            if known.is_none_or(|known| (known.id, &known.settings) != (saved.id, &saved.settings))
            {
                if let Some((source, rank)) = ranked(&services, &saved) {
                    services.runtime.start_source(source, rank).await?;
                }
                running.insert(saved.name.clone(), saved);
            }
        }
        Ok(())
    })
    .await
}

/// The running source of this name, even if another node has only just saved it.
pub(super) async fn running_source(
    services: &Arc<Services>,
    name: &str,
) -> Result<Arc<RunningSource>> {
    if services.runtime.running_source(name).is_none() {
        match services.store.is_shared() {
            true => follow_saved(services).await?,
            // A source that is being replaced is back once this lock is free.
            false => drop(services.running_sources.lock().await),
        }
    }
    services
        .runtime
        .running_source(name)
        .ok_or(ServiceError::NotFound("source"))
}

fn ranked(services: &Services, saved: &SavedSource) -> Option<(Source, i64)> {
    let built = build_saved(services, saved);
    let source =
        built.inspect_err(|reason| tracing::warn!(source = saved.name, "can't start: {reason}"));
    Some((source.ok()?, FIRST_RANK + saved.id.0))
}

/// The saved source of this name, even if a configured source has since taken the name.
async fn find_saved(services: &Services, name: &str) -> Result<SavedSource> {
    let saved = services.store.read().await?.saved_source(name).await?;
    saved.ok_or_else(|| match is_configured(services, name) {
        true => ServiceError::Forbidden(
            "this source is in the configuration file; change it there".into(),
        ),
        false => ServiceError::NotFound("source"),
    })
}

/// A saved source as its editor needs it.
pub(crate) struct EditableSource {
    /// With its secrets. `None` if the stored settings are unreadable.
    pub config: Option<SourceConfig>,
    /// Why the source cannot start.
    pub error: Option<String>,
}

pub(crate) async fn editable(
    services: &Services,
    _: &AdminRights,
    name: &str,
) -> Result<EditableSource> {
    let saved = find_saved(services, name).await?;
    Ok(EditableSource {
        config: config_of(&saved).ok(),
        error: build_saved(services, &saved).err(),
    })
}

/// Adds a source, or with `replaces` changes the saved one of that name, and starts it.
pub(crate) async fn save(
    services: &Arc<Services>,
    admin: &AdminRights,
    mut config: SourceConfig,
    replaces: Option<&str>,
) -> Result<()> {
    services.require_ready()?;
    let old = match replaces {
        Some(name) => Some(find_saved(services, name).await?),
        None => None,
    };
    config.restore_secrets(old.as_ref().and_then(|old| config_of(old).ok()).as_ref())?;
    let source = Source::sandboxed(&config, &global_settings(services), sandbox(services))?;
    source
        .quality_config()
        .check(&services.settings.qoi)
        .map_err(ServiceError::invalid)?;
    source.check_sandbox().await?;
    let (services, replaces) = (services.clone(), old.map(|old| old.name));
    let actor = admin.user().clone();
    run_detached(async move { store_and_attach(&services, &actor, source, replaces).await }).await
}

async fn store_and_attach(
    services: &Services,
    actor: &User,
    source: Source,
    replaces: Option<String>,
) -> Result<()> {
    let mut running = services.running_sources.lock().await;
    let name = source.name().to_owned();
    if let Some(old) = &replaces
        && *old != name
        && is_running(services, old)
    {
        return Err(ServiceError::invalid(
            "name: a running source keeps its name",
        ));
    }
    // The others' expressions are parsed before the write lock is taken, and again after an edit on
    // another node.
    let (mut tx, siblings) = loop {
        let all = services.store.read().await?.saved_sources().await?;
        let siblings = share_readers(services, &all, &source, replaces.as_deref())?;
        let mut tx = services.store.write().await?;
        if tx.saved_sources().await? == all {
            break (tx, siblings);
        }
    };
    let existing = tx.saved_source(&name).await?;
    if is_configured(services, &name) || existing.is_some() && replaces.as_ref() != Some(&name) {
        return Err(ServiceError::Conflict(
            "name: another source has this name".into(),
        ));
    }
    let old = match &replaces {
        Some(old) => Some((tx.saved_source(old).await?).ok_or(ServiceError::NotFound("source"))?),
        None => None,
    };
    let id = old.as_ref().map_or_else(|| tx.next_id(), |old| old.id);
    let saved = to_saved(id, source.config());
    for (_, sibling) in &siblings {
        tx.put_saved_source(sibling).await?;
    }
    tx.put_saved_source(&saved).await?;
    readers::store_in(services, &mut tx, actor.into(), &[&source]).await?;
    let (before, after) = (old.as_ref().and_then(audited), audited(&saved));
    audit::change(&mut tx, actor, before.as_ref(), after.as_ref()).await?;
    tx.commit().await?;
    for (sibling, saved) in siblings {
        let rank = FIRST_RANK + saved.id.0;
        services.runtime.start_source(sibling, rank).await?;
        running.insert(saved.name.clone(), saved);
    }
    services
        .runtime
        .start_source(source, FIRST_RANK + id.0)
        .await?;
    running.insert(saved.name.clone(), saved);
    Ok(())
}

fn audited(saved: &SavedSource) -> Option<SourceOf> {
    Some(SourceOf(saved.id, config_of(saved).ok()?))
}

/// Keeps the sources of a type in agreement on its readers. A source that joins the type must have
/// the same. An edit of them is copied to the other saved sources, which this returns.
fn share_readers(
    services: &Services,
    all: &[SavedSource],
    source: &Source,
    replaces: Option<&str>,
) -> Result<Vec<(Source, SavedSource)>> {
    let running = services.runtime.running_sources();
    let running = Vec::from_iter(running.iter().map(|running| &**running.source()));
    let mut configured = running.clone();
    configured.retain(|other| is_configured(services, other.name()));
    source.check_readers(configured)?;
    let is_replaced = |name: &str| Some(name) == replaces;
    let had_type = (running.iter())
        .any(|old| is_replaced(old.name()) && old.event_type() == source.event_type());
    let mut siblings = Vec::new();
    for saved in all {
        let other = build_saved(services, saved).ok();
        let Some(other) = other.filter(|other| !is_replaced(other.name())) else {
            continue;
        };
        match source.check_readers([&other]) {
            Ok(()) => continue,
            Err(error) if !had_type => return Err(error.into()),
            Err(_) => {}
        }
        let mut config = other.config().clone();
        config.copy_readers(source.config());
        let saved = to_saved(saved.id, &config);
        let sibling = build_saved(services, &saved).map_err(ServiceError::Invalid)?;
        siblings.push((sibling, saved));
    }
    Ok(siblings)
}

/// Deletes a saved source, with its things and push tokens.
pub(crate) async fn delete(
    services: &Arc<Services>,
    admin: &AdminRights,
    name: String,
) -> Result<()> {
    services.require_ready()?;
    let (services, actor) = (services.clone(), admin.user().clone());
    run_detached(async move {
        let mut running = services.running_sources.lock().await;
        let saved = find_saved(&services, &name).await?;
        let mut tx = services.store.write().await?;
        tx.delete_saved_source(saved.id).await?;
        audit::change(&mut tx, &actor, audited(&saved).as_ref(), None).await?;
        if is_configured(&services, &name) {
            return Ok(tx.commit().await?);
        }
        tx.delete_push_tokens(&name).await?;
        tx.commit().await?;
        running.remove(&name);
        Ok(services.runtime.delete_source(&name).await?)
    })
    .await
}

/// Whether a saved source of this name is running.
pub(crate) fn is_running_saved(services: &Services, _: &AdminRights, name: &str) -> bool {
    is_running(services, name)
}

fn is_running(services: &Services, name: &str) -> bool {
    !is_configured(services, name) && services.runtime.running_source(name).is_some()
}

/// Runs a change in its own task, so that it completes even if the client disconnects.
async fn run_detached(change: impl Future<Output = Result<()>> + Send + 'static) -> Result<()> {
    let result = tokio::spawn(change).await;
    result.map_err(|error| store::Error::Unusable(error.to_string()))?
}

//! Sources that admins add while the service runs. Both the pages and the API use this module.

mod overview;

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Map, Value};
use tokio::sync::Mutex;

pub(super) use overview::{FilterStats, SourceOverview, SourceStatus};

use super::App;
use super::problem::Problem;
use crate::runtime::Feed;
use crate::sources::{self, Sandbox, Setting, Source, SourceConfig, SourcePreview, Table};
use crate::store::saved_sources::{SavedSource, TELLTALE_COLUMN};
use crate::store::{self, Location};

/// Saved sources rank after the configured ones, the oldest first.
const FIRST_RANK: i64 = 1 << 32;

/// The saved sources that this node has started or tried to start, by name. The lock is held from a
/// change's commit until the runtime has applied it, so that both see changes in the same order.
pub(super) type Running = Mutex<HashMap<String, SavedSource>>;

impl From<sources::Error> for Problem {
    fn from(error: sources::Error) -> Self {
        Self::invalid(error)
    }
}

impl SavedSource {
    /// The error doesn't quote the settings, which may hold a password.
    pub(in crate::web) fn config(&self) -> Result<SourceConfig, &'static str> {
        serde_json::from_str(&self.settings).map_err(|_| "its stored settings are unreadable")
    }
}

impl App {
    /// The sources to start with the service, each with its rank.
    pub async fn saved_sources(&self) -> store::Result<Vec<(Source, i64)>> {
        let saved = self.store.read().await?.saved_sources().await?;
        let sources = saved
            .iter()
            .filter_map(|saved| self.ranked(saved))
            .collect();
        *self.running_sources.lock().await = saved
            .into_iter()
            .map(|saved| (saved.name.clone(), saved))
            .collect();
        Ok(sources)
    }

    /// Starts and stops the sources that other nodes have saved and deleted.
    pub async fn follow_saved_sources(self: &Arc<Self>) -> store::Result<()> {
        let app = self.clone();
        run_detached(async move {
            let mut running = app.running_sources.lock().await;
            let all = app.store.read().await?.saved_sources().await?;
            let is_deleted = |name: &String| !all.iter().any(|saved| saved.name == *name);
            for name in Vec::from_iter(
                running
                    .extract_if(|name, _| is_deleted(name))
                    .map(|(name, _)| name),
            ) {
                if !app.is_configured(&name) {
                    app.runtime.forget(&name).await;
                }
            }
            for saved in all {
                let known = running.get(&saved.name);
                if known
                    .is_none_or(|known| (known.id, &known.settings) != (saved.id, &saved.settings))
                {
                    if let Some((source, rank)) = app.ranked(&saved) {
                        app.runtime.attach(source, rank).await?;
                    }
                    running.insert(saved.name.clone(), saved);
                }
            }
            Ok(())
        })
        .await
    }

    /// The running source of this name, even if another node has only just saved it.
    pub(super) async fn feed(self: &Arc<Self>, name: &str) -> Result<Arc<Feed>, Problem> {
        if self.store.is_shared() && self.runtime.feed(name).is_none() {
            self.follow_saved_sources().await?;
        }
        self.runtime
            .feed(name)
            .ok_or_else(|| Problem::not_found("source"))
    }

    fn ranked(&self, saved: &SavedSource) -> Option<(Source, i64)> {
        let built = self.build_saved(saved);
        let source = built
            .inspect_err(|reason| tracing::warn!(source = saved.name, "can't start: {reason}"));
        Some((source.ok()?, FIRST_RANK + saved.id.0))
    }

    /// The saved source of this name, even if a configured source has since taken the name.
    pub(super) async fn saved_source(&self, name: &str) -> Result<SavedSource, Problem> {
        let saved = self.store.read().await?.saved_source(name).await?;
        saved.ok_or_else(|| match self.is_configured(name) {
            true => Problem::forbidden("this source is in the configuration file; change it there"),
            false => Problem::not_found("source"),
        })
    }

    /// Adds a source, or with `replaces` changes the saved one of that name, and starts it.
    pub(super) async fn save_source(
        self: &Arc<Self>,
        mut config: SourceConfig,
        replaces: Option<&str>,
    ) -> Result<(), Problem> {
        self.require_ready()?;
        let old = match replaces {
            Some(name) => Some(self.saved_source(name).await?),
            None => None,
        };
        config.restore_secrets(old.as_ref().and_then(|old| old.config().ok()).as_ref())?;
        let source = Source::sandboxed(&config, &self.global_settings(), self.sandbox())?;
        source
            .terms()
            .check(&self.services.qoi)
            .map_err(Problem::invalid)?;
        source.check_sandbox().await?;
        let (app, replaces) = (self.clone(), old.map(|old| old.name));
        run_detached(async move { app.store_and_attach(source, replaces).await }).await
    }

    async fn store_and_attach(
        &self,
        source: Source,
        replaces: Option<String>,
    ) -> Result<(), Problem> {
        let mut running = self.running_sources.lock().await;
        let name = source.name().to_owned();
        if let Some(old) = &replaces
            && *old != name
            && self.is_running_saved(old)
        {
            return Err(Problem::invalid("name: a running source keeps its name"));
        }
        let mut tx = self.store.write().await?;
        let existing = tx.saved_source(&name).await?;
        if self.is_configured(&name) || existing.is_some() && replaces.as_ref() != Some(&name) {
            return Err(Problem::new(
                StatusCode::CONFLICT,
                "name: another source has this name",
            ));
        }
        let id = match &replaces {
            Some(old) => {
                tx.saved_source(old)
                    .await?
                    .ok_or_else(|| Problem::not_found("source"))?
                    .id
            }
            None => tx.next_id(),
        };
        let settings = serde_json::json!(source.config()).to_string();
        let saved = SavedSource { id, name, settings };
        tx.put_saved_source(&saved).await?;
        tx.commit().await?;
        self.runtime.attach(source, FIRST_RANK + id.0).await?;
        running.insert(saved.name.clone(), saved);
        Ok(())
    }

    /// Deletes a saved source, with its things and push tokens.
    pub(super) async fn delete_source(self: &Arc<Self>, name: String) -> Result<(), Problem> {
        self.require_ready()?;
        let app = self.clone();
        run_detached(async move {
            let mut running = app.running_sources.lock().await;
            let saved = app.saved_source(&name).await?;
            let mut tx = app.store.write().await?;
            tx.delete_saved_source(saved.id).await?;
            if app.is_configured(&name) {
                return Ok(tx.commit().await?);
            }
            tx.delete_push_tokens(&name).await?;
            tx.commit().await?;
            running.remove(&name);
            Ok(app.runtime.detach(&name).await?)
        })
        .await
    }

    /// Hidden secrets are taken from the saved source named `edits`.
    pub(super) async fn preview_source(
        &self,
        config: SourceConfig,
        edits: &str,
        sample: &str,
    ) -> Result<SourcePreview, Problem> {
        let config = self.with_saved_secrets(config, edits).await?;
        Ok(SourcePreview::new(config, sample, &self.global_settings(), self.sandbox()).await?)
    }

    pub(super) async fn source_tables(
        &self,
        config: SourceConfig,
        edits: &str,
    ) -> Result<Vec<Table>, Problem> {
        let config = self.with_saved_secrets(config, edits).await?;
        Ok(sources::list_tables(&config, &self.global_settings(), self.sandbox()).await?)
    }

    /// Starts a poll, and does not wait for it.
    pub(super) fn poll_source(&self, name: &str) -> Result<(), Problem> {
        self.require_ready()?;
        let feed = self
            .runtime
            .feed(name)
            .ok_or_else(|| Problem::not_found("running source"))?;
        if feed.source().every().is_none() {
            return Err(Problem::invalid(format!(
                "a source of kind {} can't be polled",
                feed.source().kind()
            )));
        }
        feed.poll_now();
        Ok(())
    }

    pub(super) fn is_running_saved(&self, name: &str) -> bool {
        !self.is_configured(name) && self.runtime.feed(name).is_some()
    }

    fn is_configured(&self, name: &str) -> bool {
        self.settings
            .sources
            .iter()
            .any(|source| source.name == name)
    }

    async fn with_saved_secrets(
        &self,
        mut config: SourceConfig,
        edits: &str,
    ) -> Result<SourceConfig, Problem> {
        let saved = self.store.read().await?.saved_source(edits).await?;
        config.restore_secrets(saved.and_then(|saved| saved.config().ok()).as_ref())?;
        Ok(config)
    }

    /// Builds a saved source. Its files are not checked here: if its folder is missing, its polls
    /// fail, which notifies the admins and keeps its incidents open.
    pub(super) fn build_saved(&self, saved: &SavedSource) -> Result<Source, String> {
        if self.is_configured(&saved.name) {
            return Err("a source in the configuration file has taken its name".to_owned());
        }
        Source::sandboxed(&saved.config()?, &self.global_settings(), self.sandbox())
            .map_err(|error| error.to_string())
    }

    fn global_settings(&self) -> Setting<'_> {
        let language = &self.services.language;
        Setting {
            namespaces: &language.namespaces,
            folder: &self.settings.folder,
            limits: &language.limits,
        }
    }

    fn sandbox(&self) -> Sandbox {
        let settings = &self.settings;
        // Stored mail contains sign-in links.
        let mut own_paths = vec![settings.folder.join("mail")];
        own_paths.extend(settings.configuration_file.clone());
        if let Location::Sqlite(path) = &settings.database {
            let path = path.canonicalize().unwrap_or_else(|_| path.clone());
            own_paths.extend(["", "-wal", "-shm", "-journal"].map(|suffix| {
                let mut name = path.clone().into_os_string();
                name.push(suffix);
                name.into()
            }));
        }
        Sandbox {
            data_folders: settings.data_folders.clone(),
            own_paths,
            own_column: TELLTALE_COLUMN,
        }
    }
}

/// Reads a source's configuration from JSON. Errors name the key at fault.
pub(super) fn read_table(table: Map<String, Value>) -> Result<SourceConfig, Problem> {
    serde_path_to_error::deserialize(Value::Object(table)).map_err(Problem::invalid)
}

/// Runs a change in its own task, so that it completes even if the client disconnects.
async fn run_detached<E: From<store::Error> + Send + 'static>(
    change: impl Future<Output = Result<(), E>> + Send + 'static,
) -> Result<(), E> {
    let result = tokio::spawn(change).await;
    result.map_err(|error| store::Error::Unusable(error.to_string()))?
}

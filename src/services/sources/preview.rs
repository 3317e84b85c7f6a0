//! Trying a source's settings without saving them.

use super::build::{config_of, global_settings, sandbox};
use crate::services::access::AdminRights;
use crate::services::{Result, Services};
use crate::sources::{self, SourceConfig, SourcePreview, Table};

/// Hidden secrets are taken from the saved source named `edits`.
pub(crate) async fn preview(
    services: &Services,
    _: &AdminRights,
    config: SourceConfig,
    edits: &str,
    sample: &str,
) -> Result<SourcePreview> {
    let config = with_saved_secrets(services, config, edits).await?;
    Ok(SourcePreview::new(
        config,
        sample,
        &global_settings(services),
        sandbox(services),
    )
    .await?)
}

pub(crate) async fn tables(
    services: &Services,
    _: &AdminRights,
    config: SourceConfig,
    edits: &str,
) -> Result<Vec<Table>> {
    let config = with_saved_secrets(services, config, edits).await?;
    Ok(sources::list_tables(&config, &global_settings(services), sandbox(services)).await?)
}

async fn with_saved_secrets(
    services: &Services,
    mut config: SourceConfig,
    edits: &str,
) -> Result<SourceConfig> {
    let saved = services.store.read().await?.saved_source(edits).await?;
    config.restore_secrets(saved.and_then(|saved| config_of(&saved).ok()).as_ref())?;
    Ok(config)
}

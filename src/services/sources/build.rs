//! Building a source from saved settings, inside the sandbox.

use serde_json::{Value, json};

use crate::model::{Id, lock, random_bytes};
use crate::services::Services;
use crate::sources::{GlobalSettings, Sandbox, Source, SourceConfig, SourceKind};
use crate::store::saved_sources::{MARKER_COLUMN, SavedSource};
use crate::store::{Db, Location};

/// The error doesn't quote the settings, which may hold a password.
pub(super) fn config_of(saved: &SavedSource) -> std::result::Result<SourceConfig, &'static str> {
    serde_json::from_str(&saved.settings).map_err(|_| "its stored settings are unreadable")
}

/// A source's settings in the form in which they are stored.
pub(super) fn to_saved(id: Id, config: &SourceConfig) -> SavedSource {
    let (settings, mut shown) = (json!(config), json!(config.without_secrets()));
    // A fixed placeholder would become a secret that everybody knows.
    let placeholder = hex::encode(random_bytes::<32>());
    replace_hidden(&mut shown, &settings, &placeholder);
    SavedSource {
        id,
        name: config.name.clone(),
        settings: settings.to_string(),
        without_secrets: shown.to_string(),
    }
}

fn replace_hidden(shown: &mut Value, whole: &Value, placeholder: &str) {
    match shown {
        _ if shown == whole => {}
        Value::String(text) => *text = text.replace("***", placeholder),
        Value::Object(keys) => (keys.iter_mut())
            .for_each(|(key, value)| replace_hidden(value, &whole[key], placeholder)),
        _ => {}
    }
}

/// The kind of the saved source with this name, if there is one.
pub(crate) async fn saved_kind(
    db: &mut Db,
    name: &str,
) -> crate::services::Result<Option<SourceKind>> {
    let saved = db.saved_source(name).await?;
    Ok(saved.and_then(|saved| Some(config_of(&saved).ok()?.kind)))
}

pub(super) fn is_configured(services: &Services, name: &str) -> bool {
    lock(&services.settings.sources.configured)
        .iter()
        .any(|source| source.name == name)
}

/// Builds a saved source. Its files are not checked here: if its folder is missing, its polls
/// fail, which notifies the admins and keeps its incidents open.
pub(super) fn build_saved(
    services: &Services,
    saved: &SavedSource,
) -> std::result::Result<Source, String> {
    if is_configured(services, &saved.name) {
        return Err("a source in the configuration file has taken its name".to_owned());
    }
    Source::sandboxed(
        &config_of(saved)?,
        &global_settings(services),
        sandbox(services),
    )
    .map_err(|error| error.to_string())
}

pub(super) fn global_settings(services: &Services) -> GlobalSettings<'_> {
    let language = &services.language;
    GlobalSettings {
        namespaces: &language.namespaces,
        folder: &services.settings.sources.folder,
        limits: &language.limits,
    }
}

pub(super) fn sandbox(services: &Services) -> Sandbox {
    let settings = &services.settings.sources;
    // Stored mail contains sign-in links.
    let mut own_paths = vec![settings.folder.join("mail")];
    own_paths.extend(settings.configuration_file.clone());
    own_paths.extend(settings.secret_key_file.clone());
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
        own_column: MARKER_COLUMN,
    }
}

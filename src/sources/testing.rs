//! Helpers for the tests of sources.

use std::path::{Path, PathBuf};

use super::{Checkpoint, Error, GlobalSettings, Poll, Source, SourceConfig, View};
use crate::model::{Limits, Namespaces, Size};

/// A temporary configuration folder, with the service-wide settings.
pub struct TestEnv {
    folder: tempfile::TempDir,
    pub namespaces: Namespaces,
    pub limits: Limits,
}

impl TestEnv {
    pub fn new() -> Self {
        // The brackets would break a glob that treated the folder as a pattern.
        let folder = tempfile::TempDir::with_prefix("pathbell [test] ").unwrap();
        Self {
            folder,
            namespaces: Namespaces::new(),
            limits: Limits::default(),
        }
    }

    pub fn with_view_size(bytes: usize) -> Self {
        let mut env = Self::new();
        env.limits.view_size = Size(bytes);
        env
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Builds a source from TOML, with a default `name` and `type`.
    pub fn try_source(&self, table: &str) -> Result<Source, Error> {
        let name = if table.starts_with("name =") {
            ""
        } else {
            "name = 'test'\n"
        };
        let mut config: SourceConfig = toml::from_str(&format!("{name}{table}")).unwrap();
        if config.text("preset").is_none() {
            config.table.entry("type").or_insert("T".into());
        }
        let global = GlobalSettings {
            namespaces: &self.namespaces,
            folder: self.folder.path(),
            limits: &self.limits,
        };
        Source::new(&config, &global)
    }

    pub fn source(&self, table: &str) -> Source {
        self.try_source(table).unwrap()
    }

    /// The view of a first poll.
    pub async fn view(&self, table: &str) -> View {
        poll(&self.source(table), &mut Checkpoint::default())
            .await
            .unwrap()
    }

    /// The error of a first poll.
    pub async fn failure(&self, table: &str) -> String {
        self.source(table)
            .poll(&Checkpoint::default())
            .await
            .unwrap_err()
            .to_string()
    }
}

/// Polls as the service does, passing the checkpoint through JSON. `None` if nothing has changed.
pub async fn poll(source: &Source, checkpoint: &mut Checkpoint) -> Option<View> {
    let Poll::View(view, next) = source.poll(checkpoint).await.unwrap() else {
        return None;
    };
    *checkpoint = serde_json::from_str(&serde_json::to_string(&next).unwrap()).unwrap();
    Some(view)
}

pub fn keys(view: &View) -> Vec<&str> {
    view.events
        .iter()
        .map(|item| item.event.key.as_str())
        .collect()
}

pub fn times(view: &View) -> Vec<String> {
    let times = view.events.iter().map(|event| event.time);
    times
        .map(|time| time.map_or("none".to_owned(), |time| time.to_string()))
        .collect()
}

pub fn xml(view: &View) -> Vec<&str> {
    view.events
        .iter()
        .map(|item| item.event.xml.as_str())
        .collect()
}

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("fixtures/sources")
            .join(name),
    )
    .unwrap()
}

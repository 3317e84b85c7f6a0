//! What the publisher's tests share.

use std::path::{Path, PathBuf};

use super::{Bookmark, Error, Poll, Setting, Source, SourceConfig, View};
use crate::model::{Limits, Namespaces, Size};

/// A configuration's folder and service-wide settings.
pub struct Site {
    folder: tempfile::TempDir,
    pub namespaces: Namespaces,
    pub limits: Limits,
}

impl Site {
    pub fn new() -> Self {
        // The brackets would break a glob that took the folder for a pattern.
        let folder = tempfile::TempDir::with_prefix("pathbell [test] ").unwrap();
        Self {
            folder,
            namespaces: Namespaces::new(),
            limits: Limits::default(),
        }
    }

    pub fn with_view_size(bytes: usize) -> Self {
        let mut site = Self::new();
        site.limits.view_size = Size(bytes);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// The source of a TOML table, which gets a name and a type unless it says otherwise.
    pub fn try_source(&self, table: &str) -> Result<Source, Error> {
        let name = if table.starts_with("name =") {
            ""
        } else {
            "name = 'test'\n"
        };
        let mut config: SourceConfig = toml::from_str(&format!("{name}{table}")).unwrap();
        if config.preset.is_none() {
            config.event_type.get_or_insert("T".to_owned());
        }
        let setting = Setting {
            namespaces: &self.namespaces,
            folder: self.folder.path(),
            limits: &self.limits,
        };
        Source::new(&config, &setting)
    }

    pub fn source(&self, table: &str) -> Source {
        self.try_source(table).unwrap()
    }

    /// The view of a first poll.
    pub async fn view(&self, table: &str) -> View {
        poll(&self.source(table), &mut Bookmark::default())
            .await
            .unwrap()
    }

    /// The error of a first poll.
    pub async fn failure(&self, table: &str) -> String {
        self.source(table)
            .poll(&Bookmark::default())
            .await
            .unwrap_err()
            .to_string()
    }
}

/// Polls as the service does, keeping the bookmark as JSON. None if nothing has changed.
pub async fn poll(source: &Source, bookmark: &mut Bookmark) -> Option<View> {
    let Poll::View(view, next) = source.poll(bookmark).await.unwrap() else {
        return None;
    };
    *bookmark = serde_json::from_str(&serde_json::to_string(&next).unwrap()).unwrap();
    Some(view)
}

pub fn keys(view: &View) -> Vec<&str> {
    view.events
        .iter()
        .map(|published| published.event.key.as_str())
        .collect()
}

pub fn times(view: &View) -> Vec<String> {
    let times = view.events.iter().map(|published| published.time);
    times
        .map(|time| time.map_or("none".to_owned(), |time| time.to_string()))
        .collect()
}

pub fn xml(view: &View) -> Vec<&str> {
    view.events
        .iter()
        .map(|published| published.event.xml.as_str())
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

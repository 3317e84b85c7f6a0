//! What a source may reach when it comes from the GUI or the API rather than the configuration.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Error;

#[derive(Debug)]
pub(crate) struct Confinement {
    /// Files may be read below these.
    pub data_folders: Vec<PathBuf>,
    /// The service's own files and folders, closed even there.
    pub own_paths: Vec<PathBuf>,
    /// A table and a column of it that only the service's database has. Unlike an address, they
    /// give it away by any route, and its backups and replicas too.
    pub own_column: (&'static str, &'static str),
}

/// The confinement of one source, if it has any.
#[derive(Clone, Default)]
pub(super) struct Reach(Option<Arc<Confinement>>);

impl Reach {
    pub fn within(confinement: Confinement) -> Self {
        Self(Some(confinement.into()))
    }

    pub fn confinement(&self) -> Option<&Confinement> {
        self.0.as_deref()
    }

    /// The path to open in place of `path`, if that may be read now. Links change, so this is asked
    /// before each reading.
    pub fn admit(&self, path: &Path) -> Result<PathBuf, Error> {
        let Some(confinement) = self.confinement() else {
            return Ok(path.to_owned());
        };
        let denied = |cause| Error::denied(cause).at(path.display());
        let is_below = |real: &Path, folder: &PathBuf| {
            (folder.canonicalize()).is_ok_and(|folder| real.starts_with(folder))
        };
        let outside = || match confinement.data_folders.is_empty() {
            true => denied("no file may be read, as the configuration has no data_folders"),
            false => denied("is not below one of the configuration's data_folders"),
        };
        let real = resolved(path).ok_or_else(outside)?;
        let folders = &confinement.data_folders;
        if !folders.iter().any(|folder| is_below(&real, folder)) {
            return Err(outside());
        }
        let is_own = |own| is_below(&real, own) || is_same_file(&real, own);
        if confinement.own_paths.iter().any(is_own) {
            return Err(denied("is one of Pathbell's own files"));
        }
        Ok(real)
    }

    /// As [`admit`](Self::admit), for the file that `key` names, which must be there.
    pub fn admit_file(&self, key: &str, path: &Path) -> Result<PathBuf, Error> {
        let real = self.admit(path).map_err(|error| error.at(key))?;
        match real.metadata() {
            Ok(file) if file.is_file() => Ok(real),
            Ok(_) => Err(Error::of(path.display(), "is not a file").at(key)),
            Err(error) => Err(Error::of(path.display(), error).at(key)),
        }
    }
}

/// `path` free of links and `..`. Its end need not exist, so that a refusal does not tell what does.
fn resolved(path: &Path) -> Option<PathBuf> {
    let existing = (path.ancestors()).find(|part| part.symlink_metadata().is_ok())?;
    let mut real = existing.canonicalize().ok()?;
    for part in path.strip_prefix(existing).ok()?.components() {
        match part {
            Component::Normal(name) => real.push(name),
            _ => return None,
        }
    }
    Some(real)
}

/// Finds hard links. It opens neither file: closing one would drop this process's SQLite locks.
#[cfg(unix)]
fn is_same_file(one: &Path, other: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

#[cfg(not(unix))]
fn is_same_file(one: &Path, other: &Path) -> bool {
    one == other
}

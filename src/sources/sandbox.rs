//! The sandbox of a source that was added through the GUI or the API. An admin of the service is
//! not necessarily an admin of its host, so such a source can't read arbitrary files or Pathbell's
//! own data.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use super::Error;

#[derive(Debug)]
pub(crate) struct Sandbox {
    /// The source may read files below these folders.
    pub data_folders: Vec<PathBuf>,
    /// The service's own files and folders, which are denied even below `data_folders`.
    pub own_paths: Vec<PathBuf>,
    /// A table and column that only the service's database has. Unlike an address, they identify
    /// that database by any route, and its backups and replicas too.
    pub own_column: (&'static str, &'static str),
}

/// What one source may access: anything (the default), or what its sandbox allows.
#[derive(Clone, Default)]
pub(super) struct Access(Option<Arc<Sandbox>>);

impl Access {
    pub fn sandboxed(sandbox: Sandbox) -> Self {
        Self(Some(sandbox.into()))
    }

    pub fn sandbox(&self) -> Option<&Sandbox> {
        self.0.as_deref()
    }

    /// The resolved path to open, if the source may read `path`. Symlinks can change, so call this
    /// before each read.
    pub fn check_path(&self, path: &Path) -> Result<PathBuf, Error> {
        let Some(sandbox) = self.sandbox() else {
            return Ok(path.to_owned());
        };
        let denied = |cause| Error::denied(cause).at(path.display());
        let is_below = |real: &Path, folder: &PathBuf| {
            (folder.canonicalize()).is_ok_and(|folder| real.starts_with(folder))
        };
        let outside = || match sandbox.data_folders.is_empty() {
            true => denied("no file may be read, as the configuration has no data_folders"),
            false => denied("is not below one of the configuration's data_folders"),
        };
        let real = resolved(path).ok_or_else(outside)?;
        let folders = &sandbox.data_folders;
        if !folders.iter().any(|folder| is_below(&real, folder)) {
            return Err(outside());
        }
        let is_own = |own| is_below(&real, own) || is_same_file(&real, own);
        if sandbox.own_paths.iter().any(is_own) {
            return Err(denied("is one of Pathbell's own files"));
        }
        Ok(real)
    }

    /// Like [`check_path`](Self::check_path), for the file in the configuration's `key`, which must
    /// exist.
    pub fn check_file(&self, key: &str, path: &Path) -> Result<PathBuf, Error> {
        let real = self.check_path(path).map_err(|error| error.at(key))?;
        match real.metadata() {
            Ok(file) if file.is_file() => Ok(real),
            Ok(_) => Err(Error::of(path.display(), "is not a file").at(key)),
            Err(error) => Err(Error::of(path.display(), error).at(key)),
        }
    }
}

/// Resolves symlinks and `..`. The end of `path` need not exist, so that a denial does not reveal
/// which files do.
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

/// Detects hard links. Neither file is opened: closing one would drop this process's SQLite locks.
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

//! A view from one file, or from all that match a glob.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use glob::Pattern;

use super::confinement::Reach;
use super::poll::Job;
use super::{Error, View};

#[derive(Clone)]
pub(super) struct Files {
    /// The path up to the first part with a wildcard: all of it if there is none.
    base: PathBuf,
    /// The rest.
    pattern: Option<String>,
}

impl Files {
    pub fn new(url: &str, folder: &Path) -> Result<Self, Error> {
        let path = url
            .strip_prefix("file://")
            .or(url.strip_prefix("file:"))
            .unwrap_or(url);
        if path.contains("://") {
            return Err(Error::of("url", "must be a path or a glob for kind file"));
        }
        let Some(wildcard) = path.find(['*', '?', '[']) else {
            return Ok(Self {
                base: folder.join(path),
                pattern: None,
            });
        };
        Pattern::new(path).map_err(|error| Error::of("url", error))?;
        let start = path[..wildcard]
            .rfind(std::path::is_separator)
            .map_or(0, |at| at + 1);
        let (base, pattern) = path.split_at(start);
        Ok(Self {
            base: folder.join(base),
            pattern: Some(pattern.to_owned()),
        })
    }

    pub fn location(&self) -> String {
        match &self.pattern {
            Some(pattern) => self.base.join(pattern).display().to_string(),
            None => self.base.display().to_string(),
        }
    }

    /// One unreadable file fails the poll, since its things would otherwise seem gone.
    pub async fn read(&self, job: &Job) -> Result<View, Error> {
        let files = self.clone();
        job.blocking(move |job| {
            let mut cutting = job.start_cutting();
            let mut total = 0;
            let paths = files.list(&job.reach)?;
            for path in &paths {
                let real = job.reach.admit(path)?;
                let room = job.limits.view_size.0 - total;
                let bytes =
                    read_past(&real, room).map_err(|error| Error::of(path.display(), error))?;
                total += bytes.len();
                job.check_size(total)?;
                cutting
                    .add_bytes(&bytes)
                    .map_err(|error| error.at(path.display()))?;
            }
            let mut view = cutting.finish();
            if paths.is_empty() {
                view.warnings.push("url: no file matches".to_owned());
            }
            Ok(view)
        })
        .await
    }

    /// Fails if a file is out of the job's reach.
    pub async fn check(&self, job: &Job) -> Result<(), Error> {
        let files = self.clone();
        job.blocking(move |job| {
            let paths = files.list(&job.reach)?;
            paths
                .iter()
                .try_for_each(|path| job.reach.admit(path).map(drop))
        })
        .await
    }

    /// In alphabetical order.
    fn list(&self, reach: &Reach) -> Result<Vec<PathBuf>, Error> {
        let Some(pattern) = &self.pattern else {
            return Ok(vec![self.base.clone()]);
        };
        reach.admit(&self.base)?;
        if reach.confinement().is_some()
            && pattern
                .split(std::path::is_separator)
                .any(|part| part == "..")
        {
            return Err(Error::denied(
                "url: .. after a wildcard could lead out of data_folders",
            ));
        }
        // A folder that is missing, perhaps not mounted, must not pass for an empty one.
        fs::read_dir(self.base.join(".")).map_err(|error| Error::of(self.base.display(), error))?;
        // A name such as `hosts [old].xml` only looks like a glob.
        if self.base.join(pattern).is_file() {
            return Ok(vec![self.base.join(pattern)]);
        }
        let whole = Path::new(&Pattern::escape(&self.base.to_string_lossy())).join(pattern);
        let wanted = hidden_parts(Path::new(pattern));
        let mut paths = Vec::new();
        for found in
            glob::glob(&whole.to_string_lossy()).map_err(|error| Error::of("url", error))?
        {
            let path = found.map_err(|error| Error::of(error.path().display(), error.error()))?;
            let matched = path.strip_prefix(&self.base).unwrap_or(&path);
            let mut hidden = hidden_parts(matched).into_iter().zip(wanted);
            if !path.is_dir() && hidden.all(|(is_hidden, is_wanted)| is_wanted || !is_hidden) {
                paths.push(path);
            }
        }
        Ok(paths)
    }
}

/// Whether one of its folders starts with a dot, as file servers' snapshots do, and whether its name
/// does, as while an editor or rsync writes it.
fn hidden_parts(path: &Path) -> [bool; 2] {
    let mut parts = path.components().map(
        |part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b".")),
    );
    let name = parts.next_back().unwrap_or_default();
    [parts.any(|is_hidden| is_hidden), name]
}

/// The file's content, but at most one byte more than `limit`.
fn read_past(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe could block for ever, beyond the reach of the timeout.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?
        .take((limit as u64).saturating_add(1))
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use crate::sources::testing::{Site, keys};

    fn source(url: &str) -> String {
        format!("kind = 'file'\nurl = '{url}'\nkey = '@n'")
    }

    #[tokio::test]
    async fn the_files_of_a_glob_form_one_view() {
        let site = Site::new();
        site.write("in/2.xml", "<h n='b'/>");
        site.write("in/1.xml", "<h n='a'/>");
        site.write("in/3.xml", "<h n='a' again='yes'/>");
        site.write("in/.4.xml", "<half");
        site.write("in/folder.xml/5.xml", "<h n='c'/>");
        let view = site.view(&source("in/*.xml")).await;
        assert_eq!(keys(&view), ["a", "b"]);
        assert!(
            view.events[0]
                .event
                .xml
                .contains(r#"<h n="a"/><h n="a" again="yes"/>"#)
        );
        assert_eq!(keys(&site.view(&source("**/5.xml")).await), ["c"]);
        assert_eq!(keys(&site.view(&source("in/2.xml")).await), ["b"]);
        let none = site.view(&source("in/*.cap")).await;
        assert!(none.events.is_empty() && none.warnings == ["url: no file matches"]);
        site.write("in/.snapshot/5.xml", "<h n='stale'/>");
        assert_eq!(keys(&site.view(&source("**/5.xml")).await), ["c"]);
        site.write("in/.snapshot/.6.xml", "<half");
        assert_eq!(keys(&site.view(&source("*/.snapshot/*")).await), ["stale"]);
        site.write("hosts [old].xml", "<h n='d'/>");
        assert_eq!(keys(&site.view(&source("hosts [old].xml")).await), ["d"]);
    }

    #[tokio::test]
    async fn a_failed_poll_names_the_file() {
        let site = Site::new();
        site.write("in/good.xml", "<h n='a'/>");
        site.write("in/half.xml", "<h n='b'>");
        for (url, place) in [
            ("in/*.xml", "half.xml: "),
            ("lost.xml", "lost.xml: "),
            ("lost/*.xml", "lost/: "),
            ("in", "in: is not a regular file"),
        ] {
            let error = site.failure(&source(url)).await;
            assert!(error.contains(place), "{error}");
        }
    }

    #[tokio::test]
    async fn the_size_limit_is_for_all_files_together() {
        let site = Site::with_view_size(15);
        site.write("1.xml", "<h n='a'/>");
        assert_eq!(keys(&site.view(&source("*.xml")).await), ["a"]);
        site.write("2.xml", "<h n='b'/>");
        assert!(
            site.failure(&source("*.xml"))
                .await
                .contains("limits.view_size")
        );
    }
}

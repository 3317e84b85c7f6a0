//! The `file` kind: a view from one file, or from all files that match a glob.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use glob::Pattern;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::format::Input;
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{PollContext, Poller, Polling};
use super::sandbox::Access;
use super::{Checkpoint, Error};

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct FileConfig {
    url: Option<String>,
}

impl KindConfig for FileConfig {
    const INFO: KindInfo = KindInfo::polled("Files");
    type Reader = Files;

    fn build(self, context: &BuildContext) -> Result<Files, Error> {
        let url = required_url(&self.url, context.kind)?;
        let path = url
            .strip_prefix("file://")
            .or(url.strip_prefix("file:"))
            .unwrap_or(url);
        if path.contains("://") {
            return Err(Error::of("url", "must be a path or a glob for kind file"));
        }
        let Some(wildcard) = path.find(['*', '?', '[']) else {
            return Ok(Files {
                base: context.folder.join(path),
                pattern: None,
            });
        };
        Pattern::new(path).map_err(|error| Error::of("url", error))?;
        let start = path[..wildcard]
            .rfind(std::path::is_separator)
            .map_or(0, |at| at + 1);
        let (base, pattern) = path.split_at(start);
        Ok(Files {
            base: context.folder.join(base),
            pattern: Some(pattern.to_owned()),
        })
    }
}

#[derive(Clone)]
pub(super) struct Files {
    /// The path before the first component with a wildcard, or the whole path if it has none.
    base: PathBuf,
    /// The rest of the path.
    pattern: Option<String>,
}

impl Poller for Files {
    fn location(&self) -> String {
        match &self.pattern {
            Some(pattern) => self.base.join(pattern).display().to_string(),
            None => self.base.display().to_string(),
        }
    }

    /// One unreadable file fails the poll, since its things would otherwise count as gone.
    fn poll<'a>(&'a self, context: &'a PollContext, _: &'a Checkpoint) -> Polling<'a> {
        let files = self.clone();
        Box::pin(context.blocking(move |context| {
            let mut documents = context.documents();
            let mut total = 0;
            let paths = files.list(&context.access)?;
            for path in &paths {
                let real = context.access.check_path(path)?;
                let room = context.limits.view_size.0 - total;
                let bytes =
                    read_limited(&real, room).map_err(|error| Error::of(path.display(), error))?;
                total += bytes.len();
                context.check_size(total)?;
                let added = documents.add(Input::file(&bytes, path));
                added.map_err(|error| error.at(path.display()))?;
            }
            let mut view = documents.finish();
            if paths.is_empty() {
                view.warnings.push("url: no file matches".to_owned());
            }
            Ok(view.into())
        }))
    }

    fn check_sandbox<'a>(&'a self, context: &'a PollContext) -> Polling<'a, ()> {
        let files = self.clone();
        Box::pin(context.blocking(move |context| {
            let paths = files.list(&context.access)?;
            paths
                .iter()
                .try_for_each(|path| context.access.check_path(path).map(drop))
        }))
    }
}

impl Files {
    /// The matching files, in alphabetical order.
    fn list(&self, access: &Access) -> Result<Vec<PathBuf>, Error> {
        let Some(pattern) = &self.pattern else {
            return Ok(vec![self.base.clone()]);
        };
        access.check_path(&self.base)?;
        if access.sandbox().is_some()
            && pattern
                .split(std::path::is_separator)
                .any(|part| part == "..")
        {
            return Err(Error::denied(
                "url: .. after a wildcard could lead out of data_folders",
            ));
        }
        // A missing folder, perhaps not mounted, is an error and not an empty view.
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

/// Whether one of the path's folders is hidden (like a file server's snapshots), and whether its
/// file is (like the temporary file of an editor or rsync).
fn hidden_parts(path: &Path) -> [bool; 2] {
    let mut parts = path.components().map(
        |part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b".")),
    );
    let name = parts.next_back().unwrap_or_default();
    [parts.any(|is_hidden| is_hidden), name]
}

/// Reads at most `limit + 1` bytes, which is enough to detect an oversized file.
fn read_limited(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    // Opening a pipe could block for ever, and the timeout can't interrupt it.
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
    use crate::sources::testing::{TestEnv, keys};

    fn source(url: &str) -> String {
        format!("kind = 'file'\nurl = '{url}'\nkey = '@n'")
    }

    #[tokio::test]
    async fn the_files_of_a_glob_form_one_view() {
        let env = TestEnv::new();
        env.write("in/2.xml", "<h n='b'/>");
        env.write("in/1.xml", "<h n='a'/>");
        env.write("in/3.xml", "<h n='a' again='yes'/>");
        env.write("in/.4.xml", "<half");
        env.write("in/folder.xml/5.xml", "<h n='c'/>");
        let view = env.view(&source("in/*.xml")).await;
        assert_eq!(keys(&view), ["a", "b"]);
        assert!(
            view.events[0]
                .event
                .xml
                .contains(r#"<h n="a"/><h n="a" again="yes"/>"#)
        );
        assert_eq!(keys(&env.view(&source("**/5.xml")).await), ["c"]);
        assert_eq!(keys(&env.view(&source("in/2.xml")).await), ["b"]);
        let none = env.view(&source("in/*.cap")).await;
        assert!(none.events.is_empty() && none.warnings == ["url: no file matches"]);
        env.write("in/.snapshot/5.xml", "<h n='stale'/>");
        assert_eq!(keys(&env.view(&source("**/5.xml")).await), ["c"]);
        env.write("in/.snapshot/.6.xml", "<half");
        assert_eq!(keys(&env.view(&source("*/.snapshot/*")).await), ["stale"]);
        env.write("hosts [old].xml", "<h n='d'/>");
        assert_eq!(keys(&env.view(&source("hosts [old].xml")).await), ["d"]);
    }

    #[tokio::test]
    async fn a_failed_poll_names_the_file() {
        let env = TestEnv::new();
        env.write("in/good.xml", "<h n='a'/>");
        env.write("in/half.xml", "<h n='b'>");
        for (url, prefix) in [
            ("in/*.xml", "half.xml: "),
            ("lost.xml", "lost.xml: "),
            ("lost/*.xml", "lost/: "),
            ("in", "in: is not a regular file"),
        ] {
            let error = env.failure(&source(url)).await;
            assert!(error.contains(prefix), "{error}");
        }
    }

    #[tokio::test]
    async fn the_size_limit_is_for_all_files_together() {
        let env = TestEnv::with_view_size(15);
        env.write("1.xml", "<h n='a'/>");
        assert_eq!(keys(&env.view(&source("*.xml")).await), ["a"]);
        env.write("2.xml", "<h n='b'/>");
        assert!(
            env.failure(&source("*.xml"))
                .await
                .contains("limits.view_size")
        );
    }
}

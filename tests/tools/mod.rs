//! The commands that work on files alone.

mod explain;
mod matching;
mod xpath;

use std::process::{Command, Stdio};

/// A folder of files in which to run commands.
struct Folder(tempfile::TempDir);

#[derive(Debug)]
struct Run {
    status: i32,
    output: String,
    errors: String,
}

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            std::fs::write(folder.path().join(name), content).unwrap();
        }
        Self(folder)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pathbell"));
        command.args(arguments).current_dir(self.0.path());
        command
    }

    /// Standard input is the file `stdin`, if there is one.
    fn run(&self, arguments: &[&str]) -> Run {
        let input =
            std::fs::File::open(self.0.path().join("stdin")).map_or(Stdio::null(), Stdio::from);
        let done = self.command(arguments).stdin(input).output().unwrap();
        Run {
            status: done.status.code().unwrap(),
            output: String::from_utf8(done.stdout).unwrap(),
            errors: String::from_utf8(done.stderr).unwrap(),
        }
    }
}

impl Run {
    #[track_caller]
    fn assert_output(&self, status: i32, output: &str) {
        assert_eq!(
            (self.status, self.output.as_str()),
            (status, output),
            "{}",
            self.errors
        );
    }

    #[track_caller]
    fn assert_error(&self, words: &str) {
        assert!(self.status == 2 && self.errors.contains(words), "{self:?}");
    }
}

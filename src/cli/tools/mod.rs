//! The commands that work on files alone, with no service.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(super) enum Tool {}

impl Tool {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}

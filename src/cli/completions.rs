//! `pathbell completions`.

use std::io::{self, Write};

use clap_complete::Shell;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) fn run(
    Arguments { shell }: Arguments,
    mut command: clap::Command,
) -> anyhow::Result<()> {
    // The generator panics on a write error, so it writes to memory first.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "pathbell", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

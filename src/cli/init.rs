//! `pathbell init`.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};

use super::key_file;

const TEMPLATE: &str = include_str!("init.toml");
/// As the template names it.
const KEY_FILE: &str = "pathbell.key";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The file to write, which must not exist
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(super) fn run(Arguments { config }: Arguments) -> anyhow::Result<()> {
    let option = match &config {
        Some(path) => format!(" --config {}", path.display()),
        None => String::new(),
    };
    let path = config.unwrap_or_else(|| "pathbell.toml".into());
    let name = path.display();
    match File::create_new(&path).and_then(|mut file| file.write_all(TEMPLATE.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{name} exists already, and is left as it is; name a new file with --config")
        }
        written => written.with_context(|| format!("can't write {name}"))?,
    }
    let key_path = path.with_file_name(KEY_FILE);
    let has_key = match key_file::create_if_missing(&key_path)? {
        true => "a new key",
        false => "the key that was there",
    };
    println!(
        "Wrote {name}. Stored secrets will be encrypted with {has_key} in {}; keep a copy of it apart from your backups.\n",
        key_path.display()
    );
    println!(
        "Name a source in {name}, then:\n\n    pathbell check{option}\n    pathbell serve{option}"
    );
    Ok(())
}

//! `pathbell key`: changing the key with which stored secrets are encrypted.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::config::ConfigArgs;
use super::key_file;
use crate::model::wording::counted;
use crate::store::{SecretKey, Store};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// With the service stopped, encrypt the secrets with the key in secret_key_file, which is made if
    /// it is missing
    Rotate {
        /// The file with the key that encrypts them now
        old_key: PathBuf,
        #[command(flatten)]
        config_args: ConfigArgs,
    },
    /// For a lost key: drop the secrets that it encrypted, keep all else, and go on with the key in
    /// secret_key_file, which is made if it is missing
    ForgetSecrets(ConfigArgs),
}

pub(super) async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Rotate {
            old_key,
            config_args,
        } => rotate(&key_file::read(&old_key)?, &config_args).await,
        Command::ForgetSecrets(config_args) => forget_secrets(&config_args).await,
    }
}

async fn rotate(old: &SecretKey, config_args: &ConfigArgs) -> anyhow::Result<()> {
    let (store, path, _claim) = open(config_args).await?;
    let mut db = store.read().await?;
    ensure!(
        db.has_key(old).await?,
        "the database's secrets are not encrypted with that old key"
    );
    key_file::create_if_missing(&path)?;
    let (new, name) = (key_file::read(&path)?, path.display());
    ensure!(
        !db.has_key(&new).await?,
        "{name} still holds the old key; move it away, and name it where it is then"
    );
    drop(db);
    store.encrypt_secrets(Some(old), &new).await?;
    store.close().await;
    println!("The secrets are now encrypted with the key in {name}. Give it to every node.");
    println!("Backups that were made before still need the old key.");
    Ok(())
}

async fn forget_secrets(config_args: &ConfigArgs) -> anyhow::Result<()> {
    let (store, path, _claim) = open(config_args).await?;
    let mut db = store.read().await?;
    ensure!(
        db.is_encrypted().await?,
        "the database's secrets are not encrypted, so none is lost"
    );
    key_file::create_if_missing(&path)?;
    let (new, name) = (key_file::read(&path)?, path.display());
    ensure!(
        !db.has_key(&new).await?,
        "the key in {name} is the right one, so no secret is lost"
    );
    drop(db);
    let channels = store.forget_secrets(&new).await?;
    store.close().await;
    println!(
        "The database now uses the key in {name}.\n\n\
         - {} had an address that is lost. Each is disabled until its owner enters it again.\n\
         - Saved sources fail until an admin enters their passwords and tokens again.\n\
         - The links in mail that was sent no longer work, and unsent invitations are dropped.",
        counted(channels as usize, "channel")
    );
    Ok(())
}

/// The store without its key, the path of `secret_key_file`, and the lock that keeps a service away.
async fn open(config_args: &ConfigArgs) -> anyhow::Result<(Store, PathBuf, Option<File>)> {
    let config = config_args.load_for_database()?;
    let path = config.secret_key_file();
    let path = path.context("secret_key_file: name the file for the key in the configuration")?;
    let database = config.existing_database().await?;
    let claim = database.claim()?;
    Ok((Store::open(&database).await?, path, claim))
}

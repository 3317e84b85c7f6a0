//! `pathbell backup`.

use std::path::PathBuf;

use super::config::ConfigArgs;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The copy to write. To restore it, put it in the database's place while the service is stopped
    file: PathBuf,
    #[command(flatten)]
    config_args: ConfigArgs,
}

pub(super) async fn run(Arguments { file, config_args }: Arguments) -> anyhow::Result<()> {
    let config = config_args.load_for_database()?;
    let database = config.existing_database().await?;
    database.back_up(&file).await?;
    eprintln!("Copied {database} to {}", file.display());
    if let Some(reminder) = config.key_reminder() {
        eprintln!("{reminder}");
    }
    Ok(())
}

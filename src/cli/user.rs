//! `pathbell user`.

use super::config::ConfigArgs;
use crate::model::Time;
use crate::services::audit::Actor;
use crate::services::{tokens, users};
use crate::store::{Purpose, UserStatus};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Add a verified user, and print a link that sets the password
    Add {
        email: String,
        /// Let the user manage sources and users
        #[arg(long)]
        admin: bool,
        #[command(flatten)]
        config_args: ConfigArgs,
    },
}

pub(super) async fn run(
    Command::Add {
        email,
        admin,
        config_args,
    }: Command,
) -> anyhow::Result<()> {
    let config = config_args.load_for_database()?;
    let store = config.open_store().await?;
    let now = Time::now();
    let mut tx = store.write().await?;
    let user = users::create(
        &mut tx,
        Actor::CommandLine,
        &email,
        admin,
        UserStatus::Active,
        config.profile,
    )
    .await?;
    let (_, secret) = tokens::issue(&mut tx, Purpose::Password, Some(user.id), "", now).await?;
    tx.commit().await?;
    store.close().await;
    eprintln!(
        "Added {}. While the service runs, this link sets the password, once and within two days:",
        user.email
    );
    println!("{}/password/{secret}", config.public_url(None)?);
    Ok(())
}

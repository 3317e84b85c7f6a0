//! `pathbell token`.

use anyhow::{Context, ensure};

use super::config::ConfigArgs;
use crate::model::Time;
use crate::services::audit::{self, Actor};
use crate::services::{sources, tokens, users};
use crate::sources::SourceKind;
use crate::store::Purpose;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print a new token: a user's for the API, or one that can only push or only read the metrics
    Add {
        #[command(flatten)]
        scope: ScopeArgs,
        #[command(flatten)]
        config_args: ConfigArgs,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(super) struct ScopeArgs {
    /// The user as whom it acts
    email: Option<String>,
    /// The one source that it may push to
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// It may read /metrics
    #[arg(long)]
    metrics: bool,
}

pub(super) async fn run(Command::Add { scope, config_args }: Command) -> anyhow::Result<()> {
    const NAME: &str = "made on the command line";

    let config = match scope.source {
        Some(_) => config_args.load()?,
        None => config_args.load_for_database()?,
    };
    let store = config.open_store().await?;
    let mut tx = store.write().await?;
    let (purpose, user, subject) = match (&scope.email, &scope.source) {
        (Some(email), _) => {
            let user = tx.user_by_email(&users::normalize_email(email)?).await?;
            let user = user.with_context(|| {
                format!("there is no user {email}; add one with `pathbell user add`")
            })?;
            (Purpose::Api, Some(user.id), NAME)
        }
        (None, Some(name)) => {
            // A configured source takes precedence over a saved one of the same name.
            let kind = match config
                .sources()?
                .iter()
                .find(|source| source.name() == name)
            {
                Some(source) => Some(source.kind()),
                None => sources::saved_kind(&mut tx, name).await?,
            };
            ensure!(
                kind == Some(SourceKind::Push),
                "there is no push source named {name:?}"
            );
            (Purpose::Push, None, name.as_str())
        }
        (None, None) => (Purpose::Metrics, None, NAME),
    };
    let (token, secret) = tokens::issue(&mut tx, purpose, user, subject, Time::now()).await?;
    audit::change(&mut tx, Actor::CommandLine, None, Some(&token)).await?;
    tx.commit().await?;
    store.close().await;
    println!("{secret}");
    Ok(())
}

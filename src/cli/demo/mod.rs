//! `pathbell demo`: the ordinary service, with a configuration, a user and a grid made for it.

mod federation;
mod grid;
mod quality;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::config::Config;
use super::serve::{Service, start_logging, stop_on_signal};
use crate::model::Time;
use crate::services::{channels, subscriptions, tokens, users};
use crate::store::{Purpose, Standing, Subscription};
use federation::Federation;
use grid::Grid;

const USUAL_ADDRESS: &str = "127.0.0.1:8080";
const EMAIL: &str = "operator@example.org";
const SETTINGS: &str = r#"# Written by `pathbell demo` at every start.
database = "sqlite:demo.db"
registration = "open"
data_folders = ["."]

[profile]
gather = "5s"
frequency = "20s"

"#;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Where to listen [default: 127.0.0.1:8080, or a free port if that one is taken]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Where to keep the databases and the mail [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Run this many sites as a federation
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=federation::MAX_NODES))]
    nodes: u8,
}

pub(super) async fn run(
    Arguments {
        listen,
        data,
        nodes,
    }: Arguments,
) -> anyhow::Result<()> {
    start_logging("warn")?;
    let temporary = TempDir::with_prefix("pathbell-demo-")?;
    let folder = data.as_deref().unwrap_or(temporary.path());
    let federation = Federation::new(nodes)?;
    let mut config =
        write_configuration(folder, &(federation.first_sections() + quality::SECTIONS))
            .with_context(|| folder.display().to_string())?;
    config.listen = listen.unwrap_or_else(|| match std::net::TcpListener::bind(USUAL_ADDRESS) {
        Ok(_) => USUAL_ADDRESS.to_owned(),
        Err(_) => "127.0.0.1:0".to_owned(),
    });
    let service = Service::open(&config, Some(config.mail_folder())).await?;
    let grid = Grid::open(&folder.join("grid.db")).await?;
    let link = sign_in_link(&service, &federation).await?;
    let stop = stop_on_signal()?;
    println!(
        "Pathbell is watching a simulated grid, kept in {}.",
        folder.display()
    );
    println!("\nSign in at {link}\n");
    println!("A first report reaches the inbox page within a minute. Ctrl-C stops the demo.");

    tokio::spawn(quality::publish(service.app.clone(), service.store.clone()));
    let url = service.app.settings.public_url.clone();
    let others = federation.run_others(folder, &url, &stop);
    tokio::try_join!(run_site(service, grid, stop.clone()), others).map(drop)
}

async fn run_site(service: Service, mut grid: Grid, stop: CancellationToken) -> anyhow::Result<()> {
    let simulation = async {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if let Err(error) = grid.advance().await {
                tracing::warn!("the grid stood still: {error:#}");
            }
        }
    };
    tokio::select! {
        outcome = service.run(stop) => outcome,
        never = simulation => never,
    }
}

fn write_configuration(folder: &Path, sections: &str) -> anyhow::Result<Config> {
    std::fs::create_dir_all(folder)?;
    let file = folder.join("demo.toml");
    let is_foreign = folder.join("grid.db").exists() && !file.exists();
    ensure!(
        !is_foreign,
        "it has a grid.db that is not the demo's; name another folder"
    );
    std::fs::write(
        &file,
        format!("{SETTINGS}{}{sections}", grid::CONFIGURATION),
    )?;
    Config::load(&file, &[])
}

/// Adds the demo's user with GridICE's subscriptions, unless an earlier run did.
async fn sign_in_link(service: &Service, federation: &Federation) -> anyhow::Result<String> {
    let (store, services) = (&service.store, &service.app.services);
    let known = store.read().await?.user_by_email(EMAIL).await?;
    let user = match known {
        Some(user) => user,
        None => {
            let mut tx = store.write().await?;
            let user = users::create(
                &mut tx,
                EMAIL,
                true,
                Standing::Active,
                services.settings.profile,
                Time::now(),
            )
            .await?;
            tx.commit().await?;
            let channels = channels::defaults(services, &user)
                .await?
                .remove(&None)
                .unwrap_or_default();
            let subscriptions = grid::SUBSCRIPTIONS
                .into_iter()
                .chain(federation.subscription())
                .map(|(name, xpath)| Subscription::new(name, xpath, channels.clone()))
                .chain([quality::subscription(channels.clone())]);
            subscriptions::add(services, &user, subscriptions.collect()).await?;
            user
        }
    };
    let (_, secret) = tokens::issue_and_commit(store, Purpose::SignIn, Some(user.id), "").await?;
    Ok(services
        .settings
        .mail_links
        .page(format_args!("/sign-in/{secret}")))
}

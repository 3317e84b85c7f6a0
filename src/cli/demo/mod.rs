//! `pathbell demo`: the ordinary service, watching a simulated computing grid.
//!
//! The demo writes a configuration file and adds a user with subscriptions. [`grid`] keeps changing
//! a SQLite database, which the service polls like any other. [`quality`] adds a push source, and
//! [`federation`] adds more sites.

mod conditions;
mod federation;
mod grid;
mod quality;
mod site;

use std::path::PathBuf;

use anyhow::Context;
use tempfile::TempDir;

use super::serve::{Service, start_logging, stop_on_signal};
use crate::services::audit::Actor;
use crate::services::{channels, subscriptions, tokens, users};
use crate::store::{Purpose, Subscription, UserStatus};
use federation::DemoFederation;
use grid::Grid;
use site::{run_site, write_configuration};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
const EMAIL: &str = "operator@example.org";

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
    let federation = DemoFederation::new(nodes);
    let mut config =
        write_configuration(folder, &(federation.first_sections() + quality::SECTIONS))
            .with_context(|| folder.display().to_string())?;
    config.listen = listen.unwrap_or_else(|| match std::net::TcpListener::bind(DEFAULT_ADDRESS) {
        Ok(_) => DEFAULT_ADDRESS.to_owned(),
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

/// Returns a sign-in link for the demo's user. The first run adds that user and the subscriptions.
async fn sign_in_link(service: &Service, federation: &DemoFederation) -> anyhow::Result<String> {
    let (store, services) = (&service.store, &service.app.services);
    let known = store.read().await?.user_by_email(EMAIL).await?;
    let user = match known {
        Some(user) => user,
        None => {
            let mut tx = store.write().await?;
            let user = users::create(
                &mut tx,
                Actor::CommandLine,
                EMAIL,
                true,
                UserStatus::Active,
                services.settings.profile,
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
            tokio::spawn(conditions::subscribe_when_ready(
                service.app.clone(),
                store.clone(),
                user.clone(),
                channels,
            ));
            user
        }
    };
    let (_, secret) = tokens::issue_and_commit(store, Purpose::SignIn, Some(user.id), "").await?;
    Ok(services
        .settings
        .urls
        .page(format_args!("/sign-in/{secret}")))
}

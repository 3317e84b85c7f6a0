//! `pathbell serve`: runs the service until it is stopped, and reloads its configuration on SIGHUP.
//!
//! If only sources have changed, those are replaced while everything else goes on. For any other
//! change the service is assembled anew, so no part of it has to cope with changing settings. The
//! socket stays open meanwhile, and new requests wait in its backlog.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::config::{Config, ConfigArgs};
use super::executor::block_on;
use super::serve::{Claims, Service, start_logging, stop_on_signal};
use crate::services::{Services, monitoring, registration, sources};

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// What outlasts a reload.
struct Process {
    config_args: ConfigArgs,
    claims: Arc<Claims>,
    stop: CancellationToken,
    hangup: Arc<Notify>,
}

pub(super) async fn serve(config_args: ConfigArgs) -> anyhow::Result<()> {
    let hangup = notify_on_hangup()?;
    let config = config_args.load()?;
    start_logging("warn,pathbell=info,async_nats=off,pgwire_replication=off,sqlx::pool=error")?;
    let process = Process {
        claims: Claims::take(&config).await?,
        stop: stop_on_signal()?,
        config_args,
        hangup,
    };
    tokio::task::spawn_blocking(move || process.run(config)).await?
}

fn notify_on_hangup() -> anyhow::Result<Arc<Notify>> {
    let hangup = Arc::new(Notify::new());
    #[cfg(unix)]
    {
        let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
        let hangup = hangup.clone();
        tokio::spawn(async move {
            while signal.recv().await.is_some() {
                hangup.notify_one();
            }
        });
    }
    Ok(hangup)
}

/// Why the service is assembled.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Start,
    Reload,
    FailedReload,
}

impl Process {
    /// Each assembly of the service has its own runtime, so that none of its tasks outlives it.
    fn run(&self, mut working: Config) -> anyhow::Result<()> {
        let mut next = block_on(self.run_once(&mut working, Cause::Start))?;
        let mut cause = Cause::Reload;
        while let Some(mut config) = next.filter(|_| !self.stop.is_cancelled()) {
            next = match block_on(self.run_once(&mut config, cause)) {
                Ok(next) => {
                    (working, cause) = (config, Cause::Reload);
                    next
                }
                Err(error) => {
                    tracing::error!(
                        "the reload failed, so the last configuration applies: {error:#}"
                    );
                    std::thread::sleep(RETRY_DELAY);
                    cause = Cause::FailedReload;
                    Some(working.clone())
                }
            };
        }
        Ok(())
    }

    /// Returns the configuration to go on with, or `None` at a stop.
    async fn run_once(&self, config: &mut Config, cause: Cause) -> anyhow::Result<Option<Config>> {
        let opening = Service::open_with(config, self.claims.clone(), None);
        let Some(service) = self.stop.run_until_cancelled(opening).await else {
            return Ok(None);
        };
        let mut service = service?;
        service.defers_requests = cause != Cause::Start;
        let services = service.app.services.clone();
        (services.has_failed_reload).store(cause == Cause::FailedReload, Ordering::Relaxed);
        if let Some(link) = registration::new_setup_link(&services).await? {
            println!("There is no admin yet. Become the first at {link}");
        }
        let end = self.stop.child_token();
        let reloads = async {
            let next = end.run_until_cancelled(self.await_reassembly(&services, config));
            let next = next.await;
            end.cancel();
            anyhow::Ok(next)
        };
        Ok(tokio::try_join!(service.run(end.clone()), reloads)?.1)
    }

    /// Handles each SIGHUP, until a configuration needs the service to be assembled anew.
    async fn await_reassembly(&self, services: &Arc<Services>, config: &mut Config) -> Config {
        loop {
            self.hangup.notified().await;
            while !services.is_ready() {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            let outcome = self.reload(services, config).await;
            (services.has_failed_reload).store(outcome.is_err(), Ordering::Relaxed);
            match outcome {
                Ok(Some(next)) => return next,
                Ok(None) => {}
                Err(error) => tracing::error!("the configuration was not reloaded: {error:#}"),
            }
        }
    }

    async fn reload(
        &self,
        services: &Arc<Services>,
        config: &mut Config,
    ) -> anyhow::Result<Option<Config>> {
        let file = config.file.as_ref();
        file.context("the service was started without a file")?;
        let mut next = self.config_args.load()?;
        anyhow::ensure!(next.file.is_some(), "its file is missing");
        let fixed = next.keep_fixed_keys(config);
        next.sender()?;
        if !fixed.is_empty() {
            tracing::warn!("these changes need a restart: {}", fixed.join(", "));
        }
        let changed = next.keys_differing_from(config);
        let is_hot = changed.iter().all(|key| key == "source");
        if changed.is_empty() {
            tracing::info!("the configuration has nothing to reload");
            return Ok(None);
        }
        if is_hot {
            sources::reconfigure(services, next.sources()?).await?;
        } else {
            // A new assembly would replace a deleted SQLite file with an empty database.
            monitoring::check_database(services).await?;
        }
        tracing::info!("reloading the configuration: {}", changed.join(", "));
        if !is_hot {
            return Ok(Some(next));
        }
        *config = next;
        Ok(None)
    }
}

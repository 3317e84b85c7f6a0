//! Assembles the service from its configuration, and runs it.

use std::fs::File;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Context;
use futures_util::future::OptionFuture;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::config::Config;
use crate::cluster::SingletonJob;
use crate::delivery::{Outbox, Urls};
use crate::federation::Federation;
use crate::model::{Id, Time};
use crate::runtime::{self, QualityObservation, Runtime};
use crate::services::{self, ServiceSettings, Services, SourceSettings, sources};
use crate::sources::Source;
use crate::store::Store;
use crate::web::{self, App};

/// How long running requests and deliveries may take to finish at a stop. An interrupted delivery is
/// repeated after the next start.
const STOPPING_GRACE: Duration = Duration::from_secs(5);

/// `PATHBELL_LOG` overrides the levels.
pub(super) fn start_logging(levels: &str) -> anyhow::Result<()> {
    let levels = std::env::var("PATHBELL_LOG").unwrap_or_else(|_| levels.to_owned());
    let targets: Targets = levels.parse().context("PATHBELL_LOG")?;
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false)
        // Otherwise a log on a full disk would cause a panic.
        .log_internal_errors(false);
    Ok(tracing_subscriber::registry()
        .with(lines)
        .with(targets)
        .try_init()?)
}

pub(super) fn stop_on_signal() -> anyhow::Result<CancellationToken> {
    #[cfg(unix)]
    let mut terminate = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())?;
    #[cfg(windows)]
    let mut terminate = tokio::signal::windows::ctrl_shutdown()?;
    let stop = CancellationToken::new();
    let guard = stop.clone().drop_guard();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        drop(guard);
    });
    Ok(stop)
}

/// The port, and the lock on a SQLite database, which a process keeps across reloads.
pub(super) struct Claims {
    listener: std::net::TcpListener,
    _lock_file: Option<File>,
}

impl Claims {
    pub async fn take(config: &Config) -> anyhow::Result<Arc<Self>> {
        config.sender()?;
        let _lock_file = config.database()?.claim()?;
        let listener = TcpListener::bind(&config.listen)
            .await
            .with_context(|| format!("can't listen on {}", config.listen))?;
        Ok(Arc::new(Self {
            listener: listener.into_std()?,
            _lock_file,
        }))
    }
}

/// The service, with its database open and its port bound.
pub(super) struct Service {
    pub app: Arc<App>,
    pub store: Store,
    listener: TcpListener,
    sources: Vec<Source>,
    tasks: TaskTracker,
    membership: AbortOnDropHandle<()>,
    stop_working: CancellationToken,
    /// Whether requests wait until the service is ready, instead of being answered with 503.
    pub defers_requests: bool,
    _claims: Arc<Claims>,
}

impl Service {
    pub async fn open(config: &Config, inbox: Option<PathBuf>) -> anyhow::Result<Self> {
        Self::open_with(config, Claims::take(config).await?, inbox).await
    }

    pub async fn open_with(
        config: &Config,
        claims: Arc<Claims>,
        inbox: Option<PathBuf>,
    ) -> anyhow::Result<Self> {
        // Each source and each webhook may keep a connection open, and the usual soft limit is 1,024.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "the limit on open files could not be raised");
        }
        let sources = config.sources()?;
        let sender = config.sender()?;
        let database = config.database()?;
        let listener = TcpListener::from_std(claims.listener.try_clone()?)?;
        let (store, key) = (Store::open(&database).await?, config.secret_key()?);
        if let Some(key) = &key {
            store.encrypt_secrets(None, key).await?;
        }
        store.unlock(key).await?;

        let public_url = config.public_url(Some(listener.local_addr()?))?;
        let urls = Urls::new(&public_url, &store.read().await?.link_key().await?);
        let language = Arc::new(config.language());
        let mut registry = Registry::with_prefix("pathbell");
        let (tasks, stop_working) = (TaskTracker::new(), CancellationToken::new());
        let settings = runtime::RuntimeConfig {
            language: language.clone(),
            urls: urls.clone(),
            retention: config.retention,
            max_open_incidents: config.quotas.open_incidents,
            max_waiting_notices: config.quotas.waiting_notices,
            max_reminders_per_minute: config.quotas.reminders_per_minute,
            reevaluate: config.reevaluate,
            heartbeat_url: config.heartbeat_url()?,
            qoi: config.qoi.clone(),
            node: config.node_name(listener.local_addr()?)?,
            lease: config.cluster.lease,
            clock: Time::now,
        };
        let runtime = Runtime::new(
            store.clone(),
            settings,
            &mut registry,
            tasks.clone(),
            stop_working.clone(),
        );
        let runtime = Arc::new(runtime);
        let observer = runtime.clone();
        let on_sent = Box::new(move |subscription: Id, latency| {
            let subscription = subscription.0;
            observer.quality().observe(QualityObservation::NoticeSent {
                subscription,
                latency,
            })
        });
        let retry = config.delivery.retry.clone();
        let outbox = Outbox::new(
            store.clone(),
            sender,
            urls.clone(),
            language.clone(),
            retry,
            on_sent,
            &mut registry,
        );
        let federation = config.federation(Some(listener.local_addr()?))?;
        let settings = ServiceSettings {
            urls,
            qoi: config.qoi.clone(),
            registration: config.registration,
            oidc: config.identity_provider()?,
            profile: config.profile,
            quotas: config.quotas,
            rates: config.rates,
            aggregates: federation.input_types(),
            sources: SourceSettings {
                configured: Mutex::new(config.source.clone()),
                folder: config.folder.clone(),
                configuration_file: config.file.clone(),
                secret_key_file: config.secret_key_file(),
                database,
                data_folders: config
                    .data_folders
                    .iter()
                    .map(|path| config.folder.join(path))
                    .collect(),
            },
        };
        let services = Services::new(
            store.clone(),
            runtime.clone(),
            Arc::new(outbox),
            language,
            settings,
        );
        let settings = web::WebSettings {
            public_url,

            trusted_proxies: config.trusted_proxies.clone(),

            inbox,
        };
        let federation = Federation::new(federation);
        let app = Arc::new(App::new(
            Arc::new(services),
            runtime,
            Arc::new(federation),
            settings,
            registry,
        ));
        // Join the cluster before the first write, to evict a dead node that may hold the lock.
        let runtime = app.runtime.clone();
        let membership = tokio::spawn(async move { runtime.cluster().maintain_membership().await });
        Ok(Self {
            membership: AbortOnDropHandle::new(membership),
            app,
            store,
            listener,
            sources,
            tasks,
            stop_working,
            defers_requests: false,
            _claims: claims,
        })
    }

    pub async fn run(self, stop: CancellationToken) -> anyhow::Result<()> {
        let Self {
            app,
            store,
            tasks,
            stop_working,
            ..
        } = self;
        let started = CancellationToken::new();
        let requests = web::serve(app.clone(), self.listener, stop.clone());
        let deferral = (self.defers_requests).then(|| started.clone().cancelled_owned());
        let requests = tokio::spawn(async move {
            OptionFuture::from(deferral).await;
            requests.await
        });
        tasks.spawn(
            stop_working
                .clone()
                .run_until_cancelled_owned(store.clone().checkpoint_wal()),
        );
        let readers = services::monitoring::follow_readers(app.services.clone());
        tasks.spawn(stop.clone().run_until_cancelled_owned(readers));
        tasks.spawn(deliver(app.clone(), stop_working.clone()));
        let start = async {
            services::recoveries::upgrade(&app.services).await?;
            let saved = sources::load_saved(&app.services).await?;
            let all = Vec::from_iter(self.sources.iter().chain(saved.iter().map(|one| &one.0)));
            services::readers::store(&app.services, &all).await?;
            anyhow::Ok(app.runtime.start(self.sources, saved).await?)
        };
        if stop.run_until_cancelled(start).await.transpose()?.is_some() {
            tasks.spawn(federate(app.clone(), stop.clone()));
            if store.is_shared() {
                tasks.spawn(
                    stop.clone()
                        .run_until_cancelled_owned(follow_saved_sources(app.clone())),
                );
            }
            let (subscriptions, _) = app.runtime.filter_size();
            tracing::info!(
                subscriptions,
                sources = app.runtime.running_sources().len(),
                "ready at {}",
                app.settings.public_url
            );
        }
        started.cancel();
        stop.cancelled().await;

        // Requests go first: a push that is under way needs the writer to answer it.
        tracing::info!("stopping");
        let requests_ended = tokio::time::timeout(STOPPING_GRACE, requests).await.is_ok();
        stop_working.cancel();
        tasks.close();
        let tasks_ended = tokio::time::timeout(STOPPING_GRACE, tasks.wait())
            .await
            .is_ok();
        drop(self.membership);
        // If leaving fails, the other nodes take over when the lease expires.
        tokio::time::timeout(STOPPING_GRACE, app.runtime.cluster().leave())
            .await
            .ok();
        if requests_ended && tasks_ended {
            store.close().await;
        }
        Ok(())
    }
}

async fn deliver(app: Arc<App>, stop: CancellationToken) {
    let (cluster, outbox) = (app.runtime.cluster(), &app.services.outbox);
    cluster
        .run_as_member(&stop, |store| outbox.run(store, &stop))
        .await
}

async fn federate(app: Arc<App>, stop: CancellationToken) {
    let work = |store, calls| {
        let agent = app
            .federation
            .clone()
            .run(app.runtime.clone(), store, stop.clone());
        web::serve_forwarded(&app, calls, agent)
    };
    app.runtime
        .cluster()
        .run_with_lease(SingletonJob::Federation, false, &stop, work)
        .await
}

async fn follow_saved_sources(app: Arc<App>) {
    loop {
        tokio::time::sleep(app.runtime.cluster().renewal_interval().duration()).await;
        if let Err(error) = sources::follow_saved(&app.services).await {
            tracing::error!(%error, "the saved sources could not be read");
        }
    }
}

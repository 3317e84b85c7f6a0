//! Pages and the JSON API. A handler parses, validates, calls and renders.

mod api;
mod body;
mod cluster;
mod monitoring;
mod pages;
mod problem;
mod relay;
mod saved_sources;
mod survey;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::from_fn_with_state;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower_http::set_header::SetResponseHeaderLayer;

pub(crate) use relay::answer_for_the_agent;

use crate::federation::Federation;
use crate::runtime::Runtime;
use crate::services::Services;
use crate::sources::SourceConfig;
use crate::store::{Location, Store};

/// What the pages need to know of the configuration.
pub(crate) struct Settings {
    /// A scheme and a host, with no slash after them.
    pub public_url: String,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub configuration_file: Option<PathBuf>,
    pub database: Location,
    pub data_folders: Vec<PathBuf>,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<ipnet::IpNet>,
    /// The sources of the configuration file.
    pub sources: Vec<SourceConfig>,
    /// The folder of mails that the inbox page shows. Only the demo has one.
    pub inbox: Option<PathBuf>,
}

pub(crate) struct App {
    pub store: Store,
    pub services: Services,
    pub runtime: Arc<Runtime>,
    pub federation: Arc<Federation>,
    pub settings: Settings,
    admission: body::Admission,
    monitor: monitoring::Monitor,
    running_sources: saved_sources::Running,
}

type Shared = axum::extract::State<Arc<App>>;

impl App {
    pub fn new(
        services: Services,
        runtime: Arc<Runtime>,
        federation: Arc<Federation>,
        settings: Settings,
        registry: Registry,
    ) -> Self {
        Self {
            store: services.store.clone(),
            admission: body::Admission::new(services.language.limits.view_size),
            monitor: monitoring::Monitor::new(registry),
            running_sources: Default::default(),
            services,
            runtime,
            federation,
            settings,
        }
    }
}

/// Answers until `stop`, and then finishes the requests under way.
pub(crate) async fn serve(
    app: Arc<App>,
    listener: TcpListener,
    stop: CancellationToken,
) -> std::io::Result<()> {
    let router = router(&app).layer(from_fn_with_state(app, relay::to_the_agent));
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    axum::serve(
        listener,
        router.into_make_service_with_connect_info::<SocketAddr>(),
    )
    .with_graceful_shutdown(stop.cancelled_owned())
    .await
}

fn router(app: &Arc<App>) -> Router {
    let always =
        |name, value| SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value));
    Router::new()
        .nest("/api/v1", api::router())
        .merge(monitoring::router())
        .merge(app.federation.router())
        .merge(pages::router(app))
        .layer(from_fn_with_state(app.clone(), monitoring::count_request))
        .layer(always(header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(header::CACHE_CONTROL, "no-store"))
        .with_state(app.clone())
}

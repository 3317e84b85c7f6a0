//! Listening for requests.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{App, base_path, relay, router};

/// Serves requests until `stop`, and then finishes those in progress.
pub(crate) async fn serve(
    app: Arc<App>,
    listener: TcpListener,
    stop: CancellationToken,
) -> std::io::Result<()> {
    let routes = router(&app).layer(from_fn_with_state(app.clone(), relay::forward_to_agent));
    // A router of its own, because a layer runs after its router has chosen the route.
    let router = axum::Router::new()
        .fallback_service(routes)
        .layer(from_fn_with_state(app, base_path::apply));
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    axum::serve(
        listener,
        router.into_make_service_with_connect_info::<SocketAddr>(),
    )
    .with_graceful_shutdown(stop.cancelled_owned())
    .await
}

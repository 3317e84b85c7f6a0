//! Forwards federation requests to the cluster node that runs the federation's agent.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tower::ServiceExt;

use super::problem::Problem;
use super::{App, AppState};
use crate::cluster::{Calls, Handlers, SingletonJob, requests};

const AGENT_STATUS_PATHS: [&str; 2] = ["/federation", "/api/v1/peers"];
const MAX_BYTES: usize = 4 << 20;

/// Headers and a body, with the values in Base64.
#[derive(Serialize, Deserialize)]
struct HttpMessage(Vec<(String, String)>, String);

#[derive(Serialize, Deserialize)]
struct RelayedRequest {
    method: String,
    uri: String,
    client: SocketAddr,
    content: HttpMessage,
}

requests!(RelayedRequest => (u16, HttpMessage));

pub(super) async fn forward_to_agent(
    State(app): AppState,
    ConnectInfo(client): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (cluster, path) = (app.runtime.cluster(), request.uri().path());
    let is_status_request = request.method() == Method::GET && AGENT_STATUS_PATHS.contains(&path);
    let is_for_the_agent =
        is_status_request || app.federation.is_from_peer(path, request.headers());
    if !is_for_the_agent
        || !app.services.is_clustered()
        || cluster.is_running(SingletonJob::Federation)
    {
        return Ok(next.run(request).await);
    }
    let (head, body) = request.into_parts();
    let relayed = RelayedRequest {
        method: head.method.to_string(),
        uri: head.uri.to_string(),
        client,
        content: HttpMessage::of(
            &head.headers,
            if is_status_request {
                Body::empty()
            } else {
                body
            },
        )
        .await?,
    };
    let (status, content) = cluster.call(SingletonJob::Federation, relayed).await?;
    let status = StatusCode::from_u16(status).map_err(Problem::unavailable)?;
    let (headers, body) = content.decode();
    Ok((status, headers, body).into_response())
}

/// Handles the requests that other nodes forward, for as long as `agent` runs.
pub(crate) async fn serve_forwarded(app: &Arc<App>, calls: Calls, agent: impl Future<Output = ()>) {
    let router = super::router(app);
    calls
        .answer_during(
            agent,
            Handlers::default().on(|relayed| respond(router.clone(), relayed).map(Ok)),
        )
        .await
}

async fn respond(router: Router, relayed: RelayedRequest) -> (u16, HttpMessage) {
    route(router, relayed).await.unwrap_or_else(|problem| {
        (
            problem.status.as_u16(),
            HttpMessage(Vec::new(), BASE64_STANDARD.encode(problem.detail)),
        )
    })
}

async fn route(router: Router, relayed: RelayedRequest) -> Result<(u16, HttpMessage), Problem> {
    let (headers, body) = relayed.content.decode();
    let mut request = Request::builder()
        .method(relayed.method.as_str())
        .uri(relayed.uri)
        .extension(ConnectInfo(relayed.client))
        .body(body)
        .map_err(Problem::unavailable)?;
    *request.headers_mut() = headers;
    let Ok(response) = router.oneshot(request).await;
    let (head, body) = response.into_parts();
    Ok((
        head.status.as_u16(),
        HttpMessage::of(&head.headers, body).await?,
    ))
}

impl HttpMessage {
    async fn of(headers: &HeaderMap, body: Body) -> Result<Self, Problem> {
        let body = to_bytes(body, MAX_BYTES)
            .await
            .map_err(Problem::unavailable)?;
        let header = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), BASE64_STANDARD.encode(value))
        };
        Ok(Self(
            headers.iter().map(header).collect(),
            BASE64_STANDARD.encode(body),
        ))
    }

    fn decode(self) -> (HeaderMap, Body) {
        let header = |(name, value): (String, String)| {
            let value = BASE64_STANDARD.decode(value).ok()?;
            Some((name.try_into().ok()?, value.try_into().ok()?))
        };
        let body = BASE64_STANDARD.decode(self.1).unwrap_or_default();
        (
            self.0.into_iter().filter_map(header).collect::<HeaderMap>(),
            body.into(),
        )
    }
}

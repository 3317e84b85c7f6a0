//! The route at which peers' messages arrive.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::auth::{Direction, HEADER, SignedHeader, SigningKey, Tickets};
use super::http::{MAX_MESSAGE_SIZE, PATH, TIMEOUT};
use crate::dias::DiasMessage;
use crate::model::lock;

/// Why a node rejects a message that is authentic and well-formed.
pub(in crate::federation) enum PeerRejection {
    /// The node has not measured its values yet, and must not look like a node that has none.
    Starting,
    /// The sender has this node's name.
    DuplicateName,
}

type DiasHandler = dyn Fn(DiasMessage) -> Result<Option<DiasMessage>, PeerRejection> + Send + Sync;

struct PeerEndpoint {
    key: SigningKey,
    tickets: Mutex<Tickets>,
    handler: Box<DiasHandler>,
}

pub(in crate::federation) fn router<S>(key: SigningKey, handler: Box<DiasHandler>) -> Router<S> {
    let tickets = Mutex::new(Tickets::new(Instant::now()));
    let endpoint = Arc::new(PeerEndpoint {
        key,
        tickets,
        handler,
    });
    Router::new()
        .route(PATH, post(receive))
        .with_state(endpoint)
}

pub(in crate::federation) fn is_signed_request(
    key: &SigningKey,
    path: &str,
    headers: &HeaderMap,
) -> bool {
    path == PATH && key.verify(Direction::Request, headers).is_some()
}

async fn receive(State(endpoint): State<Arc<PeerEndpoint>>, request: Request) -> Response {
    let Some(signed) = endpoint.key.verify(Direction::Request, request.headers()) else {
        return StatusCode::UNAUTHORIZED.into_response();
    };
    let (status, body) = match endpoint.handle(&signed, request).await {
        Ok(body) => (StatusCode::OK, body),
        Err(status) => (status, Vec::new()),
    };
    let signed = SignedHeader::new(lock(&endpoint.tickets).current(), signed.nonce, &body);
    (
        status,
        [(HEADER, endpoint.key.sign(Direction::Response, &signed))],
        body,
    )
        .into_response()
}

impl PeerEndpoint {
    async fn handle(&self, signed: &SignedHeader, request: Request) -> Result<Vec<u8>, StatusCode> {
        if !lock(&self.tickets).accept(signed, Instant::now()) {
            return Err(StatusCode::CONFLICT);
        }
        let body = tokio::time::timeout(
            TIMEOUT,
            axum::body::to_bytes(request.into_body(), MAX_MESSAGE_SIZE),
        )
        .await
        .map_err(|_| StatusCode::REQUEST_TIMEOUT)?
        .map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        if !signed.matches_body(&body) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let message = serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
        match (self.handler)(message) {
            Ok(None) => Ok(Vec::new()),
            Ok(Some(response)) => {
                serde_json::to_vec(&response).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
            }
            Err(PeerRejection::Starting) => Err(StatusCode::SERVICE_UNAVAILABLE),
            Err(PeerRejection::DuplicateName) => Err(StatusCode::FORBIDDEN),
        }
    }
}

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;

use super::auth::{Direction, HEADER, RandomToken, SignedHeader, Tickets};
use super::http::{MAX_MESSAGE_SIZE, PATH};
use super::*;
use crate::dias::{DiasNode, DiasSettings, Identity, OutgoingMessage, Role, begin_round};
use crate::model::random_bytes;

const SECRET: &str = "a secret of this test";

async fn serve(router: Router) -> Arc<str> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    address.into()
}

/// Starts a peer that echoes messages. Returns its address and its count of accepted messages.
async fn peer() -> (Arc<str>, Arc<AtomicUsize>) {
    let accepted = Arc::new(AtomicUsize::new(0));
    let counter = accepted.clone();
    let echo = move |message| {
        counter.fetch_add(1, Ordering::Relaxed);
        Ok(Some(message))
    };
    (
        serve(router(SigningKey::new(SECRET), Box::new(echo))).await,
        accepted,
    )
}

fn gossip(address: &Arc<str>) -> OutgoingMessage {
    let name = "bari".to_owned().try_into().unwrap();
    let identity = Identity {
        name,
        address: "".into(),
        role: Role::Both,
        incarnation: 1,
    };
    let mut node = DiasNode::new(identity, vec![address.clone()], DiasSettings::default(), 1);
    begin_round(&mut node).remove(0)
}

fn client(secret: &str) -> PeerClient {
    PeerClient::new(SigningKey::new(secret), None).unwrap()
}

fn sign(ticket: RandomToken, body: &[u8]) -> String {
    SigningKey::new(SECRET).sign(
        Direction::Request,
        &SignedHeader::new(ticket, random_bytes(), body),
    )
}

async fn post(address: &str, signed: &str, body: &[u8]) -> (StatusCode, HeaderMap) {
    let client = crate::net::http_client().no_proxy().build().unwrap();
    let request = client
        .post(format!("{address}{PATH}"))
        .header(HEADER, signed);
    let response = request.body(body.to_vec()).send().await.unwrap();
    (response.status(), response.headers().clone())
}

async fn ticket_of(address: &str) -> RandomToken {
    let (_, headers) = post(address, &sign(RandomToken::default(), b""), b"").await;
    SigningKey::new(SECRET)
        .verify(Direction::Response, &headers)
        .unwrap()
        .ticket
}

#[tokio::test]
async fn only_messages_signed_with_the_secret_are_accepted() {
    let (address, accepted) = peer().await;
    let stranger = client("another secret");
    assert!(stranger.send(gossip(&address)).await.is_none());
    assert_eq!(
        stranger.failure(&address).unwrap(),
        "it has another federation.secret"
    );
    assert_eq!(
        post(&address, "no seal", b"{}").await.0,
        StatusCode::UNAUTHORIZED
    );
    assert_eq!(client(SECRET).ping(&address).await, Ok(()));
    assert_eq!(accepted.load(Ordering::Relaxed), 0);
    assert!(client(SECRET).send(gossip(&address)).await.is_some());
    assert_eq!(accepted.load(Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_request_is_accepted_once_at_one_node_and_only_unaltered() {
    let ((address, accepted), (other, accepted_by_other)) = (peer().await, peer().await);
    let body = serde_json::to_vec(&gossip(&address).message).unwrap();
    let ticket = ticket_of(&address).await;
    let signed = sign(ticket, &body);
    let (status, response) = post(&address, &signed, &body).await;
    assert_eq!(status, StatusCode::OK);
    assert_eq!(post(&address, &signed, &body).await.0, StatusCode::CONFLICT);
    assert_eq!(post(&other, &signed, &body).await.0, StatusCode::CONFLICT);
    let reflected = response[HEADER].to_str().unwrap();
    assert_eq!(
        post(&address, reflected, &body).await.0,
        StatusCode::UNAUTHORIZED
    );
    assert_eq!(
        post(&address, &sign(ticket, b"{}"), &body).await.0,
        StatusCode::UNAUTHORIZED
    );
    assert_eq!(
        post(&address, &sign(ticket, b"{}"), b"{}").await.0,
        StatusCode::BAD_REQUEST
    );
    let large = vec![b' '; MAX_MESSAGE_SIZE + 1];
    assert_eq!(
        post(&address, &sign(ticket, &large), &large).await.0,
        StatusCode::PAYLOAD_TOO_LARGE
    );
    assert_eq!(accepted.load(Ordering::Relaxed), 1);
    assert_eq!(accepted_by_other.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_a_replayed_response_is_rejected() {
    let (target, accepted) = peer().await;
    let redirect = async move || Redirect::temporary(&format!("{target}{PATH}"));
    let signed = SigningKey::new(SECRET).sign(
        Direction::Response,
        &SignedHeader::new(random_bytes(), random_bytes(), b""),
    );
    let recorded = async move || [(HEADER, signed)];
    for router in [
        Router::new().fallback(redirect),
        Router::new().fallback(recorded),
    ] {
        let failure = client(SECRET).ping(&serve(router).await).await.unwrap_err();
        assert!(
            failure.ends_with("without the federation's seal"),
            "{failure}"
        );
    }
    assert_eq!(accepted.load(Ordering::Relaxed), 0);
}

#[test]
fn a_ticket_and_its_nonces_are_kept_for_two_lifetimes() {
    let start = Instant::now();
    let mut tickets = Tickets::new(start);
    let first = tickets.current();
    let request = || SignedHeader::new(first, random_bytes(), b"");
    let used = request();
    assert!(tickets.accept(&used, start));
    assert!(!tickets.accept(&used, start + Tickets::LIFETIME));
    assert_ne!(tickets.current(), first);
    assert!(tickets.accept(&request(), start + Tickets::LIFETIME));
    assert!(!tickets.accept(&request(), start + 2 * Tickets::LIFETIME));
}

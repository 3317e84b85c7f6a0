use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::receiver::Receiver;
use super::*;
use crate::delivery::channel::kinds::webhook::request;

async fn send(sender: &Sender, url: &str) -> String {
    describe(
        sender
            .send(&recipient(ChannelKind::Webhook, url), &single())
            .await,
    )
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[tokio::test]
async fn the_body_is_the_documented_one_and_is_signed_at_sending() {
    let receiver = Receiver::start().await;
    let to = recipient(ChannelKind::Webhook, &receiver.url);
    let before = Time::now().0 / 1000;
    assert_eq!(
        describe(sender(ALLOW_LOOPBACK).send(&to, &single()).await),
        "delivered: 200 OK"
    );

    let received = receiver.take_one();
    let notice = json!({
        "id": "n1", "kind": "matched", "at": "2026-01-05T09:59:50Z",
        "incident": "incident of gridba2.ba.infn.it", "degraded": false, "severity": "warning",
        "subscription": {"id": "id of CE daemons at Bari", "name": "CE daemons at Bari"},
        "event": {"type": "Machine", "key": "gridba2.ba.infn.it", "xml": "<Event><Machine/></Event>"},
    });
    let data = json!({"id": "pb-1", "notices": [notice]});
    assert_eq!(
        received.json(),
        json!({"type": "report", "timestamp": "2026-01-05T10:00:00Z", "data": data})
    );
    assert_eq!(received.header("content-type"), "application/json");
    assert_eq!(received.header("webhook-id"), "pb-1");
    let sent: i64 = received.header("webhook-timestamp").parse().unwrap();
    assert!(sent >= before);
    let expected = request(&single(), &to.secrets, Time(sent * 1000)).unwrap();
    assert_eq!(received.header("webhook-signature"), expected.headers[2].1);
}

/// The signatures are those of Python's `standardwebhooks`.
#[test]
fn each_secret_of_a_rotation_signs() {
    let secrets = [
        "whsec_dGhlIG5ld2VyIHRlc3Qgc2VjcmV0IDI0",
        "whsec_dGhlIG9sZGVyIHRlc3Qgc2VjcmV0IDI0",
    ]
    .map(String::from);
    let request = request(&report("pb-1", Vec::new()), &secrets, NOW).unwrap();
    let body =
        r#"{"type":"report","timestamp":"2026-01-05T10:00:00Z","data":{"id":"pb-1","notices":[]}}"#;
    assert_eq!(request.body, body);
    let signatures = "v1,RiqtXy2y2vOySw7NM1VCjNNvqSh3yeOb2EDR5KJE88Q= v1,Ea0lhkeW4WGjxhFDmDEJI+KG0wmaeHOYHcvCxA49z0I=";
    assert_eq!(
        request.headers[2],
        ("webhook-signature".into(), signatures.to_owned())
    );
}

#[test]
fn a_webhook_is_never_unsigned_or_abridged() {
    assert!(request(&single(), &[], NOW).is_err());
    assert!(request(&single(), &["whsec_!".to_owned()], NOW).is_err());
    assert_ne!(new_secret(), new_secret());
    let full = request(
        &report_of("a", MAX_COMPLETE_NOTICES, 1, 0),
        &[new_secret()],
        NOW,
    )
    .unwrap();
    assert_eq!(
        full.body.matches(r#""kind":"matched""#).count(),
        MAX_COMPLETE_NOTICES
    );
}

#[tokio::test]
async fn every_failure_but_410_and_413_is_retried() {
    let (receiver, sender) = (Receiver::start().await, sender(ALLOW_LOOPBACK));
    for (status, headers, body, outcome) in [
        (204, &[][..], "", "delivered: 204 No Content"),
        (
            400,
            &[],
            "bad\r\nsignature",
            "ambiguous: 400 Bad Request: bad signature",
        ),
        (502, &[], "<html>…", "retry: 502 Bad Gateway"),
        (
            429,
            &[("retry-after", "120")],
            "",
            "retry after 2m: 429 Too Many Requests",
        ),
        (413, &[], "", "refused: 413 Payload Too Large"),
        (410, &[], "", "gone: 410 Gone"),
        (
            404,
            &[],
            "Cannot POST /hooks/secret-token",
            "retry: 404 Not Found: Cannot POST …",
        ),
    ] {
        receiver.respond(status, headers, body);
        assert_eq!(send(&sender, &receiver.url).await, outcome);
    }
    let received = receiver.take();
    assert!(
        received
            .iter()
            .all(|request| request.peer == received[0].peer),
        "one connection"
    );

    receiver.respond(500, &[], &"x".repeat(1 << 20));
    assert!(send(&sender, &receiver.url).await.len() < 400);
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (receiver, elsewhere) = (Receiver::start().await, Receiver::start().await);
    receiver.respond(307, &[("location", &elsewhere.url)], "");
    let outcome = send(&sender(ALLOW_LOOPBACK), &receiver.url).await;
    assert_starts(
        &outcome,
        "retry: 307 Temporary Redirect: redirects are not followed",
    );
    assert!(elsewhere.take().is_empty());
}

#[tokio::test]
async fn loopback_is_forbidden_by_literal_and_by_name_unless_allowed() {
    let receiver = Receiver::start().await;
    let (closed, open) = (sender(""), sender(ALLOW_LOOPBACK));
    for host in [
        "127.0.0.1",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
        "localhost",
    ] {
        let outcome = send(&closed, &format!("http://{host}:{}/", receiver.port)).await;
        assert_starts(&outcome, "retry: ");
        assert!(outcome.contains("delivery.allow_networks"), "{outcome}");
    }
    let by_name = format!("http://localhost:{}/", receiver.port);
    assert!(receiver.take().is_empty());
    assert_eq!(send(&open, &by_name).await, "delivered: 200 OK");
}

#[tokio::test]
async fn a_user_and_password_in_the_url_sign_in() {
    let receiver = Receiver::start().await;
    let url = receiver.url.replace("://", "://ops:hunter22@");
    receiver.respond(401, &[], "hunter22 is wrong");
    let outcome = send(&sender(ALLOW_LOOPBACK), &url).await;
    assert_eq!(outcome, "retry: 401 Unauthorized: … is wrong");
    assert_eq!(
        receiver.take_one().header("authorization"),
        "Basic b3BzOmh1bnRlcjIy"
    );
}

#[tokio::test]
async fn a_timeout_and_a_closed_port_are_retried() {
    let (_listener, port) = listen().await;
    let short_timeout = sender(&format!("{ALLOW_LOOPBACK}\ntimeout = \"100ms\""));
    let outcome = send(
        &short_timeout,
        &format!("http://127.0.0.1:{port}/secret-token"),
    )
    .await;
    assert_eq!(outcome, "retry: no answer within 100ms");

    // Bound but not listening, so that no other test gets the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/secret-token", socket.local_addr().unwrap());
    let outcome = send(&sender(ALLOW_LOOPBACK), &url).await;
    assert_starts(&outcome, "retry: can't connect: ");
    assert!(!outcome.contains("secret-token"));
}

#[tokio::test]
async fn a_success_whose_body_never_ends_is_a_success() {
    let (listener, port) = listen().await;
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.read_u8().await.unwrap();
        stream
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\no")
            .await
            .unwrap();
        std::future::pending::<()>().await;
    });
    let outcome = send(
        &sender(ALLOW_LOOPBACK),
        &format!("http://127.0.0.1:{port}/"),
    )
    .await;
    assert_eq!(outcome, "delivered: 200 OK");
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_by_ca_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    issue_certificate(folder);
    let trusting = format!("{ALLOW_LOOPBACK}\nca_file = \"ca.pem\"");
    let trusting = try_sender("", &trusting, folder).unwrap();

    let chain = vec![CertificateDer::from_pem_file(folder.join("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let (receiver, (listener, port)) = (Receiver::start().await, listen().await);
    let inner = ("127.0.0.1", receiver.port);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(mut stream) = acceptor.accept(stream).await {
                let mut inner = tokio::net::TcpStream::connect(inner).await.unwrap();
                let _ = tokio::io::copy_bidirectional(&mut stream, &mut inner).await;
            }
        }
    });

    let url = format!("https://127.0.0.1:{port}/");
    let outcome = send(&sender(ALLOW_LOOPBACK), &url).await;
    assert_starts(&outcome, "retry: can't connect: the server's certificate");
    assert_eq!(send(&trusting, &url).await, "delivered: 200 OK");
}

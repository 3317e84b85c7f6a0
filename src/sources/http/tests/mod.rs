mod feeds;
mod server;
mod tls;

use std::io::Write;

use super::page::MAX_RETRY_AFTER;
use super::*;
use crate::model::Span;
use crate::sources::testing::{TestEnv, fixture, keys, poll};
use server::{Server, answer};

const HOSTS: &str = "<r><h n='a'/></r>";
const NOON: &str = "Mon, 05 Jan 2026 12:00:00 GMT";

async fn answering(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Server {
    let response = answer(status, headers, body);
    Server::start(move |_| response.clone()).await
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn an_unchanged_view_is_not_sent_again() {
    for (validator, condition, value) in [
        ("ETag", "if-none-match", "W/\"1\""),
        ("Last-Modified", "if-modified-since", NOON),
    ] {
        let server = Server::start(move |request| match request.header(condition) {
            Some(known) if known == value => answer(304, &[], ""),
            _ => answer(200, &[&format!("{validator}: {value}")], HOSTS),
        })
        .await;
        let (env, checkpoint) = (TestEnv::new(), &mut Checkpoint::default());
        let source = env.source(&server.table("/"));
        assert_eq!(keys(&poll(&source, checkpoint).await.unwrap()), ["a"]);
        assert_eq!(poll(&source, checkpoint).await, None);
        for changed in [
            server.table("/other"),
            server.table("/") + "rename = 'Host'",
        ] {
            assert!(
                poll(&env.source(&changed), &mut checkpoint.clone())
                    .await
                    .is_some()
            );
        }
    }
}

#[tokio::test]
async fn validators_hold_only_for_the_url_that_a_redirect_led_to() {
    let polls = std::sync::atomic::AtomicUsize::new(0);
    let server = Server::start(move |request| match request.path.as_str() {
        "/" => {
            let version = polls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) / 2;
            answer(302, &[&format!("Location: /{version}")], "")
        }
        _ if request.header("if-none-match").is_some() => answer(304, &[], ""),
        path => answer(200, &["ETag: \"1\""], format!("<r><h n='{path}'/></r>")),
    })
    .await;
    let source = TestEnv::new().source(&server.table("/"));
    let checkpoint = &mut Checkpoint::default();
    assert_eq!(keys(&poll(&source, checkpoint).await.unwrap()), ["/0"]);
    assert_eq!(poll(&source, checkpoint).await, None);
    assert_eq!(keys(&poll(&source, checkpoint).await.unwrap()), ["/1"]);
}

#[tokio::test]
async fn gzip_is_asked_for_and_limited_by_what_it_unpacks_to() {
    let server = answering(
        200,
        &["Content-Encoding: gzip"],
        gzip(&format!("{HOSTS}{}", " ".repeat(5000))),
    )
    .await;
    assert_eq!(keys(&TestEnv::new().view(&server.table("/")).await), ["a"]);
    let request = &server.requests()[0];
    assert_eq!(request.header("accept-encoding"), Some("gzip"));
    assert!(
        request
            .header("user-agent")
            .unwrap()
            .starts_with("Pathbell/")
    );
    assert!(
        TestEnv::with_view_size(1000)
            .failure(&server.table("/"))
            .await
            .contains("limits.view_size")
    );
}

#[tokio::test]
async fn credentials_follow_redirects_and_links_only_on_the_configured_server() {
    let other_server = answering(200, &[], HOSTS).await;
    let elsewhere = format!("Location: {}/last", other_server.url);
    let server = Server::start(move |request| match request.path.as_str() {
        "/old/feed" => answer(
            301,
            &[&format!(
                "Location: http://{}/new/feed",
                request.header("host").unwrap()
            )],
            "",
        ),
        "/new/feed" => answer(200, &[], "<r next='more'><h n='b'/></r>"),
        _ => answer(307, &[&elsewhere], ""),
    })
    .await;
    let table = server.table("/old/feed").replace("://", "://u:p%40@")
        + "next = '/r/@next'\nheaders = { X-Api-Key = 'k', Accept = 'text/xml' }";
    assert_eq!(keys(&TestEnv::new().view(&table).await), ["b", "a"]);
    let requests = server.requests();
    assert_eq!(requests[2].path, "/new/more");
    for request in requests {
        let sent = ["x-api-key", "authorization", "accept"].map(|name| request.header(name));
        assert_eq!(sent, [Some("k"), Some("Basic dTpwQA=="), Some("text/xml")]);
    }
    let request = &other_server.requests()[0];
    assert_eq!(
        ["x-api-key", "authorization"].map(|name| request.header(name)),
        [None, None]
    );
}

#[tokio::test]
async fn an_error_status_carries_its_retry_after() {
    let date = format!("Date: {NOON}");
    for (status, headers, wait) in [
        (429, &["Retry-After: 120"][..], Some(Span::minutes(2))),
        (
            503,
            &["Retry-After: Mon, 05 Jan 2026 12:00:30 GMT", &date],
            Some(Span::seconds(30)),
        ),
        (
            503,
            &["Retry-After: 18446744073709551615"],
            Some(MAX_RETRY_AFTER),
        ),
        (503, &["Retry-After: soon"], None),
        (404, &[], None),
        (304, &[], None),
    ] {
        let server = answering(status, headers, "").await;
        let source = TestEnv::new().source(&server.table("/feed?key=s3cret"));
        let error = source.poll(&Checkpoint::default()).await.unwrap_err();
        assert_eq!(error.retry_after(), wait);
        let status = StatusCode::from_u16(status).unwrap();
        assert_eq!(
            error.to_string(),
            format!("{}/feed?…: answered {status}", server.url)
        );
    }
}

#[tokio::test]
async fn an_html_page_is_a_failed_poll_whatever_its_status_and_label() {
    let (env, html) = (TestEnv::new(), ["Content-Type: text/html; charset=utf-8"]);
    for (headers, body) in [
        (
            &html[..],
            "<!DOCTYPE html><html><meta charset=utf-8><p>Sign in",
        ),
        (&html, "<h1>Maintenance</h1>"),
        (&html, "Warning: no database<br>"),
        (
            &["Content-Type: application/xml"],
            "\n<HTML><BODY>Oops<BR></BODY></HTML>",
        ),
        (
            &[],
            "<html xmlns='http://www.w3.org/1999/xhtml'><body/></html>",
        ),
    ] {
        let error = env
            .failure(&answering(200, headers, body).await.table("/"))
            .await;
        assert!(
            error.ends_with("answered with an HTML page, not with data"),
            "{error}"
        );
    }
    assert_eq!(
        keys(
            &env.view(&answering(200, &html, HOSTS).await.table("/"))
                .await
        ),
        ["a"]
    );
    let wanted = answering(200, &html, "<html><h n='a'/></html>")
        .await
        .table("/")
        .replace("/r/h", "/html/h");
    assert_eq!(keys(&env.view(&wanted).await), ["a"]);
}

#[tokio::test]
async fn a_broken_exchange_is_a_failed_poll() {
    let env = TestEnv::new();
    for (status, header, cause) in [
        (200, "Content-Length: 1000", "too early"),
        (200, "Content-Length: 1000000000", "limits.view_size"),
        (302, "Location: /", "redirects more than 10 times"),
        (302, "Location: data:,x", "does not lead to an HTTP URL"),
    ] {
        let error = env
            .failure(
                &answering(status, &[header], HOSTS)
                    .await
                    .table("/?key=s3cret"),
            )
            .await;
        assert!(
            error.contains(cause) && !error.contains("s3cret"),
            "{error}"
        );
    }
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let table = format!(
        "kind = 'http'\nkey = '1'\nurl = 'http://{}'\ntimeout = '200ms'",
        silent.local_addr().unwrap()
    );
    assert_eq!(
        env.failure(&table).await,
        "the poll took longer than 200ms (timeout)"
    );
}

#[tokio::test]
async fn pages_form_one_view_which_is_whole_or_failed() {
    let server = Server::start(|request| match request.path.as_str() {
        "/" => answer(200, &["ETag: \"1\""], "<r next='?page=2'><h n='a'/></r>"),
        "/?page=2" => answer(200, &[], "<r next='?page=2'><h n='b'/><h n='a'/></r>"),
        "/broken" => answer(200, &[], "<r next='/absent'><h n='a'/></r>"),
        _ => answer(503, &["Retry-After: 5"], ""),
    })
    .await;
    let table = |path: &str| server.table(path) + "next = '/r/@next'";
    let (source, checkpoint) = (
        TestEnv::new().source(&table("/")),
        &mut Checkpoint::default(),
    );
    assert_eq!(keys(&poll(&source, checkpoint).await.unwrap()), ["a", "b"]);
    let validators = checkpoint.state(&checkpoint.fingerprint, CHECKPOINT_KEY);
    assert_eq!(validators, Some(Validators::default()));
    let error = TestEnv::new()
        .source(&table("/broken"))
        .poll(checkpoint)
        .await
        .unwrap_err();
    assert!(error.to_string().starts_with("page 2: "), "{error}");
    assert_eq!(error.retry_after(), Some(Span::seconds(5)));
    assert!(
        TestEnv::with_view_size(60)
            .failure(&table("/"))
            .await
            .contains("limits.view_size")
    );
}

#[tokio::test]
async fn endless_pages_are_refused() {
    let server = Server::start(|request| {
        let page: u32 = request.path[1..].parse().unwrap();
        answer(200, &[], format!("<r next='{}'/>", page + 1))
    })
    .await;
    let error = TestEnv::new()
        .failure(&(server.table("/1") + "next = '/r/@next'"))
        .await;
    assert_eq!(error, "next: leads to more than 1000 pages");
}

#[tokio::test]
async fn gocdbs_pages_end_at_the_first_empty_one() {
    let server = Server::start(|request| match request.path.as_str() {
        "/" => answer(200, &[], fixture("gocdb-downtimes.xml")),
        _ => answer(
            200,
            &[],
            "<results><meta><link rel='next' href='/again'/></meta></results>",
        ),
    })
    .await;
    let view = TestEnv::new()
        .view(&format!(
            "kind = 'http'\nurl = '{}'\npreset = 'gocdb-downtimes'",
            server.url
        ))
        .await;
    assert_eq!((view.events.len(), server.requests().len()), (3, 2));
}

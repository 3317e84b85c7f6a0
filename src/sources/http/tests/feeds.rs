//! Servers that cache wrongly, page by header, or only link to their alerts.

use super::server::{Server, answer};
use super::{HOSTS, NOON, answering};
use crate::sources::Checkpoint;
use crate::sources::testing::{TestEnv, keys, poll};

#[tokio::test]
async fn every_tenth_poll_and_a_requested_one_are_unconditional() {
    let server = answering(200, &[&format!("Last-Modified: {NOON}")], HOSTS).await;
    let (source, checkpoint) = (
        TestEnv::new().source(&server.table("/")),
        &mut Checkpoint::default(),
    );
    for number in 1..=12 {
        checkpoint.is_requested = number == 12;
        poll(&source, checkpoint).await;
    }
    let unconditional = (1..)
        .zip(server.requests())
        .filter(|(_, one)| one.header("if-modified-since").is_none());
    assert_eq!(
        Vec::from_iter(unconditional.map(|(number, _)| number)),
        [1, 10, 12]
    );
}

#[tokio::test]
async fn a_last_modified_that_is_not_in_the_past_is_ignored() {
    for modified in [NOON, "Fri, 01 Jan 2900 00:00:00 GMT"] {
        let headers: [&str; 2] = [
            &format!("Date: {NOON}"),
            &format!("Last-Modified: {modified}"),
        ];
        let server = answering(200, &headers, HOSTS).await;
        let source = TestEnv::new().source(&server.table("/"));
        let checkpoint = &mut Checkpoint::default();
        poll(&source, checkpoint).await;
        poll(&source, checkpoint).await;
        assert_eq!(server.requests()[1].header("if-modified-since"), None);
    }
}

#[tokio::test]
async fn json_follows_the_link_header_unless_next_is_set() {
    let server = Server::start(|request| match request.path.as_str() {
        "/" => answer(
            200,
            &[r#"Link: </9>; rel="last", </2?a=1,2>; rel="next""#],
            r#"[{"id": 1}]"#,
        ),
        "/2?a=1,2" => answer(200, &["Link: </>; rel=prev"], r#"[{"id": 2}]"#),
        _ => answer(404, &[], ""),
    })
    .await;
    let table = format!(
        "kind = 'http'\nurl = '{}'\nformat = 'json'\nsplit = '/json/item'\nkey = 'id'\n",
        server.url
    );
    assert_eq!(keys(&TestEnv::new().view(&table).await), ["1", "2"]);
    assert_eq!(
        keys(&TestEnv::new().view(&(table + "next = \"''\"")).await),
        ["1"]
    );
}

#[tokio::test]
async fn linked_alerts_are_fetched_once_and_only_from_the_feeds_server() {
    let alert = |id| format!("<alert><identifier>{id}</identifier><sender>s</sender></alert>");
    let other_server = answering(200, &[], alert("foreign")).await;
    let elsewhere = other_server.url.clone();
    let server = Server::start(move |request| match request.path.as_str() {
        "/" => {
            let entries = format!(
                "<entry><link href='a.html'/><link type='application/cap+xml' href='a'/></entry>
                 <entry><link href='lost'/></entry><entry><link href='moved'/></entry>
                 <entry><link href='{elsewhere}'/></entry><entry><content>{}</content></entry>",
                alert("embedded")
            );
            answer(200, &["ETag: \"1\""], format!("<feed>{entries}</feed>"))
        }
        "/only-lost" => answer(
            200,
            &[],
            "<rss><channel><item><link>lost</link></item></channel></rss>",
        ),
        "/a" => answer(200, &[], alert("linked")),
        "/moved" => answer(302, &[&format!("Location: {elsewhere}")], ""),
        _ => answer(404, &[], ""),
    })
    .await;
    let table = |path| {
        format!(
            "kind = 'http'\nurl = '{}{path}'\npreset = 'cap'",
            server.url
        )
    };
    let (source, checkpoint) = (
        TestEnv::new().source(&table("/")),
        &mut Checkpoint::default(),
    );
    for _ in 0..2 {
        let view = poll(&source, checkpoint).await.unwrap();
        assert_eq!(keys(&view), ["s,embedded,", "s,linked,"]);
        assert!(
            view.warnings[0].starts_with("3 of 4 linked alerts"),
            "{:?}",
            view.warnings
        );
    }
    let count = |path| {
        server
            .requests()
            .iter()
            .filter(|one| one.path == path)
            .count()
    };
    assert_eq!(
        (count("/a"), count("/lost"), other_server.requests().len()),
        (1, 2, 0)
    );
    let error = TestEnv::new().failure(&table("/only-lost")).await;
    assert!(error.starts_with("no linked alert can be read"), "{error}");
}

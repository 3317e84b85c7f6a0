use serde_json::Value;

use super::Feed;
use crate::gui::browser::Session;
use crate::support::{Answer, HOSTS, Service};

const NEW: &str = "/admin/sources/-/new";

#[tokio::test]
async fn a_form_never_shows_a_secret_and_a_blank_keeps_it() {
    let service = Service::start("").await;
    let admin = Session::join(&service, "root@example.org", true).await;
    let feed = Feed::start().await;
    let [first, second] =
        ["first", "second"].map(|path| format!("http://u@{}/{path}", feed.address));
    let form = |url, password, header, every| {
        [
            ("kind", "http"),
            ("name", "my feed"),
            ("type", "Host"),
            ("split", "//Host"),
            ("key", "@name"),
            ("url", url),
            ("password", password),
            ("headers.name", "X-Key"),
            ("headers.value", header),
            ("every", every),
        ]
    };
    let refusal = admin
        .post(NEW, &form(&first, "hush1", "hush3", "soon"))
        .await;
    assert!(
        refusal.status == 422 && refusal.text.contains("Poll every: "),
        "{}",
        refusal.text
    );
    let saved = admin
        .submit(NEW, &form(&first, "hush1", "hush3", "1h"))
        .await;
    let edit = "/admin/sources/my%20feed/edit";
    for page in [refusal.text, saved, admin.get(edit).await.text] {
        assert!(page.contains("X-Key") && !page.contains("hush"), "{page}");
    }
    admin.submit(edit, &form(&second, "", "", "1h")).await;
    let request = feed.request_for("/second").await;
    assert!(
        request.contains("hush3") && request.contains("Basic dTpodXNoMQ=="),
        "{request}"
    );

    let preview = admin
        .post("/admin/sources/-/try", &[("kind", "http"), ("url", &first)])
        .await;
    assert!(
        preview
            .text
            .contains(r#"name="use.split" value="/hosts/Host""#),
        "{}",
        preview.text
    );
}

#[tokio::test]
async fn a_push_source_has_tokens_until_they_are_revoked_or_it_is_deleted() {
    let service = Service::start("").await;
    let admin = Session::join(&service, "root@example.org", true).await;
    let form = [
        ("kind", "push"),
        ("name", "in"),
        ("type", "Host"),
        ("key", "@n"),
    ];
    admin.submit(NEW, &form).await;
    let mut tokens = Vec::new();
    for _ in 0..2 {
        let page = admin.post("/admin/sources/in/tokens", &[]).await.text;
        tokens.push(
            page.split(['<', '>'])
                .find(|text| text.starts_with("pb_"))
                .unwrap()
                .to_owned(),
        );
    }
    let push = async |token: &str| {
        let request = service
            .client
            .post(format!("{}/api/v1/sources/in/events", service.url));
        Answer::to(request.bearer_auth(token).body("<h n='a'/>"))
            .await
            .status
    };
    assert_eq!(push(&tokens[0]).await, 202);
    let page = admin.get("/admin/sources/in").await.text;
    assert!(!page.contains("pb_"));
    admin
        .submit(
            page.split('"')
                .find(|text| text.ends_with("/revoke"))
                .unwrap(),
            &[],
        )
        .await;
    assert_eq!((push(&tokens[0]).await, push(&tokens[1]).await), (401, 202));
    admin.submit("/admin/sources/in/delete", &[]).await;
    admin.submit(NEW, &form).await;
    assert_eq!(push(&tokens[1]).await, 401);
}

#[tokio::test]
async fn only_admins_can_manage_sources() {
    let mut service = Service::start(HOSTS).await;
    let user = Session::join(&service, "user@example.org", false).await;
    for (visitor, status) in [(Session::stranger(&service), 303), (user, 403)] {
        for path in ["", "/-/new", "/-/rows/nest", "/hosts", "/hosts/edit"] {
            assert_eq!(
                visitor.get(&format!("/admin/sources{path}")).await.status,
                status,
                "{path}"
            );
        }
        for path in [
            "-/new",
            "-/try",
            "hosts/edit",
            "hosts/delete",
            "hosts/poll",
            "hosts/tokens",
            "hosts/tokens/1/revoke",
        ] {
            assert_eq!(
                visitor
                    .post(&format!("/admin/sources/{path}"), &[])
                    .await
                    .status,
                status,
                "{path}"
            );
        }
    }
    service.token = service.printed_by(&["token", "add", "user@example.org"]);
    for route in [
        "GET /sources",
        "POST /sources",
        "GET /sources/hosts",
        "PUT /sources/hosts",
        "DELETE /sources/hosts",
        "POST /sources/hosts/poll",
        "POST /sources/-/preview",
        "POST /sources/-/tables",
        "GET /filter",
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        let answer = service.attempt(method, path, Value::Null).await;
        assert_eq!(
            answer.json()["detail"],
            "this takes an admin's token",
            "{route}"
        );
    }
}

use serde_json::json;

use super::*;
use crate::gui::browser::without_keys;
use crate::support::{ADMIN, until};

#[tokio::test]
async fn a_new_user_waits_for_approval_and_both_sides_are_mailed() {
    let service = Service::start("").await;
    let ann = Session::stranger(&service);
    assert_response(
        ann.post("/register", &[("email", "ann")]).await,
        422,
        "not an email address",
    );
    assert_response(
        ann.post("/register", &[("email", " Ann@Example.org ")])
            .await,
        200,
        "Check your mail",
    );
    let link = service.mailed_link(ANN, "/register/").await;
    assert_response(
        ann.post(&link, &[("password", "short")]).await,
        422,
        "from 10 to",
    );
    assert_response(
        ann.post(&link, &[("password", PASSWORD)]).await,
        200,
        "Waiting for approval",
    );
    assert_eq!(
        ann.post(&link, &[("password", OTHER_PASSWORD)])
            .await
            .status,
        404
    );
    assert_response(try_to_sign_in(&ann, ANN, PASSWORD).await, 403, "approval");

    service.mailed_link(ADMIN, "/admin/users").await;
    let waiting = service.list("/users?state=pending").await;
    assert_eq!((waiting.len(), &waiting[0]["admin"]), (1, &json!(false)));
    let path = format!("/users/{}", waiting[0]["id"].as_str().unwrap());
    service
        .call("PATCH", &path, json!({"state": "active"}))
        .await;
    service.mailed_link(ANN, "/sign-in").await;
    assert!(is_signed_in(&signed_in(&service, "ANN@example.org").await).await);
}

#[tokio::test]
async fn closed_registration_voids_its_links_and_leaves_invitations() {
    let mut service = Service::start("registration = 'open'").await;
    service
        .call("POST", "/registrations", json!({"email": ANN}))
        .await;
    let link = service.mailed_link(ANN, "/register/").await;
    service.kill();
    service.configure("registration = 'closed'");
    service.launch().await;
    let ann = Session::stranger(&service);
    assert!(!ann.get("/sign-in").await.text.contains("/register"));
    assert_eq!(ann.post("/register", &[("email", ANN)]).await.status, 403);
    assert_eq!(ann.post(&link, &[("password", PASSWORD)]).await.status, 403);

    service.call("POST", "/users", json!({"email": ANN})).await;
    let link = service.mailed_link(ANN, "/password/").await;
    ann.post(&link, &[("password", PASSWORD)]).await;
    assert!(is_signed_in(&ann).await);
}

#[tokio::test]
async fn a_stranger_cannot_discover_take_or_block_an_address() {
    let service = Service::start("registration = 'open'").await;
    let ann = Session::join(&service, ANN, false).await;
    let stranger = Session::stranger(&service);
    for path in ["/register", "/password", "/sign-in"] {
        let ask = async |email| {
            let answer = stranger
                .post(path, &[("email", email), ("password", OTHER_PASSWORD)])
                .await;
            (answer.status, without_keys(&answer.text).replace(email, ""))
        };
        assert_eq!(ask(ANN).await, ask("bob@example.org").await, "{path}");
    }
    assert!(is_signed_in(&ann).await);
    signed_in(&service, ANN).await;

    for status in [200, 200, 429] {
        assert_eq!(
            stranger
                .post("/register", &[("email", "bob@example.org")])
                .await
                .status,
            status
        );
    }
    assert_eq!(service.list("/users?q=BOB").await.len(), 0);
    let bob = Session::stranger(&service);
    let link = service.mailed_link("bob@example.org", "/register/").await;
    bob.post(&link, &[("password", PASSWORD)]).await;
    assert!(is_signed_in(&bob).await);
    assert_eq!(service.list("/users?q=BOB").await.len(), 1);
}

#[tokio::test]
async fn the_first_admin_comes_from_the_printed_link_alone() {
    let mut service = Service::new("registration = 'open'");
    service.launch().await;
    let ann = Session::stranger(&service);
    ann.post("/register", &[("email", ANN)]).await;
    ann.post(
        &service.mailed_link(ANN, "/register/").await,
        &[("password", PASSWORD)],
    )
    .await;
    assert_eq!(ann.get("/admin/users").await.status, 403);

    let log = service.log();
    let link = log
        .split_whitespace()
        .find(|word| word.contains("/setup/"))
        .unwrap();
    let admin = Session::stranger(&service);
    let fields = [("email", ADMIN), ("password", PASSWORD)];
    assert_eq!(admin.post("/setup/pb_wrong", &fields).await.status, 404);
    assert_eq!(admin.post(link, &fields).await.status, 303);
    assert_eq!(admin.get("/admin/users").await.status, 200);
    assert_eq!(
        ann.post(link, &[("email", ANN), ("password", PASSWORD)])
            .await
            .status,
        404
    );
}

#[tokio::test]
async fn a_reset_works_once_and_ends_other_sessions() {
    let service = Service::start("").await;
    let earlier = Session::join(&service, ANN, false).await;
    let ann = Session::stranger(&service);
    ann.post("/password", &[("email", ANN)]).await;
    let link = service.mailed_link(ANN, "/password/").await;
    assert_response(ann.get(&link).await, 200, ANN);
    assert_eq!(
        ann.get(&link.replace("/password/", "/sign-in/"))
            .await
            .status,
        404
    );
    assert_eq!(
        ann.post(&link, &[("password", OTHER_PASSWORD)])
            .await
            .status,
        303
    );
    assert!(is_signed_in(&ann).await && !is_signed_in(&earlier).await);
    assert_eq!(
        earlier.post(&link, &[("password", PASSWORD)]).await.status,
        404
    );
    assert_eq!(try_to_sign_in(&earlier, ANN, PASSWORD).await.status, 422);
    assert_eq!(
        try_to_sign_in(&earlier, ANN, OTHER_PASSWORD).await.status,
        303
    );
}

#[tokio::test]
async fn signing_in_returns_to_the_page_that_was_asked_for_and_never_to_another_site() {
    let service = Service::start("").await;
    Session::join(&service, ANN, false).await;
    let ann = Session::stranger(&service);
    let fields = [("email", ANN), ("password", PASSWORD)];
    let update = ann
        .send(ann.request("GET", "/profile").header("hx-request", "true"))
        .await;
    assert_eq!(
        (update.status, update.headers["hx-refresh"].as_bytes()),
        (401, &b"true"[..])
    );
    let asked = ann.get("/profile/tokens?a=1&b=%2F").await;
    let answer = ann
        .post(asked.headers["location"].to_str().unwrap(), &fields)
        .await;
    assert_eq!(answer.headers["location"], "/profile/tokens?a=1&b=%2F");
    for next in [
        "https://example.com",
        "//example.com",
        "/%5Cexample.com",
        "/%09/example.com",
        "/%0A",
    ] {
        assert_eq!(
            ann.get(&format!("/sign-in?next={next}")).await.headers["location"],
            "/"
        );
    }

    let with_old_cookie = ann.request("GET", "/profile");
    assert!(
        ann.submit("/sign-out", &[])
            .await
            .contains("You are signed out")
    );
    assert!(
        !ann.get("/sign-in")
            .await
            .text
            .contains("You are signed out")
    );
    assert_eq!(Answer::to(with_old_cookie).await.status, 303);
}

#[tokio::test]
async fn wrong_passwords_block_only_their_client_and_across_a_restart() {
    let mut service = Service::start("").await;
    let ann = Session::join(&service, ANN, false).await;
    let from = async |client, password| {
        let form = ann.form("/sign-in", &[("email", ANN), ("password", password)]);
        Answer::to(form.header("x-forwarded-for", client)).await
    };
    for _ in 0..11 {
        assert_eq!(from("2001:db8::1", PASSWORD).await.status, 303);
    }
    let tries = futures_util::future::join_all((0..14).map(|_| from("2001:db8::1", "wrong"))).await;
    assert_eq!(
        tries.iter().filter(|answer| answer.status == 422).count(),
        10
    );
    service.kill();
    service.launch().await;
    assert_response(
        from("2001:db8::2", PASSWORD).await,
        429,
        "try again in 15 minutes",
    );
    assert_eq!(from("192.0.2.7", PASSWORD).await.status, 303);
}

#[tokio::test]
async fn rates_are_settings_and_only_a_trusted_proxy_names_the_client() {
    let rates = "[rates]\nlinks_per_client = { most = 1, within = '3h' }";
    for (proxies, statuses) in [
        ("'127.0.0.1', '10.0.0.0/8'", [202, 202, 429]),
        ("", [202, 429, 429]),
    ] {
        let service = Service::start(&format!("trusted_proxies = [{proxies}]\n{rates}")).await;
        let clients = [
            "192.0.2.1, 10.0.0.1",
            "192.0.2.2, 10.0.0.1",
            "192.0.2.3, 192.0.2.1",
        ];
        for (forwarded, status) in clients.into_iter().zip(statuses) {
            let request = service
                .request("POST", "/password-resets")
                .header("x-forwarded-for", forwarded);
            let answer = Answer::to(request.body(json!({"email": ANN}).to_string())).await;
            let words = if status == 429 {
                "too often; try again in 3 hours"
            } else {
                ""
            };
            assert_response(answer, status, words);
        }
    }
    let refused = Service::new(&rates.replace("most = 1", "most = 0")).run(&["check"]);
    assert!(String::from_utf8_lossy(&refused.stderr).contains("at least 1 try"));
}

#[tokio::test]
async fn an_international_domain_signs_in_as_typed_and_as_browsers_send_it() {
    let service = Service::start("").await;
    Session::join(&service, "ann@Città.example", false).await;
    for email in ["ann@città.example", "ann@xn--citt-3na.example"] {
        signed_in(&service, email).await;
    }
}

#[tokio::test]
async fn mails_that_anyone_can_cause_are_limited() {
    let service = Service::start("").await;
    for path in ["/registrations", "/password-resets"] {
        for number in 0..=30 {
            let answer = service
                .attempt(
                    "POST",
                    path,
                    json!({"email": format!("u{number}@example.org")}),
                )
                .await;
            assert_eq!(answer.status, if number < 30 { 202 } else { 429 });
        }
    }
    let channel = service
        .call(
            "POST",
            "/channels",
            json!({"kind": "email", "address": ANN}),
        )
        .await;
    let path = format!("/channels/{}", channel["id"].as_str().unwrap());
    for status in [200, 200, 429] {
        assert_eq!(
            service
                .attempt("PATCH", &path, json!({"enabled": true}))
                .await
                .status,
            status
        );
    }
    until("three mails have come", async || {
        (service.mails(ANN).len() == 3).then_some(())
    })
    .await;
}

#[tokio::test]
async fn cookies_are_secure_and_error_pages_have_the_navigation() {
    let service = Service::start("public_url = 'https://alerts.example.org'").await;
    let link = service.printed_by(&["user", "add", ANN]);
    let ann = Session::stranger(&service);
    let path = link.strip_prefix("https://alerts.example.org").unwrap();
    let form = ann.form(path, &[("password", PASSWORD)]);
    let answer = ann
        .send(form.header("origin", "https://alerts.example.org"))
        .await;
    let cookies = Vec::from_iter(answer.headers.get_all("set-cookie"));
    assert_eq!(cookies.len(), 2);
    for cookie in cookies {
        for attribute in ["; Secure", "; HttpOnly", "; SameSite=Lax"] {
            assert!(cookie.to_str().unwrap().contains(attribute), "{cookie:?}");
        }
    }
    for (request, status) in [
        (ann.request("GET", "/nowhere"), 404),
        (ann.request("GET", "/admin/users"), 403),
        (ann.request("GET", "/sign-out"), 405),
        (ann.form("/profile", &[]), 422),
        (
            ann.form("/sign-out", &[])
                .header("origin", "https://example.com"),
            403,
        ),
    ] {
        let answer = ann.send(request).await;
        assert!(
            answer.headers["content-type"]
                .as_bytes()
                .starts_with(b"text/html")
        );
        assert!(
            answer.headers["content-security-policy"]
                .as_bytes()
                .starts_with(b"default-src 'none'")
        );
        assert_response(answer, status, r#"href="/subscriptions""#);
    }
}

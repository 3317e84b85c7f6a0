use super::{ANN, Session, between, incident, page_with, start, subscribe_mail};
use crate::support::{Service, hosts, until};

#[tokio::test]
async fn a_mailed_link_acknowledges_only_when_confirmed() {
    let (service, _ann) = start("").await;
    subscribe_mail(&service).await;
    service.push(hosts([("a", 9)])).await;
    let link = service.mailed_link(ANN, "/links/acknowledge/").await;
    let page = service.mailed_link(ANN, "/incidents/").await;
    assert!(page.ends_with(&super::incident_page(&service, "a").await));
    let reader = Session::stranger(&service);
    assert!(
        reader
            .get(&link)
            .await
            .text
            .contains("Acknowledge this incident?")
    );
    assert_eq!(reader.post(&link[..link.len() - 4], &[]).await.status, 404);
    assert_eq!(incident(&service, "a").await["acknowledged"], false);

    assert!(
        reader
            .submit(&link, &[("comment", "mine")])
            .await
            .contains("This incident is acknowledged")
    );
    assert_eq!(incident(&service, "a").await["acknowledgement"]["by"], ANN);
    service.push(hosts([("a", 1)])).await;
    page_with(&reader, &link, "This incident is over").await;
}

#[tokio::test]
async fn one_click_unsubscribes_in_either_encoding() {
    let (service, ann) = start("").await;
    subscribe_mail(&service).await;
    service.push(hosts([("a", 9)])).await;
    let link = service.mailed_link(ANN, "/links/unsubscribe/").await;
    let reader = Session::stranger(&service);
    let state = async || service.list("/channels").await[0]["state"].clone();
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"List-Unsubscribe\"\r\n\r\nOne-Click\r\n--b--\r\n";
    for (content_type, body) in [
        (
            "application/x-www-form-urlencoded",
            "List-Unsubscribe=One-Click",
        ),
        ("multipart/form-data; boundary=b", multipart),
    ] {
        assert!(reader.get(&link).await.text.contains("Stop these reports?"));
        assert_eq!(reader.post(&link[..link.len() - 4], &[]).await.status, 404);
        assert_eq!(state().await, "active");
        let request = reader
            .request("POST", &link)
            .header("content-type", content_type);
        assert_eq!(reader.send(request.body(body)).await.status, 200);
        assert_eq!(state().await, "disabled");
        ann.submit(
            &format!("/channels/{}/enable", between(&link, "unsubscribe/", "/")),
            &[],
        )
        .await;
    }
}

#[tokio::test]
async fn a_further_address_is_confirmed_by_its_holder() {
    let (service, ann) = start("").await;
    let page = ann
        .submit(
            "/channels",
            &[("kind", "email"), ("address", "night@example.org")],
        )
        .await;
    assert!(page.contains("Unconfirmed"));
    let link = service
        .mailed_link("night@example.org", "/links/verify/")
        .await;
    let holder = Session::stranger(&service);
    assert!(
        holder
            .get(&link)
            .await
            .text
            .contains("Get reports at this address?")
    );
    assert_eq!(service.list("/channels").await[1]["state"], "unverified");
    assert!(
        holder
            .post(&link, &[])
            .await
            .text
            .contains("The address is confirmed")
    );
    assert_eq!(service.list("/channels").await[1]["state"], "active");
    assert_eq!(holder.get(&link).await.status, 404);
}

#[tokio::test]
async fn only_the_demo_has_an_inbox() {
    let (service, ann) = start("").await;
    assert_eq!(ann.get("/inbox").await.status, 404);
    assert_eq!(Session::stranger(&service).get("/inbox").await.status, 404);
}

/// The demo, and the link that it prints.
pub async fn demo() -> (Service, String) {
    let mut service = Service::new("");
    let address = service.url.replace("http://", "");
    service
        .launch_as(service.command(&["demo", "--listen", &address, "--data", "."]))
        .await;
    let link = until("the link is printed", async || {
        let log = service.log();
        log.split_whitespace()
            .find(|word| word.contains("/sign-in/"))
            .map(str::to_owned)
    });
    let link = link.await;
    (service, link)
}

#[tokio::test]
async fn the_inbox_shows_a_user_their_own_mail_in_a_sandbox() {
    let (service, link) = demo().await;
    let operator = Session::stranger(&service);
    operator.get(&link).await;
    let inbox = page_with(&operator, "/inbox", "<iframe").await;
    let path = between(&inbox, r#"<iframe src=""#, "\"");
    let mail = operator.get(path).await;
    assert!(mail.text.contains(r#"<base target="_top">"#));
    let policy = mail.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("sandbox") && !policy.contains("script"));

    let printed = service.printed_by(&["user", "add", "bob@example.org", "--config", "demo.toml"]);
    let bob = Session::stranger(&service);
    let secret = printed
        .split("/password/")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    bob.submit(
        &format!("/password/{secret}"),
        &[("password", crate::gui::browser::PASSWORD)],
    )
    .await;
    assert_eq!(bob.get(path).await.status, 404);
}

use serde_json::Value;

use super::{Session, between, id_text, start};
use crate::support::Receiver;

#[tokio::test]
async fn a_webhook_is_added_tested_changed_and_deleted() {
    let (service, ann) = start("").await;
    let receiver = Receiver::start().await;
    let added = ann
        .post(
            "/channels",
            &[("kind", "webhook"), ("address", &receiver.url)],
        )
        .await
        .text;
    let secret = between(&added, "<code>whsec_", "<");
    assert!(!ann.get("/channels").await.text.contains(secret));
    let id = service.list("/channels").await[1]["id"].clone();
    let action = |name| format!("/channels/{}/{name}", id_text(&id));

    assert!(
        ann.post(&action("test"), &[])
            .await
            .text
            .contains("The test was delivered")
    );
    assert_eq!(receiver.deliveries().len(), 1);
    receiver.answer_with(503);
    assert!(
        between(
            &ann.post(&action("test"), &[]).await.text,
            "The test failed",
            "</p>"
        )
        .contains("503")
    );

    let bob = Session::join(&service, "bob@example.org", false).await;
    for name in ["rename", "enable", "disable", "rotate", "delete", "test"] {
        assert_eq!(
            bob.post(&action(name), &[("name", "mine")]).await.status,
            404,
            "{name}"
        );
    }
    assert_ne!(
        between(
            &ann.post(&action("rotate"), &[]).await.text,
            "<code>whsec_",
            "<"
        ),
        secret
    );
    let page = ann
        .submit(&action("rename"), &[("name", "<i>Beeper</i>")])
        .await;
    assert!(page.contains("Beeper") && !page.contains("<i>"));
    assert!(
        ann.submit(&action("disable"), &[])
            .await
            .contains(">Enable<")
    );
    assert_eq!(ann.post(&action("test"), &[]).await.status, 422);
    assert!(
        !ann.submit(&action("enable"), &[])
            .await
            .contains(">Enable<")
    );
    assert!(!ann.submit(&action("delete"), &[]).await.contains("Beeper"));
}

#[tokio::test]
async fn each_kind_is_added_and_a_refusal_keeps_what_was_typed() {
    let (service, ann) = start("").await;
    let receiver = Receiver::start().await;
    let address = format!("{}private-room", receiver.url);
    for kind in ["slack", "discord", "teams", "ntfy"] {
        let page = ann
            .submit(
                "/channels",
                &[("kind", kind), ("address", &address), ("token", "")],
            )
            .await;
        assert!(
            page.contains("Added the channel") && !page.contains("private-room"),
            "{kind}"
        );
    }
    assert_eq!(service.list("/channels").await.len(), 5);
    let refused = ann
        .post(
            "/channels",
            &[
                ("kind", "email"),
                ("address", "nobody"),
                ("name", "Night shift"),
            ],
        )
        .await;
    assert_eq!(refused.status, 422);
    assert!(refused.text.contains(r#"value="nobody""#) && refused.text.contains("Night shift"));
}

#[tokio::test]
async fn test_sends_are_limited_across_page_and_api() {
    let (service, ann) = start("").await;
    let id = service.list("/channels").await[0]["id"].clone();
    let path = format!("/channels/{}/test", id.as_str().unwrap());
    for _ in 0..20 {
        assert_eq!(
            service.call("POST", &path, Value::Null).await["delivered"],
            true
        );
    }
    assert_eq!(
        ann.post(&format!("/channels/{}/test", id_text(&id)), &[])
            .await
            .status,
        429
    );
}

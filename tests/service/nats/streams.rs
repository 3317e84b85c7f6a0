//! Streams that are missing, replaced, trimmed or shared, and where reading begins.

use super::*;

fn loss(source: &Value) -> &str {
    source["subjects"][0]["loss"].as_str().unwrap_or_default()
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn the_source_fails_until_each_subject_has_its_stream() {
    let nats = server().await;
    let (service, receiver) = start_subscribed(&nats, "subjects = ['hosts.*', 'more.>']").await;
    wait_for_source(&service, |source| source["status"] == "failing").await;
    publish_load(&nats, "a", 9).await;
    receiver.expect(&["matched a"]).await;
    let source = wait_for_sequence(&service, 1).await;
    assert_eq!(source["status"], "failing");
    assert_eq!(source["error"], "more.>: no stream takes this subject");

    nats.add_stream("MORE", &["more.>"]).await;
    wait_for_source(&service, |source| source["status"] == "ok").await;
    nats.publish("more.b.c", hosts([("a", 1)])).await;
    receiver.expect(&["matched a", "restored a"]).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_recreated_stream_is_read_from_its_beginning() {
    let nats = server().await;
    let (mut service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    publish_load(&nats, "a", 9).await;
    wait_for_sequence(&service, 1).await;
    nats.call("STREAM.DELETE.HOSTS", Value::Null).await;
    wait_for_source(&service, |source| source["status"] == "failing").await;
    service.kill();
    nats.add_stream("HOSTS", &["hosts.*"]).await;
    publish_load(&nats, "a", 1).await;
    publish_load(&nats, "b", 9).await;
    service.launch().await;
    receiver
        .expect(&["matched a", "restored a", "matched b"])
        .await;
    assert!(loss(&wait_for_sequence(&service, 2).await).contains("replaced"));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_copy_of_the_stream_replays_nothing() {
    let nats = server().await;
    nats.add_stream_with("COPY", json!({"mirror": {"name": "HOSTS"}}))
        .await;
    let (mut service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    publish_load(&nats, "a", 9).await;
    publish_load(&nats, "a", 1).await;
    wait_for_sequence(&service, 2).await;
    service.kill();
    service.configure(&source(
        &nats.url(),
        &format!("{SUBJECTS}\nstream = 'COPY'"),
    ));
    service.launch().await;
    assert_notified(&nats, &receiver, 1, 1).await;
    assert_eq!(
        wait_for_sequence(&service, 3).await["subjects"][0]["stream"],
        "COPY"
    );
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn messages_dropped_before_reading_are_reported_as_lost() {
    // The stream has either only the source's subjects, or others too.
    for subjects in ["hosts.*", "hosts.>"] {
        let nats = Nats::start().await;
        nats.add_stream_with("HOSTS", json!({"subjects": [subjects], "max_msgs": 2}))
            .await;
        let (mut service, receiver) = start_subscribed(&nats, SUBJECTS).await;
        service.kill();
        for host in ["a", "b", "c", "d", "e"] {
            publish_load(&nats, host, 9).await;
        }
        service.launch().await;
        receiver.expect(&["matched d", "matched e"]).await;
        let source = wait_for_sequence(&service, 5).await;
        assert!(loss(&source).contains("at most 3 "), "{source}");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn messages_of_other_subjects_are_no_loss() {
    let nats = Nats::start().await;
    nats.add_stream("HOSTS", &["hosts.*", "other"]).await;
    let (service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    for level in [9, 1] {
        nats.publish("other", "no XML").await;
        publish_load(&nats, "a", level).await;
    }
    receiver.expect(&["matched a", "restored a"]).await;
    let last = nats.publish("other", "no XML").await;
    let source = wait_for_sequence(&service, last).await;
    assert_eq!((loss(&source), &source["set_aside"]), ("", &Value::Null));
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn start_says_where_the_first_reading_begins() {
    let nats = server().await;
    for host in ["a", "b", "c"] {
        publish_load(&nats, host, 9).await;
    }
    for (start, things) in [("all", 3), ("last", 1), ("new", 0)] {
        let (service, _) = start_subscribed(&nats, &format!("{SUBJECTS}\nstart = '{start}'")).await;
        let source = wait_for_sequence(&service, 3).await;
        assert_eq!((loss(&source), &source["things"]), ("", &json!(things)));
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn splitting_a_wildcard_replays_nothing() {
    let nats = server().await;
    let (mut service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    publish_load(&nats, "a", 9).await;
    publish_load(&nats, "a", 1).await;
    wait_for_sequence(&service, 2).await;
    service.kill();
    service.configure(&source(&nats.url(), "subjects = ['hosts.a', 'hosts.last']"));
    service.launch().await;
    wait_for_sequence(&service, publish_load(&nats, "a", 2).await).await;
    assert_notified(&nats, &receiver, 1, 1).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn widening_the_subjects_reads_the_backlog_and_replays_nothing() {
    for retention in ["limits", "workqueue"] {
        let nats = Nats::start().await;
        let stream = json!({"subjects": ["hosts.*"], "retention": retention});
        nats.add_stream_with("HOSTS", stream).await;
        let (mut service, receiver) =
            start_subscribed(&nats, "subjects = ['hosts.a', 'hosts.b']").await;
        for (host, level) in [("c", 9), ("b", 9), ("b", 1), ("c", 1), ("a", 9), ("a", 1)] {
            publish_load(&nats, host, level).await;
        }
        until("a and b are notified", async || {
            (receiver.summaries().len() == 4).then_some(())
        })
        .await;
        service.kill();
        let consumers = nats.call("CONSUMER.NAMES.HOSTS", Value::Null).await;
        if retention == "workqueue" {
            service.configure(&source(&nats.url(), SUBJECTS));
            service.launch().await;
            wait_for_source(&service, |source| {
                source.to_string().contains("nats consumer rm")
            })
            .await;
            service.kill();
        }
        for name in consumers["consumers"].as_array().unwrap() {
            let delete = format!("CONSUMER.DELETE.HOSTS.{}", name.as_str().unwrap());
            nats.call(&delete, Value::Null).await;
        }
        service.configure(&source(&nats.url(), SUBJECTS));
        service.launch().await;
        assert_notified(&nats, &receiver, 3, 1).await;
        assert_eq!(loss(&wait_for_sequence(&service, 7).await), "");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn an_added_subjects_old_message_does_not_replace_a_newer_state() {
    for widened in [SUBJECTS, "subjects = ['hosts.new', 'hosts.old']"] {
        let nats = server().await;
        let (mut service, receiver) = start_subscribed(&nats, "subjects = ['hosts.new']").await;
        nats.publish("hosts.new", hosts([("moved", 1)])).await;
        nats.publish("hosts.old", hosts([("moved", 9), ("stayed", 9)]))
            .await;
        // Times are compared to the millisecond.
        pause(5).await;
        wait_for_sequence(
            &service,
            nats.publish("hosts.new", hosts([("moved", 1)])).await,
        )
        .await;
        service.kill();
        service.configure(&source(&nats.url(), widened));
        service.launch().await;
        receiver.expect(&["matched stayed"]).await;
        let moved = service.get("/api/v1/events/Host/moved").await.text;
        assert!(moved.contains("load=\"1\""), "{moved}");
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn a_backlog_that_goes_with_a_deleted_consumer_is_reported() {
    let narrow = "subjects = ['hosts.a']";
    for (before, after) in [(narrow, SUBJECTS), (SUBJECTS, narrow), (narrow, narrow)] {
        for is_deleted in [true, false] {
            let nats = Nats::start().await;
            let stream = json!({"subjects": ["hosts.>"], "retention": "interest"});
            nats.add_stream_with("HOSTS", stream).await;
            let (mut service, receiver) = start_subscribed(&nats, before).await;
            wait_for_sequence(&service, publish_load(&nats, "a", 1).await).await;
            service.kill();
            publish_load(&nats, "a", 9).await;
            if is_deleted {
                let names = nats.call("CONSUMER.NAMES.HOSTS", Value::Null).await;
                let name = names["consumers"][0].as_str().unwrap();
                nats.call(&format!("CONSUMER.DELETE.HOSTS.{name}"), Value::Null)
                    .await;
            }
            service.configure(&source(&nats.url(), after));
            service.launch().await;
            if is_deleted {
                wait_for_source(&service, |source| loss(source).contains("at most 1 ")).await;
            } else {
                receiver.expect(&["matched a"]).await;
                assert_eq!(loss(&wait_for_sequence(&service, 2).await), "");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn widening_the_subjects_reports_messages_lost_meanwhile() {
    for (start, is_replaced, wanted) in [("all", false, "at most 4"), ("new", true, "replaced")] {
        let nats = Nats::start().await;
        let stream = json!({"subjects": ["hosts.*"], "max_msgs": 2});
        nats.add_stream_with("HOSTS", stream.clone()).await;
        let (mut service, receiver) = start_subscribed(&nats, "subjects = ['hosts.a']").await;
        wait_for_sequence(&service, publish_load(&nats, "a", 1).await).await;
        service.kill();
        if is_replaced {
            nats.call("STREAM.DELETE.HOSTS", Value::Null).await;
            nats.add_stream_with("HOSTS", stream).await;
        }
        for level in [1, 1, 1, 1, 9, 1] {
            publish_load(&nats, "a", level).await;
        }
        service.configure(&source(
            &nats.url(),
            &format!("{SUBJECTS}\nstart = '{start}'"),
        ));
        service.launch().await;
        receiver.expect(&["matched a", "restored a"]).await;
        wait_for_source(&service, |source| loss(source).contains(wanted)).await;
    }
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn merging_subjects_reports_a_loss_behind_the_furthest_checkpoint() {
    let nats = Nats::start().await;
    let stream = json!({"subjects": ["hosts.*"], "max_msgs": 2});
    nats.add_stream_with("HOSTS", stream).await;
    let (mut service, _) = start_subscribed(&nats, "subjects = ['hosts.b']").await;
    wait_for_sequence(&service, publish_load(&nats, "b", 1).await).await;
    service.kill();
    for host in ["b", "b", "a", "a"] {
        publish_load(&nats, host, 9).await;
    }
    for subjects in ["subjects = ['hosts.a']", SUBJECTS] {
        service.kill();
        service.configure(&source(&nats.url(), subjects));
        service.launch().await;
        wait_for_sequence(&service, 5).await;
    }
    wait_for_source(&service, |source| loss(source).contains("at most 2")).await;
}

#[tokio::test]
#[ignore = "needs nats-server"]
async fn an_edited_stream_is_the_same_after_a_restart() {
    let nats = server().await;
    let (service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    publish_load(&nats, "a", 9).await;
    wait_for_sequence(&service, 1).await;
    let edited = json!({"name": "HOSTS", "subjects": ["hosts.*"], "max_msgs": 100});
    nats.call("STREAM.UPDATE.HOSTS", edited).await;
    nats.kill();
    nats.launch().await;
    publish_load(&nats, "a", 1).await;
    assert_notified(&nats, &receiver, 1, 1).await;
    assert_eq!(loss(&wait_for_sequence(&service, 3).await), "");
}

/// The server accepts these messages, but the client library drops its connection when it receives
/// one.
#[tokio::test]
#[ignore = "needs nats-server"]
async fn odd_headers_and_subjects_block_nothing() {
    let read = async |retention: &str| {
        let nats = Nats::start().await;
        let stream = json!({"subjects": ["hosts.*"], "retention": retention});
        nats.add_stream_with("HOSTS", stream).await;
        let (service, receiver) = start_subscribed(&nats, SUBJECTS).await;
        publish_load(&nats, "a", 9).await;
        nats.publish_raw(b"hosts.a", b"Site Name: x", &hosts([("a", 1)]))
            .await;
        nats.publish_raw(b"hosts.m\xfc", b"Site: x", &hosts([("a", 9)]))
            .await;
        publish_load(&nats, "a", 1).await;
        assert_notified(&nats, &receiver, 1, 2).await;
        assert_eq!(loss(&wait_for_sequence(&service, 5).await), "");
        until("a work queue has let all go", async || {
            let info = nats.call("STREAM.INFO.HOSTS", Value::Null).await;
            (retention == "limits" || info["state"]["messages"] == 0).then_some(())
        })
        .await;
    };
    tokio::join!(read("limits"), read("workqueue"));
}

/// Another client takes deliveries, like a node that has lost its lease and does not know yet.
#[tokio::test]
#[ignore = "needs nats-server"]
async fn messages_delivered_to_another_client_are_still_read_in_order() {
    let nats = Nats::start().await;
    nats.add_stream_with(
        "HOSTS",
        json!({"subjects": ["hosts.*"], "retention": "workqueue"}),
    )
    .await;
    let (service, receiver) = start_subscribed(&nats, SUBJECTS).await;
    let consumers = nats.call("CONSUMER.NAMES.HOSTS", Value::Null).await;
    let name = consumers["consumers"][0].as_str().unwrap();
    let other_client = async_nats::connect(nats.url()).await.unwrap();
    let _inbox = other_client.subscribe("rival").await.unwrap();
    let pull = format!("$JS.API.CONSUMER.MSG.NEXT.HOSTS.{name}");
    other_client
        .publish_with_reply(pull, "rival", "30".into())
        .await
        .unwrap();
    for level in [9, 1].repeat(25) {
        publish_load(&nats, "a", level).await;
    }
    assert_notified(&nats, &receiver, 1, 25).await;
    assert_eq!(loss(&wait_for_sequence(&service, 51).await), "");
}

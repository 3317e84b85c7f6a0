//! The builder with its preview, the list of subscriptions, things, import and export.

mod browser;
mod intent;

use serde_json::{Value, json};

use super::browser::Session;
use crate::support::{HOSTS, Service, hosts};

const ANN: &str = "ann@example.org";

/// A service with some hosts and a signed-in user who is not an admin. API calls use that user's
/// token.
async fn with_hosts(count: u32) -> (Service, Session) {
    let mut service = Service::start(HOSTS).await;
    let loads = (0..count).map(|number| (format!("h{number}"), number % 10));
    service.push(hosts(loads)).await;
    let session = Session::join(&service, ANN, false).await;
    service.token = service.printed_by(&["token", "add", ANN]);
    (service, session)
}

async fn form_of<'a>(service: &Service, xpath: &'a str) -> Vec<(&'a str, String)> {
    let channel = service.list("/channels").await[0]["id"].clone();
    let channel = channel.as_str().unwrap();
    let fields = [
        ("xpath", xpath),
        ("type", "Host"),
        ("hold", "0s"),
        ("repeat", "4h"),
        ("channel", channel),
    ];
    fields.map(|(name, value)| (name, value.to_owned())).into()
}

fn borrowed<'a>(fields: &'a [(&'a str, String)]) -> Vec<(&'a str, &'a str)> {
    fields
        .iter()
        .map(|(name, value)| (*name, value.as_str()))
        .collect()
}

async fn import(session: &Session, file: impl Into<reqwest::Body>) -> (u16, String) {
    let answer = session
        .send(session.request("POST", "/subscriptions/import").body(file))
        .await;
    (answer.status, answer.text)
}

#[tokio::test]
async fn a_preview_continues_until_the_count_is_exact() {
    let (service, _) = with_hosts(3000).await;
    // The expression is slow, so that the preview takes several requests.
    let slow = format!(
        "//Host[@load > 5]{}",
        "[count(//*[//*[//@*]]) > 0]".repeat(2)
    );
    let mut request = json!({"type": "Host", "xpath": slow});
    let last = loop {
        let preview = service.call("POST", "/preview", request.clone()).await;
        assert_eq!(preview["things"], 3000);
        match &preview["next"] {
            Value::Null => break preview,
            next => request["after"] = next.clone(),
        }
    };
    assert_eq!(
        (&last["covered"], &last["matching"]),
        (&json!(3000), &json!(1200))
    );
    assert_eq!(last["examples"].as_array().unwrap().len(), 8);
}

#[tokio::test]
async fn the_api_lists_types_fields_and_things_and_explains_no_match() {
    let (service, _) = with_hosts(25).await;
    assert_eq!(
        service.list("/types").await,
        [json!({"name": "Host", "things": 25, "mode": "state", "sources": ["hosts"]})]
    );
    let host = service.call("GET", "/types/Host", Value::Null).await;
    let fields = host["fields"].as_array().unwrap();
    let load = fields
        .iter()
        .find(|f| f["path"] == "/Event/Host/@load")
        .unwrap();
    assert_eq!(
        [&load["kind"], &load["max"], &load["things"]],
        [&json!("number"), &json!(9.0), &json!(25)]
    );

    let first = service
        .call("GET", "/things?q=H2&limit=4", Value::Null)
        .await;
    let rest = service
        .list(&format!(
            "/things?q=H2&after={}",
            first["next"].as_str().unwrap()
        ))
        .await;
    let keys: Vec<_> = first["items"]
        .as_array()
        .unwrap()
        .iter()
        .chain(&rest)
        .map(|t| &t["key"])
        .collect();
    assert_eq!(keys, ["h2", "h20", "h21", "h22", "h23", "h24"]);

    let preview = service
        .call("POST", "/preview", json!({"xpath": "//Host[@laod > 5]"}))
        .await;
    assert_eq!(
        preview["lacking"],
        json!([{"field": "Host › laod", "things": 25}])
    );
    assert!(
        preview["hints"][0]
            .as_str()
            .unwrap()
            .ends_with("Did you mean @load?")
    );
    for bad in [
        json!({"xpath": "//Host["}),
        json!({"xpath": "1", "after": "x"}),
    ] {
        assert_eq!(service.attempt("POST", "/preview", bad).await.status, 422);
    }
}

#[tokio::test]
async fn the_health_of_sources_is_hidden_from_users() {
    let (service, user) = with_hosts(1).await;
    let admin = Session::join(&service, "root@example.org", true).await;
    let thing = "/things/show?type=Source&key=hosts";
    assert_eq!(
        (admin.get(thing).await.status, user.get(thing).await.status),
        (200, 404)
    );
    for (session, sees) in [(&admin, true), (&user, false)] {
        for path in ["/things", "/things/rows?type=Source"] {
            assert_eq!(
                session.get(path).await.text.contains("key=hosts"),
                sees,
                "{path}"
            );
        }
        let builder = session.get("/subscriptions/new?type=Source").await.text;
        assert_eq!(builder.contains("/Event/Source/@Status"), sees);
        let preview = session
            .post("/subscriptions/preview", &[("xpath", "//Source")])
            .await
            .text;
        assert_eq!(preview.contains("key=hosts"), sees);
    }
    assert_eq!(service.get("/api/v1/types/Source").await.status, 404);
    assert_eq!(
        service
            .call("POST", "/preview", json!({"xpath": "//Source"}))
            .await["matching"],
        0
    );
}

#[tokio::test]
async fn a_preview_under_the_wrong_type_names_the_right_one() {
    let disks = HOSTS.replace("Host", "Disk").replace("hosts", "disks");
    let service = Service::start(&format!("{HOSTS}{disks}")).await;
    service.push(hosts([("a", 1)])).await;
    let disk = "<disks><Disk name='sda' free='3'/></disks>";
    service
        .call("POST", "/sources/disks/events", disk.into())
        .await;
    let request = json!({"type": "Host", "xpath": "//Disk[@free < 5]"});
    assert_eq!(
        service.call("POST", "/preview", request).await["hints"],
        json!(["These names are those of Disk, not of Host. Pick that type."])
    );
}

#[tokio::test]
async fn a_likely_mistake_is_saved_only_after_confirmation() {
    let (service, session) = with_hosts(5).await;
    let mut mistake = form_of(&service, "//Host[@laod > 5]").await;
    let answer = session
        .post("/subscriptions/new", &borrowed(&mistake))
        .await;
    assert!(answer.status == 422 && answer.text.contains("Did you mean @load?"));
    assert_eq!(service.list("/subscriptions").await.len(), 0);
    mistake.push(("do", "confirm".into()));
    let list = session
        .submit("/subscriptions/new", &borrowed(&mistake))
        .await;
    assert!(list.contains("It may never match"));

    let quiet = form_of(&service, "//Host[@load>50]").await;
    session
        .submit("/subscriptions/new", &borrowed(&quiet))
        .await;
    let saved = &service.list("/subscriptions").await[1];
    assert_eq!(
        [&saved["name"], &saved["xpath"]],
        ["Host › load is above 50", "//Host[@load>50]"]
    );
}

#[tokio::test]
async fn an_edit_asks_about_a_name_that_keeps_the_old_threshold() {
    let (service, session) = with_hosts(5).await;
    let saved = json!({"name": "Load over 3", "type": "Host", "xpath": "//Host[@load > 3]"});
    let saved = service.call("POST", "/subscriptions", saved).await;
    let page = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    for (name, status) in [("Load over 3", 422), ("Load over 2", 303)] {
        let mut form = form_of(&service, "//Host[@load > 2]").await;
        form.push(("name", name.into()));
        let answer = session.post(&page, &borrowed(&form)).await;
        assert_eq!(answer.status, status, "{name}");
        assert_eq!(answer.text.contains("The name says 3"), status == 422);
    }
}

#[tokio::test]
async fn only_the_owner_edits_pauses_duplicates_and_deletes() {
    let (service, owner) = with_hosts(5).await;
    let other = Session::join(&service, "bob@example.org", true).await;
    let saved = service
        .call(
            "POST",
            "/subscriptions",
            json!({"name": "<b>busy", "xpath": "//Host"}),
        )
        .await;
    let page = format!("/subscriptions/{}", saved["id"].as_str().unwrap());
    let edit = form_of(&service, "//Host[@load > 1]").await;
    for action in ["", "/pause", "/resume", "/delete"] {
        assert_eq!(
            other
                .post(&format!("{page}{action}"), &borrowed(&edit))
                .await
                .status,
            404
        );
    }
    for path in [
        &page,
        &format!("{page}/duplicate"),
        "/subscriptions",
        "/subscriptions/export",
    ] {
        assert!(!other.get(path).await.text.contains("busy"), "{path}");
        assert!(owner.get(path).await.text.contains("busy"), "{path}");
    }
    assert!(!owner.get("/subscriptions").await.text.contains("<b>busy"));

    assert!(
        owner
            .post(&format!("{page}/pause"), &[])
            .await
            .text
            .contains("Resume")
    );
    owner.submit(&page, &borrowed(&edit)).await;
    let edited = service.call("GET", &page, Value::Null).await;
    assert_eq!(
        [&edited["xpath"], &edited["paused"]],
        [&json!("//Host[@load > 1]"), &json!(true)]
    );
    owner.post(&format!("{page}/resume"), &[]).await;
    assert_eq!(
        service.call("GET", &page, Value::Null).await["paused"],
        false
    );
    assert!(
        owner
            .submit(&format!("{page}/delete"), &[])
            .await
            .contains("No subscriptions yet")
    );
}

#[tokio::test]
async fn the_list_is_paged_and_searched() {
    let (service, session) = with_hosts(1).await;
    let many = (0..120).map(|n| json!({"name": format!("Rule {n}{}", if n == 7 { "%" } else { "." }), "xpath": "//Host"}));
    service.call("POST", "/subscriptions", many.collect()).await;
    let (mut path, mut sizes) = ("/subscriptions".to_owned(), Vec::new());
    loop {
        let page = session.get(&path).await.text;
        sizes.push(page.matches(r#"class="title""#).count());
        let Some((_, rest)) = page.split_once(r#"class="more" hx-get=""#) else {
            break;
        };
        path = rest.split('"').next().unwrap().replace("&amp;", "&");
    }
    assert_eq!(sizes, [50, 50, 20]);
    for (text, expected) in [("rule+11", 11), ("%25", 1), ("_", 0)] {
        let page = session.get(&format!("/subscriptions?q={text}")).await.text;
        assert_eq!(page.matches(r#"class="title""#).count(), expected, "{text}");
    }
}

#[tokio::test]
async fn a_search_finds_the_words_that_the_list_shows() {
    let (service, session) = with_hosts(1).await;
    let channel = json!({"kind": "webhook", "name": "Night pager", "url": "http://127.0.0.1:9/"});
    let channel = service.call("POST", "/channels", channel).await;
    let mut all = vec![
        json!({"name": "Ärger", "xpath": "//Host[@load > 5]", "channels": [channel["id"]]}),
        json!({"name": "Idle", "xpath": "//Host[@load < 1]", "paused": true}),
    ];
    all.extend((0..600).map(|_| json!({"name": "Newer", "xpath": "/none"})));
    service.call("POST", "/subscriptions", json!(all)).await;
    for (search, expected) in [
        ("is+above", "Ärger"),
        ("%C3%A4rger", "Ärger"),
        ("night+PAGER", "Ärger"),
        ("paused+below", "Idle"),
    ] {
        let (mut path, mut found) = (Some(format!("/subscriptions?q={search}")), Vec::new());
        while let Some(next) = path {
            let page = session.get(&next).await.text;
            let titles = page.split(r#"class="title""#).skip(1);
            found.extend(titles.map(|rest| rest.split(['>', '<']).nth(1).unwrap().to_owned()));
            let more = page.split_once(r#"class="more" hx-get=""#);
            path = more.map(|(_, rest)| rest.split('"').next().unwrap().replace("&amp;", "&"));
        }
        assert_eq!(found, [expected], "{search}");
    }
}

#[tokio::test]
async fn an_export_is_imported_by_another_user_with_their_own_channel() {
    let (mut service, ann) = with_hosts(1).await;
    assert_eq!(ann.get("/subscriptions/export").await.json(), json!([]));
    let two = json!([
        {"name": "é \"one\"", "xpath": "//g:Host", "namespaces": {"g": "urn:g"}, "strict": true, "hold": "90s"},
        {"name": "two", "xpath": "//Host", "type": "Host", "repeat": "never", "paused": true},
    ]);
    service.call("POST", "/subscriptions", two).await;
    let export = ann.get("/subscriptions/export").await;

    let bob = Session::join(&service, "bob@example.org", false).await;
    service.token = service.printed_by(&["token", "add", "bob@example.org"]);
    let as_windows_saves_it = format!("\u{feff}{}", export.text.replace('\n', "\r\n"));
    assert_eq!(import(&bob, as_windows_saves_it).await.0, 303);
    assert!(
        bob.get("/subscriptions")
            .await
            .text
            .contains("Imported 2 subscriptions. 2 named a channel")
    );
    let mut expected = export.json();
    for subscription in expected.as_array_mut().unwrap() {
        subscription["channels"] = json!([service.list("/channels").await[0]["id"]]);
    }
    assert_eq!(bob.get("/subscriptions/export").await.json(), expected);
}

#[tokio::test]
async fn importing_again_doubles_nothing_and_skips_what_is_for_admins() {
    let (mut service, _) = with_hosts(1).await;
    let boss = Session::join(&service, "boss@example.org", true).await;
    service.token = service.printed_by(&["token", "add", "boss@example.org"]);
    for xpath in ["/a", "/b"] {
        service
            .subscribe(json!({"name": "twin", "xpath": xpath}))
            .await;
    }
    let bob = Session::join(&service, "bob@example.org", false).await;
    for path in ["/subscriptions/export", "/subscriptions/rules.toml"] {
        let export = boss.get(path).await.text;
        for (session, count) in [(&boss, 3), (&bob, 2)] {
            assert_eq!(import(session, export.clone()).await.0, 303, "{path}");
            let page = session.get("/subscriptions").await.text;
            assert_eq!(page.matches(r#"class="title""#).count(), count, "{path}");
            assert_eq!(
                page.contains("“Sources in trouble” was skipped"),
                count == 2,
                "{page}"
            );
            assert!(!page.contains("Managed by"));
        }
    }
}

#[tokio::test]
async fn pages_mark_what_a_file_manages_and_list_a_subscriptions_changes() {
    let (service, ann) = with_hosts(1).await;
    let text = "channel = [{name = 'c', kind = 'webhook', url = 'http://127.0.0.1:9/'}]
        subscription = [{name = 's', xpath = '/none', channels = ['c']}]
        mute = [{name = 'm', xpath = '/none', every = 'sat 02:00-03:00'}]";
    (service.call("POST", "/apply", json!({"file": "ops.toml", "text": text}))).await;
    let page = format!(
        "/subscriptions/{}",
        service.list("/subscriptions").await[0]["id"]
            .as_str()
            .unwrap()
    );
    for path in ["/subscriptions", "/channels", "/mutes", &page] {
        let text = ann.get(path).await.text;
        assert_eq!(text.matches("anaged by ops.toml").count(), 1, "{path}");
    }
    service.call("PATCH", &page, json!({"channels": []})).await;
    let changes = ann.get(&format!("{page}/changes")).await.text;
    assert!(
        changes.contains("<del>c</del> → <ins>none</ins>"),
        "{changes}"
    );
}

#[tokio::test]
async fn the_changes_name_a_subscriptions_cause() {
    let (service, ann) = with_hosts(1).await;
    let cause = json!({"name": "Site down", "xpath": "/none"});
    let cause = service.call("POST", "/subscriptions", cause).await;
    let effect =
        json!({"name": "Down", "xpath": "/none", "inhibited_by": [{"subscription": cause["id"]}]});
    service.call("POST", "/subscriptions", effect).await;
    let changes = ann.get("/changes").await.text;
    assert!(changes.contains("(Subscription: Site down)"), "{changes}");
}

#[tokio::test]
async fn an_import_says_that_it_dropped_an_escalation() {
    let (_service, ann) = with_hosts(1).await;
    let file =
        json!({"name": "a", "xpath": "/a", "escalate": {"after": "1h", "channels": ["other-7"]}});
    assert_eq!(import(&ann, file.to_string()).await.0, 303);
    assert!(
        ann.get("/subscriptions")
            .await
            .text
            .contains("1 escalated to a channel that is not yours")
    );
}

#[tokio::test]
async fn a_bad_file_imports_nothing_and_names_the_place() {
    let (service, session) = with_hosts(1).await;
    for (file, cause) in [
        (
            r#"[{"name": "a", "xpath": "/a"}, {"name": "b", "xpath": "/b["}]"#,
            "subscription 2: xpath",
        ),
        (
            r#"[{"name": "a", "xpath": "/a", "hodl": "1m"}]"#,
            "[0].hodl",
        ),
        (r#"{"items": [{"name": "a"}]}"#, "missing field `xpath`"),
        ("[\n{\"name\": \"a\",}]", "line 2"),
        ("name,xpath", "no JSON"),
        (r#"{"name": "a\u0000", "xpath": "/a"}"#, "name: has a NUL"),
        ("[]", "no subscriptions"),
    ] {
        let (status, text) = import(&session, file).await;
        assert!(
            (400..500).contains(&status) && text.contains(cause),
            "{file}: {text}"
        );
    }
    assert_eq!(service.list("/subscriptions").await.len(), 0);
}

#[tokio::test]
async fn a_malformed_form_is_refused() {
    let (_service, session) = with_hosts(1).await;
    for fields in [
        &[("end", "")][..],
        &[("group", ""), ("test", "is")],
        &[("group", ""); 100],
    ] {
        assert_eq!(
            session
                .post("/subscriptions/conditions", fields)
                .await
                .status,
            422
        );
    }
    for action in ["remove -9-9", "add -0-0", "nest x", "pick é//@"] {
        let fields = [("xpath", "//Host"), ("do", action)];
        assert_eq!(
            session
                .post("/subscriptions/conditions", &fields)
                .await
                .status,
            200
        );
    }
}

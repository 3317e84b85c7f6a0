use crate::model::{Mode, Time};
use crate::sources::testing::{TestEnv, fixture, keys, times, xml};
use crate::sources::{Error, View};

fn split(preset: &str, view: &[u8]) -> Result<View, Error> {
    TestEnv::new()
        .source(&format!("kind = 'push'\npreset = '{preset}'"))
        .split(view, Time(i64::MAX))
}

fn check(preset: &str, file: &str, expected: &[(&str, &str)]) -> View {
    let view = split(preset, &fixture(file)).unwrap();
    let times = times(&view);
    let found: Vec<_> = keys(&view)
        .into_iter()
        .zip(times.iter().map(String::as_str))
        .collect();
    assert_eq!(found, expected);
    assert_eq!((&view.refused, &view.warnings), (&vec![], &vec![]));
    view
}

#[test]
fn atom_entries_are_keyed_by_their_own_id() {
    let expected = [
        ("tag:status.example.org,2026:41", "2026-01-05T09:30:00Z"),
        ("test/42", "2026-01-04T08:00:00Z"),
        ("test/https://status.example.org/43", "none"),
    ];
    check("atom", "atom.xml", &expected);
}

#[test]
fn rss_items_differ_even_with_one_link_and_no_guid() {
    let expected = [
        ("https://releases.example.org/2.1", "2026-01-05T09:00:00Z"),
        ("test/17", "2026-01-04T10:00:00Z"),
        (
            "test/https://releases.example.org/ 1.9 is out",
            "2026-01-03T10:00:00Z",
        ),
        ("test/https://releases.example.org/ 1.8 is out", "none"),
        ("test/The mirror has moved.", "none"),
    ];
    check("rss", "rss.xml", &expected);
    let outside =
        b"<rss><channel><item><guid>1</guid></item></channel><item><guid>2</guid></item></rss>";
    assert_eq!(keys(&split("rss", outside).unwrap()), ["test/1", "test/2"]);
    let rdf = br#"<r:RDF xmlns:r="urn:rdf" xmlns="urn:rss"><channel/><item r:about="urn:1"/><item/></r:RDF>"#;
    let view = split("rss", rdf).unwrap();
    assert_eq!((keys(&view), view.refused.len()), (vec!["urn:1"], 1));
}

#[test]
fn a_cap_alert_is_keyed_as_references_names_it() {
    let expected = [(
        "floods@example.org,2026-17,2026-01-05T11:00:00+01:00",
        "2026-01-05T10:00:00Z",
    )];
    let view = check("cap", "cap.xml", &expected);
    let in_feed = format!(
        "<feed><entry><content>{}</content></entry></feed>",
        xml(&view)[0]
    );
    assert_eq!(split("cap", in_feed.as_bytes()).unwrap(), view);
}

#[test]
fn only_actual_cap_messages_become_events() {
    let actual = String::from_utf8(fixture("cap.xml")).unwrap();
    for (old, new) in [
        ("Actual", "Test"),
        ("Actual", "Exercise"),
        (">Alert<", ">Ack<"),
    ] {
        assert_eq!(
            split("cap", actual.replace(old, new).as_bytes()).unwrap(),
            View::default()
        );
    }
    let source = TestEnv::new().source("kind = 'push'\npreset = 'cap'\nsplit = '//alert'");
    let drill = source.split(actual.replace("Actual", "Test").as_bytes(), Time(0));
    assert_eq!(drill.unwrap().events.len(), 1);
}

#[test]
fn the_json_presets_find_their_payloads() {
    let summary = r#"{"page": {"name": "Mail"}, "status": {}, "components": [{"id": "c1"}], "incidents": []}"#;
    let feed =
        r#"{"version": "https://jsonfeed.org/version/1.1", "items": [{"id": 7}, {"id": "urn:8"}]}"#;
    for (preset, json, expected) in [
        ("json-feed", feed, &["test/7", "urn:8"][..]),
        ("statuspage", summary, &["c1"]),
        ("statuspage-incidents", summary, &[]),
        (
            "statuspage-incidents",
            r#"{"page": {}, "incidents": [{"id": "i1"}]}"#,
            &["i1"],
        ),
        (
            "alertmanager",
            r#"{"receiver": "r", "alerts": [{"fingerprint": "f1"}]}"#,
            &["f1"],
        ),
    ] {
        assert_eq!(keys(&split(preset, json.as_bytes()).unwrap()), expected);
        split(preset, br#"{"error": "Try later"}"#).unwrap_err();
    }
}

#[test]
fn a_grid_that_gmetad_only_sums_is_a_warning() {
    let view = split("ganglia", b"<GANGLIA_XML><GRID NAME='all'><GRID NAME='south'><HOSTS UP='9'/></GRID></GRID></GANGLIA_XML>");
    assert!(view.unwrap().warnings[0].starts_with("gmetad gives only sums for south"));
}

#[test]
fn ganglia_hosts_are_keyed_with_their_cluster() {
    let expected = [
        ("batch/node1", "2026-01-05T10:00:00Z"),
        ("batch/node2", "2026-01-05T09:00:00Z"),
        ("storage/node1", "2026-01-05T10:00:00Z"),
    ];
    let view = check("ganglia", "ganglia.xml", &expected);
    assert!(
        xml(&view)[2]
            .starts_with(r#"<Event Type="Host" Key="storage/node1" Cluster="storage"><HOST "#)
    );
}

#[test]
fn a_gocdb_downtime_is_a_thing_for_each_service() {
    let expected = [
        ("901G0/ce.example.org/ARC-CE", "2026-01-05T10:00:00Z"),
        ("901G0/ce.example.org/Site-BDII", "2026-01-05T10:00:00Z"),
        ("902G0/ce.example.org/ARC-CE", "2026-01-05T11:00:00Z"),
    ];
    check("gocdb-downtimes", "gocdb-downtimes.xml", &expected);
}

#[test]
fn an_osg_downtime_has_its_period_and_its_latest_known_time() {
    let expected = [
        ("7001/Example_SE", "2026-01-02T15:30:00Z"),
        ("7002/Example_CE", "2026-01-04T09:05:00Z"),
        ("7003/Example_CE", "none"),
    ];
    let view = check("osg-downtimes", "osg-downtimes.xml", &expected);
    assert!(xml(&view)[1].contains(r#" Period="Current">"#));
}

#[test]
fn an_empty_document_is_a_good_view_but_one_of_another_format_is_not() {
    for (preset, empty) in [
        ("atom", "<feed><title/></feed>"),
        ("rss", "<rss><channel><title/></channel></rss>"),
        ("cap", "<feed/>"),
        ("ganglia", "<GANGLIA_XML><CLUSTER/></GANGLIA_XML>"),
        ("gocdb-downtimes", "<results/>"),
        ("osg-downtimes", "<Downtimes><PastDowntimes/></Downtimes>"),
    ] {
        assert_eq!(split(preset, empty.as_bytes()).unwrap(), View::default());
        let error = split(preset, b"<error>Try later</error>")
            .unwrap_err()
            .to_string();
        assert_eq!(
            error,
            "the document, <error>, is not of the preset's format"
        );
    }
    // A pushed feed that only links to alerts must fail, or it would never notify.
    split("cap", &fixture("atom.xml")).unwrap_err();
    split("gocdb-downtimes", b"<results><SERVICE_ENDPOINT/></results>").unwrap_err();
}

#[test]
fn a_sources_own_keys_win_over_its_presets() {
    let env = TestEnv::new();
    let source = env.source("kind = 'file'\nurl = 'a'\npreset = 'atom'");
    assert_eq!(
        (source.event_type(), source.mode(), source.allow_empty()),
        ("Entry", Mode::Stream, true)
    );
    let source = env.source("kind = 'file'\nurl = 'a'\npreset = 'atom'\ntype = 'Outage'\nmode = 'state'\nallow_empty = false\nkey = 'atom:title'");
    assert_eq!(
        (source.event_type(), source.mode(), source.allow_empty()),
        ("Outage", Mode::State, false)
    );
    assert_eq!(
        keys(&source.split(&fixture("atom.xml"), Time(0)).unwrap())[0],
        "Tape library offline"
    );
}

use super::*;
use crate::model::{Limits, Namespaces, Size};
use crate::sources::testing::{TestEnv, fixture, keys, times, xml};
use crate::sources::view::Refusal;
use crate::xml::Document;
use crate::xpath::Environment;

/// 2026-01-05T10:00:00Z
const NOW: Time = Time(1_767_607_200_000);

fn pushed_to(env: &TestEnv, keys: &str, view: &str) -> Result<View, Error> {
    env.source(&format!("kind = 'push'\nsplit = '/r/h'\n{keys}"))
        .split(view.as_bytes(), NOW)
}

fn pushed(keys: &str, view: &str) -> View {
    pushed_to(&TestEnv::new(), keys, view).unwrap()
}

#[test]
fn gridices_site_view_is_split_into_site_events() {
    let mut env = TestEnv::new();
    env.namespaces
        .insert("GridICE".into(), "urn:gridice".into());
    let source = env.source(
        "kind = 'push'\ntype = 'Site'\nsplit = '//GridICE:SiteInfo/GridICE:SiteData'
         key = '@Name'\nrename = 'Site'\nnamespace = 'urn:gridice'",
    );
    let view = source.split(&fixture("gridice-sites.xml"), NOW).unwrap();
    assert_eq!(keys(&view), ["ba.infn.it", "bo.infn.it", "na.infn.it"]);
    assert_eq!(
        xml(&view)[2],
        concat!(
            r#"<Event Type="Site" Key="na.infn.it" xmlns="urn:gridice">"#,
            r#"<GridICE:Site xmlns:GridICE="urn:gridice" xmlns="" Name="na.infn.it">"#,
            "<GridICE:StorageLoad>0.87</GridICE:StorageLoad></GridICE:Site></Event>"
        )
    );
    let dialect = Dialect {
        namespaces: &env.namespaces,
        strict: true,
        limits: &env.limits,
    };
    let s2 = "//GridICE:Event/GridICE:Site[contains(@Name, 'na.infn.it')]
              and //GridICE:Event/GridICE:Site[GridICE:StorageLoad > 0.8]";
    let s2 = Expression::new("S2", s2, &dialect).unwrap();
    let environment = Environment {
        now: NOW,
        steps: 1000,
    };
    let matches = |event: &&str| {
        s2.string(Document::parse(event).unwrap().root(), environment)
            .unwrap()
    };
    assert_eq!(
        xml(&view).iter().map(matches).collect::<Vec<_>>(),
        ["false", "false", "true"]
    );
}

#[test]
fn payloads_with_one_key_share_an_envelope_and_one_without_is_refused() {
    let view = pushed(
        "key = '@n'",
        "<r><h n=' b '/><h n='a'/><h n=' '/><h n='b'>2</h></r>",
    );
    assert_eq!(keys(&view), ["b", "a"]);
    assert_eq!(
        xml(&view)[0],
        r#"<Event Type="T" Key="b"><h n=" b "/><h n="b">2</h></Event>"#
    );
    let reason = "record 3, <h>, has an empty key (@n); it has @n".to_owned();
    assert_eq!(view.refused, [Refusal { key: None, reason }]);
}

#[test]
fn keys_times_and_fields_reach_the_payloads_ancestors() {
    let view = pushed(
        "key = 'concat(../@c, @n)'\ntime = '../@t'\nfields = { Cluster = '../@c', Rack = '@rack', Of = 'count(../h)' }",
        "<r c='&lt;' t='60'><h n='a'/></r>",
    );
    assert_eq!(
        xml(&view),
        [r#"<Event Type="T" Key="&lt;a" Cluster="&lt;" Of="1"><h n="a"/></Event>"#]
    );
    assert_eq!(times(&view), ["1970-01-01T00:01:00Z"]);
}

#[test]
fn a_future_or_unreadable_time_counts_as_now() {
    let view = pushed(
        "key = '@n'\ntime = '@t'",
        "<r><h n='a' t='Sun, 04 Jan 2026 11:00:00 +0100'/><h n='a' t='2026-01-03T10:00:00Z'/>
            <h n='b' t='2030-01-01T00:00:00Z'/><h n='c' t='noon'/><h n='d'/></r>",
    );
    let now = &NOW.to_string();
    assert_eq!(times(&view), ["2026-01-04T10:00:00Z", now, now, now]);
    let assumed = view.events.iter().map(|event| event.time_is_assumed);
    assert!(assumed.eq([false, true, true, true]));
    assert_eq!(
        view.warnings,
        [
            r#"time: unreadable in 2 of 5 records, and taken as now; the first is "noon"; check time_format"#
        ]
    );

    let view = pushed(
        "key = '1'\ntime = '.'\ntime_format = '%d.%m.%Y'",
        "<r><h> 02.01.2026 </h></r>",
    );
    assert_eq!(times(&view), ["2026-01-02T00:00:00Z"]);
}

#[test]
fn a_number_that_may_be_a_year_or_a_spreadsheets_day_gives_a_warning() {
    let records = "<r><h>2025</h><h>46023</h><h>20251231</h><h>/Date(1234567890000)/</h></r>";
    let view = pushed("key = '.'\ntime = '.'", records);
    assert_eq!(
        times(&view),
        [
            "1970-01-01T00:33:45Z",
            "1970-01-01T12:47:03Z",
            "2025-12-31T00:00:00Z",
            "2009-02-13T23:31:30Z"
        ]
    );
    assert_eq!(
        view.warnings,
        [r#"time: "2025" is read as Unix time, but may be a year or a date; check time_format"#]
    );
    for (keys, record, time) in [
        (
            "time = '.'\ntime_format = '%Y'",
            "2025",
            "2025-01-01T00:00:00Z",
        ),
        (
            "time = '(. - 25569) * 86400'",
            "46023.5",
            "2026-01-01T12:00:00Z",
        ),
    ] {
        let view = pushed(
            &format!("key = '.'\n{keys}"),
            &format!("<r><h>{record}</h></r>"),
        );
        assert_eq!(times(&view), [time]);
    }
}

#[test]
fn a_stream_event_without_a_key_is_keyed_by_its_canonical_content() {
    let first = pushed("mode = 'stream'", "<r><h a='1'>&#65;\n</h><h a='2'/></r>");
    let second = pushed(
        "mode = 'stream'",
        "<r><h a=\"2\"></h>\r\n<h  a=\"1\"><![CDATA[A]]>\r\n</h></r>",
    );
    assert_eq!(
        first.events,
        [second.events[1].clone(), second.events[0].clone()]
    );
    // Keys are stored: if this hash changed, every stream event would be reported again.
    assert_eq!(keys(&first)[1], "3a351ffe2f73c318971d43745ba36c75");
}

#[test]
fn key_and_type_default_to_the_payloads_position_and_name() {
    let dialect = Dialect {
        namespaces: &Namespaces::new(),
        strict: false,
        limits: &Limits::default(),
    };
    let document = &b"<r xmlns:p='u'><a/><p:b/><a/></r>"[..];
    let things = |key: Option<&str>| {
        let rules = SplitRules {
            split: "/r/*".into(),
            key: key.map(Into::into),
            ..SplitRules::default()
        };
        let events = Splitter::new(rules, &dialect)
            .unwrap()
            .split(document.into(), NOW, CancellationToken::new())
            .unwrap()
            .events;
        events
            .into_iter()
            .map(|item| item.event.event_type + &item.event.key)
            .collect::<Vec<_>>()
    };
    assert_eq!(things(None), ["a1", "b2", "a3"]);
    assert_eq!(things(Some("'k'")), ["ak", "bk"]);
}

#[test]
fn an_event_past_a_limit_is_refused_and_the_others_are_kept() {
    let mut env = TestEnv::new();
    let fits = r#"<Event Type="T" Key="b"><h n="b"/></Event>"#;
    env.limits.event_size = Size(fits.len());
    let view = pushed_to(
        &env,
        "key = '@n'",
        "<r><h n='a'/><h n='b'/><h n='a'/><h n='a'/></r>",
    )
    .unwrap();
    assert_eq!(xml(&view), [fits]);
    let reason = "the event is larger than 42 B (limits.event_size)".to_owned();
    assert_eq!(
        view.refused,
        [Refusal {
            key: Some("a".into()),
            reason
        }]
    );

    let mut env = TestEnv::new();
    env.limits.xml_depth = 3;
    let source = env.source("kind = 'push'\nkey = '1'");
    assert_eq!(source.split(b"<a><b/></a>", NOW).unwrap().events.len(), 1);
    let refused = source.split(b"<a><b><c/></b></a>", NOW).unwrap().refused;
    assert!(refused[0].reason.contains("limits.xml_depth"));
}

#[test]
fn a_small_view_cannot_grow_into_huge_events() {
    let view = format!(
        "<r xmlns:p='{}'>{}</r>",
        "u".repeat(500),
        "<h/>".repeat(100)
    );
    let error = pushed_to(&TestEnv::with_view_size(1000), "mode = 'stream'", &view).unwrap_err();
    assert!(error.is_too_large(), "{error}");
}

#[test]
fn the_step_budget_limits_each_key_but_grows_with_the_view_for_split() {
    let mut env = TestEnv::new();
    env.limits.steps = 50;
    let view = format!("<r>{}</r>", "<h n='a'/>".repeat(500));
    assert_eq!(keys(&pushed_to(&env, "key = '@n'", &view).unwrap()), ["a"]);
    let error = pushed_to(&env, "key = 'count(//h)'", &view).unwrap_err();
    assert_eq!(
        error.to_string(),
        "key: takes too many steps on this data (limits.steps)"
    );
}

#[test]
fn a_split_that_selects_nothing_warns() {
    assert_eq!(pushed("key = '@n'", "<r/>"), View::default());
    let view = pushed("key = '@n'", "<hosts><h/></hosts>");
    assert_eq!(
        view.warnings,
        ["split: /r/h selects nothing in the document, <hosts>"]
    );
    let source = TestEnv::new().source("kind = 'push'\nkey = '.'\nsplit = '//@n'");
    let error = source.split(b"<h n='a'/>", NOW).unwrap_err();
    assert_eq!(
        error.to_string(),
        "split: //@n selects something other than elements"
    );
}

#[test]
fn a_key_of_more_than_1024_bytes_is_refused() {
    let key = "é".repeat(512);
    let view = pushed(
        "key = '@n'",
        &format!("<r><h n='{key}'/><h n='{key}a'/></r>"),
    );
    assert_eq!(keys(&view), [key]);
    let reason = "record 2, <h>, has a key of more than 1024 bytes (@n)".to_owned();
    assert_eq!(view.refused, [Refusal { key: None, reason }]);
}

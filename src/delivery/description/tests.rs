use super::*;
use crate::xml::Document;

/// The description on one line: the title, the text, the link, the values, and the other fields.
pub(super) fn described(key: &str, payload: &str, xpath: &str) -> String {
    let event = Event {
        event_type: "Order".to_owned(),
        key: key.to_owned(),
        xml: format!("<Event>{payload}</Event>"),
    };
    let (language, document) = (Language::default(), Document::parse(&event.xml).unwrap());
    let xpath = Subscription::new("", xpath, Vec::new())
        .compile(&language)
        .unwrap();
    let (environment, zone) = (
        language.environment(Time(0)),
        TimeZone::posix("CET-1").unwrap(),
    );
    let found = describe(&Payload::new(
        &event,
        &document,
        Some(&xpath),
        environment,
        &zone,
    ));
    let pairs = (found.values.iter().chain(&found.fields))
        .map(|(label, value)| format!("{label}: {value}"));
    let head = [found.title, found.text, found.link].into_iter().flatten();
    Vec::from_iter(head.chain(pairs)).join(" | ")
}

#[test]
fn a_record_whose_key_is_a_number_is_named_and_shown_whole() {
    let uuid = "0b7e9f6a-52c1-4f0e-9a77-3c2d1e0f4a5b";
    for (key, payload, expected) in [
        (
            "4",
            "<Order id='4' customer_name='Acme' total='900' paid=''/>",
            "Acme | total: 900 | id: 4",
        ),
        (
            "4",
            "<Order total='900' name='A'><Title>B</Title></Order>",
            "B | total: 900 | Key: 4 | name: A",
        ),
        (
            "4",
            "<Order id='4' at='2026-01-05T10:00:00Z' by='Acme' total='900'/>",
            "Order 4 (Acme) | total: 900 | id: 4 | at: 2026-01-05T10:00:00Z | by: Acme",
        ),
        (
            uuid,
            "<Order name='Acme' total='900'/>",
            &format!("Acme | total: 900 | Key: {uuid}"),
        ),
        (
            "north",
            "<Order site='north' name='Acme' total='900'><To city='Bari'/></Order>",
            "total: 900 | name: Acme | To city: Bari",
        ),
    ] {
        assert_eq!(described(key, payload, "//@total > 500"), expected);
    }
}

#[test]
fn a_large_record_shows_only_what_matched() {
    let wide: String = (0..12).map(|n| format!("<f{n}>x</f{n}>")).collect();
    for children in [&wide, "<Line sku='a'/><Line sku='b'/>"] {
        let payload = format!("<Order total='900'>{children}</Order>");
        assert_eq!(
            described("north", &payload, "//@total > 500"),
            "Order total: 900"
        );
        assert_eq!(described("north", &payload, "//Order"), "");
    }
}

#[test]
fn an_entry_of_a_feed_shows_its_title_and_its_link_once() {
    let atom = "<entry xmlns='http://www.w3.org/2005/Atom'><title>Outage</title>\
        <link rel='edit' href='x'/><link href='https://example.org/1'/></entry>";
    let rss = "<item><title>Outage</title><link> https://example.org/1 </link></item>";
    for (payload, xpath) in [(atom, "//title = 'Outage'"), (rss, "//item")] {
        assert_eq!(
            described("1", payload, xpath),
            "Outage | https://example.org/1"
        );
    }
}

#[test]
fn the_grid_s_formats_choose_their_own_fields() {
    let host =
        "<HOST IP='192.0.2.1' TN='500' TMAX='20'><METRIC NAME='cpu_wio' VAL='9' UNITS='%'/></HOST>";
    let gocdb = "<DOWNTIME PRIMARY_KEY='1'><HOSTNAME>ce</HOSTNAME><SERVICE_TYPE>ARC-CE</SERVICE_TYPE>\
        <SEVERITY>OUTAGE</SEVERITY><START_DATE>1767693600</START_DATE><DESCRIPTION>Upgrade</DESCRIPTION></DOWNTIME>";
    let osg = "<Downtime><ResourceName>ce</ResourceName><StartTime>Jan 6, 2026 10:00 AM UTC</StartTime>\
        <Services><Service><Description>Compute</Description></Service></Services><Description>Upgrade</Description></Downtime>";
    for (payload, xpath, expected) in [
        (
            host,
            "//METRIC[@NAME = 'cpu_wio'][@VAL > 8]",
            "cpu_wio: 9 % | Heartbeat age: 8 min 20 s | IP: 192.0.2.1",
        ),
        (
            host,
            "//HOST[@TN > 4 * @TMAX]",
            "Heartbeat age: 8 min 20 s | IP: 192.0.2.1",
        ),
        (
            gocdb,
            "//*[SEVERITY = 'OUTAGE'][START_DATE > 0]",
            "ARC-CE on ce | Upgrade | From: 6 Jan 11:00 CET | Severity: OUTAGE",
        ),
        (
            osg,
            "seconds(//StartTime) > now()",
            "ce | Upgrade | From: 6 Jan 11:00 CET",
        ),
    ] {
        assert_eq!(described("k", payload, xpath), expected);
    }
}

use std::io::Write;

use crate::model::Time;
use crate::sources::testing::{TestEnv, keys, xml};
use crate::sources::{Error, Input, View};

fn pushed(settings: &str, content_type: &str, bytes: &[u8]) -> Result<View, Error> {
    let source = TestEnv::new().source(&format!("kind = 'push'\n{settings}"));
    source.split_input(
        Input {
            bytes,
            content_type,
        },
        Time(0),
    )
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_encoding_is_that_of_the_mark_the_charset_or_the_declaration() {
    let declared = b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>";
    for (content_type, bytes, text) in [
        ("text/xml; charset=\"windows-1251\"", &declared[..], "й"),
        ("text/xml;Charset = 'cp1251';", declared, "й"),
        ("text/xml", declared, "é"),
        (
            "text/xml; charset=koi8-r",
            b"\xff\xfe<\0a\0>\0\xe9\0<\0/\0a\0>\0",
            "é",
        ),
        ("text/xml; charset=iso-8859-1", "<a>é</a>".as_bytes(), "Ã©"),
        ("", &gzip("<a>é</a>"), "é"),
    ] {
        assert_eq!(
            keys(&pushed("key = '.'", content_type, bytes).unwrap()),
            [text],
            "{content_type}"
        );
    }
    let mislabelled = |settings| pushed(settings, "text/xml; charset=utf-8", declared);
    let error = mislabelled("key = '.'").unwrap_err().to_string();
    assert!(
        error.starts_with("line 1: the bytes here are not UTF-8"),
        "{error}"
    );
    assert_eq!(
        keys(&mislabelled("key = '.'\nencoding = 'latin1'").unwrap()),
        ["é"]
    );
}

#[test]
fn a_packed_view_is_limited_by_its_unpacked_size() {
    let source = TestEnv::with_view_size(1000).source("kind = 'push'\nkey = '.'");
    let error = source.split(&gzip(&" ".repeat(5000)), Time(0)).unwrap_err();
    assert!(error.is_too_large(), "{error}");
}

#[test]
fn json_is_split_like_xml() {
    let lines = "format = 'json'\nsplit = '/json/item'\nkey = 'id'";
    for body in [
        r#"[{"id": 1}]"#,
        "{\"id\": 1}\n",
        "\u{feff}[\r\n{\"id\": 1}]",
    ] {
        let view = pushed(lines, "", body.as_bytes()).unwrap();
        assert_eq!(
            xml(&view),
            [r#"<Event Type="T" Key="1"><item><id>1</id></item></Event>"#]
        );
    }
    let array = pushed(lines, "application/jsonl", br#"[{"id": 1}, {"id": 2}]"#);
    assert_eq!(keys(&array.unwrap()), ["1", "2"]);
    let form = pushed(
        "format = 'json'\nkey = 'id'",
        "",
        b"payload=%7B%22id%22%3A+7%7D",
    );
    assert_eq!(keys(&form.unwrap()), ["7"]);
    let deep = "{\"a\":".repeat(300) + "1" + &"}".repeat(300);
    let error = pushed(lines, "", deep.as_bytes()).unwrap_err().to_string();
    assert!(error.contains("limits.xml_depth"), "{error}");
}

#[tokio::test]
async fn a_csv_file_gives_rows_and_its_columns() {
    let env = TestEnv::new();
    env.write("a.csv", b"Name;Preis\r\nSchraube f\xfcr T\xfcren;0,8\r\n");
    let table = "kind = 'file'\nurl = 'a.csv'\nformat = 'csv'\nkey = 'Name'\n";
    let error = env.failure(table).await;
    assert!(
        error.contains("line 2: the bytes here are not UTF-8; save"),
        "{error}"
    );
    let view = env.view(&format!("{table}encoding = 'windows-1252'")).await;
    assert!(
        xml(&view)[0].ends_with("<T><Name>Schraube für Türen</Name><Preis>0.8</Preis></T></Event>")
    );
    assert_eq!(view.columns, ["Name", "Preis", "T/Name", "T/Preis"]);
}

#[tokio::test]
async fn only_a_polled_preset_is_recovered_and_only_a_stream_may_be_cut_short() {
    let env = TestEnv::new();
    let item = |title| format!("<item><guid>urn:1</guid><title>{title}</title></item>");
    let (good, flawed) = (item("Café"), item("Caf&eacute;"));
    let rss = "kind = 'file'\nurl = 'feed'\npreset = 'rss'\n";
    env.write("feed", format!("<rss><channel>{good}</channel></rss>"));
    let clean = env.view(rss).await;

    let feed = format!("<rss><channel>{flawed}</channel></rss>");
    env.write("feed", &feed);
    let view = env.view(rss).await;
    assert_eq!(view.events, clean.events);
    assert!(
        view.warnings[0].contains("line 1, column"),
        "{:?}",
        view.warnings
    );
    pushed("preset = 'rss'", "", feed.as_bytes()).unwrap_err();
    env.failure("kind = 'file'\nurl = 'feed'\nkey = '1'").await;

    env.write(
        "feed",
        format!("<rss><channel>{good}<item><guid>urn:2</guid><ti"),
    );
    assert_eq!(env.view(rss).await.events, clean.events);
    env.failure(&format!("{rss}mode = 'state'")).await;
    env.write("feed", "<rss><channel><item><guid>");
    env.failure(rss).await;
}

#[tokio::test]
async fn a_long_guid_or_many_unclosed_tags_cost_no_entry() {
    let env = TestEnv::new();
    let (long, breaks) = ("x".repeat(2000), "<br>".repeat(300));
    let item = |number| {
        format!(
            "<item><guid>urn:{long}{number}</guid><title>{number}</title><a>{breaks}</a></item>"
        )
    };
    env.write(
        "feed",
        format!("<rss><channel>{}{}</channel></rss>", item(1), item(2)),
    );
    let view = env
        .view("kind = 'file'\nurl = 'feed'\npreset = 'rss'")
        .await;
    assert_eq!(view.events.len(), 2, "{:?}", view.refused);
}

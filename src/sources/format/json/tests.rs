use super::*;
use crate::model::Size;

fn to_xml(text: &str, is_lines: bool, limits: &Limits) -> Result<String, Error> {
    Reader::new(text, limits).convert(is_lines)
}

fn content(json: &str) -> String {
    let xml = to_xml(json, false, &Limits::default()).unwrap();
    xml["<json>".len()..xml.len() - "</json>".len()].to_owned()
}

#[test]
fn members_and_items_become_elements() {
    for (json, xml) in [
        (
            r#"{"b": "Q&A", "a": {"c": true}, "n": null, "e": []}"#,
            "<b>Q&amp;A</b><a><c>true</c></a>",
        ),
        (
            r#"{"t": [1, null, {"x": 2}, [3, 4]]}"#,
            "<t>1</t><t><x>2</x></t><t><item>3</item><item>4</item></t>",
        ),
        ("[1, [2]]", "<item>1</item><item><item>2</item></item>"),
        (
            r#"{"up time": 0.50, "5": 9007199254740993, "": 1E400}"#,
            "<up_x0020_time>0.50</up_x0020_time><_x0035_>9007199254740993</_x0035_><_>1E400</_>",
        ),
        (r#""a\u0000\ud83d\ude00""#, "a\u{fffd}😀"),
        (
            r#"{"cut": "a\n\ud83d", "t": ["\ude00b", 1]}"#,
            "<cut>a\n\u{fffd}</cut><t>\u{fffd}b</t><t>1</t>",
        ),
    ] {
        assert_eq!(content(json), xml);
    }
}

#[test]
fn json_lines_are_an_array() {
    let array = content(r#"[{"a": 1}, null, [2], 3]"#);
    assert_eq!(content("{\"a\": 1}\r\nnull\n\n[2]\n3"), array);
    let lines = |text| to_xml(text, true, &Limits::default()).unwrap();
    assert_eq!(lines("{\"a\": 1}\n"), "<json><item><a>1</a></item></json>");
    assert_eq!(lines("\n"), "<json></json>");
}

#[test]
fn only_a_lenient_reader_gets_past_a_flaw() {
    let limits = Limits::default();
    for (json, xml) in [
        ("{\"a\": \"1\n2\", \"b\": 3}", "<a>1\n2</a><b>3</b>"),
        (r#"{"a": "it\'s", "b": 3}"#, r"<a>it\'s</a><b>3</b>"),
        (r#"{"a": [1, ], "b": 3, }"#, "<a>1</a><b>3</b>"),
    ] {
        let mut reader = Reader::new(json, &limits);
        reader.is_lenient = true;
        assert_eq!(
            reader.convert(false).unwrap(),
            format!("<json>{xml}</json>")
        );
        let error = to_xml(json, false, &limits).unwrap_err();
        assert_eq!(reader.first_flaw.unwrap().to_string(), error.to_string());
    }
}

#[test]
fn any_text_gives_an_error_or_well_formed_xml() {
    let parts = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\"",
        "\"a\"",
        "\"\\ud83d\"",
        "\\",
        "\n",
        "1",
        "é",
    ];
    let (mut rng, limits) = (fastrand::Rng::with_seed(1), Limits::default());
    for _ in 0..20_000 {
        let text = String::from_iter((0..rng.usize(..9)).map(|_| parts[rng.usize(..parts.len())]));
        let mut reader = Reader::new(&text, &limits);
        reader.is_lenient = true;
        if let Ok(xml) = reader.convert(false) {
            assert!(crate::xml::read::parse(&xml, &limits).is_ok(), "{text:?}");
        }
    }
}

#[test]
fn an_error_has_its_place() {
    for (json, start) in [
        ("{\"a\": 1}\n{\"é\": x}", "line 2, column 7: not JSON"),
        ("[1,\n NaN]", "line 2, column 2: not JSON: NaN and"),
        ("// a\n1", "line 1, column 1: not JSON: comments"),
        (r#"["a" "\ud83d"]"#, "line 1, column 6: not JSON"),
        ("[1, 2", "line 1, column "),
        ("", "line 1, column 1: not JSON"),
        ("<html>", "line 1, column 1: not JSON: it looks like XML"),
    ] {
        let error = to_xml(json, false, &Limits::default()).unwrap_err();
        assert!(error.to_string().starts_with(start), "{error}");
    }
    write_json(&mut String::new(), "1 2", &Limits::default()).unwrap_err();
}

#[test]
fn the_limits_stop_the_conversion() {
    let limits = Limits {
        view_size: Size(1000),
        ..Limits::default()
    };
    let repeating = format!("{{\"{}\": [{}0]}}", "k".repeat(100), "0,".repeat(100));
    assert!(
        to_xml(&repeating, false, &limits)
            .unwrap_err()
            .is_too_large()
    );
    let empty_lines = "{}\n".repeat(200);
    assert!(
        to_xml(&empty_lines, false, &limits)
            .unwrap_err()
            .is_too_large()
    );
    let error = to_xml(&"[".repeat(100_000), false, &Limits::default()).unwrap_err();
    assert!(error.to_string().contains("limits.xml_depth"), "{error}");
}

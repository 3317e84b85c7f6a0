use super::*;
use crate::model::{Limits, Size};

fn text_of(bytes: &[u8]) -> Result<String, String> {
    let text = decode(bytes).map_err(|error| error.to_string())?;
    let document = parse(&text, &Limits::default()).map_err(|error| error.to_string())?;
    Ok(document.root_element().text().unwrap_or("").to_owned())
}

fn error_of(text: &str, limits: Limits) -> String {
    parse(text, &limits).unwrap_err().to_string()
}

#[test]
fn files_are_read_as_people_save_them() {
    let utf16 = |text: &str| text.encode_utf16().collect::<Vec<_>>().into_iter();
    let declared = "<?xml version='1.0' encoding='UTF-16'?><a>é</a>";
    for bytes in [
        "\u{feff}<a>é</a>".into(),
        "\u{feff}\r\n<?xml version='1.0' encoding='ISO-8859-1'?><a>é</a>".into(),
        b"\r\n\r\n<?xml version='1.0' encoding='ISO-8859-1'?>\r\n<a>\xe9</a>\r\n".to_vec(),
        utf16("\u{feff}<a>é</a>")
            .flat_map(u16::to_le_bytes)
            .collect(),
        utf16(declared).flat_map(u16::to_be_bytes).collect(),
        declared.into(),
        "<!DOCTYPE a [<!ENTITY e 'é'>]><a>&e;</a>".into(),
    ] {
        assert_eq!(text_of(&bytes).as_deref(), Ok("é"), "{bytes:?}");
    }
}

#[test]
fn errors_name_the_position_and_the_cause() {
    for (bytes, wanted) in [
        (
            &b"\n\n<?xml version='1.0'?>\n<a></b>"[..],
            "line 4, column 4: expected 'a' tag, not 'b'",
        ),
        (b"  <a></b>", "line 1, column 6: expected 'a' tag"),
        (b"<a>\n<b/>\n", "line 2, column 5: the XML ends before"),
        (
            b"<a/>\n<a/>",
            "line 2, column 1: this is not XML, or it stands outside",
        ),
        (b"\x1f\x8b\x08", "line 1, column 1: this is compressed"),
        (b"", "line 1, column 1: there is no XML element"),
        (
            b"<a>\ncaf\xe9</a>",
            "line 2, column 4: the bytes here are not UTF-8",
        ),
        (
            b"<?xml version='1.0' encoding='x'?><a/>",
            "line 1, column 1: the declared encoding \"x\"",
        ),
        (
            b"<!DOCTYPE a [<!ENTITY e SYSTEM 'e.txt'>]><a>&e;</a>",
            "line 1, column 45: unknown entity",
        ),
    ] {
        let error = text_of(bytes).unwrap_err();
        assert!(error.starts_with(wanted), "{error}");
    }
}

#[test]
fn size_is_limited_also_after_expansion() {
    let limits = Limits {
        view_size: Size(1024),
        ..Limits::default()
    };
    let long = format!("<a>{}</a>", "x".repeat(1024));
    assert!(error_of(&long, limits).ends_with("larger than 1 KB (limits.view_size)"));

    let with_references = |count| {
        let (x, references) = ("x".repeat(50), "&f;".repeat(count));
        format!("<!DOCTYPE a [<!ENTITY f '&e;&e;'><!ENTITY e '{x}'>]><a b='{references}'/>")
    };
    assert!(parse(&with_references(5), &limits).is_ok());
    assert!(error_of(&with_references(11), limits).contains("entities expand"));
}

#[test]
fn depth_is_limited_in_short_long_and_expanded_texts() {
    let nested = |depth| "<a>".repeat(depth) + &"</a>".repeat(depth);
    let limits = Limits::default();
    assert!(parse(&nested(256), &limits).is_ok());
    let wanted = "line 1, column 769: elements nest more than 256 deep (limits.xml_depth)";
    assert_eq!(error_of(&nested(257), limits), wanted);
    assert_eq!(error_of(&nested(100_000), limits), wanted);
    let expanded = format!("<!DOCTYPE a [<!ENTITY e '{}'>]><a>&e;</a>", nested(256));
    assert!(error_of(&expanded, limits).contains("limits.xml_depth"));
}

use super::oracle::compare_with_roxmltree;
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

#[test]
fn nodes_attributes_and_entities_are_limited_by_name() {
    let limits = Limits {
        xml_nodes: 100,
        xml_attributes: 20,
        xml_entities: 3,
        ..Limits::default()
    };
    let repeated = |count, item: fn(usize) -> String| (0..count).map(item).collect::<String>();
    type WithCount<'a> = &'a dyn Fn(usize) -> String;
    let cases: [(usize, &str, WithCount); 7] = [
        (2048, "a namespace is longer than 2048 bytes", &|n| {
            format!("<a xmlns:p='{}'/>", "u".repeat(n))
        }),
        (98, "100 nodes (limits.xml_nodes)", &|n| {
            format!("<a>{}</a>", "<b/>".repeat(n))
        }),
        (49, "100 nodes (limits.xml_nodes)", &|n| {
            format!("<a>{}</a>", "<b c=''/>".repeat(n))
        }),
        (98, "100 nodes (limits.xml_nodes)", &|n| {
            format!("<a/>{}", "<!---->".repeat(n))
        }),
        (20, "20 attributes (limits.xml_attributes)", &|n| {
            format!("<a{}/>", repeated(n, |n| format!(" a{n}=''")))
        }),
        (20, "20 attributes (limits.xml_attributes)", &|n| {
            format!("<a{}/>", repeated(n, |n| format!(" xmlns:a{n}='u'")))
        }),
        (3, "3 entities (limits.xml_entities)", &|n| {
            format!(
                "<!DOCTYPE a [{}]><a/>",
                repeated(n, |n| format!("<!ENTITY e{n} ''>"))
            )
        }),
    ];
    for (max, cause, document) in cases {
        assert!(parse(&document(max), &limits).is_ok(), "{}", document(max));
        let error = error_of(&document(max + 1), limits);
        assert!(error.ends_with(cause), "{error}");
    }
    let nested = repeated(200, |n| format!("<a xmlns:p{n}='u' xmlns:q{n}='u'>"));
    assert!(error_of(&nested, Limits::default()).ends_with("256 namespaces are in scope"));
}

#[test]
fn entities_that_contain_themselves_or_multiply_are_refused_unexpanded() {
    let with = |entities: &str| format!("<!DOCTYPE a [{entities}]><a>&e9;</a>");
    let circle = with("<!ENTITY e9 '&f;'><!ENTITY f '<b c=\"&e9;\"/>'>");
    assert!(error_of(&circle, Limits::default()).contains("contains itself"));
    let tenfold = |n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10));
    let bomb = with(&format!(
        "<!ENTITY e0 ''>{}",
        (1..10).map(tenfold).collect::<String>()
    ));
    assert!(error_of(&bomb, Limits::default()).contains("entities expand"));
}

#[test]
fn white_space_from_an_entity_becomes_spaces_in_an_attribute() {
    let text = "<!DOCTYPE a [<!ENTITY e '1&#10;2&#9;3&#13;4'>]><a x='&e;&#10;'/>";
    let document = parse(text, &Limits::default()).unwrap();
    assert_eq!(document.root_element().attribute("x"), Some("1 2 3 4\n"));
}

#[test]
fn a_repeated_attribute_is_found_among_few_and_many_and_under_another_prefix() {
    let many: String = (0..50).map(|n| format!(" a{n}=''")).collect();
    for attributes in [
        "a7='' a7=''".to_owned(),
        format!("{many} a7=''"),
        "xmlns:p='u' xmlns:q='u' p:a7='' q:a7=''".to_owned(),
    ] {
        let error = error_of(&format!("<a {attributes}/>"), Limits::default());
        assert!(
            error.ends_with("attribute 'a7' is already defined"),
            "{error}"
        );
    }
}

/// Random documents of every construct, every second one with a piece inserted or removed.
#[test]
fn any_document_is_read_as_roxmltree_reads_it_and_written_in_one_spelling() {
    const NAMES: [&str; 6] = [
        "a",
        "b-1",
        "p:a",
        "q:é",
        "città",
        "a.very_long.name.of.many.bytes",
    ];
    const ATTRIBUTES: [&str; 13] = [
        " x=\"1\"",
        " y=\"a long value without anything special\"",
        "  z = 'a\"b'",
        " p:x=\"\"",
        "\n\tv=\"a\tb\r\nc&#10;&amp;&t;\"",
        " w=\"1>2\"",
        " xml:lang=\"it\"",
        " u=\"\u{fb01}é\"",
        " xmlns=\"urn:d\"",
        " xmlns=\"\"",
        " xmlns:p=\"urn:o\"",
        " xmlns:q=\"urn:p\"",
        " ",
    ];
    const TEXTS: [&str; 17] = [
        "t",
        "a text of more than sixteen bytes",
        " \n\t",
        "\r\nx",
        "\rx",
        "&lt;",
        "&#x1F600;",
        "&#13;xy",
        "&t;",
        "&m;",
        "a>b",
        "\u{fffd}é",
        "<![CDATA[<&\r\n]]]>",
        "<![CDATA[]]>",
        "<!-- c\r\n-->",
        "<?p  q?>",
        "<?p?>",
    ];
    const FLAWS: [&str; 14] = [
        "<", ">", "&", "\"", "'", "/", "=", " ", "]]>", "--", "\0", "\u{ffff}", "&#0;", "&u;",
    ];
    const PROLOG: &str = "<?xml version='1.0'?><!DOCTYPE a PUBLIC 'p' 's' [<!ELEMENT a ANY>\
        <!ENTITY t 'one &#50;'><!ENTITY % p 'x'><!-- d --><!ENTITY m '<p:b x=\"&t;\">&t;</p:b>'>]>\n";

    fn element(rng: &mut fastrand::Rng, depth: u8) -> String {
        let name = NAMES[rng.usize(..NAMES.len())];
        let mut attributes = ATTRIBUTES.to_vec();
        attributes.retain(|_| rng.u8(..8) == 0);
        rng.shuffle(&mut attributes);
        let content: String = (0..rng.u8(..=depth))
            .map(|_| match rng.bool() {
                true => element(rng, depth - 1),
                false => TEXTS[rng.usize(..TEXTS.len())].to_owned(),
            })
            .collect();
        match (attributes.concat(), rng.u8(..8)) {
            (attributes, 2..) if content.is_empty() => format!("<{name}{attributes}/>"),
            (attributes, 0) => format!("<{name}{attributes}>{content}</{name} >"),
            (attributes, _) => format!("<{name}{attributes}>{content}</{name}>"),
        }
    }

    let (mut rng, mut accepted) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..4000 {
        let mut body = element(&mut rng, 4);
        let at = body.floor_char_boundary(rng.usize(..body.len()));
        match rng.u8(..4) {
            0 => body.insert_str(at, FLAWS[rng.usize(..FLAWS.len())]),
            1 => _ = body.remove(at),
            _ => {}
        }
        let text = format!("{PROLOG}<r xmlns:p='urn:p' xmlns:q='urn:q'>{body}</r><!--e-->");
        accepted += usize::from(compare_with_roxmltree(&text));
    }
    assert!((1500..3500).contains(&accepted), "{accepted}");
}

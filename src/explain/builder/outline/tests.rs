use super::*;
use crate::explain::builder::testing::{MACHINE, NOW, xpath};

fn marked(xml: &str, expression: &str) -> Vec<String> {
    let document = Document::parse(xml).unwrap();
    let mut found = Vec::new();
    for line in outline(&document, Some(&xpath(expression)), NOW).lines {
        if line.is_marked {
            found.push(line.name);
        }
        let values = line.attributes.iter().chain(&line.text);
        let values = values.filter(|shown| shown.is_marked);
        found.extend(values.map(|shown| format!("{}={}", shown.name, shown.value)));
    }
    found
}

#[test]
fn only_the_nodes_that_cause_the_match_are_highlighted() {
    for (expression, expected) in [
        (
            "//Machine[@RoleName = 'ce-access-node']//Process[@Status < 1]",
            &["RoleName=ce-access-node", "Process", "Status=0"][..],
        ),
        ("1 > //Process/@Status", &["Status=0"]),
        ("//Load > 9 or //Load/text() > 2", &["Load", "Load=2.5"]),
        ("//Process[@Name = 'sshd']/@Status = 0", &[]),
        ("not(//Disk) and //Process[2]/@Name", &["Name=sshd"]),
        ("sum(//@Status) = 1", &["Status=0", "Status=1"]),
    ] {
        assert_eq!(marked(MACHINE, expression), expected, "{expression}");
    }
}

#[test]
fn lines_open_and_close_as_their_elements_do() {
    let document = Document::parse("<a><b><c/></b><d><e>x</e></d></a>").unwrap();
    let lines = outline(&document, None, NOW).lines;
    let shape: Vec<_> = lines.iter().map(|l| (l.opens, l.closes)).collect();
    let expected = [(true, 0), (true, 0), (false, 1), (true, 0), (false, 2)];
    assert_eq!(shape, expected);
}

#[test]
fn a_value_of_a_repeated_element_is_linked_with_the_name_of_that_element() {
    let document = Document::parse("<a><m n='x' v='1'/><m n='y' v='2'/></a>").unwrap();
    let lines = outline(&document, None, NOW).lines;
    assert_eq!(
        lines[2].attributes[1].query.as_deref(),
        Some("field=%2Fa%2Fm%2F%40n&value=y&field=%2Fa%2Fm%2F%40v&value=2")
    );
}

#[test]
fn a_large_event_is_truncated_but_keeps_its_highlights() {
    let xml = format!("<a>{}<c><d>1</d></c></a>", "<b/>".repeat(MAX_LINES + 9));
    assert_eq!(marked(&xml, "//d = 1"), ["d", "d=1"]);
    let document = Document::parse(&xml).unwrap();
    assert_eq!(outline(&document, None, NOW).left_out, 12);
}

#[test]
fn values_are_escaped_on_the_page() {
    #[derive(askama::Template)]
    #[template(path = "things/outline.html")]
    struct OutlinePage {
        outline: Outline,
    }
    let document = Document::parse("<a b='&lt;i>'><c>&lt;u></c></a>").unwrap();
    let mut outline = outline(&document, Some(&xpath("//c")), NOW);
    outline.link = Some("/new?".into());
    let page = askama::Template::render(&OutlinePage { outline }).unwrap();
    assert!(page.contains(r#"<mark><a class="value" href="/new?field="#));
    assert!(!page.contains("<i>") && !page.contains("<u>"), "{page}");
}

use super::*;
use crate::engine::Language;
use crate::model::{Namespaces, Time};
use crate::xml::Document;

const HOST: &str = r#"<Host load="0.07" owner="a/b &amp; {1+1}" page="https://example.org/a(b)" up=".."><Disk>1</Disk><Disk>2</Disk></Host>"#;

fn with_syntax<T>(work: impl FnOnce(Syntax) -> T) -> T {
    work(Syntax {
        language: &Language::default(),
        namespaces: &Namespaces::new(),
        strict: false,
        variables: &NOTICE_VARIABLES,
    })
}

fn with_renderer<T>(xml: &str, key: &str, work: impl FnOnce(&mut Renderer, Syntax) -> T) -> T {
    let (document, variables) = (Document::parse(xml).unwrap(), [("key", key.to_owned())]);
    with_syntax(|syntax| {
        let event = (document.root(), xml.len());
        work(
            &mut Renderer::new(syntax, &variables, event, Time(0)),
            syntax,
        )
    })
}

fn text(source: &str, xml: &str, key: &str) -> Result<String, String> {
    with_renderer(xml, key, |renderer, syntax| {
        renderer.text(&Template::parse(source, syntax)?)
    })
}

fn link(source: &str) -> Result<Option<String>, String> {
    with_renderer(HOST, "db 1", |renderer, syntax| {
        renderer.link(&Template::parse_link(source, syntax)?)
    })
}

#[test]
fn expressions_and_variables_are_filled_in() {
    for (source, expected) in [
        ("{$key} is at {//@load * 100}%", "db1 is at 7%"),
        ("{//@owner}", "a/b & {1+1}"),
        ("{{{//Disk}}} {{x}}", "{1} {x}"),
        ("[{//Missing}] {count(//Disk)} {//Disk > 1}", "[] 2 true"),
        ("{concat('}$key', $key, \"'\")}", "}$keydb1'"),
        ("{ $key }{//Disk[. = string-length($key) - 1]}", "db12"),
        ("{1234567890123456 + 1}", "1234567890123457"),
    ] {
        assert_eq!(text(source, HOST, "db1").as_deref(), Ok(expected));
    }
}

#[test]
fn a_broken_template_is_refused_with_its_cause() {
    for (source, cause) in [
        ("{//@load +}", "in {//@load +}, position 10: "),
        ("{$key +}", "position 7: "),
        ("{$kye}", "did you mean $key?"),
        ("{$}", "only $kind, $key"),
        ("{count($key)}", "in {count($key)}, position"),
        ("{}", "write an expression"),
        ("a {//b", "never closed"),
        ("a } b", "write }} for a brace"),
        (&"{1}".repeat(51), "more than 50 expressions"),
        (&"a".repeat(4001), "longer than 4000"),
    ] {
        let error = text(source, HOST, "").unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn a_link_is_a_web_url_whose_values_are_encoded() {
    for (source, expected) in [
        (
            "https://example.org/{$key}?by={//@owner}",
            Some("https://example.org/db%201?by=a%2Fb%20%26%20%7B1%2B1%7D"),
        ),
        ("{//@page}", Some("https://example.org/a%28b%29")),
        ("{//@missing}", None),
        (
            "https://example.org/a/{//@missing}/{//@missing}?b=/",
            Some("https://example.org/a?b=/"),
        ),
        (
            "https://example.org/{$key}/?b",
            Some("https://example.org/db%201/?b"),
        ),
    ] {
        assert_eq!(link(source).unwrap().as_deref(), expected);
    }
    for (source, cause) in [
        ("{'javascript:alert(1)'}", "no http or https URL"),
        ("{//@owner}", "no http or https URL"),
        ("https://example.org/a/{//@up}/b", ". or .."),
        ("{//@page}/more", "must start with https://"),
        ("ftp://example.org/", "must start with https://"),
    ] {
        let error = link(source).unwrap_err();
        assert!(error.contains(cause), "{source}: {error}");
    }
}

#[test]
fn steps_and_output_are_bounded() {
    let wide = format!("<a>{}</a>", "<b>some text</b>".repeat(2000));
    assert_eq!(text("{count(//b)}", &wide, "").unwrap(), "2000");
    let quadratic = text("{count(//b[count(../b) > 1])}", &wide, "");
    assert_eq!(quadratic.unwrap_err(), "takes too many steps");
    let long = text(&"{$key}".repeat(50), HOST, &"é".repeat(5000)).unwrap();
    assert!(long.len() < 66_000 && long.ends_with("é…"));
}

#[test]
fn any_text_is_read_without_a_panic_and_any_value_stays_text() {
    const PIECES: [&str; 18] = [
        "{", "}", "{{", "}}", "$", "$key", "'", "\"", "//a", "(", ")", ",", " ", "é", "concat",
        "1", "[", "]",
    ];
    let mut rng = fastrand::Rng::with_seed(22);
    let mut rendered = 0;
    for _ in 0..5000 {
        let random: String = (0..rng.usize(..9))
            .map(|_| PIECES[rng.usize(..PIECES.len())])
            .collect();
        rendered += usize::from(text(&format!("{{{random}}}"), HOST, &random).is_ok());
        let twice = text("{$key}|{concat($key, '')}", HOST, &random);
        assert_eq!(twice, Ok(format!("{random}|{random}")));
    }
    assert!(rendered > 100, "{rendered}");
}

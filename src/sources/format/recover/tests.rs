use super::*;
use crate::xml;

fn recovered(text: &str) -> Option<Recovered> {
    let recovery = Recovery {
        entries: &["item", "entry"],
        ..Recovery::default()
    };
    recover(
        text,
        &recovery,
        &Limits::default(),
        &CancellationToken::new(),
    )
    .unwrap()
}

#[test]
fn a_flaw_stays_within_its_entry() {
    let deep = format!("<d>{}</d>", "<br>".repeat(300));
    for (flawed, mended) in [
        (
            "Caf&eacute; &nosuch; Q&A",
            Some("Café &amp;nosuch; Q&amp;A"),
        ),
        ("?a=1&region=eu&amp;b", Some("?a=1&amp;region=eu&amp;b")),
        (
            "<t>a < b <5ms \x0b</t>",
            Some("<t>a &lt; b &lt;5ms \u{fffd}</t>"),
        ),
        ("<d>a<br>b</p></D>", Some("<d>a<br>b</br></d>")),
        ("Ann <ann@example.org>", Some("Ann &lt;ann@example.org&gt;")),
        ("<![CDATA[a & <b>]]>", Some("a &amp; &lt;b&gt;")),
        (
            "<m:t u=1 u='2' />",
            Some(r#"<m:t xmlns:m="urn:undeclared:m" u="1"/>"#),
        ),
        ("<t>a</t><!-- open", Some("<t>a</t>")),
        ("<t>a</t><e url='open/>", Some("<t>a</t>")),
        ("<d><![CDATA[open</d>", None),
        ("<e xmlns:p='u' xmlns:q='u' p:a='1' q:a='2'/>", None),
        ("<xmlns:e/><e xmlns='http://www.w3.org/2000/xmlns/'/>", None),
        (&deep, None),
    ] {
        let text = format!("<rss><item>{flawed}</item>\n<item>next</item></rss>");
        let Recovered { xml, is_cut_short } = recovered(&text).unwrap();
        assert!(
            !is_cut_short && xml.ends_with("</item>\n<item>next</item></rss>"),
            "{xml}"
        );
        assert!(xml::read::parse(&xml, &Limits::default()).is_ok(), "{xml}");
        if let Some(mended) = mended {
            assert!(
                xml.starts_with(&format!("<rss><item>{mended}</item>")),
                "{xml}"
            );
        }
    }
}

#[test]
fn a_flaw_in_the_head_or_before_a_comment_costs_no_other_entry() {
    for (flawed, mended) in [
        ("<link href='x'>", r#"<link href="x"></link>"#),
        (
            "<title><![CDATA[a</title>",
            "<title>a&lt;/title&gt;</title>",
        ),
        (
            "<item><e url='open/></item><!-- a -->",
            "<item></item><!-- a -->",
        ),
    ] {
        let feed = |head: &str| format!("<rss><channel>{head}<item>1</item></channel></rss>");
        assert_eq!(recovered(&feed(flawed)).unwrap().xml, feed(mended));
    }
}

#[test]
fn the_entities_of_the_feeds_own_dtd_are_expanded() {
    let dtd = r#"<!-- it's --><!ENTITY co "Ann's &#233;"> <!ENTITY co 'again'>
        <!ENTITY by '<i>&co;</i>'><!ENTITY % p 'x'>%p;<!ENTITY file SYSTEM 'a>b'>
        <!ENTITY amp '&#38;#38;'><!ENTITY loop '&loop;'>"#;
    for (flawed, mended) in [
        ("&co; & &eacute; &amp;", "Ann's é &amp; é &amp;"),
        ("<e a='&co;'/>&by;", r#"<e a="Ann's é"/><i>Ann's é</i>"#),
        ("<![CDATA[&co;]]>&co;", "&amp;co;Ann's é"),
        ("&file;&p;&loop;", "&amp;file;&amp;p;&amp;loop;"),
    ] {
        let feed = |entry: &str| format!("<rss><item>{entry}</item></rss>");
        let text = format!("<!DOCTYPE rss [{dtd}]>{}", feed(flawed));
        assert_eq!(recovered(&text).unwrap().xml, feed(mended));
    }
}

#[test]
fn entities_that_multiply_stay_as_they_are_written() {
    let tenfold = |n: u32| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10));
    let dtd = String::from_iter((1..4).map(tenfold));
    let text = format!("<!DOCTYPE rss [<!ENTITY e0 'lol'>{dtd}]><rss><item>&e3;</item></rss>");
    let xml = recovered(&text).unwrap().xml;
    assert_eq!(xml, "<rss><item>&amp;e3;</item></rss>");
}

#[test]
fn what_surrounds_the_feed_and_an_unfinished_entry_are_left_out() {
    let noisy = "<br />\n<b>Warning</b>: x<?xml version='1.0'?><rss><item>1</item></rss><p>0.2 s";
    let whole = recovered(noisy).unwrap();
    assert_eq!(
        (&*whole.xml, whole.is_cut_short),
        ("<rss><item>1</item></rss>", false)
    );
    let cut = recovered("<rss><item>1</item><item><title>Hal").unwrap();
    assert_eq!((cut.xml, cut.is_cut_short), (whole.xml, true));
    let unclosed = recovered("<rss><item>1<item>2</rss>").unwrap();
    assert_eq!(unclosed.xml, "<rss><item>1</item><item>2</item></rss>");
    for appended in [
        "<rss><item>1</item></rss>x<item>2</item><br>",
        "<rss><item>1</rss></item><item>2</item></rss>",
    ] {
        assert_eq!(recovered(appended).unwrap().xml, unclosed.xml);
    }
    assert!(recovered("Try later").is_none() && recovered("<rss><item>Hal").is_none());
}

#[test]
fn any_flaw_gives_well_formed_xml_with_the_next_entry() {
    let parts: Vec<&str> = "<item>|</item>|<a|<p:b|</a>|>|/>| x=| xmlns:p=| q:y=|'|\"|&|amp;|#0;|<!--|-->|-|<![CDATA[|]]>|<?|é|\0|:"
            .split('|')
            .collect();
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let picked = (0..rng.usize(..25)).map(|_| parts[rng.usize(..parts.len())]);
        let flaw = String::from_iter(picked);
        let (root, entry) = [("rss", "item"), ("a:feed", "a:entry")][rng.usize(..2)];
        let next = format!("<{entry}>next</{entry}></{root}>");
        let text = format!("<{root}><{entry} n='1'>{flaw}</{entry} >\n{next}");
        let xml = recovered(&text).unwrap().xml;
        assert!(
            xml.ends_with(&next) && xml::read::parse(&xml, &Limits::default()).is_ok(),
            "{text:?}: {xml:?}"
        );
    }
}

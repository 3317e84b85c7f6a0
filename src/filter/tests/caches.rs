//! The per-thread caches of hits, by shape and by outline.

use super::*;

const ROUNDS_TO_CACHE: usize = 40;

#[test]
fn a_cached_shape_follows_changes_and_automata() {
    let long = "a-name-whose-middle-1-tells-it-from-another";
    let xml = format!("<a><b/><{long}/></a>");
    let (document, mut scratch) = (Document::parse(&xml).unwrap(), Scratch::default());
    let mut matched = |automaton: &Automaton| {
        sorted(
            automaton
                .matches(&document, ENVIRONMENT, &mut scratch)
                .matched,
        )
    };
    let mut automaton = automaton_of(["/a/b"]);
    for _ in 0..ROUNDS_TO_CACHE {
        assert_eq!(matched(&automaton), [1]);
    }
    assert!(matched(&automaton_of(["/a/b/a"])).is_empty());
    for (id, text) in [
        (2, "/a"),
        (1, "//b"),
        (3, &format!("//{long}")),
        (4, &format!("//{}", long.replace('1', "2"))),
    ] {
        automaton.insert(id, &parse(text, false).unwrap());
        for _ in 0..ROUNDS_TO_CACHE {
            assert_eq!(matched(&automaton).contains(&id), id != 4);
        }
    }
}

#[test]
fn shapes_that_differ_only_in_a_namespace_are_cached_separately() {
    let (automaton, scratch) = (automaton_of(["/n:a", "/a"]), &mut Scratch::default());
    for _ in 0..4 {
        assert_eq!(
            matched_with(&automaton, "<a xmlns='urn:n'/>", scratch),
            [1, 2]
        );
        assert_eq!(matched_with(&automaton, "<a xmlns='urn:o'/>", scratch), [2]);
    }
}

#[test]
fn an_event_never_gets_the_hits_of_a_similar_outline() {
    let paths = [
        "/a/b",
        "/a/bc",
        "/a/b/c",
        "/a/c",
        "/a/@x",
        "/a/b/@x",
        "//@y",
        "//@n:x",
        "/n:a",
        "//n:b",
        "/a/text()",
        "//b[@x = 1]",
        "//a-name-longer-than-sixteen-1",
        "//a-name-longer-than-sixteen-2",
    ];
    let events = [
        "<a><b x='1'/><c/></a>",
        "<a><b x='2'/><c/></a>",
        "<a><b y='1'/><c/></a>",
        "<a x='1'><b/><c/></a>",
        "<a><b x='1'><c/></b></a>",
        "<a><bc x='1'/><c/></a>",
        "<a><b x='1'/>c</a>",
        "<a><b x='1'/><!--c--></a>",
        "<a xmlns='urn:n'><b x='1'/><c/></a>",
        "<a xmlns='urn:o'><b x='1'/><c/></a>",
        "<a xmlns:p='urn:n'><b x='1'/><c/></a>",
        "<a xmlns:p='urn:n'><b p:x='1'/><c/></a>",
        "<a xmlns:p='urn:n'><p:b x='1'/><c/></a>",
        "<a><b x='1'/><a-name-longer-than-sixteen-1/></a>",
        "<a><b x='1'/><a-name-longer-than-sixteen-2/></a>",
    ];
    let automaton = automaton_of(paths);
    // Names near the end of the input are compared in another way.
    for padding in ["", &" ".repeat(16)] {
        let events = events.map(|event| format!("{event}{padding}"));
        for cached in &events {
            let scratch = &mut Scratch::default();
            for _ in 0..ROUNDS_TO_CACHE {
                matched_with(&automaton, cached, scratch);
            }
            for event in &events {
                let expected = matched_with(&automaton, event, &mut Scratch::default());
                assert_eq!(
                    matched_with(&automaton, event, scratch),
                    expected,
                    "{event} after {cached}"
                );
            }
        }
    }
}

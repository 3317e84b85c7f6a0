//! The per-thread cache of hits by shape.

use super::*;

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
    for _ in 0..3 {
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
        assert_eq!(matched(&automaton).contains(&id), id != 4);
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

//! The per-thread caches: hits by shape, and markup templates.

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
    assert_eq!(matched(&automaton), [1]);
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
fn known_markup_is_parsed_only_for_the_evaluator() {
    let automaton = automaton_of(["/a[@x = 9]", "/a[contains(., 'uv')]", "/a[@x = 7][@x > b]"]);
    let scratch = &mut Scratch::default();
    let mut read = |x: u8, b: &str| {
        let before = crate::xml::read::PARSES.get();
        let xml = format!("<a x='{x}'>u<b>{b}</b></a>");
        let matched = matched_by_text(&automaton, &xml, scratch);
        (matched, crate::xml::read::PARSES.get() - before)
    };
    (0..3).for_each(|x| assert_eq!(read(x, "1"), (vec![], 1)));
    assert_eq!(read(9, "v"), (vec![1, 2], 0));
    assert_eq!(read(7, "6"), (vec![3], 1));
    assert_eq!(read(9, "&#118;"), (vec![1, 2], 1));
}

#[test]
fn a_template_follows_changes_and_automata_and_outlasts_its_cached_hits() {
    let (xml, scratch) = ("<a x='1' y='2'><b>3</b></a>", &mut Scratch::default());
    let mut automaton = automaton_of(["/a[@y = 2]"]);
    (0..4).for_each(|_| assert_eq!(matched_by_text(&automaton, xml, scratch), [1]));
    automaton.insert(2, &parse("/a[@x = 1]/b[text() = 3]", false).unwrap());
    assert_eq!(matched_by_text(&automaton, xml, scratch), [1, 2]);
    assert!(matched_by_text(&automaton_of(["/a[@y = 1]"]), xml, scratch).is_empty());
    assert_eq!(matched_by_text(&automaton, xml, scratch), [1, 2]);
    for (others, is_evicted) in [(1, false), (HIT_CACHE_SIZE, true), (0, false)] {
        for width in 0..others {
            let other = format!("<c>{}</c>", "<b/>".repeat(width));
            assert!(matched_by_text(&automaton, &other, scratch).is_empty());
        }
        let hits_before = scratch.template_hits;
        assert_eq!(matched_by_text(&automaton, xml, scratch), [1, 2]);
        assert_eq!(scratch.template_hits == hits_before, is_evicted);
    }
}

#[test]
fn shapes_that_differ_only_in_a_namespace_are_cached_separately() {
    let (automaton, scratch) = (automaton_of(["/n:a", "/a"]), &mut Scratch::default());
    for _ in 0..4 {
        assert_eq!(
            matched_by_text(&automaton, "<a xmlns='urn:n'/>", scratch),
            [1, 2]
        );
        assert_eq!(
            matched_by_text(&automaton, "<a xmlns='urn:o'/>", scratch),
            [2]
        );
    }
    assert_eq!(scratch.template_hits, 2);
}

#[test]
fn sampling_learns_every_markup_of_a_cycle() {
    let (automaton, scratch) = (automaton_of(["/*"]), &mut Scratch::default());
    let mut template_hits_in_a_cycle = || {
        let before = scratch.template_hits;
        for n in 0..8 {
            let xml = format!("<e{n}/>");
            let found = automaton.matches_text(&xml, &Limits::default(), ENVIRONMENT, scratch);
            assert_eq!(found.unwrap().matched, [1]);
        }
        scratch.template_hits - before
    };
    let hits: Vec<usize> = (0..100).map(|_| template_hits_in_a_cycle()).collect();
    assert!(hits[3] < 8 && hits[99] == 8, "{hits:?}");
}

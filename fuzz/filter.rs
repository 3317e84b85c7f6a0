//! An input is an event on its first line, and a subscription on each other. No parser may panic,
//! and the filter must agree with the evaluator. The XML parser must also agree with roxmltree.

#![no_main]
// The modules are private to the library, so they are compiled in here, with much that is not used.
#![allow(dead_code, unused_imports)]

#[path = "../src/explain/mod.rs"]
mod explain;
#[path = "../src/filter/mod.rs"]
mod filter;
#[path = "../src/model/mod.rs"]
mod model;
#[path = "../src/xml/read/oracle.rs"]
mod oracle;
#[path = "../src/xml/mod.rs"]
mod xml;
#[path = "../src/xpath/mod.rs"]
mod xpath;

use filter::{Automaton, Scratch};
use model::{Limits, Namespaces, Size, Time};
use xml::read;
use xpath::{Dialect, Environment, XPath};

const ENVIRONMENT: Environment = Environment {
    now: Time(0),
    steps: 50_000,
};
/// Variants of each subscription, enough to make the filter's tree split on all of its conditions.
const VARIANTS: usize = 10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let limits = Limits {
        view_size: Size(1 << 16),
        ..Limits::default()
    };
    let Ok(input) = read::decode(input) else {
        return;
    };
    let (event, subscriptions) = input.split_once('\n').unwrap_or((&input, ""));
    let dialect = Dialect {
        namespaces: &Namespaces::from([("n".to_owned(), "urn:n".to_owned())]),
        strict: input.len().is_multiple_of(4),
        limits: &limits,
    };
    let valid = subscriptions
        .lines()
        .take(4)
        .filter(|text| XPath::parse(text, &dialect).is_ok());
    let variants =
        valid.flat_map(|text| (0..VARIANTS).map(move |n| format!("({text}) and not(/z{n})")));
    let xpaths: Vec<XPath> = variants
        .filter_map(|text| XPath::parse(&text, &dialect).ok())
        .collect();
    // The parsers differ in how strictly they read a prolog, and roxmltree keeps a CR before `&`.
    if input.starts_with("<a") && !["\r&", ":xmlns", "xml:"].iter().any(|text| input.contains(text)) {
        oracle::compare_with_roxmltree(&input);
    }
    if let Ok(document) = read::parse(event, &limits) {
        let mut automaton = Automaton::default();
        automaton.insert_all((0..).zip(&xpaths));
        compare(&automaton, &xpaths, &document);
        assert!((0..xpaths.len() as u64).all(|id| automaton.remove(id)));
    }
});

fn compare(automaton: &Automaton, xpaths: &[XPath], document: &xml::Document) {
    let mut scratch = Scratch::default();
    let found = automaton.matches(document, ENVIRONMENT, &mut scratch);
    for (id, xpath) in (0..).zip(xpaths).step_by(VARIANTS - 1) {
        explain::evidence(xpath, document, &[], ENVIRONMENT);
        if let Ok(value) = xpath.evaluate(document.root(), ENVIRONMENT)
            && !found.over_budget.contains(&id)
        {
            let times = found
                .matched
                .iter()
                .filter(|matched| **matched == id)
                .count();
            assert_eq!(times, usize::from(value.boolean()), "{}", xpath.expr());
        }
    }
}

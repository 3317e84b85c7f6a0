//! Compares the filter with evaluating every subscription in a loop.

use super::*;
use crate::xpath::generate::Generator;

fn assert_holds_nothing(automaton: &Automaton) {
    assert_eq!(
        (
            automaton.len(),
            automaton.unindexed(),
            automaton.queries.len()
        ),
        (0, 0, 0)
    );
    assert_eq!(automaton.tree.positions.iter().count(), 0);
    assert_eq!(automaton.tree.leaves.iter().count(), 0);
    assert_eq!(automaton.catalog.nfa.edges().count(), 0);
    assert!(automaton.catalog.nfa.names.is_empty());
    assert_eq!(
        (
            automaton.catalog.fields.len(),
            automaton.catalog.expressions.len()
        ),
        (0, 0)
    );
}

fn insert_batch(automaton: &mut Automaton, batch: &mut Vec<(u64, XPath)>) {
    automaton.insert_all(batch.iter().map(|(id, xpath)| (*id, xpath)));
    batch.clear();
}

/// Adds, replaces and removes subscriptions under both strategies, and compares each with the
/// evaluator.
fn compare_with_evaluator(
    seed: u64,
    count: u64,
    subscription: fn(&mut Generator) -> String,
    document: impl Fn(&mut Generator) -> String,
) {
    let mut generator = Generator::new(seed);
    let mut automata =
        [Strategy::Inline, Strategy::SelectionPostponed].map(Automaton::with_strategy);
    let (mut live, mut scratch, mut matches) = (BTreeMap::new(), Scratch::default(), 0);
    let mut own_scratches = [(); 2].map(|()| Scratch::default());
    for _round in 0..4 {
        // The first automaton gets consecutive insertions as one batch.
        let mut batch: Vec<(u64, XPath)> = Vec::new();
        for _ in 0..count {
            let id = generator.0.u64(..2 * count);
            if generator.0.u8(..4) == 0 {
                insert_batch(&mut automata[0], &mut batch);
                let was_there = live.remove(&id).is_some();
                assert!(
                    automata
                        .iter_mut()
                        .all(|automaton| automaton.remove(id) == was_there)
                );
            } else {
                let text = subscription(&mut generator);
                let xpath =
                    parse(&text, generator.0.u8(..5) == 0 && !text.contains("now()")).unwrap();
                automata[1].insert(id, &xpath);
                batch.push((id, xpath.clone()));
                live.insert(id, xpath);
            }
        }
        insert_batch(&mut automata[0], &mut batch);
        let xml = document(&mut generator);
        let texts = [generator.revalued(&xml), xml, document(&mut generator)];
        let documents = texts.each_ref().map(|xml| Document::parse(xml).unwrap());
        let mut all_wanted = Vec::new();
        for (xml, document) in texts.iter().zip(&documents) {
            let holds = |xpath: &XPath| {
                xpath
                    .evaluate(document.root(), ENVIRONMENT)
                    .unwrap()
                    .boolean()
            };
            let wanted: Vec<u64> = live
                .iter()
                .filter(|(_, xpath)| holds(xpath))
                .map(|(id, _)| *id)
                .collect();
            for (automaton, own_scratch) in automata.iter().zip(&mut own_scratches) {
                let found = sorted(
                    automaton
                        .matches(document, ENVIRONMENT, &mut scratch)
                        .matched,
                );
                assert_eq!(matched_with(automaton, xml, own_scratch), found);
                if let Some((id, xpath)) = live.iter().find(|(id, _)| {
                    found.binary_search(id).is_ok() != wanted.binary_search(id).is_ok()
                }) {
                    panic!(
                        "seed {seed}: {} (strict: {}) should be {} of {xml}",
                        xpath.expr(),
                        xpath.is_strict(),
                        wanted.contains(id)
                    );
                }
                assert_eq!(found, wanted);
            }
            matches += wanted.len() as u64;
            all_wanted.push(wanted);
        }
        // These scratches now have the shape of the first two events cached, and not that of the third.
        for (automaton, own_scratch) in automata.iter().zip(&mut own_scratches) {
            let together = automaton.matches_of_each(&documents, ENVIRONMENT, own_scratch);
            let together = Vec::from_iter(together.map(|found| sorted(found.matched)));
            assert_eq!(together, all_wanted, "seed {seed}");
        }
    }
    assert!(matches > count / 10, "only {matches} matches prove little");
    for mut automaton in automata {
        assert!(live.keys().all(|id| automaton.remove(*id)));
        assert_holds_nothing(&automaton);
    }
}

/// `PATHBELL_SEEDS=1000` makes a long run of the property tests.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("PATHBELL_SEEDS").map_or(2, |count| count.parse().unwrap())
}

#[test]
fn any_subscription_agrees_with_the_evaluator() {
    for seed in seeds() {
        compare_with_evaluator(seed, 800, Generator::subscription, |generator| {
            generator.document(3)
        });
    }
}

#[test]
fn events_with_over_64_hits_of_a_state_agree_with_the_evaluator() {
    for seed in seeds() {
        compare_with_evaluator(seed, 80, Generator::subscription, |generator| {
            generator.document(70)
        });
    }
}

/// Covers shapes on both sides of a mask's size, subtrees above the maximum height, and more names
/// than a symbol mask has bits.
#[test]
fn long_paths_in_tall_events_agree_with_the_evaluator() {
    fn name(rng: &mut fastrand::Rng) -> String {
        let names = if rng.u8(..6) == 0 { 90 } else { 2 };
        format!("e{}", rng.u8(..names))
    }
    fn element(rng: &mut fastrand::Rng, size: usize) -> String {
        let (name, mut inner, mut left) = (name(rng), String::new(), size - 1);
        if left == 1 {
            return match rng.bool() {
                true => format!("<{name} x='1'/>"),
                false => format!("<{name}>1</{name}>"),
            };
        }
        while left > 0 {
            let child = rng.usize(left.div_ceil(2)..=left);
            inner += &element(rng, child);
            left -= child;
        }
        format!("<{name}>{inner}</{name}>")
    }
    let subscription = |Generator(rng): &mut Generator| {
        let steps = (0..rng.u8(1..13)).map(|_| {
            let axis = if rng.u8(..3) == 0 { "//" } else { "/" };
            let test = if rng.bool() { "*".into() } else { name(rng) };
            format!("{axis}{test}")
        });
        steps.collect::<String>() + ["", "", "/@x", "//@*", "/text()"][rng.usize(..5)]
    };
    for seed in seeds() {
        // With the root, 63 and 127 nodes fill a mask.
        for size in [12, 63, 64, 127, 128, 150] {
            compare_with_evaluator(seed, 150, subscription, |Generator(rng)| element(rng, size));
        }
    }
}

/// Has enough subscriptions to fill lists of range pairs.
#[test]
fn bounds_on_two_numbers_agree_with_the_evaluator() {
    let subscription = |generator: &mut Generator| {
        let rng = &mut generator.0;
        let [one, other] = [(); 2].map(|()| {
            let (field, bound) = (["@x", "@y", "b"][rng.usize(..3)], rng.u8(..40));
            match rng.u8(..5) {
                0 => format!("{field} > {bound}"),
                1 => format!("{field} <= {bound}"),
                2 => format!("@k = {} and {field} > {bound}", rng.u8(..2)),
                _ => format!("{field} >= {bound} and {field} < {}", bound + rng.u8(1..9)),
            }
        });
        match rng.u8(..7) {
            0 => format!("//a[{one}][{other}]"),
            1 => format!("//a[{one}] and //a/a[{other}]"),
            2 => format!("//a[{one}] and //a[{other}]"),
            3 => format!("//a[{one}]/a[{other}]"),
            4 => format!("//a[{one}]//a/a[{other}]"),
            5 => format!("/a/a[a[{one}]][a[{other}]]"),
            _ => format!("/a/@x > {} and //a[{other}]", rng.u8(..40)),
        }
    };
    fn element(rng: &mut fastrand::Rng, depth: u8) -> String {
        let [k, x, y, b] = [2, 40, 40, 40].map(|end| rng.u8(..end));
        let inner: String = (0..depth).map(|_| element(rng, depth - 1)).collect();
        format!("<a k='{k}' x='{x}' y='{y}'><b>{b}</b>{inner}</a>")
    }
    for seed in seeds() {
        compare_with_evaluator(seed, 1500, subscription, |generator| {
            let depth = generator.0.u8(1..5);
            element(&mut generator.0, depth)
        });
    }
}

/// Few paths and many values make the tree deep, with bounds that differ in late digits.
#[test]
fn crowded_fields_agree_with_the_evaluator() {
    fn number(generator: &mut Generator) -> f64 {
        let rng = &mut generator.0;
        f64::from(rng.i8(-2..3))
            + f64::from(rng.i8(-3..4)) * [0.0, 0.25, 1e-4, 1e-13][rng.usize(..4)]
    }
    fn term(generator: &mut Generator) -> String {
        let field = ["@x", "@y", "b"][generator.0.usize(..3)];
        let (one, other) = (number(generator), number(generator));
        match generator.0.u8(..7) {
            0 => format!("{field} > {one}"),
            1 => format!("{field} <= {one}"),
            2 => format!("{field} >= {one} and {field} < {other}"),
            3 => format!(
                "({field} = {one} or {field} = {other} or {})",
                term(generator)
            ),
            4 => format!("contains({field}, '{one}')"),
            5 => format!("a[{}]", term(generator)),
            _ => format!("{field} = '{}'", one.round()),
        }
    }
    fn element(generator: &mut Generator, depth: u8) -> String {
        let [x, y, b, c] = [(); 4].map(|()| number(generator));
        let inner: String = (0..depth).map(|_| element(generator, depth - 1)).collect();
        format!(
            "<a x='{}' y='{y}'><b>{b}</b>{inner}<b>{c}</b></a>",
            x.round()
        )
    }
    let subscription = |generator: &mut Generator| {
        let [one, other] = [(); 2].map(|()| term(generator));
        match generator.0.u8(..5) {
            0 => format!("//a[{one}]"),
            1 => format!("/a[{one}]//a[{other}]"),
            2 => format!("//a[{one}] and //a[{other}]"),
            _ => format!("//a[{one}][{other}]"),
        }
    };
    for seed in seeds() {
        let document = |generator: &mut Generator| {
            let depth = [0, 1, 2, 2, 3, 4][generator.0.usize(..6)];
            element(generator, depth)
        };
        compare_with_evaluator(seed, 1000, subscription, document);
    }
}

#[test]
fn times_against_the_clock_agree_with_the_evaluator() {
    let subscription = |generator: &mut Generator| {
        let mut pick = |choices: &[&'static str]| choices[generator.0.usize(..choices.len())];
        let time = pick(&[
            "@x",
            "b",
            "b/@x",
            "number(@y)",
            "string(b)",
            "@x * 2",
            "../b",
        ]);
        let bound = pick(&["", " - 1", " - 2", " + 0.5", " - 4.5", " * 0", " - 1 div 0"]);
        let comparison = pick(&["<", "<=", ">", ">=", "=", "!="]);
        match generator.0.bool() {
            true => format!("//a[{time} {comparison} now(){bound}]"),
            false => format!("//b[now(){bound} {comparison} {time}]"),
        }
    };
    for seed in seeds() {
        compare_with_evaluator(seed, 300, subscription, |generator| generator.document(2));
    }
}

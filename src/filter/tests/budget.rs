//! How many steps a subscription takes, and what happens when they run out.

use super::*;

#[test]
fn a_subscription_over_its_budget_leaves_the_others_alone() {
    let costly = "count(//*[count(//*) > 1])";
    let shared_field = (0..20).map(|n| format!("{costly} > {n}"));
    let others = [
        "//b[@x = 1]",
        "//b[count(//b) > @x][@x = 1]",
        "//b[count(//b) < @x]",
        "//b[@x = 1] or //b[count(//b) < @x]",
    ];
    let automaton = automaton_of(others.map(String::from).into_iter().chain(shared_field));
    let xml = format!("<a>{}<b x='1'/></a>", "<b x='0'/>".repeat(200));
    let (document, mut scratch) = (Document::parse(&xml).unwrap(), Scratch::default());
    let found = automaton.matches(
        &document,
        Environment {
            steps: 5000,
            ..ENVIRONMENT
        },
        &mut scratch,
    );
    assert_eq!(sorted(found.matched), [1, 2, 4]);
    assert_eq!(
        sorted(found.over_budget),
        [3].into_iter().chain(5..25).collect::<Vec<_>>()
    );
}

fn within(steps: u64, subscription: &str, xml: &str) -> Option<bool> {
    let (automaton, mut scratch) = (automaton_of([subscription]), Scratch::default());
    let environment = Environment {
        steps,
        ..ENVIRONMENT
    };
    let found = automaton.matches(&Document::parse(xml).unwrap(), environment, &mut scratch);
    found.over_budget.is_empty().then_some(found.matched == [1])
}

#[test]
fn nested_predicates_take_steps_in_proportion_to_the_event() {
    let machine = |used: u8| format!("<m><c v='2'><k>1</k></c><d u='{used}' s='2'/></m>");
    for subscription in [
        "//m[d[@u > @s]]",
        "//m[c/@v > 1]/d[@u > @s]",
        "//m[c[@v > 1][k]][d/@u > d/@s]",
        "//m[c[@v = 3][k = 1] or d/@u > d/@s]",
        "//m[not(d[@u <= @s])]",
    ] {
        for (last, wanted) in [(1, false), (3, true)] {
            let xml = format!("<r>{}{}</r>", machine(1).repeat(2000), machine(last));
            let found = within(200_000, subscription, &xml);
            assert_eq!(found, Some(wanted), "{subscription}");
        }
    }
    for subscription in [
        "//a[.//a[.//a[.//a[.//a[@x > @y]]]]]",
        "//a[a]//a[a]//a[a]//a[@x > @y]",
    ] {
        for (x, wanted) in [(1, false), (3, true)] {
            let xml = format!(
                "{}<a x='{x}' y='2'/>{}",
                "<a>".repeat(60),
                "</a>".repeat(60)
            );
            let found = within(20_000, subscription, &xml);
            assert_eq!(found, Some(wanted), "{subscription}");
        }
    }
}

#[test]
fn an_early_match_skips_evaluating_the_later_candidates() {
    let machine = |id: u16| format!("<m id='{id}'><c/><d ref='{id}' u='3' s='2'/></m>");
    let site = format!("<s>{}</s>", (0..500).map(machine).collect::<String>());
    let xml = format!("<r>{site}{site}</r>");
    for subscription in [
        "//m[@id = //d/@ref]",
        "//m[d[@ref = //m/@id]]",
        "//m[c]/d[@ref = //m/@id]",
        "//s[m]/m[d[@u < count(../../m)]]",
        "//m[@id = //d/@ref][d[@u > @s]]",
    ] {
        let found = within(100_000, subscription, &xml);
        assert_eq!(found, Some(true), "{subscription}");
    }
}

#[test]
fn finding_ancestors_in_a_deep_event_takes_steps() {
    let with_depth = |depth: usize| {
        let (open, close) = ("<c>".repeat(depth), "</c>".repeat(depth));
        format!("<a><a>{open}{}{close}</a></a>", "<b x='1'/>".repeat(1000))
    };
    let subscription = "//a[not(.//b[@x = 1][not(@y)])]";
    assert_eq!(within(5000, subscription, &with_depth(1)), Some(false));
    assert_eq!(within(5000, subscription, &with_depth(60)), None);
}

/// Gives subscription 1 no steps, and adds up what each is charged.
#[derive(Default)]
struct TestMeter(BTreeMap<u64, u64>);

impl crate::filter::Meter for TestMeter {
    fn allowed_steps(&mut self, subscriptions: &[u64]) -> u64 {
        if subscriptions == [1] {
            0
        } else {
            ENVIRONMENT.steps
        }
    }

    fn charge(&mut self, subscriptions: &[u64], steps: u64) {
        *self.0.entry(subscriptions[0]).or_default() += steps;
    }
}

#[test]
fn a_meter_is_charged_for_entries_and_computed_fields_but_not_for_a_cheap_event() {
    let shared_field = (0..20).map(|n| format!("count(//*[count(//*) > 1]) > {n}"));
    let automaton = automaton_of(shared_field.chain(["//b[count(//b) < @x]".into()]));
    let matched = |width: usize| {
        let xml = format!("<a>{}</a>", "<b x='0'/>".repeat(width));
        let (document, mut meter) = (Document::parse(&xml).unwrap(), TestMeter::default());
        let mut scratch = Scratch::default();
        let found =
            automaton.matches_metered(&document, ENVIRONMENT, Some(&mut meter), &mut scratch);
        assert!(found.over_budget.is_empty());
        (found.matched.len(), meter.0)
    };
    assert_eq!(matched(1), (2, BTreeMap::new()));
    let (matches, mut charges) = matched(100);
    charges.retain(|_, steps| *steps >= 100 * 100);
    assert_eq!((matches, charges.len()), (20, 2), "{charges:?}");
    assert!(charges.contains_key(&21) && !charges.contains_key(&1));
}

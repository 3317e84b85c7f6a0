mod budget;
mod caches;
mod properties;

use std::collections::BTreeMap;

use super::index::{Children, MAX_ENTRIES, MAX_PAIRS, Strategy, TreeNode};
use super::nfa::StateId;
use super::program::{Op, siblings};
use super::*;
use crate::xml::Document;
use crate::xpath::generate::{ENVIRONMENT, parse};
use crate::xpath::{Environment, XPath};

fn automaton_of<T: AsRef<str>>(subscriptions: impl IntoIterator<Item = T>) -> Automaton {
    let mut automaton = Automaton::default();
    for (id, text) in (1..).zip(subscriptions) {
        automaton.insert(id, &parse(text.as_ref(), false).unwrap());
    }
    automaton
}

fn sorted(ids: &[u64]) -> Vec<u64> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    ids
}

fn matched(automaton: &Automaton, xml: &str) -> Vec<u64> {
    matched_with(automaton, xml, &mut Scratch::default())
}

fn matched_with(automaton: &Automaton, xml: &str, scratch: &mut Scratch) -> Vec<u64> {
    let document = Document::parse(xml).unwrap();
    sorted(automaton.matches(&document, ENVIRONMENT, scratch).matched)
}

#[test]
fn yfilters_example_shares_its_prefixes() {
    let paths = [
        "/a/b", "/a/c", "/a/b/c", "/a//b/c", "/a/*/c", "/a//c", "/a/*/*/c", "/a/b/c",
    ];
    let automaton = automaton_of(paths);
    let edges: BTreeMap<StateId, _> = automaton
        .catalog
        .nfa
        .edges()
        .map(|(edge, state)| (state, edge))
        .collect();
    let [q1, q2, q3, q4, q5, q6, q7, q8] = [1, 2, 3, 4, 5, 6, 7, 8].map(|id| {
        let subscription = automaton.subscriptions.query_of(id);
        let [Op::Exists { path, .. }] = *automaton.queries[subscription.unwrap()].program else {
            panic!("Q{id} is more than a path");
        };
        let before = |state: &StateId| edges.get(state).map(|edge| edge.from());
        let mut states: Vec<_> = std::iter::successors(Some(path.state), before).collect();
        states.reverse();
        states.split_off(1)
    });
    assert!(
        [&q2, &q3, &q4, &q5, &q6, &q7]
            .iter()
            .all(|query| query[0] == q1[0]),
        "all share /a"
    );
    assert_eq!(q3, q8);
    assert_eq!(q1, q3[..2], "Q3 passes through the final state of Q1");
    assert_eq!(q5[..2], q7[..2], "Q5 and Q7 share /a/*");
    assert!(
        edges[&q4[1]].is_descendant() && edges[&q6[1]].is_descendant(),
        "Q4 and Q6 leave /a by its loop"
    );
    assert_eq!((edges.len(), automaton.queries.len()), (11, 7));
    assert_eq!(automaton.to_dot().matches('ε').count(), 1);
    assert_eq!(
        matched(&automaton, "<a><b><c/></b></a>"),
        [1, 3, 4, 5, 6, 8]
    );
}

#[test]
fn indexing_keeps_the_edge_cases_of_xpath() {
    for (xpath, xml, matches) in [
        (
            "//p[@n = 'a'][@s = 0]",
            "<e><p n='a' s='1'/><p n='b' s='0'/></e>",
            false,
        ),
        (
            "//a[@x = 1]/b[@y = 1]",
            "<a x='1'><a><b y='1'/></a><b/></a>",
            false,
        ),
        ("//a[@x = 1]//a/b", "<a><a x='1'><b/></a></a>", false),
        ("/e/p[@s = 0][1]", "<e><p s='1'/><p s='0'/></e>", true),
        ("/e/p[1][@s = 0]", "<e><p s='1'/><p s='0'/></e>", false),
        ("/e[v != 1][v = 1]", "<e><v>1</v><v>2</v></e>", true),
        ("/e[@v != 1]", "<e/>", false),
        ("/e[@v != 1]", "<e v='x'/>", true),
        ("/e[v > 5 and v < 3]", "<e><v>1</v><v>9</v></e>", true),
        ("/e[contains(v, 'b')]", "<e><v>a</v><v>b</v></e>", false),
        ("/e[string(v) = '']", "<e/>", true),
        ("/e[@v = 0][@v >= 0][@v <= -0]", "<e v='-0'/>", true),
        ("/e[@v < 1 or @v >= 1]", "<e v='NaN'/>", false),
        ("/e[v = 'ab']", "<e><v>a<!-- --><i>b</i></v></e>", true),
        ("/e[count(v) < 1]", "<e/>", true),
        ("/e[sum(v[. > 1]) < 1]", "<e/>", true),
        ("//v[../w = 1]", "<e><w>1</w><f><v/></f></e>", false),
        ("//v[not(../w = 1)]", "<e><v/></e>", true),
        (
            "/e[contains(translate(., 'A', 'a'), 'ab')]",
            "<e>AB</e>",
            false,
        ),
        ("/e[translate(., 'AÖ', 'aö') = 'aö']", "<e>AÖ</e>", true),
    ] {
        // The other subscriptions make the tree split, so that it branches on the conditions.
        let others = (0..40).map(|n| xpath.replacen('[', &format!("[not(z{n})]["), 1));
        let automaton = automaton_of(others.chain([xpath.to_owned()]));
        assert_eq!(
            matched(&automaton, xml).len(),
            if matches { 41 } else { 0 },
            "{xpath}"
        );
    }
}

#[test]
fn what_users_often_write_is_indexed() {
    let is_indexed = |text: &str| is_indexed(&parse(text, false).unwrap());
    for text in [
        "/a//b/*",
        "//a[@x = 1 or b > 2]",
        "//a[not(b)]",
        "//a[@x != 'up']",
        "//a[contains(translate(., 'ABC', 'abc'), 'cab')]",
        "//a[seconds(@until) - now() < 14 * 86400]",
        "//a[@used div @size > 0.9]",
        "//a[1][@x = 'v']/following-sibling::b[@y > @x]",
        "count(//a[@x = 0]) > 2",
        "(//entry | //item)[contains(title, 'x')]",
        "//a[../b = 'v']",
        "//a[contains(/e/@k, 'v')]",
        "//a/parent::b[@x = 1]",
        "//a[normalize-space(b)]",
    ] {
        assert!(is_indexed(text), "{text}");
    }
    let unindexed = [
        "not(//a)",
        "//a[@x > @y]",
        "//a[@x = 1] or //a[b = c]",
        "true()",
    ];
    assert!(!unindexed.into_iter().any(is_indexed));
    assert_eq!(automaton_of(unindexed).unindexed(), unindexed.len());
}

#[test]
fn words_that_ignore_case_share_one_field() {
    let words = ["outage", "disk full", "down", "сбой", "авария", "отказ"];
    let automaton = automaton_of(words.map(|word| {
        let capitals = word.to_uppercase();
        format!("/e[contains(translate(., '{capitals}', '{word}'), '{word}')]")
    }));
    assert_eq!(automaton.catalog.expressions.len(), 2);
    assert_eq!(
        matched(&automaton, "<e>Disk FULL: OUTAGE, Сбой</e>"),
        [1, 2, 4]
    );
}

#[test]
fn the_evaluator_runs_only_for_subscriptions_whose_implied_tests_pass() {
    let xml = "<e k='h7'><m n='h7' at='-1000000'><n>h7</n><t>H7</t><l>5</l><c>1</c><d m='h7' u='9'/></m></e>";
    for shape in [
        "//m[substring(@n, string-length(@n) - string-length('h#') + 1) = 'h#']",
        "//m[translate(t, 'H', 'h') = translate('H#', 'H', 'h')]",
        "//m[normalize-space(translate(t, 'H#', 'h#')) = 'h#']",
        "sum(//d[@m = 'h#']/@u) div sum(//d[@m = 'h#']/@u) > 0.9",
        "round(//d[@m = 'h#']/@u) > 5",
        "//m[string-length(d[@m = 'h#']/@u) > 0]",
        "(//m[@n = 'h#']/l | //x[@n = 'h#']/l)[. > 4]",
        "(//m[@n = 'h#'])[1]/l > 4",
        "(//m | //x)[@n = 'h#']/l > 4",
        "(//m[@n = 'h#']/l | //m[@n = 'h#']/c) > 4",
        "//m[@n = 'h#']/l > //m/c",
        "//m[d[@m = 'h#']/@u > c]",
        "//l[translate(../t, 'H', 'h') = 'h#']",
        "//l[normalize-space(/e/@k) = 'h#']",
        "//l[(../n | ../x) = 'h#']",
        "//l[boolean(../n = 'h#')]",
        "count(//l[../n = 'h#']) > 0",
        "//m[@at < now() - #00000]",
        "//m[now() - #00000 > number(@at)]",
    ] {
        let automaton = automaton_of(
            (7..200)
                .filter(|n| *n == 7 || *n > 20)
                .map(|n| shape.replace('#', &n.to_string())),
        );
        let (document, mut scratch) = (Document::parse(xml).unwrap(), Scratch::default());
        crate::xpath::EVALUATIONS.set(0);
        let found = automaton.matches(&document, ENVIRONMENT, &mut scratch);
        assert_eq!(found.matched, [1], "{shape}");
        assert!(crate::xpath::EVALUATIONS.get() < 20, "{shape}");
    }
}

#[test]
fn a_guard_computes_nothing_at_every_element() {
    let automaton = automaton_of(["//alarm[ancestor::*[contains(normalize-space(), 'down')]]"]);
    assert_eq!(automaton.catalog.fields.len(), 0);
}

#[test]
fn a_common_condition_costs_nothing_wherever_it_is_written() {
    let subscriptions = (0..3000).map(|n| match n % 3 {
        0 => format!("/e[@type = 'x'][@host = 'h{n}']"),
        1 => format!("/e[@host = 'h{n}'][@type = 'x']"),
        _ => format!("/e[@type = 'x'] and /e[@load > {n} and @load < {n}.5]"),
    });
    let automaton = automaton_of(subscriptions);
    let entries_in = |node: &TreeNode| siblings(&node.entries).count();
    let fullest = automaton.tree.nodes.iter().map(entries_in).max();
    assert!(fullest <= Some(MAX_ENTRIES));
    assert_eq!(
        matched(&automaton, "<e type='x' host='h300' load='2000.25'/>"),
        [301, 2001]
    );
}

#[test]
fn lists_of_alternatives_do_not_multiply() {
    let list = |field: &str| {
        (0..12)
            .map(|n| format!("@{field} = {n}"))
            .collect::<Vec<_>>()
            .join(" or ")
    };
    let lists = ["a", "b", "c", "d", "e"].map(list).join("][");
    let automaton = automaton_of((0..20).map(|n| format!("/r[{lists}][not(z{n})]")));
    assert!(automaton.tree.positions.iter().count() < 100);
    assert_eq!(
        matched(&automaton, "<r a='1' b='2' c='3' d='4' e='5'><z0/></r>").len(),
        19
    );
}

#[test]
fn churn_does_not_grow_the_tree() {
    let subscription = |n: u64| {
        parse(
            &format!("//e{}[@a = 'v{n}'][contains(b, 'k{n}') or c > {n}]", n % 50),
            false,
        )
        .unwrap()
    };
    let mut automaton = Automaton::default();
    let mut peak_after = |ids: std::ops::Range<u64>| {
        for id in ids {
            automaton.insert(id, &subscription(id));
            automaton.remove(id.wrapping_sub(500));
        }
        automaton.tree.nodes.len()
    };
    assert!(peak_after(0..1000) + 50 >= peak_after(1000..5000));
}

#[test]
fn nodes_that_are_left_with_few_entries_merge_again() {
    let subscriptions = (0..600).map(|n| format!("/e[@host = 'h{}'][@port = {}]", n % 30, n / 30));
    let mut automaton = automaton_of(subscriptions);
    (61..=600).for_each(|id| assert!(automaton.remove(id)));
    let split = automaton
        .tree
        .nodes
        .iter()
        .filter(|node| node.is_split)
        .count();
    assert!(split <= 3, "{split} nodes are still split");
    assert_eq!(matched(&automaton, "<e host='h7' port='1'/>"), [38]);
}

#[test]
fn the_later_of_two_equal_ids_in_a_batch_wins() {
    let xpaths = ["/a", "/b", "/a", "/c", "/a"].map(|text| parse(text, false).unwrap());
    let mut automaton = Automaton::default();
    automaton.insert_all([1, 1, u64::MAX, 2, 2].into_iter().zip(&xpaths));
    assert_eq!(matched(&automaton, "<a/>"), [2, u64::MAX]);
    assert_eq!(matched(&automaton, "<b/>"), [1]);
    assert!(matched(&automaton, "<c/>").is_empty());
    automaton.insert(u32::MAX.into(), &xpaths[3]);
    assert_eq!(matched(&automaton, "<c/>"), [u64::from(u32::MAX)]);
}

#[test]
fn the_longest_paths_and_repetitive_keywords_are_matched() {
    let deep = "<a>".repeat(200) + &"a".repeat(3000) + &"</a>".repeat(200);
    let keywords =
        [20, 500, 2999, 3001].map(|length| format!("/a[contains(., '{}')]", "a".repeat(length)));
    let paths = ["/a[a]".repeat(199), "/a[a]".repeat(3000), "//a".repeat(200)];
    assert_eq!(
        matched(&automaton_of(keywords.into_iter().chain(paths)), &deep),
        [1, 2, 3, 5, 7]
    );
}

#[test]
fn matching_continues_while_subscriptions_change() {
    let automaton = std::sync::RwLock::new(automaton_of(["/e[@host = 'h']"]));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in 2..500 {
                let xpath = parse(&format!("/e[@host = 'h{id}']"), false).unwrap();
                automaton.write().unwrap().insert(id, &xpath);
                automaton.write().unwrap().remove(id / 2 + 1);
            }
        });
        let (document, mut scratch) = (
            Document::parse("<e host='h'/>").unwrap(),
            Scratch::default(),
        );
        for _ in 0..500 {
            assert_eq!(
                automaton
                    .read()
                    .unwrap()
                    .matches(&document, ENVIRONMENT, &mut scratch)
                    .matched,
                [1]
            );
        }
    });
}

#[test]
fn thousands_of_states_and_fields_stay_distinct() {
    let automaton = automaton_of((1..=3000).map(|n| format!("/e/c{n}[@v = {n}]")));
    let xml = "<e><c7 v='7'/><c8 v='7'/><c2998 v='2999'/><c2999 v='2999'/></e>";
    assert_eq!(matched(&automaton, xml), [7, 2999]);
}

#[test]
fn range_pairs_that_overflow_their_list_branch_on_rounded_bounds() {
    let bounds = |id: u64| (id % 37, id / 37);
    let ids = 1..=5 * MAX_PAIRS as u64;
    for form in [
        "//a[@x > X][@y < Y]",
        "//a[@x > X]/a[@y < Y]",
        "/a[@x > X] and //a[@y < Y]",
    ] {
        let mut automaton = automaton_of(ids.clone().map(bounds).map(|(x, y)| {
            form.replace('X', &x.to_string())
                .replace('Y', &y.to_string())
        }));
        let has = |is_wanted: fn(&Children) -> bool| {
            let mut branches = automaton
                .tree
                .nodes
                .iter()
                .flat_map(|node| node.branches.iter());
            branches.any(|branch| is_wanted(&branch.children))
        };
        assert!(has(
            |children| matches!(children, Children::Pairs(pairs) if pairs.len() == MAX_PAIRS)
        ));
        assert!(has(|children| matches!(children, Children::ByInterval(_))));
        for (x, y) in [(1, 0), (16, 8), (20, 3), (40, 0), (40, 30)] {
            let passes = |id: &u64| x > bounds(*id).0 && y < bounds(*id).1;
            let xml = format!("<a x='{x}' y='{y}'><a x='0' y='{y}'/></a>");
            let wanted: Vec<u64> = ids.clone().filter(passes).collect();
            assert_eq!(matched(&automaton, &xml), wanted, "{form} on {xml}");
        }
        assert!(ids.clone().all(|id| automaton.remove(id)));
        assert!(automaton.tree.root.is_none());
    }
}

use super::generate::{ENVIRONMENT, Generator, parse};
use super::*;
use crate::xml::Document;

const DOCUMENT: &str = r#"<!DOCTYPE r [<!ATTLIST c key ID #IMPLIED>]><?style big?>
<r xmlns:m="urn:n" xml:lang="en-GB"><a x="1" m:y="2">one<b>2</b><!--note--><b xml:id="i">3</b></a><m:a x="1e1"><c key="k" xmlns="urn:d"> é  ü </c></m:a><z/></r>"#;

/// A scalar's text, or the names of a node-set's nodes, with the value of those that have none.
fn shown(text: &str, strict: bool) -> String {
    let document = crate::xml::read::parse(DOCUMENT, &Default::default()).unwrap();
    let xpath = parse(text, strict).unwrap_or_else(|error| panic!("{text}: {error}"));
    match xpath.evaluate(document.root(), ENVIRONMENT).unwrap() {
        Value::Nodes(nodes) => {
            let name = |item: &Item| match item.written_name() {
                "" => item.text().into_owned(),
                name => name.to_owned(),
            };
            nodes.iter().map(name).collect::<Vec<_>>().join(" ")
        }
        scalar => scalar.string().into_owned(),
    }
}

fn check(cases: &[(&str, &str)]) {
    for (text, wanted) in cases {
        assert_eq!(shown(text, true), *wanted, "{text}");
    }
}

#[test]
fn all_thirteen_axes_select_in_document_order() {
    check(&[
        ("/r/a/child::node()", "one b note b"),
        ("/r/descendant::*", "a b b m:a c z"),
        ("/r/a/descendant-or-self::*", "a b b"),
        ("//b/parent::*", "a"),
        ("//b/ancestor::*", "r a"),
        ("//b/ancestor-or-self::*[2]", "a"),
        ("//b[1]/following-sibling::node()", "note b"),
        ("//z/preceding-sibling::*[1]", "m:a"),
        ("//b[2]/following::*", "m:a c z"),
        ("/r/a/@x/following::b", "b b"),
        ("//z/preceding::*[position() < 3]", "m:a c"),
        ("/r/n:a/@x/preceding::*", "a b b"),
        ("/r/a/attribute::*", "x m:y"),
        ("/r/a/@n:*/..", "a"),
        ("/r/namespace::*", "xml m"),
        ("string(/r/a/namespace::m)", "urn:n"),
        ("//*/self::z | /r/a/@x/self::x", "z"),
        (
            "(//z | //b)[last()] | /processing-instruction('style') | //comment()",
            "style note z",
        ),
        ("//*[1]", "r a b c"),
        ("/descendant::*[1]", "r"),
        ("//b[1.5] | //b[0] | //b[-1]", ""),
    ]);
}

#[test]
fn the_function_library_follows_the_recommendation() {
    check(&[
        (
            "concat(count(//b), '-', sum(//b), '-', last(), position())",
            "2-5-11",
        ),
        ("id('k i none')", "b c"),
        (
            "concat(name(/r/*[2]), ' ', local-name(/r/*[2]), ' ', namespace-uri(/r/*[2]))",
            "m:a a urn:n",
        ),
        ("concat(name(//@n:y), name(/), name(//none))", "m:y"),
        ("string(/r/a)", "one23"),
        (
            "starts-with('abc', '') and contains('abc', 'bc') and not(contains(//b, '3'))",
            "true",
        ),
        (
            "concat(substring-before('a/b/c', '/'), substring-after('a/b/c', '/'), substring-after('x', ''))",
            "ab/cx",
        ),
        ("substring('12345', 1.5, 2.6)", "234"),
        ("substring('12345', 0, 3)", "12"),
        (
            "concat(substring('12345', 0 div 0, 3), substring('12345', -1 div 0, 1 div 0))",
            "",
        ),
        ("substring('é2345', -42, 1 div 0)", "é2345"),
        (
            "concat(string-length(id('k')), normalize-space(id('k')))",
            "6é ü",
        ),
        ("translate('--aéa--', 'aé-a', 'AEx')", "xxAEAxx"),
        ("translate('--a--', 'a-', 'A')", "A"),
        ("count(//b[lang('EN')][lang('en-gb')][not(lang('e'))])", "2"),
        (
            "concat(boolean('0'), boolean(0), boolean(0 div 0), true(), false())",
            "truefalsefalsetruefalse",
        ),
        (
            "concat(floor(-1.5), ceiling(-1.5), round(-1.5), round(2.5), round(0.49999999999999994))",
            "-2-1-130",
        ),
        ("1 div round(-0.2)", "-Infinity"),
    ]);
}

#[test]
fn numbers_and_comparisons_follow_the_recommendation() {
    check(&[
        (
            "concat(1 div 0, ' ', 0 div 0, ' ', -0, ' ', 0.1 + 0.2)",
            "Infinity NaN 0 0.30000000000000004",
        ),
        (
            "concat(1000000 * 1000000 * 1000000 * 1000, ' ', 1 div 10000000)",
            "1000000000000000000000 0.0000001",
        ),
        (
            "concat(5 mod -2, -5 mod 2, 7 - 2 - 1, 1 + 2 * 3, --1)",
            "1-1471",
        ),
        (
            "concat(number(' -.5 '), number('5.'), number('.'), number('inf'), number('1-'))",
            "-0.55NaNNaNNaN",
        ),
        (
            "//b = 3 and //b != 3 and //b < //b and //b = //b and //b != //b",
            "true",
        ),
        (
            "//none = //none or //none != 'x' or //none < 1 or //z != //z",
            "false",
        ),
        (
            "//none = false() and //z > false() and 'a' = true() and '1.0' = 1 and '1.0' != '1'",
            "true",
        ),
        (
            "true() < 2 and 3 > 2 > 0 and not(3 > 2 > 1) and 1 < 2 = true()",
            "true",
        ),
        ("count(div | mod/and) * count(*) div 1", "0"),
    ]);
}

#[test]
fn the_departures_are_off_when_strict() {
    for (text, lenient, strict) in [
        ("//a | //c", "a m:a c", "a"),
        ("//@y", "", ""),
        ("//@x > 9", "true", "false"),
        ("number('+3')", "3", "NaN"),
    ] {
        assert_eq!(
            [shown(text, false), shown(text, true)],
            [lenient, strict],
            "{text}"
        );
    }
    assert_eq!(
        shown("seconds('1970-01-01T00:01:00Z') - now() + 1e1", false),
        "67"
    );
    assert_eq!(shown("//@x < 'abc'", true), "false");
    assert!(parse("now()", true).is_err() && parse("1e1", true).is_err());
    assert!(parse("a[b[c < now()]]", false).unwrap().uses_now());
    assert!(!parse("a[seconds(now) > 1]", false).unwrap().uses_now());
}

#[test]
fn the_functions_of_xpath_2_work_unless_strict() {
    for (text, wanted) in [
        ("concat(lower-case(//c), upper-case('éß'))", " é  ü ÉSS"),
        ("ends-with('a.it', '.it') and ends-with('a', '')", "true"),
        ("ends-with('a.it', 'a')", "false"),
        ("concat(abs(-2.5), abs(//none))", "2.5NaN"),
        ("concat(min(//b), max(//b | //@x))", "210"),
        ("concat(min(//none), max(//b | //c))", "NaNNaN"),
        (r"matches('wn042', '^WN\d+$', 'i')", "true"),
        (r"matches('wn042', '^WN\d+$')", "false"),
        ("matches('a\nb', '^b$', 'm')", "true"),
        ("matches('a\nb', 'a.b', 's')", "true"),
        ("matches('a\nb', 'a.b|^b')", "false"),
        ("matches('a #', 'a [ ] #', 'x')", "true"),
        ("matches('e', '[a-z-[aeiou]]')", "false"),
        ("matches('&', '[a&&b]')", "true"),
        ("matches('2', //b)", "true"),
        ("matches('(', concat('(', //none))", "false"),
    ] {
        assert_eq!(shown(text, false), wanted, "{text}");
        assert!(parse(text, true).is_err(), "{text}");
    }
}

#[test]
fn a_pattern_that_would_backtrack_takes_linear_steps() {
    let xml = format!("<a>{}!</a>", "a".repeat(10_000));
    let (document, xpath) = (Document::parse(&xml), parse("matches(., '^(a+)+$')", false));
    let (document, xpath) = (document.unwrap(), xpath.unwrap());
    let within = |steps| {
        let environment = Environment {
            steps,
            ..ENVIRONMENT
        };
        (xpath.evaluate(document.root(), environment)).map(|value| value.boolean())
    };
    assert_eq!([within(50_000), within(5000)], [Ok(false), Err(OverBudget)]);
}

#[test]
fn errors_give_the_position_and_a_hint() {
    for (text, position, words) in [
        ("", 1, "write an expression"),
        ("//é[@x == 1]", 9, "a single ="),
        ("//a[@x = 'up]", 10, "never closed"),
        ("//a[@x = ‘up’]", 10, "straight quotes"),
        ("//a[@x = 1", 11, "expected `]`, found the end"),
        ("//a AND //b", 5, "lower case"),
        ("a && b", 3, "write `and`"),
        ("//m:a", 3, "`m` is not bound"),
        ("//a[contain(., 'x')]", 5, "did you mean contains()?"),
        ("contains(.)", 1, "it takes 2"),
        ("count(@x = 1)", 1, "takes a path"),
        ("decendant::a", 1, "did you mean descendant::?"),
        ("@x = 1 | 2", 6, "joins only paths"),
        ("4 / 2", 3, "write `div`"),
        ("//a/string()", 5, "cannot be a step"),
        ("$limit", 1, "no variables"),
        ("ago(3600)", 1, "ago('1h')"),
        ("ago('0s')", 1, "above zero"),
        ("matches(., '(a')", 1, "unclosed group"),
        (r"matches(., '(a)\1')", 1, "backreferences"),
        ("matches(., 'a', 'g')", 1, "none of the flags"),
        (r"matches(., '(\w{99}){99}')", 1, "too large"),
        ("@at > '2026-01-05'", 7, "put seconds() around"),
        ("'high' <= @level", 1, "never true"),
        (&"(".repeat(5000), 65, "nests more than"),
        (&"-".repeat(5000), 65, "nests more than"),
        (&"1=".repeat(5000), 131, "nests more than"),
        (&"a".repeat(20_000), 16_385, "longer than"),
    ] {
        let error = parse(text, false).unwrap_err();
        assert!(
            error.position() == position && error.to_string().contains(words),
            "{text}: {error}"
        );
    }
}

#[test]
fn the_largest_expressions_fit_the_stack() {
    assert_eq!(shown(&["1"; 8000].join("+"), true), "8000");
    assert_eq!(shown(&format!("{}r", "r/../".repeat(3000)), true), "r");
    assert_eq!(
        shown(
            &format!("r{}{}", "[self::r".repeat(63), "]".repeat(63)),
            true
        ),
        "r"
    );
}

#[test]
fn the_work_on_a_large_view_is_linear() {
    let xml = format!("<v n='1'>{}</v>", "<r k='2'/>".repeat(5000));
    let document = Document::parse(&xml).unwrap();
    let last = document.root_element().children().last().unwrap();
    let fits = |text: &str, steps| {
        parse(text, false)
            .unwrap()
            .evaluate(
                last,
                Environment {
                    steps,
                    ..ENVIRONMENT
                },
            )
            .is_ok()
    };
    assert!(
        ["@k", "../@n", "preceding-sibling::r[1]/@k"]
            .iter()
            .all(|text| fits(text, 20))
    );
    assert!(
        ["/*/r", "//r[last()]", "//*//r", "//r/@k = //@n"]
            .iter()
            .all(|text| fits(text, 50_000))
    );
    assert!(!fits("//r[count(../r) = 1]", 1_000_000));
}

#[test]
fn a_displayed_tree_parses_to_itself() {
    let mut generator = Generator::new(1);
    let special = [
        "(/) * 2 - (3 - -a)",
        "(a | b)[1]//c",
        "-(1 = 1 = \"'\")",
        "a//./descendant::b[1]",
    ];
    for text in (0..2000)
        .map(|_| generator.subscription())
        .chain(special.map(String::from))
    {
        let xpath = parse(&text, true).unwrap();
        assert_eq!(
            parse(&xpath.expr().to_string(), true).unwrap().expr(),
            xpath.expr(),
            "{text}"
        );
    }
}

/// sxd-xpath departs from XPath where a node-set is compared, so these paths compare only scalars.
#[test]
fn paths_select_what_sxd_xpath_selects() {
    let axes = syntax::Axis::NAMES.map(|(name, _)| name);
    let axes: Vec<_> = axes
        .into_iter()
        .filter(|name| !["namespace", "attribute"].contains(name))
        .collect();
    let predicates = [
        "",
        "",
        "",
        "[1]",
        "[last()]",
        "[position() > 1][1]",
        "[@x]",
        "[not(b)]",
        "[string(@x) = '2']",
        "[count(*) mod 2 = 1]",
        "[contains(., 'up') or starts-with(@y, '2')]",
        "[string-length(normalize-space()) > 1][2]",
        "[substring(@x, 2, 2) = translate('xx', 'x', 'p')]",
    ];
    let (mut generator, mut selected) = (Generator::new(2), 0.0);
    for _ in 0..40 {
        let xml = generator.document(3);
        let (ours, theirs) = (
            Document::parse(&xml).unwrap(),
            sxd_document::parser::parse(&xml).unwrap(),
        );
        for _ in 0..40 {
            let rng = &mut generator.0;
            let mut step = || {
                let (axis, name) = (
                    rng.choice(&axes).unwrap(),
                    rng.choice(["a", "b", "*", "*"]).unwrap(),
                );
                format!("{axis}::{name}{}", rng.choice(predicates).unwrap())
            };
            let path = format!("//{}/{}", step(), step());
            let text =
                format!("count({path}) + count({path}/@y) * 1000 + count({path}/text()) * 1000000");
            let wanted = sxd_xpath::evaluate_xpath(&theirs.as_document(), &text)
                .unwrap()
                .number();
            let xpath = parse(&text, true).unwrap();
            assert_eq!(
                xpath.evaluate(ours.root(), ENVIRONMENT).unwrap().string(),
                wanted.to_string(),
                "{path} in {xml}"
            );
            selected += wanted.min(1.0);
        }
    }
    assert!(selected > 300.0, "only {selected} paths select anything");
}

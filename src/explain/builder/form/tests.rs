use fastrand::Rng;
use strum::VariantArray;

use super::edit::{self, add_group, group_repeated, remove};
use super::*;
use crate::explain::builder::Fields;
use crate::explain::builder::testing::{MACHINE, NOW, S1, learned, xpath};
use crate::xml::Document;

const PROCESS: &str = "/Event/Machine/DaemonsInfo/Process";

fn matches(expression: &str, document: &Document) -> bool {
    let xpath = xpath(expression);
    xpath.evaluate(document.root(), NOW).unwrap().boolean()
}

fn read(expression: &str) -> Option<Group> {
    from_xpath(xpath(expression).expr(), &learned(&[MACHINE]))
}

fn with_values(values: &[(&str, &str)]) -> Group {
    let values: Vec<_> = values.iter().map(|v| (v.0.into(), v.1.into())).collect();
    edit::with_values(&values, &learned(&[MACHINE]))
}

#[test]
fn ordinary_expressions_convert_to_forms() {
    for (expression, words) in [
        (
            S1,
            "RoleName is “ce-access-node” and Process › Status is below 1 \
             and Hostname contains “.ba.infn.it”",
        ),
        (
            "//GridICE:Event/GridICE:Site[contains(@Name, 'na.infn.it')] \
             and //GridICE:Event/GridICE:Site[GridICE:StorageLoad > 0.8]",
            "Name contains “na.infn.it” and StorageLoad is above 0.8",
        ),
        (
            "//Machine[@RoleName='ce']//Process[1 > @Status]",
            "some Machine where RoleName is “ce” and Process › Status is below 1",
        ),
        (
            "not(//Process[@Name='a' or @Name='b'][@Status>=1][@Status<=2])",
            "no Process where Name is one of “a”, “b” and Status is between 1 and 2",
        ),
        (
            "//Cert[seconds(@NotAfter) - now() < 14 * 24 * 3600]",
            "Cert › NotAfter is past or within the next 14 days",
        ),
        ("starts-with(//Load, '2')", "Load starts with 2"),
        ("//Source[@Error != '']", "Source › Error is not empty"),
        ("/Event", ""),
    ] {
        assert_eq!(read(expression).unwrap().words(), words);
    }
}

#[test]
fn expressions_that_a_form_cannot_express_are_not_converted() {
    for expression in [
        "count(//Process) > 1",
        "//Process[1]",
        "//Process[@Status < ../@Limit]",
        "//Process[/Event/@Key = 'a']",
        "contains(//Process/@Name, 'ssh')",
        "contains(//Unknown, 'a')",
        "//Machine[normalize-space(@RoleName) != 'a']",
        "//Machine[contains(@Hostname, '')]",
        "//Load[. = 'a\nb']",
        "/",
        &"/a[b]".repeat(2000),
    ] {
        assert_eq!(read(expression), None, "{expression}");
    }
}

#[test]
fn conditions_on_a_repeated_element_bind_to_the_same_one() {
    let (name, status) = (format!("{PROCESS}/@Name"), format!("{PROCESS}/@Status"));
    let form = with_values(&[(&name, "sshd"), (&status, "0")]);
    let written = format!("{PROCESS}[@Name = 'sshd' and @Status = 0]");
    assert_eq!(to_xpath(&form), written);
    assert!(!matches(&written, &Document::parse(MACHINE).unwrap()));

    let two = with_values(&[(&name, "a"), (&status, "0"), (&name, "b"), (&status, "1")]);
    assert_eq!(
        to_xpath(&two),
        format!(
            "{PROCESS}[@Name = 'a' and @Status = 0] and {PROCESS}[@Name = 'b' and @Status = 1]"
        )
    );
}

#[test]
fn a_saved_form_reopens_as_it_was() {
    let name = format!("{PROCESS}/@Name");
    let form = with_values(&[("/Event/Machine/Load", "2.5"), (&name, "it's \"x\"")]);
    let mut reopened = read(&to_xpath(&form)).unwrap();
    group_repeated(&mut reopened, &learned(&[MACHINE]));
    assert_eq!(reopened, form);
}

#[test]
fn places_are_tested_on_the_fields_that_hold_them() {
    let xml = "<Event><A><area><circle>45,7 20</circle></area><point>45.5 7</point></A></Event>";
    let (document, fields) = (Document::parse(xml).unwrap(), learned(&[xml]));
    for (field, values, words, is_match) in [
        ("area", "45.1, 7", "A › area covers 45.1, 7", true),
        ("area", "46 7", "A › area covers 46 7", false),
        (
            "point",
            "60|45 7",
            "A › point is within 60 km of 45 7",
            true,
        ),
        (
            "point",
            "50|45 7",
            "A › point is within 50 km of 45 7",
            false,
        ),
    ] {
        let mut form = Group::default();
        edit::add_condition(&mut form, &[]);
        edit::choose_field(&mut form, &[0], &format!("/Event/A/{field}"), &fields);
        form.condition_at(&[0]).unwrap().values = values.split('|').map(Into::into).collect();
        let written = to_xpath(&form);
        assert_eq!(matches(&written, &document), is_match, "{written}");
        assert!(words.ends_with(&form.words()), "{}", form.words());
        assert_eq!(from_xpath(xpath(&written).expr(), &fields), Some(form));
    }
}

#[test]
fn removing_the_last_condition_removes_its_group() {
    let mut form = with_values(&[(&format!("{PROCESS}/@Name"), "a")]);
    assert_eq!(add_group(&mut form, &[0]), Some(vec![0, 1, 0]));
    remove(&mut form, &[0, 0]);
    remove(&mut form, &[0, 0, 0]);
    assert_eq!(form, Group::default());
}

#[test]
fn values_with_quotes_and_markup_match_literally() {
    for value in ["'", "\"", "a'b\"c", "'\"'", "'] | //*['", "é \\ <&>"] {
        let escaped = quick_xml::escape::escape(value);
        let xml = format!("<Event><V>{escaped}</V><W>\n  {escaped}\n</W><X>other</X></Event>");
        let (document, fields) = (Document::parse(&xml).unwrap(), learned(&[&xml]));
        for (field, expected) in [("/Event/V", true), ("/Event/W", true), ("/Event/X", false)] {
            let written = to_xpath(&edit::with_values(&[(field.into(), value.into())], &fields));
            assert_eq!(matches(&written, &document), expected, "{written}");
        }
    }
}

#[test]
fn each_test_matches_the_expected_events() {
    let xml =
        "<Event><n>1</n><n>9</n><t>2026-01-05T12:00:00Z</t><p>2026-01-05T08:00:00Z</p></Event>";
    let document = Document::parse(xml).unwrap();
    for (field, test, values, expected) in [
        ("n", Test::Between, &["2", "8"][..], false),
        ("n", Test::Between, &["9", "9"], true),
        ("n", Test::Contains, &["9"], true),
        ("n", Test::Lacks, &["9"], false),
        ("n", Test::OneOf, &["", "3", "9"], true),
        ("absent", Test::IsNot, &["1"], false),
        ("t", Test::EndsWith, &["00Z"], true),
        ("t", Test::Matches, &[r"^\d{4}-01"], true),
        ("@absent", Test::Matches, &["^$"], false),
        ("absent", Test::Missing, &[], true),
        ("t", Test::WithinNext, &["3", "hours"], true),
        ("t", Test::WithinNext, &["90", "minutes"], false),
        ("p", Test::WithinNext, &["3", "hours"], false),
        ("p", Test::DueWithin, &["3", "hours"], true),
        ("p", Test::OlderThan, &["1", "hours"], true),
        ("p", Test::OlderThan, &["1", "days"], false),
        ("p", Test::NewerThan, &["1", "days"], true),
    ] {
        let condition = Condition {
            field: format!("/Event/{field}"),
            test,
            reading: Reading::Exact,
            ignores_case: false,
            values: values.iter().map(|value| value.to_string()).collect(),
        };
        let written = to_xpath(&Group::of(Join::All, vec![Part::Condition(condition)]));
        assert_eq!(matches(&written, &document), expected, "{written}");
    }
}

#[test]
fn a_test_can_ignore_case() {
    let document = Document::parse("<Event s='ÄRGER im Haus'/>").unwrap();
    for (test, value) in [
        (Test::Is, "ärger IM haus"),
        (Test::Contains, "Ärger"),
        (Test::Matches, "^är"),
    ] {
        for ignores_case in [false, true] {
            let condition = Condition {
                field: "/Event/@s".to_owned(),
                test,
                ignores_case,
                values: vec![value.to_owned()],
                ..Condition::default()
            };
            let written = to_xpath(&Group::of(Join::All, vec![Part::Condition(condition)]));
            assert_eq!(matches(&written, &document), ignores_case, "{written}");
        }
    }
}

#[test]
fn conditions_on_change_compare_the_same_element_and_reopen_as_they_were() {
    let event = |used| {
        format!("<Event><M><Disk Mount='/a' Used='1'/><Disk Mount='/b' Used='{used}'/></M></Event>")
    };
    let (before, now) = (event(50), event(60));
    let (document, fields) = (Document::parse(&now).unwrap(), learned(&[&now]));
    for (test, values, words, expected) in [
        (Test::Changes, &[][..], "changes", true),
        (
            Test::ChangesTo,
            &["50", "60"],
            "changes from 50 to 60",
            true,
        ),
        (Test::ChangesTo, &["1", "60"], "changes from 1 to 60", false),
        (Test::ChangesTo, &["", "60"], "changes to 60", true),
        (Test::ChangesTo, &["60", ""], "changes from 60", false),
        (Test::RisesBy, &["10"], "rises by 10", true),
        (Test::RisesBy, &["11", "", "1h"], "rises by 11 in 1h", false),
        (Test::RisesBy, &["20", "%"], "rises by 20%", true),
        (Test::FallsBy, &["1", "%", "5m"], "falls by 1% in 5m", false),
        (
            Test::WillReach,
            &["100", "4h", "1h"],
            "will reach 100 within 4h",
            true,
        ),
        (
            Test::WillReach,
            &["100", "3h", "1h"],
            "will reach 100 within 3h",
            false,
        ),
        (
            Test::WillFallTo,
            &["-5", "1d", "1h"],
            "will fall to -5 within 1d",
            false,
        ),
    ] {
        let picked = [("Mount", "/b"), ("Used", "0")]
            .map(|(name, value)| (format!("/Event/M/Disk/@{name}"), value.to_owned()));
        let mut form = edit::with_values(&picked, &fields);
        let used = form.condition_at(&[0, 1]).unwrap();
        (used.test, used.values) = (test, values.iter().map(|value| value.to_string()).collect());
        let written = to_xpath(&form);
        let xpath = xpath(&written);
        let past = Vec::from_iter(
            xpath
                .moments()
                .into_iter()
                .map(|at| (at, Document::parse(&before).unwrap())),
        );
        let value = xpath
            .evaluate_with_past(document.root(), &past, NOW)
            .unwrap();
        assert_eq!(value.boolean(), expected, "{written}");
        assert!(
            !matches(&written, &document),
            "a first event is no change: {written}"
        );
        let reopened =
            from_xpath(xpath.expr(), &fields).unwrap_or_else(|| panic!("not read: {written}"));
        assert_eq!(
            reopened.words(),
            format!("some Disk where Mount is “/b” and Used {words}")
        );
        assert_eq!(to_xpath(&reopened), written);

        assert_eq!(edit::ambiguous_change(&form, &fields), None);
        remove(&mut form, &[0, 0]);
        assert!(
            edit::ambiguous_change(&form, &fields)
                .unwrap()
                .contains("several of Disk")
        );
    }
    assert_eq!(read("//Load[. != previous()//Cores]"), None);
}

const TEXTS: [&str; 8] = ["1", "1.0", "2", "-3", "A", " a", "a'\"b", "1767608000"];
const NAMES: [&str; 3] = ["a", "or", "text"];

fn pick<T: Copy>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())]
}

fn random_path(rng: &mut Rng, scope: &str) -> String {
    let mut path = match scope {
        "" => pick(rng, &["/Event", "//a"]).to_owned(),
        _ => scope.to_owned(),
    };
    for _ in 0..rng.usize(..2) {
        path.extend([pick(rng, &["/", "/", "//"]), pick(rng, &NAMES)]);
    }
    path
}

fn random_condition(rng: &mut Rng, scope: &str) -> Condition {
    let endings = ["", "", "/@x", "/@x", "//@x", "/@*[local-name() = 'y']"];
    let tests = Test::VARIANTS
        .iter()
        .copied()
        .filter(|test| !test.reads_past());
    let test = pick(rng, &Vec::from_iter(tests));
    let mut values = vec![pick(rng, &TEXTS).to_owned(), pick(rng, &TEXTS).to_owned()];
    if test.operands() == Operands::Duration {
        values[1] = pick(rng, &UNITS).0.to_owned();
    }
    Condition {
        field: random_path(rng, scope) + pick(rng, &endings),
        test,
        reading: pick(rng, &[Reading::Exact, Reading::Number, Reading::Trimmed]),
        ignores_case: rng.u8(..4) == 0,
        values,
    }
}

fn random_group(rng: &mut Rng, outer: &str, depth: usize) -> Group {
    let mut group = Group::of(pick(rng, &[Join::All, Join::Any, Join::None]), Vec::new());
    if depth > 0 && rng.bool() {
        group.element = Some(format!("{}/{}", random_path(rng, outer), pick(rng, &NAMES)));
        group.is_absent = rng.bool();
    }
    let scope = group.scope(outer).to_owned();
    for _ in 0..rng.usize(1..4) {
        group.parts.push(match depth < 2 && rng.u8(..3) == 0 {
            true => Part::Group(random_group(rng, &scope, depth + 1)),
            false => Part::Condition(random_condition(rng, &scope)),
        });
    }
    group
}

fn random_element(rng: &mut Rng, name: &str, depth: usize) -> String {
    let text = |rng: &mut Rng| quick_xml::escape::escape(pick(rng, &TEXTS)).into_owned();
    let attribute = match pick(rng, &["x", "x", "n:y", ""]) {
        "" => String::new(),
        attribute => format!("{attribute}='{}'", text(rng)),
    };
    let mut content = String::new();
    for _ in 0..rng.usize(..5 - depth) {
        let name = pick(rng, &NAMES);
        content += &random_element(rng, name, depth + 1);
    }
    if content.is_empty() && rng.u8(..8) > 0 {
        content = text(rng);
    }
    format!("<{name} xmlns:n='urn:n' {attribute}>{content}</{name}>")
}

#[test]
fn random_forms_keep_their_meaning_through_xpath() {
    let mut rng = Rng::with_seed(5);
    let events: Vec<String> = (0..12)
        .map(|_| random_element(&mut rng, "Event", 0))
        .collect();
    let documents: Vec<_> = events.iter().map(|e| Document::parse(e).unwrap()).collect();
    let fields = learned(&events.iter().map(String::as_str).collect::<Vec<_>>());
    let results = |form: &Group| -> Vec<bool> {
        let xpath = xpath(&to_xpath(form));
        let result = |document: &Document| xpath.evaluate(document.root(), NOW).unwrap().boolean();
        documents.iter().map(result).collect()
    };
    let mut selective = 0;
    for _ in 0..1000 {
        let form = random_group(&mut rng, "", 0);
        let (written, expected) = (to_xpath(&form), results(&form));
        let mut reopened = from_xpath(xpath(&written).expr(), &Fields::default())
            .unwrap_or_else(|| panic!("not read: {written}"));
        assert_eq!(results(&reopened), expected, "{written}\n{reopened:?}");
        assert!(reopened.conditions().iter().all(|c| c.problem().is_none()));
        group_repeated(&mut reopened, &fields);
        assert_eq!(results(&reopened), expected, "{written}\n{reopened:?}");
        selective += usize::from(expected.contains(&true) && expected.contains(&false));
    }
    assert!(selective > 400, "only {selective} forms told events apart");
}

#[test]
fn a_corrected_field_keeps_the_typed_value() {
    let mut form = with_values(&[("/Event/Machine/@Hostname", "worker-node")]);
    let field = "/Event/Machine/@RoleName";
    edit::choose_field(&mut form, &[0], field, &learned(&[MACHINE]));
    assert_eq!(form.words(), "RoleName is “worker-node”");
}

#[test]
fn any_change_of_one_thing_is_written_and_read_back() {
    let mut form = with_values(&[("/Event/@Key", "a")]);
    edit::add_condition(&mut form, &[]);
    edit::choose_field(&mut form, &[1], MATCH_ALL, &learned(&[MACHINE]));
    let written = to_xpath(&form);
    assert_eq!(written, "/Event[@Key = 'a'] and previous()");
    let read = from_xpath(xpath(&written).expr(), &Fields::default());
    assert_eq!(read, Some(form));
}

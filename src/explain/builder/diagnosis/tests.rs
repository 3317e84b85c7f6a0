use super::*;
use crate::explain::builder::testing::{MACHINE, NOW, S1, learned, xpath, xpath_in};

const WORKER: &str = r#"<Event xmlns="urn:gridice" Type="Machine" Key="wn1.na.infn.it">
  <Machine Hostname="wn1.na.infn.it" RoleName="worker-node"/></Event>"#;

fn diagnosed(xpath: XPath) -> (MatchCounts, Diagnosis) {
    let (analyzer, mut counts) = (Analyzer::new(xpath), MatchCounts::default());
    for event in [WORKER, MACHINE] {
        analyzer.count(&Document::parse(event).unwrap(), NOW, &mut counts);
    }
    let diagnosis = analyzer.diagnose(&counts, &learned(&[WORKER, MACHINE]));
    (counts, diagnosis)
}

fn clause_results(expression: &str) -> Vec<String> {
    let clause_results = diagnosed(xpath(expression)).1.conditions.into_iter();
    let line = |v: ClauseResult| format!("{}: {} {}", v.condition, v.alone, v.without);
    clause_results.map(line).collect()
}

#[test]
fn matches_and_missing_fields_are_counted() {
    let (counts, diagnosis) = diagnosed(xpath(S1));
    assert_eq!((counts.things, counts.matching), (2, 1));
    let lack = MissingField {
        field: "DaemonsInfo › Process › Status".into(),
        things: 1,
    };
    assert_eq!(diagnosis.lacking, [lack]);
    assert!(diagnosis.conditions.is_empty() && diagnosis.hints.is_empty());
    assert_eq!(diagnosed(xpath("not(//Load)")).1.lacking, []);
}

#[test]
fn the_condition_that_no_thing_meets_is_named() {
    assert_eq!(
        clause_results("/Event/Machine[contains(@Hostname, 'infn') and Load > 9]"),
        ["Hostname contains “infn”: 2 0", "Load is above 9: 0 2"]
    );
    assert_eq!(
        clause_results("//Process[@Name = 'sshd'][@Status = 0] and count(//Load) = 1"),
        [
            "Process › Name is “sshd”: 1 1",
            "Process › Status is 0: 1 1",
            "count(//Load) = 1: 1 0"
        ]
    );
}

#[test]
fn an_unknown_path_gets_a_hint() {
    for (expression, hint) in [
        ("//Proces[@Status = 0]", "Did you mean Process?"),
        ("//Machine[@hostname = 'a']", "Did you mean @Hostname?"),
        ("//Machine[Hostname = 'a']", "write @Hostname instead"),
        ("//Machine[@Load > 1]", "write Load instead"),
        ("/Machine", "but at /Event/Machine."),
        ("//Load or not(//@Stats)", "Did you mean @Status?"),
        ("//Load[../@Rolename = 'a']", "Did you mean @RoleName?"),
        (
            "//other:Load",
            "urn:gridice, but other stands for urn:other",
        ),
        ("//@GridICE:Status", "Status is in no namespace"),
        ("//Zebra", "Nothing is named Zebra."),
    ] {
        let hints = diagnosed(xpath(expression)).1.hints;
        assert!(hints.len() == 1 && hints[0].contains(hint), "{hints:?}");
    }
    let hints = diagnosed(xpath_in("//Load", true)).1.hints;
    assert!(hints[0].starts_with("Load is in the namespace urn:gridice"));
}

#[test]
fn a_path_into_an_earlier_event_is_checked_too() {
    let fields = learned(&[WORKER, MACHINE]);
    let hints = |expression: &str| Analyzer::new(xpath(expression)).unknown_paths(&fields);
    assert!(hints("//Machine[Load > 2 * previous()//Load]").is_empty());
    assert_eq!(
        hints("//Machine[Load > 2 * ago('1h')/Load]"),
        ["Load is not at that place, but at /Event/Machine/Load."]
    );
}

#[test]
fn an_unknown_value_gets_a_hint() {
    for (expression, hint) in [
        ("//@Name = 'gatekeper'", "Did you mean “gatekeeper”?"),
        ("//@Name = 'gatekeepe'", "Did you mean “gatekeeper”?"),
        ("//@Hostname = 'ba.infn.it'", "try “contains”"),
        (
            "//Machine[contains(@Hostname, 'INFN')]",
            "Capitals and spaces",
        ),
        ("//@Status > 80", "run from 0 to 1"),
        ("//@RoleName > 1", "no numbers"),
        ("//@RoleName[seconds(.) < now()]", "no times"),
    ] {
        let result = diagnosed(xpath(expression)).1.conditions.remove(0);
        assert!(result.hint.as_ref().unwrap().contains(hint), "{result:?}");
    }
}

#[test]
fn running_out_of_steps_is_counted_and_not_explained_as_an_absence() {
    let (analyzer, mut counts) = (Analyzer::new(xpath(S1)), MatchCounts::default());
    let environment = Environment { steps: 3, ..NOW };
    assert!(!analyzer.count(&Document::parse(MACHINE).unwrap(), environment, &mut counts));
    assert_eq!(counts.over_budget, 1);
    let diagnosis = analyzer.diagnose(&counts, &learned(&[MACHINE]));
    assert_eq!(diagnosis, Diagnosis::default());
}

#[test]
fn mistakes_cause_a_warning_but_healthy_things_do_not() {
    for (expression, doubts) in [
        ("//Process[@Status < 0]", 0),
        ("//Process[@Name != 'sshdd' and @Status > 7]", 0),
        ("//Process[@Name = 'sshdd']", 1),
        ("//Process[@State < 1]", 1),
    ] {
        let counted = diagnosed(xpath(expression)).1.doubts();
        assert_eq!(counted.len(), doubts, "{counted:?}");
        let fields = learned(&[WORKER, MACHINE]);
        assert_eq!(Analyzer::new(xpath(expression)).doubts(&fields), counted);
    }
}

#[test]
fn a_value_that_a_partial_sample_may_have_missed_causes_no_warning() {
    let analyzer = Analyzer::new(xpath("//Machine[@Hostname = 'wn2.na.infn.it']"));
    let mut fields = learned(&[WORKER, MACHINE]);
    assert_eq!(analyzer.doubts(&fields).len(), 1);
    fields.is_partial = true;
    assert_eq!(analyzer.doubts(&fields).len(), 0);
}

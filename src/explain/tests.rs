use super::*;
use crate::model::{Limits, Time};
use crate::xpath::Dialect;

const MACHINE: &str = r#"<Event Type="Machine" Key="ce.ba.infn.it">
  <Machine Hostname="ce.ba.infn.it" RoleName="ce-access-node">
    <Load>7.5</Load><Cores>4</Cores>
    <DaemonsInfo>
      <Process Name="sshd" Status="1"/><Process Name="gatekeeper" Status="0"/><Process Name="ntpd" Status="1"/>
    </DaemonsInfo>
    <Storage><Filesystem Mount="/" Used="20"/><Filesystem Mount="/var" Used="95"/></Storage>
  </Machine>
</Event>"#;

fn lines(xpath: &str, xml: &str, steps: u64) -> String {
    let dialect = Dialect {
        namespaces: &Default::default(),
        strict: false,
        limits: &Limits::default(),
    };
    let xpath = XPath::parse(xpath, &dialect).unwrap();
    let environment = Environment {
        now: Time(0),
        steps,
    };
    let earlier = xml.replace("7.5", "2").replace("95", "50");
    let past = xpath.moments().into_iter();
    let past = Vec::from_iter(past.map(|moment| (moment, Document::parse(&earlier).unwrap())));
    let found = evidence(&xpath, &Document::parse(xml).unwrap(), &past, environment);
    let lines: Vec<_> = found
        .iter()
        .map(|line| format!("{}: {}", line.label, line.value))
        .collect();
    lines.join("; ")
}

fn check(cases: &[(&str, &str)]) {
    for (xpath, wanted) in cases {
        assert_eq!(lines(xpath, MACHINE, 100_000), *wanted, "{xpath}");
    }
}

#[test]
fn a_match_shows_the_values_that_caused_it() {
    check(&[
        (
            "//Event/Machine[@RoleName = 'ce-access-node'] and //Event/Machine/DaemonsInfo/Process[@Status < 1]
             and //Event/Machine[contains(@Hostname, '.ba.infn.it')]",
            "Machine RoleName: ce-access-node; Process gatekeeper Status: 0; Machine Hostname: ce.ba.infn.it",
        ),
        ("//Process[@Name = 'gatekeeper'][@Status = 0]", "Process gatekeeper Status: 0"),
        ("//Process[@Name = 'ntpd']", "Process Name: ntpd"),
        ("90 < //Filesystem/@Used", "Filesystem /var Used: 95"),
        ("//Machine[Load > 5 or Cores > 8][Load < 9]", "Machine Load: 7.5"),
        ("//Machine[Load div Cores > 1]", "Machine Load: 7.5; Machine Cores: 4"),
        ("//Machine[not(DaemonsInfo/Process[@Name = 'crond'])]", "DaemonsInfo Process crond: missing"),
        ("count(//Process[@Status = 0]) > 0", "Number of matching Process: 1; Process gatekeeper Status: 0"),
        ("//Storage", "Storage: present"),
    ]);
}

#[test]
fn a_non_match_shows_the_current_values() {
    check(&[
        ("//Machine[Load > 10]", "Machine Load: 7.5"),
        (
            "//Process[@Status < 1 and @Name = 'sshd']",
            "Process sshd Status: 1",
        ),
        (
            "//Machine[@RoleName = 'worker']//Filesystem[@Used > 90]",
            "Machine RoleName: ce-access-node; Filesystem /var Used: 95",
        ),
        (
            "//Filesystem[@Used > 99]",
            "Filesystem / Used: 20; Filesystem /var Used: 95",
        ),
        (
            "//Machine[Temperature > 80]",
            "Machine Temperature: missing",
        ),
    ]);
}

#[test]
fn evidence_is_limited_in_length_and_lines() {
    let text = format!("{} outage {}", "é".repeat(500), "z".repeat(500));
    let feed = format!("<Event><entry><summary>{text}</summary></entry></Event>");
    let shown = lines("//entry[contains(summary, 'outage')]", &feed, 100_000);
    assert!(
        shown.starts_with("entry summary: …é") && shown.contains(" outage "),
        "{shown}"
    );
    assert!(shown.chars().count() < 140);

    let rows: String = (0..500)
        .map(|n| format!("<r id='r{n}' a='1' b='2' c='3'/>"))
        .collect();
    let shown = lines(
        "//r[@a > 0][@b > 0][@c > 0]",
        &format!("<e>{rows}</e>"),
        100_000,
    );
    assert_eq!(shown.split("; ").count(), MAX_LINES);
}

#[test]
fn an_exhausted_budget_keeps_what_was_found() {
    let xpath = "/Event/@Type = 'Machine' and //*[count(//*[count(//*) > 1]) > 1]";
    assert_eq!(lines(xpath, MACHINE, 200), "Event Type: Machine");
}

#[test]
fn an_earlier_value_joins_the_present_one() {
    check(&[
        (
            "//Load > 2 * previous()//Load",
            "Machine Load: was 2, now 7.5",
        ),
        ("previous()//Load = 2", "Machine Load: was 2"),
        (
            "//Filesystem[@Mount = '/var'][@Used > ago('1h')//Filesystem[@Mount = '/var']/@Used]",
            "Filesystem /var Used: was 50 (1h ago), now 95",
        ),
    ]);
}

use super::*;
use crate::explain::builder::testing::{MACHINE, learned};

#[test]
fn fields_have_kinds_samples_and_counts() {
    let other = "<Event><Machine RoleName='wn' Id='007' Seen='1396016571'><Load>\n 7 </Load></Machine></Event>";
    let fields = learned(&[MACHINE, other, other]);
    let field = |path: &str| fields.get(path).unwrap();
    for (path, kind) in [
        ("//Load", FieldKind::Number),
        ("//@Booted", FieldKind::Time),
        ("//@Seen", FieldKind::UnixTime),
        ("//@Id", FieldKind::Text),
        ("/Event/x:Machine/DaemonsInfo", FieldKind::Element),
    ] {
        assert_eq!(field(path).kind(), kind, "{path}");
    }
    assert_eq!(field("//@RoleName").samples(), ["wn", "ce-access-node"]);
    assert_eq!(field("//Load").range, Some((2.5, 7.0)));
    assert!(field("//Load").is_padded && !field("//@RoleName").is_padded);
    assert!(field("//Process").repeats && !field("//Load").repeats);
    assert_eq!((field("//Process").events, field("//Load").events), (1, 3));
}

#[test]
fn the_parts_that_values_share_are_suggested() {
    let hosts = [
        "ce.ba.it",
        "wn-1.ba.it",
        "wn-2.ba.it",
        "ce.na.it",
        "se.na.it",
    ];
    let hosts: String = hosts.map(|host| format!("<h>{host}</h>")).concat();
    let fields = learned(&[&format!("<a>{hosts}</a>")]);
    let first = |test| fields.get("//h").unwrap().suggestions(test)[..2].to_vec();
    assert_eq!(first(Test::Contains), [".ba.it", ".na.it"]);
    assert_eq!(first(Test::StartsWith), ["ce.", "wn-"]);
    assert_eq!(first(Test::Is), ["ce.ba.it", "ce.na.it"]);
}

#[test]
fn fields_and_samples_are_limited() {
    let long = "x".repeat(10_000);
    let elements = (0..2000).map(|n| format!("<v>{n}</v><w>{long}</w><e{n}/>"));
    let fields = learned(&[&format!("<a>{}</a>", elements.collect::<String>())]);
    assert!(fields.is_truncated);
    assert_eq!(fields.all().len(), MAX_FIELDS);
    let (many, long) = (fields.get("/a/v").unwrap(), fields.get("/a/w").unwrap());
    assert_eq!((many.samples().len(), many.has_more), (MAX_SAMPLES, true));
    assert_eq!(many.range, Some((0.0, 1999.0)));
    assert!(long.samples().is_empty() && long.example.len() < 200);
}

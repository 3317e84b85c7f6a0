use super::catalog::{Table, parents_first};
use super::rows::{Digest, Value};

fn order(tables: &[(&str, &[&str])]) -> Result<Vec<String>, String> {
    let table = |(name, parents): &(&str, &[&str])| Table {
        name: name.to_string(),
        parents: parents.iter().map(|parent| parent.to_string()).collect(),
        ..Table::default()
    };
    let ordered = parents_first(tables.iter().map(table).collect());
    let ordered = ordered.map_err(|error| error.to_string())?;
    Ok(ordered.into_iter().map(|table| table.name).collect())
}

#[test]
fn a_table_comes_after_those_that_it_refers_to() {
    let ordered = order(&[("a", &["c", "b"]), ("b", &["c", "b"]), ("c", &[])]);
    assert_eq!(ordered.unwrap(), ["c", "b", "a"]);
    let cycle = order(&[("a", &["b"]), ("b", &["a"]), ("c", &[])]);
    assert!(cycle.unwrap_err().ends_with(r#"among "a", "b""#));
}

#[test]
fn a_digest_detects_every_difference_except_order() {
    let digest = |rows: [(i64, Option<&str>); 2]| {
        let mut digest = Digest::default();
        for (id, text) in rows {
            let text = text.map_or(Value::Null, |text| Value::Text(text.into()));
            digest.add(&[Value::Integer(id), text]);
        }
        digest
    };
    let original = digest([(1, Some("a")), (2, None)]);
    assert_eq!(original, digest([(2, None), (1, Some("a"))]));
    assert_ne!(original, digest([(1, Some("a")), (2, Some(""))]));
    assert_ne!(original, digest([(2, Some("a")), (1, None)]));
}

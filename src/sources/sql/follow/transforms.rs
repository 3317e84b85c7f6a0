//! Finds out whether a query returns a column as its table holds it. If not, as with `upper(name)`,
//! the values in the log find no rows.

use super::catalog::text;
use crate::sources::Error;
use crate::sources::sql::query::{Dbms, Query};
use crate::sources::sql::transaction::ReadTransaction;

const PATTERN: &str = "'%pathbell follows%'";
/// What a plan may have around a column whose logged values, or their trimmed forms, still equal it.
const HARMLESS: [&str; 8] = [
    "::text",
    "::character varying",
    "::bpchar",
    "TRIM(BOTH FROM ",
    "TRIM(TRAILING FROM ",
    "btrim(",
    "rtrim(",
    "COALESCE(",
];

/// The expressions from which the query computes a column, unless they only pass a value on.
///
/// The planner moves a condition on the column down through views, unions and subqueries, and so
/// shows in its plan what the column stands for.
pub(super) async fn of_column(
    query: &Query,
    column: usize,
    transaction: &mut ReadTransaction,
) -> Result<Vec<String>, Error> {
    let reference = Dbms::Postgres.reference(&query.columns[column]);
    let tested = query.filtered(&format!("{reference}::text LIKE {PATTERN}"));
    let plan = format!("EXPLAIN (COSTS OFF) {}", tested.sql);
    let lines = transaction.plain_rows(plan, 1).await?;
    Ok(lines
        .iter()
        .filter_map(|line| transform_in(&text(&line[0])))
        .collect())
}

fn transform_in(plan_line: &str) -> Option<String> {
    let (before, _) = plan_line.split_once(&format!(" ~~ {PATTERN}"))?;
    let mut depth = 0;
    let opening = before.rfind(|letter: char| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth < 0
    })?;
    let expression = &before[opening + 1..];
    let unquoted = String::from_iter(expression.split('"').step_by(2));
    let bare = (HARMLESS.iter()).fold(unquoted, |rest, part| rest.replace(part, ""));
    let is_name = |part: &str| {
        let mut letters = part.trim_matches(['(', ')', ' ']).chars();
        letters.all(|letter| letter.is_alphanumeric() || "_.$".contains(letter))
    };
    (!bare.split(',').all(is_name)).then(|| expression.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn casts_to_text_and_trimming_are_no_transforms() {
        for (expression, is_transform) in [
            ("name", false),
            ("(m.\"Host (short)\")::text", false),
            ("TRIM(BOTH FROM (name)::text)", false),
            ("COALESCE(a.name, b.name)", false),
            ("upper((name)::text)", true),
            ("(site || name)", true),
            ("((id + 1))::text", true),
            ("((name)::character varying(3))::text", true),
            ("COALESCE(name, 'none'::text)", true),
        ] {
            let line = format!("  Filter: ((load > 1) AND ({expression} ~~ {PATTERN}::text))");
            assert_eq!(
                transform_in(&line).as_deref(),
                is_transform.then_some(expression)
            );
        }
    }
}

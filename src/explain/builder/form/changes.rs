//! The conditions that compare a field with its value in an earlier event, to XPath and back.
//!
//! XPath can't carry a node into another document. So within a repeated element, the earlier value is
//! found by the same "is" conditions that pick the present one:
//!
//! ```text
//! some Disk where Mount is "/" and Used rises by 5
//! //Disk[@Mount = '/' and @Used[. - previous()//Disk[@Mount = '/']/@Used >= 5]]
//! ```

use super::operands::text;
use super::operator::Test;
use super::parts::{Condition, Reading, finite};
use crate::explain::builder::path;
use crate::model::Span;
use crate::xpath::Moment;
use crate::xpath::syntax::{Expr, Path, Start};

/// Elements around a condition, outermost first, each with a predicate that picks one occurrence.
pub(super) type Picks = Vec<(String, String)>;

pub(super) fn earlier_root(condition: &Condition) -> String {
    match condition.look_back() {
        Some(span) => format!("ago('{span}')"),
        None => "previous()".to_owned(),
    }
}

/// The path of `field`, with the predicates that pick the elements on its way.
pub(super) fn earlier_path(field: &str, picks: &Picks) -> String {
    let mut written = field.to_owned();
    for (element, predicate) in picks.iter().rev() {
        if path::below(element, field).is_some() {
            written.insert_str(element.len(), &format!("[{predicate}]"));
        }
    }
    written
}

/// The predicate on the field's node. `earlier` selects the same field in the earlier event.
pub(super) fn predicate(condition: &Condition, earlier: &str) -> Option<String> {
    let number = finite(condition.value(0)).unwrap_or_default() + 0.0;
    let difference = match condition.test {
        Test::FallsBy => format!("{earlier} - ."),
        _ => format!(". - {earlier}"),
    };
    let forecast = |symbol: &str| {
        let [ahead, back] =
            [condition.horizon(), condition.look_back()?].map(|span| span.0 as f64 / 1000.0);
        Some(format!(
            ". + ({difference}) * {ahead} div {back} {symbol} {number}"
        ))
    };
    Some(match condition.test {
        Test::Changes => format!(". != {earlier}"),
        Test::ChangesTo => transition(condition, earlier),
        Test::RisesBy | Test::FallsBy if condition.is_relative() => {
            format!("100 * ({difference}) div abs({earlier}) >= {number}")
        }
        Test::RisesBy | Test::FallsBy => format!("{difference} >= {number}"),
        Test::WillReach => forecast(">=")?,
        Test::WillFallTo => forecast("<=")?,
        _ => return None,
    })
}

fn transition(condition: &Condition, earlier: &str) -> String {
    let half = |subject: &str, value: &str| match condition.reading {
        _ if value.is_empty() => format!(". != {earlier}"),
        Reading::Trimmed => format!("normalize-space({subject}) = {}", condition.constant(value)),
        _ => format!("{subject} = {}", condition.constant(value)),
    };
    let (from, to) = (condition.value(0), condition.value(1));
    format!("{} and {}", half(".", to), half(earlier, from))
}

/// The condition on `field` for which [`predicate`] writes `expr`. It does not check the earlier path.
pub(super) fn read(expr: &Expr, field: &str) -> Option<Condition> {
    let (mut constants, mut earlier) = (Vec::new(), None);
    collect(expr, &mut constants, &mut earlier);
    let (moment, earlier) = earlier.filter(|_| !field.is_empty())?;
    let (first, last) = (constants.first(), constants.last());
    let [first, last] = [first, last].map(|value| value.map_or("", String::as_str));
    let back = moment.span().map(String::from).unwrap_or_default();
    let ahead = Span((finite(first).unwrap_or_default() * 1000.0) as i64).to_string();
    let candidates: [(Test, &[&str]); 10] = [
        (Test::Changes, &[]),
        (Test::ChangesTo, &[last, first]),
        (Test::ChangesTo, &["", first]),
        (Test::ChangesTo, &[first, ""]),
        (Test::RisesBy, &[last, "", &back]),
        (Test::RisesBy, &[last, "%", &back]),
        (Test::FallsBy, &[last, "", &back]),
        (Test::FallsBy, &[last, "%", &back]),
        (Test::WillReach, &[last, &ahead, &back]),
        (Test::WillFallTo, &[last, &ahead, &back]),
    ];
    let conditions = candidates.into_iter().flat_map(|(test, values)| {
        [Reading::Exact, Reading::Number, Reading::Trimmed].map(|reading| Condition {
            field: field.to_owned(),
            test,
            reading,
            ignores_case: false,
            values: values.iter().map(|value| (*value).to_owned()).collect(),
        })
    });
    let (written, earlier) = (Some(expr.to_string()), earlier.to_string());
    conditions
        .filter(|one| one.problem().is_none() && one.look_back() == moment.span())
        .find(|one| predicate(one, &earlier) == written)
}

fn collect<'a>(
    expr: &'a Expr,
    constants: &mut Vec<String>,
    earlier: &mut Option<(Moment, &'a Expr)>,
) {
    match expr {
        Expr::Path(path) => *earlier = moment_of(path).map(|moment| (moment, expr)).or(*earlier),
        Expr::Number(_) => constants.push(expr.to_string()),
        _ if let Some(text) = text(expr) => constants.push(text),
        _ => (expr.operands().into_iter()).for_each(|operand| collect(operand, constants, earlier)),
    }
}

fn moment_of(path: &Path) -> Option<Moment> {
    match &path.start {
        Start::Nodes(root, predicates) if predicates.is_empty() => Moment::of(root),
        _ => None,
    }
}

/// The paths that `expr` follows in earlier events, as [`earlier_path`] would write them.
pub(super) fn paths_in(expr: &Expr) -> Vec<String> {
    let mut paths = Vec::new();
    expr.any_within(&mut |part| {
        if let Expr::Path(path) = part
            && moment_of(path).is_some()
        {
            let (start, steps) = (Start::Root, path.steps.clone());
            let written = Path { start, steps }.to_string();
            paths.push(written.replace("/descendant-or-self::node()/", "//"));
        }
        false
    });
    paths.dedup();
    paths
}

//! Converts a form to XPath, in the style of GridICE's subscriptions: one path for each condition.

use super::changes::{self, Picks};
use super::operator::Test;
use super::parts::{Condition, Group, Join, MATCH_ALL, Part, Reading, finite, literal};
use crate::explain::builder::path;

/// A piece of XPath with its top-level operator, which decides whether it needs parentheses.
struct Fragment {
    text: String,
    joined_by: Option<Join>,
}

impl From<String> for Fragment {
    fn from(text: String) -> Self {
        let joined_by = None;
        Self { text, joined_by }
    }
}

/// Conditions that have a [`Condition::problem`] are left out.
pub(crate) fn to_xpath(group: &Group) -> String {
    let fragment = write_group(group, "", &Picks::new());
    fragment.map_or_else(|| MATCH_ALL.to_owned(), |fragment| fragment.text)
}

/// Each complete condition that reads the past, with the path of its field in the earlier event.
pub(super) fn earlier_paths<'a>(
    group: &'a Group,
    outer: &str,
    picks: &Picks,
) -> Vec<(&'a Condition, String)> {
    let (scope, picks) = (group.scope(outer), with_picks_of(group, picks));
    let paths = group.parts.iter().flat_map(|part| match part {
        Part::Condition(one) if one.is_any_change() => Vec::new(),
        Part::Condition(one) if one.test.reads_past() && one.problem().is_none() => {
            vec![(one, changes::earlier_path(&one.field, &picks))]
        }
        Part::Condition(_) => Vec::new(),
        Part::Group(group) => earlier_paths(group, scope, &picks),
    });
    paths.collect()
}

/// Adds the "is" conditions that say which occurrence of its element the group is about.
fn with_picks_of(group: &Group, outer: &Picks) -> Picks {
    let mut picks = outer.clone();
    if let (Some(element), Join::All) = (&group.element, group.join) {
        let predicates = group.parts.iter().filter_map(|part| match part {
            Part::Condition(one) if one.test == Test::Is => write_condition(one, element, outer),
            _ => None,
        });
        picks.extend(predicates.map(|predicate| (element.clone(), predicate.text)));
    }
    picks
}

fn write_group(group: &Group, outer: &str, picks: &Picks) -> Option<Fragment> {
    let (scope, picks) = (group.scope(outer), with_picks_of(group, picks));
    let parts = group.parts.iter().filter_map(|part| match part {
        Part::Condition(condition) => write_condition(condition, scope, &picks),
        Part::Group(group) => write_group(group, scope, &picks),
    });
    let joined = joined(group.join, parts.collect());
    let Some(element) = &group.element else {
        return joined;
    };
    let route = relative_path(outer, element);
    let some = match joined {
        Some(predicate) => with_predicate(&route, predicate),
        None => route.into(),
    };
    Some(if group.is_absent { negated(some) } else { some })
}

fn write_condition(condition: &Condition, scope: &str, picks: &Picks) -> Option<Fragment> {
    if condition.problem().is_some() {
        return None;
    }
    // An event is only compared with the previous one if the two differ.
    if condition.is_any_change() {
        return Some(changes::earlier_root(condition).into());
    }
    let route = relative_path(scope, &condition.field);
    if condition.test.reads_past() {
        let root = changes::earlier_root(condition);
        let earlier = root + &changes::earlier_path(&condition.field, picks);
        let predicate = Fragment {
            text: changes::predicate(condition, &earlier)?,
            // Parentheses keep the two halves together, so that they are read as one condition.
            joined_by: (condition.test == Test::ChangesTo).then_some(Join::None),
        };
        return Some(with_predicate(&route, predicate));
    }
    let (owner, subject) = split(condition, &route);
    let some = match predicate(condition, subject) {
        Some(predicate) => with_predicate(owner, predicate),
        None => route.clone().into(),
    };
    Some(match condition.test.is_negative() {
        true => negated(some),
        false => some,
    })
}

/// Splits `route` into the path that takes the predicate, and the field relative to that path.
/// A function sees only the first of several nodes, and two comparisons could be met by
/// different nodes, so those tests need a subject that is a single node.
fn split<'a>(condition: &Condition, route: &'a str) -> (&'a str, &'a str) {
    use Test::*;
    let (owner, last) = route.rsplit_once('/').unwrap_or((".", route));
    // A function would read an absent attribute as an empty string, which these tests may accept.
    let accepts_empty =
        condition.test == Matches || condition.is_caseless() && condition.test == IsNot;
    let is_single = last.starts_with('@') && !last.contains('*') && !accepts_empty;
    let is_one_comparison = !condition.is_caseless()
        && matches!(
            condition.test,
            Is | IsNot | OneOf | Above | Below | AtLeast | AtMost | Empty | NotEmpty
        );
    let follows_an_element = !owner.is_empty() && !owner.ends_with('/');
    match follows_an_element && !is_trimmed(condition) && (is_single || is_one_comparison) {
        true => (owner, last),
        false => (route, "."),
    }
}

fn is_trimmed(condition: &Condition) -> bool {
    use Test::*;
    condition.reading == Reading::Trimmed
        && matches!(
            condition.test,
            Is | IsNot | OneOf | StartsWith | EndsWith | Matches | Empty | NotEmpty
        )
}

fn predicate(condition: &Condition, subject: &str) -> Option<Fragment> {
    let text = match is_trimmed(condition) {
        true => "normalize-space()",
        false => subject,
    };
    let (text, mut values) = (text.to_owned(), condition.values.clone());
    let is_lowered = condition.is_caseless() && condition.test != Test::Matches;
    let text = if is_lowered {
        format!("lower-case({text})")
    } else {
        text
    };
    for value in values.iter_mut().filter(|_| is_lowered) {
        *value = value.to_lowercase();
    }
    let comparable = |value: &str| match is_lowered {
        true => literal(value),
        false => condition.constant(value),
    };
    let first = values.first().map_or("", String::as_str);
    let number = |index: usize| finite(condition.value(index)).unwrap_or_default() + 0.0;
    let compared = |symbol: &str, index: usize| format!("{subject} {symbol} {}", number(index));
    let duration = match condition.unit().1 {
        1 => number(0).to_string(),
        seconds => format!("{} * {seconds}", number(0)),
    };
    let due = format!("seconds({subject}) - now() < {duration}");
    let both = |a: String, b: String| joined(Join::All, vec![a.into(), b.into()]);
    let predicate = match condition.test {
        Test::Exists
        | Test::Missing
        | Test::Changes
        | Test::ChangesTo
        | Test::RisesBy
        | Test::FallsBy
        | Test::WillReach
        | Test::WillFallTo => return None,
        Test::OneOf => {
            let each = |value: &String| format!("{text} = {}", comparable(value)).into();
            let given = values.iter().filter(|value| !value.is_empty());
            return joined(Join::Any, given.map(each).collect());
        }
        Test::Between => return both(compared(">=", 0), compared("<=", 1)),
        Test::WithinNext => return both(format!("seconds({subject}) > now()"), due),
        Test::DueWithin => due,
        Test::Covers => format!("in-area({}, {subject})", literal(first)),
        Test::Near => {
            let place = literal(condition.value(1));
            format!("distance({subject}, {place}) <= {}", number(0))
        }
        Test::OlderThan => format!("now() - seconds({subject}) > {duration}"),
        Test::NewerThan => format!("now() - seconds({subject}) < {duration}"),
        Test::Is => format!("{text} = {}", comparable(first)),
        Test::IsNot => format!("{text} != {}", comparable(first)),
        Test::Empty => format!("{text} = ''"),
        Test::NotEmpty => format!("{text} != ''"),
        Test::Above => compared(">", 0),
        Test::Below => compared("<", 0),
        Test::AtLeast => compared(">=", 0),
        Test::AtMost => compared("<=", 0),
        Test::Contains | Test::Lacks => format!("contains({text}, {})", literal(first)),
        Test::StartsWith => format!("starts-with({text}, {})", literal(first)),
        Test::EndsWith => format!("ends-with({text}, {})", literal(first)),
        Test::Matches if condition.ignores_case => {
            format!("matches({text}, {}, 'i')", literal(first))
        }
        Test::Matches => format!("matches({text}, {})", literal(first)),
    };
    Some(predicate.into())
}

/// The XPath of `path` relative to the element at `scope`.
fn relative_path(scope: &str, path: &str) -> String {
    match path::below(scope, path).filter(|_| !scope.is_empty()) {
        None => path.to_owned(),
        Some(rest) if rest.is_empty() || rest.starts_with("//") => format!(".{rest}"),
        Some(rest) => rest[1..].to_owned(),
    }
}

fn with_predicate(route: &str, predicate: Fragment) -> Fragment {
    match route {
        "." => predicate,
        _ => format!("{route}[{}]", predicate.text).into(),
    }
}

fn negated(fragment: Fragment) -> Fragment {
    format!("not({})", fragment.text).into()
}

fn joined(join: Join, mut parts: Vec<Fragment>) -> Option<Fragment> {
    if join == Join::None {
        return joined(Join::Any, parts).map(negated);
    }
    if parts.len() < 2 {
        return parts.pop();
    }
    let operands = parts.into_iter().map(|part| match part.joined_by {
        Some(inner) if inner != join => format!("({})", part.text),
        _ => part.text,
    });
    let operator = if join == Join::All { " and " } else { " or " };
    Some(Fragment {
        text: operands.collect::<Vec<_>>().join(operator),
        joined_by: Some(join),
    })
}

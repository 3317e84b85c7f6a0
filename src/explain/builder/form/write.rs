//! From a form to XPath, in the shape of GridICE's subscriptions: a path for each condition.

use super::{Condition, EVERYTHING, Group, Join, Part, Reading, Test, finite};
use crate::explain::builder::path;

/// Some XPath, and the operator at its top, which decides whether it needs parentheses.
struct Written {
    text: String,
    joined_by: Option<Join>,
}

impl From<String> for Written {
    fn from(text: String) -> Self {
        let joined_by = None;
        Self { text, joined_by }
    }
}

impl Group {
    /// Leaves out the conditions that have a [`Condition::problem`].
    pub fn xpath(&self) -> String {
        self.write("")
            .map_or_else(|| EVERYTHING.to_owned(), |written| written.text)
    }

    fn write(&self, outer: &str) -> Option<Written> {
        let scope = self.scope(outer);
        let parts = self.parts.iter().filter_map(|part| match part {
            Part::Condition(condition) => condition.write(scope),
            Part::Group(group) => group.write(scope),
        });
        let joined = joined(self.join, parts.collect());
        let Some(element) = &self.element else {
            return joined;
        };
        let route = route(outer, element);
        let some = match joined {
            Some(predicate) => such_that(&route, predicate),
            None => route.into(),
        };
        Some(if self.is_absent { negated(some) } else { some })
    }
}

impl Condition {
    fn write(&self, scope: &str) -> Option<Written> {
        if self.problem().is_some() {
            return None;
        }
        let route = route(scope, &self.field);
        let (owner, subject) = self.split(&route);
        let some = match self.predicate(subject) {
            Some(predicate) => such_that(owner, predicate),
            None => route.clone().into(),
        };
        Some(match self.test.is_negative() {
            true => negated(some),
            false => some,
        })
    }

    /// The path that takes the predicate, and the field as seen from there. Functions see only
    /// the first of several nodes, and two comparisons could hold of different ones, so for those
    /// the subject must be a single node.
    fn split<'a>(&self, route: &'a str) -> (&'a str, &'a str) {
        use Test::*;
        let (owner, last) = route.rsplit_once('/').unwrap_or((".", route));
        let is_single = last.starts_with('@') && !last.contains('*');
        let is_one_comparison = matches!(
            self.test,
            Is | IsNot | OneOf | Above | Below | AtLeast | AtMost | Empty | NotEmpty
        );
        let follows_an_element = !owner.is_empty() && !owner.ends_with('/');
        match follows_an_element && !self.is_trimmed() && (is_single || is_one_comparison) {
            true => (owner, last),
            false => (route, "."),
        }
    }

    fn is_trimmed(&self) -> bool {
        use Test::*;
        self.reading == Reading::Trimmed
            && matches!(
                self.test,
                Is | IsNot | OneOf | StartsWith | Empty | NotEmpty
            )
    }

    fn predicate(&self, subject: &str) -> Option<Written> {
        let text = match self.is_trimmed() {
            true => "normalize-space()",
            false => subject,
        };
        let comparable = |value: &str| match finite(value) {
            Some(number) if self.reading == Reading::Number => (number + 0.0).to_string(),
            _ => literal(value),
        };
        let first = self.value(0);
        let number = |index: usize| finite(self.value(index)).unwrap_or_default() + 0.0;
        let compared = |symbol: &str, index: usize| format!("{subject} {symbol} {}", number(index));
        let duration = match self.unit().1 {
            1 => number(0).to_string(),
            seconds => format!("{} * {seconds}", number(0)),
        };
        let due = format!("seconds({subject}) - now() < {duration}");
        let both = |a: String, b: String| joined(Join::All, vec![a.into(), b.into()]);
        let predicate = match self.test {
            Test::Exists | Test::Missing => return None,
            Test::OneOf => {
                let each = |value| format!("{text} = {}", comparable(value)).into();
                return joined(Join::Any, self.given().map(each).collect());
            }
            Test::Between => return both(compared(">=", 0), compared("<=", 1)),
            Test::WithinNext => return both(format!("seconds({subject}) > now()"), due),
            Test::DueWithin => due,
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
        };
        Some(predicate.into())
    }
}

/// The XPath from the element `scope` to `path`.
fn route(scope: &str, path: &str) -> String {
    match path::below(scope, path).filter(|_| !scope.is_empty()) {
        None => path.to_owned(),
        Some(rest) if rest.is_empty() || rest.starts_with("//") => format!(".{rest}"),
        Some(rest) => rest[1..].to_owned(),
    }
}

fn such_that(route: &str, predicate: Written) -> Written {
    match route {
        "." => predicate,
        _ => format!("{route}[{}]", predicate.text).into(),
    }
}

fn negated(written: Written) -> Written {
    format!("not({})", written.text).into()
}

fn joined(join: Join, mut parts: Vec<Written>) -> Option<Written> {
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
    Some(Written {
        text: operands.collect::<Vec<_>>().join(operator),
        joined_by: Some(join),
    })
}

/// XPath has no escapes, so a text with both kinds of quotes is put together from pieces.
fn literal(text: &str) -> String {
    match (text.contains('\''), text.contains('"')) {
        (false, _) => format!("'{text}'"),
        (true, false) => format!("\"{text}\""),
        (true, true) => format!("concat('{}')", text.replace('\'', "', \"'\", '")),
    }
}

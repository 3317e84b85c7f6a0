//! Converts XPath to an equivalent form, if there is one.

use super::changes;
use super::operands::{constant_comparison, normalize_space_argument, text, time_comparison};
use super::operator::Test;
use super::parts::{Condition, Group, Join, MATCH_ALL, MAX_DEPTH, Part, Reading, finite};
use super::write::earlier_paths;
use crate::explain::builder::{Fields, path};
use crate::xpath::syntax::{Axis, Comparison, Expr, Function, NodeTest, Path, Start, Step};

/// A function such as `contains(title, 'x')` sees only the first node of a path, while a form's
/// condition tests all of them. Such a call is converted only if `fields` shows that the path
/// never has a second node.
pub(crate) fn from_xpath(expr: &Expr, fields: &Fields) -> Option<Group> {
    let form = match (FormReader { fields }).part(expr, "")? {
        Part::Condition(only) if only.test == Test::Exists && only.field == MATCH_ALL => {
            Group::default()
        }
        Part::Group(group) if group.element.is_none() => group,
        only => Group::of(Join::All, vec![only]),
    };
    let earlier = earlier_paths(&form, "", &Vec::new()).into_iter();
    let mut earlier = Vec::from_iter(earlier.map(|(_, path)| path));
    earlier.dedup();
    (form.depth() <= MAX_DEPTH && earlier == changes::paths_in(expr)).then_some(form)
}

struct FormReader<'a> {
    fields: &'a Fields,
}

/// Builds the part that tests the node at the end of a path, given that path.
type PathEnding<'e> = &'e dyn Fn(&str) -> Option<Part>;

impl FormReader<'_> {
    fn part(&self, expr: &Expr, scope: &str) -> Option<Part> {
        match expr {
            _ if let Some(change) = changes::read(expr, scope) => Some(Part::Condition(change)),
            Expr::Call(Function::Previous, _) if scope.is_empty() => Some(condition(
                MATCH_ALL,
                Test::Changes,
                Reading::Exact,
                Vec::new(),
            )),
            Expr::And(all) => Some(self.group(Join::All, self.parts(all, scope)?, scope)),
            Expr::Or(any) | Expr::Union(any) => {
                Some(self.group(Join::Any, self.parts(any, scope)?, scope))
            }
            Expr::Call(Function::Boolean, only) => self.part(only.first()?, scope),
            Expr::Call(Function::Not, only) => Some(negated(self.part(only.first()?, scope)?)),
            Expr::Path(path) => self.path_part(path, scope, &|field| {
                Some(condition(field, Test::Exists, Reading::Exact, Vec::new()))
            }),
            _ => self.test(expr, scope),
        }
    }

    fn parts(&self, exprs: &[Expr], scope: &str) -> Option<Vec<Part>> {
        exprs.iter().map(|expr| self.part(expr, scope)).collect()
    }

    /// Converts a path. Its predicates become groups on their elements, with `ending` in the
    /// innermost.
    fn path_part(&self, path: &Path, scope: &str, ending: PathEnding) -> Option<Part> {
        match path.start {
            Start::Root if scope.is_empty() => {}
            Start::Context => {}
            _ => return None,
        }
        self.steps(&path.steps, scope, ending, 0)
    }

    fn steps(&self, steps: &[Step], scope: &str, ending: PathEnding, depth: usize) -> Option<Part> {
        let mut at = scope.to_owned();
        for (index, step) in steps.iter().enumerate() {
            let rest = &steps[index + 1..];
            if step.is_all(Axis::DescendantOrSelf) && rest.first()?.axis == Axis::Attribute {
                at.push('/');
                continue;
            }
            let (text, predicates) = step_text(step)?;
            at.push_str(&text);
            if predicates.is_empty() {
                continue;
            }
            if step.is_positional() || depth > MAX_DEPTH {
                return None;
            }
            let mut parts = self.parts(predicates, &at)?;
            parts.push(self.steps(rest, &at, ending, depth + 1)?);
            parts.retain(|part| !is_redundant(part, &at));
            return Some(within_element(&at, self.group(Join::All, parts, &at)));
        }
        ending(&at).filter(|_| !at.is_empty())
    }

    fn group(&self, join: Join, parts: Vec<Part>, scope: &str) -> Part {
        let mut joined: Vec<Part> = Vec::new();
        let flat = parts.into_iter().flat_map(|part| match part {
            Part::Group(inner) if inner.element.is_none() && inner.join == join => inner.parts,
            part => vec![part],
        });
        for part in flat {
            if let (Some(Part::Condition(last)), Part::Condition(next)) = (joined.last_mut(), &part)
                && merge(last, next, join, scope)
            {
                continue;
            }
            joined.push(part);
        }
        match <[Part; 1]>::try_from(joined) {
            Ok([only]) => only,
            Err(parts) => Part::Group(Group::of(join, parts)),
        }
    }

    fn test(&self, expr: &Expr, scope: &str) -> Option<Part> {
        match expr {
            Expr::Compare(left, comparison, right) => self
                .comparison(left, *comparison, right, scope)
                .or_else(|| self.comparison(right, comparison.mirrored(), left, scope)),
            Expr::Call(Function::InArea, arguments) => {
                let [place, Expr::Path(shapes)] = &arguments[..] else {
                    return None;
                };
                let place = text(place).filter(|place| !place.is_empty())?;
                self.path_part(shapes, scope, &|field| {
                    Some(condition(
                        field,
                        Test::Covers,
                        Reading::Exact,
                        vec![place.clone()],
                    ))
                })
            }
            Expr::Call(function, arguments) => self.text_test(*function, arguments, scope),
            _ => None,
        }
    }

    fn text_test(&self, function: Function, arguments: &[Expr], scope: &str) -> Option<Part> {
        let test = match function {
            Function::Contains => Test::Contains,
            Function::StartsWith => Test::StartsWith,
            Function::EndsWith => Test::EndsWith,
            Function::Matches => Test::Matches,
            _ => return None,
        };
        let wanted = text(arguments.get(1)?).filter(|wanted| !wanted.is_empty())?;
        let (subject, ignores_case) = match arguments {
            [subject, _, flags] => (text(flags)? == "i").then_some((subject, true))?,
            [subject, _] if test == Test::Matches => (subject, false),
            [subject, _] => without_lower_case(subject, &wanted)?,
            _ => return None,
        };
        let (subject, reading) = match normalize_space_argument(subject) {
            Some(inner) if test != Test::Contains => (inner, Reading::Trimmed),
            _ => (subject, Reading::Exact),
        };
        let field = self.single_field(subject, scope)?;
        // A function reads an absent field as an empty string, which a pattern may match.
        (test != Test::Matches || field == scope).then_some(Part::Condition(Condition {
            field,
            test,
            reading,
            ignores_case,
            values: vec![wanted],
        }))
    }

    fn comparison(
        &self,
        subject: &Expr,
        comparison: Comparison,
        other: &Expr,
        scope: &str,
    ) -> Option<Part> {
        if let Some((time, test, values)) = time_comparison(subject, comparison, other) {
            let field = self.single_field(time, scope)?;
            return Some(condition(&field, test, Reading::Exact, values));
        }
        let (test, reading, values) = constant_comparison(comparison, other)?;
        if let Expr::Call(Function::Distance, arguments) = subject {
            let place =
                text(&arguments[1]).filter(|place| test == Test::AtMost && !place.is_empty())?;
            let (field, values) = (
                self.single_field(&arguments[0], scope)?,
                vec![values.concat(), place],
            );
            return Some(condition(&field, Test::Near, Reading::Exact, values));
        }
        if let Expr::Path(path) = subject {
            let ending = |field: &str| Some(condition(field, test, reading, values.clone()));
            return self.path_part(path, scope, &ending);
        }
        let (inner, ignores_case) = without_lower_case(subject, &values.concat())?;
        let trimmed = normalize_space_argument(inner);
        let field = self.single_field(trimmed.unwrap_or(inner), scope)?;
        // A function turns an absent field into an empty string, so other tests would hold where the
        // form's condition does not.
        let is_same = matches!(test, Test::Is | Test::NotEmpty) || field == scope;
        (reading == Reading::Exact && is_same).then_some(Part::Condition(Condition {
            field,
            test,
            reading: trimmed.map_or(Reading::Exact, |_| Reading::Trimmed),
            ignores_case,
            values,
        }))
    }

    /// The field of a plain path that selects at most one node.
    fn single_field(&self, subject: &Expr, scope: &str) -> Option<String> {
        let Part::Condition(found) = self.part(subject, scope)? else {
            return None;
        };
        let is_plain = matches!(subject, Expr::Path(path)
            if path.steps.iter().all(|step| step.predicates.is_empty()));
        let is_only = is_one_node(scope, &found.field) || self.fields.is_only(scope, &found.field);
        (is_plain && is_only).then_some(found.field)
    }
}

fn condition(field: &str, test: Test, reading: Reading, values: Vec<String>) -> Part {
    Part::Condition(Condition {
        field: field.to_owned(),
        test,
        reading,
        ignores_case: false,
        values,
    })
}

/// The argument if `subject` is a call of `lower-case()`, and whether it is. `None` if it is compared
/// with capitals, which it can never equal.
fn without_lower_case<'a>(subject: &'a Expr, wanted: &str) -> Option<(&'a Expr, bool)> {
    match subject {
        Expr::Call(Function::LowerCase, only) => {
            (wanted == wanted.to_lowercase()).then_some((only.first()?, true))
        }
        _ => Some((subject, false)),
    }
}

fn is_redundant(part: &Part, scope: &str) -> bool {
    matches!(part, Part::Condition(c) if c.test == Test::Exists && c.field == scope)
}

/// A step as text, including its leading slash, and its predicates other than a `local-name()` test
/// that serves as its name.
pub(in crate::explain::builder) fn step_text(step: &Step) -> Option<(String, &[Expr])> {
    let text = match (step.axis, &step.test) {
        (Axis::Attribute, NodeTest::Name(name)) => match step.predicates.split_first() {
            Some((first, rest)) if name.to_string() == "*" && local_name(first).is_some() => {
                let step = path::attribute_in_any_namespace(local_name(first)?);
                return Some((format!("/{step}"), rest));
            }
            _ => format!("/@{name}"),
        },
        (Axis::Child, NodeTest::Name(_) | NodeTest::Text) => format!("/{}", step.test),
        (Axis::Descendant, NodeTest::Name(name)) => format!("//{name}"),
        _ => return None,
    };
    Some((text, &step.predicates))
}

/// The name in `local-name() = 'name'`.
fn local_name(predicate: &Expr) -> Option<&str> {
    let Expr::Compare(left, Comparison::Equal, right) = predicate else {
        return None;
    };
    match (&**left, &**right) {
        (Expr::Call(Function::LocalName, none), Expr::Literal(name)) if none.is_empty() => {
            (!name.contains(['/', '\'', '*'])).then_some(name)
        }
        _ => None,
    }
}

/// A part which requires that some element at `element` satisfies `part`.
fn within_element(element: &str, part: Part) -> Part {
    match part {
        // An inner node implies the element above it, so no group is needed.
        Part::Condition(ref only) if !only.test.is_negative() => part,
        Part::Group(ref only) if only.element.is_some() && !only.is_absent => part,
        Part::Group(group) if group.element.is_none() => Part::Group(Group {
            element: Some(element.to_owned()),
            ..group
        }),
        part => Part::Group(Group::on(element, vec![part])),
    }
}

fn negated(part: Part) -> Part {
    match part {
        Part::Condition(mut only) => {
            only.test = match only.test {
                Test::Exists => Test::Missing,
                Test::Missing => Test::Exists,
                Test::Contains => Test::Lacks,
                Test::Lacks => Test::Contains,
                _ => return Part::Group(Group::of(Join::None, vec![Part::Condition(only)])),
            };
            Part::Condition(only)
        }
        Part::Group(mut group) => {
            match (&group.element, group.join) {
                (Some(_), _) => group.is_absent = !group.is_absent,
                (None, Join::Any) => group.join = Join::None,
                (None, Join::None) => group.join = Join::Any,
                (None, Join::All) => group = Group::of(Join::None, vec![Part::Group(group)]),
            }
            Part::Group(group)
        }
    }
}

/// Whether `field` can select at most one node within an element at `scope`.
fn is_one_node(scope: &str, field: &str) -> bool {
    match path::below(scope, field) {
        Some("") => true,
        Some(rest) => rest.starts_with("/@") && !rest.contains('*'),
        None => false,
    }
}

/// Merges `next` into `condition` if one test can express both, as "is between" does for `>=`
/// and `<=`. Returns whether it did.
fn merge(condition: &mut Condition, next: &Condition, join: Join, scope: &str) -> bool {
    use Test::*;
    if condition.field != next.field || condition.is_caseless() != next.is_caseless() {
        return false;
    }
    let is_one_node = is_one_node(scope, &condition.field);
    let mut both = condition.clone();
    both.values.extend_from_slice(&next.values);
    both.test = match (join, condition.test, next.test) {
        (Join::Any, Is | OneOf, Is | OneOf) => match shared_reading(condition, next) {
            Some(reading) => {
                both.reading = reading;
                OneOf
            }
            None => return false,
        },
        (Join::All, AtLeast, AtMost) if is_one_node => Between,
        (Join::All, NewerThan, DueWithin) if is_one_node && condition.value(0) == "0" => {
            both.values.clone_from(&next.values);
            WithinNext
        }
        _ => return false,
    };
    let is_valid = both.problem().is_none();
    if is_valid {
        *condition = both;
    }
    is_valid
}

/// A reading that suits both conditions. `Number` compares non-numeric values as text, so it
/// also suits an `Exact` condition that has no numeric value.
fn shared_reading(condition: &Condition, other: &Condition) -> Option<Reading> {
    let has_no_numbers = |c: &Condition| c.given().all(|value| finite(value).is_none());
    match (condition.reading, other.reading) {
        (one, other) if one == other => Some(one),
        (Reading::Number, Reading::Exact) if has_no_numbers(other) => Some(Reading::Number),
        (Reading::Exact, Reading::Number) if has_no_numbers(condition) => Some(Reading::Number),
        _ => None,
    }
}

//! From XPath to a form that means the same, where there is one.

mod values;

use super::{Condition, DEEPEST, EVERYTHING, Group, Join, Part, Reading, Test};
use crate::explain::builder::{Fields, path};
use crate::xpath::syntax::{Axis, Comparison, Expr, Function, NodeTest, Path, Start, Step};

impl Group {
    /// `fields` tell where a function may be given a path, as in `contains(title, 'x')`: it sees
    /// only the first node, so that is a condition of the form only if there is never a second.
    pub fn read(expr: &Expr, fields: &Fields) -> Option<Self> {
        let form = match (Reader { fields }).part(expr, "")? {
            Part::Condition(only) if only.test == Test::Exists && only.field == EVERYTHING => {
                Self::default()
            }
            Part::Group(group) if group.element.is_none() => group,
            only => Self::of(Join::All, vec![only]),
        };
        (form.depth() <= DEEPEST).then_some(form)
    }
}

struct Reader<'a> {
    fields: &'a Fields,
}

/// Says something of the node at a path, which is the scope of what it returns.
type Ending<'e> = &'e dyn Fn(&str) -> Option<Part>;

impl Reader<'_> {
    fn part(&self, expr: &Expr, scope: &str) -> Option<Part> {
        match expr {
            Expr::And(all) => Some(self.group(Join::All, self.parts(all, scope)?, scope)),
            Expr::Or(any) | Expr::Union(any) => {
                Some(self.group(Join::Any, self.parts(any, scope)?, scope))
            }
            Expr::Call(Function::Boolean, only) => self.part(only.first()?, scope),
            Expr::Call(Function::Not, only) => Some(negated(self.part(only.first()?, scope)?)),
            Expr::Path(path) => self.along(path, scope, &|field| {
                Some(condition(field, Test::Exists, Reading::Exact, Vec::new()))
            }),
            _ => self.test(expr, scope),
        }
    }

    fn parts(&self, exprs: &[Expr], scope: &str) -> Option<Vec<Part>> {
        exprs.iter().map(|expr| self.part(expr, scope)).collect()
    }

    /// A path's predicates become groups on their elements, with `ending` in the innermost.
    fn along(&self, path: &Path, scope: &str, ending: Ending) -> Option<Part> {
        match path.start {
            Start::Root if scope.is_empty() => {}
            Start::Context => {}
            _ => return None,
        }
        self.steps(&path.steps, scope, ending, 0)
    }

    fn steps(&self, steps: &[Step], scope: &str, ending: Ending, depth: usize) -> Option<Part> {
        let mut at = scope.to_owned();
        for (index, step) in steps.iter().enumerate() {
            let rest = &steps[index + 1..];
            if step.is_all(Axis::DescendantOrSelf) && rest.first()?.axis == Axis::Attribute {
                at.push('/');
                continue;
            }
            let (text, predicates) = plain(step)?;
            at.push_str(&text);
            if predicates.is_empty() {
                continue;
            }
            if step.is_positional() || depth > DEEPEST {
                return None;
            }
            let mut parts = self.parts(predicates, &at)?;
            parts.push(self.steps(rest, &at, ending, depth + 1)?);
            parts.retain(|part| !says_nothing(part, &at));
            return Some(bound(&at, self.group(Join::All, parts, &at)));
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
                && last.absorb(next, join, scope)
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
}

fn condition(field: &str, test: Test, reading: Reading, values: Vec<String>) -> Part {
    Part::Condition(Condition {
        field: field.to_owned(),
        test,
        reading,
        values,
    })
}

fn says_nothing(part: &Part, scope: &str) -> bool {
    matches!(part, Part::Condition(c) if c.test == Test::Exists && c.field == scope)
}

/// A step as text, from its slash on, and the predicates that are not part of its name.
pub(in crate::explain::builder) fn plain(step: &Step) -> Option<(String, &[Expr])> {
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

/// Some element at `element` meets `part`.
fn bound(element: &str, part: Part) -> Part {
    match part {
        // Whatever has the inner node has the element on the way to it.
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

/// Whether the path cannot lead to two nodes from one element at `scope`.
fn is_one_node(scope: &str, field: &str) -> bool {
    match path::below(scope, field) {
        Some("") => true,
        Some(rest) => rest.starts_with("/@") && !rest.contains('*'),
        None => false,
    }
}

impl Condition {
    /// Takes in the condition after it, if one test says what the two say.
    fn absorb(&mut self, next: &Self, join: Join, scope: &str) -> bool {
        use Test::*;
        if self.field != next.field {
            return false;
        }
        let is_one_node = is_one_node(scope, &self.field);
        let mut both = self.clone();
        both.values.extend_from_slice(&next.values);
        both.test = match (join, self.test, next.test) {
            (Join::Any, Is | OneOf, Is | OneOf) => match self.shared_reading(next) {
                Some(reading) => {
                    both.reading = reading;
                    OneOf
                }
                None => return false,
            },
            (Join::All, AtLeast, AtMost) if is_one_node => Between,
            (Join::All, NewerThan, DueWithin) if is_one_node && self.value(0) == "0" => {
                both.values.clone_from(&next.values);
                WithinNext
            }
            _ => return false,
        };
        let is_sound = both.problem().is_none();
        if is_sound {
            *self = both;
        }
        is_sound
    }

    /// Reading as numbers compares as text those values that are no numbers.
    fn shared_reading(&self, other: &Self) -> Option<Reading> {
        let has_no_numbers = |c: &Self| c.given().all(|value| super::finite(value).is_none());
        match (self.reading, other.reading) {
            (one, other) if one == other => Some(one),
            (Reading::Number, Reading::Exact) if has_no_numbers(other) => Some(Reading::Number),
            (Reading::Exact, Reading::Number) if has_no_numbers(self) => Some(Reading::Number),
            _ => None,
        }
    }
}

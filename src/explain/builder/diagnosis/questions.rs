//! What the builder asks about a form's values before it saves them.
//!
//! A value is questioned if it is no number where one is needed, is on another scale than the
//! field, is spelled unlike the field's values, or contradicts another condition. Unlike a
//! diagnosis, this looks at each condition, whether or not anything matches now.

use super::{hints, likely};
use crate::explain::builder::{
    Condition, Field, FieldKind, Fields, Group, Join, Operands, Part, Test, path,
};
use crate::xpath::read_number;

#[derive(Debug, Default)]
pub(crate) struct Question {
    pub text: String,
    /// The address of the condition that it is about; empty if there is none.
    pub address: Vec<usize>,
    /// The value as it was typed, and the one that was probably meant.
    pub correction: Option<(String, String)>,
}

impl From<String> for Question {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

/// At most one question for each condition, in page order.
pub(crate) fn questions(form: &Group, fields: &Fields) -> Vec<Question> {
    within(form, "", &[], fields)
}

fn within(group: &Group, outer: &str, address: &[usize], fields: &Fields) -> Vec<Question> {
    let (scope, mut found) = (group.scope(outer), Vec::new());
    for (index, part) in group.parts.iter().enumerate() {
        let address = [address, &[index]].concat();
        match part {
            Part::Group(inner) => found.extend(within(inner, scope, &address, fields)),
            Part::Condition(condition) if condition.field.is_empty() => {}
            Part::Condition(condition) => {
                let question = about_values(condition, fields).or_else(|| {
                    let all_apply = group.join == Join::All;
                    let is_single = all_apply && fields.is_only(scope, &condition.field);
                    contradiction(condition, &group.parts[..index]).filter(|_| is_single)
                });
                found.extend(question.map(|one| Question { address, ..one }));
            }
        }
    }
    found
}

fn about_values(condition: &Condition, fields: &Fields) -> Option<Question> {
    let field = fields.get(&condition.field)?;
    let operands = condition.test.operands();
    let count = match operands {
        Operands::Nothing | Operands::Place => 0,
        Operands::Range | Operands::Transition => 2,
        Operands::Texts => usize::MAX,
        _ => 1,
    };
    let is_equality = matches!(
        condition.test,
        Test::Is | Test::IsNot | Test::OneOf | Test::ChangesTo
    );
    let values = condition.values.iter().take(count);
    (values.filter(|typed| !typed.is_empty())).find_map(|typed| {
        let (text, likely) = match operands {
            Operands::Duration | Operands::Change | Operands::Radius if !is_number(typed) => {
                about_amount(typed)
            }
            Operands::Duration | Operands::Number | Operands::Range if field.range.is_none() => {
                let hint = hints::for_mistake(condition, fields)?;
                (format!("{}: {hint}", label(field)), None)
            }
            Operands::Number | Operands::Range | Operands::Forecast => about_number(typed, field)?,
            _ if is_equality && field.kind() == FieldKind::Number => about_number(typed, field)?,
            Operands::Text | Operands::Texts | Operands::Transition => {
                about_text(typed, condition, field).filter(|_| fields.knows_all_values(field))?
            }
            _ => return None,
        };
        Some(Question {
            correction: likely.map(|likely| (typed.clone(), likely)),
            ..text.into()
        })
    })
}

/// A question's text, and the likely value.
type Remark = (String, Option<String>);

fn is_number(text: &str) -> bool {
    read_number(text, false).is_finite()
}

fn label(field: &Field) -> String {
    path::short_label("", &field.path)
}

/// For a number whose unit is beside its input.
fn about_amount(typed: &str) -> Remark {
    let (numbers, unit) = likely::split_unit(typed);
    let likely = match numbers[..] {
        [only] if unit.is_empty() => Some(only.to_string()),
        _ => None,
    };
    let text = format!("“{typed}” is not a plain number. Its unit is set beside it.");
    (text, likely)
}

fn about_number(typed: &str, field: &Field) -> Option<Remark> {
    let seen = match field.range? {
        (min, max) if min == max => format!("is {min} now"),
        (0.0, 1.0) if !field.has_fractions() => "is 0 or 1".to_owned(),
        (min, max) => format!("runs from {min} to {max}"),
    };
    let (verdict, likely) = match is_number(typed) {
        true if field.kind() != FieldKind::Number => return None,
        true => {
            let likely = likely::other_scale(typed, field)?;
            (
                "seems to be on another scale",
                likely.map(|n| n.to_string()),
            )
        }
        false => {
            let number = likely::plain_number(typed, field).map(|number| number.to_string());
            let answer = || likely::same_answer(typed, field).map(str::to_owned);
            ("is not a plain number", number.or_else(answer))
        }
    };
    let text = format!("{} {seen}, and “{typed}” {verdict}.", label(field));
    Some((text, likely))
}

fn about_text(typed: &str, condition: &Condition, field: &Field) -> Option<Remark> {
    if field.kind() != FieldKind::Text {
        return None;
    }
    // A misspelling makes a negative test always hold, which is as wrong as never.
    let test = match condition.test {
        Test::IsNot | Test::OneOf | Test::ChangesTo => Test::Is,
        Test::Lacks => Test::Contains,
        test => test,
    };
    let single = Condition {
        test,
        values: vec![typed.to_owned()],
        ..condition.clone()
    };
    let (hint, likely) = hints::for_text(&single, field)?;
    let text = format!("{} has no value that fits “{typed}”. {hint}", label(field));
    Some((text, likely.map(str::to_owned)))
}

/// Asks about a condition that no value can meet together with an earlier one on the same field.
fn contradiction(condition: &Condition, earlier: &[Part]) -> Option<Question> {
    let excludes = |other: &Condition| match (interval(condition), interval(other)) {
        (Some(one), Some(other)) => one.0 > other.1 || other.0 > one.1,
        _ => {
            let is_exact = |one: &Condition| one.test == Test::Is && !one.is_caseless();
            is_exact(condition) && is_exact(other) && condition.value(0) != other.value(0)
        }
    };
    let is_complete = |one: &Condition| one.problem().is_none();
    let other = earlier.iter().find_map(|part| match part {
        Part::Condition(other) if other.field == condition.field => {
            (is_complete(condition) && is_complete(other) && excludes(other)).then_some(other)
        }
        _ => None,
    })?;
    let both = [other, condition].map(|one| Part::Condition(one.clone()));
    let words = Group::of(Join::All, both.into()).words();
    Some(format!("{words}: both can't hold at once. Choose “any” of these, not “all”.").into())
}

/// The smallest and the largest number that meet a condition.
fn interval(condition: &Condition) -> Option<(f64, f64)> {
    let number = |index| Some(read_number(condition.value(index), false)).filter(|n| n.is_finite());
    let first = number(0)?;
    Some(match condition.test {
        Test::Is => (first, first),
        Test::Above => (first.next_up(), f64::INFINITY),
        Test::AtLeast => (first, f64::INFINITY),
        Test::Below => (f64::NEG_INFINITY, first.next_down()),
        Test::AtMost => (f64::NEG_INFINITY, first),
        Test::Between => (first, number(1)?),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::builder::testing::learned;

    fn asked(conditions: &[(&str, Test, &str)]) -> Vec<Question> {
        let fields = learned(&[
            "<Event><H share='0.37' percent='37' up='1' failed='0' bytes='2000000000' jobs='40' ok='true' state='Down'/></Event>",
            "<Event><H share='0.91' percent='91' up='0' failed='1' bytes='8000000000' jobs='5000' ok='false' state='Idle'/></Event>",
        ]);
        let parts = conditions.iter().map(|(field, test, value)| {
            Part::Condition(Condition {
                field: format!("/Event/H/@{field}"),
                test: *test,
                values: vec![(*value).to_owned()],
                ..Condition::default()
            })
        });
        questions(&Group::of(Join::All, parts.collect()), &fields)
    }

    #[test]
    fn a_value_that_is_likely_misread_gets_the_likely_one() {
        for (field, test, typed, likely) in [
            ("share", Test::Above, "80%", Some("0.8")),
            ("share", Test::Below, "57 %", Some("0.57")),
            ("share", Test::Above, "80", Some("0.8")),
            ("share", Test::Above, "0,8", Some("0.8")),
            ("share", Test::Above, "500 ms", Some("0.5")),
            ("share", Test::Above, "high", None),
            ("share", Test::RisesBy, "0,1", Some("0.1")),
            ("share", Test::RisesBy, "10%", None),
            ("percent", Test::Above, "80%", Some("80")),
            ("percent", Test::Above, "0.8", Some("80")),
            ("up", Test::Is, "down", Some("0")),
            ("up", Test::IsNot, "Yes", Some("1")),
            ("failed", Test::Is, "down", Some("1")),
            ("bytes", Test::Above, "5 GB", Some("5000000000")),
            ("bytes", Test::Above, "4GiB", Some("4294967296")),
            ("bytes", Test::Below, "5", Some("5000000000")),
            ("jobs", Test::Above, "1,000", Some("1000")),
            ("jobs", Test::Above, "1.000", Some("1000")),
            ("jobs", Test::Above, "1.234,5", Some("1234.5")),
            ("jobs", Test::Above, "12 000", Some("12000")),
            ("ok", Test::Is, "0", Some("false")),
            ("ok", Test::Above, "0", None),
            ("state", Test::IsNot, "idle", Some("Idle")),
            ("state", Test::Is, "Down, Idle", None),
            ("state", Test::OneOf, "Draining or Down", None),
        ] {
            let found = asked(&[(field, test, typed)]);
            assert_eq!(found.len(), 1, "{field} {test} {typed}");
            let offered = found[0].correction.as_ref().map(|(_, likely)| &**likely);
            assert_eq!(offered, likely, "{field} {test} {typed}");
        }
        assert_eq!(
            asked(&[("share", Test::Above, "80")])[0].text,
            "share runs from 0.37 to 0.91, and “80” seems to be on another scale."
        );
    }

    #[test]
    fn a_value_that_healthy_things_do_not_reach_is_not_questioned() {
        for condition in [
            ("share", Test::Above, "0.95"),
            ("share", Test::AtLeast, "1"),
            ("percent", Test::Above, "99"),
            ("up", Test::Above, "7"),
            ("bytes", Test::Above, "0"),
            ("jobs", Test::Above, "100000"),
            ("state", Test::Is, "Draining"),
            ("state", Test::Is, ""),
        ] {
            assert!(asked(&[condition]).is_empty(), "{condition:?}");
        }
    }

    #[test]
    fn conditions_that_exclude_each_other_are_questioned() {
        let (above, down) = (("jobs", Test::Above, "90"), ("state", Test::Is, "Down"));
        for (pair, count) in [
            ([above, ("jobs", Test::AtMost, "90")], 1),
            ([above, ("jobs", Test::Below, "95")], 0),
            ([down, ("state", Test::Is, "Idle")], 1),
            ([down, above], 0),
        ] {
            assert_eq!(asked(&pair).len(), count, "{pair:?}");
        }
    }
}

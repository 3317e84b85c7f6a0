//! Derives a level's expression from a second value for the form's threshold.
//!
//! "Load is above 80" with the value 95 gives "Load is above 95". Other conditions are left out,
//! except those that pick a repeated element.

use super::form::{Condition, Group, Join, Operands, Part, Test, to_xpath};
use super::recovery::numbers_in;
use crate::xpath::read_number;

fn has_threshold(condition: &Condition) -> bool {
    use Operands::{Change, Duration, Forecast, Number};
    matches!(
        condition.test.operands(),
        Number | Duration | Change | Forecast
    )
}

/// `None` unless the form has exactly one threshold, which is not negated, and `value` suits it.
pub(crate) fn level_at(form: &Group, value: &str) -> Option<String> {
    let thresholds = form
        .conditions()
        .into_iter()
        .filter(|one| has_threshold(one));
    let level = with_value(form, value).filter(|_| thresholds.count() == 1)?;
    Some(to_xpath(&level))
}

/// The value for which [`level_at`] returns `expression`, if there is one.
pub(crate) fn value_of<'a>(form: &Group, expression: &'a str) -> Option<&'a str> {
    numbers_in(expression).find(|number| level_at(form, number).as_deref() == Some(expression))
}

/// Whether everything that matches the form also reaches the level at `value`.
pub(crate) fn implies_level(form: &Group, value: &str) -> bool {
    let is_required = form.join == Join::All || form.parts.len() == 1;
    is_required
        && form.parts.iter().any(|part| match part {
            Part::Group(group) => implies_level(group, value),
            Part::Condition(condition) => {
                let [own, level] = [condition.value(0), value].map(|text| read_number(text, false));
                match condition.test {
                    Test::Above | Test::AtLeast => level <= own,
                    Test::Below | Test::AtMost => level >= own,
                    _ => false,
                }
            }
        })
}

fn with_value(form: &Group, value: &str) -> Option<Group> {
    if form.is_absent || form.join == Join::None {
        return None;
    }
    let threshold = form.parts.iter().find_map(|part| match part {
        Part::Condition(condition) => {
            let mut changed = Some(condition.clone()).filter(has_threshold)?;
            value.clone_into(changed.values.first_mut()?);
            (changed.problem().is_none()).then_some(Part::Condition(changed))
        }
        Part::Group(group) => with_value(group, value).map(Part::Group),
    })?;
    let picks_element = |part: &&Part| {
        (form.element.is_some() && form.join == Join::All)
            && matches!(part, Part::Condition(one) if matches!(one.test, Test::Is | Test::OneOf))
    };
    let parts = form.parts.iter().filter(picks_element).cloned();
    Some(Group {
        element: form.element.clone(),
        ..Group::of(Join::All, parts.chain([threshold]).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::builder::Fields;
    use crate::explain::builder::form::from_xpath;
    use crate::explain::builder::testing::xpath;

    #[test]
    fn a_required_threshold_implies_a_level_on_its_healthy_side() {
        for (text, value, expected) in [
            ("/Event/H[L > 80]", "20", true),
            ("/Event/H[L > 80]", "95", false),
            ("/Event/H[S = 'up' and L < 10]", "10", true),
            ("/Event/H[L < 10]", "5", false),
            ("/Event/H[L > 80 or S = 'down']", "20", false),
        ] {
            let form = from_xpath(xpath(text).expr(), &Fields::default()).unwrap();
            assert_eq!(implies_level(&form, value), expected, "{text} {value}");
        }
    }

    #[test]
    fn a_level_keeps_only_the_threshold_and_what_picks_its_element() {
        for (text, value, level) in [
            (
                "/Event/H[L > 80 or S = 'down']",
                "95",
                Some("/Event/H[L > 95]"),
            ),
            (
                "//D[@M = '/' and @U > 80]",
                "95",
                Some("//D[@M = '/' and @U > 95]"),
            ),
            (
                "//C[seconds(@End) - now() < 14 * 86400]",
                "2",
                Some("//C[seconds(@End) - now() < 2 * 86400]"),
            ),
            ("/Event/H[L > 80]", "high", None),
            ("/Event/H[L > 80 and M > 1]", "95", None),
            ("not(//D[@U < 80])", "95", None),
        ] {
            let form = from_xpath(xpath(text).expr(), &Fields::default()).unwrap();
            assert_eq!(level_at(&form, value).as_deref(), level, "{text}");
            assert!(level.is_none_or(|level| value_of(&form, level) == Some(value)));
        }
    }
}

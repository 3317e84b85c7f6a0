//! Derives a subscription's `restore_when` from the thresholds in its form.
//!
//! `Load > 8` also stops matching when `Load` disappears, which is no recovery. The derived
//! expression requires the value to be present, and optionally to be past a margin such as 6.

use super::form::{Condition, Group, Join, Part, Test, to_xpath};
use crate::xpath::read_number;

fn is_threshold(condition: &Condition) -> bool {
    matches!(
        condition.test,
        Test::Above | Test::AtLeast | Test::Below | Test::AtMost | Test::Between
    )
}

/// The side of its threshold on which the form recovers: "below" or "above". `None` unless it
/// has exactly one threshold.
pub(crate) fn healthy_side(form: &Group) -> Option<&'static str> {
    let thresholds: Vec<&Condition> = form
        .conditions()
        .into_iter()
        .filter(|condition| is_threshold(condition))
        .collect();
    match (&thresholds[..], numbers_present(form)) {
        ([only], Some(_)) if matches!(only.test, Test::Above | Test::AtLeast) => Some("below"),
        ([only], Some(_)) if matches!(only.test, Test::Below | Test::AtMost) => Some("above"),
        _ => None,
    }
}

/// An expression that holds if every value compared with a threshold is present and, given a
/// `margin`, all are on the healthy side of the margin. `None` if the form has no suitable
/// threshold, or the margin is on the threshold's unhealthy side.
pub(crate) fn restore_when(form: &Group, margin: Option<&str>) -> Option<String> {
    let present = to_xpath(&numbers_present(form)?);
    let Some(margin) = margin else {
        return Some(present);
    };
    let threshold = form
        .conditions()
        .into_iter()
        .find(|condition| is_threshold(condition))?;
    let gap = read_number(threshold.value(0), false) - read_number(margin, false);
    let test = match healthy_side(form)? {
        "below" if gap >= 0.0 => Test::AtLeast,
        "above" if gap <= 0.0 => Test::AtMost,
        _ => return None,
    };
    Some(format!(
        "({present}) and not({})",
        to_xpath(&with_threshold(form, test, margin))
    ))
}

/// The margin for which [`restore_when`] returns `expression`, if there is one.
pub(crate) fn margin_of<'a>(form: &Group, expression: &'a str) -> Option<&'a str> {
    let mut numbers = expression
        .split(|c: char| !c.is_ascii_digit() && !".-".contains(c))
        .filter(|word| word.parse::<f64>().is_ok());
    numbers.find(|number| restore_when(form, Some(number)).as_deref() == Some(expression))
}

fn numbers_present(form: &Group) -> Option<Group> {
    if form.is_absent || form.join == Join::None {
        return None;
    }
    let is_number = |condition: &Condition| {
        let side = |test| {
            Part::Condition(Condition {
                test,
                values: vec!["0".to_owned()],
                ..condition.clone()
            })
        };
        Group::of(Join::Any, vec![side(Test::AtLeast), side(Test::Below)])
    };
    let checks = form.parts.iter().filter_map(|part| match part {
        Part::Condition(condition) => is_threshold(condition).then(|| is_number(condition)),
        Part::Group(group) => numbers_present(group),
    });
    let checks: Vec<Part> = checks.map(Part::Group).collect();
    // Keep the conditions that identify a repeated element, so that it is that element's value
    // which must be present.
    let picks_element = |part: &&Part| {
        form.element.is_some()
            && form.join == Join::All
            && matches!(part, Part::Condition(condition) if matches!(condition.test, Test::Is | Test::OneOf))
    };
    let parts = form.parts.iter().filter(picks_element).cloned();
    (!checks.is_empty()).then(|| Group {
        element: form.element.clone(),
        ..Group::of(Join::All, parts.chain(checks).collect())
    })
}

fn with_threshold(form: &Group, test: Test, value: &str) -> Group {
    let parts = form.parts.iter().map(|part| match part {
        Part::Condition(condition) if is_threshold(condition) => Part::Condition(Condition {
            test,
            values: vec![value.to_owned()],
            ..condition.clone()
        }),
        Part::Condition(_) => part.clone(),
        Part::Group(group) => Part::Group(with_threshold(group, test, value)),
    });
    Group {
        parts: parts.collect(),
        ..form.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::super::Fields;
    use super::*;
    use crate::explain::builder::form::from_xpath;
    use crate::explain::builder::testing::{NOW, xpath};

    fn form(text: &str) -> Group {
        from_xpath(xpath(text).expr(), &Fields::default()).unwrap()
    }

    fn holds(expression: &str, metrics: &str) -> bool {
        let xml = format!("<Event><Host>{metrics}</Host></Event>");
        let document = roxmltree::Document::parse(&xml).unwrap();
        xpath(expression)
            .evaluate(document.root(), NOW)
            .unwrap()
            .boolean()
    }

    #[test]
    fn recovery_requires_the_value_and_all_values_past_the_margin() {
        let form = form("/Event/Host/Metric[@Name = 'load'][@Value > 8]");
        let (present, margin) = (
            restore_when(&form, None).unwrap(),
            restore_when(&form, Some("6")).unwrap(),
        );
        let load = |value| format!("<Metric Name='load' Value='{value}'/>");
        for (metrics, wanted) in [
            (
                "<Metric Name='other' Value='1'/>".to_owned(),
                (false, false),
            ),
            (load("n/a"), (false, false)),
            (load("7"), (true, false)),
            (load("7") + &load("1"), (true, false)),
            (load("-1"), (true, true)),
        ] {
            assert_eq!(
                (holds(&present, &metrics), holds(&margin, &metrics)),
                wanted,
                "{metrics}"
            );
        }
        assert_eq!(
            (
                healthy_side(&form),
                margin_of(&form, &margin),
                margin_of(&form, &present)
            ),
            (Some("below"), Some("6"), None)
        );
    }

    #[test]
    fn there_is_no_restore_when_without_a_suitable_threshold() {
        assert_eq!(restore_when(&form("/Event/Host[@A > 1]"), Some("2")), None);
        assert_eq!(restore_when(&form("/Event/Host[@Name = 'a']"), None), None);
        assert_eq!(
            restore_when(&form("/Event/Host[@A > 1][@B < 2]"), Some("3")),
            None
        );
    }
}

//! Derives a subscription's `restore_when` from a recovery threshold, which the builder calls its
//! margin.
//!
//! `Load > 8` with the margin 6 is restored once `Load` is a number below 6. A subscription without
//! a margin needs no `restore_when`, since the engine itself reports a missing value as `gone`.

use super::fields::Fields;
use super::form::{Condition, Group, Join, Part, Test, from_xpath, to_xpath};
use crate::xpath::{XPath, read_number};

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

/// An expression that holds if the values compared with the form's one threshold are on the healthy
/// side of `margin`. `None` if the form has no such threshold, or the margin is on its unhealthy side.
pub(crate) fn restore_when(form: &Group, margin: &str) -> Option<String> {
    let (present, past) = (numbers_present(form)?, past_margin(form, margin)?);
    // A thing that matched through another branch of "any of" may never have had the field.
    Some(match has_optional_threshold(form) {
        true => past,
        false => format!("({}) and {past}", to_xpath(&present)),
    })
}

fn past_margin(form: &Group, margin: &str) -> Option<String> {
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
    let unhealthy = to_xpath(&with_threshold(form, test, margin));
    Some(format!("not({unhealthy})"))
}

/// Whether a threshold is in one of several branches of an "any of".
fn has_optional_threshold(form: &Group) -> bool {
    let is_choice = form.join == Join::Any && form.parts.len() > 1;
    is_choice && form.conditions().into_iter().any(is_threshold)
        || (form.parts.iter())
            .any(|part| matches!(part, Part::Group(inner) if has_optional_threshold(inner)))
}

/// The margin for which [`restore_when`] returns `expression`, if there is one.
pub(crate) fn margin_of<'a>(form: &Group, expression: &'a str) -> Option<&'a str> {
    numbers_in(expression).find(|number| restore_when(form, number).as_deref() == Some(expression))
}

/// Whether `restore_when` is the builder's margin for a threshold under "any of". That expression
/// also holds if the value is missing, so the engine must still look for a lost one.
pub(crate) fn is_optional_margin(xpath: &XPath, restore_when: &str) -> bool {
    from_xpath(xpath.expr(), &Fields::default()).is_some_and(|form| {
        has_optional_threshold(&form) && margin_of(&form, restore_when).is_some()
    })
}

/// Converts a `restore_when` that Pathbell 0.1 stored. Its builder required every compared value to
/// be a number: by default, and also beside a margin. Any other expression is the user's own.
pub(crate) fn upgrade(form: &Group, stored: &str) -> Option<String> {
    let present = numbers_present(form).map(|present| to_xpath(&present));
    if present.as_deref() == Some(stored) {
        return None;
    }
    let past = present.and_then(|present| stored.strip_prefix(&format!("({present}) and ")));
    let margin = past.and_then(|past| {
        numbers_in(past).find(|number| past_margin(form, number).as_deref() == Some(past))
    });
    let upgraded = margin.and_then(|margin| restore_when(form, margin));
    Some(upgraded.unwrap_or_else(|| stored.to_owned()))
}

pub(super) fn numbers_in(expression: &str) -> impl Iterator<Item = &str> {
    expression
        .split(|c: char| !c.is_ascii_digit() && !".-".contains(c))
        .filter(|word| word.parse::<f64>().is_ok())
}

/// The conditions that every value compared with a threshold is a number.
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
    use super::*;
    use crate::explain::builder::testing::{NOW, xpath};

    fn form(text: &str) -> Group {
        from_xpath(xpath(text).expr(), &Fields::default()).unwrap()
    }

    fn holds(expression: &str, metrics: &str) -> bool {
        let xml = format!("<Event><Host>{metrics}</Host></Event>");
        let document = crate::xml::read::parse(&xml, &Default::default()).unwrap();
        xpath(expression)
            .evaluate(document.root(), NOW)
            .unwrap()
            .boolean()
    }

    #[test]
    fn recovery_requires_the_value_and_all_values_past_the_margin() {
        let form = form("/Event/Host/Metric[@Name = 'load'][@Value > 8]");
        let expression = restore_when(&form, "6").unwrap();
        let load = |value| format!("<Metric Name='load' Value='{value}'/>");
        for (metrics, wanted) in [
            ("<Metric Name='other' Value='1'/>".to_owned(), false),
            (load("n/a"), false),
            (load("7"), false),
            (load("7") + &load("1"), false),
            (load("-1"), true),
        ] {
            assert_eq!(holds(&expression, &metrics), wanted, "{metrics}");
        }
        assert_eq!(healthy_side(&form), Some("below"));
        assert_eq!(margin_of(&form, &expression), Some("6"));
    }

    #[test]
    fn a_thing_without_the_field_recovers_from_another_branch_of_any_of() {
        let form = form("/Event/Host[Load > 8 or State = 'down']");
        let expression = restore_when(&form, "6").unwrap();
        assert!(holds(&expression, "<State>up</State>"));
        assert!(holds(&expression, "<State>up</State><Load>5</Load>"));
        assert!(!holds(&expression, "<State>up</State><Load>7</Load>"));
        assert_eq!(margin_of(&form, &expression), Some("6"));
    }

    #[test]
    fn an_upgrade_changes_only_what_the_builder_generated() {
        let present = |form: &Group| to_xpath(&numbers_present(form).unwrap());
        let with_margin = |form: &Group| {
            format!(
                "({}) and {}",
                present(form),
                past_margin(form, "6").unwrap()
            )
        };
        let single = form("/Event/Host[Load > 8]");
        let two = form("/Event/Host[Load > 8 or Disk > 90]");
        let mixed = form("/Event/Host[Load > 8 or State = 'down']");
        for form in [&single, &two, &mixed] {
            assert_eq!(upgrade(form, &present(form)), None);
            for own in [
                "//Load < 6".to_owned(),
                format!("({}) and //Up", present(form)),
            ] {
                assert_eq!(upgrade(form, &own), Some(own));
            }
        }
        assert_eq!(
            upgrade(&single, &with_margin(&single)),
            Some(with_margin(&single))
        );
        assert_eq!(
            upgrade(&mixed, &with_margin(&mixed)),
            past_margin(&mixed, "6")
        );
    }

    #[test]
    fn there_is_no_restore_when_without_a_suitable_threshold() {
        for (text, margin) in [
            ("[@A > 1]", "2"),
            ("[@Name = 'a']", "1"),
            ("[@A > 1][@B < 2]", "3"),
        ] {
            assert_eq!(
                restore_when(&form(&format!("/Event/Host{text}")), margin),
                None
            );
        }
    }
}

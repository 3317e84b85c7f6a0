//! The `restore_when` that goes with a form's thresholds.

use super::{Condition, Group, Join, Part, Test};
use crate::xpath::read_number;

fn is_threshold(condition: &Condition) -> bool {
    matches!(
        condition.test,
        Test::Above | Test::AtLeast | Test::Below | Test::AtMost | Test::Between
    )
}

impl Group {
    /// On which side of its one threshold the form recovers: "below" or "above".
    pub fn recovers(&self) -> Option<&'static str> {
        let thresholds: Vec<&Condition> = self
            .conditions()
            .into_iter()
            .filter(|condition| is_threshold(condition))
            .collect();
        match (&thresholds[..], self.numbers_present()) {
            ([only], Some(_)) if matches!(only.test, Test::Above | Test::AtLeast) => Some("below"),
            ([only], Some(_)) if matches!(only.test, Test::Below | Test::AtMost) => Some("above"),
            _ => None,
        }
    }

    /// An expression that holds where every value that a threshold compares is there and, with a
    /// `margin`, where none has stayed on the wrong side of that. `None` if there is no threshold
    /// for it to be about, or the margin is on its wrong side.
    pub fn recovery(&self, margin: Option<&str>) -> Option<String> {
        let present = self.numbers_present()?.xpath();
        let Some(margin) = margin else {
            return Some(present);
        };
        let threshold = self
            .conditions()
            .into_iter()
            .find(|condition| is_threshold(condition))?;
        let gap = read_number(threshold.value(0), false) - read_number(margin, false);
        let test = match self.recovers()? {
            "below" if gap >= 0.0 => Test::AtLeast,
            "above" if gap <= 0.0 => Test::AtMost,
            _ => return None,
        };
        Some(format!(
            "({present}) and not({})",
            self.with_threshold(test, margin).xpath()
        ))
    }

    /// The margin with which [`recovery`](Self::recovery) gives this expression, if there is one.
    pub fn margin_of<'a>(&self, recovery: &'a str) -> Option<&'a str> {
        let mut numbers = recovery
            .split(|c: char| !c.is_ascii_digit() && !".-".contains(c))
            .filter(|word| word.parse::<f64>().is_ok());
        numbers.find(|number| self.recovery(Some(number)).as_deref() == Some(recovery))
    }

    fn numbers_present(&self) -> Option<Self> {
        if self.is_absent || self.join == Join::None {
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
            Self::of(Join::Any, vec![side(Test::AtLeast), side(Test::Below)])
        };
        let proofs = self.parts.iter().filter_map(|part| match part {
            Part::Condition(condition) => is_threshold(condition).then(|| is_number(condition)),
            Part::Group(group) => group.numbers_present(),
        });
        let proofs: Vec<Part> = proofs.map(Part::Group).collect();
        // Of a repeated element, the conditions that pick it out say whose value must be there.
        let picks_element = |part: &&Part| {
            self.element.is_some()
                && self.join == Join::All
                && matches!(part, Part::Condition(condition) if matches!(condition.test, Test::Is | Test::OneOf))
        };
        let parts = self.parts.iter().filter(picks_element).cloned();
        (!proofs.is_empty()).then(|| Self {
            element: self.element.clone(),
            ..Self::of(Join::All, parts.chain(proofs).collect())
        })
    }

    fn with_threshold(&self, test: Test, value: &str) -> Self {
        let parts = self.parts.iter().map(|part| match part {
            Part::Condition(condition) if is_threshold(condition) => Part::Condition(Condition {
                test,
                values: vec![value.to_owned()],
                ..condition.clone()
            }),
            Part::Condition(_) => part.clone(),
            Part::Group(group) => Part::Group(group.with_threshold(test, value)),
        });
        Self {
            parts: parts.collect(),
            ..self.clone()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Fields;
    use super::*;
    use crate::model::{Limits, Namespaces, Time};
    use crate::xpath::{Dialect, Environment, XPath};

    fn parse(text: &str) -> XPath {
        XPath::parse(
            text,
            &Dialect {
                namespaces: &Namespaces::new(),
                strict: false,
                limits: &Limits::default(),
            },
        )
        .unwrap()
    }

    fn form(text: &str) -> Group {
        Group::read(parse(text).expr(), &Fields::default()).unwrap()
    }

    fn holds(expression: &str, metrics: &str) -> bool {
        let xml = format!("<Event><Host>{metrics}</Host></Event>");
        let document = roxmltree::Document::parse(&xml).unwrap();
        parse(expression)
            .evaluate(
                document.root(),
                Environment {
                    now: Time(0),
                    steps: 9999,
                },
            )
            .unwrap()
            .boolean()
    }

    #[test]
    fn a_recovery_needs_the_value_and_with_a_margin_every_one_past_it() {
        let form = form("/Event/Host/Metric[@Name = 'load'][@Value > 8]");
        let (proof, margin) = (
            form.recovery(None).unwrap(),
            form.recovery(Some("6")).unwrap(),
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
                (holds(&proof, &metrics), holds(&margin, &metrics)),
                wanted,
                "{metrics}"
            );
        }
        assert_eq!(
            (
                form.recovers(),
                form.margin_of(&margin),
                form.margin_of(&proof)
            ),
            (Some("below"), Some("6"), None)
        );
    }

    #[test]
    fn a_form_without_a_threshold_needs_no_proof() {
        assert_eq!(form("/Event/Host[@A > 1]").recovery(Some("2")), None);
        assert_eq!(form("/Event/Host[@Name = 'a']").recovery(None), None);
        assert_eq!(
            form("/Event/Host[@A > 1][@B < 2]").recovery(Some("3")),
            None
        );
    }
}

//! The parts of a form: groups and conditions.

use super::operator::{Operands, Test, UNITS};
use crate::explain::builder::path;
use crate::model::Span;
use crate::xpath::{Point, pattern_problem, read_number};

/// The max nesting of groups. Each level can use up three levels of `limits.expression_depth`.
pub(crate) const MAX_DEPTH: usize = 12;

/// The expression of a form without conditions. It matches every event. As a condition's field, it
/// stands for any value of the thing.
pub(crate) const MATCH_ALL: &str = "/Event";

/// Parts combined by a [`Join`]. A whole form is a group with no element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    /// If set, a single element at this path must satisfy the group.
    pub element: Option<String>,
    /// Turns "has such an element" into "has no such element".
    pub is_absent: bool,
    pub join: Join,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Condition(Condition),
    Group(Group),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Condition {
    /// The field's path. Empty until the user chooses one.
    pub field: String,
    pub test: Test,
    pub reading: Reading,
    /// Counts only for a test that [can ignore case](Test::can_ignore_case).
    pub ignores_case: bool,
    /// The operands as the user typed them; see [`Operands`].
    pub values: Vec<String>,
}

/// How many of a group's parts must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Join {
    All,
    Any,
    None,
}

/// How a field's value is normalized before an equality test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Reading {
    Exact,
    /// As a number, so that `1.0` equals `1`.
    Number,
    /// Without the white space that some feeds put around their values.
    Trimmed,
}

pub(super) fn finite(text: &str) -> Option<f64> {
    Some(read_number(text, false)).filter(|number| number.is_finite())
}

/// XPath has no escapes, so a string with both kinds of quotes is built with `concat()`.
pub(super) fn literal(text: &str) -> String {
    match (text.contains('\''), text.contains('"')) {
        (false, _) => format!("'{text}'"),
        (true, false) => format!("\"{text}\""),
        (true, true) => format!("concat('{}')", text.replace('\'', "', \"'\", '")),
    }
}

impl Default for Condition {
    fn default() -> Self {
        Self {
            field: String::new(),
            test: Test::Is,
            reading: Reading::Exact,
            ignores_case: false,
            values: Vec::new(),
        }
    }
}

impl Condition {
    pub fn value(&self, index: usize) -> &str {
        self.values.get(index).map_or("", String::as_str)
    }

    /// The values that are not empty.
    pub fn given(&self) -> impl Iterator<Item = &str> {
        let values = self.values.iter().map(String::as_str);
        values.filter(|value| !value.is_empty())
    }

    /// A duration's unit, and its length in seconds.
    pub fn unit(&self) -> (&'static str, u32) {
        let named = UNITS.into_iter().find(|unit| unit.0 == self.value(1));
        named.unwrap_or(UNITS[1])
    }

    /// A value as the XPath constant that the field is compared with for equality.
    pub(super) fn constant(&self, value: &str) -> String {
        match finite(value) {
            Some(number) if self.reading == Reading::Number => (number + 0.0).to_string(),
            _ => literal(value),
        }
    }

    /// Whether it holds at every change of the thing, whichever value changes.
    pub(super) fn is_any_change(&self) -> bool {
        self.field == MATCH_ALL && self.test == Test::Changes
    }

    pub fn is_caseless(&self) -> bool {
        self.ignores_case && self.test.can_ignore_case()
    }

    /// Whether a change's amount is a percentage.
    pub fn is_relative(&self) -> bool {
        self.value(1) == "%"
    }

    /// How far back a change or a forecast looks; `None` for the event before.
    pub fn look_back(&self) -> Option<Span> {
        match self.test.operands() {
            Operands::Change => self.span(2),
            Operands::Forecast => self.span(2).or(Some(Span::hours(1))),
            _ => None,
        }
    }

    /// How far ahead a forecast looks.
    pub fn horizon(&self) -> Span {
        self.span(1).unwrap_or(Span::days(1))
    }

    fn span(&self, index: usize) -> Option<Span> {
        (self.value(index).parse().ok()).filter(|span| *span > Span::ZERO)
    }

    /// Why the condition is incomplete or invalid. Such a condition is left out of the XPath.
    pub fn problem(&self) -> Option<String> {
        if self.field.is_empty() {
            return Some("Choose a field.".to_owned());
        }
        let number = |index: usize| match self.value(index) {
            "" => Err("Enter a number.".to_owned()),
            text => finite(text)
                .ok_or_else(|| format!("“{text}” is not a plain number, such as 12 or 0.8.")),
        };
        let place = |index: usize| {
            let advice = "Enter the latitude and the longitude, as in 45.07, 7.69.";
            Point::read(self.value(index))
                .is_none()
                .then(|| advice.to_owned())
        };
        match self.test.operands() {
            Operands::Nothing => None,
            Operands::Place => place(0),
            Operands::Radius => number(0).err().or_else(|| place(1)),
            Operands::Text if self.test == Test::Matches && !self.value(0).is_empty() => {
                let problem = pattern_problem(self.value(0), "")?;
                Some(format!("The pattern can't be used: {problem}."))
            }
            Operands::Transition => (self.value(0) == self.value(1))
                .then(|| "Enter the value before, the value after, or two that differ.".to_owned()),
            Operands::Change => match number(0) {
                Ok(amount) => (amount <= 0.0).then(|| "Enter an amount above 0.".to_owned()),
                Err(problem) => Some(problem),
            },
            Operands::Text => (self.value(0).is_empty()).then(|| "Enter a value.".to_owned()),
            Operands::Texts => (self.given().next().is_none()).then(|| "Enter a value.".to_owned()),
            Operands::Number | Operands::Duration | Operands::Forecast => number(0).err(),
            Operands::Range => match (number(0), number(1)) {
                (Err(problem), _) | (_, Err(problem)) => Some(problem),
                (Ok(min), Ok(max)) => {
                    (min > max).then(|| "Put the smaller number first.".to_owned())
                }
            },
        }
    }

    fn describe(&self, scope: &str) -> String {
        if self.is_any_change() {
            return "anything changes".to_owned();
        }
        let quoted = |value: &str| match finite(value) {
            Some(_) => value.to_owned(),
            None => format!("“{value}”"),
        };
        let values = match self.test.operands() {
            Operands::Nothing => String::new(),
            Operands::Place => self.value(0).to_owned(),
            Operands::Radius => format!("{} km of {}", self.value(0), self.value(1)),
            Operands::Text | Operands::Number => quoted(self.value(0)),
            Operands::Texts => self.given().map(quoted).collect::<Vec<_>>().join(", "),
            Operands::Range => format!("{} and {}", self.value(0), self.value(1)),
            Operands::Duration if self.value(0) == "1" => {
                self.unit().0.trim_end_matches('s').into()
            }
            Operands::Duration => format!("{} {}", self.value(0), self.unit().0),
            Operands::Transition => {
                let sides = ["from", "to"].into_iter().zip(&self.values);
                let sides = sides.filter(|(_, value)| !value.is_empty());
                Vec::from_iter(sides.map(|(word, value)| format!("{word} {}", quoted(value))))
                    .join(" ")
            }
            Operands::Change => {
                let unit = if self.is_relative() { "%" } else { "" };
                let within = self.look_back().map(|span| format!(" in {span}"));
                format!("{}{unit}{}", self.value(0), within.unwrap_or_default())
            }
            Operands::Forecast => format!("{} within {}", self.value(0), self.horizon()),
        };
        let test = match self.test {
            Test::ChangesTo => Test::Changes.to_string(),
            Test::Covers => "covers".to_owned(),
            Test::Near => "is within".to_owned(),
            test => test.to_string(),
        };
        let case = if self.is_caseless() {
            " (ignoring case)"
        } else {
            ""
        };
        let words = format!(
            "{} {test} {values}{case}",
            path::short_label(scope, &self.field)
        );
        words.trim_end().to_owned()
    }
}

impl Default for Group {
    fn default() -> Self {
        Self::of(Join::All, Vec::new())
    }
}

impl Group {
    /// Builds a form that requires these values of the envelope's attributes.
    pub fn of_envelope(attributes: &[(&str, &str)]) -> Self {
        let is = |(name, value): &(&str, &str)| {
            Part::Condition(Condition {
                field: format!("/Event/@{name}"),
                values: vec![(*value).to_owned()],
                ..Condition::default()
            })
        };
        Self::of(Join::All, attributes.iter().map(is).collect())
    }

    pub fn of(join: Join, parts: Vec<Part>) -> Self {
        Self {
            element: None,
            is_absent: false,
            join,
            parts,
        }
    }

    pub(super) fn on(element: &str, parts: Vec<Part>) -> Self {
        Self {
            element: Some(element.to_owned()),
            ..Self::of(Join::All, parts)
        }
    }

    /// The path of the element that the parts refer to, given the enclosing group's scope.
    pub fn scope<'a>(&'a self, outer: &'a str) -> &'a str {
        self.element.as_deref().unwrap_or(outer)
    }

    /// All conditions, including those of subgroups, in page order.
    pub fn conditions(&self) -> Vec<&Condition> {
        let within = self.parts.iter().flat_map(|part| match part {
            Part::Condition(condition) => vec![condition],
            Part::Group(group) => group.conditions(),
        });
        within.collect()
    }

    /// The subgroup reached by taking the part at each index of `address` in turn.
    pub(super) fn group_at(&mut self, address: &[usize]) -> Option<&mut Self> {
        address
            .iter()
            .try_fold(self, |group, &index| match group.parts.get_mut(index)? {
                Part::Group(inner) => Some(inner),
                Part::Condition(_) => None,
            })
    }

    pub(super) fn condition_at(&mut self, address: &[usize]) -> Option<&mut Condition> {
        let (&index, outer) = address.split_last()?;
        match self.group_at(outer)?.parts.get_mut(index)? {
            Part::Condition(condition) => Some(condition),
            Part::Group(_) => None,
        }
    }

    pub(super) fn scope_at(&mut self, address: &[usize]) -> String {
        let mut elements = (0..=address.len())
            .rev()
            .filter_map(|length| self.group_at(&address[..length])?.element.clone());
        elements.next().unwrap_or_default()
    }

    pub(super) fn depth(&self) -> usize {
        let inner = self.parts.iter().map(|part| match part {
            Part::Condition(_) => 0,
            Part::Group(group) => group.depth(),
        });
        1 + inner.max().unwrap_or(0)
    }

    /// The form as a phrase: `Load is above 5 and has a Process where Status is 0`.
    pub fn words(&self) -> String {
        self.describe("", false)
    }

    fn describe(&self, outer: &str, has_neighbours: bool) -> String {
        let (scope, is_list) = (self.scope(outer), self.parts.len() > 1);
        let parts = self.parts.iter().filter_map(|part| match part {
            Part::Condition(condition) if condition.problem().is_some() => None,
            Part::Condition(condition) => Some(condition.describe(scope)),
            Part::Group(group) => Some(group.describe(scope, is_list)),
        });
        let parts: Vec<String> = parts.filter(|words| !words.is_empty()).collect();
        let joined = match self.join {
            _ if parts.is_empty() => String::new(),
            Join::All => parts.join(" and "),
            Join::Any => parts.join(" or "),
            Join::None => format!("not ({})", parts.join(" or ")),
        };
        let some = if self.is_absent { "no" } else { "some" };
        let words = match self.element.as_deref().map(path::last_name) {
            Some(name) if joined.is_empty() => return format!("{some} {name}"),
            Some(name) => format!("{some} {name} where {joined}"),
            None if parts.len() < 2 || self.join == Join::None => return joined,
            None => joined,
        };
        match has_neighbours {
            true => format!("({words})"),
            false => words,
        }
    }
}

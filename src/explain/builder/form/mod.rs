//! An expression as conditions in groups, which a page can show with menus and boxes.
//!
//! Every path in a form is written from the root. A condition holds if some node at its path
//! passes its test. Conditions bind to one element by standing in a group that names the element.

mod edit;
mod read;
#[cfg(test)]
mod tests;
mod write;

use super::path;
use crate::xpath::read_number;
pub(super) use read::plain;

/// How deep groups nest. Each may take three of `limits.expression_depth`.
pub(crate) const DEEPEST: usize = 12;

/// What every event matches, and so what a form without conditions stands for.
const EVERYTHING: &str = "/Event";

/// A whole form is a group with no element.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Group {
    /// The element, of which one and the same must meet the group.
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
    /// Empty until one is chosen.
    pub field: String,
    pub test: Test,
    pub reading: Reading,
    /// As typed; see [`Takes`].
    pub values: Vec<String>,
}

/// How many of a group's parts must hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Join {
    All,
    Any,
    None,
}

/// How a field is read for a test of equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Reading {
    Exact,
    /// So that `1.0` is `1`.
    Number,
    /// Without the white space that some feeds put around their values.
    Trimmed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Test {
    Is,
    #[serde(rename = "is not")]
    #[strum(serialize = "is not")]
    IsNot,
    #[serde(rename = "is one of")]
    #[strum(serialize = "is one of")]
    OneOf,
    #[serde(rename = "is above")]
    #[strum(serialize = "is above")]
    Above,
    #[serde(rename = "is below")]
    #[strum(serialize = "is below")]
    Below,
    #[serde(rename = "is at least")]
    #[strum(serialize = "is at least")]
    AtLeast,
    #[serde(rename = "is at most")]
    #[strum(serialize = "is at most")]
    AtMost,
    #[serde(rename = "is between")]
    #[strum(serialize = "is between")]
    Between,
    Contains,
    #[serde(rename = "does not contain")]
    #[strum(serialize = "does not contain")]
    Lacks,
    #[serde(rename = "starts with")]
    #[strum(serialize = "starts with")]
    StartsWith,
    #[serde(rename = "is within the next")]
    #[strum(serialize = "is within the next")]
    WithinNext,
    #[serde(rename = "is past or within the next")]
    #[strum(serialize = "is past or within the next")]
    DueWithin,
    #[serde(rename = "is older than")]
    #[strum(serialize = "is older than")]
    OlderThan,
    #[serde(rename = "is newer than")]
    #[strum(serialize = "is newer than")]
    NewerThan,
    #[serde(rename = "is empty")]
    #[strum(serialize = "is empty")]
    Empty,
    #[serde(rename = "is not empty")]
    #[strum(serialize = "is not empty")]
    NotEmpty,
    Exists,
    #[serde(rename = "is missing")]
    #[strum(serialize = "is missing")]
    Missing,
}

/// The values of a test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Takes {
    Nothing,
    Text,
    Texts,
    Number,
    /// The least and the greatest, both included.
    Range,
    /// A count and one of [`UNITS`].
    Duration,
}

pub(crate) const UNITS: [(&str, u32); 4] = [
    ("days", 86_400),
    ("hours", 3600),
    ("minutes", 60),
    ("seconds", 1),
];

impl Test {
    pub const ALL: [Self; 19] = {
        use Test::*;
        [
            Is, IsNot, OneOf, Above, Below, AtLeast, AtMost, Between, Contains, Lacks, StartsWith,
            WithinNext, DueWithin, OlderThan, NewerThan, Empty, NotEmpty, Exists, Missing,
        ]
    };

    pub fn takes(self) -> Takes {
        use Test::*;
        match self {
            Is | IsNot | Contains | Lacks | StartsWith => Takes::Text,
            OneOf => Takes::Texts,
            Above | Below | AtLeast | AtMost => Takes::Number,
            Between => Takes::Range,
            WithinNext | DueWithin | OlderThan | NewerThan => Takes::Duration,
            Empty | NotEmpty | Exists | Missing => Takes::Nothing,
        }
    }

    /// Whether it holds where its field is absent.
    fn is_negative(self) -> bool {
        matches!(self, Self::Missing | Self::Lacks)
    }
}

fn finite(text: &str) -> Option<f64> {
    Some(read_number(text, false)).filter(|number| number.is_finite())
}

impl Default for Condition {
    fn default() -> Self {
        Self {
            field: String::new(),
            test: Test::Is,
            reading: Reading::Exact,
            values: Vec::new(),
        }
    }
}

impl Condition {
    pub fn value(&self, index: usize) -> &str {
        self.values.get(index).map_or("", String::as_str)
    }

    /// The values that are filled in.
    pub fn given(&self) -> impl Iterator<Item = &str> {
        let values = self.values.iter().map(String::as_str);
        values.filter(|value| !value.is_empty())
    }

    /// A duration's unit, and its length in seconds.
    pub fn unit(&self) -> (&'static str, u32) {
        let named = UNITS.into_iter().find(|unit| unit.0 == self.value(1));
        named.unwrap_or(UNITS[1])
    }

    /// What keeps it out of the expression.
    pub fn problem(&self) -> Option<String> {
        if self.field.is_empty() {
            return Some("Choose a field.".to_owned());
        }
        let number = |index: usize| match self.value(index) {
            "" => Err("Enter a number.".to_owned()),
            text => finite(text)
                .ok_or_else(|| format!("“{text}” is not a number; write it as 12 or 0.8.")),
        };
        match self.test.takes() {
            Takes::Nothing => None,
            Takes::Text => (self.value(0).is_empty()).then(|| "Enter a value.".to_owned()),
            Takes::Texts => (self.given().next().is_none()).then(|| "Enter a value.".to_owned()),
            Takes::Number | Takes::Duration => number(0).err(),
            Takes::Range => match (number(0), number(1)) {
                (Err(problem), _) | (_, Err(problem)) => Some(problem),
                (Ok(least), Ok(most)) => {
                    (least > most).then(|| "Put the smaller number first.".to_owned())
                }
            },
        }
    }

    fn describe(&self, scope: &str) -> String {
        let quoted = |value: &str| match finite(value) {
            Some(_) => value.to_owned(),
            None => format!("“{value}”"),
        };
        let values = match self.test.takes() {
            Takes::Nothing => String::new(),
            Takes::Text | Takes::Number => quoted(self.value(0)),
            Takes::Texts => self.given().map(quoted).collect::<Vec<_>>().join(", "),
            Takes::Range => format!("{} and {}", self.value(0), self.value(1)),
            Takes::Duration if self.value(0) == "1" => self.unit().0.trim_end_matches('s').into(),
            Takes::Duration => format!("{} {}", self.value(0), self.unit().0),
        };
        let words = format!(
            "{} {} {values}",
            path::short_label(scope, &self.field),
            self.test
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
    /// The form that asks for these values of the envelope's attributes.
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

    fn on(element: &str, parts: Vec<Part>) -> Self {
        Self {
            element: Some(element.to_owned()),
            ..Self::of(Join::All, parts)
        }
    }

    /// The element that its parts speak of, given that of the group around it.
    pub fn scope<'a>(&'a self, outer: &'a str) -> &'a str {
        self.element.as_deref().unwrap_or(outer)
    }

    /// Those of its inner groups too, in the order of the page.
    pub fn conditions(&self) -> Vec<&Condition> {
        let within = self.parts.iter().flat_map(|part| match part {
            Part::Condition(condition) => vec![condition],
            Part::Group(group) => group.conditions(),
        });
        within.collect()
    }

    fn depth(&self) -> usize {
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

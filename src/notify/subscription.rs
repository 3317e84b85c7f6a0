//! What an owner asks to be told.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::health;
use crate::model::{Id, Limits, Namespaces, Span, Time};
use crate::xpath::{Dialect, Environment, SyntaxError, XPath};

/// A subscription as its owner wrote it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subscription {
    pub name: String,
    pub xpath: String,
    /// Only events of this type; any if `None`.
    pub event_type: Option<String>,
    pub namespaces: Namespaces,
    pub strict: bool,
    pub channels: Vec<Id>,
    pub hold: Span,
    pub repeat: Repeat,
    pub restored: bool,
    /// Overrides the profile's.
    pub frequency: Option<Span>,
    pub paused: bool,
}

impl Subscription {
    pub fn new(name: &str, xpath: &str, channels: Vec<Id>) -> Self {
        Self {
            name: name.to_owned(),
            xpath: xpath.to_owned(),
            event_type: None,
            namespaces: Namespaces::new(),
            strict: false,
            channels,
            hold: Span::ZERO,
            repeat: Repeat::default(),
            restored: true,
            frequency: None,
            paused: false,
        }
    }
}

/// What the service's configuration adds to every subscription's expression.
#[derive(Clone, Debug, Default)]
pub(crate) struct Language {
    pub namespaces: Namespaces,
    pub limits: Limits,
}

impl Language {
    /// A subscription's `own` prefixes win over the service's.
    pub fn parse(&self, text: &str, own: &Namespaces, strict: bool) -> Result<XPath, SyntaxError> {
        let merged: Namespaces;
        let namespaces = if own.is_empty() {
            &self.namespaces
        } else {
            merged = self
                .namespaces
                .clone()
                .into_iter()
                .chain(own.clone())
                .collect();
            &merged
        };
        let limits = &self.limits;
        XPath::parse(
            text,
            &Dialect {
                namespaces,
                strict,
                limits,
            },
        )
    }

    pub fn compile(&self, subscription: &Subscription) -> Result<XPath, SyntaxError> {
        self.parse(
            &subscription.xpath,
            &subscription.namespaces,
            subscription.strict,
        )
    }

    pub fn environment(&self, now: Time) -> Environment {
        Environment {
            now,
            steps: self.limits.steps,
        }
    }
}

/// How long after its last notice an unacknowledged incident is told again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) enum Repeat {
    /// GridICE's single notification.
    Never,
    After(Span),
}

impl Default for Repeat {
    fn default() -> Self {
        Self::After(Span::hours(4))
    }
}

impl FromStr for Repeat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "never" {
            return Ok(Self::Never);
        }
        match text.parse() {
            Ok(Span::ZERO) => {
                Err("reminders need a pause between them; for none, write never".into())
            }
            Ok(span) => Ok(Self::After(span)),
            Err(error) => Err(format!("{error}; or never")),
        }
    }
}

impl fmt::Display for Repeat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("never"),
            Self::After(span) => span.fmt(f),
        }
    }
}

impl TryFrom<String> for Repeat {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Repeat> for String {
    fn from(repeat: Repeat) -> Self {
        repeat.to_string()
    }
}

/// What decisions need to know of an active subscription.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub id: Id,
    pub owner: Id,
    /// Rises with every edit.
    pub version: Id,
    pub of_admin: bool,
    pub event_type: Option<String>,
    /// Those of its channels that can be sent to.
    pub channels: Vec<Id>,
    pub hold: Span,
    pub repeat: Repeat,
    pub restored: bool,
    pub frequency: Option<Span>,
}

impl Rule {
    /// Whether events of this type are for it at all. The health of sources is for admins alone.
    pub fn covers(&self, event_type: &str) -> bool {
        self.event_type.as_ref().is_none_or(|own| own == event_type)
            && (self.of_admin || event_type != health::EVENT_TYPE)
    }
}

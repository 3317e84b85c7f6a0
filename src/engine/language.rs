//! The prefixes and limits with which the service parses expressions.

use crate::model::{Limits, Namespaces, Time};
use crate::xpath::{Dialect, Environment, SyntaxError, XPath};

/// What the service's configuration adds to every expression that an owner writes.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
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

    pub fn environment(&self, now: Time) -> Environment {
        Environment {
            now,
            steps: self.limits.steps,
        }
    }
}

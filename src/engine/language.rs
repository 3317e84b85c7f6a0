//! The prefixes and limits with which the service parses expressions.

use crate::model::{Limits, Namespaces, Time};
use crate::xml::{self, Document};
use crate::xpath::{Dialect, Environment, Moment, SyntaxError, XPath};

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

    /// Parses a thing's earlier events. One that is past today's limits is left out.
    pub fn read_past<'x>(
        &self,
        earlier: &'x [(Moment, impl AsRef<str>)],
    ) -> Vec<(Moment, Document<'x>)> {
        let events = earlier.iter().map(|(moment, xml)| (*moment, xml.as_ref()));
        let parsed = events
            .filter_map(|(moment, xml)| Some((moment, xml::read::parse(xml, &self.limits).ok()?)));
        parsed.collect()
    }

    pub fn environment(&self, now: Time) -> Environment {
        Environment {
            now,
            steps: self.limits.steps,
        }
    }
}

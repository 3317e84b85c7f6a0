//! An XPath expression from a source's configuration.

use crate::sources::Error;
use crate::xml::{Document, Node};
use crate::xpath::{Dialect, Environment, XPath};

/// A compiled XPath expression, with its configuration key for error messages.
#[derive(Clone)]
pub(in crate::sources) struct Expression {
    name: String,
    pub text: String,
    pub xpath: XPath,
}

impl Expression {
    pub fn new(name: &str, text: &str, dialect: &Dialect) -> Result<Self, Error> {
        Ok(Self {
            name: name.to_owned(),
            text: text.to_owned(),
            xpath: XPath::parse(text, dialect).map_err(|error| Error::of(name, error))?,
        })
    }

    /// The string value at `node`, trimmed.
    pub fn string(&self, node: Node, environment: Environment) -> Result<String, Error> {
        let value = self
            .xpath
            .evaluate(node, environment)
            .map_err(|_| self.over_budget())?;
        Ok(value.string().trim().to_owned())
    }

    pub fn over_budget(&self) -> Error {
        Error::of(
            &self.name,
            "takes too many steps on this data (limits.steps)",
        )
    }
}

/// Raises the step budget with the document's size, for an expression that searches all of it.
pub(in crate::sources) fn whole_document(
    document: &Document,
    environment: Environment,
) -> Environment {
    let allowance = 4 * document.input_text().len() as u64;
    Environment {
        steps: environment.steps.saturating_add(allowance),
        ..environment
    }
}

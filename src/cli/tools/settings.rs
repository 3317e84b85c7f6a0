//! The `--ns` and `--strict` options, which all tools share.

use crate::model::{Limits, Namespaces, Time};
use crate::xpath::{Dialect, Environment};

#[derive(clap::Args)]
pub(super) struct XPathArgs {
    /// Bind a prefix to a namespace
    #[arg(long = "ns", value_name = "P=URI", value_parser = binding)]
    bindings: Vec<(String, String)>,
    /// Plain XPath 1.0: a name without a prefix is in no namespace
    #[arg(long)]
    strict: bool,
}

fn binding(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((prefix, uri)) if !prefix.is_empty() && !uri.is_empty() => {
            Ok((prefix.to_owned(), uri.to_owned()))
        }
        _ => Err("write a prefix, = and a URI, as in atom=http://www.w3.org/2005/Atom"),
    }
}

/// The namespaces, strictness and limits with which a tool parses and evaluates expressions.
pub(super) struct XPathSettings {
    pub namespaces: Namespaces,
    pub strict: bool,
    pub limits: Limits,
}

impl From<XPathArgs> for XPathSettings {
    fn from(options: XPathArgs) -> Self {
        Self {
            namespaces: options.bindings.into_iter().collect(),
            strict: options.strict,
            limits: Limits::default(),
        }
    }
}

impl XPathSettings {
    pub fn dialect(&self) -> Dialect<'_> {
        Dialect {
            namespaces: &self.namespaces,
            strict: self.strict,
            limits: &self.limits,
        }
    }

    pub fn environment(&self) -> Environment {
        Environment {
            now: Time::now(),
            steps: self.limits.steps,
        }
    }
}

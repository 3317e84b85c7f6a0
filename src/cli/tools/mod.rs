//! The commands that work on files alone, with no service.

mod explain;
mod input;
mod matching;
mod parallel;
mod progress;
mod subscriptions;
mod xpath;

use std::io;
use std::process::ExitCode;

use crate::model::{Limits, Namespaces, Time};
use crate::xpath::{Dialect, Environment};

#[derive(clap::Subcommand)]
pub(super) enum Tool {
    /// Filter XML events, from files or standard input, through XPath subscriptions
    Match(matching::Arguments),
    /// Evaluate one XPath expression on an XML document
    Xpath(xpath::Arguments),
    /// Show how subscriptions are indexed, or draw the automaton that they share
    Explain(explain::Arguments),
}

impl Tool {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let outcome = match self {
            Self::Match(arguments) => matching::run(arguments),
            Self::Explain(arguments) => explain::run(arguments),
            Self::Xpath(arguments) => xpath::run(arguments),
        };
        match outcome {
            // Whoever reads the output, such as `head`, has seen enough.
            Err(error)
                if error.downcast_ref::<io::Error>().map(io::Error::kind)
                    == Some(io::ErrorKind::BrokenPipe) =>
            {
                Ok(ExitCode::SUCCESS)
            }
            outcome => outcome,
        }
    }
}

/// The options that say how expressions are read.
#[derive(clap::Args)]
struct LanguageOptions {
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

/// What a command reads and evaluates with.
struct Language {
    namespaces: Namespaces,
    strict: bool,
    limits: Limits,
}

impl From<LanguageOptions> for Language {
    fn from(options: LanguageOptions) -> Self {
        Self {
            namespaces: options.bindings.into_iter().collect(),
            strict: options.strict,
            limits: Limits::default(),
        }
    }
}

impl Language {
    fn dialect(&self) -> Dialect<'_> {
        Dialect {
            namespaces: &self.namespaces,
            strict: self.strict,
            limits: &self.limits,
        }
    }

    fn environment(&self) -> Environment {
        Environment {
            now: Time::now(),
            steps: self.limits.steps,
        }
    }
}

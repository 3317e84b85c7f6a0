//! The commands that need only files, and no service: `match`, `xpath` and `explain`.
//!
//! They use the service's filter and evaluator, so they show what a subscription would do.

mod explain;
mod format;
mod input;
mod matching;
mod parallel;
mod progress;
mod settings;
mod subscriptions;
mod xpath;

use std::io;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(super) enum Tool {
    /// Filter events in XML, JSON or CSV, from files or standard input, through XPath subscriptions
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
            // The reader of the output, such as `head`, has exited. That is not an error.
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

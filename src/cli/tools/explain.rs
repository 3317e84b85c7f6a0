//! `pathbell explain`: what the filter makes of subscriptions.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use super::settings::{XPathArgs, XPathSettings};
use super::subscriptions::{SubscriptionArg, SubscriptionArgs};
use crate::filter::{self, Automaton};
use crate::xpath::XPath;

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    /// A subscription
    xpath: Option<String>,
    #[command(flatten)]
    subscriptions: SubscriptionArgs,
    #[command(flatten)]
    settings: XPathArgs,
    /// Write the automaton that the subscriptions share, for Graphviz
    #[arg(long)]
    dot: bool,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let settings = XPathSettings::from(arguments.settings);
    let mut subscriptions = arguments.subscriptions;
    subscriptions
        .0
        .splice(..0, arguments.xpath.map(SubscriptionArg::Expression));

    let output = if arguments.dot {
        let mut automaton = Automaton::default();
        subscriptions.load(&settings, NonZeroUsize::MIN, |first, xpaths| {
            automaton.insert_all((first..).zip(xpaths))
        })?;
        automaton.to_dot()
    } else {
        let mut explanations = Vec::new();
        subscriptions.load(&settings, NonZeroUsize::MIN, |first, xpaths| {
            explanations.extend((first..).zip(xpaths).map(explanation))
        })?;
        explanations.join("\n")
    };
    io::stdout().write_all(output.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn explanation((number, xpath): (u64, &XPath)) -> String {
    let indexing = match filter::is_indexed(xpath) {
        true => "Indexed: it is looked at only for events that have its paths and values.",
        false => {
            "Warning: not indexed. It is tried on every event that has its paths.\n\
             Add a condition that compares a field with a constant, such as [@Site = 'bari'].\n\
             Write a list of values with `or`, and a share as Used div Size > 0.9."
        }
    };
    let clock = match xpath.uses_now() {
        true => "It uses now(), so its result can change while the event stays the same.\n",
        false => "",
    };
    let places = match xpath.uses_places() {
        true => {
            "Places have no index: each different one is compared with every event that may match.\n"
        }
        false => "",
    };
    format!(
        "{number}: {}\n{}{indexing}\n{clock}{places}",
        xpath.expr(),
        filter::describe(xpath)
    )
}

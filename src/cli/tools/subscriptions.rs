//! Subscriptions from the command line and from files.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

use super::input::{self, Block, Blocks};
use super::parallel;
use super::progress::Progress;
use super::settings::XPathSettings;
use crate::xpath::XPath;

/// A block's syntax trees are many times its size, and should still be in the cache when inserted.
const BLOCK_SIZE: usize = 4 << 10;

/// The `-e` and `-f` options in command-line order, which clap's derive does not preserve across
/// two options.
pub(super) struct SubscriptionArgs(pub Vec<SubscriptionArg>);

pub(super) enum SubscriptionArg {
    Expression(String),
    File(PathBuf),
}

impl clap::Args for SubscriptionArgs {
    fn augment_args(command: Command) -> Command {
        let option = |name, letter| Arg::new(name).short(letter).action(ArgAction::Append);
        let expression = option("expression", 'e')
            .value_name("XPATH")
            .allow_hyphen_values(true);
        let file = option("file", 'f')
            .value_name("FILE")
            .value_parser(clap::value_parser!(PathBuf));
        command
            .arg(expression.help("A subscription; all are numbered from 1 in the order given"))
            .arg(
                file.help("A file with a subscription on each line; empty and # lines are skipped"),
            )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SubscriptionArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = |name| matches.indices_of(name).into_iter().flatten();
        let expressions = matches
            .get_many("expression")
            .into_iter()
            .flatten()
            .cloned()
            .map(SubscriptionArg::Expression);
        let files = matches
            .get_many("file")
            .into_iter()
            .flatten()
            .cloned()
            .map(SubscriptionArg::File);
        let mut all: Vec<_> = positions("expression")
            .zip(expressions)
            .chain(positions("file").zip(files))
            .collect();
        all.sort_by_key(|(position, _)| *position);
        Ok(Self(
            all.into_iter().map(|(_, argument)| argument).collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl SubscriptionArgs {
    /// Parses the subscriptions and passes them to `consume` in chunks, each with the number of its
    /// first. Stops at the first invalid one.
    pub fn load(
        &self,
        settings: &XPathSettings,
        threads: NonZeroUsize,
        mut consume: impl FnMut(u64, &[XPath]) + Send,
    ) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.0.is_empty(),
            "there is no subscription; give one with -e XPATH, or a file of them with -f FILE"
        );
        let mut number = 0;
        for argument in &self.0 {
            match argument {
                SubscriptionArg::Expression(text) => {
                    number += 1;
                    let xpath = XPath::parse(text, &settings.dialect());
                    consume(
                        number,
                        &[xpath.with_context(|| format!("subscription {number}"))?],
                    );
                }
                SubscriptionArg::File(path) => load_file(path, settings, threads, |xpaths| {
                    consume(number + 1, xpaths);
                    number += xpaths.len() as u64;
                })
                .with_context(|| path.display().to_string())?,
            }
        }
        if number == 0 {
            eprintln!("warning: there is no subscription, only empty and # lines");
        }
        Ok(())
    }
}

fn load_file(
    path: &Path,
    settings: &XPathSettings,
    threads: NonZeroUsize,
    mut consume: impl FnMut(&[XPath]) + Send,
) -> anyhow::Result<()> {
    let progress = Progress::new("Loading", [path]);
    let parse = |block: anyhow::Result<Block>, (): &mut ()| {
        let block = block?;
        progress.advance(block.bytes.len());
        parse_block(&block, settings)
    };
    parallel::in_order(
        threads,
        Blocks::open(path, BLOCK_SIZE, &settings.limits)?,
        parse,
        |parsed| {
            consume(&parsed?);
            Ok(())
        },
    )
}

fn parse_block(block: &Block, settings: &XPathSettings) -> anyhow::Result<Vec<XPath>> {
    let mut parsed = Vec::new();
    for (number, line) in block.lines() {
        // Also split at a lone CR. XPath would read it as a space, and so join two subscriptions.
        for line in input::split(line, b'\r') {
            if matches!(line.trim_ascii_start(), [] | [b'#', ..]) {
                continue;
            }
            let text = str::from_utf8(line)
                .map_err(|_| anyhow!("line {number}: this is not UTF-8; save the file as UTF-8"))?;
            parsed.push(
                XPath::parse(text, &settings.dialect())
                    .map_err(|error| anyhow!("line {number}, {error}"))?,
            );
        }
    }
    Ok(parsed)
}

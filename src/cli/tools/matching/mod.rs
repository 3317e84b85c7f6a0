//! `pathbell match`: grep for XML events.

mod batches;

use std::borrow::Cow;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use serde::Serialize;

use super::format::{FormatArgs, to_xml};
use super::progress::Progress;
use super::settings::{XPathArgs, XPathSettings};
use super::subscriptions::SubscriptionArgs;
use super::{input, parallel};
use crate::filter::{Automaton, EVENTS_AT_ONCE, Matches, Scratch};
use crate::sources::{self, Decoder, SplitRules, Splitter};
use crate::xml::{Document, read};
use batches::{Framing, InputBatch, InputEvent};

#[derive(clap::Args)]
pub(in crate::cli) struct Arguments {
    #[command(flatten)]
    subscriptions: SubscriptionArgs,
    #[command(flatten)]
    settings: XPathArgs,
    #[command(flatten)]
    format: FormatArgs,
    /// Each line is one event; by default, each input is
    #[arg(long, conflicts_with = "split")]
    lines: bool,
    /// Each input is a view: cut these elements out of it, and wrap each as the service does
    /// [default for CSV: its rows]
    #[arg(long, value_name = "XPATH")]
    split: Option<String>,
    /// The key of an element that is cut out [default: its position]
    #[arg(long, value_name = "XPATH")]
    key: Option<String>,
    /// The type of the events that are cut out [default: the element's name]
    #[arg(long = "type", value_name = "NAME")]
    event_type: Option<String>,
    /// Write a line of JSON for each event that matches
    #[arg(long, conflicts_with = "count")]
    json: bool,
    /// Write only the number of (event, subscription) matches
    #[arg(long)]
    count: bool,
    /// Threads for loading, parsing and matching together [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// The inputs; - is standard input
    #[arg(value_name = "FILE", default_value = input::STANDARD_INPUT)]
    inputs: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Text,
    Json,
    Count,
}

pub(super) fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let settings = XPathSettings::from(arguments.settings);
    let threads = arguments
        .threads
        .or_else(|| std::thread::available_parallelism().ok())
        .unwrap_or(NonZeroUsize::MIN);
    let decoder = arguments.format.decoder(
        &arguments.inputs[0],
        arguments.event_type.as_deref(),
        arguments.split.as_deref().unwrap_or_default(),
        arguments.key.as_deref().unwrap_or_default(),
    )?;
    let is_csv = decoder.format == sources::Format::Csv;
    ensure!(
        !(is_csv && arguments.lines),
        "--lines has no meaning for CSV, whose rows are events"
    );
    let split = arguments.split.or(is_csv.then(|| "/Rows/*".to_owned()));
    let is_json = decoder.format == sources::Format::Json;
    let json_decoder = (is_json && split.is_none()).then(|| decoder.clone());
    let framing = match split {
        Some(split) => {
            let rules = SplitRules {
                split,
                key: arguments.key,
                event_type: arguments.event_type,
                decoder: decoder.into(),
                ..SplitRules::default()
            };
            Framing::Views(Splitter::new(rules, &settings.dialect())?)
        }
        None if arguments.key.or(arguments.event_type).is_some() => {
            bail!("--key and --type need --split")
        }
        None if arguments.lines => Framing::Lines,
        None => Framing::Whole,
    };
    let format = match (arguments.json, arguments.count) {
        (true, _) => Format::Json,
        (_, true) => Format::Count,
        _ => Format::Text,
    };
    let mut automaton = Automaton::default();
    arguments
        .subscriptions
        .load(&settings, threads, |first, xpaths| {
            automaton.insert_all((first..).zip(xpaths))
        })?;

    let matcher = Matcher {
        automaton: &automaton,
        settings: &settings,
        json_decoder,
        format,
    };
    let status = matcher.match_all(&arguments.inputs, &framing, threads);
    // The process is about to exit, and dropping a million subscriptions takes a second.
    std::mem::forget(automaton);
    status
}

struct Matcher<'a> {
    automaton: &'a Automaton,
    settings: &'a XPathSettings,
    /// Set if each event is JSON. A view is converted before it is split.
    json_decoder: Option<Decoder>,
    format: Format,
}

#[derive(Default)]
struct BatchResult {
    output: Vec<u8>,
    errors: Vec<String>,
    matches: usize,
    bytes_read: usize,
}

/// One line of output.
#[derive(Serialize)]
struct MatchLine<'a> {
    file: &'a str,
    event: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<&'a str>,
    matches: Vec<u64>,
}

impl Matcher<'_> {
    fn match_all(
        &self,
        inputs: &[PathBuf],
        framing: &Framing,
        threads: NonZeroUsize,
    ) -> anyhow::Result<ExitCode> {
        let progress = Progress::new("Matching", inputs.iter().map(PathBuf::as_path));
        let batches = inputs.iter().flat_map(|path| {
            framing
                .batches(path, &self.settings.limits)
                .map(move |batch| (path, batch))
        });
        let (mut matches, mut has_failed) = (0, false);
        let work = |(path, batch): (&PathBuf, _), scratch: &mut Scratch| {
            self.match_batch(path, batch, scratch)
        };
        parallel::in_order(threads, batches, work, |result| {
            matches += result.matches;
            has_failed |= !result.errors.is_empty();
            progress.advance(result.bytes_read);
            if result.output.is_empty() && result.errors.is_empty() {
                return Ok(());
            }
            Ok(progress.suspend(|| {
                result
                    .errors
                    .iter()
                    .try_for_each(|error| writeln!(io::stderr(), "pathbell: {error}"))?;
                io::stdout().write_all(&result.output)
            })?)
        })?;
        drop(progress);
        if self.format == Format::Count {
            writeln!(io::stdout(), "{matches}")?;
        }
        Ok(ExitCode::from(if has_failed {
            2
        } else {
            u8::from(matches == 0)
        }))
    }

    fn match_batch(
        &self,
        path: &Path,
        batch: anyhow::Result<InputBatch>,
        scratch: &mut Scratch,
    ) -> BatchResult {
        let (file, mut result) = (path.to_string_lossy(), BatchResult::default());
        match batch {
            Err(error) => result.errors.push(format!("{file}: {error:#}")),
            Ok(batch) => {
                result.bytes_read = batch.bytes_read;
                for events in Vec::from_iter(batch.events()).chunks(EVENTS_AT_ONCE) {
                    self.match_events(&file, &batch, events, scratch, &mut result);
                }
            }
        }
        result
    }

    fn match_events(
        &self,
        file: &str,
        batch: &InputBatch,
        events: &[InputEvent],
        scratch: &mut Scratch,
        result: &mut BatchResult,
    ) {
        let texts = Vec::from_iter(events.iter().map(|one| self.xml_of(one, batch)));
        let (mut readable, mut documents) = (Vec::new(), Vec::new());
        for (event, text) in events.iter().zip(&texts) {
            let parse = |text| self.parse(text, event, batch);
            match text.as_deref().map_err(String::clone).and_then(parse) {
                Ok(document) => {
                    readable.push(event);
                    documents.push(document);
                }
                Err(error) => result.errors.push(format!("{file}: {error}")),
            }
        }
        let found =
            (self.automaton).matches_of_each(&documents, self.settings.environment(), scratch);
        for (event, found) in readable.into_iter().zip(found) {
            result.add(file, event, found, self.format);
        }
    }

    fn xml_of<'e>(
        &self,
        event: &InputEvent<'e>,
        batch: &InputBatch,
    ) -> Result<Cow<'e, str>, String> {
        match &self.json_decoder {
            Some(decoder) => to_xml(decoder, event.bytes, Path::new(""), &self.settings.limits)
                .map(Cow::Owned)
                .map_err(|error| format!("event {}: {error}", event.number)),
            None => read::decode(event.bytes).map_err(|error| self.describe(error, event, batch)),
        }
    }

    fn parse<'x>(
        &self,
        xml: &'x str,
        event: &InputEvent,
        batch: &InputBatch,
    ) -> Result<Document<'x>, String> {
        read::parse(xml, &self.settings.limits).map_err(|error| self.describe(error, event, batch))
    }

    /// Gives the error's line in the input, rather than in the event.
    fn describe(&self, error: read::Error, event: &InputEvent, batch: &InputBatch) -> String {
        let line = event.first_line + error.line - 1;
        let hint = batch.hint_for(event, &self.settings.limits);
        format!("{}{hint}", read::Error { line, ..error })
    }
}

impl BatchResult {
    fn add(&mut self, file: &str, event: &InputEvent, found: Matches, format: Format) {
        self.matches += found.matched.len();
        self.errors.extend(found.over_budget.iter().map(|subscription| {
            let event = event.number;
            format!("{file}: event {event}: subscription {subscription} takes too many steps (limits.steps)")
        }));
        if format != Format::Count && !found.matched.is_empty() {
            let mut row = MatchLine {
                file,
                event: event.number,
                key: event.key,
                matches: found.matched.to_vec(),
            };
            row.matches.sort_unstable();
            // Writing to memory cannot fail.
            let _ = row.write(format, &mut self.output);
        }
    }
}

impl MatchLine<'_> {
    fn write(&self, format: Format, output: &mut impl Write) -> io::Result<()> {
        if format == Format::Json {
            serde_json::to_writer(&mut *output, self)?;
        } else {
            write!(output, "{}: event {}", self.file, self.event)?;
            self.key
                .iter()
                .try_for_each(|key| write!(output, " ({})", key.escape_debug()))?;
            write!(output, " matches")?;
            self.matches
                .iter()
                .try_for_each(|number| write!(output, " {number}"))?;
        }
        writeln!(output)
    }
}

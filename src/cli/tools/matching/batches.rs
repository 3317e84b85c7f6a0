//! Splits inputs into batches of events. Each batch is a job for one thread.

use std::iter;
use std::path::Path;

use anyhow::anyhow;

use crate::cli::tools::format::print_warnings;
use crate::cli::tools::input::{self, Block, Blocks};
use crate::model::{Limits, Time};
use crate::sources::{Input, Splitter};
use crate::xml::{self, read};

/// Large enough that threads rarely contend for a lock, and small enough to fit a core's cache.
const BLOCK_SIZE: usize = 64 << 10;
const VIEW_EVENTS_PER_BATCH: usize = 256;

/// How an input is divided into events.
pub(super) enum Framing {
    Whole,
    Lines,
    Views(Splitter),
}

pub(super) struct InputBatch {
    content: Content,
    /// The number of the first event, counted from 1 in each input.
    first_event: usize,
    pub bytes_read: usize,
}

enum Content {
    Document(Vec<u8>),
    Lines(Block),
    Split(Vec<xml::Event>),
}

pub(super) struct InputEvent<'a> {
    pub number: usize,
    /// The input line on which the event starts.
    pub first_line: usize,
    pub key: Option<&'a str>,
    pub bytes: &'a [u8],
}

type Batches = Box<dyn Iterator<Item = anyhow::Result<InputBatch>> + Send>;

impl Framing {
    /// An error item applies to one part of the input; later batches still follow.
    pub fn batches(&self, path: &Path, limits: &Limits) -> Batches {
        let batches = match self {
            Self::Whole => whole(path, limits),
            Self::Lines => lines(path, limits),
            Self::Views(cutter) => view(path, limits, cutter),
        };
        batches.unwrap_or_else(|error| Box::new(iter::once(Err(error))))
    }
}

fn whole(path: &Path, limits: &Limits) -> anyhow::Result<Batches> {
    let bytes = input::read_document(path, limits)?;
    let batch = InputBatch {
        first_event: 1,
        bytes_read: bytes.len(),
        content: Content::Document(bytes),
    };
    Ok(Box::new(iter::once(Ok(batch))))
}

fn lines(path: &Path, limits: &Limits) -> anyhow::Result<Batches> {
    let mut next_event = 1;
    Ok(Box::new(Blocks::open(path, BLOCK_SIZE, limits)?.map(
        move |block| {
            let first_event = next_event;
            // An overlong line counts as one invalid event.
            next_event += block.as_ref().map_or(1, |block| block.lines().count());
            block.map(|block| InputBatch {
                first_event,
                bytes_read: block.bytes.len(),
                content: Content::Lines(block),
            })
        },
    )))
}

fn view(path: &Path, limits: &Limits, cutter: &Splitter) -> anyhow::Result<Batches> {
    let bytes = input::read_document(path, limits)?;
    let view = cutter.split(Input::file(&bytes, path), Time::now(), Default::default())?;
    print_warnings(path, &view.warnings);
    if view.events.is_empty() && view.refused.is_empty() && view.warnings.is_empty() {
        eprintln!("warning: {}: --split selects nothing", path.display());
    }
    let errors = view
        .refused
        .into_iter()
        .map(|refusal| Err(anyhow!(refusal.reason)));
    let (size, count) = (bytes.len(), view.events.len());
    let mut events = view.events.into_iter().map(|published| published.event);
    let batches = (1..=count)
        .step_by(VIEW_EVENTS_PER_BATCH)
        .map(move |first_event| {
            let events: Vec<_> = events.by_ref().take(VIEW_EVENTS_PER_BATCH).collect();
            Ok(InputBatch {
                first_event,
                bytes_read: size * events.len() / count,
                content: Content::Split(events),
            })
        });
    Ok(Box::new(errors.chain(batches)))
}

impl InputBatch {
    /// A hint to append to a parse error if the event looks like several lines that were read as
    /// one.
    pub fn hint_for(&self, event: &InputEvent, limits: &Limits) -> &'static str {
        let is_xml = |line: &str| read::parse(line, limits).is_ok();
        match self.content {
            Content::Lines(_) if event.bytes.trim_ascii().contains(&b'\r') => {
                "; a CR alone ends no line, so save the file with LF or CRLF"
            }
            Content::Document(_)
                if read::decode(event.bytes).is_ok_and(|text| {
                    text.lines().take(2).filter(|line| is_xml(line)).count() == 2
                }) =>
            {
                "; for one event a line, add --lines"
            }
            _ => "",
        }
    }

    pub fn events(&self) -> Vec<InputEvent<'_>> {
        let numbers = self.first_event..;
        let event = |number, first_line, key, bytes| InputEvent {
            number,
            first_line,
            key,
            bytes,
        };
        match &self.content {
            Content::Document(bytes) => vec![event(self.first_event, 1, None, bytes)],
            Content::Lines(block) => numbers
                .zip(block.lines())
                .map(|(number, (line, bytes))| event(number, line, None, bytes))
                .collect(),
            Content::Split(events) => numbers
                .zip(events)
                .map(|(number, split)| event(number, 1, Some(&split.key), split.xml.as_bytes()))
                .collect(),
        }
    }
}

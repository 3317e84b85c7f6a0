//! Storing a subject's messages, with the place that each batch gets to.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use crate::engine::{SourceUpdate, ThingUpdate, digest};
use crate::model::Time;
use crate::runtime::ingest::{Ingest, Submission, newest_time, summary};
use crate::runtime::writer::{OnCommit, UPDATES_PER_BATCH};
use crate::sources::nats::{Delivery, Message, Place};
use crate::sources::{Source, View};
use crate::store::subjects::{Advance, SetAside, SubjectRecord};
use crate::store::{Error, Result};

/// No more messages are cut once their events are this large. Entities can make a small one grow.
const BYTES_AT_ONCE: usize = 4 << 20;
const EXCERPT_BYTES: usize = 1000;

/// A message and what it gave.
struct Cut {
    /// Without its payload.
    message: Message,
    view: std::result::Result<View, SetAside>,
}

/// Messages that are stored together, as one row of updates.
struct Run<'a> {
    stored: &'a SubjectRecord,
    cuts: &'a [Cut],
    updates: Vec<ThingUpdate<'a>>,
    /// Where the updates of each message end.
    ends: Vec<usize>,
    /// How many messages wait behind these.
    backlog: i64,
    /// With the last of a delivery: the place after it, and what was dropped on the way there.
    finish: Option<(&'a Place, i64)>,
    now: Time,
}

/// Returns the subject's record as it is afterwards, at `end`.
pub(super) async fn store_delivery(
    ingest: &Ingest,
    mut record: SubjectRecord,
    delivery: Delivery,
    end: &Place,
) -> Result<SubjectRecord> {
    let mut waiting = VecDeque::from(delivery.messages);
    loop {
        let (source, now) = (ingest.source.clone(), ingest.writer.now());
        let cutting = tokio::task::spawn_blocking(move || cut_some(&source, waiting, now));
        let (cuts, rest) = (cutting.await).map_err(|error| Error::Unusable(error.to_string()))?;
        waiting = rest;
        let mut run = Run {
            stored: &record,
            cuts: &cuts,
            updates: Vec::new(),
            ends: Vec::new(),
            backlog: delivery.backlog + waiting.len() as i64,
            finish: waiting.is_empty().then_some((end, delivery.dropped)),
            now,
        };
        for cut in &cuts {
            run.updates
                .extend(cut.view.iter().flat_map(|view| ingest.updates(view)));
            run.ends.push(run.updates.len());
        }
        record = store_run(ingest, &run).await?;
        if waiting.is_empty() {
            return Ok(record);
        }
    }
}

async fn store_run(ingest: &Ingest, run: &Run<'_>) -> Result<SubjectRecord> {
    let views: Vec<&View> = run.cuts.iter().flat_map(|cut| &cut.view).collect();
    let newest = views.iter().filter_map(|view| newest_time(view)).max();
    let is_readable = views.iter().any(|view| summary(view).unreadable.is_none());
    let last_view = views.last().map(|view| summary(view));
    let done = run.done_already();
    let advance: OnCommit = &|tx, batch| {
        let (source, advance) = (ingest.id, run.advance(done, batch));
        Box::pin(async move { tx.advance_subject(source, &advance).await })
    };
    let submission = Submission {
        before: Vec::from_iter(is_readable.then_some(SourceUpdate::PartitionView(newest))),
        things: run.updates[done..].to_vec(),
        after: Vec::from_iter(last_view.map(SourceUpdate::ViewStored)),
        began: run.cuts.first().map(|cut| cut.began(run.now)),
        on_commit: Some(advance),
        ..Submission::default()
    };
    ingest.submit(submission).await?;

    let (outcomes, name) = (&ingest.writer.metrics.views, ingest.source.name());
    for cut in run.cuts {
        match &cut.view {
            Ok(view) => ingest.record_pushed_view(view, cut.began(run.now)),
            Err(_) => outcomes.add(name, "set_aside", 1),
        }
    }
    let record = run.record_at(run.updates.len());
    let dropped = run.dropped(run.cuts.len());
    if dropped > 0 {
        outcomes.add(name, "dropped", dropped as usize);
        tracing::warn!(source = name, subject = record.subject, "{}", record.loss);
    }
    Ok(record)
}

impl Run<'_> {
    /// How many of the first message's updates an earlier batch has stored. To take them again
    /// could undo what another subject has said since.
    fn done_already(&self) -> usize {
        let count = self.stored.partial_count as usize;
        let is_same = count > 0
            && self.ends.first().is_some_and(|end| count < *end)
            && self.digest_of(0) == self.stored.partial_digest;
        if is_same { count } else { 0 }
    }

    /// What a batch does to the subject. Its range counts from the `done` updates.
    fn advance(&self, done: usize, batch: Range<usize>) -> Advance {
        let (start, end) = (done + batch.start, done + batch.end);
        let (before, whole_before) = match batch.start {
            0 => (self.stored.clone(), 0),
            _ => (self.record_at(start), self.whole_at(start)),
        };
        let finished = &self.cuts[whole_before..self.whole_at(end)];
        Advance {
            set_aside: finished
                .iter()
                .filter_map(|cut| cut.view.as_ref().err().cloned())
                .collect(),
            ..Advance::new(before, self.record_at(end))
        }
    }

    /// How many messages are stored whole once this many updates are.
    fn whole_at(&self, taken: usize) -> usize {
        self.ends.partition_point(|end| *end <= taken)
    }

    /// The subject's record once this many updates are stored.
    fn record_at(&self, taken: usize) -> SubjectRecord {
        let (mut record, whole) = (self.stored.clone(), self.whole_at(taken));
        let finished = &self.cuts[..whole];
        if let Some(cut) = finished.last() {
            record.place.advance(cut.message.sequence, cut.message.time);
            record.read_until = record.read_until.max(cut.began(self.now));
        }
        record.set_aside += finished.iter().filter(|cut| cut.view.is_err()).count() as i64;
        record.backlog = self.backlog + (self.cuts.len() - whole) as i64;
        record.partial_count = (taken - self.start_of(whole)) as i64;
        record.partial_digest = match record.partial_count {
            0 => 0,
            _ => self.digest_of(whole),
        };
        if let Some((place, _)) = self.finish.filter(|_| whole == self.cuts.len()) {
            record.place = place.clone();
        }
        if record.backlog == 0 {
            record.read_until = self.now;
        }
        let dropped = self.dropped(whole);
        if dropped > 0 {
            let (stream, sequence) = (&record.place.stream, record.place.sequence);
            record.loss = format!(
                "the stream {stream} dropped messages before they were read: at most {dropped} of those up to number {sequence}"
            );
            record.loss_at = Some(self.now);
        }
        record
    }

    /// How many were dropped on the way through this many messages.
    fn dropped(&self, whole: usize) -> i64 {
        let before_each = self.cuts[..whole].iter().map(|cut| cut.message.dropped);
        let after_all = self.finish.filter(|_| whole == self.cuts.len());
        before_each
            .chain(after_all.map(|(_, dropped)| dropped))
            .sum()
    }

    fn start_of(&self, message: usize) -> usize {
        self.ends[..message].last().copied().unwrap_or(0)
    }

    /// Differs if the message is another, or is cut in another way.
    fn digest_of(&self, message: usize) -> i64 {
        let updates = &self.updates[self.start_of(message)..self.ends[message]];
        let keys: Vec<&str> = updates.iter().map(|update| update.key).collect();
        digest(&keys.join("\n")) ^ self.cuts[message].message.time
    }
}

impl Cut {
    fn began(&self, now: Time) -> Time {
        self.message.published_at().min(now)
    }
}

/// Cuts messages until they fill a batch, and returns the rest too.
fn cut_some(
    source: &Source,
    mut messages: VecDeque<Message>,
    now: Time,
) -> (Vec<Cut>, VecDeque<Message>) {
    let (mut cuts, mut payloads, mut bytes) = (Vec::new(), 0, 0);
    while payloads < UPDATES_PER_BATCH
        && bytes < BYTES_AT_ONCE
        && let Some(mut message) = messages.pop_front()
    {
        let payload = std::mem::take(&mut message.payload);
        // A time in the future must not become the later, the longer its message waits.
        let published_at = message.published_at().min(now);
        let view = source
            .cut(&payload, published_at)
            .map_err(|error| SetAside {
                subject: message.subject.clone(),
                sequence: message.sequence,
                published_at,
                reason: error.to_string().chars().take(EXCERPT_BYTES).collect(),
                size: payload.len() as i64,
                excerpt: String::from_utf8_lossy(&payload[..payload.len().min(EXCERPT_BYTES)])
                    .into(),
            });
        if let Ok(view) = &view {
            payloads += view.events.len() + view.refused.len();
            bytes += view
                .events
                .iter()
                .map(|published| published.event.xml.len())
                .sum::<usize>();
        }
        cuts.push(Cut { message, view });
    }
    (cuts, messages)
}

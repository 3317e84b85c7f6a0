//! Storing a subject's messages. A message with many events may span several transactions, and each
//! of them stores how far into that message it got.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use super::message::{MessageBatch, NatsMessage};
use crate::engine::{SourceUpdate, ThingUpdate, UpdateKind, digest};
use crate::model::{Mode, Time};
use crate::sources::View;
use crate::sources::checkpointed::{Activity, OnCommit, Sink, Submission};
use crate::sources::poll::PollContext;
use crate::store::subjects::{Advance, DeadLetter, StreamPosition, SubjectRecord};
use crate::store::{Error, Result};

const PAYLOADS_PER_GROUP: usize = 1000;
/// Counts the events, since entities can make a small message grow.
const BYTES_PER_GROUP: usize = 4 << 20;
const EXCERPT_BYTES: usize = 1000;

/// A message with its view, or with the dead letter that it becomes.
struct SplitMessage {
    /// Without its payload.
    message: NatsMessage,
    view: std::result::Result<View, DeadLetter>,
}

/// Messages that are submitted together, as one list of updates.
struct MessageGroup<'a> {
    stored: &'a SubjectRecord,
    messages: &'a [SplitMessage],
    updates: Vec<ThingUpdate<'a>>,
    /// Where the updates of each message end.
    ends: Vec<usize>,
    /// How many messages wait behind these.
    backlog: i64,
    /// Set for a batch's last group: the position after it, and how many messages were dropped on the
    /// way there.
    end: Option<(&'a StreamPosition, i64)>,
    now: Time,
}

/// Stores a batch that ends at the position `end`, and returns the subject's new record.
pub(super) async fn store_batch(
    source: &str,
    mode: Mode,
    context: &PollContext,
    sink: &dyn Sink,
    mut record: SubjectRecord,
    batch: MessageBatch,
    end: &StreamPosition,
) -> Result<SubjectRecord> {
    let mut waiting = VecDeque::from(batch.messages);
    loop {
        let (context, now) = (context.clone(), sink.now());
        let splitting = tokio::task::spawn_blocking(move || split_group(&context, waiting, now));
        let (messages, rest) =
            (splitting.await).map_err(|error| Error::Unusable(error.to_string()))?;
        waiting = rest;
        let mut group = MessageGroup {
            stored: &record,
            messages: &messages,
            updates: Vec::new(),
            ends: Vec::new(),
            backlog: batch.backlog + waiting.len() as i64,
            end: waiting.is_empty().then_some((end, batch.dropped)),
            now,
        };
        // The server's clock may be set back, but that must not make a later message outdated.
        let mut latest = record.place.sequence_time;
        for split in &messages {
            latest = latest.max(split.message.time);
            let mut updates = Vec::from_iter(split.view.iter().flat_map(|view| sink.updates(view)));
            if mode == Mode::State {
                set_missing_times(&mut updates, Time(latest / 1_000_000));
            }
            group.updates.extend(updates);
            group.ends.push(group.updates.len());
        }
        record = store_group(source, sink, &group).await?;
        if waiting.is_empty() {
            return Ok(record);
        }
    }
}

/// Gives events without a time that of their message. Subjects are read at different positions, so
/// an old message of one could otherwise replace the state from a newer message of another.
fn set_missing_times(updates: &mut [ThingUpdate], published_at: Time) {
    for update in updates {
        if let UpdateKind::Event { time, .. } = &mut update.kind {
            time.get_or_insert(published_at);
        }
    }
}

async fn store_group(
    source: &str,
    sink: &dyn Sink,
    group: &MessageGroup<'_>,
) -> Result<SubjectRecord> {
    let views: Vec<&View> = group
        .messages
        .iter()
        .flat_map(|split| &split.view)
        .collect();
    let newest = views.iter().filter_map(|view| view.newest_time()).max();
    let is_readable = views.iter().any(|view| view.summary().unreadable.is_none());
    let last_view = views.last().map(|view| view.summary());
    let done = group.already_stored();
    let advance: OnCommit = &|tx, batch| {
        let (source, advance) = (sink.source_id(), group.advance(done, batch));
        Box::pin(async move { tx.advance_subject(source, &advance).await })
    };
    let submission = Submission {
        before: Vec::from_iter(is_readable.then_some(SourceUpdate::PartitionView(newest))),
        things: group.updates[done..].to_vec(),
        after: Vec::from_iter(last_view.map(SourceUpdate::ViewStored)),
        began: group.messages.first().map(|split| split.began(group.now)),
        on_commit: Some(advance),
    };
    if views.is_empty() {
        // With nothing to apply, the sink would open no transaction for the checkpoint.
        let mut tx = sink.store().write().await?;
        advance(&mut tx, 0..0).await?;
        tx.commit().await?;
    } else {
        sink.submit(submission).await?;
    }

    for split in group.messages {
        sink.record(match &split.view {
            Ok(view) => Activity::PartialView(view, split.began(group.now)),
            Err(_) => Activity::DeadLetter,
        });
    }
    let record = group.record_at(group.updates.len());
    let dropped = group.dropped(group.messages.len());
    if dropped > 0 {
        sink.record(Activity::Dropped(dropped as usize));
        tracing::warn!(source, subject = record.subject, "{}", record.loss);
    }
    Ok(record)
}

impl MessageGroup<'_> {
    /// How many of the first message's updates an earlier transaction has stored. Applying them
    /// again could overwrite newer events from another subject.
    fn already_stored(&self) -> usize {
        let count = self.stored.partial_count as usize;
        let is_same = count > 0
            && self.ends.first().is_some_and(|end| count < *end)
            && self.digest_of(0) == self.stored.partial_digest;
        if is_same { count } else { 0 }
    }

    /// What one transaction does to the subject. Its range starts after the `done` updates.
    fn advance(&self, done: usize, batch: Range<usize>) -> Advance {
        let (start, end) = (done + batch.start, done + batch.end);
        let (before, whole_before) = match batch.start {
            0 => (self.stored.clone(), 0),
            _ => (self.record_at(start), self.whole_at(start)),
        };
        let finished = &self.messages[whole_before..self.whole_at(end)];
        Advance {
            dead_letters: finished
                .iter()
                .filter_map(|split| split.view.as_ref().err().cloned())
                .collect(),
            ..Advance::new(before, self.record_at(end))
        }
    }

    /// How many messages are stored whole once this many updates are.
    fn whole_at(&self, stored_count: usize) -> usize {
        self.ends.partition_point(|end| *end <= stored_count)
    }

    /// The subject's record once this many updates are stored.
    fn record_at(&self, stored_count: usize) -> SubjectRecord {
        let (mut record, whole) = (self.stored.clone(), self.whole_at(stored_count));
        let finished = &self.messages[..whole];
        if let Some(split) = finished.last() {
            record
                .place
                .advance(split.message.sequence, split.message.time);
            record.read_until = record.read_until.max(split.began(self.now));
        }
        record.dead_letters += finished.iter().filter(|split| split.view.is_err()).count() as i64;
        record.backlog = self.backlog + (self.messages.len() - whole) as i64;
        record.partial_count = (stored_count - self.start_of(whole)) as i64;
        record.partial_digest = match record.partial_count {
            0 => 0,
            _ => self.digest_of(whole),
        };
        if let Some((place, _)) = self.end.filter(|_| whole == self.messages.len()) {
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

    /// How many messages the stream dropped before the first `whole` ones of this group.
    fn dropped(&self, whole: usize) -> i64 {
        let before_each = self.messages[..whole]
            .iter()
            .map(|split| split.message.dropped);
        let after_all = self.end.filter(|_| whole == self.messages.len());
        before_each
            .chain(after_all.map(|(_, dropped)| dropped))
            .sum()
    }

    fn start_of(&self, message: usize) -> usize {
        self.ends[..message].last().copied().unwrap_or(0)
    }

    /// Identifies a message together with the way that it was split.
    fn digest_of(&self, message: usize) -> i64 {
        let updates = &self.updates[self.start_of(message)..self.ends[message]];
        let keys: Vec<&str> = updates.iter().map(|update| update.key).collect();
        digest(&keys.join("\n")) ^ self.messages[message].message.time
    }
}

impl SplitMessage {
    fn began(&self, now: Time) -> Time {
        self.message.published_at().min(now)
    }
}

/// Splits messages until they fill a group. Also returns the remaining messages.
fn split_group(
    context: &PollContext,
    mut messages: VecDeque<NatsMessage>,
    now: Time,
) -> (Vec<SplitMessage>, VecDeque<NatsMessage>) {
    let (mut group, mut payloads, mut bytes) = (Vec::new(), 0, 0);
    while payloads < PAYLOADS_PER_GROUP
        && bytes < BYTES_PER_GROUP
        && let Some(mut message) = messages.pop_front()
    {
        let payload = std::mem::take(&mut message.payload);
        // Clamp a future timestamp to the publish time, not the processing time.
        let published_at = message.published_at().min(now);
        let view = context
            .split_blocking(payload[..].into(), published_at)
            .map_err(|error| DeadLetter {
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
            bytes += view.size();
        }
        group.push(SplitMessage { message, view });
    }
    (group, messages)
}

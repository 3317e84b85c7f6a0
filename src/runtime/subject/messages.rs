//! Storing a subject's messages, with the place that each batch gets to.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use crate::engine::health::Status;
use crate::model::Time;
use crate::runtime::digest;
use crate::runtime::intake::{Intake, describe, is_all_refused, newest_time};
use crate::runtime::sighting::{Sighting, Terms};
use crate::runtime::writer::EVENTS_PER_BATCH;
use crate::sources::nats::{Delivery, Message, Place};
use crate::sources::{Source, View};
use crate::store::subjects::{Advance, SetAside, SubjectRecord};
use crate::store::{Error, Result, SourceRecord};

/// No more messages are cut once their events are this large. Entities can make a small one grow.
const BYTES_AT_ONCE: usize = 4 << 20;
const EXCERPT_BYTES: usize = 1000;

/// A message and what it gave.
struct Cut {
    /// Without its payload.
    message: Message,
    view: std::result::Result<View, SetAside>,
}

/// Messages that are stored together, as one row of sightings.
struct Run<'a> {
    stored: &'a SubjectRecord,
    cuts: &'a [Cut],
    sightings: Vec<Sighting<'a>>,
    /// Where the sightings of each message end.
    ends: Vec<usize>,
    /// How many messages wait behind these.
    backlog: i64,
    /// With the last of a delivery: the place after it, and what was dropped on the way there.
    finish: Option<(&'a Place, i64)>,
    now: Time,
}

impl Intake {
    /// Returns the subject's record as it is afterwards, at `end`.
    pub(super) async fn take_delivery(
        &self,
        mut record: SubjectRecord,
        delivery: Delivery,
        end: &Place,
    ) -> Result<SubjectRecord> {
        let mut waiting = VecDeque::from(delivery.messages);
        loop {
            let (source, now) = (self.source.clone(), self.writer.now());
            let cutting = tokio::task::spawn_blocking(move || cut_some(&source, waiting, now));
            let (cuts, rest) =
                (cutting.await).map_err(|error| Error::Unusable(error.to_string()))?;
            waiting = rest;
            let mut run = Run {
                stored: &record,
                cuts: &cuts,
                sightings: Vec::new(),
                ends: Vec::new(),
                backlog: delivery.backlog + waiting.len() as i64,
                finish: waiting.is_empty().then_some((end, delivery.dropped)),
                now,
            };
            for cut in &cuts {
                run.sightings
                    .extend(cut.view.iter().flat_map(|view| self.sightings(view)));
                run.ends.push(run.sightings.len());
            }
            record = self.take_run(&run).await?;
            if waiting.is_empty() {
                return Ok(record);
            }
        }
    }

    async fn take_run(&self, run: &Run<'_>) -> Result<SubjectRecord> {
        let views: Vec<&View> = run.cuts.iter().flat_map(|cut| &cut.view).collect();
        let newest = views.iter().filter_map(|view| newest_time(view)).max();
        let first = |source: &mut SourceRecord, now| {
            let health = &mut source.health;
            if views.iter().all(|view| is_all_refused(view)) {
                return;
            }
            if health.status == Status::Failing {
                // That is for another subject to end.
                (health.last_view_at, health.newest_time) =
                    (Some(now), newest.max(health.newest_time));
            } else {
                health.see_view(newest, self.source.stale_after(), now);
            }
        };
        let last = |source: &mut SourceRecord, _| {
            if let Some(view) = views.last() {
                describe(source, view);
            }
        };
        let terms = Terms {
            began: run.cuts.first().map(|cut| cut.began(run.now)),
            ..self.terms()
        };
        let done = run.done_already();
        let advance = |batch: Range<usize>| run.advance(done, batch);
        let status_changed = self
            .apply_advancing(&run.sightings[done..], terms, &first, &last, Some(&advance))
            .await?;

        let (outcomes, name) = (&self.writer.metrics.views, self.source.name());
        for cut in run.cuts {
            match &cut.view {
                Ok(view) => self.account_for(view, cut.began(run.now)),
                Err(_) => outcomes.add(name, "set_aside", 1),
            }
        }
        let record = run.record_at(run.sightings.len());
        let dropped = run.dropped(run.cuts.len());
        if dropped > 0 {
            outcomes.add(name, "dropped", dropped as usize);
            self.warn_of_loss(&record.subject, &record.loss);
        }
        self.reconsider_if(status_changed).await?;
        Ok(record)
    }
}

impl Run<'_> {
    /// How many of the first message's sightings an earlier batch has stored. To take them again
    /// could undo what another subject has said since.
    fn done_already(&self) -> usize {
        let count = self.stored.partial_count as usize;
        let is_same = count > 0
            && self.ends.first().is_some_and(|end| count < *end)
            && self.digest_of(0) == self.stored.partial_digest;
        if is_same { count } else { 0 }
    }

    /// What a batch does to the subject. Its range counts from the `done` sightings.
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

    /// How many messages are stored whole once this many sightings are.
    fn whole_at(&self, taken: usize) -> usize {
        self.ends.partition_point(|end| *end <= taken)
    }

    /// The subject's record once this many sightings are stored.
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
        let sightings = &self.sightings[self.start_of(message)..self.ends[message]];
        let keys: Vec<&str> = sightings.iter().map(|sighting| sighting.key).collect();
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
    while payloads < EVENTS_PER_BATCH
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

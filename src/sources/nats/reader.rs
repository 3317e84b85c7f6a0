//! Reads one subject in order, from a position that the caller stores.
//!
//! The pull consumer is only there for speed. It numbers its deliveries, so a gap shows that some
//! went to a broken connection or to another node. Those messages are then looked up one by one,
//! and ignored when they are redelivered.

use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::stream::{RetentionPolicy, State, Stream};
use async_nats::{Subject, jetstream};
use futures_util::StreamExt;

use super::connection::{Connection, is_fed_by_streams};
use super::consumer::{self, at_consumer};
use super::lookup::Lookup;
use super::message::{MessageBatch, NatsMessage, nanoseconds};
use super::position::{Predecessor, is_in};
use super::subjects;
use crate::sources::Error;
use crate::store::subjects::StreamPosition;

const MESSAGES_PER_BATCH: usize = 1000;
/// Not counting a batch's first message, which may be as large as the server allows.
const BYTES_PER_BATCH: usize = 4 << 20;
/// How long to wait for a message that is known to be pending.
const PENDING_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct SubjectReader {
    connection: Connection,
    stream: Stream,
    consumer: PullConsumer,
    lookup: Lookup,
    subject: String,
    predecessors: Vec<Predecessor>,
    /// The position of the last message that was returned or skipped.
    position: StreamPosition,
    /// The consumer sequence of the last delivery. `None` after a gap, until the consumer is
    /// queried.
    delivery: Option<u64>,
    /// Messages up to this stream sequence must be looked up: the consumer is already past them.
    skipped_until: i64,
    /// How many messages the consumer has yet to deliver.
    pending: i64,
    unacknowledged: Vec<Subject>,
}

impl SubjectReader {
    pub(super) fn new(
        connection: Connection,
        stream: Stream,
        consumer: PullConsumer,
        subject: &str,
        position: StreamPosition,
        predecessors: Vec<Predecessor>,
    ) -> Self {
        Self {
            lookup: Lookup::new(&connection.jetstream, &stream),
            subject: subject.to_owned(),
            delivery: None,
            skipped_until: 0,
            pending: 0,
            unacknowledged: Vec::new(),
            connection,
            stream,
            consumer,
            predecessors,
            position,
        }
    }

    /// The position after the last batch.
    pub fn position(&self) -> &StreamPosition {
        &self.position
    }

    /// The next batch, which is empty if nothing arrives within `wait`. This acknowledges the
    /// previous batch, so the caller must have stored it. After an error, open a new reader.
    pub async fn next(&mut self, wait: Duration) -> Result<MessageBatch, Error> {
        self.connection.clone().run(self.read(wait)).await
    }

    async fn read(&mut self, wait: Duration) -> Result<MessageBatch, Error> {
        if self.delivery.is_none() {
            self.refresh_consumer().await?;
            let info = self.consumer.cached_info();
            let overdue = consumer::overdue_acknowledgements(
                info,
                self.retention(),
                &self.lookup,
                &self.position,
            );
            self.unacknowledged.extend(overdue.await?);
        }
        let client = self.connection.jetstream.client();
        consumer::acknowledge(&client, std::mem::take(&mut self.unacknowledged)).await?;
        let before = self.position.sequence;
        let mut messages = Vec::new();
        if self.position.sequence < self.skipped_until {
            self.get_skipped(&mut messages).await?;
        } else if !self.pull(wait, &mut messages).await? {
            self.check_stream(&mut messages).await?;
        }
        let mut dropped = self.count_dropped(before, &mut messages).await?;
        messages.retain(|message| message.time > self.position.replaced_time);
        let is_read = |message: &mut NatsMessage| {
            (self.predecessors.iter()).any(|earlier| earlier.has_read(message))
        };
        dropped += (messages.extract_if(.., is_read))
            .map(|read| read.dropped)
            .sum::<i64>();
        let is_behind = self.delivery.is_none() || self.position.sequence < self.skipped_until;
        Ok(MessageBatch {
            messages,
            dropped,
            backlog: self.pending + i64::from(is_behind),
        })
    }

    async fn refresh_consumer(&mut self) -> Result<(), Error> {
        let info = self.consumer.info().await.map_err(at_consumer)?;
        self.delivery = Some(info.delivered.consumer_sequence);
        self.skipped_until = info.delivered.stream_sequence as i64;
        self.pending = info.num_pending as i64;
        Ok(())
    }

    /// Waits for one message, then fetches those that are already pending. Returns whether any
    /// arrived.
    async fn pull(
        &mut self,
        wait: Duration,
        messages: &mut Vec<NatsMessage>,
    ) -> Result<bool, Error> {
        let request = self.consumer.batch().max_messages(1).expires(wait);
        let Some(first) = request.messages().await.map_err(at_consumer)?.next().await else {
            return Ok(false);
        };
        if !self.accept(first.map_err(at_consumer)?, messages)? || self.pending == 0 {
            return Ok(true);
        }
        let count = (self.pending as usize).min(MESSAGES_PER_BATCH - 1);
        let request = self.consumer.fetch().max_messages(count);
        let request = request.max_bytes(BYTES_PER_BATCH).messages();
        let mut rest = request.await.map_err(at_consumer)?;
        // Reaching the byte limit ends the fetch with an error. Any other error recurs at the next
        // pull.
        while let Ok(Some(Ok(message))) = tokio::time::timeout(PENDING_TIMEOUT, rest.next()).await
            && self.accept(message, messages)?
        {}
        Ok(true)
    }

    /// Returns false if there is a gap before this delivery.
    fn accept(
        &mut self,
        delivered: jetstream::Message,
        messages: &mut Vec<NatsMessage>,
    ) -> Result<bool, Error> {
        let info = delivered.info().map_err(at_consumer)?;
        let due = self.delivery.map(|last| last + 1);
        self.delivery = due.filter(|due| *due == info.consumer_sequence);
        if self.delivery.is_none() {
            return Ok(false);
        }
        self.pending = info.pending as i64;
        let (sequence, time) = (info.stream_sequence as i64, nanoseconds(info.published));
        let message = delivered.message;
        if self.retention() != RetentionPolicy::Limits {
            self.unacknowledged.extend(message.reply);
        }
        if sequence > self.position.sequence {
            self.position.advance(sequence, time);
            messages.push(NatsMessage {
                subject: message.subject.into_string(),
                sequence,
                time,
                payload: message.payload.into(),
                dropped: 0,
            });
        }
        Ok(true)
    }

    async fn get_skipped(&mut self, messages: &mut Vec<NatsMessage>) -> Result<(), Error> {
        let mut bytes = 0;
        while self.position.sequence < self.skipped_until
            && messages.len() < MESSAGES_PER_BATCH
            && bytes < BYTES_PER_BATCH
        {
            let Some(message) = self.get_next().await? else {
                self.skipped_until = 0;
                break;
            };
            bytes += message.payload.len();
            messages.push(message);
        }
        Ok(())
    }

    async fn get_next(&mut self) -> Result<Option<NatsMessage>, Error> {
        let next = self
            .lookup
            .after(self.position.sequence, &self.subject)
            .await?;
        if let Some(NatsMessage { sequence, time, .. }) = next {
            self.position.advance(sequence, time);
            if self.retention() != RetentionPolicy::Limits && sequence <= self.skipped_until {
                let subject = consumer::ack_subject(self.consumer.cached_info(), sequence);
                self.unacknowledged.push(subject);
            }
        }
        Ok(next)
    }

    /// Checks the stream itself after a quiet pull, since a consumer that was deleted or serves
    /// another node looks idle too. Also advances the position past messages of other subjects.
    async fn check_stream(&mut self, messages: &mut Vec<NatsMessage>) -> Result<(), Error> {
        self.refresh_consumer().await?;
        let state = self.stream_state().await?;
        let last = state.last_sequence as i64;
        if self.position.sequence < last {
            match self.get_next().await? {
                Some(message) => messages.push(message),
                None => self
                    .position
                    .advance(last, nanoseconds(state.last_timestamp)),
            }
        }
        Ok(())
    }

    /// Sets each message's `dropped` to the missing sequence numbers before it that other subjects
    /// can't explain. Returns the same count for the range after the last message.
    async fn count_dropped(
        &self,
        mut last: i64,
        messages: &mut [NatsMessage],
    ) -> Result<i64, Error> {
        if self.position.sequence - last == messages.len() as i64 {
            return Ok(0);
        }
        let info = self.stream.cached_info();
        let own = &info.config.subjects;
        // Messages that predecessors acknowledged were removed from the stream, but are not lost.
        let positions = self.predecessors.iter().map(|earlier| &earlier.position);
        let removes_acknowledged = self.retention() != RetentionPolicy::Limits;
        let positions = positions.filter(|position| removes_acknowledged && is_in(position, info));
        let explained_until = positions
            .map(|position| position.sequence)
            .max()
            .unwrap_or(0);
        let has_all = own.iter().all(|own| subjects::covers(&self.subject, own));
        let suspect_below = match self.retention() {
            _ if has_all && !is_fed_by_streams(&self.stream) => i64::MAX,
            RetentionPolicy::Limits => self.stream_state().await?.first_sequence as i64,
            // Gaps are normal here: other consumers remove their messages.
            _ => 0,
        };
        let mut missing_before = |sequence: i64| {
            let after = std::mem::replace(&mut last, sequence).max(explained_until);
            (sequence.min(suspect_below) - after - 1).max(0)
        };
        for message in messages {
            message.dropped = missing_before(message.sequence);
        }
        Ok(missing_before(self.position.sequence + 1))
    }

    async fn stream_state(&self) -> Result<State, Error> {
        let info = self.stream.get_info().await.map_err(Error::new)?;
        match is_in(&self.position, &info) {
            true => Ok(info.state),
            false => Err(Error::new("the stream has been replaced")),
        }
    }

    fn retention(&self) -> RetentionPolicy {
        self.stream.cached_info().config.retention
    }
}

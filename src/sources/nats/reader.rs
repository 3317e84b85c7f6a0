//! Reading one subject in order, from a place that the caller keeps.
//!
//! A pull consumer only makes reading fast. It numbers its deliveries, so a gap shows that some went
//! to a broken connection or to another node. Those messages are then got from the stream one by one,
//! and dropped when they are delivered again.

use std::time::Duration;

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::stream::{RetentionPolicy, State, Stream};
use async_nats::{Subject, jetstream};
use futures_util::StreamExt;

use super::consumer::{self, at_consumer};
use super::lookup::Lookup;
use super::place::{Place, Predecessor, nanoseconds};
use super::{Connection, Nats, is_fed_by_streams, subjects};
use crate::model::Time;
use crate::sources::Error;
use crate::sources::poll::Job;

const MESSAGES_PER_DELIVERY: usize = 1000;
/// Beyond one message, which may be as large as the server allows.
const BYTES_PER_DELIVERY: usize = 4 << 20;
/// How long a message that is known to wait may take to come.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Message {
    /// The one that it was published on.
    pub subject: String,
    pub sequence: i64,
    /// When the server got it, in Unix nanoseconds.
    pub time: i64,
    pub payload: Vec<u8>,
    /// At most this many before it left the stream unread.
    pub dropped: i64,
}

impl Message {
    pub fn published_at(&self) -> Time {
        Time(self.time / 1_000_000)
    }
}

#[derive(Default)]
pub(crate) struct Delivery {
    pub messages: Vec<Message>,
    /// At most this many others left the stream unread.
    pub dropped: i64,
    /// How many more are waiting.
    pub backlog: i64,
}

pub(crate) struct Reader {
    connection: Connection,
    stream: Stream,
    consumer: PullConsumer,
    lookup: Lookup,
    subject: String,
    predecessors: Vec<Predecessor>,
    /// Of the last message that was handed out or passed over.
    place: Place,
    /// The number of the consumer's last delivery, unless some may have gone elsewhere.
    delivery: Option<u64>,
    /// The consumer won't deliver the messages up to this one in order.
    skipped_until: i64,
    /// What the consumer has yet to deliver.
    pending: i64,
    unacknowledged: Vec<Subject>,
}

impl Reader {
    /// Also returns a word on messages that may have been lost since `place`.
    pub(in crate::sources) async fn open(
        nats: &Nats,
        job: &Job,
        subject: &str,
        durable_name: String,
        place: &Place,
        predecessors: Vec<Predecessor>,
    ) -> Result<(Self, Option<String>), Error> {
        let connection = nats.connect(job).await?;
        let stream = nats.find_stream(&connection.jetstream, subject).await?;
        let lookup = Lookup::new(&connection.jetstream, &stream);
        let info = stream.cached_info();
        let (place, remark) = if place.stream.is_empty() {
            Place::first(info, &lookup, subject, nats.start, &predecessors).await?
        } else {
            place.find_in(info, &lookup).await?
        };
        let reader = Self {
            consumer: consumer::open(&stream, subject, durable_name, &place).await?,
            subject: subject.to_owned(),
            delivery: None,
            skipped_until: 0,
            pending: 0,
            unacknowledged: Vec::new(),
            connection,
            stream,
            lookup,
            predecessors,
            place,
        };
        Ok((reader, remark))
    }

    /// Where the next delivery goes on.
    pub fn place(&self) -> &Place {
        &self.place
    }

    /// The next messages, or none after `wait`. The caller must have stored all earlier ones, since
    /// the stream may now forget them. After an error the reader is of no more use.
    pub async fn next(&mut self, wait: Duration) -> Result<Delivery, Error> {
        let broken = self.connection.broken.clone();
        let delivery = broken.run_until_cancelled(self.read(wait)).await;
        delivery.unwrap_or_else(|| Err(Error::new("the connection broke")))
    }

    async fn read(&mut self, wait: Duration) -> Result<Delivery, Error> {
        if self.delivery.is_none() {
            self.ask_consumer().await?;
            let info = self.consumer.cached_info();
            let overdue = consumer::overdue_acknowledgements(info, &self.lookup, &self.place);
            self.unacknowledged.extend(overdue.await?);
        }
        let client = self.connection.jetstream.client();
        for reply in self.unacknowledged.drain(..) {
            client.publish(reply, "".into()).await.map_err(Error::new)?;
        }
        let before = self.place.sequence;
        let mut messages = Vec::new();
        if self.place.sequence < self.skipped_until {
            self.get_skipped(&mut messages).await?;
        } else if !self.pull(wait, &mut messages).await? {
            self.make_sure(&mut messages).await?;
        }
        let mut dropped = self.count_dropped(before, &mut messages).await?;
        messages.retain(|message| message.time > self.place.replaced_time);
        let is_read = |message: &mut Message| {
            (self.predecessors.iter()).any(|earlier| earlier.has_read(message))
        };
        dropped += (messages.extract_if(.., is_read))
            .map(|read| read.dropped)
            .sum::<i64>();
        let is_behind = self.delivery.is_none() || self.place.sequence < self.skipped_until;
        Ok(Delivery {
            messages,
            dropped,
            backlog: self.pending + i64::from(is_behind),
        })
    }

    async fn ask_consumer(&mut self) -> Result<(), Error> {
        let info = self.consumer.info().await.map_err(at_consumer)?;
        self.delivery = Some(info.delivered.consumer_sequence);
        self.skipped_until = info.delivered.stream_sequence as i64;
        self.pending = info.num_pending as i64;
        Ok(())
    }

    /// Waits for one message, and takes with it those that wait already. Returns whether any came.
    async fn pull(&mut self, wait: Duration, messages: &mut Vec<Message>) -> Result<bool, Error> {
        let request = self.consumer.batch().max_messages(1).expires(wait);
        let Some(first) = request.messages().await.map_err(at_consumer)?.next().await else {
            return Ok(false);
        };
        if !self.accept(first.map_err(at_consumer)?, messages)? || self.pending == 0 {
            return Ok(true);
        }
        let count = (self.pending as usize).min(MESSAGES_PER_DELIVERY - 1);
        let request = self.consumer.fetch().max_messages(count);
        let request = request.max_bytes(BYTES_PER_DELIVERY).messages();
        let mut rest = request.await.map_err(at_consumer)?;
        // The limit on bytes ends it with an error. Any other trouble shows at the next pull.
        while let Ok(Some(Ok(message))) = tokio::time::timeout(PATIENCE, rest.next()).await
            && self.accept(message, messages)?
        {}
        Ok(true)
    }

    /// Returns whether it was the delivery that was due.
    fn accept(
        &mut self,
        delivered: jetstream::Message,
        messages: &mut Vec<Message>,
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
        if sequence > self.place.sequence {
            self.place.advance(sequence, time);
            messages.push(Message {
                subject: message.subject.into_string(),
                sequence,
                time,
                payload: message.payload.into(),
                dropped: 0,
            });
        }
        Ok(true)
    }

    async fn get_skipped(&mut self, messages: &mut Vec<Message>) -> Result<(), Error> {
        let mut bytes = 0;
        while self.place.sequence < self.skipped_until
            && messages.len() < MESSAGES_PER_DELIVERY
            && bytes < BYTES_PER_DELIVERY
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

    async fn get_next(&mut self) -> Result<Option<Message>, Error> {
        let next = self
            .lookup
            .after(self.place.sequence, &self.subject)
            .await?;
        Ok(next.inspect(|message| self.place.advance(message.sequence, message.time)))
    }

    /// A consumer that is gone, or serves another node, is as quiet as one with nothing to deliver.
    /// So the stream is asked, and the place moves past the messages of other subjects.
    async fn make_sure(&mut self, messages: &mut Vec<Message>) -> Result<(), Error> {
        self.ask_consumer().await?;
        let state = self.stream_state().await?;
        let last = state.last_sequence as i64;
        if self.place.sequence < last {
            match self.get_next().await? {
                Some(message) => messages.push(message),
                None => self.place.advance(last, nanoseconds(state.last_timestamp)),
            }
        }
        Ok(())
    }

    /// Notes on each message the numbers that are missing before it and can't be put down to other
    /// subjects. Returns those after the last.
    async fn count_dropped(&self, mut last: i64, messages: &mut [Message]) -> Result<i64, Error> {
        if self.place.sequence - last == messages.len() as i64 {
            return Ok(0);
        }
        let info = self.stream.cached_info();
        let own = &info.config.subjects;
        // What they have read, a work queue has let go.
        let places = self.predecessors.iter().map(|earlier| &earlier.place);
        let lets_go = self.retention() != RetentionPolicy::Limits;
        let places = places.filter(|place| lets_go && place.is_in(info));
        let explained_until = places.map(|place| place.sequence).max().unwrap_or(0);
        let has_all = own.iter().all(|own| subjects::covers(&self.subject, own));
        let suspect_below = match self.retention() {
            _ if has_all && !is_fed_by_streams(&self.stream) => i64::MAX,
            RetentionPolicy::Limits => self.stream_state().await?.first_sequence as i64,
            // Other consumers take their messages away.
            _ => 0,
        };
        let mut missing_before = |sequence: i64| {
            let after = std::mem::replace(&mut last, sequence).max(explained_until);
            (sequence.min(suspect_below) - after - 1).max(0)
        };
        for message in messages {
            message.dropped = missing_before(message.sequence);
        }
        Ok(missing_before(self.place.sequence + 1))
    }

    async fn stream_state(&self) -> Result<State, Error> {
        let info = self.stream.get_info().await.map_err(Error::new)?;
        match self.place.is_in(&info) {
            true => Ok(info.state),
            false => Err(Error::new("the stream has been replaced")),
        }
    }

    fn retention(&self) -> RetentionPolicy {
        self.stream.cached_info().config.retention
    }
}

//! The pull consumer of a subject.
//!
//! A stream with work-queue or interest retention keeps messages for a consumer, so there it is
//! durable, and is told of each message that has been stored. Elsewhere it is ephemeral.

use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, Info, PullConsumer, pull};
use async_nats::jetstream::stream::{ConsumerErrorKind, RetentionPolicy, Stream};

use super::lookup::Lookup;
use super::place::Place;
use crate::sources::Error;

const EPHEMERAL_LIFE: Duration = Duration::from_secs(30);
const ACK_WAIT: Duration = Duration::from_secs(10);
/// A delivery with a header that the client can't read breaks the connection. So an ephemeral
/// consumer starts this far into a backlog, and the messages before that are looked up.
const HEAD_START: i64 = 256;

pub(super) async fn open(
    stream: &Stream,
    subject: &str,
    durable_name: String,
    place: &Place,
) -> Result<PullConsumer, Error> {
    let info = stream.cached_info();
    let after = |sequence: i64| DeliverPolicy::ByStartSequence {
        start_sequence: sequence as u64 + 1,
    };
    let mut config = pull::Config {
        description: Some(format!("Pathbell reads {subject}")),
        filter_subject: subject.to_owned(),
        ..pull::Config::default()
    };
    config.deliver_policy = match info.config.retention {
        RetentionPolicy::Limits => {
            let skipped = (place.sequence + HEAD_START).min(info.state.last_sequence as i64);
            config.deliver_policy = after(skipped.max(place.sequence));
            config.ack_policy = AckPolicy::None;
            config.inactive_threshold = EPHEMERAL_LIFE;
            (config.memory_storage, config.num_replicas) = (true, 1);
            return stream.create_consumer(config).await.map_err(at_consumer);
        }
        // A work queue allows no other.
        RetentionPolicy::WorkQueue => DeliverPolicy::All,
        RetentionPolicy::Interest => after(place.sequence),
    };
    config.durable_name = Some(durable_name.clone());
    (config.ack_policy, config.ack_wait) = (AckPolicy::Explicit, ACK_WAIT);
    // What a dead node left unacknowledged must not hold the rest up.
    config.max_ack_pending = -1;
    let consumer = stream.get_or_create_consumer(&durable_name, config);
    consumer.await.map_err(|error| match error.kind() {
        ConsumerErrorKind::JetStream(cause) if cause.error_code() == ErrorCode::CONSUMER_WQ_CONSUMER_NOT_UNIQUE => at_consumer(
            "the work queue has another for these messages; if that is for a subject that the source \
             no longer lists, delete it with `nats consumer rm`",
        ),
        _ => at_consumer(error),
    })
}

/// Where to acknowledge the stored messages that a durable consumer delivers again and again. One
/// that breaks the connection never brings its own address for that.
pub(super) async fn overdue_acknowledgements(
    consumer: &Info,
    lookup: &Lookup,
    place: &Place,
) -> Result<Vec<Subject>, Error> {
    let mut addresses = Vec::new();
    if consumer.num_redelivered == 0 {
        return Ok(addresses);
    }
    let (stream, name) = (&consumer.stream_name, &consumer.name);
    let end = (consumer.delivered.stream_sequence as i64).min(place.sequence);
    let mut sequence = consumer.ack_floor.stream_sequence as i64;
    while let Some(message) = (lookup.after(sequence, &consumer.config.filter_subject)).await?
        && message.sequence <= end
    {
        sequence = message.sequence;
        // The server finds the delivery by the message's number, and needs none of the others.
        addresses.push(format!("$JS.ACK.{stream}.{name}.1.{sequence}.0.0.0").into());
    }
    Ok(addresses)
}

pub(super) fn at_consumer(error: impl std::fmt::Display) -> Error {
    Error::of("its consumer", error)
}

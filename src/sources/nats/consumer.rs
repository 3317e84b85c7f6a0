//! The pull consumer of a subject.
//!
//! A stream with work-queue or interest retention keeps messages until they are acknowledged, so
//! its consumer is durable, and acknowledges each message once it is stored. Other streams get an
//! ephemeral consumer.

use std::time::Duration;

use async_nats::Subject;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, Info, PullConsumer, pull};
use async_nats::jetstream::stream::{ConsumerErrorKind, RetentionPolicy, Stream};

use super::lookup::Lookup;
use crate::sources::Error;
use crate::store::subjects::StreamPosition;

const EPHEMERAL_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const ACK_WAIT: Duration = Duration::from_secs(10);
/// A message with a header that the client can't parse breaks the connection when it is delivered.
/// So an ephemeral consumer starts this far into a backlog, and the messages before that are looked
/// up one by one.
const HEAD_START: i64 = 256;

pub(super) async fn open(
    stream: &Stream,
    subject: &str,
    durable_name: String,
    position: &StreamPosition,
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
            let skipped = (position.sequence + HEAD_START).min(info.state.last_sequence as i64);
            config.deliver_policy = after(skipped.max(position.sequence));
            config.ack_policy = AckPolicy::None;
            config.inactive_threshold = EPHEMERAL_IDLE_TIMEOUT;
            (config.memory_storage, config.num_replicas) = (true, 1);
            return stream.create_consumer(config).await.map_err(at_consumer);
        }
        // A work queue allows no other policy.
        RetentionPolicy::WorkQueue => DeliverPolicy::All,
        RetentionPolicy::Interest => after(position.sequence),
    };
    config.durable_name = Some(durable_name.clone());
    (config.ack_policy, config.ack_wait) = (AckPolicy::Explicit, ACK_WAIT);
    // No limit, so that messages which a dead node left unacknowledged don't block the rest.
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

/// The ack subjects of messages that are stored, but that a durable consumer keeps redelivering. A
/// message that breaks the connection never arrives with its ack subject, so these are constructed.
pub(super) async fn overdue_acknowledgements(
    consumer: &Info,
    lookup: &Lookup,
    position: &StreamPosition,
) -> Result<Vec<Subject>, Error> {
    let mut addresses = Vec::new();
    if consumer.num_redelivered == 0 {
        return Ok(addresses);
    }
    let (stream, name) = (&consumer.stream_name, &consumer.name);
    let end = (consumer.delivered.stream_sequence as i64).min(position.sequence);
    let mut sequence = consumer.ack_floor.stream_sequence as i64;
    while let Some(message) = (lookup.after(sequence, &consumer.config.filter_subject)).await?
        && message.sequence <= end
    {
        sequence = message.sequence;
        // The server needs only the stream sequence to find the delivery.
        addresses.push(format!("$JS.ACK.{stream}.{name}.1.{sequence}.0.0.0").into());
    }
    Ok(addresses)
}

pub(super) fn at_consumer(error: impl std::fmt::Display) -> Error {
    Error::of("its consumer", error)
}

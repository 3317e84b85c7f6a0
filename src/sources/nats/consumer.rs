//! The pull consumer of a subject.
//!
//! A stream with work-queue or interest retention keeps messages until they are acknowledged, so
//! its consumer is durable, and acknowledges each message once it is stored. Other streams get an
//! ephemeral consumer.

use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, Info, PullConsumer, pull};
use async_nats::jetstream::stream::{ConsumerErrorKind, RetentionPolicy, Stream};
use async_nats::{Client, Subject};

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

/// The ack subjects of messages that are stored, but that a durable consumer still waits for.
pub(super) async fn overdue_acknowledgements(
    consumer: &Info,
    retention: RetentionPolicy,
    lookup: &Lookup,
    position: &StreamPosition,
) -> Result<Vec<Subject>, Error> {
    let mut addresses = Vec::new();
    if consumer.num_ack_pending == 0 {
        return Ok(addresses);
    }
    let end = (consumer.delivered.stream_sequence as i64).min(position.sequence);
    let mut sequence = match retention {
        // A work queue holds only unacknowledged messages. That is surer than the ack floor, which
        // some versions of the server move past a pending message.
        RetentionPolicy::WorkQueue => 0,
        _ => consumer.ack_floor.stream_sequence as i64,
    };
    while let Some(message) = (lookup.after(sequence, &consumer.config.filter_subject)).await?
        && message.sequence <= end
    {
        sequence = message.sequence;
        addresses.push(ack_subject(consumer, sequence));
    }
    Ok(addresses)
}

/// For a message that was looked up, and so came without its ack subject. The server needs only the
/// stream sequence to find the delivery.
pub(super) fn ack_subject(consumer: &Info, sequence: i64) -> Subject {
    let (stream, name) = (&consumer.stream_name, &consumer.name);
    format!("$JS.ACK.{stream}.{name}.1.{sequence}.0.0.0").into()
}

/// Returns once the server has confirmed the last acknowledgement, which it handles after the
/// others. A later pull then can't bring back a message that breaks the connection.
pub(super) async fn acknowledge(client: &Client, mut subjects: Vec<Subject>) -> Result<(), Error> {
    let Some(last) = subjects.pop() else {
        return Ok(());
    };
    for subject in subjects {
        client
            .publish(subject, "".into())
            .await
            .map_err(at_consumer)?;
    }
    client
        .request(last, "".into())
        .await
        .map(drop)
        .map_err(at_consumer)
}

pub(super) fn at_consumer(error: impl std::fmt::Display) -> Error {
    Error::of("its consumer", error)
}

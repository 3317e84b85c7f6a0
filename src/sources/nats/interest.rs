//! Detecting that a stream with interest retention has dropped a backlog. Such a stream keeps a
//! message only for the consumers that exist, so deleting one drops what it had not yet read.

use async_nats::jetstream::context::ConsumerInfoErrorKind;
use async_nats::jetstream::stream::{RetentionPolicy, Stream};

use super::consumer::at_consumer;
use super::position::{Predecessor, is_in};
use super::subjects::covers;
use crate::sources::Error;
use crate::store::subjects::StreamPosition;

/// A warning, if no consumer has kept the messages after `stored` or after a predecessor's position.
/// Call this before the subject's consumer is created.
pub(super) async fn lost_backlog(
    stream: &Stream,
    subject: &str,
    stored: &StreamPosition,
    predecessors: &[Predecessor],
    durable_name: &(dyn Fn(&str) -> String + Sync),
) -> Result<Option<String>, Error> {
    let info = stream.cached_info();
    if info.config.retention != RetentionPolicy::Interest
        || exists(stream, durable_name(subject)).await?
    {
        return Ok(None);
    }
    let mut unkept = vec![stored];
    for earlier in predecessors {
        if !exists(stream, durable_name(&earlier.subject)).await? {
            // A subject with a position of its own is already past its predecessors.
            unkept.extend(stored.stream.is_empty().then_some(&earlier.position));
        } else if covers(&earlier.subject, subject) {
            return Ok(None);
        }
    }
    unkept.retain(|position| is_in(position, info));
    let Some(read) = unkept.iter().map(|position| position.sequence).min() else {
        return Ok(None);
    };
    let state = &info.state;
    let (first, last) = (state.first_sequence as i64, state.last_sequence as i64);
    let has_all = first <= read + 1 && state.messages as i64 == last - first + 1;
    Ok((read < last && !has_all).then(|| {
        format!(
            "a consumer of the stream {} was deleted, and its unread messages with it: at most {} of those after number {read}",
            info.config.name,
            last - read
        )
    }))
}

async fn exists(stream: &Stream, consumer: String) -> Result<bool, Error> {
    match stream.consumer_info(consumer).await {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ConsumerInfoErrorKind::NotFound => Ok(false),
        Err(error) => Err(at_consumer(error)),
    }
}

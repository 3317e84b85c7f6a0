//! A subject's checkpoint, and how to resume from it even if the stream was replaced.

use async_nats::jetstream::stream::{Info, RetentionPolicy};

use super::lookup::Lookup;
use super::message::{NatsMessage, nanoseconds};
use super::subjects::covers;
use crate::sources::Error;
use crate::store::subjects::StreamPosition;

/// Where to start reading a subject that has no checkpoint.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    serde::Serialize,
    serde::Deserialize,
    utoipa::ToSchema
)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    /// At the stream's oldest message.
    #[default]
    All,
    /// At the subject's last message.
    Last,
    /// At the next message to be published.
    New,
}

/// A subject that was removed from the source's list, and overlaps one that is listed now.
pub(crate) struct Predecessor {
    pub subject: String,
    pub position: StreamPosition,
}

impl Predecessor {
    pub(super) fn has_read(&self, message: &NatsMessage) -> bool {
        message.sequence <= self.position.sequence
            && message.time <= self.position.sequence_time
            && covers(&self.subject, &message.subject)
    }
}

/// The initial position of a subject: `start`, or earlier if a predecessor left messages
/// unread. Also returns a warning if messages may have been lost.
pub(super) async fn first(
    info: &Info,
    lookup: &Lookup,
    subject: &str,
    start: Start,
    predecessors: &[Predecessor],
) -> Result<(StreamPosition, Option<String>), Error> {
    let (mut position, mut warning) = (at(start, info, lookup, subject).await?, None);
    // With other retention policies, messages before the stream's first were consumed, not
    // lost.
    let may_go_back =
        !matches!(start, Start::All) || info.config.retention == RetentionPolicy::Limits;
    for earlier in predecessors
        .iter()
        .filter(|earlier| !earlier.position.stream.is_empty())
    {
        let (stop, loss) = find_in(&earlier.position, info, lookup).await?;
        warning = warning.or(loss);
        if may_go_back && stop.sequence < position.sequence {
            position = stop;
        }
    }
    Ok((position, warning))
}

async fn at(
    start: Start,
    info: &Info,
    lookup: &Lookup,
    subject: &str,
) -> Result<StreamPosition, Error> {
    let mut position = beginning(info);
    let last = match start {
        Start::All => return Ok(position),
        _ if info.config.retention == RetentionPolicy::WorkQueue => {
            let cause = "must be \"all\" for a work queue, which would lose what is skipped";
            return Err(Error::of("start", cause));
        }
        Start::Last => lookup.last(subject).await?,
        Start::New => None,
    };
    match last {
        Some(last) => position.advance(last.sequence - 1, last.time - 1),
        None => position.advance(
            info.state.last_sequence as i64,
            nanoseconds(info.state.last_timestamp),
        ),
    }
    Ok(position)
}

/// The position at which to resume in the stream as it is now, and a warning if messages may
/// have been lost.
pub(super) async fn find_in(
    position: &StreamPosition,
    info: &Info,
    lookup: &Lookup,
) -> Result<(StreamPosition, Option<String>), Error> {
    if is_in(position, info) && !is_overwritten(position, lookup).await? {
        let same = StreamPosition {
            stream_created: nanoseconds(info.created),
            ..position.clone()
        };
        return Ok((same, None));
    }
    // The stream was replaced, so sequence numbers are void. Timestamps still show which
    // messages are new.
    let restart = StreamPosition {
        sequence_time: position.sequence_time,
        replaced_time: position.sequence_time,
        ..beginning(info)
    };
    let warning = format!(
        "the stream {} was replaced or restored after message {}, so any unread ones are lost",
        position.stream, position.sequence
    );
    Ok((restart, Some(warning)))
}

pub(super) fn is_in(position: &StreamPosition, info: &Info) -> bool {
    // After a restart, NATS 2.9 reports the time of a stream's last edit as its creation time.
    let times = [
        info.created,
        info.state.first_timestamp,
        info.state.last_timestamp,
    ];
    let is_no_newer = |time| (1..=position.sequence_time).contains(&nanoseconds(time));
    position.stream == info.config.name
        && position.sequence <= info.state.last_sequence as i64
        && (position.stream_created == nanoseconds(info.created)
            || times.into_iter().any(is_no_newer))
}

fn beginning(info: &Info) -> StreamPosition {
    StreamPosition {
        stream: info.config.name.clone(),
        stream_created: nanoseconds(info.created),
        sequence: (info.state.first_sequence as i64 - 1).max(0),
        ..StreamPosition::default()
    }
}

/// Detects that the server lost its last writes, and reused their sequence numbers.
async fn is_overwritten(position: &StreamPosition, lookup: &Lookup) -> Result<bool, Error> {
    if position.sequence == 0 {
        return Ok(false);
    }
    let message = lookup.at(position.sequence).await?;
    Ok(message.is_some_and(|message| message.time > position.sequence_time))
}

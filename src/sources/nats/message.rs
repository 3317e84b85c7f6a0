//! Messages, as they are read from a stream.

use async_nats::datetime::DateTime;

use crate::model::Time;

pub(crate) struct NatsMessage {
    /// The subject that the message was published on.
    pub subject: String,
    pub sequence: i64,
    /// When the server received the message, in Unix nanoseconds.
    pub time: i64,
    pub payload: Vec<u8>,
    /// An upper bound on the messages just before this one that left the stream unread.
    pub dropped: i64,
}

impl NatsMessage {
    pub fn published_at(&self) -> Time {
        Time(self.time / 1_000_000)
    }
}

#[derive(Default)]
pub(crate) struct MessageBatch {
    pub messages: Vec<NatsMessage>,
    /// An upper bound on further messages that left the stream unread.
    pub dropped: i64,
    /// How many messages are still waiting.
    pub backlog: i64,
}

/// Gives 0 for the year 1, which JetStream uses for "never".
pub(super) fn nanoseconds(time: DateTime) -> i64 {
    time.unix_timestamp_nanos().try_into().unwrap_or(0)
}

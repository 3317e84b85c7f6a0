//! A subject's checkpoint, and how to resume from it even if the stream was replaced.

use async_nats::jetstream::stream::{Info, RetentionPolicy};

use super::lookup::Lookup;
use super::message::{Message, nanoseconds};
use super::subjects::covers;
use crate::sources::Error;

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

/// How far a subject has been read. Times are by the server's clock, in Unix nanoseconds.
#[derive(Clone, Debug, Default, PartialEq)]
// RENAME StreamPosition
pub(crate) struct Place {
    /// Empty for a subject that has never been read.
    pub stream: String,
    pub stream_created: i64,
    /// All messages up to this one have been read.
    pub sequence: i64,
    pub sequence_time: i64,
    /// Messages up to this time were read before the stream was replaced.
    pub replaced_time: i64,
}

/// A subject that was removed from the source's list, and overlaps one that is listed now.
pub(crate) struct Predecessor {
    pub subject: String,
    // RENAME position
    pub place: Place,
}

impl Predecessor {
    pub(super) fn has_read(&self, message: &Message) -> bool {
        message.sequence <= self.place.sequence
            && message.time <= self.place.sequence_time
            && covers(&self.subject, &message.subject)
    }
}

impl Place {
    /// The initial position of a subject: `start`, or earlier if a predecessor left messages
    /// unread. Also returns a warning if messages may have been lost.
    pub(super) async fn first(
        info: &Info,
        lookup: &Lookup,
        subject: &str,
        start: Start,
        predecessors: &[Predecessor],
    ) -> Result<(Self, Option<String>), Error> {
        let (mut position, mut warning) = (Self::at(start, info, lookup, subject).await?, None);
        // With other retention policies, messages before the stream's first were consumed, not
        // lost.
        let may_go_back =
            !matches!(start, Start::All) || info.config.retention == RetentionPolicy::Limits;
        for earlier in predecessors
            .iter()
            .filter(|earlier| !earlier.place.stream.is_empty())
        {
            let (stop, loss) = earlier.place.find_in(info, lookup).await?;
            warning = warning.or(loss);
            if may_go_back && stop.sequence < position.sequence {
                position = stop;
            }
        }
        Ok((position, warning))
    }

    async fn at(start: Start, info: &Info, lookup: &Lookup, subject: &str) -> Result<Self, Error> {
        let mut position = Self::beginning(info);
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
        &self,
        info: &Info,
        lookup: &Lookup,
    ) -> Result<(Self, Option<String>), Error> {
        if self.is_in(info) && !self.is_overwritten(lookup).await? {
            let same = Self {
                stream_created: nanoseconds(info.created),
                ..self.clone()
            };
            return Ok((same, None));
        }
        // The stream was replaced, so sequence numbers are void. Timestamps still show which
        // messages are new.
        let beginning = Self {
            sequence_time: self.sequence_time,
            replaced_time: self.sequence_time,
            ..Self::beginning(info)
        };
        let warning = format!(
            "the stream {} was replaced or restored after message {}, so any unread ones are lost",
            self.stream, self.sequence
        );
        Ok((beginning, Some(warning)))
    }

    pub(super) fn is_in(&self, info: &Info) -> bool {
        // After a restart, NATS 2.9 reports the time of a stream's last edit as its creation time.
        let times = [
            info.created,
            info.state.first_timestamp,
            info.state.last_timestamp,
        ];
        let is_no_newer = |time| (1..=self.sequence_time).contains(&nanoseconds(time));
        self.stream == info.config.name
            && self.sequence <= info.state.last_sequence as i64
            && (self.stream_created == nanoseconds(info.created)
                || times.into_iter().any(is_no_newer))
    }

    pub fn advance(&mut self, sequence: i64, time: i64) {
        self.sequence = sequence;
        self.sequence_time = self.sequence_time.max(time);
    }

    fn beginning(info: &Info) -> Self {
        Self {
            stream: info.config.name.clone(),
            stream_created: nanoseconds(info.created),
            sequence: (info.state.first_sequence as i64 - 1).max(0),
            ..Self::default()
        }
    }

    /// Detects that the server lost its last writes, and reused their sequence numbers.
    async fn is_overwritten(&self, lookup: &Lookup) -> Result<bool, Error> {
        if self.sequence == 0 {
            return Ok(false);
        }
        let message = lookup.at(self.sequence).await?;
        Ok(message.is_some_and(|message| message.time > self.sequence_time))
    }
}

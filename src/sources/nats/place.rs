//! How far a subject has been read, and finding that place again in its stream.

use async_nats::datetime::DateTime;
use async_nats::jetstream::stream::{Info, RetentionPolicy};

use super::lookup::Lookup;
use super::subjects::covers;
use super::{Message, Start};
use crate::sources::Error;

/// Its times are the server's, in Unix nanoseconds.
#[derive(Clone, Debug, Default, PartialEq)]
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

/// An entry that the source no longer lists, and that had some of a present one's messages.
pub(crate) struct Predecessor {
    pub subject: String,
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
    /// Where a subject begins: at `start`, or before that if a predecessor has left messages unread.
    /// Also returns a word on those that may be lost.
    pub(super) async fn first(
        info: &Info,
        lookup: &Lookup,
        subject: &str,
        start: Start,
        predecessors: &[Predecessor],
    ) -> Result<(Self, Option<String>), Error> {
        let (mut place, mut remark) = (Self::at(start, info, lookup, subject).await?, None);
        // What other streams lack at their beginning, consumers have taken.
        let may_go_back =
            !matches!(start, Start::All) || info.config.retention == RetentionPolicy::Limits;
        for earlier in predecessors
            .iter()
            .filter(|earlier| !earlier.place.stream.is_empty())
        {
            let (stop, loss) = earlier.place.find_in(info, lookup).await?;
            remark = remark.or(loss);
            if may_go_back && stop.sequence < place.sequence {
                place = stop;
            }
        }
        Ok((place, remark))
    }

    async fn at(start: Start, info: &Info, lookup: &Lookup, subject: &str) -> Result<Self, Error> {
        let mut place = Self::beginning(info);
        let last = match start {
            Start::All => return Ok(place),
            _ if info.config.retention == RetentionPolicy::WorkQueue => {
                let cause = "must be \"all\" for a work queue, which would lose what is skipped";
                return Err(Error::of("start", cause));
            }
            Start::Last => lookup.last(subject).await?,
            Start::New => None,
        };
        match last {
            Some(last) => place.advance(last.sequence - 1, last.time - 1),
            None => place.advance(
                info.state.last_sequence as i64,
                nanoseconds(info.state.last_timestamp),
            ),
        }
        Ok(place)
    }

    /// Where to go on in a stream, and a word on it if messages may have been lost.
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
        // Sequence numbers mean nothing now, but times still tell what is new.
        let beginning = Self {
            sequence_time: self.sequence_time,
            replaced_time: self.sequence_time,
            ..Self::beginning(info)
        };
        let remark = format!(
            "the stream {} was replaced or restored after message {}, so any unread ones are lost",
            self.stream, self.sequence
        );
        Ok((beginning, Some(remark)))
    }

    pub(super) fn is_in(&self, info: &Info) -> bool {
        // After a restart, NATS 2.9 gives the time of a stream's last edit as that of its creation.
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

    /// A server that loses its last writes gives their numbers to later messages.
    async fn is_overwritten(&self, lookup: &Lookup) -> Result<bool, Error> {
        if self.sequence == 0 {
            return Ok(false);
        }
        let message = lookup.at(self.sequence).await?;
        Ok(message.is_some_and(|message| message.time > self.sequence_time))
    }
}

/// 0 for the year 1, which is JetStream's word for never.
pub(super) fn nanoseconds(time: DateTime) -> i64 {
    time.unix_timestamp_nanos().try_into().unwrap_or(0)
}

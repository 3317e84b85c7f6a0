//! Where each subject of a `nats` source stands, and the messages that were set dead_letters.

use crate::model::{Id, Time};
use crate::store::db::columns::record;
use crate::store::db::statements::row;
use crate::store::{Db, Error, Result, Tx};

/// For each source.
const MAX_DEAD_LETTERS: usize = 20;

/// How far a subject has been read. Times are by the server's clock, in Unix nanoseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StreamPosition {
    /// Empty for a subject that has never been read.
    pub stream: String,
    pub stream_created: i64,
    /// All messages up to this one have been read.
    pub sequence: i64,
    pub sequence_time: i64,
    /// Messages up to this time were read before the stream was replaced.
    pub replaced_time: i64,
}

impl StreamPosition {
    pub fn advance(&mut self, sequence: i64, time: i64) {
        self.sequence = sequence;
        self.sequence_time = self.sequence_time.max(time);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SubjectRecord {
    pub subject: String,
    /// 0 unless its source lists it, and another number each time that it comes to.
    pub listed: i64,
    /// Of a next message that is stored in part: a hash of its keys, and how many are done.
    pub partial_digest: i64,
    pub partial_count: i64,
    /// How many messages wait in JetStream.
    pub backlog: i64,
    /// What was published before this time is stored.
    pub read_until: Time,
    /// Why it can't be read; empty while it can.
    pub problem: String,
    pub dead_letters: i64,
    /// The last time that messages were lost, or may have been.
    pub loss: String,
    pub loss_at: Option<Time>,
    pub place: StreamPosition,
}

impl SubjectRecord {
    pub fn is_listed(&self) -> bool {
        self.listed != 0
    }
}

record!(SubjectRecord { subject, listed, partial_digest, partial_count, backlog, read_until, problem, dead_letters, loss, loss_at; place });

record!(StreamPosition {
    stream,
    stream_created,
    sequence,
    sequence_time,
    replaced_time
});

/// A subject that is being read, in short.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedSubject {
    /// The name of its source.
    pub source: String,
    pub subject: String,
    pub sequence: i64,
    pub backlog: i64,
    /// Empty while it can be read.
    pub problem: String,
}

record!(ListedSubject {
    source,
    subject,
    sequence,
    backlog,
    problem
});

/// A message that gave no view.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeadLetter {
    /// The one that it was published on.
    pub subject: String,
    pub sequence: i64,
    pub published_at: Time,
    pub reason: String,
    /// In bytes.
    pub size: i64,
    pub excerpt: String,
}

record!(DeadLetter {
    subject,
    sequence,
    published_at,
    reason,
    size,
    excerpt
});

/// What one transaction does to a subject.
pub(crate) struct Advance {
    pub before: SubjectRecord,
    pub after: SubjectRecord,
    pub dead_letters: Vec<DeadLetter>,
}

impl Advance {
    pub fn new(before: SubjectRecord, after: SubjectRecord) -> Self {
        Self {
            before,
            after,
            dead_letters: Vec::new(),
        }
    }
}

impl Db {
    /// Those of all running sources, by the source's rank.
    pub async fn subjects(&mut self) -> Result<Vec<ListedSubject>> {
        self.all(
            "SELECT sources.name AS source, subject, sequence, backlog, problem
             FROM subjects JOIN sources ON sources.id = subjects.source
             WHERE listed <> 0 AND retire_at IS NULL ORDER BY rank, subject",
            &[],
        )
        .await
    }

    /// Also those that it no longer lists.
    pub async fn subjects_of(&mut self, source: Id) -> Result<Vec<SubjectRecord>> {
        self.all(
            "SELECT * FROM subjects WHERE source = $1 ORDER BY subject",
            &[&source],
        )
        .await
    }

    /// The time up to which the messages of all the source's subjects are stored.
    pub async fn subjects_read_until(&mut self, source: Id) -> Result<Option<Time>> {
        let sql = "SELECT min(read_until) AS value FROM subjects WHERE source = $1 AND listed <> 0";
        self.value(sql, &[&source]).await
    }

    /// The latest first.
    pub async fn dead_letters_of(&mut self, source: Id) -> Result<Vec<DeadLetter>> {
        self.all(
            "SELECT * FROM dead_letters WHERE source = $1 ORDER BY id DESC",
            &[&source],
        )
        .await
    }
}

impl Tx {
    pub async fn delete_subject(&mut self, source: Id, subject: &str) -> Result<()> {
        let sql = "DELETE FROM subjects WHERE source = $1 AND subject = $2";
        self.run(sql, &[&source, &subject]).await.map(drop)
    }

    /// Fails unless the subject is as it was `before`, so that no message is stored twice.
    pub async fn advance_subject(&mut self, source: Id, advance: &Advance) -> Result<()> {
        let select = "SELECT * FROM subjects WHERE source = $1 AND subject = $2";
        let stored: Option<SubjectRecord> =
            (self.optional(select, &[&source, &advance.before.subject])).await?;
        if stored.as_ref() != Some(&advance.before) {
            return Err(Error::SubjectMoved);
        }
        self.put_subject(source, &advance.after).await?;
        self.add_dead_letters(source, &advance.dead_letters).await
    }

    pub async fn set_subject_problem(
        &mut self,
        source: Id,
        subject: &str,
        problem: &str,
    ) -> Result<()> {
        self.run(
            "UPDATE subjects SET problem = $3 WHERE source = $1 AND subject = $2",
            &[&source, &subject, &problem],
        )
        .await
        .map(drop)
    }

    pub async fn put_subject(&mut self, source: Id, record: &SubjectRecord) -> Result<()> {
        let place = &record.place;
        self.run(
            "INSERT INTO subjects (source, subject, listed, stream, stream_created, sequence, sequence_time,
                 replaced_time, partial_digest, partial_count, backlog, read_until, problem, dead_letters, loss, loss_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)
             ON CONFLICT (source, subject) DO UPDATE SET listed = $3, stream = $4, stream_created = $5,
                 sequence = $6, sequence_time = $7, replaced_time = $8, partial_digest = $9, partial_count = $10,
                 backlog = $11, read_until = $12, problem = $13, dead_letters = $14, loss = $15, loss_at = $16",
            &[
                &source, &record.subject, &record.listed, &place.stream, &place.stream_created, &place.sequence,
                &place.sequence_time, &place.replaced_time, &record.partial_digest, &record.partial_count,
                &record.backlog, &record.read_until, &record.problem, &record.dead_letters, &record.loss, &record.loss_at,
            ],
        )
        .await
        .map(drop)
    }

    /// Keeps only a source's latest.
    async fn add_dead_letters(&mut self, source: Id, messages: &[DeadLetter]) -> Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let latest = &messages[messages.len().saturating_sub(MAX_DEAD_LETTERS)..];
        let rows = latest.iter().map(|message| {
            row![
                self.next_id(),
                source,
                message.subject,
                message.sequence,
                message.published_at,
                message.reason,
                message.size,
                message.excerpt
            ]
        });
        let rows = rows.collect();
        self.run_rows(
            "INSERT INTO dead_letters (id, source, subject, sequence, published_at, reason, size, excerpt)
             VALUES (…)",
            rows,
        )
        .await?;
        self.run(
            "DELETE FROM dead_letters WHERE source = $1 AND id NOT IN
                 (SELECT id FROM dead_letters WHERE source = $1 ORDER BY id DESC LIMIT $2)",
            &[&source, &(MAX_DEAD_LETTERS as i64)],
        )
        .await
        .map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Mode;
    use crate::store::Store;
    use crate::store::testing::on_both_databases;

    on_both_databases!(only_the_latest_messages_stay_aside);

    async fn source(tx: &mut Tx) -> Id {
        let enlisted = tx.register_source("hosts", "Host", Mode::State, 0, Time(0));
        enlisted.await.unwrap().id
    }

    async fn only_the_latest_messages_stay_aside(store: Store) {
        let mut tx = store.write().await.unwrap();
        let id = source(&mut tx).await;
        let message = |sequence| DeadLetter {
            subject: "a".to_owned(),
            sequence,
            published_at: Time(0),
            reason: "no XML".to_owned(),
            size: 1,
            excerpt: "\0".to_owned(),
        };
        for range in [0..30, 30..35] {
            let messages: Vec<DeadLetter> = range.map(message).collect();
            tx.add_dead_letters(id, &messages).await.unwrap();
        }
        let kept = tx.dead_letters_of(id).await.unwrap();
        assert!(kept.iter().map(|kept| kept.sequence).eq((15..35).rev()));
    }
}

//! The read position of each subject of a `nats` source, and the source's dead letters.

use crate::model::{Id, Time};
use crate::store::db::columns::{columns, row};
use crate::store::db::rows::{flatten, from_row};
use crate::store::{Db, Error, Result, Tx};

/// How many dead letters are kept for each source.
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
    /// 0 unless the source lists the subject. Changes each time the subject is listed again.
    pub listed: i64,
    /// For a partly stored message: a hash of its keys, and how many of them are stored.
    pub partial_digest: i64,
    pub partial_count: i64,
    /// How many messages wait in JetStream.
    pub backlog: i64,
    /// What was published before this time is stored.
    pub read_until: Time,
    /// Why the subject can't be read, or empty.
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

from_row! { SubjectRecord {
    subject, listed, partial_digest, partial_count, backlog, read_until, problem, dead_letters,
    loss, loss_at; place: flatten
} }

from_row! { StreamPosition { stream, stream_created, sequence, sequence_time, replaced_time } }

/// A summary of a subject that is being read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ListedSubject {
    /// The name of its source.
    pub source: String,
    pub subject: String,
    pub sequence: i64,
    pub backlog: i64,
    /// Why the subject can't be read, or empty.
    pub problem: String,
}

from_row! { ListedSubject { source, subject, sequence, backlog, problem } }

/// A message that could not be read as a view.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeadLetter {
    /// The subject on which the message was published.
    pub subject: String,
    pub sequence: i64,
    pub published_at: Time,
    pub reason: String,
    /// In bytes.
    pub size: i64,
    pub excerpt: String,
}

from_row! { DeadLetter { subject, sequence, published_at, reason, size, excerpt } }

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
    /// The subjects of all running sources, by the source's rank.
    pub async fn subjects(&mut self) -> Result<Vec<ListedSubject>> {
        let sql = "SELECT sources.name AS source, subject, sequence, backlog, problem
                   FROM subjects JOIN sources ON sources.id = subjects.source
                   WHERE listed <> 0 AND retire_at IS NULL ORDER BY rank, subject";
        self.all(sql, &[]).await
    }

    /// Includes subjects that the source no longer lists.
    pub async fn subjects_of(&mut self, source: Id) -> Result<Vec<SubjectRecord>> {
        let sql = "SELECT * FROM subjects WHERE source = $1 ORDER BY subject";
        self.all(sql, &[&source]).await
    }

    /// The time up to which the messages of all the source's subjects are stored.
    pub async fn subjects_read_until(&mut self, source: Id) -> Result<Option<Time>> {
        let sql = "SELECT min(read_until) FROM subjects WHERE source = $1 AND listed <> 0";
        self.value(sql, &[&source]).await
    }

    /// The latest first.
    pub async fn dead_letters_of(&mut self, source: Id) -> Result<Vec<DeadLetter>> {
        let sql = "SELECT * FROM dead_letters WHERE source = $1 ORDER BY id DESC";
        self.all(sql, &[&source]).await
    }
}

impl Tx {
    pub async fn delete_subject(&mut self, source: Id, subject: &str) -> Result<()> {
        let sql = "DELETE FROM subjects WHERE source = $1 AND subject = $2";
        self.run(sql, &[&source, &subject]).await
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
        let sql = "UPDATE subjects SET problem = $3 WHERE source = $1 AND subject = $2";
        self.run(sql, &[&source, &subject, &problem]).await
    }

    pub async fn put_subject(&mut self, source: Id, record: &SubjectRecord) -> Result<()> {
        let place = &record.place;
        let fixed = columns! { record { subject }; source = source };
        let updated = columns! {
            place { stream, stream_created, sequence, sequence_time, replaced_time }, record {
            listed, partial_digest, partial_count, backlog, read_until, problem, dead_letters, loss,
            loss_at }
        };
        self.upsert("subjects", "source, subject", fixed, updated)
            .await
    }

    /// Adds dead letters, and deletes all but the source's latest.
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
        let sql = "INSERT INTO dead_letters (id, source, subject, sequence, published_at, reason, size, excerpt)
                   VALUES (…)";
        self.run_rows(sql, rows).await?;
        let sql = "DELETE FROM dead_letters WHERE source = $1 AND id NOT IN
                       (SELECT id FROM dead_letters WHERE source = $1 ORDER BY id DESC LIMIT $2)";
        self.run(sql, &[&source, &(MAX_DEAD_LETTERS as i64)]).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Mode;
    use crate::store::Store;
    use crate::store::testing::on_both_databases;

    on_both_databases!(only_the_latest_dead_letters_are_kept);

    async fn source(tx: &mut Tx) -> Id {
        let registered = tx.register_source("hosts", "Host", Mode::State, 0, Time(0));
        registered.await.unwrap().id
    }

    async fn only_the_latest_dead_letters_are_kept(store: Store) {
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

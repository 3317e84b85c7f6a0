//! Keeping the stored subjects in step with a source's list of subjects.

use std::collections::BTreeSet;

use super::position::Predecessor;
use super::subjects::{covers, overlap};
use crate::model::Id;
use crate::store::subjects::SubjectRecord;
use crate::store::{Error, Result, Store, Tx};

/// One subject's record, and the unlisted subjects that overlap it. Their positions stay fixed for
/// as long as this subject is listed.
pub(super) async fn load(
    store: &Store,
    source: Id,
    subjects: &[String],
    subject: &str,
) -> Result<(SubjectRecord, Vec<Predecessor>)> {
    let mut records = store.read().await?.subjects_of(source).await?;
    let listed = records.iter().filter(|record| record.is_listed());
    let listed: BTreeSet<&String> = listed.map(|record| &record.subject).collect();
    if listed != subjects.iter().collect() {
        let mut tx = store.write().await?;
        register(&mut tx, source, subjects).await?;
        records = tx.subjects_of(source).await?;
        tx.commit().await?;
    }
    let own = records.iter().find(|record| record.subject == subject);
    let own = own.ok_or(Error::SubjectMoved)?.clone();
    let predecessors = (records.into_iter())
        .filter(|other| !other.is_listed() && overlap(&other.subject, subject))
        .map(|other| Predecessor {
            subject: other.subject,
            position: other.place,
        });
    Ok((own, predecessors.collect()))
}

/// A new subject continues from a stored one that covers it. A subject that is no longer listed is
/// kept while no other shows that its messages have been read.
async fn register(tx: &mut Tx, source: Id, subjects: &[String]) -> Result<()> {
    let progress = |record: &SubjectRecord| (record.place.sequence_time, record.place.sequence);
    let known = tx.subjects_of(source).await?;
    for subject in subjects {
        let wider = known.iter().filter(|old| covers(&old.subject, subject));
        let furthest = wider.max_by_key(|old| (progress(old), old.is_listed()));
        if furthest.is_some_and(|old| old.subject == *subject && old.is_listed()) {
            continue;
        }
        let mut record = SubjectRecord {
            listed: tx.next_id().0,
            problem: String::new(),
            ..furthest.cloned().unwrap_or_default()
        };
        if std::mem::replace(&mut record.subject, subject.clone()) != *subject {
            (record.dead_letters, record.backlog) = (0, 0);
        }
        tx.put_subject(source, &record).await?;
    }
    for old in known.iter().filter(|old| !subjects.contains(&old.subject)) {
        let is_superseded = (known.iter())
            .any(|other| covers(&other.subject, &old.subject) && progress(other) > progress(old));
        let unlisted = SubjectRecord {
            listed: 0,
            ..old.clone()
        };
        match is_superseded {
            true => tx.delete_subject(source, &old.subject).await?,
            false => tx.put_subject(source, &unlisted).await?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Mode, Time};
    use crate::store::subjects::Advance;
    use crate::store::testing::on_both_databases;

    on_both_databases!(a_changed_list_of_subjects_keeps_its_positions);

    async fn a_changed_list_of_subjects_keeps_its_positions(store: Store) {
        let mut tx = store.write().await.unwrap();
        let id = tx
            .register_source("hosts", "Host", Mode::State, 0, Time(0))
            .await
            .unwrap()
            .id;
        // Each step lists subjects, each with the position where it is found and the one to which it is read.
        for step in [
            &[("a.*", 0, 5), ("b", 0, 6)][..],
            &[("a.x", 5, 9), ("a.y", 5, 8)],
            &[("a.*", 5, 10), ("b", 6, 10), ("c", 0, 10)],
            &[(">", 0, 11)],
            &[("a.x", 11, 12)],
        ] {
            let subjects: Vec<String> = step.iter().map(|(name, ..)| name.to_string()).collect();
            register(&mut tx, id, &subjects).await.unwrap();
            let listed = tx.subjects().await.unwrap();
            assert_eq!(
                Vec::from_iter(listed.iter().map(|row| (&*row.subject, row.sequence))),
                Vec::from_iter(step.iter().map(|(name, found, _)| (*name, *found)))
            );
            let records = tx.subjects_of(id).await.unwrap().into_iter();
            for (record, (.., read)) in records.filter(SubjectRecord::is_listed).zip(step) {
                let mut advance = Advance::new(record.clone(), record);
                advance.after.place.sequence = *read;
                tx.advance_subject(id, &advance).await.unwrap();
                tx.advance_subject(id, &advance).await.unwrap_err();
            }
        }
        assert_eq!(tx.subjects_of(id).await.unwrap().len(), 2);
        tx.delete_source(id).await.unwrap();
        assert_eq!(tx.subjects_of(id).await.unwrap(), []);
    }
}

//! Loading, deciding and committing updates, batch by batch.

use std::collections::BTreeSet;

use futures_util::future::join;
use hashbrown::HashSet;

use super::handle::{Transaction, Writer};
use super::match_ahead::{MatchedAhead, first_updates, match_ahead};
use crate::engine::evaluation::Scope;
use crate::engine::health::Status;
use crate::engine::{
    self, Changeset, Evaluations, Key, Missing, Snapshot, SourceRecord, Update, UpdateKind, Wanted,
};
use crate::model::{Id, Time};
use crate::runtime::evaluator::BatchLimit;
use crate::runtime::quality::QualityObservation;
use crate::runtime::shared_filters::Pending;
use crate::sources::OnCommit;
use crate::store::{Error, Result, Tx, Workload};

/// PostgreSQL's lock table has room for 6,400 locks by default, which all nodes share.
const MAX_LOCKED_THINGS: usize = 4000;
/// From this round on, a batch delays new catch-up passes.
const ROUNDS_BEFORE_PRIORITY: usize = 4;
const MAX_ROUNDS: usize = 100;
/// Reading so many rules would hold the write lock for about 30 ms.
const MIN_RULES_TO_PREFETCH: usize = 1500;
const MAX_PREFETCHES: usize = 4;

/// Applies the updates in order, in as many transactions as they need. Returns whether the status
/// of a source changed.
pub(in crate::runtime) async fn apply(
    writer: &Writer,
    updates: &[Update<'_>],
    on_commit: Option<OnCommit<'_>>,
) -> Result<bool> {
    let ahead = match_ahead(writer, &writer.evaluator, updates).await?;
    apply_matched(writer, updates, ahead, on_commit).await
}

/// As [`apply`], where the caller has already matched the first updates.
pub(in crate::runtime) async fn apply_matched(
    writer: &Writer,
    updates: &[Update<'_>],
    mut ahead: MatchedAhead,
    on_commit: Option<OnCommit<'_>>,
) -> Result<bool> {
    let (mut start, mut status_changed) = (0, false);
    while start < updates.len() {
        let end = start + ahead.concerns_incidents.len();
        let batches = Batches {
            writer,
            updates: &updates[..end],
            next: start,
            ahead,
            on_commit,
            status_changed: false,
        };
        // The following updates are matched while these are committed. Their matching starts first,
        // since SQLite's statements keep this task busy.
        let following = match_ahead(writer, &writer.evaluator, &updates[end..]);
        // Boxed, or the task of each source would have room for it all the time.
        let (following, committed) = Box::pin(join(following, batches.commit_all())).await;
        status_changed |= committed?;
        (start, ahead) = (end, following?);
    }
    Ok(status_changed)
}

/// The updates from `next` on, which have been matched ahead together.
struct Batches<'a> {
    writer: &'a Writer,
    updates: &'a [Update<'a>],
    next: usize,
    ahead: MatchedAhead,
    on_commit: Option<OnCommit<'a>>,
    status_changed: bool,
}

/// Why a round ended without a commit: the engine needs these expressions evaluated.
type Unevaluated = (Snapshot, Box<Missing>);

impl<'a> Batches<'a> {
    async fn commit_all(mut self) -> Result<bool> {
        let writer = self.writer;
        let (mut rounds, mut is_exclusive, mut _blocks_catch_up) = (0, false, None);
        while self.next < self.updates.len() {
            match self.round(is_exclusive).await {
                Ok(None) => (rounds, is_exclusive, _blocks_catch_up) = (0, false, None),
                Ok(Some(unevaluated)) => {
                    rounds += 1;
                    if rounds == ROUNDS_BEFORE_PRIORITY {
                        _blocks_catch_up = Some(writer.catch_up_gate.read().await);
                    } else if rounds == MAX_ROUNDS {
                        return Err(Error::Conflict);
                    }
                    evaluate(writer, unevaluated, &mut self.ahead.evaluations).await?;
                }
                Err(Error::NeedsExclusiveLock) if !is_exclusive => is_exclusive = true,
                Err(error) => return Err(error),
            }
        }
        Ok(self.status_changed)
    }

    /// One attempt at the next batch. The write lock is held from its start to its end.
    async fn round(&mut self, is_exclusive: bool) -> Result<Option<Unevaluated>> {
        let writer = self.writer;
        let matched = matched_subscriptions(&self.ahead.evaluations);
        let (mut transaction, updates) = self.begin_with_rules(&matched, is_exclusive).await?;
        let (now, evaluations) = (transaction.now, &self.ahead.evaluations);
        let mut snapshot = Snapshot {
            limits: writer.settings.language.limits,
            ..Snapshot::default()
        };
        let mut wanted = Wanted {
            rules: matched,
            ..wanted(updates, &self.ahead)
        };
        loop {
            let tx = &mut transaction.tx;
            tx.load_snapshot(&mut snapshot, wanted, now).await?;
            let mut ids = tx.ids();
            let mut missing = match engine::decide(&snapshot, evaluations, updates, now, &mut ids) {
                Ok(changeset) => {
                    let (applied, changed) = self.commit(transaction, changeset, ids).await?;
                    self.ahead.concerns_incidents.drain(..applied);
                    self.next += applied;
                    self.status_changed |= changed;
                    return Ok(None);
                }
                Err(missing) => missing,
            };
            if missing.records.is_empty() {
                return Ok(Some((snapshot, missing)));
            }
            wanted = std::mem::take(&mut missing.records);
        }
    }

    /// Begins a transaction. Many rules are read before that, and again if an edit has outdated them.
    async fn begin_with_rules(
        &self,
        rules: &HashSet<Id>,
        is_exclusive: bool,
    ) -> Result<(Transaction<'a>, &'a [Update<'a>])> {
        let (writer, updates) = (self.writer, &self.updates[self.next..]);
        if rules.len() >= MIN_RULES_TO_PREFETCH {
            for _ in 0..MAX_PREFETCHES {
                let ids = Vec::from_iter(rules.iter().copied());
                let version = writer.store.prefetch_rules(ids).await?;
                let begun = begin(writer, updates, is_exclusive).await?;
                if begun.0.tx.rules_version() == version {
                    return Ok(begun);
                }
            }
        }
        begin(writer, updates, is_exclusive).await
    }

    /// Returns how many updates it applied, and whether the status of a source changed.
    async fn commit(
        &self,
        mut transaction: Transaction<'_>,
        mut changeset: Changeset<'_>,
        ids: engine::Ids,
    ) -> Result<(usize, bool)> {
        let applied = self.next..self.next + changeset.applied;
        let is_concurrent = transaction.tx.is_concurrent();
        if changeset.has_unknown_source {
            return Err(Error::Conflict);
        }
        // A source's health decides who leads other things, whose locks this batch does not hold.
        if is_concurrent && changeset.reports_health {
            return Err(Error::NeedsExclusiveLock);
        }
        transaction.tx.use_ids(ids)?;
        transaction.tx.defer_shared_rows();
        transaction.write(&mut changeset).await?;
        let (tx, now) = (&mut transaction.tx, transaction.now);
        if is_concurrent {
            tx.lock_for_commit().await?;
            for source in &mut changeset.sources {
                *source = reapply(tx, source.0.id, &self.updates[applied.clone()], now).await?;
            }
        }
        for (_, source) in changeset.sources.iter().filter(|(old, new)| old != new) {
            tx.update_source(source).await?;
        }
        for (source, count) in changeset
            .outdated_counts
            .iter()
            .filter(|(_, count)| **count > 0)
        {
            tx.count_outdated_events(*source, *count).await?;
        }
        if let Some(on_commit) = self.on_commit {
            on_commit(tx, applied).await?;
        }
        transaction.commit().await?;

        let mut status_changed = false;
        for (before, source) in &changeset.sources {
            if before.health.status != source.health.status {
                status_changed = true;
                report_status(self.writer, source);
            }
        }
        Ok((changeset.applied, status_changed))
    }
}

/// Begins a transaction, and returns the updates that it may apply. Beside other nodes it locks
/// only their things if it can.
async fn begin<'w, 'u, 'a>(
    writer: &'w Writer,
    updates: &'u [Update<'a>],
    is_exclusive: bool,
) -> Result<(Transaction<'w>, &'u [Update<'a>])> {
    let nodes = writer.cluster.size();
    // Only these updates can't emit a `Gone` event, whose lock the batch would not hold.
    let stays_within_thing = |update: &Update| match update {
        Update::Source(..) => true,
        Update::Thing(_, thing) => {
            // An event with a name may supersede one that another node is storing.
            matches!(thing.kind, UpdateKind::Event { .. } | UpdateKind::Rejected)
                && thing
                    .stream_facts()
                    .is_none_or(|facts| facts.name.is_none())
        }
        Update::Recheck(..) => false,
    };
    let locked = first_updates(updates, MAX_LOCKED_THINGS.div_ceil(nodes));
    let workload = match updates.first() {
        Some(Update::Source(options, _) | Update::Thing(options, _)) => {
            Workload::Events(options.event_type.clone())
        }
        Some(Update::Recheck(..)) | None => Workload::Jobs,
    };
    if is_exclusive || nodes == 1 || !locked.iter().all(stays_within_thing) {
        let transaction = writer.begin_with(workload, writer.store.write()).await?;
        return Ok((transaction, updates));
    }
    let lock_key = |update: &Update| match update {
        Update::Thing(options, thing) => Some(engine::digest(&format!(
            "{} {}",
            options.event_type, thing.key
        ))),
        _ => None,
    };
    let things: BTreeSet<i64> = locked.iter().filter_map(lock_key).collect();
    let transaction = writer
        .begin_with(workload, writer.store.write_things(&things))
        .await?;
    Ok((transaction, locked))
}

/// The updates' sources, and the records that the engine will most likely need, so that it seldom has
/// to ask for more.
fn wanted(updates: &[Update], ahead: &MatchedAhead) -> Wanted {
    let (mut wanted, update_count) = (Wanted::default(), ahead.concerns_incidents.len());
    for (update, concerns_incidents) in updates.iter().zip(&ahead.concerns_incidents) {
        let (event_type, source, key) = match update {
            Update::Source(options, _) => (&options.event_type, Some(options.source), None),
            Update::Thing(options, one) => {
                (&options.event_type, Some(options.source), Some(one.key))
            }
            Update::Recheck(thing, _) => (&thing.event_type, None, Some(&*thing.key)),
        };
        let keys = wanted.of_type(event_type);
        if keys.replicas.capacity() == 0 {
            keys.replicas.reserve(update_count);
            keys.incidents.reserve(update_count);
        }
        keys.sources.extend(source);
        keys.has_updates |= matches!(update, Update::Thing(..));
        keys.replicas.extend(key.map(Key::from));
        (keys.incidents).extend(key.filter(|_| *concerns_incidents).map(Key::from));
        if let Update::Thing(_, thing) = update
            && let UpdateKind::Event { text, .. } = &thing.kind
            && let Some(found) = ahead.evaluations.matches.get(&(text.digest, Scope::All))
            && !found.matched.is_empty()
        {
            (keys.matched).insert(thing.key.into(), found.matched[..].into());
        }
    }
    wanted
}

fn matched_subscriptions(evaluations: &Evaluations) -> HashSet<Id> {
    let changes = evaluations.changes.values().map(|one| &one.matches);
    (evaluations.matches.values().chain(changes))
        .flat_map(|one| [&one.matched, &one.over_budget, &one.grouped])
        .flatten()
        .copied()
        .collect()
}

async fn evaluate(
    writer: &Writer,
    (snapshot, missing): Unevaluated,
    evaluations: &mut Evaluations,
) -> Result<()> {
    let (evaluator, now) = (&writer.evaluator, writer.now());
    if !missing.matches.is_empty() {
        writer.refresh_filters(Pending::Load).await?;
        let idle = writer.store.batch_queue().idle();
        let matching =
            evaluator.match_events(missing.matches, BatchLimit::NONE, now, idle, evaluations);
        let (events, matches) = matching.await?;
        writer.metrics.count_matching(events, matches);
    }
    (evaluator.evaluate_expressions(missing.expressions, snapshot, now, evaluations)).await
}

/// Applies a source's updates to its record again, since another node may have written the record
/// after the snapshot was loaded. Returns the record as stored and as it is now.
async fn reapply(
    tx: &mut Tx,
    source: Id,
    updates: &[Update<'_>],
    now: Time,
) -> Result<(SourceRecord, SourceRecord)> {
    let stored = tx.source(source).await?;
    let mut record = stored.clone();
    for update in updates {
        if let Update::Source(options, update) = update {
            record.apply(update, options.stale_after, now);
        }
    }
    match record.health.differs_from(&stored.health) {
        true => Err(Error::NeedsExclusiveLock),
        false => Ok((stored, record)),
    }
}

fn report_status(writer: &Writer, record: &SourceRecord) {
    let (source, status) = (record.name.clone(), record.health.status);
    let is_ok = status == Status::Ok;
    match is_ok {
        true => tracing::info!(source, "ok again"),
        false => tracing::warn!(source, "{status}: {}", record.health.error),
    }
    (writer.quality).observe(QualityObservation::Health { source, is_ok });
}

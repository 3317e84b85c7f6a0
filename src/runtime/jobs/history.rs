//! Pruning things' history, and pausing the subscriptions that look further back than it now reaches.

use std::collections::BTreeMap;

use crate::engine::history::missing_history;
use crate::engine::{Changeset, Pause, SourceRecord};
use crate::model::{Id, Span};
use crate::runtime::writer::Writer;
use crate::store::Result;

/// History is pruned this many times within the shortest that a source keeps.
const PASSES_PER_HISTORY: i64 = 10;
const MIN_PAUSE: Span = Span::seconds(1);
const MAX_PAUSE: Span = Span::minutes(1);

pub(super) async fn run(writer: Writer) {
    let (mut checked, mut pause) = (BTreeMap::new(), MIN_PAUSE);
    loop {
        tokio::time::sleep(pause.duration()).await;
        if let Err(error) = pass(&writer, &mut checked).await {
            tracing::error!(%error, "the history of things could not be pruned");
        }
        let shortest = checked.values().flatten().min();
        pause = shortest.map_or(MAX_PAUSE, |history| Span(history.0 / PASSES_PER_HISTORY));
        pause = pause.clamp(MIN_PAUSE, MAX_PAUSE);
    }
}

/// `checked` has each source's history as it was when the subscriptions were last checked.
pub(in crate::runtime) async fn pass(
    writer: &Writer,
    checked: &mut BTreeMap<Id, Option<Span>>,
) -> Result<()> {
    let sources = writer.store.read().await?.sources().await?;
    let configured = sources.iter().filter(|source| source.is_configured());
    let histories = BTreeMap::from_iter(configured.map(|source| (source.id, source.history)));
    if histories != *checked {
        pause_outreaching(writer, &sources).await?;
        *checked = histories;
    }
    writer.store.prune_thing_history(writer.now()).await
}

/// Pauses each subscription whose `ago()` reaches beyond the history of all its sources: it would
/// never match again, and its silence would look healthy. One source with enough history keeps it
/// running, so that adding a source does not pause it.
async fn pause_outreaching(writer: &Writer, sources: &[SourceRecord]) -> Result<()> {
    let mut changeset = Changeset::default();
    for rule in writer.store.read().await?.rules_with_ago().await? {
        let covered = sources.iter().filter(|one| {
            one.is_configured() && rule.covers(&one.event_type) && rule.covers_source(&one.name)
        });
        let reasons = covered.map(|source| missing_history(source, &rule.moments));
        if let Some(reason) = reasons
            .collect::<Option<Vec<_>>>()
            .and_then(|mut all| all.pop())
        {
            let version = rule.version;
            changeset.pauses.insert(rule.id, Pause { version, reason });
        }
    }
    if changeset.pauses.is_empty() {
        return Ok(());
    }
    let mut transaction = writer.begin().await?;
    changeset.applied = 1;
    transaction.write(&mut changeset).await?;
    transaction.commit().await
}

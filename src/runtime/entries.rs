//! Loads what is stored of a feed, so that the entries of its new view can be recognized.

use tokio::sync::{Mutex, MutexGuard};
use tokio::task::block_in_place;

use super::ingest::Ingest;
use crate::sources::View;
use crate::sources::feed::{self, KnownEntry, Origin};
use crate::store::{Result, StoredEntry};

/// A new entry is also compared with this many that have left the feed.
const MAX_UNLISTED: i64 = 1000;
/// This many new entries of a view are looked for in the other feeds.
const MAX_LOOKED_UP_ELSEWHERE: usize = 200;
const MAX_EVENTS_UNDER_LOCK: usize = 1000;
const KEYS_PER_QUERY: usize = 200;

/// Two feeds that bring one entry at the same moment would each take it for new.
static NEW_ENTRIES: Mutex<()> = Mutex::const_new(());

/// Keep the result until the view is stored.
pub(super) async fn recognize(
    ingest: &Ingest,
    view: &mut View,
) -> Result<Option<MutexGuard<'static, ()>>> {
    if view.stream.entries.is_empty() {
        return Ok(None);
    }
    let record = ingest.stored_record().await?;
    if let Some(baseline_at) = record.baseline_at {
        feed::mark_old_entries(view, baseline_at);
    }
    if !view.stream.identifies_entries {
        return Ok(None);
    }
    let (store, limits) = (
        &ingest.writer.store,
        &ingest.writer.settings.language.limits,
    );
    let read = |stored: &StoredEntry, is_listed: bool, origin: Origin| {
        let entries = feed::stored_entries(&stored.xml, limits).into_iter();
        let key = || stored.key.clone();
        Vec::from_iter(entries.map(|entry| KnownEntry {
            key: key(),
            entry,
            is_listed,
            origin,
        }))
    };
    let (mut known, mut after) = (Vec::new(), String::new());
    loop {
        let page = store
            .read()
            .await?
            .listed_entries(record.id, &after)
            .await?;
        let Some(last) = page.last() else { break };
        after.clone_from(&last.key);
        known.extend(
            page.iter()
                .flat_map(|one| read(one, true, Origin::OwnSource)),
        );
    }
    let mut new_keys = block_in_place(|| feed::unrecognized_keys(view, &known));
    if !new_keys.is_empty() {
        let mut keys = store
            .read()
            .await?
            .unlisted_keys(record.id, MAX_UNLISTED)
            .await?;
        keys.extend(new_keys);
        keys.sort_unstable();
        keys.dedup();
        for keys in Vec::from_iter(keys.iter().map(String::as_str)).chunks(KEYS_PER_QUERY) {
            let page = store
                .read()
                .await?
                .unlisted_entries(record.id, keys)
                .await?;
            known.extend(
                page.iter()
                    .flat_map(|one| read(one, false, Origin::OwnSource)),
            );
        }
        new_keys = block_in_place(|| feed::unrecognized_keys(view, &known));
    }
    let is_news = !new_keys.is_empty() && !record.awaits_baseline();
    let mut guard = None;
    if is_news && store.read().await?.has_redundant_source(&record).await? {
        // Other feeds must not wait for a large view.
        if view.events.len() <= MAX_EVENTS_UNDER_LOCK {
            guard = Some(NEW_ENTRIES.lock().await);
        }
        for key in new_keys.iter().take(MAX_LOOKED_UP_ELSEWHERE) {
            let suffix = key
                .strip_prefix(&record.name)
                .filter(|rest| rest.starts_with('/'));
            let mut db = store.read().await?;
            for one in db
                .entries_elsewhere(&record, key, suffix.unwrap_or("/"))
                .await?
            {
                let origin = if one.key == *key && suffix.is_none() {
                    Origin::SharedKey
                } else {
                    Origin::LocalKey
                };
                known.extend(read(&one, false, origin));
            }
        }
    }
    block_in_place(|| feed::assign_keys(view, &known));
    Ok(guard)
}

//! Scanning things by source and key, until the request's time budget is used up.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::explorer::{Explorer, xml_size};
use crate::model::{Mode, Time};
use crate::runtime::at_low_priority;
use crate::services::{Result, ServiceError};
use crate::store::browse::ListedThing;
use crate::xpath::Moment;

/// How long one request may scan.
pub(crate) const TIME_BUDGET: Duration = Duration::from_millis(80);

/// Batches grow to about this size, so that large events are read a few at a time.
const BYTES_PER_BATCH: usize = 512 << 10;
const MAX_PER_BATCH: usize = 1000;
/// A scan that has visited less than this may go on for `MAX_TIME`, so that a brief stall does not
/// truncate a short list. Each thing counts as at least a kilobyte.
const MIN_KILOBYTES: usize = 40;
const MAX_TIME: Duration = Duration::from_millis(600);

/// The last thing that was visited.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ScanCursor {
    source: i64,
    key: String,
}

pub(super) struct ScannedThing<'a> {
    pub event_type: &'a str,
    pub key: &'a str,
    pub xml: &'a str,
    /// It is a stream's, and not current, so a new subscription is not told of it.
    pub is_old_news: bool,
    /// Its events at those of the scan's moments at which history has one.
    pub earlier: Vec<(Moment, &'a str)>,
}

/// Visits things from the cursor on, and advances it by at least one. Returns whether the scan
/// reached the end.
pub(super) async fn scan(
    explorer: &Explorer<'_>,
    event_type: Option<&str>,
    moments: &[Moment],
    cursor: &mut ScanCursor,
    visit: impl FnMut(ScannedThing) -> ControlFlow<()> + Send,
) -> Result<bool> {
    let (services, user) = (explorer.services, explorer.user.id);
    let turn = services.scans.turn(user).await;
    let reached_end = scan_for_a_while(explorer, event_type, moments, cursor, visit).await;
    services.runtime.record_scan(user, turn.elapsed());
    reached_end
}

async fn scan_for_a_while(
    explorer: &Explorer<'_>,
    event_type: Option<&str>,
    moments: &[Moment],
    cursor: &mut ScanCursor,
    mut visit: impl FnMut(ScannedThing) -> ControlFlow<()> + Send,
) -> Result<bool> {
    let (began, mut kilobytes) = (Instant::now(), 0);
    let mut sources = Vec::new();
    for known in explorer.selected(event_type) {
        sources.extend(
            known
                .sources
                .iter()
                .map(|(id, _)| (*id, known.name.as_str(), known.mode)),
        );
    }
    sources.retain(|(id, ..)| id.0 >= cursor.source);
    sources.sort_unstable_by_key(|(id, ..)| *id);
    for (source, event_type, mode) in sources {
        if source.0 > cursor.source {
            *cursor = ScanCursor {
                source: source.0,
                key: String::new(),
            };
        }
        let mut limit = 4;
        loop {
            let mut db = explorer.services.store.read().await?;
            let things = db
                .things_after(source, &cursor.key, 0, limit as i64)
                .await?;
            let keys = Vec::from_iter(things.iter().map(|thing| thing.key.as_str()));
            let mut current = HashSet::new();
            if let (Mode::Stream, Some(last)) = (mode, keys.last()) {
                current.extend(
                    db.current_keys(source, &cursor.key, last, Time::now())
                        .await?,
                );
            }
            let named = explorer
                .only_from
                .as_ref()
                .filter(|ids| !ids.contains(&source));
            let mut reported = HashSet::new();
            for (other, _) in &explorer.named(event_type)?.sources {
                if named.is_some_and(|ids| ids.contains(other)) {
                    reported.extend(
                        db.replicas(*other, &keys)
                            .await?
                            .into_iter()
                            .map(|one| one.key.into_string()),
                    );
                }
            }
            let mut past = Vec::new();
            for &moment in moments {
                past.push((
                    moment,
                    db.earlier_events(event_type, &keys, moment, Time::now())
                        .await?,
                ));
            }
            drop(db);
            let stops = |thing: &ListedThing| {
                cursor.key.clone_from(&thing.key);
                // The scan never stops at a hidden thing, whose key the client would get in the cursor.
                if !explorer.may_read(event_type, &thing.key) {
                    return false;
                }
                let is_wanted = named.is_none() || reported.contains(&thing.key);
                let flow = thing.xml.as_ref().filter(|_| is_wanted).map(|xml| {
                    let earlier = past.iter().filter_map(|(moment, events)| {
                        Some((*moment, events.get(&thing.key)?.as_str()))
                    });
                    visit(ScannedThing {
                        earlier: earlier.collect(),
                        event_type,
                        key: &thing.key,
                        is_old_news: mode == Mode::Stream && !current.contains(&thing.key),
                        xml,
                    })
                });
                kilobytes += 1 + thing.xml.as_ref().map_or(0, |xml| xml.len() >> 10);
                flow.is_some_and(|flow| flow.is_break())
                    || began.elapsed()
                        > if kilobytes < MIN_KILOBYTES {
                            MAX_TIME
                        } else {
                            TIME_BUDGET
                        }
            };
            if tokio::task::block_in_place(|| at_low_priority(|| things.iter().any(stops))) {
                return Ok(false);
            }
            if things.len() < limit {
                break;
            }
            limit = (BYTES_PER_BATCH * limit / xml_size(&things).max(1))
                .clamp(1, MAX_PER_BATCH.min(8 * limit));
        }
    }
    Ok(true)
}

/// Encodes a scan's progress as a continuation token. It is not signed, because it grants no
/// access: altering it only spoils the client's own results.
pub(super) fn encode_token(state: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(state).unwrap_or_default())
}

pub(super) fn decode_token<T: DeserializeOwned + Default>(token: Option<&str>) -> Result<T> {
    let read = |token| serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok();
    token
        .map_or(Some(T::default()), read)
        .ok_or_else(ServiceError::bad_cursor)
}

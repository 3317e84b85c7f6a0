//! Reading a thing's history.

use crate::engine::history::{HistoryCursor, PastEvent};
use crate::model::{Id, Span, Time};
use crate::services::{Result, ServiceError, Services, access};
use crate::store::User;

/// A page ends with the read that takes it past this size.
const MAX_PAGE_BYTES: usize = 8 << 20;
const ENTRIES_PER_READ: usize = 100;

pub(crate) struct ThingHistory {
    /// Newest first. An entry without XML says that the thing was gone from then on.
    pub entries: Vec<PastEvent>,
    /// Where the next page begins.
    pub next: Option<HistoryCursor>,
    /// How long the sources of its type keep history.
    pub kept: Option<Span>,
}

/// Up to `limit` entries before the cursor. Without history, a thing has only its present event.
pub(crate) async fn history(
    services: &Services,
    user: &User,
    (event_type, key): (&str, &str),
    before: HistoryCursor,
    limit: usize,
) -> Result<ThingHistory> {
    access::check_read_thing(user, event_type, key)?;
    let mut db = services.store.read().await?;
    let kept = db.history_of_type(event_type).await?;
    let since = Time::now() - kept.unwrap_or_default();
    let (mut entries, mut next, mut bytes) = (Vec::<PastEvent>::new(), kept.map(|_| before), 0);
    while let Some(cursor) = next.filter(|_| entries.len() < limit && bytes < MAX_PAGE_BYTES) {
        let wanted = ENTRIES_PER_READ.min(limit - entries.len());
        let mut page = db
            .history_of_thing(event_type, key, cursor, wanted as i64 + 1)
            .await?;
        // The first entry from before `since` was still current then. Older ones await pruning.
        let oldest = page.iter().position(|entry| entry.at <= since);
        page.truncate(oldest.map_or(usize::MAX, |oldest| oldest + 1));
        next = (page.len() > wanted).then(|| page[wanted - 1].cursor());
        page.truncate(wanted);
        bytes += page.iter().map(|entry| entry.xml.len()).sum::<usize>();
        entries.extend(page);
    }
    if entries.is_empty() && before == PastEvent::NEWEST {
        let present = db.present_event_with_time(event_type, key).await?;
        let (at, xml) = present.ok_or(ServiceError::NotFound("thing"))?;
        entries.push(PastEvent {
            id: Id::default(),
            at,
            event_type: event_type.to_owned(),
            key: key.to_owned(),
            xml,
        });
    }
    Ok(ThingHistory {
        entries,
        next,
        kept,
    })
}

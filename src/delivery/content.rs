//! Loading the notices of stored reports, with their subscriptions.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::channel::{MAX_COMPLETE_NOTICES, MAX_SHOWN_NOTICES, is_outage, priority};
use super::episodes;
use super::reports::SHORT_QUEUE;
use crate::model::{Id, NoticeKind};
use crate::store::{Db, Page, ReportRecord, ReportedNotice, Result, Store, Subscription};

const SMALL_REPORT_BYTES: i64 = 32 << 10;

pub(super) struct Content {
    /// All of the report's or, if it is abridged, those that it may show.
    pub notices: Vec<ReportedNotice>,
    /// Of all its notices.
    pub counts: Vec<(NoticeKind, usize)>,
    /// How many finished episodes it has, each in place of its notices.
    pub episodes: usize,
    /// How many notices it leaves out.
    pub omitted: usize,
    pub subscriptions: Arc<HashMap<Id, Subscription>>,
}

impl Content {
    /// Leaves only the opening notice of each episode that was over before its hours of delivery.
    pub async fn fold_episodes(&mut self, db: &mut Db, report: &ReportRecord) -> Result<()> {
        let Some(folded) = episodes::fold(&db.notices_with_finished_incidents(report).await?)
        else {
            return Ok(());
        };
        self.notices = db.notices_by_id(&folded.shown).await?;
        let ids = self.notices.iter().map(|one| one.subscription).collect();
        self.subscriptions = subscriptions(db, ids).await?;
        (self.counts, self.episodes) = (Vec::from_iter(folded.counts), folded.episodes);
        self.omitted = folded.omitted;
        Ok(())
    }
}

pub(super) async fn load(db: &mut Db, report: &ReportRecord, is_abridged: bool) -> Result<Content> {
    let (notices, counts);
    if is_abridged && report.notices > MAX_SHOWN_NOTICES as i64 {
        counts = Vec::from_iter(db.count_notices_by_kind(report.id).await?);
        notices = most_important(db, report.id, &counts).await?;
    } else {
        let limit = MAX_COMPLETE_NOTICES as i64;
        notices = (db.notices_of_report(report.id, Page { after: None, limit })).await?;
        counts = count_by_kind(&notices);
    }
    let ids = notices.iter().map(|notice| notice.subscription).collect();
    Ok(Content {
        subscriptions: subscriptions(db, ids).await?,
        episodes: 0,
        omitted: (report.notices as usize).saturating_sub(notices.len()),
        notices,
        counts,
    })
}

/// The contents of those of the reports that are small, by report. It takes two queries for all.
pub(super) async fn load_small(
    store: &Store,
    reports: &[&ReportRecord],
) -> Result<HashMap<Id, Content>> {
    let small =
        (reports.iter()).filter(|one| one.notices <= SHORT_QUEUE && one.size <= SMALL_REPORT_BYTES);
    let ids = Vec::from_iter(small.map(|report| report.id));
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let mut db = store.read().await?;
    let by_report = db.notices_of_reports(&ids).await?;
    let ids = by_report
        .values()
        .flatten()
        .map(|one| one.subscription)
        .collect();
    let subscriptions = subscriptions(&mut db, ids).await?;
    let content = |notices: Vec<ReportedNotice>| Content {
        counts: count_by_kind(&notices),
        episodes: 0,
        omitted: 0,
        notices,
        subscriptions: subscriptions.clone(),
    };
    Ok(by_report
        .into_iter()
        .map(|(id, notices)| (id, content(notices)))
        .collect())
}

async fn subscriptions(db: &mut Db, ids: BTreeSet<Id>) -> Result<Arc<HashMap<Id, Subscription>>> {
    let records = db.subscriptions_by_id(&Vec::from_iter(ids)).await?;
    let by_id = records.into_iter().map(|one| (one.id, one.settings));
    Ok(Arc::new(by_id.collect()))
}

fn count_by_kind(notices: &[ReportedNotice]) -> Vec<(NoticeKind, usize)> {
    let mut counts = BTreeMap::new();
    for notice in notices {
        *counts.entry(notice.kind).or_default() += 1;
    }
    Vec::from_iter(counts)
}

/// Loads the notices that an abridged report may show, oldest first. `counts` is by kind.
async fn most_important(
    db: &mut Db,
    report: Id,
    counts: &[(NoticeKind, usize)],
) -> Result<Vec<ReportedNotice>> {
    let mut kinds = Vec::from_iter(counts.iter().map(|(kind, _)| *kind));
    kinds.sort_by_key(|kind| priority(*kind));
    let (mut notices, mut room) = (Vec::new(), MAX_SHOWN_NOTICES);
    for kind in kinds {
        if is_outage(kind) {
            // Outages share a line, so they take no room from the others.
            notices.extend(
                db.notices_of_kind(report, kind, MAX_COMPLETE_NOTICES)
                    .await?,
            );
        } else if room > 0 {
            let loaded = db.notices_of_kind(report, kind, room).await?;
            room -= loaded.len();
            notices.extend(loaded);
        }
    }
    notices.sort_by_key(|notice| notice.id);
    Ok(notices)
}

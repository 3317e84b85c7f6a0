//! The history of reports: searching it, reading one report, and sending one again.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Result, ServiceError, Services, access, subscriptions};
use crate::delivery::channel::RenderedTemplates;
use crate::model::{Id, NoticeKind, Time};
use crate::store::history::ListedReport;
pub(crate) use crate::store::history::{ListedNotice, Search};
pub(crate) use crate::store::{Attempt, ReportRecord, ReportState, ReportedNotice};
use crate::store::{Channel, ChannelState, Db, Page, Schedule, SubscriptionRecord, User};
use crate::xml::Event;

/// A report that a search found.
pub(crate) struct ReportSummary {
    pub listed: ListedReport,
    /// The first few notices that contain the search's text.
    pub notices: Vec<ListedNotice>,
    pub attempts: Vec<Attempt>,
}

/// A report with one page of its notices.
pub(crate) struct ReportDetails {
    pub report: ReportRecord,
    pub channel: Channel,
    pub attempts: Vec<Attempt>,
    /// Of all its notices, not only those of the page.
    pub counts: BTreeMap<NoticeKind, usize>,
    pub notices: Vec<ListedNotice>,
    pub subscriptions: HashMap<Id, SubscriptionRecord>,
    /// The notices' events by ID, except those that are too large for a list.
    pub events: HashMap<Id, Event>,
}

/// A page of a report's notices, with their whole events.
pub(crate) struct NoticePage {
    pub notices: Vec<ReportedNotice>,
    pub subscriptions: HashMap<Id, SubscriptionRecord>,
    /// By notice, for those whose subscriptions have templates now.
    pub rendered: HashMap<Id, RenderedTemplates>,
}

/// Finds reports, newest first, each with up to `max_notices` notices. Also returns the ID after
/// which to continue. One call searches a limited part of the history, so a page may be short.
pub(crate) async fn search(
    services: &Services,
    user: &User,
    search: &Search,
    page: Page,
    max_notices: i64,
) -> Result<(Vec<ReportSummary>, Option<Id>)> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    let found = db.search_reports(&owners, search, page).await?;
    let ids = Vec::from_iter(found.reports.iter().map(|listed| listed.report.id));
    let mut attempts = db.attempts(&ids).await?;
    let mut summaries = Vec::new();
    for listed in found.reports {
        let id = listed.report.id;
        let notices = match max_notices {
            0 => Vec::new(),
            limit => {
                db.search_notices(id, &search.text, Page { after: None, limit })
                    .await?
            }
        };
        let attempts = attempts
            .extract_if(.., |attempt| attempt.report == id)
            .collect();
        summaries.push(ReportSummary {
            listed,
            notices,
            attempts,
        });
    }
    Ok((summaries, found.next))
}

pub(crate) async fn get(
    services: &Services,
    user: &User,
    id: Id,
) -> Result<(ReportRecord, Vec<Attempt>)> {
    let mut db = services.store.read().await?;
    Ok((find(&mut db, user, id).await?, db.attempts(&[id]).await?))
}

/// A report with a page of those of its notices that contain `text`.
pub(crate) async fn details(
    services: &Services,
    user: &User,
    id: Id,
    text: &str,
    page: Page,
) -> Result<ReportDetails> {
    let mut db = services.store.read().await?;
    let report = find(&mut db, user, id).await?;
    let notices = db.search_notices(id, text, page).await?;
    let subscription_ids = Vec::from_iter(notices.iter().map(|notice| notice.subscription));
    let event_ids = BTreeSet::from_iter(notices.iter().map(|notice| notice.event));
    Ok(ReportDetails {
        channel: db
            .channel(report.channel)
            .await?
            .ok_or(ServiceError::NotFound("report"))?,
        attempts: db.attempts(&[id]).await?,
        counts: db.count_notices_by_kind(id).await?,
        subscriptions: subscriptions::by_id(&mut db, subscription_ids).await?,
        events: db.small_event_copies(&Vec::from_iter(event_ids)).await?,
        report,
        notices,
    })
}

pub(crate) async fn notices(
    services: &Services,
    user: &User,
    id: Id,
    page: Page,
) -> Result<NoticePage> {
    let mut db = services.store.read().await?;
    let report = find(&mut db, user, id).await?;
    let channel = db.channel(report.channel).await?;
    let channel = channel.ok_or(ServiceError::NotFound("report"))?;
    let notices = db.readable_notices(id, page).await?;
    let ids = Vec::from_iter(notices.iter().map(|notice| notice.subscription));
    let subscriptions = subscriptions::by_id(&mut db, ids).await?;
    drop(db);
    let outbox = &services.outbox;
    let rendered = outbox.render_templates(&report, &channel, &notices, &subscriptions);
    Ok(NoticePage {
        notices,
        subscriptions,
        rendered,
    })
}

/// Puts a report back at the front of its channel's queue, with the same IDs and a full set of retries.
pub(crate) async fn replay(services: &Services, user: &User, id: Id) -> Result<ReportRecord> {
    let mut tx = services.store.write().await?;
    let mut report = find(&mut tx, user, id).await?;
    let channel = tx.channel(report.channel).await?;
    let state = channel.map_or(ChannelState::Deleted, |channel| channel.state);
    if state != ChannelState::Active {
        return Err(ServiceError::Invalid(format!(
            "the report's channel is {state}"
        )));
    }
    if tx.has_hidden_notices(id).await? {
        return Err(ServiceError::Forbidden(
            "the report has events that its owner may no longer read".into(),
        ));
    }
    (report.state, report.finished_at) = (ReportState::Pending, None);
    report.schedule = Schedule::immediate(Time::now());
    tx.put_reports(std::slice::from_ref(&report)).await?;
    tx.wake_channel(report.channel).await?;
    tx.commit().await?;
    Ok(report)
}

async fn find(db: &mut Db, user: &User, id: Id) -> Result<ReportRecord> {
    let owners = access::owners(db, user).await?;
    db.owned_report(&owners, id)
        .await?
        .ok_or(ServiceError::NotFound("report"))
}

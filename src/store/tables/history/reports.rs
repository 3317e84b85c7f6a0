//! Searching an owner's reports, and listing their notices.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::engine::Detail;
use crate::model::search::SearchWords;
use crate::model::{ChannelKind, Id, NoticeKind, Time};
use crate::qoi::Satisfaction;
use crate::store::db::columns::Argument;
use crate::store::db::rows::{flatten, from_row};
use crate::store::page::first_by_key;
use crate::store::tables::notices::{PaceKey, REPORTED_NOTICES, ReportedNotice};
use crate::store::{Attempt, Db, Page, ReportRecord, ReportState, Result};

/// A search scans about this many rows, and then returns a cursor.
const ROWS_PER_SEARCH: i64 = 15_000;
/// The cost of searching one report, in rows, not counting its notices.
const ROWS_PER_REPORT: i64 = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    /// Words from a notice's kind, type, key or subscription, and from its report's channel, state
    /// or attempts.
    pub text: String,
    pub state: Option<ReportState>,
    pub channel: Option<Id>,
}

impl Search {
    pub fn is_empty(&self) -> bool {
        self.text.trim().is_empty() && self.state.is_none() && self.channel.is_none()
    }
}

/// What each row of an export stands for.
#[derive(Clone, Copy, Debug, Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Table {
    #[default]
    Notices,
    Attempts,
}

pub(crate) struct ListedReport {
    pub channel_name: String,
    pub channel_kind: ChannelKind,
    pub report: ReportRecord,
}

from_row! { ListedReport { channel_name, channel_kind; report: flatten } }

pub(crate) struct Found {
    /// Newest first.
    pub reports: Vec<ListedReport>,
    /// The cursor to resume from. A search may stop short of a full page, even with nothing found.
    pub next: Option<Id>,
}

#[derive(Clone, Debug)]
pub(crate) struct ListedNotice {
    pub id: Id,
    pub kind: NoticeKind,
    pub at: Time,
    pub channel: Id,
    pub report: Option<Id>,
    /// The queue in which the notice waits.
    pub pace: PaceKey,
    pub detail: Option<Detail>,
    pub subscription: Id,
    pub subscription_name: String,
    /// `None` for a notice that is about no thing.
    pub incident: Option<Id>,
    pub event: Id,
    pub event_type: String,
    pub key: String,
}

impl ListedNotice {
    pub fn topic(&self) -> &str {
        topic(self.kind, &self.key)
    }
}

from_row! { ListedNotice {
    id, kind, at, channel, report, pace, detail, subscription, subscription_name, incident, event,
    event_type, key
} }

const LISTED_REPORTS: &str = "SELECT r.*, c.name AS channel_name, c.kind AS channel_kind
    FROM reports r JOIN channels c ON c.id = r.channel";
const NOTICE_COLUMNS: &str = "n.id, n.kind, n.at, n.channel, n.report, n.pace, n.detail,
    n.subscription, s.name AS subscription_name, n.incident, n.event, e.event_type, e.key";
const NOTICES: &str = "notices n JOIN events e ON e.id = n.event JOIN subscriptions s ON s.id = n.subscription AND n.hidden_from IS NULL";

/// How many reports or notices a search reads at a time.
const ROWS_PER_READ: i64 = 500;

/// The words on a report's row that are not those of its notices.
fn report_texts<'a>(
    listed: &'a ListedReport,
    attempts: &'a [Attempt],
) -> impl Iterator<Item = &'a str> {
    let (kind, state) = (listed.channel_kind, listed.report.state);
    let own = (attempts.iter()).filter(|attempt| attempt.report == listed.report.id);
    [
        listed.channel_name.as_str(),
        kind.into_str(),
        state.into_str(),
    ]
    .into_iter()
    .chain(own.map(|attempt| attempt.detail.as_str()))
}

/// What a notice is about, as pages show it. The key of an expectation's notice is its state.
fn topic(kind: NoticeKind, key: &str) -> &str {
    match kind {
        NoticeKind::Expectation => key.parse().map_or(key, |state| Satisfaction::title(state)),
        _ => key,
    }
}

fn notice_matches(words: &SearchWords, kind: NoticeKind, key: &str, texts: [&str; 2]) -> bool {
    let own = [topic(kind, key), kind.title(), kind.into_str()];
    words.matches(texts.into_iter().chain(own))
}

impl Db {
    /// The report with this ID, if it belongs to one of these owners.
    pub async fn owned_report(&mut self, owners: &[Id], id: Id) -> Result<Option<ReportRecord>> {
        let sql = "SELECT * FROM reports WHERE id = $1 AND owner IN (…)";
        Ok(self.all_in(sql, &[&id], owners).await?.pop())
    }

    pub async fn search_reports(
        &mut self,
        owners: &[Id],
        search: &Search,
        page: Page,
    ) -> Result<Found> {
        let (words, mut after) = (SearchWords::new(&search.text), page.below());
        let horizon = match search.is_empty() {
            true => None,
            false => {
                self.search_horizon(owners, after, !words.is_empty())
                    .await?
            }
        };
        let sql = format!(
            "{LISTED_REPORTS} WHERE r.owner = $1 AND r.id < $2 AND r.id >= $3
                 AND ($4 IS NULL OR r.state = $4) AND ($5 IS NULL OR r.channel = $5)
             ORDER BY r.id DESC LIMIT $6"
        );
        let (oldest, limit) = (horizon.unwrap_or_default(), page.limit + 1);
        let rows = if words.is_empty() {
            limit
        } else {
            ROWS_PER_READ
        };
        let Search { state, channel, .. } = search;
        let mut reports = Vec::new();
        while (reports.len() as i64) < limit {
            let arguments: [&dyn Argument; _] = [&after, &oldest, state, channel, &rows];
            let read: Vec<ListedReport> = self.all_by_owner(&sql, owners, &arguments).await?;
            let read = first_by_key(read, rows, |listed| Reverse(listed.report.id));
            let last = read.get(rows as usize - 1).map(|listed| listed.report.id);
            reports.extend(self.reports_with_words(read, &words).await?);
            let Some(last) = last else { break };
            after = last;
        }
        reports.truncate(limit as usize);
        let mut next = horizon;
        if reports.len() as i64 == limit {
            reports.pop();
            next = reports.last().map(|listed| listed.report.id);
        }
        Ok(Found { reports, next })
    }

    /// Keeps the reports that have all the words, in their own row together with one notice. The
    /// words are compared here, since SQLite ignores case only in ASCII.
    async fn reports_with_words(
        &mut self,
        mut reports: Vec<ListedReport>,
        words: &SearchWords,
    ) -> Result<Vec<ListedReport>> {
        if words.is_empty() {
            return Ok(reports);
        }
        let ids = Vec::from_iter(reports.iter().map(|listed| listed.report.id));
        let attempts = self.attempts(&ids).await?;
        let (mut found, mut lacking) = (HashSet::new(), HashMap::new());
        for listed in &reports {
            let id = listed.report.id;
            let missing = words.missing_from(report_texts(listed, &attempts));
            if missing.is_empty() {
                found.insert(id);
            } else if listed.report.notices <= ROWS_PER_READ {
                lacking.insert(id, missing);
            } else {
                let first = Page {
                    after: None,
                    limit: 1,
                };
                let notices = self.notices_with_words(id, &missing, first).await?;
                found.extend(notices.first().map(|_| id));
            }
        }
        let sql = format!(
            "SELECT n.report, n.kind, e.event_type, e.key, s.name FROM {NOTICES} WHERE n.report IN (…)"
        );
        let ids = Vec::from_iter(lacking.keys().copied());
        let notices: Vec<(Id, NoticeKind, String, String, String)> =
            self.all_in(&sql, &[], &ids).await?;
        for (report, kind, event_type, key, name) in notices {
            if notice_matches(&lacking[&report], kind, &key, [&event_type, &name]) {
                found.insert(report);
            }
        }
        reports.retain(|listed| found.contains(&listed.report.id));
        Ok(reports)
    }

    /// The oldest report that one search reaches, if it does not reach them all.
    async fn search_horizon(
        &mut self,
        owners: &[Id],
        after: Id,
        has_text: bool,
    ) -> Result<Option<Id>> {
        let (each, weight) = if has_text {
            (ROWS_PER_REPORT, 1_i64)
        } else {
            (1, 0)
        };
        let sql = "SELECT max(id) FROM (
                SELECT id, sum($2 + $3 * notices) OVER (ORDER BY id DESC ROWS UNBOUNDED PRECEDING) AS spent
                FROM (SELECT id, notices FROM reports WHERE owner IN (…) AND id < $1 ORDER BY id DESC LIMIT $5) AS newest
            ) AS running WHERE spent >= $4";
        let horizons: Vec<(Option<Id>,)> = self
            .all_in(
                sql,
                &[
                    &after,
                    &each,
                    &weight,
                    &ROWS_PER_SEARCH,
                    &(ROWS_PER_SEARCH / each),
                ],
                owners,
            )
            .await?;
        Ok(horizons.into_iter().filter_map(|id| id.0).max())
    }

    /// A report's notices that have those of the text's words that the report's own row lacks.
    pub async fn search_notices(
        &mut self,
        report: Id,
        text: &str,
        page: Page,
    ) -> Result<Vec<ListedNotice>> {
        let mut words = SearchWords::new(text);
        if !words.is_empty() {
            let sql = format!("{LISTED_REPORTS} WHERE r.id = $1");
            let listed: Option<ListedReport> = self.optional(&sql, &[&report]).await?;
            let attempts = self.attempts(&[report]).await?;
            words = words.missing_from(listed.iter().flat_map(|one| report_texts(one, &attempts)));
        }
        self.notices_with_words(report, &words, page).await
    }

    async fn notices_with_words(
        &mut self,
        report: Id,
        words: &SearchWords,
        page: Page,
    ) -> Result<Vec<ListedNotice>> {
        let sql = format!(
            "SELECT {NOTICE_COLUMNS} FROM {NOTICES} WHERE n.report = $1 AND n.id > $2 ORDER BY n.id LIMIT $3"
        );
        if words.is_empty() {
            return self.all(&sql, &[&report, &page.above(), &page.limit]).await;
        }
        let (mut found, mut after) = (Vec::new(), page.above());
        while (found.len() as i64) < page.limit {
            let read: Vec<ListedNotice> =
                self.all(&sql, &[&report, &after, &ROWS_PER_READ]).await?;
            let last = read.get(ROWS_PER_READ as usize - 1).map(|notice| notice.id);
            found.extend(read.into_iter().filter(|one| {
                let texts = [&*one.event_type, &*one.subscription_name];
                notice_matches(words, one.kind, &one.key, texts)
            }));
            let Some(last) = last else { break };
            after = last;
        }
        found.truncate(page.limit as usize);
        Ok(found)
    }

    /// An incident's notices in order, without those of its reminders that came before the last `max`.
    pub async fn notices_of_incident(
        &mut self,
        incident: Id,
        max: i64,
    ) -> Result<Vec<ListedNotice>> {
        let sql = format!(
            "SELECT {NOTICE_COLUMNS} FROM {NOTICES} WHERE n.incident = $1 AND n.recipients IS NULL AND (n.kind <> 'reminder' OR n.at >= coalesce(
                 (SELECT at FROM notices WHERE incident = $1 AND kind = 'reminder' ORDER BY id DESC LIMIT 1 OFFSET $2), 0))
             ORDER BY n.id"
        );
        self.all(&sql, &[&incident, &(max - 1)]).await
    }

    /// A page of a report's notices with their events, without those that its owner may no longer read.
    pub async fn readable_notices(
        &mut self,
        report: Id,
        page: Page,
    ) -> Result<Vec<ReportedNotice>> {
        let sql = format!(
            "{REPORTED_NOTICES} WHERE n.report = $1 AND n.id > $2 AND n.hidden_from IS NULL ORDER BY n.id LIMIT $3"
        );
        self.all(&sql, &[&report, &page.above(), &page.limit]).await
    }

    pub async fn reports_by_id(&mut self, ids: &[Id]) -> Result<Vec<ReportRecord>> {
        let sql = "SELECT * FROM reports WHERE id IN (…)";
        self.all_in(sql, &[], ids).await
    }
}

//! The start page: open, held and closed incidents, under a chart.

use askama::Template;
use axum::extract::{Query, State};
use jiff::tz::TimeZone;
use serde::Deserialize;
use strum::VariantArray;

use super::acknowledge::EXPIRIES;
use super::chart::{Chart, RANGES, Range};
use super::labels::{Labelled, lasted};
use crate::delivery::matched_values;
use crate::engine::Phase;
use crate::model::wording::{counted, duration, grouped};
use crate::model::{Id, Severity, Time};
use crate::services::channels::{self, Channel};
use crate::services::dashboard::{self, GroupIncidents, IncidentGroup, OutdatedTypes};
use crate::services::incidents::IncidentRecord;
use crate::services::subscriptions::{self, SubscriptionRecord};
use crate::services::teams::{self, Team};
use crate::services::users::User;
use crate::services::{self, Page};
use crate::web::pages::{PageContext, PageResult, Viewer, render};
use crate::web::paging::{page_to_load, truncate_page};
use crate::web::{App, AppState};

const GROUPS_PER_PAGE: usize = 15;
const MAX_FAILING_CHANNELS: usize = 3;
const ROWS_PER_GROUP: usize = 8;
const ROWS_PER_PAGE: usize = 50;

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tab {
    #[default]
    Open,
    Held,
    Closed,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct HomeQuery {
    show: Tab,
    range: Option<String>,
    severity: Option<Severity>,
    /// Shows only this subscription's group, with more rows.
    subscription: Option<String>,
    /// The pagination cursor: an incident's ID.
    after: Option<String>,
    /// How many groups come before this page.
    skip: usize,
}

struct HomeGroup {
    counts: IncidentGroup,
    name: String,
    rows: Vec<HomeRow>,
    next: Option<Id>,
}

struct HomeRow {
    incident: IncidentRecord,
    /// The matched values in the thing's latest event.
    values: Vec<(String, String)>,
    /// The incident that holds it back, in words.
    cause: Option<(Id, String)>,
}

#[derive(Default)]
struct Totals {
    open: i64,
    acknowledged: i64,
    held: i64,
    /// Muted or held back.
    suppressed: i64,
    needing_attention: i64,
}

#[derive(Template)]
#[template(path = "activity/home.html")]
struct HomePage {
    context: PageContext,
    query: HomeQuery,
    totals: Totals,
    /// `None` before the first incident.
    chart: Option<Chart>,
    outdated_types: OutdatedTypes,
    failing_channels: Vec<Channel>,
    teams: Vec<Team>,
    has_subscriptions: bool,
    groups: Vec<HomeGroup>,
    has_more_groups: bool,
    closed: Vec<(IncidentRecord, SubscriptionRecord)>,
    next_closed: Option<Id>,
}

pub(super) async fn page(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<HomeQuery>,
) -> PageResult {
    let user = &viewer.user;
    let after = app.read_cursor(query.after.as_deref())?;
    let only = query
        .subscription
        .as_ref()
        .map(|id| app.read_id(id, "subscription"))
        .transpose()?;

    let mut groups = dashboard::groups(&app.services, user, None).await?;
    let mut totals = Totals::of(&groups);
    let zone = &viewer.context.time_zone;
    let chart = chart(&app, user, query.range.as_deref(), totals.open, zone).await?;

    if query.severity.is_some() {
        groups = dashboard::groups(&app.services, user, query.severity).await?;
        totals = Totals::of(&groups);
    }
    groups.retain(|group| {
        query.show
            == if group.phase == Phase::Held {
                Tab::Held
            } else {
                Tab::Open
            }
            && only.is_none_or(|id| id == group.subscription)
    });
    // New incidents rarely change this order, which matters because the page refreshes while in
    // use.
    groups.sort_by_key(|group| (group.needing_attention() == 0, group.subscription));
    groups.drain(..query.skip.min(groups.len()));
    let has_more_groups =
        truncate_page(&mut groups, GROUPS_PER_PAGE, |group| group.subscription).is_some();

    let mut closed = match query.show {
        Tab::Closed => {
            dashboard::closed(
                &app.services,
                user,
                query.severity,
                page_to_load(after, ROWS_PER_PAGE),
            )
            .await?
        }
        Tab::Open | Tab::Held => Vec::new(),
    };
    let next_closed = truncate_page(&mut closed, ROWS_PER_PAGE, |(incident, _)| incident.id);
    let rows_per_group = only.map_or(ROWS_PER_GROUP, |_| ROWS_PER_PAGE);
    let groups = dashboard::incidents_in(
        &app.services,
        user,
        groups,
        query.severity,
        page_to_load(after, rows_per_group),
    )
    .await?;
    let groups = groups
        .into_iter()
        .map(|group| HomeGroup::new(&app, group, rows_per_group));
    let mut failing_channels = channels::list(&app.services, user, Page::ALL).await?;
    failing_channels.retain(|one| one.failing_since.is_some() && one.problem.is_some());
    render(&HomePage {
        failing_channels,
        teams: teams::list(&app.services, user).await?,
        closed,
        groups: tokio::task::block_in_place(|| groups.collect()),
        outdated_types: dashboard::outdated_types(&app.services, user).await?,
        has_subscriptions: !subscriptions::list(&app.services, user, page_to_load(None, 0))
            .await?
            .is_empty(),
        context: viewer.context,
        query,
        totals,
        chart,
        has_more_groups,
        next_closed,
    })
}

async fn chart(
    app: &App,
    user: &User,
    range: Option<&str>,
    open_now: i64,
    zone: &TimeZone,
) -> services::Result<Option<Chart>> {
    let Some(first) = dashboard::first_incident_time(&app.services, user).await? else {
        return Ok(None);
    };
    let now = Time::now();
    let range = Range::choose(range, now - first);
    let buckets = dashboard::histogram(
        &app.services,
        user,
        range.start(now, zone),
        range.bucket,
        now,
    )
    .await?;
    Ok(Some(Chart::new(range, &buckets, open_now, zone)))
}

impl HomeGroup {
    /// Evaluates the subscription's expression on each event, so it may block.
    fn new(app: &App, mut page: GroupIncidents, max_rows: usize) -> Self {
        let settings = &page.subscription.settings;
        let next = truncate_page(&mut page.incidents, max_rows, |incident| incident.id);
        let row = |incident: IncidentRecord| {
            let values =
                |event| matched_values(&app.services.language, settings, event, &[], Time::now());
            let values = page
                .events
                .get(&incident.id)
                .map(values)
                .unwrap_or_default();
            let cause = incident
                .state
                .inhibition
                .and_then(|one| page.causes.get(&one.cause));
            let cause = cause.map(|one| {
                (
                    one.incident.id,
                    format!("{}: {}", one.subscription_name, one.incident.key),
                )
            });
            HomeRow {
                incident,
                values,
                cause,
            }
        };
        Self {
            counts: page.group,
            name: settings.name.clone(),
            rows: page.incidents.into_iter().map(row).collect(),
            next,
        }
    }
}

impl Totals {
    fn of(groups: &[IncidentGroup]) -> Self {
        let mut totals = Self::default();
        for group in groups {
            match group.phase {
                Phase::Held => totals.held += group.count,
                _ => {
                    totals.open += group.count;
                    totals.needing_attention += group.needing_attention();
                }
            }
            totals.acknowledged += group.acknowledged;
            totals.suppressed += group.muted + group.held_back;
        }
        totals
    }
}

impl HomePage {
    fn tab_link(&self, tab: Tab) -> String {
        self.link(tab, self.query.severity)
    }

    /// A list's URL, which keeps the chart's range if one was chosen.
    fn link(&self, tab: Tab, severity: Option<Severity>) -> String {
        let chosen = self.chart.as_ref().filter(|_| self.query.range.is_some());
        let range = chosen.map(|chart| format!("&range={}", chart.range.name));
        let severity = severity.map(|severity| format!("&severity={severity}"));
        format!(
            "/?show={}{}{}",
            tab.as_str(),
            range.unwrap_or_default(),
            severity.unwrap_or_default()
        )
    }

    /// The text and the URL of each choice of severity, and whether it is the chosen one.
    fn severity_links(&self) -> impl Iterator<Item = (&str, String, bool)> {
        let severities = Severity::VARIANTS.iter().rev().copied().map(Some);
        [None].into_iter().chain(severities).map(|severity| {
            let text = severity.map_or("All", |severity| severity.label().text);
            (
                text,
                self.link(self.query.show, severity),
                severity == self.query.severity,
            )
        })
    }
}

impl Tab {
    fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Held => "held",
            Self::Closed => "closed",
        }
    }
}

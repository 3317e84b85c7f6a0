//! The start page: open, held and closed incidents, under a chart.

use std::collections::BTreeSet;

use askama::Template;
use axum::extract::State;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::acknowledge::EXPIRIES;
use super::chart::{Chart, RANGES, Range};
use super::request::{Parameters, cut, page_of};
use super::wording::{Labelled, lasted};
use crate::delivery::matched_values;
use crate::engine::Phase;
use crate::model::wording::{counted, duration, grouped};
use crate::model::{Id, Time};
use crate::services;
use crate::services::dashboard::{self, GroupIncidents, IncidentGroup};
use crate::services::incidents::IncidentRecord;
use crate::services::subscriptions::{self, SubscriptionRecord};
use crate::services::users::User;
use crate::web::pages::{Rendered, Shell, Visitor, render};
use crate::web::{App, Shared};

const GROUPS_PER_PAGE: usize = 15;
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
pub(super) struct Asked {
    show: Tab,
    range: Option<String>,
    /// Only this one's group, whole.
    subscription: Option<String>,
    /// The incident after which a list goes on.
    after: Option<String>,
    /// How many groups come before this page.
    skip: usize,
}

struct Group {
    counts: IncidentGroup,
    name: String,
    rows: Vec<Row>,
    next: Option<Id>,
}

struct Row {
    incident: IncidentRecord,
    /// Of the thing as it is now.
    values: Vec<(String, String)>,
}

#[derive(Default)]
struct Totals {
    open: i64,
    acknowledged: i64,
    held: i64,
}

#[derive(Template)]
#[template(path = "activity/home.html")]
struct Home {
    shell: Shell,

    asked: Asked,
    totals: Totals,
    /// `None` before the first incident.
    chart: Option<Chart>,
    unseen_types: BTreeSet<String>,
    has_subscriptions: bool,
    groups: Vec<Group>,
    has_more_groups: bool,
    closed: Vec<(IncidentRecord, SubscriptionRecord)>,
    next_closed: Option<Id>,
}

pub(super) async fn page(
    State(app): Shared,
    visitor: Visitor,
    asked: Parameters<Asked>,
) -> Rendered {
    let (asked, user) = (asked?.0, &visitor.user);
    let after = app.read_cursor(asked.after.as_deref())?;
    let only = asked
        .subscription
        .as_ref()
        .map(|id| app.read_id(id, "subscription"))
        .transpose()?;

    let mut groups = dashboard::groups(&app.services, user).await?;
    let totals = Totals::of(&groups);
    let zone = &visitor.shell.time_zone;
    let chart = chart(&app, user, asked.range.as_deref(), totals.open, zone).await?;

    groups.retain(|group| {
        asked.show
            == if group.phase == Phase::Held {
                Tab::Held
            } else {
                Tab::Open
            }
            && only.is_none_or(|id| id == group.subscription)
    });
    // An order that new incidents seldom upset, as the page changes under the pointer.
    groups.sort_by_key(|group| (group.acknowledged == group.count, group.subscription));
    groups.drain(..asked.skip.min(groups.len()));
    let has_more_groups = cut(&mut groups, GROUPS_PER_PAGE, |group| group.subscription).is_some();

    let mut closed = match asked.show {
        Tab::Closed => {
            dashboard::closed(&app.services, user, page_of(after, ROWS_PER_PAGE)).await?
        }
        Tab::Open | Tab::Held => Vec::new(),
    };
    let next_closed = cut(&mut closed, ROWS_PER_PAGE, |(incident, _)| incident.id);
    let rows_a_group = only.map_or(ROWS_PER_GROUP, |_| ROWS_PER_PAGE);
    let groups =
        dashboard::incidents_in(&app.services, user, groups, page_of(after, rows_a_group)).await?;
    let groups = groups
        .into_iter()
        .map(|group| Group::new(&app, group, rows_a_group));
    render(&Home {
        closed,
        groups: tokio::task::block_in_place(|| groups.collect()),
        unseen_types: dashboard::blind_types(&app.services, user).await?,
        has_subscriptions: !subscriptions::list(&app.services, user, page_of(None, 0))
            .await?
            .is_empty(),
        shell: visitor.shell,

        asked,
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

impl Group {
    /// Evaluates the subscription's expression on each event, so it may block.
    fn new(app: &App, mut page: GroupIncidents, max_rows: usize) -> Self {
        let settings = &page.subscription.settings;
        let next = cut(&mut page.incidents, max_rows, |incident| incident.id);
        let row = |incident: IncidentRecord| {
            let values =
                |event| matched_values(&app.services.language, settings, event, Time::now());
            let values = page
                .events
                .get(&incident.id)
                .map(values)
                .unwrap_or_default();
            Row { incident, values }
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
                _ => totals.open += group.count,
            }
            totals.acknowledged += group.acknowledged;
        }
        totals
    }
}

impl Home {
    /// A tab's address, which keeps the chart's range if one was chosen.
    fn tab_link(&self, tab: Tab) -> String {
        let chosen = self.chart.as_ref().filter(|_| self.asked.range.is_some());
        match chosen {
            Some(chart) => format!("/?show={}&range={}", tab.word(), chart.range.name),
            None => format!("/?show={}", tab.word()),
        }
    }
}

impl Tab {
    fn word(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Held => "held",
            Self::Closed => "closed",
        }
    }
}

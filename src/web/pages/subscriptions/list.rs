//! The list of a user's subscriptions, newest first, and its actions.

use std::collections::HashMap;
use std::time::Instant;

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use crate::engine::{Frequency, GONE_TYPE};
use crate::explain::builder::form::from_xpath;
use crate::explain::builder::{Analyzer, Fields};
use crate::model::search::SearchWords;
use crate::model::wording::grouped;
use crate::model::{Id, Severity};
use crate::services::Page;
use crate::services::channels::{self, Channel, ChannelState};
use crate::services::rules_file;
use crate::services::subscriptions::{self, Subscription, SubscriptionRecord};
use crate::services::things::{Explorer, TIME_BUDGET};
use crate::services::users::User;
use crate::web::pages::activity::Labelled;
use crate::web::pages::response::url_encode;
use crate::web::pages::{PageContext, PageId, PageResult, Viewer, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const ROWS_PER_PAGE: usize = 50;
/// A search reads this many subscriptions at a time.
const SEARCH_BATCH: usize = 500;
const NO_CHANNEL: &str = "No active channel: it tells nobody";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SubscriptionsQuery {
    q: String,
    /// The pagination cursor: a subscription's ID.
    after: Option<String>,
    /// The number of rows already shown. `covered` is the number of subscriptions searched so far.
    shown: usize,
    covered: i64,
}

impl SubscriptionsQuery {
    /// The list's first page, with this search.
    pub fn list_path(&self) -> String {
        match self.q.as_str() {
            "" => "/subscriptions".to_owned(),
            search => format!("/subscriptions?q={}", url_encode(search)),
        }
    }
}

/// A badge's text and its CSS class.
type Badge = (String, &'static str);

struct SubscriptionRow {
    id: String,
    record: SubscriptionRecord,
    /// The conditions in plain words; `None` if the builder can't represent them.
    words: Option<String>,
    badges: Vec<Badge>,
    channels: Vec<String>,
    warnings: Vec<String>,
    managing_file: Option<String>,
}

#[derive(Template)]
#[template(path = "subscriptions/rows.html")]
struct SubscriptionRows {
    rows: Vec<SubscriptionRow>,
    /// The query for the rows that follow.
    next: SubscriptionsQuery,
}

impl SubscriptionRows {
    async fn find(app: &App, user: &User, mut query: SubscriptionsQuery) -> Result<Self, Problem> {
        let deadline = Instant::now() + TIME_BUDGET;
        let limit = ROWS_PER_PAGE - query.shown % ROWS_PER_PAGE;
        let before = app.read_cursor(query.after.as_deref())?.unwrap_or(Id::LAST);
        let (describer, search) = (
            RowDescriber::new(app, user).await?,
            SearchWords::new(&query.q),
        );
        // One more than a page shows whether another page follows.
        let batch_size = if search.is_empty() {
            limit + 1
        } else {
            SEARCH_BATCH
        };
        let (mut records, mut next) = (Vec::new(), Some(before));
        'search: while let Some(before) = next {
            let batch = subscriptions::newest(&app.services, user, before, batch_size).await?;
            let is_last = batch.len() < batch_size;
            for record in batch {
                let is_found = describer.shows(&record.settings, &search).await?;
                if is_found && records.len() == limit {
                    break 'search;
                }
                (next, query.covered) = (Some(record.id), query.covered.saturating_add(1));
                records.extend(is_found.then_some(record));
            }
            next = next.filter(|_| !is_last);
            if Instant::now() > deadline {
                break;
            }
        }
        query.after = next.map(|id| app.show_id(id));
        query.shown = query.shown.saturating_add(records.len());
        Ok(Self {
            rows: describer.rows(records, deadline).await?,
            next: query,
        })
    }

    /// Whether a whole page of rows was found. Until then, htmx continues the search.
    fn is_full(&self) -> bool {
        !self.rows.is_empty() && self.next.shown.is_multiple_of(ROWS_PER_PAGE)
    }
}

/// Puts subscriptions into the words of the list, which are also what a search finds.
struct RowDescriber<'a> {
    app: &'a App,
    explorer: Explorer<'a>,
    /// The active ones.
    channels: HashMap<Id, Channel>,
}

impl<'a> RowDescriber<'a> {
    async fn new(app: &'a App, user: &User) -> Result<Self, Problem> {
        let mut channels = channels::list(&app.services, user, Page::ALL).await?;
        channels.retain(|channel| channel.state == ChannelState::Active);
        Ok(Self {
            app,
            explorer: Explorer::new(&app.services, user).await?,
            channels: channels.into_iter().map(|one| (one.id, one)).collect(),
        })
    }

    fn channel_names(&self, settings: &Subscription) -> Vec<String> {
        let active = (settings.channels.iter()).filter_map(|id| self.channels.get(id));
        active.map(|channel| channel.name.clone()).collect()
    }

    fn words(&self, settings: &Subscription, fields: &Fields) -> Option<String> {
        let xpath = settings.compile(&self.app.services.language).ok()?;
        Some(from_xpath(xpath.expr(), fields)?.words())
    }

    /// Whether the subscription's row, or its XPath, has all the words of the search.
    async fn shows(&self, settings: &Subscription, search: &SearchWords) -> Result<bool, Problem> {
        let (badges, channels) = (badges(settings), self.channel_names(settings));
        let texts = badges.iter().map(|(text, _)| text).chain(&channels);
        let missing = search.missing_from(texts.chain([&settings.name, &settings.xpath]));
        if missing.is_empty() {
            return Ok(true);
        }
        let fields = self.explorer.fields(settings.event_type.as_deref()).await?;
        let no_channel = channels.is_empty().then(|| NO_CHANNEL.to_owned());
        Ok(missing.matches(self.words(settings, &fields).into_iter().chain(no_channel)))
    }

    /// After `deadline`, it uses only the fields that are cached.
    async fn rows(
        &self,
        records: Vec<SubscriptionRecord>,
        deadline: Instant,
    ) -> Result<Vec<SubscriptionRow>, Problem> {
        let (services, explorer) = (&self.app.services, &self.explorer);
        let ids = Vec::from_iter(records.iter().map(|record| record.id));
        let mut managing_files = rules_file::managing_files(services, &ids).await?;
        let mut rows = Vec::new();
        for record in records {
            let settings = &record.settings;
            let event_type = settings.event_type.as_deref();
            let fields = match rows.is_empty() || Instant::now() < deadline {
                true => explorer.fields(event_type).await?,
                false => explorer.cached_fields(event_type).unwrap_or_default(),
            };
            let warnings = match event_type.filter(|name| explorer.named(name).is_err()) {
                Some(GONE_TYPE) => Vec::new(),
                Some(name) => vec![format!("No source has the type {name}.")],
                None => (settings.compile(&services.language))
                    .map(|xpath| Analyzer::new(xpath).doubts(&fields))
                    .unwrap_or_default(),
            };
            rows.push(SubscriptionRow {
                managing_file: managing_files.remove(&record.id),
                id: self.app.show_id(record.id),
                words: self.words(settings, &fields),
                badges: badges(settings),
                channels: self.channel_names(settings),
                warnings,
                record,
            });
        }
        Ok(rows)
    }
}

fn badges(settings: &Subscription) -> Vec<Badge> {
    let badge =
        |applies: bool, text: &str, class: &'static str| applies.then(|| (text.to_owned(), class));
    let severity = settings.severity.label();
    let is_unusual = settings.severity != Severity::default();
    let group = settings.group.as_ref();
    let is_digest = matches!(settings.frequency, Some(Frequency::Daily(_)));
    let all = [
        badge(
            true,
            settings.event_type.as_deref().unwrap_or("Any type"),
            "",
        ),
        badge(is_unusual, severity.text, severity.style.class()),
        badge(!settings.levels.is_empty(), "Levels", ""),
        group.map(|group| (format!("At least {} of a group", group.at_least), "")),
        badge(!settings.inhibited_by.is_empty(), "Unless explained", ""),
        badge(is_digest, "Daily digest", ""),
        badge(settings.deliver.is_some(), "Hours of delivery", ""),
        badge(settings.escalate.is_some(), "Escalates", ""),
        badge(settings.paused, "Paused", "warn"),
        badge(settings.team.is_some(), "Team", "info"),
    ];
    all.into_iter().flatten().collect()
}

#[derive(Template)]
#[template(path = "subscriptions/list.html")]
struct SubscriptionsPage {
    context: PageContext,
    rows: SubscriptionRows,
}

pub(super) async fn page(
    State(app): AppState,
    Viewer { user, context }: Viewer,
    Query(query): Query<SubscriptionsQuery>,
) -> PageResult {
    let rows = SubscriptionRows::find(&app, &user, query).await?;
    render(&SubscriptionsPage { context, rows })
}

pub(super) async fn more_rows(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<SubscriptionsQuery>,
) -> PageResult {
    render(&SubscriptionRows::find(&app, &viewer.user, query).await?)
}

pub(super) async fn pause(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Query(query): Query<SubscriptionsQuery>,
) -> PageResult {
    set_paused(&app, &viewer.user, id, true, query.q).await
}

pub(super) async fn resume(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Query(query): Query<SubscriptionsQuery>,
) -> PageResult {
    set_paused(&app, &viewer.user, id, false, query.q).await
}

/// Responds with only the row, so that the list keeps its scroll position.
async fn set_paused(app: &App, user: &User, id: Id, paused: bool, q: String) -> PageResult {
    let edit = |subscription: &mut Subscription| {
        subscription.paused = paused;
        Ok(())
    };
    let record = subscriptions::edit(&app.services, user, id, edit).await?;
    let describer = RowDescriber::new(app, user).await?;
    render(&SubscriptionRows {
        rows: describer.rows(vec![record], Instant::now()).await?,
        next: SubscriptionsQuery {
            q,
            ..SubscriptionsQuery::default()
        },
    })
}

pub(super) async fn delete(
    State(app): AppState,
    viewer: Viewer,
    PageId(id): PageId,
    Query(query): Query<SubscriptionsQuery>,
) -> PageResult {
    let record = subscriptions::get(&app.services, &viewer.user, id).await?;
    subscriptions::delete(&app.services, &viewer.user, record.id).await?;
    redirect(
        &query.list_path(),
        &format!("Deleted: {}", record.settings.name),
    )
}

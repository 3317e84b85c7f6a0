//! Browsing and searching things.

use askama::Template;
use axum::extract::{Query, State};
use axum::routing::get;
use serde::Deserialize;

use super::history::{HistorySection, ValueHistory};
use super::response::url_encode;
use super::{PageContext, PageResult, Routes, Viewer, render};
use crate::explain::builder::{Outline, outline};
use crate::model::Time;
use crate::model::wording::grouped;
use crate::services::things::{self, EventType, Explorer, FoundThings, ReplicaSummary};
use crate::web::AppState;
use crate::web::problem::Problem;
use crate::xml;

const ROWS_PER_PAGE: usize = 50;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/things", get(list))
        .route("/things/rows", get(more_rows))
        .route("/things/show", get(show))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ThingsPageQuery {
    /// Empty for any.
    #[serde(rename = "type")]
    event_type: String,
    q: String,
    after: Option<String>,
    /// The number of rows already shown.
    shown: usize,
}

#[derive(Template)]
#[template(path = "things/rows.html")]
struct ThingRows {
    query: ThingsPageQuery,
    found: FoundThings,
    things: u64,
    /// The number of rows shown, including these.
    shown: usize,
}

impl ThingRows {
    async fn find(explorer: &Explorer<'_>, query: ThingsPageQuery) -> Result<Self, Problem> {
        let event_type = Some(query.event_type.as_str()).filter(|name| !name.is_empty());
        let limit = ROWS_PER_PAGE - query.shown % ROWS_PER_PAGE;
        let found = things::search(
            explorer,
            event_type,
            &query.q,
            query.after.as_deref(),
            limit,
        )
        .await?;
        let shown = query.shown.saturating_add(found.items.len());
        Ok(Self {
            things: explorer.things(event_type),
            shown,
            found,
            query,
        })
    }

    /// Whether a whole page of rows was found. Until then, htmx continues the search.
    fn is_full(&self) -> bool {
        !self.found.items.is_empty() && self.shown.is_multiple_of(ROWS_PER_PAGE)
    }
}

#[derive(Template)]
#[template(path = "things/list.html")]
struct ThingsPage {
    context: PageContext,
    types: Vec<EventType>,
    rows: ThingRows,
}

async fn list(
    State(app): AppState,
    Viewer { user, context }: Viewer,
    Query(query): Query<ThingsPageQuery>,
) -> PageResult {
    let explorer = Explorer::new(&app.services, &user).await?;
    let rows = ThingRows::find(&explorer, query).await?;
    render(&ThingsPage {
        context,
        types: explorer.types,
        rows,
    })
}

async fn more_rows(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<ThingsPageQuery>,
) -> PageResult {
    render(&ThingRows::find(&Explorer::new(&app.services, &viewer.user).await?, query).await?)
}

/// Identifies a thing. It is in the query, because browsers normalize a key such as `..` in a path.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ThingName {
    #[serde(rename = "type")]
    event_type: String,
    key: String,
}

#[derive(Template)]
#[template(path = "things/show.html")]
struct ThingPage {
    context: PageContext,
    name: ThingName,
    replicas: Vec<ReplicaSummary>,
    outline: Outline,
    /// `None` if its sources keep none.
    history: Option<HistorySection>,
    xml: String,
}

async fn show(
    State(app): AppState,
    Viewer { user, context }: Viewer,
    Query(name): Query<ThingName>,
) -> PageResult {
    let explorer = Explorer::new(&app.services, &user).await?;
    let (xml, replicas) = things::details(&explorer, &name.event_type, &name.key).await?;
    let language = &app.services.language;
    let event = xml::read::parse(&xml, &language.limits).map_err(Problem::invalid)?;
    let mut outline = outline(&event, None, language.environment(Time::now()));
    let event_type = url_encode(&name.event_type);
    outline.link = Some(format!("/subscriptions/new?type={event_type}&"));
    let history =
        ValueHistory::load(&app, &user, (&name.event_type, &name.key), Time::now()).await?;
    render(&ThingPage {
        history: history.map(|history| history.section(&context)),
        context,
        name,
        replicas,
        outline,
        xml,
    })
}

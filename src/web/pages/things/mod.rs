//! Browsing and searching things.

use askama::Template;
use axum::extract::{Query, State};
use axum::routing::get;
use serde::Deserialize;

use super::{Rendered, Routes, Shell, Visitor, render};
use crate::explain::builder::{Outline, outline};
use crate::model::Time;
use crate::model::wording::grouped;
use crate::services::things::{self, EventType, Explorer, FoundThings, Sighted};
use crate::web::Shared;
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
struct Asked {
    /// Empty for any.
    #[serde(rename = "type")]
    event_type: String,
    q: String,
    after: Option<String>,
    /// How many rows the page has already.
    shown: usize,
}

#[derive(Template)]
#[template(path = "things/rows.html")]
struct Rows {
    asked: Asked,
    found: FoundThings,
    things: u64,
    /// With these.
    shown: usize,
}

impl Rows {
    async fn find(explorer: &Explorer<'_>, asked: Asked) -> Result<Self, Problem> {
        let event_type = Some(asked.event_type.as_str()).filter(|name| !name.is_empty());
        let limit = ROWS_PER_PAGE - asked.shown % ROWS_PER_PAGE;
        let found = things::search(
            explorer,
            event_type,
            &asked.q,
            asked.after.as_deref(),
            limit,
        )
        .await?;
        let shown = asked.shown.saturating_add(found.items.len());
        Ok(Self {
            things: explorer.things(event_type),
            shown,
            found,
            asked,
        })
    }

    /// Otherwise the search goes on by itself.
    fn is_full(&self) -> bool {
        !self.found.items.is_empty() && self.shown.is_multiple_of(ROWS_PER_PAGE)
    }
}

#[derive(Template)]
#[template(path = "things/list.html")]
struct ListPage {
    shell: Shell,
    types: Vec<EventType>,
    rows: Rows,
}

async fn list(
    State(app): Shared,
    Visitor { user, shell }: Visitor,
    Query(asked): Query<Asked>,
) -> Rendered {
    let explorer = Explorer::new(&app.services, &user).await?;
    let rows = Rows::find(&explorer, asked).await?;
    render(&ListPage {
        shell,
        types: explorer.types,
        rows,
    })
}

async fn more_rows(State(app): Shared, visitor: Visitor, Query(asked): Query<Asked>) -> Rendered {
    render(&Rows::find(&Explorer::new(&app.services, &visitor.user).await?, asked).await?)
}

/// Not in the path, where a browser would take a key such as `..` for a step.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    #[serde(rename = "type")]
    event_type: String,
    key: String,
}

#[derive(Template)]
#[template(path = "things/show.html")]
struct ThingPage {
    shell: Shell,
    name: Name,
    sightings: Vec<Sighted>,
    outline: Outline,
    xml: String,
}

async fn show(
    State(app): Shared,
    Visitor { user, shell }: Visitor,
    Query(name): Query<Name>,
) -> Rendered {
    let explorer = Explorer::new(&app.services, &user).await?;
    let (xml, sightings) = things::details(&explorer, &name.event_type, &name.key).await?;
    let language = &app.services.language;
    let event = xml::read::parse(&xml, &language.limits).map_err(Problem::invalid)?;
    let mut outline = outline(&event, None, language.environment(Time::now()));
    let event_type: String =
        url::form_urlencoded::byte_serialize(name.event_type.as_bytes()).collect();
    outline.link = Some(format!("/subscriptions/new?type={event_type}&"));
    render(&ThingPage {
        shell,
        name,
        sightings,
        outline,
        xml,
    })
}

//! The list of a user's subscriptions, newest first, and what its buttons do.

use std::time::Instant;

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use crate::explain::builder::Analyzer;
use crate::explain::builder::form::from_xpath;
use crate::model::Id;
use crate::model::wording::grouped;
use crate::services::Page;
use crate::services::channels::{self, ChannelState};
use crate::services::subscriptions::{self, FoundSubscriptions, Subscription, SubscriptionRecord};
use crate::services::things::{Explorer, TIME_BUDGET};
use crate::services::users::User;
use crate::web::pages::{PageId, Rendered, Shell, Visitor, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

const ROWS_PER_PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    q: String,
    /// The ID from which the list goes on.
    after: Option<String>,
    /// How many rows the page has already, and how many subscriptions the search has looked at.
    shown: usize,
    covered: i64,
}

struct Row {
    id: String,
    record: SubscriptionRecord,
    /// Unless only XPath can say it.
    words: Option<String>,
    channels: Vec<String>,
    doubts: Vec<String>,
}

#[derive(Template)]
#[template(path = "subscriptions/rows.html")]
struct Rows {
    rows: Vec<Row>,
    /// As it stands after these rows.
    next: Asked,
}

impl Rows {
    async fn find(app: &App, user: &User, mut asked: Asked) -> Result<Self, Problem> {
        let deadline = Instant::now() + TIME_BUDGET;
        let limit = ROWS_PER_PAGE - asked.shown % ROWS_PER_PAGE;
        let before = app.read_cursor(asked.after.as_deref())?.unwrap_or(Id::LAST);
        let FoundSubscriptions {
            records,
            next,
            searched,
        } = subscriptions::search(&app.services, user, asked.q.trim(), before, limit, deadline)
            .await?;
        asked.covered = asked.covered.saturating_add(searched);
        asked.after = next.map(|id| app.show_id(id));
        asked.shown = asked.shown.saturating_add(records.len());
        Ok(Self {
            rows: describe(app, user, records, deadline).await?,
            next: asked,
        })
    }

    /// Otherwise the search goes on by itself.
    fn is_full(&self) -> bool {
        !self.rows.is_empty() && self.next.shown.is_multiple_of(ROWS_PER_PAGE)
    }
}

/// Fields are learned for one more type only while there is time.
async fn describe(
    app: &App,
    user: &User,
    records: Vec<SubscriptionRecord>,
    deadline: Instant,
) -> Result<Vec<Row>, Problem> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let mut channels = channels::list(&app.services, user, Page::ALL).await?;
    channels.retain(|channel| channel.state == ChannelState::Active);
    let explorer = Explorer::new(&app.services, user).await?;
    let mut rows = Vec::new();
    for record in records {
        let settings = &record.settings;
        let event_type = settings.event_type.as_deref();
        let fields = match rows.is_empty() || Instant::now() < deadline {
            true => explorer.fields(event_type).await?,
            false => explorer.cached_fields(event_type).unwrap_or_default(),
        };
        let xpath = settings.compile(&app.services.language).ok();
        let form = xpath
            .as_ref()
            .and_then(|xpath| from_xpath(xpath.expr(), &fields));
        let doubts = match event_type.filter(|name| explorer.named(name).is_err()) {
            Some(name) => vec![format!("No source has the type {name}.")],
            None => xpath
                .map(|xpath| Analyzer::new(xpath).doubts(&fields))
                .unwrap_or_default(),
        };
        let own = channels
            .iter()
            .filter(|channel| settings.channels.contains(&channel.id));
        rows.push(Row {
            id: app.show_id(record.id),
            words: form.map(|form| form.words()),
            channels: own.map(|channel| channel.name.clone()).collect(),
            doubts,
            record,
        });
    }
    Ok(rows)
}

#[derive(Template)]
#[template(path = "subscriptions/list.html")]
struct ListPage {
    shell: Shell,
    rows: Rows,
}

pub(super) async fn page(
    State(app): Shared,
    Visitor { user, shell }: Visitor,
    Query(asked): Query<Asked>,
) -> Rendered {
    let rows = Rows::find(&app, &user, asked).await?;
    render(&ListPage { shell, rows })
}

pub(super) async fn more_rows(
    State(app): Shared,
    visitor: Visitor,
    Query(asked): Query<Asked>,
) -> Rendered {
    render(&Rows::find(&app, &visitor.user, asked).await?)
}

pub(super) async fn pause(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    set_paused(&app, &visitor.user, id, true).await
}

pub(super) async fn resume(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    set_paused(&app, &visitor.user, id, false).await
}

/// Answers with the row, so that the list stays where it is.
async fn set_paused(app: &App, user: &User, id: Id, paused: bool) -> Rendered {
    let edit = |subscription: &mut Subscription| {
        subscription.paused = paused;
        Ok(())
    };
    let record = subscriptions::edit(&app.services, user, id, edit).await?;
    let rows = describe(app, user, vec![record], Instant::now()).await?;
    render(&Rows {
        rows,
        next: Asked::default(),
    })
}

pub(super) async fn delete(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    let record = subscriptions::get(&app.services, &visitor.user, id).await?;
    subscriptions::delete(&app.services, &visitor.user, record.id).await?;
    redirect(
        "/subscriptions",
        &format!("Deleted: {}", record.settings.name),
    )
}

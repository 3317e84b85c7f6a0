//! The audit record: its own page, and the part of a subscription's page that lists its changes.

use std::collections::HashMap;

use askama::Template;
use axum::extract::{Query, State};
use axum::routing::get;
use serde::Deserialize;
use serde_json::Value;

use super::change_text::{ChangeRow, ChangeWriter, action_text};
use super::{PageContext, PageError, PageId, PageResult, Routes, Viewer, render};
use crate::model::{Id, IdPrefix};
use crate::services::audit::{self, AuditEntry};
use crate::services::{Page, channels, subscriptions, teams};
use crate::web::paging::{page_to_load, truncate_page};
use crate::web::{App, AppState};

const ENTRIES_PER_PAGE: usize = 50;
const ENTRIES_OF_SUBSCRIPTION: usize = 10;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/changes", get(page))
        .route("/subscriptions/{id}/changes", get(of_subscription))
}

#[derive(Deserialize)]
struct ChangesQuery {
    subject: Option<String>,
    after: Option<String>,
}

#[derive(Template)]
#[template(path = "changes/table.html")]
struct ChangesTable {
    context: PageContext,
    entries: Vec<AuditEntry>,
    /// The ID of the only subject that is listed, or empty.
    subject: String,
    next: Option<Id>,
    /// The names of the viewer's channels, teams and subscriptions, by ID.
    names: HashMap<String, String>,
}

#[derive(Template)]
#[template(path = "changes/page.html")]
struct ChangesPage {
    context: PageContext,
    table: ChangesTable,
}

impl ChangesTable {
    async fn load(
        app: &App,
        Viewer { user, context }: Viewer,
        subject: Option<Id>,
        after: Option<Id>,
        rows: usize,
    ) -> Result<Self, PageError> {
        let services = &app.services;
        let mut entries = audit::list(services, &user, subject, page_to_load(after, rows)).await?;
        let channels = channels::list(services, &user, Page::ALL)
            .await?
            .into_iter();
        let teams = teams::list(services, &user).await?.into_iter();
        let mentioned = mentioned_subscriptions(&entries, services.id_prefix());
        // The entries still name what has since been deleted.
        let recorded =
            (entries.iter().rev()).filter_map(|one| Some((one.subject?, one.subject_name.clone())));
        let names = (Vec::from_iter(recorded).into_iter())
            .chain(channels.map(|one| (one.id, one.name)))
            .chain(teams.map(|one| (one.id, one.name)))
            .chain(subscriptions::names(services, &user, mentioned).await?);
        Ok(Self {
            next: truncate_page(&mut entries, rows, |entry| entry.id),
            subject: subject.map(|id| app.show_id(id)).unwrap_or_default(),
            names: names.map(|(id, name)| (app.show_id(id), name)).collect(),
            context,
            entries,
        })
    }

    fn rows(&self, entry: &AuditEntry) -> Vec<ChangeRow> {
        let writer = ChangeWriter {
            entry,
            context: &self.context,
            names: &self.names,
        };
        writer.rows()
    }
}

/// The subscriptions that the changed settings refer to: causes, and those that a mute is limited to.
fn mentioned_subscriptions(entries: &[AuditEntry], prefix: &IdPrefix) -> Vec<Id> {
    let changes = entries.iter().flat_map(|entry| &entry.changes);
    changes
        .filter(|(key, _)| matches!(key.as_str(), "inhibited_by" | "subscriptions"))
        .flat_map(|(_, change)| [&change.from, &change.to])
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(|item| prefix.read(item.get("subscription").unwrap_or(item).as_str()?))
        .collect()
}

async fn page(
    State(app): AppState,
    viewer: Viewer,
    Query(query): Query<ChangesQuery>,
) -> PageResult {
    let subject = query.subject.filter(|id| !id.is_empty());
    let subject = subject.map(|id| app.services.id_prefix().read_or_unused(&id));
    let after = app.read_cursor(query.after.as_deref())?;
    let context = viewer.context.clone();
    let table = ChangesTable::load(&app, viewer, subject, after, ENTRIES_PER_PAGE).await?;
    render(&ChangesPage { context, table })
}

async fn of_subscription(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    subscriptions::get(&app.services, &viewer.user, id).await?;
    render(&ChangesTable::load(&app, viewer, Some(id), None, ENTRIES_OF_SUBSCRIPTION).await?)
}

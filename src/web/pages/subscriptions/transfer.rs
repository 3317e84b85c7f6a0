//! Export and import, in the JSON that the API takes or as a rules file.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::wording::{counted, grouped};
use crate::model::{Id, decode_text};
use crate::services::rules_file::{self, Action};
use crate::services::subscription_json::SubscriptionJson;
use crate::services::users::User;
use crate::services::{self, Page, subscriptions};
use crate::web::body::Body;
use crate::web::pages::{PageContext, PageResult, Viewer, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const EXPORT_BATCH_SIZE: i64 = 1000;

#[derive(Template)]
#[template(path = "subscriptions/import.html")]
struct ImportPage {
    context: PageContext,
}

pub(super) async fn page(viewer: Viewer) -> PageResult {
    render(&ImportPage {
        context: viewer.context,
    })
}

/// Streams a JSON array with one subscription per line.
pub(super) async fn export(State(app): AppState, viewer: Viewer) -> Response {
    let chunks = futures_util::stream::try_unfold(Some(None), move |after| {
        next_chunk(app.clone(), viewer.user.clone(), after)
    });
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (
            header::CONTENT_DISPOSITION,
            "attachment; filename=\"subscriptions.json\"",
        ),
    ];
    (headers, axum::body::Body::from_stream(chunks)).into_response()
}

/// The export's progress: `None` once the array is closed, else the last ID written, if any.
type ExportProgress = Option<Option<Id>>;

async fn next_chunk(
    app: Arc<App>,
    user: User,
    progress: ExportProgress,
) -> services::Result<Option<(String, ExportProgress)>> {
    let Some(mut after) = progress else {
        return Ok(None);
    };
    let records = subscriptions::list(
        &app.services,
        &user,
        Page {
            after,
            limit: EXPORT_BATCH_SIZE,
        },
    )
    .await?;
    if records.is_empty() {
        let end = if after.is_some() { "\n]\n" } else { "[]\n" };
        return Ok(Some((end.to_owned(), None)));
    }
    let mut chunk = String::new();
    for record in records {
        chunk += if after.replace(record.id).is_some() {
            ",\n"
        } else {
            "[\n"
        };
        chunk += &serde_json::to_string(&SubscriptionJson::of(
            record.settings,
            app.services.id_prefix(),
        ))
        .unwrap_or_default();
    }
    Ok(Some((chunk, Some(after))))
}

/// Imports the file in the body. An error is sent as JSON, which the page's script displays.
pub(super) async fn import(
    State(app): AppState,
    viewer: Viewer,
    body: Result<Body, Problem>,
) -> PageResult {
    match async { save_all(&app, &viewer.user, body?).await }.await {
        Ok(report) => redirect("/subscriptions", &report),
        Err(problem) => Ok(problem.into_response()),
    }
}

/// Accepts an export, a single subscription, or a page of the API's list.
fn read_file(body: &Body) -> Result<Vec<SubscriptionJson>, Problem> {
    #[derive(Deserialize)]
    struct Listed<T> {
        items: T,
    }
    let all: Vec<SubscriptionJson> = match body.opening_bracket() {
        Some(b'[') => body.json_list()?,
        Some(_) if body.json::<Listed<IgnoredAny>>().is_ok() => body.json::<Listed<_>>()?.items,
        Some(_) => vec![body.json()?],
        None => return Err(Problem::invalid("the file holds no JSON array or object")),
    };
    match all.is_empty() {
        true => Err(Problem::invalid("the file holds no subscriptions")),
        false => Ok(all),
    }
}

/// A rules file begins with a comment or with a table's header, and JSON with neither.
fn is_toml(bytes: &[u8]) -> bool {
    let text = decode_text(bytes, None).text;
    ["#", "[["]
        .iter()
        .any(|start| text.trim_start().starts_with(start))
}

async fn save_all(app: &App, user: &User, body: Body) -> Result<String, Problem> {
    let applied = match is_toml(&body.bytes) {
        true => rules_file::import_toml(&app.services, user, &body.bytes).await?,
        false => rules_file::import_json(&app.services, user, read_file(&body)?).await?,
    };
    let mut sentences = Vec::new();
    for (action, verb) in [(Action::Create, "Imported"), (Action::Change, "Updated")] {
        let counts = applied.count(action).into_iter();
        sentences.extend(counts.map(|(noun, count)| format!("{verb} {}.", counted(count, &noun))));
    }
    if applied.unchanged > 0 {
        sentences.push(format!(
            "You already had {} as in the file.",
            grouped(applied.unchanged)
        ));
    }
    sentences.extend(applied.remarks);
    Ok(sentences.join(" "))
}

pub(super) async fn export_rules(State(app): AppState, viewer: Viewer) -> PageResult {
    let headers = [
        (header::CONTENT_TYPE, "application/toml"),
        (
            header::CONTENT_DISPOSITION,
            "attachment; filename=\"rules.toml\"",
        ),
    ];
    Ok((
        headers,
        rules_file::export(&app.services, &viewer.user).await?,
    )
        .into_response())
}

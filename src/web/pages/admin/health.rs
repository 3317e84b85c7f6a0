//! The list of sources with their health, each source's page, and its actions.

use std::time::Duration;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect};
use serde_json::{Value, json};

use super::form::fastest_period;
use super::paths::source_path;
use crate::model::wording::{counted, grouped, period};
use crate::model::{Span, Time};
use crate::services::sources::{self, FilterStats, SourceOverview, SourceStatus};
use crate::services::tokens::{self, Purpose, Token};
use crate::services::users::User;
use crate::sources::{FollowStatus, SourceKind};
use crate::web::pages::error_text::{configured_source_sentence, source_sentence};
use crate::web::pages::setting_labels::source_label;
use crate::web::pages::{Admin, PageContext, PageResult, is_from_htmx, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

/// How long "Poll now" waits for the result. After that, the page's periodic refresh shows it.
const POLL_WAIT: Duration = Duration::from_secs(3);

fn badge_class(source: &SourceOverview) -> &'static str {
    match source.status {
        SourceStatus::Ok => "ok",
        SourceStatus::Waiting => "info",
        SourceStatus::Silent => "warn",
        SourceStatus::Failing | SourceStatus::Stopped => "bad",
    }
}

fn status_label(source: &SourceOverview) -> &'static str {
    match source.status {
        SourceStatus::Ok => "Working",
        SourceStatus::Waiting => "Waiting",
        SourceStatus::Silent => "Silent",
        SourceStatus::Failing => "Failing",
        SourceStatus::Stopped => "Stopped",
    }
}

/// An error or a warning of the source, as a sentence.
fn problem(source: &SourceOverview, detail: &str) -> String {
    match source.editable {
        true => source_sentence(detail),
        false => configured_source_sentence(detail),
    }
}

/// What pages call one view of the source.
fn view_noun(source: &SourceOverview) -> &'static str {
    match source.every {
        Some(_) => "poll",
        None if takes_pushes(source) => "push",
        None => "message",
    }
}

/// The shortest time between polls that expectations may ask for, if the source allows any.
fn fastest(source: &SourceOverview) -> Option<Span> {
    fastest_period(&json!(source.settings)["sampling_rate"])
}

/// A number of polls a minute that is a few times the usual one.
fn example_rate(every: &Span) -> i64 {
    (300_000 / every.0.max(1)).max(1)
}

/// A stopped source links to its editor, since a configured source may have taken its name.
fn page(source: &SourceOverview) -> String {
    match source.status {
        SourceStatus::Stopped => format!("{}/edit", source_path(&source.name)),
        _ => source_path(&source.name),
    }
}

fn kind_label(source: &SourceOverview) -> &'static str {
    (source.settings.as_ref()).map_or("", |settings| settings.kind.label())
}

fn follow_status(source: &SourceOverview) -> Option<FollowStatus> {
    source.follow.as_ref().map(|follow| follow.status)
}

/// The remarks of the last view, which come after those about `follow`.
fn view_remarks(source: &SourceOverview) -> &[String] {
    let of_follow = source.follow.iter().flat_map(|follow| follow.remarks());
    source.remarks.get(of_follow.count()..).unwrap_or_default()
}

fn takes_pushes(source: &SourceOverview) -> bool {
    (source.settings.as_ref()).is_some_and(|settings| settings.kind == SourceKind::Push)
}

/// Whether messages were dead-lettered or lost in the last day.
fn has_recent_losses(source: &SourceOverview) -> bool {
    let losses = source.subjects.iter().filter_map(|subject| subject.loss_at);
    let set_aside = source.set_aside.iter().map(|message| message.published_at);
    losses.chain(set_aside).max() > Some(Time::now() - Span::days(1))
}

fn backlog(source: &SourceOverview) -> i64 {
    source.subjects.iter().map(|subject| subject.backlog).sum()
}

/// The source's settings as rows, without those that the page shows elsewhere.
fn settings_rows(source: &SourceOverview) -> Vec<(String, String)> {
    fn flatten(key: String, value: &Value, lines: &mut Vec<(String, String)>) {
        match value {
            Value::String(text) => lines.push((key, text.trim().to_owned())),
            Value::Object(entries) => (entries.iter())
                .for_each(|(name, value)| flatten(format!("{key} {name}"), value, lines)),
            Value::Array(items) => (items.iter().zip(1..))
                .for_each(|(item, number)| flatten(format!("{key} {number}"), item, lines)),
            literal => lines.push((key, literal.to_string())),
        }
    }
    let mut lines = Vec::new();
    if let Some(settings) = &source.settings {
        flatten(String::new(), &json!(settings), &mut lines);
    }
    let shown_elsewhere = ["name", "kind", "type", "subjects", "sampling_rate"];
    lines.retain(|(key, _)| {
        !shown_elsewhere.contains(&key.split_whitespace().next().unwrap_or_default())
    });
    let rank = |key: &str| {
        ["url", "preset", "view", "query", "split", "key"]
            .iter()
            .position(|first| *first == key)
    };
    lines.sort_by_key(|(key, _)| rank(key.trim()).unwrap_or(usize::MAX));
    // Whoever changes a configured source types its keys.
    for (key, _) in lines.iter_mut().filter(|_| source.editable) {
        let (first, rest) = key.trim().split_once(' ').unwrap_or((key.trim(), ""));
        *key = format!("{} {rest}", source_label(first));
    }
    lines
}

#[derive(Template)]
#[template(path = "admin/sources.html")]
struct SourcesPage {
    context: PageContext,
    sources: Vec<SourceOverview>,
    /// `None` when htmx refreshes only the table.
    filter: Option<FilterStats>,
}

pub(super) async fn list(
    State(app): AppState,
    Admin(admin, rights): Admin,
    headers: HeaderMap,
) -> PageResult {
    let filter = match is_from_htmx(&headers) {
        true => None,
        false => Some(sources::filter_stats(&app.services, &rights).await?),
    };
    render(&SourcesPage {
        context: admin.context,
        sources: sources::overviews(&app.services, &rights).await?,
        filter,
    })
}

#[derive(Template)]
#[template(path = "admin/source.html")]
struct SourcePage {
    context: PageContext,
    source: SourceOverview,
    push_url: String,
    /// The push tokens, each with its public ID.
    tokens: Vec<(String, Token)>,
    new_token: Option<String>,
}

async fn push_tokens(
    app: &App,
    admin: &User,
    source: &str,
) -> Result<Vec<(String, Token)>, Problem> {
    let mut tokens = tokens::list(&app.services, admin).await?;
    tokens.retain(|token| token.purpose == Purpose::Push && token.subject == source);
    Ok(tokens
        .into_iter()
        .map(|token| (app.show_id(token.id), token))
        .collect())
}

async fn source_page(
    app: &App,
    Admin(admin, rights): Admin,
    name: &str,
    new_token: Option<String>,
) -> PageResult {
    let source = sources::overview(&app.services, &rights, name).await?;
    if source.status == SourceStatus::Stopped {
        return Ok(Redirect::to(&page(&source)).into_response());
    }
    let path = source_path(name).replacen("/admin", "/api/v1", 1);
    render(&SourcePage {
        push_url: format!("{}{path}/events", app.settings.public_url),
        tokens: push_tokens(app, &admin.user, name).await?,
        context: admin.context,
        source,
        new_token,
    })
}

pub(super) async fn show(
    State(app): AppState,
    admin: Admin,
    Path(name): Path<String>,
) -> PageResult {
    source_page(&app, admin, &name, None).await
}

pub(super) async fn poll(
    State(app): AppState,
    Admin(_, rights): Admin,
    Path(name): Path<String>,
) -> PageResult {
    let outcome = sources::poll(&app.services, &rights, &name)?.finished(&app.services);
    let flash = match tokio::time::timeout(POLL_WAIT, outcome).await {
        Ok(has_succeeded) => match has_succeeded? {
            true => "Polled just now.",
            false => "The poll failed.",
        },
        Err(_) => "The poll is under way. This page will show how it went.",
    };
    redirect(&source_path(&name), flash)
}

pub(super) async fn add_token(
    State(app): AppState,
    admin: Admin,
    Path(name): Path<String>,
) -> PageResult {
    let (_, secret) = tokens::add(&app.services, admin.1.user(), Purpose::Push, &name).await?;
    source_page(&app, admin, &name, Some(secret)).await
}

pub(super) async fn revoke_token(
    State(app): AppState,
    admin: Admin,
    Path((name, id)): Path<(String, String)>,
) -> PageResult {
    let tokens = push_tokens(&app, admin.1.user(), &name).await?;
    let found = tokens.iter().find(|(shown, _)| *shown == id);
    let (_, token) = found.ok_or_else(|| Problem::not_found("token"))?;
    tokens::revoke(&app.services, admin.1.user(), token.id).await?;
    redirect(&source_path(&name), "The token is revoked.")
}

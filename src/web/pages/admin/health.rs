//! How the sources are, and what an admin can do with one that runs.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Redirect};
use serde_json::Value;

use super::{is_from_htmx, kind_label, page_of};
use crate::model::wording::{counted, grouped};
use crate::model::{Span, Time};
use crate::sources::Kind;
use crate::store::{Purpose, Token, User};
use crate::web::pages::{Admin, Rendered, Shell, Visitor, redirect, render};
use crate::web::problem::Problem;
use crate::web::saved_sources::{FilterFigures, Overview, SourceStatus, written};
use crate::web::{App, Shared};

/// How long "poll now" waits for the outcome, before it leaves that to the page's updates.
const PATIENCE: Duration = Duration::from_secs(3);

impl SourceStatus {
    fn tone(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Waiting => "info",
            Self::Silent => "warn",
            Self::Failing | Self::Stopped => "bad",
        }
    }
}

impl Overview {
    /// A stopped source may share its name with a configured one, whose page that is.
    fn page(&self) -> String {
        match self.status {
            SourceStatus::Stopped => format!("{}/edit", page_of(&self.name)),
            _ => page_of(&self.name),
        }
    }

    fn kind_label(&self) -> &'static str {
        (self.settings.as_ref()).map_or("", |settings| kind_label(&settings.kind))
    }

    fn takes_pushes(&self) -> bool {
        (self.settings.as_ref()).is_some_and(|settings| settings.kind == Kind::Push)
    }

    /// Whether messages were set aside or lost within the last day, which the list points out.
    fn has_lately_missed_messages(&self) -> bool {
        let losses = self.subjects.iter().filter_map(|subject| subject.loss_at);
        let set_aside = self.set_aside.iter().map(|message| message.published_at);
        losses.chain(set_aside).max() > Some(Time::now() - Span::days(1))
    }

    fn backlog(&self) -> i64 {
        self.subjects.iter().map(|subject| subject.backlog).sum()
    }

    /// Its keys and their values, but for those that the page tells anyway.
    fn table(&self) -> Vec<(String, String)> {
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
        if let Some(settings) = &self.settings {
            flatten(String::new(), &written(settings), &mut lines);
        }
        let told = ["name", "kind", "type", "subjects"];
        lines.retain(|(key, _)| !told.contains(&key.split_whitespace().next().unwrap_or_default()));
        let place = |key: &str| {
            ["url", "preset", "view", "query", "split", "key"]
                .iter()
                .position(|first| *first == key)
        };
        lines.sort_by_key(|(key, _)| place(key.trim()).unwrap_or(usize::MAX));
        lines
    }
}

#[derive(Template)]
#[template(path = "admin/sources.html")]
struct SourcesPage {
    shell: Shell,
    sources: Vec<Overview>,
    /// Left out when the page updates its table.
    filter: Option<FilterFigures>,
}

pub(super) async fn list(State(app): Shared, Admin(admin): Admin, headers: HeaderMap) -> Rendered {
    let filter = match is_from_htmx(&headers) {
        true => None,
        false => Some(app.filter_figures().await?),
    };
    render(&SourcesPage {
        shell: admin.shell,
        sources: app.overviews().await?,
        filter,
    })
}

#[derive(Template)]
#[template(path = "admin/source.html")]
struct SourcePage {
    shell: Shell,
    source: Overview,
    push_url: String,
    /// Each with its ID as shown.
    tokens: Vec<(String, Token)>,
    new_token: Option<String>,
}

async fn push_tokens(
    app: &App,
    admin: &User,
    source: &str,
) -> Result<Vec<(String, Token)>, Problem> {
    let mut tokens = app.services.tokens_managed_by(admin).await?;
    tokens.retain(|token| token.purpose == Purpose::Push && token.subject == source);
    Ok(tokens
        .into_iter()
        .map(|token| (app.show_id(token.id), token))
        .collect())
}

async fn source_page(
    app: &Arc<App>,
    admin: Visitor,
    name: &str,
    new_token: Option<String>,
) -> Rendered {
    let source = app.overview(name).await?;
    if source.status == SourceStatus::Stopped {
        return Ok(Redirect::to(&source.page()).into_response());
    }
    let path = page_of(name).replacen("/admin", "/api/v1", 1);
    render(&SourcePage {
        push_url: format!("{}{path}/events", app.settings.public_url),
        tokens: push_tokens(app, &admin.user, name).await?,
        shell: admin.shell,
        source,
        new_token,
    })
}

pub(super) async fn show(
    State(app): Shared,
    Admin(admin): Admin,
    Path(name): Path<String>,
) -> Rendered {
    source_page(&app, admin, &name, None).await
}

pub(super) async fn poll(State(app): Shared, _: Admin, Path(name): Path<String>) -> Rendered {
    let feed = app
        .runtime
        .feed(&name)
        .ok_or_else(|| Problem::not_found("running source"))?;
    let asked = Time::now();
    app.poll_source(&name)?;
    let outcome = async {
        while app.store.read().await?.source(feed.id()).await?.polled_at < Some(asked) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok::<_, Problem>(())
    };
    let flash = match tokio::time::timeout(PATIENCE, outcome).await {
        Ok(done) => done.map(|()| "Polled just now.")?,
        Err(_) => "The poll is under way. This page will show how it went.",
    };
    redirect(&page_of(&name), flash)
}

pub(super) async fn add_token(
    State(app): Shared,
    Admin(admin): Admin,
    Path(name): Path<String>,
) -> Rendered {
    let (_, secret) = app
        .issue_lasting_token(&admin.user, Purpose::Push, &name)
        .await?;
    source_page(&app, admin, &name, Some(secret)).await
}

pub(super) async fn revoke_token(
    State(app): Shared,
    Admin(admin): Admin,
    Path((name, id)): Path<(String, String)>,
) -> Rendered {
    let tokens = push_tokens(&app, &admin.user, &name).await?;
    let found = tokens.iter().find(|(shown, _)| *shown == id);
    let (_, token) = found.ok_or_else(|| Problem::not_found("token"))?;
    app.services.revoke_token(&admin.user, token.id).await?;
    redirect(&page_of(&name), "The token is revoked.")
}

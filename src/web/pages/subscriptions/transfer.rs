//! Export and import, in the JSON that the API takes.

use std::collections::HashSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::Id;
use crate::model::wording::{counted, grouped};
use crate::services::subscription_json::SubscriptionJson;
use crate::services::users::User;
use crate::services::{self, Page, channels, subscriptions};
use crate::web::body::Body;
use crate::web::pages::{PageContext, PageResult, Viewer, redirect, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const EXPORT_BATCH_SIZE: i64 = 1000;
/// The most subscriptions that one transaction can save.
const IMPORT_BATCH_SIZE: usize = 10_000;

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
    match async { save_all(&app, &viewer.user, read_file(&body?)?).await }.await {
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

async fn save_all(app: &App, user: &User, all: Vec<SubscriptionJson>) -> Result<String, Problem> {
    let channels = channels::list(&app.services, user, Page::ALL).await?;
    let own: HashSet<(Id, Id)> = channels
        .iter()
        .map(|channel| (channel.owner, channel.id))
        .collect();
    let defaults = channels::defaults(&app.services, user).await?;
    let (mut all, mut saved, mut redirected) = (all.into_iter(), 0, 0);
    let (mut unescalated, mut unlinked) = (0, 0);
    while all.len() > 0 {
        let mut batch = Vec::new();
        for settings in all.by_ref().take(IMPORT_BATCH_SIZE) {
            let mut subscription = settings.into_subscription(app.services.id_prefix(), &defaults);
            // A file from another account may name a team and channels that this user can't use.
            subscription
                .team
                .take_if(|team| !defaults.contains_key(&Some(*team)));
            let is_own =
                |channel: &Id| own.contains(&(subscription.team.unwrap_or(user.id), *channel));
            let dropped = subscription
                .escalate
                .take_if(|escalation| !escalation.channels.iter().all(is_own));
            unescalated += usize::from(dropped.is_some());
            let mut has_lost_link = false;
            for level in &mut subscription.levels {
                has_lost_link |= level.channels.extract_if(.., |id| !is_own(id)).count() > 0;
            }
            for cause in std::mem::take(&mut subscription.inhibited_by) {
                match subscriptions::get(&app.services, user, cause.subscription).await {
                    Ok(_) => subscription.inhibited_by.push(cause),
                    Err(_) => has_lost_link = true,
                }
            }
            unlinked += usize::from(has_lost_link);
            if !subscription.channels.iter().all(is_own) {
                subscription.channels.retain(is_own);
                subscription.channels.extend(&defaults[&subscription.team]);
                redirected += 1;
            }
            batch.push(subscription);
        }
        match subscriptions::add(&app.services, user, batch)
            .await
            .map_err(Problem::from)
        {
            Ok(records) => saved += records.len(),
            Err(problem) if saved == 0 => return Err(problem),
            Err(Problem { status, detail, .. }) => {
                let detail = format!(
                    "the first {} were imported; of the rest, {detail}",
                    grouped(saved)
                );
                return Err(Problem::new(status, detail));
            }
        }
    }
    let mut report = format!("Imported {}.", counted(saved, "subscription"));
    if redirected > 0 {
        report += &format!(
            " {} named a channel that is not yours, and will tell your email address instead.",
            grouped(redirected)
        );
    }
    if unescalated > 0 {
        report += &format!(
            " {} escalated to a channel that is not yours, and will not escalate.",
            grouped(unescalated)
        );
    }
    if unlinked > 0 {
        report += &format!(
            " {} named a cause, or a level's channel, that is not yours. That is left out.",
            grouped(unlinked)
        );
    }
    Ok(report)
}

//! The demo's inbox: the user's mail, read from the folder that replaces a mail server.

use askama::Template;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::{Html, IntoResponse};
use serde::Deserialize;

use crate::delivery::channel::{SavedMail, read_inbox};
use crate::web::pages::{PageContext, PageError, PageResult, PathResult, Viewer, render};
use crate::web::problem::Problem;
use crate::web::{App, AppState};

const MAX_MAILS: usize = 50;

/// A mail's content security policy. It allows only inline styles, and clicks on links that
/// navigate the top window.
const MAIL_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; \
    base-uri 'none'; frame-ancestors 'self'; sandbox allow-same-origin allow-top-navigation-by-user-activation";

/// Reads the user's mail. Outside the demo the answer is 404, even before signing in.
fn own_mail(
    app: &App,
    viewer: Result<Viewer, PageError>,
) -> Result<(PageContext, Vec<SavedMail>), PageError> {
    let folder = app
        .settings
        .inbox
        .as_ref()
        .ok_or_else(|| Problem::not_found("page"))?;
    let Viewer { user, context } = viewer?;
    let mails = tokio::task::block_in_place(|| read_inbox(folder, &user.email, MAX_MAILS));
    let mails = mails
        .map_err(|error| Problem::unavailable(format!("the mail folder can't be read: {error}")))?;
    Ok((context, mails))
}

#[derive(Deserialize)]
pub(super) struct InboxQuery {
    /// The ID of the mail to show; the newest by default.
    mail: Option<String>,
}

#[derive(Template)]
#[template(path = "activity/inbox.html")]
struct InboxPage {
    context: PageContext,
    mails: Vec<SavedMail>,
    selected: usize,
}

pub(super) async fn page(
    State(app): AppState,
    viewer: Result<Viewer, PageError>,
    Query(query): Query<InboxQuery>,
) -> PageResult {
    let (context, mails) = own_mail(&app, viewer)?;
    let selected = mails
        .iter()
        .position(|mail| Some(&mail.id) == query.mail.as_ref());
    render(&InboxPage {
        context,
        mails,
        selected: selected.unwrap_or_default(),
    })
}

pub(super) async fn mail(
    State(app): AppState,
    viewer: Result<Viewer, PageError>,
    id: PathResult<String>,
) -> PageResult {
    let ((_, mails), id) = (own_mail(&app, viewer)?, id?.0);
    let mail = mails.into_iter().find(|mail| mail.id == id);
    let html = mail.ok_or_else(|| Problem::not_found("mail"))?.html;
    let html = html.replacen("<head>", r#"<head><base target="_top">"#, 1);
    Ok(([(header::CONTENT_SECURITY_POLICY, MAIL_POLICY)], Html(html)).into_response())
}

//! The demo's inbox: the visitor's own mail, from the folder that stands in for a mail server.

use askama::Template;
use axum::extract::State;
use axum::http::header;
use axum::response::{Html, IntoResponse};
use serde::Deserialize;

use super::request::{Parameters, Segments};
use crate::delivery::channel::{SavedMail, read_inbox};
use crate::web::pages::{PageError, Rendered, Shell, Visitor, render};
use crate::web::problem::Problem;
use crate::web::{App, Shared};

const MAX_MAILS: usize = 50;

/// A mail has inline styles, and may do nothing but lead the whole window somewhere on a click.
const MAIL_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; \
    base-uri 'none'; frame-ancestors 'self'; sandbox allow-same-origin allow-top-navigation-by-user-activation";

/// Outside the demo there is no such page, for strangers either.
fn own_mail(
    app: &App,
    visitor: Result<Visitor, PageError>,
) -> Result<(Shell, Vec<SavedMail>), PageError> {
    let folder = app
        .settings
        .inbox
        .as_ref()
        .ok_or_else(|| Problem::not_found("page"))?;
    let Visitor { user, shell, .. } = visitor?;
    let mails = tokio::task::block_in_place(|| read_inbox(folder, &user.email, MAX_MAILS));
    let mails = mails
        .map_err(|error| Problem::unavailable(format!("the mail folder can't be read: {error}")))?;
    Ok((shell, mails))
}

#[derive(Deserialize)]
pub(super) struct Asked {
    /// Without one, the page follows the newest.
    mail: Option<String>,
}

#[derive(Template)]
#[template(path = "activity/inbox.html")]
struct Inbox {
    shell: Shell,
    mails: Vec<SavedMail>,
    shown: usize,
}

pub(super) async fn page(
    State(app): Shared,
    visitor: Result<Visitor, PageError>,
    asked: Parameters<Asked>,
) -> Rendered {
    let (shell, mails) = own_mail(&app, visitor)?;
    let asked = asked?.0.mail;
    let shown = mails
        .iter()
        .position(|mail| Some(&mail.id) == asked.as_ref());
    render(&Inbox {
        shell,
        mails,
        shown: shown.unwrap_or_default(),
    })
}

pub(super) async fn mail(
    State(app): Shared,
    visitor: Result<Visitor, PageError>,
    id: Segments<String>,
) -> Rendered {
    let ((_, mails), id) = (own_mail(&app, visitor)?, id?.0);
    let mail = mails.into_iter().find(|mail| mail.id == id);
    let html = mail.ok_or_else(|| Problem::not_found("mail"))?.html;
    let html = html.replacen("<head>", r#"<head><base target="_top">"#, 1);
    Ok(([(header::CONTENT_SECURITY_POLICY, MAIL_POLICY)], Html(html)).into_response())
}

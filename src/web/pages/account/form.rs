//! What the forms of the account pages share.

use askama::Template;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;

use crate::services::tokens::SESSION_LIFETIME;
use crate::web::pages::cookies::{SESSION_COOKIE, cookie};
use crate::web::pages::shell::sentence;
use crate::web::pages::{PageError, Rendered, Shell, redirect, render};
use crate::web::problem::Problem;

/// The fields of every form that asks for an address, a password or both.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    pub email: String,
    pub password: String,
}

/// Says what happens next, where there is nothing more to do on the pages.
#[derive(Template)]
#[template(path = "account/message.html")]
pub(super) struct Message {
    pub shell: Shell,
    pub title: &'static str,
    pub text: String,
}

/// Why a form is shown again.
pub(super) struct Complaint {
    pub status: StatusCode,
    pub text: String,
}

impl Complaint {
    /// What can't be mended in the form is left to the error page.
    pub fn of(refusal: impl Into<Problem>) -> Result<Self, PageError> {
        let problem = refusal.into();
        if problem.status == StatusCode::NOT_FOUND || problem.status.is_server_error() {
            return Err(problem.into());
        }
        Ok(Self {
            status: problem.status,
            text: sentence(&problem.detail),
        })
    }
}

/// Answers with a page that has a form, under the status of its complaint.
pub(super) fn render_form(page: &impl Template, complaint: &Option<Complaint>) -> Rendered {
    let status = complaint
        .as_ref()
        .map_or(StatusCode::OK, |complaint| complaint.status);
    Ok((status, render(page)?).into_response())
}

/// Hands the browser its session, and sends it on.
pub(super) fn enter(session: &str, path: &str, flash: &str) -> Rendered {
    Ok((
        cookie(SESSION_COOKIE, session, SESSION_LIFETIME),
        redirect(path, flash)?,
    )
        .into_response())
}

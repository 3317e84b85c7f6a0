//! Types and responses shared by the account forms.

use askama::Template;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;

use crate::services::tokens::SESSION_LIFETIME;
use crate::web::pages::cookies::{SESSION_COOKIE, cookie};
use crate::web::pages::response::sentence;
use crate::web::pages::{PageContext, PageError, PageResult, redirect, render};
use crate::web::problem::Problem;

/// The fields of every form that asks for an address, a password or both.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Credentials {
    pub email: String,
    pub password: String,
}

/// A page with only a message, such as "Check your mail".
#[derive(Template)]
#[template(path = "account/message.html")]
pub(super) struct MessagePage {
    pub context: PageContext,
    pub title: &'static str,
    pub text: String,
}

#[derive(Template)]
#[template(path = "account/password.html")]
pub(super) struct NewPasswordPage {
    pub context: PageContext,
    pub email: String,
    pub is_new_account: bool,
    pub error: Option<FormError>,
}

/// The error that a form is shown again with.
pub(super) struct FormError {
    pub status: StatusCode,
    pub text: String,
}

impl FormError {
    /// Fails for an error that the user can't correct in the form, which gets the error page
    /// instead.
    pub fn of(error: impl Into<Problem>) -> Result<Self, PageError> {
        let problem = error.into();
        if problem.status == StatusCode::NOT_FOUND || problem.status.is_server_error() {
            return Err(problem.into());
        }
        Ok(Self {
            status: problem.status,
            text: sentence(&problem.detail),
        })
    }
}

/// Renders a page with a form, with the HTTP status of its error if it has one.
pub(super) fn render_form(page: &impl Template, error: &Option<FormError>) -> PageResult {
    let status = error.as_ref().map_or(StatusCode::OK, |error| error.status);
    Ok((status, render(page)?).into_response())
}

/// Sets the session cookie and redirects.
pub(super) fn redirect_with_session(session: &str, path: &str, flash: &str) -> PageResult {
    let cookie = cookie(SESSION_COOKIE, session, SESSION_LIFETIME);
    Ok((cookie, redirect(path, flash)?).into_response())
}

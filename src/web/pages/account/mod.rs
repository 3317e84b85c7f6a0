//! Signing in, the pages of one's own account, and the admins' page of users.

mod password;
mod profile;
mod registration;
mod sign_in;
mod tokens;
mod users;

use askama::Template;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;

use super::shell::sentence;
use super::visitor::{SESSION_COOKIE, cookie};
use super::{PageError, Rendered, Routes, Shell, redirect, render};
use crate::services::tokens::SESSION_LIFETIME;
use crate::web::problem::Problem;

pub(super) fn routes() -> Routes {
    Routes::new()
        .merge(password::routes())
        .merge(profile::routes())
        .merge(registration::routes())
        .merge(sign_in::routes())
        .merge(tokens::routes())
        .merge(users::routes())
}

/// The fields of every form that asks for an address, a password or both.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Credentials {
    email: String,
    password: String,
}

/// Says what happens next, where there is nothing more to do on the pages.
#[derive(Template)]
#[template(path = "account/message.html")]
struct Message {
    shell: Shell,
    title: &'static str,
    text: String,
}

/// Why a form is shown again.
struct Complaint {
    status: StatusCode,
    text: String,
}

impl Complaint {
    /// What can't be mended in the form is left to the error page.
    fn of(refusal: impl Into<Problem>) -> Result<Self, PageError> {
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
fn render_form(page: &impl Template, complaint: &Option<Complaint>) -> Rendered {
    let status = complaint
        .as_ref()
        .map_or(StatusCode::OK, |complaint| complaint.status);
    Ok((status, render(page)?).into_response())
}

/// Hands the browser its session, and sends it on.
fn enter(session: &str, path: &str, flash: &str) -> Rendered {
    Ok((
        cookie(SESSION_COOKIE, session, SESSION_LIFETIME),
        redirect(path, flash)?,
    )
        .into_response())
}

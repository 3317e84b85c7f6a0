//! Signing in and out.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{Credentials, FormError, redirect_with_session, render_form};
use crate::services::{registration, sessions};
use crate::web::client::ClientIp;
use crate::web::pages::cookies::{SESSION_COOKIE, read_cookie, remove_cookie};
use crate::web::pages::{PageContext, PageResult, Routes, redirect};
use crate::web::{App, AppState};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/sign-in", get(show).post(sign_in))
        .route("/sign-in/{secret}", get(sign_in_by_link))
        .route("/sign-out", post(sign_out))
}

/// The page to open after signing in. The form posts to its own URL, which preserves this query.
#[derive(Deserialize)]
struct ReturnTo {
    #[serde(default)]
    next: String,
}

impl ReturnTo {
    /// The path, or `/` if a browser could read it as another site (an open redirect).
    fn path(&self) -> &str {
        let is_local = self.next.starts_with('/')
            && !self.next.starts_with("//")
            && self
                .next
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        if is_local { &self.next } else { "/" }
    }
}

#[derive(Template)]
#[template(path = "account/sign_in.html")]
struct SignInPage {
    context: PageContext,
    email: String,
    can_register: bool,
    error: Option<FormError>,
}

fn page(app: &App, context: PageContext, email: String, error: Option<FormError>) -> PageResult {
    let can_register = registration::initial_status(&app.services).is_ok();
    let page = SignInPage {
        context,
        email,
        can_register,
        error,
    };
    render_form(&page, &page.error)
}

async fn show(
    State(app): AppState,
    context: PageContext,
    Query(return_to): Query<ReturnTo>,
) -> PageResult {
    match context.user {
        Some(_) => redirect(return_to.path(), ""),
        None => page(&app, context, String::new(), None),
    }
}

async fn sign_in(
    State(app): AppState,
    context: PageContext,
    ClientIp(client): ClientIp,
    Query(return_to): Query<ReturnTo>,
    Form(form): Form<Credentials>,
) -> PageResult {
    match sessions::sign_in(&app.services, &form.email, &form.password, client).await {
        Ok(session) => redirect_with_session(&session, return_to.path(), ""),
        Err(error) => page(&app, context, form.email, Some(FormError::of(error)?)),
    }
}

async fn sign_in_by_link(State(app): AppState, Path(secret): Path<String>) -> PageResult {
    redirect_with_session(
        &sessions::sign_in_by_link(&app.services, &secret).await?,
        "/",
        "",
    )
}

async fn sign_out(State(app): AppState, headers: HeaderMap) -> PageResult {
    if let Some(session) = read_cookie(&headers, SESSION_COOKIE) {
        sessions::sign_out(&app.services, &session).await?;
    }
    let cookie = remove_cookie(SESSION_COOKIE);
    Ok((cookie, redirect("/sign-in", "You are signed out.")?).into_response())
}

//! Signing in and out.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde::{Deserialize, Serialize};

use super::form::{Credentials, FormError, redirect_with_session, render_form};
use crate::model::Span;
use crate::services::oidc::{self, SignInAttempt};
use crate::services::{registration, sessions};
use crate::web::client::ClientIp;
use crate::web::pages::cookies::{SESSION_COOKIE, cookie, read_cookie, remove_cookie};
use crate::web::pages::{PageContext, PageResult, Routes, redirect};
use crate::web::{App, AppState};

/// Holds a single sign-on while the browser is at the provider.
const ATTEMPT_COOKIE: &str = "pathbell_sign_in";
const ATTEMPT_LIFETIME: Span = Span::minutes(15);

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/sign-in", get(show).post(sign_in))
        .route("/sign-in/oidc", get(begin_single_sign_on))
        .route("/sign-in/oidc/callback", get(finish_single_sign_on))
        .route("/sign-in/{secret}", get(sign_in_by_link))
        .route("/sign-out", post(sign_out))
}

/// The page to open after signing in.
#[derive(Default, Serialize, Deserialize)]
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
    has_passwords: bool,
    has_single_sign_on: bool,
    next: String,
    error: Option<FormError>,
}

fn page(
    app: &App,
    context: PageContext,
    return_to: &ReturnTo,
    email: String,
    error: Option<FormError>,
) -> PageResult {
    let can_register = registration::status_with_password(&app.services).is_ok();
    let page = SignInPage {
        context,
        email,
        can_register,
        has_passwords: app.services.settings.allows_passwords(),
        has_single_sign_on: app.services.settings.oidc.is_some(),
        next: return_to.path().to_owned(),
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
        None => page(&app, context, &return_to, String::new(), None),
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
        Err(error) => page(
            &app,
            context,
            &return_to,
            form.email,
            Some(FormError::of(error)?),
        ),
    }
}

async fn begin_single_sign_on(
    State(app): AppState,
    Query(return_to): Query<ReturnTo>,
) -> PageResult {
    let (url, attempt) = oidc::begin(&app.services).await?;
    let kept = serde_json::json!((attempt, return_to)).to_string();
    let cookie = cookie(ATTEMPT_COOKIE, &kept, ATTEMPT_LIFETIME);
    Ok((cookie, redirect(&url, "")?).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ProviderAnswer {
    state: String,
    code: Option<String>,
    error: String,
    error_description: Option<String>,
}

async fn finish_single_sign_on(
    State(app): AppState,
    context: PageContext,
    headers: HeaderMap,
    Query(answer): Query<ProviderAnswer>,
) -> PageResult {
    let kept = read_cookie(&headers, ATTEMPT_COOKIE);
    let kept = kept.and_then(|json| serde_json::from_str::<(SignInAttempt, ReturnTo)>(&json).ok());
    let (attempt, return_to) = kept.unzip();
    let return_to = return_to.unwrap_or_default();
    let code = answer
        .code
        .ok_or(answer.error_description.unwrap_or(answer.error));
    let response = match oidc::finish(&app.services, attempt, &answer.state, code).await {
        Ok(session) => redirect_with_session(&session, return_to.path(), ""),
        Err(error) => page(
            &app,
            context,
            &return_to,
            String::new(),
            Some(FormError::of(error)?),
        ),
    };
    Ok((remove_cookie(ATTEMPT_COOKIE), response?).into_response())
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

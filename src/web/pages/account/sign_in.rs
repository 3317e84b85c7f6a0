//! Signing in and out.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{Complaint, Credentials, enter, render_form};
use crate::services::{registration, sessions};
use crate::web::client::Client;
use crate::web::pages::cookies::{SESSION_COOKIE, read_cookie, removal};
use crate::web::pages::{Rendered, Routes, Shell, redirect};
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/sign-in", get(show).post(sign_in))
        .route("/sign-in/{secret}", get(sign_in_by_link))
        .route("/sign-out", post(sign_out))
}

/// The page that was asked for. The form posts to its own URL, and so keeps this.
#[derive(Deserialize)]
struct Destination {
    #[serde(default)]
    next: String,
}

impl Destination {
    /// Never another site, however a browser reads slashes and blanks.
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
struct Page {
    shell: Shell,
    email: String,
    can_register: bool,
    complaint: Option<Complaint>,
}

fn page(app: &App, shell: Shell, email: String, complaint: Option<Complaint>) -> Rendered {
    let can_register = registration::initial_status(&app.services).is_ok();
    let page = Page {
        shell,
        email,
        can_register,
        complaint,
    };
    render_form(&page, &page.complaint)
}

async fn show(
    State(app): Shared,
    shell: Shell,
    Query(destination): Query<Destination>,
) -> Rendered {
    match shell.user {
        Some(_) => redirect(destination.path(), ""),
        None => page(&app, shell, String::new(), None),
    }
}

async fn sign_in(
    State(app): Shared,
    shell: Shell,
    Client(client): Client,
    Query(destination): Query<Destination>,
    Form(form): Form<Credentials>,
) -> Rendered {
    match sessions::sign_in(&app.services, &form.email, &form.password, client).await {
        Ok(session) => enter(&session, destination.path(), ""),
        Err(refusal) => page(&app, shell, form.email, Some(Complaint::of(refusal)?)),
    }
}

async fn sign_in_by_link(State(app): Shared, Path(secret): Path<String>) -> Rendered {
    enter(
        &sessions::sign_in_by_link(&app.services, &secret).await?,
        "/",
        "",
    )
}

async fn sign_out(State(app): Shared, headers: HeaderMap) -> Rendered {
    if let Some(session) = read_cookie(&headers, SESSION_COOKIE) {
        sessions::sign_out(&app.services, &session).await?;
    }
    Ok((
        removal(SESSION_COOKIE),
        redirect("/sign-in", "You are signed out.")?,
    )
        .into_response())
}

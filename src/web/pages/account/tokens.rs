//! Tokens for the API, and for admins also those for pushes and metrics.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{FormError, render_form};
use crate::services::tokens::{self, Purpose, Token};
use crate::services::users::User;
use crate::web::pages::{PageContext, PageId, PageResult, Routes, Viewer, redirect};
use crate::web::{App, AppState};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/profile/tokens", get(show).post(add))
        .route("/profile/tokens/{id}/revoke", post(revoke))
}

#[derive(Template)]
#[template(path = "account/tokens.html")]
struct TokensPage<'a> {
    context: PageContext,
    user: User,
    tokens: Vec<Token>,
    push_sources: Vec<String>,
    public_url: &'a str,
    /// The secret of a token that was just created.
    secret: Option<String>,
    error: Option<FormError>,
}

async fn page(
    app: &App,
    Viewer { user, context }: Viewer,
    secret: Option<String>,
    error: Option<FormError>,
) -> PageResult {
    let page = TokensPage {
        tokens: tokens::list(&app.services, &user).await?,
        push_sources: tokens::push_sources(&app.services, &user),
        public_url: &app.settings.public_url,
        context,
        user,
        secret,
        error,
    };
    render_form(&page, &page.error)
}

async fn show(State(app): AppState, viewer: Viewer) -> PageResult {
    page(&app, viewer, None, None).await
}

#[derive(Deserialize)]
struct TokenForm {
    purpose: Purpose,
    name: String,
}

async fn add(State(app): AppState, viewer: Viewer, Form(new): Form<TokenForm>) -> PageResult {
    match tokens::add(&app.services, &viewer.user, new.purpose, &new.name).await {
        Ok((_, secret)) => page(&app, viewer, Some(secret), None).await,
        Err(problem) => page(&app, viewer, None, Some(FormError::of(problem)?)).await,
    }
}

async fn revoke(State(app): AppState, viewer: Viewer, PageId(id): PageId) -> PageResult {
    tokens::revoke(&app.services, &viewer.user, id).await?;
    redirect("/profile/tokens", "The token is revoked.")
}

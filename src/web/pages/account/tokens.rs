//! Tokens for the API, and for admins also those for pushes and metrics.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{Complaint, render_form};

use crate::services::tokens::{self, Purpose, Token};
use crate::services::users::User;
use crate::web::pages::{PageId, Rendered, Routes, Shell, Visitor, redirect};
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/profile/tokens", get(show).post(add))
        .route("/profile/tokens/{id}/revoke", post(revoke))
}

#[derive(Template)]
#[template(path = "account/tokens.html")]
struct Page<'a> {
    shell: Shell,
    user: User,
    tokens: Vec<Token>,
    push_sources: Vec<String>,
    public_url: &'a str,
    /// Of the token that was just made.
    secret: Option<String>,
    complaint: Option<Complaint>,
}

async fn page(
    app: &App,
    Visitor { user, shell }: Visitor,
    secret: Option<String>,
    complaint: Option<Complaint>,
) -> Rendered {
    let page = Page {
        tokens: tokens::list(&app.services, &user).await?,
        push_sources: tokens::push_sources(&app.services, &user),
        public_url: &app.settings.public_url,
        shell,
        user,
        secret,
        complaint,
    };
    render_form(&page, &page.complaint)
}

async fn show(State(app): Shared, visitor: Visitor) -> Rendered {
    page(&app, visitor, None, None).await
}

#[derive(Deserialize)]
struct NewToken {
    purpose: Purpose,
    name: String,
}

async fn add(State(app): Shared, visitor: Visitor, Form(new): Form<NewToken>) -> Rendered {
    match tokens::add(&app.services, &visitor.user, new.purpose, &new.name).await {
        Ok((_, secret)) => page(&app, visitor, Some(secret), None).await,
        Err(problem) => page(&app, visitor, None, Some(Complaint::of(problem)?)).await,
    }
}

async fn revoke(State(app): Shared, visitor: Visitor, PageId(id): PageId) -> Rendered {
    tokens::revoke(&app.services, &visitor.user, id).await?;
    redirect("/profile/tokens", "The token is revoked.")
}

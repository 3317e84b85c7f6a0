//! The admins' page of users.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{Complaint, Credentials, render_form};
use crate::model::Id;
use crate::services::administration::{self, UserChange};
use crate::services::users::{User, UserStatus};
use crate::services::{self, Registration};
use crate::web::pages::{Admin, PageId, Rendered, Routes, Shell, redirect};
use crate::web::{App, Shared};

const USERS_PER_PAGE: usize = 50;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/admin/users", get(show).post(invite))
        .route("/admin/users/{id}", post(change))
        .route("/admin/users/{id}/delete", post(delete))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Search {
    q: String,
    after: Option<String>,
}

#[derive(Template)]
#[template(path = "account/users.html")]
struct Page {
    shell: Shell,
    me: Id,
    registration: Registration,
    waiting: Vec<User>,
    users: Vec<User>,
    search: Search,
    next: Option<Id>,
    complaint: Option<Complaint>,
}

async fn page(
    app: &App,
    Admin(visitor, rights): Admin,
    search: Search,
    complaint: Option<Complaint>,
) -> Rendered {
    let from = |after| services::Page {
        after,
        limit: USERS_PER_PAGE as i64 + 1,
    };
    let after = app.read_cursor(search.after.as_deref())?;
    let list =
        |status, page| administration::list_users(&app.services, &rights, &search.q, status, page);
    let waiting = list(Some(UserStatus::Pending), from(None)).await?;
    let mut users = list(None, from(after)).await?;
    let next = (users.len() > USERS_PER_PAGE).then(|| users[USERS_PER_PAGE - 1].id);
    users.truncate(USERS_PER_PAGE);
    let page = Page {
        shell: visitor.shell,
        me: visitor.user.id,
        registration: app.services.settings.registration,
        waiting,
        users,
        search,
        next,
        complaint,
    };
    render_form(&page, &page.complaint)
}

async fn show(State(app): Shared, admin: Admin, Query(search): Query<Search>) -> Rendered {
    page(&app, admin, search, None).await
}

/// Goes back to the list, which says what was done or why not.
async fn conclude(
    app: &App,
    admin: Admin,
    outcome: crate::services::Result<User>,
    done: &str,
) -> Rendered {
    match outcome {
        Ok(user) => redirect("/admin/users", &format!("{} {done}.", user.email)),
        Err(refusal) => page(app, admin, Search::default(), Some(Complaint::of(refusal)?)).await,
    }
}

async fn invite(State(app): Shared, admin: Admin, Form(form): Form<Credentials>) -> Rendered {
    let outcome = administration::invite(&app.services, &admin.1, &form.email).await;
    conclude(
        &app,
        admin,
        outcome,
        "is invited, and gets a link that sets the password",
    )
    .await
}

async fn change(
    State(app): Shared,
    admin: Admin,
    PageId(id): PageId,
    Form(change): Form<UserChange>,
) -> Rendered {
    let done = match (change.status, change.admin) {
        (Some(UserStatus::Active), _) => "can now sign in",
        (Some(_), _) => "is disabled",
        (None, Some(true)) => "is now an admin",
        (None, Some(false)) => "is no longer an admin",
        (None, None) => "is unchanged",
    };
    let outcome = administration::change_user(&app.services, &admin.1, id, change).await;
    conclude(&app, admin, outcome, done).await
}

async fn delete(State(app): Shared, admin: Admin, PageId(id): PageId) -> Rendered {
    let outcome = administration::delete_user(&app.services, &admin.1, id).await;
    conclude(&app, admin, outcome, "is deleted").await
}

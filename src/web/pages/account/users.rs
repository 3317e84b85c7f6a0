//! The admins' page of users.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use serde::Deserialize;

use super::{Complaint, Credentials, render_form};
use crate::model::Id;
use crate::services::{Registration, UserChange};
use crate::store::{self, Standing, User};
use crate::web::pages::{Admin, PageId, Rendered, Routes, Shell, Visitor, redirect};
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
    visitor: Visitor,
    search: Search,
    complaint: Option<Complaint>,
) -> Rendered {
    let from = |after| store::Page {
        after,
        limit: USERS_PER_PAGE as i64 + 1,
    };
    let after = app.read_cursor(search.after.as_deref())?;
    let mut db = app.store.read().await?;
    let waiting = db
        .users(&search.q, Some(Standing::Pending), from(None))
        .await?;
    let mut users = db.users(&search.q, None, from(after)).await?;
    let next = (users.len() > USERS_PER_PAGE).then(|| users[USERS_PER_PAGE - 1].id);
    users.truncate(USERS_PER_PAGE);
    let page = Page {
        shell: visitor.shell,
        me: visitor.user.id,
        registration: app.services.registration,
        waiting,
        users,
        search,
        next,
        complaint,
    };
    render_form(&page, &page.complaint)
}

async fn show(State(app): Shared, Admin(visitor): Admin, Query(search): Query<Search>) -> Rendered {
    page(&app, visitor, search, None).await
}

/// Goes back to the list, which says what was done or why not.
async fn conclude(
    app: &App,
    visitor: Visitor,
    outcome: crate::services::Result<User>,
    done: &str,
) -> Rendered {
    match outcome {
        Ok(user) => redirect("/admin/users", &format!("{} {done}.", user.email)),
        Err(refusal) => {
            page(
                app,
                visitor,
                Search::default(),
                Some(Complaint::of(refusal)?),
            )
            .await
        }
    }
}

async fn invite(
    State(app): Shared,
    Admin(visitor): Admin,
    Form(form): Form<Credentials>,
) -> Rendered {
    let outcome = app.services.invite(&visitor.user, &form.email).await;
    conclude(
        &app,
        visitor,
        outcome,
        "is invited, and gets a link that sets the password",
    )
    .await
}

async fn change(
    State(app): Shared,
    Admin(visitor): Admin,
    PageId(id): PageId,
    Form(change): Form<UserChange>,
) -> Rendered {
    let done = match (change.standing, change.admin) {
        (Some(Standing::Active), _) => "can now sign in",
        (Some(_), _) => "is disabled",
        (None, Some(true)) => "is now an admin",
        (None, Some(false)) => "is no longer an admin",
        (None, None) => "is unchanged",
    };
    let outcome = app.services.change_user(id, change).await;
    conclude(&app, visitor, outcome, done).await
}

async fn delete(State(app): Shared, Admin(visitor): Admin, PageId(id): PageId) -> Rendered {
    let outcome = app.services.delete_user(id).await;
    conclude(&app, visitor, outcome, "is deleted").await
}

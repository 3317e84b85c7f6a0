//! The admin page for users.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{Credentials, FormError, render_form};
use crate::model::Id;
use crate::services::Registration;
use crate::services::administration::{self, UserChange};
use crate::services::users::{User, UserStatus};
use crate::web::pages::{Admin, PageContext, PageId, PageResult, Routes, redirect};
use crate::web::paging::{page_to_load, truncate_page};
use crate::web::{App, AppState};

const USERS_PER_PAGE: usize = 50;

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/admin/users", get(show).post(invite))
        .route("/admin/users/{id}", post(change))
        .route("/admin/users/{id}/invitation", post(invite_again))
        .route("/admin/users/{id}/groups", post(set_groups))
        .route("/admin/users/{id}/delete", post(delete))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UsersPageQuery {
    q: String,
    after: Option<String>,
}

#[derive(Template)]
#[template(path = "account/users.html")]
struct UsersPage {
    context: PageContext,
    me: Id,
    registration: Registration,
    has_passwords: bool,
    waiting: Vec<User>,
    users: Vec<User>,
    search: UsersPageQuery,
    next: Option<Id>,
    error: Option<FormError>,
}

async fn page(
    app: &App,
    Admin(viewer, rights): Admin,
    search: UsersPageQuery,
    error: Option<FormError>,
) -> PageResult {
    let after = app.read_cursor(search.after.as_deref())?;
    let list =
        |status, page| administration::list_users(&app.services, &rights, &search.q, status, page);
    let waiting = list(
        Some(UserStatus::Pending),
        page_to_load(None, USERS_PER_PAGE),
    )
    .await?;
    let mut users = list(None, page_to_load(after, USERS_PER_PAGE)).await?;
    let next = truncate_page(&mut users, USERS_PER_PAGE, |user| user.id);
    let page = UsersPage {
        context: viewer.context,
        me: viewer.user.id,
        registration: app.services.settings.registration,
        has_passwords: app.services.settings.allows_passwords(),
        waiting,
        users,
        search,
        next,
        error,
    };
    render_form(&page, &page.error)
}

async fn show(
    State(app): AppState,
    admin: Admin,
    Query(search): Query<UsersPageQuery>,
) -> PageResult {
    page(&app, admin, search, None).await
}

/// Returns to the list, with a confirmation or the error.
async fn finish_action(
    app: &App,
    admin: Admin,
    outcome: crate::services::Result<User>,
    done: &str,
) -> PageResult {
    match outcome {
        Ok(user) => redirect("/admin/users", &format!("{} {done}.", user.email)),
        Err(error) => {
            page(
                app,
                admin,
                UsersPageQuery::default(),
                Some(FormError::of(error)?),
            )
            .await
        }
    }
}

async fn invite(State(app): AppState, admin: Admin, Form(form): Form<Credentials>) -> PageResult {
    let outcome = administration::invite(&app.services, &admin.1, &form.email).await;
    let done = "is invited, and gets a link that sets the password";
    finish_action(&app, admin, outcome, done).await
}

async fn invite_again(State(app): AppState, admin: Admin, PageId(id): PageId) -> PageResult {
    let outcome = administration::invite_again(&app.services, &admin.1, id).await;
    finish_action(&app, admin, outcome, "gets a new invitation").await
}

async fn change(
    State(app): AppState,
    admin: Admin,
    PageId(id): PageId,
    Form(change): Form<UserChange>,
) -> PageResult {
    let asked = (change.status, change.admin);
    let outcome = administration::change_user(&app.services, &admin.1, id, change).await;
    let lacks_password = app.services.settings.allows_passwords()
        && (outcome.as_ref()).is_ok_and(|user| user.password_hash.is_none());
    let done = match asked {
        (Some(UserStatus::Active), _) if lacks_password => {
            "is enabled, but has no password yet. “Invite again” mails a link that sets one"
        }
        (Some(UserStatus::Active), _) => "can now sign in",
        (Some(_), _) => "is disabled",
        (None, Some(true)) => "is now an admin",
        (None, Some(false)) => "is no longer an admin",
        (None, None) => "is unchanged",
    };
    finish_action(&app, admin, outcome, done).await
}

#[derive(Deserialize)]
struct GroupsForm {
    /// One a line, since a name may contain commas.
    groups: String,
}

async fn set_groups(
    State(app): AppState,
    admin: Admin,
    PageId(id): PageId,
    Form(form): Form<GroupsForm>,
) -> PageResult {
    let change = UserChange {
        groups: Some(form.groups.lines().map(str::to_owned).collect()),
        ..UserChange::default()
    };
    let outcome = administration::change_user(&app.services, &admin.1, id, change).await;
    finish_action(&app, admin, outcome, "has new groups").await
}

async fn delete(State(app): AppState, admin: Admin, PageId(id): PageId) -> PageResult {
    let outcome = administration::delete_user(&app.services, &admin.1, id).await;
    finish_action(&app, admin, outcome, "is deleted").await
}

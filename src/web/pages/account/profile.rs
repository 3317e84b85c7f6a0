//! The profile page: report timing, time zone, password and account deletion.

use std::collections::BTreeSet;

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{Credentials, FormError, redirect_with_session, render_form};
use crate::services::profile::{self, ProfileChange};
use crate::services::users::User;
use crate::services::{ServiceError, administration, sessions};
use crate::web::client::ClientIp;
use crate::web::pages::cookies::{SESSION_COOKIE, remove_cookie};
use crate::web::pages::frequency::FrequencyForm;
use crate::web::pages::{PageContext, PageError, PageResult, Routes, Viewer, redirect, render};
use crate::web::{App, AppState};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/profile", get(show).post(save))
        .route("/profile/password", post(change_password))
        .route("/profile/delete", post(delete))
}

#[derive(Deserialize)]
struct ProfileForm {
    gather: String,
    #[serde(flatten)]
    frequency: FrequencyForm,
    time_zone: String,
}

impl ProfileForm {
    fn change(&self) -> Result<ProfileChange, ServiceError> {
        let invalid = |key| move |cause| ServiceError::Invalid(format!("{key}: {cause}"));
        Ok(ProfileChange {
            gather: Some(self.gather.parse().map_err(invalid("gather"))?),
            frequency: Some(self.frequency.parse().map_err(invalid("frequency"))?),
            time_zone: Some(self.time_zone.clone()),
        })
    }
}

#[derive(Template)]
#[template(path = "account/profile.html")]
struct ProfilePage {
    context: PageContext,
    user: User,
    settings: ProfileForm,
    time_zones: BTreeSet<String>,
    has_passwords: bool,
    error: Option<FormError>,
}

impl ProfilePage {
    async fn of(app: &App, Viewer { user, context }: Viewer) -> Result<Self, PageError> {
        let owner = profile::get(&app.services, &user).await?;
        let known = jiff::tz::db().available().map(|name| name.to_string());
        let time_zones = known
            .filter(|name| name.contains('/') && !name.starts_with("Etc/"))
            .chain(["UTC".to_owned(), owner.time_zone.clone()])
            .collect();
        let settings = ProfileForm {
            gather: owner.profile.gather.to_string(),
            frequency: FrequencyForm::of(&owner.profile.frequency),
            time_zone: owner.time_zone,
        };
        Ok(Self {
            context,
            user,
            settings,
            time_zones,
            has_passwords: app.services.settings.allows_passwords(),
            error: None,
        })
    }

    fn render_error(mut self, error: ServiceError) -> PageResult {
        self.error = Some(FormError::of(error)?);
        render_form(&self, &self.error)
    }
}

async fn show(State(app): AppState, viewer: Viewer) -> PageResult {
    render(&ProfilePage::of(&app, viewer).await?)
}

async fn save(
    State(app): AppState,
    viewer: Viewer,
    Form(settings): Form<ProfileForm>,
) -> PageResult {
    let saving = async { profile::change(&app.services, &viewer.user, settings.change()?).await };
    match saving.await {
        Ok(_) => redirect("/profile", "Your settings are saved."),
        Err(error) => ProfilePage {
            settings,
            ..ProfilePage::of(&app, viewer).await?
        }
        .render_error(error),
    }
}

#[derive(Deserialize)]
struct PasswordForm {
    #[serde(default)]
    current: String,
    password: String,
}

async fn change_password(
    State(app): AppState,
    viewer: Viewer,
    ClientIp(client): ClientIp,
    Form(form): Form<PasswordForm>,
) -> PageResult {
    let user = &viewer.user;
    if let Err(error) =
        sessions::change_password(&app.services, user, &form.current, &form.password, client).await
    {
        return ProfilePage::of(&app, viewer).await?.render_error(error);
    }
    let session = sessions::start(&app.services, user).await?;
    redirect_with_session(
        &session,
        "/profile",
        "Your password is changed, and you are signed out everywhere else.",
    )
}

async fn delete(
    State(app): AppState,
    viewer: Viewer,
    ClientIp(client): ClientIp,
    Form(form): Form<Credentials>,
) -> PageResult {
    if let Err(error) =
        administration::delete_own_account(&app.services, &viewer.user, &form.password, client)
            .await
    {
        return ProfilePage::of(&app, viewer).await?.render_error(error);
    }
    let cookie = remove_cookie(SESSION_COOKIE);
    Ok((cookie, redirect("/sign-in", "Your account is deleted.")?).into_response())
}

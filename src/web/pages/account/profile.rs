//! The pace of one's reports, the time zone, the password, and deleting the account.

use std::collections::BTreeSet;

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::{get, post};
use serde::Deserialize;

use super::form::{Complaint, Credentials, enter, render_form};
use crate::services::profile::{self, ProfileChange};
use crate::services::users::User;
use crate::services::{ServiceError, administration, sessions};
use crate::web::client::Client;
use crate::web::pages::cookies::{SESSION_COOKIE, removal};
use crate::web::pages::{PageError, Rendered, Routes, Shell, Visitor, redirect, render};
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/profile", get(show).post(save))
        .route("/profile/password", post(change_password))
        .route("/profile/delete", post(delete))
}

#[derive(Deserialize)]
struct Settings {
    gather: String,
    frequency: String,
    time_zone: String,
}

impl Settings {
    fn change(&self) -> Result<ProfileChange, ServiceError> {
        Ok(ProfileChange {
            gather: Some(self.gather.parse().map_err(ServiceError::Invalid)?),
            frequency: Some(self.frequency.parse().map_err(ServiceError::Invalid)?),
            time_zone: Some(self.time_zone.clone()),
        })
    }
}

#[derive(Template)]
#[template(path = "account/profile.html")]
struct Page {
    shell: Shell,
    user: User,
    settings: Settings,
    time_zones: BTreeSet<String>,
    complaint: Option<Complaint>,
}

impl Page {
    async fn of(app: &App, Visitor { user, shell }: Visitor) -> Result<Self, PageError> {
        let owner = profile::get(&app.services, &user).await?;
        let known = jiff::tz::db().available().map(|name| name.to_string());
        let time_zones = known
            .filter(|name| name.contains('/') && !name.starts_with("Etc/"))
            .chain(["UTC".to_owned(), owner.time_zone.clone()])
            .collect();
        let settings = Settings {
            gather: owner.profile.gather.to_string(),
            frequency: owner.profile.frequency.to_string(),
            time_zone: owner.time_zone,
        };
        Ok(Self {
            shell,
            user,
            settings,
            time_zones,
            complaint: None,
        })
    }

    fn refuse(mut self, refusal: ServiceError) -> Rendered {
        self.complaint = Some(Complaint::of(refusal)?);
        render_form(&self, &self.complaint)
    }
}

async fn show(State(app): Shared, visitor: Visitor) -> Rendered {
    render(&Page::of(&app, visitor).await?)
}

async fn save(State(app): Shared, visitor: Visitor, Form(settings): Form<Settings>) -> Rendered {
    let saving = async { profile::change(&app.services, &visitor.user, settings.change()?).await };
    match saving.await {
        Ok(_) => redirect("/profile", "Your settings are saved."),
        Err(refusal) => Page {
            settings,
            ..Page::of(&app, visitor).await?
        }
        .refuse(refusal),
    }
}

#[derive(Deserialize)]
struct PasswordChange {
    #[serde(default)]
    current: String,
    password: String,
}

async fn change_password(
    State(app): Shared,
    visitor: Visitor,
    Client(client): Client,
    Form(form): Form<PasswordChange>,
) -> Rendered {
    let user = &visitor.user;
    if let Err(refusal) =
        sessions::change_password(&app.services, user, &form.current, &form.password, client).await
    {
        return Page::of(&app, visitor).await?.refuse(refusal);
    }
    let session = sessions::start(&app.services, user).await?;
    enter(
        &session,
        "/profile",
        "Your password is changed, and you are signed out everywhere else.",
    )
}

async fn delete(
    State(app): Shared,
    visitor: Visitor,
    Client(client): Client,
    Form(form): Form<Credentials>,
) -> Rendered {
    if let Err(refusal) =
        administration::delete_own_account(&app.services, &visitor.user, &form.password, client)
            .await
    {
        return Page::of(&app, visitor).await?.refuse(refusal);
    }
    Ok((
        removal(SESSION_COOKIE),
        redirect("/sign-in", "Your account is deleted.")?,
    )
        .into_response())
}

//! Who is looking at a page.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Uri, header};
use axum::response::AppendHeaders;
use cookie::{Cookie, SameSite};
use jiff::tz::TimeZone;

use super::{PageError, Shell};
use crate::model::Span;
use crate::store::{Purpose, User};
use crate::web::App;
use crate::web::problem::Problem;

pub(super) const SESSION_COOKIE: &str = "pathbell_session";

type SetCookie = AppendHeaders<[(HeaderName, String); 1]>;

/// Lax, as a link in a mail must find its reader signed in.
pub(super) fn cookie(name: &str, value: &str, lifetime: Span) -> SetCookie {
    let cookie = Cookie::build((name, value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .max_age(cookie::time::Duration::milliseconds(lifetime.0))
        .build();
    AppendHeaders([(header::SET_COOKIE, cookie.encoded().to_string())])
}

pub(super) fn removal(name: &str) -> SetCookie {
    cookie(name, "", Span::ZERO)
}

pub(super) fn read_cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(Cookie::split_parse_encoded).flatten();
    cookies
        .find(|cookie| cookie.name() == name)
        .map(|cookie| cookie.value().to_owned())
}

/// A user who is signed in. Anyone else is sent to the sign-in page.
pub(super) struct Visitor {
    pub user: User,
    pub shell: Shell,
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let shell = Shell::from_request_parts(parts, app).await?;
        let user = shell.user.clone().ok_or(PageError::SignIn)?;
        Ok(Self { user, shell })
    }
}

/// A [`Visitor`] who is an admin.
pub(super) struct Admin(pub Visitor);

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let visitor = Visitor::from_request_parts(parts, app).await?;
        if !visitor.user.admin {
            return Err(Problem::forbidden("this page is for admins").into());
        }
        Ok(Self(visitor))
    }
}

impl FromRequestParts<Arc<App>> for Shell {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        Self::of(app, &parts.uri, &parts.headers).await
    }
}

impl Shell {
    pub fn of_stranger(app: &App, uri: &Uri) -> Self {
        Self {
            user: None,
            path: uri.path().to_owned(),
            has_inbox: app.settings.inbox.is_some(),
            id_prefix: app.store.id_prefix().clone(),
            time_zone: TimeZone::UTC,
            flash: None,
        }
    }

    pub async fn of(app: &App, uri: &Uri, headers: &HeaderMap) -> Result<Self, PageError> {
        let mut shell = Self::of_stranger(app, uri);
        shell.flash = read_cookie(headers, super::shell::FLASH_COOKIE);
        if let Some(secret) = read_cookie(headers, SESSION_COOKIE)
            && let Some(user) = app.services.authenticate(Purpose::Session, &secret).await?
        {
            shell.time_zone = app.store.read().await?.owner(user.id).await?.zone();
            shell.user = Some(user);
        }
        Ok(shell)
    }
}

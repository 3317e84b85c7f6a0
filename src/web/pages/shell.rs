//! What every page has round its content, and the ways in which a handler answers.

use std::sync::Arc;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{Html, IntoResponse, Redirect, Response};
use jiff::tz::TimeZone;

use super::cookies::{FLASH_COOKIE, SESSION_COOKIE, cookie, read_cookie};
use crate::model::{Id, IdPrefix, Span, Time};
use crate::services::users::User;
use crate::services::{self, ServiceError, profile, sessions};
use crate::web::App;
use crate::web::problem::Problem;

/// In bytes. Encoded, it must fit a cookie.
const LONGEST_FLASH: usize = 1000;

/// Every template that extends the layout has one, named `shell`.
#[derive(Clone)]
pub(super) struct Shell {
    pub user: Option<User>,
    pub path: String,
    pub has_inbox: bool,
    pub id_prefix: IdPrefix,
    pub time_zone: TimeZone,
    /// What the last action has to say.
    pub flash: Option<String>,
}

pub(super) struct Link {
    pub label: &'static str,
    pub path: &'static str,
    pub is_current: bool,
}

/// Pages that share one place in the navigation, which is the first one's.
const SECTIONS: [[(&str, &str); 3]; 2] = [
    [
        ("Subscriptions", "/subscriptions"),
        ("Mutes", "/mutes"),
        ("Teams", "/teams"),
    ],
    [
        ("Things", "/things"),
        ("Quality", "/quality"),
        ("Federation", "/federation"),
    ],
];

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
            id_prefix: app.services.id_prefix().clone(),
            time_zone: TimeZone::UTC,
            flash: None,
        }
    }

    pub async fn of(app: &App, uri: &Uri, headers: &HeaderMap) -> Result<Self, PageError> {
        let mut shell = Self::of_stranger(app, uri);
        shell.flash = read_cookie(headers, FLASH_COOKIE);
        if let Some(secret) = read_cookie(headers, SESSION_COOKIE)
            && let Some(user) = sessions::user(&app.services, &secret).await?
        {
            shell.time_zone = profile::get(&app.services, &user).await?.zone();
            shell.user = Some(user);
        }
        Ok(shell)
    }

    /// The pages of this one's section, if it is in one.
    pub fn tabs(&self) -> Vec<Link> {
        let section = SECTIONS.into_iter().find(|section| {
            self.user.is_some() && section.iter().any(|(_, path)| self.path == *path)
        });
        section
            .into_iter()
            .flatten()
            .map(|(label, path)| Link {
                label,
                path,
                is_current: self.path == path,
            })
            .collect()
    }

    pub fn navigation(&self) -> Vec<Link> {
        let Some(user) = &self.user else {
            return Vec::new();
        };
        let links = [
            ("Incidents", "/", true),
            ("Inbox", "/inbox", self.has_inbox),
            ("Subscriptions", "/subscriptions", true),
            ("Things", "/things", true),
            ("Channels", "/channels", true),
            ("History", "/reports", true),
            ("Sources", "/admin/sources", user.admin),
            ("Users", "/admin/users", user.admin),
            ("Cluster", "/admin/cluster", user.admin),
            ("Profile", "/profile", true),
        ];
        let is_current = |path: &str| match path {
            "/" => self.path == "/" || self.path.starts_with("/incidents"),
            _ => {
                self.path.starts_with(path)
                    || self.tabs().first().is_some_and(|first| first.path == path)
            }
        };
        let shown = links.into_iter().filter(|link| link.2);
        shown
            .map(|(label, path, _)| Link {
                label,
                path,
                is_current: is_current(path),
            })
            .collect()
    }

    /// An ID as addresses and forms have it.
    pub fn id(&self, id: &Id) -> String {
        self.id_prefix.show(*id)
    }

    /// A moment in the visitor's time zone.
    pub fn time(&self, time: &Time) -> String {
        time.timestamp()
            .to_zoned_datetime(self.time_zone.clone())
            .strftime("%Y-%m-%d %H:%M:%S %Z")
            .to_string()
    }

    /// How long ago a moment was, or how far off it is, in its largest unit.
    pub fn ago(&self, time: &Time) -> String {
        let seconds = (Time::now().0 - time.0) / 1000;
        let span = match seconds.abs() {
            0 => return "just now".to_owned(),
            count @ ..60 => format!("{count} s"),
            count @ ..3600 => format!("{} min", count / 60),
            count @ ..172_800 => format!("{} h", count / 3600),
            count => format!("{} days", count / 86_400),
        };
        if seconds > 0 {
            format!("{span} ago")
        } else {
            format!("in {span}")
        }
    }
}

pub(super) type Routes = axum::Router<Arc<App>>;
pub(super) type Rendered = Result<Response, PageError>;

pub(super) fn is_from_htmx(headers: &HeaderMap) -> bool {
    headers.contains_key("hx-request")
}

/// Answers with a page or a fragment.
pub(super) fn render(template: &impl Template) -> Rendered {
    let html = template
        .render()
        .map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(Html(html).into_response())
}

/// Answers a form with a redirect to a page that says what was done, unless `flash` is empty.
pub(super) fn redirect(path: &str, flash: &str) -> Rendered {
    let flash = &flash[..flash.floor_char_boundary(LONGEST_FLASH)];
    let flash = (!flash.is_empty()).then(|| cookie(FLASH_COOKIE, flash, Span::minutes(1)));
    Ok((flash, Redirect::to(path)).into_response())
}

/// Sets apart a refusal of the input, which a form shows beside itself.
pub(super) fn refusable<T>(outcome: services::Result<T>) -> Result<Result<T, String>, PageError> {
    match outcome {
        Ok(done) => Ok(Ok(done)),
        Err(ServiceError::Invalid(cause) | ServiceError::Forbidden(cause)) => {
            Ok(Err(sentence(&cause)))
        }
        Err(other) => Err(other.into()),
    }
}

/// A refusal's words as a page shows them.
pub(super) fn sentence(detail: &str) -> String {
    let mut sentence = detail.to_owned();
    let first_word = detail.split(' ').next().unwrap_or_default();
    // An address or a setting's name stays as it is written.
    if first_word.bytes().all(|byte| byte.is_ascii_lowercase())
        && let Some(initial) = sentence.get_mut(..1)
    {
        initial.make_ascii_uppercase();
    }
    if !detail.ends_with(['.', '?', '!']) {
        sentence.push('.');
    }
    sentence
}

/// Goes out as plain text, which [`finish`](super::frame::finish) makes a page of.
pub(super) enum PageError {
    SignIn,
    Refused(Problem),
}

impl<E: Into<Problem>> From<E> for PageError {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        match self {
            Self::SignIn => StatusCode::UNAUTHORIZED.into_response(),
            Self::Refused(problem) => (problem.status, problem.detail).into_response(),
        }
    }
}

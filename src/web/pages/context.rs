//! Extractors for the signed-in user, and for the data that the layout needs on every page.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use jiff::tz::TimeZone;

use super::PageError;
use super::cookies::{FLASH_COOKIE, SESSION_COOKIE, read_cookie};
use super::forms::Stamp;
use crate::model::{Id, IdPrefix, Time};
use crate::services::access::AdminRights;
use crate::services::users::User;
use crate::services::{profile, sessions};
use crate::web::App;
use crate::web::problem::Problem;

/// Every template that extends the layout has a field of this type, named `context`.
#[derive(Clone)]
pub(super) struct PageContext {
    pub user: Option<User>,
    pub path: String,
    pub has_inbox: bool,
    pub id_prefix: IdPrefix,
    pub time_zone: TimeZone,
    /// The confirmation of the previous action, shown once.
    pub flash: Option<String>,
    /// The file that manages each of the page's channels, subscriptions and mutes, if one does.
    pub managing_files: HashMap<Id, String>,
}

pub(super) struct NavLink {
    pub label: &'static str,
    pub path: &'static str,
    pub is_current: bool,
}

/// Groups of pages that are shown as tabs. Only the first of a group is in the navigation bar.
const SECTIONS: [&[(&str, &str)]; 2] = [
    &[
        ("Subscriptions", "/subscriptions"),
        ("Mutes", "/mutes"),
        ("Teams", "/teams"),
        ("Changes", "/changes"),
    ],
    &[
        ("Things", "/things"),
        ("Quality", "/quality"),
        ("Federation", "/federation"),
    ],
];

impl FromRequestParts<Arc<App>> for PageContext {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        Self::of(app, &parts.uri, &parts.headers).await
    }
}

impl PageContext {
    pub fn anonymous(app: &App, uri: &Uri) -> Self {
        Self {
            user: None,
            path: uri.path().to_owned(),
            has_inbox: app.settings.inbox.is_some(),
            id_prefix: app.services.id_prefix().clone(),
            time_zone: TimeZone::UTC,
            flash: None,
            managing_files: HashMap::new(),
        }
    }

    pub async fn of(app: &App, uri: &Uri, headers: &HeaderMap) -> Result<Self, PageError> {
        let mut context = Self::anonymous(app, uri);
        context.flash = read_cookie(headers, FLASH_COOKIE);
        if let Some(secret) = read_cookie(headers, SESSION_COOKIE)
            && let Some(user) = sessions::user(&app.services, &secret).await?
        {
            context.time_zone = profile::get(&app.services, &user).await?.zone();
            context.user = Some(user);
        }
        Ok(context)
    }

    /// The tabs of the current page's section, if it has one.
    pub fn tabs(&self) -> Vec<NavLink> {
        let section = SECTIONS.into_iter().find(|section| {
            self.user.is_some() && section.iter().any(|(_, path)| self.path == *path)
        });
        section
            .into_iter()
            .flatten()
            .map(|&(label, path)| NavLink {
                label,
                path,
                is_current: self.path == path,
            })
            .collect()
    }

    pub fn navigation(&self) -> Vec<NavLink> {
        let Some(user) = &self.user else {
            return Vec::new();
        };
        let entries = [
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
        let visible = entries.into_iter().filter(|link| link.2);
        visible
            .map(|(label, path, _)| NavLink {
                label,
                path,
                is_current: is_current(path),
            })
            .collect()
    }

    /// An ID in its public form.
    pub fn id(&self, id: &Id) -> String {
        self.id_prefix.show(*id)
    }

    /// A time in the user's time zone.
    pub fn time(&self, time: &Time) -> String {
        time.timestamp()
            .to_zoned_datetime(self.time_zone.clone())
            .strftime("%Y-%m-%d %H:%M:%S %Z")
            .to_string()
    }

    /// A time relative to now, in its largest unit: "3 min ago" or "in 2 h".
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

/// A user who is signed in. Anyone else is sent to the sign-in page.
pub(super) struct Viewer {
    pub user: User,
    pub context: PageContext,
}

impl FromRequestParts<Arc<App>> for Viewer {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let context = PageContext::from_request_parts(parts, app).await?;
        let mut user = context.user.clone().ok_or(PageError::SignIn)?;
        user.page_version = (parts.extensions.get::<Stamp>()).and_then(|stamp| stamp.version);
        app.concurrency.admit(&user, parts).await;
        Ok(Self { user, context })
    }
}

/// A [`Viewer`] who is an admin.
pub(super) struct Admin(pub Viewer, pub AdminRights);

impl FromRequestParts<Arc<App>> for Admin {
    type Rejection = PageError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, PageError> {
        let viewer = Viewer::from_request_parts(parts, app).await?;
        let rights = AdminRights::of(&viewer.user);
        let rights = rights.ok_or_else(|| Problem::forbidden("this page is for admins"))?;
        Ok(Self(viewer, rights))
    }
}

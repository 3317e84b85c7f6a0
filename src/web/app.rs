//! The state that all handlers share.

use std::path::PathBuf;
use std::sync::Arc;

use prometheus_client::registry::Registry;

use super::body::Admission;
use super::concurrency::UserConcurrency;
use super::metrics::WebMetrics;
use super::problem::Problem;
use crate::federation::Federation;
use crate::model::Id;
use crate::runtime::Runtime;
use crate::services::Services;
use crate::services::users::User;

/// The part of the configuration that the web layer reads.
pub(crate) struct WebSettings {
    /// The scheme, the host and any path, without a trailing slash.
    pub public_url: String,

    /// The proxies whose `X-Forwarded-For` header is trusted.
    pub trusted_proxies: Vec<ipnet::IpNet>,

    /// The folder of mails that the inbox page shows. Only the demo has one.
    pub inbox: Option<PathBuf>,
}

impl WebSettings {
    /// The path of `public_url`: empty, or starting with a slash.
    pub(super) fn base_path(&self) -> &str {
        let after_scheme = self.public_url.split_once("://").unwrap_or_default().1;
        after_scheme.find('/').map_or("", |at| &after_scheme[at..])
    }

    pub(super) fn origin(&self) -> &str {
        &self.public_url[..self.public_url.len() - self.base_path().len()]
    }
}

pub(crate) struct App {
    pub services: Arc<Services>,
    pub runtime: Arc<Runtime>,
    pub federation: Arc<Federation>,
    pub settings: WebSettings,
    pub(super) admission: Admission,
    pub(super) concurrency: UserConcurrency,
    pub(super) metrics: WebMetrics,
}

pub(super) type AppState = axum::extract::State<Arc<App>>;

impl App {
    pub fn new(
        services: Arc<Services>,
        runtime: Arc<Runtime>,
        federation: Arc<Federation>,
        settings: WebSettings,
        registry: Registry,
    ) -> Self {
        Self {
            admission: Admission::new(services.language.limits.view_size),
            concurrency: UserConcurrency::default(),
            metrics: WebMetrics::new(registry),
            services,
            runtime,
            federation,
            settings,
        }
    }

    /// The `team` key of a response: the owner's ID, or `None` if the owner is the user.
    pub(super) fn show_team(&self, user: &User, owner: Id) -> Option<String> {
        (owner != user.id).then(|| self.show_id(owner))
    }

    pub(super) fn show_id(&self, id: Id) -> String {
        self.services.id_prefix().show(id)
    }

    /// Parses a public ID. A malformed one, or another installation's, gives "no such `what`".
    pub(super) fn read_id(&self, text: &str, what: &'static str) -> Result<Id, Problem> {
        let id = self.services.id_prefix().read(text);
        id.ok_or_else(|| Problem::not_found(what))
    }

    /// Parses a list's `after` parameter.
    pub(super) fn read_cursor(&self, text: Option<&str>) -> Result<Option<Id>, Problem> {
        let read = |text| {
            self.services
                .id_prefix()
                .read(text)
                .ok_or_else(Problem::bad_cursor)
        };
        text.map(read).transpose()
    }

    /// Parses an optional team ID. A malformed one becomes an unused ID, which the service rejects.
    pub(super) fn read_team(&self, text: Option<&str>) -> Option<Id> {
        let text = text.filter(|text| !text.is_empty())?;
        Some(self.services.id_prefix().read_or_unused(text))
    }
}

impl AsRef<Admission> for App {
    fn as_ref(&self) -> &Admission {
        &self.admission
    }
}

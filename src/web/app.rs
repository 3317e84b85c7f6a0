//! The state that all handlers share.

use std::path::PathBuf;
use std::sync::Arc;

use prometheus_client::registry::Registry;

use super::body::Admission;
use super::metrics::Monitor;
use super::problem::Problem;
use crate::federation::Federation;
use crate::model::Id;
use crate::runtime::Runtime;
use crate::services::Services;
use crate::services::users::User;

/// What the pages need to know of the configuration.
pub(crate) struct Settings {
    /// A scheme and a host, with no slash after them.
    pub public_url: String,

    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<ipnet::IpNet>,

    /// The folder of mails that the inbox page shows. Only the demo has one.
    pub inbox: Option<PathBuf>,
}

pub(crate) struct App {
    pub services: Arc<Services>,
    pub runtime: Arc<Runtime>,
    pub federation: Arc<Federation>,
    pub settings: Settings,
    pub(super) admission: Admission,
    pub(super) monitor: Monitor,
}

pub(super) type Shared = axum::extract::State<Arc<App>>;

impl App {
    pub fn new(
        services: Arc<Services>,
        runtime: Arc<Runtime>,
        federation: Arc<Federation>,
        settings: Settings,
        registry: Registry,
    ) -> Self {
        Self {
            admission: Admission::new(services.language.limits.view_size),
            monitor: Monitor::new(registry),

            services,
            runtime,
            federation,
            settings,
        }
    }

    /// An owner as the `team` of something that this user sees.
    pub(super) fn show_team(&self, user: &User, owner: Id) -> Option<String> {
        (owner != user.id).then(|| self.show_id(owner))
    }

    pub(super) fn show_id(&self, id: Id) -> String {
        self.services.id_prefix().show(id)
    }

    /// Another installation's ID names no `what` here.
    pub(super) fn read_id(&self, text: &str, what: &'static str) -> Result<Id, Problem> {
        let id = self.services.id_prefix().read(text);
        id.ok_or_else(|| Problem::not_found(what))
    }

    /// The ID after which a list goes on.
    pub(super) fn read_cursor(&self, text: Option<&str>) -> Result<Option<Id>, Problem> {
        let read = |text| {
            self.services
                .id_prefix()
                .read(text)
                .ok_or_else(Problem::bad_cursor)
        };
        text.map(read).transpose()
    }

    /// The team that a request names, if any. An unknown one is refused where it is used.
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

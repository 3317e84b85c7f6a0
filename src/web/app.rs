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
use crate::sources::SourceConfig;
use crate::store::{Location, Store};

/// What the pages need to know of the configuration.
pub(crate) struct Settings {
    /// A scheme and a host, with no slash after them.
    pub public_url: String,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub configuration_file: Option<PathBuf>,
    pub database: Location,
    pub data_folders: Vec<PathBuf>,
    /// Whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<ipnet::IpNet>,
    /// The sources of the configuration file.
    pub sources: Vec<SourceConfig>,
    /// The folder of mails that the inbox page shows. Only the demo has one.
    pub inbox: Option<PathBuf>,
}

pub(crate) struct App {
    pub store: Store,
    pub services: Services,
    pub runtime: Arc<Runtime>,
    pub federation: Arc<Federation>,
    pub settings: Settings,
    pub(super) admission: Admission,
    pub(super) monitor: Monitor,
    pub(super) running_sources: super::saved_sources::Running,
}

pub(super) type Shared = axum::extract::State<Arc<App>>;

impl App {
    pub fn new(
        store: Store,
        services: Services,
        runtime: Arc<Runtime>,
        federation: Arc<Federation>,
        settings: Settings,
        registry: Registry,
    ) -> Self {
        Self {
            store,
            admission: Admission::new(services.language.limits.view_size),
            monitor: Monitor::new(registry),
            running_sources: Default::default(),
            services,
            runtime,
            federation,
            settings,
        }
    }

    pub(super) fn require_ready(&self) -> Result<(), Problem> {
        match self.runtime.is_ready() {
            true => Ok(()),
            false => Err(Problem::unavailable(
                "the service is starting or stopping; try again",
            )),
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
        Some(self.services.id_prefix().read_or_none(text))
    }
}

impl AsRef<Admission> for App {
    fn as_ref(&self) -> &Admission {
        &self.admission
    }
}

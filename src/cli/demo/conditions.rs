//! The demo's subscriptions to changes, trends and groups, with a cause and a level.

use std::sync::Arc;
use std::time::Duration;

use crate::engine::group::{Grouping, Quorum};
use crate::engine::inhibition::Inhibitor;
use crate::engine::levels::Level;
use crate::model::{Id, Severity};
use crate::services::{self, subscriptions};
use crate::store::{Store, Subscription, User};
use crate::web::App;

const STORAGE_JUMP: &str =
    "/Event/Site[StorageLoad[. - previous()/Event/Site/StorageLoad >= 0.05]]";
const CMS_TREND: &str = "/Event/Machine/QueuesInfo/Queue[@VO = 'cms' and \
    @WaitingJobs[. - ago('2m')/Event/Machine/QueuesInfo/Queue[@VO = 'cms']/@WaitingJobs >= 300]]";
const WORKER_DOWN: &str =
    "/Event/Machine[@Hostname[matches(., '^wn[0-9]+')] and DaemonsInfo/Process[@Status < 1]]";
const SITE: &str = "/Event/Machine/@Site";

/// Waits for the sources, since `ago()` is refused until one keeps history.
pub(super) async fn subscribe_when_ready(
    app: Arc<App>,
    store: Store,
    user: User,
    channels: Vec<Id>,
) {
    while !app.runtime.is_ready() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    if let Err(error) = subscribe(&app, store, user, channels).await {
        tracing::warn!(%error, "some of the demo's subscriptions could not be made");
    }
}

async fn subscribe(
    app: &App,
    store: Store,
    mut user: User,
    channels: Vec<Id>,
) -> services::Result<()> {
    user.access = Some(store.read().await?.access_of(user.id).await?);
    let (services, user) = (&app.services, &user);
    let new = |name, event_type: &str, xpath, severity| Subscription {
        event_type: Some(event_type.to_owned()),
        severity,
        ..Subscription::new(name, xpath, channels.clone())
    };
    let sites = Subscription {
        group: Some(Grouping {
            by: SITE.to_owned(),
            at_least: Quorum::Percent(25.0),
        }),
        ..new(
            "A quarter of a site is down",
            "Machine",
            WORKER_DOWN,
            Severity::Critical,
        )
    };
    let cause = subscriptions::add(services, user, vec![sites]).await?[0].id;
    let workers = Subscription {
        inhibited_by: vec![Inhibitor {
            subscription: cause,
            key: Some(SITE.to_owned()),
        }],
        ..new(
            "A worker's daemon is down, unless its site is",
            "Machine",
            WORKER_DOWN,
            Severity::Info,
        )
    };
    let storage = Subscription {
        levels: vec![Level {
            severity: Severity::Critical,
            xpath: "/Event/Site[StorageLoad > 0.9]".to_owned(),
            channels: Vec::new(),
        }],
        ..new(
            "Storage is nearly full",
            "Site",
            "/Event/Site[StorageLoad > 0.8]",
            Severity::Warning,
        )
    };
    let jumps = new(
        "Storage load has jumped",
        "Site",
        STORAGE_JUMP,
        Severity::Info,
    );
    let trend = new(
        "CMS jobs are piling up fast",
        "Machine",
        CMS_TREND,
        Severity::Warning,
    );
    subscriptions::add(services, user, vec![workers, storage, jumps, trend])
        .await
        .map(drop)
}

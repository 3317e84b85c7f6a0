//! One node's side of the controller: what it sends, what it asks and what it follows.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::requests::*;
use crate::cluster::{Cluster, Request, SingletonJob};
use crate::model::{Id, Span, Time, lock};
use crate::qoi::{
    self, Advice, CapabilityProfile, Controller, Declaration, Declared, Forecast,
    GLOBAL_PROPERTIES, PublisherSpec, QualityError, ReportedThings, Subscriber, ValueRange,
    ViewMetrics,
};
use crate::runtime::settings::RuntimeConfig;
use crate::sources::SourceStats;
use crate::store::quality::SourceAdaptation;
use crate::store::{Db, Result};

/// The controller notices subscriptions that another process has saved within this time.
pub(in crate::runtime) const CHECK_INTERVAL: Span = Span(500);
/// Each key of a view counts as one. Further observations are dropped, which only makes the
/// measured quality look worse.
const MAX_UNSENT: usize = 200_000;
const FORWARD_INTERVAL: Duration = Duration::from_millis(20);

/// A running source with the ID of its record. An edited source is another `Arc`.
pub(in crate::runtime) type RegisteredPublisher = Arc<(Id, PublisherSpec)>;

/// The inner error is the controller's rejection; the outer one, a failure to reach the controller.
type Checked<T> = Result<std::result::Result<T, QualityError>>;

pub(crate) struct Quality {
    cluster: Arc<Cluster>,
    has_other_nodes: bool,
    settings: qoi::QoiSettings,
    clock: fn() -> Time,
    /// Up to date only while this node runs the job.
    controller: Mutex<Controller>,
    /// Wakes the job when the controller has something to do.
    pub(in crate::runtime) has_work: Notify,
    /// The maps go by the source's name.
    pub(in crate::runtime) publishers: Mutex<BTreeMap<String, RegisteredPublisher>>,
    pub(in crate::runtime) steering: watch::Sender<HashMap<String, SourceAdaptation>>,
    pub(in crate::runtime) source_stats: watch::Sender<HashMap<String, SourceStats>>,
    /// Observations for the controller on another node, with their size.
    unsent: Mutex<(Vec<QualityObservation>, usize)>,
    has_unsent: Notify,
}

impl Quality {
    pub(in crate::runtime) fn new(
        settings: &RuntimeConfig,
        cluster: Arc<Cluster>,
        has_other_nodes: bool,
    ) -> Self {
        Self {
            cluster,
            has_other_nodes,
            settings: settings.qoi.clone(),
            clock: settings.clock,
            controller: Mutex::new(Controller::new(settings.qoi.clone())),
            has_work: Notify::new(),
            publishers: Mutex::default(),
            steering: watch::Sender::default(),
            source_stats: watch::Sender::default(),
            unsent: Mutex::default(),
            has_unsent: Notify::new(),
        }
    }

    pub fn observe(&self, observation: QualityObservation) {
        if self.cluster.is_running(SingletonJob::Expectations) {
            return self.record(observation);
        }
        let (unsent, size) = &mut *lock(&self.unsent);
        if self.has_other_nodes && *size < MAX_UNSENT {
            *size += match &observation {
                QualityObservation::View {
                    things: ViewThings::Keys(keys),
                    ..
                } => 1 + keys.len(),
                _ => 1,
            };
            unsent.push(observation);
            self.has_unsent.notify_one();
        }
    }

    /// Returns once the controller has acted on all that it was sent, or can't be reached.
    pub async fn negotiate(&self) {
        if let Err(error) = self.call(Negotiate).await {
            tracing::warn!("{error}");
        }
    }

    /// Empty while the controller is starting, or is moving to another node.
    pub async fn assess(&self, subscriptions: Vec<Id>) -> HashMap<Id, Assessment> {
        if subscriptions.is_empty() {
            return HashMap::new();
        }
        let ids = subscriptions.iter().map(|id| id.0).collect();
        let assessments = self.call(Assess(ids)).await.unwrap_or_default();
        subscriptions.into_iter().zip(assessments).collect()
    }

    /// What the sources of a type offer, in the order of their rank.
    pub async fn profiles(&self, event_type: &str) -> Result<Vec<CapabilityProfile>> {
        self.call(GetProfiles(event_type.to_owned())).await
    }

    /// The distinct ranges of a property that subscribers require of a type's sources.
    pub async fn required(&self, event_type: &str, property: &str) -> Result<Vec<ValueRange>> {
        let request = GetRequired(event_type.to_owned(), property.to_owned());
        self.call(request).await
    }

    pub async fn dry_run(&self, subscriber: Subscriber) -> Checked<Forecast> {
        // Checked here, because an infinite bound would not survive the trip as JSON.
        let event_type = Some(subscriber.event_type.as_str());
        match (self.settings).check_expectations(event_type, &subscriber.expectations) {
            Ok(()) => self.call(DryRun(subscriber)).await,
            Err(invalid) => Ok(Err(invalid)),
        }
    }

    /// Durably replaces the capabilities that a publisher declares. Returns its advice after that.
    pub async fn declare(&self, source: &str, declaration: Declaration) -> Checked<Vec<Advice>> {
        self.call(Declare(source.to_owned(), declaration)).await
    }

    pub fn advice(&self, source: &str) -> Vec<Advice> {
        let steering = self.steering.borrow();
        let advice = steering.get(source).map(|one| one.advice.clone());
        advice.unwrap_or_default()
    }

    /// The time between a source's polls, while expectations have changed it.
    pub fn adapted_period(&self, source: &str) -> Option<Span> {
        self.steering.borrow().get(source)?.period
    }

    /// For a downstream broker: the statistics and the capabilities of the source that leads a type.
    pub async fn offer(&self, event_type: &str) -> Result<(SourceStats, Declaration)> {
        let profiles = self.profiles(event_type).await?;
        let Some(lead) = profiles
            .iter()
            .find(|profile| profile.leads)
            .or(profiles.first())
        else {
            return Ok(Default::default());
        };
        let declared = lead.capabilities.iter().filter_map(|capability| {
            let reach = capability.reach.unwrap_or_default();
            let value = match capability.property.as_str() {
                "sampling_rate" if reach.max.is_some() => None,
                // Each broker measures these itself.
                "sampling_rate" | "latency" | "age" | "completeness" | "alternatives" => {
                    return None;
                }
                name if GLOBAL_PROPERTIES.contains(&name) => return None,
                _ => Some(capability.value),
            };
            let declared = Declared {
                value,
                min: reach.min,
                max: reach.max,
                cost: capability.cost,
            };
            Some((capability.property.clone(), declared))
        });
        let declared = declared.collect();
        let stats = self.call(GetSourceStats(lead.source.clone())).await?;
        Ok((stats, declared))
    }

    /// Returns when any source has had another view, or after the timeout.
    pub async fn await_view(&self, timeout: Span) -> Result<()> {
        self.call(AwaitView(timeout)).await
    }

    /// A source has started or was edited. The controller learns of it at its next negotiation.
    pub(in crate::runtime) fn add_publisher(&self, record: Id, publisher: PublisherSpec) {
        lock(&self.publishers).insert(publisher.name.clone(), Arc::new((record, publisher)));
    }

    pub(in crate::runtime) fn remove_publisher(&self, name: &str) {
        lock(&self.publishers).remove(name);
    }

    /// For a node that does not run the controller.
    pub(in crate::runtime) async fn load_steering(&self, db: &mut Db) -> Result<()> {
        let stored = db.source_adaptations().await?.into_iter();
        let stored: HashMap<_, _> = stored.map(|one| (one.name.clone(), one)).collect();
        (self.steering)
            .send_if_modified(|known| std::mem::replace(known, stored.clone()) != stored);
        Ok(())
    }

    /// Sends this node's observations to the controller's node, until the future is dropped. Lost
    /// ones are not sent again, because late arrivals would look like a burst.
    pub(in crate::runtime) async fn forward_observations(&self) {
        loop {
            self.has_unsent.notified().await;
            let (observations, _) = std::mem::take(&mut *lock(&self.unsent));
            if !observations.is_empty() {
                self.call(Observe(observations)).await.ok();
            }
            tokio::time::sleep(FORWARD_INTERVAL).await;
        }
    }

    pub(in crate::runtime) fn controller(&self) -> MutexGuard<'_, Controller> {
        lock(&self.controller)
    }

    /// Gives the local controller an input, and wakes its job if there is then something to do.
    pub(in crate::runtime) fn with_controller<T>(
        &self,
        handle: impl FnOnce(&mut Controller, Time) -> T,
    ) -> T {
        let (mut controller, now) = (self.controller(), (self.clock)());
        let handled = handle(&mut controller, now);
        if (controller.poll_deadline()).is_some_and(|deadline| deadline < now + CHECK_INTERVAL) {
            self.has_work.notify_one();
        }
        handled
    }

    /// Gives an observation to the local controller.
    pub(in crate::runtime) fn record(&self, observation: QualityObservation) {
        self.with_controller(|controller, now| match observation {
            QualityObservation::View {
                source,
                things,
                newest,
                took,
            } => {
                let (things, count) = match &things {
                    ViewThings::Count(count) => (ReportedThings::Count(*count), *count),
                    ViewThings::Keys(keys) => (ReportedThings::Keys(keys), keys.len()),
                };
                controller.handle_view(
                    &source,
                    ViewMetrics {
                        things,
                        newest,
                        took,
                    },
                    now,
                );
                self.source_stats.send_modify(|all| {
                    let stats = all.entry(source).or_default();
                    *stats = SourceStats {
                        views: stats.views + 1,
                        things: count,
                        newest,
                    };
                });
            }
            QualityObservation::FailedPoll { source, took } => {
                controller.handle_failed_poll(&source, took, now)
            }
            QualityObservation::Health { source, is_ok } => {
                controller.handle_health(&source, is_ok, now)
            }
            QualityObservation::Following {
                source,
                is_following,
            } => controller.handle_following(&source, is_following, now),
            QualityObservation::NoticeSent {
                subscription,
                latency,
            } => controller.handle_notice_sent(Id(subscription), latency, now),
            QualityObservation::GlobalState {
                event_type,
                figures,
            } => controller.handle_global_state(&event_type, figures, now),
        })
    }

    async fn call<R: Request>(&self, request: R) -> Result<R::Response> {
        self.cluster.call(SingletonJob::Expectations, request).await
    }
}

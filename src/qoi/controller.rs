//! The ExpectationController: the interface between the service and the rest of this module.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::balancer::{Negotiation, sources_named};
use super::coordinator::{self, EffectSink};
use super::forecast::{Forecast, forecast};
use super::property::Property;
use super::registry::{DeliveryPolicy, Registry, TrackedSource, TrackedSubscription};
use super::{
    Action, AdaptationOutcome, CapabilityProfile, Declaration, Declared, Effect, ExpectationState,
    Feedback, GLOBAL_PROPERTIES, PublisherSpec, QoiSettings, QualityError, SourceQualityState,
    Subscriber, ValueRange, ViewMetrics,
};
use crate::model::{Id, Span, Time};

#[derive(Debug, Default)]
pub(crate) struct Controller {
    settings: QoiSettings,
    registries: BTreeMap<Arc<str>, Registry>,
    source_types: HashMap<String, Arc<str>>,
    subscription_types: HashMap<Id, Arc<str>>,
    /// Effects that a `handle_*` call caused directly, kept for the next `poll_effects`.
    effects: Vec<Effect>,
}

impl Controller {
    pub fn new(settings: QoiSettings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    #[cfg(test)]
    pub fn settings(&self) -> &QoiSettings {
        &self.settings
    }

    /// Registers a source that starts or was edited. A starting source is assumed to run at its
    /// `every` and without advice. `stored` is its state from before a restart.
    pub fn handle_source(
        &mut self,
        publisher: PublisherSpec,
        stored: Option<SourceQualityState>,
        now: Time,
    ) {
        if self
            .source_types
            .get(&publisher.name)
            .is_some_and(|old| **old != publisher.event_type)
        {
            self.handle_source_gone(&publisher.name);
        }
        let (event_type, registry) = registry_for(&mut self.registries, &publisher.event_type);
        self.source_types.insert(publisher.name.clone(), event_type);
        if let Some(source) = registry.source_mut(&publisher.name) {
            source.configure(publisher, &self.settings, now);
        } else {
            let source =
                TrackedSource::new(publisher, stored.unwrap_or_default(), &self.settings, now);
            if source.was_pinned() {
                registry.leader = Some(source.name.clone());
            }
            registry.sources.push(source);
        }
        registry.sources.sort_by_key(|source| source.rank);
        registry.renegotiate_all();
    }

    /// Forgets a removed source. The caller deletes its stored state and its samples.
    pub fn handle_source_gone(&mut self, name: &str) {
        if let Some(registry) = self
            .source_types
            .remove(name)
            .and_then(|event_type| self.registries.get_mut(&event_type))
        {
            registry.sources.retain(|source| &*source.name != name);
            registry.renegotiate_all();
        }
    }

    pub fn handle_view(&mut self, name: &str, view: ViewMetrics, now: Time) {
        let window = self.settings.window;
        if let Some(source) = self.source_mut(name) {
            source.monitorlets.record_view(view, window, now);
            source.measure_if_first_view(now);
        }
    }

    /// Counts the poll's time against the budget, and marks the source unhealthy until
    /// `handle_health` says otherwise.
    pub fn handle_failed_poll(&mut self, name: &str, took: Span, now: Time) {
        if let Some(source) = self.source_mut(name) {
            source.monitorlets.record_poll_time(took);
        }
        self.handle_health(name, false, now);
    }

    /// Says whether a polled source is up to date by a database's log. It then has a view each
    /// [`FOLLOW_HEARTBEAT`](super::FOLLOW_HEARTBEAT). Repeating the same value has no effect.
    pub fn handle_following(&mut self, name: &str, is_following: bool, now: Time) {
        if let Some(source) = self.source_mut(name) {
            source.set_following(is_following, now);
        }
    }

    /// `healthy` means that the source's status is `ok`. Repeating the same value has no effect.
    pub fn handle_health(&mut self, name: &str, healthy: bool, now: Time) {
        if let Some(source) = self.source_mut(name)
            && source.unhealthy_since.is_none() != healthy
        {
            source.unhealthy_since = (!healthy).then_some(now);
            source.measure_at = now;
        }
    }

    /// Sets the federation's values for a type, in the order of [`GLOBAL_PROPERTIES`]. They apply
    /// to each source of the type.
    pub fn handle_global_state(&mut self, event_type: &str, values: [Option<f64>; 3], now: Time) {
        let Some(registry) = self.registries.get_mut(event_type) else {
            return;
        };
        let global = std::iter::zip(GLOBAL_PROPERTIES, values)
            .filter_map(|(name, value)| Some((Property::named(name), Declared::fixed(value?))))
            .collect();
        for source in &mut registry.sources {
            registry.needs_plan |= source.set_global_state(&global, &self.settings, now);
        }
    }

    /// Sets which sources report the same things. Each group names all the sources of some thing.
    pub fn handle_coverage(&mut self, event_type: &str, groups: Vec<Vec<String>>, now: Time) {
        if let Some(registry) = self.registries.get_mut(event_type) {
            registry.coverage.update(groups, self.settings.window, now);
            registry.update_contributors(now);
        }
    }

    /// The types with expectations and several sources. They need `handle_coverage` at least once
    /// a window.
    pub fn types_needing_coverage(&self) -> Vec<String> {
        let types = (self.registries.iter()).filter(|(_, registry)| {
            registry.sources.len() > 1 && !registry.subscriptions.is_empty()
        });
        types.map(|(name, _)| name.to_string()).collect()
    }

    /// Whether a type has several sources, and no recent `handle_coverage`.
    pub fn lacks_coverage(&self, event_type: &str, now: Time) -> bool {
        self.registries.get(event_type).is_some_and(|registry| {
            registry.sources.len() > 1
                && !registry.coverage.is_newer_than(now - self.settings.window)
        })
    }

    /// Replaces the publisher's previous declaration. An invalid declaration changes nothing.
    pub fn handle_declaration(
        &mut self,
        name: &str,
        declaration: Declaration,
        now: Time,
    ) -> Result<(), QualityError> {
        let unknown = || QualityError::new(name, "there is no such source");
        let registry = self
            .source_types
            .get(name)
            .and_then(|event_type| self.registries.get_mut(event_type))
            .ok_or_else(unknown)?;
        let source = registry.source_mut(name).ok_or_else(unknown)?;
        let ranges_and_costs = |source: &TrackedSource| -> Vec<_> {
            let offered = source.offered.iter();
            offered
                .map(|(property, declared)| (property.clone(), declared.reach(), declared.cost))
                .collect()
        };
        let before = ranges_and_costs(source);
        source.declare(declaration, &self.settings, now)?;
        // Watchdogs see only values, so a new range or cost needs a review of underserved
        // subscriptions.
        if ranges_and_costs(source) != before {
            registry.review_at = now;
        }
        registry.needs_plan = true;
        Ok(())
    }

    /// Registers, updates, suspends or resumes a subscription's expectations. They must have passed
    /// [`QoiSettings::check_expectations`]. `stored` is their state from before a restart.
    pub fn handle_subscription(
        &mut self,
        id: Id,
        subscriber: Subscriber,
        stored: Option<ExpectationState>,
        now: Time,
    ) {
        let retyped = self
            .subscription_types
            .get(&id)
            .is_some_and(|old| **old != subscriber.event_type);
        if retyped || subscriber.expectations.is_empty() {
            self.handle_subscription_gone(id, now);
        }
        if subscriber.expectations.is_empty() {
            return;
        }
        let (event_type, registry) = registry_for(&mut self.registries, &subscriber.event_type);
        self.subscription_types.insert(id, event_type);
        let patience = self.settings.patience;
        let subscription = match registry.revoke(id, self.settings.watchdogs) {
            Some(old) => old.edited(subscriber, now),
            None => TrackedSubscription::start(subscriber, stored, patience, now),
        };
        registry.register(id, subscription, self.settings.watchdogs);
    }

    /// Revokes a subscription's expectations.
    pub fn handle_subscription_gone(&mut self, id: Id, now: Time) {
        if let Some(event_type) = self.subscription_types.remove(&id)
            && let Some(registry) = self.registries.get_mut(&event_type)
            && let Some(mut subscription) = registry.revoke(id, self.settings.watchdogs)
        {
            let mut sink = EffectSink::new(&mut self.effects, &event_type, now);
            let policy = DeliveryPolicy::default();
            sink.set_policy(id, &mut subscription, policy, AdaptationOutcome::Relaxed);
            self.effects.push(Effect::StoreExpectations {
                subscription: id,
                state: None,
            });
        }
    }

    /// Records a sent notice. `latency` runs from the event's `time`, or else from the start of its
    /// poll or push.
    pub fn handle_notice_sent(&mut self, id: Id, latency: Span, now: Time) {
        let Some(registry) = self
            .subscription_types
            .get(&id)
            .and_then(|event_type| self.registries.get_mut(event_type))
        else {
            return;
        };
        if registry
            .subscriptions
            .get_mut(&id)
            .is_some_and(|subscription| subscription.record_latency(latency, now))
        {
            registry.due.insert(id);
        }
    }

    /// Rolls back the plan of an action that had no effect. `error` is logged, so it must hold no
    /// credentials.
    pub fn handle_failure(&mut self, action: &Action, error: &str, now: Time) {
        let event_type = match action {
            Action::SetLeader { event_type, .. } => Some(event_type.as_str()),
            Action::SetPeriod { source, .. } | Action::Advise { source, .. } => self
                .source_types
                .get(source)
                .map(|event_type| &**event_type),
            Action::Limit { subscription, .. } | Action::Expedite { subscription, .. } => self
                .subscription_types
                .get(subscription)
                .map(|event_type| &**event_type),
        };
        if let Some(event_type) = event_type
            && let Some(registry) = self.registries.get_mut(event_type)
        {
            let mut sink = EffectSink::new(&mut self.effects, event_type, now);
            sink.log(
                action,
                AdaptationOutcome::Failed,
                format!("{action}: {error}"),
            );
            coordinator::roll_back(registry, action, now + self.settings.patience);
        }
    }

    /// Runs all monitoring and negotiation that is due, and returns what the service must do, in
    /// order.
    pub fn poll_effects(&mut self, now: Time) -> Vec<Effect> {
        let mut effects = std::mem::take(&mut self.effects);
        self.registries.retain(|event_type, registry| {
            if registry.deadline() <= now {
                let mut sink = EffectSink::new(&mut effects, event_type, now);
                coordinator::advance(registry, &mut sink, &self.settings);
            }
            !(registry.sources.is_empty() && registry.subscriptions.is_empty())
        });
        effects
    }

    /// When `poll_effects` next has work, unless a `handle_*` call comes first. It may be in the
    /// past.
    pub fn poll_deadline(&self) -> Option<Time> {
        let at_once = (!self.effects.is_empty()).then(Time::default);
        self.registries
            .values()
            .map(Registry::deadline)
            .chain(at_once)
            .min()
    }

    /// A subscription's expectations in the order written, with the present values in their reasons.
    pub fn expectations(&self, id: Id, now: Time) -> Vec<Feedback> {
        let Some((registry, subscription)) = self.subscription(id) else {
            return Vec::new();
        };
        let contributors = sources_named(&registry.sources, &registry.contributors);
        let negotiation = Negotiation::new(
            registry,
            registry.leading_source(),
            &contributors,
            &self.settings,
            now,
        );
        let latencies = negotiation.latencies(subscription);
        let DeliveryPolicy { limit, pace, .. } = subscription.policy;
        let pace = pace.unwrap_or(subscription.pace);
        let expectations = subscription.expectations.iter();
        expectations
            .map(|expectation| Feedback {
                reasons: negotiation.reasons(expectation, limit, pace, &latencies),
                ..expectation.feedback()
            })
            .collect()
    }

    /// The share of a subscription's time with an active expectation in which one was satisfied.
    pub fn satisfied_share(&self, id: Id, now: Time) -> Option<f64> {
        self.subscription(id)?.1.satisfied_share(now)
    }

    /// The advice of the last [`Action::Advise`] for the source.
    #[cfg(test)]
    pub fn advice(&self, name: &str) -> Vec<crate::qoi::Advice> {
        let source = self
            .source_types
            .get(name)
            .and_then(|of| self.registries.get(of)?.source(name));
        source.map(TrackedSource::advice).unwrap_or_default()
    }

    /// The capability profiles of a type's sources, by rank.
    pub fn profiles(&self, event_type: &str) -> Vec<CapabilityProfile> {
        let Some(registry) = self.registries.get(event_type) else {
            return Vec::new();
        };
        let leader = registry.leader.as_ref();
        let profile = |source: &TrackedSource| source.profile(leader == Some(&source.name));
        registry.sources.iter().map(profile).collect()
    }

    /// The distinct ranges that expectations require of a property, sorted by their minimum.
    pub fn required(&self, event_type: &str, property: &str) -> Vec<ValueRange> {
        let property = Property::named(property);
        let registry = self.registries.get(event_type).into_iter();
        let mut ranges: Vec<_> = registry
            .flat_map(|registry| registry.watchdogs.all(&property))
            .map(|(range, _)| range)
            .collect();
        ranges.dedup();
        ranges
    }

    /// Negotiates as for a new subscription, but changes nothing.
    pub fn dry_run(&self, subscriber: Subscriber, now: Time) -> Result<Forecast, QualityError> {
        self.settings
            .check_expectations(Some(&subscriber.event_type), &subscriber.expectations)?;
        let empty = Registry::default();
        let registry = self
            .registries
            .get(subscriber.event_type.as_str())
            .unwrap_or(&empty);
        Ok(forecast(registry, subscriber, &self.settings, now))
    }

    fn subscription(&self, id: Id) -> Option<(&Registry, &TrackedSubscription)> {
        let registry = self.registries.get(self.subscription_types.get(&id)?)?;
        Some((registry, registry.subscriptions.get(&id)?))
    }

    fn source_mut(&mut self, name: &str) -> Option<&mut TrackedSource> {
        self.registries
            .get_mut(self.source_types.get(name)?)?
            .source_mut(name)
    }
}

fn registry_for<'a>(
    registries: &'a mut BTreeMap<Arc<str>, Registry>,
    event_type: &str,
) -> (Arc<str>, &'a mut Registry) {
    let entry = registries.entry(event_type.into());
    (entry.key().clone(), entry.or_default())
}

//! The controller's state for one source: what it offers, what is measured, and what it is asked
//! for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Span, Time};
use crate::qoi::capability::Offered;
use crate::qoi::mechanisms::{period_of, rate_of};
use crate::qoi::monitor::{Monitorlets, RangePosition, WindowStats};
use crate::qoi::property::{Property, rounded};
use crate::qoi::{
    Advice, Capability, CapabilityProfile, Declaration, QoiSettings, QualityConfig, QualityError,
    ValueRange,
};

/// How often a source that follows a database's log reports a view, to show that it is up to date.
pub(crate) const FOLLOW_HEARTBEAT: Span = Span(250);
/// The longest time between such a source's polls while they, and not the log, must find the changes.
pub(crate) const FOLLOW_FALLBACK: Span = Span::seconds(30);

/// A source, as it is configured.
#[derive(Clone, Debug)]
pub(crate) struct PublisherSpec {
    pub name: String,
    pub event_type: String,
    /// The source's position in the configuration.
    pub rank: i64,
    /// `None` for a source that pushes.
    pub every: Option<Span>,
    pub config: QualityConfig,
}

/// The part of a source's state that survives a restart. It is stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceQualityState {
    pub(in crate::qoi) declaration: Declaration,
    pub(in crate::qoi) targets: BTreeMap<Property, f64>,
    pub(in crate::qoi) pinned: bool,
    /// Updated only when it halves or doubles, so that the state is seldom written.
    #[serde(rename = "habit")]
    push_interval: Option<Span>,
    known_things: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::qoi) enum Liveness {
    /// No view has come yet, but none is overdue.
    #[default]
    Starting,
    Live,
    /// No view has come for a window, though nothing has failed.
    Stalled,
    Unhealthy,
}

#[derive(Debug, Default)]
pub(in crate::qoi) struct TrackedSource {
    pub name: Arc<str>,
    pub rank: i64,
    pub every: Option<Span>,
    /// For a source with `follow`: whether it learns of changes at once, so that its polls don't matter.
    is_following: Option<bool>,
    config: QualityConfig,
    declaration: Declaration,
    /// The federation's values for the source's type.
    global: Offered,
    /// The configuration, the declaration and the global state together, as generic properties.
    pub offered: Offered,
    pub monitorlets: Monitorlets,
    pub stats: BTreeMap<Property, WindowStats>,
    pub unhealthy_since: Option<Time>,
    /// Until this time, the source's statistics may include an outage.
    pub recovering_until: Time,
    pub liveness: Liveness,
    /// The adaptations in force.
    pub targets: BTreeMap<Property, f64>,
    pub former_targets: BTreeMap<Property, f64>,
    /// The targets were restored or reconfigured, and the service must apply them again.
    pub needs_reapply: bool,
    /// After an action on the source failed, it is not adapted until this time.
    pub backoff_until: Time,
    /// The highest rate that the source's budget allows.
    budget_rate: f64,
    pub measure_at: Time,
    pub sample_at: Time,
    stored: SourceQualityState,
}

impl TrackedSource {
    pub fn new(
        publisher: PublisherSpec,
        stored: SourceQualityState,
        settings: &QoiSettings,
        now: Time,
    ) -> Self {
        let mut source = Self {
            name: publisher.name.as_str().into(),
            declaration: stored.declaration.clone(),
            monitorlets: Monitorlets::new(stored.push_interval, stored.known_things, now),
            targets: stored.targets.clone(),
            budget_rate: f64::INFINITY,
            measure_at: now,
            sample_at: now,
            stored,
            ..Self::default()
        };
        source.configure(publisher, settings, now);
        source
    }

    pub fn configure(&mut self, publisher: PublisherSpec, settings: &QoiSettings, now: Time) {
        self.is_following = None;
        if self.every != publisher.every && self.monitorlets.last_view.is_some() {
            self.monitorlets.restart();
        }
        (self.rank, self.every, self.config) = (publisher.rank, publisher.every, publisher.config);
        self.needs_reapply = !self.targets.is_empty();
        self.monitorlets.period = self.period();
        self.rebuild_offered(settings, now);
    }

    pub fn declare(
        &mut self,
        declaration: Declaration,
        settings: &QoiSettings,
        now: Time,
    ) -> Result<(), QualityError> {
        let mut named = BTreeMap::new();
        for (name, own) in &declaration {
            let invalid = |cause: String| QualityError::new(name, cause);
            let (property, _) = self
                .config
                .translate(name, *own, settings)
                .map_err(invalid)?;
            if self.is_polled() && !property.is_declared() {
                return Err(invalid(
                    "a polled source's range is its sampling_rate setting".into(),
                ));
            }
            if let Some(other) = named.insert(property, name) {
                return Err(invalid(format!("{other} stands for the same property")));
            }
        }
        self.declaration = declaration;
        self.rebuild_offered(settings, now);
        Ok(())
    }

    /// Returns whether the global state has changed.
    pub fn set_global_state(
        &mut self,
        global: &Offered,
        settings: &QoiSettings,
        now: Time,
    ) -> bool {
        let changed = self.global != *global;
        if changed {
            self.global.clone_from(global);
            self.rebuild_offered(settings, now);
        }
        changed
    }

    /// Rebuilds `offered`. Declared values that the configuration no longer allows are left out.
    fn rebuild_offered(&mut self, settings: &QoiSettings, now: Time) {
        let polled = self.is_polled();
        let declared = self.declaration.iter();
        let declared =
            declared.filter_map(|(name, own)| self.config.translate(name, *own, settings).ok());
        self.offered = self.config.capabilities(settings).unwrap_or_default();
        self.offered
            .extend(declared.filter(|(property, _)| !polled || property.is_declared()));
        self.offered.extend(self.global.clone());
        self.measure_at = now;
    }

    /// Has the first view, and the first after a stall, measured at once.
    pub fn measure_if_first_view(&mut self, now: Time) {
        if matches!(self.liveness, Liveness::Starting | Liveness::Stalled) {
            self.measure_at = now;
        }
    }

    pub fn set_following(&mut self, is_following: bool, now: Time) {
        if self.is_following.replace(is_following) == Some(is_following) {
            return;
        }
        (self.monitorlets.period, self.measure_at) = (self.period(), now);
        match is_following {
            true => self.monitorlets.restart(),
            false => self.monitorlets.forget_timing(),
        }
    }

    pub fn is_polled(&self) -> bool {
        self.every.is_some()
    }

    /// Whether adapting the source could help. A stalled publisher may still follow advice.
    pub fn is_usable(&self) -> bool {
        self.liveness != Liveness::Unhealthy
            && !(self.is_polled() && self.liveness == Liveness::Stalled)
    }

    /// The rate at which the source is polled, or is advised to push.
    pub fn asked_rate(&self) -> Option<f64> {
        self.adapted_rate().or(self.usual_period().map(rate_of))
    }

    pub fn period(&self) -> Option<Span> {
        (self.usual_period()).map(|usual| self.adapted_rate().map_or(usual, period_of))
    }

    fn usual_period(&self) -> Option<Span> {
        self.every.map(|every| match self.is_following {
            Some(true) => FOLLOW_HEARTBEAT,
            Some(false) => every.min(FOLLOW_FALLBACK),
            None => every,
        })
    }

    fn adapted_rate(&self) -> Option<f64> {
        let target = self.targets.get(&Property::SamplingRate).copied();
        target.filter(|_| self.is_following != Some(true))
    }

    /// The values to which a property can be adapted. Polling never slows below `every`, on which
    /// subscriptions without expectations rely.
    pub fn reach(&self, property: &Property) -> Option<ValueRange> {
        let reach = self
            .offered
            .get(property)
            .and_then(|declared| declared.reach());
        match self.usual_period().map(rate_of) {
            None => reach,
            Some(_) if self.is_following == Some(true) => None,
            Some(usual) if *property == Property::SamplingRate => Some(ValueRange::between(
                usual,
                reach.map_or(usual, |reach| reach.high().max(usual)),
            )),
            Some(_) => None,
        }
    }

    /// The highest rate within both the source's range and its budget.
    pub fn max_rate(&self) -> Option<f64> {
        let reach = self.reach(&Property::SamplingRate)?;
        Some(reach.nearest(self.budget_rate))
    }

    pub fn cost(&self, property: &Property) -> f64 {
        self.offered
            .get(property)
            .map_or(0.0, |declared| declared.cost)
    }

    pub fn value(&self, property: &Property) -> Option<f64> {
        self.stats.get(property)?.value
    }

    pub fn position(&self, property: &Property, range: ValueRange) -> RangePosition {
        self.stats
            .get(property)
            .map_or(RangePosition::Absent, |window_stats| {
                window_stats.position(range)
            })
    }

    pub fn set_targets(&mut self, targets: BTreeMap<Property, f64>) {
        let rate = self.asked_rate();
        self.former_targets = std::mem::replace(&mut self.targets, targets);
        self.monitorlets.period = self.period();
        if self.asked_rate() != rate {
            self.monitorlets.restart();
        }
    }

    /// Returns new statistics. The caller passes them to the watchdogs and then stores them in
    /// `stats`.
    pub fn measure(&mut self, settings: &QoiSettings, now: Time) -> Vec<(Property, WindowStats)> {
        let effective_window = self.monitorlets.effective_window(settings.window);
        self.measure_at = now
            + Span(
                (settings.window.0 / 20)
                    .max(effective_window.0 / 200)
                    .max(10),
            );
        self.liveness = match self.monitorlets.last_view {
            _ if self.unhealthy_since.is_some() => Liveness::Unhealthy,
            _ if self.monitorlets.is_stalled(settings.window, now) => Liveness::Stalled,
            None => Liveness::Starting,
            Some(_) => Liveness::Live,
        };
        if self.unhealthy_since.is_some() {
            // Each measurement looks back a window, and is then kept for another.
            self.recovering_until = now + effective_window * 2;
        }
        self.update_budget_rate();

        let mut stats =
            self.monitorlets
                .measure(self.asked_rate(), self.config.expect_things, settings, now);
        let known = self
            .stats
            .keys()
            .filter(|known| !self.offered.contains_key(known));
        for property in self
            .offered
            .keys()
            .chain(known)
            .filter(|property| property.is_declared())
        {
            let value = self
                .offered
                .get(property)
                .and_then(|declared| declared.value);
            let window_stats = match (value, self.unhealthy_since, self.stats.get(property)) {
                (Some(value), None, _) => WindowStats::exactly(value),
                // A declared value stays valid through a short outage, but not through a long one.
                (Some(value), Some(since), last) if now - since <= effective_window => match last {
                    Some(last) if last.is_measured() => WindowStats::exactly(value),
                    Some(last) => last.clone(),
                    None => WindowStats::estimate(value),
                },
                _ => WindowStats::default(),
            };
            stats.push((property.clone(), window_stats));
        }
        stats
    }

    /// Keeps `budget_rate` a tenth under the budget. It moves in steps, so that the period does not
    /// change with every poll.
    fn update_budget_rate(&mut self) {
        let took = self
            .monitorlets
            .took
            .filter(|_| self.is_polled())
            .unwrap_or(0.0);
        let exact = 60.0 * self.config.budget.unwrap_or(1.0) / took;
        if exact < self.budget_rate || exact * 0.75 > self.budget_rate {
            self.budget_rate = rounded(exact * 0.9, 3);
        }
    }

    /// The targets as advice, in the names and units of the publisher's declaration, or else of its
    /// mappings.
    pub fn advice(&self) -> Vec<Advice> {
        let advise = |(property, target): (&Property, &f64)| {
            let name = property.name();
            let mappings = self
                .config
                .mappings
                .iter()
                .filter(|(_, mapping)| mapping.property == name);
            let declared = |own: &str| self.declaration.contains_key(own);
            let mappings = mappings.filter(|(own, _)| declared(own) || !declared(name));
            let (capability, target) = match mappings.max_by_key(|(own, _)| declared(own)) {
                Some((own, mapping)) => (own.clone(), mapping.invert(*target)),
                None => (name.to_owned(), *target),
            };
            Advice { capability, target }
        };
        self.targets
            .iter()
            .filter(|_| !self.is_polled())
            .map(advise)
            .collect()
    }

    pub fn profile(&self, leads: bool) -> CapabilityProfile {
        let capability = |property: &Property| {
            let mut reach = self.reach(property);
            if *property == Property::SamplingRate {
                reach = reach
                    .zip(self.max_rate())
                    .map(|(reach, max_rate)| ValueRange::between(reach.low(), max_rate));
            }
            let recent = self.monitorlets.since_restart(property);
            let recent = recent.filter(|_| self.liveness == Liveness::Live);
            Some(Capability {
                property: property.name().to_owned(),
                value: recent.or(self.value(property))?,
                reach,
                cost: self.cost(property),
                target: self.targets.get(property).copied(),
            })
        };
        CapabilityProfile {
            source: self.name.to_string(),
            leads,
            live: self.liveness == Liveness::Live,
            capabilities: self.stats.keys().filter_map(capability).collect(),
        }
    }

    pub fn was_pinned(&self) -> bool {
        self.stored.pinned
    }

    /// The state to store, if it differs from the one last returned.
    pub fn changed_state(&mut self, pinned: bool) -> Option<SourceQualityState> {
        let push_interval = match (self.stored.push_interval, self.monitorlets.push_interval) {
            (Some(old), Some(new)) if new <= old * 2 && old <= new * 2 => Some(old),
            (_, new) => new,
        };
        let known_things = self.monitorlets.known_things();
        let stored = &self.stored;
        if (pinned, push_interval, known_things)
            == (stored.pinned, stored.push_interval, stored.known_things)
            && (&self.declaration, &self.targets) == (&stored.declaration, &stored.targets)
        {
            return None;
        }
        let (declaration, targets) = (self.declaration.clone(), self.targets.clone());
        self.stored = SourceQualityState {
            declaration,
            targets,
            pinned,
            push_interval,
            known_things,
        };
        Some(self.stored.clone())
    }
}

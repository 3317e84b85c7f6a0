//! The Registry: for each type of event, who publishes it, who expects what, and what is claimed.

mod demand;
mod source;
mod subscription;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(super) use demand::{Claim, Demand, Multiset};
pub(super) use source::{Liveness, Source};
pub(crate) use source::{Publisher, SourceRecord};
pub(super) use subscription::{Entry, Subscription, Treatment};
pub(crate) use subscription::{Standing, Subscriber};

use super::monitor::{Watchdogs, Watcher};
use super::property::Property;
use super::{Granularity, Settings};
use crate::model::{Id, Time};

/// All that is known of one type. Types never affect each other.
#[derive(Debug, Default)]
pub(super) struct Topic {
    /// By rank.
    pub sources: Vec<Source>,
    /// The source by which expectations are judged.
    pub lead: Option<Arc<str>>,
    /// The lead before the last plan, if that moved it.
    pub former_lead: Option<Arc<str>>,
    /// The source that the service was told to rank first.
    pub pinned: Option<Arc<str>>,
    pub subscriptions: BTreeMap<Id, Subscription>,
    pub demand: Demand,
    pub watchdogs: Watchdogs,
    /// Subscriptions that are not served under their most useful expectation.
    pub wanting: BTreeSet<Id>,
    /// Subscriptions to negotiate.
    pub due: BTreeSet<Id>,
    /// When patience ends. Entries may outlive their purpose.
    pub deadlines: BTreeSet<(Time, Id)>,
    /// When the wanting are next negotiated together, for what no watchdog sees: reach and cost.
    pub review_at: Time,
    /// Demand or sources have changed since the last plan.
    pub unsettled: bool,
    /// The next plan undoes an adaptation that did not work.
    pub rolling_back: bool,
}

impl Topic {
    pub fn source(&self, name: &str) -> Option<&Source> {
        self.sources.iter().find(|source| &*source.name == name)
    }

    pub fn source_mut(&mut self, name: &str) -> Option<&mut Source> {
        self.sources.iter_mut().find(|source| &*source.name == name)
    }

    pub fn leader(&self) -> Option<&Source> {
        self.source(self.lead.as_deref()?)
    }

    pub fn renegotiate_all(&mut self) {
        self.due = self.subscriptions.keys().copied().collect();
        self.unsettled = true;
    }

    pub fn register(&mut self, id: Id, subscription: Subscription, granularity: Granularity) {
        subscription.watch(id, granularity, &mut self.watchdogs, Watchdogs::watch);
        self.demand.add(subscription.claims());
        self.subscriptions.insert(id, subscription);
        self.due.insert(id);
    }

    pub fn revoke(&mut self, id: Id, granularity: Granularity) -> Option<Subscription> {
        let subscription = self.subscriptions.remove(&id)?;
        subscription.watch(id, granularity, &mut self.watchdogs, Watchdogs::unwatch);
        self.demand.remove(subscription.claims());
        self.wanting.remove(&id);
        self.due.remove(&id);
        self.unsettled = true;
        Some(subscription)
    }

    /// Lets the monitorlets that are due measure, and the watchdogs see the result.
    pub fn monitor(&mut self, settings: &Settings, now: Time) {
        let mut fired = Vec::new();
        for source in self
            .sources
            .iter_mut()
            .filter(|source| source.measure_at <= now)
        {
            let (liveness, ceiling) = (source.liveness, source.ceiling());
            for (property, new) in source.measure(settings, now) {
                let old = source.readings.entry(property.clone()).or_default();
                fired.extend(self.watchdogs.fired(&property, old, &new));
                *old = new;
            }
            if source.liveness != liveness {
                fired.extend(
                    self.watchdogs
                        .all(&Property::Alternatives)
                        .map(|(_, watcher)| watcher),
                );
                self.review_at = now;
            }
            self.unsettled |= source.ceiling() != ceiling;
        }
        fired.sort_unstable();
        fired.dedup();
        for watcher in fired {
            match watcher {
                Watcher::Single(id) => self.due.extend([id]),
                Watcher::Wanting => self.due.extend(&self.wanting),
                Watcher::Satisfied => {
                    let all = self.subscriptions.iter();
                    self.due
                        .extend(all.filter(|(_, one)| !one.wanting).map(|(id, _)| id));
                }
            }
        }
        while let Some((_, id)) = self.deadlines.first().filter(|(at, _)| *at <= now) {
            self.due.extend(self.wanting.get(id));
            self.deadlines.pop_first();
        }
    }

    pub fn deadline(&self) -> Time {
        if self.unsettled || !self.due.is_empty() {
            return Time::default();
        }
        let measurements = self.sources.iter().map(|source| source.measure_at);
        measurements
            .chain(self.deadlines.first().map(|(at, _)| *at))
            .fold(self.review_at, Time::min)
    }
}

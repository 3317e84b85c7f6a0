//! A source's profile: what it offers, what is measured of it, and what it is asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Span, Time};
use crate::qoi::capability::Offered;
use crate::qoi::mechanisms::{period_of, rate_of};
use crate::qoi::monitor::{Monitorlets, Reading, Side};
use crate::qoi::property::{Property, rounded};
use crate::qoi::{Advice, Capability, Declaration, Invalid, Profile, Range, Settings, Terms};

/// A source, as it is configured.
#[derive(Clone, Debug)]
pub(crate) struct Publisher {
    pub name: String,
    pub event_type: String,
    /// Its place in the configuration.
    pub rank: i64,
    /// `None` if it pushes.
    pub every: Option<Span>,
    pub terms: Terms,
}

/// What must outlive a restart. Store it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SourceRecord {
    pub(in crate::qoi) declaration: Declaration,
    pub(in crate::qoi) targets: BTreeMap<Property, f64>,
    pub(in crate::qoi) pinned: bool,
    /// Coarse, so that it is seldom written.
    habit: Option<Span>,
    known_things: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::qoi) enum Liveness {
    /// Its first view is not yet overdue.
    Awaited,
    Live,
    /// No view has come for a window, though nothing has failed.
    Stalled,
    Unhealthy,
}

#[derive(Debug)]
pub(in crate::qoi) struct Source {
    pub name: Arc<str>,
    pub rank: i64,
    pub every: Option<Span>,
    terms: Terms,
    declaration: Declaration,
    /// What the federation has counted of its type.
    global: Offered,
    /// Its terms, its declaration and the global state, in generic properties.
    pub offered: Offered,
    pub monitorlets: Monitorlets,
    pub readings: BTreeMap<Property, Reading>,
    pub unhealthy_since: Option<Time>,
    pub liveness: Liveness,
    /// The adaptations in force.
    pub targets: BTreeMap<Property, f64>,
    pub former_targets: BTreeMap<Property, f64>,
    /// The service has not yet heard of the targets.
    pub unannounced: bool,
    /// After an action on it failed, it is left alone until then.
    pub barred_until: Time,
    /// The rate that its budget allows.
    affordable: f64,
    pub measure_at: Time,
    pub sample_at: Time,
    stored: SourceRecord,
}

impl Source {
    pub fn new(publisher: Publisher, stored: SourceRecord, settings: &Settings, now: Time) -> Self {
        let mut source = Self {
            name: publisher.name.as_str().into(),
            rank: 0,
            every: None,
            terms: Terms::default(),
            declaration: stored.declaration.clone(),
            global: Offered::new(),
            offered: Offered::new(),
            monitorlets: Monitorlets::new(stored.habit, stored.known_things, now),
            readings: BTreeMap::new(),
            unhealthy_since: None,
            liveness: Liveness::Awaited,
            targets: stored.targets.clone(),
            former_targets: BTreeMap::new(),
            unannounced: false,
            barred_until: Time::default(),
            affordable: f64::INFINITY,
            measure_at: now,
            sample_at: now,
            stored,
        };
        source.configure(publisher, settings, now);
        source
    }

    pub fn configure(&mut self, publisher: Publisher, settings: &Settings, now: Time) {
        if self.every != publisher.every && self.monitorlets.last_view.is_some() {
            self.monitorlets.renew();
        }
        (self.rank, self.every, self.terms) = (publisher.rank, publisher.every, publisher.terms);
        self.unannounced = !self.targets.is_empty();
        self.monitorlets.period = self.period();
        self.gather_offer(settings, now);
    }

    pub fn declare(
        &mut self,
        declaration: Declaration,
        settings: &Settings,
        now: Time,
    ) -> Result<(), Invalid> {
        let mut named = BTreeMap::new();
        for (name, own) in &declaration {
            let refuse = |cause: String| Invalid::new(name, cause);
            let (property, _) = self.terms.translate(name, *own, settings).map_err(refuse)?;
            if self.is_polled() && !property.is_declared() {
                return Err(refuse(
                    "a polled source's range is its sampling_rate setting".into(),
                ));
            }
            if let Some(other) = named.insert(property, name) {
                return Err(refuse(format!("{other} stands for the same property")));
            }
        }
        self.declaration = declaration;
        self.gather_offer(settings, now);
        Ok(())
    }

    /// Returns whether that is news.
    pub fn see_global_state(&mut self, global: &Offered, settings: &Settings, now: Time) -> bool {
        let is_news = self.global != *global;
        if is_news {
            self.global.clone_from(global);
            self.gather_offer(settings, now);
        }
        is_news
    }

    /// Leaves out what a change of the configuration has made meaningless.
    fn gather_offer(&mut self, settings: &Settings, now: Time) {
        let polled = self.is_polled();
        let declared = self.declaration.iter();
        let declared =
            declared.filter_map(|(name, own)| self.terms.translate(name, *own, settings).ok());
        self.offered = self.terms.capabilities(settings).unwrap_or_default();
        self.offered
            .extend(declared.filter(|(property, _)| !polled || property.is_declared()));
        self.offered.extend(self.global.clone());
        self.measure_at = now;
    }

    /// The first view, and the first after a stall, are measured at once.
    pub fn notice_view(&mut self, now: Time) {
        if matches!(self.liveness, Liveness::Awaited | Liveness::Stalled) {
            self.measure_at = now;
        }
    }

    pub fn is_polled(&self) -> bool {
        self.every.is_some()
    }

    /// Whether there is any use in asking it for more. A quiet publisher may yet follow advice.
    pub fn is_usable(&self) -> bool {
        self.liveness != Liveness::Unhealthy
            && !(self.is_polled() && self.liveness == Liveness::Stalled)
    }

    /// The rate at which it is polled, or is advised to push.
    pub fn asked_rate(&self) -> Option<f64> {
        self.targets
            .get(&Property::SamplingRate)
            .copied()
            .or(self.every.map(rate_of))
    }

    pub fn period(&self) -> Option<Span> {
        let adapted = self.targets.get(&Property::SamplingRate);
        self.every
            .map(|every| adapted.map_or(every, |rate| period_of(*rate)))
    }

    /// How far a property can be moved. Polling never slows below `every`, on which subscriptions
    /// without expectations rely.
    pub fn reach(&self, property: &Property) -> Option<Range> {
        let reach = self
            .offered
            .get(property)
            .and_then(|declared| declared.reach());
        match self.every.map(rate_of) {
            None => reach,
            Some(usual) if *property == Property::SamplingRate => Some(Range::between(
                usual,
                reach.map_or(usual, |reach| reach.high().max(usual)),
            )),
            Some(_) => None,
        }
    }

    /// The highest rate within both its range and its budget.
    pub fn ceiling(&self) -> Option<f64> {
        Some(
            self.reach(&Property::SamplingRate)?
                .nearest(self.affordable),
        )
    }

    pub fn cost(&self, property: &Property) -> f64 {
        self.offered
            .get(property)
            .map_or(0.0, |declared| declared.cost)
    }

    pub fn value(&self, property: &Property) -> Option<f64> {
        self.readings.get(property)?.value
    }

    pub fn side(&self, property: &Property, range: Range) -> Side {
        self.readings
            .get(property)
            .map_or(Side::Absent, |reading| reading.side(range))
    }

    pub fn set_targets(&mut self, targets: BTreeMap<Property, f64>) {
        let rate = self.asked_rate();
        self.former_targets = std::mem::replace(&mut self.targets, targets);
        self.monitorlets.period = self.period();
        if self.asked_rate() != rate {
            self.monitorlets.renew();
        }
    }

    /// New readings, for the caller to show to the watchdogs and keep.
    pub fn measure(&mut self, settings: &Settings, now: Time) -> Vec<(Property, Reading)> {
        let horizon = self.monitorlets.horizon(settings.window);
        self.measure_at = now + Span((settings.window.0 / 20).max(horizon.0 / 200).max(10));
        self.liveness = match self.monitorlets.last_view {
            _ if self.unhealthy_since.is_some() => Liveness::Unhealthy,
            _ if self.monitorlets.is_stalled(settings.window, now) => Liveness::Stalled,
            None => Liveness::Awaited,
            Some(_) => Liveness::Live,
        };
        self.weigh_budget();

        let mut readings =
            self.monitorlets
                .measure(self.asked_rate(), self.terms.expect_things, settings, now);
        let known = self
            .readings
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
            let reading = match (value, self.unhealthy_since, self.readings.get(property)) {
                (Some(value), None, _) => Reading::exactly(value),
                // A publisher's word outlasts a short outage, but not a long one.
                (Some(value), Some(since), last) if now - since <= horizon => match last {
                    Some(last) if last.is_measured() => Reading::exactly(value),
                    Some(last) => last.clone(),
                    None => Reading::guess(value),
                },
                _ => Reading::default(),
            };
            readings.push((property.clone(), reading));
        }
        readings
    }

    /// Moves in steps, a tenth under the budget, so that the period does not follow every poll.
    fn weigh_budget(&mut self) {
        let took = self
            .monitorlets
            .took
            .filter(|_| self.is_polled())
            .unwrap_or(0.0);
        let exact = 60.0 * self.terms.budget.unwrap_or(1.0) / took;
        if exact < self.affordable || exact * 0.75 > self.affordable {
            self.affordable = rounded(exact * 0.9, 3);
        }
    }

    /// In the names and units that the publisher declared in, else those of its mappings.
    pub fn advice(&self) -> Vec<Advice> {
        let advise = |(property, target): (&Property, &f64)| {
            let name = property.name();
            let mappings = self
                .terms
                .mappings
                .iter()
                .filter(|(_, mapping)| mapping.property == name);
            let declared = |own: &str| self.declaration.contains_key(own);
            let mappings = mappings.filter(|(own, _)| declared(own) || !declared(name));
            match mappings.max_by_key(|(own, _)| declared(own)) {
                Some((own, mapping)) => Advice {
                    capability: own.clone(),
                    target: mapping.back(*target),
                },
                None => Advice {
                    capability: name.to_owned(),
                    target: *target,
                },
            }
        };
        self.targets
            .iter()
            .filter(|_| !self.is_polled())
            .map(advise)
            .collect()
    }

    pub fn profile(&self, leads: bool) -> Profile {
        let capability = |property: &Property| {
            let mut reach = self.reach(property);
            if *property == Property::SamplingRate {
                reach = reach
                    .zip(self.ceiling())
                    .map(|(reach, ceiling)| Range::between(reach.low(), ceiling));
            }
            Some(Capability {
                property: property.name().to_owned(),
                value: self.value(property)?,
                reach,
                cost: self.cost(property),
                target: self.targets.get(property).copied(),
            })
        };
        Profile {
            source: self.name.to_string(),
            leads,
            live: self.liveness == Liveness::Live,
            capabilities: self.readings.keys().filter_map(capability).collect(),
        }
    }

    pub fn was_pinned(&self) -> bool {
        self.stored.pinned
    }

    /// Its record, if that differs from the last one handed out.
    pub fn changed_record(&mut self, pinned: bool) -> Option<SourceRecord> {
        let habit = match (self.stored.habit, self.monitorlets.habit) {
            (Some(old), Some(new)) if new <= old * 2 && old <= new * 2 => Some(old),
            (_, new) => new,
        };
        let known_things = self.monitorlets.known_things();
        let stored = &self.stored;
        if (pinned, habit, known_things) == (stored.pinned, stored.habit, stored.known_things)
            && (&self.declaration, &self.targets) == (&stored.declaration, &stored.targets)
        {
            return None;
        }
        let (declaration, targets) = (self.declaration.clone(), self.targets.clone());
        self.stored = SourceRecord {
            declaration,
            targets,
            pinned,
            habit,
            known_things,
        };
        Some(self.stored.clone())
    }
}

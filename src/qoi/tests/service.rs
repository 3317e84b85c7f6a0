//! A simulated service around a controller: its sources, its store and its subscribers.

use std::collections::BTreeMap;

pub(super) use serde_json::{Value, json};

pub(super) use crate::model::{Id, Span, Time};
pub(super) use crate::qoi::Satisfaction::{Pending, Satisfied, Suspended, Unsatisfied};
pub(super) use crate::qoi::*;

pub const QUICK: &str = "window = '3s'\npatience = '20s'";

pub const RANGE: &str = "sampling_rate = { min = 1, max = 600 }";

pub struct FakeSource {
    pub publisher: PublisherSpec,
    /// `None` for a publisher that does not push by itself.
    pub period: Option<Span>,
    pub own_period: Option<Span>,
    pub follows_advice: bool,
    pub hangs: bool,
    pub fails: bool,
    pub fails_actions: bool,
    pub things: usize,
    pub took: Span,
    pub timed: bool,
    pub frozen_at: Option<Time>,
    pub views: usize,
    began: Time,
    late: Span,
}

#[derive(Default)]
pub struct SimulatedService {
    pub controller: Controller,
    pub now: Time,
    /// Each view comes up to this many milliseconds late.
    pub jitter: i64,
    pub sources: BTreeMap<String, FakeSource>,
    pub pace: Pace,
    /// The groups of sources that report the same sites, if a test sets any.
    pub groups: Vec<Vec<String>>,
    pub notified: Vec<(Id, Feedback)>,
    pub log: Vec<AdaptationEntry>,
    pub samples: Vec<Sample>,
    pub leader: Option<String>,
    pub limits: BTreeMap<Id, Option<RateLimit>>,
    pub paces: BTreeMap<Id, Option<Pace>>,
    pub degraded: BTreeMap<Id, bool>,
    pub stored_states: BTreeMap<Id, String>,
    pub writes: usize,
    records: BTreeMap<String, String>,
    subscribers: BTreeMap<Id, Subscriber>,
    last_id: i64,
    random: fastrand::Rng,
}

impl SimulatedService {
    pub fn new(settings: &str) -> Self {
        Self::seeded(settings, 1)
    }

    pub fn seeded(settings: &str, seed: u64) -> Self {
        let settings: QoiSettings = toml::from_str(settings).unwrap();
        settings.check().unwrap();
        Self {
            controller: Controller::new(settings),
            now: Time(1_700_000_000_000),
            jitter: 20,
            random: fastrand::Rng::with_seed(seed),
            ..Self::default()
        }
    }

    pub fn polled(&mut self, name: &str, every: &str, config: &str) -> &mut FakeSource {
        let every = every.parse().ok();
        self.add(name, "Site", every, every, config)
    }

    pub fn pushing(&mut self, name: &str, period: &str, config: &str) -> &mut FakeSource {
        self.add(name, "Site", None, period.parse().ok(), config)
    }

    pub fn add(
        &mut self,
        name: &str,
        event_type: &str,
        every: Option<Span>,
        period: Option<Span>,
        config: &str,
    ) -> &mut FakeSource {
        let config: QualityConfig = toml::from_str(config).unwrap();
        config.check(self.controller.settings()).unwrap();
        let rank = self.sources.len() as i64;
        let publisher = PublisherSpec {
            name: name.into(),
            event_type: event_type.into(),
            rank,
            every,
            config,
        };
        self.controller
            .handle_source(publisher.clone(), None, self.now);
        let source = FakeSource {
            publisher,
            period,
            own_period: period,
            follows_advice: true,
            hangs: false,
            fails: false,
            fails_actions: false,
            things: 100,
            took: Span(5),
            timed: false,
            frozen_at: None,
            views: 0,
            began: Time(0),
            late: Span::ZERO,
        };
        self.sources.entry(name.into()).or_insert(source)
    }

    pub fn source(&mut self, name: &str) -> &mut FakeSource {
        self.sources.get_mut(name).unwrap()
    }

    pub fn declare(&mut self, name: &str, declaration: Value) {
        let declaration = serde_json::from_value(declaration).unwrap();
        self.controller
            .handle_declaration(name, declaration, self.now)
            .unwrap();
        self.settle();
    }

    pub fn expect(&mut self, require: Value) -> Id {
        self.subscribe("Site", json!([{"require": require}]))
    }

    pub fn subscriber(&self, event_type: &str, expectations: Value) -> Subscriber {
        let expectations: Vec<Expectation> = serde_json::from_value(expectations).unwrap();
        self.controller
            .settings()
            .check_expectations(Some(event_type), &expectations)
            .unwrap();
        Subscriber {
            event_type: event_type.into(),
            expectations,
            pace: self.pace,
            paused: false,
        }
    }

    pub fn subscribe(&mut self, event_type: &str, expectations: Value) -> Id {
        self.last_id += 1;
        self.save(Id(self.last_id), self.subscriber(event_type, expectations));
        Id(self.last_id)
    }

    pub fn save(&mut self, id: Id, subscriber: Subscriber) {
        self.subscribers.insert(id, subscriber.clone());
        self.controller
            .handle_subscription(id, subscriber, None, self.now);
        self.settle();
    }

    pub fn delete(&mut self, id: Id) {
        self.subscribers.remove(&id);
        self.controller.handle_subscription_gone(id, self.now);
        self.settle();
    }

    /// Restarts the controller, keeping only what it asked to have stored.
    pub fn restart(&mut self, down_for: &str) {
        self.now = self.now + down_for.parse().unwrap();
        self.controller = Controller::new(self.controller.settings().clone());
        (self.leader, self.limits, self.paces, self.degraded) = Default::default();
        for (name, source) in &mut self.sources {
            source.period = source.publisher.every.or(source.period);
            let stored = self
                .records
                .get(name)
                .map(|json| serde_json::from_str(json).unwrap());
            self.controller
                .handle_source(source.publisher.clone(), stored, self.now);
        }
        for (id, subscriber) in &self.subscribers {
            let stored = serde_json::from_str(&self.stored_states[id]).unwrap();
            self.controller
                .handle_subscription(*id, subscriber.clone(), Some(stored), self.now);
        }
        self.settle();
    }

    pub fn settle(&mut self) {
        if !self.groups.is_empty() {
            self.controller
                .handle_coverage("Site", self.groups.clone(), self.now);
        }
        for _ in 0..5 {
            for effect in self.controller.poll_effects(self.now) {
                self.apply(effect);
            }
            if self
                .controller
                .poll_deadline()
                .is_none_or(|at| at > self.now)
            {
                return;
            }
        }
        panic!("the controller does not come to rest");
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Act(action)
                if action
                    .source()
                    .is_some_and(|name| self.sources[name].fails_actions) =>
            {
                self.controller.handle_failure(&action, "refused", self.now);
            }
            Effect::Act(Action::SetPeriod { source, period }) => {
                self.source(&source).period = Some(period)
            }
            Effect::Act(Action::Advise { source, advice }) => {
                assert_eq!(advice, self.controller.advice(&source))
            }
            Effect::Act(Action::SetLeader { source, .. }) => self.leader = source,
            Effect::Act(Action::Limit {
                subscription,
                limit,
            }) => self.limits.extend([(subscription, limit)]),
            Effect::Act(Action::Expedite { subscription, pace }) => {
                self.paces.extend([(subscription, pace)])
            }
            Effect::Degrade {
                subscription,
                degraded,
            } => self.degraded.extend([(subscription, degraded)]),
            Effect::Log(entry) => self.log.push(entry),
            Effect::Sample(sample) => self.samples.push(sample),
            Effect::Notify {
                subscription,
                expectation,
            } => self.notified.push((subscription, expectation)),
            Effect::StoreSource { source, record } => {
                self.writes += 1;
                self.records
                    .insert(source, serde_json::to_string(&record).unwrap());
            }
            Effect::StoreExpectations {
                subscription,
                state,
            } => {
                self.writes += 1;
                self.stored_states.remove(&subscription);
                self.stored_states
                    .extend(state.map(|it| (subscription, serde_json::to_string(&it).unwrap())));
            }
        }
    }

    /// Delivers one view that began `took` ago, and returns the advice in the response.
    pub fn view(&mut self, name: &str) -> Vec<Advice> {
        let (now, source) = (self.now, self.sources.get_mut(name).unwrap());
        if source.fails {
            self.controller.handle_failed_poll(name, source.took, now);
        } else {
            source.views += 1;
            let newest = source
                .timed
                .then(|| source.frozen_at.unwrap_or(now - source.took));
            let view = ViewMetrics {
                things: ReportedThings::Count(source.things),
                newest,
                took: source.took,
            };
            self.controller.handle_view(name, view, now);
            self.controller.handle_health(name, true, now);
        }
        let advice = self.controller.advice(name);
        if source.publisher.every.is_none() && source.follows_advice {
            let rate = advice
                .iter()
                .find(|advice| advice.capability == "sampling_rate");
            source.period = rate
                .map(|rate| Span((60_000.0 / rate.target) as i64))
                .or(source.own_period);
        }
        self.settle();
        advice
    }

    pub fn wait(&mut self, span: &str) {
        self.run(span.parse().unwrap(), |_| false);
    }

    /// Advances from deadline to deadline. Returns whether `done` became true within `span`.
    pub fn run(&mut self, span: Span, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + span;
        self.settle();
        while !done(self) {
            let running = self.sources.iter().filter(|(_, source)| !source.hangs);
            let due = running
                .filter_map(|(name, source)| {
                    Some((source.began + source.period? + source.late, name.clone()))
                })
                .min();
            let next = due
                .iter()
                .map(|(at, _)| *at)
                .chain(self.controller.poll_deadline())
                .min()
                .unwrap_or(Time(i64::MAX));
            self.now = next.clamp(self.now, end);
            if next > end {
                return false;
            }
            match due.filter(|(at, _)| *at <= self.now) {
                Some((_, name)) => {
                    let (now, late) = (self.now, Span(self.random.i64(0..=self.jitter)));
                    let source = self.source(&name);
                    (source.began, source.late) = (now - source.late, late);
                    self.view(&name);
                }
                None => self.settle(),
            }
        }
        true
    }

    #[track_caller]
    pub fn wait_for_state(&mut self, id: Id, state: Satisfaction, within: &str) {
        let reached = self.run(within.parse().unwrap(), |sim| sim.read(id).state == state);
        assert!(reached, "not {state}: {:?}", self.read(id));
    }

    pub fn views_in(&mut self, name: &str, span: &str) -> usize {
        let before = self.source(name).views;
        self.wait(span);
        self.source(name).views - before
    }

    pub fn read(&self, id: Id) -> Feedback {
        self.controller.expectations(id, self.now).remove(0)
    }

    pub fn states(&self, id: Id) -> Vec<Satisfaction> {
        self.controller
            .expectations(id, self.now)
            .iter()
            .map(|feedback| feedback.state)
            .collect()
    }

    pub fn advice(&self, name: &str) -> Vec<Advice> {
        self.controller.advice(name)
    }

    pub fn reasons(&self, id: Id) -> Value {
        json!(self.read(id).reasons)
    }

    pub fn notified(&self, id: Id) -> Vec<Satisfaction> {
        self.notified
            .iter()
            .filter(|(to, _)| *to == id)
            .map(|(_, feedback)| feedback.state)
            .collect()
    }

    pub fn logged(&self) -> Vec<String> {
        self.log
            .iter()
            .map(|entry| format!("{} {}", entry.mechanism, entry.outcome.into_str()))
            .collect()
    }
}

pub fn at_least(rate: f64) -> Value {
    json!({"sampling_rate": {"min": rate}})
}

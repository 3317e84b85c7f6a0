//! Sources, a store and subscribers around a controller.

use std::collections::BTreeMap;

pub(super) use serde_json::{Value, json};

pub(super) use crate::model::{Id, Span, Time};
pub(super) use crate::qoi::State::{Pending, Satisfied, Suspended, Unsatisfied};
pub(super) use crate::qoi::*;

pub const QUICK: &str = "window = '3s'\npatience = '20s'";

pub struct Feed {
    pub publisher: Publisher,
    /// `None` while it hangs or is silent.
    pub period: Option<Span>,
    pub own_period: Option<Span>,
    pub follows_advice: bool,
    pub hangs: bool,
    pub fails: bool,
    pub refuses_actions: bool,
    pub things: usize,
    pub took: Span,
    pub timed: bool,
    pub frozen_at: Option<Time>,
    pub views: usize,
    began: Time,
    late: Span,
}

pub struct World {
    pub controller: Controller,
    pub now: Time,
    /// Each view comes up to this many milliseconds late.
    pub jitter: i64,
    pub feeds: BTreeMap<String, Feed>,
    pub pace: Pace,
    pub told: Vec<(Id, Feedback)>,
    pub log: Vec<Adaptation>,
    pub samples: Vec<Sample>,
    pub lead: Option<String>,
    pub limits: BTreeMap<Id, Option<RateLimit>>,
    pub paces: BTreeMap<Id, Option<Pace>>,
    pub degraded: BTreeMap<Id, bool>,
    pub standings: BTreeMap<Id, String>,
    pub writes: usize,
    records: BTreeMap<String, String>,
    subscribers: BTreeMap<Id, Subscriber>,
    last_id: i64,
    random: fastrand::Rng,
}

impl World {
    pub fn new(settings: &str) -> Self {
        Self::seeded(settings, 1)
    }

    pub fn seeded(settings: &str, seed: u64) -> Self {
        let settings: Settings = toml::from_str(settings).unwrap();
        settings.check().unwrap();
        Self {
            controller: Controller::new(settings),
            now: Time(1_700_000_000_000),
            jitter: 20,
            feeds: BTreeMap::new(),
            pace: Pace::default(),
            told: Vec::new(),
            log: Vec::new(),
            samples: Vec::new(),
            lead: None,
            limits: BTreeMap::new(),
            paces: BTreeMap::new(),
            degraded: BTreeMap::new(),
            standings: BTreeMap::new(),
            writes: 0,
            records: BTreeMap::new(),
            subscribers: BTreeMap::new(),
            last_id: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn polled(&mut self, name: &str, every: &str, terms: &str) -> &mut Feed {
        let every = every.parse().ok();
        self.add(name, "Site", every, every, terms)
    }

    pub fn pushing(&mut self, name: &str, period: &str, terms: &str) -> &mut Feed {
        self.add(name, "Site", None, period.parse().ok(), terms)
    }

    pub fn add(
        &mut self,
        name: &str,
        of: &str,
        every: Option<Span>,
        period: Option<Span>,
        terms: &str,
    ) -> &mut Feed {
        let terms: Terms = toml::from_str(terms).unwrap();
        terms.check(self.controller.settings()).unwrap();
        let rank = self.feeds.len() as i64;
        let publisher = Publisher {
            name: name.into(),
            event_type: of.into(),
            rank,
            every,
            terms,
        };
        self.controller
            .handle_source(publisher.clone(), None, self.now);
        let feed = Feed {
            publisher,
            period,
            own_period: period,
            follows_advice: true,
            hangs: false,
            fails: false,
            refuses_actions: false,
            things: 100,
            took: Span(5),
            timed: false,
            frozen_at: None,
            views: 0,
            began: Time(0),
            late: Span::ZERO,
        };
        self.feeds.entry(name.into()).or_insert(feed)
    }

    pub fn feed(&mut self, name: &str) -> &mut Feed {
        self.feeds.get_mut(name).unwrap()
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

    pub fn subscriber(&self, of: &str, expectations: Value) -> Subscriber {
        let expectations: Vec<Expectation> = serde_json::from_value(expectations).unwrap();
        self.controller
            .settings()
            .check_expectations(Some(of), &expectations)
            .unwrap();
        Subscriber {
            event_type: of.into(),
            expectations,
            pace: self.pace,
            paused: false,
        }
    }

    pub fn subscribe(&mut self, of: &str, expectations: Value) -> Id {
        self.last_id += 1;
        self.save(Id(self.last_id), self.subscriber(of, expectations));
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

    /// Forgets all but what was handed out to be stored.
    pub fn restart(&mut self, down_for: &str) {
        self.now = self.now + down_for.parse().unwrap();
        self.controller = Controller::new(self.controller.settings().clone());
        (self.lead, self.limits, self.paces, self.degraded) = Default::default();
        for (name, feed) in &mut self.feeds {
            feed.period = feed.publisher.every.or(feed.period);
            let stored = self
                .records
                .get(name)
                .map(|json| serde_json::from_str(json).unwrap());
            self.controller
                .handle_source(feed.publisher.clone(), stored, self.now);
        }
        for (id, subscriber) in &self.subscribers {
            let stored = serde_json::from_str(&self.standings[id]).unwrap();
            self.controller
                .handle_subscription(*id, subscriber.clone(), Some(stored), self.now);
        }
        self.settle();
    }

    pub fn settle(&mut self) {
        for _ in 0..5 {
            for effect in self.controller.poll_effects(self.now) {
                self.carry_out(effect);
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

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Act(action)
                if action
                    .source()
                    .is_some_and(|name| self.feeds[name].refuses_actions) =>
            {
                self.controller.handle_failure(&action, "refused", self.now);
            }
            Effect::Act(Action::SetPeriod { source, period }) => {
                self.feed(&source).period = Some(period)
            }
            Effect::Act(Action::Advise { source, advice }) => {
                assert_eq!(advice, self.controller.advice(&source))
            }
            Effect::Act(Action::Lead { source, .. }) => self.lead = source,
            Effect::Act(Action::Limit {
                subscription,
                limit,
            }) => self.limits.extend([(subscription, limit)]),
            Effect::Act(Action::Hasten { subscription, pace }) => {
                self.paces.extend([(subscription, pace)])
            }
            Effect::Degrade {
                subscription,
                degraded,
            } => self.degraded.extend([(subscription, degraded)]),
            Effect::Log(entry) => self.log.push(entry),
            Effect::Sample(sample) => self.samples.push(sample),
            Effect::Tell {
                subscription,
                expectation,
            } => self.told.push((subscription, expectation)),
            Effect::StoreSource { source, record } => {
                self.writes += 1;
                self.records
                    .insert(source, serde_json::to_string(&record).unwrap());
            }
            Effect::StoreStanding {
                subscription,
                standing,
            } => {
                self.writes += 1;
                self.standings.remove(&subscription);
                self.standings
                    .extend(standing.map(|it| (subscription, serde_json::to_string(&it).unwrap())));
            }
        }
    }

    /// One view, which began `took` ago. Returns the advice in the answer.
    pub fn view(&mut self, name: &str) -> Vec<Advice> {
        let (now, feed) = (self.now, self.feeds.get_mut(name).unwrap());
        if feed.fails {
            self.controller.handle_failed_poll(name, feed.took, now);
        } else {
            feed.views += 1;
            let newest = feed
                .timed
                .then(|| feed.frozen_at.unwrap_or(now - feed.took));
            let view = View {
                things: Things::Count(feed.things),
                newest,
                took: feed.took,
            };
            self.controller.handle_view(name, view, now);
            self.controller.handle_health(name, true, now);
        }
        let advice = self.controller.advice(name);
        if feed.publisher.every.is_none() && feed.follows_advice {
            let rate = advice
                .iter()
                .find(|advice| advice.capability == "sampling_rate");
            feed.period = rate
                .map(|rate| Span((60_000.0 / rate.target) as i64))
                .or(feed.own_period);
        }
        self.settle();
        advice
    }

    pub fn wait(&mut self, span: &str) {
        self.run(span.parse().unwrap(), |_| false);
    }

    /// Jumps from deadline to deadline. Returns whether `done` came true in time.
    pub fn run(&mut self, span: Span, done: impl Fn(&Self) -> bool) -> bool {
        let end = self.now + span;
        self.settle();
        while !done(self) {
            let running = self.feeds.iter().filter(|(_, feed)| !feed.hangs);
            let due = running
                .filter_map(|(name, feed)| {
                    Some((feed.began + feed.period? + feed.late, name.clone()))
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
                    let feed = self.feed(&name);
                    (feed.began, feed.late) = (now - feed.late, late);
                    self.view(&name);
                }
                None => self.settle(),
            }
        }
        true
    }

    #[track_caller]
    pub fn reaches(&mut self, id: Id, state: State, within: &str) {
        let reached = self.run(within.parse().unwrap(), |world| {
            world.read(id).state == state
        });
        assert!(reached, "not {state}: {:?}", self.read(id));
    }

    pub fn views_in(&mut self, name: &str, span: &str) -> usize {
        let before = self.feed(name).views;
        self.wait(span);
        self.feed(name).views - before
    }

    pub fn read(&self, id: Id) -> Feedback {
        self.controller.expectations(id, self.now).remove(0)
    }

    pub fn states(&self, id: Id) -> Vec<State> {
        self.controller
            .expectations(id, self.now)
            .iter()
            .map(|feedback| feedback.state)
            .collect()
    }

    pub fn reasons(&self, id: Id) -> Value {
        json!(self.read(id).reasons)
    }

    pub fn told(&self, id: Id) -> Vec<State> {
        self.told
            .iter()
            .filter(|(to, _)| *to == id)
            .map(|(_, feedback)| feedback.state)
            .collect()
    }

    pub fn logged(&self) -> Vec<String> {
        self.log
            .iter()
            .map(|entry| format!("{} {}", entry.mechanism, entry.outcome))
            .collect()
    }
}

pub fn at_least(rate: f64) -> Value {
    json!({"sampling_rate": {"min": rate}})
}

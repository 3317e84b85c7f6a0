//! The expectation controller alone, in virtual time: `cargo bench --bench qoi`.

// The benchmark uses a part of each module.
#![allow(dead_code, unused_imports)]

#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/qoi/mod.rs"]
mod qoi;

use std::time::{Duration, Instant};

use model::{Id, Span, Time};
use qoi::*;

const SOURCE: &str = "sites";
const TYPE: &str = "Site";

/// A controller with one polled source, which follows its actions.
struct Simulation {
    controller: Controller,
    now: Time,
    period: Span,
    polled_at: Time,
    polls: usize,
    notices: usize,
}

impl Simulation {
    fn new(watchdogs: Granularity, every: Span) -> Self {
        let mut controller = Controller::new(QoiSettings {
            watchdogs,
            ..QoiSettings::default()
        });
        let config = QualityConfig {
            sampling_rate: Some(RateRange {
                min: 0.0,
                max: 60.0,
                cost: 0.0,
            }),
            ..QualityConfig::default()
        };
        let publisher = PublisherSpec {
            name: SOURCE.into(),
            event_type: TYPE.into(),
            rank: 0,
            every: Some(every),
            config,
        };
        let now = Time(0) + Span::days(1);
        controller.handle_source(publisher, None, now);
        Self {
            controller,
            now,
            period: every,
            polled_at: Time(0),
            polls: 0,
            notices: 0,
        }
    }

    /// Starts with `count` satisfied expectations, each with a different complex condition.
    fn with_expectations(watchdogs: Granularity, count: i64, every: Span) -> Self {
        let mut sim = Self::new(watchdogs, every);
        sim.declare(1.0);
        sim.run(Span::minutes(10));
        for id in 0..count {
            let share = (id + 1) as f64 / count as f64;
            sim.expect(
                Id(id),
                &[("confidence", share), ("sampling_rate", 30.0 * share)],
            );
        }
        sim.run(Span::minutes(10));
        assert!((0..count).all(|id| sim.state(Id(id)) == Satisfaction::Satisfied));
        sim
    }

    fn expect(&mut self, id: Id, minimums: &[(&str, f64)]) {
        let range = |(name, min): &(&str, f64)| {
            (
                name.to_string(),
                ValueRange {
                    min: Some(*min),
                    max: None,
                },
            )
        };
        let require = minimums.iter().map(range).collect();
        let expectations = vec![Expectation {
            utility: 1.0,
            require,
            excess: Excess::Drop,
            suspended: false,
        }];
        let subscriber = Subscriber {
            event_type: TYPE.into(),
            expectations,
            pace: Pace::default(),
            paused: false,
        };
        self.controller
            .handle_subscription(id, subscriber, None, self.now);
    }

    fn state(&self, id: Id) -> Satisfaction {
        self.controller.expectations(id, self.now)[0].state
    }

    fn declare(&mut self, confidence: f64) {
        let declared = Declared {
            value: Some(confidence),
            ..Declared::default()
        };
        let declaration = [("confidence".to_owned(), declared)].into();
        self.controller
            .handle_declaration(SOURCE, declaration, self.now)
            .expect("a valid declaration");
        self.settle();
    }

    fn settle(&mut self) {
        for effect in self.controller.poll_effects(self.now) {
            match effect {
                Effect::Act(Action::SetPeriod { period, .. }) => self.period = period,
                Effect::Notify { .. } => self.notices += 1,
                _ => {}
            }
        }
    }

    fn run(&mut self, span: Span) {
        let end = self.now + span;
        while self.now < end {
            let poll_at = self.polled_at + self.period;
            self.now = self
                .controller
                .poll_deadline()
                .map_or(poll_at, |at| at.min(poll_at))
                .clamp(self.now, end);
            if poll_at <= self.now {
                let view = ViewMetrics {
                    things: ReportedThings::Count(100),
                    newest: None,
                    took: Span(1),
                };
                self.controller.handle_view(SOURCE, view, self.now);
                (self.polled_at, self.polls) = (self.now, self.polls + 1);
            }
            self.settle();
        }
    }
}

fn median(mut run: impl FnMut(usize)) -> Duration {
    let timed = |round| {
        let start = Instant::now();
        run(round);
        start.elapsed()
    };
    let mut times: Vec<Duration> = (0..11).map(timed).collect();
    times.sort();
    times[5]
}

fn renegotiation() {
    const COUNT: i64 = 100_000;
    for watchdogs in [Granularity::Single, Granularity::Cumulative] {
        let mut sim = Simulation::with_expectations(watchdogs, COUNT, Span::seconds(1));
        for affected in [10, 1000] {
            // Each round takes the same number of further expectations out of range.
            let before = sim.notices;
            let time = median(|round| {
                sim.declare(1.0 - (((round + 1) * affected) as f64 - 0.5) / COUNT as f64)
            });
            assert_eq!(sim.notices - before, 11 * affected);
            println!(
                "renegotiation, {watchdogs:?} watchdogs, {affected} of {COUNT} affected: {time:.2?}"
            );
            sim.declare(1.0);
        }
    }
}

fn cost_of_a_view() {
    for count in [0, 10_000, 100_000] {
        let mut sim = Simulation::with_expectations(Granularity::Single, count, Span(100));
        let time = median(|_| sim.run(Span::hours(1))) / 36_000;
        println!("a view with its share of ticks, {count} satisfied expectations: {time:.2?}");
    }
}

fn a_day_of_demand() {
    // The first hour, the hour of the end, and the minimum rate.
    const DEMAND: [(i64, i64, f64); 3] = [(8, 18, 2.0), (9, 12, 10.0), (14, 15, 50.0)];
    let mut sim = Simulation::new(Granularity::Single, Span::minutes(5));
    for hour in 0..24 {
        for (id, (from, until, rate)) in (0..).map(Id).zip(DEMAND) {
            if hour == from {
                sim.expect(id, &[("sampling_rate", rate)]);
            } else if hour == until {
                let share = sim
                    .controller
                    .satisfied_share(id, sim.now)
                    .unwrap_or_default();
                println!(
                    "at least {rate} a minute was satisfied {:.1}% of its time",
                    share * 100.0
                );
                sim.controller.handle_subscription_gone(id, sim.now);
            }
        }
        sim.run(Span::hours(1));
    }
    println!(
        "a day: {} polls, beside {} at the fastest rate asked for",
        sim.polls,
        50 * 24 * 60
    );
}

fn main() {
    renegotiation();
    cost_of_a_view();
    a_day_of_demand();
}

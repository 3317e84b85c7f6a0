//! The ReactionCoordinator: runs the negotiation for one type, and turns its result into a plan.
//!
//! A plan is the difference between what the claims call for and what is in force. It adapts
//! sources first, then routing, then subscriptions. Rolling back therefore only releases claims:
//! the next plan undoes what they caused, and keeps what others have claimed since.

use std::cmp::Reverse;
use std::mem::{replace, take};

use super::balancer::{self, ExpectationMatcher, Negotiation};
use super::monitor::Watchdogs;
use super::registry::{DeliveryPolicy, Registry, TrackedSource, TrackedSubscription};
use super::sorted::Ordered;
use super::{
    Action, AdaptationEntry, AdaptationOutcome, Effect, Granularity, QoiSettings, Sample,
    SolverStrategy,
};
use crate::model::{Id, Span, Time};

/// A type with more sources pauses between its cycles, so that their cost stays the same.
const FEW_SOURCES: i64 = 20;
const PAUSE_PER_SOURCE: Span = Span(1);

/// Collects the effects for one type.
pub(super) struct EffectSink<'a> {
    pub effects: &'a mut Vec<Effect>,
    pub event_type: &'a str,
    pub now: Time,
}

impl<'a> EffectSink<'a> {
    pub fn new(effects: &'a mut Vec<Effect>, event_type: &'a str, now: Time) -> Self {
        Self {
            effects,
            event_type,
            now,
        }
    }

    /// Emits an action and logs it. `outcome` is `None` for an action that is only reapplied after
    /// a restart.
    fn act(&mut self, action: Action, outcome: Option<AdaptationOutcome>) {
        self.effects.push(Effect::Act(action.clone()));
        if let Some(outcome) = outcome {
            self.log(&action, outcome, action.to_string());
        }
    }

    pub fn log(&mut self, action: &Action, outcome: AdaptationOutcome, text: String) {
        self.effects.push(Effect::Log(AdaptationEntry {
            at: self.now,
            mechanism: action.mechanism(),
            outcome,
            event_type: self.event_type.to_owned(),
            source: action.source().map(str::to_owned),
            subscription: action.subscription(),
            text,
        }));
    }

    /// Emits the actions that change a subscription's delivery policy to `new`. A removal is logged
    /// as `ending`.
    pub fn set_policy(
        &mut self,
        id: Id,
        subscription: &mut TrackedSubscription,
        new: DeliveryPolicy,
        ending: AdaptationOutcome,
    ) {
        let old = replace(&mut subscription.policy, new);
        let is_logged = !take(&mut subscription.restored);
        let outcome = |starts: bool| {
            is_logged.then_some(if starts {
                AdaptationOutcome::Applied
            } else {
                ending
            })
        };
        let (subscription, DeliveryPolicy { limit, pace, .. }) = (id, new);
        if limit != old.limit {
            let action = Action::Limit {
                subscription,
                limit,
            };
            self.act(action, outcome(limit.is_some()));
        }
        if pace != old.pace {
            let action = Action::Expedite { subscription, pace };
            self.act(action, outcome(pace.is_some()));
        }
        if new.degraded != old.degraded {
            self.effects.push(Effect::Degrade {
                subscription: id,
                degraded: new.degraded,
            });
        }
    }
}

/// Runs one cycle for a type: monitor, negotiate, adapt, give feedback.
pub(super) fn advance(registry: &mut Registry, sink: &mut EffectSink, settings: &QoiSettings) {
    let now = sink.now;
    let sources = registry.sources.len() as i64;
    registry.paused_until = match sources > FEW_SOURCES {
        true => (now + PAUSE_PER_SOURCE * sources).min(now + Span(settings.window.0 / 10)),
        false => Time::default(),
    };
    registry.monitor(settings, now);
    registry.update_contributors(now);
    let review = registry.review_at <= now;
    if review {
        registry.review_at = now + settings.window;
        registry.due.extend(&registry.underserved);
    }
    if take(&mut registry.needs_plan) || review || !registry.due.is_empty() {
        let mut feedback = Vec::new();
        let moved = update_leader(registry, review, settings, now);
        let mut deferred = EffectSink::new(&mut feedback, sink.event_type, now);
        negotiate(registry, moved, &mut deferred, settings);
        let ending = ending(take(&mut registry.rolling_back));
        for source in registry.sources.iter_mut() {
            let backing_off = now < source.backoff_until;
            let targets = if backing_off {
                source.targets.clone()
            } else {
                balancer::targets(source, &registry.demand)
            };
            let raised = targets.iter().any(|(property, target)| {
                source
                    .targets
                    .get(property)
                    .is_none_or(|old| old < target || (old != target && property.is_declared()))
            });
            let changed = targets != source.targets;
            if changed {
                source.set_targets(targets);
            }
            if take(&mut source.needs_reapply) || changed {
                sink.act(
                    adaptation_action(source),
                    changed.then_some(if raised {
                        AdaptationOutcome::Applied
                    } else {
                        ending
                    }),
                );
            }
        }
        pin(registry, sink, ending);
        sink.effects.append(&mut feedback);
        registry.needs_plan = false;
    }
    for source in &mut registry.sources {
        let pinned = registry.pinned.as_ref() == Some(&source.name);
        store_and_sample(source, pinned, sink, settings);
    }
}

/// How the end of an adaptation is logged.
fn ending(is_rollback: bool) -> AdaptationOutcome {
    if is_rollback {
        AdaptationOutcome::RolledBack
    } else {
        AdaptationOutcome::Relaxed
    }
}

fn adaptation_action(source: &TrackedSource) -> Action {
    let name = source.name.to_string();
    match source.period() {
        Some(period) => Action::SetPeriod {
            source: name,
            period,
        },
        None => Action::Advise {
            source: name,
            advice: source.advice(),
        },
    }
}

fn due_subscriptions(registry: &Registry) -> Vec<&TrackedSubscription> {
    registry
        .due
        .iter()
        .filter_map(|id| registry.subscriptions.get(id))
        .collect()
}

/// Chooses the leader, and returns whether it replaced an earlier one.
fn update_leader(registry: &mut Registry, review: bool, settings: &QoiSettings, now: Time) -> bool {
    let leader = balancer::choose_leader(
        registry,
        &due_subscriptions(registry),
        review,
        settings,
        now,
    );
    let leader = leader.map(|source| source.name.clone());
    let moved = leader != registry.leader;
    if moved {
        registry.former_leader = replace(&mut registry.leader, leader);
        registry.update_contributors(now);
        registry.renegotiate_all();
    } else {
        registry.former_leader = None;
    }
    moved && registry.former_leader.is_some()
}

/// Emits [`Action::SetLeader`] when the leader departs from the configuration's order, or returns to it.
fn pin(registry: &mut Registry, sink: &mut EffectSink, ending: AdaptationOutcome) {
    let first = registry.sources.first().map(|source| &source.name);
    let pinned = registry
        .leader
        .clone()
        .filter(|leader| Some(leader) != first && !registry.subscriptions.is_empty());
    if pinned != registry.pinned {
        let repeated = pinned.is_some()
            && registry
                .leading_source()
                .is_some_and(TrackedSource::was_pinned);
        let outcome = if pinned.is_some() {
            AdaptationOutcome::Applied
        } else {
            ending
        };
        let source = pinned.as_deref().map(str::to_owned);
        sink.act(
            Action::SetLeader {
                event_type: sink.event_type.to_owned(),
                source,
            },
            (!repeated).then_some(outcome),
        );
        registry.pinned = pinned;
    }
}

fn negotiate(registry: &mut Registry, moved: bool, sink: &mut EffectSink, settings: &QoiSettings) {
    let now = sink.now;
    let matcher = ExpectationMatcher::new(registry, now);
    let worthwhile_rate = balancer::worthwhile_rate(
        &matcher,
        registry.leading_source(),
        &due_subscriptions(registry),
        settings.strategy,
    );
    let sources = &registry.sources;
    let named = |name: &Option<_>| sources.iter().find(|it| Some(&it.name) == name.as_ref());
    let (leader, former_leader) = (named(&registry.leader), named(&registry.former_leader));
    let contributors = balancer::sources_named(sources, &registry.contributors);
    let mut due = Vec::from_iter(take(&mut registry.due));
    // Of two subscriptions that conflict, the one negotiated first wins.
    due.sort_by_cached_key(|id| {
        let subscription = registry.subscriptions.get(id)?;
        let utility = subscription
            .active()
            .map(|expectation| Ordered(expectation.spec.utility))
            .max();
        let served = settings.strategy == SolverStrategy::Subscribers
            && subscription
                .active()
                .any(|expectation| expectation.is_served());
        Some((served, Reverse(utility)))
    });
    for id in due {
        let Some(subscription) = registry.subscriptions.get_mut(&id) else {
            continue;
        };
        let before: Vec<_> = subscription
            .expectations
            .iter()
            .map(|expectation| expectation.status.clone())
            .collect();
        subscription.credit_time(now);
        registry.demand.remove(subscription.claims());
        let matcher = ExpectationMatcher {
            sources: &registry.sources,
            demand: &registry.demand,
            now,
        };
        let result = Negotiation {
            matcher,
            leader,
            contributors: &contributors,
            moved,
            former_leader,
            worthwhile_rate,
            settings,
        }
        .run(subscription);
        registry.demand.add(subscription.claims());
        registry.rolling_back |= result.timed_out;

        if result.underserved != subscription.underserved
            && settings.watchdogs == Granularity::Cumulative
        {
            let watchdogs = &mut registry.watchdogs;
            subscription.watch(id, settings.watchdogs, watchdogs, Watchdogs::unwatch);
            subscription.underserved = result.underserved;
            subscription.watch(id, settings.watchdogs, watchdogs, Watchdogs::watch);
        }
        subscription.underserved = result.underserved;
        if result.underserved {
            registry.underserved.insert(id);
        } else {
            registry.underserved.remove(&id);
        }

        let undone = result.timed_out || now < subscription.backoff_until;
        sink.set_policy(id, subscription, result.policy, ending(undone));
        let mut changed = take(&mut subscription.unsaved);
        for (expectation, old) in subscription.expectations.iter().zip(&before) {
            registry
                .deadlines
                .extend(expectation.status.trying_until.map(|until| (until, id)));
            changed |= expectation.status.differs_from(old);
            if expectation.status.state != old.state {
                sink.effects.push(Effect::Notify {
                    subscription: id,
                    expectation: expectation.feedback(),
                });
            }
        }
        if changed {
            sink.effects.push(Effect::StoreExpectations {
                subscription: id,
                state: Some(subscription.state(now)),
            });
        }
    }
}

fn store_and_sample(
    source: &mut TrackedSource,
    pinned: bool,
    sink: &mut EffectSink,
    settings: &QoiSettings,
) {
    if let Some(record) = source.changed_state(pinned) {
        sink.effects.push(Effect::StoreSource {
            source: source.name.to_string(),
            record,
        });
    }
    if source.sample_at <= sink.now {
        source.sample_at = sink.now + Span(settings.window.0 / 5).max(Span::seconds(1));
        let measured = source
            .stats
            .iter()
            .filter(|(_, window_stats)| window_stats.is_measured());
        let values = measured.filter_map(|(property, window_stats)| {
            Some((property.name().to_owned(), window_stats.value?))
        });
        let sample = Sample {
            source: source.name.to_string(),
            at: sink.now,
            values: values.collect(),
        };
        sink.effects
            .extend((!sample.values.is_empty()).then_some(Effect::Sample(sample)));
    }
}

/// Records that `action` failed, backs off until `until`, and renegotiates whatever relied on it.
pub(super) fn roll_back(registry: &mut Registry, action: &Action, until: Time) {
    registry.rolling_back = true;
    if let Some(id) = action.subscription() {
        if let Some(subscription) = registry.subscriptions.get_mut(&id) {
            subscription.backoff_until = until;
            registry.due.insert(id);
        }
        return;
    }
    let Some(source) = action.source().and_then(|name| registry.source_mut(name)) else {
        return;
    };
    let name = source.name.clone();
    if !matches!(action, Action::SetLeader { .. }) {
        let former = source.former_targets.clone();
        source.set_targets(former.clone());
        source.former_targets = former;
    }
    source.backoff_until = until;
    // A change of leader is rolled back with the rest of its plan.
    if registry.leader == Some(name) && registry.former_leader.is_some() {
        registry.leader = registry.former_leader.take();
    }
    registry.renegotiate_all();
}

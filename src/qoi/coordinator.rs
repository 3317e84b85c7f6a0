//! The ReactionCoordinator: has a type negotiated, and turns the result into a plan.
//!
//! A plan is the difference between what the claims call for and what is in force, in the order
//! sources, routing, subscriptions. So rolling back is giving claims up: the next plan undoes what
//! they caused, and leaves what others have claimed since.

use std::cmp::Reverse;
use std::mem::{replace, take};

use super::balancer::{self, Matcher, Negotiation};
use super::monitor::Watchdogs;
use super::property::Ordered;
use super::registry::{Source, Subscription, Topic, Treatment};
use super::{Action, Adaptation, Effect, Granularity, Outcome, Sample, Settings, Strategy};
use crate::model::{Id, Span, Time};

/// Collects the effects for one type.
pub(super) struct Journal<'a> {
    pub effects: &'a mut Vec<Effect>,
    pub event_type: &'a str,
    pub now: Time,
}

impl Journal<'_> {
    /// Without an outcome, the action only repeats what was in force before a start.
    fn act(&mut self, action: Action, outcome: Option<Outcome>) {
        self.effects.push(Effect::Act(action.clone()));
        if let Some(outcome) = outcome {
            self.log(&action, outcome, action.to_string());
        }
    }

    pub fn log(&mut self, action: &Action, outcome: Outcome, text: String) {
        self.effects.push(Effect::Log(Adaptation {
            at: self.now,
            mechanism: action.mechanism(),
            outcome,
            event_type: self.event_type.to_owned(),
            source: action.source().map(str::to_owned),
            subscription: action.subscription(),
            text,
        }));
    }

    /// Takes a subscription from the treatment in force to `new`. `ending` is how a removal is logged.
    pub fn treat(
        &mut self,
        id: Id,
        subscription: &mut Subscription,
        new: Treatment,
        ending: Outcome,
    ) {
        let old = replace(&mut subscription.treatment, new);
        let news = !take(&mut subscription.restored);
        let outcome = |starts: bool| news.then_some(if starts { Outcome::Applied } else { ending });
        if new.limit != old.limit {
            self.act(
                Action::Limit {
                    subscription: id,
                    limit: new.limit,
                },
                outcome(new.limit.is_some()),
            );
        }
        if new.pace != old.pace {
            self.act(
                Action::Hasten {
                    subscription: id,
                    pace: new.pace,
                },
                outcome(new.pace.is_some()),
            );
        }
        if new.degraded != old.degraded {
            self.effects.push(Effect::Degrade {
                subscription: id,
                degraded: new.degraded,
            });
        }
    }
}

/// One turn of the cycle: monitor, negotiate, adapt, give feedback.
pub(super) fn advance(topic: &mut Topic, journal: &mut Journal, settings: &Settings) {
    let now = journal.now;
    topic.monitor(settings, now);
    let review = topic.review_at <= now;
    if review {
        topic.review_at = now + settings.window;
        topic.due.extend(&topic.wanting);
    }
    if take(&mut topic.unsettled) || review || !topic.due.is_empty() {
        let mut feedback = Vec::new();
        let moved = route(topic, review, settings, now);
        negotiate(
            topic,
            moved,
            &mut Journal {
                effects: &mut feedback,
                ..*journal
            },
            settings,
        );
        let ending = if take(&mut topic.rolling_back) {
            Outcome::RolledBack
        } else {
            Outcome::Relaxed
        };
        for source in topic.sources.iter_mut() {
            let barred = now < source.barred_until;
            let targets = if barred {
                source.targets.clone()
            } else {
                balancer::targets(source, &topic.demand)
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
            if take(&mut source.unannounced) || changed {
                journal.act(
                    adaptation_of(source),
                    changed.then_some(if raised { Outcome::Applied } else { ending }),
                );
            }
        }
        pin(topic, journal, ending);
        journal.effects.append(&mut feedback);
        topic.unsettled = false;
    }
    for source in &mut topic.sources {
        record(
            source,
            topic.pinned.as_ref() == Some(&source.name),
            journal,
            settings,
        );
    }
}

pub(super) fn adaptation_of(source: &Source) -> Action {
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

fn contenders(topic: &Topic) -> Vec<&Subscription> {
    topic
        .due
        .iter()
        .filter_map(|id| topic.subscriptions.get(id))
        .collect()
}

/// Returns whether the lead has moved.
fn route(topic: &mut Topic, review: bool, settings: &Settings, now: Time) -> bool {
    let lead = balancer::choose_lead(topic, &contenders(topic), review, settings, now);
    let lead = lead.map(|source| source.name.clone());
    let moved = lead != topic.lead;
    if moved {
        topic.former_lead = replace(&mut topic.lead, lead);
        topic.renegotiate_all();
    } else {
        topic.former_lead = None;
    }
    moved && topic.former_lead.is_some()
}

/// The service hears of the lead only where that departs from the configuration's order.
fn pin(topic: &mut Topic, journal: &mut Journal, ending: Outcome) {
    let first = topic.sources.first().map(|source| &source.name);
    let pinned = topic
        .lead
        .clone()
        .filter(|lead| Some(lead) != first && !topic.subscriptions.is_empty());
    if pinned != topic.pinned {
        let repeated = pinned.is_some() && topic.leader().is_some_and(Source::was_pinned);
        let outcome = if pinned.is_some() {
            Outcome::Applied
        } else {
            ending
        };
        let source = pinned.as_deref().map(str::to_owned);
        journal.act(
            Action::Lead {
                event_type: journal.event_type.to_owned(),
                source,
            },
            (!repeated).then_some(outcome),
        );
        topic.pinned = pinned;
    }
}

fn negotiate(topic: &mut Topic, moved: bool, journal: &mut Journal, settings: &Settings) {
    let now = journal.now;
    let matcher = Matcher {
        sources: &topic.sources,
        demand: &topic.demand,
        now,
    };
    let worthwhile_rate = balancer::worthwhile_rate(
        &matcher,
        topic.leader(),
        &contenders(topic),
        settings.strategy,
    );
    let named = |name: Option<&str>| {
        topic
            .sources
            .iter()
            .find(|source| Some(&*source.name) == name)
    };
    let (lead, former_lead) = (
        named(topic.lead.as_deref()),
        named(topic.former_lead.as_deref()),
    );
    let mut due = Vec::from_iter(take(&mut topic.due));
    // Of two that exclude each other, the first wins.
    due.sort_by_cached_key(|id| {
        let subscription = topic.subscriptions.get(id)?;
        let utility = subscription
            .active()
            .map(|entry| Ordered(entry.written.utility))
            .max();
        let served = settings.strategy == Strategy::Subscribers
            && subscription.active().any(|entry| entry.is_served());
        Some((served, Reverse(utility)))
    });
    for id in due {
        let Some(subscription) = topic.subscriptions.get_mut(&id) else {
            continue;
        };
        let before: Vec<_> = subscription
            .entries
            .iter()
            .map(|entry| entry.status.clone())
            .collect();
        subscription.book_time(now);
        topic.demand.remove(subscription.claims());
        let matcher = Matcher {
            sources: &topic.sources,
            demand: &topic.demand,
            now,
        };
        let agreement = Negotiation {
            matcher,
            lead,
            moved,
            former_lead,
            worthwhile_rate,
            settings,
        }
        .run(subscription);
        topic.demand.add(subscription.claims());
        topic.rolling_back |= agreement.gave_up;

        if agreement.wanting != subscription.wanting
            && settings.watchdogs == Granularity::Cumulative
        {
            subscription.watch(
                id,
                settings.watchdogs,
                &mut topic.watchdogs,
                Watchdogs::unwatch,
            );
            subscription.wanting = agreement.wanting;
            subscription.watch(
                id,
                settings.watchdogs,
                &mut topic.watchdogs,
                Watchdogs::watch,
            );
        }
        subscription.wanting = agreement.wanting;
        if agreement.wanting {
            topic.wanting.insert(id);
        } else {
            topic.wanting.remove(&id);
        }

        let undone = agreement.gave_up || now < subscription.barred_until;
        journal.treat(
            id,
            subscription,
            agreement.treatment,
            if undone {
                Outcome::RolledBack
            } else {
                Outcome::Relaxed
            },
        );
        let mut changed = take(&mut subscription.unsaved);
        for (entry, old) in subscription.entries.iter().zip(&before) {
            topic
                .deadlines
                .extend(entry.status.trying_until.map(|until| (until, id)));
            changed |= entry.status.differs_from(old);
            if entry.status.state != old.state {
                journal.effects.push(Effect::Tell {
                    subscription: id,
                    expectation: entry.feedback(),
                });
            }
        }
        if changed {
            journal.effects.push(Effect::StoreStanding {
                subscription: id,
                standing: Some(subscription.standing(now)),
            });
        }
    }
}

fn record(source: &mut Source, pinned: bool, journal: &mut Journal, settings: &Settings) {
    if let Some(record) = source.changed_record(pinned) {
        journal.effects.push(Effect::StoreSource {
            source: source.name.to_string(),
            record,
        });
    }
    if source.sample_at <= journal.now {
        source.sample_at = journal.now + Span(settings.window.0 / 5).max(Span::seconds(1));
        let measured = source
            .readings
            .iter()
            .filter(|(_, reading)| reading.is_measured());
        let values = measured
            .filter_map(|(property, reading)| Some((property.name().to_owned(), reading.value?)));
        let sample = Sample {
            source: source.name.to_string(),
            at: journal.now,
            values: values.collect(),
        };
        journal
            .effects
            .extend((!sample.values.is_empty()).then_some(Effect::Sample(sample)));
    }
}

/// Notes that `action` is not in force, and has all that relied on it negotiated without it.
pub(super) fn roll_back(topic: &mut Topic, action: &Action, until: Time) {
    topic.rolling_back = true;
    if let Some(id) = action.subscription() {
        if let Some(subscription) = topic.subscriptions.get_mut(&id) {
            subscription.barred_until = until;
            topic.due.insert(id);
        }
        return;
    }
    let Some(source) = action.source().and_then(|name| topic.source_mut(name)) else {
        return;
    };
    let name = source.name.clone();
    if !matches!(action, Action::Lead { .. }) {
        let former = source.former_targets.clone();
        source.set_targets(former.clone());
        source.former_targets = former;
    }
    source.barred_until = until;
    // A new lead goes back with the rest of its plan.
    if topic.lead == Some(name) && topic.former_lead.is_some() {
        topic.lead = topic.former_lead.take();
    }
    topic.renegotiate_all();
}

//! One subscription's negotiation: the state and the claims of each of its expectations.
//!
//! It is *served* under the most useful expectation that holds, and *tries* at most one that is more
//! useful still. Only these two have claims. Trying shows as `pending` when it is news; a repair or
//! a retry goes on behind `unsatisfied`, so that a lasting fault gives one notice.

use super::matcher::{Fit, Matcher, Offer, falls_short, meets};
use super::solver;
use crate::qoi::mechanisms::{period_of, rate_of};
use crate::qoi::monitor::{Reading, Side};
use crate::qoi::property::{Property, rounded};
use crate::qoi::registry::{Claim, Entry, Liveness, Source, Subscription, Treatment};
use crate::qoi::{Cause, Pace, RateLimit, Reason, Settings, State};

/// A source that did not deliver is tried again after this many times `patience`.
const REST: i64 = 5;

pub(in crate::qoi) struct Negotiation<'a> {
    pub matcher: Matcher<'a>,
    pub lead: Option<&'a Source>,
    /// Whether the lead has just moved, and from where unless that source is gone.
    pub moved: bool,
    pub former_lead: Option<&'a Source>,
    pub worthwhile_rate: f64,
    pub settings: &'a Settings,
}

pub(in crate::qoi) struct Agreement {
    pub treatment: Treatment,
    /// It is not served under its most useful expectation, or not for sure.
    pub wanting: bool,
    /// Patience ran out, and claims were given up.
    pub gave_up: bool,
}

impl Entry {
    fn set(&mut self, state: State, cause: Option<Cause>) {
        (self.status.state, self.status.cause) = (state, cause);
    }

    fn release(&mut self) {
        self.status.claims.clear();
        self.status.trying_until = None;
        self.carried = false;
    }

    fn decline(&mut self, cause: Cause) {
        self.release();
        self.set(State::Unsatisfied, Some(cause));
    }

    /// A claim never shrinks while it stands: what it was worked out from changes once it is met.
    fn claim(&mut self, mut claims: Vec<Claim>, may_grow: bool) {
        for claim in &mut claims {
            let mut earlier = self.status.claims.iter();
            if let Some(old) =
                earlier.find(|old| (&old.source, &old.property) == (&claim.source, &claim.property))
            {
                claim.urgent = old.urgent || (may_grow && claim.urgent);
                if !may_grow || old.range.low() > claim.range.low() {
                    claim.range = old.range;
                }
            }
        }
        self.status.claims = claims;
    }
}

impl Negotiation<'_> {
    /// `matcher.demand` must be without the subscription's own claims.
    pub fn run(&self, subscription: &mut Subscription) -> Agreement {
        let now = self.matcher.now;
        let latencies = self.latencies(subscription);
        let ranking = subscription.ranking();
        let barred = now < subscription.barred_until;
        let (mut served, mut tried, mut gave_up) = (None::<usize>, None, false);
        for entry in subscription
            .entries
            .iter_mut()
            .filter(|entry| !entry.active)
        {
            entry.release();
            entry.status.resting.clear();
            entry.set(State::Suspended, None);
        }
        for &position in &ranking {
            let limit = served.and_then(|served| subscription.entries[served].limit());
            let entry = &mut subscription.entries[position];
            if entry.status.state == State::Suspended {
                entry.set(State::Pending, None);
            }
            entry.status.resting.retain(|_, until| now < *until);
            let (lead, offer) = match self.offer(entry, barred, &latencies) {
                Ok(found) => found,
                Err(cause) => {
                    entry.decline(cause);
                    continue;
                }
            };
            if self.moved {
                entry.status.trying_until = None;
                let held = self.former_lead.is_some_and(|former| meets(entry, former));
                entry.carried = entry.status.state == State::Satisfied
                    && (held || entry.carried)
                    && lead.is_polled();
            }
            let presumed = offer.fit == Fit::Unmeasured && entry.status.state == State::Satisfied;
            if served.is_some() {
                Self::judge_outranked(entry, &offer, lead, limit);
            } else if offer.fit == Fit::Holds || presumed {
                entry.set(State::Satisfied, None);
                (entry.status.trying_until, entry.carried) = (None, false);
                entry.status.resting.remove(&lead.name);
                // Just after a start, the stored claims know better than the matcher.
                if !presumed || self.moved || entry.status.claims.is_empty() {
                    entry.claim(offer.claims, false);
                }
                served = Some(position);
            } else if tried.is_some() {
                // It waits its turn.
                entry.release();
                if entry.status.state == State::Satisfied {
                    entry.decline(Cause::Lapsed);
                }
            } else if entry.status.trying_until.is_some_and(|until| until <= now) {
                entry.decline(Cause::Unconfirmed);
                entry
                    .status
                    .resting
                    .insert(lead.name.clone(), now + self.settings.patience * REST);
                gave_up = true;
            } else if self.attempt(entry, offer, lead) {
                tried = Some(position);
            }
        }

        let in_force = served
            .or(tried)
            .map(|position| &subscription.entries[position]);
        let hastened = subscription
            .active()
            .filter(|entry| entry.is_served())
            .filter_map(Entry::most_latency);
        let treatment = Treatment {
            limit: in_force.and_then(Entry::limit),
            pace: hastened
                .reduce(f64::min)
                .map(|most| subscription.pace.within(most)),
            degraded: !subscription.has(State::Satisfied) && subscription.has(State::Unsatisfied),
        };
        let pace = treatment.pace.unwrap_or(subscription.pace);
        for entry in &mut subscription.entries {
            entry.status.reasons = self.reasons(entry, treatment.limit, pace, &latencies);
        }
        Agreement {
            treatment,
            wanting: served != ranking.first().copied(),
            gave_up,
        }
    }

    pub fn latencies(&self, subscription: &Subscription) -> Reading {
        subscription
            .latencies
            .reading(self.settings.window, self.settings.degree, self.matcher.now)
    }

    fn offer(
        &self,
        entry: &Entry,
        barred: bool,
        latencies: &Reading,
    ) -> Result<(&Source, Offer), Cause> {
        let lead = self.lead.ok_or(Cause::Unavailable)?;
        if barred && (entry.limit().is_some() || entry.most_latency().is_some()) {
            return Err(Cause::Failed);
        }
        let mut offer = self.matcher.offer(entry, lead).map_err(|cause| {
            let mut others = self
                .matcher
                .sources
                .iter()
                .filter(|other| other.name != lead.name);
            let would_do = |other: &Source| {
                other.liveness == Liveness::Live
                    && self
                        .matcher
                        .offer(entry, other)
                        .is_ok_and(|offer| offer.fit != Fit::Lapsed)
            };
            if others.any(would_do) {
                Cause::Conflict
            } else {
                cause
            }
        })?;
        if is_late(entry, latencies) && offer.fit < Fit::Adaptable {
            offer.fit = Fit::Lapsed;
        }
        Ok((lead, offer))
    }

    /// A less useful expectation gets what the served one gives it, and asks for nothing.
    fn judge_outranked(entry: &mut Entry, offer: &Offer, lead: &Source, limit: Option<RateLimit>) {
        entry.release();
        match offer.fit {
            Fit::Unmeasured => {}
            Fit::Holds if rate_suits(entry, lead, limit) => entry.set(State::Satisfied, None),
            _ => entry.decline(Cause::Outranked),
        }
    }

    /// Starts or goes on trying an expectation that does not hold. Returns whether it is tried.
    fn attempt(&self, entry: &mut Entry, offer: Offer, lead: &Source) -> bool {
        let status = &entry.status;
        let fresh = status.trying_until.is_none();
        if fresh && status.state != State::Satisfied {
            let costly = offer.rate > self.worthwhile_rate && offer.fit != Fit::Lapsed;
            let objection = if status.resting.contains_key(&lead.name) {
                Some(Cause::Unconfirmed)
            } else if offer.fit == Fit::Unmeasured
                && status.state == State::Unsatisfied
                && lead.asked_rate().is_some_and(|asked| asked >= offer.rate)
            {
                status.cause
            } else if !lead.is_usable() {
                Some(Cause::Unavailable)
            } else if costly || !solver::is_worth_its_cost(entry, &offer, self.settings.strategy) {
                Some(Cause::TooCostly)
            } else {
                None
            };
            if let Some(cause) = objection {
                entry.decline(cause);
                return false;
            }
        }

        let promising = fresh && offer.fit == Fit::Adaptable;
        let retry = matches!(
            status.cause,
            Some(Cause::Unconfirmed | Cause::Failed | Cause::Lapsed)
        );
        // A publisher that has slowed by itself has not been advised yet.
        let unadvised =
            !lead.is_polled() && lead.targets.is_empty() && lead.monitorlets.newest.is_none();
        match status.state {
            State::Satisfied if entry.carried && offer.fit == Fit::Adaptable => {}
            State::Satisfied if promising && (self.moved || unadvised) => {
                entry.set(State::Pending, None)
            }
            State::Satisfied => {
                entry.carried = false;
                entry.set(State::Unsatisfied, Some(Cause::Lapsed));
            }
            State::Unsatisfied if promising && !retry => entry.set(State::Pending, None),
            _ => {}
        }
        // A slow source needs a few polls to show anything.
        let period = lead.every.map(|every| every.min(period_of(offer.rate)));
        let patience = self.settings.patience.max(period.unwrap_or_default() * 3);
        let now = self.matcher.now;
        entry.status.trying_until.get_or_insert(now + patience);
        entry.claim(offer.claims, true);
        true
    }

    /// The requirements that an unsatisfied expectation misses, with the present values.
    pub fn reasons(
        &self,
        entry: &Entry,
        limit: Option<RateLimit>,
        pace: Pace,
        latencies: &Reading,
    ) -> Vec<Reason> {
        if entry.status.state != State::Unsatisfied {
            return Vec::new();
        }
        let provided =
            |property: &Property| {
                let value = self
                    .lead
                    .into_iter()
                    .chain(self.matcher.sources)
                    .find_map(|source| source.value(property));
                match property {
                    Property::Alternatives => Some(self.matcher.alternatives(entry) as f64),
                    Property::SamplingRate => value.map(|rate| rate.min(passed_rate(limit))),
                    Property::Latency => latencies.value.or(value
                        .map(|delay| rounded(delay + pace.longest_wait().0 as f64 / 1000.0, 6))),
                    _ => value,
                }
            };
        let missed = |property: &Property, range, doubted: bool| {
            let Some(lead) = self.lead else { return true };
            let side = lead.side(property, range);
            let own = match property {
                Property::Alternatives => {
                    return provided(property).is_none_or(|count| !range.contains(count));
                }
                Property::SamplingRate => !rate_suits(entry, lead, limit.or(entry.limit())),
                Property::Latency => is_late(entry, latencies),
                _ => false,
            };
            let guessed_out = side == Side::Unmeasured
                && lead
                    .value(property)
                    .is_some_and(|value| !range.contains(value));
            own || doubted || guessed_out || falls_short(property, side)
        };
        let list = |doubt: &dyn Fn(&Property) -> bool| -> Vec<Reason> {
            let missed = entry
                .requirements
                .iter()
                .filter(|(property, range)| missed(property, *range, doubt(property)));
            missed
                .map(|(property, _)| Reason {
                    property: property.name().to_owned(),
                    provided: provided(property),
                })
                .collect()
        };
        // Where no measurement says which is missed, name those missed last, or else all.
        let known = &entry.status.reasons;
        let reasons = list(&|_| false);
        if reasons.is_empty() {
            return list(&|property| {
                known.is_empty()
                    || known
                        .iter()
                        .any(|reason| reason.property == property.name())
            });
        }
        reasons
    }
}

fn is_late(entry: &Entry, latencies: &Reading) -> bool {
    latencies.is_measured()
        && entry
            .range(&Property::Latency)
            .is_some_and(|range| latencies.side(range) != Side::Within)
}

fn passed_rate(limit: Option<RateLimit>) -> f64 {
    limit.map_or(f64::INFINITY, |limit| rounded(rate_of(limit.gap), 3))
}

/// Whether the rate that passes `limit` is not too high for the expectation, nor cut too low.
fn rate_suits(entry: &Entry, lead: &Source, limit: Option<RateLimit>) -> bool {
    let Some(range) = entry.range(&Property::SamplingRate) else {
        return true;
    };
    let passed = passed_rate(limit);
    (limit.is_some() && limit == entry.limit())
        || (range.low() <= passed
            && (passed <= range.high() || lead.side(&Property::SamplingRate, range) != Side::Above))
}

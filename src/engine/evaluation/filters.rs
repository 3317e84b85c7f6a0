//! The XPath filters of all active subscriptions.
//!
//! Each event type has a filter of its own, and one more holds the subscriptions to any type. So
//! a subscription with a `type` costs the events of other types nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use super::budgets::Budgets;
use super::deferred::Deferred;
use super::results::{Evaluations, MatchRequest, Matches, PastCondition, Scope};
use crate::engine::changeset::Pause;
use crate::engine::language::Language;
use crate::engine::rule::Rule;
use crate::filter::{Automaton, Scratch};
use crate::model::{Id, Namespaces, Time, lock};
use crate::xml;
use crate::xpath::XPath;

/// Inserting some dozens at a time overlaps their cache misses.
const SUBSCRIPTIONS_PER_INSERT: usize = 50;

/// A subscription that was saved, paused or deleted.
pub(crate) struct SubscriptionChange {
    pub id: Id,
    pub version: Id,
    pub event_type: Option<String>,
    /// `None` if the subscription is paused or deleted.
    pub xpath: Option<String>,
    pub namespaces: Namespaces,
    pub strict: bool,
    pub time_dependent: bool,
    pub is_grouped: bool,
    pub owner: Id,
    /// The user whose budget it counts against. `None` if that is an admin.
    pub payer: Option<Id>,
}

impl SubscriptionChange {
    /// The change that adds this subscription, without a budget.
    pub fn of(rule: &Rule) -> Self {
        Self {
            id: rule.id,
            version: rule.version,
            event_type: rule.event_type.clone(),
            xpath: Some(rule.xpath.clone()),
            namespaces: rule.namespaces.clone(),
            strict: rule.strict,
            time_dependent: rule.time_dependent,
            is_grouped: rule.group.is_some(),
            owner: rule.owner,
            payer: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Filters {
    /// The filters have every change of a subscription up to this version.
    pub version: Id,
    /// Stored subscriptions that no longer parse, because a prefix or a limit has changed.
    pub unparsable: BTreeMap<Id, Pause>,
    pub budgets: Arc<Budgets>,
    /// A subscription with a higher ID is new, and need not be looked for in every filter.
    highest_id: Id,
    /// Some subscriptions that were added after `version` are in the filters, but must not match yet.
    has_hidden: bool,
    all: FiltersByType,
    /// A second copy of the subscriptions that use `now()` or `ago()`, for matching them alone.
    time_dependent: FiltersByType,
    deferred: Deferred,
}

#[derive(Default)]
struct FiltersByType(BTreeMap<String, TypeFilter>);

/// Stands for any type, as no stored name has a NUL. An empty name would be slow to compare in `memcmp`.
const ANY_TYPE: &str = "\0";

#[derive(Default)]
struct TypeFilter {
    automaton: Automaton,
    /// A scratch caches results of its automaton, so filters don't share them.
    #[expect(
        clippy::vec_box,
        reason = "a scratch is large, and is moved in and out"
    )]
    idle_scratches: Mutex<Vec<Box<Scratch>>>,
}

impl Filters {
    /// Empty filters that will take only the changes after `version`.
    pub fn after(version: Id, budgets: Arc<Budgets>) -> Self {
        Self {
            version,
            budgets,
            ..Self::default()
        }
    }

    /// How many subscriptions there are, and how many of them no index serves.
    pub fn size(&self) -> (usize, usize) {
        let automata = self.all.0.values().map(|filter| &filter.automaton);
        automata.fold((0, 0), |(all, unindexed), automaton| {
            (all + automaton.len(), unindexed + automaton.unindexed())
        })
    }

    /// Adds new subscriptions, which match nothing until the next [`publish`](Self::publish).
    pub fn add_hidden(&mut self, added: &[SubscriptionChange], language: &Language) {
        self.has_hidden = true;
        self.apply(added, language);
    }

    /// Declares that every change up to this version has been applied.
    pub fn publish(&mut self, version: Id) {
        (self.version, self.has_hidden) = (version, false);
    }

    /// Applies changes of distinct subscriptions. The caller calls [`publish`](Self::publish) after the last.
    pub fn apply(&mut self, changes: &[SubscriptionChange], language: &Language) {
        (self.budgets).register(changes.iter().map(|one| (one.id, one.owner, one.payer)));
        for changes in changes.chunks(SUBSCRIPTIONS_PER_INSERT) {
            let mut active = Vec::with_capacity(changes.len());
            for change in changes {
                if change.id > self.highest_id {
                    self.highest_id = change.id;
                } else {
                    self.unparsable.remove(&change.id);
                    self.all.remove(change);
                    self.time_dependent.remove(change);
                    self.deferred.remove(change.id);
                }
                let Some(text) = &change.xpath else { continue };
                match language.parse(text, &change.namespaces, change.strict) {
                    Ok(xpath) => {
                        if change.is_grouped {
                            self.deferred
                                .add_grouped(change.id, change.event_type.clone());
                        }
                        let xpath = self.deferred.add_expression(change.id, xpath, |moments| {
                            PastCondition {
                                subscription: change.id,
                                xpath: text.clone(),
                                namespaces: change.namespaces.clone(),
                                strict: change.strict,
                                moments,
                            }
                        });
                        active.push((change, xpath))
                    }
                    Err(error) => {
                        let pause = Pause {
                            version: change.version,
                            reason: format!("its expression no longer reads: {error}"),
                        };
                        self.unparsable.insert(change.id, pause);
                    }
                }
            }
            let time_dependent = active.iter().filter(|(change, _)| change.time_dependent);
            self.time_dependent.insert(time_dependent.collect());
            self.all.insert(active.iter().collect());
        }
    }

    /// Adds the event's matches to `evaluations`, unless it has them at this version already.
    /// Returns how many subscriptions match.
    pub fn evaluate(
        &self,
        request: &MatchRequest,
        language: &Language,
        now: Time,
        evaluations: &mut Evaluations,
    ) -> usize {
        let key = (request.event.digest, request.scope);
        if (evaluations.matches.get(&key)).is_none_or(|known| known.version != self.version) {
            let matches = self.matcher().matches(request, language, now);
            evaluations.matches.insert(key, matches);
        }
        evaluations.matches[&key].matched.len()
    }

    pub fn matcher(&self) -> Matcher<'_> {
        Matcher {
            filters: self,
            scratches: Vec::new(),
        }
    }
}

/// Matches events on one thread. It keeps its scratches from one event to the next, since handing them
/// back and forth would move them between the cores' caches.
pub(crate) struct Matcher<'f> {
    filters: &'f Filters,
    scratches: Vec<(&'f TypeFilter, Box<Scratch>)>,
}

impl<'f> Matcher<'f> {
    pub fn matches(&mut self, request: &MatchRequest, language: &Language, now: Time) -> Matches {
        let filters = self.filters;
        let mut matches = Matches {
            version: filters.version,
            ..Matches::default()
        };
        let FiltersByType(by_type) = match request.scope {
            Scope::TimeDependent => &filters.time_dependent,
            Scope::All | Scope::CatchingUp => &filters.all,
        };
        let of_type = [ANY_TYPE, &request.event_type].map(|name| by_type.get(name));
        if of_type.iter().all(Option::is_none) {
            return matches;
        }
        let parsed = match &request.payload_nodes {
            Some(payload) => {
                xml::read::parse_envelope(&request.event.xml, payload, &language.limits)
            }
            None => xml::read::parse(&request.event.xml, &language.limits),
        };
        let document = match parsed {
            Ok(document) => document,
            Err(error) => {
                tracing::warn!(%error, "a stored event can't be matched");
                matches.is_unreadable = true;
                return matches;
            }
        };
        let environment = language.environment(now);
        let mut meter = (filters.budgets).meter(request.event.xml.len(), environment.steps, now);
        for filter in of_type.into_iter().flatten() {
            let (meter, scratch) = (Some(&mut meter as _), self.scratch_of(filter));
            let found = (filter.automaton).matches_metered(&document, environment, meter, scratch);
            let id = |id: &u64| Id(*id as i64);
            matches.matched.extend(found.matched.iter().map(id));
            matches.over_budget.extend(found.over_budget.iter().map(id));
        }
        matches.matched.sort_unstable();
        matches.over_budget.sort_unstable();
        // Versions and IDs come from one counter, so a subscription added since has a higher ID.
        let is_visible = |id: &Id| !filters.has_hidden || *id <= filters.version;
        matches.matched.retain(is_visible);
        matches.over_budget.retain(is_visible);
        filters.deferred.apply(&request.event_type, &mut matches);
        matches.grouped.retain(is_visible);

        let envelope = document.root_element();
        if let Some(follows) = envelope.attribute("Follows") {
            let follows = BTreeSet::from_iter(follows.split_whitespace());
            matches.follows = follows.into_iter().map(str::to_owned).collect();
        }
        matches.is_incomplete = request.event_type == "Aggregate"
            && (envelope.children()).any(|payload| payload.attribute("Complete") == Some("false"));
        matches
    }

    fn scratch_of(&mut self, filter: &'f TypeFilter) -> &mut Scratch {
        let held = (self.scratches.iter()).position(|(owner, _)| std::ptr::eq(*owner, filter));
        let position = held.unwrap_or_else(|| {
            let scratch = lock(&filter.idle_scratches).pop().unwrap_or_default();
            self.scratches.push((filter, scratch));
            self.scratches.len() - 1
        });
        &mut self.scratches[position].1
    }
}

impl Drop for Matcher<'_> {
    fn drop(&mut self) {
        for (filter, scratch) in self.scratches.drain(..) {
            lock(&filter.idle_scratches).push(scratch);
        }
    }
}

impl FiltersByType {
    fn insert(&mut self, mut subscriptions: Vec<&(&SubscriptionChange, XPath)>) {
        subscriptions.sort_by_key(|(change, _)| &change.event_type);
        for of_type in subscriptions.chunk_by(|(a, _), (b, _)| a.event_type == b.event_type) {
            let event_type = of_type[0]
                .0
                .event_type
                .as_deref()
                .unwrap_or(ANY_TYPE)
                .to_owned();
            let xpaths = of_type
                .iter()
                .map(|(change, xpath)| (change.id.0 as u64, xpath));
            let filter = self.0.entry(event_type).or_default();
            filter.automaton.insert_all(xpaths);
        }
    }

    /// Tries the subscription's present type first. An edit may have changed the type.
    fn remove(&mut self, change: &SubscriptionChange) {
        let remove = |filter: &mut TypeFilter| filter.automaton.remove(change.id.0 as u64);
        let present_type = change.event_type.as_deref().unwrap_or(ANY_TYPE).to_owned();
        let found_in = match self.0.get_mut(&present_type).is_some_and(remove) {
            true => Some(present_type),
            false => (self.0.iter_mut()).find_map(|(name, one)| remove(one).then(|| name.clone())),
        };
        if let Some(name) = found_in.filter(|name| self.0[name].automaton.len() == 0) {
            self.0.remove(&name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::update::EventText;

    #[test]
    fn a_hidden_subscription_matches_only_once_its_version_is_published() {
        let added = |id: i64| SubscriptionChange {
            id: Id(id),
            version: Id(id + 1),
            event_type: None,
            xpath: Some("//Host".into()),
            namespaces: Namespaces::default(),
            strict: false,
            time_dependent: false,
            is_grouped: true,
            owner: Id(1),
            payer: None,
        };
        let (mut filters, language) = (Filters::default(), Language::default());
        let request = MatchRequest {
            event_type: "Host".into(),
            event: EventText::new("<Event><Host/></Event>".to_owned()),
            payload_nodes: None,
            scope: Scope::All,
        };
        let found = |filters: &Filters| {
            let matches = filters.matcher().matches(&request, &language, Time(0));
            (matches.matched, matches.grouped)
        };
        filters.apply(&[added(2)], &language);
        filters.publish(Id(3));
        filters.add_hidden(&[added(4)], &language);
        assert_eq!(found(&filters), (vec![Id(2)], vec![Id(2)]));
        filters.publish(Id(5));
        assert_eq!(found(&filters), (vec![Id(2), Id(4)], vec![Id(2), Id(4)]));
    }
}

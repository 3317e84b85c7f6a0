//! Evaluating the expressions that the engine has asked for, one event at a time.

use std::sync::Arc;

use foldhash::HashMap;

use super::budgets::{Budgets, Spender, TOO_COSTLY};
use super::conditions::{self, match_candidates};
use super::results::{
    ChangeMatches, Evaluations, Expression, ExpressionRequests, Fault, Matches, PastCondition,
    Scope,
};
use super::runner::{ExpressionRunner, Subject};
use crate::engine::incident::WatchedValue;
use crate::engine::language::Language;
use crate::engine::rule::Rule;
use crate::engine::snapshot::{ActiveMute, Snapshot};
use crate::engine::update::{Digest, EventText, digest};
use crate::explain::{self, builder::recovery::is_optional_margin};
use crate::model::{Id, Namespaces, Time};
use crate::xml::{self, Document};
use crate::xpath::{Environment, Item, Moment, Requirement, Value};

/// The `watch` that changes with anything in the event.
pub(crate) const WHOLE_EVENT: &str = "/";

/// Looking for a lost value evaluates parts of the expression several times, on two events.
const LOST_VALUE_STEP_FACTOR: u64 = 8;
const PARSED_BYTES_PER_STEP: u64 = 8;

/// Adds the requested results of the selected events to `evaluations`, which needs only those events'
/// matches. The expressions' texts come from the snapshot.
pub(crate) fn evaluate_expressions(
    is_selected: impl Fn(Digest) -> bool,
    requests: &ExpressionRequests,
    snapshot: &Snapshot,
    language: &Language,
    budgets: &Budgets,
    now: Time,
    evaluations: &mut Evaluations,
) {
    let mut runner = ExpressionRunner::new(language, budgets, now);
    let selected =
        (requests.iter()).filter(|(digest, (_, all))| !all.is_empty() && is_selected(**digest));
    for (&digest, (xml, expressions)) in selected {
        runner.meter = budgets.meter(xml.len(), language.limits.steps, now);
        let document = xml::read::parse(xml, &language.limits).ok();
        let mut event = RequestedEvent {
            digest,
            document: document.as_ref(),
            requests,
            snapshot,
            language,
            last_matches: HashMap::default(),
            past: Vec::new(),
            parsed: HashMap::default(),
        };
        for &expression in expressions {
            event.evaluate(&mut runner, expression, evaluations);
        }
    }
}

struct RequestedEvent<'d> {
    digest: Digest,
    document: Option<&'d Document<'d>>,
    requests: &'d ExpressionRequests,
    snapshot: &'d Snapshot,
    language: &'d Language,
    /// The earlier events in which lost values are looked for.
    last_matches: HashMap<Digest, Option<Document<'d>>>,
    /// The thing's earlier events that expressions have read so far.
    past: Vec<(Moment, Document<'d>)>,
    /// The moments that have been looked up; for `previous()`, with the event that was meant.
    parsed: HashMap<Moment, Option<Digest>>,
}

impl<'d> RequestedEvent<'d> {
    /// Returns `None` if something that the expression needs was not loaded.
    fn evaluate(
        &mut self,
        runner: &mut ExpressionRunner,
        expression: Expression,
        results: &mut Evaluations,
    ) -> Option<()> {
        let (event, document, snapshot) = (self.digest, self.document, self.snapshot);
        let rule = |id| snapshot.rules.get(&id).and_then(Option::as_deref);
        let present = Subject {
            document,
            past: &[],
        };
        match expression {
            Expression::Watch(id) => {
                let watched = watch(runner, rule(id)?, event, present)?;
                results.watched.insert((event, id), watched);
            }
            Expression::RestoreWhen(id) => {
                let rule = rule(id)?;
                let text = rule.restore_when.as_ref()?;
                let subject = self.subject(runner, [(id, &rule.moments)], None)?;
                let restores =
                    runner.evaluate_for(rule, ("restore_when", 0), text, subject, |value| {
                        value.boolean()
                    });
                results.restores.insert((event, id), restores);
            }
            Expression::LostValue(id, level, earlier) => {
                let (requests, limits) = (self.requests, &self.language.limits);
                let before = self.last_matches.entry(earlier);
                let before = before
                    .or_insert_with(|| xml::read::parse(&requests.get(&earlier)?.0, limits).ok());
                let events = before.as_ref().zip(document);
                let lost = (rule(id).zip(events))
                    .and_then(|(rule, events)| lost_value(runner, rule, level, events));
                results.lost_values.insert((event, expression), lost);
            }
            Expression::Mutes(owner) => {
                let mutes = snapshot.mutes.get(&owner).into_iter().flatten();
                let covering = mutes.filter(|mute| covers(runner, mute, owner, present));
                let covering = covering.map(|mute| mute.id).collect();
                results.mutes.insert((event, owner), covering);
            }
            Expression::StateCandidates(scope) => {
                let matches = results.matches.get_mut(&(event, scope))?;
                let subject = self.subject(runner, readers(&matches.state_candidates), None)?;
                let candidates = std::mem::take(&mut matches.state_candidates);
                match_candidates(runner, &candidates, subject, matches);
            }
            Expression::ChangeCandidates(previous) => {
                let filtered = results.matches.get(&(event, Scope::All))?;
                let candidates = &filtered.change_candidates;
                let subject = self.subject(runner, readers(candidates), previous)?;
                let mut matches = Matches {
                    version: filtered.version,
                    ..Matches::default()
                };
                match_candidates(runner, candidates, subject, &mut matches);
                let text = previous
                    .filter(|_| !matches.matched.is_empty())
                    .and_then(|digest| {
                        let xml = self.requests.get(&digest)?.0.clone().into();
                        Some(EventText { xml, digest })
                    });
                results.changes.insert(
                    (event, previous),
                    ChangeMatches {
                        matches,
                        previous: text,
                    },
                );
            }
            Expression::Levels(id, previous) => {
                let subject = self.subject(runner, [(id, &rule(id)?.moments)], previous)?;
                let holding = conditions::levels(runner, rule(id)?, subject);
                results.levels.insert((event, expression), holding);
            }
            Expression::GroupName(id) => {
                let name = conditions::group_name(runner, rule(id)?, present)?;
                results.group_names.insert((event, id), name);
            }
            Expression::CauseKeys(id) => {
                let keys = conditions::cause_keys(runner, rule(id)?, present);
                results.cause_keys.insert((event, id), keys);
            }
        }
        Some(())
    }

    /// The event, with the earlier ones that these subscriptions read. Each of those is parsed once,
    /// at the cost of the first that reads it. `None` if one of them was not loaded.
    fn subject<'m>(
        &mut self,
        runner: &mut ExpressionRunner,
        readers: impl IntoIterator<Item = (Id, &'m Vec<Moment>)>,
        previous: Option<Digest>,
    ) -> Option<Subject<'_>> {
        let (requests, snapshot) = (self.requests, self.snapshot);
        for (id, moments) in readers {
            for &moment in moments {
                let previous = previous.filter(|_| moment == Moment::Previous);
                let spender = Spender::subscription(id);
                if self.parsed.get(&moment) == Some(&previous)
                    || runner.meter.steps_for(spender) == 0
                {
                    continue;
                }
                let xml: Option<&'d str> = match (moment, previous) {
                    (Moment::Previous, None) => None,
                    (Moment::Previous, Some(previous)) => Some(&requests.get(&previous)?.0),
                    (Moment::Ago(span), _) => {
                        let earlier = snapshot.earlier_events.get(&(self.digest, span))?;
                        earlier.as_ref().map(|earlier| &*earlier.xml)
                    }
                };
                if self.parsed.insert(moment, previous).is_some() {
                    self.past.retain(|(known, _)| *known != moment);
                }
                if let Some(xml) = xml {
                    (runner.meter).spend(spender, xml.len() as u64 / PARSED_BYTES_PER_STEP);
                    let document = xml::read::parse(xml, &self.language.limits).ok();
                    (self.past).extend(document.map(|document| (moment, document)));
                }
            }
        }
        Some(Subject {
            document: self.document,
            past: &self.past,
        })
    }
}

fn readers(candidates: &[Arc<PastCondition>]) -> impl Iterator<Item = (Id, &Vec<Moment>)> {
    (candidates.iter()).map(|one| (one.subscription, &one.moments))
}

fn watch(
    runner: &mut ExpressionRunner,
    rule: &Rule,
    event: Digest,
    subject: Subject,
) -> Option<Result<WatchedValue, Fault>> {
    let text = rule.watch.as_ref()?;
    let value = match text.trim() {
        WHOLE_EVENT => Ok(event),
        _ => runner.evaluate_for(rule, ("watch", 0), text, subject, fingerprint),
    };
    let expression = digest(text);
    Some(value.map(|value| WatchedValue { expression, value }))
}

fn lost_value(
    runner: &mut ExpressionRunner,
    rule: &Rule,
    level: Option<usize>,
    (before, after): (&Document, &Document),
) -> Option<String> {
    let (spender, now) = (Spender::subscription(rule.id), runner.now);
    let steps = (runner.meter.steps_for(spender)).saturating_mul(LOST_VALUE_STEP_FACTOR);
    let (place, text, restore_when) = match level {
        Some(position) => (("level", position), &rule.levels.get(position)?.xpath, None),
        None => (("xpath", 0), &rule.xpath, rule.restore_when.as_ref()),
    };
    let xpath = runner.parse((rule.id, place), text, (&rule.namespaces, rule.strict));
    let mut xpath = xpath.ok()?.clone();
    // A `restore_when` of the user's own decides alone.
    if restore_when.is_some_and(|text| !is_optional_margin(&xpath, text)) {
        return None;
    }
    if !rule.moments.is_empty() {
        xpath = xpath.without_past(Requirement::IsComparable);
    }
    let mut environment = Environment { now, steps };
    let lost = explain::lost_value(&xpath, before, after, &mut environment);
    let left = if lost.is_ok() { environment.steps } else { 0 };
    runner.meter.spend(spender, steps - left);
    // A search that has run out of steps has not shown a recovery.
    lost.unwrap_or_else(|_| Some("value".into()))
}

/// A mute that can't be evaluated covers nothing, so that no notice is lost.
fn covers(runner: &mut ExpressionRunner, mute: &ActiveMute, owner: Id, subject: Subject) -> bool {
    let spender = Spender {
        expression: mute.id,
        holder: owner,
    };
    let (key, dialect) = ((spender, ("xpath", 0)), (&Namespaces::new(), false));
    let covers = runner.metered(key, &mute.xpath, dialect, subject, |value| value.boolean());
    if covers.as_ref().is_err_and(|problem| problem == TOO_COSTLY) {
        runner.budgets.fail_mute(mute.id);
    }
    covers == Ok(true)
}

/// A hash of a watched value. Every node of a set counts, in any order, so that a second dead
/// daemon is a change. An element without text is represented by its attributes.
fn fingerprint(value: Value) -> i64 {
    let Value::Nodes(nodes) = value else {
        return digest(&value.string());
    };
    let of_node = |item: &Item| match (item.text().trim(), item.whole()) {
        ("", Some(element)) => digest(
            &element
                .attributes()
                .flat_map(|a| [a.name(), "\0", a.value(), "\0"])
                .collect::<String>(),
        ),
        (text, _) => digest(text),
    };
    nodes.iter().map(of_node).fold(0, i64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Span;

    #[test]
    fn an_earlier_event_is_parsed_once_at_the_cost_of_its_first_reader() {
        let (span, mut snapshot) = (Span::hours(1), Snapshot::default());
        let earlier = format!("<Host load='9'>{}</Host>", " ".repeat(8000));
        (snapshot.earlier_events).insert((7, span), Some(EventText::new(earlier)));
        let ids = [Id(1), Id(2)];
        for id in ids {
            let rule = Rule {
                id,
                restore_when: Some("/Host/@load < ago('1h')/Host/@load".to_owned()),
                moments: vec![Moment::Ago(span)],
                ..Rule::default()
            };
            snapshot.rules.insert(id, Some(rule.into()));
        }
        let request = (
            "<Host load='1'/>".to_owned(),
            ids.map(Expression::RestoreWhen).into(),
        );
        let (requests, language) = ([(7, request)].into(), Language::default());
        let (budgets, mut results) = (Budgets::default(), Evaluations::default());
        evaluate_expressions(
            |_| true,
            &requests,
            &snapshot,
            &language,
            &budgets,
            Time(0),
            &mut results,
        );
        assert!(
            ids.iter()
                .all(|id| matches!(results.restores[&(7, *id)], Ok(true)))
        );
        let usage = budgets.take_usage(2);
        assert_eq!((usage[0].0, usage[0].1 - usage[1].1), (Id(1), 1002));
    }
}

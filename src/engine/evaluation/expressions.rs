//! Evaluating `watch`, `restore_when` and mutes on single events, and looking for lost values.

use foldhash::HashMap;

use super::budgets::{Budgets, EventMeter, Spender, TOO_COSTLY};
use super::results::{Evaluations, Expression, ExpressionRequests, Fault};
use crate::engine::incident::WatchedValue;
use crate::engine::language::Language;
use crate::engine::rule::Rule;
use crate::engine::snapshot::{ActiveMute, Snapshot};
use crate::engine::update::digest;
use crate::explain::{self, builder::recovery::is_optional_margin};
use crate::model::{Id, Namespaces, Time};
use crate::xml::{self, Document};
use crate::xpath::{Environment, Evaluator, Focus, Item, Value, XPath};

/// The `watch` that changes with anything in the event.
pub(crate) const WHOLE_EVENT: &str = "/";

/// Looking for a lost value evaluates parts of the expression several times, on two events.
const LOST_VALUE_STEP_FACTOR: u64 = 8;

/// Adds the requested results to `evaluations`. The expressions' texts come from the snapshot.
pub(crate) fn evaluate_expressions(
    requests: &ExpressionRequests,
    snapshot: &Snapshot,
    language: &Language,
    budgets: &Budgets,
    now: Time,
    evaluations: &mut Evaluations,
) {
    let mut evaluator = ExpressionRunner {
        language,
        budgets,
        meter: budgets.meter(0, language.limits.steps, now),
        now,
        parsed: HashMap::default(),
    };
    let rule = |id| snapshot.rules.get(&id).and_then(Option::as_ref);
    for (&event, (xml, expressions)) in requests.iter().filter(|(_, (_, all))| !all.is_empty()) {
        evaluator.meter = budgets.meter(xml.len(), language.limits.steps, now);
        let mut earlier_events = HashMap::default();
        let document = xml::read::parse(xml, &language.limits).ok();
        let document = document.as_ref();
        for &expression in expressions {
            match expression {
                Expression::Watch(id) => {
                    let watched = rule(id).and_then(|rule| evaluator.watch(rule, event, document));
                    evaluations
                        .watched
                        .extend(watched.map(|value| ((event, id), value)));
                }
                Expression::RestoreWhen(id) => {
                    let restores = rule(id).and_then(|rule| evaluator.restores(rule, document));
                    evaluations
                        .restores
                        .extend(restores.map(|value| ((event, id), value)));
                }
                Expression::LostValue(id, earlier) => {
                    let before = earlier_events.entry(earlier).or_insert_with(|| {
                        xml::read::parse(&requests.get(&earlier)?.0, &language.limits).ok()
                    });
                    let events = before.as_ref().zip(document);
                    let lost = rule(id)
                        .zip(events)
                        .and_then(|(rule, events)| evaluator.lost_value(rule, events));
                    evaluations.lost_values.insert((event, id, earlier), lost);
                }
                Expression::Mutes(owner) => {
                    let mutes = snapshot.mutes.get(&owner).into_iter().flatten();
                    let covering = mutes.filter(|mute| evaluator.covers(mute, owner, document));
                    let covering = covering.map(|mute| mute.id).collect();
                    evaluations.mutes.insert((event, owner), covering);
                }
            }
        }
    }
}

struct ExpressionRunner<'a> {
    language: &'a Language,
    budgets: &'a Budgets,
    /// Of the event in hand.
    meter: EventMeter<'a>,
    now: Time,
    /// By the ID of the subscription or mute, and the key that holds the expression.
    parsed: HashMap<(Id, &'static str), Result<XPath, String>>,
}

impl ExpressionRunner<'_> {
    fn watch(
        &mut self,
        rule: &Rule,
        event: i64,
        document: Option<&Document>,
    ) -> Option<Result<WatchedValue, Fault>> {
        let text = rule.watch.as_ref()?;
        let value = match text.trim() {
            WHOLE_EVENT => Ok(event),
            _ => self.evaluate_for(rule, "watch", text, document, fingerprint),
        };
        let expression = digest(text);
        Some(value.map(|value| WatchedValue { expression, value }))
    }

    fn restores(
        &mut self,
        rule: &Rule,
        document: Option<&Document>,
    ) -> Option<Result<bool, Fault>> {
        let text = rule.restore_when.as_ref()?;
        Some(
            self.evaluate_for(rule, "restore_when", text, document, |value| {
                value.boolean()
            }),
        )
    }

    fn lost_value(
        &mut self,
        rule: &Rule,
        (before, after): (&Document, &Document),
    ) -> Option<String> {
        let (spender, now) = (Spender::subscription(rule.id), self.now);
        let steps = (self.meter.steps_for(spender)).saturating_mul(LOST_VALUE_STEP_FACTOR);
        let xpath = self.parse(
            (rule.id, "xpath"),
            &rule.xpath,
            (&rule.namespaces, rule.strict),
        );
        let xpath = xpath.ok()?;
        // A `restore_when` of the user's own decides alone.
        if (rule.restore_when.as_ref()).is_some_and(|text| !is_optional_margin(xpath, text)) {
            return None;
        }
        explain::lost_value(xpath, before, after, Environment { now, steps }).unwrap_or_else(|_| {
            // The search has run out of steps, so nothing has shown a recovery.
            self.meter.spend(spender, steps);
            Some("value".into())
        })
    }

    /// A mute that can't be evaluated covers nothing, so that no notice is lost.
    fn covers(&mut self, mute: &ActiveMute, owner: Id, document: Option<&Document>) -> bool {
        let spender = Spender {
            expression: mute.id,
            holder: owner,
        };
        let dialect = (&Namespaces::new(), false);
        let covers = self.metered(
            (spender, "xpath"),
            &mute.xpath,
            dialect,
            document,
            |value| value.boolean(),
        );
        if covers.as_ref().is_err_and(|problem| problem == TOO_COSTLY) {
            self.budgets.fail_mute(mute.id);
        }
        covers == Ok(true)
    }

    fn evaluate_for<T>(
        &mut self,
        rule: &Rule,
        key: &'static str,
        text: &str,
        document: Option<&Document>,
        read: fn(Value) -> T,
    ) -> Result<T, Fault> {
        let dialect = (&rule.namespaces, rule.strict);
        self.metered(
            (Spender::subscription(rule.id), key),
            text,
            dialect,
            document,
            read,
        )
        .map_err(|problem| Fault {
            version: rule.version,
            reason: format!("its {key} {problem}"),
        })
    }

    fn parse(
        &mut self,
        key: (Id, &'static str),
        text: &str,
        (namespaces, strict): (&Namespaces, bool),
    ) -> Result<&XPath, String> {
        let parsed = self.parsed.entry(key).or_insert_with(|| {
            let xpath = self.language.parse(text, namespaces, strict);
            xpath.map_err(|error| format!("no longer reads: {error}"))
        });
        parsed.as_ref().map_err(String::clone)
    }

    /// Evaluates an expression within its owner's budget.
    fn metered<T>(
        &mut self,
        (spender, key): (Spender, &'static str),
        text: &str,
        dialect: (&Namespaces, bool),
        document: Option<&Document>,
        read: fn(Value) -> T,
    ) -> Result<T, String> {
        let document = document.ok_or("can't be evaluated on an event that is past the limits")?;
        let (steps, now) = (self.meter.steps_for(spender), self.now);
        let xpath = self.parse((spender.expression, key), text, dialect)?;
        let mut evaluator = Evaluator::new(Environment { now, steps }, xpath.is_strict());
        let value = evaluator.value(xpath.expr(), Focus::on(document.root().into()));
        let (value, left) = (value.map(read).ok(), evaluator.steps_left());
        (self.meter).spend(spender, if value.is_some() { steps - left } else { steps });
        value.ok_or_else(|| TOO_COSTLY.to_owned())
    }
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

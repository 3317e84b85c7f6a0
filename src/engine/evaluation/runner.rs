//! Parsing users' expressions, and evaluating them on one event within their owners' budgets.

use foldhash::HashMap;

use super::budgets::{Budgets, EventMeter, Spender, TOO_COSTLY};
use super::results::Fault;
use crate::engine::language::Language;
use crate::engine::rule::Rule;
use crate::model::{Id, Namespaces, Time};
use crate::xml::Document;
use crate::xpath::{Environment, Evaluator, Focus, Past, Value, XPath};

/// The key that holds an expression, and its position if that is a list.
pub(super) type Place = (&'static str, usize);

/// What an expression is evaluated on.
#[derive(Clone, Copy)]
pub(super) struct Subject<'d> {
    /// `None` if the event is past today's limits.
    pub document: Option<&'d Document<'d>>,
    pub past: Past<'d>,
}

pub(super) struct ExpressionRunner<'a> {
    language: &'a Language,
    pub budgets: &'a Budgets,
    /// Of the event in hand.
    pub meter: EventMeter<'a>,
    pub now: Time,
    /// By the ID of the subscription or mute.
    parsed: HashMap<(Id, Place), Result<XPath, String>>,
}

impl<'a> ExpressionRunner<'a> {
    pub fn new(language: &'a Language, budgets: &'a Budgets, now: Time) -> Self {
        Self {
            language,
            budgets,
            meter: budgets.meter(0, language.limits.steps, now),
            now,
            parsed: HashMap::default(),
        }
    }

    pub fn evaluate_for<T>(
        &mut self,
        rule: &Rule,
        place: Place,
        text: &str,
        subject: Subject,
        read: fn(Value) -> T,
    ) -> Result<T, Fault> {
        let (spender, dialect) = (
            Spender::subscription(rule.id),
            (&rule.namespaces, rule.strict),
        );
        let value = self.metered((spender, place), text, dialect, subject, read);
        value.map_err(|problem| Fault {
            version: rule.version,
            reason: format!("its {} {problem}", place.0),
        })
    }

    pub fn parse(
        &mut self,
        key: (Id, Place),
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
    pub fn metered<T>(
        &mut self,
        (spender, place): (Spender, Place),
        text: &str,
        dialect: (&Namespaces, bool),
        Subject { document, past }: Subject,
        read: fn(Value) -> T,
    ) -> Result<T, String> {
        let document = document.ok_or("can't be evaluated on an event that is past the limits")?;
        let (steps, now) = (self.meter.steps_for(spender), self.now);
        let xpath = self.parse((spender.expression, place), text, dialect)?;
        let mut evaluator =
            Evaluator::new(Environment { now, steps }, xpath.is_strict()).with_past(past);
        let value = evaluator.value(xpath.expr(), Focus::on(document.root().into()));
        let (value, left) = (value.map(read).ok(), evaluator.steps_left());
        (self.meter).spend(spender, if value.is_some() { steps - left } else { steps });
        value.ok_or_else(|| TOO_COSTLY.to_owned())
    }
}

//! Evaluating what a subscription asks of an event besides its filter: `watch`, `restore_when`, mutes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use roxmltree::Document;

use super::digest;
use crate::engine::{Language, Observation, Rule, WHOLE_EVENT, Watched};
use crate::model::{Id, Namespaces, Time};
use crate::store::{Db, Result};
use crate::xml;
use crate::xpath::{Value, XPath};

/// An event, whose tree is built only if something asks for it.
pub(super) struct Subject<'a> {
    pub xml: &'a str,
    document: OnceLock<Option<Document<'a>>>,
}

impl<'a> Subject<'a> {
    pub fn new(xml: &'a str) -> Self {
        Self {
            xml,
            document: OnceLock::new(),
        }
    }
}

/// Why a subscription can't go on.
pub(super) type Fault = String;

pub(super) struct Probe {
    language: Arc<Language>,
    now: Time,
    /// By subscription and key.
    expressions: HashMap<(Id, &'static str), XPath>,
    /// The mutes in force, each with its end, by owner.
    mutes: HashMap<Id, Vec<(XPath, Time)>>,
}

impl Probe {
    pub fn new(language: Arc<Language>, now: Time) -> Self {
        Self {
            language,
            now,
            expressions: HashMap::new(),
            mutes: HashMap::new(),
        }
    }

    pub async fn load_mutes(&mut self, db: &mut Db, owners: BTreeSet<Id>) -> Result<()> {
        let missing: Vec<Id> = owners
            .into_iter()
            .filter(|owner| !self.mutes.contains_key(owner))
            .collect();
        self.mutes
            .extend(missing.iter().map(|owner| (*owner, Vec::new())));
        for mute in db.mutes_in_force(&missing, self.now).await? {
            // One that no longer reads mutes nothing, which is the safe side.
            if let Ok(xpath) = self.language.parse(&mute.xpath, &Namespaces::new(), false) {
                self.mutes
                    .entry(mute.owner)
                    .or_default()
                    .push((xpath, mute.ends_at));
            }
        }
        Ok(())
    }

    pub fn muted_until(&self, owner: Id, subject: &Subject) -> Option<Time> {
        let covers = |xpath| self.evaluate(xpath, subject, |value| value.boolean()) == Some(true);
        self.mutes
            .get(&owner)?
            .iter()
            .filter(|(xpath, _)| covers(xpath))
            .map(|(_, end)| *end)
            .max()
    }

    pub fn watched(
        &mut self,
        rule: &Rule,
        subject: &Subject,
    ) -> std::result::Result<Option<Watched>, Fault> {
        let Some(text) = &rule.watch else {
            return Ok(None);
        };
        let value = match text.trim() {
            WHOLE_EVENT => digest(subject.xml),
            _ => self.ask(rule, "watch", text, subject, fingerprint)?,
        };
        Ok(Some(Watched {
            expression: digest(text),
            value,
        }))
    }

    /// What an event that does not match says of the thing.
    pub fn short_of_a_match(
        &mut self,
        rule: &Rule,
        subject: &Subject,
    ) -> std::result::Result<Observation, Fault> {
        let recovers = match &rule.restore_when {
            Some(text) => self.ask(rule, "restore_when", text, subject, |value| value.boolean())?,
            None => true,
        };
        Ok(if recovers {
            Observation::Recovers
        } else {
            Observation::Lingers
        })
    }

    fn ask<T>(
        &mut self,
        rule: &Rule,
        key: &'static str,
        text: &str,
        subject: &Subject,
        read: fn(Value) -> T,
    ) -> std::result::Result<T, Fault> {
        if !self.expressions.contains_key(&(rule.id, key)) {
            let xpath = self.language.parse(text, &rule.namespaces, rule.strict);
            let xpath = xpath.map_err(|error| format!("its {key} no longer reads: {error}"))?;
            self.expressions.insert((rule.id, key), xpath);
        }
        self.evaluate(&self.expressions[&(rule.id, key)], subject, read)
            .ok_or_else(|| {
                format!("its {key} takes more steps on an event than limits.steps allows")
            })
    }

    fn evaluate<T>(&self, xpath: &XPath, subject: &Subject, read: fn(Value) -> T) -> Option<T> {
        let document = subject
            .document
            .get_or_init(|| xml::read::parse(subject.xml, &self.language.limits).ok());
        xpath
            .evaluate(
                document.as_ref()?.root(),
                self.language.environment(self.now),
            )
            .ok()
            .map(read)
    }
}

/// Every node of a set counts, in any order, so that a second dead daemon is a change. An element
/// without text stands for its attributes.
fn fingerprint(value: Value) -> i64 {
    let Value::Nodes(nodes) = value else {
        return digest(&value.string());
    };
    let of_node = |item: &crate::xpath::Item| match (item.text().trim(), item.whole()) {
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

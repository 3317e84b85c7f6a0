//! The editor's options for severity and levels, for groups, and for what holds incidents back.

use crate::engine::Language;
use crate::engine::group::{Grouping, Quorum};
use crate::engine::inhibition::Inhibitor;
use crate::engine::levels::Level;
use crate::explain::builder::form::{from_xpath, to_xpath};
use crate::explain::builder::{Condition, Fields, Group, Join, Part, Test, levels};
use crate::model::{IdPrefix, Severity};
use crate::services::recoveries::builder_form;
use crate::services::subscriptions::Subscription;

/// The values of a level's `when` that are not the path of a field.
pub(super) const PAST_THRESHOLD: &str = "past";
pub(super) const OWN_XPATH: &str = "xpath";

#[derive(Clone, Default)]
pub(super) struct IncidentOptions {
    pub severity: Severity,
    pub levels: Vec<LevelRow>,
    /// Empty if incidents are about single things.
    pub group_by: String,
    pub at_least: String,
    pub causes: Vec<CauseRow>,
}

#[derive(Clone)]
pub(super) struct LevelRow {
    pub severity: Severity,
    /// [`PAST_THRESHOLD`], [`OWN_XPATH`], or the path of a field that must equal the value.
    pub when: String,
    pub value: String,
    pub channels: Vec<String>,
}

impl Default for LevelRow {
    fn default() -> Self {
        Self {
            severity: Severity::Critical,
            when: PAST_THRESHOLD.to_owned(),
            value: String::new(),
            channels: Vec::new(),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct CauseRow {
    pub subscription: String,
    /// Empty for the same key.
    pub key: String,
}

impl IncidentOptions {
    pub fn of(subscription: &Subscription, prefix: &IdPrefix, language: &Language) -> Self {
        let level = |level: &Level| {
            let (when, value) = describe_level(subscription, language, &level.xpath);
            LevelRow {
                severity: level.severity,
                when,
                value,
                channels: level.channels.iter().map(|id| prefix.show(*id)).collect(),
            }
        };
        let cause = |inhibitor: &Inhibitor| CauseRow {
            subscription: prefix.show(inhibitor.subscription),
            key: inhibitor.key.clone().unwrap_or_default(),
        };
        let group = subscription.group.as_ref();
        Self {
            severity: subscription.severity,
            levels: subscription.levels.iter().map(level).collect(),
            group_by: group.map(|group| group.by.clone()).unwrap_or_default(),
            at_least: group
                .map(|group| group.at_least.to_string())
                .unwrap_or_default(),
            causes: subscription.inhibited_by.iter().map(cause).collect(),
        }
    }

    /// Consumes a form field, or returns its value if it is none of these options. A row begins with
    /// its first menu.
    pub fn take(&mut self, name: &str, value: String) -> Option<String> {
        match (name, self.levels.last_mut(), self.causes.last_mut()) {
            ("severity", ..) => self.severity = value.parse().unwrap_or_default(),
            ("level.severity", ..) => self.levels.push(LevelRow {
                severity: value.parse().unwrap_or_default(),
                ..LevelRow::default()
            }),
            ("level.when", Some(level), _) => level.when = value,
            ("level.value", Some(level), _) => level.value = value.trim().to_owned(),
            ("level.channel", Some(level), _) => level.channels.push(value),
            ("group.by", ..) => self.group_by = value,
            ("group.at_least", ..) => self.at_least = value,
            ("cause.subscription", ..) => self.causes.push(CauseRow {
                subscription: value,
                key: String::new(),
            }),
            ("cause.key", _, Some(cause)) => cause.key = value,
            _ => return Some(value),
        }
        None
    }

    pub fn is_grouped(&self) -> bool {
        !self.group_by.is_empty()
    }

    pub fn is_default(&self) -> bool {
        let rows = self.filled_levels().count() + self.filled_causes().count();
        self.severity == Severity::default() && self.group_by.is_empty() && rows == 0
    }

    pub fn filled_levels(&self) -> impl Iterator<Item = &LevelRow> {
        (self.levels.iter()).filter(|row| !row.value.is_empty() || !row.channels.is_empty())
    }

    pub fn filled_causes(&self) -> impl Iterator<Item = &CauseRow> {
        self.causes
            .iter()
            .filter(|row| !row.subscription.is_empty())
    }

    pub fn apply(
        &self,
        subscription: &mut Subscription,
        prefix: &IdPrefix,
        language: &Language,
    ) -> Result<(), String> {
        subscription.severity = self.severity;
        if !self.group_by.is_empty() {
            let at_least = self.at_least.parse();
            subscription.group = Some(Grouping {
                by: self.group_by.clone(),
                at_least: at_least
                    .map_err(|_| "Say how many of a group must match, such as 3 or 30%.")?,
            });
        }
        for row in self.filled_levels() {
            let xpath = level_expression(subscription, language, &row.when, &row.value)?;
            subscription.levels.push(Level {
                severity: row.severity,
                xpath,
                channels: row
                    .channels
                    .iter()
                    .map(|id| prefix.read_or_unused(id))
                    .collect(),
            });
        }
        let inhibitor = |row: &CauseRow| Inhibitor {
            subscription: prefix.read_or_unused(&row.subscription),
            key: Some(row.key.clone()).filter(|key| !key.is_empty()),
        };
        subscription.inhibited_by = self.filled_causes().map(inhibitor).collect();
        Ok(())
    }
}

fn level_expression(
    subscription: &Subscription,
    language: &Language,
    when: &str,
    value: &str,
) -> Result<String, String> {
    match when {
        _ if value.is_empty() => Err("A level has channels, but no value.".to_owned()),
        OWN_XPATH => Ok(value.to_owned()),
        PAST_THRESHOLD if subscription.group.is_some() => match value.parse() {
            Ok(Quorum::Count(count)) => Ok(format!("/Event/Group[@Matching >= {count}]")),
            Ok(Quorum::Percent(share)) => Ok(format!(
                "/Event/Group[100 * @Matching div @Total >= {share}]"
            )),
            Err(_) => Err(format!(
                "“{value}” is not how many of a group; write it as 10 or 50%."
            )),
        },
        PAST_THRESHOLD => {
            let level = builder_form(subscription, language)
                .and_then(|form| levels::level_at(&form, value));
            level.ok_or_else(|| format!(
                "A level past “{value}” needs a plain number, and exactly one threshold among the conditions. Or choose a field for the level."
            ))
        }
        field => {
            let condition = Condition {
                field: field.to_owned(),
                values: vec![value.to_owned()],
                ..Condition::default()
            };
            Ok(to_xpath(&Group::of(
                Join::All,
                vec![Part::Condition(condition)],
            )))
        }
    }
}

/// The `when` and the value from which [`level_expression`] makes this expression.
fn describe_level(
    subscription: &Subscription,
    language: &Language,
    expression: &str,
) -> (String, String) {
    let parsed = language.parse(expression, &subscription.namespaces, subscription.strict);
    let own_form = parsed
        .ok()
        .and_then(|xpath| from_xpath(xpath.expr(), &Fields::default()));
    let equality = own_form.as_ref().and_then(|form| form.conditions().pop());
    let equality = equality.filter(|one| one.test == Test::Is);
    let threshold =
        builder_form(subscription, language).and_then(|form| levels::value_of(&form, expression));
    let quorum = expression
        .trim_end_matches(']')
        .rsplit(' ')
        .next()
        .unwrap_or_default();
    let candidates = [
        threshold.map(|value| (PAST_THRESHOLD, value.to_owned())),
        Some((PAST_THRESHOLD, quorum.to_owned())),
        Some((PAST_THRESHOLD, format!("{quorum}%"))),
        equality.map(|one| (&*one.field, one.value(0).to_owned())),
    ];
    let mut candidates = candidates.into_iter().flatten();
    let found = candidates.find(|(when, value)| {
        level_expression(subscription, language, when, value).as_deref() == Ok(expression)
    });
    let (when, value) = found.unwrap_or((OWN_XPATH, expression.to_owned()));
    (when.to_owned(), value)
}

//! The editor's form as the browser posts it. The server keeps nothing between requests.
//!
//! The conditions come in the order of the page: `group` or `element` opens a group and `end` closes
//! it, `was` starts a condition, and the other names describe what was started last.

use super::options::Options;
use super::wishes::{Wish, questions};
use crate::engine::Language;
use crate::explain::builder::form::to_xpath;
use crate::explain::builder::{Condition, Group, MAX_DEPTH, Operands, Part};
use crate::model::{IdPrefix, Namespaces};
use crate::qoi::{self, Expectation};
use crate::services::Services;
use crate::services::subscriptions::Subscription;
use crate::web::problem::Problem;
use crate::xpath::{SyntaxError, XPath};

pub(super) type Pairs = Vec<(String, String)>;

/// More would not fit into `limits.expression_size`, and each has a menu of all fields.
const MAX_CONDITIONS: usize = 300;

#[derive(Default)]
pub(super) struct Draft {
    pub name: String,
    /// Empty for any.
    pub event_type: String,
    pub xpath: String,
    /// Set if the conditions were edited last. Otherwise the XPath counts, and stays as written.
    pub form: Option<Group>,
    /// The conditions for which another field was chosen, by address.
    pub choices: Vec<(Vec<usize>, String)>,
    /// `prefix=URI`, one a line.
    pub namespaces: String,
    pub strict: bool,
    pub channels: Vec<String>,
    pub hold: String,
    pub repeat: String,
    pub frequency: String,
    pub restored: bool,
    pub options: Options,
    /// The last is always blank, for a further expectation.
    pub wishes: Vec<Wish>,
    /// What the button that was pressed asks for.
    pub action: String,
    /// Where a preview goes on.
    pub after: Option<String>,
}

impl Draft {
    pub fn of(subscription: Subscription, prefix: &IdPrefix, language: &Language) -> Self {
        let bindings = subscription
            .namespaces
            .iter()
            .map(|(prefix, uri)| format!("{prefix}={uri}\n"));
        Self {
            namespaces: bindings.collect(),
            options: Options::of(&subscription, prefix, language),
            wishes: subscription
                .expectations
                .iter()
                .map(Wish::of)
                .chain([Wish::default()])
                .collect(),
            name: subscription.name,
            event_type: subscription.event_type.unwrap_or_default(),
            xpath: subscription.xpath,
            strict: subscription.strict,
            channels: subscription
                .channels
                .iter()
                .map(|id| prefix.show(*id))
                .collect(),
            hold: subscription.hold.to_string(),
            repeat: subscription.repeat.to_string(),
            frequency: subscription.frequency.map(String::from).unwrap_or_default(),
            restored: subscription.restored,
            ..Self::default()
        }
    }

    pub fn read(pairs: Pairs) -> Result<Self, Problem> {
        let (mut draft, mut tree, mut is_by_form) = (Self::default(), Tree::default(), false);
        for (name, value) in pairs {
            match name.as_str() {
                "name" => draft.name = value,
                "type" => draft.event_type = value,
                // Browsers send a text area's line breaks as CRLF.
                "xpath" => draft.xpath = value.replace("\r\n", "\n"),
                "edited" => is_by_form = value == "conditions",
                "namespaces" => draft.namespaces = value,
                "strict" => draft.strict = true,
                "channel" => draft.channels.push(value),
                "hold" => draft.hold = value,
                "repeat" => draft.repeat = value,
                "frequency" => draft.frequency = value,
                "restored" => draft.restored = true,
                "do" => draft.action = value,
                "after" => draft.after = Some(value),
                _ => {
                    let unclaimed = draft
                        .options
                        .take(&name, value)
                        .and_then(|value| Wish::take(&mut draft.wishes, &name, value));
                    if let Some(value) = unclaimed {
                        tree.take(&name, value)
                            .map_err(|cause| Problem::invalid(format!("{name}: {cause}")))?;
                    }
                }
            }
        }
        draft.wishes.retain(|wish| !wish.is_blank());
        draft.wishes.push(Wish::default());
        if let Some(form) = tree.whole.filter(|_| is_by_form) {
            (draft.xpath, draft.form, draft.choices) = (to_xpath(&form), Some(form), tree.choices);
        }
        Ok(draft)
    }

    pub fn event_type(&self) -> Option<&str> {
        Some(self.event_type.as_str()).filter(|name| !name.is_empty())
    }

    pub fn compile(&self, language: &Language) -> Result<XPath, Fault> {
        let namespaces = self.bindings().map_err(Fault::Namespaces)?;
        language
            .parse(&self.xpath, &namespaces, self.strict)
            .map_err(Fault::Syntax)
    }

    /// The conditions that have a field but are left out of the expression, each with the reason.
    pub fn unfinished(&self) -> Vec<String> {
        let conditions = self.form.iter().flat_map(Group::conditions);
        let begun = conditions.filter(|condition| !condition.field.is_empty());
        let describe = |condition: &Condition| {
            let name = crate::explain::builder::path::last_name(&condition.field);
            Some(format!(
                "“{name} {} …” is not complete. {}",
                condition.test,
                condition.problem()?
            ))
        };
        begun.filter_map(describe).collect()
    }

    pub fn expectations(&self, settings: &qoi::QoiSettings) -> Result<Vec<Expectation>, String> {
        let questions = questions(settings);
        self.wishes
            .iter()
            .filter_map(|wish| wish.expectation(&questions).transpose())
            .collect()
    }

    /// The settings, of a subscription that is not paused.
    pub fn subscription(&self, services: &Services) -> Result<Subscription, String> {
        let prefix = services.id_prefix();
        let channels = self.channels.iter().map(|id| prefix.read_or_unused(id));
        let frequency = Some(&self.frequency).filter(|text| !text.is_empty());
        let mut subscription = Subscription {
            expectations: self.expectations(&services.settings.qoi)?,
            event_type: self.event_type().map(str::to_owned),
            namespaces: self.bindings()?,
            strict: self.strict,
            hold: self.hold.parse()?,
            repeat: self.repeat.parse()?,
            restored: self.restored,
            frequency: frequency.map(|text| text.parse()).transpose()?,
            ..Subscription::new(&self.name, self.xpath.trim(), channels.collect())
        };
        self.options
            .apply(&mut subscription, prefix, &services.language)?;
        Ok(subscription)
    }

    fn bindings(&self) -> Result<Namespaces, String> {
        let lines = (1..)
            .zip(self.namespaces.lines())
            .filter(|(_, line)| !line.trim().is_empty());
        let binding = |(number, line): (usize, &str)| match line.split_once('=') {
            Some((prefix, uri)) => Ok((
                prefix.trim().to_owned(),
                uri.trim().trim_matches(['"', '\'']).to_owned(),
            )),
            None => Err(format!("Prefixes, line {number}: write it as prefix=URI.")),
        };
        lines.map(binding).collect()
    }
}

/// Why a draft has no expression.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Namespaces(String),
    #[error("XPath, {0}")]
    Syntax(SyntaxError),
}

#[derive(Default)]
struct Tree {
    open: Vec<Group>,
    whole: Option<Group>,
    choices: Vec<(Vec<usize>, String)>,
    conditions: usize,
}

impl Tree {
    fn take(&mut self, name: &str, value: String) -> Result<(), String> {
        const MISPLACED: &str = "not expected here";
        match name {
            "element" | "group" if self.open.len() >= MAX_DEPTH => {
                return Err(format!("groups nest at most {MAX_DEPTH} deep"));
            }
            "group" => self.open.push(Group::default()),
            "element" => self.open.push(Group {
                element: Some(value),
                ..Group::default()
            }),
            "has" => self.open.last_mut().ok_or(MISPLACED)?.is_absent = value == "none",
            "join" => {
                self.open.last_mut().ok_or(MISPLACED)?.join =
                    value.parse().map_err(|_| MISPLACED)?
            }
            "end" => match (self.open.pop().ok_or(MISPLACED)?, self.open.last_mut()) {
                (group, Some(outer)) => outer.parts.push(Part::Group(group)),
                (group, None) => self.whole = Some(group),
            },
            "was" if self.conditions >= MAX_CONDITIONS => {
                return Err(format!("at most {MAX_CONDITIONS} conditions"));
            }
            "was" => {
                self.conditions += 1;
                let condition = Condition {
                    field: value,
                    ..Condition::default()
                };
                self.open
                    .last_mut()
                    .ok_or(MISPLACED)?
                    .parts
                    .push(Part::Condition(condition));
            }
            _ => {
                let mut address: Vec<usize> =
                    self.open.iter().map(|group| group.parts.len()).collect();
                let parts = &mut self.open.last_mut().ok_or(MISPLACED)?.parts;
                let (Some(Part::Condition(condition)), Some(index)) =
                    (parts.last_mut(), address.last_mut())
                else {
                    return Err(MISPLACED.into());
                };
                *index -= 1;
                match name {
                    "field" if value != condition.field => self.choices.push((address, value)),
                    "test" => condition.test = value.parse().map_err(|_| MISPLACED)?,
                    "reading" => condition.reading = value.parse().map_err(|_| MISPLACED)?,
                    "value" => condition.values.push(value),
                    "unit" if condition.test.operands() == Operands::Duration => {
                        condition.values.push(value)
                    }
                    "field" | "unit" => {}
                    _ => return Err(MISPLACED.into()),
                }
            }
        }
        Ok(())
    }
}

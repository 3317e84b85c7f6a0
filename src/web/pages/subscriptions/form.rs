//! The editor's form as the browser posts it. The server keeps no state between requests.
//!
//! The conditions arrive in page order: `group` or `element` opens a group and `end` closes it,
//! `was` starts a condition, and the other fields belong to the latest group or condition.

use super::expectations::{ExpectationForm, bound_inputs};
use super::incident_options::IncidentOptions;
use super::message::MessageForm;
use super::options::{AdvancedOptions, WatchChoices};
use crate::engine::Language;
use crate::explain::builder::form::to_xpath;
use crate::explain::builder::{Condition, Fields, Group, MATCH_ALL, MAX_DEPTH, Operands, Part};
use crate::model::{Namespaces, Span};
use crate::qoi::{self, Expectation};
use crate::services::Services;
use crate::services::subscriptions::Subscription;
use crate::web::problem::Problem;
use crate::xpath::{SyntaxError, XPath};

pub(super) type FormPairs = Vec<(String, String)>;

/// More conditions would not fit into `limits.expression_size`, and each has a menu of all fields.
const MAX_CONDITIONS: usize = 300;

/// The frequency that comes with a time of day.
pub(super) const DIGEST: &str = "daily";

#[derive(Default)]
pub(super) struct SubscriptionForm {
    /// Whether a browser has sent it.
    pub is_posted: bool,
    pub name: String,
    /// `None` if the page has no such choice, as for an active subscription.
    pub paused: Option<bool>,
    /// Empty for any.
    pub event_type: String,
    /// Empty for any.
    pub sources: Vec<String>,
    pub xpath: String,
    /// Set if the conditions were edited last. Otherwise `xpath` applies, exactly as written.
    pub tree: Option<Group>,
    /// The expression that "Start over" has replaced, so that it can be undone.
    pub replaced_xpath: String,
    /// The address and the new field of each condition whose field was changed.
    pub choices: Vec<(Vec<usize>, String)>,
    /// `prefix=URI`, one a line.
    pub namespaces: String,
    pub strict: bool,
    pub channels: Vec<String>,
    pub hold: String,
    pub repeat: String,
    pub frequency: String,
    /// With [`DIGEST`].
    pub digest_time: String,
    pub restored: bool,
    pub options: AdvancedOptions,
    pub incidents: IncidentOptions,
    pub backtest_span: Option<Span>,
    pub message: MessageForm,
    /// The last is always blank, for a further expectation.
    pub expectations: Vec<ExpectationForm>,
    /// The action of the button that was pressed.
    pub action: String,
    /// The cursor from which a preview continues.
    pub after: Option<String>,
}

impl SubscriptionForm {
    pub fn of(subscription: Subscription, services: &Services) -> Self {
        let (prefix, language) = (services.id_prefix(), &services.language);
        let bindings = subscription
            .namespaces
            .iter()
            .map(|(prefix, uri)| format!("{prefix}={uri}\n"));
        let frequency = subscription.frequency.map(String::from).unwrap_or_default();
        let (frequency, digest_time) = match frequency.strip_prefix(DIGEST) {
            Some(time) => (DIGEST, time.trim()),
            None => (frequency.as_str(), "08:00"),
        };
        Self {
            paused: subscription.paused.then_some(true),
            namespaces: bindings.collect(),
            message: MessageForm::of(&subscription),
            options: AdvancedOptions::of(&subscription, prefix, language),
            incidents: IncidentOptions::of(&subscription, prefix, language),
            expectations: subscription
                .expectations
                .iter()
                .map(ExpectationForm::of)
                .chain([ExpectationForm::default()])
                .collect(),
            name: subscription.name,
            event_type: subscription.event_type.unwrap_or_default(),
            sources: subscription.sources,
            xpath: subscription.xpath,
            strict: subscription.strict,
            channels: subscription
                .channels
                .iter()
                .map(|id| prefix.show(*id))
                .collect(),
            hold: subscription.hold.to_string(),
            repeat: subscription.repeat.to_string(),
            frequency: frequency.to_owned(),
            digest_time: digest_time.to_owned(),
            restored: subscription.restored,
            ..Self::default()
        }
    }

    pub fn read(pairs: FormPairs) -> Result<Self, Problem> {
        let (mut form, mut parser, mut is_by_form) =
            (Self::default(), ConditionParser::default(), false);
        form.is_posted = true;
        for (name, value) in pairs {
            match name.as_str() {
                "name" => form.name = value,
                "paused" => form.paused = Some(value == "true"),
                "replaced_xpath" => form.replaced_xpath = value,
                "digest_time" => form.digest_time = value,
                "type" => form.event_type = value,
                "source" => form.sources.push(value),
                // Browsers send a text area's line breaks as CRLF.
                "xpath" => form.xpath = value.replace("\r\n", "\n"),
                "edited" => is_by_form = value == "conditions",
                "namespaces" => form.namespaces = value,
                "strict" => form.strict = true,
                "channel" => form.channels.push(value),
                "hold" => form.hold = value,
                "repeat" => form.repeat = value,
                "frequency" => form.frequency = value,
                "restored" => form.restored = true,
                "backtest" => form.backtest_span = value.parse().ok(),
                "do" => form.action = value,
                "after" => form.after = Some(value),
                _ => {
                    let unclaimed = form.options.take(&name, value).and_then(|value| {
                        ExpectationForm::take(&mut form.expectations, &name, value)
                    });
                    let unclaimed = unclaimed.and_then(|value| form.message.take(&name, value));
                    let unclaimed = unclaimed.and_then(|value| form.incidents.take(&name, value));
                    if let Some(value) = unclaimed {
                        parser
                            .take(&name, value)
                            .map_err(|cause| Problem::invalid(format!("{name}: {cause}")))?;
                    }
                }
            }
        }
        form.expectations.retain(|entry| !entry.is_blank());
        form.expectations.push(ExpectationForm::default());
        if let Some(tree) = parser.root.filter(|_| is_by_form) {
            (form.xpath, form.tree, form.choices) = (to_xpath(&tree), Some(tree), parser.choices);
        }
        Ok(form)
    }

    pub fn event_type(&self) -> Option<&str> {
        Some(self.event_type.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether it picks out some things, or puts them in groups.
    pub fn has_conditions(&self) -> bool {
        !["", MATCH_ALL].contains(&self.xpath.trim()) || self.incidents.is_grouped()
    }

    /// Turns a field's name in `watch` into its path.
    pub fn resolve_watch(&mut self, fields: &Fields) {
        let choices = WatchChoices::new(fields, self.incidents.is_grouped());
        if let Some(path) = choices.path_of(&self.options.watch) {
            path.clone_into(&mut self.options.watch);
        }
    }

    pub fn compile(&self, language: &Language) -> Result<XPath, ExpressionError> {
        let namespaces = self.bindings().map_err(ExpressionError::Namespaces)?;
        language
            .parse(&self.xpath, &namespaces, self.strict)
            .map_err(ExpressionError::Syntax)
    }

    /// A message for each condition that has a field but is incomplete, and so not in the
    /// expression.
    pub fn unfinished(&self) -> Vec<String> {
        let conditions = self.tree.iter().flat_map(Group::conditions);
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
        let bound_inputs = bound_inputs(settings);
        self.expectations
            .iter()
            .filter_map(|entry| entry.expectation(&bound_inputs).transpose())
            .collect()
    }

    pub fn subscription(&self, services: &Services) -> Result<Subscription, String> {
        let prefix = services.id_prefix();
        let channels = self.channels.iter().map(|id| prefix.read_or_unused(id));
        let frequency = match self.frequency.as_str() {
            "" => None,
            DIGEST if self.digest_time.is_empty() => {
                return Err("Enter the time of day for the digest.".to_owned());
            }
            DIGEST => Some(format!("{DIGEST} {}", self.digest_time)),
            other => Some(other.to_owned()),
        };
        let mut subscription = Subscription {
            paused: self.paused == Some(true),
            expectations: self.expectations(&services.settings.qoi)?,
            event_type: self.event_type().map(str::to_owned),
            sources: self.sources.clone(),
            namespaces: self.bindings()?,
            strict: self.strict,
            hold: self.hold.parse()?,
            repeat: self.repeat.parse()?,
            restored: self.restored,
            templates: self.message.templates.clone(),
            deliver: self.message.hours.read()?,
            frequency: frequency.map(|text| text.parse()).transpose()?,
            ..Subscription::new(&self.name, self.xpath.trim(), channels.collect())
        };
        self.options
            .apply(&mut subscription, prefix, &services.language)?;
        (self.incidents).apply(&mut subscription, prefix, &services.language)?;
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

/// Why the form's expression does not compile.
#[derive(Debug, thiserror::Error)]
pub(super) enum ExpressionError {
    #[error("{0}")]
    Namespaces(String),
    #[error("XPath, {0}")]
    Syntax(SyntaxError),
}

#[derive(Default)]
struct ConditionParser {
    open: Vec<Group>,
    root: Option<Group>,
    choices: Vec<(Vec<usize>, String)>,
    conditions: usize,
}

impl ConditionParser {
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
                (group, None) => self.root = Some(group),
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
                    "ignores_case" => condition.ignores_case = true,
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

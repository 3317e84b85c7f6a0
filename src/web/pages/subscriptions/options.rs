//! The editor's advanced options: team, recovery, `watch`, flapping and escalation.

use crate::engine::{Escalation, Flapping, Language, OnGone, WHOLE_EVENT};
use crate::explain::builder::{FieldKind, Fields, Group, recovery};
use crate::model::IdPrefix;
use crate::services::recoveries::builder_form;
use crate::services::subscriptions::Subscription;

pub(super) const ESCALATIONS: &[(&str, &str)] = &[
    ("", "never"),
    ("15m", "after 15 minutes"),
    ("30m", "after 30 minutes"),
    ("1h", "after 1 hour"),
    ("4h", "after 4 hours"),
];

pub(super) const RECOVERIES: &[(&str, &str)] = &[
    ("value", "a value shows that it is over"),
    ("custom", "it stops matching and XPath holds"),
];

#[derive(Default)]
pub(super) struct AdvancedOptions {
    /// Empty for a personal subscription.
    pub team: String,
    /// One of [`RECOVERIES`].
    pub recovery: String,
    /// With `value`: the value past which a threshold counts as restored.
    pub margin: String,
    /// With `custom`.
    pub restore_when: String,
    pub keeps_gone: bool,
    pub watch: String,
    /// As JSON, so that settings made by the API survive an edit here.
    pub flapping: Option<String>,
    pub escalate_after: String,
    pub escalate_to: Vec<String>,
}

/// What can be watched: the name that the page shows, and the XPath that is saved.
pub(super) struct WatchChoices(pub Vec<(String, String)>);

impl WatchChoices {
    pub fn new(fields: &Fields, is_grouped: bool) -> Self {
        let mut choices = vec![("Anything".to_owned(), WHOLE_EVENT.to_owned())];
        if is_grouped {
            let counts = ["Matching", "Total"];
            choices.extend(counts.map(|name| (name.to_owned(), format!("/Event/Group/@{name}"))));
        } else {
            let all = fields.all().into_iter();
            let with_values = all.filter(|field| field.kind() != FieldKind::Element);
            choices.extend(with_values.map(|field| (fields.label("", field), field.path.clone())));
        }
        Self(choices)
    }

    /// The path of the only field with this name, or whose name ends in these words. The words may
    /// be separated by spaces or `>` too, since `›` is hard to type.
    pub fn path_of(&self, typed: &str) -> Option<&str> {
        let words = |text: &str| {
            let words = text.split(['›', '>', ' ']).filter(|word| !word.is_empty());
            Vec::from_iter(words.map(str::to_lowercase))
        };
        let wanted = words(typed);
        let tests: [&dyn Fn(&str) -> bool; 3] = [
            &|name| name == typed,
            &|name| words(name) == wanted,
            &|name| !wanted.is_empty() && words(name).ends_with(&wanted),
        ];
        tests.into_iter().find_map(|test| {
            let mut found = self.0.iter().filter(|(name, _)| test(name));
            let first = found.next()?;
            found.next().is_none().then_some(first.1.as_str())
        })
    }

    /// A field's name for its path. Any other expression is shown as it is.
    pub fn name_of<'a>(&'a self, watch: &'a str) -> &'a str {
        let known = self.0.iter().find(|(_, path)| path == watch);
        let known = known.filter(|(name, _)| self.path_of(name) == Some(watch));
        known.map_or(watch, |(name, _)| name)
    }
}

fn filled(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

impl AdvancedOptions {
    pub fn of(subscription: &Subscription, prefix: &IdPrefix, language: &Language) -> Self {
        let tree = builder_form(subscription, language);
        let stored = subscription.restore_when.as_deref();
        let margin = tree
            .as_ref()
            .zip(stored)
            .and_then(|(tree, stored)| recovery::margin_of(tree, stored));
        let is_custom = stored.is_some() && margin.is_none();
        let escalation = subscription
            .escalate
            .as_ref()
            .filter(|escalation| !escalation.channels.is_empty());
        Self {
            team: subscription
                .team
                .map(|id| prefix.show(id))
                .unwrap_or_default(),
            recovery: if is_custom { "custom" } else { "value" }.to_owned(),
            margin: margin.unwrap_or_default().to_owned(),
            restore_when: stored.filter(|_| is_custom).unwrap_or_default().to_owned(),
            keeps_gone: subscription.on_gone == OnGone::Keep,
            watch: subscription.watch.clone().unwrap_or_default(),
            flapping: subscription
                .flapping
                .map(|flapping| serde_json::json!(flapping).to_string()),
            escalate_after: escalation
                .map(|escalation| escalation.after.to_string())
                .unwrap_or_default(),
            escalate_to: escalation
                .iter()
                .flat_map(|escalation| &escalation.channels)
                .map(|id| prefix.show(*id))
                .collect(),
        }
    }

    /// Consumes a form field, or returns its value if it is not an option.
    pub fn take(&mut self, name: &str, value: String) -> Option<String> {
        match name {
            "team" => self.team = value,
            "recovery" => self.recovery = value,
            "margin" => self.margin = value,
            "restore_when" => self.restore_when = value,
            "keep" => self.keeps_gone = true,
            "watch" => self.watch = value,
            "flapping" => self.flapping = Some(value),
            "escalate_after" => self.escalate_after = value,
            "escalate_to" => self.escalate_to.push(value),
            _ => return Some(value),
        }
        None
    }

    pub fn apply(
        &self,
        subscription: &mut Subscription,
        prefix: &IdPrefix,
        language: &Language,
    ) -> Result<(), String> {
        subscription.team = filled(&self.team).map(|id| prefix.read_or_unused(id));
        subscription.restore_when = match self.recovery.as_str() {
            "value" => self.margin_expression(builder_form(subscription, language))?,
            "custom" => {
                let text = filled(&self.restore_when);
                Some(
                    text.ok_or("When it is over: enter the XPath that shows a recovery.")?
                        .to_owned(),
                )
            }
            _ => None,
        };
        subscription.on_gone = if self.keeps_gone {
            OnGone::Keep
        } else {
            OnGone::Close
        };
        subscription.watch = filled(&self.watch).map(str::to_owned);
        subscription.flapping = self
            .flapping
            .as_ref()
            .map(|json| serde_json::from_str::<Flapping>(json).unwrap_or_default());
        if let Some(after) = filled(&self.escalate_after) {
            if self.escalate_to.is_empty() {
                return Err("Choose the channels to escalate to.".to_owned());
            }
            let channels = self
                .escalate_to
                .iter()
                .map(|id| prefix.read_or_unused(id))
                .collect();
            subscription.escalate = Some(Escalation {
                after: after.parse()?,
                channels,
            });
        }
        Ok(())
    }

    fn margin_expression(&self, tree: Option<Group>) -> Result<Option<String>, String> {
        let Some(margin) = filled(&self.margin) else {
            return Ok(None);
        };
        if !margin.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(format!(
                "When it is over: “{margin}” is not a number such as 12 or 0.8."
            ));
        }
        let tree = tree.unwrap_or_default();
        match (recovery::restore_when(&tree, margin), recovery::healthy_side(&tree)) {
            (Some(expression), _) => Ok(Some(expression)),
            (None, Some(side)) => Err(format!("When it is over: {margin} must be {side} the value in the condition.")),
            (None, None) => Err("When it is over: a value needs exactly one “is above” or “is below” among the conditions.".to_owned()),
        }
    }
}

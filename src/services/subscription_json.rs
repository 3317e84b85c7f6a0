//! A subscription's form in JSON, which the API, rules files and the audit record share.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::condition_json::{InhibitorJson, LevelJson};
use crate::engine::group::Grouping;
use crate::engine::{Escalation, Flapping, Frequency, OnGone, Repeat};
use crate::model::hours::HoursSchema;
use crate::model::{Hours, Id, IdPrefix, Namespaces, Severity, Span};
use crate::qoi::Expectation;
use crate::store::{Subscription, Templates};

/// The channels of a subscription that names none, by team. The key `None` is the user.
pub(crate) type DefaultChannels = HashMap<Option<Id>, Vec<Id>>;

/// What an owner sets, with each expectation in the form `E`. Only `name` and `xpath` are required.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a subscription")]
#[schema(as = Settings)]
pub(crate) struct SubscriptionJson<E = Expectation> {
    name: String,
    xpath: String,
    /// Only events of this type; any if null.
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// Only things that one of these sources reports; any if empty.
    #[serde(default)]
    sources: Vec<String>,
    /// Prefixes, beside the service's own.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    namespaces: Namespaces,
    /// Plain XPath 1.0.
    #[serde(default)]
    strict: bool,
    /// The team that owns it; you if null.
    pub team: Option<String>,
    /// If null, your own email address, or those of the team's members.
    pub channels: Option<Vec<String>>,
    /// How long a thing must match before it is told.
    #[serde(default)]
    #[schema(value_type = String, default = "0s")]
    hold: Span,
    /// The time between reminders, or `never`.
    #[serde(default)]
    #[schema(value_type = String, default = "4h")]
    repeat: Repeat,
    /// Whether `restored` and `gone` are told.
    #[serde(default = "yes")]
    restored: bool,
    /// Overrides the profile's: the least time between reports, or a digest such as `daily 08:00`.
    #[schema(value_type = Option<String>)]
    frequency: Option<Frequency>,
    /// An expression whose changes of value are told while the thing matches.
    watch: Option<String>,
    /// An expression that an event must meet, besides not matching, to be a recovery.
    restore_when: Option<String>,
    #[serde(default)]
    on_gone: OnGone,
    pub escalate: Option<Escalate>,
    flapping: Option<Flapping>,
    /// Of its incidents, unless a level holds.
    #[serde(default)]
    severity: Severity,
    #[serde(default)]
    pub levels: Vec<LevelJson>,
    /// Makes its incidents be about groups of things.
    group: Option<Grouping>,
    #[serde(default)]
    pub inhibited_by: Vec<InhibitorJson>,
    #[serde(default = "Vec::new")]
    expectations: Vec<E>,
    #[serde(default)]
    paused: bool,
    /// A template for a notice's headline: text with `{XPATH}` in it.
    subject: Option<String>,
    /// A template for what a notice says, in place of its values.
    text: Option<String>,
    /// A template for a notice's link.
    link: Option<String>,
    /// Weekly windows in the owner's time zone. Outside them, notices wait.
    #[schema(value_type = Option<HoursSchema>)]
    deliver: Option<Hours>,
    /// What is only ever read back is taken and ignored, so that an answer can be sent again.
    #[serde(default, skip_serializing, rename = "id")]
    #[schema(ignore, value_type = Object)]
    _id: IgnoredAny,
    #[serde(default, skip_serializing, rename = "status")]
    #[schema(ignore, value_type = Object)]
    _status: IgnoredAny,
    #[serde(default, skip_serializing, rename = "warnings")]
    #[schema(ignore, value_type = Object)]
    _warnings: IgnoredAny,
}

fn yes() -> bool {
    true
}

/// Further channels, which hear of an incident that nobody has acknowledged for this long.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Escalate {
    #[schema(value_type = String)]
    after: Span,
    pub channels: Vec<String>,
}

impl<E> SubscriptionJson<E> {
    pub fn with(subscription: Subscription, expectations: Vec<E>, prefix: &IdPrefix) -> Self {
        let show = |ids: &[_]| ids.iter().map(|id| prefix.show(*id)).collect();
        Self {
            name: subscription.name,
            xpath: subscription.xpath,
            event_type: subscription.event_type,
            sources: subscription.sources,
            namespaces: subscription.namespaces,
            strict: subscription.strict,
            team: subscription.team.map(|id| prefix.show(id)),
            channels: Some(show(&subscription.channels)),
            hold: subscription.hold,
            repeat: subscription.repeat,
            restored: subscription.restored,
            frequency: subscription.frequency,
            watch: subscription.watch,
            restore_when: subscription.restore_when,
            on_gone: subscription.on_gone,
            escalate: subscription.escalate.map(|escalation| Escalate {
                after: escalation.after,
                channels: show(&escalation.channels),
            }),
            flapping: subscription.flapping,
            severity: subscription.severity,
            levels: (subscription.levels.into_iter())
                .map(|level| LevelJson::of(level, prefix))
                .collect(),
            group: subscription.group,
            inhibited_by: (subscription.inhibited_by.into_iter())
                .map(|one| InhibitorJson::of(one, prefix))
                .collect(),
            expectations,
            paused: subscription.paused,
            subject: subscription.templates.subject,
            text: subscription.templates.text,
            link: subscription.templates.link,
            deliver: subscription.deliver,
            _id: IgnoredAny,
            _status: IgnoredAny,
            _warnings: IgnoredAny,
        }
    }
}

impl SubscriptionJson {
    pub fn of(mut subscription: Subscription, prefix: &IdPrefix) -> Self {
        let expectations = std::mem::take(&mut subscription.expectations);
        Self::with(subscription, expectations, prefix)
    }

    pub fn into_subscription(self, prefix: &IdPrefix, defaults: &DefaultChannels) -> Subscription {
        let read = |ids: Vec<String>| ids.iter().map(|id| prefix.read_or_unused(id)).collect();
        let team = self.team.map(|id| prefix.read_or_unused(&id));
        Subscription {
            name: self.name,
            xpath: self.xpath,
            event_type: self.event_type,
            sources: self.sources,
            namespaces: self.namespaces,
            strict: self.strict,
            team,
            channels: self
                .channels
                .map_or_else(|| defaults.get(&team).cloned().unwrap_or_default(), read),
            hold: self.hold,
            repeat: self.repeat,
            restored: self.restored,
            frequency: self.frequency,
            watch: self.watch,
            restore_when: self.restore_when,
            on_gone: self.on_gone,
            escalate: self.escalate.map(|escalate| Escalation {
                after: escalate.after,
                channels: read(escalate.channels),
            }),
            flapping: self.flapping,
            severity: self.severity,
            levels: (self.levels.into_iter())
                .map(|level| level.into_level(prefix))
                .collect(),
            group: self.group,
            inhibited_by: (self.inhibited_by.into_iter())
                .map(|one| one.into_inhibitor(prefix))
                .collect(),
            expectations: self.expectations,
            paused: self.paused,
            templates: Templates {
                subject: self.subject,
                text: self.text,
                link: self.link,
            },
            deliver: self.deliver,
        }
    }
}

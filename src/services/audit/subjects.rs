//! What the audit record says about each kind of thing that can be changed.

use serde_json::{Value, json};

use crate::delivery::channel::{HttpSettings, display_address};
use crate::engine::{Groups, ReadScope};
use crate::model::{Id, IdPrefix};
use crate::services::channel_json::channel_json;
use crate::services::subscription_json::SubscriptionJson;
use crate::sources::SourceConfig;
use crate::store::{Channel, Mute, Owner, Subscription, SubscriptionRecord, Team, Token, User};

pub(crate) struct Subject<'a> {
    pub kind: &'static str,
    pub id: Option<Id>,
    pub name: &'a str,
    /// The user or team who sees its entries.
    pub owner: Option<Id>,
    pub for_admins: bool,
}

impl<'a> Subject<'a> {
    pub fn owned(kind: &'static str, id: Id, name: &'a str, owner: Id) -> Self {
        Self {
            kind,
            id: Some(id),
            name,
            owner: Some(owner),
            for_admins: false,
        }
    }

    fn of_service(kind: &'static str, id: Option<Id>, name: &'a str) -> Self {
        Self {
            kind,
            id,
            name,
            owner: None,
            for_admins: true,
        }
    }
}

pub(crate) trait Audited {
    fn subject(&self) -> Subject<'_>;

    /// Its settings, with the API's keys. They are compared with their secrets.
    fn json(&self, _: &IdPrefix) -> Value {
        Value::Null
    }

    /// What is recorded in place of [`json`](Self::json), if that has secrets.
    fn without_secrets(&self, _: &IdPrefix) -> Option<Value> {
        None
    }

    /// The values that are not worth recording when it is created or deleted.
    fn defaults(_: &IdPrefix) -> Value {
        Value::Null
    }
}

impl Audited for SubscriptionRecord {
    fn subject(&self) -> Subject<'_> {
        Subject::owned("subscription", self.id, &self.settings.name, self.owner)
    }

    fn json(&self, prefix: &IdPrefix) -> Value {
        json!(SubscriptionJson::of(self.settings.clone(), prefix))
    }

    fn defaults(prefix: &IdPrefix) -> Value {
        json!(SubscriptionJson::of(
            Subscription::new("", "", Vec::new()),
            prefix
        ))
    }
}

impl Audited for Channel {
    fn subject(&self) -> Subject<'_> {
        Subject::owned("channel", self.id, &self.name, self.owner)
    }

    fn json(&self, _: &IdPrefix) -> Value {
        channel_json(self, |_, value| value.to_owned())
    }

    fn without_secrets(&self, _: &IdPrefix) -> Option<Value> {
        Some(channel_json(self, |key, value| match key {
            "url" if value == self.address => display_address(self.kind, value),
            _ => "***".to_owned(),
        }))
    }

    fn defaults(_: &IdPrefix) -> Value {
        let mut keys = json!(HttpSettings::default());
        (keys["enabled"], keys["header_names"]) = (json!(true), Value::Null);
        keys
    }
}

impl Audited for Mute {
    fn subject(&self) -> Subject<'_> {
        let name = if self.comment.is_empty() {
            &self.xpath
        } else {
            &self.comment
        };
        Subject::owned("mute", self.id, name, self.owner)
    }

    fn json(&self, prefix: &IdPrefix) -> Value {
        let subscriptions = Vec::from_iter(self.subscriptions.iter().map(|id| prefix.show(*id)));
        json!({
            "xpath": self.xpath, "comment": self.comment, "starts_at": self.starts_at, "ends_at": self.end(),
            "subscriptions": subscriptions, "every": self.every,
        })
    }

    fn defaults(_: &IdPrefix) -> Value {
        json!({"comment": "", "subscriptions": []})
    }
}

impl Audited for User {
    fn subject(&self) -> Subject<'_> {
        Subject {
            for_admins: true,
            ..Subject::owned("user", self.id, &self.email, self.id)
        }
    }

    fn json(&self, _: &IdPrefix) -> Value {
        json!({"state": self.status, "admin": self.admin, "groups": self.groups})
    }

    fn defaults(_: &IdPrefix) -> Value {
        json!({"admin": false, "groups": []})
    }
}

impl Audited for Team {
    fn subject(&self) -> Subject<'_> {
        Subject::owned("team", self.id, &self.name, self.id)
    }

    fn json(&self, _: &IdPrefix) -> Value {
        json!({"name": self.name})
    }
}

/// A deleted team, as one of its members sees it.
pub(in crate::services) struct FormerTeam<'a>(pub &'a Team, pub &'a User);

impl Audited for FormerTeam<'_> {
    fn subject(&self) -> Subject<'_> {
        Subject::owned("team", self.0.id, &self.0.name, self.1.id)
    }
}

pub(in crate::services) struct Membership<'a>(pub &'a Team, pub &'a User);

impl Audited for Membership<'_> {
    fn subject(&self) -> Subject<'_> {
        Subject::owned("member", self.1.id, &self.1.email, self.0.id)
    }

    fn json(&self, _: &IdPrefix) -> Value {
        json!({"team": self.0.name})
    }
}

/// The profile of the user or team with this name.
pub(in crate::services) struct ProfileOf<'a>(pub &'a str, pub Owner);

impl Audited for ProfileOf<'_> {
    fn subject(&self) -> Subject<'_> {
        Subject::owned("profile", self.1.id, self.0, self.1.id)
    }

    fn json(&self, _: &IdPrefix) -> Value {
        let Owner {
            profile, time_zone, ..
        } = &self.1;
        json!({"gather": profile.gather, "frequency": profile.frequency, "time_zone": time_zone})
    }
}

impl Audited for Token {
    fn subject(&self) -> Subject<'_> {
        match self.user_id {
            Some(user) => Subject::owned("token", self.id, &self.subject, user),
            None => Subject::of_service("token", Some(self.id), &self.subject),
        }
    }

    fn json(&self, _: &IdPrefix) -> Value {
        json!({"purpose": self.purpose})
    }
}

/// A saved source, with its ID.
pub(in crate::services) struct SourceOf(pub Id, pub SourceConfig);

impl Audited for SourceOf {
    fn subject(&self) -> Subject<'_> {
        Subject::of_service("source", Some(self.0), &self.1.name)
    }

    fn json(&self, _: &IdPrefix) -> Value {
        json!(self.1)
    }

    fn without_secrets(&self, _: &IdPrefix) -> Option<Value> {
        Some(json!(self.1.without_secrets()))
    }
}

pub(in crate::services) struct ReadersOf<'a>(pub &'a ReadScope, pub Option<&'a Groups>);

impl Audited for ReadersOf<'_> {
    fn subject(&self) -> Subject<'_> {
        match self.0.key.as_str() {
            "" => Subject::of_service("type", None, &self.0.event_type),
            name => Subject::of_service("aggregate", None, name),
        }
    }

    fn json(&self, _: &IdPrefix) -> Value {
        json!({"readers": self.1})
    }
}

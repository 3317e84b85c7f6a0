//! Subscriptions, and their form in JSON.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Paging, PathId};
use super::{Answer, Created, Routes};
use crate::accounts::Refusal;
use crate::model::{Id, IdPrefix, Namespaces, Span, Time};
use crate::notify::{Repeat, Subscription};
use crate::store::SubscriptionRecord;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, Shared};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_subscriptions, add_subscriptions))
        .routes(routes!(
            get_subscription,
            edit_subscription,
            delete_subscription
        ))
}

/// What an owner sets. Only `name` and `xpath` are required.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a subscription")]
pub(in crate::web) struct Settings {
    name: String,
    xpath: String,
    /// Only events of this type; any if null.
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// Prefixes, beside the service's own.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    namespaces: Namespaces,
    /// Plain XPath 1.0.
    #[serde(default)]
    strict: bool,
    /// The user's own email address if null.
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
    /// Overrides the profile's least time between reports.
    #[schema(value_type = Option<String>)]
    frequency: Option<Span>,
    #[serde(default)]
    paused: bool,
    /// What is only ever read back is taken and ignored, so that an answer can be sent again.
    #[serde(default, skip_serializing, rename = "id")]
    #[schema(ignore, value_type = Object)]
    _id: IgnoredAny,
    #[serde(default, skip_serializing, rename = "status")]
    #[schema(ignore, value_type = Object)]
    _status: IgnoredAny,
}

fn yes() -> bool {
    true
}

impl Settings {
    pub fn of(subscription: Subscription, prefix: &IdPrefix) -> Self {
        Self {
            name: subscription.name,
            xpath: subscription.xpath,
            event_type: subscription.event_type,
            namespaces: subscription.namespaces,
            strict: subscription.strict,
            channels: Some(
                subscription
                    .channels
                    .iter()
                    .map(|id| prefix.show(*id))
                    .collect(),
            ),
            hold: subscription.hold,
            repeat: subscription.repeat,
            restored: subscription.restored,
            frequency: subscription.frequency,
            paused: subscription.paused,
            _id: IgnoredAny,
            _status: IgnoredAny,
        }
    }

    /// An ID that is none of this service's becomes one that nobody owns, and is refused as such.
    pub fn into_subscription(self, prefix: &IdPrefix, default_channel: Option<Id>) -> Subscription {
        let read = |ids: Vec<String>| {
            ids.iter()
                .map(|id| prefix.read(id).unwrap_or_default())
                .collect()
        };
        Subscription {
            name: self.name,
            xpath: self.xpath,
            event_type: self.event_type,
            namespaces: self.namespaces,
            strict: self.strict,
            channels: self
                .channels
                .map_or_else(|| Vec::from_iter(default_channel), read),
            hold: self.hold,
            repeat: self.repeat,
            restored: self.restored,
            frequency: self.frequency,
            paused: self.paused,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Subscription)]
struct Shown {
    id: String,
    #[serde(flatten)]
    settings: Settings,
    status: SubscriptionStatus,
}

#[derive(Serialize, ToSchema)]
struct SubscriptionStatus {
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    /// False if the filter has to evaluate it on every event.
    indexed: bool,
    /// Set where the service paused it.
    pause_reason: Option<String>,
}

fn show(app: &App, record: SubscriptionRecord) -> Shown {
    Shown {
        id: app.show_id(record.id),
        settings: Settings::of(record.settings, app.store.id_prefix()),
        status: SubscriptionStatus {
            created_at: record.created_at,
            indexed: !record.unindexed,
            pause_reason: record.pause_reason,
        },
    }
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// List your subscriptions
#[utoipa::path(get, path = "/subscriptions", tag = "subscriptions", params(PageParameters), responses((status = OK, body = List<Shown>)))]
async fn list_subscriptions(
    State(app): Shared,
    Caller(user): Caller,
    paging: Paging,
) -> Answer<List<Shown>> {
    let records = app
        .store
        .read()
        .await?
        .subscriptions_of(user.id, paging.page())
        .await?;
    Ok(Json(paging.list(
        &app,
        records,
        |record| record.id,
        |record| show(&app, record),
    )))
}

/// Save one subscription, or up to 10,000
///
/// All are saved or none. They apply to every event accepted after the answer, and catch up with
/// the stored state of every thing.
#[utoipa::path(post, path = "/subscriptions", tag = "subscriptions", request_body = OneOrMany<Settings>, responses((status = CREATED, body = OneOrMany<Shown>)))]
async fn add_subscriptions(
    State(app): Shared,
    Caller(user): Caller,
    body: Body,
) -> Created<OneOrMany<Shown>> {
    let is_list = body.bytes.iter().find(|byte| matches!(byte, b'[' | b'{')) == Some(&b'[');
    let all: Vec<Settings> = if is_list {
        body.json()?
    } else {
        vec![body.json()?]
    };
    let default_channel = app
        .accounts
        .default_channel(&user)
        .await?
        .map(|channel| channel.id);
    let all = all
        .into_iter()
        .map(|settings| settings.into_subscription(app.store.id_prefix(), default_channel));
    let records = app.accounts.add_subscriptions(&user, all.collect()).await?;
    let mut shown: Vec<Shown> = records
        .into_iter()
        .map(|record| show(&app, record))
        .collect();
    let answer = shown
        .pop_if(|_| !is_list)
        .map_or(OneOrMany::Many(shown), OneOrMany::One);
    Ok((StatusCode::CREATED, Json(answer)))
}

/// Read a subscription
#[utoipa::path(get, path = "/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)), responses((status = OK, body = Shown)))]
async fn get_subscription(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Answer<Shown> {
    Ok(Json(show(
        &app,
        app.accounts.subscription(&user, id).await?,
    )))
}

/// Change some keys of a subscription
///
/// Incidents that the change ends are closed without a notice.
#[utoipa::path(patch, path = "/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)), request_body = Object, responses((status = OK, body = Shown)))]
async fn edit_subscription(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> Answer<Shown> {
    let changes: Map<String, Value> = body.json()?;
    let default_channel = app
        .accounts
        .default_channel(&user)
        .await?
        .map(|channel| channel.id);
    let prefix = app.store.id_prefix();
    let edit = |subscription: &mut Subscription| {
        let mut merged = serde_json::json!(Settings::of(subscription.clone(), prefix));
        for (key, value) in changes {
            merged[key] = value;
        }
        let settings: Settings = serde_path_to_error::deserialize(merged)
            .map_err(|error| Refusal::Invalid(error.to_string()))?;
        *subscription = settings.into_subscription(prefix, default_channel);
        Ok(())
    };
    Ok(Json(show(
        &app,
        app.accounts.edit_subscription(&user, id, edit).await?,
    )))
}

/// Delete a subscription
///
/// Its incidents are closed without a notice, and keep their history.
#[utoipa::path(delete, path = "/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_subscription(
    State(app): Shared,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    app.accounts.delete_subscription(&user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

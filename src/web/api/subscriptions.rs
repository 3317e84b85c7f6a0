//! Subscriptions, and their form in JSON.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::engine::{Escalation, Flapping, Frequency, OnGone, Repeat};
use crate::model::hours::HoursSchema;
use crate::model::{Hours, IdPrefix, Namespaces, Span, Time};
use crate::qoi::{Expectation, Feedback};
use crate::services::channels::{self, DefaultChannels};
use crate::services::quality::{self, Assessment, Assessments};
use crate::services::subscriptions::{self, Subscription, SubscriptionRecord, Templates};
use crate::services::users::User;
use crate::services::{ServiceError, warnings};
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_subscriptions, add_subscriptions))
        .routes(routes!(
            get_subscription,
            change_subscription,
            delete_subscription
        ))
}

/// What an owner sets, with each expectation in the form `E`. Only `name` and `xpath` are required.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a subscription")]
#[schema(as = Settings)]
pub(in crate::web) struct SubscriptionJson<E = Expectation> {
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
pub(in crate::web) struct Escalate {
    #[schema(value_type = String)]
    after: Span,
    pub channels: Vec<String>,
}

impl<E> SubscriptionJson<E> {
    fn with(subscription: Subscription, expectations: Vec<E>, prefix: &IdPrefix) -> Self {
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

#[derive(Serialize, ToSchema)]
#[schema(as = Subscription)]
struct SubscriptionResponse {
    id: String,
    #[serde(flatten)]
    settings: SubscriptionJson<Feedback>,
    status: SubscriptionStatus,
    /// Why it may never notify anyone, in words for people. A list checks only the channels.
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct SubscriptionStatus {
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    /// False if the filter has to evaluate it on every event.
    indexed: bool,
    /// Set where the service paused it.
    pause_reason: Option<String>,
    /// How a template has failed on an event since the subscription was last saved.
    template_problem: Option<String>,
    /// Of the time that it has had expectations, the share with a satisfied one.
    satisfied_share: Option<f64>,
}

async fn show_one(app: &App, user: &User, record: SubscriptionRecord) -> SubscriptionResponse {
    let records = std::slice::from_ref(&record);
    let mut assessments = quality::assess(&app.services, records).await;
    let warnings = warnings::of_saved(&app.services, user, records)
        .await
        .concat();
    show(app, &mut assessments, (record, warnings))
}

fn show(
    app: &App,
    assessments: &mut Assessments,
    (record, warnings): (SubscriptionRecord, Vec<String>),
) -> SubscriptionResponse {
    let Assessment {
        expectations: feedback,
        satisfied_share,
    } = assessments.remove_or_pending(&record);
    SubscriptionResponse {
        id: app.show_id(record.id),
        settings: SubscriptionJson::with(record.settings, feedback, app.services.id_prefix()),
        status: SubscriptionStatus {
            created_at: record.created_at,
            indexed: !record.unindexed,
            pause_reason: record.pause_reason,
            template_problem: record.template_problem,
            satisfied_share,
        },
        warnings,
    }
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(as = SavedSubscriptions)]
enum SavedSubscriptions {
    One(Box<SubscriptionResponse>),
    Many(Vec<SubscriptionResponse>),
}

/// List your subscriptions
#[utoipa::path(get, path = "/subscriptions", tag = "subscriptions", params(PageQuery), responses((status = OK, body = List<SubscriptionResponse>)))]
async fn list_subscriptions(
    State(app): AppState,
    Caller(user): Caller,
    paging: Paging,
) -> ApiResult<List<SubscriptionResponse>> {
    let records = subscriptions::list(&app.services, &user, paging.page()).await?;
    let mut assessments = quality::assess(&app.services, &records).await;
    let warnings = warnings::of_channels(&app.services, &user, &records).await?;
    let rows = records.into_iter().zip(warnings).collect();
    let show = |row| show(&app, &mut assessments, row);
    Ok(paging.list(rows, |(record, _)| record.id, show))
}

/// Save one subscription, or up to 10,000
///
/// All are saved or none. They apply to every event accepted after the answer, and catch up with
/// the stored state of every thing. `warnings` names a type or a field that is probably misspelt.
#[utoipa::path(post, path = "/subscriptions", tag = "subscriptions", request_body = ref("#/components/schemas/NewSubscriptions"), responses((status = CREATED, body = SavedSubscriptions)))]
async fn add_subscriptions(
    State(app): AppState,
    Caller(user): Caller,
    body: Body,
) -> Created<SavedSubscriptions> {
    let is_list = body.opening_bracket() == Some(b'[');
    let all: Vec<SubscriptionJson> = if is_list {
        body.json()?
    } else {
        vec![body.json()?]
    };
    let defaults = channels::defaults(&app.services, &user).await?;
    let all = all
        .into_iter()
        .map(|settings| settings.into_subscription(app.services.id_prefix(), &defaults));
    let records = subscriptions::add(&app.services, &user, all.collect()).await?;
    quality::negotiate(&app.services, &records).await;
    let mut assessments = quality::assess(&app.services, &records).await;
    let warnings = warnings::of_saved(&app.services, &user, &records).await;
    let mut saved: Vec<SubscriptionResponse> = records
        .into_iter()
        .zip(warnings)
        .map(|row| show(&app, &mut assessments, row))
        .collect();
    let response = saved
        .pop_if(|_| !is_list)
        .map_or(SavedSubscriptions::Many(saved), |one| {
            SavedSubscriptions::One(one.into())
        });
    Ok((StatusCode::CREATED, Json(response)))
}

/// Read a subscription
#[utoipa::path(get, path = "/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)), responses((status = OK, body = SubscriptionResponse)))]
async fn get_subscription(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> ApiResult<SubscriptionResponse> {
    let record = subscriptions::get(&app.services, &user, id).await?;
    Ok(Json(show_one(&app, &user, record).await))
}

/// Change some keys of a subscription
///
/// Incidents that the change ends are closed without a notice.
#[utoipa::path(patch, path = "/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)), request_body = ref("#/components/schemas/SubscriptionChange"), responses((status = OK, body = SubscriptionResponse)))]
async fn change_subscription(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
    body: Body,
) -> ApiResult<SubscriptionResponse> {
    let changes: Map<String, Value> = body.json()?;
    let defaults = channels::defaults(&app.services, &user).await?;
    let prefix = app.services.id_prefix();
    let edit = |subscription: &mut Subscription| {
        let mut merged = serde_json::json!(SubscriptionJson::of(subscription.clone(), prefix));
        for (key, value) in changes {
            merged[key] = value;
        }
        let settings: SubscriptionJson = serde_path_to_error::deserialize(merged)
            .map_err(|error| ServiceError::Invalid(error.to_string()))?;
        *subscription = settings.into_subscription(prefix, &defaults);
        Ok(())
    };
    let record = subscriptions::edit(&app.services, &user, id, edit).await?;
    quality::negotiate(&app.services, std::slice::from_ref(&record)).await;
    Ok(Json(show_one(&app, &user, record).await))
}

/// Delete a subscription
///
/// Its incidents are closed without a notice, and keep their history.
#[utoipa::path(delete, path = "/subscriptions/{id}", tag = "subscriptions", params(("id" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_subscription(
    State(app): AppState,
    Caller(user): Caller,
    PathId(id): PathId,
) -> Result<StatusCode, Problem> {
    subscriptions::delete(&app.services, &user, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

//! Subscriptions.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Caller, List, PageQuery, Paging, PathId};
use super::{ApiResult, ApiRoutes, Created};
use crate::model::Time;
use crate::qoi::Feedback;
use crate::services::quality::{self, Assessment, Assessments};
use crate::services::subscription_json::SubscriptionJson;
use crate::services::subscriptions::{self, Subscription, SubscriptionRecord};
use crate::services::users::User;
use crate::services::{ServiceError, channels, warnings};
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
        subscriptions::check_count(body.json_list::<IgnoredAny>()?.len())?;
        body.json_list()?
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
        for (key, value) in &changes {
            merged[key] = value.clone();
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

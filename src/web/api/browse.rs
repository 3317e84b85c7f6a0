//! Event types and their fields, things, and previews of an expression's matches.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{ApiPath, ApiQuery, Caller, List, PageQuery};
use super::{ApiResult, ApiRoutes};
use crate::explain::builder::FieldKind;
use crate::model::Namespaces;
use crate::services::things::{self, EventType, Explorer, FoundThings, MatchPreview};
use crate::web::AppState;
use crate::web::body::Body;
use crate::web::problem::Problem;

const MAX_SAMPLES: usize = 20;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_types))
        .routes(routes!(get_type))
        .routes(routes!(list_things))
        .routes(routes!(preview_subscription))
}

/// List the types of events
#[utoipa::path(get, path = "/types", tag = "things", params(PageQuery), responses((status = OK, body = List<EventType>)))]
async fn list_types(
    State(app): AppState,
    Caller(user): Caller,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<List<EventType>> {
    page.slice(Explorer::new(&app.services, &user).await?.types)
}

#[derive(Serialize, ToSchema)]
struct TypeWithFields {
    #[serde(flatten)]
    event_type: EventType,
    /// How many things the fields were learned from.
    sampled: usize,
    fields: Vec<FieldResponse>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Field)]
struct FieldResponse {
    /// The XPath that selects it.
    path: String,
    namespace: Option<String>,
    kind: FieldKind,
    /// Whether one element may have several.
    repeats: bool,
    /// How many of the sampled things have it.
    things: usize,
    /// The commonest first.
    samples: Vec<String>,
    min: Option<f64>,
    max: Option<f64>,
}

/// Read a type's fields
///
/// They are learned from a sample of its things.
#[utoipa::path(get, path = "/types/{type}", tag = "things", params(("type" = String, Path)), responses((status = OK, body = TypeWithFields)))]
async fn get_type(
    State(app): AppState,
    Caller(user): Caller,
    ApiPath(name): ApiPath<String>,
) -> ApiResult<TypeWithFields> {
    let explorer = Explorer::new(&app.services, &user).await?;
    let event_type = explorer.named(&name)?.clone();
    let sample = explorer.fields(Some(&name)).await?;
    let fields = sample.all().into_iter().map(|field| FieldResponse {
        path: field.path.clone(),
        namespace: field.namespace.clone(),
        kind: field.kind(),
        repeats: field.repeats,
        things: field.events,
        samples: field
            .samples()
            .into_iter()
            .take(MAX_SAMPLES)
            .map(str::to_owned)
            .collect(),
        min: field.range.map(|range| range.0),
        max: field.range.map(|range| range.1),
    });
    Ok(Json(TypeWithFields {
        event_type,
        sampled: sample.events,
        fields: fields.collect(),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ThingQuery {
    /// Any if left out.
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// Words that must all be in the key or the values, in any case.
    #[serde(default)]
    q: String,
}

/// List or search things
#[utoipa::path(get, path = "/things", tag = "things", params(ThingQuery, PageQuery), responses((status = OK, body = FoundThings)))]
async fn list_things(
    State(app): AppState,
    Caller(user): Caller,
    ApiQuery(request): ApiQuery<ThingQuery>,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<FoundThings> {
    let explorer = Explorer::new(&app.services, &user).await?;
    let event_type = request.event_type.as_deref();
    event_type.map(|name| explorer.named(name)).transpose()?;
    let (after, limit) = (page.after.as_deref(), page.limit()?);
    let found = things::search(&explorer, event_type, &request.q, after, limit).await?;
    Ok(Json(found))
}

/// These keys are those of a subscription.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an expression to preview")]
struct PreviewRequest {
    xpath: String,
    #[serde(rename = "type")]
    event_type: Option<String>,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, String>)]
    namespaces: Namespaces,
    #[serde(default)]
    strict: bool,
    /// Only things that one of these sources reports; any if empty.
    #[serde(default)]
    sources: Vec<String>,
    /// The `next` of the answer before.
    after: Option<String>,
}

/// See what an expression would match now
///
/// Nothing is saved. Among many things it stops after a short time: repeat the request with
/// `after` until `next` is null.
#[utoipa::path(post, path = "/preview", tag = "subscriptions", request_body = PreviewRequest, responses((status = OK, body = MatchPreview)))]
async fn preview_subscription(
    State(app): AppState,
    Caller(user): Caller,
    body: Body,
) -> ApiResult<MatchPreview> {
    let request: PreviewRequest = body.json()?;
    let xpath = app
        .services
        .language
        .parse(&request.xpath, &request.namespaces, request.strict);
    let xpath = xpath.map_err(|error| Problem::invalid(format!("xpath: {error}")))?;
    let explorer = Explorer::new(&app.services, &user)
        .await?
        .only_from(&request.sources);
    let event_type = request.event_type.as_deref();
    event_type.map(|name| explorer.named(name)).transpose()?;
    let preview = things::preview(&explorer, &xpath, event_type, request.after.as_deref()).await?;
    Ok(Json(preview))
}

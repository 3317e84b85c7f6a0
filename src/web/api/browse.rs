//! Types with their fields, things, and what an expression would match.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Caller, List, PageParameters, Parameters, Segments};
use super::{Answer, Routes};
use crate::explain::builder::FieldKind;
use crate::model::Namespaces;
use crate::services::things::{self, EventType, Explorer, FoundThings, MatchPreview};
use crate::web::Shared;
use crate::web::body::Body;
use crate::web::problem::Problem;

const MAX_SAMPLES: usize = 20;

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_types))
        .routes(routes!(get_type))
        .routes(routes!(list_things))
        .routes(routes!(preview_subscription))
}

/// List the types of events
#[utoipa::path(get, path = "/types", tag = "things", params(PageParameters), responses((status = OK, body = List<EventType>)))]
async fn list_types(
    State(app): Shared,
    Caller(user): Caller,
    Parameters(page): Parameters<PageParameters>,
) -> Answer<List<EventType>> {
    page.portion(Explorer::new(&app.services, &user).await?.types)
        .map(Json)
}

#[derive(Serialize, ToSchema)]
struct TypeWithFields {
    #[serde(flatten)]
    event_type: EventType,
    /// How many things the fields were learned from.
    sampled: usize,
    fields: Vec<Field>,
}

#[derive(Serialize, ToSchema)]
struct Field {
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
    State(app): Shared,
    Caller(user): Caller,
    Segments(name): Segments<String>,
) -> Answer<TypeWithFields> {
    let explorer = Explorer::new(&app.services, &user).await?;
    let event_type = explorer.named(&name)?.clone();
    let learned = explorer.fields(Some(&name)).await?;
    let fields = learned.all().into_iter().map(|field| Field {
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
        sampled: learned.events,
        fields: fields.collect(),
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ThingParameters {
    /// Any if left out.
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// Words that must all be in the key or the values, in any case.
    #[serde(default)]
    q: String,
}

/// List or search things
#[utoipa::path(get, path = "/things", tag = "things", params(ThingParameters, PageParameters), responses((status = OK, body = FoundThings)))]
async fn list_things(
    State(app): Shared,
    Caller(user): Caller,
    Parameters(asked): Parameters<ThingParameters>,
    Parameters(page): Parameters<PageParameters>,
) -> Answer<FoundThings> {
    let (explorer, event_type) = (
        Explorer::new(&app.services, &user).await?,
        asked.event_type.as_deref(),
    );
    event_type.map(|name| explorer.named(name)).transpose()?;
    Ok(Json(
        things::search(
            &explorer,
            event_type,
            &asked.q,
            page.after.as_deref(),
            page.limit()?,
        )
        .await?,
    ))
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
    /// The `next` of the answer before.
    after: Option<String>,
}

/// See what an expression would match now
///
/// Nothing is saved. Among many things it stops after a short time: repeat the request with
/// `after` until `next` is null.
#[utoipa::path(post, path = "/preview", tag = "subscriptions", request_body = PreviewRequest, responses((status = OK, body = MatchPreview)))]
async fn preview_subscription(
    State(app): Shared,
    Caller(user): Caller,
    body: Body,
) -> Answer<MatchPreview> {
    let asked: PreviewRequest = body.json()?;
    let xpath = app
        .services
        .language
        .parse(&asked.xpath, &asked.namespaces, asked.strict);
    let xpath = xpath.map_err(|error| Problem::invalid(format!("xpath: {error}")))?;
    let (explorer, event_type) = (
        Explorer::new(&app.services, &user).await?,
        asked.event_type.as_deref(),
    );
    event_type.map(|name| explorer.named(name)).transpose()?;
    Ok(Json(
        things::preview(&explorer, &xpath, event_type, asked.after.as_deref()).await?,
    ))
}

//! The admin API for sources and the filter's statistics.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{AdminCaller, ApiPath, ApiQuery, List, PageQuery};
use super::{ApiResult, ApiRoutes, Created};
use crate::services::sources::{self, FilterStats, SourceOverview};
use crate::sources::{Finding, FollowConfig, SourceConfig, Table};
use crate::web::AppState;
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::source_config::read_table;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(list_sources, add_source))
        .routes(routes!(get_source, change_source, delete_source))
        .routes(routes!(poll_source))
        .routes(routes!(preview_source))
        .routes(routes!(list_tables))
        .routes(routes!(get_filter))
}

#[derive(Serialize, ToSchema)]
#[schema(as = SourcePreview)]
struct PreviewResponse {
    /// How many events the view gives.
    events: usize,
    /// Exceeds `events` if payloads share a key.
    payloads: usize,
    refused: usize,
    /// Warnings, and why the first payloads were refused.
    remarks: Vec<String>,
    /// The first events, as XML.
    first: Vec<String>,
    /// Values for `key` that are distinct in this view.
    keys: Vec<String>,
    /// Values for a missing `split`: the elements that repeat.
    splits: Vec<String>,
    /// With `follow`: what the database lacks for it.
    follow_findings: Option<Vec<Finding>>,
    /// Without `follow`: a value for it, if the source reads a table of PostgreSQL.
    follow_offer: Option<FollowConfig>,
}

/// Reads a source's table, with `name` as its default name.
fn read_with_default_name(
    mut table: Map<String, Value>,
    name: &str,
) -> Result<SourceConfig, Problem> {
    table.entry("name").or_insert(name.into());
    read_table(table)
}

/// List the sources, with their health
#[utoipa::path(get, path = "/sources", tag = "sources", params(PageQuery), responses((status = OK, body = List<SourceOverview>)))]
async fn list_sources(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    ApiQuery(page): ApiQuery<PageQuery>,
) -> ApiResult<List<SourceOverview>> {
    page.slice(sources::overviews(&app.services, &rights).await?)
}

/// Add a source, and start it
///
/// The body is its `[[source]]` table. It may read files only below `data_folders`.
#[utoipa::path(post, path = "/sources", tag = "sources", request_body = SourceConfig, responses((status = CREATED, body = SourceOverview)))]
async fn add_source(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    body: Body,
) -> Created<SourceOverview> {
    let config: SourceConfig = body.json()?;
    let name = config.name.clone();
    sources::save(&app.services, &rights, config, None).await?;
    Ok((
        StatusCode::CREATED,
        Json(sources::overview(&app.services, &rights, &name).await?),
    ))
}

/// Read a source, and its overlap with others
#[utoipa::path(get, path = "/sources/{name}", tag = "sources", params(("name" = String, Path)), responses((status = OK, body = SourceOverview)))]
async fn get_source(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    ApiPath(name): ApiPath<String>,
) -> ApiResult<SourceOverview> {
    let overview = sources::overview(&app.services, &rights, &name).await?;
    Ok(Json(overview))
}

/// Replace the table of a saved source
///
/// A secret that is blank or `***` is kept, as long as the URL names the same server.
#[utoipa::path(put, path = "/sources/{name}", tag = "sources", params(("name" = String, Path)), request_body = SourceConfig, responses((status = OK, body = SourceOverview)))]
async fn change_source(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    ApiPath(name): ApiPath<String>,
    body: Body,
) -> ApiResult<SourceOverview> {
    let config = read_with_default_name(body.json()?, &name)?;
    let new_name = config.name.clone();
    sources::save(&app.services, &rights, config, Some(&name)).await?;
    let overview = sources::overview(&app.services, &rights, &new_name).await?;
    Ok(Json(overview))
}

/// Delete a saved source, with its things and tokens
#[utoipa::path(delete, path = "/sources/{name}", tag = "sources", params(("name" = String, Path)), responses((status = NO_CONTENT)))]
async fn delete_source(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    ApiPath(name): ApiPath<String>,
) -> Result<StatusCode, Problem> {
    sources::delete(&app.services, &rights, name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Poll a source now
///
/// The answer comes at once. The source's `polled_at` changes when the poll is over.
#[utoipa::path(post, path = "/sources/{name}/poll", tag = "sources", params(("name" = String, Path)), responses((status = ACCEPTED)))]
async fn poll_source(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    ApiPath(name): ApiPath<String>,
) -> Result<StatusCode, Problem> {
    sources::poll(&app.services, &rights, &name)?;
    Ok(StatusCode::ACCEPTED)
}

/// Try a table, and save nothing
///
/// `name`, `type` and `key` may be left out. Hidden secrets are those of the saved source of that
/// name. For a push source, add `sample`: a view, as a string of XML. A `nats` source is tried on
/// `sample` too, or else on its last message.
#[utoipa::path(post, path = "/sources/-/preview", tag = "sources", request_body = SourceConfig, responses((status = OK, body = PreviewResponse)))]
async fn preview_source(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    body: Body,
) -> ApiResult<PreviewResponse> {
    let mut table: Map<String, Value> = body.json()?;
    let sample = table.remove("sample").unwrap_or_default();
    let config = read_with_default_name(table, "")?;
    let (name, sample) = (config.name.clone(), sample.as_str().unwrap_or_default());
    let preview = sources::preview(&app.services, &rights, config, &name, sample).await?;
    Ok(Json(PreviewResponse {
        events: preview.event_count,
        payloads: preview.payload_count,
        refused: preview.refused,
        remarks: preview.remarks,
        first: preview.events.into_iter().map(|event| event.xml).collect(),
        keys: preview.keys,
        splits: preview.splits,
        follow_findings: preview.follow_findings,
        follow_offer: preview.follow_offer,
    }))
}

/// List a database's tables and views
///
/// Only `url` is needed, and `name` if its password is that of a saved source.
#[utoipa::path(post, path = "/sources/-/tables", tag = "sources", request_body = SourceConfig, params(PageQuery), responses((status = OK, body = List<Table>)))]
async fn list_tables(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
    ApiQuery(page): ApiQuery<PageQuery>,
    body: Body,
) -> ApiResult<List<Table>> {
    let mut table: Map<String, Value> = body.json()?;
    table.entry("kind").or_insert("sql".into());
    let config = read_with_default_name(table, "")?;
    let name = config.name.clone();
    page.slice(sources::tables(&app.services, &rights, config, &name).await?)
}

/// Read the filter's size
#[utoipa::path(get, path = "/filter", tag = "sources", responses((status = OK, body = FilterStats)))]
async fn get_filter(
    State(app): AppState,
    AdminCaller(rights): AdminCaller,
) -> ApiResult<FilterStats> {
    Ok(Json(sources::filter_stats(&app.services, &rights).await?))
}

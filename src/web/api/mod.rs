//! The JSON API under `/api/v1`, and its OpenAPI description, both made from the same handlers.

mod account;
mod browse;
mod channels;
mod events;
mod extract;
mod history;
mod incidents;
mod insight;
mod links;
mod mutes;
mod reports;
mod sources;
pub(super) mod subscriptions;
mod teams;
mod tokens;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

pub(super) use extract::Bearer;

use super::App;
use super::problem::{Problem, ProblemBody};

type Routes = OpenApiRouter<Arc<App>>;
type Answer<T> = Result<Json<T>, Problem>;
type Created<T> = Result<(StatusCode, Json<T>), Problem>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Pathbell"),
    servers((url = "/api/v1")),
    security(("token" = [])),
    components(schemas(ProblemBody))
)]
struct Description;

pub(super) fn router() -> Router<Arc<App>> {
    let (router, mut description) =
        Routes::with_openapi(<Description as utoipa::OpenApi>::openapi())
            .merge(account::routes())
            .merge(browse::routes())
            .merge(channels::routes())
            .merge(events::routes())
            .merge(history::routes())
            .merge(incidents::routes())
            .merge(insight::routes())
            .merge(links::routes())
            .merge(mutes::routes())
            .merge(reports::routes())
            .merge(sources::routes())
            .merge(subscriptions::routes())
            .merge(teams::routes())
            .merge(tokens::routes())
            .split_for_parts();
    add_what_all_share(&mut description);
    router
        .route("/openapi.json", get(async move || Json(description)))
        .fallback(async || Problem::not_found("route"))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not take that method",
            )
        })
}

fn add_what_all_share(description: &mut utoipa::openapi::OpenApi) {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description
        .components
        .get_or_insert_default()
        .add_security_scheme("token", bearer);
    let refusal = ResponseBuilder::new()
        .description("Refused; nothing was changed")
        .content(
            "application/problem+json",
            Content::new(Some(Ref::from_schema_name("Problem"))),
        )
        .build();
    for item in description.paths.paths.values_mut() {
        for operation in [
            &mut item.get,
            &mut item.post,
            &mut item.put,
            &mut item.patch,
            &mut item.delete,
        ]
        .into_iter()
        .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".to_owned(), refusal.clone().into());
        }
    }
}

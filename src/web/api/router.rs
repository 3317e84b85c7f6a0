//! The routes under `/api/v1`.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};

use super::{
    ApiRoutes, account, audit, browse, channels, description, downstream, events, history,
    incidents, insight, mutes, query_check, reports, rules_file, sources, subscriptions, teams,
    tokens,
};
use crate::web::App;
use crate::web::problem::Problem;

pub(in crate::web) fn router(app: &App) -> Router<Arc<App>> {
    let (router, derived) = ApiRoutes::with_openapi(description::base())
        .merge(account::routes())
        .merge(audit::routes())
        .merge(browse::routes())
        .merge(channels::routes())
        .merge(events::routes())
        .merge(history::routes())
        .merge(incidents::routes())
        .merge(insight::routes())
        .merge(downstream::routes())
        .merge(mutes::routes())
        .merge(reports::routes())
        .merge(rules_file::routes())
        .merge(sources::routes())
        .merge(subscriptions::routes())
        .merge(teams::routes())
        .merge(tokens::routes())
        .split_for_parts();
    let mut description = description::complete(&derived);
    description["servers"][0]["url"] = format!("{}/api/v1", app.settings.base_path()).into();
    let checked = Arc::new(description.clone());
    router
        .route_layer(from_fn_with_state(checked, query_check::refuse_unknown))
        .route("/openapi.json", get(async move || Json(description)))
        .fallback(async || Problem::not_found("route"))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route does not take that method",
            )
        })
}

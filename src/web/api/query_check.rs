//! Refuses the query parameters that a route's OpenAPI description does not list. Ignoring one would
//! turn a misspelt filter into an unfiltered list.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::Response;
use serde_json::Value;

use crate::web::problem::Problem;

pub(super) async fn refuse_unknown(
    State(description): State<Arc<Value>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    if let Some(query) = request.uri().query() {
        let method = request
            .method()
            .as_str()
            .to_lowercase()
            .replace("head", "get");
        let path = route.as_str().trim_start_matches("/api/v1");
        // Without an operation, the answer is the description itself or 405.
        if let Some(operation) = description["paths"][path].get(method) {
            check(operation, query)?;
        }
    }
    Ok(next.run(request).await)
}

fn check(operation: &Value, query: &str) -> Result<(), Problem> {
    let parameters = operation["parameters"].as_array().into_iter().flatten();
    let known: Vec<&str> = parameters
        .filter(|parameter| parameter["in"] == "query")
        .filter_map(|parameter| parameter["name"].as_str())
        .collect();
    let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    let Some(unknown) = names.find(|name| !known.contains(&name.as_ref())) else {
        return Ok(());
    };
    let known = match known.is_empty() {
        true => "none".to_owned(),
        false => known.join(", "),
    };
    let detail = format!("{unknown}: no such query parameter; this route takes {known}");
    Err(Problem::new(StatusCode::BAD_REQUEST, detail))
}

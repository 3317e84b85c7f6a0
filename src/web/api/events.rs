//! Pushing views, declaring a publisher's capabilities, and reading a thing's event.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{ApiPath, Caller, bearer_secret};
use super::{ApiResult, ApiRoutes, Created};
use crate::model::Time;
use crate::qoi::Advice;
use crate::runtime::at_low_priority;
use crate::services::access::Bearer;
use crate::services::sources::{Publisher, PushTicket, SignedPush};
use crate::services::{ServiceError, things};
use crate::sources::{Input, Signature};
use crate::web::body::Body;
use crate::web::problem::Problem;
use crate::web::{App, AppState};

/// Short enough that a publisher gets its 503 within 2 seconds while the database is down.
const AUTHORIZATION_TIMEOUT: Duration = Duration::from_millis(1800);
const MAX_REMARKS: usize = 10;

pub(super) fn routes() -> ApiRoutes {
    ApiRoutes::new()
        .routes(routes!(push_view))
        .routes(routes!(declare_capabilities))
        .routes(routes!(get_event))
}

impl FromRequestParts<Arc<App>> for PushTicket {
    type Rejection = Problem;

    async fn from_request_parts(_: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        Ok(Self::take(&app.services)?)
    }
}

impl FromRequestParts<Arc<App>> for Publisher {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let authorize = async {
            let bearer = Bearer::from_request_parts(parts, app).await?;
            let ApiPath::<String>(name) = ApiPath::from_request_parts(parts, app).await?;
            Ok(Self::authorize(&app.services, &bearer, &name).await?)
        };
        let outcome = tokio::time::timeout(AUTHORIZATION_TIMEOUT, authorize).await;
        outcome.unwrap_or_else(|_| Err(ServiceError::database_timeout().into()))
    }
}

/// Splitting a larger view yields the processor to other work.
const MAX_BYTES_AT_NORMAL_PRIORITY: usize = 4 << 20;

/// What a push shows before its body is read.
enum PushCredentials {
    Token(Publisher),
    Signature(SignedPush),
}

fn invalid_signature() -> Problem {
    let detail = "the signature is not that of this body and the source's secret, or it is too old";
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}

impl FromRequestParts<Arc<App>> for PushCredentials {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Problem> {
        let header = |name: &str| Some(parts.headers.get(name)?.to_str().ok()?.to_owned());
        let Some(signature) =
            Signature::of_request(header).filter(|_| bearer_secret(&parts.headers).is_err())
        else {
            return Publisher::from_request_parts(parts, app)
                .await
                .map(Self::Token);
        };
        let ApiPath::<String>(name) = ApiPath::from_request_parts(parts, app).await?;
        let begun = tokio::time::timeout(
            AUTHORIZATION_TIMEOUT,
            SignedPush::begin(&app.services, &name, signature),
        );
        let push = begun
            .await
            .unwrap_or_else(|_| Err(ServiceError::database_timeout()))?;
        push.map(Self::Signature).ok_or_else(invalid_signature)
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Receipt)]
struct PushResponse {
    /// How many envelopes the view gave.
    events: usize,
    /// How many payloads were refused. The others went on.
    refused: usize,
    /// Why the first of them were, and warnings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    remarks: Vec<String>,
    /// What subscribers expect of the publisher.
    advice: Vec<Advice>,
}

/// Push a view
///
/// The answer comes once its events, incidents and notices are durable. After any other answer, or
/// none, push it again: what was stored already changes nothing.
///
/// The body is in the source's `format`. If the source has a `secret`, a signature of the body can
/// replace the token: `X-Hub-Signature-256`, or the headers of Standard Webhooks.
#[utoipa::path(post, path = "/sources/{name}/events", tag = "events", params(("name" = String, Path)), request_body(content((String = "application/xml"), (Object = "application/json"), (String = "text/csv"))), responses((status = ACCEPTED, body = PushResponse)))]
async fn push_view(
    State(app): AppState,
    ticket: PushTicket,
    credentials: PushCredentials,
    headers: HeaderMap,
    body: Body,
) -> Created<PushResponse> {
    let Body { bytes, mut permit } = body;
    let publisher = match credentials {
        PushCredentials::Token(publisher) => publisher,
        PushCredentials::Signature(push) => {
            tokio::task::block_in_place(|| push.verify(&bytes)).ok_or_else(invalid_signature)?
        }
    };
    let source = publisher.push_source()?;
    let content_type = headers
        .get(header::CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    let input = Input {
        bytes: &bytes,
        content_type: content_type.unwrap_or_default(),
    };
    let view = {
        let _parser = app.admission.acquire_parser().await;
        let split = || source.split_input(input, Time::now());
        tokio::task::block_in_place(|| match bytes.len() > MAX_BYTES_AT_NORMAL_PRIORITY {
            true => at_low_priority(split),
            false => split(),
        })
    };
    drop(bytes);
    let view = view.map_err(|error| match error.is_too_large() {
        true => Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error),
        false => Problem::new(StatusCode::BAD_REQUEST, error),
    })?;
    app.admission.grow(&mut permit, view.size())?;
    let reasons = view.refused.iter().map(|refused| &refused.reason);
    let mut response = PushResponse {
        events: view.events.len(),
        refused: view.refused.len(),
        remarks: view
            .warnings
            .iter()
            .chain(reasons)
            .take(MAX_REMARKS)
            .cloned()
            .collect(),
        advice: Vec::new(),
    };
    if response.events + response.refused == 0 {
        response
            .remarks
            .push("the source's split selected nothing in this view".to_owned());
    }
    response.advice = publisher.push(&app.services, ticket, view, permit).await?;
    Ok((StatusCode::ACCEPTED, Json(response)))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Counsel)]
struct AdviceResponse {
    advice: Vec<Advice>,
}

/// Declare what a publisher offers, and how far it can adapt
///
/// This replaces what it declared before.
#[utoipa::path(put, path = "/sources/{name}/capabilities", tag = "events", params(("name" = String, Path)), request_body = Object, responses((status = OK, body = AdviceResponse)))]
async fn declare_capabilities(
    State(app): AppState,
    publisher: Publisher,
    body: Body,
) -> ApiResult<AdviceResponse> {
    let advice = publisher.declare(&app.services, body.json()?).await?;
    Ok(Json(AdviceResponse { advice }))
}

/// Read a thing's present event
#[utoipa::path(get, path = "/events/{type}/{key}", tag = "events", params(("type" = String, Path), ("key" = String, Path)), responses((status = OK, body = String, content_type = "application/xml")))]
async fn get_event(
    State(app): AppState,
    Caller(user): Caller,
    ApiPath((event_type, key)): ApiPath<(String, String)>,
) -> Result<impl IntoResponse, Problem> {
    let xml = things::latest_event(&app.services, &user, &event_type, &key).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/xml; charset=utf-8")],
        xml,
    ))
}

//! Reading requests' bodies, within a limit for each and a budget of memory for all.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{BodyDataStream, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::problem::Problem;
use crate::model::{Size, decode_text};

/// The budget is counted in units of this many bytes, and no request costs less than one.
const UNIT: usize = 16 << 10;
const SLOWEST_UPLOAD: Duration = Duration::from_secs(120);

pub(super) struct Admission {
    most: Size,
    budget: Arc<Semaphore>,
    parsers: Semaphore,
}

/// A request's share of the budget, until it is dropped.
pub(super) struct Allowance(OwnedSemaphorePermit);

impl Admission {
    /// The budget is two bodies of the largest size.
    pub fn new(most: Size) -> Self {
        Self {
            most,
            budget: Arc::new(Semaphore::new(2 * most.0.max(16 << 20).div_ceil(UNIT))),
            parsers: Semaphore::new(std::thread::available_parallelism().map_or(2, usize::from)),
        }
    }

    /// Raises an allowance to `bytes`.
    pub fn grow(&self, allowance: &mut Allowance, bytes: usize) -> Result<(), Problem> {
        let missing = bytes
            .min(self.most.0)
            .div_ceil(UNIT)
            .saturating_sub(allowance.0.num_permits());
        allowance.0.merge(self.reserve(missing)?.0);
        Ok(())
    }

    /// A tree takes many times the memory of its text, so only one is built for each core.
    pub async fn turn_to_parse(&self) -> Option<SemaphorePermit<'_>> {
        self.parsers.acquire().await.ok()
    }

    fn reserve(&self, units: usize) -> Result<Allowance, Problem> {
        let permit = self
            .budget
            .clone()
            .try_acquire_many_owned(units.try_into().unwrap_or(u32::MAX));
        permit
            .map(Allowance)
            .map_err(|_| Problem::unavailable("the service is overloaded; try again"))
    }

    async fn read(&self, chunks: &mut BodyDataStream) -> Result<Body, Problem> {
        let mut allowance = self.reserve(1)?;
        let within_limit = |size: usize| {
            let detail = || {
                format!(
                    "the request is larger than {} (limits.view_size)",
                    self.most
                )
            };
            (size <= self.most.0)
                .then_some(())
                .ok_or_else(|| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail()))
        };
        within_limit(usize::try_from(HttpBody::size_hint(chunks).lower()).unwrap_or(usize::MAX))?;
        // Only what has arrived is counted, so that a stalled upload keeps nobody else out.
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))?;
            within_limit(bytes.len() + chunk.len())?;
            self.grow(&mut allowance, bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(Body { bytes, allowance })
    }
}

pub(super) struct Body {
    pub bytes: Vec<u8>,
    pub allowance: Allowance,
}

impl<S: AsRef<Admission> + Send + Sync> FromRequest<Arc<S>> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &Arc<S>) -> Result<Self, Problem> {
        let admission: &Admission = S::as_ref(state);
        let waits_for_permission = request.headers().contains_key(header::EXPECT);
        let mut chunks = request.into_body().into_data_stream();
        let body = tokio::time::timeout(SLOWEST_UPLOAD, admission.read(&mut chunks))
            .await
            .map_err(|_| {
                Problem::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body took too long to arrive",
                )
            })?;
        if body.is_err() && !waits_for_permission {
            // Many clients read no answer before they have sent all, and would see only a reset.
            let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
            tokio::spawn(tokio::time::timeout(Duration::from_secs(10), discard));
        }
        body
    }
}

impl Body {
    /// The `[` or `{` with which its JSON begins.
    pub fn opening_bracket(&self) -> Option<u8> {
        let mut bytes = self.bytes.iter().copied();
        bytes.find(|byte| matches!(byte, b'[' | b'{'))
    }

    /// An empty body reads as an empty object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        read_json(&self.bytes)
    }
}

/// Errors name the path to the value at fault.
pub(super) fn read_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let decoded = decode_text(bytes, None);
    if decoded.malformed_at.is_some() {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "the JSON is not in UTF-8",
        ));
    }
    let text = decoded.text;
    let mut json =
        serde_json::Deserializer::from_str(if text.trim().is_empty() { "{}" } else { &text });
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        match error.inner().is_data() {
            true => Problem::invalid(error),
            false => Problem::new(
                StatusCode::BAD_REQUEST,
                format!("not JSON: {}", error.inner()),
            ),
        }
    })?;
    json.end()
        .map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("not JSON: {error}")))?;
    Ok(value)
}

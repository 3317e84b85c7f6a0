//! Reads request bodies, within a size limit for each and a shared memory budget.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{BodyDataStream, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use futures_util::StreamExt;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::problem::Problem;
use crate::model::{Size, decode_text};

/// The budget is counted in units of this many bytes, and no request costs less than one.
const UNIT: usize = 16 << 10;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(120);
/// Both are above what an export of subscriptions has within the default `limits.view_size`.
const MAX_JSON_VALUES: usize = 5_000_000;
const MAX_JSON_LIST: usize = 200_000;

pub(super) struct Admission {
    max_size: Size,
    budget: Arc<Semaphore>,
    parsers: Semaphore,
}

/// A request's share of the budget, which is released on drop.
pub(super) struct BodyPermit(OwnedSemaphorePermit);

impl Admission {
    /// The budget is two bodies of the largest size.
    pub fn new(max_size: Size) -> Self {
        Self {
            max_size,
            budget: Arc::new(Semaphore::new(2 * max_size.0.max(16 << 20).div_ceil(UNIT))),
            parsers: Semaphore::new(std::thread::available_parallelism().map_or(2, usize::from)),
        }
    }

    /// Grows a permit to cover `bytes`, or fails if the budget is used up.
    pub fn grow(&self, permit: &mut BodyPermit, bytes: usize) -> Result<(), Problem> {
        let missing = bytes
            .min(self.max_size.0)
            .div_ceil(UNIT)
            .saturating_sub(permit.0.num_permits());
        permit.0.merge(self.reserve(missing)?.0);
        Ok(())
    }

    /// Limits XML parsing to one request per core, because a tree takes many times the memory of
    /// its text.
    pub async fn acquire_parser(&self) -> Option<SemaphorePermit<'_>> {
        self.parsers.acquire().await.ok()
    }

    fn reserve(&self, units: usize) -> Result<BodyPermit, Problem> {
        let permit = self
            .budget
            .clone()
            .try_acquire_many_owned(units.try_into().unwrap_or(u32::MAX));
        permit
            .map(BodyPermit)
            .map_err(|_| Problem::unavailable("the service is overloaded; try again"))
    }

    async fn read(&self, chunks: &mut BodyDataStream) -> Result<Body, Problem> {
        let mut permit = self.reserve(1)?;
        let within_limit = |size: usize| {
            let detail = || {
                format!(
                    "the request is larger than {} (limits.view_size)",
                    self.max_size
                )
            };
            (size <= self.max_size.0)
                .then_some(())
                .ok_or_else(|| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail()))
        };
        within_limit(usize::try_from(HttpBody::size_hint(chunks).lower()).unwrap_or(usize::MAX))?;
        // Only received bytes are counted, so that a stalled upload does not block other requests.
        let mut bytes = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error))?;
            within_limit(bytes.len() + chunk.len())?;
            self.grow(&mut permit, bytes.len() + chunk.len())?;
            bytes.extend_from_slice(&chunk);
        }
        Ok(Body { bytes, permit })
    }
}

pub(super) struct Body {
    pub bytes: Vec<u8>,
    pub permit: BodyPermit,
}

impl<S: AsRef<Admission> + Send + Sync> FromRequest<Arc<S>> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &Arc<S>) -> Result<Self, Problem> {
        let admission: &Admission = S::as_ref(state);
        let expects_continue = request.headers().contains_key(header::EXPECT);
        let mut chunks = request.into_body().into_data_stream();
        let body = tokio::time::timeout(UPLOAD_TIMEOUT, admission.read(&mut chunks))
            .await
            .map_err(|_| {
                Problem::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body took too long to arrive",
                )
            })?;
        if body.is_err() && !expects_continue {
            // Drain the body. Many clients read the response only after sending everything, and
            // would otherwise see a connection reset.
            let discard = async move { while let Some(Ok(_)) = chunks.next().await {} };
            tokio::spawn(tokio::time::timeout(Duration::from_secs(10), discard));
        }
        body
    }
}

impl Body {
    /// The first `[` or `{`, which distinguishes a JSON array from an object.
    pub fn opening_bracket(&self) -> Option<u8> {
        let mut bytes = self.bytes.iter().copied();
        bytes.find(|byte| matches!(byte, b'[' | b'{'))
    }

    /// An empty body reads as an empty object.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        read_json(&self.bytes)
    }

    pub fn json_list<T: DeserializeOwned>(&self) -> Result<Vec<T>, Problem> {
        parse_json(&self.bytes)
    }
}

/// Parses a JSON object. serde alone would also take an array for a struct's fields.
pub(super) fn read_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    match bytes.trim_ascii_start().first() {
        Some(b'[') => Err(Problem::invalid("send a JSON object, not an array")),
        _ => parse_json(bytes),
    }
}

/// Errors name the path to the invalid value.
fn parse_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    match bytes.len() > 16 * UNIT {
        true => tokio::task::block_in_place(|| parse_json_now(bytes)),
        false => parse_json_now(bytes),
    }
}

/// Refuses JSON that would take many times its size once parsed. It only counts commas and brackets.
fn check_json_size(text: &str) -> Result<(), Problem> {
    let (mut values, mut lengths) = (0, vec![1]);
    let (mut in_string, mut bytes) = (false, text.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => drop(bytes.next()),
            b'[' | b'{' | b',' if !in_string => {
                let length = if byte == b',' { lengths.pop() } else { None };
                let length = length.unwrap_or(0) + 1;
                lengths.push(length);
                values += 1;
                if length > MAX_JSON_LIST || values > MAX_JSON_VALUES {
                    let detail = format!(
                        "JSON may have at most {MAX_JSON_VALUES} values, and {MAX_JSON_LIST} in one list"
                    );
                    return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
                }
            }
            b']' | b'}' if !in_string => drop(lengths.pop()),
            _ => {}
        }
    }
    Ok(())
}

fn parse_json_now<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let decoded = decode_text(bytes, None);
    if decoded.malformed_at.is_some() {
        return Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "the JSON is not in UTF-8",
        ));
    }
    let text = decoded.text;
    check_json_size(&text)?;
    let mut json =
        serde_json::Deserializer::from_str(if text.trim().is_empty() { "{}" } else { &text });
    let value = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        match error.inner().is_data() {
            true => Problem::invalid(error),
            // serde_json calls it a syntax error when an enum's value is no string.
            false
                if error.inner().to_string().starts_with("expected value")
                    && serde_json::from_str::<IgnoredAny>(&text).is_ok() =>
            {
                Problem::invalid(format!("{}: expected a word in quotes", error.path()))
            }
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

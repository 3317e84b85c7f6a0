//! Fetches single messages from a stream, without a consumer.
//!
//! The client's own calls for this fail on headers that the server accepts.

use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{RawMessage, Stream};
use async_nats::jetstream::{Context, ErrorCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::message::{NatsMessage, nanoseconds};
use crate::sources::Error;

pub(super) struct Lookup {
    jetstream: Context,
    operation: String,
}

impl Lookup {
    pub fn new(jetstream: &Context, stream: &Stream) -> Self {
        Self {
            jetstream: jetstream.clone(),
            operation: format!("STREAM.MSG.GET.{}", stream.cached_info().config.name),
        }
    }

    pub async fn at(&self, sequence: i64) -> Result<Option<NatsMessage>, Error> {
        self.get(json!({"seq": sequence})).await
    }

    pub async fn after(&self, sequence: i64, subject: &str) -> Result<Option<NatsMessage>, Error> {
        self.get(json!({"seq": sequence + 1, "next_by_subj": subject}))
            .await
    }

    pub async fn last(&self, subject: &str) -> Result<Option<NatsMessage>, Error> {
        self.get(json!({"last_by_subj": subject})).await
    }

    async fn get(&self, query: Value) -> Result<Option<NatsMessage>, Error> {
        #[derive(Deserialize)]
        struct Found {
            message: RawMessage,
        }
        const FAILURE: &str = "a message can't be read";
        let answer = self.jetstream.request(self.operation.clone(), &query).await;
        let found = match answer.map_err(|error| Error::of(FAILURE, error))? {
            Response::Ok(Found { message }) => message,
            Response::Err { error } if error.error_code() == ErrorCode::NO_MESSAGE_FOUND => {
                return Ok(None);
            }
            Response::Err { error } => return Err(Error::of(FAILURE, error)),
        };
        let payload = BASE64_STANDARD.decode(found.payload);
        Ok(Some(NatsMessage {
            subject: found.subject,
            sequence: found.sequence as i64,
            time: nanoseconds(found.time),
            payload: payload.map_err(|error| Error::of(FAILURE, error))?,
            dropped: 0,
        }))
    }
}

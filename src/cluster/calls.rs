//! Typed requests to a job, and the job's side of answering them.

use std::collections::HashMap;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::store::Result;

const MAX_CONCURRENT_CALLS: usize = 64;

/// A request with the type of its response. Both travel as JSON.
pub(crate) trait Request: Serialize + DeserializeOwned {
    const NAME: &str;
    type Response: Serialize + DeserializeOwned;
}

/// Implements [`Request`] for each `Type => Response`.
macro_rules! requests {
    ($($request:ident => $response:ty),+ $(,)?) => {
        $(impl $crate::cluster::Request for $request {
            const NAME: &str = stringify!($request);
            type Response = $response;
        })+
    };
}

pub(crate) use requests;

pub(super) type Reply = std::result::Result<Value, String>;

pub(super) struct Call {
    pub name: String,
    pub request: Value,
    pub reply: oneshot::Sender<Reply>,
}

type Handler<'a> = Box<dyn Fn(Value) -> Option<BoxFuture<'a, Reply>> + Send + Sync + 'a>;

/// The requests that a job answers, by name.
#[derive(Default)]
pub(crate) struct Handlers<'a>(HashMap<&'static str, Handler<'a>>);

impl<'a> Handlers<'a> {
    pub fn on<R: Request, F: Future<Output = Result<R::Response>> + Send + 'a>(
        mut self,
        handle: impl Fn(R) -> F + Send + Sync + 'a,
    ) -> Self {
        let handler = move |request| {
            let response = handle(serde_json::from_value(request).ok()?);
            let reply = response.map(|response| match response {
                Ok(response) => Ok(json!(response)),
                Err(error) => Err(error.to_string()),
            });
            Some(reply.boxed())
        };
        self.0.insert(R::NAME, Box::new(handler));
        self
    }
}

/// The incoming calls for a job that this node is running.
pub(crate) struct Calls(mpsc::Receiver<Call>);

impl Calls {
    pub(super) fn new() -> (mpsc::Sender<Call>, Self) {
        let (sender, receiver) = mpsc::channel(MAX_CONCURRENT_CALLS);
        (sender, Self(receiver))
    }

    /// Answers calls for as long as `work` runs.
    pub async fn answer_during(mut self, work: impl Future<Output = ()>, handlers: Handlers<'_>) {
        let calls = futures_util::stream::poll_fn(|context| self.0.poll_recv(context));
        let answering = calls.for_each_concurrent(MAX_CONCURRENT_CALLS, |call| {
            let handler = handlers.0.get(call.name.as_str());
            let reply = handler.and_then(|handler| handler(call.request));
            async {
                let reply = match reply {
                    Some(reply) => reply.await,
                    None => Err("the nodes are of different versions".to_owned()),
                };
                call.reply.send(reply).ok();
            }
        });
        tokio::select! {
            () = work => {}
            () = answering => {}
        }
    }
}

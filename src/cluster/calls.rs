//! Asking whichever node has a duty for what only it has in memory.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::Cluster;
use crate::model::{Id, lock};
use crate::store::{Error, LeaseKey, Result};

const CALLS_AT_ONCE: usize = 64;
/// For a duty that nobody has, which is mostly one that a starting node is about to take.
const VACANCY_PATIENCE: Duration = Duration::from_secs(1);
/// A page waits this long for a node that has died and is not yet evicted.
const REPLY_PATIENCE: Duration = Duration::from_secs(3);

type Answer = std::result::Result<Value, String>;

pub(super) struct Call {
    question: Value,
    answer: oneshot::Sender<Answer>,
}

/// The calls for a duty that this node is doing.
pub(crate) struct Calls(mpsc::Receiver<Call>);

impl Calls {
    pub(super) fn new() -> (mpsc::Sender<Call>, Self) {
        let (sender, receiver) = mpsc::channel(CALLS_AT_ONCE);
        (sender, Self(receiver))
    }

    /// Answers calls for as long as `work` runs.
    pub async fn answer_during<Q, A, F>(
        mut self,
        work: impl Future<Output = ()>,
        handle: impl Fn(Q) -> F,
    ) where
        Q: DeserializeOwned,
        A: Serialize,
        F: Future<Output = Result<A>>,
    {
        let calls = futures_util::stream::poll_fn(|context| self.0.poll_recv(context));
        let answering = calls.for_each_concurrent(CALLS_AT_ONCE, |call| {
            let handled = serde_json::from_value(call.question).map(&handle);
            async {
                let answer = match handled {
                    Ok(handled) => handled.await.map_err(|error| error.to_string()),
                    Err(_) => Err("the nodes are of different versions".to_owned()),
                };
                let answer = answer.map(|answer| serde_json::json!(answer));
                call.answer.send(answer).ok();
            }
        });
        tokio::select! {
            () = work => {}
            () = answering => {}
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Message {
    Call {
        number: u64,
        from: String,
        source: i64,
        duty: String,
        question: Value,
    },
    Reply {
        number: u64,
        answer: Answer,
    },
    Echo,
}

/// The calls that this node has made to others, by their numbers.
pub(super) type Replies = Mutex<HashMap<u64, oneshot::Sender<Answer>>>;

enum Holder {
    Here(mpsc::Sender<Call>),
    Mailbox(String),
}

impl Cluster {
    pub async fn call<A: DeserializeOwned>(
        &self,
        duty: impl Into<LeaseKey>,
        question: impl Serialize,
    ) -> Result<A> {
        let (duty, question) = (duty.into(), serde_json::json!(question));
        let answer = match tokio::time::timeout(VACANCY_PATIENCE, self.holder(&duty)).await {
            Ok(Holder::Here(calls)) => hand_in(&calls, question).await,
            Ok(Holder::Mailbox(mailbox)) => {
                let reply = self.call_other(&mailbox, &duty, question);
                let reply = tokio::time::timeout(REPLY_PATIENCE, reply).await;
                reply.unwrap_or_else(|_| Err("its node does not answer".to_owned()))
            }
            Err(_) => Err("no node has it at the moment".to_owned()),
        };
        answer
            .and_then(|answer| serde_json::from_value(answer).map_err(|error| error.to_string()))
            .map_err(|cause| Error::Unanswered {
                duty: duty.name,
                cause,
            })
    }

    async fn holder(&self, duty: &LeaseKey) -> Holder {
        let mut changes = self.roster.subscribe();
        loop {
            if let Some(calls) = self.calls_for(duty) {
                return Holder::Here(calls);
            }
            let mailbox = {
                let roster = changes.borrow_and_update();
                let holder = roster.leases.get(duty).map(|lease| lease.node);
                let node = roster.nodes.iter().find(|node| Some(node.id) == holder);
                node.map(|node| node.mailbox.clone())
            };
            match mailbox.filter(|mailbox| *mailbox != self.mailbox) {
                Some(mailbox) => return Holder::Mailbox(mailbox),
                None => drop(changes.changed().await),
            }
        }
    }

    fn calls_for(&self, duty: &LeaseKey) -> Option<mpsc::Sender<Call>> {
        self.offers().get(duty)?.calls.clone()
    }

    async fn call_other(&self, mailbox: &str, duty: &LeaseKey, question: Value) -> Answer {
        let (number, (sender, reply)) = (fastrand::u64(..), oneshot::channel());
        {
            let mut replies = lock(&self.replies);
            replies.retain(|_, caller| !caller.is_closed());
            replies.insert(number, sender);
        }
        let call = Message::Call {
            number,
            from: self.mailbox.clone(),
            source: duty.source.0,
            duty: duty.name.clone(),
            question,
        };
        self.post(mailbox, &call)
            .await
            .map_err(|error| error.to_string())?;
        reply.await.map_err(|error| error.to_string())?
    }

    async fn post(&self, mailbox: &str, message: &Message) -> Result<()> {
        let text = serde_json::json!(message).to_string();
        self.store.post(mailbox, &text).await
    }

    /// Takes the other nodes' calls and replies, until the future is dropped.
    pub(super) async fn listen(&self) {
        // A listener never writes, and so would never learn that its connection has died.
        let echoing = async {
            loop {
                tokio::time::sleep(self.lease.duration() / 4).await;
                self.post(&self.mailbox, &Message::Echo).await.ok();
            }
        };
        let hearing = async {
            loop {
                if let Err(error) = self.hear().await {
                    tracing::error!(%error, "this node can't hear the others");
                }
                tokio::time::sleep(self.beat().duration()).await;
            }
        };
        tokio::join!(echoing, hearing);
    }

    /// Returns when the connection has failed, or has been silent for a lease.
    async fn hear(&self) -> Result<()> {
        let mailbox = self.store.open_mailbox(&self.mailbox).await?;
        let texts = futures_util::stream::unfold(mailbox, |mut mailbox| async {
            let received = tokio::time::timeout(self.lease.duration(), mailbox.receive());
            Some((received.await.ok()?.ok()?, mailbox))
        });
        texts
            .for_each_concurrent(None, |text| self.take(text))
            .await;
        Ok(())
    }

    async fn take(&self, text: String) {
        match serde_json::from_str(&text) {
            Ok(Message::Reply { number, answer }) => {
                if let Some(caller) = lock(&self.replies).remove(&number) {
                    caller.send(answer).ok();
                }
            }
            Ok(Message::Call {
                number,
                from,
                source,
                duty: name,
                question,
            }) => {
                let calls = self.calls_for(&LeaseKey {
                    source: Id(source),
                    name,
                });
                let answering = async {
                    let answer = match calls {
                        Some(calls) => hand_in(&calls, question).await,
                        None => Err("it is moving to another node".to_owned()),
                    };
                    self.post(&from, &Message::Reply { number, answer }).await
                };
                tokio::time::timeout(REPLY_PATIENCE, answering).await.ok();
            }
            // An unreadable one lost a part when the connection broke.
            Ok(Message::Echo) | Err(_) => {}
        }
    }
}

async fn hand_in(calls: &mpsc::Sender<Call>, question: Value) -> Answer {
    let (answer, answered) = oneshot::channel();
    calls.send(Call { question, answer }).await.ok();
    answered
        .await
        .unwrap_or_else(|_| Err("it has stopped on this node".to_owned()))
}

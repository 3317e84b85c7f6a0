//! Carrying calls to the node that runs a job, through PostgreSQL's `NOTIFY`.

use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::calls::{Call, Reply, Request};
use super::node::Node;
use crate::model::{Id, lock};
use crate::store::{Error, LeaseKey, Result};

/// How long a call waits for some node to run the job. Usually a starting node is about to.
const NO_HOLDER_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a call waits for a node that may have died, and is not yet evicted.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
enum NodeMessage {
    Call {
        number: u64,
        reply_to: String,
        /// The parts of the job's [`LeaseKey`].
        job: (i64, String),
        name: String,
        request: Value,
    },
    Reply(u64, Reply),
    /// A node sends this to itself, to learn whether its listening connection is alive.
    Ping,
}

enum Destination {
    Local(mpsc::Sender<Call>),
    Mailbox(String),
}

pub(super) async fn call<R: Request>(
    node: &Node,
    job: LeaseKey,
    request: R,
) -> Result<R::Response> {
    let (name, request) = (R::NAME.to_owned(), json!(request));
    let reply = match timeout(NO_HOLDER_TIMEOUT, destination(node, &job)).await {
        Ok(Destination::Local(calls)) => call_local(&calls, name, request).await,
        Ok(Destination::Mailbox(mailbox)) => {
            let reply = call_remote(node, &mailbox, &job, name, request);
            let reply = timeout(REPLY_TIMEOUT, reply).await;
            reply.unwrap_or_else(|_| Err("its node does not answer".to_owned()))
        }
        Err(_) => Err("no node has it at the moment".to_owned()),
    };
    reply
        .and_then(|response| serde_json::from_value(response).map_err(|error| error.to_string()))
        .map_err(|cause| Error::Unanswered {
            job: job.name,
            cause,
        })
}

async fn destination(node: &Node, job: &LeaseKey) -> Destination {
    let mut changes = node.roster.subscribe();
    loop {
        if let Some(calls) = node.calls_for(job) {
            return Destination::Local(calls);
        }
        let mailbox = {
            let roster = changes.borrow_and_update();
            let holder = roster.leases.get(job).map(|lease| lease.node);
            let holder = roster.nodes.iter().find(|one| Some(one.id) == holder);
            holder.map(|holder| holder.mailbox.clone())
        };
        match mailbox.filter(|mailbox| *mailbox != node.mailbox) {
            Some(mailbox) => return Destination::Mailbox(mailbox),
            None => drop(changes.changed().await),
        }
    }
}

async fn call_local(calls: &mpsc::Sender<Call>, name: String, request: Value) -> Reply {
    let (reply, replied) = oneshot::channel();
    let call = Call {
        name,
        request,
        reply,
    };
    calls.send(call).await.ok();
    (replied.await).unwrap_or_else(|_| Err("it has stopped on this node".to_owned()))
}

async fn call_remote(
    node: &Node,
    mailbox: &str,
    job: &LeaseKey,
    name: String,
    request: Value,
) -> Reply {
    let (number, (sender, reply)) = (fastrand::u64(..), oneshot::channel());
    {
        let mut pending = lock(&node.pending_calls);
        pending.retain(|_, caller| !caller.is_closed());
        pending.insert(number, sender);
    }
    let call = NodeMessage::Call {
        number,
        reply_to: node.mailbox.clone(),
        job: (job.source.0, job.name.clone()),
        name,
        request,
    };
    let sent = send(node, mailbox, &call).await;
    sent.map_err(|error| error.to_string())?;
    reply.await.map_err(|error| error.to_string())?
}

async fn send(node: &Node, mailbox: &str, message: &NodeMessage) -> Result<()> {
    node.store.post(mailbox, &json!(message).to_string()).await
}

/// Receives the other nodes' calls and replies, until the future is dropped.
pub(super) async fn listen(node: &Node) {
    // A listening connection never writes, and so would never notice that it has died.
    let pinging = async {
        loop {
            sleep(node.lease.duration() / 4).await;
            send(node, &node.mailbox, &NodeMessage::Ping).await.ok();
        }
    };
    let receiving = async {
        loop {
            if let Err(error) = receive(node).await {
                tracing::error!(%error, "this node can't hear the others");
            }
            sleep(node.renewal_interval().duration()).await;
        }
    };
    tokio::join!(pinging, receiving);
}

/// Returns when the connection has failed, or has been silent for a whole lease.
async fn receive(node: &Node) -> Result<()> {
    let mailbox = node.store.open_mailbox(&node.mailbox).await?;
    let texts = futures_util::stream::unfold(mailbox, |mut mailbox| async {
        let received = timeout(node.lease.duration(), mailbox.receive());
        Some((received.await.ok()?.ok()?, mailbox))
    });
    texts
        .for_each_concurrent(None, |text| handle(node, text))
        .await;
    Ok(())
}

async fn handle(node: &Node, text: String) {
    match serde_json::from_str(&text) {
        Ok(NodeMessage::Reply(number, reply)) => {
            if let Some(caller) = lock(&node.pending_calls).remove(&number) {
                caller.send(reply).ok();
            }
        }
        Ok(NodeMessage::Call {
            number,
            reply_to,
            job,
            name,
            request,
        }) => {
            let calls = node.calls_for(&LeaseKey {
                source: Id(job.0),
                name: job.1,
            });
            let answering = async {
                let reply = match calls {
                    Some(calls) => call_local(&calls, name, request).await,
                    None => Err("it is moving to another node".to_owned()),
                };
                send(node, &reply_to, &NodeMessage::Reply(number, reply)).await
            };
            timeout(REPLY_TIMEOUT, answering).await.ok();
        }
        // A message is unreadable if the connection broke between two of its parts.
        Ok(NodeMessage::Ping) | Err(_) => {}
    }
}

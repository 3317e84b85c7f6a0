//! What the controller measures with, and its way there from the other nodes.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::Quality;
use super::questions::Question;
use crate::cluster::SingletonJob;
use crate::model::{Id, Span, Time, lock};
use crate::qoi::{Things, View};
use crate::runtime::writer::Writer;
use crate::sources::Pulse;

/// Counting each key as one. Past this they are dropped, which makes the measurements only worse.
const MAX_UNSENT: usize = 200_000;
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
pub(crate) enum Observation {
    View {
        source: String,
        things: Counted,
        newest: Option<Time>,
        took: Span,
    },
    FailedPoll {
        source: String,
        took: Span,
    },
    Health {
        source: String,
        is_ok: bool,
    },
    NoticeSent {
        subscription: i64,
        latency: Span,
    },
    /// The federation's figures for a type.
    GlobalState {
        event_type: String,
        figures: [Option<f64>; 3],
    },
}

/// The things of a view: how many, or where it may be partial, the hashes of their keys.
#[derive(Serialize, Deserialize)]
pub(crate) enum Counted {
    Count(usize),
    Keys(Vec<u64>),
}

#[derive(Default)]
pub(super) struct Unsent {
    /// With their size.
    waiting: Mutex<(Vec<Observation>, usize)>,
    added: Notify,
}

impl Writer {
    pub fn observe(&self, observation: Observation) {
        if self.cluster.does(SingletonJob::Expectations) {
            return self.quality.take(observation, self.now());
        }
        let unsent = &self.quality.unsent;
        let (waiting, size) = &mut *lock(&unsent.waiting);
        if self.store.is_shared() && *size < MAX_UNSENT {
            *size += match &observation {
                Observation::View {
                    things: Counted::Keys(keys),
                    ..
                } => 1 + keys.len(),
                _ => 1,
            };
            waiting.push(observation);
            unsent.added.notify_one();
        }
    }
}

/// Sends this node's observations to the controller's, until the future is dropped. Those that don't
/// arrive are not sent again: late, they would pass for a burst.
pub(in crate::runtime) async fn pass_on(writer: Arc<Writer>) {
    let unsent = &writer.quality.unsent;
    loop {
        unsent.added.notified().await;
        let (observations, _) = std::mem::take(&mut *lock(&unsent.waiting));
        if !observations.is_empty() {
            writer.ask::<()>(Question::Observe(observations)).await.ok();
        }
        tokio::time::sleep(PAUSE).await;
    }
}

impl Quality {
    pub(super) fn take(&self, observation: Observation, now: Time) {
        self.feed(now, |controller| match observation {
            Observation::View {
                source,
                things,
                newest,
                took,
            } => {
                let (things, count) = match &things {
                    Counted::Count(count) => (Things::Count(*count), *count),
                    Counted::Keys(keys) => (Things::Keys(keys), keys.len()),
                };
                controller.handle_view(
                    &source,
                    View {
                        things,
                        newest,
                        took,
                    },
                    now,
                );
                self.pulses.send_modify(|pulses| {
                    let pulse = pulses.entry(source).or_default();
                    *pulse = Pulse {
                        views: pulse.views + 1,
                        things: count,
                        newest,
                    };
                });
            }
            Observation::FailedPoll { source, took } => {
                controller.handle_failed_poll(&source, took, now)
            }
            Observation::Health { source, is_ok } => controller.handle_health(&source, is_ok, now),
            Observation::NoticeSent {
                subscription,
                latency,
            } => controller.handle_notice_sent(Id(subscription), latency, now),
            Observation::GlobalState {
                event_type,
                figures,
            } => controller.handle_global_state(&event_type, figures, now),
        })
    }
}

//! From waiting notices to delivered reports: the outbox, and the channels that it sends on.

pub(crate) mod channel;
mod compose;
mod letters;
mod links;
mod metrics;
mod outbox;
mod queue;
mod retry;

pub(crate) use compose::telling_values;
pub(crate) use letters::queue_letter;
pub(crate) use links::{Action, Links};
pub(crate) use outbox::Outbox;

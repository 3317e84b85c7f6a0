//! From waiting notices to delivered reports: the outbox, and the channels that it sends on.

pub(crate) mod channel;
mod compose;
mod letters;
mod link;
mod links;
mod metrics;
mod outbox;
mod queue;
mod retry;
mod values;

pub(crate) use letters::queue_letter;
pub(crate) use links::{Action, Links};
pub(crate) use outbox::Outbox;
pub(crate) use values::{notice_values, telling_values};

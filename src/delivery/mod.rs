//! The outbox, and the channels that it sends on.

pub(crate) mod channel;

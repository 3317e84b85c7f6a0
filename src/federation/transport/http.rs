//! The path and the limits, which client and server share.

use std::time::Duration;

pub(super) const PATH: &str = "/federation/dias";
/// In bytes. Several times the largest message that a node can be configured to send.
pub(super) const MAX_MESSAGE_SIZE: usize = 1 << 20;
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

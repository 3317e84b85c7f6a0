//! Personal data beyond accounts: the counters that limit attempts such as sign-ins, the forms that
//! were sent, and the erasure of all that a deleted user leaves.

mod erasure;
pub(in crate::store) mod managed;
mod rate_counters;
pub(in crate::store) mod sent_forms;

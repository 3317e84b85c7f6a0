//! Personal data beyond accounts: the counters that limit attempts such as sign-ins, and the erasure of
//! all that a deleted user leaves.

mod erasure;
pub(in crate::store) mod managed;
mod rate_counters;

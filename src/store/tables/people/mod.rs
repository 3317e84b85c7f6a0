//! Personal data beyond accounts: the counters that limit attempts such as sign-ins, and the erasure of
//! all that a deleted user leaves.

mod erasure;
mod rate_counters;

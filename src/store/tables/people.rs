//! What is kept about people beyond their accounts, and how it goes again.

mod erasure;
mod rate_counters;

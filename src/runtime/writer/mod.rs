//! The writer: every change of things and incidents goes through [`apply`].
//!
//! ```text
//!  match_ahead ──► lock ──► load ──► engine::decide ──► commit
//!                   ▲                      │ needs more expressions evaluated
//!                   └── evaluate ◄── unlock┘
//! ```
//!
//! No user's expression runs between the lock and the commit. Most batches need one round; one with
//! a `watch`, a `restore_when` or a mute needs two.

mod batches;
mod handle;
mod match_ahead;
mod pause;

pub(super) use batches::{apply, apply_matched};
pub(super) use handle::{Transaction, Writer};
pub(super) use match_ahead::{MatchedAhead, UPDATES_PER_BATCH, match_ahead};

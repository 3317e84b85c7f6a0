//! The writer: every update of a thing goes through [`apply`] or [`apply_matched`].
//!
//! ```text
//!  match_ahead ──► lock ──► load ──► engine::decide ──► commit
//!                   ▲                      │ needs more expressions evaluated
//!                   └── evaluate ◄── unlock┘
//! ```
//!
//! No user's expression runs between the lock and the commit. Most batches need one round. One with
//! a `watch`, a `restore_when`, a mute, or a recovery that changes more than numbers needs two.

mod batches;
mod handle;
mod match_ahead;
mod past_ahead;
mod pause;

pub(super) use batches::{apply, apply_matched};
pub(super) use handle::{Transaction, Writer};
pub(super) use match_ahead::{MatchedAhead, UPDATES_PER_BATCH, match_ahead};

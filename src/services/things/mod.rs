//! Browsing the stored things: their types and fields, searches, and previews of an expression.
//!
//! An [`Explorer`] holds the types that one user may see, and the other functions read only those.
//! There may be millions of things, so no request reads them all. A scan stops after
//! [`TIME_BUDGET`], and returns a continuation token that the client sends with its next request.

mod explorer;
mod history;
mod latest;
mod message;
mod preview;
mod scan;
mod search;

pub(crate) use explorer::{EventType, Explorer};
pub(crate) use history::history;
pub(crate) use latest::{details, latest_event};
pub(crate) use message::{MessagePreview, message_preview};
pub(crate) use preview::{MatchPreview, preview};
pub(crate) use scan::TIME_BUDGET;
pub(crate) use search::{FoundThings, search};

pub(crate) use crate::store::browse::ReplicaSummary;

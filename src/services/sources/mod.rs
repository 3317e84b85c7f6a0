//! Sources, as admins and publishers use them.
//!
//! A *configured* source comes from the configuration file, and is read-only here. A *saved* source
//! was added by an admin at run time. It is stored in the database, runs in a sandbox, and is picked
//! up by the other nodes of a cluster through [`follow_saved`].

mod build;
mod configured;
mod dependents;
mod overview;
mod poll;
mod preview;
mod push;
mod saved;

pub(crate) use build::saved_kind;
pub(crate) use configured::reconfigure;
pub(crate) use dependents::edit_warning;
pub(crate) use overview::{
    FilterStats, SourceOverview, SourceStatus, filter_stats, overview, overviews,
};
pub(crate) use poll::poll;
pub(crate) use preview::{preview, tables};
pub(crate) use push::{Publisher, PushTicket, SignedPush};
pub(crate) use saved::{delete, editable, follow_saved, is_running_saved, load_saved, save};

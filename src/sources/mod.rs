//! Sources to views, views to events.
//!
//! A [`Source`] is a checked `[[source]]` table. Polled or pushed to, it yields XML documents, which
//! its [`Cutter`] turns into a [`View`]: one event for each thing. Nothing here remembers anything.
//! What one poll must tell the next travels in a [`Bookmark`], which the caller stores with the view.

mod certificates;
mod config;
mod confinement;
mod cut;
mod error;
mod file;
mod http;
mod link;
pub(crate) mod nats;
mod poll;
mod preset;
mod preview;
mod secrets;
mod source;
mod sql;
mod tcp;
#[cfg(test)]
mod testing;
mod time_format;

pub(crate) use config::{Kind, SourceConfig};
pub(crate) use confinement::Confinement;
pub(crate) use cut::{CutRules, Cutter, Published, View};
pub(crate) use error::Error;
pub(crate) use link::{Haul, Passed, Progress, Pull, Pulse};
pub(crate) use poll::{Bookmark, Poll};
pub(crate) use preset::preset_prefixes;
pub(crate) use preview::Preview;
pub(crate) use source::{Setting, Source};
pub(crate) use sql::Table;

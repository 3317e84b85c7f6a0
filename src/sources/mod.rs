//! The first stage of the pipeline: reading data from outside, and splitting it into events.
//!
//! A `[[source]]` table is parsed into a [`SourceConfig`], and validated into a [`Source`]. A
//! source yields XML documents, or JSON or CSV that `format` turns into them. Its [`Splitter`] turns them into
//! a [`View`], with one event for each thing:
//!
//! ```text
//! type = "Host"           <hosts>                 <Event Type="Host" Key="a"><h name="a"/></Event>
//! split = "/hosts/h"        <h name="a"/>    ->   <Event Type="Host" Key="b"><h name="b"/></Event>
//! key = "@name"             <h name="b"/>
//!                         </hosts>
//! ```
//!
//! Nothing here keeps state. What the next poll must know is in a [`Checkpoint`], which the caller
//! stores together with the view.
//!
//! Each kind has a file or folder: `sql`, `http`, `tcp`, `file`, `push`, `broker` and `nats`. To
//! add a kind, implement `kind::KindConfig` for its keys, declare its module here, and list it in
//! `registry`. Its reader implements `poll::Poller` if it reads on a schedule, as `tcp` does, or
//! `checkpointed::Checkpointed` if it reads continuously, as `broker` does.

mod broker;
mod certificates;
mod checkpoint;
mod checkpointed;
mod config;
mod error;
pub(crate) mod feed;
mod file;
mod fingerprint;
mod format;
mod http;
mod keys;
mod kind;
mod nats;
mod poll;
mod preset;
mod preview;
mod push;
mod registry;
mod sandbox;
mod secrets;
mod signature;
mod source;
mod split;
mod sql;
mod tcp;
#[cfg(test)]
mod testing;
mod view;

pub(crate) use broker::{PullRequest, PullResponse, PulledChange, SourceStats};
pub(crate) use checkpoint::Checkpoint;
pub(crate) use checkpointed::{Activity, OnCommit, Sink, Submission};
pub(crate) use config::SourceConfig;
pub(crate) use error::Error;
pub(crate) use format::{Decoder, Findings, Format, FormatKeys, Input};
pub(crate) use poll::Poll;
pub(crate) use preset::preset_prefixes;
pub(crate) use preview::{SourcePreview, list_tables};
pub(crate) use registry::SourceKind;
pub(crate) use sandbox::Sandbox;
pub(crate) use signature::Signature;
pub(crate) use source::{GlobalSettings, Source};
pub(crate) use split::{SplitRules, Splitter};
pub(crate) use sql::{
    Finding, FollowConfig, FollowState, FollowStatus, Follower, Impact, PollCause, PollProgress,
    Scan, SharedProgress, Table, TableReader,
};
pub(crate) use view::{View, ViewEvent};

//! Rendering a report for a channel, and making one attempt to send it.
//!
//! ```text
//! Report ──► Sender ──► the kind's Integration ──► HTTP or mail ──► SendOutcome
//! ```
//!
//! Each kind of channel is one file in `kinds`, which implements `Integration`. The files here are
//! what the kinds share: `message` puts a report into words for people, `chat` writes those words
//! as Markdown, and `http` and `mail` are the transports. This module never reads the database or
//! retries; the outbox does both.

mod chat;
mod config;
mod http;
mod http_forms;
mod integration;
mod item;
mod kinds;
mod mail;
mod message;
mod network;
mod options;
mod outages;
mod outcome;
mod plain;
mod priority;
mod report;
mod sender;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use config::{DeliveryConfig, MailConfig, read_networks};
pub(crate) use http_forms::{HTTP_FORMS, HttpForm};
pub(crate) use integration::{Batching, Secret, Transport};
pub(super) use item::MAX_VALUES;
pub(crate) use kinds::{
    ChannelKindExt, batching, creatable_kinds, display_address, preview_mail, render_request,
};
pub(crate) use mail::{SavedMail, SystemMail, parse_address, read_inbox};
pub(crate) use options::{ChannelConfig, ChannelOptions, HttpSettings, Per};
pub(crate) use outages::is_outage;
pub(crate) use outcome::SendOutcome;
pub(crate) use priority::priority;
pub(crate) use report::RenderedTemplates;
pub(super) use report::{
    Description, FollowUp, MAX_COMPLETE_NOTICES, MAX_SHOWN_NOTICES, Notice, Recipient, Report,
    Values,
};
pub(crate) use sender::Sender;
pub(super) use text::{list, local_time};

//! The last stage of the pipeline: from stored notices to delivered reports.
//!
//! Delivery follows the transactional outbox pattern. Whatever must be sent is first stored, in the
//! transaction that causes it, and the [`Outbox`] sends it afterwards. A crash can therefore repeat
//! a message, with the same ID, but can't lose one.
//!
//! ```text
//! notices ──► a channel's queue of reports ──► compose ──┐
//!                                                        ├──► send ──► record, and retry or finish
//! invitations, resets ──► the queue of system mail ──────┘
//! ```
//!
//! Each queue is sent in order, and each attempt is a task of its own, so a slow receiver delays only itself. For
//! example, if a webhook returns 503, its report stays at the front of that channel's queue until
//! the retry is due. Later notices wait behind it, and all other queues carry on. The report
//! stays there for as long as the channel fails or is disabled: only a refusal of it is final.
//!
//! `dispatcher` is the loop for reports. In each round the `scheduler` picks channels, owner by owner,
//! `attempts` records what was sent and `queue` claims what is next. [`channel`] renders and sends.
//! A link's reports are not sent: another Pathbell fetches them through `pull`.

mod affected;
mod attempts;
pub(crate) mod channel;
mod channel_health;
mod compose;
mod content;
mod description;
mod dispatcher;
mod due_channels;
mod episodes;
mod mail_queue;
mod metrics;
mod notice_templates;
mod notice_writer;
mod outbox;
mod preview;
mod pull;
mod queue;
mod reports;
mod retry;
mod scheduler;
mod sending;
mod system_mail;
mod template;
mod template_problems;
mod urls;
mod values;

pub(crate) use channel_health::erase_credentials;
pub(crate) use compose::channel_config;
pub(crate) use description::matched_values;
pub(crate) use notice_templates::NoticeTemplates;
pub(crate) use outbox::Outbox;
pub(crate) use preview::{MailPreview, preview};
pub(crate) use system_mail::{mail_owner, queue_system_mail};
pub(crate) use urls::{SignedAction, Urls};

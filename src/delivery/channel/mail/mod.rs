//! The mail transport, shared by the `email` channel and system mail.
//!
//! A caller renders a `MailContent`. The `Mailer` builds the MIME message from it, and sends that
//! by SMTP or, without a mail server, writes it to a folder.

mod address;
mod folder;
mod mailer;
mod mime;
mod oauth;
mod refusal;
mod sign_in;
mod smtp;
mod system;

pub(crate) use address::parse_address;
pub(crate) use folder::{SavedMail, read_inbox};
pub(super) use mailer::Mailer;
pub(super) use mime::MailContent;
pub(crate) use system::SystemMail;

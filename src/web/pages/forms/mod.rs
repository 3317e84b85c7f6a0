//! What protects every form, without any code in its template or its handler.
//!
//! [`add_stamps`] gives each `<form method="post">` two hidden inputs, and [`handle_once`] takes them
//! out of the request again:
//!
//! - `_key` is random. A form that is sent twice with the same key and values is handled once, and
//!   both requests get the same response. A handler that refuses a form must give an error status,
//!   so that the form can be tried again.
//! - `_version` is the ID of the newest audit entry when the page was made. `services::audit` refuses
//!   to change what has been changed since. That refusal, with the status 412, has the newest version,
//!   so sending its form again overwrites the other change.
//!
//! `static/drafts.js` keeps what was typed until a cookie says that its key has been accepted. A page
//! that answers a form has that form's key and its own version in `data-sent-key` and `data-version`.

mod once;
mod stamp;

pub(super) use once::{NothingSaved, handle_once};
pub(super) use stamp::{Stamp, add_stamps};

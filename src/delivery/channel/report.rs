//! The input of a channel: a report with everything needed to render it, and its recipient.

use jiff::tz::TimeZone;

use crate::engine::Detail;
use crate::model::{ChannelKind, NoticeKind, Time};
use crate::xml::Event;

/// Mail and chat show at most this many notices, and link to the rest.
pub(crate) const MAX_SHOWN_NOTICES: usize = 50;
/// A program gets every notice, in reports of at most this many.
pub(crate) const MAX_COMPLETE_NOTICES: usize = 500;

/// Where a report goes. It has no `Debug`, because the address may be a credential too.
pub(crate) struct Recipient {
    pub kind: ChannelKind,
    /// An email address or a URL.
    pub address: String,
    /// The signing keys, newest first, or the access token.
    pub secrets: Vec<String>,
    /// The settings that only its kind reads, as JSON.
    pub settings: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Report {
    /// The same at every attempt, so that receivers can drop duplicates.
    pub id: String,
    pub created: Time,
    pub notices: Vec<Notice>,
    /// How many of the report's notices are not in `notices`.
    pub omitted: usize,
    /// The number of notices of each kind, including omitted ones.
    pub counts: Vec<(NoticeKind, usize)>,
    /// The report's page.
    pub url: String,
    /// The page of the owner's subscriptions.
    pub manage_url: String,
    /// A signed URL that accepts the POST of RFC 8058. `None` for a team's shared address.
    pub unsubscribe_url: Option<String>,
    pub time_zone: TimeZone,
}

#[derive(Clone, Debug)]
pub(crate) struct Notice {
    pub id: String,
    pub kind: NoticeKind,
    pub at: Time,
    /// `None` if the notice is not about a thing. Its event then has no XML.
    pub incident: Option<String>,
    /// When the incident opened.
    pub opened: Option<Time>,
    /// The earlier report that announced the incident on this channel, which a mail replies to.
    pub opening_report: Option<String>,
    pub degraded: bool,
    pub detail: Detail,
    pub subscription_id: String,
    pub subscription_name: String,
    pub event: Event,
    /// Labels and values that made the event match; for `restored`, the present ones.
    pub values: Vec<(String, String)>,
    /// The incident's page.
    pub url: String,
    /// A signed URL, if the incident can be acknowledged.
    pub acknowledge_url: Option<String>,
}

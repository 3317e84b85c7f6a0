//! A report, with all that is needed to render it.

use jiff::tz::TimeZone;

use crate::engine::Detail;
use crate::model::{NoticeKind, Time};
use crate::xml::Event;

/// Mail and chat show at most this many notices, and link to the rest.
pub(crate) const ABRIDGED_AFTER: usize = 50;

#[derive(Clone, Debug)]
pub(crate) struct Report {
    /// The same at every attempt, so that receivers can drop a repeat.
    pub id: String,
    pub created: Time,
    pub notices: Vec<Notice>,
    /// How many further notices the report has that were not loaded.
    pub omitted: usize,
    /// Of the whole report, omitted notices too.
    pub counts: Vec<(NoticeKind, usize)>,
    /// The report's page.
    pub url: String,
    /// The page of the owner's subscriptions.
    pub manage_url: String,
    /// Signed, and takes the POST of RFC 8058. An address that a team shares has none.
    pub unsubscribe_url: Option<String>,
    pub time_zone: TimeZone,
}

#[derive(Clone, Debug)]
pub(crate) struct Notice {
    pub id: String,
    pub kind: NoticeKind,
    pub at: Time,
    /// `None` for a notice that is about no thing. Its event then has no XML.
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
    /// Signed.
    pub acknowledge_url: Option<String>,
}

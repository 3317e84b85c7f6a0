//! The input of a channel: a report with everything needed to render it, and its recipient.

use jiff::tz::TimeZone;

use crate::delivery::template::NOTICE_VARIABLES;
use crate::engine::{Detail, Ending, digest};
use crate::model::{ChannelKind, NoticeKind, Time};
use crate::xml::Event;
use crate::xpath::Moment;

/// Mail and chat show at most this many notices, and link to the rest.
pub(crate) const MAX_SHOWN_NOTICES: usize = 50;
/// A program gets every notice, in reports of at most this many.
pub(crate) const MAX_COMPLETE_NOTICES: usize = 500;

/// Labels and values.
pub(crate) type Values = Vec<(String, String)>;

/// Where a report goes. It has no `Debug`, because the address may be a credential too.
pub(crate) struct Recipient {
    pub kind: ChannelKind,
    /// An email address or a URL.
    pub address: String,
    /// The signing keys, newest first, or the secret that the user gave.
    pub secrets: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Report {
    /// The same at every attempt, so that receivers can drop duplicates.
    pub id: String,
    pub created: Time,
    pub notices: Vec<Notice>,
    /// How many of the report's notices are not in `notices`.
    pub omitted: usize,
    /// The number of notices of each kind, including omitted ones.
    pub counts: Vec<(NoticeKind, usize)>,
    /// How many finished episodes it has. Their notices are not in `counts`.
    pub episodes: usize,
    /// The report's page.
    pub url: String,
    /// The page of the owner's subscriptions.
    pub manage_url: String,
    /// A signed URL that accepts the POST of RFC 8058. `None` for a team's shared address.
    pub unsubscribe_url: Option<String>,
    pub time_zone: TimeZone,
    /// The ID of the channel's owner.
    pub owner: String,
    /// For mail: the name of the team that owns the channel, if one does.
    pub team: Option<String>,
    /// What the channel's own templates make of the report, if it has any.
    pub request: Option<RenderedRequest>,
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
    /// The events that its subscription compared that one with.
    pub earlier: Vec<(Moment, String)>,
    /// How many open incidents its incident holds back.
    pub inhibits: i64,
    /// How and when the incident ended, if that was before the report was made.
    pub ended: Option<(Ending, Time)>,
    /// Whether its subscription has hours of delivery.
    pub has_hours: bool,
    pub description: Description,
    pub rendered: RenderedTemplates,
    /// The incident's page.
    pub url: String,
    /// A signed URL, if the incident can be acknowledged.
    pub acknowledge_url: Option<String>,
}

/// The standard message about an event.
#[derive(Clone, Debug, Default)]
pub(crate) struct Description {
    /// Names the thing, in place of its key.
    pub title: Option<String>,
    /// Plain text, which may have several lines.
    pub text: Option<String>,
    /// The thing's own page. It must have passed `template::web_url`.
    pub link: Option<String>,
    /// What made the event match; for `restored`, the present values.
    pub values: Values,
    /// Further values, which a message leaves out first if it lacks room.
    pub fields: Values,
    /// What the event does to an earlier one. A notice of the kind `changed` says this instead.
    pub follow_up: Option<FollowUp>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FollowUp {
    Updated,
    Cancelled,
}

/// What a subscription's templates give for one notice. The standard message stands in for each `None`.
#[derive(Clone, Debug, Default)]
pub(crate) struct RenderedTemplates {
    pub subject: Option<String>,
    /// Whether the subject uses `$kind`, and so needs no "[Restored]" before it.
    pub subject_names_kind: bool,
    pub text: Option<String>,
    pub link: Option<String>,
    /// The first failure. It completes the sentence "The template …".
    pub problem: Option<String>,
}

/// The request of an `http` channel. It has no `Debug`, because its URL and headers are credentials.
#[derive(Clone, Default)]
pub(crate) struct RenderedRequest {
    pub method: reqwest::Method,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub content_type: &'static str,
    pub body: String,
    /// As in [`RenderedTemplates`].
    pub problem: Option<String>,
}

impl Notice {
    /// A new `matched` notice that is not stored, for a test or a preview.
    pub fn sample(id: &str, subscription: &str, event: Event, url: String, now: Time) -> Self {
        Self {
            id: id.to_owned(),
            kind: NoticeKind::Matched,
            at: now,
            incident: Some(id.to_owned()),
            opened: Some(now),
            opening_report: None,
            degraded: false,
            detail: Detail::default(),
            subscription_id: id.to_owned(),
            subscription_name: subscription.to_owned(),
            event,
            earlier: Vec::new(),
            inhibits: 0,
            ended: None,
            has_hours: false,
            description: Description::default(),
            rendered: RenderedTemplates::default(),
            url,
            acknowledge_url: None,
        }
    }

    /// Whether it opens an episode that was over before the hours of delivery let it out.
    pub fn is_over(&self) -> bool {
        self.has_hours && self.kind.is_opening() && self.has_ended()
    }

    /// Whether its incident was about a state, and has ended.
    pub fn has_ended(&self) -> bool {
        self.ended.is_some_and(|(ending, _)| ending != Ending::News)
    }

    pub fn severity(&self) -> &'static str {
        self.detail.severity.into_str()
    }

    /// The incident's ID, or one that an outage's `blind` and `resumed` share.
    pub fn alert_id(&self) -> String {
        self.incident.clone().unwrap_or_else(|| {
            let Event {
                event_type, key, ..
            } = &self.event;
            let column = self.detail.field.as_deref().unwrap_or("");
            format!(
                "outage-{:x}",
                digest(&format!("{event_type}\0{key}\0{column}"))
            )
        })
    }

    /// The values of a template's variables.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let values = [
            self.kind.into_str(),
            &self.event.key,
            &self.event.event_type,
            self.severity(),
            &self.subscription_name,
            &self.alert_id(),
            &self.url,
        ];
        NOTICE_VARIABLES
            .into_iter()
            .zip(values.map(str::to_owned))
            .collect()
    }
}

impl Report {
    /// A report without notices, whose page is `url`.
    pub fn new(
        id: String,
        created: Time,
        url: String,
        manage_url: String,
        time_zone: TimeZone,
    ) -> Self {
        Self {
            id,
            created,
            notices: Vec::new(),
            omitted: 0,
            counts: Vec::new(),
            episodes: 0,
            url,
            manage_url,
            unsubscribe_url: None,
            time_zone,
            owner: String::new(),
            team: None,
            request: None,
        }
    }
}

//! One notice as text for people. Every text is one line of bounded length, and not yet escaped.

use jiff::tz::TimeZone;

use super::outages;
use super::report::{FollowUp, Notice, Values};
use super::text::{line, lines, list, local_time};
use crate::engine::{Ending, GONE_TYPE, health};
use crate::model::wording::duration;
use crate::model::{NoticeKind, Severity};
use crate::qoi::Satisfaction;
use crate::xpath::Moment;

// These limits keep one notice from filling a whole chat message.
pub(super) const MAX_HEADLINE_LENGTH: usize = 200;
const MAX_TEXT_LENGTH: usize = 4000;
const MAX_LABEL_LENGTH: usize = 60;
const MAX_VALUE_LENGTH: usize = 240;
/// For all labels and values of a notice together.
const MAX_VALUES_BYTES: usize = 1500;
pub(crate) const MAX_VALUES: usize = 12;

pub(super) struct NoticeItem<'a> {
    pub notice: &'a Notice,
    /// Such as "New", "Still open" or "Restored".
    pub status: &'static str,
    pub urgency: Urgency,
    /// The headline: the subscription's `subject`, or else the thing's title or key.
    pub thing: String,
    pub event_type: String,
    /// The time, the duration and any caveats. It contains no untrusted text, so it needs no
    /// escaping.
    pub when: String,
    /// It stands for a whole episode, and has only its headline and `when`.
    pub is_over: bool,
    /// By line.
    pub text: Vec<String>,
    pub values: Values,
    pub more_values: usize,
    /// How many of the values explain the notice. The others complete its record.
    pub essential_values: usize,
    /// The subscription's `link`, or the thing's own page. It is safe in any markup.
    pub link: Option<&'a str>,
    pub url: &'a str,
    pub acknowledge_url: Option<&'a str>,
    /// More than one for merged outages.
    pub notices: usize,
    /// Its place among the items of all groups. The highest is dropped first.
    pub rank: usize,
}

/// Ordered from the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    Problem,
    Neutral,
    Recovery,
}

impl Urgency {
    pub fn rgb(self) -> u32 {
        match self {
            Self::Problem => 0xb45309,
            Self::Neutral => 0x52525b,
            Self::Recovery => 0x15803d,
        }
    }

    pub fn color(self) -> String {
        format!("#{:06x}", self.rgb())
    }
}

pub(super) fn status(kind: NoticeKind) -> (&'static str, Urgency) {
    use NoticeKind::*;
    let urgency = match kind {
        Matched | Reminder | Changed | Flapping | Blind => Urgency::Problem,
        Acknowledged | Expectation | Gone | Withdrawn => Urgency::Neutral,
        Resumed | Restored => Urgency::Recovery,
    };
    (kind.title(), urgency)
}

/// A more exact status than the title of the notice's kind, if there is one.
pub(super) fn own_status(notice: &Notice) -> Option<(&'static str, Urgency)> {
    use NoticeKind::{Changed, Gone, Matched};
    let is_change = (notice.earlier.iter()).any(|(moment, _)| *moment == Moment::Previous);
    match (notice.kind, notice.description.follow_up) {
        (Changed, Some(FollowUp::Updated)) => Some(("Updated", Urgency::Problem)),
        (Changed, Some(FollowUp::Cancelled)) => Some(("Cancelled", Urgency::Recovery)),
        (Matched, _) if notice.detail.escalated => Some(("Escalated", Urgency::Problem)),
        (Matched, _) if is_change => Some(status(Changed)),
        (Matched, _) if notice.event.event_type == GONE_TYPE => {
            Some((Gone.title(), Urgency::Problem))
        }
        _ => None,
    }
}

impl<'a> NoticeItem<'a> {
    /// `merged` is one notice, or several outages.
    pub fn new(merged: &[&'a Notice], rank: usize, is_closed: bool, zone: &TimeZone) -> Self {
        let notice = merged[0];
        let (own, standard) = (&notice.rendered, &notice.description);
        let is_plural = (merged.iter()).any(|other| other.event.key != notice.event.key);
        let (status, urgency) = own_status(notice).unwrap_or(status(notice.kind));
        let mut item = Self {
            notice,
            status,
            urgency,
            thing: thing(merged, is_plural),
            event_type: line(&notice.event.event_type, MAX_LABEL_LENGTH),
            when: when(merged, is_plural, zone),
            is_over: notice.is_over(),
            text: Vec::new(),
            values: Values::new(),
            more_values: 0,
            essential_values: 0,
            link: None,
            url: &notice.url,
            acknowledge_url: notice.acknowledge_url.as_deref().filter(|_| !is_closed),
            notices: merged.len(),
            rank,
        };
        if item.is_over {
            (item.status, item.urgency) = ("Over", Urgency::Neutral);
            return item;
        }
        let text = own.text.as_ref().or(standard.text.as_ref());
        item.text = text.map_or(Vec::new(), |text| lines(text, MAX_TEXT_LENGTH));
        item.link = own.link.as_deref().or(standard.link.as_deref());
        item.add_values();
        item
    }

    /// A subscription's `text` takes the place of the event's values.
    fn add_values(&mut self) {
        let Notice {
            kind,
            detail,
            description,
            ..
        } = self.notice;
        let field = detail.field.clone().map(|field| match kind {
            NoticeKind::Gone => ("Missing".to_owned(), field),
            _ => ("Column".to_owned(), field),
        });
        let has_values = self.notice.rendered.text.is_none() || *kind == NoticeKind::Acknowledged;
        let essential = (field.iter()).chain(description.values.iter().filter(|_| has_values));
        let all = (essential.clone()).chain(description.fields.iter().filter(|_| has_values));
        let mut bytes = 0;
        self.values = (all.clone().take(MAX_VALUES))
            .map(|(label, value)| {
                (
                    line(label, MAX_LABEL_LENGTH),
                    line_or_placeholder(value, MAX_VALUE_LENGTH),
                )
            })
            .take_while(|(label, value)| {
                bytes += label.len() + value.len();
                bytes <= MAX_VALUES_BYTES
            })
            .collect();
        self.more_values = all.count() - self.values.len();
        self.essential_values = essential.count();
    }

    /// Drops the values that only complete the record, or else halves a text of over `min_text`
    /// characters. Returns whether the item is shorter now.
    pub fn shorten(&mut self, min_text: usize) -> bool {
        if self.values.len() > self.essential_values {
            self.values.truncate(self.essential_values);
            self.more_values = 0;
            return true;
        }
        let text = self.text.join("\n");
        let length = text.chars().count();
        if length > min_text {
            self.text = lines(&text, (length / 2).max(min_text));
        }
        length > min_text
    }

    /// The labels and URLs of its links.
    pub fn links(&self) -> impl Iterator<Item = (&'static str, &'a str)> {
        let links = [
            ("Link", self.link),
            ("Details", Some(self.url)),
            ("Acknowledge", self.acknowledge_url),
        ];
        links
            .into_iter()
            .filter_map(|(label, url)| Some((label, url?)))
    }
}

fn line_or_placeholder(text: &str, max: usize) -> String {
    let line = line(text, max);
    if line.is_empty() {
        "(empty)".to_owned()
    } else {
        line
    }
}

fn thing(merged: &[&Notice], is_plural: bool) -> String {
    let notice = merged[0];
    if let Some(subject) = &notice.rendered.subject {
        return line_or_placeholder(subject, MAX_HEADLINE_LENGTH);
    }
    let name = notice
        .description
        .title
        .as_ref()
        .unwrap_or(&notice.event.key);
    let key = line_or_placeholder(name, MAX_HEADLINE_LENGTH);
    match notice.kind {
        NoticeKind::Blind | NoticeKind::Resumed => {
            let names = merged.iter().map(|notice| &notice.event.key);
            let names = list(names, MAX_HEADLINE_LENGTH, false);
            return format!("{} {names}", outages::noun(notice, is_plural));
        }
        NoticeKind::Expectation => {
            let state = key.parse().map_or("changed", Satisfaction::title);
            return format!("what you expect is {}", state.to_lowercase());
        }
        _ => {}
    }
    let health = notice.description.values.iter().find(|(label, _)| {
        notice.event.event_type == health::EVENT_TYPE
            && notice.kind != NoticeKind::Gone
            && label.ends_with("Status")
    });
    match health {
        Some((_, health)) => line(&format!("{key} is {health}"), MAX_HEADLINE_LENGTH),
        None => key,
    }
}

fn when(merged: &[&Notice], is_plural: bool, zone: &TimeZone) -> String {
    let notice = merged[0];
    if let Some((ending, at)) = notice.ended.filter(|_| notice.is_over()) {
        let end = match ending {
            Ending::Restored => "restored",
            Ending::Gone => "gone, which is no recovery,",
            Ending::Withdrawn | Ending::News => "withdrawn, which is no recovery,",
        };
        let began = notice.opened.unwrap_or(notice.at);
        return format!(
            "began {}, {end} after {}",
            local_time(began, zone),
            duration(at - began)
        );
    }
    let mut parts = vec![local_time(notice.at, zone)];
    let lasted = notice.opened.map(|opened| duration(notice.at - opened));
    match (notice.kind, lasted) {
        (NoticeKind::Reminder, Some(lasted)) => parts.push(format!("open for {lasted}")),
        (NoticeKind::Restored, Some(lasted)) => parts.push(format!("lasted {lasted}")),
        (NoticeKind::Gone, _) if notice.detail.field.is_some() => parts.push(
            "the value that matched is missing or no longer a number; this is no recovery"
                .to_owned(),
        ),
        (NoticeKind::Withdrawn, _) => {
            parts.push("this is no recovery".to_owned());
            parts.extend(
                notice
                    .detail
                    .reason
                    .map(|reason| reason.explain().to_owned()),
            );
        }
        (NoticeKind::Gone, _) => parts.push("no longer reported".to_owned()),
        (NoticeKind::Flapping, _) => {
            parts.push("it keeps coming and going; you will hear when it settles".to_owned())
        }
        (NoticeKind::Blind | NoticeKind::Resumed, _) => {
            if let Some(since) = merged.iter().filter_map(|one| one.detail.since).min() {
                let first = if is_plural { "the first " } else { "" };
                parts = vec![format!("{first}since {}", local_time(since, zone))];
            }
            parts.push(outages::explanation(notice, is_plural))
        }
        _ => {}
    }
    if let Some(opened) = notice.opened.filter(|_| notice.detail.escalated) {
        let lasted = duration(notice.at - opened);
        parts.push(format!(
            "open for {lasted}, and escalated as unacknowledged"
        ));
    }
    let is_active = status(notice.kind).1 == Urgency::Problem && notice.incident.is_some();
    match (notice.detail.previous_severity, notice.detail.severity) {
        (Some(before), now) => parts.push(format!("now {now}, was {before}")),
        (None, severity) if is_active && severity != Severity::Warning => {
            parts.push(severity.to_string())
        }
        _ => {}
    }
    if let Some(count @ 2..) = notice.detail.count {
        parts.push(format!("the last of {count} changes"));
    }
    if notice.degraded && notice.kind != NoticeKind::Expectation {
        parts.push("the data falls short of your expectations".to_owned());
    }
    if notice.rendered.problem.is_some() {
        parts.push("a template failed, so the standard message stands in for it".to_owned());
    }
    parts.join(" · ")
}

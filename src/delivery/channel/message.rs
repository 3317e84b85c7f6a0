//! A report as text for people, shared by mail and chat.
//!
//! Every text here is one line of bounded length. Each channel does its own escaping.

use std::collections::HashSet;

use jiff::tz::TimeZone;

use super::outages;
use super::priority::prioritize;
use super::report::{MAX_SHOWN_NOTICES, Notice, Report};
use super::text::line;
use crate::engine::health;
use crate::model::wording::{counted, duration, grouped};
use crate::model::{NoticeKind, Time};

// These limits keep one notice from filling a whole chat message.
const MAX_NAME_LENGTH: usize = 100;
const MAX_KEY_LENGTH: usize = 160;
const MAX_LABEL_LENGTH: usize = 60;
const MAX_VALUE_LENGTH: usize = 240;
/// For all labels and values of a notice together.
const MAX_VALUES_BYTES: usize = 1500;
const MAX_VALUES: usize = 8;
/// For the list of names in a subject line.
const MAX_LIST_LENGTH: usize = 60;

pub(super) struct Message<'a> {
    pub report: &'a Report,
    /// "Restored", or "2 new, 1 restored".
    pub summary: String,
    /// The subscription and its things, or the subscriptions if there are several.
    pub topic: String,
    /// That of the most urgent notice in the whole report.
    pub urgency: Urgency,
    pub groups: Vec<NoticeGroup<'a>>,
    /// How many notices are not shown.
    pub omitted: usize,
}

/// The notices of one subscription.
pub(super) struct NoticeGroup<'a> {
    id: &'a str,
    pub name: String,
    pub items: Vec<NoticeItem<'a>>,
}

pub(super) struct NoticeItem<'a> {
    /// Such as "New", "Still open" or "Restored".
    pub status: &'static str,
    pub urgency: Urgency,
    pub thing: String,
    pub event_type: String,
    /// The time, the duration and any caveats. It contains no untrusted text, so it needs no
    /// escaping.
    pub when: String,
    pub values: Vec<(String, String)>,
    pub more_values: usize,
    pub url: &'a str,
    pub acknowledge_url: Option<&'a str>,
    /// More than one for merged outages.
    notices: usize,
    /// Its place among the items of all groups. The highest is dropped first.
    rank: usize,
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

fn status(kind: NoticeKind) -> (&'static str, Urgency) {
    match kind {
        NoticeKind::Matched => ("New", Urgency::Problem),
        NoticeKind::Reminder => ("Still open", Urgency::Problem),
        NoticeKind::Changed => ("Changed", Urgency::Problem),
        NoticeKind::Flapping => ("Flapping", Urgency::Problem),
        NoticeKind::Acknowledged => ("Acknowledged", Urgency::Neutral),
        NoticeKind::Blind => ("No data", Urgency::Problem),
        NoticeKind::Resumed => ("Data again", Urgency::Recovery),
        NoticeKind::Expectation => ("Data quality", Urgency::Neutral),
        NoticeKind::Restored => ("Restored", Urgency::Recovery),
        NoticeKind::Gone => ("Gone", Urgency::Neutral),
        NoticeKind::Withdrawn => ("Withdrawn", Urgency::Neutral),
    }
}

/// Renders the report, dropping its least important notices until the result `fits`.
pub(super) fn abridge<T>(
    report: &Report,
    render: impl Fn(&Message) -> T,
    fits: impl Fn(&T) -> bool,
) -> T {
    let items = outages::merge(&report.notices);
    if report.omitted == 0 && items.len() <= MAX_SHOWN_NOTICES {
        let rendered = render(&Message::new(report, &items, 0));
        if fits(&rendered) {
            return rendered;
        }
    }
    let loaded = items.iter().flatten().count();
    let mut items = prioritize(items);
    items.truncate(MAX_SHOWN_NOTICES);
    let omitted = report.omitted + loaded - items.iter().flatten().count();
    let mut message = Message::new(report, &items, omitted);
    loop {
        let rendered = render(&message);
        if fits(&rendered) || !message.drop_last() {
            return rendered;
        }
    }
}

impl<'a> Message<'a> {
    fn new(report: &'a Report, items: &[Vec<&'a Notice>], omitted: usize) -> Self {
        let closed: HashSet<&String> = report
            .notices
            .iter()
            .filter(|notice| matches!(notice.kind, NoticeKind::Restored | NoticeKind::Withdrawn))
            .filter_map(|notice| notice.incident.as_ref())
            .collect();
        let mut groups: Vec<NoticeGroup> = Vec::new();
        for (rank, merged) in items.iter().enumerate() {
            let notice = merged[0];
            let is_closed = notice
                .incident
                .as_ref()
                .is_some_and(|id| closed.contains(id));
            let item = NoticeItem::new(merged, rank, is_closed, &report.time_zone);
            match groups.iter_mut().find(|g| g.id == notice.subscription_id) {
                Some(group) => group.items.push(item),
                None => groups.push(NoticeGroup {
                    id: &notice.subscription_id,
                    name: line(&notice.subscription_name, MAX_NAME_LENGTH),
                    items: vec![item],
                }),
            }
        }
        let mut counts = report.counts.clone();
        counts.retain(|(_, count)| *count > 0);
        counts.sort();
        let urgencies = counts.iter().map(|(kind, _)| status(*kind).1);
        Self {
            report,
            summary: summary(&counts),
            topic: topic(&groups, omitted > 0),
            urgency: urgencies.min().unwrap_or(Urgency::Neutral),
            groups,
            omitted,
        }
    }

    fn drop_last(&mut self) -> bool {
        let groups = self.groups.iter_mut();
        let Some(group) = groups.max_by_key(|group| group.items.last().map(|item| item.rank))
        else {
            return false;
        };
        self.omitted += group.items.pop().map_or(0, |item| item.notices);
        self.groups.retain(|group| !group.items.is_empty());
        true
    }

    pub fn subject(&self) -> String {
        format!("[{}] {}", self.summary, self.topic)
    }

    /// "12 more notices", if the report is abridged.
    pub fn omitted_text(&self) -> Option<String> {
        (self.omitted > 0).then(|| counted(self.omitted, "more notice"))
    }

    /// Whether the whole report is one item, and that is shown.
    pub fn is_single(&self) -> bool {
        self.omitted == 0 && self.items().count() == 1
    }

    pub fn items(&self) -> impl Iterator<Item = &NoticeItem<'a>> {
        self.groups.iter().flat_map(|group| &group.items)
    }
}

impl NoticeGroup<'_> {
    pub fn urgency(&self) -> Urgency {
        let urgencies = self.items.iter().map(|item| item.urgency);
        urgencies.min().unwrap_or(Urgency::Neutral)
    }
}

impl<'a> NoticeItem<'a> {
    /// `merged` is one notice, or several outages.
    fn new(merged: &[&'a Notice], rank: usize, is_closed: bool, zone: &TimeZone) -> Self {
        let notice = merged[0];
        let is_plural = merged
            .iter()
            .any(|other| other.event.key != notice.event.key);
        let (status, urgency) = status(notice.kind);
        let mut bytes = 0;
        // Hide the empty error of a healthy source.
        let is_source = notice.event.event_type == health::EVENT_TYPE;
        let field = notice.detail.field.clone().map(|field| match notice.kind {
            NoticeKind::Gone => ("Missing".to_owned(), field),
            _ => ("Column".to_owned(), field),
        });
        let all = (field.iter().chain(&notice.values))
            .filter(|(_, value)| !(is_source && value.is_empty()));
        let values: Vec<(String, String)> = all
            .clone()
            .take(MAX_VALUES)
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
        Self {
            status,
            urgency,
            thing: thing(merged, is_plural),
            event_type: line(&notice.event.event_type, MAX_LABEL_LENGTH),
            when: when(notice, is_plural, zone),
            more_values: all.count() - values.len(),
            values,
            url: &notice.url,
            acknowledge_url: notice.acknowledge_url.as_deref().filter(|_| !is_closed),
            notices: merged.len(),
            rank,
        }
    }

    /// The thing's name in a subject line. Feed entries and CAP alerts have unreadable keys, so
    /// their title is used.
    fn caption(&self) -> &String {
        let mut values = self.values.iter();
        let title = values.find(|(label, _)| ["title", "headline"].contains(&label.as_str()));
        title.map_or(&self.thing, |(_, title)| title)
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
    let key = line_or_placeholder(&notice.event.key, MAX_KEY_LENGTH);
    match notice.kind {
        NoticeKind::Blind | NoticeKind::Resumed => {
            let names = merged.iter().map(|notice| &notice.event.key);
            let names = list(names, MAX_KEY_LENGTH, false);
            return format!("{} {names}", outages::noun(notice, is_plural));
        }
        NoticeKind::Expectation => return format!("an expectation is {key}"),
        _ => {}
    }
    let health = notice.values.iter().find(|(label, _)| {
        notice.event.event_type == health::EVENT_TYPE
            && notice.kind != NoticeKind::Gone
            && label.ends_with("Status")
    });
    match health {
        Some((_, health)) => line(&format!("{key} is {health}"), MAX_KEY_LENGTH),
        None => key,
    }
}

fn when(notice: &Notice, is_plural: bool, zone: &TimeZone) -> String {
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
            parts.push(outages::explanation(notice, is_plural))
        }
        _ => {}
    }
    if notice.detail.escalated {
        parts.push("escalated, as nobody has acknowledged it".to_owned());
    }
    if let Some(count @ 2..) = notice.detail.count {
        parts.push(format!("the last of {count} changes"));
    }
    if notice.degraded && notice.kind != NoticeKind::Expectation {
        parts.push("the data falls short of your expectations".to_owned());
    }
    parts.join(" · ")
}

pub(super) fn local_time(time: Time, zone: &TimeZone) -> String {
    let local = time.timestamp().to_zoned_datetime(zone.clone());
    local.strftime("%-d %b %H:%M %Z").to_string()
}

fn summary(counts: &[(NoticeKind, usize)]) -> String {
    if let [(kind, 1)] = counts {
        return status(*kind).0.to_owned();
    }
    let parts: Vec<String> = counts
        .iter()
        .map(|(kind, count)| format!("{} {}", grouped(*count), status(*kind).0.to_lowercase()))
        .collect();
    parts.join(", ")
}

fn topic(groups: &[NoticeGroup], is_abridged: bool) -> String {
    match groups {
        [group] => {
            let things = list(
                group.items.iter().map(NoticeItem::caption),
                MAX_LIST_LENGTH,
                is_abridged,
            );
            format!("{}: {things}", line(&group.name, MAX_LIST_LENGTH))
        }
        _ => list(
            groups.iter().map(|group| &group.name),
            MAX_LIST_LENGTH,
            is_abridged,
        ),
    }
}

/// "a, b and 3 more". An abridged report gives no number, because not all its names are loaded.
fn list<'a>(
    names: impl Iterator<Item = &'a String>,
    max_length: usize,
    is_abridged: bool,
) -> String {
    let mut seen = HashSet::new();
    let mut names = names.filter(|name| seen.insert(*name)).peekable();
    let mut list = names
        .next()
        .map_or_else(String::new, |first| line(first, max_length));
    while let Some(name) =
        names.next_if(|name| list.chars().count() + name.chars().count() < max_length)
    {
        list = format!("{list}, {}", line(name, max_length));
    }
    match names.count() {
        _ if is_abridged => format!("{list} and more"),
        0 => list,
        omitted => format!("{list} and {omitted} more"),
    }
}

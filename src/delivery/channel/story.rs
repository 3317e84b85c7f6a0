//! A report in words, the same for mail and chat.
//!
//! Every text here is one line of bounded length. Escaping it is left to each channel.

use std::collections::HashSet;

use jiff::tz::TimeZone;

use super::report::{ABRIDGED_AFTER, Notice, Report};
use super::text::line;
use crate::engine::health;
use crate::model::wording::{counted, duration, grouped};
use crate::model::{NoticeKind, Time};

// Short enough that one notice does not crowd out a whole chat message.
const NAME_LENGTH: usize = 100;
const KEY_LENGTH: usize = 160;
const LABEL_LENGTH: usize = 60;
const VALUE_LENGTH: usize = 240;
/// For all labels and values of a notice together.
const VALUES_BYTES: usize = 1500;
const MAX_VALUES: usize = 8;
/// What a list of names may take of a subject.
const LIST_LENGTH: usize = 60;

pub(super) struct Story<'a> {
    pub report: &'a Report,
    /// "Restored", or "2 new, 1 restored".
    pub tally: String,
    /// Which subscription and things, or which subscriptions.
    pub topic: String,
    /// The most urgent in the whole report.
    pub tone: Tone,
    pub groups: Vec<Group<'a>>,
    /// How many notices are not shown.
    pub more: usize,
}

/// The notices of one subscription, in their order.
pub(super) struct Group<'a> {
    id: &'a str,
    pub name: String,
    pub items: Vec<Item<'a>>,
}

pub(super) struct Item<'a> {
    /// Such as "New", "Still open" or "Restored".
    pub status: &'static str,
    pub tone: Tone,
    pub thing: String,
    pub event_type: String,
    /// When it happened, how long it lasted, and any caveat. None of it is others' text.
    pub when: String,
    pub values: Vec<(String, String)>,
    pub more_values: usize,
    pub url: &'a str,
    pub acknowledge_url: Option<&'a str>,
}

/// From the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Trouble,
    Neutral,
    Relief,
}

impl Tone {
    pub fn rgb(self) -> u32 {
        match self {
            Self::Trouble => 0xb45309,
            Self::Neutral => 0x52525b,
            Self::Relief => 0x15803d,
        }
    }

    pub fn colour(self) -> String {
        format!("#{:06x}", self.rgb())
    }
}

fn status(kind: NoticeKind) -> (&'static str, Tone) {
    match kind {
        NoticeKind::Matched => ("New", Tone::Trouble),
        NoticeKind::Reminder => ("Still open", Tone::Trouble),
        NoticeKind::Changed => ("Changed", Tone::Trouble),
        NoticeKind::Flapping => ("Flapping", Tone::Trouble),
        NoticeKind::Acknowledged => ("Acknowledged", Tone::Neutral),
        NoticeKind::Blind => ("No data", Tone::Trouble),
        NoticeKind::Resumed => ("Data again", Tone::Relief),
        NoticeKind::Expectation => ("Data quality", Tone::Neutral),
        NoticeKind::Restored => ("Restored", Tone::Relief),
        NoticeKind::Gone => ("Gone", Tone::Neutral),
    }
}

/// Renders as many of the report's notices as leave a message that `fits`.
pub(super) fn abridge<T>(
    report: &Report,
    render: impl Fn(&Story) -> T,
    fits: impl Fn(&T) -> bool,
) -> T {
    let mut story = Story::new(report);
    loop {
        let message = render(&story);
        if fits(&message) || !story.drop_last() {
            return message;
        }
    }
}

impl<'a> Story<'a> {
    fn new(report: &'a Report) -> Self {
        let closed: HashSet<&String> = report
            .notices
            .iter()
            .filter(|notice| notice.kind == NoticeKind::Restored)
            .filter_map(|notice| notice.incident.as_ref())
            .collect();
        let mut groups: Vec<Group> = Vec::new();
        for notice in report.notices.iter().take(ABRIDGED_AFTER) {
            let is_over = notice
                .incident
                .as_ref()
                .is_some_and(|id| closed.contains(id));
            let item = Item::new(notice, is_over, &report.time_zone);
            match groups.iter_mut().find(|g| g.id == notice.subscription_id) {
                Some(group) => group.items.push(item),
                None => groups.push(Group {
                    id: &notice.subscription_id,
                    name: line(&notice.subscription_name, NAME_LENGTH),
                    items: vec![item],
                }),
            }
        }
        let more = report.omitted + report.notices.len().saturating_sub(ABRIDGED_AFTER);
        let mut counts = report.counts.clone();
        counts.retain(|(_, count)| *count > 0);
        counts.sort();
        let tones = counts.iter().map(|(kind, _)| status(*kind).1);
        Self {
            report,
            tally: tally(&counts),
            topic: topic(&groups, more > 0),
            tone: tones.min().unwrap_or(Tone::Neutral),
            groups,
            more,
        }
    }

    fn drop_last(&mut self) -> bool {
        let Some(group) = self.groups.last_mut() else {
            return false;
        };
        group.items.pop();
        if group.items.is_empty() {
            self.groups.pop();
        }
        self.more += 1;
        true
    }

    pub fn subject(&self) -> String {
        format!("[{}] {}", self.tally, self.topic)
    }

    /// "12 more notices", if the report is abridged.
    pub fn rest(&self) -> Option<String> {
        (self.more > 0).then(|| counted(self.more, "more notice"))
    }

    /// Whether the whole report is one notice, and that is shown.
    pub fn is_single(&self) -> bool {
        self.more == 0 && self.items().count() == 1
    }

    pub fn items(&self) -> impl Iterator<Item = &Item<'a>> {
        self.groups.iter().flat_map(|group| &group.items)
    }
}

impl Group<'_> {
    pub fn tone(&self) -> Tone {
        let tones = self.items.iter().map(|item| item.tone);
        tones.min().unwrap_or(Tone::Neutral)
    }
}

impl<'a> Item<'a> {
    fn new(notice: &'a Notice, is_over: bool, zone: &TimeZone) -> Self {
        let (status, tone) = status(notice.kind);
        let mut bytes = 0;
        // A healthy source has an empty error, which is no news.
        let is_source = notice.event.event_type == health::EVENT_TYPE;
        let all = notice
            .values
            .iter()
            .filter(|(_, value)| !(is_source && value.is_empty()));
        let values: Vec<(String, String)> = all
            .clone()
            .take(MAX_VALUES)
            .map(|(label, value)| (line(label, LABEL_LENGTH), filled(value, VALUE_LENGTH)))
            .take_while(|(label, value)| {
                bytes += label.len() + value.len();
                bytes <= VALUES_BYTES
            })
            .collect();
        Self {
            status,
            tone,
            thing: thing(notice),
            event_type: line(&notice.event.event_type, LABEL_LENGTH),
            when: when(notice, zone),
            more_values: all.count() - values.len(),
            values,
            url: &notice.url,
            acknowledge_url: notice.acknowledge_url.as_deref().filter(|_| !is_over),
        }
    }

    /// What a subject calls it. The key of a feed's entry or of an alert tells a person nothing.
    fn caption(&self) -> &String {
        let mut values = self.values.iter();
        let title = values.find(|(label, _)| ["title", "headline"].contains(&label.as_str()));
        title.map_or(&self.thing, |(_, title)| title)
    }
}

fn filled(text: &str, most: usize) -> String {
    let line = line(text, most);
    if line.is_empty() {
        "(empty)".to_owned()
    } else {
        line
    }
}

fn thing(notice: &Notice) -> String {
    let key = filled(&notice.event.key, KEY_LENGTH);
    match notice.kind {
        NoticeKind::Blind | NoticeKind::Resumed => return format!("source {key}"),
        NoticeKind::Expectation => return format!("an expectation is {key}"),
        _ => {}
    }
    let health = notice.values.iter().find(|(label, _)| {
        notice.event.event_type == health::EVENT_TYPE
            && notice.kind != NoticeKind::Gone
            && label.ends_with("Status")
    });
    match health {
        Some((_, health)) => line(&format!("{key} is {health}"), KEY_LENGTH),
        None => key,
    }
}

fn when(notice: &Notice, zone: &TimeZone) -> String {
    let mut parts = vec![moment(notice.at, zone)];
    let lasted = notice.opened.map(|opened| duration(notice.at - opened));
    match (notice.kind, lasted) {
        (NoticeKind::Reminder, Some(lasted)) => parts.push(format!("open for {lasted}")),
        (NoticeKind::Restored, Some(lasted)) => parts.push(format!("lasted {lasted}")),
        (NoticeKind::Gone, _) => parts.push("no longer reported".to_owned()),
        (NoticeKind::Flapping, _) => {
            parts.push("it keeps coming and going; you will hear when it settles".to_owned())
        }
        (NoticeKind::Blind, _) => parts.push(
            "no source of this type works, so silence does not mean that all is well".to_owned(),
        ),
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

pub(super) fn moment(time: Time, zone: &TimeZone) -> String {
    let local = time.timestamp().to_zoned_datetime(zone.clone());
    local.strftime("%-d %b %H:%M %Z").to_string()
}

fn tally(counts: &[(NoticeKind, usize)]) -> String {
    if let [(kind, 1)] = counts {
        return status(*kind).0.to_owned();
    }
    let parts: Vec<String> = counts
        .iter()
        .map(|(kind, count)| format!("{} {}", grouped(*count), status(*kind).0.to_lowercase()))
        .collect();
    parts.join(", ")
}

fn topic(groups: &[Group], is_abridged: bool) -> String {
    match groups {
        [group] => {
            let things = list(group.items.iter().map(Item::caption), is_abridged);
            format!("{}: {things}", line(&group.name, LIST_LENGTH))
        }
        _ => list(groups.iter().map(|group| &group.name), is_abridged),
    }
}

/// "a, b and 3 more". Of an abridged report we can't know how many more.
fn list<'a>(names: impl Iterator<Item = &'a String>, is_abridged: bool) -> String {
    let mut seen = HashSet::new();
    let mut names = names.filter(|name| seen.insert(*name)).peekable();
    let mut list = names
        .next()
        .map_or_else(String::new, |first| line(first, LIST_LENGTH));
    while let Some(name) =
        names.next_if(|name| list.chars().count() + name.chars().count() < LIST_LENGTH)
    {
        list = format!("{list}, {name}");
    }
    match names.count() {
        _ if is_abridged => format!("{list} and more"),
        0 => list,
        more => format!("{list} and {more} more"),
    }
}

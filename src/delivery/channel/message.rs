//! A report as text for people, shared by mail and chat.
//!
//! Every text here is one line of bounded length. Each channel does its own escaping.

use std::collections::HashSet;

use super::item::{MAX_HEADLINE_LENGTH, NoticeItem, Urgency, own_status, status};
use super::outages;
use super::priority::prioritize;
use super::report::{MAX_SHOWN_NOTICES, Notice, Report};
use super::text::{line, list};
use crate::model::wording::{counted, grouped};
use crate::model::{NoticeKind, Severity};

const MAX_NAME_LENGTH: usize = 100;
/// For the list of names in a subject line.
const MAX_LIST_LENGTH: usize = 60;
/// Texts are shortened to this length before any notice is left out.
const MIN_TEXT_LENGTH: usize = 200;

pub(super) struct Message<'a> {
    pub report: &'a Report,
    /// "Restored", "2 new, 1 restored" or "New, critical".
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

/// Renders the report so that the result `fits`: first with shorter notices, and then without the
/// least important ones.
pub(super) fn abridge<T>(
    report: &Report,
    render: impl Fn(&Message) -> T,
    fits: impl Fn(&T) -> bool,
) -> T {
    let items = outages::merge(&report.notices);
    if report.omitted == 0 && items.len() <= MAX_SHOWN_NOTICES {
        let mut message = Message::new(report, &items, 0);
        loop {
            let rendered = render(&message);
            if fits(&rendered) {
                return rendered;
            }
            if !message.shorten() {
                break;
            }
        }
    }
    let loaded = items.iter().flatten().count();
    let mut items = prioritize(items);
    items.truncate(MAX_SHOWN_NOTICES);
    let omitted = report.omitted + loaded - items.iter().flatten().count();
    let mut message = Message::new(report, &items, omitted);
    loop {
        let rendered = render(&message);
        if fits(&rendered) || !(message.shorten() || message.drop_last()) {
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
        let statuses = statuses(&counts, &report.notices);
        let mut summary = summary(&statuses, report.episodes);
        let mut shown = groups.iter().flat_map(|group| &group.items);
        if shown.any(|item| {
            item.urgency == Urgency::Problem && item.notice.detail.severity == Severity::Critical
        }) {
            summary += ", critical";
        }
        let urgencies = statuses.iter().map(|(_, urgency, _)| *urgency);
        Self {
            report,
            summary,
            topic: topic(&groups, omitted > 0),
            urgency: urgencies.min().unwrap_or(Urgency::Neutral),
            groups,
            omitted,
        }
    }

    fn shorten(&mut self) -> bool {
        let items = self.groups.iter_mut().flat_map(|group| &mut group.items);
        items
            .map(|item| usize::from(item.shorten(MIN_TEXT_LENGTH)))
            .sum::<usize>()
            > 0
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

    /// A lone notice's own subject stands as it is if the notice is new, or if it names the kind.
    /// Otherwise the status comes first, so that "db1 is down" can't announce a recovery.
    pub fn subject(&self) -> String {
        let lone = self.items().next().filter(|_| self.is_single());
        let Some(item) = lone.filter(|item| item.notice.rendered.subject.is_some()) else {
            return format!("[{}] {}", self.summary, self.topic);
        };
        let is_clear =
            item.notice.kind == NoticeKind::Matched || item.notice.rendered.subject_names_kind;
        match is_clear && !item.is_over && !item.notice.detail.escalated {
            true => item.thing.clone(),
            false => format!("[{}] {}", item.status, item.thing),
        }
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

/// A status, its urgency, and how many notices have it.
type StatusCount = (&'static str, Urgency, Option<usize>);

/// Outages and expectations are not counted, since "2 no data" would not say of what. The loaded
/// `notices` that have a status of their own are counted under that.
fn statuses(counts: &[(NoticeKind, usize)], notices: &[Notice]) -> Vec<StatusCount> {
    let counted_notices = notices.iter().filter(|notice| !notice.is_over());
    let mut exact =
        Vec::from_iter(counted_notices.filter_map(|one| Some((own_status(one)?, one.kind))));
    exact.sort_unstable();
    let of_kinds = counts.iter().map(|&(kind, count)| {
        let (status, urgency) = status(kind);
        let is_counted = !outages::is_outage(kind) && kind != NoticeKind::Expectation;
        let with_own_status = exact.iter().filter(|(_, of_kind)| *of_kind == kind).count();
        (
            status,
            urgency,
            is_counted.then_some(count.saturating_sub(with_own_status)),
        )
    });
    let mut statuses = Vec::from_iter(of_kinds.filter(|(.., count)| *count != Some(0)));
    for ((status, urgency), _) in exact {
        match statuses.iter_mut().find(|(known, ..)| *known == status) {
            Some((_, known_urgency, count)) => {
                (*known_urgency, *count) =
                    (urgency.min(*known_urgency), count.map(|count| count + 1))
            }
            None => statuses.push((status, urgency, Some(1))),
        }
    }
    statuses
}

fn summary(statuses: &[StatusCount], episodes: usize) -> String {
    let mut parts = Vec::from_iter(statuses.iter().map(|(status, _, count)| (*status, *count)));
    parts.extend((episodes > 0).then_some(("Over", Some(episodes))));
    if let [(status, None | Some(1))] = parts[..] {
        return status.to_owned();
    }
    for (status, _) in &mut parts {
        if *status == NoticeKind::Expectation.title() {
            *status = "Data quality changed";
        }
    }
    let parts = parts
        .iter()
        .enumerate()
        .map(|(index, part)| match (index, part) {
            (_, (status, Some(count))) => format!("{} {}", grouped(*count), status.to_lowercase()),
            (0, (status, None)) => status.to_string(),
            (_, (status, None)) => status.to_lowercase(),
        });
    Vec::from_iter(parts).join(", ")
}

fn topic(groups: &[NoticeGroup], is_abridged: bool) -> String {
    let [group] = groups else {
        let names = groups.iter().map(|group| &group.name);
        return list(names, MAX_LIST_LENGTH, is_abridged);
    };
    let room = match group.items.len() {
        1 => MAX_HEADLINE_LENGTH / 2,
        _ => MAX_LIST_LENGTH,
    };
    let things = list(
        group.items.iter().map(|item| &item.thing),
        room,
        is_abridged,
    );
    format!("{}: {things}", line(&group.name, MAX_LIST_LENGTH))
}

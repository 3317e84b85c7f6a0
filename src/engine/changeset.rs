//! The engine's output: the records to write, all in one transaction.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::detail::Detail;
use super::flap_state::FlapState;
use super::group::GroupChanges;
use super::history::HistoryEntry;
use super::incident::IncidentRecord;
use super::inhibition::InhibitionWait;
use super::replica::Replica;
use super::reporting::ReportPace;
use super::rule::Rule;
use super::source::SourceRecord;
use super::stream::EventName;
use super::update::ThingId;
use crate::model::{Id, NoticeKind, Time};

/// Hands out ascending IDs for new records.
#[derive(Clone, Copy)]
pub(crate) struct Ids(pub Id);

impl Ids {
    pub fn take(&mut self) -> Id {
        self.take_many(1)
    }

    /// Returns the first of `count` consecutive IDs.
    fn take_many(&mut self, count: usize) -> Id {
        let first = self.0;
        self.0 = Id(first.0 + count as i64);
        first
    }
}

#[derive(Default)]
pub(crate) struct Changeset<'a> {
    /// How many of the updates it covers. The rest did not fit, and go into the next batch.
    pub applied: usize,
    /// The sources that an update concerned, each as stored and as it is now.
    pub sources: Vec<(SourceRecord, SourceRecord)>,
    /// Whether it has an event about the health of a source.
    pub reports_health: bool,
    /// An update came from a source whose record has been deleted, and was left out.
    pub has_unknown_source: bool,
    /// By source: how many of its updates subscribers can see.
    pub change_counts: BTreeMap<Id, usize>,
    /// By source: how many of its events were dropped for being older than the stored ones.
    pub outdated_counts: BTreeMap<Id, usize>,
    /// Replicas that are new or have a new event.
    pub written_replicas: Vec<(Replica, Cow<'a, str>)>,
    /// Those of their sources that are [`SourceRecord::indexed_by_key`].
    pub indexed_sources: BTreeSet<Id>,
    /// Replicas that have changed in anything but their event.
    pub touched_replicas: Vec<Replica>,
    pub removed_replicas: Vec<Id>,
    /// Each with its event's type.
    pub event_names: Vec<(&'a str, EventName)>,
    pub incidents: Vec<IncidentRecord>,
    /// Incidents that ended within their `hold`. They leave no history.
    pub discarded_incidents: Vec<Id>,
    pub flap_states: Vec<FlapRecord<'a>>,
    /// Copies of the events that incidents and notices refer to.
    pub event_copies: Vec<(Id, ThingId<'a>, Cow<'a, str>)>,
    pub notices: Vec<NewNotice>,
    /// By copy: the thing's event before it, for the notices about a change.
    pub previous_events: BTreeMap<Id, Cow<'a, str>>,
    pub history: Vec<HistoryEntry<'a>>,
    pub groups: GroupChanges,
    pub inhibition_waits: Vec<InhibitionWait>,
    /// Subscriptions that can't be evaluated, by ID.
    pub pauses: BTreeMap<Id, Pause>,
    /// How many incidents began, by owner and subscription, for owners who have a quota.
    pub begun: BTreeMap<Id, BTreeMap<Id, usize>>,
}

pub(crate) struct FlapRecord<'a> {
    pub id: Id,
    pub thing: ThingId<'a>,
    pub subscription: Id,
    pub state: FlapState,
    /// When it may be pruned.
    pub expires_at: Time,
}

#[derive(Clone)]
pub(crate) struct Pause {
    /// The subscription is paused only if it has not been edited since this version.
    pub version: Id,
    pub reason: String,
}

/// A notice for one or more channels of one owner. Each channel gets a copy with an ID of its own.
pub(crate) struct NewNotice {
    /// The ID of the first copy.
    pub id: Id,
    pub channels: Vec<Id>,
    pub subscription: Id,
    pub incident: Option<Id>,
    pub event: Id,
    pub kind: NoticeKind,
    pub detail: Detail,
    pub degraded: bool,
    /// When its event happened, if its subscription measures latency.
    pub origin: Option<Time>,
    pub pace: ReportPace,
}

impl NewNotice {
    pub fn new(
        ids: &mut Ids,
        channels: Vec<Id>,
        rule: &Rule,
        kind: NoticeKind,
        event: Id,
        detail: Detail,
    ) -> Self {
        Self {
            id: ids.take_many(channels.len()),
            channels,
            subscription: rule.id,
            incident: None,
            event,
            kind,
            detail,
            degraded: rule.degraded == Some(true),
            origin: None,
            pace: rule.pace,
        }
    }

    /// Whether the notices that inhibition holds for its incident must be sent now. Otherwise this
    /// one would overtake them.
    pub fn releases_held_notices(&self) -> bool {
        !self.pace.is_held && matches!(self.kind, NoticeKind::Withdrawn | NoticeKind::Acknowledged)
    }

    /// Whether a pager gets it outside the hours of delivery. Otherwise the pager would keep calling
    /// all night.
    pub fn skips_hours_for_pagers(&self) -> bool {
        let stops_page = self.kind.ends_incident() || self.kind == NoticeKind::Acknowledged;
        stops_page && self.pace.hours.is_some() && !self.pace.is_held
    }

    /// The ID and the channel of each copy.
    pub fn copies(&self) -> impl Iterator<Item = (Id, Id)> {
        (self.id.0..).map(Id).zip(self.channels.iter().copied())
    }
}

impl<'a> Changeset<'a> {
    /// Notices that belong to no incident, such as `blind`: one for each channel of the `audience`,
    /// in the name of its rule. `about` stands in for a thing's type and key.
    pub fn announcement(
        kind: NoticeKind,
        about: ThingId<'a>,
        detail: &Detail,
        audience: &[(Id, &Rule)],
        ids: &mut Ids,
    ) -> Self {
        let event = ids.take();
        let notice = |(channel, rule): &(Id, &Rule)| {
            let detail = Detail {
                severity: rule.severity,
                ..detail.clone()
            };
            NewNotice::new(ids, vec![*channel], rule, kind, event, detail)
        };
        Self {
            notices: audience.iter().map(notice).collect(),
            event_copies: vec![(event, about, Cow::Borrowed(""))],
            ..Self::default()
        }
    }

    /// Pauses the subscription that began most of this batch's incidents for an owner who is now
    /// past the quota. Dropping incidents instead would be a silence that looks healthy.
    pub fn pause_for_quota(&mut self, owner: Id, quota: u32) {
        let counts = self.begun.get(&owner).into_iter().flatten();
        if let Some((subscription, _)) = counts.max_by_key(|(id, count)| (**count, **id)) {
            let pause = Pause {
                version: Id::LAST,
                reason: format!("it took you past {quota} open incidents"),
            };
            self.pauses.insert(*subscription, pause);
        }
    }
}

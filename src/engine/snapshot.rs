//! The stored records that one batch of updates concerns.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::detail::WithdrawalReason;
use super::flap_state::FlapState;
use super::group::{StoredGroups, WantedGroups};
use super::history::{EarlierEvents, WantedEarlierEvents};
use super::incident::IncidentRecord;
use super::inhibition::{Causes, WantedCauses};
use super::replica::{Key, Replica};
use super::reporting::ReportPace;
use super::rule::Rule;
use super::source::SourceRecord;
use super::stream::EventName;
use super::update::EventText;
use crate::model::{Id, Limits, Receiver, Time};

/// In each map, an empty value means that nothing is stored, and no entry that it was not loaded.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub limits: Limits,
    /// The version of the subscriptions that the latest catch-up pass has begun with.
    pub catch_up_target: Id,
    pub types: HashMap<String, TypeSnapshot>,
    /// `None` for a subscription that is not active.
    pub rules: HashMap<Id, Option<Arc<Rule>>>,
    /// For a subscription that is not active: why its incidents end, and the pace of its notices.
    pub withdrawals: HashMap<Id, Option<(WithdrawalReason, ReportPace)>>,
    /// By owner. Loaded with each rule.
    pub mutes: HashMap<Id, Vec<ActiveMute>>,
    pub events: HashMap<StoredEvent, EventText<'static>>,
    /// By channel; `None` for a deleted one.
    pub receivers: HashMap<Id, Option<Receiver>>,
    pub earlier_events: EarlierEvents,
    pub groups: StoredGroups,
    pub causes: Causes,
}

/// The records of one event type. The maps go by the thing's key.
#[derive(Default)]
pub(crate) struct TypeSnapshot {
    /// Not all of the type's: its first, those that were wanted, and those of the loaded replicas.
    pub sources: Vec<SourceRecord>,
    pub replicas: HashMap<Key, SmallVec<[Replica; 1]>>,
    /// Those that are not closed.
    pub incidents: HashMap<Key, Arc<[IncidentRecord]>>,
    /// Each with its row's ID and its subscription.
    pub flap_states: HashMap<Key, Vec<(Id, Id, FlapState)>>,
    /// By name, and not by key.
    pub event_names: HashMap<String, Vec<EventName>>,
}

#[derive(Clone)]
pub(crate) struct ActiveMute {
    pub id: Id,
    pub xpath: String,
    /// The mute's end, or that of its present window.
    pub ends_at: Time,
    /// Empty for all of the owner's.
    pub subscriptions: Vec<Id>,
}

impl ActiveMute {
    pub fn applies_to(&self, subscription: Id) -> bool {
        self.subscriptions.is_empty() || self.subscriptions.contains(&subscription)
    }
}

/// Where an event's XML is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StoredEvent {
    /// In the replica with this ID.
    Replica(Id),
    /// In the copy with this ID, which an incident refers to.
    Copy(Id),
}

/// Records to add to a snapshot.
#[derive(Clone, Default)]
pub(crate) struct Wanted {
    /// Naming a type loads its first source.
    pub types: HashMap<String, WantedKeys>,
    /// The rules of the loaded incidents come without being asked for.
    pub rules: HashSet<Id>,
    pub withdrawals: HashSet<Id>,
    pub events: HashSet<StoredEvent>,
    pub channels: HashSet<Id>,
    pub earlier_events: WantedEarlierEvents,
    pub groups: WantedGroups,
    pub causes: WantedCauses,
}

#[derive(Clone, Default)]
pub(crate) struct WantedKeys {
    pub sources: HashSet<Id>,
    pub replicas: HashSet<Key>,
    pub incidents: HashSet<Key>,
    pub flap_states: HashSet<Key>,
    pub event_names: HashSet<String>,
    /// By key, the subscriptions that the thing's new event matches, in ascending order. Their
    /// incidents need no earlier event.
    pub matched: HashMap<Key, SmallVec<[Id; 2]>>,
    /// Whether a source reports these things, rather than a job checking them again.
    pub has_updates: bool,
}

impl Wanted {
    pub fn of_type(&mut self, event_type: &str) -> &mut WantedKeys {
        self.types.entry_ref(event_type).or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
            && self.rules.is_empty()
            && self.withdrawals.is_empty()
            && self.events.is_empty()
            && self.channels.is_empty()
            && self.earlier_events.is_empty()
            && self.groups.is_empty()
            && self.causes.is_empty()
    }
}

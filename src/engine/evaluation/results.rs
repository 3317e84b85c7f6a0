//! What the engine can ask to have evaluated, and the results.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::engine::changeset::Pause;
use crate::engine::incident::WatchedValue;
use crate::engine::update::{Digest, EventText};
use crate::model::Id;

/// Why an expression could not be evaluated. Its subscription is paused for it.
pub(crate) type Fault = Pause;

#[derive(Default)]
pub(crate) struct Evaluations {
    pub matches: HashMap<(Digest, Scope), Matches>,
    /// By event and subscription.
    pub watched: HashMap<(Digest, Id), Result<WatchedValue, Fault>>,
    /// By event and subscription.
    pub restores: HashMap<(Digest, Id), Result<bool, Fault>>,
    /// By event, subscription and the earlier event that matched: the name of the lost field.
    pub lost_values: HashMap<(Digest, Id, Digest), Option<String>>,
    /// By event and owner: the owner's mutes that cover the event.
    pub mutes: HashMap<(Digest, Id), Vec<Id>>,
}

/// Which subscriptions an event is matched against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    All,
    /// Those that use `now()`.
    TimeDependent,
    /// At least those that are catching up.
    CatchingUp,
}

pub(crate) struct MatchRequest {
    pub event_type: String,
    pub event: EventText<'static>,
    pub scope: Scope,
}

/// The filter's result for one event.
#[derive(Debug, Default)]
pub(crate) struct Matches {
    /// The version of the subscriptions that the filter had.
    pub version: Id,
    /// In ascending order.
    pub matched: Vec<Id>,
    /// The subscriptions that ran out of steps on the event, in ascending order.
    pub over_budget: Vec<Id>,
    /// The keys of the events that this one updates or cancels, from its envelope's `Follows`.
    pub follows: Vec<String>,
    /// The event is an aggregate of too few sites, which does not prove a recovery.
    pub is_incomplete: bool,
    /// The event was stored under wider limits than today's, and proves nothing.
    pub is_unreadable: bool,
}

/// An expression that a subscription or an owner has besides the filter's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Expression {
    /// The `watch` of this subscription.
    Watch(Id),
    /// The `restore_when` of this subscription.
    RestoreWhen(Id),
    /// Whether this subscription stopped matching since that earlier event because a value is lost.
    LostValue(Id, Digest),
    /// All active mutes of this owner.
    Mutes(Id),
}

/// Grouped by event, so that each event is parsed once.
pub(crate) type ExpressionRequests = BTreeMap<Digest, (String, BTreeSet<Expression>)>;

//! What the engine can ask to have evaluated, and the results.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;

use crate::engine::changeset::Pause;
use crate::engine::incident::WatchedValue;
use crate::engine::inhibition::CauseKey;
use crate::engine::levels::HoldingLevels;
use crate::engine::update::{Digest, EventText};
use crate::model::{Id, Namespaces};
use crate::xml::read::ParsedElement;
use crate::xpath::Moment;

/// Why an expression could not be evaluated. Its subscription is paused for it.
pub(crate) type Fault = Pause;

#[derive(Default)]
pub(crate) struct Evaluations {
    pub matches: HashMap<(Digest, Scope), Matches>,
    /// By event and subscription.
    pub watched: HashMap<(Digest, Id), Result<WatchedValue, Fault>>,
    /// By event and subscription.
    pub restores: HashMap<(Digest, Id), Result<bool, Fault>>,
    /// By event and [`Expression::LostValue`]: the name of the lost field.
    pub lost_values: HashMap<(Digest, Expression), Option<String>>,
    /// By event and the thing's event before it.
    pub changes: HashMap<(Digest, Option<Digest>), ChangeMatches>,
    /// By event and [`Expression::Levels`].
    pub levels: HashMap<(Digest, Expression), Result<HoldingLevels, Fault>>,
    /// By event and subscription. It is empty for a thing that is in no group.
    pub group_names: HashMap<(Digest, Id), Result<String, Fault>>,
    /// By event and subscription: what its `inhibited_by` entries that have a `key` name.
    pub cause_keys: HashMap<(Digest, Id), Result<Vec<CauseKey>, Fault>>,
    /// By event and owner: the owner's mutes that cover the event.
    pub mutes: HashMap<(Digest, Id), Vec<Id>>,
}

impl Evaluations {
    /// Adds the other's results, which replace any of the same key.
    pub fn merge(&mut self, other: Self) {
        let Self {
            matches,
            watched,
            restores,
            lost_values,
            changes,
            levels,
            group_names,
            cause_keys,
            mutes,
        } = other;
        self.matches.extend(matches);
        self.watched.extend(watched);
        self.restores.extend(restores);
        self.lost_values.extend(lost_values);
        self.changes.extend(changes);
        self.levels.extend(levels);
        self.group_names.extend(group_names);
        self.cause_keys.extend(cause_keys);
        self.mutes.extend(mutes);
    }
}

/// Which subscriptions an event is matched against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Scope {
    All,
    /// Those that use `now()` or `ago()`.
    TimeDependent,
    /// At least those that are catching up.
    CatchingUp,
}

pub(crate) struct MatchRequest {
    pub event_type: CompactString,
    pub event: EventText<'static>,
    /// With the nodes of its payload, the event need not be parsed.
    pub payload_nodes: Option<ParsedElement>,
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
    /// Subscriptions with `ago()` that may match. Evaluating them empties this, and completes `matched`.
    pub state_candidates: Vec<Arc<PastCondition>>,
    /// Those of them that do not match, but for which the thing had no event then.
    pub undecided: Vec<Id>,
    /// Subscriptions with `previous()` that may match, depending on the event before.
    pub change_candidates: Vec<Arc<PastCondition>>,
    /// The subscriptions that put things of the event's type in groups, whether or not they match.
    pub grouped: Vec<Id>,
}

impl Matches {
    pub fn has_candidates(&self) -> bool {
        !self.state_candidates.is_empty() || !self.change_candidates.is_empty()
    }
}

/// A subscription's expression that reads earlier events. It is kept as text, which takes a fraction
/// of the memory of its syntax tree.
#[derive(Debug)]
pub(crate) struct PastCondition {
    pub subscription: Id,
    pub xpath: String,
    pub namespaces: Namespaces,
    pub strict: bool,
    pub moments: Vec<Moment>,
}

/// The subscriptions with `previous()` that one change matches.
pub(crate) struct ChangeMatches {
    pub matches: Matches,
    /// The event before, for the notices. It is left out if nothing matches.
    pub previous: Option<EventText<'static>>,
}

/// An expression that a subscription or an owner has besides the filter's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Expression {
    /// The `watch` of this subscription.
    Watch(Id),
    /// The `restore_when` of this subscription.
    RestoreWhen(Id),
    /// Whether this subscription, or its level at this position, stopped matching since that earlier
    /// event because a value is lost.
    LostValue(Id, Option<usize>, Digest),
    /// The `state_candidates` among the event's matches in this scope.
    StateCandidates(Scope),
    /// The `change_candidates` among the event's matches, after this event before it.
    ChangeCandidates(Option<Digest>),
    /// The `levels` of this subscription, after this event before if they read it.
    Levels(Id, Option<Digest>),
    /// The `by` of this subscription's `group`.
    GroupName(Id),
    /// The keys in this subscription's `inhibited_by`.
    CauseKeys(Id),
    /// All active mutes of this owner.
    Mutes(Id),
}

/// Grouped by event, so that each event is parsed once.
pub(crate) type ExpressionRequests = BTreeMap<Digest, (String, BTreeSet<Expression>)>;

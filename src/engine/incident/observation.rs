//! What can become known about an incident's thing or subscription.

use super::state::{Incident, Latest};
use crate::engine::rule::{OnGone, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Observation {
    /// The thing's present state matches.
    Matches,
    /// The thing does not match, but its event does not prove a recovery.
    Inconclusive,
    Recovered,
    /// No source reports the thing any more, or the value that made it match is missing.
    Gone,
    /// An event of a stream matches.
    StreamEvent,
    /// An event of a stream updates or cancels one that the incident's channels were notified of.
    FollowUp,
    /// The subscription no longer applies to the thing.
    Withdrawn,
    TimePassed,
}

/// What an edit of its subscription means to an incident. `stored` is what the edited subscription
/// makes of the thing's stored event. An edit is never a recovery.
pub(crate) fn after_edit(incident: &Incident, rule: &Rule, stored: Observation) -> Observation {
    let has_same_expression = incident.version >= rule.expression_version;
    match (incident.latest, stored) {
        (Latest::Absent, _) if rule.on_gone == OnGone::Close => Observation::Withdrawn,
        (Latest::Absent, Observation::Matches) => Observation::TimePassed,
        (_, Observation::Matches) => Observation::Matches,
        (Latest::Absent | Latest::Recovered, _)
        | (_, Observation::Inconclusive | Observation::TimePassed)
            if has_same_expression =>
        {
            Observation::TimePassed
        }
        // The downstream broker must drop a thing that the link no longer carries.
        _ if rule.is_link => Observation::Gone,
        _ => Observation::Withdrawn,
    }
}

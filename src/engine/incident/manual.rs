//! What people do to incidents by hand: acknowledging and closing them.

use super::state::{Acknowledgement, Incident, IncidentRecord, Latest, Phase};
use crate::engine::changeset::{Ids, NewNotice};
use crate::engine::detail::{Acknowledged, Detail};
use crate::engine::rule::Rule;
use crate::model::{Id, NoticeKind};

/// Stops the reminders and the escalation of an open incident. If a team owns it, pass its rule:
/// the first acknowledgement then notifies the team's channels of who is handling the incident.
pub(crate) fn acknowledge(
    record: &mut IncidentRecord,
    given: &Acknowledgement,
    team_rule: Option<&Rule>,
    ids: &mut Ids,
) -> Vec<NewNotice> {
    let is_first = record.state.phase == Phase::Open && record.state.acknowledgement.is_none();
    record.state.acknowledge(given.clone());
    let Some((rule, event)) = team_rule.zip(record.event).filter(|_| is_first) else {
        return Vec::new();
    };
    let detail = Detail {
        acknowledgement: Some(Acknowledged {
            by: given.by.clone(),
            comment: given.comment.clone(),
        }),
        ..Detail::default()
    };
    let kind = NoticeKind::Acknowledged;
    let notice = |channel: &Id| NewNotice {
        incident: Some(record.id),
        ..NewNotice::new(ids.take(), *channel, rule, kind, event, detail.clone())
    };
    record.state.channels.iter().map(notice).collect()
}

/// Only an incident that `on_gone` or `restore_when` keeps open can be closed by hand.
pub(crate) fn check_closable(incident: &Incident) -> Result<(), &'static str> {
    match incident.latest {
        Latest::Absent | Latest::Lingering => Ok(()),
        Latest::Matching => Err("its thing still matches, so it closes when that recovers"),
        Latest::Recovered => Err(
            "its thing has recovered, so it closes once it stops flapping or its throttle allows",
        ),
    }
}

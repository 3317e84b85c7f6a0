//! What people do to incidents by hand: acknowledging and closing them.

use super::state::{Acknowledgement, Incident, IncidentRecord, Latest, Phase};
use crate::engine::changeset::{Ids, NewNotice};
use crate::engine::detail::{Acknowledged, Detail};
use crate::engine::rule::Rule;
use crate::model::NoticeKind;

/// Stops the reminders and the escalation of an open incident. If a team owns it, pass its rule:
/// the first acknowledgement then notifies the team's channels of who is handling the incident.
pub(crate) fn acknowledge(
    record: &mut IncidentRecord,
    given: &Acknowledgement,
    team_rule: Option<&Rule>,
    ids: &mut Ids,
) -> Vec<NewNotice> {
    let is_first = record.state.phase == Phase::Open && record.state.acknowledgement.is_none();
    let is_news = is_first && !record.state.channels.is_empty();
    record.state.acknowledge(given.clone());
    let Some((rule, event)) = team_rule.zip(record.event).filter(|_| is_news) else {
        return Vec::new();
    };
    let detail = Detail {
        acknowledgement: Some(Acknowledged {
            by: given.by.clone(),
            comment: given.comment.clone(),
        }),
        ..Detail::default()
    };
    let (kind, channels) = (NoticeKind::Acknowledged, record.state.channels.clone());
    vec![NewNotice {
        incident: Some(record.id),
        ..NewNotice::new(ids, channels, rule, kind, event, detail)
    }]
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

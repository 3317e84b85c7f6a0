//! What people do to incidents by hand: acknowledging and closing them.

use super::state::{Acknowledgement, Incident, IncidentRecord, Latest, Phase};
use crate::engine::changeset::{Ids, NewNotice};
use crate::engine::detail::{Acknowledged, Detail};
use crate::engine::rule::Rule;
use crate::model::{Id, NoticeKind};

/// Stops the reminders and the escalation of an open incident. The first acknowledgement notifies
/// `channels`: a team's, so that they know who is handling the incident, and pagers.
pub(crate) fn acknowledge(
    record: &mut IncidentRecord,
    given: &Acknowledgement,
    rule: Option<&Rule>,
    channels: Vec<Id>,
    ids: &mut Ids,
) -> Vec<NewNotice> {
    let is_first = record.state.phase == Phase::Open && record.state.acknowledgement.is_none();
    let is_news = is_first && !channels.is_empty();
    record.state.acknowledge(given.clone());
    let Some((rule, event)) = rule.zip(record.event).filter(|_| is_news) else {
        return Vec::new();
    };
    let detail = Detail {
        severity: record.state.severity,
        acknowledgement: Some(Acknowledged {
            by: given.by.clone(),
            comment: given.comment.clone(),
        }),
        ..Detail::default()
    };
    let kind = NoticeKind::Acknowledged;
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

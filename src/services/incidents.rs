//! Acknowledging incidents, and closing those whose things are gone.

use std::collections::BTreeSet;

use super::{Refusal, Result, Services, short_text};
use crate::engine::{Acknowledged, Acknowledgement, Detail, Ending, Latest, Phase};
use crate::model::{Id, NoticeKind, Time};
use crate::store::history::Selection;
use crate::store::{IncidentRecord, ListedIncident, NewNotice, Tx, User};

/// Keeps each transaction short, as events wait behind it.
const MAX_PER_REQUEST: usize = 1000;

impl Services {
    /// Acknowledges all of these incidents, or none. One that has closed meanwhile stays as it is.
    /// `actor` is their owner or a member of it, and `by` the address of whoever does it.
    pub async fn acknowledge(
        &self,
        actor: Id,
        ids: &[Id],
        by: &str,
        comment: &str,
        until: Option<Time>,
    ) -> Result<Vec<ListedIncident>> {
        let acknowledgement = Acknowledgement {
            by: by.to_owned(),
            at: Time::now(),
            comment: short_text("comment", comment, 2000)?,
            until,
        };
        if until.is_some_and(|until| until <= acknowledgement.at) {
            return Err(Refusal::Invalid("until: that time has passed".into()));
        }
        let mut tx = self.store.write().await?;
        let owners = tx.owners_for(actor).await?;
        let mut incidents = Vec::new();
        for id in BTreeSet::from_iter(ids) {
            let mut listed = tx
                .incident(&owners, *id)
                .await?
                .ok_or(Refusal::NotFound("incident"))?;
            let state = &listed.incident.state;
            if state.phase == Phase::Open && state.acknowledgement.is_none() {
                tell_team(&mut tx, &listed.incident, &acknowledgement).await?;
            }
            listed.incident.state.acknowledge(acknowledgement.clone());
            incidents.push(listed);
        }
        let records: Vec<&IncidentRecord> =
            incidents.iter().map(|listed| &listed.incident).collect();
        tx.put_incidents(&records).await?;
        tx.drop_waiting_reminders(ids).await?;
        tx.commit().await?;
        Ok(incidents)
    }

    /// Returns how many were open. Of a group it leaves alone those that are acknowledged already.
    pub async fn acknowledge_selection(
        &self,
        user: &User,
        selection: Selection,
        comment: &str,
        until: Option<Time>,
    ) -> Result<usize> {
        if selection.incidents.len().max(selection.groups.len()) > MAX_PER_REQUEST {
            return Err(Refusal::Invalid(format!(
                "name at most {MAX_PER_REQUEST} at once"
            )));
        }
        for (subscription, _) in &selection.groups {
            self.subscription(user, *subscription).await?;
        }
        let acknowledge = async |ids: Vec<Id>| {
            let done = self
                .acknowledge(user.id, &ids, &user.email, comment, until)
                .await?;
            let open = done
                .iter()
                .filter(|listed| listed.incident.state.phase == Phase::Open);
            Result::Ok(open.count())
        };
        let mut count = acknowledge(selection.incidents).await?;
        for (subscription, mut newest) in selection.groups {
            loop {
                let mut db = self.store.read().await?;
                let ids = db
                    .unacknowledged_incidents(user.id, subscription, newest, MAX_PER_REQUEST as i64)
                    .await?;
                drop(db);
                let Some(oldest) = ids.last() else { break };
                newest = Id(oldest.0 - 1);
                count += acknowledge(ids).await?;
            }
        }
        Ok(count)
    }

    /// Closes an incident that `on_gone` or `restore_when` holds open for a thing that no longer matches.
    pub async fn close_incident(&self, user: &User, id: Id) -> Result<ListedIncident> {
        let mut tx = self.store.write().await?;
        let owners = tx.owners_for(user.id).await?;
        let mut listed = tx
            .incident(&owners, id)
            .await?
            .ok_or(Refusal::NotFound("incident"))?;
        let state = &mut listed.incident.state;
        if state.phase == Phase::Open {
            if !matches!(state.latest, Latest::Absent | Latest::Lingering) {
                return Err(Refusal::Invalid(
                    "its thing still matches, so it closes when that recovers".into(),
                ));
            }
            let ending = if state.latest == Latest::Absent {
                Ending::Gone
            } else {
                Ending::Withdrawn
            };
            state.end(ending, Time::now());
            tx.put_incidents(&[&listed.incident]).await?;
            tx.drop_waiting_reminders(&[id]).await?;
        }
        tx.commit().await?;
        Ok(listed)
    }
}

/// The others on call should know who has taken it.
async fn tell_team(tx: &mut Tx, incident: &IncidentRecord, given: &Acknowledgement) -> Result<()> {
    if !tx.is_team(incident.owner).await? {
        return Ok(());
    }
    let (Some(rule), Some(event)) = (
        tx.rules(&[incident.subscription]).await?.pop(),
        incident.event,
    ) else {
        return Ok(());
    };
    let acknowledgement = Some(Acknowledged {
        by: given.by.clone(),
        comment: given.comment.clone(),
    });
    let detail = Detail {
        acknowledgement,
        ..Detail::default()
    };
    let notice = |channel: &Id| NewNotice {
        incident: Some(incident.id),
        ..NewNotice::new(
            tx.next_id(),
            *channel,
            &rule,
            NoticeKind::Acknowledged,
            event,
            detail.clone(),
        )
    };
    let notices: Vec<NewNotice> = incident.state.channels.iter().map(notice).collect();
    Ok(tx.add_notices(&notices, given.at).await?)
}

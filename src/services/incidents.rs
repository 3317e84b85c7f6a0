//! Listing incidents, acknowledging them and closing them by hand.

use std::collections::BTreeSet;

use super::{Result, ServiceError, Services, access, subscriptions, validate};
use crate::engine::{Acknowledgement, Phase, WithdrawalReason, incident};
use crate::model::{Id, Receiver, Severity, Time};
pub(crate) use crate::store::history::Selection;
pub(crate) use crate::store::{IncidentFilter, IncidentRecord, ListedIncident};
use crate::store::{Page, User};

/// Keeps each transaction short, because incoming events wait for the write lock.
const MAX_PER_REQUEST: usize = 1000;

/// Newest first. Held incidents are left out.
pub(crate) async fn list(
    services: &Services,
    user: &User,
    filter: Option<IncidentFilter>,
    subscription: Option<Id>,
    severity: Option<Severity>,
    page: Page,
) -> Result<Vec<ListedIncident>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db
        .find_incidents(&owners, filter, subscription, severity, page)
        .await?)
}

pub(crate) async fn get(services: &Services, user: &User, id: Id) -> Result<ListedIncident> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    db.incident(&owners, id)
        .await?
        .ok_or(ServiceError::NotFound("incident"))
}

pub(crate) async fn acknowledge(
    services: &Services,
    user: &User,
    id: Id,
    comment: &str,
    until: Option<Time>,
) -> Result<ListedIncident> {
    let owners = access::owners(&mut services.store.read().await?, user).await?;
    let mut done = acknowledge_for(services, &owners, &[id], &user.email, comment, until).await?;
    done.pop().ok_or(ServiceError::NotFound("incident"))
}

/// Acknowledges all of these incidents, or none if one does not belong to `owners`. An incident
/// that has closed meanwhile is left unchanged. `by` says who acknowledged.
pub(super) async fn acknowledge_for(
    services: &Services,
    owners: &[Id],
    ids: &[Id],
    by: &str,
    comment: &str,
    until: Option<Time>,
) -> Result<Vec<ListedIncident>> {
    let acknowledgement = Acknowledgement {
        by: by.to_owned(),
        at: Time::now(),
        comment: validate::text("comment", comment, 2000)?,
        until,
    };
    if until.is_some_and(|until| until <= acknowledgement.at) {
        return Err(ServiceError::Invalid("until: that time has passed".into()));
    }
    let mut tx = services.store.write().await?;

    let (mut incidents, mut notices) = (Vec::new(), Vec::new());
    for id in BTreeSet::from_iter(ids) {
        let mut listed = tx
            .incident(owners, *id)
            .await?
            .ok_or(ServiceError::NotFound("incident"))?;
        let record = &mut listed.incident;
        let is_team = tx.is_team(record.owner).await?;
        let mut told = tx.receivers(&record.state.channels).await?;
        told.retain(|_, receiver| is_team || *receiver == Receiver::Pager);
        let rule = match told.is_empty() {
            true => None,
            false => tx.rules(&[record.subscription]).await?.pop(),
        };
        let mut new_ids = tx.ids();
        notices.extend(incident::acknowledge(
            record,
            &acknowledgement,
            rule.as_ref(),
            told.into_keys().collect(),
            &mut new_ids,
        ));
        tx.use_ids(new_ids)?;
        incidents.push(listed);
    }
    tx.add_notices(&notices, acknowledgement.at).await?;
    let records: Vec<&IncidentRecord> = incidents.iter().map(|listed| &listed.incident).collect();
    tx.put_incidents(&records).await?;
    tx.log_acknowledgements(&Vec::from_iter(records.iter().map(|record| record.id)))
        .await?;
    tx.drop_waiting_reminders(ids).await?;
    tx.commit().await?;
    Ok(incidents)
}

/// Returns how many open incidents were acknowledged. Within a selected group, incidents that
/// are already acknowledged keep their acknowledgement.
pub(crate) async fn acknowledge_selection(
    services: &Services,
    user: &User,
    selection: Selection,
    comment: &str,
    until: Option<Time>,
) -> Result<usize> {
    if selection.incidents.len().max(selection.groups.len()) > MAX_PER_REQUEST {
        return Err(ServiceError::Invalid(format!(
            "name at most {MAX_PER_REQUEST} at once"
        )));
    }
    for (subscription, _) in &selection.groups {
        subscriptions::get(services, user, *subscription).await?;
    }
    let owners = access::owners(&mut services.store.read().await?, user).await?;
    let acknowledge = async |ids: Vec<Id>| {
        let done = acknowledge_for(services, &owners, &ids, &user.email, comment, until).await?;
        let open = done
            .iter()
            .filter(|listed| listed.incident.state.phase == Phase::Open);
        Result::Ok(open.count())
    };
    let mut count = acknowledge(selection.incidents).await?;
    for (subscription, mut newest) in selection.groups {
        loop {
            let mut db = services.store.read().await?;
            let ids = db
                .unacknowledged_incidents(&owners, subscription, newest, MAX_PER_REQUEST as i64)
                .await?;
            drop(db);
            let Some(oldest) = ids.last() else { break };
            newest = Id(oldest.0 - 1);
            count += acknowledge(ids).await?;
        }
    }
    Ok(count)
}

/// Closes an incident whose thing no longer matches, but which `on_gone` or `restore_when`
/// keeps open.
pub(crate) async fn close(services: &Services, user: &User, id: Id) -> Result<ListedIncident> {
    let mut tx = services.store.write().await?;
    let owners = access::owners(&mut tx, user).await?;
    let mut listed = tx
        .incident(&owners, id)
        .await?
        .ok_or(ServiceError::NotFound("incident"))?;
    if listed.incident.state.phase == Phase::Open {
        incident::check_closable(&listed.incident.state).map_err(ServiceError::invalid)?;
        (tx.withdraw_incidents(&[id], WithdrawalReason::Closed, Time::now())).await?;
        listed.incident = tx.incidents_by_id(&[id]).await?.remove(0);
    }
    tx.commit().await?;
    Ok(listed)
}

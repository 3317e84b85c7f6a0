//! Acknowledging incidents.

use super::{Accounts, Refusal, Result, short_text};
use crate::model::{Id, Time};
use crate::notify::Acknowledgement;
use crate::store::{IncidentRecord, ListedIncident};

impl Accounts {
    /// Acknowledges all of these incidents of an owner, or none. One that has closed meanwhile stays
    /// as it is. `by` is the address of whoever does it.
    pub async fn acknowledge(
        &self,
        owner: Id,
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
        let mut incidents = Vec::new();
        for id in ids.iter().collect::<std::collections::BTreeSet<_>>() {
            let mut listed = tx
                .incident(owner, *id)
                .await?
                .ok_or(Refusal::NotFound("incident"))?;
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
}

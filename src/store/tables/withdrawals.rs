//! Ending or moving open incidents because of a change to their subscription or owner.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::engine::incident::{transfer, withdraw};
use crate::engine::{Ids, IncidentRecord, NewNotice, Rule, WithdrawalReason};
use crate::model::{ChannelKind, Id, Receiver, Time};
use crate::store::{Db, Result, Tx};

const INCIDENTS_PER_STEP: usize = 1000;

impl Db {
    /// The receivers of those channels that are not deleted.
    pub async fn receivers(&mut self, channels: &[Id]) -> Result<BTreeMap<Id, Receiver>> {
        let sql = "SELECT id, kind FROM channels WHERE id IN (…) AND state <> 'deleted'";
        let rows: Vec<(Id, ChannelKind)> = self.all_in(sql, &[], channels).await?;
        Ok(rows
            .into_iter()
            .map(|(id, kind)| (id, kind.receiver()))
            .collect())
    }

    /// Those of these subscriptions that are inactive, each with the reason that its incidents end for.
    pub(super) async fn withdrawal_reasons(
        &mut self,
        ids: &[Id],
    ) -> Result<BTreeMap<Id, WithdrawalReason>> {
        let sql = "SELECT id, deleted_at, paused FROM subscriptions s WHERE id IN (…) AND (
            deleted_at IS NOT NULL OR paused = 1 OR (SELECT status FROM users WHERE id = s.owner) = 'disabled')";
        let rows: Vec<(Id, Option<Time>, i64)> = self.all_in(sql, &[], ids).await?;
        let reason = |(id, deleted_at, paused)| match (deleted_at, paused) {
            (Some(_), _) => (id, WithdrawalReason::Deleted),
            (None, 1) => (id, WithdrawalReason::Paused),
            _ => (id, WithdrawalReason::OwnerDisabled),
        };
        Ok(rows.into_iter().map(reason).collect())
    }

    /// The owners for whom [`Tx::continue_withdrawing`] has work.
    pub async fn owners_withdrawing(&mut self) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM owners WHERE withdrawn_until IS NOT NULL";
        self.values(sql, &[]).await
    }

    /// The IDs of the open and held incidents of one owner's subscriptions, or with `None` of all.
    pub async fn unclosed_incidents(
        &mut self,
        owner: Id,
        subscriptions: Option<&[Id]>,
    ) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM incidents WHERE owner = $1 AND closed_at IS NULL";
        let Some(subscriptions) = subscriptions else {
            return self.values(sql, &[&owner]).await;
        };
        let sql = format!("{sql} AND subscription IN (…)");
        let rows: Vec<(Id,)> = self.all_in(&sql, &[&owner], subscriptions).await?;
        Ok(rows.into_iter().map(|row| row.0).collect())
    }
}

impl Tx {
    /// Withdraws the incidents of subscriptions that are no longer active. If they are too many for
    /// one transaction, it leaves them to [`continue_withdrawing`](Self::continue_withdrawing).
    pub async fn withdraw_inactive(
        &mut self,
        owner: Id,
        incidents: &[Id],
        reason: WithdrawalReason,
        now: Time,
    ) -> Result<()> {
        if incidents.len() <= INCIDENTS_PER_STEP {
            return self.withdraw_incidents(incidents, reason, now).await;
        }
        let sql = "UPDATE owners SET withdrawn_until = 0 WHERE id = $1";
        self.run(sql, &[&owner]).await
    }

    /// Looks at the owner's next incidents, and withdraws those whose subscriptions are inactive.
    pub async fn continue_withdrawing(&mut self, owner: Id, now: Time) -> Result<()> {
        let sql = "SELECT id, subscription FROM incidents WHERE owner = $1 AND closed_at IS NULL
                   AND id > (SELECT withdrawn_until FROM owners WHERE id = $1) ORDER BY id LIMIT $2";
        let incidents: Vec<(Id, Id)> =
            (self.all(sql, &[&owner, &(INCIDENTS_PER_STEP as i64)])).await?;
        let subscriptions = BTreeSet::from_iter(incidents.iter().map(|row| row.1));
        let reasons = self
            .withdrawal_reasons(&Vec::from_iter(subscriptions))
            .await?;
        use WithdrawalReason::{Deleted, OwnerDisabled, Paused};
        for reason in [Deleted, Paused, OwnerDisabled] {
            let ending = (incidents.iter()).filter(|(_, of)| reasons.get(of) == Some(&reason));
            (self.withdraw_incidents(&Vec::from_iter(ending.map(|row| row.0)), reason, now))
                .await?;
        }
        let sql = "UPDATE owners SET withdrawn_until = $2 WHERE id = $1";
        self.run(sql, &[&owner, &incidents.last().map(|row| row.0)])
            .await
    }

    pub async fn withdraw_incidents(
        &mut self,
        ids: &[Id],
        reason: WithdrawalReason,
        now: Time,
    ) -> Result<()> {
        self.change_incidents(ids, now, |record, rule, receivers, ids| {
            withdraw(record, reason, rule, receivers, now, ids)
        })
        .await
    }

    pub async fn transfer_incidents(&mut self, ids: &[Id], owner: Id, now: Time) -> Result<()> {
        self.change_incidents(ids, now, |record, rule, _, ids| {
            transfer(record, owner, rule, now, ids)
        })
        .await
    }

    /// `change` gets a rule that has only the subscription's ID and pace, and returns notices.
    pub(super) async fn change_incidents(
        &mut self,
        ids: &[Id],
        now: Time,
        change: impl Fn(&mut IncidentRecord, &Rule, &BTreeMap<Id, Receiver>, &mut Ids) -> Vec<NewNotice>,
    ) -> Result<()> {
        let mut rules = BTreeMap::new();
        for ids in ids.chunks(INCIDENTS_PER_STEP) {
            let mut records = self.incidents_by_id(ids).await?;
            let channels = records
                .iter()
                .flat_map(|one| one.state.channels.iter().copied());
            let channels = Vec::from_iter(BTreeSet::from_iter(channels));
            let receivers = self.receivers(&channels).await?;
            let (mut notices, mut new_ids) = (Vec::new(), self.ids());
            for record in &mut records {
                let id = record.subscription;
                let rule = match rules.entry(id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(Rule {
                        id,
                        pace: self.pace_of(id).await?,
                        ..Rule::default()
                    }),
                };
                notices.extend(change(record, rule, &receivers, &mut new_ids));
            }
            self.use_ids(new_ids)?;
            let (discarded, kept): (Vec<_>, Vec<_>) = records
                .iter()
                .partition(|one| one.state.ended_within_hold());
            self.put_incidents(&kept).await?;
            self.delete_incidents(&Vec::from_iter(discarded.iter().map(|one| one.id)))
                .await?;
            self.drop_waiting_reminders(ids).await?;
            self.add_notices(&notices, now).await?;
        }
        Ok(())
    }
}

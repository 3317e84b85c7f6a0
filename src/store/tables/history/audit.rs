//! The audit record: who changed what, and when.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{Id, IdPrefix, Time};
use crate::store::db::columns::{Argument, row, stored_as};
use crate::store::db::rows::from_row;
use crate::store::page::first_by_key;
use crate::store::{Db, Page, Result, Tx, User};

const ERASED_USER: &str = "a deleted user";

/// One key's value before and after, in the form that the API gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct ValueChange {
    pub from: Value,
    pub to: Value,
}

pub(crate) type Changes = BTreeMap<String, ValueChange>;

stored_as!(
    Changes,
    Text,
    |changes| serde_json::to_string(changes).ok().map(Into::into),
    |text| Ok(serde_json::from_str(text)?)
);

#[derive(Clone, Debug)]
pub(crate) struct AuditEntry {
    pub id: Id,
    pub at: Time,
    pub actor_id: Option<Id>,
    pub actor: String,
    /// The user or team that it concerns.
    pub owner: Option<Id>,
    pub for_admins: bool,
    /// Such as `changed`.
    pub action: String,
    /// Such as `subscription`.
    pub subject_kind: String,
    pub subject: Option<Id>,
    pub subject_name: String,
    pub changes: Changes,
}

from_row! { AuditEntry {
    id, at, actor_id, actor, owner, for_admins, action, subject_kind, subject, subject_name, changes
} }

impl Db {
    /// The entries of these owners, and with `for_admin` the service's own, newest first.
    pub async fn audit_entries(
        &mut self,
        owners: &[Id],
        for_admin: bool,
        subject: Option<Id>,
        page: Page,
    ) -> Result<Vec<AuditEntry>> {
        // The statement must use each of its parameters.
        let of_subject = if subject.is_some() {
            "subject = $2"
        } else {
            "0 = $2"
        };
        let (subject, before) = (subject.unwrap_or_default(), page.below());
        let sql = |whose| {
            format!(
                "SELECT * FROM audit WHERE {whose} AND {of_subject} AND id < $3 ORDER BY id DESC LIMIT $4"
            )
        };
        let mut entries: Vec<AuditEntry> = self
            .all_by_owner(
                &sql("owner = $1"),
                owners,
                &[&subject, &before, &page.limit],
            )
            .await?;
        let own: Vec<AuditEntry> = self
            .all(
                &sql("for_admins = 1 AND 1 = $1"),
                &[&for_admin, &subject, &before, &page.limit],
            )
            .await?;
        entries.retain(|entry| !(for_admin && entry.for_admins));
        entries.extend(own);
        Ok(first_by_key(entries, page.limit, |entry| Reverse(entry.id)))
    }

    pub async fn newest_audit_entry(&mut self) -> Result<Option<Id>> {
        self.value("SELECT max(id) FROM audit", &[]).await
    }

    /// The newest entry after `version` that says how a subject came to its present settings. One
    /// without an ID is known by its name.
    pub async fn newer_audit_entry(
        &mut self,
        entry: &AuditEntry,
        version: Id,
    ) -> Result<Option<AuditEntry>> {
        let (of_subject, subject): (_, &dyn Argument) = match &entry.subject {
            Some(id) => ("subject = $1", id),
            None => ("for_admins = 1 AND subject_name = $1", &entry.subject_name),
        };
        let sql = format!(
            "SELECT * FROM audit
             WHERE {of_subject} AND id > $2 AND subject_kind = $3 AND coalesce(owner, 0) = $4
               AND action IN ('created', 'changed', 'secret_rotated')
             ORDER BY id DESC LIMIT 1"
        );
        let owner = entry.owner.unwrap_or_default();
        self.optional(&sql, &[subject, &version, &entry.subject_kind, &owner])
            .await
    }

    pub async fn last_audit_entry(&mut self, owners: &[Id]) -> Result<Option<Id>> {
        let sql = "SELECT max(id) FROM audit WHERE owner = $1";
        let last: Vec<(Option<Id>,)> = self.all_by_owner(sql, owners, &[]).await?;
        Ok(last.into_iter().filter_map(|row| row.0).max())
    }
}

impl Tx {
    pub fn id_prefix(&self) -> &IdPrefix {
        &self.shared.id_prefix
    }

    /// Gives each entry its ID.
    pub async fn add_audit_entries(&mut self, entries: Vec<AuditEntry>) -> Result<()> {
        let rows = Vec::from_iter(entries.into_iter().map(|entry| {
            row![
                self.next_id(),
                entry.at,
                entry.actor_id,
                entry.actor,
                entry.owner,
                entry.for_admins,
                entry.action,
                entry.subject_kind,
                entry.subject,
                entry.subject_name,
                entry.changes,
            ]
        }));
        let sql = "INSERT INTO audit (id, at, actor_id, actor, owner, for_admins, action, subject_kind, subject,
                                      subject_name, changes)
                   VALUES (…)";
        self.run_rows(sql, rows).await
    }

    /// Erases a user's address from the entries that outlast their account: those of the service,
    /// and of their teams.
    pub(in crate::store) async fn anonymize_audit_subject(&mut self, user: &User) -> Result<()> {
        let sql = "UPDATE audit SET subject_name = $2, owner = nullif(owner, $1),
                       actor = CASE WHEN actor = $3 THEN $2 ELSE actor END
                   WHERE subject = $1";
        self.run(sql, &[&user.id, &ERASED_USER, &user.email])
            .await?;
        let sql = "UPDATE audit SET subject_name = $1, changes = '{}'
                   WHERE subject IN (SELECT id FROM channels WHERE kind = 'email' AND lower(address) = $2)";
        self.run(sql, &[&ERASED_USER, &user.email]).await
    }

    /// Erases a user's address from up to `limit` of their own changes. Returns whether it found any.
    pub(in crate::store) async fn anonymize_audit_actor(
        &mut self,
        user: Id,
        limit: i64,
    ) -> Result<bool> {
        let sql = "UPDATE audit SET actor_id = NULL, actor = $2
                   WHERE id IN (SELECT id FROM audit WHERE actor_id = $1 LIMIT $3)";
        Ok(self
            .count_changed(sql, &[&user, &ERASED_USER, &limit])
            .await?
            > 0)
    }
}

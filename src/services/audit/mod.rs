//! The audit record. A service writes it in the transaction of the change itself:
//!
//! ```text
//! audit::change(&mut tx, user, Some(&before), Some(&after)).await?;
//! ```
//!
//! What has changed is found by comparing the JSON forms in [`subjects`], so a new key needs no code
//! here.
//!
//! The record also tells whether a form is out of date: a change fails if its subject has an entry
//! that is newer than the user's `page_version`.

mod subjects;

use std::collections::BTreeSet;

use serde_json::Value;
pub(super) use subjects::{Audited, FormerTeam, Membership, ProfileOf, ReadersOf, SourceOf};

use super::{Page, Result, ServiceError, Services, access};
use crate::model::{Id, IdPrefix, Time};
pub(crate) use crate::store::history::audit::{AuditEntry, Changes, ValueChange};
use crate::store::{Tx, User};

/// Who made a change.
#[derive(Clone, Copy)]
pub(crate) enum Actor<'a> {
    User(&'a User),
    /// Somebody who has followed a mailed link without being signed in.
    Visitor(&'a str),
    SingleSignOn,
    CommandLine,
    Configuration,
}

impl<'a> From<&'a User> for Actor<'a> {
    fn from(user: &'a User) -> Self {
        Self::User(user)
    }
}

/// What concerns the user and their teams, and for an admin the service itself. Newest first.
pub(crate) async fn list(
    services: &Services,
    user: &User,
    subject: Option<Id>,
    page: Page,
) -> Result<Vec<AuditEntry>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    let for_admin = access::AdminRights::of(user).is_some();
    Ok(db.audit_entries(&owners, for_admin, subject, page).await?)
}

/// The version of a page that is made now: the ID of the newest entry.
pub(crate) async fn page_version(services: &Services) -> Result<Id> {
    let newest = services.store.read().await?.newest_audit_entry().await?;
    Ok(newest.unwrap_or_default())
}

/// Fails if the actor has sent a form whose page is older than the last change of `subject`.
pub(super) async fn check_version(
    tx: &mut Tx,
    actor: Actor<'_>,
    subject: &impl Audited,
) -> Result<()> {
    let Actor::User(user) = actor else {
        return Ok(());
    };
    let Some(version) = user.page_version else {
        return Ok(());
    };
    let planned = entry(actor, "", subject, Changes::new());
    let Some(newer) = tx.newer_audit_entry(&planned, version).await? else {
        return Ok(());
    };
    let who = match newer.actor_id == Some(user.id) {
        true => "you have",
        false => &format!("{} has", newer.actor),
    };
    Err(ServiceError::Outdated(format!(
        "nothing was done, because {who} changed “{}” since this page was opened. \
         Subscriptions › Changes shows how. If you send the form again, it goes ahead and may undo that change",
        newer.subject_name
    )))
}

/// Records that something is created, changed or deleted. A change of no key is left out.
pub(crate) async fn change<'a, T: Audited>(
    tx: &mut Tx,
    actor: impl Into<Actor<'a>>,
    before: Option<&T>,
    after: Option<&T>,
) -> Result<()> {
    changes(tx, actor, &[(before, after)]).await
}

/// As [`change`], for many pairs of before and after.
pub(super) async fn changes<'a, T: Audited>(
    tx: &mut Tx,
    actor: impl Into<Actor<'a>>,
    pairs: &[(Option<&T>, Option<&T>)],
) -> Result<()> {
    let (actor, mut entries) = (actor.into(), Vec::new());
    let defaults = T::defaults(tx.id_prefix());
    for &(before, after) in pairs {
        let changes = difference(before, after, &defaults, tx.id_prefix());
        let (action, subject) = match (before, after) {
            (None, Some(new)) => ("created", new),
            (Some(old), None) => ("deleted", old),
            (Some(old), Some(new)) if !changes.is_empty() => {
                if old.subject().owner != new.subject().owner {
                    entries.push(entry(actor, "handed_over", old, Changes::new()));
                }
                ("changed", new)
            }
            _ => continue,
        };
        if let Some(old) = before {
            check_version(tx, actor, old).await?;
        }
        entries.push(entry(actor, action, subject, changes));
    }
    Ok(tx.add_audit_entries(entries).await?)
}

/// Records an action that changes no key that can be shown.
pub(super) async fn action<'a>(
    tx: &mut Tx,
    actor: impl Into<Actor<'a>>,
    action: &str,
    subject: &impl Audited,
) -> Result<()> {
    let actor = actor.into();
    check_version(tx, actor, subject).await?;
    let entry = entry(actor, action, subject, Changes::new());
    Ok(tx.add_audit_entries(vec![entry]).await?)
}

/// The keys whose values differ, with secrets hidden. Of something that is created or deleted, those
/// that don't have their default.
pub(super) fn difference<T: Audited>(
    before: Option<&T>,
    after: Option<&T>,
    defaults: &Value,
    prefix: &IdPrefix,
) -> Changes {
    let stored = [before, after].map(|one| one.map(|one| one.json(prefix)));
    let whole = (stored.each_ref()).map(|json| json.as_ref().unwrap_or(defaults));
    let keys = BTreeSet::from_iter(
        whole
            .iter()
            .flat_map(|json| json.as_object())
            .flat_map(|keys| keys.keys()),
    );
    let redacted =
        [before, after].map(|one| one.map_or(Some(Value::Null), |one| one.without_secrets(prefix)));
    let shown =
        |side: usize, key: &str| redacted[side].as_ref().unwrap_or(whole[side])[key].clone();
    let changed = keys
        .into_iter()
        .filter(|key| whole[0][key] != whole[1][key]);
    Changes::from_iter(changed.map(|key| {
        let (from, to) = (shown(0, key), shown(1, key));
        (key.clone(), ValueChange { from, to })
    }))
}

fn entry(actor: Actor, action: &str, subject: &impl Audited, changes: Changes) -> AuditEntry {
    let (actor_id, actor) = match actor {
        Actor::User(user) => (Some(user.id), user.email.as_str()),
        Actor::Visitor(address) => (None, address),
        Actor::SingleSignOn => (None, "single sign-on"),
        Actor::CommandLine => (None, "the command line"),
        Actor::Configuration => (None, "the configuration file"),
    };
    let subject = subject.subject();
    AuditEntry {
        id: Id::default(),
        at: Time::now(),
        actor_id,
        actor: actor.to_owned(),
        owner: subject.owner,
        for_admins: subject.for_admins,
        action: action.to_owned(),
        subject_kind: subject.kind.to_owned(),
        subject: subject.id,
        subject_name: subject.name.to_owned(),
        changes,
    }
}

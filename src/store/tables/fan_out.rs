//! Copying notices to many channels, in bounded steps.
//!
//! One event that matches 20,000 subscriptions of 99 channels makes two million notices. Its
//! transaction stores only 20,000 rows, each with a list of `recipients`, and later transactions
//! replace those with a row for each channel. While an owner has such rows, all their new notices
//! queue behind them, so every channel still gets its notices in order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::notices::{NOTICE_COLUMNS, notice_row, pace};
use crate::engine::{Detail, NewNotice};
use crate::model::{Id, NoticeKind, Time};
use crate::store::db::columns::{Argument, Cell};
use crate::store::db::rows::{Row, flatten, from_row};
use crate::store::db::transaction::ROWS_PER_CHUNK;
use crate::store::{Db, Result, Tx};

/// How many copies a transaction writes at once, beyond one for each of its new notices.
const MAX_IMMEDIATE_COPIES: usize = 3000;
/// Another owner's push and its report each wait for one step.
const COPIES_PER_STEP: usize = 600;
const NOTICES_PER_READ: i64 = 50;

struct DeferredNotice {
    notice: NewNotice,
    at: Time,
}

from_row! { DeferredNotice { at; notice: flatten } }
from_row! { NewNotice {
    id, subscription, incident, event, kind, degraded, origin;
    channels: |row| row.get("recipients"), pace: pace, detail: detail
} }

fn detail(row: &Row) -> Result<Detail> {
    row.get("detail").map(Option::unwrap_or_default)
}

impl Db {
    /// The first owner after this one who has notices that await their fan-out.
    pub async fn next_owner_to_fan_out(&mut self, after: Id) -> Result<Option<Id>> {
        let sql = "SELECT min(channel) FROM notices WHERE recipients IS NOT NULL AND channel > $1";
        self.value(sql, &[&after]).await
    }

    async fn owners_of_channels(&mut self, channels: BTreeSet<Id>) -> Result<HashMap<Id, Id>> {
        let sql = "SELECT id, owner FROM channels WHERE id IN (…)";
        let rows: Vec<(Id, Id)> = self.all_in(sql, &[], &Vec::from_iter(channels)).await?;
        Ok(rows.into_iter().collect())
    }
}

impl Tx {
    /// Stores the notices whose fan-out must wait, and returns the others.
    pub(super) async fn defer_fan_out<'n>(
        &mut self,
        notices: &'n [NewNotice],
        now: Time,
    ) -> Result<impl Iterator<Item = &'n NewNotice> + use<'n>> {
        let owners = self.owners_to_defer(notices).await?;
        let owner_of = move |notice: &NewNotice| owners.get(notice.channels.first()?).copied();
        let sql = format!("INSERT INTO notices ({NOTICE_COLUMNS}, recipients) VALUES (…)");
        let mut reminders = Vec::new();
        for chunk in notices.chunks(ROWS_PER_CHUNK) {
            let mut rows = Vec::<[Cell; 12]>::new();
            for notice in chunk {
                let Some(owner) = owner_of(notice) else {
                    continue;
                };
                let mut cells = notice_row(notice, notice.id, owner, now).into_iter();
                rows.push(std::array::from_fn(|_| {
                    cells.next().unwrap_or_else(|| notice.channels.cell())
                }));
                reminders.extend((notice.kind == NoticeKind::Reminder).then_some(notice.id));
            }
            self.run_rows(&sql, rows).await?;
        }
        self.merge_reminders(&reminders).await?;
        Ok((notices.iter()).filter(move |notice| owner_of(notice).is_none()))
    }

    /// The owners who have deferred notices already, or too many copies among these. They are listed
    /// by the first channel of each of their notices.
    async fn owners_to_defer(&mut self, notices: &[NewNotice]) -> Result<HashMap<Id, Id>> {
        let extra_copies = |notice: &NewNotice| notice.channels.len().saturating_sub(1);
        let fits = notices.iter().map(extra_copies).sum::<usize>() <= MAX_IMMEDIATE_COPIES;
        if notices.is_empty()
            || (fits && self.next_owner_to_fan_out(Id::default()).await?.is_none())
        {
            return Ok(HashMap::new());
        }
        let first_channel = |notice: &NewNotice| notice.channels.first().copied();
        let channels = notices.iter().filter_map(first_channel).collect();
        let mut owners = self.owners_of_channels(channels).await?;
        let mut copies: BTreeMap<Id, usize> = BTreeMap::new();
        for notice in notices {
            if let Some(owner) = first_channel(notice).and_then(|channel| owners.get(&channel)) {
                *copies.entry(*owner).or_default() += extra_copies(notice);
            }
        }
        let sql = "SELECT id FROM owners WHERE id IN (…) AND (
            SELECT min(n.id) FROM notices n WHERE n.recipients IS NOT NULL AND n.channel = owners.id) IS NOT NULL";
        let behind: Vec<(Id,)> =
            (self.all_in(sql, &[], &Vec::from_iter(copies.keys().copied()))).await?;
        let (behind, share) = (
            BTreeSet::from_iter(behind),
            MAX_IMMEDIATE_COPIES / copies.len().max(1),
        );
        owners.retain(|_, owner| behind.contains(&(*owner,)) || (!fits && copies[owner] > share));
        Ok(owners)
    }

    /// Replaces the oldest of an owner's deferred notices with their copies.
    pub async fn fan_out(&mut self, owner: Id) -> Result<()> {
        let sql = "SELECT * FROM notices WHERE recipients IS NOT NULL AND channel = $1 AND id > $2
                   ORDER BY id LIMIT $3";
        let (mut deferred, mut copies) = (Vec::<DeferredNotice>::new(), 0);
        while copies < COPIES_PER_STEP {
            let after = deferred.last().map_or(Id::default(), |one| one.notice.id);
            let page: Vec<DeferredNotice> =
                self.all(sql, &[&owner, &after, &NOTICES_PER_READ]).await?;
            if page.is_empty() {
                break;
            }
            deferred.extend(page.into_iter().take_while(|one| {
                let has_room = copies < COPIES_PER_STEP;
                copies += one.notice.channels.len();
                has_room
            }));
        }
        let ids = Vec::from_iter(deferred.iter().map(|one| one.notice.id));
        self.delete_notices(&ids).await?;
        // Deleting a user deletes all their channels, and nothing else deletes any.
        let sql = "SELECT id FROM channels WHERE owner = $1 LIMIT 1";
        if !self.exists(sql, &[&owner]).await? {
            return Ok(());
        }
        self.add_copies(&Vec::from_iter(
            deferred.iter().map(|one| (&one.notice, one.at)),
        ))
        .await
    }
}

//! The queues in which a channel's notices wait for a report, one for each pace.

use std::collections::{BTreeSet, HashMap};

use super::notices::{PaceKey, pace};
use crate::engine::ReportPace;
use crate::engine::reporting::NoticeQueue;
use crate::model::{Id, Time};
use crate::store::db::columns::row;
use crate::store::db::rows::from_row;
use crate::store::page::first_by_key;
use crate::store::{Db, Result, Tx};

pub(crate) struct WaitingNotice {
    pub id: Id,
    pub pace: ReportPace,
    /// The bytes of its event and its detail.
    pub size: i64,
}

from_row! { WaitingNotice { id, size; pace: pace } }
from_row! { NoticeQueue { waiting_since, reported_at; pace: pace } }

const WAITING_COLUMNS: &str = "n.id, n.channel, n.pace, CAST(coalesce(octet_length(n.detail), 0)
    + coalesce((SELECT octet_length(e.xml) + coalesce(octet_length(e.previous_xml), 0) FROM events e WHERE e.id = n.event), 0) AS BIGINT) AS size";

impl Db {
    pub async fn notice_queues(&mut self, channel: Id) -> Result<Vec<NoticeQueue>> {
        let sql = "SELECT * FROM notice_queues WHERE channel = $1";
        self.all(sql, &[&channel]).await
    }

    /// By channel.
    pub async fn notice_queues_of(
        &mut self,
        channels: &[Id],
    ) -> Result<HashMap<Id, Vec<NoticeQueue>>> {
        let sql = "SELECT * FROM notice_queues WHERE channel IN (…)";
        self.all_grouped(sql, "channel", &[], channels).await
    }

    /// The oldest notices that wait in these queues.
    pub async fn waiting_notices(
        &mut self,
        channel: Id,
        paces: &[ReportPace],
        limit: usize,
    ) -> Result<Vec<WaitingNotice>> {
        let sql = format!(
            "SELECT {WAITING_COLUMNS} FROM notices n
             WHERE n.report IS NULL AND n.channel = $1 AND n.pace = $2 ORDER BY n.id LIMIT $3"
        );
        let (mut waiting, limit) = (Vec::<WaitingNotice>::new(), limit as i64);
        for pace in paces {
            waiting.extend(self.all(&sql, &[&channel, &PaceKey(*pace), &limit]).await?);
        }
        Ok(first_by_key(waiting, limit, |notice| notice.id))
    }

    /// By channel, all waiting notices of those of the channels that have from 1 to `max`.
    pub async fn short_notice_queues(
        &mut self,
        channels: &[Id],
        max: i64,
    ) -> Result<HashMap<Id, Vec<WaitingNotice>>> {
        let sql = format!(
            "SELECT {WAITING_COLUMNS} FROM notices n WHERE n.report IS NULL AND n.channel IN (
                 SELECT c.id FROM channels c WHERE c.id IN (…) AND (
                     SELECT w.id FROM notices w WHERE w.report IS NULL AND w.channel = c.id LIMIT 1 OFFSET $1) IS NULL)
             ORDER BY n.channel, n.id"
        );
        self.all_grouped(&sql, "channel", &[&max], channels).await
    }
}

impl Tx {
    /// Takes pairs of a notice and its report.
    pub async fn assign_notices(&mut self, assignments: &[(Id, Id)]) -> Result<()> {
        let rows = assignments.iter().map(|(id, report)| row![*id, *report]);
        let sql = "UPDATE notices SET report = v.column2 FROM (VALUES (…)) AS v WHERE notices.id = v.column1";
        self.run_rows(sql, rows.collect()).await
    }

    /// Takes each queue's channel and pace, and a time that restarts its interval between reports.
    pub async fn mark_queues_empty(
        &mut self,
        queues: &[(Id, ReportPace, Option<Time>)],
    ) -> Result<()> {
        let rows = (queues.iter()).map(|(channel, pace, at)| row![*channel, PaceKey(*pace), *at]);
        let sql = "UPDATE notice_queues SET waiting_since = NULL, reported_at = coalesce(v.column3, reported_at)
                   FROM (VALUES (…)) AS v WHERE channel = v.column1 AND pace = v.column2";
        self.run_rows(sql, rows.collect()).await
    }

    pub(in crate::store) async fn mark_queues_waiting(
        &mut self,
        queues: BTreeSet<(Id, ReportPace)>,
        now: Time,
    ) -> Result<()> {
        if let Some(deferred) = &mut self.deferred {
            deferred.notice_queues.extend(queues);
            deferred.waiting_since = now;
            return Ok(());
        }
        let rows = queues
            .iter()
            .map(|(channel, pace)| row![*channel, PaceKey(*pace), now]);
        let sql = "INSERT INTO notice_queues (channel, pace, waiting_since) VALUES (…)
                   ON CONFLICT (channel, pace) DO UPDATE SET waiting_since = excluded.waiting_since
                   WHERE notice_queues.waiting_since IS NULL";
        self.run_rows(sql, rows.collect()).await?;
        for (channel, _) in queues.iter().filter(|(_, pace)| pace.gather.is_some()) {
            self.wake_channel(*channel).await?;
        }
        let mut channels: Vec<Id> = queues.iter().map(|(channel, _)| *channel).collect();
        channels.dedup();
        let sql = "UPDATE channels SET due_at = $1 + (SELECT gather FROM owners WHERE id = channels.owner)
                WHERE id IN (…) AND kind <> 'link'
                  AND (due_at IS NULL OR due_at > $1 + (SELECT gather FROM owners WHERE id = channels.owner))
                RETURNING id";
        let sooner: Vec<(Id,)> = self.all_in(sql, &[&now], &channels).await?;
        self.wakes_outbox |= !sooner.is_empty();
        Ok(())
    }
}

//! Queries for messages: finished episodes, failed templates, and edited channels.

use super::notices::{REPORTED_NOTICES, ReportedNotice};
use super::reports::ReportRecord;
use super::subscriptions::SubscriptionRecord;
use super::tokens::Purpose;
use crate::model::{Id, NoticeKind, Time};
use crate::store::{Db, Result, Tx};

impl Db {
    /// The ID, the kind and the incident of each of a report's notices, oldest first. The incident
    /// is given only if the notice has hours of delivery, and its state was over before the report
    /// was made. Empty if none of the notices has hours.
    pub async fn notices_with_finished_incidents(
        &mut self,
        report: &ReportRecord,
    ) -> Result<Vec<(Id, NoticeKind, Option<Id>)>> {
        let sql = "SELECT n.id, n.kind, i.id FROM notices n LEFT JOIN incidents i
                ON i.id = n.incident AND n.pace LIKE '%/%/%' AND i.closed_at <= $2 AND i.ending <> 'news'
            WHERE n.report = $1 AND EXISTS (SELECT 1 FROM notices WHERE report = $1 AND pace LIKE '%/%/%')
            ORDER BY n.id";
        self.all(sql, &[&report.id, &report.created_at]).await
    }

    pub async fn notices_by_id(&mut self, ids: &[Id]) -> Result<Vec<ReportedNotice>> {
        let sql = format!("{REPORTED_NOTICES} WHERE n.id IN (…)");
        let mut notices: Vec<ReportedNotice> = self.all_in(&sql, &[], ids).await?;
        notices.sort_by_key(|notice| notice.id);
        Ok(notices)
    }
}

impl Tx {
    /// Voids the links that would confirm a channel's earlier address.
    pub async fn delete_verification_links(&mut self, channel: Id) -> Result<()> {
        let sql = "DELETE FROM tokens WHERE purpose = $1 AND subject = $2";
        self.run(sql, &[&Purpose::Channel, &channel.to_string()])
            .await
    }

    /// Ends the wait of a channel's pending reports, after an edit that may have mended the channel.
    pub async fn retry_reports_now(&mut self, channel: Id, now: Time) -> Result<()> {
        let sql = "UPDATE reports SET due_at = $2, expedite_from = $2 WHERE state = 'pending' AND channel = $1";
        self.run(sql, &[&channel, &now]).await
    }

    /// Returns whether this is the first problem of the subscription as it is saved now.
    pub async fn set_subscription_template_problem(
        &mut self,
        record: &SubscriptionRecord,
        problem: &str,
    ) -> Result<bool> {
        let sql = "UPDATE subscriptions SET template_problem = $3 WHERE id = $1 AND version = $2 AND template_problem IS NULL";
        Ok(self
            .count_changed(sql, &[&record.id, &record.version, &problem])
            .await?
            > 0)
    }
}

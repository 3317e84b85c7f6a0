//! Recording the attempts to deliver reports, and what they say about their channels.

use std::collections::HashMap;

use super::channel::SendOutcome;
use super::urls::Urls;
use super::{channel_health, retry};
use crate::model::{Id, Span, Time};
use crate::store::{Attempt, ReportRecord, ReportState, Result, Tx};

/// A report keeps only its latest attempts, because a channel may fail for ever.
const MAX_KEPT_ATTEMPTS: i64 = 50;

/// By channel, the report that keeps failing in a way that may be its own fault.
pub(super) type StuckReports = HashMap<Id, Id>;

pub(super) struct FinishedAttempt {
    pub report: Id,
    pub outcome: SendOutcome,
    /// Whether the channel was failing before the attempt.
    pub was_failing: bool,
}

pub(super) struct Recorder {
    /// `delivery.retry`.
    pub retry_delays: Vec<Span>,
    pub urls: Urls,
}

impl Recorder {
    /// Records attempts on distinct channels, and updates their reports and channels.
    pub async fn record(
        &self,
        tx: &mut Tx,
        finished: &[FinishedAttempt],
        now: Time,
    ) -> Result<StuckReports> {
        let delays = &self.retry_delays;
        let finished = HashMap::<_, _>::from_iter(finished.iter().map(|one| (one.report, one)));
        let (mut attempts, mut stuck) = (Vec::new(), StuckReports::new());
        // The reports are read again: a user may have replayed or erased one during its attempt.
        for mut report in (tx.reports_by_id(&Vec::from_iter(finished.keys().copied()))).await? {
            let mut outcome = finished[&report.id].outcome.clone();
            report.state = retry::apply(&outcome, &mut report.schedule, delays, now);
            if retry::is_stuck(&outcome, report.schedule, delays) {
                stuck.insert(report.channel, report.id);
                if tx.is_overtaken(&report).await? {
                    let detail =
                        format!("{}, though a later report was accepted", outcome.detail());
                    (report.state, outcome) = (ReportState::Failed, SendOutcome::refused(detail));
                }
            }
            attempts.push((report, outcome));
        }
        store(tx, &mut attempts, now).await?;
        for (report, outcome) in &attempts {
            if (!outcome.is_delivered() || finished[&report.id].was_failing)
                && let Some(mut channel) = tx.channel(report.channel).await?
            {
                let is_exhausted = retry::is_exhausted(report.schedule, delays);
                channel_health::update(tx, &self.urls, &mut channel, outcome, is_exhausted, now)
                    .await?;
            }
        }
        Ok(stuck)
    }
}

/// Stores reports in the states in which attempts have left them, and adds those to their history.
pub(super) async fn store(
    tx: &mut Tx,
    attempts: &mut [(ReportRecord, SendOutcome)],
    now: Time,
) -> Result<()> {
    let (mut reports, mut history) = (Vec::new(), Vec::new());
    for (report, outcome) in &mut *attempts {
        report.finished_at = (report.state != ReportState::Pending).then_some(now);
        reports.push(report.clone());
        history.push(Attempt {
            report: report.id,
            at: now,
            delivered: outcome.is_delivered(),
            detail: outcome.detail().to_owned(),
        });
    }
    tx.put_reports(&reports).await?;
    tx.add_attempts(&history).await?;
    for failed in history.iter().filter(|attempt| !attempt.delivered) {
        tx.trim_attempts(failed.report, MAX_KEPT_ATTEMPTS).await?;
    }
    Ok(())
}

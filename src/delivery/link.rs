//! The outbox of a link, which the downstream broker pulls from.

use super::Outbox;
use super::channel::Outcome;
use super::queue::cut;
use crate::engine::Lane;
use crate::model::{Id, NoticeKind, Time};
use crate::sources::Passed;
use crate::store::{Channel, Page, ReportedNotice, Result};

impl Outbox {
    /// Marks the report `stored` as delivered, and returns the next with its changes for `node`.
    pub async fn hand_over(
        &self,
        channel: &mut Channel,
        stored: Option<Id>,
        node: &str,
    ) -> Result<Option<(Id, Vec<Passed>)>> {
        let mut db = self.store.read().await?;
        let is_idle = db.pending_reports(channel.id, 1).await?.is_empty()
            && db
                .gatherings(channel.id)
                .await?
                .iter()
                .all(|gathering| gathering.waiting_since.is_none());
        drop(db);
        if is_idle {
            return Ok(None);
        }
        let (mut tx, now) = (self.store.write_briefly().await?, Time::now());
        let mut front = tx.pending_reports(channel.id, 1).await?.pop();
        if let Some(report) = front.take_if(|report| Some(report.id) == stored) {
            let outcome = Outcome::Delivered {
                detail: "stored downstream".to_owned(),
            };
            self.settle(&mut tx, channel, report, &outcome, now).await?;
            front = tx.pending_reports(channel.id, 1).await?.pop();
        }
        if front.is_none() {
            let lanes: Vec<Lane> = tx
                .gatherings(channel.id)
                .await?
                .iter()
                .map(|gathering| gathering.lane)
                .collect();
            front = cut(&mut tx, channel, &lanes, now).await?;
        }
        tx.commit().await?;
        let Some(report) = front else {
            return Ok(None);
        };
        let notices = self
            .store
            .read()
            .await?
            .notices_of_report(report.id, Page::ALL)
            .await?;
        let changes = tokio::task::block_in_place(|| {
            notices
                .into_iter()
                .filter_map(|notice| self.pass(notice, node))
                .collect()
        });
        Ok(Some((report.id, changes)))
    }

    /// An event that has passed `node` before goes as gone instead. That ends a loop, and leaves no
    /// copy there that two brokers would keep each other believing in.
    fn pass(&self, notice: ReportedNotice, node: &str) -> Option<Passed> {
        let xml = match notice.kind {
            NoticeKind::Matched | NoticeKind::Changed | NoticeKind::Restored => notice
                .event
                .passed_on(&self.store.id_prefix().0, node, &self.language.limits),
            NoticeKind::Gone => None,
            _ => return None,
        };
        Some(Passed {
            key: notice.event.key,
            xml,
        })
    }
}

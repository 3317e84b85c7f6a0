//! Turning a stored report into everything that a channel needs to render it.

use std::sync::Arc;

use super::channel::{Batching, ChannelKindExt, Notice, Report, Transport, batching};
use super::content::Content;
use super::urls::{SignedAction, Urls};
use super::values::notice_values;
use crate::engine::{Detail, Language, WithdrawalReason};
use crate::model::{Id, NoticeKind, Time};
use crate::store::{Channel, Owner, ReportRecord, ReportedNotice, Result, Store, Subscription};
use crate::xml::Event;

pub(super) struct Composer {
    pub store: Store,
    pub urls: Urls,
    pub language: Arc<Language>,
}

impl Composer {
    /// Also returns the subscription and the event's time of each notice whose latency is measured.
    pub async fn compose(
        &self,
        record: &ReportRecord,
        channel: &Channel,
        owner: &Owner,
        content: Content,
    ) -> Result<(Report, Vec<(Id, Time)>)> {
        let for_people = batching(channel.kind, &channel.settings) == Batching::Abridged;
        let Content {
            notices: stored,
            counts,
            subscriptions,
        } = content;
        let mut report = self.empty_report(
            self.store.id_prefix().show(record.id),
            record.created_at,
            channel,
            owner,
        );
        report.url = self.urls.page(format_args!("/reports/{}", report.id));
        report.omitted = (record.notices as usize).saturating_sub(stored.len());
        report.counts = counts;
        // Readers of a team's shared address must not be able to unsubscribe each other.
        if channel.kind.info().transport == Transport::Mail {
            let mut db = self.store.read().await?;
            if db.is_team(owner.id).await?
                && !db.addresses_of(owner.id).await?.contains(&channel.address)
            {
                report.unsubscribe_url = None;
            }
        }
        let origins = stored
            .iter()
            .filter_map(|notice| Some((notice.subscription, notice.origin?)))
            .collect();
        let pruned = Subscription::new("A deleted subscription", "", Vec::new());
        let notices = stored.into_iter().map(|stored| {
            let subscription = subscriptions.get(&stored.subscription).unwrap_or(&pruned);
            self.notice(stored, subscription, channel)
        });
        report.notices = if for_people {
            tokio::task::block_in_place(|| notices.collect())
        } else {
            notices.collect()
        };
        Ok((report, origins))
    }

    /// A sample report for testing a channel. It is not stored.
    pub fn sample(&self, channel: &Channel, owner: &Owner, now: Time) -> Report {
        let id = format!("{}-test-{}", self.store.id_prefix().show(channel.id), now.0);
        let mut report = self.empty_report(id.clone(), now, channel, owner);
        report.counts = vec![(NoticeKind::Matched, 1)];
        report.notices = vec![Notice {
            id: id.clone(),
            kind: NoticeKind::Matched,
            at: now,
            incident: Some(id.clone()),
            opened: Some(now),
            opening_report: None,
            degraded: false,
            detail: Detail::default(),
            subscription_id: id,
            subscription_name: "Test from Pathbell".to_owned(),
            event: Event::with_attributes(
                "Test",
                &channel.name,
                &[("Result", "this channel works")],
            ),
            values: vec![("Result".to_owned(), "this channel works".to_owned())],
            url: report.url.clone(),
            acknowledge_url: None,
        }];
        report
    }

    fn empty_report(&self, id: String, created: Time, channel: &Channel, owner: &Owner) -> Report {
        Report {
            id,
            created,
            notices: Vec::new(),
            omitted: 0,
            counts: Vec::new(),
            url: self.urls.page("/channels"),
            manage_url: self.urls.page("/subscriptions"),
            unsubscribe_url: Some(self.urls.signed(
                SignedAction::Unsubscribe {
                    channel: channel.id,
                },
                self.store.id_prefix(),
            )),
            time_zone: owner.zone(),
        }
    }

    fn notice(
        &self,
        mut stored: ReportedNotice,
        subscription: &Subscription,
        channel: &Channel,
    ) -> Notice {
        let prefix = self.store.id_prefix();
        let for_people = batching(channel.kind, &channel.settings) == Batching::Abridged;
        let reason = stored.detail.as_ref().and_then(|detail| detail.reason);
        if reason == Some(WithdrawalReason::AccessLost) {
            stored.event.xml.clear();
        }
        let acknowledge = |incident| {
            let channel = channel.id;
            self.urls
                .signed(SignedAction::Acknowledge { channel, incident }, prefix)
        };
        Notice {
            id: prefix.show(stored.id),
            kind: stored.kind,
            at: stored.at,
            incident: stored.incident.map(|id| prefix.show(id)),
            opened: stored.began_at,
            opening_report: stored.opening_report.map(|id| prefix.show(id)),
            degraded: stored.degraded,
            subscription_id: prefix.show(stored.subscription),
            subscription_name: subscription.name.clone(),
            values: if for_people {
                notice_values(&self.language, subscription, &stored)
            } else {
                Vec::new()
            },
            url: match stored.incident {
                Some(incident) => self
                    .urls
                    .page(format_args!("/incidents/{}", prefix.show(incident))),
                None => self.urls.page(format_args!(
                    "/subscriptions/{}",
                    prefix.show(stored.subscription)
                )),
            },
            acknowledge_url: stored
                .incident
                .filter(|_| for_people && stored.awaits_acknowledgement)
                .map(acknowledge),
            detail: stored.detail.unwrap_or_default(),
            event: stored.event,
        }
    }
}

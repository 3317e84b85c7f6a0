//! From a stored report to all that a channel needs to render it.

use std::collections::{BTreeSet, HashMap};

use jiff::tz::TimeZone;

use super::channel::{ABRIDGED_AFTER, MAX_WEBHOOK_NOTICES, Notice, Report};
use super::{Action, Outbox};
use crate::explain;
use crate::model::{ChannelKind, Id, NoticeKind, Time};
use crate::notify::{Language, Subscription, health};
use crate::store::{Channel, Owner, Page, ReportRecord, ReportedNotice, Result};
use crate::xml::{self, Event};

/// The labels and values by which a subscription matched an event, or no longer does.
pub(crate) fn telling_values(
    language: &Language,
    subscription: &Subscription,
    event: &Event,
    at: Time,
) -> Vec<(String, String)> {
    let (Ok(xpath), Ok(document)) = (
        language.compile(subscription),
        xml::read::parse(&event.xml, &language.limits),
    ) else {
        return Vec::new();
    };
    if event.event_type == health::EVENT_TYPE {
        // The error is what an admin needs, whatever the subscription compares.
        let attributes = document.descendants().flat_map(|node| node.attributes());
        return attributes
            .filter(|attribute| {
                matches!(attribute.name(), "Status" | "Error") && !attribute.value().is_empty()
            })
            .map(|attribute| (attribute.name().to_owned(), attribute.value().to_owned()))
            .collect();
    }
    let evidence = explain::evidence(&xpath, &document, language.environment(at));
    evidence
        .into_iter()
        .map(|found| (found.label, found.value))
        .collect()
}

impl Outbox {
    pub(super) async fn compose(
        &self,
        record: &ReportRecord,
        channel: &Channel,
        owner: &Owner,
    ) -> Result<Report> {
        let for_people = channel.kind != ChannelKind::Webhook;
        let limit = if for_people {
            ABRIDGED_AFTER
        } else {
            MAX_WEBHOOK_NOTICES
        } as i64;
        let mut db = self.store.read().await?;
        let stored = db
            .notices_of_report(record.id, Page { after: None, limit })
            .await?;
        let ids: BTreeSet<Id> = stored.iter().map(|notice| notice.subscription).collect();
        let subscriptions = db.subscriptions_by_id(&Vec::from_iter(ids)).await?;
        let subscriptions: HashMap<Id, Subscription> = subscriptions
            .into_iter()
            .map(|record| (record.id, record.settings))
            .collect();

        let mut report = self.empty_report(
            self.store.id_prefix().show(record.id),
            record.created_at,
            channel,
            owner,
        );
        report.url = self.links.page(format_args!("/reports/{}", record.id));
        report.omitted = (record.notices as usize).saturating_sub(stored.len());
        if for_people {
            report.counts = db
                .count_notices_by_kind(record.id)
                .await?
                .into_iter()
                .collect();
        }
        drop(db);
        let notices = stored.into_iter().filter_map(|stored| {
            let subscription = subscriptions.get(&stored.subscription)?;
            Some(self.notice(stored, subscription, channel))
        });
        report.notices = if for_people {
            tokio::task::block_in_place(|| notices.collect())
        } else {
            notices.collect()
        };
        Ok(report)
    }

    /// A report that shows what real ones look like, and is no part of history.
    pub(super) fn sample(&self, channel: &Channel, owner: &Owner, now: Time) -> Report {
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
            subscription_id: id,
            subscription_name: "Test from Pathbell".to_owned(),
            event: Event::about("Test", &channel.name, &[("Result", "this channel works")]),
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
            url: self.links.page("/channels"),
            manage_url: self.links.page("/subscriptions"),
            unsubscribe_url: self.links.signed(Action::Unsubscribe {
                channel: channel.id,
            }),
            time_zone: TimeZone::get(&owner.time_zone).unwrap_or(TimeZone::UTC),
        }
    }

    fn notice(
        &self,
        stored: ReportedNotice,
        subscription: &Subscription,
        channel: &Channel,
    ) -> Notice {
        let prefix = self.store.id_prefix();
        let for_people = channel.kind != ChannelKind::Webhook;
        let acknowledge = Action::Acknowledge {
            channel: channel.id,
            incident: stored.incident,
        };
        Notice {
            id: prefix.show(stored.id),
            kind: stored.kind,
            at: stored.at,
            incident: Some(prefix.show(stored.incident)),
            opened: Some(stored.began_at),
            opening_report: stored.opening_report.map(|id| prefix.show(id)),
            degraded: false,
            subscription_id: prefix.show(stored.subscription),
            subscription_name: subscription.name.clone(),
            values: if for_people {
                telling_values(&self.language, subscription, &stored.event, stored.at)
            } else {
                Vec::new()
            },
            event: stored.event,
            url: self
                .links
                .page(format_args!("/incidents/{}", stored.incident)),
            acknowledge_url: (for_people && stored.awaits_acknowledgement)
                .then(|| self.links.signed(acknowledge)),
        }
    }
}

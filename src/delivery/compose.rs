//! Turning a stored report into everything that a channel needs to render it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::affected;
use super::channel::{
    Batching, ChannelConfig, ChannelKindExt, Notice, RenderedTemplates, Report, Transport,
    batching, render_request,
};
use super::content::Content;
use super::notice_writer::NoticeWriter;
use super::template_problems;
use super::urls::{SignedAction, Urls};
use crate::engine::{Language, WithdrawalReason};
use crate::model::{Id, NoticeKind, Time};
use crate::store::{
    Channel, Owner, ReportRecord, ReportedNotice, Result, Store, Subscription, SubscriptionRecord,
};
use crate::xml::Event;
use crate::xpath::Moment;

pub(crate) fn channel_config(channel: &Channel) -> ChannelConfig {
    ChannelConfig {
        address: channel.address.clone(),
        secret: channel.secret.clone(),
        settings: channel.settings.clone(),
    }
}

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
        mut content: Content,
    ) -> Result<(Report, Vec<(Id, Time)>)> {
        let batching = batching(channel.kind, &channel.settings);
        let has_hours = |notice: &ReportedNotice| notice.pace.0.hours.is_some();
        if batching == Batching::Abridged
            && (content.omitted > 0 || content.notices.iter().any(has_hours))
        {
            content
                .fold_episodes(&mut self.store.read().await?, record)
                .await?;
        }
        let Content {
            notices: stored,
            counts,
            episodes,
            omitted,
            subscriptions,
        } = content;
        let mut report = self.empty_report(
            self.store.id_prefix().show(record.id),
            record.created_at,
            channel,
            owner,
        );
        report.url = self.urls.page(format_args!("/reports/{}", report.id));
        (report.counts, report.episodes, report.omitted) = (counts, episodes, omitted);
        if channel.kind.info().transport == Transport::Mail {
            self.adapt_team_mail(&mut report, channel).await?;
        }
        let origins = stored
            .iter()
            .filter_map(|notice| Some((notice.subscription, notice.origin?)))
            .collect();
        let pruned = Subscription::new("A deleted subscription", "", Vec::new());
        // A program gets the events, and no standard message.
        let zone = Some(report.time_zone.clone()).filter(|_| batching != Batching::Complete);
        let mut problems = BTreeMap::new();
        let has_templates = |notice: &ReportedNotice| {
            subscriptions
                .get(&notice.subscription)
                .is_some_and(|one| !one.templates.is_empty())
        };
        let may_block = zone.is_some() || stored.iter().any(has_templates);
        let mut pasts = HashMap::new();
        for notice in stored
            .iter()
            .filter(|one| zone.is_some() && !one.event.xml.is_empty())
        {
            let subscription = subscriptions.get(&notice.subscription).unwrap_or(&pruned);
            pasts.insert(notice.id, self.past(notice, subscription).await?);
        }
        let mut others = match zone {
            Some(_) => affected::other_subscriptions(&self.store, channel, &stored).await?,
            None => HashMap::new(),
        };
        let write = || {
            let mut writers = HashMap::new();
            for stored in stored {
                let (id, past) = (stored.subscription, pasts.remove(&stored.id));
                let subscription = subscriptions.get(&id).unwrap_or(&pruned);
                let others = others.remove(&stored.id);
                let mut notice = self.notice(stored, subscription, record, channel, zone.is_some());
                notice.earlier.extend(past.unwrap_or_default());
                let new_writer = || NoticeWriter::new(&self.language, subscription, zone.as_ref());
                writers
                    .entry(id)
                    .or_insert_with(new_writer)
                    .write(&mut notice);
                let others = others.map(|names| ("Also affects".to_owned(), names));
                notice.description.values.extend(others);
                problems.extend(notice.rendered.problem.clone().map(|problem| (id, problem)));
                report.notices.push(notice);
            }
            self.render_request(channel, &mut report);
        };
        match may_block {
            true => tokio::task::block_in_place(write),
            false => write(),
        }
        for (id, problem) in problems {
            template_problems::of_subscription(&self.store, &self.urls, id, &problem).await?;
        }
        if let Some(problem) = report.request.as_ref().and_then(|one| one.problem.as_ref()) {
            template_problems::of_channel(&self.store, &self.urls, channel, problem).await?;
        }
        Ok((report, origins))
    }

    /// A team's mail names the team, and has the time zone of the member that it goes to. The readers
    /// of a shared address must not be able to unsubscribe each other.
    async fn adapt_team_mail(&self, report: &mut Report, channel: &Channel) -> Result<()> {
        let mut db = self.store.read().await?;
        report.team = db.team_name(channel.owner).await?;
        if report.team.is_none() {
            return Ok(());
        }
        let members = db.members(channel.owner).await?;
        match (members.iter()).find(|one| one.email.eq_ignore_ascii_case(&channel.address)) {
            Some(member) => report.time_zone = db.owner(member.id).await?.zone(),
            None => report.unsubscribe_url = None,
        }
        Ok(())
    }

    /// What their subscriptions' templates give for these notices of a report, by notice.
    pub fn render_templates(
        &self,
        record: &ReportRecord,
        channel: &Channel,
        notices: &[ReportedNotice],
        subscriptions: &HashMap<Id, SubscriptionRecord>,
    ) -> HashMap<Id, RenderedTemplates> {
        let with_templates = Vec::from_iter(notices.iter().filter_map(|stored| {
            let subscription = &subscriptions.get(&stored.subscription)?.settings;
            (!subscription.templates.is_empty()).then_some((stored, subscription))
        }));
        if with_templates.is_empty() {
            return HashMap::new();
        }
        tokio::task::block_in_place(|| {
            let mut writers: HashMap<Id, NoticeWriter> = HashMap::new();
            let mut rendered = HashMap::new();
            for (stored, subscription) in with_templates {
                let mut notice = self.notice(stored.clone(), subscription, record, channel, false);
                writers
                    .entry(stored.subscription)
                    .or_insert_with(|| NoticeWriter::new(&self.language, subscription, None))
                    .write(&mut notice);
                rendered.insert(stored.id, notice.rendered);
            }
            rendered
        })
    }

    /// The events that `ago()` read when the notice was made, where history still has them. For an
    /// update or a cancellation, the event that it follows.
    async fn past(
        &self,
        notice: &ReportedNotice,
        subscription: &Subscription,
    ) -> Result<Vec<(Moment, String)>> {
        let event = &notice.event;
        if notice.kind == NoticeKind::Changed && event.xml.contains(" Follows=\"") {
            let mut db = self.store.read().await?;
            if let Some(xml) = db.superseded_event(&event.event_type, &event.key).await? {
                return Ok(vec![(Moment::Previous, xml)]);
            }
        }
        // This spares nearly every notice the parsing.
        let may_look_back = subscription.xpath.contains("ago") && subscription.group.is_none();
        let Some(Ok(xpath)) = may_look_back.then(|| subscription.compile(&self.language)) else {
            return Ok(Vec::new());
        };
        let moments = Vec::from_iter(xpath.moments());
        (self.store.read().await?)
            .past_of(&notice.event, &moments, notice.at)
            .await
    }

    /// A sample report for testing a channel. It is not stored.
    pub fn sample(&self, channel: &Channel, owner: &Owner, now: Time) -> Report {
        let id = format!("{}-test-{}", self.store.id_prefix().show(channel.id), now.0);
        let mut report = self.empty_report(id.clone(), now, channel, owner);
        let (label, result) = ("Result", "this channel works");
        let event = Event::with_attributes("Test", &channel.name, &[(label, result)]);
        let mut notice = Notice::sample(&id, "Test from Pathbell", event, report.url.clone(), now);
        notice.description.values = vec![(label.to_owned(), result.to_owned())];
        (report.notices, report.counts) = (vec![notice], vec![(NoticeKind::Matched, 1)]);
        self.render_request(channel, &mut report);
        report
    }

    fn render_request(&self, channel: &Channel, report: &mut Report) {
        report.request = render_request(
            channel.kind,
            &channel_config(channel),
            report,
            &self.language,
        );
    }

    fn empty_report(&self, id: String, created: Time, channel: &Channel, owner: &Owner) -> Report {
        let (url, manage_url) = (
            self.urls.page("/channels"),
            self.urls.page("/subscriptions"),
        );
        let unsubscribe = SignedAction::Unsubscribe {
            channel: channel.id,
        };
        Report {
            unsubscribe_url: Some(self.signed(unsubscribe, channel)),
            owner: owner.id.to_string(),
            ..Report::new(id, created, url, manage_url, owner.zone())
        }
    }

    fn signed(&self, action: SignedAction, channel: &Channel) -> String {
        (self.urls).signed(action, self.store.id_prefix(), channel.address_version)
    }

    fn notice(
        &self,
        mut stored: ReportedNotice,
        subscription: &Subscription,
        report: &ReportRecord,
        channel: &Channel,
        for_people: bool,
    ) -> Notice {
        let prefix = self.store.id_prefix();
        let reason = stored.detail.as_ref().and_then(|detail| detail.reason);
        if reason == Some(WithdrawalReason::AccessLost) {
            stored.event.xml.clear();
            stored.previous_xml = None;
        }
        let acknowledge = |incident| {
            let action = SignedAction::Acknowledge {
                channel: channel.id,
                incident,
            };
            self.signed(action, channel)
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
            ended: (stored.ending.zip(stored.closed_at)).filter(|(_, at)| *at <= report.created_at),
            has_hours: stored.pace.0.hours.is_some(),
            description: Default::default(),
            rendered: Default::default(),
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
            earlier: Vec::from_iter(stored.previous_xml.map(|xml| (Moment::Previous, xml))),
            inhibits: stored.inhibits,
            event: stored.event,
        }
    }
}

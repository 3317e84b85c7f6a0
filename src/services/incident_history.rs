//! Everything that is stored about one incident, from which `web` builds its timeline.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Result, ServiceError, Services, access};
use crate::engine::Acknowledgement;
use crate::engine::group::MAX_LISTED_MEMBERS;
use crate::engine::incident::LogEntry;
use crate::engine::reporting::NoticeQueue;
use crate::model::{Id, NoticeKind, Time};
use crate::store::history::ListedNotice;
use crate::store::{
    Attempt, Channel, IncidentRecord, ListedIncident, Mute, Owner, ReportRecord,
    SubscriptionRecord, User,
};
use crate::xml::Event;
use crate::xpath::Moment;

/// Only the latest reminders are loaded. Earlier ones are in the history of reports.
const MAX_REMINDERS: i64 = 50;

pub(crate) struct IncidentHistory {
    pub incident: IncidentRecord,
    pub subscription: SubscriptionRecord,
    /// `None` while the incident is held.
    pub opened_at: Option<Time>,
    pub owner: Owner,
    pub notices: Vec<ListedNotice>,
    /// Oldest first, including those that were replaced or have ended.
    pub acknowledgements: Vec<Acknowledgement>,
    /// The channels that were notified, and those that the subscription names.
    pub channels: BTreeMap<Id, Channel>,
    pub notice_queues: HashMap<Id, Vec<NoticeQueue>>,
    pub reports: HashMap<Id, ReportRecord>,
    pub attempts: Vec<Attempt>,
    /// The incident that holds this one back, or last did.
    pub cause: Option<ListedIncident>,
    /// The owner's mutes that apply to the subscription, if one has ever covered the incident.
    pub mutes: Vec<Mute>,
    /// How many open incidents this one holds back.
    pub inhibits: i64,
}

/// An event, with the earlier ones that the subscription compares it with.
pub(crate) struct EventWithPast {
    pub event: Event,
    pub earlier: Vec<(Moment, String)>,
}

pub(crate) async fn get(services: &Services, user: &User, id: Id) -> Result<IncidentHistory> {
    let missing = || ServiceError::NotFound("incident");
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    let incident = db.any_incident(&owners, id).await?.ok_or_else(missing)?;
    let subscription = db
        .subscriptions_by_id(&[incident.subscription])
        .await?
        .pop();
    let subscription = subscription.ok_or_else(missing)?;
    let notices = db.notices_of_incident(id, MAX_REMINDERS).await?;

    let (mut channels, mut notice_queues) = (BTreeMap::new(), HashMap::new());
    let channel_ids = incident
        .state
        .channels
        .iter()
        .chain(&subscription.settings.channels)
        .chain(notices.iter().map(|notice| &notice.channel));
    for id in channel_ids.copied().collect::<BTreeSet<Id>>() {
        channels.extend(db.channel(id).await?.map(|channel| (id, channel)));
        notice_queues.insert(id, db.notice_queues(id).await?);
    }
    let reported: BTreeSet<Id> = notices.iter().filter_map(|notice| notice.report).collect();
    let reported = Vec::from_iter(reported);
    let reports = db.reports_by_id(&reported).await?;
    let (log, inhibition) = (&incident.state.log, incident.state.inhibition);
    let cause = inhibition.map(|one| one.cause).or(log.last_cause());
    let mut mutes = match log.entries.iter().find(|one| one.1 == LogEntry::Muted) {
        Some((since, _)) => db.mutes_since(incident.owner, *since).await?,
        None => Vec::new(),
    };
    mutes.retain(|mute| mute.applies_to(subscription.id));
    Ok(IncidentHistory {
        opened_at: match incident.event {
            Some(event) => db.event_time(event).await?,
            None => None,
        },
        owner: db.owner(incident.owner).await?,
        reports: reports
            .into_iter()
            .map(|report| (report.id, report))
            .collect(),
        acknowledgements: db.acknowledgements(id).await?,
        attempts: db.attempts(&reported).await?,
        cause: match cause {
            Some(cause) => db.incident(&owners, cause).await?,
            None => None,
        },
        mutes,
        inhibits: db.count_inhibited(id).await?,
        incident,
        subscription,
        notices,
        channels,
        notice_queues,
    })
}

/// The event that opened an incident, and the latest event of its thing.
pub(crate) async fn events(
    services: &Services,
    user: &User,
    history: &IncidentHistory,
) -> Result<[Option<EventWithPast>; 2]> {
    let (incident, now) = (&history.incident, Time::now());
    let mut db = services.store.read().await?;
    // A former admin may still own incidents of a type that they can no longer read.
    let is_readable = access::may_read_thing(user, &incident.event_type, &incident.key);
    let has_past = is_readable && !incident.state.is_group;
    let moments = if has_past {
        &history.subscription.moments[..]
    } else {
        &[]
    };
    let (mut opening, mut latest) = (None, None);
    if let Some(copy) = incident.event
        && let Some(event) = db.event_copy(copy).await?
    {
        let mut earlier = db
            .past_of(&event, moments, history.opened_at.unwrap_or(now))
            .await?;
        earlier.extend(
            db.previous_of_copy(copy)
                .await?
                .map(|xml| (Moment::Previous, xml)),
        );
        opening = Some(EventWithPast { event, earlier });
    }
    let present = match (is_readable, incident.state.is_group) {
        (false, _) => None,
        (true, true) => db.group_event(incident, MAX_LISTED_MEMBERS).await?,
        (true, false) => (db
            .present_event(&incident.event_type, &incident.key)
            .await?)
            .map(|xml| Event {
                event_type: incident.event_type.clone(),
                key: incident.key.clone(),
                xml,
            }),
    };
    if let Some(event) = present {
        let earlier = db.past_of(&event, moments, now).await?;
        latest = Some(EventWithPast { event, earlier });
    }
    Ok([opening, latest])
}

impl IncidentHistory {
    pub fn omits_reminders(&self) -> bool {
        let reminders = self
            .notices
            .iter()
            .filter(|notice| notice.kind == NoticeKind::Reminder);
        reminders.count() as i64 >= MAX_REMINDERS
    }
}

//! Summaries of a user's incidents: grouped by subscription, recently closed, and counted over time.

use std::collections::{BTreeSet, HashMap};

use super::incident_history::IncidentHistory;
use super::{Result, Services, access, subscriptions};
use crate::engine::SourceRecord;
use crate::model::columns::LostColumn;
use crate::model::{Id, Severity, Span, Time};
pub(crate) use crate::store::history::{Bucket, IncidentGroup};
use crate::store::{IncidentRecord, ListedIncident, Page, SubscriptionRecord, User};
use crate::xml::Event;

/// One page of a group's incidents.
pub(crate) struct GroupIncidents {
    pub group: IncidentGroup,
    pub subscription: SubscriptionRecord,
    /// Newest first.
    pub incidents: Vec<IncidentRecord>,
    /// The latest event of each incident's thing, by incident, unless it is too large for a list.
    pub events: HashMap<Id, Event>,
    /// The incidents that hold some of these back.
    pub causes: HashMap<Id, ListedIncident>,
}

/// How many of a group's matching members a list names.
const MEMBERS_IN_LIST: usize = 5;

/// The counts of open and of held incidents, for each subscription that has any.
pub(crate) async fn groups(
    services: &Services,
    user: &User,
    severity: Option<Severity>,
) -> Result<Vec<IncidentGroup>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db.incident_groups(&owners, severity).await?)
}

/// Reads a page of incidents for each of some of the [`groups`].
pub(crate) async fn incidents_in(
    services: &Services,
    user: &User,
    mut groups: Vec<IncidentGroup>,
    severity: Option<Severity>,
    page: Page,
) -> Result<Vec<GroupIncidents>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    groups.retain(|group| owners.contains(&group.owner));
    let ids = Vec::from_iter(groups.iter().map(|group| group.subscription));
    let subscriptions = subscriptions::by_id(&mut db, ids).await?;
    let mut pages = Vec::new();
    for group in groups {
        let Some(subscription) = subscriptions.get(&group.subscription).cloned() else {
            continue;
        };
        let incidents = db.incidents_in_group(&group, severity, page).await?;
        let readable = incidents
            .iter()
            .filter(|incident| access::may_read_type(user, &incident.event_type));
        let ids = Vec::from_iter(readable.clone().map(|incident| incident.id));
        let mut events = db.small_present_events(&ids).await?;
        for incident in readable.filter(|incident| incident.state.is_group) {
            let event = db.group_event(incident, MEMBERS_IN_LIST).await?;
            events.extend(event.map(|event| (incident.id, event)));
        }
        let mut causes = HashMap::new();
        for cause in BTreeSet::from_iter(
            incidents
                .iter()
                .filter_map(|one| Some(one.state.inhibition?.cause)),
        ) {
            causes.extend(
                db.incident(&owners, cause)
                    .await?
                    .map(|listed| (cause, listed)),
            );
        }
        pages.push(GroupIncidents {
            group,
            subscription,
            incidents,
            events,
            causes,
        });
    }
    Ok(pages)
}

/// Closed incidents with their subscriptions, the most recently closed first.
pub(crate) async fn closed(
    services: &Services,
    user: &User,
    severity: Option<Severity>,
    page: Page,
) -> Result<Vec<(IncidentRecord, SubscriptionRecord)>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    let incidents = db.closed_incidents(&owners, severity, page).await?;
    let ids = Vec::from_iter(incidents.iter().map(|incident| incident.subscription));
    let subscriptions = subscriptions::by_id(&mut db, ids).await?;
    let with_subscription = |incident: IncidentRecord| {
        let subscription = subscriptions.get(&incident.subscription)?.clone();
        Some((incident, subscription))
    };
    Ok(incidents
        .into_iter()
        .filter_map(with_subscription)
        .collect())
}

pub(crate) async fn first_incident_time(services: &Services, user: &User) -> Result<Option<Time>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db.first_incident_time(&owners).await?)
}

/// How many incidents began and closed in each bucket of one `width`, from `start` to `end`.
pub(crate) async fn histogram(
    services: &Services,
    user: &User,
    start: Time,
    width: Span,
    end: Time,
) -> Result<Vec<Bucket>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db.incidents_over_time(&owners, start, width, end).await?)
}

/// The types whose stored things may be out of date.
pub(crate) struct OutdatedTypes {
    /// No source of the type is healthy.
    pub wholly: BTreeSet<String>,
    /// The type has a healthy source, but another is out, or a column or many things are lost.
    pub partly: BTreeSet<String>,
}

pub(crate) async fn outdated_types(services: &Services, user: &User) -> Result<OutdatedTypes> {
    let mut db = services.store.read().await?;
    let sources = db.sources().await?;
    let has_healthy_source = |event_type: &str| {
        sources
            .iter()
            .any(|source| source.event_type == event_type && source.is_healthy())
    };
    let may_read = |event_type: &String| access::may_read_type(user, event_type);
    let configured = sources.iter().filter(|source| source.is_configured());
    let types = configured.map(|source| source.event_type.clone());
    let wholly =
        BTreeSet::from_iter(types.filter(|name| may_read(name) && !has_healthy_source(name)));
    let with_outage = db
        .outages()
        .await?
        .into_keys()
        .filter(|outage| access::may_read_thing(user, &outage.event_type, &outage.source))
        .map(|outage| outage.event_type);
    let lacks_data = |source: &&SourceRecord| {
        source.is_configured()
            && (source.mass_loss_since.is_some() || !source.lost_columns().is_empty())
    };
    let lacking = sources
        .iter()
        .filter(lacks_data)
        .map(|source| source.event_type.clone());
    let partly = with_outage
        .chain(lacking)
        .filter(|name| may_read(name) && !wholly.contains(name))
        .collect();
    Ok(OutdatedTypes { wholly, partly })
}

/// Whether no healthy source reports the thing, or the group, of an incident that the user has been given.
pub(crate) async fn is_outdated(services: &Services, history: &IncidentHistory) -> Result<bool> {
    let (mut db, incident) = (services.store.read().await?, &history.incident);
    let sources = db.sources().await?;
    if incident.state.is_group {
        let grouping = history.subscription.settings.group.as_ref();
        let names_group =
            |column: &LostColumn| grouping.is_some_and(|one| column.is_read_by(&one.by));
        let is_fresh = |source: &SourceRecord| {
            source.event_type == incident.event_type
                && source.is_healthy()
                && !source.lost_columns().iter().any(names_group)
        };
        return Ok(!sources.iter().any(is_fresh));
    }
    let replicas = db
        .replicas_of_thing(&incident.event_type, &incident.key)
        .await?;
    let is_healthy = |name: &str| {
        sources
            .iter()
            .any(|source| source.name == name && source.is_healthy())
    };
    Ok(!replicas.is_empty() && !replicas.iter().any(|replica| is_healthy(&replica.source)))
}

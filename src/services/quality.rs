//! Data quality: what a type's sources offer, and whether subscriptions' expectations are met.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Result, ServiceError, Services, access, subscriptions};
use crate::model::{Id, Span, Time};
use crate::qoi::{
    self, CapabilityProfile, Expectation, Feedback, Forecast, Pace, Subscriber, ValueRange,
};
pub(crate) use crate::runtime::Assessment;
pub(crate) use crate::store::quality::{LoggedAdaptation, StoredSample};
use crate::store::{Page, SubscriptionRecord, User};

/// The types of the running sources.
pub(crate) fn types(services: &Services, user: &User) -> BTreeSet<String> {
    let running = services.runtime.running_sources();
    let types = running
        .iter()
        .map(|running| running.source().event_type().to_owned());
    types
        .filter(|name| access::may_read_type(user, name))
        .collect()
}

/// What each source of a type offers. A type that the user may not read has no sources.
pub(crate) async fn profiles(
    services: &Services,
    user: &User,
    event_type: &str,
) -> Result<Vec<CapabilityProfile>> {
    match access::may_read_type(user, event_type) {
        true => Ok(services.runtime.quality().profiles(event_type).await?),
        false => Ok(Vec::new()),
    }
}

/// A type's measured quality over a period, and what subscribers require of it.
pub(crate) struct QualityHistory {
    pub sources: Vec<(CapabilityProfile, Vec<StoredSample>)>,
    /// The distinct required ranges, by property.
    pub required: BTreeMap<String, Vec<ValueRange>>,
}

/// The history of the last `period`, with one sample for each `step`.
pub(crate) async fn history(
    services: &Services,
    user: &User,
    event_type: &str,
    period: Span,
    step: Span,
) -> Result<QualityHistory> {
    let profiles = profiles(services, user, event_type).await?;
    let mut required = BTreeMap::new();
    for capability in profiles.iter().flat_map(|profile| &profile.capabilities) {
        if let Entry::Vacant(entry) = required.entry(capability.property.clone()) {
            entry.insert(
                services
                    .runtime
                    .quality()
                    .required(event_type, &capability.property)
                    .await?,
            );
        }
    }
    let mut db = services.store.read().await?;
    let mut sources = Vec::new();
    for profile in profiles {
        let samples = db
            .samples(&profile.source, Time::now() - period, step)
            .await?;
        sources.push((profile, samples));
    }
    Ok(QualityHistory { sources, required })
}

/// The log of adaptations of a type's sources, newest first. With `subscription`, it includes the
/// adaptations that were made for that subscription alone.
pub(crate) async fn adaptations(
    services: &Services,
    user: &User,
    event_type: &str,
    subscription: Option<Id>,
    page: Page,
) -> Result<Vec<LoggedAdaptation>> {
    if let Some(id) = subscription {
        subscriptions::get(services, user, id).await?;
    }
    if !access::may_read_type(user, event_type) {
        return Ok(Vec::new());
    }
    Ok(services
        .store
        .read()
        .await?
        .adaptations(event_type, subscription, page)
        .await?)
}

/// Predicts whether some expectations could be met, and changes nothing. It assumes the profile of
/// `team` if the user is a member, and otherwise the user's own.
pub(crate) async fn dry_run(
    services: &Services,
    user: &User,
    team: Option<Id>,
    event_type: &str,
    expectations: Vec<Expectation>,
) -> Result<Forecast> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    let owner = access::choose_owner(user, &owners, team).unwrap_or(user.id);
    let profile = db.owner(owner).await?.profile;
    drop(db);
    let pace = Pace {
        gather: profile.gather,
        frequency: profile.frequency.period(),
    };
    let subscriber = Subscriber {
        event_type: access::readable_type(user, event_type).to_owned(),
        expectations,
        pace,
        paused: false,
    };
    services
        .runtime
        .quality()
        .dry_run(subscriber)
        .await?
        .map_err(ServiceError::invalid)
}

/// The states of some subscriptions' expectations.
pub(crate) struct Assessments(HashMap<Id, Assessment>);

impl Assessments {
    /// Expectations count as pending while the controller is starting, or has not seen them yet.
    pub fn remove_or_pending(&mut self, record: &SubscriptionRecord) -> Assessment {
        let saved = &record.settings.expectations;
        let assessed = self
            .0
            .remove(&record.id)
            .filter(|assessed| assessed.expectations.len() == saved.len());
        let pending = |expectation| Feedback {
            expectation,
            state: qoi::Satisfaction::Pending,
            reasons: Vec::new(),
            cause: None,
        };
        assessed.unwrap_or_else(|| Assessment {
            expectations: saved.iter().cloned().map(pending).collect(),
            satisfied_share: None,
        })
    }
}

pub(crate) async fn assess(services: &Services, records: &[SubscriptionRecord]) -> Assessments {
    let ids = records
        .iter()
        .filter(|record| has_expectations(record))
        .map(|record| record.id);
    Assessments(services.runtime.quality().assess(ids.collect()).await)
}

/// `None` if the controller has not assessed the subscription.
pub(crate) async fn assessment(
    services: &Services,
    user: &User,
    id: Id,
) -> Result<Option<Assessment>> {
    let record = subscriptions::get(services, user, id).await?;
    Ok(assess(services, &[record]).await.0.remove(&id))
}

/// Waits for the controller to decide on the expectations of subscriptions that were just saved.
pub(crate) async fn negotiate(services: &Services, records: &[SubscriptionRecord]) {
    if records.iter().any(has_expectations) {
        services.runtime.quality().negotiate().await;
    }
}

fn has_expectations(record: &SubscriptionRecord) -> bool {
    !record.settings.expectations.is_empty()
}

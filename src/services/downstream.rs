//! The upstream end of a link, through which another Pathbell pulls events.
//!
//! A link is an ordinary subscription with a channel of kind `link`. The channel's reports are not
//! sent: they wait until the downstream site pulls them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::channels;
use super::{Result, ServiceError, Services, access, subscriptions};
use crate::delivery::channel::ChannelConfig;
use crate::engine::outages::Outage;
use crate::engine::{GONE_TYPE, Repeat, WHOLE_EVENT};
use crate::model::{ChannelKind, Id, Span, Time};
use crate::qoi::{Excess, Expectation, ValueRange};
use crate::runtime::types_with_outage;
use crate::sources::{PullRequest, PullResponse};
use crate::store::{Channel, ChannelState, Db, Page, Subscription, User};

/// How long a pull waits for changes. New advice from downstream is delayed by as much.
const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns the link's next report. If there is none, waits for one, for the sources' next view, or
/// for the timeout.
pub(crate) async fn pull(
    services: &Services,
    user: &User,
    channel: Channel,
    pull: &PullRequest,
) -> Result<PullResponse> {
    let prefix = services.id_prefix();
    let stored = pull
        .progress
        .after
        .as_deref()
        .and_then(|cursor| prefix.read(cursor));
    let started = Instant::now();
    let event_type = access::readable_type(user, &pull.event_type);
    loop {
        let (stats, capabilities) = services.runtime.quality().offer(event_type).await?;
        let mut report = None;
        if is_following(services, channel.id).await? {
            report = services.outbox.pull(&channel, stored, &pull.node).await?;
        }
        // If the subscription was paused since the check, keep its `withdrawn` notices until it resumes.
        if report.is_some() && !is_following(services, channel.id).await? {
            report = None;
        }
        if report.is_none()
            && stats.views == pull.progress.views
            && started.elapsed() < LONG_POLL_TIMEOUT
        {
            services.runtime.quality().await_view(Span(250)).await?;
            continue;
        }
        // The downstream applies its own `blind_after`, so this site's is not awaited.
        let mut db = services.store.read().await?;
        let is_blind = is_blind(&mut db, user, event_type).await?;
        let (cursor, changes) = report
            .map(|(id, changes)| (prefix.show(id), changes))
            .unzip();
        return Ok(PullResponse {
            cursor,
            changes: changes.unwrap_or_default(),
            stats,
            capabilities,
            is_blind,
        });
    }
}

/// Whether the user lacks data of the type: a source is out, or they may read none.
async fn is_blind(db: &mut Db, user: &User, event_type: &str) -> Result<bool> {
    let is_readable = |outage: &Outage| {
        outage.event_type == event_type && access::may_read_thing(user, event_type, &outage.source)
    };
    let sources = db.sources().await?;
    let Some(source) = sources.iter().find(|one| one.event_type == event_type) else {
        return Ok(event_type != GONE_TYPE);
    };
    Ok(match source.is_builtin() {
        true => db.outages().await?.keys().any(is_readable),
        false => (types_with_outage(db, Time(i64::MAX)).await?).contains(&source.event_type),
    })
}

/// Whether the link's subscription is active, and has an incident for each thing that matches.
/// Otherwise a thing that is sent as matching could recover without a notice.
async fn is_following(services: &Services, channel: Id) -> Result<bool> {
    let mut db = services.store.read().await?;
    let caught_up = db.catch_up().await?.caught_up_version;
    let linked = db.subscription_of_link(channel).await?;
    Ok(linked.is_some_and(|record| !record.settings.paused && record.version <= caught_up))
}

/// Finds or creates a link, and updates its subscription to match the request. The downstream
/// site's advice becomes that subscription's expectation, and so reaches the publisher or the
/// next link upstream.
pub(crate) async fn open_link(
    services: &Services,
    user: &User,
    source: &str,
    pull: &PullRequest,
) -> Result<Channel> {
    services.require_ready()?;
    let address = format!("{} at {}", source, pull.node);
    let channels = services
        .store
        .read()
        .await?
        .channels_of(user.id, Page::ALL)
        .await?;
    let known = channels
        .into_iter()
        .find(|channel| channel.kind == ChannelKind::Link && channel.address == address);
    let channel = match known {
        Some(channel) => channel,
        None => {
            let config = ChannelConfig {
                address: address.clone(),
                ..ChannelConfig::default()
            };
            channels::insert(services, user, None, ChannelKind::Link, "", config).await?
        }
    };
    let require: BTreeMap<String, ValueRange> = pull
        .advice
        .iter()
        .map(|advice| {
            (
                advice.capability.clone(),
                ValueRange {
                    min: Some(advice.target),
                    max: None,
                },
            )
        })
        .collect();
    let expectation = Expectation {
        utility: 1.0,
        require,
        excess: Excess::Drop,
        suspended: false,
    };
    let wanted = Subscription {
        event_type: Some(pull.event_type.clone()),
        namespaces: pull.namespaces.clone(),
        watch: Some(WHOLE_EVENT.to_owned()),
        repeat: Repeat::Never,
        expectations: Vec::from_iter(
            Some(expectation).filter(|expectation| !expectation.require.is_empty()),
        ),
        ..Subscription::new(
            &crate::explain::builder::shortened(&format!("Link to {address}"), 200),
            &pull.filter,
            vec![channel.id],
        )
    };
    let linked = services
        .store
        .read()
        .await?
        .subscription_of_link(channel.id)
        .await?;
    match linked {
        Some(record) if record.settings.paused || channel.state != ChannelState::Active => {
            return Err(ServiceError::Forbidden(
                "the link's subscription is paused, or its channel disabled".into(),
            ));
        }
        Some(record) if record.settings == wanted => {}
        Some(record) => {
            let replace = |stored: &mut Subscription| {
                *stored = wanted.clone();
                Ok(())
            };
            subscriptions::edit(services, user, record.id, replace).await?;
        }
        None => subscribe_link(services, user, channel.id, wanted).await?,
    }
    Ok(channel)
}

async fn subscribe_link(
    services: &Services,
    user: &User,
    channel: Id,
    subscription: Subscription,
) -> Result<()> {
    for record in subscriptions::add(services, user, vec![subscription]).await? {
        let mut tx = services.store.write().await?;
        tx.put_link(channel, record.id).await?;
        tx.commit().await?;
    }
    Ok(())
}

//! Reading one thing.

use super::Explorer;
use crate::services::{Result, ServiceError, Services, access};
use crate::store::User;
use crate::store::browse::ReplicaSummary;

/// The XML of a thing's latest event.
pub(crate) async fn latest_event(
    services: &Services,
    user: &User,
    event_type: &str,
    key: &str,
) -> Result<String> {
    access::check_read_thing(user, event_type, key)?;
    let xml = services
        .store
        .read()
        .await?
        .present_event(event_type, key)
        .await?;
    xml.ok_or(ServiceError::NotFound("thing"))
}

/// The XML of a thing's latest event, and the sources that report the thing, its leader first.
pub(crate) async fn details(
    explorer: &Explorer<'_>,
    event_type: &str,
    key: &str,
) -> Result<(String, Vec<ReplicaSummary>)> {
    explorer.named(event_type)?;
    let mut db = explorer.services.store.read().await?;
    let xml = db.present_event(event_type, key).await?;
    let xml = xml.filter(|_| explorer.may_read(event_type, key));
    let xml = xml.ok_or(ServiceError::NotFound(
        "thing, or no source reports it any more",
    ))?;
    Ok((xml, db.replicas_of_thing(event_type, key).await?))
}

//! A file's table together with the thing that it stands for.

use super::names::is_numbered;
use super::tables::Table;
use crate::delivery::channel::{ChannelConfig, ChannelKindExt};
use crate::delivery::channel_config;
use crate::model::{ChannelKind, Id};
use crate::services::channel_json::NewChannelJson;
use crate::services::{Result, ServiceError, Services, channels};
use crate::store::{Channel, ChannelState, User};

pub(super) struct Entry<'a> {
    pub table: &'a Table,
    pub id: Id,
    pub owner: Id,
}

pub(super) struct PlannedChannel {
    pub id: Id,
    pub team: Option<Id>,
    pub kind: ChannelKind,
    pub name: String,
    pub config: ChannelConfig,
    /// `None` leaves its state as it is.
    pub enabled: Option<bool>,
}

impl Entry<'_> {
    /// A number that only tells things of the same name apart is not stored.
    pub fn name_to_store(&self, stored: &str) -> String {
        match is_numbered(&self.table.name, stored) {
            true => stored.to_owned(),
            false => self.table.name.clone(),
        }
    }

    /// The channel that the table asks for, unless the `stored` one is that already.
    pub fn channel(
        &self,
        services: &Services,
        user: &User,
        channel: NewChannelJson,
        stored: Option<&Channel>,
    ) -> Result<Option<PlannedChannel>> {
        let kind = channel.kind;
        if let Some(stored) = stored.filter(|stored| stored.kind != kind) {
            return Err(ServiceError::Invalid(format!(
                "kind: the channel of this name is of kind {}; give the new one another name",
                stored.kind
            )));
        }
        // The file is all that counts, except for a signing secret, which it can't have.
        let base = ChannelConfig {
            secret: stored
                .and_then(|one| one.secret.clone())
                .filter(|_| kind.info().secret.is_signing()),
            ..ChannelConfig::default()
        };
        let config = channels::configure(services, kind, &base, channel.options);
        // An error that names no key is about the address. With the key, it gets that key's line.
        let config = config.map_err(|error| {
            let cause = error.to_string();
            let first_word = cause.split(' ').next().unwrap_or_default();
            match (first_word.ends_with(':'), kind) {
                (true, _) => error,
                (false, ChannelKind::Email) => ServiceError::Invalid(format!("address: {cause}")),
                (false, _) => ServiceError::Invalid(format!("url: {cause}")),
            }
        })?;
        let name = stored.map_or(self.table.name.clone(), |one| self.name_to_store(&one.name));
        let is_disabled = stored.is_some_and(|one| one.state == ChannelState::Disabled);
        // A channel that a failure or its reader's own wish has disabled stays so.
        let has_problem = stored.is_some_and(|one| one.problem.is_some());
        let enabled = channel.enabled.or((!has_problem).then_some(true));
        let enabled = enabled.filter(|enabled| *enabled == is_disabled);
        if enabled.is_none()
            && stored.is_some_and(|one| one.name == name && channel_config(one) == config)
        {
            return Ok(None);
        }
        Ok(Some(PlannedChannel {
            id: self.id,
            team: Some(self.owner).filter(|owner| *owner != user.id),
            kind,
            name,
            config,
            enabled,
        }))
    }
}

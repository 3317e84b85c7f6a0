//! Adding and changing channels.

use super::activation::{activate, request_verification};
use super::lookup::{find, get, is_email, is_own_address};
use super::pagers::check_no_open_pages;
use crate::delivery::channel::{ChannelConfig, ChannelKindExt, ChannelOptions, display_address};
use crate::delivery::channel_config;
use crate::model::{ChannelKind, Id, Span, Time};
use crate::services::{Result, ServiceError, Services, access, audit, quotas, validate};
use crate::store::{Channel, ChannelState, Tx, User};

/// How long the old secret still signs after a rotation, so that the receiver has time to switch.
const ROTATION_OVERLAP: Span = Span::hours(24);
const OPEN_PAGES_ADVICE: &str = "pause its subscriptions and wait until they are resolved, or disable it and resolve them in PagerDuty";

pub(crate) struct NewChannel {
    pub team: Option<Id>,
    pub kind: ChannelKind,
    /// If empty, the address serves as the name.
    pub name: String,
    pub options: ChannelOptions,
}

#[derive(Default)]
pub(crate) struct ChannelChange {
    pub name: Option<String>,
    pub enabled: Option<bool>,
    pub options: ChannelOptions,
}

pub(crate) async fn add(services: &Services, user: &User, new: NewChannel) -> Result<Channel> {
    let config = configure(services, new.kind, &ChannelConfig::default(), new.options)?;
    insert(services, user, new.team, new.kind, &new.name, config).await
}

/// Adds a channel whose configuration is valid already.
pub(in crate::services) async fn insert(
    services: &Services,
    user: &User,
    team: Option<Id>,
    kind: ChannelKind,
    name: &str,
    config: ChannelConfig,
) -> Result<Channel> {
    let mut tx = services.store.write().await?;
    let blank = Channel::new(tx.next_id(), user.id, kind, name.to_owned(), String::new());
    let channel = insert_in(services, &mut tx, user, team, blank, config).await?;
    tx.commit().await?;
    Ok(channel)
}

/// `channel` has only its ID, its kind and its name yet.
pub(in crate::services) async fn insert_in(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    team: Option<Id>,
    mut channel: Channel,
    config: ChannelConfig,
) -> Result<Channel> {
    channel.address = validate::text("address", &config.address, 2000)?;
    channel.name = validate::text("name", &channel.name, 200)?;
    if channel.name.is_empty() {
        channel.name = display_address(channel.kind, &channel.address);
    }
    let owner = access::choose_owner(user, &access::owners(tx, user).await?, team)?;
    quotas::check_new_channel(services, tx, user, owner).await?;
    channel.owner = owner;
    (channel.secret, channel.settings) = (config.secret, config.settings);
    if is_email(&channel) {
        check_unique(tx, &channel).await?;
        request_verification(services, tx, user, &mut channel).await?;
    }
    tx.put_channel(&channel).await?;
    audit::change(tx, user, None, Some(&channel)).await?;
    Ok(channel)
}

/// Enabling another person's email address asks them to confirm it again, since they may have
/// unsubscribed.
pub(crate) async fn change(
    services: &Services,
    user: &User,
    id: Id,
    change: ChannelChange,
) -> Result<Channel> {
    let ChannelChange {
        name,
        enabled,
        options,
    } = change;
    // Templates are parsed before the write lock is taken, and again after a concurrent edit.
    let (mut tx, channel, config) = loop {
        let before = get(services, user, id).await?;
        let stored = channel_config(&before);
        let configured = |_| configure(services, before.kind, &stored, options.clone());
        let config = options.any_key().map(configured).transpose()?;
        let mut tx = services.store.write().await?;
        let channel = find(&mut tx, user, id).await?;
        if channel_config(&channel) == stored {
            break (tx, channel, config);
        }
    };
    let channel = change_in(services, &mut tx, user, channel, name, config, enabled).await?;
    tx.commit().await?;
    Ok(channel)
}

pub(in crate::services) async fn change_in(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    mut channel: Channel,
    name: Option<String>,
    config: Option<ChannelConfig>,
    enabled: Option<bool>,
) -> Result<Channel> {
    let before = channel.clone();
    if let Some(config) = config {
        reconfigure(services, tx, user, &mut channel, config).await?;
    }
    if let Some(name) = name {
        channel.name = validate::text("name", &name, 200)?;
        if channel.name.is_empty() {
            return Err(ServiceError::Invalid("name: a channel needs one".into()));
        }
    }
    match enabled {
        Some(true) if channel.address.is_empty() => {
            return Err(ServiceError::invalid(
                "url: it was lost with the secret key; enter it again",
            ));
        }
        Some(true) if channel.state == ChannelState::Active => {}
        Some(true) if is_email(&channel) && !is_own_address(user, &channel) => {
            request_verification(services, tx, user, &mut channel).await?;
        }
        Some(true) => activate(tx, &mut channel).await?,
        Some(false) => (channel.state, channel.problem) = (ChannelState::Disabled, None),
        None => {}
    }
    tx.put_channel(&channel).await?;
    audit::change(tx, user, Some(&before), Some(&channel)).await?;
    Ok(channel)
}

pub(in crate::services) fn configure(
    services: &Services,
    kind: ChannelKind,
    stored: &ChannelConfig,
    options: ChannelOptions,
) -> Result<ChannelConfig> {
    let configured = services
        .outbox
        .sender()
        .configure(kind, stored, options, &services.language);
    configured.map_err(ServiceError::Invalid)
}

/// Changes where and how a channel sends. It keeps its subscriptions, and its waiting reports are
/// tried again at once.
async fn reconfigure(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    channel: &mut Channel,
    config: ChannelConfig,
) -> Result<()> {
    let stored = channel_config(channel);
    if config == stored {
        return Ok(());
    }
    let is_moved = config.address != stored.address;
    if is_moved || config.secret != stored.secret {
        check_no_open_pages(tx, channel, OPEN_PAGES_ADVICE).await?;
    }
    if is_moved
        && tx
            .addresses_of(channel.owner)
            .await?
            .contains(&stored.address)
    {
        return Err(ServiceError::invalid(
            "address: this channel belongs to a user's own address; add another channel instead",
        ));
    }
    if channel.name == display_address(channel.kind, &stored.address) {
        channel.name = display_address(channel.kind, &config.address);
    }
    (channel.address, channel.secret, channel.settings) =
        (config.address, config.secret, config.settings);
    channel.template_problem = None;
    // Links that were sent to the old address must not act for the new one.
    channel.address_version += i64::from(is_moved);
    if is_moved && is_email(channel) {
        check_unique(tx, channel).await?;
        tx.delete_verification_links(channel.id).await?;
        request_verification(services, tx, user, channel).await?;
    } else if channel.problem.is_some() && channel.failing_since.is_some() {
        // The channel is failing, or was disabled because its address no longer existed.
        activate(tx, channel).await?;
    }
    tx.retry_reports_now(channel.id, Time::now()).await?;
    Ok(tx.wake_channel(channel.id).await?)
}

async fn check_unique(tx: &mut Tx, channel: &Channel) -> Result<()> {
    let others = tx.email_channels_of(channel.owner).await?;
    let is_same = |other: &Channel| {
        other.id != channel.id && other.address.eq_ignore_ascii_case(&channel.address)
    };
    match others.iter().any(is_same) {
        true => Err(ServiceError::Invalid(format!(
            "{} is one of your channels already",
            channel.address
        ))),
        false => Ok(()),
    }
}

pub(crate) async fn rotate_secret(services: &Services, user: &User, id: Id) -> Result<Channel> {
    let mut tx = services.store.write().await?;
    let mut channel = find(&mut tx, user, id).await?;
    let Some(secret) = channel.kind.info().secret.generate() else {
        return Err(ServiceError::Invalid(
            "only a webhook has a signing secret".into(),
        ));
    };
    audit::action(&mut tx, user, "secret_rotated", &channel).await?;
    channel.old_secret = channel.secret.replace(secret);
    channel.old_secret_until = Some(Time::now() + ROTATION_OVERLAP);
    tx.put_channel(&channel).await?;
    tx.commit().await?;
    Ok(channel)
}

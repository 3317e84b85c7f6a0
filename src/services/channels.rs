//! Channels: the addresses and URLs that an owner's reports are sent to.

use super::rate_limits::{self, LimitedAction};
use super::subscription_json::DefaultChannels;
use super::{Result, ServiceError, Services, access, audit, quotas, tokens, validate, warnings};
use crate::delivery::channel::{
    ChannelConfig, ChannelKindExt, ChannelOptions, Transport, display_address,
};
use crate::delivery::{channel_config, erase_credentials, mail_owner, queue_system_mail};
use crate::model::{ChannelKind, Id, Receiver, Span, Time};
pub(crate) use crate::store::{Channel, ChannelState};
use crate::store::{Db, Page, Purpose, Tx, User};

/// How long the old secret still signs after a rotation, so that the receiver has time to switch.
const ROTATION_OVERLAP: Span = Span::hours(24);
/// How long a deleted pager keeps its key, to resolve its pages.
const TIME_TO_RESOLVE: Span = Span::hours(24);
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

/// The outcome of sending a sample report.
pub(crate) struct TestOutcome {
    pub channel: Id,
    pub delivered: bool,
    /// The receiver's answer, or the error.
    pub detail: String,
}

pub(crate) async fn list(services: &Services, user: &User, page: Page) -> Result<Vec<Channel>> {
    let mut db = services.store.read().await?;
    let owners = access::owners(&mut db, user).await?;
    Ok(db.channels_of_owners(&owners, page).await?)
}

pub(crate) async fn add(services: &Services, user: &User, new: NewChannel) -> Result<Channel> {
    let config = configure(services, new.kind, &ChannelConfig::default(), new.options)?;
    insert(services, user, new.team, new.kind, &new.name, config).await
}

/// Adds a channel whose configuration is valid already.
pub(super) async fn insert(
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
pub(super) async fn insert_in(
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

pub(crate) async fn get(services: &Services, user: &User, id: Id) -> Result<Channel> {
    find(&mut services.store.read().await?, user, id).await
}

/// The channel for the user's own address and, for each of their teams, those for the members'
/// addresses.
pub(crate) async fn defaults(services: &Services, user: &User) -> Result<DefaultChannels> {
    let mut db = services.store.read().await?;

    let mut defaults = DefaultChannels::new();
    for owner in access::owners(&mut db, user).await? {
        let channels = db.email_channels_of(owner).await?;
        let addresses = db.addresses_of(owner).await?;
        let own = channels
            .iter()
            .filter(|channel| addresses.contains(&channel.address));
        defaults.insert(
            Some(owner).filter(|owner| *owner != user.id),
            own.map(|channel| channel.id).collect(),
        );
    }
    Ok(defaults)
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

pub(super) async fn change_in(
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

pub(super) fn configure(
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

/// A page can be resolved only through the key that triggered it, so a pager must keep its key while
/// pages are open. A disabled or failing pager is exempt: its key may be what is wrong.
pub(super) async fn check_no_open_pages(
    db: &mut Db,
    channel: &Channel,
    advice: &str,
) -> Result<()> {
    if is_working_pager(channel) && db.has_open_pages(channel).await? {
        return Err(ServiceError::Invalid(format!(
            "the pager “{}” has open pages, which would never be resolved; {advice}",
            channel.name
        )));
    }
    Ok(())
}

fn is_working_pager(channel: &Channel) -> bool {
    channel.kind.receiver() == Receiver::Pager
        && channel.state == ChannelState::Active
        && channel.failing_since.is_none()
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

pub(crate) async fn test(services: &Services, user: &User, id: Id) -> Result<TestOutcome> {
    let channel = get(services, user, id).await?;
    if channel.state != ChannelState::Active {
        return Err(ServiceError::Invalid(format!(
            "the channel is {}; only an active one can be tested",
            channel.state
        )));
    }
    rate_limits::consume(services, LimitedAction::ChannelTest(user.id)).await?;
    let owner = services.store.read().await?.owner(channel.owner).await?;
    let outcome = services.outbox.test(&channel, &owner).await;
    if outcome.is_delivered() && channel.failing_since.is_some() {
        end_failure(services, &channel).await?;
    }
    Ok(TestOutcome {
        channel: id,
        delivered: outcome.is_delivered(),
        detail: outcome.detail().to_owned(),
    })
}

/// After a good test, the channel no longer counts as failing, and its waiting reports are tried at
/// once.
async fn end_failure(services: &Services, tested: &Channel) -> Result<()> {
    let mut tx = services.store.write().await?;
    let is_as_tested = |one: &Channel| (one.state, &one.address) == (tested.state, &tested.address);
    if let Some(mut channel) = tx.channel(tested.id).await?.filter(is_as_tested) {
        (channel.problem, channel.failing_since) = (None, None);
        channel.failure_notified = false;
        tx.put_channel(&channel).await?;
        tx.retry_reports_now(channel.id, Time::now()).await?;
        tx.wake_channel(channel.id).await?;
    }
    Ok(tx.commit().await?)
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

/// Returns warnings about the subscriptions that depended on the channel.
pub(crate) async fn delete(services: &Services, user: &User, id: Id) -> Result<Vec<String>> {
    let mut tx = services.store.write().await?;
    let channel = find(&mut tx, user, id).await?;
    let warnings = delete_in(&mut tx, user, channel).await?;
    tx.commit().await?;
    Ok(warnings)
}

pub(super) async fn delete_in(
    tx: &mut Tx,
    user: &User,
    mut channel: Channel,
) -> Result<Vec<String>> {
    if channel.owner == user.id && is_own_address(user, &channel) {
        return Err(ServiceError::Invalid(
            "your own address stays a channel; disable it instead".into(),
        ));
    }
    audit::change(tx, user, Some(&channel), None).await?;
    mark_deleted(tx, &mut channel).await
}

/// The unverified channel that the verification link with this secret was mailed to.
pub(crate) async fn to_verify(services: &Services, secret: &str) -> Result<Channel> {
    Ok(
        awaiting_verification(&mut services.store.read().await?, secret)
            .await?
            .0,
    )
}

pub(crate) async fn verify(services: &Services, secret: &str) -> Result<Channel> {
    let mut tx = services.store.write().await?;
    let (mut channel, token) = awaiting_verification(&mut tx, secret).await?;
    activate(&mut tx, &mut channel).await?;
    tx.put_channel(&channel).await?;
    tx.delete_token(token).await?;
    tx.commit().await?;
    Ok(channel)
}

async fn request_verification(
    services: &Services,
    tx: &mut Tx,
    user: &User,
    channel: &mut Channel,
) -> Result<()> {
    rate_limits::consume_in(
        services,
        tx,
        LimitedAction::Confirmation(user.id, &channel.address),
    )
    .await?;
    (channel.state, channel.problem) = (ChannelState::Unverified, None);
    let subject = channel.id.to_string();
    let (_, secret) =
        tokens::issue(tx, Purpose::Channel, Some(user.id), &subject, Time::now()).await?;
    let paragraphs = vec![
        format!(
            "{} would like Pathbell to send reports to this address.",
            user.email
        ),
        "Nothing is sent unless you confirm. If this means nothing to you, ignore it.".to_owned(),
    ];
    let action = (
        "Confirm this address",
        services
            .settings
            .urls
            .page(format_args!("/links/verify/{secret}")),
    );
    let subject = "Confirm your address for Pathbell's reports".to_owned();
    Ok(queue_system_mail(tx, &channel.address, subject, paragraphs, Some(action)).await?)
}

fn is_email(channel: &Channel) -> bool {
    channel.kind.info().transport == Transport::Mail
}

fn is_own_address(user: &User, channel: &Channel) -> bool {
    is_email(channel) && channel.address == user.email
}

pub(super) async fn find(db: &mut Db, user: &User, id: Id) -> Result<Channel> {
    let (owners, channel) = (access::owners(db, user).await?, db.channel(id).await?);
    channel
        .filter(|channel| owners.contains(&channel.owner) && channel.state != ChannelState::Deleted)
        .ok_or(ServiceError::NotFound("channel"))
}

/// Marks a channel as deleted, and erases its credentials. The row stays, since old reports refer
/// to it. A pager keeps its key for now, and resolves its open pages. If subscriptions depended on the
/// channel, it mails warnings to the owner and returns them.
pub(super) async fn mark_deleted(tx: &mut Tx, channel: &mut Channel) -> Result<Vec<String>> {
    let warnings = warnings::of_deletion(tx, channel).await?;
    if !warnings.is_empty() {
        let subject = "A subscription has lost its last channel";
        let mut paragraphs = vec![format!("The channel “{}” is deleted.", channel.name)];
        paragraphs.extend(warnings.iter().cloned());
        mail_owner(tx, channel.owner, subject, paragraphs, None).await?;
    }
    if is_working_pager(channel) && tx.has_open_pages(channel).await? {
        tx.resolve_pages(channel, Time::now()).await?;
        channel.old_secret_until = Some(Time::now() + TIME_TO_RESOLVE);
    } else {
        erase_credentials(channel);
    }
    channel.state = ChannelState::Deleted;
    tx.put_channel(channel).await?;
    tx.drop_channel_from_subscriptions(channel.owner, channel.id)
        .await?;
    Ok(warnings)
}

/// Activates a channel. Its owner's subscriptions catch up, so that it is notified of the incidents
/// that opened meanwhile.
async fn activate(tx: &mut Tx, channel: &mut Channel) -> Result<()> {
    channel.state = ChannelState::Active;
    (
        channel.problem,
        channel.failing_since,
        channel.failure_notified,
    ) = (None, None, false);
    Ok(tx.renew_subscriptions_of(channel.owner).await?)
}

/// The channel that a verification link is for, and the ID of the link's token.
async fn awaiting_verification(db: &mut Db, secret: &str) -> Result<(Channel, Id)> {
    let token = tokens::find_link(db, &[Purpose::Channel], secret).await?;
    let id = token.subject.parse().map_err(|_| tokens::INVALID_LINK)?;
    let channel = db.channel(Id(id)).await?;
    let channel = channel.filter(|channel| channel.state == ChannelState::Unverified);
    let channel = channel.ok_or(tokens::INVALID_LINK)?;
    access::check_link_holder(db, &channel).await?;
    // The user who asked for the verification may be a member of the team that owns the channel.
    let requester = tokens::active_user(db, &token).await?;
    requester.ok_or(tokens::INVALID_LINK)?;
    Ok((channel, token.id))
}

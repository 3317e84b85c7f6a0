//! Adding, verifying, changing and deleting channels.

use std::collections::HashMap;

use super::rates::Try;
use super::teams::owner_named;
use super::{Refusal, Result, Services, short_text, tokens};
use crate::delivery::channel::{Outcome, display_address, new_secret};
use crate::delivery::queue_letter;
use crate::model::{ChannelKind, Id, Span, Time};
use crate::store::{Channel, ChannelState, Db, Page, Purpose, Tx, User};

/// How long after a rotation the old secret signs too, so that a receiver can change over.
const ROTATION_OVERLAP: Span = Span::hours(24);

/// The channels that a subscription has unless it names others, by its team.
pub(crate) type DefaultChannels = HashMap<Option<Id>, Vec<Id>>;

pub(crate) struct NewChannel {
    pub team: Option<Id>,
    pub kind: ChannelKind,
    /// The address, if empty.
    pub name: String,
    pub address: String,
    /// ntfy's access token.
    pub token: Option<String>,
}

#[derive(Default)]
pub(crate) struct ChannelChange {
    pub name: Option<String>,
    pub enabled: Option<bool>,
}

/// How a test went.
pub(crate) struct Trial {
    pub channel: Id,
    pub delivered: bool,
    /// The receiver's answer, or the error.
    pub detail: String,
}

impl Services {
    pub async fn add_channel(&self, user: &User, new: NewChannel) -> Result<Channel> {
        let address = short_text("address", &new.address, 2000)?;
        let address = self
            .outbox
            .courier()
            .validate(new.kind, &address)
            .map_err(Refusal::Invalid)?;
        self.put_new_channel(user, NewChannel { address, ..new })
            .await
    }

    /// Its address is taken as it is.
    pub(super) async fn put_new_channel(&self, user: &User, new: NewChannel) -> Result<Channel> {
        let address = short_text("address", &new.address, 2000)?;
        let mut name = short_text("name", &new.name, 200)?;
        if name.is_empty() {
            name = display_address(new.kind, &address);
        }
        let mut tx = self.store.write().await?;
        let owner = owner_named(&mut tx, user, new.team).await?;
        let mut others = tx.channels_of(owner, Page::ALL).await?;
        others.retain(|other| other.owner == owner);
        if !user.admin && others.len() >= self.quotas.channels as usize {
            let quota = self.quotas.channels;
            return Err(Refusal::Forbidden(format!(
                "you may have at most {quota} channels (quotas.channels)"
            )));
        }
        let mut channel = Channel::new(tx.next_id(), owner, new.kind, name, address);
        channel.secret = match (new.kind, new.token) {
            (ChannelKind::Ntfy, Some(token)) => Some(short_text("token", &token, 500)?),
            (_, Some(_)) => {
                return Err(Refusal::Invalid(
                    "token: only an ntfy channel takes one".into(),
                ));
            }
            (ChannelKind::Webhook, None) => Some(new_secret()),
            (_, None) => None,
        };
        if channel.kind == ChannelKind::Email {
            if others
                .iter()
                .any(|other| other.address.eq_ignore_ascii_case(&channel.address))
            {
                return Err(Refusal::Invalid(format!(
                    "{} is one of your channels already",
                    channel.address
                )));
            }
            self.ask_to_verify(&mut tx, user, &mut channel).await?;
        }
        tx.put_channel(&channel).await?;
        tx.commit().await?;
        Ok(channel)
    }

    pub async fn channel(&self, user: &User, id: Id) -> Result<Channel> {
        find(&mut self.store.read().await?, user, id).await
    }

    /// The user's own address, and for each of their teams its members' addresses.
    pub async fn default_channels(&self, user: &User) -> Result<DefaultChannels> {
        let mut db = self.store.read().await?;
        let channels = db.channels_of(user.id, Page::ALL).await?;
        let mut defaults = DefaultChannels::new();
        for owner in db.owners_for(user.id).await? {
            let addresses = db.addresses_of(owner).await?;
            let own = channels
                .iter()
                .filter(|channel| channel.owner == owner && addresses.contains(&channel.address));
            defaults.insert(
                Some(owner).filter(|owner| *owner != user.id),
                own.map(|channel| channel.id).collect(),
            );
        }
        Ok(defaults)
    }

    /// To enable somebody else's address is to ask its holder again, who may have unsubscribed.
    pub async fn change_channel(
        &self,
        user: &User,
        id: Id,
        change: ChannelChange,
    ) -> Result<Channel> {
        let mut tx = self.store.write().await?;
        let mut channel = find(&mut tx, user, id).await?;
        if let Some(name) = change.name {
            channel.name = short_text("name", &name, 200)?;
            if channel.name.is_empty() {
                return Err(Refusal::Invalid("name: a channel needs one".into()));
            }
        }
        match change.enabled {
            Some(true) if channel.state == ChannelState::Active => {}
            Some(true) if channel.kind == ChannelKind::Email && !is_own_address(user, &channel) => {
                self.ask_to_verify(&mut tx, user, &mut channel).await?;
            }
            Some(true) => activate(&mut tx, &mut channel).await?,
            Some(false) => (channel.state, channel.problem) = (ChannelState::Disabled, None),
            None => {}
        }
        tx.put_channel(&channel).await?;
        tx.commit().await?;
        Ok(channel)
    }

    pub async fn test_channel(&self, user: &User, id: Id) -> Result<Trial> {
        let channel = self.channel(user, id).await?;
        if channel.state != ChannelState::Active {
            return Err(Refusal::Invalid(format!(
                "the channel is {}; only an active one can be tested",
                channel.state
            )));
        }
        self.spend(Try::Test(user.id)).await?;
        let owner = self.store.read().await?.owner(channel.owner).await?;
        let (delivered, detail) = match self.outbox.test(&channel, &owner).await {
            Outcome::Delivered { detail } => (true, detail),
            Outcome::Retry { detail, .. }
            | Outcome::Refused { detail }
            | Outcome::Gone { detail } => (false, detail),
        };
        Ok(Trial {
            channel: id,
            delivered,
            detail,
        })
    }

    pub async fn rotate_secret(&self, user: &User, id: Id) -> Result<Channel> {
        let mut tx = self.store.write().await?;
        let mut channel = find(&mut tx, user, id).await?;
        if channel.kind != ChannelKind::Webhook {
            return Err(Refusal::Invalid(
                "only a webhook has a signing secret".into(),
            ));
        }
        channel.old_secret = channel.secret.replace(new_secret());
        channel.old_secret_until = Some(Time::now() + ROTATION_OVERLAP);
        tx.put_channel(&channel).await?;
        tx.commit().await?;
        Ok(channel)
    }

    pub async fn delete_channel(&self, user: &User, id: Id) -> Result<()> {
        let mut tx = self.store.write().await?;
        let mut channel = find(&mut tx, user, id).await?;
        if channel.owner == user.id && is_own_address(user, &channel) {
            return Err(Refusal::Invalid(
                "your own address stays a channel; disable it instead".into(),
            ));
        }
        discard(&mut tx, &mut channel).await?;
        Ok(tx.commit().await?)
    }

    /// The unverified channel that the link with this secret was mailed to.
    pub async fn channel_to_verify(&self, secret: &str) -> Result<Channel> {
        Ok(awaiting_verification(&mut self.store.read().await?, secret)
            .await?
            .0)
    }

    pub async fn verify_channel(&self, secret: &str) -> Result<Channel> {
        let mut tx = self.store.write().await?;
        let (mut channel, token) = awaiting_verification(&mut tx, secret).await?;
        activate(&mut tx, &mut channel).await?;
        tx.put_channel(&channel).await?;
        tx.delete_token(token).await?;
        tx.commit().await?;
        Ok(channel)
    }

    /// For a signed link, which anyone who reads the channel may follow.
    pub async fn unsubscribe(&self, id: Id) -> Result<Channel> {
        let mut tx = self.store.write().await?;
        let mut channel = tx.channel(id).await?.ok_or(Refusal::NotFound("channel"))?;
        if channel.state == ChannelState::Active {
            channel.state = ChannelState::Disabled;
            channel.problem = Some("unsubscribed by the link in a mail".to_owned());
            tx.put_channel(&channel).await?;
        }
        tx.commit().await?;
        Ok(channel)
    }

    async fn ask_to_verify(&self, tx: &mut Tx, user: &User, channel: &mut Channel) -> Result<()> {
        self.spend_in(tx, Try::Confirmation(user.id, &channel.address))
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
            "Nothing is sent unless you confirm. If this means nothing to you, ignore it."
                .to_owned(),
        ];
        let action = (
            "Confirm this address",
            self.links.page(format_args!("/links/verify/{secret}")),
        );
        let subject = "Confirm your address for Pathbell's reports".to_owned();
        Ok(queue_letter(tx, &channel.address, subject, paragraphs, Some(action)).await?)
    }
}

fn is_own_address(user: &User, channel: &Channel) -> bool {
    channel.kind == ChannelKind::Email && channel.address == user.email
}

async fn find(db: &mut Db, user: &User, id: Id) -> Result<Channel> {
    let (owners, channel) = (db.owners_for(user.id).await?, db.channel(id).await?);
    channel
        .filter(|channel| owners.contains(&channel.owner) && channel.state != ChannelState::Deleted)
        .ok_or(Refusal::NotFound("channel"))
}

/// Keeps of a channel only what its history needs.
pub(super) async fn discard(tx: &mut Tx, channel: &mut Channel) -> Result<()> {
    channel.state = ChannelState::Deleted;
    channel.address = display_address(channel.kind, &channel.address);
    (channel.secret, channel.old_secret) = (None, None);
    tx.put_channel(channel).await?;
    Ok(tx
        .drop_channel_from_subscriptions(channel.owner, channel.id)
        .await?)
}

/// Subscriptions catch up, so that the channel hears of what has been open meanwhile.
async fn activate(tx: &mut Tx, channel: &mut Channel) -> Result<()> {
    channel.state = ChannelState::Active;
    (channel.problem, channel.failing_since, channel.failure_told) = (None, None, false);
    Ok(tx.renew_subscriptions_of(channel.owner).await?)
}

/// The channel, and the ID of the token.
async fn awaiting_verification(db: &mut Db, secret: &str) -> Result<(Channel, Id)> {
    let token = tokens::follow(db, &[Purpose::Channel], secret).await?;
    let id = token.subject.parse().map_err(|_| tokens::DEAD_LINK)?;
    let channel = db.channel(Id(id)).await?;
    let channel = channel.filter(|channel| channel.state == ChannelState::Unverified);
    Ok((channel.ok_or(tokens::DEAD_LINK)?, token.id))
}

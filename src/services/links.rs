//! The upstream end of a link between brokers: a subscription, and a channel that is pulled from.

use std::collections::BTreeMap;

use super::{NewChannel, Refusal, Result, Services};
use crate::engine::{Repeat, WHOLE_EVENT};
use crate::model::{ChannelKind, Id};
use crate::qoi::{Excess, Expectation, Range};
use crate::sources::Pull;
use crate::store::{Channel, ChannelState, Page, Subscription, User};

impl Services {
    /// Finds or makes a link, and brings its subscription in line with what is asked. Advice becomes
    /// that subscription's expectation, and so reaches the publisher or the next link upstream.
    pub async fn open_link(&self, user: &User, source: &str, pull: &Pull) -> Result<Channel> {
        let address = format!("{} at {}", source, pull.node);
        let channels = self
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
                let new = NewChannel {
                    team: None,
                    kind: ChannelKind::Link,
                    name: String::new(),
                    address: address.clone(),
                    token: None,
                };
                self.put_new_channel(user, new).await?
            }
        };
        let require: BTreeMap<String, Range> = pull
            .advice
            .iter()
            .map(|advice| {
                (
                    advice.capability.clone(),
                    Range {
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
        let linked = self
            .store
            .read()
            .await?
            .subscription_of_link(channel.id)
            .await?;
        match linked {
            Some(record) if record.settings.paused || channel.state != ChannelState::Active => {
                return Err(Refusal::Forbidden(
                    "the link's subscription is paused, or its channel disabled".into(),
                ));
            }
            Some(record) if record.settings == wanted => {}
            Some(record) => {
                let replace = |stored: &mut Subscription| {
                    *stored = wanted;
                    Ok(())
                };
                self.edit_subscription(user, record.id, replace).await?;
            }
            None => self.subscribe_link(user, channel.id, wanted).await?,
        }
        Ok(channel)
    }

    async fn subscribe_link(
        &self,
        user: &User,
        channel: Id,
        subscription: Subscription,
    ) -> Result<()> {
        for record in self.add_subscriptions(user, vec![subscription]).await? {
            let mut tx = self.store.write().await?;
            tx.put_link(channel, record.id).await?;
            tx.commit().await?;
        }
        Ok(())
    }
}

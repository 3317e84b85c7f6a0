//! Saving, changing and deleting subscriptions.

use std::collections::{BTreeSet, HashMap};

use super::{Refusal, Result, Services, short_text};
use crate::engine::health;
use crate::filter;
use crate::model::{Id, Span, Time};
use crate::store::{Db, Page, Subscription, SubscriptionRecord, User};

/// The channels of each owner for whom a user may act.
type Reach = HashMap<Id, BTreeSet<Id>>;

const MAX_PER_REQUEST: usize = 10_000;

impl Services {
    /// Saves all of them, or none.
    pub async fn add_subscriptions(
        &self,
        user: &User,
        subscriptions: Vec<Subscription>,
    ) -> Result<Vec<SubscriptionRecord>> {
        if subscriptions.len() > MAX_PER_REQUEST {
            return Err(Refusal::Invalid(format!(
                "at most {MAX_PER_REQUEST} subscriptions can be saved at once"
            )));
        }
        let (now, several) = (Time::now(), subscriptions.len() > 1);
        let reach = reach(&mut self.store.read().await?, user).await?;
        let check = |(position, settings)| {
            let mut record = SubscriptionRecord::new(Id::default(), user.id, settings, now);
            match self.check(user, &reach, &mut record) {
                Err(refusal) if several => Err(Refusal::Invalid(format!(
                    "subscription {position}: {refusal}"
                ))),
                checked => checked.map(|()| record),
            }
        };
        let mut records: Vec<_> = tokio::task::block_in_place(|| {
            (1..).zip(subscriptions).map(check).collect::<Result<_>>()
        })?;
        let mut tx = self.store.write().await?;
        self.check_other_nodes(&mut tx, &records).await?;
        for record in &mut records {
            record.id = tx.next_id();
        }
        tx.put_subscriptions(&mut records, now).await?;
        for owner in BTreeSet::from_iter(records.iter().map(|record| record.owner)) {
            self.check_quota(&mut tx, user, owner, false).await?;
            if records
                .iter()
                .any(|record| record.owner == owner && record.unindexed)
            {
                self.check_quota(&mut tx, user, owner, true).await?;
            }
        }
        tx.commit().await?;
        Ok(records)
    }

    pub async fn subscription(&self, user: &User, id: Id) -> Result<SubscriptionRecord> {
        find(&mut self.store.read().await?, user, id).await
    }

    /// Applies `edit` to the subscription as it is stored at that moment.
    pub async fn edit_subscription(
        &self,
        user: &User,
        id: Id,
        edit: impl FnOnce(&mut Subscription) -> Result<()>,
    ) -> Result<SubscriptionRecord> {
        let now = Time::now();
        let mut tx = self.store.write().await?;
        let before = find(&mut tx, user, id).await?;
        let mut record = before.clone();
        edit(&mut record.settings)?;
        self.check(user, &reach(&mut tx, user).await?, &mut record)?;
        self.check_other_nodes(&mut tx, std::slice::from_ref(&record))
            .await?;
        record.pause_reason.take_if(|_| !record.settings.paused);
        tx.put_subscriptions(std::slice::from_mut(&mut record), now)
            .await?;
        if record.owner != before.owner {
            // Its new owner hears of what is open as it catches up.
            tx.withdraw_incidents(before.owner, &[id], now).await?;
            self.check_quota(&mut tx, user, record.owner, false).await?;
        }
        if record.unindexed && (!before.unindexed || record.owner != before.owner) {
            self.check_quota(&mut tx, user, record.owner, true).await?;
        }
        if record.settings.frequency != before.settings.frequency {
            tx.regather_notices(id, now).await?;
        }
        tx.wake_incidents_of(id, now).await?;
        tx.commit().await?;
        Ok(record)
    }

    pub async fn delete_subscription(&self, user: &User, id: Id) -> Result<()> {
        let now = Time::now();
        let mut tx = self.store.write().await?;
        let mut record = find(&mut tx, user, id).await?;
        record.deleted_at = Some(now);
        tx.put_subscriptions(&mut [record], now).await?;
        Ok(tx.commit().await?)
    }

    /// Validates and tidies the settings, and notes whose they are and how they are to be matched.
    fn check(&self, user: &User, reach: &Reach, record: &mut SubscriptionRecord) -> Result<()> {
        let invalid = |detail: &str| Err(Refusal::Invalid(detail.to_owned()));
        let settings = &mut record.settings;
        settings.name = short_text("name", &settings.name, 200)?;
        if settings.name.is_empty() {
            return invalid("name: a subscription needs one");
        }
        if let Some(event_type) = &mut settings.event_type {
            *event_type = short_text("type", event_type, 200)?;
            if event_type.is_empty() {
                return invalid("type: name one, or leave it out for any");
            }
            if event_type == health::EVENT_TYPE && (!user.admin || settings.team.is_some()) {
                return Err(Refusal::Forbidden(
                    "type: the health of sources is for admins".into(),
                ));
            }
        }
        let namespaces_size: usize = settings
            .namespaces
            .iter()
            .map(|(prefix, uri)| prefix.len() + uri.len())
            .sum();
        if namespaces_size > self.language.limits.expression_size.0 {
            return invalid("namespaces: larger than limits.expression_size");
        }
        record.owner = settings.team.unwrap_or(user.id);
        let Some(own_channels) = reach
            .get(&record.owner)
            .filter(|_| settings.team != Some(user.id))
        else {
            return invalid("team: you are in no such team");
        };
        let escalated = settings
            .escalate
            .as_mut()
            .map(|escalation| ("escalate.channels", &mut escalation.channels));
        for (key, channels) in
            std::iter::once(("channels", &mut settings.channels)).chain(escalated)
        {
            channels.sort_unstable();
            channels.dedup();
            if !channels
                .iter()
                .all(|channel| own_channels.contains(channel))
            {
                let whose = if settings.team.is_some() {
                    "a channel that was made for the team"
                } else {
                    "a channel of your own"
                };
                return invalid(&format!("{key}: one of them is not {whose}"));
            }
        }
        if settings
            .flapping
            .is_some_and(|flapping| flapping.episodes < 2 || flapping.within == Span::ZERO)
        {
            return invalid("flapping: it takes at least 2 episodes, within more than 0s");
        }
        let checked = self
            .qoi
            .check_expectations(settings.event_type.as_deref(), &settings.expectations);
        checked.map_err(|error| Refusal::Invalid(error.to_string()))?;

        let parse = |key: &str, text: &str| {
            let xpath = self
                .language
                .parse(text, &settings.namespaces, settings.strict);
            xpath.map_err(|error| Refusal::Invalid(format!("{key}: {error}")))
        };
        let xpath = parse("xpath", &settings.xpath)?;
        (record.unindexed, record.clocked) = (!filter::is_indexed(&xpath), xpath.uses_now());
        for (key, text) in [
            ("watch", &settings.watch),
            ("restore_when", &settings.restore_when),
        ] {
            if let Some(text) = text {
                record.clocked |= parse(key, text)?.uses_now();
            }
        }
        Ok(())
    }

    /// While a new configuration is being rolled out, a node that could not read one would pause it.
    async fn check_other_nodes(&self, db: &mut Db, records: &[SubscriptionRecord]) -> Result<()> {
        for (node, language) in db.other_languages(&self.language).await? {
            for settings in records
                .iter()
                .map(|record| &record.settings)
                .filter(|settings| !settings.paused)
            {
                for text in [&settings.xpath]
                    .into_iter()
                    .chain(&settings.watch)
                    .chain(&settings.restore_when)
                {
                    if let Err(error) = language.parse(text, &settings.namespaces, settings.strict)
                    {
                        return Err(Refusal::Invalid(format!(
                            "the node {node} has another configuration, under which {error}"
                        )));
                    }
                }
            }
        }
        Ok(())
    }

    async fn check_quota(
        &self,
        db: &mut Db,
        user: &User,
        owner: Id,
        unindexed: bool,
    ) -> Result<()> {
        let (quota, what) = match unindexed {
            false => (
                self.quotas.subscriptions,
                "subscriptions (quotas.subscriptions)",
            ),
            true => (
                self.quotas.unindexed_subscriptions,
                "subscriptions that no index serves (quotas.unindexed_subscriptions)",
            ),
        };
        if !user.admin && db.count_subscriptions_of(owner, unindexed).await? > quota.into() {
            return Err(Refusal::Forbidden(format!(
                "you may have at most {quota} {what}"
            )));
        }
        Ok(())
    }
}

async fn find(db: &mut Db, user: &User, id: Id) -> Result<SubscriptionRecord> {
    let owners = db.owners_for(user.id).await?;
    db.subscription(&owners, id)
        .await?
        .ok_or(Refusal::NotFound("subscription"))
}

async fn reach(db: &mut Db, user: &User) -> Result<Reach> {
    let mut reach: Reach = db
        .owners_for(user.id)
        .await?
        .into_iter()
        .map(|owner| (owner, BTreeSet::new()))
        .collect();
    for channel in db.channels_of(user.id, Page::ALL).await? {
        reach.entry(channel.owner).or_default().insert(channel.id);
    }
    Ok(reach)
}

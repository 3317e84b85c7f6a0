//! The incidents, notices and event copies that judging things of one type reads and makes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::writer::Batch;
use crate::model::Id;
use crate::notify::{Ending, Incident, Observation, Phase, Rule};
use crate::store::{Db, IncidentRecord, NewNotice, Result};
use crate::xml::Event;

pub(super) struct Tracked {
    pub record: IncidentRecord,
    changed: bool,
}

impl Tracked {
    pub fn is_news(&self) -> bool {
        self.record.state.phase == Phase::Told
    }
}

/// A thing's incidents that later events can bear on, by subscription.
pub(super) type Live = BTreeMap<Id, Tracked>;

/// One event of one thing, while it is being judged.
pub(super) struct Occasion<'a> {
    pub key: &'a str,
    pub xml: &'a str,
    pub live: Live,
    /// The event's copy, once something refers to it.
    copy: Option<Id>,
}

impl<'a> Occasion<'a> {
    pub fn new(key: &'a str, xml: &'a str, live: Live) -> Self {
        Self {
            key,
            xml,
            live,
            copy: None,
        }
    }
}

#[derive(Default)]
pub(super) struct Ledger<'a> {
    pub event_type: &'a str,
    /// `None` for a subscription that does not apply to this type now.
    rules: HashMap<Id, Option<Rule>>,
    incidents: Vec<IncidentRecord>,
    events: Vec<(Id, Event)>,
    notices: Vec<NewNotice>,
    /// How many incidents began, by owner and subscription, where the owner has a quota.
    begun: BTreeMap<Id, HashMap<Id, usize>>,
}

impl<'a> Ledger<'a> {
    pub fn new(event_type: &'a str) -> Self {
        Self {
            event_type,
            ..Self::default()
        }
    }

    pub async fn live_incidents(
        &self,
        db: &mut Db,
        keys: &[&str],
    ) -> Result<HashMap<String, Live>> {
        let mut of_things: HashMap<String, Live> = HashMap::new();
        for record in db.live_incidents(self.event_type, keys).await? {
            let live = of_things.entry(record.key.clone()).or_default();
            live.insert(
                record.subscription,
                Tracked {
                    record,
                    changed: false,
                },
            );
        }
        Ok(of_things)
    }

    pub async fn load_rules(&mut self, db: &mut Db, subscriptions: BTreeSet<Id>) -> Result<()> {
        let missing: Vec<Id> = subscriptions
            .into_iter()
            .filter(|id| !self.rules.contains_key(id))
            .collect();
        self.rules.extend(missing.iter().map(|id| (*id, None)));
        for rule in db.rules(&missing).await? {
            if rule.covers(self.event_type) {
                self.rules.insert(rule.id, Some(rule));
            }
        }
        Ok(())
    }

    pub fn rule(&self, subscription: Id) -> Option<&Rule> {
        self.rules.get(&subscription)?.as_ref()
    }

    /// The subscriptions that have changed since their incidents of this thing last matched.
    pub fn outdated(&self, occasion: &Occasion) -> Vec<Id> {
        let is_current = |id, incident: &Tracked| {
            self.rule(id)
                .is_some_and(|rule| rule.version == incident.record.state.version)
        };
        occasion
            .live
            .iter()
            .filter(|(id, incident)| !is_current(**id, incident))
            .map(|(id, _)| *id)
            .collect()
    }

    /// Lets a subscription's incident of the thing observe something, beginning one if need be.
    pub fn observe(
        &mut self,
        batch: &mut Batch,
        occasion: &mut Occasion,
        subscription: Id,
        observation: Observation,
    ) {
        let known = occasion.live.remove(&subscription);
        let Some(Some(rule)) = self.rules.get(&subscription) else {
            if let Some(mut incident) = known.filter(|incident| !incident.is_news()) {
                incident.record.state.end(Ending::Withdrawn, batch.now);
                self.incidents.push(incident.record);
            }
            return;
        };
        let mut incident = known.unwrap_or_else(|| {
            if !rule.of_admin {
                *self
                    .begun
                    .entry(rule.owner)
                    .or_default()
                    .entry(rule.id)
                    .or_default() += 1;
            }
            let record = IncidentRecord {
                id: batch.tx.next_id(),
                owner: rule.owner,
                subscription,
                event_type: self.event_type.to_owned(),
                key: occasion.key.to_owned(),
                event: None,
                state: Incident::begin(rule, batch.now),
            };
            Tracked {
                record,
                changed: true,
            }
        });
        let record = &mut incident.record;
        let before = record.state.clone();
        let telling = record.state.observe(observation, rule, batch.now);
        incident.changed |= record.state != before;

        let opens = record.event.is_none() && record.state.told_at.is_some();
        if opens || telling.is_some() {
            let event = *occasion.copy.get_or_insert_with(|| {
                let (id, event_type) = (batch.tx.next_id(), self.event_type.to_owned());
                self.events.push((
                    id,
                    Event {
                        event_type,
                        key: occasion.key.to_owned(),
                        xml: occasion.xml.to_owned(),
                    },
                ));
                id
            });
            record.event.get_or_insert(event);
            if let Some(telling) = telling {
                *batch.notices.entry(telling.kind).or_default() += telling.channels.len();
                self.notices
                    .extend(telling.channels.into_iter().map(|channel| NewNotice {
                        id: batch.tx.next_id(),
                        channel,
                        subscription,
                        incident: record.id,
                        event,
                        event_size: occasion.xml.len(),
                        kind: telling.kind,
                        frequency: rule.frequency,
                    }));
            }
        }
        if record.state.phase == Phase::Closed {
            self.incidents.push(incident.record);
        } else {
            occasion.live.insert(subscription, incident);
        }
    }

    /// Keeps what has changed of a thing's live incidents.
    pub fn file(&mut self, occasion: Occasion) {
        let changed = occasion
            .live
            .into_values()
            .filter(|incident| incident.changed);
        self.incidents
            .extend(changed.map(|incident| incident.record));
    }

    pub async fn write(self, batch: &mut Batch<'_>) -> Result<()> {
        let (void, kept): (Vec<&IncidentRecord>, Vec<_>) = self
            .incidents
            .iter()
            .partition(|incident| incident.state.is_void());
        let void: Vec<Id> = void.iter().map(|incident| incident.id).collect();
        batch.tx.add_events(&self.events, batch.now).await?;
        batch.tx.put_incidents(&kept).await?;
        batch.tx.delete_incidents(&void).await?;
        batch.tx.add_notices(&self.notices, batch.now).await?;

        // Leaving incidents out would be a silence that looks healthy, so the cause is paused instead.
        let quota = batch.writer.settings.most_open_incidents;
        let owners: Vec<Id> = self.begun.keys().copied().collect();
        for owner in batch.tx.owners_over_quota(&owners, quota.into()).await? {
            if let Some((subscription, _)) = self.begun[&owner]
                .iter()
                .max_by_key(|(id, count)| (**count, **id))
            {
                let reason =
                    format!("it took you past {quota} open incidents (quotas.open_incidents)");
                batch.to_pause.insert(*subscription, reason);
            }
        }
        Ok(())
    }
}

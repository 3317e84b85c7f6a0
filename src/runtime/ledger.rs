//! The incidents, notices and event copies that judging things of one type reads and makes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::probe::{Fault, Probe, Subject};
use super::writer::Batch;
use crate::engine::{Ending, Incident, Latest, Observation, Phase, Recent, Rule, Scene};
use crate::model::{Id, Time};
use crate::store::{Db, IncidentRecord, NewNotice, RecentRecord, Result};
use crate::xml::Event;

pub(super) struct Tracked {
    pub record: IncidentRecord,
    changed: bool,
}

/// A thing's incidents that later events can bear on, by subscription.
pub(super) type Live = BTreeMap<Id, Tracked>;

/// One event of one thing, while it is being judged.
pub(super) struct Occasion<'a> {
    pub key: &'a str,
    pub subject: Subject<'a>,
    pub live: Live,
    /// When a new event came about: its `time`, else the start of its poll or push.
    pub origin: Option<Time>,
    /// The event's copy, once something refers to it.
    copy: Option<Id>,
}

impl<'a> Occasion<'a> {
    pub fn new(key: &'a str, xml: &'a str, live: Live) -> Self {
        Self {
            key,
            subject: Subject::new(xml),
            live,
            origin: None,
            copy: None,
        }
    }
}

pub(super) struct Ledger<'a> {
    pub event_type: &'a str,
    probe: Probe,
    /// `None` for a subscription that does not apply to this type now.
    rules: HashMap<Id, Option<Rule>>,
    /// By key and subscription. Those that have changed have their new expiry.
    recents: HashMap<(String, Id), (Recent, Option<Time>)>,
    incidents: Vec<IncidentRecord>,
    events: Vec<(Id, Event)>,
    notices: Vec<NewNotice>,
    /// How many incidents began, by owner and subscription, where the owner has a quota.
    begun: BTreeMap<Id, HashMap<Id, usize>>,
}

impl<'a> Ledger<'a> {
    pub fn new(event_type: &'a str, batch: &Batch) -> Self {
        Self {
            event_type,
            probe: Probe::new(batch.writer.settings.language.clone(), batch.now),
            rules: HashMap::new(),
            recents: HashMap::new(),
            incidents: Vec::new(),
            events: Vec::new(),
            notices: Vec::new(),
            begun: BTreeMap::new(),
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

    /// The channels that have heard of any of these keys of a stream, by subscription.
    pub async fn audience_of(
        &self,
        db: &mut Db,
        keys: &[String],
    ) -> Result<BTreeMap<Id, BTreeSet<Id>>> {
        let stored = db
            .live_incidents(
                self.event_type,
                &Vec::from_iter(keys.iter().map(String::as_str)),
            )
            .await?;
        let unwritten = self
            .incidents
            .iter()
            .filter(|incident| keys.contains(&incident.key));
        let mut audience: BTreeMap<Id, BTreeSet<Id>> = BTreeMap::new();
        for incident in stored
            .iter()
            .chain(unwritten)
            .filter(|incident| !incident.state.channels.is_empty())
        {
            audience
                .entry(incident.subscription)
                .or_default()
                .extend(&incident.state.channels);
        }
        Ok(audience)
    }

    /// Loads all that these subscriptions need to decide about these things.
    pub async fn prepare(
        &mut self,
        db: &mut Db,
        subscriptions: BTreeSet<Id>,
        keys: &[&str],
    ) -> Result<()> {
        let missing: Vec<Id> = subscriptions
            .iter()
            .copied()
            .filter(|id| !self.rules.contains_key(id))
            .collect();
        self.rules.extend(missing.iter().map(|id| (*id, None)));
        let mut rules = db.rules(&missing).await?;
        rules.retain(|rule| rule.covers(self.event_type));
        self.probe
            .load_mutes(db, rules.iter().map(|rule| rule.owner).collect())
            .await?;
        self.rules
            .extend(rules.into_iter().map(|rule| (rule.id, Some(rule))));
        if subscriptions
            .iter()
            .filter_map(|id| self.rule(*id))
            .any(Rule::remembers)
        {
            for RecentRecord {
                key,
                subscription,
                recent,
            } in db.recents(self.event_type, keys).await?
            {
                self.recents
                    .entry((key, subscription))
                    .or_insert((recent, None));
            }
        }
        Ok(())
    }

    pub fn rule(&self, subscription: Id) -> Option<&Rule> {
        self.rules.get(&subscription)?.as_ref()
    }

    /// The subscriptions that have changed since their incidents of this thing were last judged.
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

    /// What an event that a subscription does not match says of the thing.
    pub fn short_of_a_match(
        &mut self,
        batch: &mut Batch,
        occasion: &Occasion,
        subscription: Id,
    ) -> Observation {
        let Some(Some(rule)) = self.rules.get(&subscription) else {
            return Observation::Withdrawn;
        };
        self.probe
            .short_of_a_match(rule, &occasion.subject)
            .unwrap_or_else(|fault| {
                batch.to_pause.insert(subscription, fault);
                Observation::Lingers
            })
    }

    /// Begins an incident of the thing unless the subscription has one. `heard` know of it already.
    pub fn begin(
        &mut self,
        batch: &mut Batch,
        occasion: &mut Occasion,
        subscription: Id,
        heard: Vec<Id>,
    ) {
        let Some(Some(rule)) = self.rules.get(&subscription) else {
            return;
        };
        if occasion.live.contains_key(&subscription) || batch.to_pause.contains_key(&subscription) {
            return;
        }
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
            state: Incident {
                channels: heard,
                ..Incident::begin(rule, batch.now)
            },
        };
        occasion.live.insert(
            subscription,
            Tracked {
                record,
                changed: true,
            },
        );
    }

    /// Lets a subscription's incident of the thing, if it has one, observe something.
    pub fn observe(
        &mut self,
        batch: &mut Batch,
        occasion: &mut Occasion,
        subscription: Id,
        observation: Observation,
    ) {
        let Some(mut incident) = occasion.live.remove(&subscription) else {
            return;
        };
        let before = incident.record.state.clone();
        // The incidents of a subscription that is about to be paused close without notice then.
        if !batch.to_pause.contains_key(&subscription)
            && let Err(fault) = self.decide(batch, occasion, &mut incident.record, observation)
        {
            batch.to_pause.insert(subscription, fault);
        }
        incident.changed |= incident.record.state != before;
        if incident.record.state.phase == Phase::Closed {
            self.incidents.push(incident.record);
        } else {
            occasion.live.insert(subscription, incident);
        }
    }

    fn decide(
        &mut self,
        batch: &mut Batch,
        occasion: &mut Occasion,
        record: &mut IncidentRecord,
        observation: Observation,
    ) -> std::result::Result<(), Fault> {
        let now = batch.now;
        let Some(Some(rule)) = self.rules.get(&record.subscription) else {
            if record.state.phase != Phase::Told {
                record.state.end(Ending::Withdrawn, now);
            }
            return Ok(());
        };
        let watched = self.probe.watched(rule, &occasion.subject)?;
        let scene = Scene {
            rule,
            now,
            watched,
            muted_until: self
                .probe
                .muted_until(rule.owner, &occasion.subject)
                .filter(|_| !rule.is_link),
        };
        let tellings = if rule.remembers() {
            let (recent, expires_at) = self
                .recents
                .entry((occasion.key.to_owned(), rule.id))
                .or_default();
            let before = recent.clone();
            let tellings = record.state.observe(observation, scene, recent);
            if *recent != before {
                *expires_at = Some(Recent::expires_at(rule, now));
            }
            tellings
        } else {
            record
                .state
                .observe(observation, scene, &mut Recent::default())
        };

        // An incident that outlasts its thing keeps the last event, for its reminders.
        let is_kept = observation == Observation::Goes
            && record.state.latest == Latest::Absent
            && record.state.phase == Phase::Open;
        let keeps_event = is_kept || (record.event.is_none() && record.state.told_at.is_some());
        if !keeps_event && tellings.is_empty() {
            return Ok(());
        }
        let xml = occasion.subject.xml;
        let event = *occasion.copy.get_or_insert_with(|| {
            let (id, event_type) = (batch.tx.next_id(), self.event_type.to_owned());
            self.events.push((
                id,
                Event {
                    event_type,
                    key: occasion.key.to_owned(),
                    xml: xml.to_owned(),
                },
            ));
            id
        });
        if keeps_event {
            record.event = Some(event);
        }
        for telling in tellings {
            *batch.notices.entry(telling.kind).or_default() += telling.channels.len();
            self.notices
                .extend(telling.channels.iter().map(|channel| NewNotice {
                    incident: Some(record.id),
                    event_size: xml.len(),
                    origin: occasion.origin.filter(|_| rule.degraded.is_some()),
                    ..NewNotice::new(
                        batch.tx.next_id(),
                        *channel,
                        rule,
                        telling.kind,
                        event,
                        telling.detail.clone(),
                    )
                }));
        }
        Ok(())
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
        let recents =
            self.recents
                .into_iter()
                .filter_map(|((key, subscription), (recent, expires_at))| {
                    Some((
                        RecentRecord {
                            key,
                            subscription,
                            recent,
                        },
                        expires_at?,
                    ))
                });
        batch.tx.add_events(&self.events, batch.now).await?;
        batch.tx.put_incidents(&kept).await?;
        batch.tx.delete_incidents(&void).await?;
        batch
            .tx
            .put_recents(self.event_type, recents.collect())
            .await?;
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

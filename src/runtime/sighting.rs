//! From what a source says of things to what has changed for subscribers.

use std::collections::{HashMap, HashSet};

use super::digest;
use super::judge::{Cause, Change, Content};
use super::writer::{Batch, EVENTS_PER_BATCH};
use crate::engine::presence::{self, Claim, Presence};
use crate::engine::{GONE_TYPE, health};
use crate::model::{Id, Limits, Mode, Span, Time};
use crate::sources::Published;
use crate::store::{Result, SourceRecord, Thing};
use crate::xml::{self, Event};

/// Each costs a dozen statements, however few things it has.
const ROUNDS_PER_BATCH: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Sighting<'a> {
    pub key: &'a str,
    pub sight: Sight<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Sight<'a> {
    Event {
        xml: &'a str,
        time: Option<Time>,
        /// The present stands in for its time.
        time_is_assumed: bool,
    },
    /// The view had the thing, but its payload was refused.
    Refused,
    /// A good poll lacked it.
    Missed,
    /// It goes, unless it has been seen since this time.
    Expired(Time),
    /// Its source has withdrawn it, or is no more.
    Removed,
    /// Its source's health has changed, and so perhaps who leads it.
    Reconsidered,
}

impl<'a> Sighting<'a> {
    pub fn of(event: &'a Event, time: Option<Time>) -> Self {
        let xml = &event.xml;
        Self {
            key: &event.key,
            sight: Sight::Event {
                xml,
                time,
                time_is_assumed: false,
            },
        }
    }

    pub fn published(published: &'a Published) -> Self {
        Self {
            key: &published.event.key,
            sight: Sight::Event {
                xml: &published.event.xml,
                time: published.time,
                time_is_assumed: published.time_is_assumed,
            },
        }
    }

    pub fn each(keys: &'a [String], sight: Sight<'a>) -> Vec<Self> {
        keys.iter().map(|key| Self { key, sight }).collect()
    }
}

/// How a source's sightings are to be taken.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// How many misses in a row remove a thing.
    pub gone_after: i64,
    /// How coarse the time of last sight may be.
    pub grain: Span,
    /// The first view of a polled stream is stored, and told to nobody.
    pub baseline: bool,
    /// When the poll or push began, from which the latency of an event without a time counts.
    pub began: Option<Time>,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            gone_after: i64::MAX,
            grain: presence::grain(None),
            baseline: false,
            began: None,
        }
    }
}

/// What one sighting does to the stored things, and to incidents.
#[derive(Default)]
struct Effect<'a> {
    rewritten: Option<(Thing, &'a str)>,
    touched: Vec<Thing>,
    removed: Option<Id>,
    /// No source has the key of this stream any more.
    forgotten: bool,
    change: Option<Change<'a>>,
}

/// A source that has a thing.
struct Holder {
    thing: Thing,
    rank: i64,
    /// Since when the source has been healthy, if it is.
    healthy_since: Option<Time>,
}

impl Holder {
    fn new(thing: Thing, source: &SourceRecord) -> Self {
        Self {
            thing,
            rank: source.precedence(),
            healthy_since: source.is_healthy().then_some(source.health.since),
        }
    }
}

impl Batch<'_> {
    /// Takes in as many sightings as fit the batch, and returns the rest.
    pub async fn take_in<'s, 'a>(
        &mut self,
        source: &SourceRecord,
        sightings: &'s [Sighting<'a>],
        terms: Terms,
    ) -> Result<&'s [Sighting<'a>]> {
        let rivals = self.tx.rivals(source).await?;
        let end = sightings.len().min(EVENTS_PER_BATCH);
        let mut taken = 0;
        for _ in 0..ROUNDS_PER_BATCH {
            if taken == end || self.is_full() {
                break;
            }
            // Merged pushes may name a thing twice, and the second must see what the first did.
            let mut keys = HashSet::new();
            let distinct = sightings[taken..end]
                .iter()
                .take_while(|sighting| keys.insert(sighting.key))
                .count();
            taken += self
                .take_distinct(source, &rivals, &sightings[taken..][..distinct], terms)
                .await?;
        }
        Ok(&sightings[taken..])
    }

    async fn take_distinct(
        &mut self,
        source: &SourceRecord,
        rivals: &[SourceRecord],
        sightings: &[Sighting<'_>],
        terms: Terms,
    ) -> Result<usize> {
        let keys: Vec<&str> = sightings.iter().map(|sighting| sighting.key).collect();
        let mut holders: HashMap<String, Vec<Holder>> = HashMap::new();
        for record in std::iter::once(source).chain(rivals) {
            for thing in self.tx.things(record.id, &keys).await? {
                holders
                    .entry(thing.key.clone())
                    .or_default()
                    .push(Holder::new(thing, record));
            }
        }
        let mut effects: Vec<Effect> = sightings
            .iter()
            .map(|sighting| {
                self.effect(
                    source,
                    *sighting,
                    holders.remove(sighting.key).unwrap_or_default(),
                    terms,
                )
            })
            .collect();

        let (positions, changes): (Vec<usize>, Vec<Change>) = effects
            .iter()
            .enumerate()
            .filter_map(|(position, effect)| Some((position, effect.change?)))
            .unzip();
        let judged = self.judge(&source.event_type, &changes, None).await?;
        effects.truncate(positions.get(judged).copied().unwrap_or(effects.len()));
        self.tell_of_goings(source, &changes[..judged]).await?;

        let rewritten: Vec<_> = effects
            .iter()
            .flat_map(|effect| &effect.rewritten)
            .map(|(thing, xml)| (thing, *xml))
            .collect();
        let touched: Vec<&Thing> = effects.iter().flat_map(|effect| &effect.touched).collect();
        let removed: Vec<Id> = effects.iter().filter_map(|effect| effect.removed).collect();
        let forgotten: Vec<&str> = effects
            .iter()
            .zip(keys)
            .filter(|(effect, _)| effect.forgotten)
            .map(|(_, key)| key)
            .collect();
        self.tx.count_changes(source.id, judged).await?;
        self.tx.put_things(&rewritten).await?;
        self.tx.touch_things(&touched).await?;
        self.tx.delete_things(&removed).await?;
        self.tx.forget_news(&source.event_type, &forgotten).await?;
        Ok(effects.len())
    }

    /// A thing's going is itself an event. That of a source's health is not, as all could read it.
    async fn tell_of_goings(
        &mut self,
        source: &SourceRecord,
        changes: &[Change<'_>],
    ) -> Result<()> {
        let gone = changes
            .iter()
            .filter_map(|change| match (change.cause, change.content) {
                (Cause::Gone, Content::Stored(id)) if source.event_type != health::EVENT_TYPE => {
                    Some((id, change.key))
                }
                _ => None,
            });
        let (ids, keys): (Vec<Id>, Vec<&str>) = gone.unzip();
        let last_events = self.tx.thing_events(&ids).await?;
        let limits = &self.writer.settings.language.limits;
        let events: Vec<Event> = ids
            .iter()
            .zip(keys)
            .filter_map(|(id, key)| going(last_events.get(id)?, key, &source.name, limits))
            .collect();
        let changes: Vec<Change> = events
            .iter()
            .map(|event| Change {
                key: &event.key,
                content: Content::New(&event.xml, self.now),
                cause: Cause::Going,
            })
            .collect();
        self.judge(GONE_TYPE, &changes, None).await.map(drop)
    }

    /// `holders` has the source's own thing first, if it has one.
    fn effect<'a>(
        &mut self,
        source: &SourceRecord,
        Sighting { key, sight }: Sighting<'a>,
        mut holders: Vec<Holder>,
        terms: Terms,
    ) -> Effect<'a> {
        let now = self.now;
        let before: Vec<Thing> = holders.iter().map(|holder| holder.thing.clone()).collect();
        let own = holders
            .first_mut()
            .map(|holder| &mut holder.thing)
            .filter(|thing| thing.source == source.id);
        // Whether a thing that another source leads has been seen since an outage must be known exactly.
        let awaits_lead = own
            .as_ref()
            .is_some_and(|thing| !thing.leads && thing.presence.seen_at < source.health.since);
        let grain = if awaits_lead { Span::ZERO } else { terms.grain };
        let mut effect = Effect::default();
        let mut new_event = None;
        match (sight, own) {
            (
                Sight::Event {
                    xml,
                    time,
                    time_is_assumed,
                },
                Some(thing),
            ) => {
                let digest = digest(xml);
                // Polled again, it is no newer. Or it would hide every event that comes with a delay.
                let is_repeated = time_is_assumed && digest == thing.presence.digest;
                let time = if is_repeated {
                    thing.presence.time
                } else {
                    time
                };
                new_event = thing
                    .presence
                    .update(digest, time, grain, now)
                    .then_some(xml);
            }
            (Sight::Event { xml, time, .. }, None) => {
                let presence = Presence::first(digest(xml), time, now);
                let thing = Thing {
                    id: self.tx.next_id(),
                    source: source.id,
                    key: key.to_owned(),
                    leads: false,
                    presence,
                };
                holders.insert(0, Holder::new(thing, source));
                new_event = Some(xml);
            }
            (Sight::Refused, Some(thing)) => thing.presence.see(grain, now),
            (Sight::Missed, Some(thing)) if thing.presence.misses + 1 < terms.gone_after => {
                thing.presence.miss(now)
            }
            (Sight::Expired(before), Some(thing)) if thing.presence.seen_at >= before => {}
            (Sight::Missed | Sight::Expired(_) | Sight::Removed, Some(_)) => {
                effect.removed = Some(holders.remove(0).thing.id)
            }
            (Sight::Reconsidered, _) | (_, None) => {}
        }

        let claims: Vec<Claim> = holders
            .iter()
            .map(
                |Holder {
                     thing,
                     rank,
                     healthy_since,
                 }| Claim {
                    rank: *rank,
                    healthy: healthy_since
                        .is_some_and(|since| thing.leads || thing.presence.is_current(since)),
                    leads: thing.leads,
                    fresh: thing.source == source.id && new_event.is_some(),
                },
            )
            .collect();
        let leader = presence::leader(&claims);
        let time = match sight {
            Sight::Event { time, .. } => time,
            _ => None,
        };
        let origin = time.or(terms.began).unwrap_or(now);
        let change = |content, cause| {
            Some(Change {
                key,
                content,
                cause,
            })
        };
        effect.change = match (source.mode, leader, new_event) {
            (Mode::State, Some(0), Some(xml)) => change(Content::New(xml, origin), Cause::State),
            (Mode::State, Some(leader), _) if !claims[leader].leads => {
                change(Content::Stored(holders[leader].thing.id), Cause::State)
            }
            (Mode::State, None, _) if holders.is_empty() => effect
                .removed
                .and_then(|id| change(Content::Stored(id), Cause::Gone)),
            (Mode::Stream, Some(0), Some(xml)) if !terms.baseline => {
                change(Content::New(xml, origin), Cause::Arrival)
            }
            _ => None,
        };
        effect.forgotten =
            source.mode == Mode::Stream && holders.is_empty() && effect.removed.is_some();
        for (position, Holder { mut thing, .. }) in holders.into_iter().enumerate() {
            thing.leads = leader == Some(position);
            match new_event {
                Some(xml) if position == 0 => effect.rewritten = Some((thing, xml)),
                _ if !before.contains(&thing) => effect.touched.push(thing),
                _ => {}
            }
        }
        effect
    }
}

/// `<Gone>` has the attributes of the thing's last envelope. Its payload is left out, which would
/// match the subscriptions that the thing matched.
fn going(last_event: &str, key: &str, source: &str, limits: &Limits) -> Option<Event> {
    let document = xml::read::parse(last_event, limits).ok()?;
    let envelope = document
        .root_element()
        .attributes()
        .filter(|attribute| attribute.name() != "Source");
    let attributes: Vec<_> = envelope
        .map(|attribute| (attribute.name(), attribute.value()))
        .chain([("Source", source)])
        .collect();
    Some(Event::about(GONE_TYPE, key, &attributes))
}

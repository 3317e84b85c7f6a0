//! Bringing changes of things before the subscriptions and incidents that they bear on.

use std::collections::HashMap;

use super::ledger::{Ledger, Live, Occasion};
use super::matcher::{Matcher, Verdict};
use super::writer::Batch;
use crate::engine::{Observation, Phase};
use crate::model::{Id, Time};
use crate::store::{Result, ThingName};

/// Changes are judged in slices, which bound what is in memory at once.
const CHANGES_PER_SLICE: usize = 500;
const STORED_EVENTS_PER_SLICE: usize = 100;
const MATCHES_PER_SLICE: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub key: &'a str,
    pub content: Content<'a>,
    pub cause: Cause,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    /// An event, and when it came about.
    New(&'a str, Time),
    /// The event of this stored thing.
    Stored(Id),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// The event is the thing's new state.
    State,
    /// The event is a stream's news.
    Arrival,
    /// The event is the last of a thing that no source has any more.
    Gone,
    /// The event tells of a thing's going. It is news every time, and part of that thing's change.
    Going,
    /// Subscriptions up to this version are seeing the stored state for the first time.
    CatchUp(Id),
    /// Subscriptions that use `now()` are seeing the stored state again.
    Clock,
    /// Incidents of the thing have timers that are due.
    Timer,
}

impl Batch<'_> {
    /// Judges stored things of any types, until the batch is full. Returns the first that it did
    /// not get to; some of the later ones may have been judged.
    pub async fn judge_stored(
        &mut self,
        things: &[ThingName],
        cause: Cause,
        mut filter: Option<&mut Matcher>,
    ) -> Result<Option<usize>> {
        let mut groups: Vec<(&str, Vec<usize>)> = Vec::new();
        for (position, thing) in things.iter().enumerate() {
            match groups
                .iter_mut()
                .find(|(event_type, _)| *event_type == thing.event_type)
            {
                Some((_, group)) => group.push(position),
                None => groups.push((&thing.event_type, vec![position])),
            }
        }
        let mut left_out = Vec::new();
        for (event_type, group) in groups {
            let members = group.iter().map(|position| &things[*position]);
            let changes: Vec<Change> = members
                .map(|thing| Change {
                    key: &thing.key,
                    content: Content::Stored(thing.id),
                    cause,
                })
                .collect();
            let judged = self
                .judge(event_type, &changes, filter.as_deref_mut())
                .await?;
            left_out.extend(group.get(judged).copied());
        }
        Ok(left_out.into_iter().min())
    }

    /// Judges changes of distinct things until the batch is full, and returns how many it got to.
    /// The things must still be stored as they were before. `filter` stands in for the whole one.
    pub async fn judge(
        &mut self,
        event_type: &str,
        changes: &[Change<'_>],
        mut filter: Option<&mut Matcher>,
    ) -> Result<usize> {
        let mut ledger = Ledger::new(event_type, self);
        let mut judged = 0;
        while changes
            .get(judged)
            .is_some_and(|change| self.has_room_for(change))
        {
            let mut stored = 0;
            let fitting = changes[judged..]
                .iter()
                .take(CHANGES_PER_SLICE)
                .take_while(|change| {
                    stored += usize::from(matches!(change.content, Content::Stored(_)));
                    stored <= STORED_EVENTS_PER_SLICE
                });
            let slice = &changes[judged..][..fitting.count()];
            judged += self
                .judge_slice(&mut ledger, slice, filter.as_deref_mut())
                .await?;
        }
        ledger.write(self).await?;
        Ok(judged)
    }

    fn has_room_for(&self, change: &Change) -> bool {
        change.cause == Cause::Going || !self.is_full()
    }

    async fn judge_slice(
        &mut self,
        ledger: &mut Ledger<'_>,
        changes: &[Change<'_>],
        filter: Option<&mut Matcher>,
    ) -> Result<usize> {
        let stored: Vec<Id> = changes
            .iter()
            .filter_map(|change| match change.content {
                Content::Stored(id) => Some(id),
                Content::New(..) => None,
            })
            .collect();
        let stored = self.tx.thing_events(&stored).await?;
        let verdicts = self.verdicts(changes, &stored, filter);
        let changes = &changes[..verdicts.len()];
        let keys: Vec<&str> = changes.iter().map(|change| change.key).collect();
        let mut incidents = ledger.live_incidents(&mut self.tx, &keys).await?;
        let matched = verdicts
            .iter()
            .flatten()
            .flat_map(|verdict| verdict.matched.iter().chain(&verdict.over_budget));
        let concerned = matched.chain(incidents.values().flat_map(|of_thing| of_thing.keys()));
        ledger
            .prepare(&mut self.tx, concerned.copied().collect(), &keys)
            .await?;

        for (judged, (change, verdict)) in changes.iter().zip(verdicts).enumerate() {
            if !self.has_room_for(change) {
                return Ok(judged);
            }
            let is_news = matches!(change.cause, Cause::Arrival | Cause::Going);
            let mut live = incidents.remove(change.key).unwrap_or_default();
            // A stream's news and a state's incidents have no bearing on each other.
            live.retain(|_, incident| (incident.record.state.phase == Phase::Told) == is_news);
            let kept;
            let xml = match xml_of(change, &stored) {
                Some(xml) => xml,
                None => {
                    kept = self.last_event(&live).await?;
                    &kept
                }
            };
            let mut occasion = Occasion::new(change.key, xml, live);
            if let Content::New(_, origin) = change.content {
                occasion.origin = Some(origin);
            }
            if !is_news {
                self.settle_edits(ledger, &mut occasion, change.cause)
                    .await?;
            }
            if let Some(verdict) = verdict {
                self.pause_over_budget(ledger, &verdict);
                self.tell_of_sequel(ledger, &mut occasion, change.cause, &verdict)
                    .await?;
                self.decide(ledger, &mut occasion, change.cause, &verdict);
            }
            ledger.file(occasion);
        }
        Ok(changes.len())
    }

    /// The verdicts on the first of these changes, at least one. `None` where the event is unreadable.
    fn verdicts(
        &mut self,
        changes: &[Change],
        stored: &HashMap<Id, String>,
        filter: Option<&mut Matcher>,
    ) -> Vec<Option<Verdict>> {
        let (writer, now) = (self.writer, self.now);
        let filter = filter.unwrap_or(&mut self.matcher);
        let (mut verdicts, mut matches) = (Vec::new(), 0);
        tokio::task::block_in_place(|| {
            for change in changes {
                let verdict = match change.cause {
                    Cause::Gone | Cause::Timer => Some(Verdict::default()),
                    cause => {
                        writer.metrics.filtered_events.inc();
                        let xml = xml_of(change, stored).unwrap_or_default();
                        filter.verdict(xml, cause == Cause::Clock, &writer.settings.language, now)
                    }
                };
                matches += verdict.as_ref().map_or(0, |verdict| verdict.matched.len());
                verdicts.push(verdict);
                if matches >= MATCHES_PER_SLICE {
                    break;
                }
            }
        });
        writer.metrics.matches.inc_by(matches as u64);
        verdicts
    }

    /// The event that incidents have kept of a thing that is gone.
    async fn last_event(&mut self, live: &Live) -> Result<String> {
        let copy = live
            .values()
            .filter_map(|incident| incident.record.event)
            .max();
        let event = self.tx.event_copy(copy.unwrap_or_default()).await?;
        Ok(event.map(|event| event.xml).unwrap_or_default())
    }

    /// Brings incidents whose subscriptions have changed up to date with the thing's stored state,
    /// before anything else happens to them. So an edit can never pass for a recovery.
    async fn settle_edits(
        &mut self,
        ledger: &mut Ledger<'_>,
        occasion: &mut Occasion<'_>,
        cause: Cause,
    ) -> Result<()> {
        let outdated = ledger.outdated(occasion);
        if outdated.is_empty() {
            return Ok(());
        }
        let previous = match cause {
            Cause::State => match self
                .tx
                .present_event(ledger.event_type, occasion.key)
                .await?
            {
                Some(xml) => Some(xml),
                None => Some(self.last_event(&occasion.live).await?),
            },
            _ => None,
        };
        let xml = previous.as_deref().unwrap_or(occasion.subject.xml);
        let (language, now) = (&self.writer.settings.language, self.now);
        let verdict =
            tokio::task::block_in_place(|| self.matcher.verdict(xml, false, language, now))
                .unwrap_or_default();
        self.pause_over_budget(ledger, &verdict);
        let mut earlier = Occasion::new(occasion.key, xml, std::mem::take(&mut occasion.live));
        for subscription in outdated {
            let stored = self.read(ledger, &earlier, subscription, &verdict);
            let incident = &earlier.live[&subscription].record.state;
            let observation = ledger
                .rule(subscription)
                .map_or(Observation::Withdrawn, |rule| {
                    incident.after_edit(rule, stored)
                });
            ledger.observe(self, &mut earlier, subscription, observation);
        }
        occasion.live = earlier.live;
        Ok(())
    }

    /// What an event says of a thing's state, to one subscription.
    fn read(
        &mut self,
        ledger: &mut Ledger<'_>,
        occasion: &Occasion<'_>,
        subscription: Id,
        verdict: &Verdict,
    ) -> Observation {
        match verdict.matched.binary_search(&subscription) {
            Ok(_) => Observation::Matches,
            Err(_) if verdict.is_partial => Observation::Lingers,
            Err(_) => ledger.short_of_a_match(self, occasion, subscription),
        }
    }

    /// An update or a cancellation reaches those who heard of what it follows, whether it matches or not.
    async fn tell_of_sequel(
        &mut self,
        ledger: &mut Ledger<'_>,
        occasion: &mut Occasion<'_>,
        cause: Cause,
        verdict: &Verdict,
    ) -> Result<()> {
        if cause != Cause::Arrival || verdict.follows.is_empty() {
            return Ok(());
        }
        let audience = ledger.audience_of(&mut self.tx, &verdict.follows).await?;
        ledger
            .prepare(&mut self.tx, audience.keys().copied().collect(), &[])
            .await?;
        for (subscription, channels) in audience {
            ledger.begin(self, occasion, subscription, Vec::from_iter(channels));
            ledger.observe(self, occasion, subscription, Observation::Follows);
        }
        Ok(())
    }

    fn decide(
        &mut self,
        ledger: &mut Ledger<'_>,
        occasion: &mut Occasion<'_>,
        cause: Cause,
        verdict: &Verdict,
    ) {
        let mut concerned = verdict.matched.clone();
        if let Cause::CatchUp(target) = cause {
            // A subscription that has changed again was matched by its old expression.
            concerned.retain(|id| ledger.rule(*id).is_some_and(|rule| rule.version <= target));
        }
        for subscription in &concerned {
            ledger.begin(self, occasion, *subscription, Vec::new());
        }
        let live = occasion.live.iter().filter(|(id, incident)| match cause {
            Cause::State | Cause::Gone => true,
            Cause::Clock => ledger.rule(**id).is_some_and(|rule| rule.clocked),
            Cause::Timer => incident
                .record
                .state
                .due_at
                .is_some_and(|due| due <= self.now),
            Cause::Arrival | Cause::Going | Cause::CatchUp(_) => {
                concerned.binary_search(id).is_ok()
            }
        });
        for subscription in Vec::from_iter(live.map(|(id, _)| *id)) {
            let observation = match cause {
                Cause::State | Cause::Clock | Cause::CatchUp(_) => {
                    self.read(ledger, occasion, subscription, verdict)
                }
                Cause::Arrival | Cause::Going => Observation::Arrives,
                Cause::Gone => Observation::Goes,
                Cause::Timer => Observation::Clock,
            };
            ledger.observe(self, occasion, subscription, observation);
        }
        if cause == Cause::Going {
            occasion
                .live
                .values_mut()
                .for_each(|incident| incident.record.state.phase = Phase::Closed);
        }
    }

    fn pause_over_budget(&mut self, ledger: &Ledger<'_>, verdict: &Verdict) {
        for subscription in &verdict.over_budget {
            if ledger.rule(*subscription).is_some() {
                let reason = format!(
                    "it takes more steps on an event of type {} than limits.steps allows",
                    ledger.event_type
                );
                self.to_pause.insert(*subscription, reason);
            }
        }
    }
}

fn xml_of<'a>(change: &Change<'a>, stored: &'a HashMap<Id, String>) -> Option<&'a str> {
    match change.content {
        Content::New(xml, _) => Some(xml),
        Content::Stored(id) => stored.get(&id).map(String::as_str),
    }
}

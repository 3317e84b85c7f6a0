//! Bringing changes of things before the subscriptions and incidents that they bear on.

use std::collections::HashMap;

use super::ledger::{Ledger, Occasion};
use super::matcher::{Matcher, Verdict};
use super::writer::Batch;
use crate::model::Id;
use crate::notify::Observation;
use crate::store::{Result, ThingName};

/// Changes are judged in slices, which bound what is in memory at once.
const CHANGES_A_SLICE: usize = 100;
const MATCHES_A_SLICE: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub key: &'a str,
    pub content: Content<'a>,
    pub cause: Cause,
}

#[derive(Clone, Copy)]
pub(super) enum Content<'a> {
    New(&'a str),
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
    /// Subscriptions up to this version are seeing the stored state for the first time.
    CatchUp(Id),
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
    ) -> Result<Option<Id>> {
        let mut groups: Vec<(&str, Vec<&ThingName>)> = Vec::new();
        for thing in things {
            match groups
                .iter_mut()
                .find(|(event_type, _)| *event_type == thing.event_type)
            {
                Some((_, group)) => group.push(thing),
                None => groups.push((&thing.event_type, vec![thing])),
            }
        }
        let mut left_out = Vec::new();
        for (event_type, group) in groups {
            let changes: Vec<Change> = group
                .iter()
                .map(|thing| Change {
                    key: &thing.key,
                    content: Content::Stored(thing.id),
                    cause,
                })
                .collect();
            let judged = self
                .judge(event_type, &changes, filter.as_deref_mut())
                .await?;
            left_out.extend(group.get(judged).map(|thing| thing.id));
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
        let mut ledger = Ledger::new(event_type);
        let mut judged = 0;
        while judged < changes.len() && !self.is_full() {
            let slice = &changes[judged..changes.len().min(judged + CHANGES_A_SLICE)];
            judged += self
                .judge_slice(&mut ledger, slice, filter.as_deref_mut())
                .await?;
        }
        ledger.write(self).await?;
        Ok(judged)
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
                Content::New(_) => None,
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
            .load_rules(&mut self.tx, concerned.copied().collect())
            .await?;

        for (judged, (change, verdict)) in changes.iter().zip(verdicts).enumerate() {
            if self.is_full() {
                return Ok(judged);
            }
            let mut live = incidents.remove(change.key).unwrap_or_default();
            // A stream's news and a state's incidents have no bearing on each other.
            live.retain(|_, incident| incident.is_news() == (change.cause == Cause::Arrival));
            let mut occasion = Occasion::new(change.key, xml_of(change, &stored), live);
            if change.cause != Cause::Arrival {
                self.settle_edits(ledger, &mut occasion, change.cause)
                    .await?;
            }
            if let Some(verdict) = verdict {
                self.pause_over_budget(ledger, &verdict);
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
                    Cause::State | Cause::Arrival | Cause::CatchUp(_) => {
                        writer.metrics.filtered_events.inc();
                        filter.verdict(xml_of(change, stored), &writer.settings.language, now)
                    }
                };
                matches += verdict.as_ref().map_or(0, |verdict| verdict.matched.len());
                verdicts.push(verdict);
                if matches >= MATCHES_A_SLICE {
                    break;
                }
            }
        });
        writer.metrics.matches.inc_by(matches as u64);
        verdicts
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
            Cause::State => {
                self.tx
                    .present_event(ledger.event_type, occasion.key)
                    .await?
            }
            _ => None,
        };
        let xml = previous.as_deref().unwrap_or(occasion.xml);
        let (language, now) = (&self.writer.settings.language, self.now);
        let verdict = tokio::task::block_in_place(|| self.matcher.verdict(xml, language, now))
            .unwrap_or_default();
        self.pause_over_budget(ledger, &verdict);
        let mut earlier = Occasion::new(occasion.key, xml, std::mem::take(&mut occasion.live));
        for subscription in outdated {
            let observation = match verdict.matched.binary_search(&subscription) {
                Ok(_) => Observation::Matches,
                Err(_) => Observation::Withdrawn,
            };
            ledger.observe(self, &mut earlier, subscription, observation);
        }
        occasion.live = earlier.live;
        Ok(())
    }

    fn decide(
        &mut self,
        ledger: &mut Ledger<'_>,
        occasion: &mut Occasion<'_>,
        cause: Cause,
        verdict: &Verdict,
    ) {
        let live = occasion
            .live
            .iter()
            .map(|(subscription, incident)| (*subscription, incident));
        let matched = verdict.matched.iter().copied();
        let observations: Vec<(Id, Observation)> = match cause {
            Cause::State => {
                let ended = live.filter(|(id, _)| verdict.matched.binary_search(id).is_err());
                let ended = ended.map(|(id, _)| (id, Observation::Recovers));
                ended
                    .chain(matched.map(|id| (id, Observation::Matches)))
                    .collect()
            }
            Cause::Arrival => matched.map(|id| (id, Observation::Arrives)).collect(),
            Cause::Gone => live.map(|(id, _)| (id, Observation::Goes)).collect(),
            // A subscription that has changed again was matched by its old expression.
            Cause::CatchUp(target) => matched
                .filter(|id| ledger.rule(*id).is_some_and(|rule| rule.version <= target))
                .map(|id| (id, Observation::Matches))
                .collect(),
            Cause::Timer => live
                .filter(|(_, incident)| {
                    incident
                        .record
                        .state
                        .due_at
                        .is_some_and(|due| due <= self.now)
                })
                .map(|(id, _)| (id, Observation::Clock))
                .collect(),
        };
        for (subscription, observation) in observations {
            // Its incidents close without notice when it is paused.
            if !self.to_pause.contains_key(&subscription) {
                ledger.observe(self, occasion, subscription, observation);
            }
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

fn xml_of<'a>(change: &Change<'a>, stored: &'a HashMap<Id, String>) -> &'a str {
    match change.content {
        Content::New(xml) => xml,
        Content::Stored(id) => stored.get(&id).map_or("", String::as_str),
    }
}

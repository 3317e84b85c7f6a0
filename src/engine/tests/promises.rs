//! Random timelines of views, gaps, outages, edits, mutes and restarts, checked against a model that
//! knows only what the sources sent and what a webhook received.
//!
//! 1. What a notice says is true.
//! 2. Silence means healthy: once things have settled, the receiver knows of every thing that
//!    matches, and of every source that is out.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::simulation::*;
use crate::engine::{IngestOptions, OnGone};
use crate::model::{Id, Mode, NoticeKind, Span, Time};

/// Each source has hosts of its own.
const SOURCES: [(&str, [&str; 2]); 2] = [("north", ["a", "b"]), ("south", ["c", "d"])];
const BLIND_AFTER: Span = Span::minutes(5);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Truth {
    Load(u32),
    NoLoad,
    Absent,
}

#[derive(Default)]
struct Model {
    hosts: BTreeMap<&'static str, Truth>,
    out_since: BTreeMap<&'static str, Time>,
    thresholds: BTreeMap<Id, u32>,
    muted_until: BTreeMap<&'static str, Time>,
    /// The receiver's view: open incidents by subscription and key, and blind sources.
    open: BTreeSet<(Id, String)>,
    /// Those of the open incidents that were reported as gone.
    gone: BTreeSet<(Id, String)>,
    blind: BTreeSet<String>,
    kinds: BTreeSet<NoticeKind>,
    was_edited: BTreeSet<Id>,
}

impl Model {
    fn matches(&self, subscription: Id, key: &str) -> bool {
        matches!(self.hosts.get(key), Some(Truth::Load(load)) if *load > self.thresholds[&subscription])
    }

    fn is_muted(&self, key: &str, now: Time) -> bool {
        self.muted_until.get(key).is_some_and(|until| *until > now)
    }

    fn receive(&mut self, sim: &mut Simulation) -> Result<(), String> {
        for notice in std::mem::take(&mut sim.store.notices) {
            let (subscription, key) = (
                notice.subscription,
                &sim.store.event_copies[&notice.event][1],
            );
            let (truth, incident) = (
                self.hosts.get(key.as_str()).copied(),
                (subscription, key.clone()),
            );
            // An incident may still have opened, or closed, by the threshold before an edit.
            let is_edited = self.was_edited.contains(&subscription);
            let is_true = match notice.kind {
                NoticeKind::Matched => {
                    let is_kept = sim.store.incidents[&notice.incident.unwrap()].state.latest
                        != crate::engine::Latest::Matching;
                    (self.matches(subscription, key) || is_kept)
                        && !self.is_muted(key, sim.now)
                        && self.open.insert(incident)
                }
                NoticeKind::Reminder => {
                    self.open.contains(&incident) && !self.is_muted(key, sim.now)
                }
                NoticeKind::Restored => {
                    self.gone.remove(&incident);
                    matches!(truth, Some(Truth::Load(_)))
                        && !self.matches(subscription, key)
                        && self.open.remove(&incident)
                }
                NoticeKind::Gone => {
                    let was_open = match sim.store.rules[&subscription].on_gone {
                        OnGone::Close => self.open.remove(&incident),
                        OnGone::Keep => self.open.contains(&incident),
                    };
                    self.gone.insert(incident);
                    was_open && !matches!(truth, Some(Truth::Load(_)))
                }
                NoticeKind::Withdrawn => is_edited && self.open.remove(&incident),
                NoticeKind::Blind => {
                    self.out_since.contains_key(key.as_str()) && self.blind.insert(key.clone())
                }
                NoticeKind::Resumed => {
                    !self.out_since.contains_key(key.as_str()) && self.blind.remove(key)
                }
                _ => false,
            };
            self.kinds.insert(notice.kind);
            if !is_true {
                return Err(format!(
                    "a false {} of {key}, which is {truth:?}",
                    notice.kind
                ));
            }
        }
        Ok(())
    }

    /// To be called when no hold is running.
    fn check_silence(&mut self, now: Time) -> Result<(), String> {
        for (subscription, key) in self
            .thresholds
            .keys()
            .flat_map(|id| self.hosts.keys().map(|key| (*id, *key)))
        {
            let incident = (subscription, key.to_owned());
            let is_open = self.open.contains(&incident);
            let is_right = match self.hosts[key] {
                _ if self.matches(subscription, key) => is_open || self.is_muted(key, now),
                Truth::Load(_) => !is_open,
                Truth::NoLoad | Truth::Absent => !is_open || self.gone.contains(&incident),
            };
            if !is_right {
                return Err(format!(
                    "{key} is {:?}, and open: {is_open}",
                    self.hosts[key]
                ));
            }
        }
        for (source, _) in SOURCES {
            let since = self.out_since.get(source);
            let is_right = match self.blind.contains(source) {
                true => since.is_some(),
                false => since.is_none_or(|since| now < *since + BLIND_AFTER),
            };
            if !is_right {
                return Err(format!(
                    "{source} is out since {since:?}, and the receiver is wrong"
                ));
            }
        }
        self.was_edited.clear();
        Ok(())
    }
}

fn poll(
    rng: &mut Rng,
    sim: &mut Simulation,
    model: &mut Model,
    source: usize,
    options: &IngestOptions,
) {
    let (name, keys) = SOURCES[source];
    let mut view = String::new();
    for key in keys {
        let (truth, word) = match rng.u32(..14) {
            10 => (Truth::NoLoad, format!("{key}=? ")),
            11 => (Truth::NoLoad, format!("{key}=n/a ")),
            12.. => (Truth::Absent, String::new()),
            load => (Truth::Load(load), format!("{key}={load} ")),
        };
        model.hosts.insert(key, truth);
        view += &word;
    }
    model.out_since.remove(name);
    sim.poll(options, &view);
}

fn play(seed: u64) -> Result<BTreeSet<NoticeKind>, String> {
    let (mut rng, mut sim, mut model) = (Rng::with_seed(seed), Simulation::new(), Model::default());
    let sources = SOURCES.map(|(name, _)| sim.source(name, Mode::State));
    let xpath = |threshold| format!("//Host[@load > {threshold}]");
    let subscriptions = [OnGone::Close, OnGone::Keep].map(|on_gone| {
        let id = sim.subscribe(&xpath(5), |rule| {
            (rule.on_gone, rule.hold) = (on_gone, Span::minutes(rng.i64(0..2)))
        });
        model.thresholds.insert(id, 5);
        id
    });
    for step in 0..80 {
        let source = rng.usize(..SOURCES.len());
        let settles = rng.u8(..4) == 0;
        match rng.u8(..12) {
            0..6 => poll(&mut rng, &mut sim, &mut model, source, &sources[source]),
            6 => {
                model.out_since.entry(SOURCES[source].0).or_insert(sim.now);
                sim.fail(&sources[source]);
            }
            7 | 8 => {
                let (id, threshold) = (subscriptions[rng.usize(..2)], rng.u32(2..8));
                model.thresholds.insert(id, threshold);
                model.was_edited.insert(id);
                sim.edit(id, Some(&xpath(threshold)), |_| {});
            }
            9 => {
                let (key, span) = (SOURCES[source].1[0], Span::minutes(7));
                model.muted_until.insert(key, sim.now + span);
                sim.mute(&format!("//Host[@name = '{key}']"), span);
            }
            10 => sim.restart(),
            _ => sim.pass(Span::minutes(rng.i64(0..300))),
        }
        let mut outcome = model.receive(&mut sim);
        if settles {
            sim.pass(Span::minutes(1));
            sim.pass(Span::minutes(1));
            outcome = outcome
                .and_then(|()| model.receive(&mut sim))
                .and_then(|()| model.check_silence(sim.now));
        }
        outcome.map_err(|fault| format!("seed {seed}, step {step}: {fault}"))?;
    }
    Ok(model.kinds)
}

#[test]
fn notices_are_true_and_silence_means_healthy() {
    let seeds =
        std::env::var("PATHBELL_TEST_TIMELINES").map_or(100, |count| count.parse().unwrap());
    let kinds = BTreeSet::from_iter((0..seeds).flat_map(|seed| play(seed).unwrap()));
    assert_eq!(
        kinds.len(),
        7,
        "the timelines reach every kind that they can: {kinds:?}"
    );
}

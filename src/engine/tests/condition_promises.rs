//! Random timelines for changes, history, groups, causes and levels, checked against a model that
//! knows only what the source sent and what the channels received.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::conditions::*;
use super::simulation::*;
use crate::engine::group::Quorum;
use crate::model::{Id, NoticeKind, Span, Time};

const HOSTS: [&str; 6] = ["a1", "a2", "a3", "b1", "b2", "b3"];

/// By host. One that is absent or has no load is left out.
type Loads = BTreeMap<&'static str, u32>;

#[derive(Default)]
struct Model {
    /// Every view, oldest first.
    views: Vec<(Time, Loads)>,
    /// What the channels take to be open, by subscription, channel and key.
    open: BTreeSet<(Id, Id, String)>,
}

impl Model {
    fn loads_at(&self, time: Time) -> Loads {
        let view = self.views.iter().rfind(|(at, _)| *at <= time);
        view.map(|(_, loads)| loads.clone()).unwrap_or_default()
    }

    fn open_keys(&self, subscription: Id, channel: Id) -> BTreeSet<&str> {
        let own = self
            .open
            .iter()
            .filter(|one| (one.0, one.1) == (subscription, channel));
        own.map(|one| one.2.as_str()).collect()
    }
}

fn hosts_above(loads: &Loads, threshold: u32) -> BTreeSet<&'static str> {
    let above = loads.iter().filter(|(_, load)| **load > threshold);
    above.map(|(host, _)| *host).collect()
}

/// The sites that have at least two of these hosts.
fn sites_of(hosts: &BTreeSet<&'static str>) -> BTreeSet<&'static str> {
    let count = |site: &str| hosts.iter().filter(|host| host.starts_with(site)).count();
    ["a", "b"]
        .into_iter()
        .filter(|site| count(site) >= 2)
        .collect()
}

/// Changes a few hosts of the view, in which each has its word.
fn change(rng: &mut Rng, words: &mut BTreeMap<&'static str, String>, loads: &mut Loads) {
    for host in HOSTS.into_iter().filter(|_| rng.bool()).collect::<Vec<_>>() {
        loads.remove(host);
        match rng.u32(..12) {
            10 => words.insert(host, format!("{host}=? ")),
            11 => words.remove(host),
            load => {
                loads.insert(host, load);
                words.insert(host, format!("{host}={load} "))
            }
        };
    }
}

fn play(seed: u64) {
    let (mut rng, (mut sim, source), mut model) =
        (Rng::with_seed(seed), with_history(), Model::default());
    let changes = sim.subscribe(DOUBLED, |_| {});
    let rises = sim.subscribe(RISEN, |_| {});
    let sites = sim.subscribe(BUSY, by_site(Quorum::Count(2)));
    let effects = sim.subscribe(BUSY, unless_site(sites));
    let levels = sim.subscribe(BUSY, page_above_seven);
    sim.pass(Span::seconds(1));
    let (mut words, mut loads) = (BTreeMap::new(), Loads::new());
    for step in 0..60 {
        let (before, place) = (loads.clone(), format!("seed {seed}, step {step}"));
        if rng.u8(..8) == 0 {
            sim.restart();
        }
        change(&mut rng, &mut words, &mut loads);
        // A view that is empty, or has lost most of its things, is doubted.
        sim.poll(
            &source,
            &(String::from_iter(words.values().cloned()) + "x=0 y=0 z=0 w=0 v=0 u=0 t=0"),
        );
        model.views.push((sim.now, loads.clone()));
        sim.pass(Span::minutes(rng.i64(1..8)));

        let (busy, mut doubled) = (hosts_above(&loads, 5), Vec::new());
        let (troubled, was_troubled) = (sites_of(&busy), sites_of(&hosts_above(&before, 5)));
        for notice in std::mem::take(&mut sim.store.notices) {
            let (subscription, key) = (
                notice.subscription,
                &sim.store.event_copies[&notice.event][1],
            );
            for &channel in &notice.channels {
                let incident = (subscription, channel, key.clone());
                let is_true = match notice.kind {
                    _ if subscription == changes => {
                        doubled.push(key.clone());
                        notice.kind == NoticeKind::Matched
                    }
                    NoticeKind::Matched => {
                        let is_explained =
                            troubled.contains(&key[..1]) && was_troubled.contains(&key[..1]);
                        model.open.insert(incident) && !(subscription == effects && is_explained)
                    }
                    // A group has recovered only if one of its hosts has.
                    NoticeKind::Restored if subscription == sites => {
                        let has_recovered = |host: &&str| {
                            host.starts_with(key) && loads.get(host).is_some_and(|load| *load <= 5)
                        };
                        model.open.remove(&incident) && HOSTS.iter().any(has_recovered)
                    }
                    NoticeKind::Restored => {
                        model.open.remove(&incident) && loads.contains_key(key.as_str())
                    }
                    NoticeKind::Gone => model.open.remove(&incident),
                    _ => model.open.contains(&incident),
                };
                assert!(
                    is_true,
                    "{place}: a false {} of {key} for {subscription}",
                    notice.kind
                );
            }
        }

        let has_doubled = |host: &&str| {
            loads
                .get(host)
                .zip(before.get(host))
                .is_some_and(|(now, was)| *now > 2 * was)
        };
        doubled.sort();
        assert_eq!(
            doubled,
            Vec::from_iter(HOSTS.into_iter().filter(has_doubled)),
            "{place}"
        );
        assert_eq!(model.open_keys(sites, CHANNEL), troubled, "{place}");
        assert_eq!(model.open_keys(levels, CHANNEL), busy, "{place}");
        assert_eq!(
            model.open_keys(levels, PAGER),
            hosts_above(&loads, 7),
            "{place}"
        );
        let told = model.open_keys(effects, CHANNEL);
        assert!(told.is_subset(&busy), "{place}");
        assert!(
            busy.difference(&told)
                .all(|host| troubled.contains(&host[..1])),
            "{place}"
        );
        for (host, was) in model.loads_at(sim.now - Span::minutes(10)) {
            let has_risen = loads.get(host).is_some_and(|load| *load > was);
            assert_eq!(
                model.open_keys(rises, CHANNEL).contains(host),
                has_risen,
                "{place}: {host}"
            );
        }
    }
}

#[test]
fn notices_are_true_and_silence_means_healthy() {
    let seeds = std::env::var("PATHBELL_TEST_TIMELINES").map_or(30, |count| count.parse().unwrap());
    (0..seeds).for_each(play);
}

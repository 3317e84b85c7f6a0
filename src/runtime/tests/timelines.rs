//! Random timelines of events, outages, mutes, acknowledgements, edits and restarts.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;
use crate::engine::{Acknowledgement, Ending, Escalation, Flapping, OnGone, Repeat};
use crate::model::NoticeKind;
use crate::store::testing;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// A subscription as the test understands it: it matches above one load and recovers below another.
#[derive(Clone, Copy)]
struct Thresholds {
    above: u32,
    below: Option<u32>,
}

impl Thresholds {
    fn shows_recovery(self, load: Option<u32>) -> bool {
        load.is_none_or(|load| load <= self.above)
            && self
                .below
                .is_none_or(|below| load.is_some_and(|load| load < below))
    }
}

fn rewrite(rng: &mut Rng, settings: &mut Subscription, channels: [Id; 3]) -> Thresholds {
    let thresholds = Thresholds {
        above: rng.u32(4..7),
        below: rng.bool().then(|| rng.u32(1..5)),
    };
    settings.xpath = format!("//Host[@load > {}]", thresholds.above);
    settings.restore_when = thresholds.below.map(|below| format!("//@load < {below}"));
    settings.channels = channels[..2]
        .iter()
        .copied()
        .filter(|_| rng.u8(..4) > 0)
        .collect();
    settings.hold = Span::minutes(rng.i64(0..2) * 3);
    settings.repeat = if rng.bool() {
        Repeat::Never
    } else {
        Repeat::After(Span::minutes(7))
    };
    settings.watch = rng.bool().then(|| "//@load".to_owned());
    settings.on_gone = if rng.bool() {
        OnGone::Keep
    } else {
        OnGone::Close
    };
    settings.escalate = rng.bool().then(|| Escalation {
        after: Span::minutes(5),
        channels: vec![channels[2]],
    });
    settings.flapping = rng.bool().then_some(Flapping {
        episodes: 2,
        within: Span::minutes(10),
    });
    settings.paused = rng.u8(..8) == 0;
    thresholds
}

fn load_in(notice: &ReportedNotice) -> Option<u32> {
    notice
        .event
        .xml
        .split("load=\"")
        .nth(1)?
        .split('"')
        .next()?
        .parse()
        .ok()
}

struct Run {
    service: TestService,
    channels: [Id; 3],
    subscriptions: Vec<(SubscriptionRecord, Thresholds)>,
    /// What each channel has heard of each incident.
    heard: BTreeMap<(Id, Id), Vec<NoticeKind>>,
}

impl Run {
    /// Takes the new notices in. `may_restore` is false after a step that says nothing of things.
    async fn listen(&mut self, may_restore: bool) {
        for channel in self.channels {
            for notice in self.service.notices_on(channel).await {
                let (_, thresholds) = self
                    .subscriptions
                    .iter()
                    .find(|(record, _)| record.id == notice.subscription)
                    .unwrap();
                if notice.kind == NoticeKind::Restored {
                    assert!(
                        may_restore && thresholds.shows_recovery(load_in(&notice)),
                        "{}",
                        notice.event.xml
                    );
                }
                if let Some(incident) = notice.incident {
                    self.heard
                        .entry((incident, channel))
                        .or_default()
                        .push(notice.kind);
                }
            }
        }
    }

    async fn acknowledge_one(&self, rng: &mut Rng) {
        let mut tx = self.service.store.write().await.unwrap();
        let open = tx
            .incidents_of(
                &[self.service.user.id],
                Some(IncidentFilter::Open),
                Page::ALL,
            )
            .await
            .unwrap();
        if let Some(mut listed) = rng.choice(open) {
            let until = rng.bool().then(|| NOW.get() + Span::minutes(6));
            listed.incident.state.acknowledge(Acknowledgement {
                by: "someone".into(),
                at: NOW.get(),
                comment: String::new(),
                until,
            });
            tx.put_incidents(&[&listed.incident]).await.unwrap();
        }
        tx.commit().await.unwrap();
    }
}

/// Returns the kinds of notices that it gave.
async fn play(store: Store, seed: u64) -> BTreeSet<NoticeKind> {
    let mut rng = Rng::with_seed(seed);
    let service = TestService::new(store).await;
    let channels = [
        service.channel,
        service.add_channel().await,
        service.add_channel().await,
    ];
    let mut source = service.source("hosts", 0, "gone_after = 1").await;
    let mut run = Run {
        service,
        channels,
        subscriptions: Vec::new(),
        heard: BTreeMap::new(),
    };
    for _ in 0..3 {
        let mut thresholds = None;
        let record = run
            .service
            .subscribe(BUSY, |settings| {
                thresholds = Some(rewrite(&mut rng, settings, channels))
            })
            .await;
        run.subscriptions.push((record, thresholds.unwrap()));
    }
    for _ in 0..70 {
        let step = rng.u8(..20);
        match step {
            0..9 => {
                let hosts = NAMES.iter().filter_map(|name| match rng.u32(..12) {
                    10 => None,
                    11 => Some(format!("{name}= ")),
                    load => Some(format!("{name}={load} ")),
                });
                source.reports(&hosts.collect::<String>()).await;
            }
            9..13 => run.service.pass(Span::minutes(rng.i64(0..9))).await,
            13 => source.fails().await,
            14 => drop(
                run.service
                    .mute(
                        &format!("//Host[@name = '{}']", rng.choice(NAMES).unwrap()),
                        Span::minutes(9),
                    )
                    .await,
            ),
            15 => run.acknowledge_one(&mut rng).await,
            16..19 => {
                let (record, thresholds) = &mut run.subscriptions[rng.usize(..3)];
                run.service
                    .edit(record, |settings| {
                        *thresholds = rewrite(&mut rng, settings, channels)
                    })
                    .await;
            }
            _ => {
                run.service.writer = TestService::writer(&run.service.store, |_| {});
                source = run.service.source("hosts", 0, "gone_after = 1").await;
            }
        }
        run.listen(step < 13).await;
    }
    source.reports("a=0 b=0 c=0").await;
    run.service.pass(Span::days(1)).await;
    run.listen(true).await;

    assert_eq!(run.service.open_keys().await, NOTHING, "seed {seed}");
    let mut db = run.service.store.read().await.unwrap();
    for ((incident, _), kinds) in &run.heard {
        let ending = db
            .incident(&[run.service.user.id], *incident)
            .await
            .unwrap()
            .unwrap()
            .incident
            .state
            .ending
            .unwrap();
        let context = format!("seed {seed}: {ending} after {kinds:?}");
        assert!(
            matches!(kinds[0], NoticeKind::Matched | NoticeKind::Flapping),
            "{context}"
        );
        let restored = kinds
            .iter()
            .filter(|kind| **kind == NoticeKind::Restored)
            .count();
        assert_eq!(
            restored,
            usize::from(ending == Ending::Restored),
            "{context}"
        );
        match ending {
            Ending::Restored => assert_eq!(kinds.last(), Some(&NoticeKind::Restored), "{context}"),
            Ending::Gone => assert_eq!(kinds.last(), Some(&NoticeKind::Gone), "{context}"),
            Ending::Withdrawn | Ending::News => {}
        }
    }
    run.heard.into_values().flatten().collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_announced_is_closed_once_and_only_a_recovery_restores() {
    let seeds = std::env::var("PATHBELL_TEST_TIMELINES").map_or(8, |count| count.parse().unwrap());
    let mut kinds = BTreeSet::new();
    for seed in 0..seeds {
        let (store, _folder) = testing::sqlite().await;
        kinds.extend(play(store, seed).await);
    }
    assert_eq!(
        kinds.len(),
        7,
        "the timelines reach every kind of an incident's notices: {kinds:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL: run under scripts/with-servers"]
async fn the_same_holds_on_postgres() {
    assert!(
        play(testing::postgres().await, 100)
            .await
            .contains(&NoticeKind::Restored)
    );
}

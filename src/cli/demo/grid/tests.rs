use std::collections::BTreeSet;

use super::*;
use crate::model::{Limits, Namespaces, Time};
use crate::sources::{Checkpoint, GlobalSettings, Poll, Source, SourceConfig};
use crate::xpath::{Dialect, Environment, XPath};

#[derive(serde::Deserialize)]
struct Configuration {
    namespaces: Namespaces,
    source: Vec<SourceConfig>,
}

/// Polls the demo's sources. Returns how many things there are, and the keys that match each subscription.
async fn observe(folder: &Path) -> (usize, [Vec<String>; SUBSCRIPTIONS.len()]) {
    let Configuration { namespaces, source } = toml::from_str(CONFIGURATION).unwrap();
    let (namespaces, limits) = (&namespaces, &Limits::default());
    let mut events = Vec::new();
    for config in source {
        let source = Source::new(
            &config,
            &GlobalSettings {
                namespaces,
                folder,
                limits,
            },
        )
        .unwrap();
        let Poll::View(view, _) = source.poll(&Checkpoint::default()).await.unwrap() else {
            panic!("a first poll has a view");
        };
        assert_eq!((view.refused, view.warnings), (vec![], vec![]));
        events.extend(view.events.into_iter().map(|published| published.event));
    }
    let documents: Vec<_> = events
        .iter()
        .map(|event| crate::xml::read::parse(&event.xml, &Default::default()).unwrap())
        .collect();
    let matching = SUBSCRIPTIONS.map(|(_, text)| {
        let xpath = XPath::parse(
            text,
            &Dialect {
                namespaces,
                strict: false,
                limits,
            },
        )
        .unwrap();
        let environment = Environment {
            now: Time(0),
            steps: limits.steps,
        };
        let events = events.iter().zip(&documents);
        let matches = events.filter(|(_, document)| {
            xpath
                .evaluate(document.root(), environment)
                .unwrap()
                .boolean()
        });
        matches.map(|(event, _)| event.key.clone()).collect()
    });
    (events.len(), matching)
}

async fn advance_to(grid: &mut Grid, second: u64) {
    while grid.tick * 2 < second {
        grid.advance().await.unwrap();
    }
}

#[tokio::test]
async fn s1_and_s2_match_soon_after_each_start_and_are_restored_two_minutes_later() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, path) = (folder.path(), folder.path().join("grid.db"));
    let both = [["ce01.ba.infn.it"], ["na.infn.it"]];
    // The first run ends in the middle of the faults.
    for (seed, seconds) in [(1, &[6][..]), (2, &[6, 110])] {
        let mut grid = Grid::open_with(&path, Rng::with_seed(seed)).await.unwrap();
        assert_eq!(observe(folder).await, (30 + 500, Default::default()));
        for second in seconds {
            advance_to(&mut grid, *second).await;
            assert_eq!(observe(folder).await.1[..2], both, "at {second} s");
        }
        if seed == 2 {
            advance_to(&mut grid, 134).await;
            assert!(observe(folder).await.1[..2].iter().all(Vec::is_empty));
        }
    }
}

#[tokio::test]
async fn faults_recur_without_flooding() {
    let folder = tempfile::tempdir().unwrap();
    let mut grid = Grid::open_with(&folder.path().join("grid.db"), Rng::with_seed(3))
        .await
        .unwrap();
    let mut starts = [0; SUBSCRIPTIONS.len()];
    let mut open = BTreeSet::new();
    // Every fault lasts longer than this step, so none is missed.
    for second in (100..=1000).step_by(100) {
        advance_to(&mut grid, second).await;
        let (_, matching) = observe(folder.path()).await;
        assert!(matching.iter().all(|keys| keys.len() <= 1), "{matching:?}");
        let now: BTreeSet<_> = matching
            .into_iter()
            .enumerate()
            .filter(|(_, keys)| !keys.is_empty())
            .collect();
        now.difference(&open)
            .for_each(|(subscription, _)| starts[*subscription] += 1);
        open = now;
    }
    assert!(
        starts[..2].iter().all(|count| (2..=3).contains(count)),
        "{starts:?}"
    );
    assert!(
        starts[2..].iter().all(|count| (1..=4).contains(count)),
        "{starts:?}"
    );
}

use super::*;
use crate::dias::SelectionStrategy;

const BAD_NETWORK: Faults = Faults {
    loss: 0.2,
    duplication: 0.2,
    reordering: 0.2,
};

/// Small enough for a debug build, with views that hold a third of the nodes.
fn scenario(seed: u64) -> Scenario {
    Scenario {
        nodes: 30,
        states: 5,
        settings: DiasSettings {
            view: 10,
            sessions: 4,
            grace: 20,
            ..DiasSettings::default()
        },
        faults: Faults::default(),
        change: 0.3,
        churn: 0.0,
        restart: 0.0,
        partition: 0.0,
        epochs: 300,
        seed,
    }
}

fn with_every_fault(seed: u64) -> Scenario {
    Scenario {
        faults: BAD_NETWORK,
        churn: 0.3,
        restart: 0.2,
        partition: 0.4,
        ..scenario(seed)
    }
}

/// Asserts that every phase ends exact, and that the quiet phase is exact throughout.
fn check(scenario: Scenario) -> Vec<PhaseResult> {
    let phases = run(&scenario, |_, _| {}).unwrap();
    for phase in &phases {
        let (disturbance, epochs) = (phase.disturbance, phase.epochs_to_exact);
        assert!(epochs.is_some(), "{disturbance} of {scenario:?}");
        assert!(
            disturbance != Disturbance::Quiet || epochs == Some(0),
            "{scenario:?}"
        );
    }
    phases
}

#[test]
fn each_strategy_converges_in_about_one_session_for_each_pair() {
    for strategy in [
        SelectionStrategy::Exploitation,
        SelectionStrategy::Update,
        SelectionStrategy::Random,
    ] {
        let mut scenario = scenario(1);
        scenario.settings.strategy = strategy;
        let phases = check(scenario);
        assert!(phases[0].epochs[0].count_error > 0.9);
        assert!(phases[0].sessions < 30 * 29, "{}", phases[0].sessions);
        assert!(phases[1].epochs[0].max_error > 0.0, "the maximum changes");
    }
}

#[test]
fn results_are_exact_through_loss_duplication_reordering_churn_restarts_and_a_partition() {
    for seed in 0..3 {
        let phases = check(with_every_fault(seed));
        assert_eq!(phases[2].disturbance, Disturbance::Leave);
        assert_eq!(phases[2].nodes, 21);
    }
}

#[test]
fn results_are_exact_with_filters_that_are_often_or_always_wrong() {
    for filter_cells in [1, 64] {
        let mut scenario = with_every_fault(4);
        scenario.settings.filter_cells = filter_cells;
        let start = &check(scenario)[0];
        assert!(
            start.false_positives > 100 && start.repairs > 10,
            "{filter_cells}"
        );
    }
}

#[test]
fn a_converged_federation_only_gossips_and_refreshes() {
    let mut scenario = Scenario {
        churn: 0.3,
        ..scenario(1)
    };
    scenario.settings.grace = 60;
    let quiet = check(scenario).pop().unwrap();
    let per_node_and_epoch = |count: u64| count as f64 / (30.0 * quiet.epochs.len() as f64);
    assert!(
        per_node_and_epoch(quiet.sessions) < 0.2,
        "{}",
        quiet.sessions
    );
    assert!(
        per_node_and_epoch(quiet.messages) < 2.7,
        "{}",
        quiet.messages
    );
}

#[test]
fn the_smallest_federations_work() {
    for nodes in 1..=3 {
        check(Scenario {
            nodes,
            ..with_every_fault(5)
        });
    }
}

#[test]
fn a_network_that_loses_everything_is_never_exact() {
    let faults = Faults {
        loss: 1.0,
        ..Faults::default()
    };
    let phases = run(
        &Scenario {
            faults,
            epochs: 20,
            ..scenario(1)
        },
        |_, _| {},
    )
    .unwrap();
    assert!(phases.iter().all(|phase| phase.epochs_to_exact.is_none()));
}

#[test]
fn a_seed_decides_the_run() {
    let run = |seed| {
        check(Scenario {
            nodes: 8,
            ..with_every_fault(seed)
        })
    };
    assert_eq!(run(1), run(1));
    assert_ne!(run(1), run(2));
}

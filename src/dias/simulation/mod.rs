//! A simulated federation in virtual time. A [`Scenario`] applies one [`Disturbance`] after
//! another, such as a crash or a partition. After each, it counts the epochs (rounds) until every
//! node's results are exact again.

pub(super) mod accuracy;
pub(super) mod network;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub(crate) use accuracy::Accuracy;
pub(crate) use network::Faults;
use network::Network;

use super::{DiasSettings, NodeState, Role, Round, ShortName, WeightedValue};

/// The parameters of a simulation. Shares are fractions of all nodes, and a phase whose share is
/// zero is skipped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scenario {
    pub nodes: usize,
    /// Each node's possible states: this many random values between 0 and 1.
    pub states: usize,
    pub settings: DiasSettings,
    pub faults: Faults,
    /// The share that selects another state.
    pub change: f64,
    /// The share that goes down together and later returns. Half of them crash, and half leave
    /// cleanly.
    pub churn: f64,
    /// The share that restarts together. Half of them have their clock set back.
    pub restart: f64,
    /// The share that is cut off, and later joined again.
    pub partition: f64,
    /// A phase is abandoned after this many epochs.
    pub epochs: Round,
    pub seed: u64,
}

/// What happens in the first epoch of a phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Disturbance {
    Start,
    Change,
    Leave,
    Return,
    Restart,
    Partition,
    Heal,
    /// No disturbance: lets the sessions that are in progress end.
    Settle,
    /// No disturbance: measures the traffic of a converged federation.
    Quiet,
}

impl Scenario {
    pub fn disturbances(&self) -> Vec<Disturbance> {
        use Disturbance::*;
        let shares = [
            (Start, 1.0),
            (Change, self.change),
            (Leave, self.churn),
            (Return, self.churn),
            (Restart, self.restart),
            (Partition, self.partition),
            (Heal, self.partition),
            (Settle, 1.0),
            (Quiet, 1.0),
        ];
        let wanted = shares.into_iter().filter(|(_, share)| *share > 0.0);
        wanted.map(|(disturbance, _)| disturbance).collect()
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct PhaseResult {
    pub disturbance: Disturbance,
    /// The number of nodes running at the end of the phase.
    pub nodes: usize,
    /// The first epoch from which the count of nodes stayed within 1%, on average.
    pub epochs_to_99_percent: Option<usize>,
    /// The first epoch from which every node stayed exact; 0 if they all were throughout.
    pub epochs_to_exact: Option<usize>,
    pub sessions: u64,
    /// All messages, including gossip and replies.
    pub messages: u64,
    /// The false positives that aggregators caught in their own filters.
    pub false_positives: u64,
    /// Sessions that aggregators opened because a disseminator had skipped them.
    pub repairs: u64,
    pub epochs: Vec<Accuracy>,
}

/// Runs a scenario, and calls `progress` after each epoch.
pub(crate) fn run(
    scenario: &Scenario,
    mut progress: impl FnMut(Disturbance, &Accuracy),
) -> Result<Vec<PhaseResult>, String> {
    let mut simulation = ScenarioRun::new(scenario)?;
    let phases = scenario.disturbances().into_iter().map(|disturbance| {
        simulation.disturb(disturbance);
        simulation.run_phase(disturbance, &mut progress)
    });
    Ok(phases.collect())
}

struct ScenarioRun<'a> {
    scenario: &'a Scenario,
    aggregate: ShortName,
    network: Network,
    /// Each site's possible states. The first is the selected one.
    possible: Vec<Vec<NodeState>>,
}

impl<'a> ScenarioRun<'a> {
    /// The length of each phase in which nothing happens.
    const IDLE_EPOCHS: Round = 50;

    fn new(scenario: &'a Scenario) -> Result<Self, String> {
        let aggregate = ShortName::try_from("value".to_owned())?;
        let mut network = Network::new(scenario.settings, scenario.faults, scenario.seed);
        let mut possible = Vec::new();
        for index in 0..scenario.nodes {
            let values = std::iter::repeat_with(|| network.random.f64());
            let weighted = values.filter_map(WeightedValue::unweighted);
            let states: Vec<NodeState> = (weighted.take(scenario.states.max(1)))
                .map(|weighted| NodeState::new([(aggregate.clone(), weighted)].into()))
                .collect();
            network.add(
                format!("n{index}").try_into()?,
                Role::Both,
                states[0].clone(),
            );
            possible.push(states);
        }
        Ok(Self {
            scenario,
            aggregate,
            network,
            possible,
        })
    }

    /// Chooses a share of the sites at random. The first is always the one with the maximum, whose
    /// loss is hardest to track.
    fn choose(&mut self, share: f64) -> Vec<usize> {
        let sites = &self.network.sites;
        let mut chosen: Vec<usize> = (0..sites.len()).collect();
        self.network.random.shuffle(&mut chosen);
        let value = |index: usize| {
            sites[index]
                .state
                .values()
                .get(&self.aggregate)
                .map(|weighted| weighted.value)
        };
        if let Some(highest) = (0..chosen.len()).max_by_key(|nth| value(chosen[*nth])) {
            chosen.swap(0, highest);
        }
        chosen.truncate(((share * sites.len() as f64).round() as usize).max(1));
        chosen
    }

    fn select_another(&mut self, index: usize) {
        let states = &mut self.possible[index];
        if states.len() > 1 {
            let other = self.network.random.usize(1..states.len());
            states.swap(0, other);
            self.network.select(index, states[0].clone());
        }
    }

    fn disturb(&mut self, disturbance: Disturbance) {
        let scenario = self.scenario;
        match disturbance {
            Disturbance::Start | Disturbance::Settle | Disturbance::Quiet => {}
            Disturbance::Change => {
                for index in self.choose(scenario.change) {
                    self.select_another(index);
                }
            }
            Disturbance::Leave => {
                for (nth, index) in self.choose(scenario.churn).into_iter().enumerate() {
                    if nth.is_multiple_of(2) {
                        self.network.crash(index);
                    } else {
                        self.network.leave(index);
                    }
                }
            }
            Disturbance::Return => {
                for index in 0..scenario.nodes {
                    let site = &self.network.sites[index];
                    if site.node.is_none() || site.is_leaving {
                        self.network.start(index);
                    }
                }
            }
            Disturbance::Restart => {
                for (nth, index) in self.choose(scenario.restart).into_iter().enumerate() {
                    if nth.is_multiple_of(2) {
                        self.network.sites[index].clock /= 2;
                    }
                    self.network.start(index);
                    self.select_another(index);
                }
            }
            Disturbance::Partition => {
                for index in self.choose(scenario.partition) {
                    self.network.sites[index].side = 1;
                }
            }
            Disturbance::Heal => self.network.sites.iter_mut().for_each(|site| site.side = 0),
        }
    }

    fn run_phase(
        &mut self,
        disturbance: Disturbance,
        progress: &mut impl FnMut(Disturbance, &Accuracy),
    ) -> PhaseResult {
        let is_idle = matches!(disturbance, Disturbance::Settle | Disturbance::Quiet);
        let before = self.network.totals();
        let mut epochs = Vec::new();
        let at_first = Accuracy::of(&self.network, &self.aggregate);
        for _ in 0..if is_idle {
            Self::IDLE_EPOCHS
        } else {
            self.scenario.epochs
        } {
            self.network.step();
            let accuracy = Accuracy::of(&self.network, &self.aggregate);
            progress(disturbance, &accuracy);
            epochs.push(accuracy);
            if accuracy.inexact_nodes == 0 && !is_idle {
                break;
            }
        }
        let holds_from =
            |holds: fn(&Accuracy) -> bool| match epochs.iter().rposition(|epoch| !holds(epoch)) {
                Some(last_miss) => (last_miss + 1 < epochs.len()).then_some(last_miss + 2),
                None => Some(usize::from(!holds(&at_first))),
            };
        let (after, sites) = (self.network.totals(), self.network.sites.iter());
        PhaseResult {
            disturbance,
            nodes: sites.filter(|site| site.node.is_some()).count(),
            epochs_to_99_percent: holds_from(|epoch| epoch.count_error <= 0.01),
            epochs_to_exact: holds_from(|epoch| epoch.inexact_nodes == 0),
            sessions: after.sessions - before.sessions,
            messages: after.messages - before.messages,
            false_positives: after.false_positives - before.false_positives,
            repairs: after.repairs - before.repairs,
            epochs,
        }
    }
}

//! A federation in virtual time: one disturbance after another, each followed until every node is exact again.

pub(super) mod accuracy;
pub(super) mod network;
#[cfg(test)]
mod tests;

use serde::Serialize;

pub(crate) use accuracy::Accuracy;
pub(crate) use network::Faults;
use network::Network;

use super::{Name, Number, Reading, Role, Round, Settings, State};

/// The shares are of all nodes. A phase whose share is zero is left out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scenario {
    pub nodes: usize,
    /// Each node's possible states: this many random values between 0 and 1.
    pub states: usize,
    pub settings: Settings,
    pub faults: Faults,
    /// The share that selects another state.
    pub change: f64,
    /// The share that goes at once, and later returns. Every second one crashes; the others leave cleanly.
    pub churn: f64,
    /// The share that restarts at once, every second one with its clock set back.
    pub restart: f64,
    /// The share that is cut off, and later joined again.
    pub partition: f64,
    /// After this many epochs a phase is given up.
    pub epochs: Round,
    pub seed: u64,
}

/// What happens in the first epoch of a phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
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
    // Nothing, for long enough that what is under way can end.
    Settle,
    // Nothing: shows the traffic of a converged federation.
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
pub(crate) struct Phase {
    pub disturbance: Disturbance,
    /// The nodes that ran at its end.
    pub nodes: usize,
    /// The first epoch from which the count of nodes stayed within 1%, on average.
    pub epochs_to_99_percent: Option<usize>,
    /// The first epoch from which every node stayed exact; 0 if they all were throughout.
    pub epochs_to_exact: Option<usize>,
    pub sessions: u64,
    /// With gossip and replies.
    pub messages: u64,
    /// Caught by aggregators in their own filters.
    pub false_positives: u64,
    /// Sessions that aggregators opened because a disseminator had passed them over.
    pub repairs: u64,
    pub epochs: Vec<Accuracy>,
}

/// Runs a scenario, and tells `progress` of each epoch.
pub(crate) fn run(
    scenario: &Scenario,
    mut progress: impl FnMut(Disturbance, &Accuracy),
) -> Result<Vec<Phase>, String> {
    let mut simulation = Simulation::new(scenario)?;
    let phases = scenario.disturbances().into_iter().map(|disturbance| {
        simulation.disturb(disturbance);
        simulation.follow(disturbance, &mut progress)
    });
    Ok(phases.collect())
}

struct Simulation<'a> {
    scenario: &'a Scenario,
    aggregate: Name,
    network: Network,
    /// Each site's possible states. The first is the selected one.
    possible: Vec<Vec<State>>,
}

impl<'a> Simulation<'a> {
    /// The length of each phase in which nothing happens.
    const CALM: Round = 50;

    fn new(scenario: &'a Scenario) -> Result<Self, String> {
        let aggregate = Name::try_from("value".to_owned())?;
        let mut network = Network::new(scenario.settings, scenario.faults, scenario.seed);
        let mut possible = Vec::new();
        for index in 0..scenario.nodes {
            let values = std::iter::repeat_with(|| network.random.f64()).filter_map(Number::new);
            let readings = values.map(|value| Reading {
                value,
                weight: Number::ONE,
            });
            let states: Vec<State> = (readings.take(scenario.states.max(1)))
                .map(|reading| State::new([(aggregate.clone(), reading)].into()))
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

    /// A share of the sites, at random but for the first: the one with the maximum, whose loss is hardest to follow.
    fn choose(&mut self, share: f64) -> Vec<usize> {
        let sites = &self.network.sites;
        let mut chosen: Vec<usize> = (0..sites.len()).collect();
        self.network.random.shuffle(&mut chosen);
        let value = |index: usize| {
            sites[index]
                .state
                .readings()
                .get(&self.aggregate)
                .map(|reading| reading.value)
        };
        if let Some(highest) = (0..chosen.len()).max_by_key(|place| value(chosen[*place])) {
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
                for (place, index) in self.choose(scenario.churn).into_iter().enumerate() {
                    if place.is_multiple_of(2) {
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
                for (place, index) in self.choose(scenario.restart).into_iter().enumerate() {
                    if place.is_multiple_of(2) {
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

    fn follow(
        &mut self,
        disturbance: Disturbance,
        progress: &mut impl FnMut(Disturbance, &Accuracy),
    ) -> Phase {
        let is_calm = matches!(disturbance, Disturbance::Settle | Disturbance::Quiet);
        let before = self.network.totals();
        let mut epochs = Vec::new();
        let at_first = Accuracy::of(&self.network, &self.aggregate);
        for _ in 0..if is_calm {
            Self::CALM
        } else {
            self.scenario.epochs
        } {
            self.network.step();
            let accuracy = Accuracy::of(&self.network, &self.aggregate);
            progress(disturbance, &accuracy);
            epochs.push(accuracy);
            if accuracy.inexact_nodes == 0 && !is_calm {
                break;
            }
        }
        let holds_from =
            |holds: fn(&Accuracy) -> bool| match epochs.iter().rposition(|epoch| !holds(epoch)) {
                Some(last_miss) => (last_miss + 1 < epochs.len()).then_some(last_miss + 2),
                None => Some(usize::from(!holds(&at_first))),
            };
        let after = self.network.totals();
        Phase {
            disturbance,
            nodes: self
                .network
                .sites
                .iter()
                .filter(|site| site.node.is_some())
                .count(),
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

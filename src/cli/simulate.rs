//! `pathbell simulate dias`: the federation's protocol on a simulated network.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::builder::RangedU64ValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::dias::simulation::{self, Accuracy, Faults, PhaseResult, Scenario};
use crate::dias::{DiasSettings, MAX_NODES, SelectionStrategy};
use crate::plot::{self, Axis, Line, Plot};

#[derive(clap::Subcommand)]
pub(super) enum Simulation {
    /// Run many DIAS nodes in virtual time, disturb them, and count the epochs until all are exact again
    ///
    /// The exit status is 1 if a phase ends with a node that is not exact.
    Dias(Arguments),
}

#[derive(clap::Args, Serialize)]
pub(super) struct Arguments {
    /// The size of the federation. Memory grows with its square: 1,000 nodes take about 300 MB
    #[arg(long, default_value_t = 500, value_parser = count(1, MAX_NODES as u64))]
    nodes: usize,
    /// The same seed gives the same run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Give up a phase after this many epochs
    #[arg(long, default_value_t = 2000, value_parser = count(1, 1_000_000))]
    epochs: usize,
    /// Print JSON, with the errors of each epoch, instead of a table
    #[arg(long)]
    #[serde(skip)]
    json: bool,
    /// Write a plot of error against epochs
    #[arg(long, visible_alias = "plot", value_name = "FILE")]
    #[serde(skip)]
    svg: Option<PathBuf>,

    /// The share of messages that are lost
    #[arg(long, default_value = "0", value_name = "SHARE", value_parser = share, help_heading = FAULTS)]
    loss: f64,
    /// The share of messages that arrive twice
    #[arg(long, default_value = "0", value_name = "SHARE", value_parser = share, help_heading = FAULTS)]
    duplicate: f64,
    /// The share of messages that arrive up to five epochs late
    #[arg(long, default_value = "0", value_name = "SHARE", value_parser = share, help_heading = FAULTS)]
    reorder: f64,
    /// The share of nodes that select another state, the one with the maximum among them
    #[arg(long, default_value = "0.1", value_name = "SHARE", value_parser = share, help_heading = FAULTS)]
    change: f64,
    /// The share of nodes that go and later return; half of them crash, half leave cleanly
    #[arg(long, default_value = "0", value_name = "SHARE", value_parser = share, help_heading = FAULTS)]
    churn: f64,
    /// The share of nodes that restart with another state; half of them with the clock set back
    #[arg(long, default_value = "0", value_name = "SHARE", value_parser = share, help_heading = FAULTS)]
    restart: f64,
    /// The share of nodes that are cut off and later joined again
    #[arg(long, default_value = "0", value_name = "SHARE", value_parser = share, help_heading = FAULTS)]
    partition: f64,

    /// Possible states of each node
    #[arg(long, default_value_t = 5, value_parser = count(1, 100), help_heading = PROTOCOL)]
    states: usize,
    /// Peers in each node's view
    #[arg(long, default_value_t = DiasSettings::default().view, value_parser = count(4, 200), help_heading = PROTOCOL)]
    view: usize,
    /// Sessions that a node may open in an epoch
    #[arg(long, default_value_t = DiasSettings::default().sessions, value_parser = count(1, 1000), help_heading = PROTOCOL)]
    sessions: usize,
    /// Which aggregators go first: exploitation, update or random
    #[arg(long, default_value_t = DiasSettings::default().strategy, help_heading = PROTOCOL)]
    strategy: SelectionStrategy,
    /// Epochs of silence before a node's value is retracted
    #[arg(long, default_value_t = DiasSettings::default().grace as usize, value_parser = count(3, 1_000_000), help_heading = PROTOCOL)]
    grace: usize,
    /// Cells in each Bloom filter; fewer than ten for each node give many false positives
    #[arg(long, default_value_t = DiasSettings::default().filter_cells, value_parser = count(1, 1 << 20), help_heading = PROTOCOL)]
    filter_cells: usize,
}

const FAULTS: &str = "Faults (a share is written 0.2 or 20%)";
const PROTOCOL: &str = "Protocol";

fn count(min: u64, max: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(min..=max)
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = match text.strip_suffix('%') {
        Some(percent) => percent.parse::<f64>().map(|percent| percent / 100.0),
        None => text.parse(),
    };
    let share = share.ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("write a share from 0 to 1, as in 0.2 or 20%")
}

impl Arguments {
    fn scenario(&self) -> Scenario {
        Scenario {
            nodes: self.nodes,
            states: self.states,
            settings: DiasSettings {
                view: self.view,
                sessions: self.sessions,
                strategy: self.strategy,
                grace: self.grace as u64,
                filter_cells: self.filter_cells,
            },
            faults: Faults {
                loss: self.loss,
                duplication: self.duplicate,
                reordering: self.reorder,
            },
            change: self.change,
            churn: self.churn,
            restart: self.restart,
            partition: self.partition,
            epochs: self.epochs as u64,
            seed: self.seed,
        }
    }
}

impl Simulation {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let Self::Dias(arguments) = self;
        let phases = run_with_progress(&arguments.scenario())?;
        let is_exact = phases.iter().all(|phase| phase.epochs_to_exact.is_some());
        let text = if arguments.json {
            let report =
                serde_json::json!({"options": arguments, "exact": is_exact, "phases": phases});
            format!("{report}\n")
        } else {
            table(&phases)
        };
        if let Some(path) = &arguments.svg {
            std::fs::write(path, error_plot(arguments.nodes, &phases))
                .with_context(|| format!("can't write {}", path.display()))?;
        }
        io::stdout().write_all(text.as_bytes())?;
        Ok(ExitCode::from(u8::from(!is_exact)))
    }
}

fn run_with_progress(scenario: &Scenario) -> anyhow::Result<Vec<PhaseResult>> {
    let disturbances = scenario.disturbances();
    let style = ProgressStyle::with_template("{bar:30} {elapsed} {msg}")?;
    let bar = ProgressBar::new((disturbances.len() * scenario.nodes) as u64).with_style(style);
    let mut epoch = 0;
    let phases = simulation::run(scenario, |disturbance, accuracy| {
        epoch += 1;
        let done = disturbances
            .iter()
            .take_while(|earlier| **earlier != disturbance)
            .count();
        let inexact = accuracy.inexact_nodes;
        bar.set_position(((done + 1) * scenario.nodes - inexact) as u64);
        bar.set_message(format!(
            "epoch {epoch}, {disturbance}: {inexact} nodes not exact"
        ));
    });
    bar.finish_and_clear();
    phases.map_err(anyhow::Error::msg)
}

fn table(phases: &[PhaseResult]) -> String {
    let headings = [
        "Phase",
        "Nodes",
        "Epochs",
        "99% after",
        "Exact after",
        "Sessions",
        "Messages/node/epoch",
        "False positives",
        "Repairs",
    ];
    let epoch = |epoch: Option<usize>| epoch.map_or("never".to_owned(), |epoch| epoch.to_string());
    let mut rows = vec![headings.map(str::to_owned)];
    rows.extend(phases.iter().map(|phase| {
        let node_epochs = (phase.nodes * phase.epochs.len()).max(1);
        [
            phase.disturbance.to_string(),
            phase.nodes.to_string(),
            phase.epochs.len().to_string(),
            epoch(phase.epochs_to_99_percent),
            epoch(phase.epochs_to_exact),
            phase.sessions.to_string(),
            format!("{:.1}", phase.messages as f64 / node_epochs as f64),
            phase.false_positives.to_string(),
            phase.repairs.to_string(),
        ]
    }));
    let line = |row: &[String; 9]| {
        let cells = row.iter().zip(headings).skip(1);
        let figures: String = cells
            .map(|(cell, heading)| format!("  {cell:>0$}", heading.len()))
            .collect();
        format!("{:9}{figures}\n", row[0])
    };
    rows.iter().map(line).collect()
}

/// Relative error against epochs. A logarithmic axis has no zero, so its lowest row stands for
/// "exact", and errors that are merely tiny are drawn on the row above.
fn error_plot(nodes: usize, phases: &[PhaseResult]) -> String {
    const ROWS: [&str; 8] = [
        "100%", "10%", "1%", "0.1%", "0.01%", "0.001%", "0.0001%", "exact",
    ];

    let epochs: Vec<&Accuracy> = phases.iter().flat_map(|phase| &phase.epochs).collect();
    let mut steps = (0..9).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_usize.pow(power)));
    let step = steps.find(|step| epochs.len() / step <= 12).unwrap_or(1);
    let ticks = (0..=epochs.len()).step_by(step);
    let x = Axis::linear(0.0, epochs.len() as f64)
        .with_ticks(ticks.map(|epoch| (epoch as f64, epoch.to_string())));
    let y = Axis::log(-7, 0, |power| ROWS[-power as usize].to_owned());
    let line = |name, error: fn(&Accuracy) -> f64| {
        let errors = epochs.iter().map(|epoch| error(epoch));
        let errors = errors.map(|error| if error == 0.0 { 0.0 } else { error.max(1e-6) });
        let points = (1..).map(f64::from).zip(errors).collect();
        Line { name, points }
    };
    let mut plot = Plot::new("", x, y);
    plot.lines = vec![
        line("count", |epoch| epoch.count_error),
        line("sum", |epoch| epoch.sum_error),
        line("average", |epoch| epoch.average_error),
        line("maximum", |epoch| epoch.max_error),
    ];
    let mut start = 0;
    for phase in phases {
        plot.markers
            .push((start as f64, phase.disturbance.to_string()));
        start += phase.epochs.len();
    }
    let title = format!("DIAS with {nodes} nodes: mean relative error of the nodes' results");
    plot::document(&title, "epoch", &[plot], (870.0, 290.0), 1)
}

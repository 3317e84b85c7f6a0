//! The filter's speed on one thread, parsing included. docs/performance.md has the figures.

mod changes;
#[allow(dead_code, reason = "pages use the rest")]
#[path = "../../src/plot.rs"]
mod plot;
mod workloads;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
use cpu_time::ThreadTime;
use pathbell::{Filter, Options, Strategy};

use plot::{Axis, Line, Plot};
use workloads::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Enough distinct events that the CPU caches hold no more of the filter than in real use.
const EVENTS: usize = 30_000;
const ROUND: Duration = Duration::from_millis(60);
const ROUNDS: usize = 5;
/// Beyond these numbers of subscriptions, the slow baselines would take minutes.
const MAX_FOR_A_LOOP: usize = 10_000;
const MAX_FOR_POSTPONED: usize = 100_000;

#[derive(Parser)]
struct Arguments {
    /// Only these workloads, or `changes` for adding and removing
    names: Vec<String>,
    /// The numbers of subscriptions
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "1000,10000,100000,1000000"
    )]
    sizes: Vec<usize>,
    /// Draw the results in this SVG file
    #[arg(long)]
    plot: Option<PathBuf>,
    /// Measure nothing, but write subscriptions and events for `pathbell match` to this folder
    #[arg(long)]
    write: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let is_wanted = |name: &str| {
        arguments.names.is_empty() || arguments.names.iter().any(|wanted| wanted == name)
    };
    let workloads = workloads::ALL
        .iter()
        .filter(|workload| is_wanted(workload.name));
    let largest = arguments.sizes.iter().copied().max().unwrap_or_default();
    if let Some(folder) = &arguments.write {
        return workloads
            .into_iter()
            .try_for_each(|workload| write_files(workload, largest, folder));
    }

    println!(
        "Events a second of processor time, but for the matches an event and the seconds to load\n"
    );
    println!(
        "| Workload | Subscriptions | Matches | Load | roxmltree's parsing | Inline | Postponed | sxd-xpath loop |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let mut plots = Vec::new();
    for workload in workloads {
        let (x, y) = (Axis::log(3, 6, power_of_ten), Axis::log(0, 7, power_of_ten));
        let mut plot = Plot::new(workload.name, x, y);
        plot.lines = measure(workload, &arguments.sizes)?.into();
        plots.push(plot);
    }
    if is_wanted("changes") {
        changes::measure(&workloads::ALL[0], largest)?;
    }
    if let Some(file) = arguments.plot {
        let title = "Events a second on one thread, by number of subscriptions";
        let svg = plot::document(title, "subscriptions", &plots, (170.0, 190.0), 7);
        std::fs::write(file, svg)?;
    }
    Ok(())
}

/// A tick label, such as `10k` for 4.
fn power_of_ten(power: i32) -> String {
    let suffix = ["", "k", "M"][power as usize / 3];
    format!("{}{suffix}", 10_u32.pow(power as u32 % 3))
}

fn write_files(workload: &Workload, size: usize, folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder)?;
    let file = folder.join(workload.name);
    std::fs::write(
        file.with_extension("txt"),
        workload.subscriptions(size).join("\n") + "\n",
    )?;
    Ok(std::fs::write(
        file.with_extension("xml"),
        workload.events(EVENTS).join("\n") + "\n",
    )?)
}

/// Prints a row for each size.
fn measure(workload: &Workload, sizes: &[usize]) -> anyhow::Result<[Line; 4]> {
    let events = workload.events(EVENTS);
    let mut all = [
        "roxmltree's parsing",
        "inline",
        "selection postponed",
        "sxd-xpath loop",
    ]
    .map(|name| Line {
        name,
        points: Vec::new(),
    });
    let all_subscriptions = workload.subscriptions(sizes.iter().copied().max().unwrap_or_default());
    for &size in sizes {
        let subscriptions = &all_subscriptions[..size];
        let start = ThreadTime::now();
        let filter = filter_of(subscriptions, Strategy::Inline)?;
        let load = start.elapsed().as_secs_f64();
        let count = |filter: &Filter, event: &str| Ok(filter.matches(event)?.matched.len());
        let sample = &events[..1000];
        let matches = sample
            .iter()
            .map(|event| count(&filter, event))
            .sum::<anyhow::Result<usize>>()?;

        let mut rates = [None; 4];
        rates[0] = Some(rate(&events, |event| {
            Ok(roxmltree::Document::parse(event)?.root().id().get_usize())
        })?);
        rates[1] = Some(rate(&events, |event| count(&filter, event))?);
        if size <= MAX_FOR_POSTPONED {
            let postponed = filter_of(subscriptions, Strategy::SelectionPostponed)?;
            rates[2] = Some(rate(&events, |event| count(&postponed, event))?);
        }
        if size <= MAX_FOR_A_LOOP {
            rates[3] = Some(rate(&events, sxd_loop(subscriptions)?)?);
        }

        let cells = rates
            .map(|rate| rate.map(rounded).unwrap_or_default())
            .join(" | ");
        let matches = matches as f64 / sample.len() as f64;
        println!(
            "| {} | {} | {matches:.1} | {load:.2} | {cells} |",
            workload.name,
            rounded(size as f64)
        );
        for (line, rate) in all.iter_mut().zip(rates) {
            line.points.extend(rate.map(|rate| (size as f64, rate)));
        }
    }
    Ok(all)
}

const PREFIXES: [(&str, &str); 2] = [("a", workloads::ATOM), ("s", workloads::SHOP)];

fn filter_of(subscriptions: &[String], strategy: Strategy) -> anyhow::Result<Filter> {
    let namespaces = PREFIXES
        .map(|(prefix, uri)| (prefix.to_owned(), uri.to_owned()))
        .into();
    let mut options = Options::default();
    (options.namespaces, options.strategy) = (namespaces, strategy);
    let mut filter = Filter::new(options);
    for (id, xpath) in (0..).zip(subscriptions) {
        filter.insert(id, xpath)?;
    }
    Ok(filter)
}

/// The baseline without a filter: compile each subscription once, and try all on each event.
fn sxd_loop(subscriptions: &[String]) -> anyhow::Result<impl Fn(&str) -> anyhow::Result<usize>> {
    let (factory, mut context) = (sxd_xpath::Factory::new(), sxd_xpath::Context::new());
    PREFIXES
        .iter()
        .for_each(|(prefix, uri)| context.set_namespace(prefix, uri));
    let compiled: Vec<_> = subscriptions
        .iter()
        .map(|text| factory.build(text))
        .collect::<Result<_, _>>()?;
    Ok(move |event: &str| {
        let package = sxd_document::parser::parse(event)?;
        let root = package.as_document().root();
        let results = compiled
            .iter()
            .flatten()
            .map(|xpath| xpath.evaluate(&context, root));
        Ok(results
            .filter(|result| result.as_ref().is_ok_and(sxd_xpath::Value::boolean))
            .count())
    })
}

/// Events a second, as the median of several rounds that cycle through the events.
fn rate(events: &[String], handle: impl Fn(&str) -> anyhow::Result<usize>) -> anyhow::Result<f64> {
    let (mut events, mut rates) = (events.iter().cycle(), Vec::new());
    for _ in 0..ROUNDS {
        let (start, mut count) = (ThreadTime::now(), 0);
        while start.elapsed() < ROUND {
            // Reading this clock is a system call, so it is done less and less often.
            for event in events.by_ref().take(1 + count / 4) {
                black_box(handle(event)?);
                count += 1;
            }
        }
        rates.push(count as f64 / start.elapsed().as_secs_f64());
    }
    rates.sort_by(f64::total_cmp);
    Ok(rates[ROUNDS / 2])
}

/// To three digits, with commas between the thousands.
fn rounded(number: f64) -> String {
    let unit = 10_u64.pow((number.log10() as u32).saturating_sub(2));
    indicatif::HumanCount((number / unit as f64).round() as u64 * unit).to_string()
}

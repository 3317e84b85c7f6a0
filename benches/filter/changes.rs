//! Benchmarks adds and removes on a full filter: their latency during matching, and their effect on
//! memory.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, Instant};

use pathbell::{Filter, Strategy};

use crate::workloads::Workload;
use crate::{EVENTS, filter_of, rounded};

const TIMED_CHANGES: usize = 100_000;
const ROUNDS: usize = 8;

/// Replaces the oldest subscription of a filter by a new one, in two changes.
struct Churn {
    /// Twice as many as the filter holds.
    subscriptions: Vec<String>,
    made: usize,
}

impl Churn {
    fn change(&mut self, filter: &mut Filter) -> anyhow::Result<()> {
        let (old, all) = (self.made / 2, self.subscriptions.len());
        let new = old + all / 2;
        match self.made % 2 {
            0 => _ = filter.remove(old as u64),
            _ => filter.insert(new as u64, &self.subscriptions[new % all])?,
        }
        self.made += 1;
        Ok(())
    }
}

pub fn measure(workload: &Workload, size: usize) -> anyhow::Result<()> {
    let mut churn = Churn {
        subscriptions: workload.subscriptions(2 * size),
        made: 0,
    };
    let (events, empty) = (workload.events(EVENTS), resident_megabytes());
    let mut filter = filter_of(&churn.subscriptions[..size], Strategy::Inline)?;
    println!(
        "\nChanges to {} `{}` subscriptions\n",
        rounded(size as f64),
        workload.name
    );
    println!("| After changes | The filter's memory |\n|--:|--:|");
    for round in 0..=ROUNDS {
        while churn.made < round * size {
            churn.change(&mut filter)?;
        }
        if let Some((now, empty)) = resident_megabytes().zip(empty) {
            let changes = indicatif::HumanCount(churn.made as u64);
            println!("| {changes} | {} MB |", now - empty);
        }
    }
    time_beside_matching(filter, churn, &events)
}

fn time_beside_matching(filter: Filter, mut churn: Churn, events: &[String]) -> anyhow::Result<()> {
    let (filter, is_done) = (RwLock::new(filter), AtomicBool::new(false));
    let is_matched = |event: &&String| {
        let filter = filter.read();
        filter.is_ok_and(|filter| filter.matches(event).is_ok())
    };
    let start = Instant::now();
    let (times, matched) = std::thread::scope(|scope| {
        let events = events.iter().cycle();
        let events = events.take_while(|_| !is_done.load(Ordering::Relaxed));
        let matcher = scope.spawn(|| events.filter(is_matched).count());
        let times: anyhow::Result<Vec<_>> = (0..TIMED_CHANGES)
            .map(|_| time_one(&filter, &mut churn))
            .collect();
        is_done.store(true, Ordering::Relaxed);
        (times, matcher.join().unwrap_or_default())
    });
    let rate = rounded(matched as f64 / start.elapsed().as_secs_f64());
    let (mut alone, mut with_wait): (Vec<_>, Vec<_>) = times?.into_iter().unzip();
    println!("\n| One add or remove | Median | 99th percentile | Longest |\n|---|--:|--:|--:|");
    for (name, times) in [("Itself", &mut alone), ("With the lock", &mut with_wait)] {
        times.sort_unstable();
        let [median, high, longest] =
            [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
        println!("| {name} | {median:.0?} | {high:.0?} | {longest:.0?} |");
    }
    println!("\nMeanwhile another thread matched {rate} events a second");
    Ok(())
}

/// Returns the time of the change alone, and the time including the lock.
fn time_one(filter: &RwLock<Filter>, churn: &mut Churn) -> anyhow::Result<(Duration, Duration)> {
    // Without a pause, the writer would retake the lock before the matching thread got it.
    std::thread::sleep(Duration::from_micros(100));
    let asked = Instant::now();
    let mut filter = filter.write().unwrap_or_else(PoisonError::into_inner);
    let locked = Instant::now();
    churn.change(&mut filter)?;
    let alone = locked.elapsed();
    drop(filter);
    Ok((alone, asked.elapsed()))
}

/// Known only on Linux.
fn resident_megabytes() -> Option<i64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(kilobytes.split_whitespace().next()?.parse::<i64>().ok()? / 1024)
}

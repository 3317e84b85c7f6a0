//! The time from an event to its webhook, and the baseline for it.

use std::collections::HashMap;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::percentile;
use crate::support::Receiver;

/// The delays of the notices about these keys, from when each key was due.
pub fn of_notices(receiver: &Receiver, due: &HashMap<String, Instant>) -> String {
    let mut delays = Vec::new();
    for delivery in receiver.deliveries() {
        let notices = delivery.report["notices"].as_array().unwrap().iter();
        let due = notices.filter_map(|notice| due.get(notice["event"]["key"].as_str()?));
        delays.extend(due.map(|due| delivery.at - *due));
    }
    describe(delays)
}

/// How long the disk takes to append and sync a page, which each commit waits for.
pub fn of_disk_sync() -> String {
    let mut file = tempfile::tempfile().unwrap();
    let sync = |_| {
        let started = Instant::now();
        file.write_all(&[1; 8192]).unwrap();
        file.sync_all().unwrap();
        started.elapsed()
    };
    describe((0..2000).map(sync).collect())
}

fn describe(mut delays: Vec<Duration>) -> String {
    let [median, p99, max] = [50, 99, 100].map(|percent| percentile(&mut delays, percent));
    format!("median {median:.1?}, 99% {p99:.1?}, longest {max:.1?}")
}

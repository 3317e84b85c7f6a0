//! Deciding which leases a node takes and releases.
//!
//! A node with few leases takes from one with many; the loaded node never gives any away. So no lease
//! moves back and forth while the nodes' configurations differ.

use std::collections::BTreeMap;

use crate::model::Id;
use crate::store::{LeaseKey, LeaseRecord};

#[derive(Debug, Default, PartialEq)]
pub(super) struct Moves {
    /// Leases that no node holds.
    pub claim: Vec<LeaseKey>,
    /// Leases that a live node holds.
    pub take: Vec<LeaseKey>,
    pub release: Vec<Id>,
}

/// `offers` are the jobs that `node` can run, and whether each counts for the balance.
pub(super) fn plan(node: Id, offers: &BTreeMap<LeaseKey, bool>, leases: &[LeaseRecord]) -> Moves {
    let mut moves = Moves::default();
    let mut unclaimed = offers.clone();
    let mut loads: BTreeMap<Id, Vec<&LeaseKey>> = BTreeMap::new();
    for lease in leases {
        match unclaimed.remove(&lease.job) {
            Some(true) => loads.entry(lease.node).or_default().push(&lease.job),
            None if lease.node == node => moves.release.push(lease.id),
            _ => {}
        }
    }
    let own = loads.remove(&node).unwrap_or_default().len()
        + unclaimed
            .values()
            .filter(|is_balanced| **is_balanced)
            .count();
    moves.claim = unclaimed.into_keys().collect();
    while let Some(fullest) = loads.values_mut().max_by_key(|jobs| jobs.len())
        && fullest.len() >= own + moves.take.len() + 2
    {
        moves.take.extend(fullest.pop().cloned());
    }
    moves
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(source: i64) -> LeaseKey {
        LeaseKey {
            source: Id(source),
            name: String::new(),
        }
    }

    /// Lets the nodes plan in turn until nothing moves. Each offers the sources in its range, of
    /// which those from 100 up are not balanced. Returns how many leases each ends with.
    fn settle(nodes: &[std::ops::Range<i64>]) -> Vec<usize> {
        let mut leases: Vec<LeaseRecord> = Vec::new();
        for round in 0.. {
            assert!(round < 10, "the leases keep moving");
            let before = leases.clone();
            for (node, sources) in (0..).map(Id).zip(nodes) {
                let offers = sources.clone().map(|n| (job(n), n < 100)).collect();
                let moves = plan(node, &offers, &leases);
                for job in moves.claim.into_iter().chain(moves.take) {
                    leases.retain(|lease| lease.job != job);
                    leases.push(LeaseRecord {
                        id: job.source,
                        node,
                        since: Default::default(),
                        job,
                    });
                }
            }
            if leases == before {
                break;
            }
        }
        let held = |node| leases.iter().filter(|lease| lease.node == node).count();
        (0..nodes.len() as i64).map(Id).map(held).collect()
    }

    #[test]
    fn sources_spread_evenly_and_then_stay() {
        let mut held = settle(&[0..10, 0..10, 0..10]);
        held.sort();
        assert_eq!(held, [3, 3, 4]);
        assert_eq!(settle(&[0..1, 0..1]), [1, 0]);
    }

    #[test]
    fn light_jobs_neither_move_nor_count() {
        assert_eq!(settle(&[98..104, 98..104]), [5, 1]);
    }

    #[test]
    fn a_node_takes_only_what_it_knows_and_gives_up_what_it_no_longer_does() {
        assert_eq!(settle(&[0..10, 0..2, 10..12]), [9, 1, 2]);
        let lease = LeaseRecord {
            id: Id(7),
            node: Id(1),
            since: Default::default(),
            job: job(3),
        };
        assert_eq!(plan(Id(1), &BTreeMap::new(), &[lease]).release, [Id(7)]);
    }
}

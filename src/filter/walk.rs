//! Runs the NFA over an event, to find the *hits* of each state: the nodes that its path selects.
//!
//! The walk goes state by state rather than node by node. So it visits a state once however many
//! nodes reach it, and looks up a whole level's edges together, which lets their cache misses overlap.

use roxmltree::Document;

use super::nfa::{Edge, Nfa, StateId, Target};
use super::outline::{Outline, Place};
use super::slab::{Sparse, Stretch};

/// An edge that the summaries do not rule out.
struct Attempt {
    edge: Edge,
    /// The hits of the state that it leaves.
    origins: Stretch,
    target: Option<Target>,
}

#[derive(Default)]
pub(super) struct Walk {
    pub outline: Outline,
    hits: Vec<Place>,
    accepting: Sparse<StateId, Stretch>,
    /// The most hits that an accepting state has.
    widest: usize,
    level: Vec<Attempt>,
    next_level: Vec<Attempt>,
}

impl Walk {
    pub fn run(&mut self, nfa: &Nfa, document: &Document) {
        self.outline.read(document, nfa);
        self.accepting.clear();
        self.hits.clear();
        self.hits.push(0);
        self.widest = 1;
        self.plan_attempts(nfa.start(), Stretch::new(0, 1));
        let mut level = std::mem::take(&mut self.level);
        while !self.next_level.is_empty() {
            std::mem::swap(&mut level, &mut self.next_level);
            for attempt in &mut level {
                attempt.target = nfa.follow(attempt.edge).copied();
            }
            for attempt in level.drain(..) {
                if let Some(target) = attempt.target {
                    self.enter(attempt.edge, attempt.origins, target);
                }
            }
        }
        self.level = level;
    }

    fn enter(&mut self, edge: Edge, origins: Stretch, target: Target) {
        let start = self.hits.len();
        let places = self.outline.places(edge.symbol());
        if edge.is_deep() {
            let mut rest = places;
            for origin in origins.range() {
                let origin = self.hits[origin];
                let end = self.outline.end(origin);
                rest = &rest[rest.partition_point(|place| *place <= origin)..];
                while let [place, later @ ..] = rest
                    && *place < end
                {
                    self.hits.push(*place);
                    rest = later;
                }
            }
        } else {
            for &place in places {
                if self.hits[origins.range()]
                    .binary_search(&self.outline.parent(place))
                    .is_ok()
                {
                    self.hits.push(place);
                }
            }
        }
        if self.hits.len() == start {
            return;
        }
        let hits = Stretch::new(start, self.hits.len());
        if target.accepts {
            self.accepting.insert(target.state, hits);
            self.widest = self.widest.max(hits.range().len());
        }
        self.plan_attempts(target, hits);
    }

    fn plan_attempts(&mut self, from: Target, origins: Stretch) {
        let below = self.hits[origins.range()].iter().fold([0; 2], |all, hit| {
            let below = self.outline.below(*hit);
            [all[0] | below[0], all[1] | below[1]]
        });
        for deep in [false, true] {
            let possible = below[usize::from(deep)] & from.onward[usize::from(deep)];
            self.outline.symbols(possible).for_each(|symbol| {
                let edge = Edge::new(from.state, symbol, deep);
                self.next_level.push(Attempt {
                    edge,
                    origins,
                    target: None,
                });
            });
        }
    }

    /// The hits of an accepting state, ascending.
    #[inline]
    pub fn hits(&self, state: StateId) -> &[Place] {
        match self.accepting.get(state) {
            Some(hits) => &self.hits[hits.range()],
            None if state == Nfa::START => &[0],
            None => &[],
        }
    }

    /// The accepting states that have hits, but for the start.
    pub fn reached(&self) -> &[StateId] {
        self.accepting.filled()
    }

    pub fn widest(&self) -> usize {
        self.widest
    }
}

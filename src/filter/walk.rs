//! Runs the NFA over an event, to find the *hits* of each state: the nodes that its path selects.
//!
//! The walk goes state by state rather than node by node. So it visits a state once however many
//! nodes reach it, and fetches a whole level's edges before it reads any, so that their
//! cache misses overlap.

use roxmltree::Document;

use super::nfa::{Edge, Nfa, StateId, Target};
use super::outline::{Outline, Place, union};
use super::set::bits;
use super::slab::{Sparse, Stretch};

/// Going through this many nodes is quicker than searching for where to start and stop.
const FEW_PLACES: usize = 12;

#[derive(Default)]
pub(super) struct Walk {
    pub outline: Outline,
    hits: Vec<Place>,
    accepting: Sparse<StateId, Stretch>,
    /// The most hits that an accepting state has.
    widest: usize,
    /// The next level's edges that the summaries do not rule out, with the hits that they leave.
    attempts: Vec<(Edge, Stretch)>,
    /// Those of the present level.
    level: Vec<(Edge, Stretch)>,
    /// By place: the start in `hits` of the latest origins that it is one of.
    marks: Vec<usize>,
}

impl Walk {
    pub fn run(&mut self, nfa: &Nfa, document: &Document) {
        self.outline.read(document, &nfa.names);
        self.accepting.clear();
        self.marks.clear();
        self.marks.resize(self.outline.len(), usize::MAX);
        self.hits.clear();
        self.hits.push(0);
        self.widest = 1;
        self.plan_attempts(nfa, &nfa.start, Stretch::new(0, 1));
        let mut level = std::mem::take(&mut self.level);
        while !self.attempts.is_empty() {
            std::mem::swap(&mut level, &mut self.attempts);
            for (edge, origins) in level.drain(..) {
                if let Some(target) = nfa.follow(edge)
                    && self.is_promising(edge, target)
                {
                    self.enter(nfa, edge, origins, target);
                }
            }
        }
        self.level = level;
    }

    /// Whether a path ends in a state, or could go on from any node that has the edge's symbol.
    #[inline]
    fn is_promising(&self, edge: Edge, target: &Target) -> bool {
        let below = self.outline.below_symbol(edge.symbol());
        let onward = (below[0] & target.onward[0]) | (below[1] & target.onward[1]);
        target.accepts | (onward & self.outline.symbols_with_room(target.hops_beyond) != 0)
    }

    #[inline]
    fn enter(&mut self, nfa: &Nfa, edge: Edge, origins: Stretch, target: &Target) {
        let start = self.hits.len();
        match edge.is_deep() {
            true => self.add_descendants(edge, origins),
            false => self.add_children(edge, origins),
        }
        if self.hits.len() == start {
            return;
        }
        let hits = Stretch::new(start, self.hits.len());
        if target.accepts {
            self.accepting.insert(target.state, hits);
            self.widest = self.widest.max(hits.range().len());
        }
        if target.onward != [0; 2] {
            self.plan_attempts(nfa, target, hits);
        }
    }

    #[inline]
    fn add_descendants(&mut self, edge: Edge, origins: Stretch) {
        let (places, mut covered) = (self.outline.places(edge.symbol()), 0);
        for origin in origins.range() {
            let origin = self.hits[origin];
            if origin >= covered {
                covered = self.outline.end(origin);
                for &place in around(places, origin, covered) {
                    if origin < place && place < covered {
                        self.hits.push(place);
                    }
                }
            }
        }
    }

    #[inline]
    fn add_children(&mut self, edge: Edge, origins: Stretch) {
        let (mark, mut end) = (origins.range().start, 0);
        for &origin in &self.hits[origins.range()] {
            self.marks[origin as usize] = mark;
            end = end.max(self.outline.end(origin));
        }
        for &place in around(self.outline.places(edge.symbol()), self.hits[mark], end) {
            if self.marks[self.outline.parent(place) as usize] == mark {
                self.hits.push(place);
            }
        }
    }

    #[inline]
    fn plan_attempts(&mut self, nfa: &Nfa, from: &Target, origins: Stretch) {
        let below = self.hits[origins.range()]
            .iter()
            .fold([0; 2], |all, hit| union(all, self.outline.below(*hit)));
        let with_room = self.outline.symbols_with_room(from.hops_beyond);
        for deep in [false, true] {
            for bit in bits(below[usize::from(deep)] & from.onward[usize::from(deep)] & with_room) {
                for symbol in self.outline.symbols(bit) {
                    let edge = Edge::new(from.state, *symbol, deep);
                    nfa.prefetch(edge);
                    self.attempts.push((edge, origins));
                }
            }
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

    /// The indexes of those of an earlier state's hits that are some hops above a node, or if
    /// `deep`, at least that many.
    pub fn owners(
        &self,
        place: Place,
        hops: u8,
        deep: bool,
        scope: &[Place],
    ) -> impl Iterator<Item = usize> {
        let higher =
            move |place: &Place| (deep && *place != 0).then(|| self.outline.parent(*place));
        let ancestors = std::iter::successors(Some(self.outline.ancestor(place, hops)), higher);
        ancestors.filter_map(|ancestor| scope.binary_search(&ancestor).ok())
    }

    /// The accepting states that have hits, but for the start.
    pub fn reached(&self) -> &[StateId] {
        self.accepting.filled()
    }

    pub fn widest(&self) -> usize {
        self.widest
    }
}

/// A part of `places` that has all that lie between two others, and not many more.
#[inline]
fn around(places: &[Place], after: Place, before: Place) -> &[Place] {
    if places.len() <= FEW_PLACES {
        return places;
    }
    &places[places.partition_point(|place| *place <= after)
        ..places.partition_point(|place| *place < before)]
}

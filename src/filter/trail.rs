//! The nodes of the tree that a search has come to, and the hits that brought it to each.

use super::set::Set;
use super::tree::NodeId;

pub(super) struct Stop<S> {
    pub node: NodeId,
    /// The index of the stop before it.
    pub before: u32,
    /// The hits that gave the answer that leads here.
    pub members: S,
}

#[derive(Default)]
pub(super) struct Trail<S> {
    /// Level after level.
    pub stops: Vec<Stop<S>>,
    /// The index and the level of the stop that is being worked on.
    pub present: usize,
    pub level: u8,
}

impl<S: Set> Trail<S> {
    /// The hits that were left at some level on the way to the present stop. Level 0 leaves all.
    #[inline]
    pub fn members_at(&self, level: u8, hits: usize) -> S {
        if level == 0 {
            return S::all(hits);
        }
        let stop =
            (level..self.level).fold(self.present, |stop, _| self.stops[stop].before as usize);
        self.stops[stop].members.clone()
    }

    /// Adds a stop after the present one, unless no hit leads there.
    #[inline]
    pub fn go_on(&mut self, node: NodeId, members: S) {
        if !members.is_empty() {
            self.stops.push(Stop {
                node,
                before: self.present as u32,
                members,
            });
        }
    }
}

//! The nodes of a small shape as the bits of one word, so that following an edge is one `&`.

use super::Holder;
use super::survey::{HEIGHTS, Survey, height_needed, union};
use crate::filter::edge::{Edge, Summary, Target};
use crate::filter::names::Symbol;
use crate::filter::outline::{Mark, Place};
use crate::filter::set::bits;
use crate::filter::slab::Id;

type Mask = u64;

pub(super) const MAX_PLACES: usize = Mask::BITS as usize;

#[derive(Default)]
pub(super) struct Masks {
    /// By place: its children, and its descendants.
    below: Vec<[Mask; 2]>,
    /// By symbol: the nodes that it accepts. Only those of the event's symbols are up to date.
    accepted: Vec<Mask>,
    /// By height: the nodes that are at least that tall. Hits need one more than edges do.
    tall: [Mask; HEIGHTS + 1],
    /// The hits that were last asked for as places.
    listed: Vec<Place>,
}

impl Holder for Masks {
    type Nodes = Mask;

    fn take_up(&mut self, shape: &[Mark], survey: &Survey) -> Mask {
        self.below.clear();
        self.below.resize(shape.len(), [0; 2]);
        for place in (1..shape.len()).rev() {
            let (child, [_, descendants]) = (1 << place, self.below[place]);
            let parent = &mut self.below[shape[place].parent as usize];
            *parent = union(*parent, [child, child | descendants]);
        }
        self.tall = [0; HEIGHTS + 1];
        for (place, subtree) in survey.subtrees.iter().enumerate() {
            self.tall[usize::from(subtree.height).min(HEIGHTS)] |= 1 << place;
        }
        for height in (0..HEIGHTS).rev() {
            self.tall[height] |= self.tall[height + 1];
        }
        self.accepted.resize(survey.places.len(), 0);
        for (_, symbol) in &survey.labels {
            self.accepted[symbol.index()] = 0;
        }
        for (place, symbol) in &survey.labels {
            self.accepted[symbol.index()] |= 1 << place;
        }
        1
    }

    /// Edges set out with the children or the descendants that are tall enough.
    #[inline]
    fn look_below(&self, from: &Target, hits: Mask, survey: &Survey) -> (Summary, [Mask; 2]) {
        let (height, mut symbols, mut nodes) = (height_needed(from), [0; 2], [0; 2]);
        for hit in bits(hits & self.tall[height + 1]) {
            symbols = union(symbols, survey.subtrees[hit].below);
            nodes = union(nodes, self.below[hit]);
        }
        (symbols, nodes.map(|nodes| nodes & self.tall[height]))
    }

    #[inline]
    fn set_out(&self, symbol: Symbol, nodes: Mask) -> Option<Mask> {
        Some(nodes & self.accepted[symbol.index()]).filter(|hits| *hits != 0)
    }

    #[inline]
    fn arrive(&mut self, _: Edge, hits: Mask, _: &[Mark], _: &Survey) -> Option<Mask> {
        Some(hits)
    }

    #[inline]
    fn places(&mut self, hits: Mask) -> &[Place] {
        self.listed.clear();
        self.listed.extend(bits(hits).map(|hit| hit as Place));
        &self.listed
    }
}

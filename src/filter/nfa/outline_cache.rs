//! Caches the NFA's hits by an event's [`Outline`]. Comparing an outline is several times faster than
//! looking up each name, which the [shape cache](super::shape_cache) needs first. In return it
//! fits only events of exactly one form, such as the rows of a table.

use std::ops::Index;

use super::skeleton::NodeKey;
use super::state_hits::StateHits;
use super::states::Nfa;
use crate::xml::{Document, Outline};

/// Events share a slot if their numbers of nodes and of attributes are equal modulo this.
const SIZE_CLASSES: usize = 16;
/// A slot is filled after this many misses in a row, since that costs as much as several events.
const MISSES_TO_FILL: u32 = 32;
/// An event with more nodes and attributes than this is not kept.
const MAX_EVENT_SIZE: usize = 512;

#[derive(Default)]
pub(crate) struct OutlineSlot {
    outline: Outline,
    pub nodes: Vec<NodeKey>,
    pub state_hits: StateHits,
    misses: u32,
}

#[derive(Default)]
pub(crate) struct OutlineCache {
    slots: Vec<OutlineSlot>,
}

impl OutlineCache {
    fn index_of(document: &Document) -> usize {
        let (nodes, attributes) = Outline::counts(document);
        nodes % SIZE_CLASSES * SIZE_CLASSES + attributes % SIZE_CLASSES
    }

    /// The index of the slot for an event, which is valid until the next [`offer`](Self::offer).
    pub fn find(&mut self, nfa: &Nfa, document: &Document) -> Option<usize> {
        let index = Self::index_of(document);
        let slot = self.slots.get_mut(index)?;
        (slot.state_hits.is_current(nfa) && slot.outline.fits(document)).then(|| {
            slot.misses = 0;
            index
        })
    }

    /// Counts a miss, and stores the event's nodes and hits if it is the last of [`MISSES_TO_FILL`].
    pub fn offer(&mut self, document: &Document, nodes: &[NodeKey], state_hits: &StateHits) {
        let (node_count, attribute_count) = Outline::counts(document);
        if node_count + attribute_count > MAX_EVENT_SIZE {
            return;
        }
        (self.slots).resize_with(SIZE_CLASSES * SIZE_CLASSES, OutlineSlot::default);
        let slot = &mut self.slots[Self::index_of(document)];
        slot.misses += 1;
        if slot.misses == MISSES_TO_FILL {
            *slot = OutlineSlot {
                outline: Outline::of(document),
                nodes: nodes.to_vec(),
                state_hits: state_hits.clone(),
                misses: 0,
            };
        }
    }
}

impl Index<usize> for OutlineCache {
    type Output = OutlineSlot;

    fn index(&self, index: usize) -> &OutlineSlot {
        &self.slots[index]
    }
}

//! An event's structure in the NFA's terms, made in one pass over its tree.

use roxmltree::{Document, NodeId, NodeType};

use super::nfa::{Kind, Nfa, Summary, Symbol};
use super::slab::Id;
use crate::xpath::{Item, Part};

/// A node's index in an [`Outline`]. The root is 0, and the order is document order.
pub(super) type Place = u32;

/// An element, or an attribute or text that some path names. Attributes count as children.
struct Entry {
    node: NodeId,
    part: Part,
    parent: Place,
    /// The place after its last descendant.
    end: Place,
    /// The symbols of its children, and of its descendants.
    below: Summary,
}

pub(super) struct Outline {
    entries: Vec<Entry>,
    /// By symbol: the nodes that it accepts, ascending.
    places: Vec<Vec<Place>>,
    /// By bit of a summary: the symbols that accept any node.
    symbols: [Vec<Symbol>; 64],
}

impl Default for Outline {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            places: Vec::new(),
            symbols: [const { Vec::new() }; 64],
        }
    }
}

impl Outline {
    pub fn read(&mut self, document: &Document, nfa: &Nfa) {
        self.clear();
        let (with_attributes, with_text) = (
            nfa.has_names_of(Kind::Attribute),
            nfa.has_names_of(Kind::Text),
        );
        let mut open = self.push(document.root().id(), Part::Whole, 0);
        for node in document.descendants() {
            let kind = match node.node_type() {
                NodeType::Element => Kind::Element,
                NodeType::Text if with_text => Kind::Text,
                _ => continue,
            };
            let parent = node.parent().map(|parent| parent.id());
            while Some(self.entries[open as usize].node) != parent {
                open = self.close(open);
            }
            let (place, name) = (self.entries.len() as Place, node.tag_name());
            nfa.symbols_of(kind, name.namespace(), name.name(), |symbol| {
                self.note(symbol, place, open)
            });
            open = self.push(node.id(), Part::Whole, open);
            for (attribute, index) in node.attributes().zip(0..).take_while(|_| with_attributes) {
                let (place, mut is_named) = (self.entries.len() as Place, false);
                nfa.symbols_of(
                    Kind::Attribute,
                    attribute.namespace(),
                    attribute.name(),
                    |symbol| {
                        self.note(symbol, place, open);
                        is_named = true;
                    },
                );
                if is_named {
                    self.push(node.id(), Part::Attribute(index), open);
                }
            }
        }
        while open != 0 {
            open = self.close(open);
        }
        self.close(0);
    }

    fn clear(&mut self) {
        let used = self.entries.first().map_or(0, |root| root.below[1]);
        for bit in bits(used) {
            for symbol in self.symbols[bit].drain(..) {
                self.places[symbol.index()].clear();
            }
        }
        self.entries.clear();
    }

    fn push(&mut self, node: NodeId, part: Part, parent: Place) -> Place {
        let place = self.entries.len() as Place;
        self.entries.push(Entry {
            node,
            part,
            parent,
            end: place + 1,
            below: [0; 2],
        });
        place
    }

    #[inline]
    fn note(&mut self, symbol: Symbol, place: Place, parent: Place) {
        if self.places.len() <= symbol.index() {
            self.places.resize_with(symbol.index() + 1, Vec::new);
        }
        let places = &mut self.places[symbol.index()];
        if places.is_empty() {
            self.symbols[symbol.bit()].push(symbol);
        }
        places.push(place);
        self.entries[parent as usize].below[0] |= 1 << symbol.bit();
    }

    /// Ends an element, and gives its parent.
    fn close(&mut self, place: Place) -> Place {
        let end = self.entries.len() as Place;
        let entry = &mut self.entries[place as usize];
        entry.end = end;
        entry.below[1] |= entry.below[0];
        let (parent, descendants) = (entry.parent, entry.below[1]);
        self.entries[parent as usize].below[1] |= descendants;
        parent
    }

    pub fn item<'a>(&self, place: Place, document: &'a Document<'a>) -> Item<'a> {
        let entry = &self.entries[place as usize];
        let node = document.get_node(entry.node).unwrap_or(document.root());
        Item {
            node,
            part: entry.part,
        }
    }

    pub fn parent(&self, place: Place) -> Place {
        self.entries[place as usize].parent
    }

    pub fn ancestor(&self, place: Place, generations: u8) -> Place {
        (0..generations).fold(place, |place, _| self.parent(place))
    }

    pub fn end(&self, place: Place) -> Place {
        self.entries[place as usize].end
    }

    pub fn below(&self, place: Place) -> Summary {
        self.entries[place as usize].below
    }

    /// The event's symbols that have one of these bits.
    pub fn symbols(&self, summary: u64) -> impl Iterator<Item = Symbol> {
        bits(summary).flat_map(|bit| self.symbols[bit].iter().copied())
    }

    pub fn places(&self, symbol: Symbol) -> &[Place] {
        &self.places[symbol.index()]
    }
}

/// The positions of the bits that are set, ascending.
pub(super) fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then(|| word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}

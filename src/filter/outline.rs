//! An event's structure in the NFA's terms, made in one pass over its tree.

use roxmltree::{Document, NodeId, NodeType};

use super::names::{Kind, Names, Symbol};
use super::nfa::Summary;
use super::set::bits;
use super::slab::Id;
use crate::xpath::{Item, Part};

/// A node's index in an [`Outline`]. The root is 0, and the order is document order.
pub(super) type Place = u32;

/// Taller subtrees are not told apart.
const HEIGHTS: usize = 8;

/// An element, or an attribute or text that some path names. Attributes count as children.
struct Entry {
    node: NodeId,
    part: Part,
    parent: Place,
    /// The place after its last descendant.
    end: Place,
    /// How many generations there are below it.
    height: u8,
    /// The bits of the symbols that accept it.
    symbols: u64,
    below: Summary,
}

pub(super) struct Outline {
    entries: Vec<Entry>,
    /// By symbol: the nodes that it accepts, ascending.
    places: Vec<Vec<Place>>,
    /// By bit: the symbols that accept any node.
    symbols: [Vec<Symbol>; 64],
    /// By bit: what is below the nodes that those symbols accept.
    below_symbols: [Summary; 64],
    /// By height: the bits of the symbols that accept a node at least that tall.
    tall_symbols: [u64; HEIGHTS],
}

impl Default for Outline {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            places: Vec::new(),
            symbols: [const { Vec::new() }; 64],
            below_symbols: [[0; 2]; 64],
            tall_symbols: [0; HEIGHTS],
        }
    }
}

impl Outline {
    pub fn read(&mut self, document: &Document, names: &Names) {
        self.clear();
        let [elements, attributes, texts] =
            [Kind::Element, Kind::Attribute, Kind::Text].map(|kind| names.dictionary(kind));
        let mut open = self.push(document.root().id(), Part::Whole, 0, 0);
        for node in document.descendants() {
            let dictionary = match node.node_type() {
                NodeType::Element => elements,
                NodeType::Text if !texts.is_empty() => texts,
                _ => continue,
            };
            let parent = node.parent().map(|parent| parent.id());
            while Some(self.entries[open as usize].node) != parent {
                open = self.close(open);
            }
            let (name, mut symbols) = (node.tag_name(), 0);
            dictionary.look_up(name.namespace(), name.name(), |symbol| {
                symbols |= self.note(symbol)
            });
            open = self.push(node.id(), Part::Whole, open, symbols);
            if attributes.is_empty() {
                continue;
            }
            for (attribute, index) in node.attributes().zip(0..) {
                let mut symbols = 0;
                attributes.look_up(attribute.namespace(), attribute.name(), |symbol| {
                    symbols |= self.note(symbol)
                });
                if symbols != 0 {
                    self.push(node.id(), Part::Attribute(index), open, symbols);
                }
            }
        }
        while open != 0 {
            open = self.close(open);
        }
        self.close(0);
        for height in (1..HEIGHTS).rev() {
            self.tall_symbols[height - 1] |= self.tall_symbols[height];
        }
        self.tall_symbols[0] = self.below(0)[1];
    }

    fn clear(&mut self) {
        for bit in bits(self.tall_symbols[0]) {
            self.symbols[bit]
                .iter()
                .for_each(|symbol| self.places[symbol.index()].clear());
            self.symbols[bit].clear();
            self.below_symbols[bit] = [0; 2];
        }
        self.tall_symbols = [0; HEIGHTS];
        self.entries.clear();
    }

    /// Notes that a symbol accepts the next node, and gives its bit.
    #[inline(always)]
    fn note(&mut self, symbol: Symbol) -> u64 {
        if self.places.len() <= symbol.index() {
            self.places.resize_with(symbol.index() + 1, Vec::new);
        }
        let places = &mut self.places[symbol.index()];
        if places.is_empty() {
            self.symbols[symbol.bit()].push(symbol);
        }
        places.push(self.entries.len() as Place);
        1 << symbol.bit()
    }

    #[inline(always)]
    fn push(&mut self, node: NodeId, part: Part, parent: Place, symbols: u64) -> Place {
        let place = self.entries.len() as Place;
        self.entries.push(Entry {
            node,
            part,
            parent,
            end: place + 1,
            height: 0,
            symbols,
            below: [0; 2],
        });
        self.entries[parent as usize].below[0] |= symbols;
        place
    }

    /// Ends an element, and gives its parent.
    #[inline]
    fn close(&mut self, place: Place) -> Place {
        let end = self.entries.len() as Place;
        let entry = &mut self.entries[place as usize];
        entry.end = end;
        entry.height = entry.height.max(u8::from(end > place + 1));
        entry.below[1] |= entry.below[0];
        let Entry {
            parent,
            height,
            symbols,
            below,
            ..
        } = *entry;
        self.tall_symbols[usize::from(height).min(HEIGHTS - 1)] |= symbols;
        for bit in bits(symbols) {
            self.below_symbols[bit] = union(self.below_symbols[bit], below);
        }
        let above = &mut self.entries[parent as usize];
        above.below[1] |= below[1];
        above.height = above.height.max(height.saturating_add(1));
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

    pub fn len(&self) -> usize {
        self.entries.len()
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

    pub fn below_symbol(&self, symbol: Symbol) -> Summary {
        self.below_symbols[symbol.bit()]
    }

    /// The bits of the symbols from which a path can go on for this many hops.
    pub fn symbols_with_room(&self, hops: u8) -> u64 {
        self.tall_symbols[usize::from(hops).min(HEIGHTS - 1)]
    }

    /// The event's symbols that have this bit.
    pub fn symbols(&self, bit: usize) -> &[Symbol] {
        &self.symbols[bit]
    }

    pub fn places(&self, symbol: Symbol) -> &[Place] {
        &self.places[symbol.index()]
    }
}

pub(super) fn union(one: Summary, other: Summary) -> Summary {
    [one[0] | other[0], one[1] | other[1]]
}

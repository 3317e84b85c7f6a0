//! YFilter's NFA: the paths of all subscriptions, merged where they start alike.
//!
//! YFilter gives a state that `//` leaves a companion that loops on every name. Here the edges of
//! that companion are the state's own *deep* edges, which saves a state and a lookup for each.

use foldhash::HashMap;

use super::condition::{Hop, Label};
use super::slab::{Id, Interned, Interner, Slab, id};

id! { StateId }
id! {
    /// Stands for a [`Name`].
    Symbol
}

impl Symbol {
    /// Its place in a [`Summary`].
    pub fn bit(self) -> usize {
        self.index() % 64
    }
}

/// The symbols that occur near a node, or that lead on from a state, as one bit each. Symbols
/// share bits, so a summary can only rule a symbol out. Indexed by `deep`.
pub(super) type Summary = [u64; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Element,
    Attribute,
    Text,
}

/// What an edge asks of a node. `None` accepts all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Name<S> {
    pub kind: Kind,
    pub uri: Option<S>,
    pub local: Option<S>,
}

impl<S> Name<S> {
    /// Which of its parts are given, as a number below 4.
    fn form(&self) -> usize {
        usize::from(self.uri.is_some()) * 2 + usize::from(self.local.is_some())
    }
}

impl Interned for Name<Box<str>> {
    type Key<'a> = Name<&'a str>;

    fn key(&self) -> Name<&str> {
        Name {
            kind: self.kind,
            uri: self.uri.as_deref(),
            local: self.local.as_deref(),
        }
    }

    fn has_key(&self, key: Name<&str>) -> bool {
        self.key() == key
    }
}

/// The way into a state. As the NFA is a tree, there is just one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Edge {
    pub from: StateId,
    /// The symbol's index, doubled, plus one if deep. This keeps a whole transition in 32 bytes.
    label: u32,
}

impl Edge {
    pub fn new(from: StateId, symbol: Symbol, deep: bool) -> Self {
        Self {
            from,
            label: symbol.index() as u32 * 2 + u32::from(deep),
        }
    }

    pub fn symbol(self) -> Symbol {
        Symbol::new(self.label as usize / 2)
    }

    pub fn is_deep(self) -> bool {
        self.label % 2 == 1
    }
}

/// All that a walk needs to know of a state, stored with the edge into it: one cache miss a state.
/// A removal may leave `accepts` or a bit of `onward` set, which costs a walk only a lookup.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub state: StateId,
    /// Whether a path ends here, rather than only passing through.
    pub accepts: bool,
    pub onward: Summary,
}

struct State {
    edge: Edge,
    /// The paths that end here, and the edges that leave.
    uses: u32,
}

#[derive(Default)]
pub(super) struct Nfa {
    states: Slab<StateId, State>,
    transitions: HashMap<Edge, Target>,
    onward_from_start: Summary,
    names: Interner<Symbol, Name<Box<str>>>,
    /// How many names there are of each kind and form, so that no other is looked up.
    forms: [[u32; 4]; 3],
}

impl Nfa {
    /// The state of the root node. It has no place in the tables.
    pub const START: StateId = StateId(u32::MAX);

    /// The state that some hops lead to, which lasts until it is released as often as acquired.
    pub fn acquire(&mut self, from: StateId, hops: &[Hop]) -> StateId {
        let state = hops.iter().fold(from, |from, hop| self.extend(from, *hop));
        if state != Self::START {
            self.states[state].uses += 1;
            self.update(state, |target| target.accepts = true);
        }
        state
    }

    fn extend(&mut self, from: StateId, hop: Hop) -> StateId {
        let (kind, test) = match hop.label {
            Label::Element(test) => (Kind::Element, Some(test)),
            Label::Attribute(test) => (Kind::Attribute, Some(test)),
            Label::Text => (Kind::Text, None),
        };
        let uri = test.and_then(|test| test.namespace.uri());
        let local = test.and_then(|test| test.local.as_deref());
        let name = Name { kind, uri, local };
        let known = self
            .names
            .find(name)
            .and_then(|symbol| self.follow(Edge::new(from, symbol, hop.deep)));
        if let Some(target) = known {
            return target.state;
        }

        let symbol = self.names.acquire(name, || {
            self.forms[kind as usize][name.form()] += 1;
            Name {
                kind,
                uri: uri.map(Box::from),
                local: local.map(Box::from),
            }
        });
        let announce = |onward: &mut Summary| onward[usize::from(hop.deep)] |= 1 << symbol.bit();
        if from == Self::START {
            announce(&mut self.onward_from_start);
        } else {
            self.states[from].uses += 1;
            self.update(from, |target| announce(&mut target.onward));
        }
        let edge = Edge::new(from, symbol, hop.deep);
        let state = self.states.insert(State { edge, uses: 0 });
        self.transitions.insert(
            edge,
            Target {
                state,
                accepts: false,
                onward: [0; 2],
            },
        );
        state
    }

    fn update(&mut self, state: StateId, change: impl FnOnce(&mut Target)) {
        self.transitions
            .entry(self.states[state].edge)
            .and_modify(change);
    }

    pub fn release(&mut self, mut state: StateId) {
        while state != Self::START {
            self.states[state].uses -= 1;
            if self.states[state].uses > 0 {
                return;
            }
            let edge = self.states.remove(state).edge;
            self.transitions.remove(&edge);
            if let Some(name) = self.names.release(edge.symbol()) {
                self.forms[name.kind as usize][name.form()] -= 1;
            }
            state = edge.from;
        }
    }

    pub fn start(&self) -> Target {
        Target {
            state: Self::START,
            accepts: true,
            onward: self.onward_from_start,
        }
    }

    #[inline]
    pub fn follow(&self, edge: Edge) -> Option<&Target> {
        self.transitions.get(&edge)
    }

    pub fn has_names_of(&self, kind: Kind) -> bool {
        self.forms[kind as usize] != [0; 4]
    }

    /// Gives each symbol that accepts a node. Names that only events use are never stored.
    #[inline]
    pub fn symbols_of(
        &self,
        kind: Kind,
        uri: Option<&str>,
        local: &str,
        mut give: impl FnMut(Symbol),
    ) {
        let (uri, local) = (Some(uri.unwrap_or_default()), Some(local));
        for (uri, local) in [(None, None), (None, local), (uri, None), (uri, local)] {
            let name = Name { kind, uri, local };
            if self.forms[kind as usize][name.form()] > 0
                && let Some(symbol) = self.names.find(name)
            {
                give(symbol);
            }
        }
    }

    pub fn name(&self, symbol: Symbol) -> Name<&str> {
        self.names[symbol].key()
    }

    /// Every state but the start, with the edge into it.
    pub fn edges(&self) -> impl Iterator<Item = (Edge, StateId)> {
        self.states.iter().map(|(id, state)| (state.edge, id))
    }
}

//! The names that paths ask for, as small numbers. Names that only events use are never stored.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::condition::Label;
use super::slab::{Id, Interned, Interner, id};

id! {
    /// Stands for a [`Name`].
    Symbol
}

impl Symbol {
    /// Its place in a set of symbols that is one word. Symbols share places, so such a set can
    /// only rule a symbol out.
    pub fn bit(self) -> usize {
        self.index() % 64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Element,
    Attribute,
    Text,
}

/// What an edge asks of a node. `None` accepts all, and an empty URI is no namespace.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Name<S> {
    pub kind: Kind,
    pub uri: Option<S>,
    pub local: Option<S>,
}

impl<'a> From<Label<'a>> for Name<&'a str> {
    fn from(label: Label<'a>) -> Self {
        let (kind, test) = match label {
            Label::Element(test) => (Kind::Element, Some(test)),
            Label::Attribute(test) => (Kind::Attribute, Some(test)),
            Label::Text => (Kind::Text, None),
        };
        let uri = test.and_then(|test| test.namespace.uri());
        let local = test.and_then(|test| test.local.as_deref());
        Self { kind, uri, local }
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

/// Symbols that differ only in their URI.
type Namesakes = SmallVec<[(Option<Box<str>>, Symbol); 1]>;

/// The symbols of one kind, arranged so that a node needs one lookup.
#[derive(Default)]
pub(super) struct Dictionary {
    by_local: HashMap<Box<[u8]>, Namesakes>,
    wildcards: Namesakes,
}

impl Dictionary {
    pub fn is_empty(&self) -> bool {
        self.by_local.is_empty() && self.wildcards.is_empty()
    }

    /// Gives each symbol that accepts a node.
    #[inline(always)]
    pub fn look_up(&self, uri: Option<&str>, local: &str, mut give: impl FnMut(Symbol)) {
        let named = self
            .by_local
            .get(local.as_bytes())
            .map_or(&[][..], |namesakes| namesakes);
        for namesakes in [named, &self.wildcards] {
            for (wanted, symbol) in namesakes {
                let accepts = match (wanted.as_deref(), uri) {
                    (None, _) | (Some(""), None) => true,
                    (wanted, uri) => wanted == uri,
                };
                if accepts {
                    give(*symbol);
                }
            }
        }
    }

    fn namesakes(&mut self, local: Option<&str>) -> &mut Namesakes {
        match local {
            Some(local) => self.by_local.entry(local.as_bytes().into()).or_default(),
            None => &mut self.wildcards,
        }
    }
}

#[derive(Default)]
pub(super) struct Names {
    all: Interner<Symbol, Name<Box<str>>>,
    /// By kind.
    dictionaries: [Dictionary; 3],
}

impl Names {
    pub fn find(&self, name: Name<&str>) -> Option<Symbol> {
        self.all.find(name)
    }

    pub fn acquire(&mut self, name: Name<&str>) -> Symbol {
        let Name { kind, uri, local } = name;
        let symbol = self.all.acquire(name, || Name {
            kind,
            uri: uri.map(Box::from),
            local: local.map(Box::from),
        });
        if self.all.uses(symbol) == 1 {
            self.dictionaries[kind as usize]
                .namesakes(local)
                .push((uri.map(Box::from), symbol));
        }
        symbol
    }

    pub fn release(&mut self, symbol: Symbol) {
        let Some(Name { kind, local, .. }) = self.all.release(symbol) else {
            return;
        };
        let dictionary = &mut self.dictionaries[kind as usize];
        let namesakes = dictionary.namesakes(local.as_deref());
        namesakes.retain(|(_, other)| *other != symbol);
        if let (true, Some(local)) = (namesakes.is_empty(), local) {
            dictionary.by_local.remove(local.as_bytes());
        }
    }

    pub fn name(&self, symbol: Symbol) -> Name<&str> {
        self.all[symbol].key()
    }

    pub fn dictionary(&self, kind: Kind) -> &Dictionary {
        &self.dictionaries[kind as usize]
    }
}

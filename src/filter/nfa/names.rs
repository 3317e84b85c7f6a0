//! Interns the names that paths use as small numbers. Names that occur only in events are never
//! stored.

use smallvec::SmallVec;

use crate::filter::collections::{Dictionary, Slab, SlabId, WordId, id};
use crate::filter::plan::HopLabel;

id! {
    /// The ID of a [`NodeName`].
    Symbol
}

impl Symbol {
    /// The symbol's bit in a one-word set. Symbols share bits, so such a set can only rule a symbol
    /// out.
    pub fn bit(self) -> usize {
        self.index() % 64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeKind {
    Element,
    Attribute,
    Text,
}

impl NodeKind {
    pub const ALL: [Self; 3] = [Self::Element, Self::Attribute, Self::Text];
}

/// In an edge, the name to match, where `None` is a wildcard. In an event, a node's name, where
/// `None` is a word that no edge uses. An empty URI means no namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct NodeName<S> {
    pub kind: NodeKind,
    pub uri: Option<S>,
    pub local: Option<S>,
}

impl<'a> From<HopLabel<'a>> for NodeName<&'a str> {
    fn from(label: HopLabel<'a>) -> Self {
        let (kind, test) = match label {
            HopLabel::Element(test) => (NodeKind::Element, Some(test)),
            HopLabel::Attribute(test) => (NodeKind::Attribute, Some(test)),
            HopLabel::Text => (NodeKind::Text, None),
        };
        let uri = test.and_then(|test| test.namespace.uri());
        let local = test.and_then(|test| test.local.as_deref());
        Self { kind, uri, local }
    }
}

/// The symbols that have one local name.
type SymbolsByUri = SmallVec<[(Option<WordId>, Symbol); 2]>;

/// The symbols of one kind of node.
#[derive(Default)]
pub(crate) struct LocalNames {
    named: Dictionary<SymbolsByUri>,
    wildcards: SymbolsByUri,
}

impl LocalNames {
    pub fn is_empty(&self) -> bool {
        self.named.is_empty() && self.wildcards.is_empty()
    }

    pub fn has_wildcards(&self) -> bool {
        !self.wildcards.is_empty()
    }

    #[inline(always)]
    pub fn find(&self, local: &[u8]) -> Option<WordId> {
        self.named.find(local)
    }

    fn by_uri_mut(&mut self, local: Option<WordId>) -> &mut SymbolsByUri {
        local.map_or(&mut self.wildcards, |local| &mut self.named[local])
    }
}

#[derive(Default)]
pub(crate) struct SymbolTable {
    /// Each with its reference count.
    symbols: Slab<Symbol, (NodeName<WordId>, u32)>,
    /// Indexed by [`NodeKind`].
    locals: [LocalNames; 3],
    /// Each with the number of symbols that use it.
    uris: Dictionary<u32>,
}

impl SymbolTable {
    #[inline]
    pub fn find(&self, NodeName { kind, uri, local }: NodeName<&str>) -> Option<Symbol> {
        let locals = self.locals(kind);
        let by_uri = match local {
            Some(local) => &locals.named[locals.find(local.as_bytes())?],
            None => &locals.wildcards,
        };
        let uri = match uri {
            Some(uri) => Some(self.find_uri(uri)?),
            None => None,
        };
        let (_, symbol) = by_uri.iter().find(|(other, _)| *other == uri)?;
        Some(*symbol)
    }

    pub fn acquire(&mut self, name: NodeName<&str>) -> Symbol {
        if let Some(symbol) = self.find(name) {
            self.symbols[symbol].1 += 1;
            return symbol;
        }
        let (kind, locals) = (name.kind, &mut self.locals[name.kind as usize]);
        let local = name.local.map(|local| locals.named.find_or_add(local));
        let uri = name.uri.map(|uri| self.uris.find_or_add(uri));
        if let Some(uri) = uri {
            self.uris[uri] += 1;
        }
        let symbol = self.symbols.insert((NodeName { kind, uri, local }, 1));
        locals.by_uri_mut(local).push((uri, symbol));
        symbol
    }

    pub fn release(&mut self, symbol: Symbol) {
        self.symbols[symbol].1 -= 1;
        if self.symbols[symbol].1 > 0 {
            return;
        }
        let (NodeName { kind, uri, local }, _) = self.symbols.remove(symbol);
        let locals = &mut self.locals[kind as usize];
        let by_uri = locals.by_uri_mut(local);
        by_uri.retain(|(_, other)| *other != symbol);
        if let Some(local) = local.filter(|_| by_uri.is_empty()) {
            locals.named.remove(local);
        }
        if let Some(uri) = uri {
            self.uris[uri] -= 1;
            if self.uris[uri] == 0 {
                self.uris.remove(uri);
            }
        }
    }

    pub fn name(&self, symbol: Symbol) -> NodeName<&str> {
        let (NodeName { kind, uri, local }, _) = self.symbols[symbol];
        NodeName {
            kind,
            uri: uri.map(|uri| self.uris.word(uri)),
            local: local.map(|local| self.locals(kind).named.word(local)),
        }
    }

    pub fn locals(&self, kind: NodeKind) -> &LocalNames {
        &self.locals[kind as usize]
    }

    #[inline]
    pub fn find_uri(&self, uri: &str) -> Option<WordId> {
        self.uris.find(uri.as_bytes())
    }

    /// Calls `emit` with each symbol that matches a node's name.
    #[inline]
    pub fn accepting(&self, node: NodeName<WordId>, mut emit: impl FnMut(Symbol)) {
        let mut emit_matching = |by_uri: &SymbolsByUri| {
            for (uri, symbol) in by_uri {
                if uri.is_none() || *uri == node.uri {
                    emit(*symbol);
                }
            }
        };
        let locals = self.locals(node.kind);
        if let Some(local) = node.local {
            emit_matching(&locals.named[local]);
        }
        emit_matching(&locals.wildcards);
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.uris.is_empty() && self.locals.iter().all(LocalNames::is_empty)
    }
}

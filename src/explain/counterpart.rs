//! Finding a node of a thing's old event in its new event.

use std::collections::HashMap;

use super::label::is_identifying_name;
use crate::xml::{Document, Node, NodeId};
use crate::xpath::{Item, Part};

/// How many of an element's first fields are tried as its identifier.
const MAX_KEY_FIELDS: usize = 8;

pub(super) struct Counterparts<'a> {
    new_event: &'a Document<'a>,
    /// By the ID of an old element.
    known: HashMap<NodeId, Option<Node<'a>>>,
}

impl<'a> Counterparts<'a> {
    pub fn new(new_event: &'a Document<'a>) -> Self {
        let known = HashMap::new();
        Self { new_event, known }
    }

    pub fn of(&mut self, old: Item<'a>) -> Option<Item<'a>> {
        let node = self.of_node(old.node)?;
        let Some(wanted) = old.attribute() else {
            return Some(node.into());
        };
        let name = (wanted.namespace(), wanted.name());
        let position = (node.attributes()).position(|one| (one.namespace(), one.name()) == name)?;
        let part = Part::Attribute(position as u32);
        Some(Item { node, part })
    }

    fn of_node(&mut self, old: Node<'a>) -> Option<Node<'a>> {
        let Some(old_parent) = old.parent() else {
            return Some(self.new_event.root());
        };
        if !self.known.contains_key(&old.id()) {
            let new_parent = self.of_node(old_parent)?;
            let namesakes = |parent: Node<'a>| {
                let is_namesake = |one: &Node| {
                    (one.node_type(), one.tag_name()) == (old.node_type(), old.tag_name())
                };
                Vec::from_iter(parent.children().filter(is_namesake))
            };
            let (before, after) = (namesakes(old_parent), namesakes(new_parent));
            // The envelope and a single payload are identified by the thing's key.
            let is_the_thing = before.len() == 1 && old.ancestors().nth(3).is_none();
            let paired = match (!is_the_thing)
                .then(|| pair_by_key(&before, &after))
                .flatten()
            {
                Some(paired) => paired,
                None if after.len() < before.len() => Vec::new(),
                None => after.into_iter().map(Some).collect(),
            };
            let paired = paired.into_iter().chain(std::iter::repeat(None));
            self.known.extend(before.iter().map(Node::id).zip(paired));
        }
        self.known[&old.id()]
    }
}

/// Pairs sibling elements by a field that identifies them, such as `Name` or `mount`. Returns the
/// counterpart of each old one, or `None` if they have no such field.
fn pair_by_key<'a>(before: &[Node<'a>], after: &[Node<'a>]) -> Option<Vec<Option<Node<'a>>>> {
    let mut names = Vec::from_iter(fields(*before.first()?).take(MAX_KEY_FIELDS));
    // Another text field of a single element may well be its state, such as `up` or `down`.
    names.retain(|(name, value)| {
        is_identifying_name(name) || (before.len() > 1 && value.trim().parse::<f64>().is_err())
    });
    names.sort_by_key(|(name, _)| !is_identifying_name(name));
    names.into_iter().find_map(|(name, _)| {
        let key = |node: &Node<'a>| Some(fields(*node).find(|(one, _)| *one == name)?.1);
        let by_key = |nodes: &[Node<'a>]| {
            let by_key: HashMap<_, _> = nodes
                .iter()
                .filter_map(|one| Some((key(one)?, *one)))
                .collect();
            (by_key.len() == nodes.len()).then_some(by_key)
        };
        let (_, after) = by_key(before).zip(by_key(after))?;
        let paired = Vec::from_iter(before.iter().map(|one| after.get(key(one)?).copied()));
        (is_identifying_name(name)
            || paired.iter().flatten().count() == before.len().min(after.len()))
        .then_some(paired)
    })
}

/// An element's attributes and its children that hold only text, as names and values.
fn fields<'a>(element: Node<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
    let leaves =
        (element.children()).filter(|one| one.is_element() && one.first_element_child().is_none());
    let leaves = leaves.map(|leaf| (leaf.tag_name().name(), leaf.text().unwrap_or_default()));
    (element.attributes().map(|one| (one.name(), one.value()))).chain(leaves)
}

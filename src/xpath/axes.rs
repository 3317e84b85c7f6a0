//! The thirteen axes, and node tests.

use super::OverBudget;
use super::item::{Item, Part, namespaces_in_scope};
use super::syntax::{Axis, NodeTest};

/// Whether a visitor has found its node, which ends the traversal.
pub(super) type Found = Result<bool, OverBudget>;

/// Visits the nodes on an axis, nearest first, until `visit` returns true.
pub(super) fn walk<'a>(
    axis: Axis,
    from: Item<'a>,
    mut visit: impl FnMut(Item<'a>) -> Found,
) -> Found {
    let (node, is_whole) = (from.node, from.part == Part::Whole);
    let with_self = matches!(
        axis,
        Axis::Itself | Axis::AncestorOrSelf | Axis::DescendantOrSelf
    );
    if with_self && visit(from)? {
        return Ok(true);
    }
    let part_of_node = |part| Item { node, part };
    match axis {
        Axis::Itself => Ok(false),
        Axis::Parent => any(from.parent(), visit),
        Axis::Ancestor | Axis::AncestorOrSelf => any(node.ancestors().skip(is_whole.into()), visit),
        Axis::Following if is_whole => any(node.following(), visit),
        // An element's content follows its attributes in document order.
        Axis::Following => any(node.descendants().skip(1).chain(node.following()), visit),
        Axis::Preceding => {
            let branches = node
                .ancestors()
                .flat_map(|ancestor| ancestor.prev_siblings().skip(1));
            any(
                branches.flat_map(|branch| branch.descendants().rev()),
                visit,
            )
        }
        _ if !is_whole => Ok(false),
        Axis::Child => any(node.children(), visit),
        Axis::Descendant | Axis::DescendantOrSelf => any(node.descendants().skip(1), visit),
        Axis::FollowingSibling => any(node.next_siblings().skip(1), visit),
        Axis::PrecedingSibling => any(node.prev_siblings().skip(1), visit),
        Axis::Attribute => {
            let count = node.attributes().len() as u32;
            any((0..count).map(Part::Attribute).map(part_of_node), visit)
        }
        Axis::Namespace if node.is_element() => {
            let count = namespaces_in_scope(node).count() as u32;
            any((0..count).map(Part::Namespace).map(part_of_node), visit)
        }
        Axis::Namespace => Ok(false),
    }
}

pub(super) fn any<'a>(
    items: impl IntoIterator<Item = impl Into<Item<'a>>>,
    mut visit: impl FnMut(Item<'a>) -> Found,
) -> Found {
    for item in items {
        if visit(item.into())? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether an item that was reached on `axis` passes a node test.
#[inline]
pub(super) fn passes(test: &NodeTest, axis: Axis, item: Item) -> bool {
    match (test, item.whole()) {
        (NodeTest::Node, _) => true,
        (NodeTest::Name(name), Some(node)) => {
            let tag = node.tag_name();
            node.is_element() && name.accepts(tag.namespace(), tag.name())
        }
        (NodeTest::Name(name), None) => match item.attribute() {
            Some(found) => axis == Axis::Attribute && name.accepts(found.namespace(), found.name()),
            None => axis == Axis::Namespace && name.accepts(None, item.local_name()),
        },
        (_, None) => false,
        (NodeTest::Text, Some(node)) => node.is_text(),
        (NodeTest::Comment, Some(node)) => node.is_comment(),
        (NodeTest::Instruction(target), Some(node)) => node
            .pi()
            .is_some_and(|(found, _)| target.as_deref().is_none_or(|wanted| wanted == found)),
    }
}

//! Compares the parser with roxmltree, for the tests and the fuzzer.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::xml::read::{KeptDocument, ParsedElement, parse, parse_envelope};
use crate::xml::write::{Placement, subtree};
use crate::xml::{Document, Node};

/// Describes a node's content and relatives. The two trees have methods of the same names, but no
/// common trait.
macro_rules! describe {
    ($node:ident, $pi:expr) => {{
        let (name, mut out) = ($node.tag_name(), String::new());
        let uri = name.namespace().filter(|uri| !uri.is_empty());
        let relatives = [
            $node.parent(),
            $node.first_child(),
            $node.prev_sibling(),
            $node.next_sibling(),
        ];
        let relatives = relatives.map(|one| one.map(|one| one.id().get_usize()));
        let text = $node.text().filter(|_| !$node.is_root());
        write!(
            out,
            "{:?} {uri:?} {} {text:?} {relatives:?} {:?}",
            $node.node_type(),
            name.name(),
            $pi
        )
        .ok();
        for one in $node.attributes() {
            let uri = one.namespace().filter(|uri| !uri.is_empty());
            write!(out, " {:?}", (uri, one.name(), one.value())).ok();
        }
        out
    }};
}

/// Describes where a node and its attributes stand in the input.
macro_rules! describe_source {
    ($node:ident) => {{
        let attributes = Vec::from_iter($node.attributes().map(|one| one.range()));
        format!(
            "{attributes:?} {:?}",
            $node.is_element().then(|| $node.range())
        )
    }};
}

/// Panics unless both parsers refuse `text` or build the same tree, and that tree is written in a
/// form that is written again as it is. Returns whether they accept it.
pub(crate) fn compare_with_roxmltree(text: &str) -> bool {
    let options = roxmltree::ParsingOptions {
        allow_dtd: true,
        ..Default::default()
    };
    let theirs = roxmltree::Document::parse_with_options(text, options);
    let ours = parse(text, &Default::default());
    let (Ok(ours), Ok(theirs)) = (&ours, &theirs) else {
        assert_eq!(
            ours.is_ok(),
            theirs.is_ok(),
            "{text:?}: {:?}, {:?}",
            ours.err(),
            theirs.err()
        );
        return false;
    };
    assert_eq!(
        ours.descendants().len(),
        theirs.descendants().len(),
        "{text:?}"
    );
    for (our, their) in ours.descendants().zip(theirs.descendants()) {
        assert_eq!(describe_ours(our), describe_theirs(their), "{text:?}");
    }
    compare_envelopes(ours);
    let written = |document: &Document| {
        let mut out = String::new();
        subtree(&mut out, document.root_element(), Placement::default());
        out
    };
    // With a space in each tag, no element can be copied from the input.
    let canonical = written(ours);
    let mut spaced = canonical.clone();
    if let Ok(document) = parse(&canonical, &Default::default()) {
        for element in document.descendants().rev().filter(Node::is_element) {
            let name = element.written_name().unwrap_or_default();
            spaced.insert(element.range().start + 1 + name.len(), '\n');
        }
    }
    let again = parse(&spaced, &Default::default()).map(|document| written(&document));
    // An empty CDATA section is an empty text, and the only thing that is written as `<a></a>`.
    assert!(
        again == Ok(canonical) || text.contains("<![CDATA[]]>"),
        "{text:?}: {again:?}"
    );
    true
}

/// Panics unless the copies of the first elements, each in an envelope, give the same tree from their
/// kept nodes as from their text.
fn compare_envelopes(document: &Document) {
    let limits = Default::default();
    let renamed = Placement {
        rename: Some("other"),
        under_default_namespace: true,
    };
    for (placement, envelope) in [
        (Placement::default(), r#"<Event Key="&amp;">"#),
        (renamed, r#"<Event xmlns="outer">"#),
    ] {
        for element in document.descendants().take(20).filter(Node::is_element) {
            let mut text = envelope.to_owned();
            subtree(&mut text, element, placement);
            text.push_str("</Event>");
            // With its envelope, the element may be too deep.
            if let Some(kept) = KeptDocument::new(document, &[element], placement, usize::MAX)
                && let Some(nodes) = ParsedElement::new(&kept, element)
                && let Ok(parsed) = parse(&text, &limits)
            {
                let describe =
                    |one: Document| Vec::from_iter(one.descendants().map(describe_content));
                let from_nodes = parse_envelope(&text, &nodes, &limits).map(describe);
                assert_eq!(from_nodes, Ok(describe(parsed)), "{text:?}");
            }
        }
    }
}

/// What an XPath expression can see of a node. The order of namespaces is left open by the standard.
fn describe_content(node: Node) -> String {
    let namespaces = node.namespaces().filter(|one| !one.uri.is_empty());
    let namespaces = BTreeSet::from_iter(namespaces.map(|one| (one.prefix, one.uri)));
    let attributes = (node.attributes()).map(|one| (one.written_name(), one.name_bytes()));
    let name = (node.written_name()).map(|written| (written, node.name_bytes()));
    let attributes = Vec::from_iter(attributes);
    format!(
        "{} {name:?} {attributes:?} {namespaces:?}",
        describe!(node, node.pi())
    )
}

fn describe_ours(node: Node) -> String {
    let namespaces = Vec::from_iter(node.namespaces().map(|one| (one.prefix, one.uri)));
    format!(
        "{} {namespaces:?} {}",
        describe!(node, node.pi()),
        describe_source!(node)
    )
}

fn describe_theirs(node: roxmltree::Node) -> String {
    let pi = (node.pi()).map(|pi| (pi.target, pi.value.unwrap_or_default()));
    let namespaces = (node.namespaces()).map(|one| (one.name().unwrap_or_default(), one.uri()));
    let namespaces = Vec::from_iter(namespaces);
    format!(
        "{} {namespaces:?} {}",
        describe!(node, pi),
        describe_source!(node)
    )
}

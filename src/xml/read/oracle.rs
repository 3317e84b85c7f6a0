//! Compares the parser with roxmltree, for the tests and the fuzzer.

use std::fmt::Write;

use crate::xml::read::{DocumentNodes, ParsedElement, parse, parse_envelope};
use crate::xml::write::{Placement, is_verbatim, subtree};
use crate::xml::{Document, Node};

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

/// Panics unless the verbatim copies of the first elements, each in an envelope, give the same tree
/// from their kept nodes as from their text.
fn compare_envelopes(document: &Document) {
    let (document_nodes, limits) = (DocumentNodes::of(document), Default::default());
    let elements = document.descendants().take(20);
    for element in elements.filter(|one| is_verbatim(*one, Placement::default())) {
        let mut text = String::from(r#"<Event Key="&amp;">"#);
        subtree(&mut text, element, Placement::default());
        text.push_str("</Event>");
        let kept = parse_envelope(
            &text,
            &ParsedElement::new(&document_nodes, element),
            &limits,
        );
        // With its envelope, the element may be too deep.
        if let Ok(parsed) = parse(&text, &limits) {
            let describe = |one: Document| Vec::from_iter(one.descendants().map(describe_ours));
            assert_eq!(kept.map(describe), Ok(describe(parsed)), "{text:?}");
        }
    }
}

/// The two trees have methods of the same names, but no common trait.
macro_rules! describe {
    ($node:ident, $pi:expr, $prefix_and_uri:expr) => {{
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
            write!(out, " {:?}", (uri, one.name(), one.value(), one.range())).ok();
        }
        write!(
            out,
            " {:?}",
            Vec::from_iter($node.namespaces().map($prefix_and_uri))
        )
        .ok();
        write!(out, " {:?}", $node.is_element().then(|| $node.range())).ok();
        out
    }};
}

fn describe_ours(node: Node) -> String {
    describe!(node, node.pi(), |one| (one.prefix, one.uri))
}

fn describe_theirs(node: roxmltree::Node) -> String {
    let pi = node
        .pi()
        .map(|pi| (pi.target, pi.value.unwrap_or_default()));
    describe!(node, pi, |one| (one.name().unwrap_or_default(), one.uri()))
}

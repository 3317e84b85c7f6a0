//! Writes XML. The output depends only on the content, not on the input's quotes, references and
//! line ends, so equal content gives equal bytes.

use std::borrow::Cow;
use std::fmt::Write;

use super::characters::{continues_name, is_forbidden, line_feeds, starts_name};
use super::tree::{Namespace, Node};

/// Appends character data.
pub(crate) fn text(out: &mut String, text: &str) {
    escape(out, text, false);
}

/// Appends ` name="value"`.
pub(crate) fn attribute(out: &mut String, name: &str, value: &str) {
    out.extend([" ", name, "=\""]);
    escape(out, value, true);
    out.push('"');
}

fn escape(out: &mut String, text: &str, in_attribute: bool) {
    // Every character that is replaced starts with one of these bytes.
    let may_change = |byte| matches!(byte, ..b' ' | b'"' | b'&' | b'<' | b'>' | 0xEF);
    if !text.bytes().fold(false, |any, byte| any | may_change(byte)) {
        return out.push_str(text);
    }
    let mut copied = 0;
    for (at, character) in text.char_indices() {
        let replacement = match character {
            '&' => "&amp;",
            '<' => "&lt;",
            '>' => "&gt;",
            // A parser would turn these into spaces or line feeds.
            '\r' => "&#13;",
            '\n' if in_attribute => "&#10;",
            '\t' if in_attribute => "&#9;",
            '"' if in_attribute => "&quot;",
            _ if is_forbidden(character) => REPLACEMENT,
            _ => continue,
        };
        out.extend([&text[copied..at], replacement]);
        copied = at + character.len_utf8();
    }
    out.push_str(&text[copied..]);
}

const REPLACEMENT: &str = "\u{FFFD}";

/// `text` with U+FFFD for each character that XML forbids, as it would read back after writing.
pub(crate) fn permitted(text: &str) -> String {
    text.replace(is_forbidden, REPLACEMENT)
}

/// Whether `name` can name an element or an attribute without a prefix.
pub(crate) fn is_name(name: &str) -> bool {
    name != "xmlns" && name.starts_with(starts_name) && name.chars().all(continues_name)
}

/// Turns any non-empty text into a name, escaping as SQL/XML does: `a b` becomes `a_x0020_b`.
pub(crate) fn name(text: &str) -> Cow<'_, str> {
    if is_name(text) {
        return text.into();
    }
    let mut name = String::new();
    for (at, character) in text.char_indices() {
        let code = u32::from(character);
        let allowed = match at {
            0 => starts_name(character) && text != "xmlns",
            _ => continues_name(character),
        };
        let _ = match code {
            _ if allowed => name.write_char(character),
            ..=0xFFFF => write!(name, "_x{code:04X}_"),
            _ => write!(name, "_x{code:06X}_"),
        };
    }
    name.into()
}

/// How a copy of an element differs from the original.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement<'a> {
    /// A new local name. The prefix and the namespace stay.
    pub rename: Option<&'a str>,
    /// The copy is placed under a default namespace, which it must not inherit.
    pub under_default_namespace: bool,
}

/// Whether [`subtree`] writes this element exactly as the input has it.
pub(crate) fn is_verbatim(top: Node, placement: Placement) -> bool {
    placement.rename.is_none()
        && !placement.under_default_namespace
        && top.namespaces().len() == 0
        && top.canonical_source().is_some()
}

/// Appends `top` and its descendants, declaring the namespaces in scope. An element that the input
/// has in this form already is copied from there.
pub(crate) fn subtree(out: &mut String, top: Node, placement: Placement) {
    let rename = |node: Node| placement.rename.filter(|_| node == top);
    let is_verbatim = is_verbatim(top, placement);
    let mut node = top;
    loop {
        match node.canonical_source() {
            Some(source) if node != top || is_verbatim => out.push_str(source),
            _ if node.is_element() => {
                out.push('<');
                tag_name(out, node, rename(node));
                match node == top {
                    true => namespaces_in_scope(out, node, placement),
                    false => own_namespaces(out, node),
                }
                for each in node.attributes() {
                    attribute(out, each.written_name(), each.value());
                }
                if let Some(child) = node.first_child() {
                    out.push('>');
                    node = child;
                    continue;
                }
                out.push_str("/>");
            }
            _ => leaf(out, node),
        }
        node = loop {
            match (node.next_sibling(), node.parent()) {
                (Some(sibling), _) if node != top => break sibling,
                (_, Some(parent)) if node != top => node = parent,
                _ => return,
            }
            out.push_str("</");
            tag_name(out, node, rename(node));
            out.push('>');
        };
    }
}

fn leaf(out: &mut String, node: Node) {
    let content = node.text().unwrap_or_default();
    match node.pi() {
        Some((target, "")) => out.extend(["<?", target, "?>"]),
        Some((target, value)) => out.extend(["<?", target, " ", &line_feeds(value), "?>"]),
        None if node.is_comment() => out.extend(["<!--", &line_feeds(content), "-->"]),
        None => text(out, content),
    }
}

fn tag_name(out: &mut String, element: Node, rename: Option<&str>) {
    let (written, local) = (
        element.written_name().unwrap_or_default(),
        element.tag_name().name(),
    );
    out.extend([
        &written[..written.len() - local.len()],
        rename.unwrap_or(local),
    ]);
}

fn namespaces_in_scope(out: &mut String, element: Node, placement: Placement) {
    element.namespaces().for_each(|one| declare(out, one));
    if placement.under_default_namespace && element.namespaces().all(|one| !one.prefix.is_empty()) {
        attribute(out, "xmlns", "");
    }
}

/// Declares the namespaces that `element` adds to its parent's.
fn own_namespaces(out: &mut String, element: Node) {
    for namespace in element.declared_namespaces() {
        let inherits = |parent: Node| parent.namespaces().any(|other| other == namespace);
        if !element.parent().is_some_and(inherits) {
            declare(out, namespace);
        }
    }
}

fn declare(out: &mut String, Namespace { prefix, uri }: Namespace) {
    let colon = if prefix.is_empty() { "" } else { ":" };
    out.extend([" xmlns", colon, prefix, "=\""]);
    escape(out, uri, true);
    out.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Limits;
    use crate::xml::read;

    fn first_child(xml: &str, placement: Placement) -> String {
        let document = read::parse(xml, &Limits::default()).unwrap();
        let child = document.root_element().first_element_child().unwrap();
        let mut out = String::new();
        subtree(&mut out, child, placement);
        out
    }

    #[test]
    fn a_copy_holds_the_same_content_in_one_spelling() {
        for (xml, copy) in [
            ("<r><a  x = 'b\"'></a><z/></r>", r#"<a x="b&quot;"/>"#),
            (
                "<r><a>1<![CDATA[<]]>&#38;\r\n</a></r>",
                "<a>1&lt;&amp;\n</a>",
            ),
            (
                "<r><a><!--c\r\n--><?p q?><b><c/></b>t</a></r>",
                "<a><!--c\n--><?p q?><b><c/></b>t</a>",
            ),
            (
                "<r><a x='&#10;&#9;'>&#13;</a></r>",
                r#"<a x="&#10;&#9;">&#13;</a>"#,
            ),
            (
                "<!DOCTYPE r [<!ENTITY e '<p:b p:x=\"1\">t</p:b>'>]><r xmlns:p='u'><a>&e;</a></r>",
                r#"<a xmlns:p="u"><p:b p:x="1">t</p:b></a>"#,
            ),
            (
                "<r xmlns:p='u' xmlns:q='u'><q:a xml:lang='it'><p:b q:x='1'/></q:a></r>",
                r#"<q:a xmlns:p="u" xmlns:q="u" xml:lang="it"><p:b q:x="1"/></q:a>"#,
            ),
            (
                "<r xmlns='u' xmlns:p='v'><a><b xmlns='u' xmlns:p='w'><c xmlns=''/></b></a></r>",
                r#"<a xmlns="u" xmlns:p="v"><b xmlns:p="w"><c xmlns=""/></b></a>"#,
            ),
        ] {
            assert_eq!(first_child(xml, Placement::default()), copy);
        }
    }

    #[test]
    fn a_placed_copy_keeps_its_namespace() {
        let placement = Placement {
            rename: Some("n"),
            under_default_namespace: true,
        };
        for (xml, copy) in [
            ("<r><a><a/></a></r>", r#"<n xmlns=""><a/></n>"#),
            ("<r xmlns='u'><a/></r>", r#"<n xmlns="u"/>"#),
            ("<r xmlns='u'><a xmlns=''/></r>", r#"<n xmlns=""/>"#),
            (
                "<r xmlns:p='u'><p:a>t</p:a></r>",
                r#"<p:n xmlns:p="u" xmlns="">t</p:n>"#,
            ),
        ] {
            assert_eq!(first_child(xml, placement), copy);
        }
    }

    #[test]
    fn any_text_reads_back_but_for_what_xml_forbids() {
        let value: String = ('\0'..='\u{FF}')
            .chain("]]>\r\n\u{FFFE}\u{FFFF}😀".chars())
            .collect();
        let mut xml = String::from("<a");
        attribute(&mut xml, "x", &value);
        xml.push('>');
        text(&mut xml, &value);
        xml.push_str("</a>");
        let document = crate::xml::read::parse(&xml, &Default::default()).unwrap();
        let root = document.root_element();
        assert_eq!(root.attribute("x").unwrap(), permitted(&value));
        assert_eq!(root.text().unwrap(), permitted(&value));
        assert_eq!(permitted("a\0\tb"), "a\u{FFFD}\tb");
    }

    #[test]
    fn only_what_xml_forbids_is_escaped_in_a_name() {
        for (text, escaped) in [
            ("free space", "free_x0020_space"),
            ("5min", "_x0035_min"),
            ("count(*)", "count_x0028__x002A__x0029_"),
            ("a:b", "a_x003A_b"),
            ("xmlns", "_x0078_mlns"),
            ("pos_x", "pos_x"),
            ("città", "città"),
        ] {
            assert_eq!(name(text), escaped);
        }
    }
}

//! The grammar of XML 1.0 with namespaces, read in one pass.
//!
//! Most markup is *canonical*, as in `<a x="1">2</a>`: it is written as [`crate::xml::write`] would
//! write it. The loop over an element's content reads that itself. All else, such as a reference or a
//! second space, goes to a function of its own and counts as a *deviation*. An element without any
//! can be copied from the input instead of being written.

use smallvec::SmallVec;

use super::builder::{Scope, TreeBuilder};
use super::entities::{Entities, skip_declaration};
use super::error::{Error, Result};
use super::parsed_element::ParsedElement;
use super::scanner::{Reference, Scanner};
use crate::model::Limits;
use crate::xml::characters::line_feeds;
use crate::xml::storage::{AttributeData, NO_NAMESPACE, NodeType, QName, Span};
use crate::xml::tree::Document;

/// Builds the tree of a well-formed document. Nothing outside `text` is ever loaded.
pub(crate) fn parse<'a>(
    text: &'a str,
    limits: &Limits,
) -> std::result::Result<Document<'a>, Error> {
    if text.len() > limits.xml_size().0 {
        let cause = format!(
            "the XML is larger than {} (limits.view_size)",
            limits.xml_size()
        );
        return Err(Error::after("", cause));
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut parser = Parser::new(text, limits);
    parser
        .document(Scanner { text, at: 0 })
        .map_err(|error| *error)?;
    Ok(Document(parser.builder.finish()))
}

/// As [`parse`], for a root element whose only content is a copy of `content`. Only the root's
/// tags are read.
pub(crate) fn parse_envelope<'a>(
    text: &'a str,
    content: &ParsedElement,
    limits: &Limits,
) -> std::result::Result<Document<'a>, Error> {
    let (mut parser, mut scanner) = (Parser::new(text, limits), Scanner { text, at: 0 });
    parser.start_tag(&mut scanner).map_err(|error| *error)?;
    parser.builder.add_parsed(content, scanner.at);
    scanner.at = text.rfind("</").unwrap_or(text.len());
    (parser.end_tag(&mut scanner))
        .and_then(|()| parser.builder.check_size(scanner.at))
        .map_err(|error| *error)?;
    Ok(Document(parser.builder.finish()))
}

struct Parser<'a, 'l> {
    builder: TreeBuilder<'a, 'l>,
    entities: Entities<'a>,
    open: SmallVec<[OpenElement; 16]>,
    deviations: u32,
}

#[derive(Clone, Copy)]
struct OpenElement {
    name: Span,
    outer: Scope,
    deviations_before: u32,
}

impl<'a, 'l> Parser<'a, 'l> {
    #[inline(always)]
    fn new(text: &'a str, limits: &'l Limits) -> Self {
        Self {
            builder: TreeBuilder::new(text, limits),
            entities: Entities::default(),
            open: SmallVec::new(),
            deviations: 0,
        }
    }

    fn document(&mut self, mut scanner: Scanner<'a>) -> Result<()> {
        const OUTSIDE: &str = "this is not XML, or it stands outside the one root element";

        // XML allows nothing before the declaration, but feeds often have a blank line there.
        scanner.skip_spaces();
        if let [b'<', b'?', b'x', b'm', b'l', ..=b' ', ..] = scanner.rest() {
            scanner.until(b"?>")?;
        }
        self.comments_and_instructions(&mut scanner)?;
        if scanner.eat("<!DOCTYPE") {
            self.doctype(&mut scanner)?;
            self.comments_and_instructions(&mut scanner)?;
        }
        match scanner.rest() {
            [] => {
                return Err(
                    Error::after(scanner.text.trim_end(), "there is no XML element").into(),
                );
            }
            [b'<', b'!' | b'/', ..] => return Err(scanner.error(OUTSIDE)),
            [b'<', ..] => scanner = self.content(scanner)?,
            _ => return Err(scanner.error(OUTSIDE)),
        }
        self.comments_and_instructions(&mut scanner)?;
        scanner
            .peek()
            .map_or(Ok(()), |_| Err(scanner.error(OUTSIDE)))
    }

    #[inline(always)]
    fn comments_and_instructions(&mut self, scanner: &mut Scanner<'a>) -> Result<()> {
        loop {
            scanner.skip_spaces();
            match scanner.rest() {
                [b'<', b'?', ..] | [b'<', b'!', b'-', ..] => {
                    *scanner = self.other_markup(*scanner)?
                }
                _ => return Ok(()),
            }
        }
    }

    /// Reads what follows `<!DOCTYPE`. Of its declarations, only those of entities have an effect.
    #[inline(never)]
    fn doctype(&mut self, scanner: &mut Scanner<'a>) -> Result<()> {
        scanner.expect_spaces()?;
        scanner.name()?;
        skip_declaration(scanner, b"[>")?;
        if scanner.eat("[") {
            loop {
                self.comments_and_instructions(scanner)?;
                if scanner.eat("<!ENTITY") {
                    self.entities.declare(scanner, self.builder.limits)?;
                } else if scanner.eat("<!ELEMENT")
                    || scanner.eat("<!ATTLIST")
                    || scanner.eat("<!NOTATION")
                {
                    skip_declaration(scanner, b">")?;
                    scanner.expect(">")?;
                } else {
                    break;
                }
            }
            scanner.expect("]")?;
            scanner.skip_spaces();
        }
        scanner.expect(">")
    }

    /// Reads the root element, or the whole value of an entity. Like the functions that it calls, it
    /// takes the scanner by value and returns it, so that the position stays in a register.
    fn content(&mut self, mut scanner: Scanner<'a>) -> Result<Scanner<'a>> {
        let depth = self.open.len();
        loop {
            match scanner.rest() {
                [b'<', b'/', ..] if self.open.len() > depth => self.end_tag(&mut scanner)?,
                [b'<', b'/', ..] => {
                    return Err(scanner.error("an entity closes an element that it has not opened"));
                }
                [b'<', b'!' | b'?', ..] => scanner = self.other_markup(scanner)?,
                [b'<', ..] => self.start_tag(&mut scanner)?,
                [] if depth > 0 && self.open.len() == depth => return Ok(scanner),
                [] => return Err(scanner.cut_short()),
                _ => {
                    let start = scanner.at;
                    let next = scanner.skip_plain_text(false);
                    if scanner.at > start {
                        self.builder.add_text(Span::new(start, scanner.at));
                    }
                    if next.is_some_and(|byte| byte != b'<') {
                        scanner = self.special_text(scanner)?;
                    }
                    continue;
                }
            }
            if self.open.is_empty() {
                return Ok(scanner);
            }
        }
    }

    #[inline(always)]
    fn start_tag(&mut self, scanner: &mut Scanner<'a>) -> Result<()> {
        let limits = self.builder.limits;
        if self.open.len() == limits.xml_depth {
            let depth = limits.xml_depth;
            return Err(scanner.error(format!(
                "elements nest more than {depth} deep (limits.xml_depth)"
            )));
        }
        scanner.at += 1;
        let name = scanner.qname()?;
        let element = OpenElement {
            name: name.written(),
            outer: self.builder.scope,
            deviations_before: self.deviations,
        };
        let (first_attribute, mut has_prefixes) = (self.builder.tree.attributes.len(), false);
        let is_empty = loop {
            match scanner.rest() {
                [b'>', ..] => break false,
                [b'/', b'>', ..] => break true,
                [b' ', b'A'..=u8::MAX, ..] => scanner.at += 1,
                _ => {
                    self.deviations += 1;
                    if !scanner.skip_spaces() {
                        return Err(scanner.expected("a space, '>' or '/>'"));
                    } else if let Some(b'>' | b'/') = scanner.peek() {
                        continue;
                    }
                }
            }
            if self.builder.tree.attributes.len() - first_attribute == limits.xml_attributes {
                let max = limits.xml_attributes;
                return Err(scanner.error(format!(
                    "an element has more than {max} attributes (limits.xml_attributes)"
                )));
            }
            has_prefixes |= self.attribute(scanner)?;
        };
        scanner.at += 1 + usize::from(is_empty);
        self.builder.open(name, first_attribute, has_prefixes)?;
        self.builder.check_size(scanner.at)?;
        match is_empty {
            true => self.close(element, scanner.at),
            false => self.open.push(element),
        }
        Ok(())
    }

    /// Returns whether the attribute has a prefix, or is called `xmlns`.
    #[inline(always)]
    fn attribute(&mut self, scanner: &mut Scanner<'a>) -> Result<bool> {
        let may_be_xmlns = scanner.rest().starts_with(b"xmln");
        self.deviations += u32::from(may_be_xmlns);
        let name = scanner.qname()?;
        let mut quote = b'"';
        if !scanner.eat("=\"") {
            self.deviations += 1;
            scanner.skip_spaces();
            scanner.expect("=")?;
            scanner.skip_spaces();
            quote = scanner.quote()?;
        }
        let start = scanner.at;
        let value = if scanner.skip_plain_value(quote) == Some(quote) {
            Span::new(start, scanner.at)
        } else {
            let value;
            (value, *scanner) = self.special_value(
                Scanner {
                    at: start,
                    ..*scanner
                },
                quote,
            )?;
            value
        };
        scanner.at += 1;
        self.builder.tree.attributes.push(AttributeData {
            name,
            namespace: NO_NAMESPACE,
            value,
            source_end: scanner.at as u32,
        });
        Ok(may_be_xmlns | name.has_prefix())
    }

    #[inline(always)]
    fn end_tag(&mut self, scanner: &mut Scanner<'a>) -> Result<()> {
        let Some(element) = self.open.pop() else {
            return Ok(());
        };
        if scanner.eat_end_tag(element.name) {
            // An empty element is written as `<a/>`.
            self.deviations += u32::from(self.builder.is_open_element_empty());
        } else {
            *scanner = self.other_end_tag(*scanner, element.name)?;
        }
        self.close(element, scanner.at);
        Ok(())
    }

    #[inline(never)]
    fn other_end_tag(&mut self, start: Scanner<'a>, name: Span) -> Result<Scanner<'a>> {
        self.deviations += 1;
        let mut scanner = Scanner {
            at: start.at + 2,
            ..start
        };
        let [found, name] =
            [scanner.qname()?.written(), name].map(|span| self.builder.tree.text(span));
        scanner.skip_spaces();
        scanner.expect(">")?;
        match found == name {
            true => Ok(scanner),
            false => Err(start.error(format!("expected '{name}' tag, not '{found}'"))),
        }
    }

    #[inline(always)]
    fn close(&mut self, element: OpenElement, end: usize) {
        let is_canonical = self.deviations == element.deviations_before;
        self.builder.close(element.outer, end, is_canonical);
    }

    /// Reads a reference in a text, or one character that is not plain.
    #[inline(never)]
    fn special_text(&mut self, mut scanner: Scanner<'a>) -> Result<Scanner<'a>> {
        self.deviations += 1;
        let start = scanner;
        let character = match scanner.peek() {
            Some(b'&') => match scanner.reference()? {
                Reference::Character(character) => character,
                Reference::Entity(name) => {
                    let value = self.entities.enter(name, start, self.builder.limits)?;
                    self.content(value)?;
                    self.entities.leave();
                    return Ok(scanner);
                }
            },
            Some(b'>') if scanner.text[..scanner.at].ends_with("]]") => {
                return Err(scanner.error("']]>' is not allowed in a text"));
            }
            _ if scanner.eat("\r\n") || scanner.eat("\r") => '\n',
            _ => scanner.character()?,
        };
        self.builder
            .add_decoded_text(character.encode_utf8(&mut [0; 4]));
        Ok(scanner)
    }

    /// Reads an attribute's value that is not plain, up to its closing quote.
    #[inline(never)]
    fn special_value(
        &mut self,
        mut scanner: Scanner<'a>,
        quote: u8,
    ) -> Result<(Span, Scanner<'a>)> {
        self.deviations += 1;
        let end =
            |parser: &Self| parser.builder.tree.input.len() + parser.builder.tree.decoded.len();
        let start = end(self);
        self.decode_value(&mut scanner, Some(quote))?;
        Ok((Span::new(start, end(self)), scanner))
    }

    /// Without a `quote`, this reads the whole value of an entity.
    fn decode_value(&mut self, scanner: &mut Scanner<'a>, quote: Option<u8>) -> Result<()> {
        loop {
            let start = scanner.at;
            let next = scanner.skip_plain_value(quote.unwrap_or(b'<'));
            (self.builder.tree.decoded).push_str(&scanner.text[start..scanner.at]);
            let special = *scanner;
            let character = match next {
                _ if next == quote => return Ok(()),
                Some(b'<') => {
                    return Err(scanner.error("unescaped '<' in an attribute; write &lt;"));
                }
                Some(b'&') => match scanner.reference()? {
                    // XML replaces an entity's character references where it is declared, so in an
                    // attribute they count as literal white space.
                    Reference::Character('\t' | '\n' | '\r') if quote.is_none() => ' ',
                    Reference::Character(character) => character,
                    Reference::Entity(name) => {
                        let mut value = self.entities.enter(name, special, self.builder.limits)?;
                        self.decode_value(&mut value, None)?;
                        self.entities.leave();
                        continue;
                    }
                },
                _ if ["\r\n", "\r", "\n", "\t"]
                    .iter()
                    .any(|space| scanner.eat(space)) =>
                {
                    ' '
                }
                _ => scanner.character()?,
            };
            self.builder.tree.decoded.push(character);
        }
    }

    /// Reads a comment, a CDATA section or a processing instruction.
    #[inline(never)]
    fn other_markup(&mut self, start: Scanner<'a>) -> Result<Scanner<'a>> {
        self.deviations += 1;
        let mut scanner = start;
        if scanner.eat("<![CDATA[") {
            let content = scanner.until(b"]]>")?;
            match &scanner.text[content.range()] {
                text if text.contains('\r') => (self.builder).add_decoded_text(&line_feeds(text)),
                _ => self.builder.add_text(content),
            }
        } else if scanner.eat("<!--") {
            let local = scanner.until(b"--")?;
            if !scanner.eat(">") {
                return Err(start.error("a comment contains '--'"));
            }
            (self.builder).add_leaf(NodeType::Comment, QName { start: 0, local });
        } else if scanner.eat("<?") {
            let target = scanner.at as u32;
            if scanner.name()?.eq_ignore_ascii_case("xml") {
                return Err(start.error("an XML declaration may stand only at the start"));
            }
            let local = scanner.until(b"?>")?;
            (self.builder).add_leaf(
                NodeType::PI,
                QName {
                    start: target,
                    local,
                },
            );
        } else {
            return Err(start.error("expected a comment or CDATA after '<!'"));
        }
        self.builder.check_size(scanner.at)?;
        Ok(scanner)
    }
}

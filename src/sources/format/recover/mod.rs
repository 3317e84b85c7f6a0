//! Reads a feed that is not well-formed, so that a flaw costs at most its own entry.
//!
//! xml5ever's tokenizer accepts any text, and knows HTML's entities. Its tokens are written out
//! again as well-formed XML. It starts afresh at the first entry and after each one, because a quote,
//! comment or CDATA section that is never closed would otherwise swallow all the entries that follow.

mod entities;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::collections::HashSet;

use tokio_util::sync::CancellationToken;
use xml5ever::QualName;
use xml5ever::buffer_queue::BufferQueue;
use xml5ever::tokenizer::{ProcessResult, Tag, TagKind, Token, TokenSink, XmlTokenizer};

use crate::model::{Limits, Namespaces};
use crate::sources::Error;
use crate::sources::format::input::check_size;
use crate::xml::{NS_XML_URI, write};

/// Noncharacters that carry a literal `&` and `<` past the tokenizer. It would follow HTML, and read
/// the `&reg` of `?a=1&region=eu` as `®`.
const AMPERSAND: char = '\u{FDD0}';
const LESS_THAN: char = '\u{FDD1}';
/// The tokenizer gets this many bytes between two checks of the limits.
const STEP: usize = 16 << 10;
/// The tags of the warnings that a script prints ahead of its feed.
const WARNING_TAGS: &str = "a b br center code div em font h1 h2 h3 hr i img li link meta p pre \
    script small span strong style table td th tr ul";

/// How a feed that is not well-formed is read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recovery {
    /// The local names that the entries' element may have. The first one in the text counts.
    pub entries: &'static [&'static str],
    /// A stream loses nothing by a view that is cut short. In state mode its things would be gone.
    pub accepts_cut: bool,
    /// What a prefix means if the feed does not declare it.
    pub prefixes: Namespaces,
}

pub(super) struct Recovered {
    pub xml: String,
    /// The text ends before its root element does. An entry that it ends in is left out.
    pub is_cut_short: bool,
}

/// `None` if the text has no element, or ends within its first entry. A feed that does so at every
/// poll must not look healthy.
pub(super) fn recover(
    text: &str,
    Recovery {
        entries, prefixes, ..
    }: &Recovery,
    limits: &Limits,
    cancelled: &CancellationToken,
) -> Result<Option<Recovered>, Error> {
    let expanded = first_entry(text, entries)
        .and_then(|(start, _)| entities::expand_declared(text, start, limits));
    let text = expanded.as_deref().unwrap_or(text);
    let (start, entry) = first_entry(text, entries).unwrap_or_default();
    let writer = RefCell::new(Writer {
        entry,
        // The envelope takes one level, and an element that is too deep is written empty.
        max_depth: limits.xml_depth.saturating_sub(2).max(1),
        known_prefixes: prefixes,
        out: String::new(),
        open: Vec::new(),
        has_ended: false,
        entry_count: 0,
    });
    let mut rest = text;
    let is_commented_out =
        text[..start].rfind("<!--") > text[..start].rfind("-->") && text[start..].contains("-->");
    let mut head = Some(start).filter(|_| !is_commented_out);
    while !rest.is_empty() {
        let end = head.take().or_else(|| end_of_entry(rest, entry));
        let part;
        (part, rest) = rest.split_at(end.unwrap_or(rest.len()));
        let (tokenizer, input) = (
            XmlTokenizer::new(Sink(&writer), Default::default()),
            BufferQueue::default(),
        );
        let escaped = escape_literals(part);
        let mut unread = escaped.as_str();
        while !unread.is_empty() {
            let step;
            (step, unread) = unread.split_at(unread.floor_char_boundary(STEP));
            input.push_back(step.into());
            let _ = tokenizer.feed(&input);
            check_size(&writer.borrow().out, limits)?;
            if cancelled.is_cancelled() {
                return Err(Error::new("the poll was abandoned"));
            }
        }
        if end.is_some() {
            writer.borrow_mut().close_entry();
        }
    }
    Ok(writer.into_inner().finish())
}

/// The offset of the first entry, and its name with any prefix.
fn first_entry<'a>(text: &'a str, entries: &[&str]) -> Option<(usize, &'a str)> {
    text.match_indices('<').find_map(|(at, _)| {
        let name = text[at + 1..]
            .split(['<', '>', '/', ' ', '\t', '\r', '\n'])
            .next()?;
        entries.contains(&local(name)).then_some((at, name))
    })
}

fn local(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, local)| local)
}

/// The offset after the first end tag of an entry that another entry, an end tag or a comment follows.
fn end_of_entry(text: &str, entry: &str) -> Option<usize> {
    let end_tag = format!("</{entry}");
    text.match_indices(&end_tag).find_map(|(at, _)| {
        let rest = text[at + end_tag.len()..]
            .trim_ascii_start()
            .strip_prefix('>')?;
        let next = rest.trim_ascii_start().strip_prefix('<')?;
        let is_boundary = ["/", "!--", entry]
            .iter()
            .any(|start| next.starts_with(start));
        is_boundary.then_some(text.len() - rest.len())
    })
}

/// Replaces each `&` that begins no reference, and each `<` that begins no markup.
fn escape_literals(text: &str) -> String {
    let escape = |(at, c): (usize, char)| match c {
        '&' => {
            let after = &text[at + 1..];
            let past_name =
                after.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '#');
            if past_name.starts_with(';') {
                c
            } else {
                AMPERSAND
            }
        }
        '<' if !text[at + 1..].starts_with(|c: char| c.is_alphabetic() || "_/!?".contains(c)) => {
            LESS_THAN
        }
        _ => c,
    };
    text.char_indices().map(escape).collect()
}

fn unescape_literals(text: &str) -> String {
    text.replace(AMPERSAND, "&").replace(LESS_THAN, "<")
}

struct Sink<'w, 'a>(&'w RefCell<Writer<'a>>);

impl TokenSink for Sink<'_, '_> {
    type Handle = ();

    fn process_token(&self, token: Token) -> ProcessResult<()> {
        let writer = &mut *self.0.borrow_mut();
        match token {
            Token::Tag(tag) if matches!(tag.kind, TagKind::StartTag | TagKind::EmptyTag) => {
                writer.start(&tag)
            }
            Token::Tag(tag) => writer.end(&written(&tag.name)),
            Token::Characters(text) => writer.text(&text),
            Token::Comment(text) => writer.comment(&text),
            _ => {}
        }
        ProcessResult::Continue
    }
}

struct OpenElement {
    name: String,
    /// The offset of its start tag in the output.
    start: usize,
    /// The prefixes that it declares.
    prefixes: Vec<String>,
}

struct Writer<'a> {
    entry: &'a str,
    max_depth: usize,
    known_prefixes: &'a Namespaces,
    out: String,
    open: Vec<OpenElement>,
    /// The root's end tag was read. The root stays open, for entries that a script has appended.
    has_ended: bool,
    entry_count: usize,
}

fn written(name: &QualName) -> String {
    match &name.prefix {
        Some(prefix) => format!("{}:{}", &**prefix, &*name.local),
        None => name.local.to_string(),
    }
}

fn is_valid(name: &QualName) -> bool {
    write::is_name(&name.local) && name.prefix.as_deref().is_none_or(write::is_name)
}

impl Writer<'_> {
    fn is_inside(&self) -> bool {
        self.open.len() > usize::from(self.has_ended)
    }

    fn start(&mut self, tag: &Tag) {
        let name = written(&tag.name);
        let is_warning = || {
            WARNING_TAGS
                .split(' ')
                .any(|one| one.eq_ignore_ascii_case(&name))
        };
        let is_wanted = match self.out.is_empty() {
            true => !is_warning(),
            false => self.is_inside() || (name == self.entry && !self.open.is_empty()),
        };
        if !is_wanted {
            return;
        }
        if !is_valid(&tag.name) {
            // Such as the address in `Ann <ann@example.org>`.
            return self.text(&format!("<{name}>"));
        }
        self.entry_count += usize::from(name == self.entry);
        if name == self.entry && self.open.len() > 1 {
            self.close_entry();
            self.close_head();
        }
        let start = self.out.len();
        self.out.extend(["<", &name]);
        let prefixes = self.write_attributes(tag);
        if tag.kind == TagKind::EmptyTag || self.open.len() >= self.max_depth {
            self.out.push_str("/>");
        } else {
            self.out.push('>');
            self.open.push(OpenElement {
                name,
                start,
                prefixes,
            });
        }
    }

    /// Also declares the prefixes that the document has not. Returns all that the tag declares.
    fn write_attributes(&mut self, tag: &Tag) -> Vec<String> {
        let mut declared = Vec::new();
        // The tokenizer lists declarations in reverse.
        for attribute in tag.attrs.iter().rev() {
            let (name, uri) = (&attribute.name, unescape_literals(&attribute.value));
            match (name.prefix.as_deref(), &*name.local) {
                _ if [NS_XML_URI, "http://www.w3.org/2000/xmlns/"].contains(&&*uri) => {}
                (None, "xmlns") => write::attribute(&mut self.out, "xmlns", &uri),
                (Some("xmlns"), prefix)
                    if write::is_name(prefix) && prefix != "xml" && !uri.is_empty() =>
                {
                    write::attribute(&mut self.out, &written(name), &uri);
                    declared.push(prefix.to_owned());
                }
                _ => {}
            }
        }
        let attributes = tag
            .attrs
            .iter()
            .filter(|attribute| is_valid(&attribute.name));
        let names = attributes
            .clone()
            .map(|attribute| &attribute.name)
            .chain([&tag.name]);
        for prefix in names.filter_map(|name| name.prefix.as_deref()) {
            let mut in_scope = self
                .open
                .iter()
                .flat_map(|open| &open.prefixes)
                .chain(&declared);
            if prefix != "xml" && !in_scope.any(|one| one == prefix) {
                let uri = self.known_prefixes.get(prefix).cloned();
                let uri = uri.unwrap_or_else(|| format!("urn:undeclared:{prefix}"));
                write::attribute(&mut self.out, &format!("xmlns:{prefix}"), &uri);
                declared.push(prefix.to_owned());
            }
        }
        // Two prefixes may stand for one namespace, which would make their attributes the same.
        let mut seen = HashSet::new();
        for attribute in attributes {
            let name = &attribute.name;
            if !seen.insert((name.prefix.as_deref().map(|one| one == "xml"), &*name.local)) {
                continue;
            }
            let value = unescape_literals(&attribute.value).replace(['\n', '\t'], " ");
            write::attribute(&mut self.out, &written(name), &value);
        }
        declared
    }

    /// Closes the innermost element of this name with all that are within it, if there is one.
    fn end(&mut self, name: &str) {
        let position = self
            .open
            .iter()
            .rposition(|open| open.name.eq_ignore_ascii_case(name));
        let ends_root = position == Some(0) && name != self.entry;
        self.has_ended |= ends_root;
        self.close_from(position.map_or(self.open.len(), |at| at + usize::from(ends_root)));
    }

    fn close_entry(&mut self) {
        let position = self.open.iter().position(|open| open.name == self.entry);
        self.close_from(position.unwrap_or(self.open.len()));
    }

    /// Closes what a feed's head has left open. The presets would not find an entry within that.
    fn close_head(&mut self) {
        let name = |depth: usize| self.open.get(depth).map(|open| local(&open.name));
        let depth = match (name(0), name(1), local(self.entry)) {
            (Some("rss"), Some("channel"), "item") => 2,
            (Some("feed"), _, "entry") | (Some("rss" | "RDF"), _, "item") => 1,
            _ => return,
        };
        self.close_from(depth);
    }

    fn close_from(&mut self, position: usize) {
        for open in self.open.drain(position..).rev() {
            self.out.extend(["</", &open.name, ">"]);
        }
    }

    fn text(&mut self, text: &str) {
        if self.is_inside() {
            write::text(&mut self.out, &unescape_literals(text));
        }
    }

    fn comment(&mut self, text: &str) {
        if self.is_inside() && !text.contains("--") && !text.ends_with('-') {
            let text = write::permitted(&unescape_literals(text));
            self.out.extend(["<!--", &text, "-->"]);
        }
    }

    fn finish(mut self) -> Option<Recovered> {
        let is_cut_short = self.is_inside();
        if let Some(position) = self.open.iter().position(|open| open.name == self.entry) {
            self.out.truncate(self.open[position].start);
            self.open.truncate(position);
            self.entry_count -= 1;
        }
        self.close_from(0);
        let is_empty = self.out.is_empty() || (is_cut_short && self.entry_count == 0);
        (!is_empty).then_some(Recovered {
            xml: self.out,
            is_cut_short,
        })
    }
}

//! The parts of the function library that work on already evaluated arguments.

use std::borrow::Cow;
use std::collections::HashSet;

use smallvec::SmallVec;

use super::item::Item;
use super::syntax::{Expr, Function, Number};
use super::value::NodeSet;
use crate::xml::{Document, NS_XML_URI, Node};

/// A function whose argument is optional defaults to the context node.
pub(super) fn first_or_context(arguments: &[Expr]) -> &Expr {
    static CONTEXT: Expr = Expr::CONTEXT;
    arguments.first().unwrap_or(&CONTEXT)
}

/// The elements whose ID is one of the words in `texts`.
pub(super) fn elements_with_ids<'a>(document: &'a Document<'a>, texts: &[Cow<str>]) -> NodeSet<'a> {
    let words = texts.iter().flat_map(|text| text.split_ascii_whitespace());
    let mut wanted: HashSet<&str> = words.collect();
    let declared = declared_ids(document);
    let elements = document.descendants().map(Item::from).filter(|element| {
        element.node.attributes().any(|attribute| {
            let is_id = (attribute.namespace(), attribute.name()) == (Some(NS_XML_URI), "id")
                || declared.contains(&(element.written_name(), attribute.name()));
            is_id && wanted.remove(attribute.value().trim_ascii())
        })
    });
    elements.collect()
}

/// The element and attribute names of each `<!ATTLIST element attribute ID …>`.
fn declared_ids<'a>(document: &Document<'a>) -> HashSet<(&'a str, &'a str)> {
    let prolog = &document.input_text()[..document.root_element().range().start];
    let mut declared = HashSet::new();
    for list in prolog
        .split('<')
        .filter_map(|markup| markup.strip_prefix("!ATTLIST"))
    {
        let words: Vec<&str> = list.split_ascii_whitespace().collect();
        let ids = words.windows(2).filter(|pair| pair[1] == "ID");
        declared.extend(ids.map(|pair| (words[0], pair[0])));
    }
    declared
}

pub(super) fn is_in_language(node: Node, wanted: &str) -> bool {
    let language = node.ancestors().find_map(|node| node.attribute("xml:lang"));
    language
        .and_then(|language| language.split_at_checked(wanted.len()))
        .is_some_and(|(start, rest)| {
            start.eq_ignore_ascii_case(wanted) && (rest.is_empty() || rest.starts_with('-'))
        })
}

/// XPath's rounding: halves go up, also below zero, and a zero keeps its sign.
pub(super) fn round(number: f64) -> f64 {
    let floor = number.floor();
    let rounded = if number - floor >= 0.5 {
        floor + 1.0
    } else {
        floor
    };
    rounded.copysign(number)
}

/// `min()` or `max()`. It is NaN if there is no number, or if one of them is NaN.
pub(super) fn extreme(function: Function, numbers: Vec<f64>) -> f64 {
    let pick = |a: f64, b: f64| match function {
        _ if a.is_nan() || b.is_nan() => f64::NAN,
        Function::Min => a.min(b),
        _ => a.max(b),
    };
    numbers.into_iter().reduce(pick).unwrap_or(f64::NAN)
}

pub(super) fn part_of<'a>(text: Cow<'a, str>, select: impl Fn(&str) -> &str) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => Cow::Borrowed(select(text)),
        Cow::Owned(text) => Cow::Owned(select(&text).to_owned()),
    }
}

/// The characters from position `start` up to `end`, counting from 1.
pub(super) fn substring(text: &str, start: f64, end: f64) -> &str {
    let offset = |position: f64| {
        let character = text.char_indices().nth((position - 1.0) as usize);
        character.map_or(text.len(), |(offset, _)| offset)
    };
    if start < end {
        &text[offset(start)..offset(end)]
    } else {
        ""
    }
}

pub(crate) fn normalize_space(text: Cow<'_, str>) -> Cow<'_, str> {
    let text = part_of(text, str::trim_ascii);
    if !text.contains(['\t', '\n', '\r']) && !text.contains("  ") {
        return text;
    }
    Cow::Owned(text.split_ascii_whitespace().collect::<Vec<_>>().join(" "))
}

/// Constant folding for the calls that people make on literals, so that the filter can index the
/// result.
pub(super) fn fold_constants(function: Function, arguments: &[Expr]) -> Option<Expr> {
    let texts = arguments.iter().map(|argument| match argument {
        Expr::Literal(text) => Some(&**text),
        _ => None,
    });
    let texts: SmallVec<[&str; 3]> = texts.collect::<Option<_>>()?;
    let text = match (function, &texts[..]) {
        (Function::StringLength, [text]) => {
            return Some(Expr::Number(Number(text.chars().count() as f64)));
        }
        (Function::Translate, [text, from, to]) => translate(text, from, to),
        (Function::Concat, pieces) => pieces.concat(),
        (Function::LowerCase, [text]) => text.to_lowercase(),
        (Function::UpperCase, [text]) => text.to_uppercase(),
        _ => return None,
    };
    // XPath cannot write a literal that has both kinds of quotes.
    (!text.contains('"') || !text.contains('\'')).then(|| Expr::Literal(text.into()))
}

pub(super) fn translate(text: &str, from: &str, to: &str) -> String {
    let replacements = to.chars().map(Some).chain(std::iter::repeat(None));
    let mut table: Vec<(char, Option<char>)> = from.chars().zip(replacements).collect();
    table.sort_by_key(|(from, _)| *from);
    table.dedup_by_key(|(from, _)| *from);
    let replace = |c: char| {
        table
            .binary_search_by_key(&c, |(from, _)| *from)
            .map_or(Some(c), |at| table[at].1)
    };
    text.chars().filter_map(replace).collect()
}

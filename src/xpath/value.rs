//! The results of expressions, and the conversions between text and numbers.

use std::borrow::Cow;

use roxmltree::Node;
use smallvec::SmallVec;

use super::Item;

/// In document order, and each node once.
pub(crate) type NodeSet<'a> = SmallVec<[Item<'a>; 2]>;

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Nodes(NodeSet<'a>),
    Boolean(bool),
    Number(f64),
    String(Cow<'a, str>),
}

impl<'a> Value<'a> {
    /// As XPath's `string()`.
    pub fn string(&self) -> Cow<'a, str> {
        match self {
            Self::Nodes(nodes) => nodes.first().map(|first| first.text()).unwrap_or_default(),
            Self::Boolean(truth) => Cow::Borrowed(if *truth { "true" } else { "false" }),
            Self::Number(number) => Cow::Owned(write_number(*number)),
            Self::String(text) => text.clone(),
        }
    }

    /// As XPath's `boolean()`.
    pub fn boolean(&self) -> bool {
        match self {
            Self::Nodes(nodes) => !nodes.is_empty(),
            Self::Boolean(truth) => *truth,
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::String(text) => !text.is_empty(),
        }
    }

    /// The nodes, if this is a node-set of only elements. The root stands for the root element.
    pub fn elements(&self) -> Option<Vec<Node<'a, 'a>>> {
        let Self::Nodes(nodes) = self else {
            return None;
        };
        let as_element = |item: &Item<'a>| match item.whole()? {
            root if root.is_root() => root.first_element_child(),
            node => node.is_element().then_some(node),
        };
        let mut elements: Vec<_> = nodes.iter().map(as_element).collect::<Option<_>>()?;
        elements.dedup();
        Some(elements)
    }
}

/// As XPath's `number()`, which gives NaN for all but plain decimals. Unless `strict`, this also
/// takes a plus sign and an exponent.
pub(crate) fn read_number(text: &str, strict: bool) -> f64 {
    let text = text.trim_ascii();
    let is_allowed = |byte| match byte {
        b'0'..=b'9' | b'.' | b'-' => true,
        b'+' | b'e' | b'E' => !strict,
        _ => false,
    };
    match text.bytes().all(is_allowed) {
        true => text.parse().unwrap_or(f64::NAN),
        false => f64::NAN,
    }
}

pub(super) fn write_number(number: f64) -> String {
    match number {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        // Adding zero turns -0 into 0.
        _ => (number + 0.0).to_string(),
    }
}

//! The results of expressions, and the conversions between text and numbers.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Item;
use crate::xml::Node;

/// In document order, without duplicates.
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
    pub fn elements(&self) -> Option<Vec<Node<'a>>> {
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
    if let Some(number) = read_short_decimal(text) {
        return number;
    }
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

/// A fast path for the usual number: digits with at most one point. Both operands of the division
/// are exact, so it rounds correctly.
#[inline]
fn read_short_decimal(text: &str) -> Option<f64> {
    if !(1..=15).contains(&text.len()) || text == "." {
        return None;
    }
    let (mut digits, mut scale) = (0_i64, None);
    for byte in text.bytes() {
        match (byte, scale) {
            (b'0'..=b'9', _) => {
                digits = 10 * digits + i64::from(byte - b'0');
                scale = scale.map(|scale: i64| 10 * scale);
            }
            (b'.', None) => scale = Some(1),
            _ => return None,
        }
    }
    Some(digits as f64 / scale.unwrap_or(1) as f64)
}

pub(super) fn write_number(number: f64) -> String {
    match number {
        f64::INFINITY => "Infinity".to_owned(),
        f64::NEG_INFINITY => "-Infinity".to_owned(),
        // Adding zero turns -0 into 0.
        _ => (number + 0.0).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_decimals_round_as_all_others() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..18))
                .map(|_| char::from(b"0123456789."[rng.usize(..11)]))
                .collect();
            let wanted = text.parse().unwrap_or(f64::NAN);
            assert_eq!(
                read_number(&text, true).to_bits(),
                wanted.to_bits(),
                "{text}"
            );
        }
    }
}

//! The `[limits]` section: the maximum sizes of input, and the budget of an expression.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::serde_as_string;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    /// Applies to a view or a request, both before and after entity expansion.
    pub view_size: Size,
    /// The rows that one poll of a SQL source may read, with those of its nests.
    pub rows: u32,
    pub event_size: Size,
    pub xml_depth: usize,
    /// In one document, attributes and namespace declarations included.
    pub xml_nodes: usize,
    /// On one element.
    pub xml_attributes: usize,
    /// Declared by one DTD.
    pub xml_entities: usize,
    pub expression_size: Size,
    pub expression_depth: usize,
    /// The evaluation steps that one subscription may take on one event.
    pub steps: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            view_size: Size(64 << 20),
            rows: 10_000_000,
            event_size: Size(4 << 20),
            xml_depth: 256,
            xml_nodes: 6_000_000,
            xml_attributes: 10_000,
            xml_entities: 10_000,
            expression_size: Size(16 << 10),
            expression_depth: 64,
            steps: 20_000_000,
        }
    }
}

impl Limits {
    /// For a view that is never whole in memory.
    #[cfg(feature = "service")]
    pub fn without_view_size(self) -> Self {
        Self {
            view_size: Size(usize::MAX),
            ..self
        }
    }

    /// The largest XML document. A tree has 32-bit offsets into the text and into its decoded values.
    pub fn xml_size(&self) -> Size {
        self.view_size.min(Size((2 << 30) - (1 << 20)))
    }
}

/// A number of bytes, written `900B`, `16KB`, `64MB` or `1GB`, in powers of 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size(pub usize);

const UNITS: [(&str, usize); 4] = [("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10), ("B", 1)];

serde_as_string!(Size, "a size such as \"64MB\"");

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        UNITS
            .iter()
            .find_map(|(name, unit)| {
                let count: usize = text.trim().strip_suffix(name)?.trim().parse().ok()?;
                count.checked_mul(*unit).map(Self)
            })
            .ok_or_else(|| format!("{text:?} is not a size; write 900B, 16KB, 64MB or 1GB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(_, unit)| self.0.is_multiple_of(*unit)) {
            Some((name, unit)) if self.0 != 0 => write!(f, "{} {name}", self.0 / unit),
            _ => f.write_str("0 B"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_with_their_unit() {
        let read = str::parse::<Size>;
        assert_eq!(read("64MB"), Ok(Size(64 << 20)));
        assert_eq!(read("2048 KB").unwrap().to_string(), "2 MB");
        assert!(read("64").is_err());
    }
}

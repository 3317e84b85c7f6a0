//! A source's queries as the database describes them, each with the layout of its rows.

use super::layout::Layout;
use super::query::{Dbms, Query};
use super::value::{ColumnType, Value};
use crate::xml::write;

pub(super) struct Schema {
    /// The main query, and then each nest.
    pub parts: Vec<Part>,
    /// The names and paths of all elements and attributes within a row, sorted.
    pub tracked_columns: Vec<String>,
    pub namespace: Option<String>,
}

pub(super) struct Part {
    /// The configuration key of the query, for messages.
    pub config_key: String,
    pub query: Query,
    pub layout: Layout,
    /// For a nest, the index of the column with the key of the row to add to.
    pub parent: Option<usize>,
    /// The number of elements around each row.
    pub depth: usize,
}

impl Schema {
    pub fn main(&self) -> &Part {
        &self.parts[0]
    }

    pub fn nests(&self) -> &[Part] {
        &self.parts[1..]
    }

    /// A text that changes when equal rows could give other XML.
    pub fn signature(&self) -> String {
        let columns = self.parts.iter().map(|part| &part.query.columns);
        format!("{:?}", Vec::from_iter(columns))
    }
}

impl Part {
    /// The key that a nested row belongs to, as it would read in XML.
    pub fn parent_key(&self, row: &[Value]) -> Option<String> {
        let parent = self.layout.text(row, self.parent?)?;
        Some(write::permitted(&parent).trim().to_owned())
    }

    /// A nested row's `parent` as the database has it, if there is whitespace around it.
    pub fn untrimmed_parent(&self, row: &[Value]) -> Option<String> {
        let parent = self.layout.text(row, self.parent?)?;
        let has_whitespace = parent.trim().len() < parent.len();
        has_whitespace.then(|| parent.into_owned())
    }

    /// A nest's query for the rows that belong to these keys. It may give further rows.
    pub fn query_for(&self, keys: &[String], dbms: Dbms) -> Query {
        // The database can filter by key only if its text for the column equals that in the XML.
        let is_searchable = |parent: &usize| {
            let column_type = &self.query.columns[*parent].column_type;
            matches!(column_type, ColumnType::Plain | ColumnType::Padded)
        };
        match self.parent.filter(is_searchable) {
            Some(parent) => dbms.filter_by_keys(&self.query, parent, keys),
            None => self.query.clone(),
        }
    }

    /// The warning for a nest that adds nothing to any row.
    pub fn unmatched_warning(&self, parent: &str, key: &str) -> String {
        let config_key = &self.config_key;
        format!("{config_key}: no parent, such as {parent:?}, equals a key, such as {key:?}")
    }
}

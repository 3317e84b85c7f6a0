//! Builds a view from the rows of a poll's queries.

use std::collections::HashMap;

use super::layout::{Layout, RowWriter};
use super::value::Row;
use crate::sources::poll::PollContext;
use crate::sources::{Error, View};
use crate::xml::{self, write};

pub(super) struct Rows {
    pub layout: Layout,
    pub rows: Vec<Row>,
    pub namespace: Option<String>,
    /// Each row's key. Filled only if there are nests.
    pub keys: Vec<String>,
    pub nests: Vec<NestedRows>,
}

pub(super) struct NestedRows {
    /// The configuration key of the nest's query, for warnings.
    pub config_key: String,
    pub layout: Layout,
    /// The index of the column with the parent row's key.
    pub parent: usize,
    /// The number of elements around each nested row.
    pub depth: usize,
    pub rows: Vec<Row>,
}

/// A nest's XML for each parent's key.
type ByParent = HashMap<String, String, foldhash::fast::RandomState>;

impl Rows {
    /// Computes the rows' keys. `key` is an XPath expression, so this first writes the rows as XML,
    /// without their nests.
    pub fn with_keys(mut self, context: &PollContext) -> Result<Self, Error> {
        let text = self.document(&[], &mut RowWriter::new(&context.limits), context)?;
        let document = xml::read::parse(&text, &context.limits)?;
        let builder = context.view_builder();
        let keys = document
            .root_element()
            .children()
            .map(|row| builder.key_of(row));
        self.keys = keys.collect::<Result<_, _>>()?;
        Ok(self)
    }

    pub fn into_view(mut self, context: &PollContext) -> Result<View, Error> {
        let mut writer = RowWriter::new(&context.limits);
        let mut warnings = Vec::new();
        let mut nests = Vec::new();
        for nest in std::mem::take(&mut self.nests) {
            let by_parent = nest.by_parent(&mut writer, context)?;
            if let (Some(parent), Some(key)) = (by_parent.keys().min(), self.keys.first())
                && !self.keys.iter().any(|key| by_parent.contains_key(key))
            {
                let config_key = &nest.config_key;
                warnings.push(format!(
                    "{config_key}: no parent, such as {parent:?}, equals a key, such as {key:?}"
                ));
            }
            nests.push(by_parent);
        }
        let text = self.document(&nests, &mut writer, context)?;
        drop((self, nests));
        warnings.extend(
            writer
                .unreadable_xml
                .map(|error| format!("an xml value was kept as text: {error}")),
        );
        let mut builder = context.view_builder();
        builder.add(&xml::read::parse(&text, &context.limits)?)?;
        let mut view = builder.finish();
        view.warnings.extend(warnings);
        Ok(view)
    }

    fn document(
        &self,
        nests: &[ByParent],
        writer: &mut RowWriter,
        context: &PollContext,
    ) -> Result<String, Error> {
        let mut out = String::from("<Rows");
        if let Some(uri) = &self.namespace {
            write::attribute(&mut out, "xmlns", uri);
        }
        out.push('>');
        let mut nested = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            nested.clear();
            nested.extend(
                nests
                    .iter()
                    .map(|nest| nest.get(&self.keys[index]).map_or("", String::as_str)),
            );
            writer.write(&mut out, &self.layout, row, &nested, 1);
            context.check_size(out.len())?;
        }
        out.push_str("</Rows>");
        Ok(out)
    }
}

impl NestedRows {
    fn by_parent(&self, writer: &mut RowWriter, context: &PollContext) -> Result<ByParent, Error> {
        let mut by_parent = ByParent::default();
        let mut size = 0;
        for row in &self.rows {
            let Some(parent) = self.layout.text(row, self.parent) else {
                continue;
            };
            let out = by_parent
                .entry(write::permitted(&parent).trim().to_owned())
                .or_default();
            let start = out.len();
            writer.write(out, &self.layout, row, &[], self.depth);
            size += out.len() - start;
            context.check_size(size)?;
        }
        Ok(by_parent)
    }
}

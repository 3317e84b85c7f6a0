//! Writes rows as a `<Rows>` document, and splits that into a view.

use foldhash::HashMap;

use super::layout::RowWriter;
use super::schema::{Part, Schema};
use super::value::Row;
use crate::model::Limits;
use crate::sources::poll::PollContext;
use crate::sources::{Error, View};
use crate::xml::{self, write};

/// Rows that are in memory together.
#[derive(Default)]
pub(super) struct Rows {
    pub main: Vec<Row>,
    /// The key of each main row. Needed only if there are nests.
    pub keys: Vec<String>,
    /// The rows of each nest.
    pub nested: Vec<Vec<Row>>,
}

#[derive(Default)]
pub(super) struct RowsDocument {
    pub text: String,
    /// The keys of the rows with a value that could not be read as XML or JSON.
    pub flawed_keys: Vec<String>,
    /// Why the first such value was kept as text.
    pub flaw: Option<String>,
}

/// A nest's XML for each parent's key.
type ByParent = HashMap<String, String>;

impl Rows {
    pub fn new(main: Vec<Row>) -> Self {
        Self {
            main,
            ..Self::default()
        }
    }

    /// Computes the rows' keys. `key` is an XPath expression, so this first writes the rows as XML,
    /// without their nests.
    pub fn with_keys(mut self, schema: &Schema, context: &PollContext) -> Result<Self, Error> {
        let text = self
            .document(schema, &context.limits, &context.limits)?
            .text;
        let document = xml::read::parse(&text, &context.limits)?;
        let builder = context.view_builder();
        let rows = document.root_element().children();
        self.keys = (rows.map(|row| builder.key_of(row))).collect::<Result<_, _>>()?;
        Ok(self)
    }

    /// The view of a result that is whole.
    pub fn into_view(self, schema: &Schema, context: &PollContext) -> Result<View, Error> {
        let mut warnings = self.unmatched_nests(schema);
        let document = self.document(schema, &context.limits, &context.limits)?;
        drop(self);
        warnings.extend(document.flaw);
        let mut builder = context.view_builder();
        builder.add(&xml::read::parse(&document.text, &context.limits)?)?;
        let mut view = builder.finish();
        view.warnings.extend(warnings);
        view.columns.clone_from(&schema.tracked_columns);
        Ok(view)
    }

    /// `limits` apply to each value, and the `view_size` of `whole` to the document.
    pub fn document(
        &self,
        schema: &Schema,
        limits: &Limits,
        whole: &Limits,
    ) -> Result<RowsDocument, Error> {
        let check_size = |bytes: usize| match bytes > whole.view_size.0 {
            true => Err(Error::view_too_large(whole)),
            false => Ok(()),
        };
        let (mut document, mut writer) = (RowsDocument::default(), RowWriter::new(limits));
        let mut nests = Vec::new();
        for (part, rows) in schema.nests().iter().zip(&self.nested) {
            let (mut by_parent, mut size) = (ByParent::default(), 0);
            for row in rows {
                let Some(parent) = part.parent_key(row) else {
                    continue;
                };
                let out = by_parent.entry(parent).or_default();
                let start = out.len();
                writer.write(out, &part.layout, row, &[], part.depth);
                size += out.len() - start;
                check_size(size)?;
                document.note_flaw(&mut writer, || part.parent_key(row));
            }
            nests.push(by_parent);
        }
        document.text.push_str("<Rows");
        if let Some(uri) = &schema.namespace {
            write::attribute(&mut document.text, "xmlns", uri);
        }
        document.text.push('>');
        let Part { layout, depth, .. } = schema.main();
        let mut nested = Vec::new();
        for (index, row) in self.main.iter().enumerate() {
            let key = self.keys.get(index);
            let of_row = nests.iter().map(|nest| nest.get(key?));
            nested.clear();
            nested.extend(of_row.map(|xml| xml.map_or("", String::as_str)));
            writer.write(&mut document.text, layout, row, &nested, *depth);
            check_size(document.text.len())?;
            document.note_flaw(&mut writer, || key.cloned());
        }
        document.text.push_str("</Rows>");
        Ok(document)
    }

    fn unmatched_nests(&self, schema: &Schema) -> Vec<String> {
        let keys = foldhash::HashSet::from_iter(&self.keys);
        let warning = |(part, rows): (&Part, &Vec<Row>)| {
            let parents = || rows.iter().filter_map(|row| part.parent_key(row));
            if parents().any(|parent| keys.contains(&parent)) {
                return None;
            }
            Some(part.unmatched_warning(&parents().min()?, self.keys.first()?))
        };
        (schema.nests().iter().zip(&self.nested))
            .filter_map(warning)
            .collect()
    }
}

impl RowsDocument {
    /// Takes the flaw, if any, of the row that `writer` has just written.
    fn note_flaw(&mut self, writer: &mut RowWriter, key: impl FnOnce() -> Option<String>) {
        if let Some(flaw) = writer.flaw.take() {
            self.flaw.get_or_insert(flaw);
            self.flawed_keys.extend(key());
        }
    }
}

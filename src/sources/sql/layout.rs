//! Writes rows as XML. A column's name is a path, such as `Load/@Last5Min`, to where its value
//! goes.

use std::borrow::Cow;

use super::query::Column;
use super::value::{ColumnType, Value};
use crate::model::{Limits, columns};
use crate::sources::Error;
use crate::sources::format::write_json;
use crate::xml;
use crate::xml::write::{self, Placement};

/// The XML structure of a query's rows, computed once from its columns.
pub(super) struct Layout {
    row: Element,
    column_types: Vec<ColumnType>,
}

#[derive(Default)]
struct Element {
    name: String,
    /// Each attribute's name, and the index of its column.
    attributes: Vec<(String, usize)>,
    /// The index of the column with the element's content.
    value: Option<usize>,
    children: Vec<Element>,
    /// The nests whose rows follow the children.
    nests: Vec<usize>,
}

impl Element {
    fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..Self::default()
        }
    }

    /// The element at `path`, which is created if it is missing.
    fn descend(&mut self, path: &[String]) -> &mut Self {
        path.iter().fold(self, |element, name| {
            let children = &mut element.children;
            let index = children
                .iter()
                .rposition(|child| child.name == *name)
                .unwrap_or_else(|| {
                    children.push(Self::named(name));
                    children.len() - 1
                });
            &mut children[index]
        })
    }

    /// Adds the name and the path of each attribute and descendant of this element, which is at `path`.
    fn list_columns(&self, path: &str, list: &mut Vec<String>) {
        for (name, _) in &self.attributes {
            list.extend(columns::name_and_path(path, &format!("@{name}")));
        }
        for child in &self.children {
            let [name, child_path] = columns::name_and_path(path, &child.name);
            child.list_columns(&child_path, list);
            list.extend([name, child_path]);
        }
    }

    fn add_column(&mut self, name: &str, column: usize, limits: &Limits) -> Result<(), Error> {
        let (ancestors, last) = steps(name, limits)?;
        let parent = self.descend(&ancestors);
        let taken = || Error::new("another column has this name");
        if let Some(attribute) = last.strip_prefix('@') {
            let name = element_name(attribute)?;
            if parent.attributes.iter().any(|(other, _)| *other == name) {
                return Err(taken());
            }
            parent.attributes.push((name, column));
        } else if last == "." {
            if parent.value.replace(column).is_some() {
                return Err(taken());
            }
        } else {
            let name = element_name(last)?;
            if parent.descend(std::slice::from_ref(&name)).value.is_some() {
                parent.children.push(Self::named(&name));
            }
            parent.descend(&[name]).value = Some(column);
        }
        Ok(())
    }
}

/// Splits a path into the names of its enclosing elements and its unescaped last step.
fn steps<'a>(path: &'a str, limits: &Limits) -> Result<(Vec<String>, &'a str), Error> {
    let mut steps = path.split('/');
    let last = steps.next_back().unwrap_or_default();
    let ancestors: Vec<String> = steps.map(element_name).collect::<Result<_, _>>()?;
    if ancestors.len() >= limits.xml_depth {
        return Err(Error::new("has too many steps (limits.xml_depth)"));
    }
    Ok((ancestors, last))
}

fn element_name(step: &str) -> Result<String, Error> {
    match step {
        "" => Err(Error::new("a step of the path has no name")),
        _ if step.starts_with('@') => Err(Error::new(
            "only the last step of a column's path can be an attribute",
        )),
        _ => Ok(write::name(step).into_owned()),
    }
}

/// Splits a nest's path into the enclosing elements and the name of the rows' element.
pub(super) fn nest_path(path: &str, limits: &Limits) -> Result<(Vec<String>, String), Error> {
    let (ancestors, last) = steps(path, limits)?;
    Ok((ancestors, element_name(last)?))
}

impl Layout {
    /// The column at `hidden` is left out.
    pub fn new(
        name: &str,
        columns: &[Column],
        hidden: Option<usize>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let mut row = Element::named(name);
        for (index, Column { name, .. }) in columns.iter().enumerate() {
            if Some(index) != hidden {
                row.add_column(name, index, limits)
                    .map_err(|error| error.at(format_args!("column {name:?}")))?;
            }
        }
        let column_types = columns
            .iter()
            .map(|column| column.column_type.clone())
            .collect();
        Ok(Self { row, column_types })
    }

    /// Adds the [names and paths](columns) of the elements and attributes within a row at `path`.
    pub fn list_columns(&self, path: &str, list: &mut Vec<String>) {
        self.row.list_columns(path, list);
    }

    pub fn add_nest(&mut self, ancestors: &[String], nest: usize) {
        self.row.descend(ancestors).nests.push(nest);
    }

    /// A value as one text, with spaces between the items of an array.
    pub fn text<'a>(&self, row: &'a [Value], column: usize) -> Option<Cow<'a, str>> {
        let mut items = self.column_types[column].texts(&row[column]);
        if items.len() > 1 {
            Some(items.join(" ").into())
        } else {
            items.pop()
        }
    }
}

/// Writes rows according to their layouts.
pub(super) struct RowWriter {
    limits: Limits,
    /// The warning about an XML or JSON value that could not be parsed, and was written as text.
    pub flaw: Option<String>,
}

/// The row that is being written.
#[derive(Clone, Copy)]
struct RowState<'a> {
    layout: &'a Layout,
    row: &'a [Value],
    /// The XML of each nest's rows for this row. Empty if nests are left out.
    nested: &'a [&'a str],
    /// The number of elements around the current one.
    depth: usize,
}

impl RowWriter {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: *limits,
            flaw: None,
        }
    }

    /// Appends a row. `depth` is the number of elements around it.
    pub fn write(
        &mut self,
        out: &mut String,
        layout: &Layout,
        row: &[Value],
        nested: &[&str],
        depth: usize,
    ) {
        let value = layout.row.value.and_then(|column| layout.text(row, column));
        self.element(
            out,
            &layout.row,
            value.as_deref(),
            RowState {
                layout,
                row,
                nested,
                depth,
            },
        );
    }

    /// Appends an element, and returns whether it has any attribute, value or child.
    fn element(
        &mut self,
        out: &mut String,
        element: &Element,
        value: Option<&str>,
        state: RowState,
    ) -> bool {
        let RowState {
            layout,
            row,
            nested,
            depth,
        } = state;
        out.extend(["<", &element.name]);
        let after_name = out.len();
        for (name, column) in &element.attributes {
            if let Some(text) = layout.text(row, *column) {
                write::attribute(out, name, &text);
            }
        }
        let has_attributes = out.len() > after_name;
        out.push('>');
        let after_tag = out.len();
        let column_type = element
            .value
            .map(|column| layout.column_types[column].item());
        match (value, column_type) {
            (Some(xml), Some(ColumnType::Xml)) => self.markup(out, xml, depth + 1),
            (Some(json), Some(ColumnType::Json)) => self.json(out, json, depth + 1),
            (Some(text), _) => write::text(out, text),
            (None, _) => {}
        }
        for child in &element.children {
            self.child(
                out,
                child,
                RowState {
                    depth: depth + 1,
                    ..state
                },
            );
        }
        out.extend(
            element
                .nests
                .iter()
                .filter_map(|nest| nested.get(*nest).copied()),
        );
        let has_content = out.len() > after_tag;
        out.extend(["</", &element.name, ">"]);
        has_attributes || has_content || value.is_some()
    }

    /// Appends a child element: once for each item of an array, and not at all if all its columns
    /// are NULL.
    fn child(&mut self, out: &mut String, element: &Element, state: RowState) {
        let texts = |column: usize| state.layout.column_types[column].texts(&state.row[column]);
        let items = element.value.map(texts).unwrap_or_default();
        for item in &items {
            self.element(out, element, Some(item), state);
        }
        let start = out.len();
        if items.is_empty() && !self.element(out, element, None, state) {
            out.truncate(start);
        }
    }

    fn json(&mut self, out: &mut String, json: &str, depth: usize) {
        let limits = Limits {
            xml_depth: self.limits.xml_depth.saturating_sub(depth),
            ..self.limits
        };
        let mut content = String::new();
        match write_json(&mut content, json, &limits) {
            Ok(()) => out.push_str(&content),
            Err(error) => {
                self.flaw = Some(format!("a JSON value was kept as text: {error}"));
                write::text(out, json);
            }
        }
    }

    /// Appends a value of SQL's type `xml`: a whole document, or any mix of text and elements.
    fn markup(&mut self, out: &mut String, xml: &str, depth: usize) {
        let within = |depth: usize| Limits {
            xml_depth: self.limits.xml_depth.saturating_sub(depth),
            ..self.limits
        };
        if let Ok(document) = xml::read::parse(xml, &within(depth)) {
            write::subtree(out, document.root_element(), Placement::default());
            return;
        }
        let after_declaration = xml
            .strip_prefix("<?xml ")
            .and_then(|rest| rest.split_once("?>"));
        let wrapped = format!(
            "<value>{}</value>",
            after_declaration.map_or(xml, |(_, rest)| rest)
        );
        match xml::read::parse(&wrapped, &within(depth - 1)) {
            Ok(document) => {
                for node in document.root_element().children() {
                    write::subtree(out, node, Placement::default());
                }
            }
            Err(error) => {
                let error = Error::from(error);
                self.flaw = Some(format!("an xml value was kept as text: {error}"));
                write::text(out, xml);
            }
        }
    }
}

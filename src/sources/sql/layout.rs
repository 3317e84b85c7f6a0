//! Column names as paths: where in a row's element each value goes.

use std::borrow::Cow;

use super::database::Column;
use super::value::{Shape, Value};
use crate::model::Limits;
use crate::sources::Error;
use crate::xml;
use crate::xml::write::{self, Placement};

/// The XML of a query's rows, worked out once from its columns.
pub(super) struct Layout {
    row: Element,
    shapes: Vec<Shape>,
}

#[derive(Default)]
struct Element {
    name: String,
    /// Names, and the columns that have their values.
    attributes: Vec<(String, usize)>,
    /// The column that has its content.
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

    /// The element at `path`, made if need be.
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

    fn add_column(&mut self, name: &str, column: usize, limits: &Limits) -> Result<(), Error> {
        let (holders, last) = steps(name, limits)?;
        let holder = self.descend(&holders);
        let taken = || Error::new("another column has this name");
        if let Some(attribute) = last.strip_prefix('@') {
            let name = element_name(attribute)?;
            if holder.attributes.iter().any(|(other, _)| *other == name) {
                return Err(taken());
            }
            holder.attributes.push((name, column));
        } else if last == "." {
            if holder.value.replace(column).is_some() {
                return Err(taken());
            }
        } else {
            let name = element_name(last)?;
            if holder.descend(std::slice::from_ref(&name)).value.is_some() {
                holder.children.push(Self::named(&name));
            }
            holder.descend(&[name]).value = Some(column);
        }
        Ok(())
    }
}

/// The names of the elements on the way, and the last step as it is written.
fn steps<'a>(path: &'a str, limits: &Limits) -> Result<(Vec<String>, &'a str), Error> {
    let mut steps = path.split('/');
    let last = steps.next_back().unwrap_or_default();
    let holders: Vec<String> = steps.map(element_name).collect::<Result<_, _>>()?;
    if holders.len() >= limits.xml_depth {
        return Err(Error::new("has too many steps (limits.xml_depth)"));
    }
    Ok((holders, last))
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

/// The elements that hold a nest's rows, and the name of these.
pub(super) fn nest_path(path: &str, limits: &Limits) -> Result<(Vec<String>, String), Error> {
    let (holders, last) = steps(path, limits)?;
    Ok((holders, element_name(last)?))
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
        let shapes = columns.iter().map(|column| column.shape.clone()).collect();
        Ok(Self { row, shapes })
    }

    pub fn add_nest(&mut self, holders: &[String], nest: usize) {
        self.row.descend(holders).nests.push(nest);
    }

    /// A value as one text, with spaces between the items of an array.
    pub fn text<'a>(&self, row: &'a [Value], column: usize) -> Option<Cow<'a, str>> {
        let mut items = self.shapes[column].spell(&row[column]);
        if items.len() > 1 {
            Some(items.join(" ").into())
        } else {
            items.pop()
        }
    }
}

/// Writes rows as their layouts say.
pub(super) struct RowWriter {
    limits: Limits,
    /// Why the first `xml` value that had to stay text did so.
    pub unreadable_xml: Option<Error>,
}

/// One row on its way into XML.
#[derive(Clone, Copy)]
struct Filling<'a> {
    layout: &'a Layout,
    row: &'a [Value],
    /// The XML of each nest's rows, or of none.
    nested: &'a [&'a str],
    /// Levels of elements around the one being written.
    depth: usize,
}

impl RowWriter {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: *limits,
            unreadable_xml: None,
        }
    }

    /// Appends a row, which will lie below `depth` levels of elements.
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
            Filling {
                layout,
                row,
                nested,
                depth,
            },
        );
    }

    /// Appends an element, and tells whether there was anything to put in it.
    fn element(
        &mut self,
        out: &mut String,
        element: &Element,
        value: Option<&str>,
        filling: Filling,
    ) -> bool {
        let Filling {
            layout,
            row,
            nested,
            depth,
        } = filling;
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
        match (value, element.value) {
            (Some(xml), Some(column)) if layout.shapes[column].is_xml() => {
                self.markup(out, xml, depth + 1)
            }
            (Some(text), _) => write::text(out, text),
            (None, _) => {}
        }
        for child in &element.children {
            self.child(
                out,
                child,
                Filling {
                    depth: depth + 1,
                    ..filling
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

    /// Appends an element for each item of an array, and none if all in it is NULL.
    fn child(&mut self, out: &mut String, element: &Element, filling: Filling) {
        let spell = |column: usize| filling.layout.shapes[column].spell(&filling.row[column]);
        let items = element.value.map(spell).unwrap_or_default();
        for item in &items {
            self.element(out, element, Some(item), filling);
        }
        let start = out.len();
        if items.is_empty() && !self.element(out, element, None, filling) {
            out.truncate(start);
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
                self.unreadable_xml.get_or_insert(error.into());
                write::text(out, xml);
            }
        }
    }
}

//! CSV as rows of XML, however a spreadsheet has saved it.
//!
//! ```text
//! Stock list
//! Name;Price     ->   <Rows><Part><Name>bolt</Name><Price>0.8</Price></Part></Rows>
//! bolt;0,8
//! ```

mod numbers;
mod table;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use crate::model::Limits;
use crate::sources::Error;
use crate::sources::format::text::check_size;
use crate::xml::write;
use numbers::DecimalMarks;
pub(super) use table::CsvOptions;
use table::Table;

/// Where a column's value goes.
struct Column {
    name: String,
    is_attribute: bool,
}

/// Returns the XML, and the names that the columns are written under.
pub(super) fn to_xml(
    text: &str,
    options: &CsvOptions,
    limits: &Limits,
) -> Result<(String, Vec<String>), Error> {
    let table = Table::find(text, options)?;
    let columns = columns(&table.header)?;
    let marks = DecimalMarks::of(&table, options.decimal)?;
    let (mut out, row) = (String::from("<Rows>"), &*write::name(&options.row));
    let mut elements = String::new();
    table.for_each_row(|_, cells| {
        out.extend(["<", row]);
        elements.clear();
        for (index, (column, cell)) in columns.iter().zip(cells).enumerate() {
            let (name, value) = (&*column.name, marks.normalize(index, cell.trim()));
            if value.is_empty() {
                // An empty cell is left out, like NULL.
            } else if column.is_attribute {
                write::attribute(&mut out, name, &value);
            } else {
                elements.extend(["<", name, ">"]);
                write::text(&mut elements, &value.replace("\r\n", "\n"));
                elements.extend(["</", name, ">"]);
            }
        }
        out.extend([">", &elements, "</", row, ">"]);
        check_size(&out, limits)
    })?;
    out.push_str("</Rows>");
    let named = columns.into_iter().zip(&table.header);
    let named = named.filter(|(_, heading)| !heading.is_empty());
    Ok((out, named.map(|(column, _)| column.name).collect()))
}

/// As in SQL, `@Name` is an attribute. A heading is not a path, since `km/h` is more common there.
fn columns(header: &[String]) -> Result<Vec<Column>, Error> {
    let mut attributes = HashSet::new();
    let column = |(heading, number): (&String, usize)| {
        let attribute = heading.strip_prefix('@').filter(|name| !name.is_empty());
        if attribute.is_some_and(|name| !attributes.insert(name.to_owned())) {
            return Err(Error::new(format_args!("two columns are named {heading}")));
        }
        Ok(Column {
            name: match attribute.unwrap_or(heading) {
                "" => format!("Column{number}"),
                name => write::name(name).into_owned(),
            },
            is_attribute: attribute.is_some(),
        })
    };
    header.iter().zip(1..).map(column).collect()
}

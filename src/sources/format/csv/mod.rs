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

use std::borrow::Cow;
use std::collections::HashSet;

use super::findings::Findings;
use crate::model::Limits;
use crate::model::columns::name_and_path;
use crate::sources::Error;
use crate::sources::format::input::check_size;
use crate::xml::write;
use crate::xpath::read_time;
use numbers::DecimalMarks;
pub(super) use table::CsvOptions;
use table::Table;

const TOTAL_LABELS: &str =
    "total,totals,grand total,sum,summe,gesamt,totale,totaal,summa,suma,razem,итого,合计,合計";

/// Where a column's value goes.
struct Column {
    name: String,
    is_attribute: bool,
}

pub(super) fn to_xml(
    text: &str,
    options: &CsvOptions,
    limits: &Limits,
    findings: &mut Findings,
) -> Result<String, Error> {
    let table = Table::find(text, options)?;
    let columns = columns(&table.header)?;
    let marks = DecimalMarks::of(&table, options.decimal)?;
    let (mut out, row) = (String::from("<Rows>"), &*write::name(&options.row));
    let mut elements = String::new();
    let (mut sums, mut warning) = (vec![0.0; columns.len()], None);
    table.for_each_row(|line, cells| {
        let values = cells.iter().take(columns.len()).enumerate();
        let values =
            Vec::from_iter(values.map(|(index, cell)| marks.normalize(index, cell.trim())));
        if is_labelled_total(&values) {
            if has_only_sums(&values, &sums) {
                return Ok(());
            }
            warning.get_or_insert_with(|| {
                format!("line {line} may be a row of totals, but is read like any other")
            });
        }
        out.extend(["<", row]);
        elements.clear();
        for ((column, value), sum) in columns.iter().zip(values).zip(&mut sums) {
            let name = &*column.name;
            *sum += value.parse().unwrap_or(0.0);
            if warning.is_none() && is_ambiguous_date(&value) {
                warning = Some(format!(
                    "line {line}: in {value} the day could be the month, so seconds() gives NaN; \
                     save dates as 2026-01-31"
                ));
            }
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
    findings.columns.extend(named.flat_map(|(column, _)| {
        let sign = if column.is_attribute { "@" } else { "" };
        name_and_path(row, &format!("{sign}{}", column.name))
    }));
    findings.warnings.extend(warning);
    Ok(out)
}

fn is_labelled_total(values: &[Cow<str>]) -> bool {
    let label = values.iter().find(|value| !value.is_empty());
    let label = label.map(|label| label.trim_end_matches(':').to_lowercase());
    label.is_some_and(|label| TOTAL_LABELS.split(',').any(|one| one == label))
}

/// Whether a row has numbers, and each is the sum of its column above it.
fn has_only_sums(values: &[Cow<str>], sums: &[f64]) -> bool {
    let pairs = values.iter().zip(sums);
    let mut numbers = pairs.filter_map(|(value, sum)| Some((value.parse::<f64>().ok()?, *sum)));
    // A spreadsheet adds the exact values, and saves them rounded.
    let is_near = |(number, sum): (f64, f64)| (number - sum).abs() <= sum.abs() / 1000.0;
    numbers.clone().next().is_some() && numbers.all(is_near)
}

/// Whether a cell is a date such as `05/01/2026`, which becomes readable with a day past 12.
fn is_ambiguous_date(cell: &str) -> bool {
    let Some((day, rest)) = cell.split_once(['/', '-']) else {
        return false;
    };
    matches!(day.parse(), Ok(1..=12_u8))
        && read_time(cell).is_none()
        && read_time(&format!("13/{rest}")).is_some()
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

//! SQL text, in the dialect of each database.

use super::sqlite;
use super::value::{ColumnType, Value, hex};
use crate::sources::Error;

/// Drops line comments after the last semicolon, unless that semicolon might be inside quotes.
fn without_last_comments(query: &str) -> &str {
    let is_comment = |line: &str| line.is_empty() || line.starts_with("--");
    match query.rsplit_once(';') {
        Some((statement, rest))
            if rest.lines().map(str::trim).all(is_comment)
                && !rest.contains(['\'', '"', '`', '$', '*']) =>
        {
            statement
        }
        _ => query,
    }
}

/// A dialect of SQL.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dbms {
    Sqlite,
    Postgres,
    MySql,
}

impl Dbms {
    /// Strips the final semicolon. PostgreSQL and MySQL refuse a second statement themselves.
    pub fn single_statement(self, query: &str) -> Result<String, Error> {
        let statement = match self {
            Self::Sqlite => &sqlite::single_statement(query)?,
            _ => without_last_comments(query)
                .trim_end_matches(|c: char| c == ';' || c.is_whitespace()),
        };
        match statement.trim() {
            "" => Err(Error::new("is empty")),
            statement => Ok(statement.to_owned()),
        }
    }

    /// The query that reads a table or view. `name` may be qualified by a schema.
    pub fn select_all(self, name: &str) -> Result<String, Error> {
        Ok(format!("SELECT * FROM {}", self.table(name)?))
    }

    /// Quotes the name of a table or view, and that of its schema if it has one.
    pub fn table(self, name: &str) -> Result<String, Error> {
        if name.split('.').any(str::is_empty) {
            return Err(Error::new(format_args!(
                "{name:?} is not the name of a table or view"
            )));
        }
        let parts: Vec<String> = name.split('.').map(|part| self.identifier(part)).collect();
        Ok(parts.join("."))
    }

    /// The name of UTC as a connection's time zone.
    pub fn utc(self) -> &'static str {
        if self == Self::MySql { "+00:00" } else { "UTC" }
    }

    pub fn identifier(self, name: &str) -> String {
        let quote = if self == Self::MySql { "`" } else { "\"" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// How [`Query::filtered`] refers to one of the query's columns.
    pub fn reference(self, column: &Column) -> String {
        format!("pathbell.{}", self.identifier(&column.name))
    }

    /// Values are inlined as literals, because bound parameters make the servers answer in binary
    /// format.
    pub fn literal(self, value: &Value) -> String {
        match (value, self) {
            (Value::Null, _) => "NULL".to_owned(),
            (Value::Number(digits), _) => digits.to_string(),
            (Value::Bytes(bytes), _) => format!("X'{}'", hex(bytes)),
            (Value::Text(text), Self::Sqlite) => format!("'{}'", text.replace('\'', "''")),
            (Value::Text(text), Self::Postgres) => {
                format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
            }
            // Hex, because the meaning of a backslash depends on the server's sql_mode.
            (Value::Text(text), Self::MySql) => format!("_utf8mb4 X'{}'", hex(text.as_bytes())),
        }
    }

    /// The rows of `query` whose column at `index` holds one of `keys`.
    pub fn filter_by_keys(self, query: &Query, index: usize, keys: &[String]) -> Query {
        let mut literals = vec![self.literal(&Value::Null)];
        for key in keys.iter().filter(|key| !key.is_empty()) {
            literals.push(self.literal(&Value::Text(key.as_str().into())));
            // In SQLite, a computed 7 does not equal '7'.
            if self == Self::Sqlite && key.parse::<i64>().is_ok() {
                literals.push(key.clone());
            }
        }
        query.filtered(&format!(
            "{} IN ({})",
            self.reference(&query.columns[index]),
            literals.join(", ")
        ))
    }

    /// The rows of `query` whose column at `index` holds one of `values`, of which there must be some.
    pub fn filter_by_values(self, query: &Query, index: usize, values: &[Value]) -> Query {
        let column = self.reference(&query.columns[index]);
        let literals = Vec::from_iter(values.iter().map(|value| self.literal(value)));
        let mut condition = format!("{column} IN ({})", literals.join(", "));
        if values.contains(&Value::Null) {
            condition += &format!(" OR {column} IS NULL");
        }
        query.filtered(&condition)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub name: String,
    pub column_type: ColumnType,
}

/// A statement that the database has accepted, with its result columns.
#[derive(Clone)]
pub(super) struct Query {
    pub sql: String,
    pub columns: Vec<Column>,
}

impl Query {
    /// Looks for the exact name first, then ignores case and a leading `@`.
    pub fn find_column(&self, wanted: &str) -> Result<usize, Error> {
        let names = Vec::from_iter(self.columns.iter().map(|column| column.name.as_str()));
        let bare = |name: &str| name.trim_start_matches('@').to_lowercase();
        (names.iter().position(|name| *name == wanted))
            .or_else(|| names.iter().position(|name| bare(name) == bare(wanted)))
            .ok_or_else(|| {
                let names = names.join(", ");
                Error::new(format_args!(
                    "the query has no column {wanted:?}, only {names}"
                ))
            })
    }

    /// Wraps the query in another, with `clauses` after its WHERE.
    pub fn filtered(&self, clauses: &str) -> Self {
        Self {
            // The line breaks end a trailing comment in the inner query.
            sql: format!(
                "SELECT * FROM (\n{}\n) AS pathbell WHERE {clauses}",
                self.sql
            ),
            columns: self.columns.clone(),
        }
    }

    /// For each value of `group` among the rows that meet `condition`: the value, and their number.
    pub fn counted_by(&self, group: &str, condition: &str) -> Self {
        let inner = &self.sql;
        let sql = format!(
            "SELECT {group}, count(*) FROM (\n{inner}\n) AS pathbell WHERE {condition} GROUP BY 1"
        );
        Self::plain(sql, 2)
    }

    /// One of Pathbell's own queries, whose values need no conversion.
    pub fn plain(sql: String, columns: usize) -> Self {
        let column = Column {
            name: String::new(),
            column_type: ColumnType::Plain,
        };
        Self {
            sql,
            columns: vec![column; columns],
        }
    }

    /// Whether the statement has one of these words, in any case.
    pub fn has_word(&self, words: &[&str]) -> bool {
        let mut own = self.sql.split(|c: char| !c.is_alphanumeric() && c != '_');
        own.any(|own| words.iter().any(|word| own.eq_ignore_ascii_case(word)))
    }
}

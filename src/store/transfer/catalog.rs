//! The tables and columns to move, read from the two databases' catalogs.

use sqlx::{AssertSqlSafe, PgConnection, SqliteConnection};

use crate::store::{Error, Result};

const TABLES: &str = r"SELECT name FROM sqlite_schema WHERE type = 'table'
    AND name NOT LIKE 'sqlite\_%' ESCAPE '\' AND name <> '_sqlx_migrations' ORDER BY name";
const COLUMNS: &str = "SELECT name, pk > 0 FROM pragma_table_info($1) ORDER BY cid";
const PARENTS: &str = r#"SELECT DISTINCT "table" FROM pragma_foreign_key_list($1)"#;
const TYPES: &str = "SELECT attname::text, atttypid::regtype::text FROM pg_attribute
    WHERE attrelid = to_regclass(quote_ident($1)) AND attnum > 0 AND NOT attisdropped";

#[derive(Default)]
pub(super) struct Table {
    pub name: String,
    pub columns: Vec<Column>,
    /// The tables that its foreign keys refer to.
    pub parents: Vec<String>,
    pub rows: u64,
}

pub(super) struct Column {
    pub name: String,
    pub kind: Kind,
    /// Whether the column is part of the primary key, by which an error names a row.
    pub is_key: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Integer,
    Text,
}

impl Table {
    pub fn select(&self) -> String {
        format!("SELECT {} FROM {}", self.column_list(), list([&self.name]))
    }

    /// Takes an array for each column.
    pub fn insert(&self) -> String {
        let arrays: Vec<String> = (1..=self.columns.len()).map(|n| format!("${n}")).collect();
        format!(
            "INSERT INTO {} ({}) SELECT * FROM unnest({})",
            list([&self.name]),
            self.column_list(),
            arrays.join(", ")
        )
    }

    fn column_list(&self) -> String {
        list(self.columns.iter().map(|column| &column.name))
    }
}

/// Names as SQL: quoted, with commas between them.
pub(super) fn list<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let quote = |name: &String| format!("\"{}\"", name.replace('"', "\"\""));
    names.into_iter().map(quote).collect::<Vec<_>>().join(", ")
}

/// The source's tables in an order in which they can be filled, and the names of those that the
/// target lacks.
pub(super) async fn read(
    source: &mut SqliteConnection,
    target: &mut PgConnection,
) -> Result<(Vec<Table>, Vec<String>)> {
    let names: Vec<String> = sqlx::query_scalar(TABLES).fetch_all(&mut *source).await?;
    let (mut tables, mut foreign) = (Vec::new(), Vec::new());
    for name in names {
        let types = sqlx::query_as(TYPES).bind(&name);
        let types: Vec<(String, String)> = types.fetch_all(&mut *target).await?;
        if types.is_empty() {
            foreign.push(name);
        } else {
            tables.push(describe(source, name, &types).await?);
        }
    }
    Ok((parents_first(tables)?, foreign))
}

/// `types` has the target's name and type of each column.
async fn describe(
    source: &mut SqliteConnection,
    table: String,
    types: &[(String, String)],
) -> Result<Table> {
    let column = |(name, is_key): (String, bool)| {
        let found = types.iter().find(|(other, _)| *other == name);
        let kind = match found.map(|(_, kind)| kind.as_str()) {
            Some("bigint") => Kind::Integer,
            Some("text") => Kind::Text,
            _ => {
                return Err(Error::Database(format!(
                    "the target has no column of type bigint or text for {table}.{name}"
                )));
            }
        };
        Ok(Column { name, kind, is_key })
    };
    let columns = sqlx::query_as(COLUMNS).bind(&table);
    let columns = columns.fetch_all(&mut *source).await?;
    let parents = sqlx::query_scalar(PARENTS).bind(&table);
    let count = AssertSqlSafe(format!("SELECT count(*) FROM {}", list([&table])));
    Ok(Table {
        columns: columns.into_iter().map(column).collect::<Result<_>>()?,
        parents: parents.fetch_all(&mut *source).await?,
        rows: sqlx::query_scalar(count).fetch_one(source).await?,
        name: table,
    })
}

pub(super) fn parents_first(mut waiting: Vec<Table>) -> Result<Vec<Table>> {
    let mut ordered = Vec::new();
    while !waiting.is_empty() {
        let is_ready = |table: &Table| {
            let mut others = waiting.iter().filter(|other| other.name != table.name);
            !others.any(|other| table.parents.contains(&other.name))
        };
        let Some(next) = waiting.iter().position(is_ready) else {
            let names = list(waiting.iter().map(|table| &table.name));
            let cause = format!("foreign keys form a circle among {names}");
            return Err(Error::Database(cause));
        };
        ordered.push(waiting.remove(next));
    }
    Ok(ordered)
}

//! Queries of a database's catalog.

use serde::Serialize;
use utoipa::ToSchema;

use super::query::Dbms;
use super::transaction::ReadTransaction;
use super::value::{Row, Value};
use crate::sources::{Error, Sandbox};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub(crate) struct Table {
    /// The value for a source's `view`.
    pub name: String,
    pub is_view: bool,
}

// Names with a dot are left out, since `view` would read the first part as a schema.
const SQLITE: &str = "SELECT name, type FROM sqlite_schema
    WHERE type IN ('table', 'view') AND substr(name, 1, 7) <> 'sqlite_' AND name NOT LIKE '%.%'";
const POSTGRES: &str = "SELECT
        CASE WHEN pg_table_is_visible(c.oid) THEN '' ELSE nspname || '.' END || relname,
        CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT relispartition
        AND nspname !~ '^pg_' AND nspname <> 'information_schema' AND nspname || relname NOT LIKE '%.%'
        AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')";
const MYSQL: &str = "SELECT table_name, IF(table_type = 'VIEW', 'view', 'table')
    FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name NOT LIKE '%.%'";

/// The readable tables and views, in alphabetical order.
pub(super) async fn tables(transaction: &mut ReadTransaction) -> Result<Vec<Table>, Error> {
    let sql = match transaction.dbms() {
        Dbms::Sqlite => SQLITE,
        Dbms::Postgres => POSTGRES,
        Dbms::MySql => MYSQL,
    };
    let rows = transaction.all(sql).await?;
    let table = |row: &Row| Table {
        name: String::from_utf8_lossy(row[0].bytes()).into_owned(),
        is_view: row[1].bytes() == b"view",
    };
    let mut tables: Vec<Table> = rows.iter().map(table).collect();
    tables.sort();
    Ok(tables)
}

/// Fails if the database is Pathbell's own. It asks the catalog, which neither privileges nor the
/// search path can hide.
pub(super) async fn deny_own_database(
    transaction: &mut ReadTransaction,
    sandbox: &Sandbox,
) -> Result<(), Error> {
    let dbms = transaction.dbms();
    let (table, column) = sandbox.own_column;
    let [table, column] = [table, column].map(|name| dbms.literal(&Value::Text(name.into())));
    let sql = match dbms {
        Dbms::Sqlite => format!(
            "SELECT name FROM sqlite_schema WHERE name = {table} AND instr(sql, {column})"
        ),
        Dbms::Postgres => format!(
            "SELECT 1 FROM pg_catalog.pg_class c JOIN pg_catalog.pg_attribute a
             ON a.attrelid OPERATOR(pg_catalog.=) c.oid
             WHERE c.relname OPERATOR(pg_catalog.=) {table} AND a.attname OPERATOR(pg_catalog.=) {column}"
        ),
        Dbms::MySql => return Ok(()),
    };
    match transaction.all(&sql).await?.is_empty() {
        true => Ok(()),
        false => Err(Error::denied("is Pathbell's own database, or a copy of it")),
    }
}

//! The tables and views that a database offers.

use serde::Serialize;
use utoipa::ToSchema;

use super::database::{Engine, Snapshot};
use crate::sources::Error;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub(crate) struct Table {
    /// As a source's `view` takes it.
    pub name: String,
    pub is_view: bool,
}

// A name with a dot is left out, since `view` would take its start for a schema.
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

/// In alphabetical order.
pub(super) async fn tables(snapshot: &mut Snapshot) -> Result<Vec<Table>, Error> {
    let sql = match snapshot.engine() {
        Engine::Sqlite => SQLITE,
        Engine::Postgres => POSTGRES,
        Engine::MySql => MYSQL,
    };
    let rows = snapshot.all(sql).await?;
    let table = |row: &super::Row| Table {
        name: String::from_utf8_lossy(row[0].bytes()).into_owned(),
        is_view: row[1].bytes() == b"view",
    };
    let mut tables: Vec<Table> = rows.iter().map(table).collect();
    tables.sort();
    Ok(tables)
}

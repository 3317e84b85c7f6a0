//! The key `follow`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Mode;
use crate::sources::Error;
use crate::sources::sql::queries::Queries;
use crate::sources::sql::query::Dbms;

/// Learns of changes from PostgreSQL's logical replication.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FollowConfig {
    pub publication: String,
    /// The column of the query's result by which changed rows are read.
    pub column: String,
    /// For each table, its column that holds a value of `column`.
    pub tables: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(in crate::sources::sql) struct Follow {
    pub config: FollowConfig,
    pub queries: Arc<Queries>,
    pub mode: Mode,
}

impl Follow {
    pub fn new(config: FollowConfig, queries: Arc<Queries>, mode: Mode) -> Result<Self, Error> {
        if queries.connector.database.dbms() != Dbms::Postgres {
            return Err(Error::of("follow", "works only with PostgreSQL"));
        }
        for (key, name) in [
            ("follow.publication", &config.publication),
            ("follow.column", &config.column),
        ] {
            if name.trim().is_empty() || name.contains('\0') {
                return Err(Error::of(key, "needs a name"));
            }
        }
        let in_tables = |cause: &str| Error::of("follow.tables", cause);
        if config.tables.is_empty() {
            return Err(in_tables(
                "needs a table with its column, as in { machine = \"name\" }",
            ));
        }
        for (table, column) in &config.tables {
            (Dbms::Postgres.table(table)).map_err(|error| error.at("follow.tables"))?;
            if column.trim().is_empty() {
                return Err(in_tables(&format!("{table} needs the name of a column")));
            }
        }
        Ok(Self {
            config,
            queries,
            mode,
        })
    }
}

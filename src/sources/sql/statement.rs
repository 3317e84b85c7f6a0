//! A source's configured statements: its main query, and its nests.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::database::Database;
use super::layout;
use crate::model::Limits;
use crate::sources::Error;

/// A `[[source.nest]]` table.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NestConfig {
    pub path: String,
    pub query: Option<String>,
    pub view: Option<String>,
}

pub(super) struct Statement {
    /// The configuration key of the statement, for error messages.
    pub config_key: String,
    pub sql: String,
}

pub(super) struct Nest {
    /// The elements around the nested rows, outermost first.
    pub ancestors: Vec<String>,
    pub row_name: String,
    pub query: Statement,
}

impl Statement {
    /// `table` prefixes the key in error messages: it names the nest, and is empty for the main
    /// query.
    pub fn new(
        table: &str,
        query: &Option<String>,
        view: &Option<String>,
        database: &Database,
    ) -> Result<Self, Error> {
        let (key, sql) = match (query, view) {
            (Some(query), None) => ("query", database.dbms().single_statement(query)),
            (None, Some(view)) => ("view", database.dbms().select_all(view)),
            (None, None) => (
                "query",
                Err(Error::new("is needed, unless a view or table is named")),
            ),
            (Some(_), Some(_)) => ("view", Err(Error::new("can't be combined with query"))),
        };
        let config_key = format!("{table}{key}");
        Ok(Self {
            sql: sql.map_err(|error| error.at(&config_key))?,
            config_key,
        })
    }
}

impl Nest {
    pub fn new(config: &NestConfig, database: &Database, limits: &Limits) -> Result<Self, Error> {
        let table = format!("nest {:?}, ", config.path);
        let (ancestors, row_name) = layout::nest_path(&config.path, limits)
            .map_err(|error| error.at(format_args!("{table}path")))?;
        let query = Statement::new(&table, &config.query, &config.view, database)?;
        Ok(Self {
            ancestors,
            row_name,
            query,
        })
    }
}

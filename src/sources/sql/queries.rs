//! What a source reads: its database, its main query and its nests.

use super::connector::Connector;
use super::layout::Layout;
use super::query::Query;
use super::schema::{Part, Schema};
use super::statement::{Nest, Statement};
use super::transaction::ReadTransaction;
use crate::model::{Limits, columns};
use crate::sources::Error;

pub(super) struct Queries {
    pub connector: Connector,
    pub main: Statement,
    pub nests: Vec<Nest>,
    pub row_name: String,
    pub namespace: Option<String>,
    pub json_columns: Vec<String>,
}

impl Queries {
    /// Asks the database for the columns of each query, without running any.
    pub async fn describe(
        &self,
        transaction: &mut ReadTransaction,
        limits: &Limits,
    ) -> Result<Schema, Error> {
        let in_main = |error: Error| error.at(&self.main.config_key);
        let query = self.query(&self.main, transaction).await.map_err(in_main)?;
        let layout = Layout::new(&self.row_name, &query.columns, None, limits).map_err(in_main)?;
        let mut parts = vec![Part {
            config_key: self.main.config_key.clone(),
            query,
            layout,
            parent: None,
            depth: 1,
        }];
        for (index, nest) in self.nests.iter().enumerate() {
            parts[0].layout.add_nest(&nest.ancestors, index);
            let part = self.describe_nest(nest, transaction, limits).await;
            parts.push(part.map_err(|error| error.at(&nest.query.config_key))?);
        }
        for name in &self.json_columns {
            if parts
                .iter()
                .all(|part| part.query.find_column(name).is_err())
            {
                (parts[0].query.find_column(name)).map_err(|error| error.at("json_columns"))?;
            }
        }
        let mut tracked_columns = Vec::new();
        (parts[0].layout).list_columns(&self.row_name, &mut tracked_columns);
        for (nest, part) in self.nests.iter().zip(&parts[1..]) {
            let parent_path = [std::slice::from_ref(&self.row_name), &nest.ancestors]
                .concat()
                .join("/");
            let [name, path] = columns::name_and_path(&parent_path, &nest.row_name);
            part.layout.list_columns(&path, &mut tracked_columns);
            tracked_columns.extend([name, path]);
        }
        tracked_columns.sort();
        tracked_columns.dedup();
        Ok(Schema {
            parts,
            tracked_columns,
            namespace: self.namespace.clone(),
        })
    }

    async fn describe_nest(
        &self,
        nest: &Nest,
        transaction: &mut ReadTransaction,
        limits: &Limits,
    ) -> Result<Part, Error> {
        let query = self.query(&nest.query, transaction).await?;
        let mut names = query.columns.iter().map(|column| &column.name);
        let parent = names.position(|name| name.eq_ignore_ascii_case("parent"));
        let parent = parent.ok_or_else(|| {
            Error::new("needs a column named parent, with the key of the row to add to")
        })?;
        Ok(Part {
            config_key: nest.query.config_key.clone(),
            layout: Layout::new(&nest.row_name, &query.columns, Some(parent), limits)?,
            query,
            parent: Some(parent),
            depth: 2 + nest.ancestors.len(),
        })
    }

    async fn query(
        &self,
        statement: &Statement,
        transaction: &mut ReadTransaction,
    ) -> Result<Query, Error> {
        let mut query = transaction.describe(&statement.sql).await?;
        for name in &self.json_columns {
            if let Ok(index) = query.find_column(name) {
                query.columns[index].column_type.make_json();
            }
        }
        Ok(query)
    }
}

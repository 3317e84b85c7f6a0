//! The `sql` kind: a view from SQL queries, as a `<Rows>` element with one child for each row.
//!
//! Each poll opens its own connection and runs its queries in one read-only transaction, so a
//! restarted server, a replaced file or a changed schema leaves no stale state.

mod catalog;
mod connector;
mod cursor;
mod database;
mod layout;
mod meter;
mod mysql;
mod postgres;
mod sandbox;
mod sqlite;
mod statement;
#[cfg(test)]
mod tests;
mod value;
mod view;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::keys::{Keys, PollKeys, SplitKeys};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{PollContext, Poller, Polling};
use super::secrets::Secrets;
use super::{Checkpoint, Error, Poll};
pub(crate) use catalog::Table;
pub(super) use connector::Connector;
use cursor::{Cursor, CursorUpdate};
use database::{Dbms, ReadTransaction};
use layout::Layout;
use meter::SizeMeter;
use statement::{Nest, NestConfig, Statement};
use view::Rows;

/// The maximum number of new rows that one poll with a cursor reads.
const MAX_ROWS_PER_POLL: usize = 5000;

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct SqlConfig {
    url: Option<String>,
    query: Option<String>,
    view: Option<String>,
    nest: Option<Vec<NestConfig>>,
    cursor: Option<String>,
    cursor_overlap: Option<u32>,
}

impl KindConfig for SqlConfig {
    const INFO: KindInfo = KindInfo {
        label: "Database",
        shared_keys: &[SplitKeys::properties, PollKeys::properties],
        secrets: Secrets {
            url_has_credentials: |url| !url.starts_with("sqlite:"),
            is_plain_parameter: sandbox::is_plain_parameter,
            ..Secrets::IN_URL
        },
        default_split: Some("/Rows/*"),
    };
    type Reader = Sql;

    fn build(self, context: &BuildContext) -> Result<Sql, Error> {
        let url = required_url(&self.url, context.kind)?;
        let connector = Connector::new(url, context.folder, context.access)?;
        let database = &connector.database;
        let nests = self.nest.as_deref().unwrap_or_default();
        if !nests.is_empty() && context.split.key.is_none() {
            return Err(Error::of(
                "nest",
                "needs key, which its parent column is compared with",
            ));
        }
        if !nests.is_empty() && context.split.split.is_some() {
            return Err(Error::of(
                "nest",
                "adds to rows, so it can't be combined with split",
            ));
        }
        let query = Statement::new("", &self.query, &self.view, database)?;
        let nests = nests
            .iter()
            .map(|nest| Nest::new(nest, database, context.dialect.limits));
        let nests: Vec<Nest> = nests.collect::<Result<_, _>>()?;
        let cursor = Cursor::new(self.cursor.clone(), self.cursor_overlap, context.mode)?;
        if context.access.sandbox().is_some() && database.dbms() == Dbms::Sqlite {
            for query in nests.iter().map(|nest| &nest.query).chain([&query]) {
                sqlite::require_select(&query.sql).map_err(|error| error.at(&query.config_key))?;
            }
        }
        Ok(Sql {
            written_location: Connector::new(url, "".as_ref(), context.access)?
                .database
                .location(),
            row_name: crate::xml::write::name(context.event_type).into_owned(),
            namespace: context.split.namespace.clone(),
            config: self,
            connector,
            query,
            nests,
            cursor,
        })
    }
}

pub(super) struct Sql {
    config: SqlConfig,
    connector: Connector,
    /// The location before relative paths are resolved, without credentials.
    written_location: String,
    query: Statement,
    nests: Vec<Nest>,
    cursor: Option<Cursor>,
    row_name: String,
    namespace: Option<String>,
}

impl Poller for Sql {
    fn location(&self) -> String {
        self.connector.database.location()
    }

    fn poll<'a>(&'a self, context: &'a PollContext, checkpoint: &'a Checkpoint) -> Polling<'a> {
        Box::pin(self.read_view(context, checkpoint))
    }

    fn check_sandbox<'a>(&'a self, context: &'a PollContext) -> Polling<'a, ()> {
        Box::pin(async { self.connector.tables(context).await.map(drop) })
    }

    /// Discarding a cursor's position skips rows, so a new password or a moved configuration
    /// folder must not change this.
    fn identity(&self) -> String {
        json!([self.written_location, self.query.sql, self.config.cursor]).to_string()
    }

    /// The cursor counts because removing it brings in the old rows that it left out.
    fn shape(&self, split_rules: &str) -> Option<String> {
        let SqlConfig {
            query,
            view,
            nest,
            cursor,
            ..
        } = &self.config;
        let fields =
            |nest: &NestConfig| json!({"path": nest.path, "query": nest.query, "view": nest.view});
        let nests: Option<Value> = nest
            .as_ref()
            .map(|nests| nests.iter().map(fields).collect());
        let shape = json!([split_rules, query, view, nests]).to_string();
        Some(shape + cursor.as_deref().unwrap_or_default())
    }

    fn is_incremental(&self) -> bool {
        self.cursor.is_some()
    }
}

impl Sql {
    /// With a cursor, a view that is too large is retried with fewer rows.
    async fn read_view(
        &self,
        context: &PollContext,
        checkpoint: &Checkpoint,
    ) -> Result<Poll, Error> {
        let mut max_rows = MAX_ROWS_PER_POLL;
        loop {
            let mut transaction = self.connector.open(context).await?;
            let read = self
                .read(&mut transaction, context, checkpoint, max_rows)
                .await;
            if read.is_ok() {
                transaction.close().await;
            }
            let poll = match read {
                Ok(None) => Ok(Poll::Unchanged),
                Ok(Some(read)) => context.blocking(|context| read.into_poll(context)).await,
                Err(error) => Err(error),
            };
            match poll {
                Err(error) if error.is_too_large() && self.cursor.is_some() && max_rows > 1 => {
                    max_rows = max_rows.div_ceil(8)
                }
                poll => return poll,
            }
        }
    }

    /// Runs all queries of one poll. Returns `None` if a cursor finds no new rows.
    async fn read(
        &self,
        transaction: &mut ReadTransaction,
        context: &PollContext,
        checkpoint: &Checkpoint,
        max_rows: usize,
    ) -> Result<Option<PollRows>, Error> {
        let in_query = |error: Error| error.at(&self.query.config_key);
        let query = transaction
            .describe(&self.query.sql)
            .await
            .map_err(in_query)?;
        let mut layout =
            Layout::new(&self.row_name, &query.columns, None, &context.limits).map_err(in_query)?;
        for (index, nest) in self.nests.iter().enumerate() {
            layout.add_nest(&nest.ancestors, index);
        }
        let mut meter = SizeMeter { context, bytes: 0 };
        let (rows, update) = match &self.cursor {
            None => (
                meter.fetch(transaction, &query).await.map_err(in_query)?,
                None,
            ),
            Some(cursor) => match cursor
                .read(transaction, &query, checkpoint, max_rows, &mut meter)
                .await?
            {
                Some((rows, update)) => (rows, Some(update)),
                None => return Ok(None),
            },
        };
        let mut rows = Rows {
            layout,
            rows,
            namespace: self.namespace.clone(),
            keys: Vec::new(),
            nests: Vec::new(),
        };
        if !self.nests.is_empty() {
            rows = context.blocking(|context| rows.with_keys(context)).await?;
        }
        for nest in &self.nests {
            let parents = self.cursor.is_some().then_some(rows.keys.as_slice());
            let nested = nest.read(transaction, parents, &mut meter).await;
            rows.nests
                .push(nested.map_err(|error| error.at(&nest.query.config_key))?);
        }
        Ok(Some(PollRows { rows, update }))
    }
}

struct PollRows {
    rows: Rows,
    update: Option<CursorUpdate>,
}

impl PollRows {
    fn into_poll(self, context: &PollContext) -> Result<Poll, Error> {
        let mut view = self.rows.into_view(context)?;
        let Some(update) = self.update else {
            return Ok(view.into());
        };
        view.has_backlog = update.has_backlog;
        let checkpoint = Checkpoint::new(
            &context.fingerprint,
            cursor::CHECKPOINT_KEY,
            update.position,
        );
        Ok(Poll::View(view, checkpoint))
    }
}

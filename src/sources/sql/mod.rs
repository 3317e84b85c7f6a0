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
mod query;
mod sandbox;
mod sqlite;
mod statement;
#[cfg(test)]
mod tests;
mod transaction;
mod value;
mod view;
mod zone;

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
use layout::Layout;
use meter::SizeMeter;
use query::Dbms;
use statement::{Nest, NestConfig, Statement};
use transaction::ReadTransaction;
use value::ColumnType;
use view::Rows;
use zone::Zone;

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
    time_zone: Option<String>,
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
        let mut connector = Connector::new(url, context.folder, context.access)?;
        connector.zone = self.zone(url)?;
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

impl SqlConfig {
    /// `time_zone`, for which MySQL's URL may have `timezone=` instead.
    fn zone(&self, url: &str) -> Result<Option<Zone>, Error> {
        let parse = |text: Option<&str>, key: &str| {
            (text.map(Zone::parse).transpose()).map_err(|error| error.at(key))
        };
        let of_key = parse(self.time_zone.as_deref(), "time_zone")?;
        match (of_key, parse(mysql::zone_of(url).as_deref(), "url")?) {
            (Some(one), Some(other)) if one.name() != other.name() => Err(Error::of(
                "time_zone",
                "differs from timezone= in url; remove one of them",
            )),
            (of_key, of_url) => Ok(of_key.or(of_url)),
        }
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

    /// The cursor counts because removing it brings in the old rows that it left out. A zone counts
    /// because it moves timestamps, which may be part of keys.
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
        let zone = self.connector.zone.as_ref().filter(|zone| !zone.is_utc());
        let zone = zone.map_or(String::new(), |zone| format!(" in {}", zone.name()));
        Some(shape + cursor.as_deref().unwrap_or_default() + &zone)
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
        let (mut nests, mut columns) = (Vec::new(), Vec::new());
        for (index, nest) in self.nests.iter().enumerate() {
            layout.add_nest(&nest.ancestors, index);
            let described = nest.describe(transaction, &context.limits).await;
            let (query, nested) = described.map_err(|error| error.at(&nest.query.config_key))?;
            columns.extend(
                nested
                    .layout
                    .names()
                    .into_iter()
                    .chain([nest.row_name.clone()]),
            );
            nests.push((query, nested));
        }
        columns.extend(layout.names());
        columns.sort();
        columns.dedup();
        let mut meter = SizeMeter { context, bytes: 0 };
        let (rows, update) = match &self.cursor {
            None => (
                meter.fetch(transaction, &query).await.map_err(in_query)?,
                None,
            ),
            Some(cursor) => match cursor
                .read(
                    transaction,
                    &query,
                    &columns,
                    checkpoint,
                    max_rows,
                    &mut meter,
                )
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
        for (mut query, mut nested) in nests {
            // The database can filter by key only if its text for the column equals that in the XML.
            let is_plain = query.columns[nested.parent].column_type == ColumnType::Plain;
            if self.cursor.is_some() && is_plain {
                query = (transaction.dbms()).filter_by_keys(&query, nested.parent, &rows.keys);
            }
            let fetched = meter.fetch(transaction, &query).await;
            nested.rows = fetched.map_err(|error| error.at(&nested.config_key))?;
            rows.nests.push(nested);
        }
        Ok(Some(PollRows {
            rows,
            columns,
            update,
        }))
    }
}

struct PollRows {
    rows: Rows,
    columns: Vec<String>,
    update: Option<CursorUpdate>,
}

impl PollRows {
    fn into_poll(self, context: &PollContext) -> Result<Poll, Error> {
        let mut view = self.rows.into_view(context)?;
        view.columns = self.columns;
        let Some(update) = self.update else {
            return Ok(view.into());
        };
        (view.has_backlog, view.starts_over) = (update.has_backlog, update.starts_over);
        view.warnings.extend(update.warnings);
        Ok(Poll::View(view, update.checkpoint))
    }
}

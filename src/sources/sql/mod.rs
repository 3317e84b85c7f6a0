//! The `sql` kind: a view from SQL queries, as a `<Rows>` element with one child for each row.
//!
//! Each poll opens its own connection and runs its queries in one read-only transaction, so a
//! restarted server, a replaced file or a changed schema leaves no stale state.
//!
//! That element is normally never built whole: see [`streaming`]. It is for the batch that a [`cursor`]
//! reads, and for a source whose expressions look beyond one row. [`follow`] learns of changes between
//! polls.

mod catalog;
mod connector;
mod cursor;
mod database;
mod encoding;
mod follow;
mod layout;
mod meter;
mod mysql;
mod postgres;
mod queries;
mod query;
mod sandbox;
mod schema;
mod sqlite;
mod statement;
mod streaming;
#[cfg(test)]
mod tests;
mod transaction;
mod value;
mod view;
mod zone;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::keys::{Keys, PollKeys, SplitKeys};
use super::kind::{BuildContext, KindConfig, KindInfo, required_url};
use super::poll::{PollContext, Poller, Polling};
use super::secrets::Secrets;
use super::{Checkpoint, Error, Poll, Splitter};
pub(crate) use catalog::Table;
pub(super) use connector::Connector;
use cursor::{Cursor, CursorUpdate};
use follow::Follow;
pub(crate) use follow::{
    Finding, FollowConfig, FollowState, FollowStatus, Follower, Impact, PollCause,
};
use meter::SizeMeter;
use queries::Queries;
use query::Dbms;
use schema::Schema;
use statement::{Nest, NestConfig, Statement};
pub(crate) use streaming::{PollProgress, Scan, SharedProgress, TableReader};
use transaction::ReadTransaction;
use view::Rows;
use zone::Zone;

/// The maximum number of new rows that one poll with a cursor reads.
const MAX_ROWS_PER_POLL: usize = 5000;
const ROWS: &str = "/Rows/*";

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct SqlConfig {
    url: Option<String>,
    query: Option<String>,
    view: Option<String>,
    nest: Option<Vec<NestConfig>>,
    cursor: Option<String>,
    cursor_overlap: Option<u32>,
    time_zone: Option<String>,
    json_columns: Option<Vec<String>>,
    follow: Option<FollowConfig>,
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
        default_split: Some(ROWS),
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
        let queries = Arc::new(Queries {
            connector,
            main: query,
            nests,
            row_name: crate::xml::write::name(context.event_type).into_owned(),
            namespace: context.split.namespace.clone(),
            json_columns: self.json_columns.clone().unwrap_or_default(),
        });
        let follow = |config| Follow::new(config, queries.clone(), context.mode);
        Ok(Sql {
            follow: self.follow.clone().map(follow).transpose()?,
            splits_at_rows: (context.split.split.as_deref()).is_none_or(|split| split == ROWS),
            written_location: Connector::new(url, "".as_ref(), context.access)?
                .database
                .location(),
            config: self,
            queries,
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
    queries: Arc<Queries>,
    /// The location before relative paths are resolved, without credentials.
    written_location: String,
    cursor: Option<Cursor>,
    follow: Option<Follow>,
    splits_at_rows: bool,
}

impl Poller for Sql {
    fn location(&self) -> String {
        self.queries.connector.database.location()
    }

    fn poll<'a>(&'a self, context: &'a PollContext, checkpoint: &'a Checkpoint) -> Polling<'a> {
        match self.table_reader(context) {
            Some(reader) => Box::pin(async { Ok(reader.sample().await?.into()) }),
            None => Box::pin(self.read_view(context, checkpoint)),
        }
    }

    fn check_sandbox<'a>(&'a self, context: &'a PollContext) -> Polling<'a, ()> {
        Box::pin(async { self.queries.connector.tables(context).await.map(drop) })
    }

    /// Discarding a cursor's position skips rows, so a new password or a moved configuration
    /// folder must not change this.
    fn identity(&self) -> String {
        json!([
            self.written_location,
            self.queries.main.sql,
            self.config.cursor
        ])
        .to_string()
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
        let zone = (self.queries.connector.zone.as_ref()).filter(|zone| !zone.is_utc());
        let zone = zone.map_or(String::new(), |zone| format!(" in {}", zone.name()));
        let json = self.queries.json_columns.iter();
        let json = String::from_iter(json.map(|name| format!(" json {name:?}")));
        Some(shape + cursor.as_deref().unwrap_or_default() + &zone + &json)
    }

    fn is_incremental(&self) -> bool {
        self.cursor.is_some()
    }

    fn follows_log(&self) -> bool {
        self.follow.is_some()
    }
}

impl Sql {
    /// Whether each row's event can be made without the rows of other things.
    fn streams_rows(&self, splitter: &Splitter) -> bool {
        let mut expressions = splitter.payload_expressions();
        self.cursor.is_none() && self.splits_at_rows && expressions.all(|one| one.expr().is_local())
    }

    /// `None` unless the source [streams its rows](Self::streams_rows).
    pub fn table_reader(&self, context: &PollContext) -> Option<TableReader> {
        let column = self.follow.as_ref().map(|one| one.config.column.clone());
        (self.streams_rows(&context.splitter))
            .then(|| TableReader::new(self.queries.clone(), column, context.clone()))
    }

    /// Begins to follow the database's log, if the source is set to. `name` is for the service's log.
    pub fn start_follower(&self, name: &str, context: PollContext) -> Option<Follower> {
        Some(Follower::start(name, self.follow.clone()?, context))
    }

    /// What the database lacks for `follow`. `None` without that key.
    pub async fn check_follow(&self, context: &PollContext) -> Result<Option<Vec<Finding>>, Error> {
        match &self.follow {
            Some(follow) => follow::check(follow, context).await.map(Some),
            None => Ok(None),
        }
    }

    /// A value for `follow`, if the source has none and reads a table of PostgreSQL.
    pub async fn offer_follow(
        &self,
        key: &str,
        context: &PollContext,
    ) -> Result<Option<FollowConfig>, Error> {
        match (&self.follow, &self.config.view) {
            (None, Some(table)) => {
                follow::offer(&self.queries.connector, table, key, context).await
            }
            _ => Ok(None),
        }
    }

    /// With a cursor, a view that is too large is retried with fewer rows.
    async fn read_view(
        &self,
        context: &PollContext,
        checkpoint: &Checkpoint,
    ) -> Result<Poll, Error> {
        let mut max_rows = MAX_ROWS_PER_POLL;
        loop {
            let mut transaction = self.queries.connector.open(context).await?;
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
        let schema = Arc::new(self.queries.describe(transaction, &context.limits).await?);
        let (main, mut meter) = (schema.main(), SizeMeter { context, bytes: 0 });
        let (rows, update) = match &self.cursor {
            None => {
                let rows = meter.fetch(transaction, &main.query).await;
                (rows.map_err(|error| error.at(&main.config_key))?, None)
            }
            Some(cursor) => {
                let (query, columns) = (&main.query, &schema.tracked_columns);
                let read = cursor.read(
                    transaction,
                    query,
                    columns,
                    checkpoint,
                    max_rows,
                    &mut meter,
                );
                match read.await? {
                    Some((rows, update)) => (rows, Some(update)),
                    None => return Ok(None),
                }
            }
        };
        let mut rows = Rows::new(rows);
        if !schema.nests().is_empty() {
            let schema = schema.clone();
            rows = (context.blocking(move |context| rows.with_keys(&schema, context))).await?;
        }
        for nest in schema.nests() {
            let query = match self.cursor {
                Some(_) => &nest.query_for(&rows.keys, transaction.dbms()),
                None => &nest.query,
            };
            let fetched = meter.fetch(transaction, query).await;
            (rows.nested).push(fetched.map_err(|error| error.at(&nest.config_key))?);
        }
        Ok(Some(PollRows {
            rows,
            schema,
            update,
        }))
    }
}

struct PollRows {
    rows: Rows,
    schema: Arc<Schema>,
    update: Option<CursorUpdate>,
}

impl PollRows {
    fn into_poll(self, context: &PollContext) -> Result<Poll, Error> {
        let mut view = self.rows.into_view(&self.schema, context)?;
        let Some(update) = self.update else {
            return Ok(view.into());
        };
        (view.has_backlog, view.starts_over) = (update.has_backlog, update.starts_over);
        view.warnings.extend(update.warnings);
        Ok(Poll::View(view, update.checkpoint))
    }
}

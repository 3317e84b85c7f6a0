//! Reads a source's rows, all of them or those with some values, and keeps the index between reads.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sqlx::PgConnection;
use tokio::sync::Mutex;

use super::index::RowIndex;
use super::rows::ScannedRows;
use super::scan::{Scan, SharedProgress, State};
use crate::sources::poll::PollContext;
use crate::sources::sql::queries::Queries;
use crate::sources::sql::query::Dbms;
use crate::sources::sql::transaction::ReadTransaction;
use crate::sources::sql::value::Value;
use crate::sources::{Error, View};
use crate::xpath::XPath;

/// A connection that was idle for longer is not used again. A firewall may have dropped it silently,
/// which only the timeout would show.
const MAX_IDLE_TIME: Duration = Duration::from_secs(120);

pub(crate) struct TableReader {
    queries: Arc<Queries>,
    /// The column that `follow` names.
    followed_column: Option<String>,
    context: PollContext,
    /// A scan that was dropped holds the lock until its step on another thread has ended.
    index: Arc<Mutex<RowIndex>>,
    /// Stays open between the reads of changed rows, which can't wait for a handshake.
    connection: Option<PgConnection>,
    last_used: Instant,
}

impl TableReader {
    pub(in crate::sources::sql) fn new(
        queries: Arc<Queries>,
        followed_column: Option<String>,
        context: PollContext,
    ) -> Self {
        Self {
            queries,
            followed_column,
            context,
            index: Arc::default(),
            connection: None,
            last_used: Instant::now(),
        }
    }

    /// Makes the next scan give the event of every thing.
    pub async fn forget_rows(&mut self) {
        self.index.lock().await.forget_rows();
    }

    /// Reads all rows, within the source's `timeout`. It updates `progress` while that is `Some`.
    pub async fn scan_all(&mut self, progress: SharedProgress) -> Result<Scan, Error> {
        let context = self.context.renewed();
        let read = async {
            let mut transaction = self.queries.connector.open(&context).await?;
            let mut scan = self.begin(&mut transaction, true, progress).await?;
            for part in &scan.schema.clone().parts {
                let read = scan.read_part(&mut transaction, &part.query).await;
                read.map_err(|error| error.at(&part.config_key))?;
            }
            let mut queries = scan.schema.parts.iter().map(|part| &part.query);
            if queries.any(|query| transaction.must_convert(query)) {
                transaction.roll_back().await?;
                scan.converter = Some(transaction);
            } else {
                transaction.close().await;
            }
            Ok(scan)
        };
        let mut scan = context.run(Box::pin(read)).await?;
        scan.find_things().await?;
        scan.compare().await?;
        Ok(scan)
    }

    /// The first few thousand things of a table, with the totals of all.
    pub(in crate::sources::sql) async fn sample(mut self) -> Result<View, Error> {
        self.scan_all(Arc::default()).await?.view(true).await
    }

    /// Reads the rows that have one of these values in the followed column; `None` is NULL. Also
    /// returns the keys of the things that had such rows, and have none now.
    ///
    /// After an error, only [`scan_all`](Self::scan_all) can tell what has changed.
    pub async fn scan_values(
        &mut self,
        values: &[Option<String>],
    ) -> Result<(Scan, Vec<String>), Error> {
        let (context, values) = (self.context.renewed(), values_to_read(values));
        let reading = self.read_values(values, &context);
        context.run(Box::pin(reading)).await
    }

    async fn read_values(
        &mut self,
        values: Vec<Value>,
        context: &PollContext,
    ) -> Result<(Scan, Vec<String>), Error> {
        let connector = &self.queries.connector;
        let idle = std::mem::replace(&mut self.last_used, Instant::now()).elapsed();
        let kept = self.connection.take().filter(|_| idle < MAX_IDLE_TIME);
        let mut transaction = connector.reopen(kept, context).await?;
        let mut scan = self.begin(&mut transaction, false, Arc::default()).await?;
        let schema = scan.schema.clone();
        let main = &schema.main().query;
        let column = main.find_column(self.followed_column.as_deref().unwrap_or_default())?;
        let query = Dbms::Postgres.filter_by_values(main, column, &values);
        scan.read_part(&mut transaction, &query).await?;
        scan.find_things().await?;
        if !schema.nests().is_empty() {
            let keys = |state: &mut State| Ok(state.rows.parents());
            let mut keys: Vec<String> = scan.with_state(keys).await?;
            // A new nested row may have an untrimmed `parent` that the index does not know yet.
            let known = HashSet::<&str>::from_iter(keys.iter().map(String::as_str));
            let untrimmed = (values.iter().filter_map(Value::parse::<String>))
                .filter(|text| text != text.trim() && known.contains(text.trim()));
            keys.extend(Vec::from_iter(untrimmed));
            for nest in schema.nests() {
                let query = nest.query_for(&keys, Dbms::Postgres);
                scan.read_part(&mut transaction, &query).await?;
            }
            scan.find_things().await?;
        }
        self.connection = transaction.into_postgres().await?;
        let remove_vanished = move |State { rows, .. }: &mut State| {
            let hashes = values.iter().map(|value| rows.hash_value(value)).collect();
            let vanished = rows.vanished(&hashes).ok_or_else(|| {
                Error::new("a thing has had rows with different values in follow.column")
            })?;
            // A thing that was not read by its key may have rows with a value that the log has yet to tell.
            let read = HashSet::<String>::from_iter(values.iter().filter_map(Value::parse));
            if vanished
                .iter()
                .any(|slot| !read.contains(rows.key_of(*slot)))
            {
                return Err(Error::new(
                    "rows were deleted, and follow.column is not the key",
                ));
            }
            for slot in &vanished {
                rows.index.things[*slot as usize].stored_rows = None;
                rows.index.set_value(*slot, None);
            }
            let keys = vanished.iter().map(|slot| rows.key_of(*slot).to_owned());
            Ok(keys.collect())
        };
        let gone = scan.with_state(remove_vanished).await?;
        scan.compare().await?;
        Ok((scan, gone))
    }

    async fn begin(
        &mut self,
        transaction: &mut ReadTransaction,
        is_full: bool,
        progress: SharedProgress,
    ) -> Result<Scan, Error> {
        let context = self.context.renewed();
        let schema = self.queries.describe(transaction, &context.limits).await?;
        let mut index = self.index.clone().lock_owned().await;
        let signature = schema.signature();
        if !is_full && index.signature != signature {
            return Err(Error::new("the result's columns have changed"));
        }
        if let (false, Some(key)) = (is_full, &index.key_with_several_values) {
            return Err(Error::new(format_args!(
                "the rows of the thing {key:?} have different values in follow.column"
            )));
        }
        let reads_clock = context.splitter.payload_expressions().any(XPath::uses_now);
        if reads_clock || index.signature != signature {
            index.forget_rows();
            index.signature = signature;
        }
        // A wrong `follow.column` stops following, but not polling.
        let column = (self.followed_column.as_ref())
            .and_then(|name| schema.main().query.find_column(name).ok());
        let rows = ScannedRows::new(index, Arc::new(schema), column, is_full, &context);
        Ok(Scan::new(rows, context, progress))
    }
}

/// Each logged value, and its trimmed forms. The log pads a `char(n)`, which the query may return as
/// `text`, and a nested row belongs to the key that equals its trimmed `parent`.
fn values_to_read(logged: &[Option<String>]) -> Vec<Value> {
    let mut texts = HashSet::<&str>::new();
    for text in logged.iter().flatten() {
        texts.extend([text.as_str(), text.trim_end_matches(' '), text.trim()]);
    }
    let mut values = Vec::from_iter(texts.into_iter().map(|text| Value::Text(text.into())));
    if logged.contains(&None) {
        values.push(Value::Null);
    }
    values
}

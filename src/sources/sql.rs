//! A view from SQL queries: `<Rows>`, holding one element for each row.
//!
//! Each poll opens a connection of its own and runs its queries in one read-only transaction. So a
//! restarted server, a replaced file or a changed schema leaves nothing stale behind.

mod catalog;
mod confined;
mod cursor;
mod database;
mod layout;
mod mysql;
mod postgres;
mod sqlite;
#[cfg(test)]
mod tests;
mod value;
mod view;

use std::path::PathBuf;

use futures_util::TryStreamExt;

use super::config::NestConfig;
use super::confinement::Reach;
use super::poll::Job;
use super::{Bookmark, Error, Poll, Setting, SourceConfig, View};
pub(crate) use catalog::Table;
pub(super) use confined::is_plain_parameter;
use cursor::Cursor;
pub(super) use cursor::Position;
use database::{Database, Engine, Query, Snapshot};
use layout::Layout;
use value::{Row, Shape, Value};
use view::{NestedRows, Rows};

pub(super) const EACH_ROW: &str = "/Rows/*";

/// The most rows of a backlog that one poll takes.
const PORTION: usize = 5000;

pub(super) struct Sql {
    database: Database,
    /// The `url` as written, but for its credentials.
    written_location: String,
    /// The certificates and keys that the `url` names.
    files: Vec<PathBuf>,
    query: Statement,
    nests: Vec<Nest>,
    cursor: Option<Cursor>,
    row_name: String,
    namespace: Option<String>,
}

struct Statement {
    /// The key that it came from, for errors.
    place: String,
    sql: String,
}

struct Nest {
    /// The elements that hold the nested rows, outermost first.
    holders: Vec<String>,
    row_name: String,
    query: Statement,
}

impl Sql {
    pub fn new(
        config: &SourceConfig,
        event_type: &str,
        setting: &Setting,
        reach: &Reach,
    ) -> Result<Self, Error> {
        let url = config.required_url()?;
        let in_url = |error: Error| error.at("url");
        let database = Database::new(url, setting.folder, reach).map_err(in_url)?;
        let nests = config.nest.as_deref().unwrap_or_default();
        if !nests.is_empty() && config.key.is_none() {
            return Err(Error::of(
                "nest",
                "needs key, which its parent column is compared with",
            ));
        }
        if !nests.is_empty() && config.split.is_some() {
            return Err(Error::of(
                "nest",
                "adds to rows, so it can't be combined with split",
            ));
        }
        let nests = nests.iter().map(|nest| Nest::new(nest, &database, setting));
        let sql = Self {
            files: confined::files(url, setting.folder),
            query: Statement::new("", &config.query, &config.view, &database)?,
            nests: nests.collect::<Result<_, _>>()?,
            cursor: Cursor::new(config)?,
            row_name: crate::xml::write::name(event_type).into_owned(),
            namespace: config.namespace.clone(),
            written_location: Database::new(url, "".as_ref(), reach)
                .map_err(in_url)?
                .location(),
            database,
        };
        if reach.confinement().is_some() && sql.database.engine() == Engine::Sqlite {
            for query in sql.nests.iter().map(|nest| &nest.query).chain([&sql.query]) {
                sqlite::require_select(&query.sql).map_err(|error| error.at(&query.place))?;
            }
        }
        Ok(sql)
    }

    pub fn location(&self) -> String {
        self.database.location()
    }

    /// What a cursor's position depends on. To ignore one is to skip rows, so a new password or a
    /// move of the configuration's folder must not count.
    pub fn identity(&self) -> String {
        let column = self.cursor.as_ref().map(Cursor::column);
        serde_json::json!([self.written_location, self.query.sql, column]).to_string()
    }

    pub async fn poll(&self, job: &Job, bookmark: &Bookmark) -> Result<Poll, Error> {
        let mut portion = PORTION;
        loop {
            let mut snapshot = self.open(job).await?;
            let read = self.read(&mut snapshot, job, bookmark, portion).await;
            if read.is_ok() {
                snapshot.close().await;
            }
            let poll = match read {
                Ok(None) => Ok(Poll::Unchanged),
                Ok(Some(read)) => job.blocking(|job| read.into_poll(job)).await,
                Err(error) => Err(error),
            };
            match poll {
                Err(error) if error.is_too_large() && self.cursor.is_some() && portion > 1 => {
                    portion = portion.div_ceil(8)
                }
                poll => return poll,
            }
        }
    }

    pub async fn tables(&self, job: &Job) -> Result<Vec<Table>, Error> {
        let mut snapshot = self.open(job).await?;
        let tables = catalog::tables(&mut snapshot).await?;
        snapshot.close().await;
        Ok(tables)
    }

    async fn open(&self, job: &Job) -> Result<Snapshot, Error> {
        let (database, files) = (self.database.clone(), self.files.clone());
        let admit = move |job: &Job| {
            for file in files {
                job.reach.admit(&file)?;
            }
            database.admitted(&job.reach)
        };
        let database = job.blocking(admit).await?;
        let open = async {
            let mut snapshot = database.open(job).await?;
            if let Some(confinement) = job.reach.confinement() {
                confined::refuse_own(&mut snapshot, confinement).await?;
            }
            Ok(snapshot)
        };
        open.await.map_err(|error: Error| error.at(self.location()))
    }

    /// All that a poll needs of the database; nothing if a cursor finds nothing new.
    async fn read(
        &self,
        snapshot: &mut Snapshot,
        job: &Job,
        bookmark: &Bookmark,
        portion: usize,
    ) -> Result<Option<Read>, Error> {
        let in_query = |error: Error| error.at(&self.query.place);
        let query = snapshot.describe(&self.query.sql).await.map_err(in_query)?;
        let mut layout =
            Layout::new(&self.row_name, &query.columns, None, &job.limits).map_err(in_query)?;
        for (index, nest) in self.nests.iter().enumerate() {
            layout.add_nest(&nest.holders, index);
        }
        let mut meter = Meter { job, bytes: 0 };
        let (rows, progress) = match &self.cursor {
            None => (meter.fetch(snapshot, &query).await.map_err(in_query)?, None),
            Some(cursor) => match cursor
                .read(snapshot, &query, bookmark, portion, &mut meter)
                .await?
            {
                Some((rows, progress)) => (rows, Some(progress)),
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
            rows = job.blocking(|job| rows.with_keys(job)).await?;
        }
        for nest in &self.nests {
            let parents = self.cursor.is_some().then_some(rows.keys.as_slice());
            let nested = nest.read(snapshot, parents, &mut meter).await;
            rows.nests
                .push(nested.map_err(|error| error.at(&nest.query.place))?);
        }
        Ok(Some(Read { rows, progress }))
    }
}

struct Read {
    rows: Rows,
    progress: Option<cursor::Progress>,
}

impl Read {
    fn into_poll(self, job: &Job) -> Result<Poll, Error> {
        let view = self.rows.into_view(job)?;
        let Some(progress) = self.progress else {
            return Ok(Poll::View(view, Bookmark::default()));
        };
        let view = View {
            more: progress.more,
            ..view
        };
        Ok(Poll::View(
            view,
            Bookmark {
                cursor: Some(progress.position),
                ..job.empty_bookmark()
            },
        ))
    }
}

impl Statement {
    /// `table` is the TOML table within the source's that has these keys, if any.
    fn new(
        table: &str,
        query: &Option<String>,
        view: &Option<String>,
        database: &Database,
    ) -> Result<Self, Error> {
        let (key, sql) = match (query, view) {
            (Some(query), None) => ("query", database.engine().single_statement(query)),
            (None, Some(view)) => ("view", database.engine().select_all(view)),
            (None, None) => (
                "query",
                Err(Error::new(
                    "is needed, or view with the name of a table or view",
                )),
            ),
            (Some(_), Some(_)) => ("view", Err(Error::new("can't be combined with query"))),
        };
        let place = format!("{table}{key}");
        Ok(Self {
            sql: sql.map_err(|error| error.at(&place))?,
            place,
        })
    }
}

impl Nest {
    fn new(config: &NestConfig, database: &Database, setting: &Setting) -> Result<Self, Error> {
        let table = format!("nest {:?}, ", config.path);
        let (holders, row_name) = layout::nest_path(&config.path, setting.limits)
            .map_err(|error| error.at(format_args!("{table}path")))?;
        let query = Statement::new(&table, &config.query, &config.view, database)?;
        Ok(Self {
            holders,
            row_name,
            query,
        })
    }

    /// Reads all nested rows, or only those of `parents`.
    async fn read(
        &self,
        snapshot: &mut Snapshot,
        parents: Option<&[String]>,
        meter: &mut Meter<'_>,
    ) -> Result<NestedRows, Error> {
        let mut query = snapshot.describe(&self.query.sql).await?;
        let parent = query
            .columns
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case("parent"));
        let parent = parent.ok_or_else(|| {
            Error::new("needs a column named parent, with the key of the row to add to")
        })?;
        let layout = Layout::new(
            &self.row_name,
            &query.columns,
            Some(parent),
            &meter.job.limits,
        )?;
        // The database can compare keys only with values that XML spells as it does.
        if let Some(keys) = parents.filter(|_| query.columns[parent].shape == Shape::Plain) {
            query = snapshot.engine().among(&query, parent, keys);
        }
        let rows = meter.fetch(snapshot, &query).await?;
        Ok(NestedRows {
            place: self.query.place.clone(),
            layout,
            parent,
            depth: 2 + self.holders.len(),
            rows,
        })
    }
}

/// Refuses rows as soon as they are sure to pass the limit of a view, so that memory stays bounded.
struct Meter<'a> {
    job: &'a Job,
    bytes: usize,
}

impl Meter<'_> {
    fn count(&mut self, row: &[Value]) -> Result<(), Error> {
        // Even a row of NULLs takes memory, and a tag.
        self.bytes += 4 + row
            .iter()
            .map(|value| value.bytes().len() + 2)
            .sum::<usize>();
        self.job.check_size(self.bytes)
    }

    async fn fetch(&mut self, snapshot: &mut Snapshot, query: &Query) -> Result<Vec<Row>, Error> {
        let mut stream = snapshot.rows(query).await?;
        let mut rows = Vec::new();
        while let Some(row) = stream.try_next().await? {
            self.count(&row)?;
            rows.push(row);
        }
        Ok(rows)
    }
}

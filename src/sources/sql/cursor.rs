//! Following a column that only grows, so that a poll reads what is new and little else.
//!
//! To ask for values above the last would lose rows twice over: those that share the last value,
//! and those whose transaction commits after that of a higher one. So a poll starts a few rows
//! back, at a *floor*, and knows the rows from there on by their hashes.

use std::collections::{HashMap, VecDeque};

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::Meter;
use super::database::{Query, Snapshot};
use super::value::{Row, Value};
use crate::model::Mode;
use crate::sources::{Bookmark, Error, SourceConfig, poll};

const DEFAULT_OVERLAP: u32 = 100;
const STARTED_AGAIN: &str = "every row lies before the last one that the cursor read; \
    if its column has started again, give the source a new name";

pub(super) struct Cursor {
    column: String,
    /// How many of the last rows each poll reads again. At least the last one.
    overlap: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::sources) struct Position {
    /// As an SQL literal. None while the table is shorter than the overlap.
    floor: Option<String>,
    /// A hash of each row from the floor on that has been passed on.
    seen: Vec<u64>,
}

pub(super) struct Progress {
    pub position: Position,
    pub more: bool,
}

impl Cursor {
    pub fn new(config: &SourceConfig) -> Result<Option<Self>, Error> {
        match (&config.cursor, config.cursor_overlap) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Error::of("cursor_overlap", "has no meaning without cursor")),
            (Some(_), _) if config.mode != Some(Mode::Stream) => {
                Err(Error::of("cursor", "needs mode = \"stream\""))
            }
            (Some(column), overlap) => Ok(Some(Self {
                column: column.clone(),
                overlap: overlap.unwrap_or(DEFAULT_OVERLAP).max(1) as usize,
            })),
        }
    }

    pub fn column(&self) -> &str {
        &self.column
    }

    /// Up to `portion` new rows, in the cursor's order; nothing if there is nothing to tell.
    pub async fn read(
        &self,
        snapshot: &mut Snapshot,
        query: &Query,
        bookmark: &Bookmark,
        portion: usize,
        meter: &mut Meter<'_>,
    ) -> Result<Option<(Vec<Row>, Progress)>, Error> {
        let in_cursor = |error: Error| error.at("cursor");
        let index = self.find_column(query).map_err(in_cursor)?;
        let mut reader = Reader {
            snapshot,
            query,
            index,
            overlap: self.overlap,
        };
        let read = match bookmark
            .cursor
            .as_ref()
            .filter(|_| bookmark.settings == meter.job.settings)
        {
            Some(position) => reader.follow(position, portion, meter).await,
            None => {
                // After a change of settings the view is no silent baseline, so old rows stay out.
                let is_first = !bookmark.is_past_baseline && bookmark.settings.is_empty();
                reader
                    .start(if is_first { portion } else { 0 }, meter)
                    .await
                    .map(Some)
            }
        };
        read.map_err(|error| error.at("query"))
    }

    /// By its name in the result; failing that, regardless of case and of a leading `@`.
    fn find_column(&self, query: &Query) -> Result<usize, Error> {
        let names: Vec<&str> = query
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .collect();
        let bare = |name: &str| name.trim_start_matches('@').to_lowercase();
        let exact = names.iter().position(|name| *name == self.column);
        exact
            .or_else(|| {
                names
                    .iter()
                    .position(|name| bare(name) == bare(&self.column))
            })
            .ok_or_else(|| {
                Error::new(format_args!(
                    "the query has no column {:?}, only {}",
                    self.column,
                    names.join(", ")
                ))
            })
    }
}

struct Reader<'a> {
    snapshot: &'a mut Snapshot,
    query: &'a Query,
    /// Of the cursor's column.
    index: usize,
    overlap: usize,
}

impl Reader<'_> {
    /// Takes the table's end as the position, and returns up to `wanted` rows from just before it.
    async fn start(
        &mut self,
        wanted: usize,
        meter: &mut Meter<'_>,
    ) -> Result<(Vec<Row>, Progress), Error> {
        let floor = self.value_from_end(self.overlap - 1).await?;
        let query = self.rows_from(floor.as_deref(), "");
        let (mut rows, mut seen) = (Vec::new(), Vec::new());
        let mut stream = self.snapshot.rows(&query).await?;
        while let Some(row) = stream.try_next().await? {
            seen.push(hash(&row));
            meter.job.check_size(size_of_val(seen.as_slice()))?;
            if rows.len() < wanted {
                meter.count(&row)?;
                rows.push(row);
            }
        }
        let position = Position { floor, seen };
        Ok((
            rows,
            Progress {
                position,
                more: false,
            },
        ))
    }

    async fn follow(
        &mut self,
        position: &Position,
        portion: usize,
        meter: &mut Meter<'_>,
    ) -> Result<Option<(Vec<Row>, Progress)>, Error> {
        let mut unmet: HashMap<u64, usize> = HashMap::new();
        for hash in &position.seen {
            *unmet.entry(*hash).or_default() += 1;
        }
        let limit = format!("LIMIT {}", position.seen.len() + portion + 1);
        let query = self.rows_from(position.floor.as_deref(), &limit);
        let mut trail = Trail::new(self.overlap);
        let (mut rows, mut more) = (Vec::new(), false);
        let mut stream = self.snapshot.rows(&query).await?;
        while let Some(row) = stream.try_next().await? {
            let hash = hash(&row);
            let known = unmet.get_mut(&hash).filter(|count| **count > 0);
            if known.is_none() && rows.len() == portion {
                more = true;
                break;
            }
            trail.push(&row[self.index], hash);
            if let Some(count) = known {
                *count -= 1;
            } else {
                meter.count(&row)?;
                rows.push(row);
            }
        }
        drop(stream);
        if rows.is_empty() {
            // Values that have started again would stay unread, and must not pass for a quiet table.
            if trail.hashes.is_empty() && self.value_from_end(0).await?.is_some() {
                return Err(Error::new(STARTED_AGAIN));
            }
            return Ok(None);
        }
        let floor = trail
            .floor()
            .map(|value| self.snapshot.engine().literal(value));
        let mut seen = Vec::from(trail.hashes);
        if more {
            // Rows that were passed on before may sort after the portion's end.
            seen.extend(
                unmet
                    .into_iter()
                    .flat_map(|(hash, count)| std::iter::repeat_n(hash, count)),
            );
        }
        let position = Position {
            floor: floor.or(position.floor.clone()),
            seen,
        };
        Ok(Some((rows, Progress { position, more })))
    }

    fn column(&self) -> String {
        self.snapshot
            .engine()
            .reference(&self.query.columns[self.index])
    }

    fn rows_from(&self, floor: Option<&str>, limit: &str) -> Query {
        let column = self.column();
        let condition = floor.map_or("IS NOT NULL".to_owned(), |floor| format!(">= {floor}"));
        self.query
            .narrowed(&format!("{column} {condition} ORDER BY {column} {limit}"))
    }

    /// The cursor's value `offset` rows before the last, as a literal.
    async fn value_from_end(&mut self, offset: usize) -> Result<Option<String>, Error> {
        let (column, engine) = (self.column(), self.snapshot.engine());
        let query = self.query.narrowed(&format!(
            "{column} IS NOT NULL ORDER BY {column} DESC LIMIT 1 OFFSET {offset}"
        ));
        let rows: Vec<Row> = self.snapshot.rows(&query).await?.try_collect().await?;
        let value = rows
            .first()
            .map(|row| &row[self.index])
            .filter(|value| **value != Value::Null);
        Ok(value.map(|value| engine.literal(value)))
    }
}

/// The last rows read: `overlap` of them, and any before that share a value with the first.
struct Trail {
    overlap: usize,
    hashes: VecDeque<u64>,
    /// The cursor's values, and how many rows in a run have each.
    runs: VecDeque<(Value, usize)>,
}

impl Trail {
    fn new(overlap: usize) -> Self {
        Self {
            overlap,
            hashes: VecDeque::new(),
            runs: VecDeque::new(),
        }
    }

    fn push(&mut self, value: &Value, hash: u64) {
        self.hashes.push_back(hash);
        match self.runs.back_mut() {
            Some((last, count)) if last == value => *count += 1,
            _ => self.runs.push_back((value.clone(), 1)),
        }
        while let Some((_, count)) = self
            .runs
            .pop_front_if(|(_, count)| self.hashes.len() - *count >= self.overlap)
        {
            self.hashes.drain(..count);
        }
    }

    /// None until the trail has its full length.
    fn floor(&self) -> Option<&Value> {
        let (value, _) = self.runs.front()?;
        (self.hashes.len() >= self.overlap && *value != Value::Null).then_some(value)
    }
}

fn hash(row: &[Value]) -> u64 {
    // No text is this byte, which keeps NULL apart from the empty string.
    let parts = row.iter().map(|value| {
        if *value == Value::Null {
            &[0xFF]
        } else {
            value.bytes()
        }
    });
    poll::digest(parts) as u64
}

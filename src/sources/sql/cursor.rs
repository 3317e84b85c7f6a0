//! Incremental polling by a column that only grows.
//!
//! Asking for values above the last one would lose two sorts of row: those that share the last
//! value, and those whose transaction commits after that of a higher value. So a poll starts a few
//! rows back, at a *floor*, and recognizes the rows that it has already read by their hashes.

use std::collections::{HashMap, VecDeque};

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::database::{Query, ReadTransaction};
use super::meter::SizeMeter;
use super::value::{Row, Value};
use crate::model::Mode;
use crate::sources::fingerprint::digest;
use crate::sources::{Checkpoint, Error};

pub(super) const CHECKPOINT_KEY: &str = "cursor";
const DEFAULT_OVERLAP: u32 = 100;
const CURSOR_RESET: &str = "every row lies before the last one that the cursor read; \
    if its column has started again, give the source a new name";

pub(super) struct Cursor {
    column: String,
    /// How many of the last rows each poll reads again. At least 1.
    overlap: usize,
}

/// The field names are stored in checkpoints.
#[derive(Serialize, Deserialize)]
pub(super) struct CursorPosition {
    /// An SQL literal. `None` while the table has fewer rows than the overlap.
    floor: Option<String>,
    /// The hashes of the rows from the floor on that have already been emitted.
    seen: Vec<u64>,
}

pub(super) struct CursorUpdate {
    pub position: CursorPosition,
    pub has_backlog: bool,
}

impl Cursor {
    pub fn new(
        column: Option<String>,
        overlap: Option<u32>,
        mode: Mode,
    ) -> Result<Option<Self>, Error> {
        match (column, overlap) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Error::of("cursor_overlap", "has no meaning without cursor")),
            (Some(_), _) if mode != Mode::Stream => {
                Err(Error::of("cursor", "needs mode = \"stream\""))
            }
            (Some(column), overlap) => Ok(Some(Self {
                column,
                overlap: overlap.unwrap_or(DEFAULT_OVERLAP).max(1) as usize,
            })),
        }
    }

    /// Reads up to `max_rows` new rows, in the cursor's order. Returns `None` if there are none.
    pub async fn read(
        &self,
        transaction: &mut ReadTransaction,
        query: &Query,
        checkpoint: &Checkpoint,
        max_rows: usize,
        meter: &mut SizeMeter<'_>,
    ) -> Result<Option<(Vec<Row>, CursorUpdate)>, Error> {
        let in_cursor = |error: Error| error.at("cursor");
        let index = self.find_column(query).map_err(in_cursor)?;
        let mut scan = CursorScan {
            transaction,
            query,
            index,
            overlap: self.overlap,
        };
        let read = match checkpoint.state(&meter.context.fingerprint, CHECKPOINT_KEY) {
            Some(position) => scan.follow(&position, max_rows, meter).await,
            None => {
                // Only a baseline may include old rows. After a change of settings they would
                // notify.
                let is_first = !checkpoint.is_past_baseline && checkpoint.fingerprint.is_empty();
                scan.start(if is_first { max_rows } else { 0 }, meter)
                    .await
                    .map(Some)
            }
        };
        read.map_err(|error| error.at("query"))
    }

    /// Looks for the exact name first, then ignores case and a leading `@`.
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

struct CursorScan<'a> {
    transaction: &'a mut ReadTransaction,
    query: &'a Query,
    /// The index of the cursor's column.
    index: usize,
    overlap: usize,
}

impl CursorScan<'_> {
    /// Starts at the end of the table, and returns up to `wanted` of the rows in the overlap.
    async fn start(
        &mut self,
        wanted: usize,
        meter: &mut SizeMeter<'_>,
    ) -> Result<(Vec<Row>, CursorUpdate), Error> {
        let floor = self.value_from_end(self.overlap - 1).await?;
        let query = self.rows_from(floor.as_deref(), "");
        let (mut rows, mut seen) = (Vec::new(), Vec::new());
        let mut stream = self.transaction.rows(&query).await?;
        while let Some(row) = stream.try_next().await? {
            seen.push(hash(&row));
            meter.context.check_size(size_of_val(seen.as_slice()))?;
            if rows.len() < wanted {
                meter.count(&row)?;
                rows.push(row);
            }
        }
        let position = CursorPosition { floor, seen };
        Ok((
            rows,
            CursorUpdate {
                position,
                has_backlog: false,
            },
        ))
    }

    async fn follow(
        &mut self,
        position: &CursorPosition,
        max_rows: usize,
        meter: &mut SizeMeter<'_>,
    ) -> Result<Option<(Vec<Row>, CursorUpdate)>, Error> {
        let mut not_reread: HashMap<u64, usize> = HashMap::new();
        for hash in &position.seen {
            *not_reread.entry(*hash).or_default() += 1;
        }
        let limit = format!("LIMIT {}", position.seen.len() + max_rows + 1);
        let query = self.rows_from(position.floor.as_deref(), &limit);
        let mut window = OverlapWindow::new(self.overlap);
        let (mut rows, mut has_backlog) = (Vec::new(), false);
        let mut stream = self.transaction.rows(&query).await?;
        while let Some(row) = stream.try_next().await? {
            let hash = hash(&row);
            let known = not_reread.get_mut(&hash).filter(|count| **count > 0);
            if known.is_none() && rows.len() == max_rows {
                has_backlog = true;
                break;
            }
            window.push(&row[self.index], hash);
            if let Some(count) = known {
                *count -= 1;
            } else {
                meter.count(&row)?;
                rows.push(row);
            }
        }
        drop(stream);
        if rows.is_empty() {
            // If the column was reset, new rows lie below the floor. Fail, so that the table does
            // not look quiet.
            if window.hashes.is_empty() && self.value_from_end(0).await?.is_some() {
                return Err(Error::new(CURSOR_RESET));
            }
            return Ok(None);
        }
        let floor = window
            .floor()
            .map(|value| self.transaction.dbms().literal(value));
        let mut seen = Vec::from(window.hashes);
        if has_backlog {
            // Rows that were emitted earlier may sort after the end of this batch.
            seen.extend(
                not_reread
                    .into_iter()
                    .flat_map(|(hash, count)| std::iter::repeat_n(hash, count)),
            );
        }
        let position = CursorPosition {
            floor: floor.or(position.floor.clone()),
            seen,
        };
        Ok(Some((
            rows,
            CursorUpdate {
                position,
                has_backlog,
            },
        )))
    }

    fn column(&self) -> String {
        self.transaction
            .dbms()
            .reference(&self.query.columns[self.index])
    }

    fn rows_from(&self, floor: Option<&str>, limit: &str) -> Query {
        let column = self.column();
        let condition = floor.map_or("IS NOT NULL".to_owned(), |floor| format!(">= {floor}"));
        self.query
            .filtered(&format!("{column} {condition} ORDER BY {column} {limit}"))
    }

    /// The cursor's value `offset` rows before the last, as a literal.
    async fn value_from_end(&mut self, offset: usize) -> Result<Option<String>, Error> {
        let (column, dbms) = (self.column(), self.transaction.dbms());
        let query = self.query.filtered(&format!(
            "{column} IS NOT NULL ORDER BY {column} DESC LIMIT 1 OFFSET {offset}"
        ));
        let rows: Vec<Row> = self.transaction.rows(&query).await?.try_collect().await?;
        let value = rows
            .first()
            .map(|row| &row[self.index])
            .filter(|value| **value != Value::Null);
        Ok(value.map(|value| dbms.literal(value)))
    }
}

/// The last `overlap` rows read, and any earlier ones with the same value as the first of them.
struct OverlapWindow {
    overlap: usize,
    hashes: VecDeque<u64>,
    /// The cursor's values, run-length encoded.
    runs: VecDeque<(Value, usize)>,
}

impl OverlapWindow {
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

    /// `None` until the window is full.
    fn floor(&self) -> Option<&Value> {
        let (value, _) = self.runs.front()?;
        (self.hashes.len() >= self.overlap && *value != Value::Null).then_some(value)
    }
}

fn hash(row: &[Value]) -> u64 {
    // 0xFF is not valid UTF-8, so NULL differs from every text, even the empty one.
    let parts = row.iter().map(|value| {
        if *value == Value::Null {
            &[0xFF]
        } else {
            value.bytes()
        }
    });
    digest(parts) as u64
}

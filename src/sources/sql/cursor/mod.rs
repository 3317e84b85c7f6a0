//! Incremental polling by a column that grows.
//!
//! Asking only for values above the last one would lose rows that share that value, commit late, or
//! are written after the column was reset. So the rows that were read are remembered in two ranges:
//!
//! ```text
//!    not watched  | block | block | block |   overlap   | new rows
//!                                         ^ floor       ^ last
//! ```
//!
//! Each poll reads from the *floor* on, and recognizes the rows of the overlap by their hashes
//! ([`overlap`]). The database counts the rows of each *block*, and one that has changed is read
//! again ([`blocks`]). The table's first rows show whether it was refilled ([`restart`]).

mod blocks;
mod overlap;
mod position;
mod restart;
mod scan;

use super::meter::SizeMeter;
use super::query::Query;
use super::transaction::ReadTransaction;
use super::value::Row;
use crate::model::Mode;
use crate::sources::fingerprint::digest;
use crate::sources::{Checkpoint, Error};
use position::{Position, RowFormat};
use restart::Continuity;
use scan::{Batch, Scan};

const CHECKPOINT_KEY: &str = "cursor";
const DEFAULT_OVERLAP: u32 = 100;

pub(super) struct Cursor {
    column: String,
    /// How many of the last rows each poll reads again. At least 1.
    overlap: usize,
}

pub(super) struct CursorUpdate {
    pub checkpoint: Checkpoint,
    pub has_backlog: bool,
    pub starts_over: bool,
    pub warnings: Vec<String>,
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

    /// Reads up to `max_rows` new or changed rows. Returns `None` if the checkpoint still holds,
    /// and `view_columns` are as they were.
    pub async fn read(
        &self,
        transaction: &mut ReadTransaction,
        query: &Query,
        view_columns: &[String],
        checkpoint: &Checkpoint,
        max_rows: usize,
        meter: &mut SizeMeter<'_>,
    ) -> Result<Option<(Vec<Row>, CursorUpdate)>, Error> {
        let index = (query.find_column(&self.column)).map_err(|e| e.at("cursor"))?;
        let fingerprint = &meter.context.fingerprint;
        let stored: Option<Position> = checkpoint.state(fingerprint, CHECKPOINT_KEY);
        let mut scan = Scan {
            transaction,
            query,
            index,
            overlap: self.overlap,
        };
        // Only a baseline may include old rows. After a change of settings they would notify.
        let is_first = !checkpoint.is_past_baseline && checkpoint.fingerprint.is_empty();
        let wants_rows = stored.is_some() || is_first;
        let mut batch = Batch::new(if wants_rows { max_rows } else { 0 }, meter);
        let position = match &stored {
            Some(stored) => resume(&mut scan, stored, &mut batch).await,
            None => start(&mut scan, &mut batch).await,
        };
        let mut position = position.map_err(|error| error.at("query"))?;
        if stored.is_none() && !checkpoint.fingerprint.is_empty() {
            position.warn(
                "the settings changed, so the cursor moved to the table's end; \
                 any rows added since the poll before were not read",
            );
        }
        position.view_columns = digest(view_columns) as u64;
        position.expire_warning();
        if batch.rows.is_empty() && stored.as_ref() == Some(&position) {
            return Ok(None);
        }
        let update = CursorUpdate {
            has_backlog: batch.has_backlog,
            starts_over: batch.starts_over,
            warnings: position.warnings(),
            checkpoint: Checkpoint::new(fingerprint, CHECKPOINT_KEY, position),
        };
        Ok(Some((batch.rows, update)))
    }
}

fn row_format(scan: &Scan) -> RowFormat {
    RowFormat {
        zone: scan.transaction.zone().to_owned(),
        columns: digest(scan.query.columns.iter().map(|column| &column.name)) as u64,
    }
}

/// The position at the table's end. The batch gets as many of the overlap's rows as it has room for.
async fn start(scan: &mut Scan<'_>, batch: &mut Batch<'_, '_>) -> Result<Position, Error> {
    let mut position = overlap::start(scan, batch).await?;
    blocks::start(scan, &mut position).await?;
    let first_rows = restart::first_rows(scan).await?;
    position.head = restart::head(scan, &first_rows);
    position.was_empty = first_rows.is_empty();
    position.format = Some(row_format(scan));
    scan.transaction
        .convert_to_utc(scan.query, &mut batch.rows)
        .await?;
    Ok(position)
}

/// Reads on from a stored position. One that was made in another row format is first brought up to
/// date in that format, and then replaced within the same snapshot, so no row falls between the two.
async fn resume(
    scan: &mut Scan<'_>,
    stored: &Position,
    batch: &mut Batch<'_, '_>,
) -> Result<Position, Error> {
    let format = row_format(scan);
    let zone = match &stored.format {
        Some(stored) => &stored.zone,
        None => scan.transaction.dbms().utc(),
    };
    scan.transaction.set_zone(zone).await?;
    let mut position = stored.clone();
    if (stored.format.as_ref()).is_some_and(|stored| stored.columns != format.columns) {
        position = overlap::restart_at_last(scan, stored).await?;
        position.format = Some(row_format(scan));
    }
    let is_lost = advance(scan, &mut position, batch).await?;
    scan.transaction
        .convert_to_utc(scan.query, &mut batch.rows)
        .await?;
    scan.transaction.set_zone(&format.zone).await?;
    if is_lost || stored.format != Some(format) && !batch.has_backlog {
        return Ok(Position {
            warning: position.warning,
            ..start(scan, &mut Batch::new(0, batch.meter)).await?
        });
    }
    Ok(position)
}

/// Moves the position past the rows that it adds to the batch. Returns whether the position is
/// lost, because all the table's rows lie before the watched ones.
async fn advance(
    scan: &mut Scan<'_>,
    position: &mut Position,
    batch: &mut Batch<'_, '_>,
) -> Result<bool, Error> {
    let first_rows = restart::first_rows(scan).await?;
    if first_rows.is_empty() {
        // The hashes are kept, so that a table which is reloaded with the same rows has no news.
        position.was_empty = true;
        return Ok(false);
    }
    match restart::detect(scan, position, &first_rows).await? {
        Continuity::Continues => {}
        Continuity::Unclear => position.warn(
            "most rows changed at once, and were taken as updated; if the table was refilled, \
             rows whose keys had notified before did not notify again",
        ),
        Continuity::Restarted => {
            *position = Position {
                format: Some(row_format(scan)),
                ..Position::default()
            };
            position.warn(
                "the column started again, and its rows were read as new; \
                 any that were removed before a poll saw them are missing",
            );
            (batch.starts_over, batch.has_backlog) = (true, true);
            return Ok(false);
        }
    }
    (position.head, position.was_empty) = (restart::head(scan, &first_rows), false);
    if !overlap::follow(scan, position, batch).await? {
        position.last = scan.last_value(&[(">=", position.watched_from())]).await?;
        if position.last.is_none() && position.watched_from().is_some() {
            position.warn(
                "every row lay before the watched ones, so the cursor moved back to the table's \
                 end; if any of those rows were new, they were not read",
            );
            return Ok(true);
        }
    }
    if !batch.has_backlog {
        blocks::check(scan, position, batch).await?;
    }
    Ok(false)
}

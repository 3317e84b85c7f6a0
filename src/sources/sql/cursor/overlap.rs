//! Reads from the floor on. The overlap is the last `cursor_overlap` rows, and any earlier ones with
//! the same value as the first of them.

use futures_util::TryStreamExt;

use super::blocks;
use super::position::{Expected, Position};
use super::scan::{Batch, Scan, hash};
use crate::sources::Error;

/// The overlap at the table's end. The batch gets as many of its rows as it has room for.
pub(super) async fn start(
    scan: &mut Scan<'_>,
    batch: &mut Batch<'_, '_>,
) -> Result<Position, Error> {
    let from_end = format!("DESC LIMIT 1 OFFSET {}", scan.overlap - 1);
    let floor = scan.value(&[], &from_end).await?;
    let query = scan.select(&[(">=", floor.as_deref())], "");
    let (mut seen, mut last) = (Vec::new(), None);
    let mut rows = scan.transaction.rows(&query).await?;
    while let Some(row) = rows.try_next().await? {
        seen.push(hash(&row));
        (batch.meter.context).check_size(size_of_val(seen.as_slice()))?;
        last = Some(row[scan.index].clone());
        if !batch.is_full() {
            batch.push(row)?;
        }
    }
    drop(rows);
    Ok(Position {
        floor,
        seen,
        last: last.and_then(|value| scan.literal(&value)),
        ..Position::default()
    })
}

/// A position that needs none of the stored hashes, which a change of columns has made useless.
pub(super) async fn restart_at_last(
    scan: &mut Scan<'_>,
    stored: &Position,
) -> Result<Position, Error> {
    let at_last = scan
        .hashes(&[("=", stored.last.as_deref())], "LIMIT 2")
        .await?;
    Ok(Position {
        floor: stored.last.clone(),
        // Of several rows with the last value, any may be new.
        seen: match (&stored.last, &at_last[..]) {
            (Some(_), [(_, hash)]) => vec![*hash],
            _ => Vec::new(),
        },
        warning: stored.warning.clone(),
        ..Position::default()
    })
}

/// Adds the unseen rows from the floor on to the batch, and raises the floor. Returns whether the
/// table has any row from the floor on.
pub(super) async fn follow(
    scan: &mut Scan<'_>,
    position: &mut Position,
    batch: &mut Batch<'_, '_>,
) -> Result<bool, Error> {
    let mut expected = Expected::new(&position.seen);
    let limit = format!("LIMIT {}", position.seen.len() + batch.max_rows + 1);
    let query = scan.select(&[(">=", position.floor.as_deref())], &limit);
    let mut read = Vec::new();
    let mut rows = scan.transaction.rows(&query).await?;
    while let Some(row) = rows.try_next().await? {
        let hash = hash(&row);
        let is_new = !expected.take(hash);
        if is_new && batch.is_full() {
            batch.has_backlog = true;
            break;
        }
        read.push((row[scan.index].clone(), hash));
        if is_new {
            batch.push(row)?;
        }
    }
    drop(rows);
    let Some((last, _)) = read.last() else {
        return Ok(false);
    };
    position.last = scan.literal(last);
    if batch.rows.is_empty() {
        return Ok(true);
    }
    let (floor, _) = &read[read.len().saturating_sub(scan.overlap)];
    let passed = read.iter().take_while(|(value, _)| value != floor).count();
    let (passed, overlap) = read.split_at(passed);
    if !passed.is_empty() {
        blocks::append(scan, position, passed);
        position.floor = scan.literal(floor);
    }
    position.seen = overlap.iter().map(|(_, hash)| *hash).collect();
    if batch.has_backlog {
        // Rows that were emitted earlier may sort after the end of this batch.
        position.seen.extend(expected.into_remaining());
    }
    Ok(true)
}

//! Watches the rows before the overlap, in blocks of a few hundred.
//!
//! A late commit fills a gap in serial numbers, and a clock that goes back adds rows among older
//! ones. Either changes a block's count, which the database computes for all blocks in each poll. An
//! update leaves the count alone, so each poll also reads one block, chosen at random.

use futures_util::TryStreamExt;

use super::position::{Block, Expected, Hashes, Position};
use super::scan::{Batch, Scan, hash};
use crate::model::{Span, Time};
use crate::sources::Error;
use crate::sources::sql::value::Value;

const ROWS_PER_BLOCK: usize = 500;
/// This many rows are always watched, each with its own hash.
const MIN_WATCHED_ROWS: usize = 2000;
/// Bounds the cost of counting, unless an open transaction on PostgreSQL needs more.
const MAX_WATCHED_ROWS: usize = 500_000;
/// Bounds the size of the checkpoint. Further blocks are merged.
const MAX_BLOCKS: usize = 200;
/// How long a row is watched. It covers the hour that is repeated when summer time ends.
const LOOK_BACK: Span = Span::hours(2);
/// If all rows of a block change, and at least this many, that is a bulk update and not news.
const MIN_BULK_CHANGE: usize = 10;

fn is_recent(time: i64) -> bool {
    Time::now() - Time(time) < LOOK_BACK
}

/// Makes blocks of the last rows before the floor, without emitting them.
pub(super) async fn start(scan: &mut Scan<'_>, position: &mut Position) -> Result<(), Error> {
    let Some(floor) = position.floor.as_deref() else {
        return Ok(());
    };
    let limit = format!("DESC LIMIT {}", MIN_WATCHED_ROWS + 1);
    let mut rows = scan.hashes(&[("<", Some(floor))], &limit).await?;
    rows.reverse();
    let mut from = None;
    if rows.len() > MIN_WATCHED_ROWS {
        position.has_unwatched_rows = true;
        // The limit may have cut off some of the rows with the lowest value.
        let lowest = rows[0].0.clone();
        rows.retain(|(value, _)| *value != lowest);
        from = rows
            .first()
            .map_or(Some(floor.to_owned()), |(value, _)| scan.literal(value));
    }
    extend(scan, &mut position.blocks, from, &rows, 0);
    Ok(())
}

/// Adds the rows that have left the overlap. The position's floor must still be the old one.
pub(super) fn append(scan: &Scan, position: &mut Position, rows: &[(Value, u64)]) {
    let from = position.floor.clone();
    extend(scan, &mut position.blocks, from, rows, Time::now().0);
    compact(&mut position.blocks);
}

/// `rows` are all that lie between `from` and the floor.
fn extend(
    scan: &Scan,
    blocks: &mut Vec<Block>,
    from: Option<String>,
    rows: &[(Value, u64)],
    now: i64,
) {
    let open = |blocks: &mut Vec<Block>, from: Option<String>| {
        // Rows may have been in the overlap for months, unless a whole overlap has just passed.
        let recent = blocks.iter().filter(|block| is_recent(block.opened_at));
        let can_emit_again = recent.map(Block::size).sum::<usize>() >= scan.overlap;
        blocks.push(Block {
            from,
            hashes: Some(Hashes::default()),
            can_emit_again,
            opened_at: now,
            ..Block::default()
        });
    };
    let is_full = |blocks: &[Block]| blocks.last().is_none_or(|b| b.size() >= ROWS_PER_BLOCK);
    if is_full(blocks) {
        open(blocks, from);
    }
    for run in rows.chunk_by(|(one, _), (other, _)| one == other) {
        if is_full(blocks) {
            open(blocks, scan.literal(&run[0].0));
        }
        if let Some(block) = blocks.last_mut() {
            run.iter().for_each(|(_, hash)| block.add(*hash));
            (block.closed_at, block.horizon) = (now, None);
        }
    }
}

/// Keeps the checkpoint small, by dropping the hashes of rows that can be emitted again without
/// notifying twice, and merging such blocks.
fn compact(blocks: &mut Vec<Block>) {
    let mut newer_rows = 0;
    for block in blocks.iter_mut().rev() {
        let can_repeat = block.can_emit_again && is_recent(block.opened_at) && !block.is_incomplete;
        if newer_rows >= MIN_WATCHED_ROWS && can_repeat {
            block.hashes = None;
        }
        newer_rows += block.size();
    }
    while blocks.len() > MAX_BLOCKS {
        let smallest = (1..blocks.len())
            .filter(|at| blocks[at - 1].hashes.is_none() && blocks[*at].hashes.is_none())
            .min_by_key(|at| blocks[at - 1].rows + blocks[*at].rows);
        let Some(at) = smallest else { return };
        let newer = blocks.remove(at);
        let older = &mut blocks[at - 1];
        older.rows += newer.rows;
        older.sum = older.sum.wrapping_add(newer.sum);
        (older.closed_at, older.horizon) = (newer.closed_at, newer.horizon);
    }
}

/// Adds the blocks' new and changed rows to the batch, and then drops the blocks that have expired.
pub(super) async fn check(
    scan: &mut Scan<'_>,
    position: &mut Position,
    batch: &mut Batch<'_, '_>,
) -> Result<(), Error> {
    if position.blocks.is_empty() {
        return Ok(());
    }
    let counts = count(scan, position).await?;
    let sampled = fastrand::usize(..counts.len());
    for (index, count) in counts.into_iter().enumerate() {
        let block = &position.blocks[index];
        if count != block.rows || block.is_incomplete || index == sampled {
            reread(scan, position, index, batch).await?;
        }
        if batch.has_backlog {
            return Ok(());
        }
    }
    expire(scan, &mut position.blocks).await?;
    compact(&mut position.blocks);
    position.has_unwatched_rows = match position.watched_from() {
        None => false,
        from => scan.last_value(&[("<", from)]).await?.is_some(),
    };
    Ok(())
}

/// The number of rows that each block has now.
async fn count(scan: &mut Scan<'_>, position: &Position) -> Result<Vec<usize>, Error> {
    /// An SQL expression that finds a row's block by binary search.
    fn block_index(column: &str, blocks: &[Block], first: usize) -> String {
        let (lower, upper) = blocks.split_at(blocks.len() / 2);
        match upper.first().and_then(|block| block.from.as_ref()) {
            Some(from) if !lower.is_empty() => format!(
                "CASE WHEN {column} < {from} THEN {} ELSE {} END",
                block_index(column, lower, first),
                block_index(column, upper, first + lower.len())
            ),
            _ => first.to_string(),
        }
    }
    let bounds = [
        (">=", position.watched_from()),
        ("<", position.floor.as_deref()),
    ];
    let index = block_index(&scan.column(), &position.blocks, 0);
    let query = scan.query.counted_by(&index, &scan.condition(&bounds));
    let mut counts = vec![0; position.blocks.len()];
    let mut rows = scan.transaction.rows(&query).await?;
    while let Some(row) = rows.try_next().await? {
        if let Some(count) = row[0]
            .parse()
            .and_then(|index: usize| counts.get_mut(index))
        {
            *count = row[1].parse().unwrap_or_default();
        }
    }
    Ok(counts)
}

/// Adds the rows of one block that are not known by their hashes to the batch.
async fn reread(
    scan: &mut Scan<'_>,
    position: &mut Position,
    index: usize,
    batch: &mut Batch<'_, '_>,
) -> Result<(), Error> {
    let (old, next) = (&position.blocks[index], position.blocks.get(index + 1));
    let until = next.map_or(&position.floor, |next| &next.from);
    let bounds = [(">=", old.from.as_deref()), ("<", until.as_deref())];
    let mut new = Block {
        rows: 0,
        sum: 0,
        hashes: Some(Hashes::default()),
        is_incomplete: false,
        ..old.clone()
    };
    for (_, hash) in scan.hashes(&bounds, "").await? {
        new.add(hash);
    }
    if (new.rows, new.sum) == (old.rows, old.sum) && !old.is_incomplete {
        return Ok(());
    }
    let mut expected = Expected::new(old.hashes());
    let known = new
        .hashes()
        .iter()
        .filter(|hash| expected.take(**hash))
        .count();
    let was_known = old.hashes.is_some() && !old.is_incomplete;
    if known == new.rows {
        // Rows were only deleted. Their hashes stay, in case they are loaded again.
        new.hashes = old.hashes.clone();
    } else if was_known && known == 0 && old.rows.min(new.rows) >= MIN_BULK_CHANGE {
        position.warn(
            "a whole range of older rows changed at once, and was not read again; \
             leave out any column that changes by itself, such as an age",
        );
    } else {
        let (mut expected, mut emitted) = (Expected::new(old.hashes()), Vec::new());
        let query = scan.select(&bounds, "");
        let mut rows = scan.transaction.rows(&query).await?;
        while let Some(row) = rows.try_next().await? {
            let hash = hash(&row);
            if expected.take(hash) {
                continue;
            }
            if batch.is_full() {
                (batch.has_backlog, new.is_incomplete) = (true, true);
                new.hashes = Some(Hashes([old.hashes(), &emitted].concat()));
                break;
            }
            emitted.push(hash);
            batch.push(row)?;
        }
    }
    position.blocks[index] = new;
    Ok(())
}

/// Drops the oldest blocks that no longer need watching. On PostgreSQL each first waits for the
/// transactions that are open, since any of them may still commit a row into it.
async fn expire(scan: &mut Scan<'_>, blocks: &mut Vec<Block>) -> Result<(), Error> {
    let mut newer_rows = 0;
    let last_due = blocks.iter().rposition(|block| {
        // Rows from before the start have no age, and go with the first block after them.
        let is_old = block.closed_at != 0 && !is_recent(block.closed_at);
        let is_due = newer_rows
            >= if is_old {
                MIN_WATCHED_ROWS
            } else {
                MAX_WATCHED_ROWS
            };
        newer_rows += block.size();
        is_due
    });
    let Some(last_due) = last_due else {
        return Ok(());
    };
    let mut expired = last_due + 1;
    if let Some(open) = scan.transaction.open_transactions().await? {
        for block in &mut blocks[..expired] {
            block.horizon.get_or_insert(open.end);
        }
        // A horizon beyond the newest ID comes from another server, before a restore.
        let has_passed = |block: &&Block| {
            block
                .horizon
                .is_some_and(|id| id <= open.start || id > open.end)
        };
        expired = blocks[..expired].iter().take_while(has_passed).count();
    }
    blocks.drain(..expired);
    Ok(())
}

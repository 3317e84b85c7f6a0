//! Finds out whether the cursor's column has started again, as after `TRUNCATE … RESTART IDENTITY`.
//!
//! A poll may never see the table empty, and may find it longer than before. So the evidence is
//! that other rows now have the old values. Pruning only raises the first value, and deleting the
//! newest rows leaves the first ones as they were.

use std::collections::HashSet;

use futures_util::TryStreamExt;

use super::position::{Block, Head, Position};
use super::scan::{Scan, hash};
use crate::sources::Error;
use crate::sources::sql::value::{ColumnType, Row};

const HEAD_ROWS: usize = 8;
/// How many of the rows up to the last value are compared with the known ones.
const SAMPLE_ROWS: usize = 200;
/// The words with which a query reads the clock, so that its rows may change by themselves.
const CLOCK_WORDS: [&str; 11] = [
    "age",
    "clock_timestamp",
    "curdate",
    "current_date",
    "current_timestamp",
    "localtimestamp",
    "now",
    "sysdate",
    "unix_timestamp",
    "unixepoch",
    "utc_timestamp",
];

pub(super) enum Continuity {
    Continues,
    Restarted,
    /// Most rows have changed, but they may be the old ones after an update.
    Unclear,
}

pub(super) async fn first_rows(scan: &mut Scan<'_>) -> Result<Vec<Row>, Error> {
    let query = scan.select(&[], &format!("LIMIT {HEAD_ROWS}"));
    scan.transaction.rows(&query).await?.try_collect().await
}

/// `None` if the table is empty.
pub(super) fn head(scan: &Scan, rows: &[Row]) -> Option<Head> {
    // Numbers are left out, since counters repeat when a table is refilled.
    let is_distinctive = |index: &usize| {
        let texts = rows.iter().map(|row| &row[*index]);
        let texts =
            texts.filter(|value| value.parse::<f64>().is_none() && !value.bytes().is_empty());
        let distinct = HashSet::<&[u8]>::from_iter(texts.map(|value| value.bytes())).len();
        let is_time = matches!(
            scan.query.columns[*index].column_type,
            ColumnType::Timestamp | ColumnType::LocalTimestamp(_)
        );
        *index != scan.index && distinct >= if is_time { 1 } else { rows.len().max(2) }
    };
    let distinctive = (0..scan.query.columns.len()).filter(is_distinctive);
    let mut hashes = Vec::from_iter(rows.iter().map(|row| hash(row)));
    // Rows that share a value come in any order.
    hashes.sort_unstable();
    Some(Head {
        value: scan.transaction.dbms().literal(&rows.first()?[scan.index]),
        hashes,
        distinctive: distinctive
            .map(|index| (index, column_sum(rows, index)))
            .collect(),
    })
}

fn column_sum(rows: &[Row], index: usize) -> u64 {
    let hashes = rows
        .iter()
        .filter_map(|row| row.get(index..=index))
        .map(hash);
    hashes.fold(0, u64::wrapping_add)
}

pub(super) async fn detect(
    scan: &mut Scan<'_>,
    position: &Position,
    first_rows: &[Row],
) -> Result<Continuity, Error> {
    let (Some(head), Some(last)) = (&position.head, position.last.as_deref()) else {
        return Ok(Continuity::Continues);
    };
    // Without a distinguishing column, only the last cursor value shows that the table was reloaded.
    if position.was_empty
        && head.distinctive.is_empty()
        && scan.last_value(&[("<=", Some(last))]).await?.is_some()
        && scan.last_value(&[]).await?.as_deref() != Some(last)
    {
        return Ok(Continuity::Restarted);
    }
    let first_rows = &first_rows[..first_rows.len().min(head.hashes.len())];
    if first_rows
        .iter()
        .all(|row| head.hashes.contains(&hash(row)))
    {
        return Ok(Continuity::Continues);
    }
    let first = Some(head.value.as_str());
    if !position.was_empty && scan.last_value(&[("<=", first)]).await?.is_none() {
        return Ok(Continuity::Continues);
    }
    let known = position.blocks.iter().flat_map(Block::hashes);
    let known: HashSet<&u64> = known.chain(&position.seen).chain(&head.hashes).collect();
    let limit = format!("DESC LIMIT {SAMPLE_ROWS}");
    let sample = scan.hashes(&[("<=", Some(last))], &limit).await?;
    let survivors = sample
        .iter()
        .filter(|(_, hash)| known.contains(hash))
        .count();
    // In a refilled table, some rows may equal the old ones by chance.
    if survivors * 2 >= sample.len().min(known.len()) {
        return Ok(Continuity::Continues);
    }
    let end = scan.last_value(&[(">=", Some(last))]).await?;
    if position.was_empty || end.is_none() {
        return Ok(Continuity::Restarted);
    }
    if scan.last_value(&[("<", first)]).await?.is_some() {
        // Beside surviving rows, lower ones are a late commit.
        return Ok(match survivors {
            0 => Continuity::Restarted,
            _ => Continuity::Continues,
        });
    }
    // The table spans its old values, as it would after an update of every row.
    let is_same = |(index, sum): &(usize, u64)| column_sum(first_rows, *index) == *sum;
    let has_grown = end.as_deref() != Some(last);
    let is_refilled = survivors == 0
        && (has_grown || !head.distinctive.is_empty())
        && !head.distinctive.iter().any(is_same)
        && !scan.query.has_word(&CLOCK_WORDS);
    Ok(match is_refilled {
        true => Continuity::Restarted,
        // One changed row is an ordinary update.
        false if sample.len() == 1 => Continuity::Continues,
        false => Continuity::Unclear,
    })
}

//! What a cursor remembers between polls. The field names are stored in checkpoints, and the
//! cursor's values are kept as SQL literals.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};

use crate::model::{Span, Time};

/// How long the warning about an irregularity stays on the source's page.
const WARNING_LIFETIME: Span = Span::days(1);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Position {
    /// Where the overlap begins. `None` while the table has no more rows than the overlap.
    pub floor: Option<String>,
    /// The hashes of the rows from the floor on that have already been emitted.
    pub seen: Vec<u64>,
    /// The value of the last row that was read.
    pub last: Option<String>,
    /// Adjoining ranges that end at the floor, oldest first.
    pub blocks: Vec<Block>,
    /// The table has rows before [`watched_from`](Self::watched_from).
    pub has_unwatched_rows: bool,
    /// The table's first rows, when it last had any.
    pub head: Option<Head>,
    /// The last poll found no rows at all.
    pub was_empty: bool,
    /// `None` in a checkpoint of a release that always read in UTC.
    pub format: Option<RowFormat>,
    /// A hash of the view's column names, so that a poll without rows still reports a change.
    pub view_columns: u64,
    /// The latest irregularity, and when it was found.
    pub warning: Option<(i64, String)>,
}

/// What the hashes and literals depend on, besides the data.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct RowFormat {
    /// The connection's time zone, as the database names it.
    pub zone: String,
    /// A hash of the query's column names.
    pub columns: u64,
}

/// The rows from one of the cursor's values up to the next block, or to the floor.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Block {
    /// `None` if the block begins with the table.
    pub from: Option<String>,
    pub rows: usize,
    /// The wrapping sum of the rows' hashes.
    pub sum: u64,
    /// The rows that were read. Without them, all the block's rows are emitted again on a change.
    pub hashes: Option<Hashes>,
    /// A batch was full before all the block's changes were in it.
    pub is_incomplete: bool,
    /// The rows were emitted shortly before the block was opened, so the stream knows their keys.
    pub can_emit_again: bool,
    /// When the first and the last row were added. Zero for rows from before the cursor started.
    pub opened_at: i64,
    pub closed_at: i64,
    /// On PostgreSQL, the block is kept until all transactions with lower IDs have ended.
    pub horizon: Option<u64>,
}

/// A summary of the table's first rows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    pub value: String,
    pub hashes: Vec<u64>,
    /// For each column whose values tell the rows apart, its index and the sum of their hashes.
    pub distinctive: Vec<(usize, u64)>,
}

/// Row hashes, stored in Base64, which takes half the space of decimal numbers.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct Hashes(pub Vec<u64>);

impl From<Hashes> for String {
    fn from(Hashes(hashes): Hashes) -> Self {
        BASE64.encode(Vec::from_iter(
            hashes.into_iter().flat_map(u64::to_be_bytes),
        ))
    }
}

impl TryFrom<String> for Hashes {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = BASE64.decode(text)?;
        let hashes = bytes.as_chunks().0.iter().copied().map(u64::from_be_bytes);
        Ok(Self(hashes.collect()))
    }
}

/// The hashes that a scan has yet to meet. Equal rows count separately.
pub(super) struct Expected(HashMap<u64, usize>);

impl Expected {
    pub fn new(hashes: &[u64]) -> Self {
        let mut counts = HashMap::new();
        for hash in hashes {
            *counts.entry(*hash).or_default() += 1;
        }
        Self(counts)
    }

    /// Removes one occurrence of `hash`, and returns whether there was one.
    pub fn take(&mut self, hash: u64) -> bool {
        let count = self.0.get_mut(&hash).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }

    pub fn into_remaining(self) -> impl Iterator<Item = u64> {
        (self.0.into_iter()).flat_map(|(hash, count)| std::iter::repeat_n(hash, count))
    }
}

impl Block {
    pub fn hashes(&self) -> &[u64] {
        self.hashes.as_ref().map_or(&[], |hashes| &hashes.0)
    }

    /// Includes deleted rows whose hashes are still kept.
    pub fn size(&self) -> usize {
        self.rows.max(self.hashes().len())
    }

    pub fn add(&mut self, hash: u64) {
        self.rows += 1;
        self.sum = self.sum.wrapping_add(hash);
        if let Some(hashes) = &mut self.hashes {
            hashes.0.push(hash);
        }
    }
}

impl Position {
    /// The lowest value at which a change is noticed. `None` if the whole table is watched.
    pub fn watched_from(&self) -> Option<&str> {
        let oldest = self.blocks.first();
        oldest.map_or(&self.floor, |block| &block.from).as_deref()
    }

    pub fn warn(&mut self, text: &str) {
        self.warning = Some((Time::now().0, text.to_owned()));
    }

    pub fn expire_warning(&mut self) {
        (self.warning).take_if(|(at, _)| Time::now() - Time(*at) > WARNING_LIFETIME);
    }

    pub fn warnings(&self) -> Vec<String> {
        let irregularity =
            (self.warning.iter()).map(|(at, text)| format!("cursor: at {}, {text}", Time(*at)));
        let unwatched = self.has_unwatched_rows.then(|| {
            let rows = self.seen.len() + self.blocks.iter().map(|block| block.rows).sum::<usize>();
            format!(
                "cursor: the last {rows} rows are watched; a row that is added or updated before \
                 them can't be seen, unless its cursor moves to the end"
            )
        });
        irregularity.chain(unwatched).collect()
    }
}

//! The rows of one scan: which thing each belongs to, and which things have changed.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use tokio::sync::OwnedMutexGuard;

use super::index::{NO_VALUE, RowIndex, Slot, ValueHash};
use super::spool::Spool;
use crate::model::Limits;
use crate::model::wording::grouped;
use crate::sources::Error;
use crate::sources::poll::PollContext;
use crate::sources::split::ViewBuilder;
use crate::sources::sql::encoding::{Block, decode_column};
use crate::sources::sql::schema::Schema;
use crate::sources::sql::value::{Row, Value};
use crate::sources::sql::view::Rows;
use crate::xml;

/// How many rows are decoded at a time, unless they reach [`BYTES_PER_STEP`] first.
pub(super) const ROWS_PER_STEP: usize = 4000;
pub(super) const BYTES_PER_STEP: usize = 2 << 20;
pub(super) const MAX_REASONS: usize = 10;

struct ScannedRow {
    hash: u64,
    /// `None` until its key is found, and for a row that belongs to no thing.
    thing: Option<Slot>,
}

/// Its methods may block.
pub(super) struct ScannedRows {
    pub index: OwnedMutexGuard<RowIndex>,
    pub schema: Arc<Schema>,
    pub spool: Spool,
    pub limits: Limits,
    builder: ViewBuilder,
    /// The index of the main query's column that `follow` names.
    followed_column: Option<usize>,
    /// Whether the queries were run without a filter.
    is_full: bool,
    rows: Vec<ScannedRow>,
    /// With `followed_column`, the value of each main row.
    values: Vec<ValueHash>,
    /// For each part of the schema that has been read, the number of the row after its last.
    part_ends: Vec<u32>,
    /// All rows before this one have had their keys looked for.
    next_to_key: u32,
    /// How many main rows were refused for their keys, and why the first ones were.
    pub refused: usize,
    pub reasons: Vec<String>,
    /// For each part that is a nest, the least `parent` that is no thing's key.
    stray_parents: Vec<Option<String>>,
}

/// How a scan differs from what is stored.
#[derive(Default)]
pub(super) struct Comparison {
    /// The rows of the changed things, thing by thing, in the order of their first rows.
    pub changed_rows: Vec<(Slot, u32)>,
    pub warnings: Vec<String>,
}

impl ScannedRows {
    pub fn new(
        mut index: OwnedMutexGuard<RowIndex>,
        schema: Arc<Schema>,
        followed_column: Option<usize>,
        is_full: bool,
        context: &PollContext,
    ) -> Self {
        index.scan = index.scan.wrapping_add(1).max(1);
        Self {
            spool: Spool::new(),
            limits: context.limits,
            builder: context.view_builder(),
            rows: Vec::new(),
            values: Vec::new(),
            part_ends: Vec::new(),
            next_to_key: 0,
            refused: 0,
            reasons: Vec::new(),
            stray_parents: vec![None; schema.parts.len()],
            index,
            schema,
            followed_column,
            is_full,
        }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// The numbers of a part's rows.
    pub fn range_of(&self, part: usize) -> Range<u32> {
        let end_of = |part: usize| self.part_ends.get(part).copied();
        let all = self.rows.len() as u32;
        let start = part.checked_sub(1).map_or(Some(0), end_of);
        start.unwrap_or(all)..end_of(part).unwrap_or(all)
    }

    /// Adds rows of the part that is being read.
    pub fn add(&mut self, block: &Block) -> Result<(), Error> {
        let part = self.part_ends.len();
        for row in block.rows() {
            if self.rows.len() >= self.limits.rows as usize {
                let limit = grouped(self.limits.rows);
                return Err(Error::too_large(format_args!(
                    "the poll has more than {limit} rows (limits.rows)"
                )));
            }
            let hash = self.index.hash_row(part, row);
            let thing = self.index.thing_of_row(hash);
            self.rows.push(ScannedRow { hash, thing });
            if let Some(column) = self.followed_column.filter(|_| part == 0) {
                (self.values).push(self.hash_value(&decode_column(row, column)));
            }
        }
        self.spool.append(block)
    }

    pub fn end_part(&mut self) {
        self.part_ends.push(self.rows.len() as u32);
        if self.is_full && self.part_ends.len() == self.schema.parts.len() {
            self.index
                .reserve(self.part_ends[0] as usize, self.rows.len());
        }
    }

    /// Equal for equal values, though the log and a query may write them in different zones. Values
    /// that the database tells apart must differ, or a read of one would make the other's thing gone.
    pub fn hash_value(&self, value: &Value) -> ValueHash {
        let columns = &self.schema.main().query.columns;
        let texts = (self.followed_column).map(|column| columns[column].column_type.texts(value));
        self.index
            .hash(texts.as_ref().map(|texts| texts.as_slice()))
    }

    /// The next rows whose things are not known by their hashes, with their part. `None` once there
    /// are no more.
    pub fn next_unknown(&mut self) -> Option<(usize, Vec<u32>)> {
        let all = self.rows.len() as u32;
        let is_unknown = |row: &u32| self.rows[*row as usize].thing.is_none();
        let first = (self.next_to_key..all).find(is_unknown);
        self.next_to_key = first.unwrap_or(all);
        let part = self
            .part_ends
            .partition_point(|end| *end <= self.next_to_key);
        let (mut numbers, mut bytes) = (Vec::new(), 0);
        for row in (first?..self.range_of(part).end).filter(is_unknown) {
            if numbers.len() == ROWS_PER_STEP || bytes >= BYTES_PER_STEP {
                break;
            }
            bytes += self.spool.size_of(row);
            numbers.push(row);
        }
        self.next_to_key = numbers.last()? + 1;
        Some((part, numbers))
    }

    /// Finds the things of rows that [`next_unknown`](Self::next_unknown) has named.
    pub fn find_things(
        &mut self,
        part: usize,
        numbers: &[u32],
        rows: Vec<Row>,
    ) -> Result<(), Error> {
        let schema = self.schema.clone();
        if part > 0 {
            for (number, row) in numbers.iter().zip(&rows) {
                let Some(parent) = schema.parts[part].parent_key(row) else {
                    continue;
                };
                if self.followed_column.is_some()
                    && let Some(untrimmed) = schema.parts[part].untrimmed_parent(row)
                {
                    let of_key = self.index.untrimmed_parents.entry(parent.clone());
                    of_key.or_default().insert(untrimmed);
                }
                let least = &mut self.stray_parents[part];
                match self.index.find(&parent) {
                    Some(slot) => self.assign(*number, slot),
                    None if least.as_ref().is_some_and(|least| *least <= parent) => {}
                    None => *least = Some(parent),
                }
            }
            return Ok(());
        }
        let unlimited = self.limits.without_view_size();
        let text = (Rows::new(rows).document(&schema, &self.limits, &unlimited)?).text;
        let document = xml::read::parse(&text, &unlimited)?;
        for (number, row) in numbers.iter().zip(document.root_element().children()) {
            match self.builder.identify(row, *number as usize + 1)? {
                Ok(key) => {
                    let slot = self.index.find_or_add(&key);
                    self.assign(*number, slot);
                }
                Err(reason) => {
                    self.refused += 1;
                    (self.reasons).extend((self.refused <= MAX_REASONS).then_some(reason));
                }
            }
        }
        Ok(())
    }

    fn assign(&mut self, number: u32, slot: Slot) {
        let row = &mut self.rows[number as usize];
        row.thing = Some(slot);
        // Only a full scan drops rows from the index, so only it may add them.
        if self.is_full {
            self.index.remember_row(row.hash, slot);
        }
    }

    pub fn key_of(&self, slot: Slot) -> &str {
        &self.index.things[slot as usize].key
    }

    /// The keys of the main rows, once their things are found.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        let main = &self.rows[..self.range_of(0).end as usize];
        main.iter().filter_map(|row| Some(self.key_of(row.thing?)))
    }

    /// The values of `parent` by which the nested rows of the main rows are read.
    pub fn parents(&self) -> Vec<String> {
        let mut parents = Vec::new();
        for key in self.keys() {
            parents.push(key.to_owned());
            if let Some(untrimmed) = self.index.untrimmed_parents.get(key) {
                parents.extend(untrimmed.iter().cloned());
            }
        }
        parents
    }

    /// For a scan that asked for the rows with these `values`: the things that no longer have a row,
    /// or `None` if a thing may also have rows that the scan did not ask for.
    pub fn vanished(&self, values: &HashSet<ValueHash>) -> Option<Vec<Slot>> {
        let mut scanned = foldhash::HashMap::default();
        for (row, value) in self.rows.iter().zip(&self.values) {
            let Some(slot) = row.thing else { continue };
            let old = self.index.things[slot as usize].value;
            let is_whole = old.is_none_or(|old| old == *value || values.contains(&old));
            if !is_whole || scanned.entry(slot).or_insert(value) != &value {
                return None;
            }
        }
        let asked = values
            .iter()
            .flat_map(|value| self.index.things_with(*value));
        Some(asked.filter(|slot| !scanned.contains_key(slot)).collect())
    }

    /// Hashes each thing's rows, and compares that with the index. All things must have been found.
    pub fn compare(&mut self) -> Comparison {
        let mut comparison = Comparison::default();
        self.list_things();
        for part in 0..self.schema.parts.len() {
            let is_matched = self.hash_rows(part);
            if let (false, Some(parent), Some(key)) =
                (is_matched, &self.stray_parents[part], self.keys().next())
            {
                let warning = self.schema.parts[part].unmatched_warning(parent, key);
                comparison.warnings.push(warning);
            }
        }
        let things = &mut self.index.things;
        for (number, row) in (0..).zip(&self.rows) {
            let Some(slot) = row.thing else { continue };
            let thing = &mut things[slot as usize];
            if thing.stored_rows != thing.rows {
                // Until the new event is known to be stored, either one may be.
                thing.stored_rows = None;
                comparison.changed_rows.push((slot, number));
            }
        }
        (comparison.changed_rows).sort_by_key(|(slot, _)| things[*slot as usize].first_row);
        if self.is_full {
            self.index.drop_unscanned();
        }
        // Storing needs memory of its own, and from here on only `part_ends` and the spool are read.
        (self.rows, self.values) = Default::default();
        comparison
    }

    /// Marks the things that have a main row as part of this scan.
    fn list_things(&mut self) {
        let (main, index) = (self.range_of(0), &mut *self.index);
        index.key_with_several_values.take_if(|_| self.is_full);
        for (number, row) in main.zip(&self.rows) {
            let Some(slot) = row.thing else { continue };
            let value = self.values.get(number as usize).unwrap_or(&NO_VALUE);
            let thing = &mut index.things[slot as usize];
            if thing.scan != index.scan {
                (thing.scan, thing.first_row, thing.rows) = (index.scan, number, None);
                index.set_value(slot, Some(*value));
            } else if thing.value != Some(*value) {
                (index.key_with_several_values).get_or_insert_with(|| thing.key.to_string());
            }
        }
    }

    /// Adds a part's rows to the hashes of their things. Returns whether any row has a thing.
    fn hash_rows(&mut self, part: usize) -> bool {
        let (mut is_matched, range) = (false, self.range_of(part));
        for row in &mut self.rows[range.start as usize..range.end as usize] {
            let Some(slot) = row.thing else { continue };
            let thing = &self.index.things[slot as usize];
            if thing.scan == self.index.scan {
                let hash = self.index.hash((thing.rows, row.hash));
                (self.index.things[slot as usize].rows, is_matched) = (Some(hash), true);
            } else {
                // The nested row has outlived its parent, whose slot another thing will take.
                row.thing = None;
                self.index.forget_row(row.hash);
            }
        }
        is_matched
    }
}

//! Makes the events of the changed things, in views of a few thousand.

use super::index::Slot;
use super::rows::{BYTES_PER_STEP, Comparison, MAX_REASONS, ROWS_PER_STEP, ScannedRows};
use crate::model::Time;
use crate::sources::poll::PollContext;
use crate::sources::split::ViewBuilder;
use crate::sources::sql::value::Row;
use crate::sources::sql::view::Rows;
use crate::sources::view::{Refusal, Totals};
use crate::sources::{Error, View};
use crate::xml;

/// A thing whose rows are larger than this, and than four times `limits.event_size`, is refused
/// without being loaded.
const MAX_THING_BYTES: usize = 16 << 20;

pub(super) struct Changes {
    comparison: Comparison,
    /// How many of the changed rows have been taken.
    taken: usize,
    /// `None` after the last view.
    builder: Option<ViewBuilder>,
    /// The things of earlier views that were refused: their number, and the first reasons.
    refused: usize,
    reasons: Vec<String>,
    flaw: Option<String>,
    newest_time: Option<Time>,
}

/// The things of one view, before their events are made.
#[derive(Default)]
pub(super) struct Step {
    /// The rows of each part of the schema.
    pub rows: Vec<Vec<Row>>,
    /// The key of each main row.
    keys: Vec<String>,
    too_large: Vec<Refusal>,
    pub things: usize,
}

impl Changes {
    pub fn new(comparison: Comparison, context: &PollContext) -> Self {
        let mut builder = context.view_builder();
        builder.take_events();
        Self {
            comparison,
            taken: 0,
            builder: Some(builder),
            refused: 0,
            reasons: Vec::new(),
            flaw: None,
            newest_time: None,
        }
    }

    /// The changed things.
    pub fn things(&self) -> impl Iterator<Item = Slot> {
        by_thing(&self.comparison.changed_rows).map(|rows| rows[0].0)
    }

    /// Loads the rows of the next things.
    pub fn next_step(&mut self, scanned: &mut ScannedRows) -> Result<Step, Error> {
        let event_size = scanned.limits.event_size;
        let (mut step, mut rows, mut bytes) = (Step::default(), Vec::new(), 0);
        for of_thing in by_thing(&self.comparison.changed_rows[self.taken..]) {
            if step.things == ROWS_PER_STEP || bytes >= BYTES_PER_STEP {
                break;
            }
            let sizes = of_thing.iter().map(|(_, row)| scanned.spool.size_of(*row));
            let size: usize = sizes.sum();
            if size > MAX_THING_BYTES.max(event_size.0.saturating_mul(4)) {
                step.too_large.push(Refusal {
                    key: Some(scanned.key_of(of_thing[0].0).to_owned()),
                    reason: format!("the event is larger than {event_size} (limits.event_size)"),
                });
            } else {
                rows.extend_from_slice(of_thing);
                bytes += size;
            }
            step.things += 1;
            self.taken += of_thing.len();
        }
        rows.sort_unstable_by_key(|(_, number)| *number);
        for part in 0..scanned.schema.parts.len() {
            let range = scanned.range_of(part);
            let of_part = rows.iter().filter(|(_, number)| range.contains(number));
            if part == 0 {
                let key = |(slot, _): &(Slot, u32)| scanned.key_of(*slot).to_owned();
                step.keys = of_part.clone().map(key).collect();
            }
            let numbers = Vec::from_iter(of_part.map(|(_, number)| *number));
            step.rows.push(scanned.spool.load(&numbers)?);
        }
        Ok(step)
    }

    /// The view of a step's things. The last view, or one that `ends_early`, has the totals and the
    /// remarks of all.
    pub fn view(
        &mut self,
        mut step: Step,
        ends_early: bool,
        scanned: &mut ScannedRows,
    ) -> Result<View, Error> {
        let Some(mut builder) = self.builder.take() else {
            return Err(Error::new("the poll has ended"));
        };
        let rows = Rows {
            main: step.rows.remove(0),
            keys: step.keys,
            nested: step.rows,
        };
        let unlimited = scanned.limits.without_view_size();
        let document = rows.document(&scanned.schema, &scanned.limits, &unlimited)?;
        builder.add(&xml::read::parse(&document.text, &unlimited)?)?;
        let mut view = builder.take_events();
        view.refused.extend(step.too_large);
        view.columns.clone_from(&scanned.schema.tracked_columns);

        // Each poll makes these things' events again, so that its remarks and its newest time stay
        // complete.
        let assumed = view.events.iter().filter(|one| one.time_is_assumed);
        let irregular = (assumed.map(|one| &one.event.key))
            .chain(view.refused.iter().flat_map(|one| &one.key))
            .chain(&document.flawed_keys);
        for key in irregular {
            if let Some(slot) = scanned.index.find(key) {
                scanned.index.things[slot as usize].rows = None;
            }
        }
        self.flaw = self.flaw.take().or(document.flaw);
        self.newest_time = self.newest_time.max(view.newest_time());
        self.refused += view.refused.len();
        if ends_early || self.taken == self.comparison.changed_rows.len() {
            self.add_summary(&mut view, builder, scanned);
        } else {
            let reasons = view.refused.iter().map(|one| one.reason.clone());
            (self.reasons).extend(reasons.take(MAX_REASONS - self.reasons.len()));
            self.builder = Some(builder);
        }
        Ok(view)
    }

    fn add_summary(&mut self, view: &mut View, mut builder: ViewBuilder, scanned: &ScannedRows) {
        let main_rows = scanned.range_of(0).len();
        builder.set_payload_count(main_rows);
        view.warnings = builder.finish().warnings;
        view.warnings.append(&mut self.comparison.warnings);
        view.warnings.extend(self.flaw.take());
        let earlier = scanned.reasons.iter().chain(&self.reasons).cloned();
        (view.refused).splice(..0, earlier.map(|reason| Refusal { key: None, reason }));
        view.totals = Some(Totals {
            events: scanned.index.listed.saturating_sub(self.refused),
            payloads: main_rows.saturating_sub(scanned.refused + self.refused),
            refused: scanned.refused + self.refused,
            newest_time: self.newest_time,
        });
    }
}

fn by_thing(rows: &[(Slot, u32)]) -> impl Iterator<Item = &[(Slot, u32)]> {
    rows.chunk_by(|(one, _), (other, _)| one == other)
}

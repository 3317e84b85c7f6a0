//! Visiting things in the order of their sources and keys, for as long as the budget lasts.

use std::ops::ControlFlow;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::{BUDGET, Survey};
use crate::store::browse::StoredThing;
use crate::web::problem::Problem;

/// A batch grows to about this size, so that large events come few at a time.
const BYTES_PER_BATCH: usize = 512 << 10;
const MAX_A_BATCH: usize = 1000;
/// So much is visited however long it takes, or a stall would cut even a short list short. A thing
/// counts as a kilobyte at least.
const LEAST_KILOBYTES: usize = 40;

/// The last thing that was visited.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Cursor {
    source: i64,
    key: String,
}

pub(super) struct Visit<'a> {
    pub event_type: &'a str,
    pub key: &'a str,
    pub xml: &'a str,
}

pub(super) fn size(things: &[StoredThing]) -> usize {
    things
        .iter()
        .flat_map(|thing| &thing.xml)
        .map(String::len)
        .sum()
}

impl Survey<'_> {
    /// Moves the cursor on, by at least one thing. Tells whether it has reached the end.
    pub(super) async fn scan(
        &self,
        event_type: Option<&str>,
        cursor: &mut Cursor,
        mut visit: impl FnMut(Visit) -> ControlFlow<()>,
    ) -> Result<bool, Problem> {
        let (deadline, mut kilobytes) = (Instant::now() + BUDGET, 0);
        let mut sources = Vec::new();
        for known in self.chosen(event_type) {
            sources.extend(
                known
                    .sources
                    .iter()
                    .map(|(id, _)| (*id, known.name.as_str())),
            );
        }
        sources.retain(|(id, _)| id.0 >= cursor.source);
        sources.sort_unstable();
        for (source, event_type) in sources {
            if source.0 > cursor.source {
                *cursor = Cursor {
                    source: source.0,
                    key: String::new(),
                };
            }
            let mut limit = 4;
            loop {
                let things = self
                    .app
                    .store
                    .read()
                    .await?
                    .things_after(source, &cursor.key, 0, limit as i64)
                    .await?;
                let stops = |thing: &StoredThing| {
                    cursor.key.clone_from(&thing.key);
                    let flow = thing.xml.as_ref().map(|xml| {
                        visit(Visit {
                            event_type,
                            key: &thing.key,
                            xml,
                        })
                    });
                    kilobytes += 1 + thing.xml.as_ref().map_or(0, |xml| xml.len() >> 10);
                    flow.is_some_and(|flow| flow.is_break())
                        || kilobytes >= LEAST_KILOBYTES && Instant::now() > deadline
                };
                if tokio::task::block_in_place(|| things.iter().any(stops)) {
                    return Ok(false);
                }
                if things.len() < limit {
                    break;
                }
                limit = (BYTES_PER_BATCH * limit / size(&things).max(1))
                    .clamp(1, MAX_A_BATCH.min(8 * limit));
            }
        }
        Ok(true)
    }
}

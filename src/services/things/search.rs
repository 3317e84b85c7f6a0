//! Listing things, or searching them for words.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::explorer::Explorer;
use super::preview::{LabelledValue, ThingSummary};
use super::scan::{ScanCursor, decode_token, encode_token, scan};
use crate::explain::builder::WordSearch;
use crate::services::Result;

#[derive(Serialize, ToSchema)]

pub(crate) struct FoundThings {
    /// Each with the values that contain the words, followed by its first few values.
    pub items: Vec<ThingSummary>,
    /// How many things have been searched, including by earlier requests.
    pub covered: u64,
    /// Pass it as `after` to continue; null at the end. A search that runs out of time has a `next`
    /// with fewer items than the limit, or with none.
    pub next: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct SearchProgress {
    cursor: ScanCursor,
    covered: u64,
}

pub(crate) async fn search(
    explorer: &Explorer<'_>,
    event_type: Option<&str>,
    words: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<FoundThings> {
    let mut progress: SearchProgress = decode_token(after)?;
    let (search, mut items) = (WordSearch::new(words), Vec::new());
    let scan = scan(explorer, event_type, &[], &mut progress.cursor, |thing| {
        progress.covered = progress.covered.saturating_add(1);
        if search.may_match(thing.xml)
            && let Some(values) = explorer
                .parse(thing.xml)
                .and_then(|event| search.summarize(&event))
        {
            items.push(ThingSummary {
                event_type: thing.event_type.to_owned(),
                key: thing.key.to_owned(),
                values: values
                    .into_iter()
                    .map(|(label, value)| LabelledValue { label, value })
                    .collect(),
            });
        }
        match items.len() < limit {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        }
    });
    let is_complete = scan.await?;
    let next = (!is_complete).then(|| encode_token(&progress));
    Ok(FoundThings {
        items,
        covered: progress.covered,
        next,
    })
}

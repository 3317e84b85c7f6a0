//! Previews: which stored things an expression matches now.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::explorer::Explorer;
use super::scan::{ScanCursor, decode_token, encode_token, scan};
use crate::explain::builder::{Analyzer, Diagnosis, MatchCounts};
use crate::model::Time;
use crate::services::Result;
use crate::xpath::XPath;
use crate::{explain, filter};

const MAX_EXAMPLES: usize = 8;
/// Checking another type means sampling its things.
const MAX_TYPES_TRIED: usize = 6;

/// The counts include the things that earlier requests covered.
#[derive(Serialize, ToSchema)]
#[schema(as = Preview)]
pub(crate) struct MatchPreview {
    /// How many things the type has.
    pub things: u64,
    pub covered: u64,
    pub matching: u64,
    /// The first few that match.
    pub examples: Vec<ThingSummary>,
    /// Empty until all things are covered.
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// False if the filter would have to evaluate it on every event.
    pub indexed: bool,
    /// The expression exceeded `limits.steps` on the last thing covered, so a subscription would be
    /// paused.
    pub over_budget: bool,
    /// Pass it as `after`, with the same expression, to continue. Null once the counts are final.
    pub next: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Thing)]
pub(crate) struct ThingSummary {
    #[serde(rename = "type")]
    pub event_type: String,
    pub key: String,
    /// The values that made it match, or that a search found.
    pub values: Vec<LabelledValue>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct LabelledValue {
    pub label: String,
    pub value: String,
}

#[derive(Default, Serialize, Deserialize)]
struct PreviewProgress {
    cursor: ScanCursor,
    tally: MatchCounts,
    examples: Vec<ThingSummary>,
}

pub(crate) async fn preview(
    explorer: &Explorer<'_>,
    xpath: &XPath,
    event_type: Option<&str>,
    after: Option<&str>,
) -> Result<MatchPreview> {
    let mut progress: PreviewProgress = decode_token(after)?;
    let PreviewProgress {
        cursor,
        tally,
        examples,
    } = &mut progress;
    let probe = Analyzer::new(xpath.clone());
    let environment = explorer.services.language.environment(Time::now());
    let scan = scan(explorer, event_type, cursor, |thing| {
        if let Some(event) = explorer.parse(thing.xml)
            && probe.count(&event, environment, tally)
            && examples.len() < MAX_EXAMPLES
        {
            let evidence = explain::evidence(xpath, &event, &[], environment).into_iter();
            examples.push(ThingSummary {
                event_type: thing.event_type.to_owned(),
                key: thing.key.to_owned(),
                values: evidence
                    .map(|line| LabelledValue {
                        label: line.label,
                        value: line.value,
                    })
                    .collect(),
            });
        }
        match tally.over_budget {
            0 => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        }
    });
    let is_complete = scan.await?;
    let over_budget = progress.tally.over_budget > 0;
    let mut diagnosis = match is_complete {
        true => probe.diagnose(&progress.tally, &*explorer.fields(event_type).await?),
        false => Diagnosis::default(),
    };
    if !diagnosis.hints.is_empty()
        && let Some(selected) = event_type
        && let Some(other) = fitting_type(explorer, &probe, selected).await?
    {
        let hint = format!("These names are those of {other}, not of {selected}. Pick that type.");
        diagnosis.hints = vec![hint];
    }
    let covered = progress.tally.things;
    Ok(MatchPreview {
        things: if is_complete {
            covered
        } else {
            explorer.things(event_type).max(covered)
        },
        covered,
        matching: progress.tally.matching,
        diagnosis,
        indexed: filter::is_indexed(xpath),
        over_budget,
        next: (!is_complete && !over_budget).then(|| encode_token(&progress)),
        examples: progress.examples,
    })
}

/// Another type whose things have all the names that the expression uses.
async fn fitting_type<'e>(
    explorer: &'e Explorer<'_>,
    probe: &Analyzer,
    selected: &str,
) -> Result<Option<&'e str>> {
    let others = explorer
        .types
        .iter()
        .filter(|known| known.name != selected && known.things > 0);
    for other in others.take(MAX_TYPES_TRIED) {
        let fields = explorer.fields(Some(&other.name)).await?;
        if !fields.is_truncated && probe.doubts(&fields).is_empty() {
            return Ok(Some(&other.name));
        }
    }
    Ok(None)
}

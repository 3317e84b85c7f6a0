//! Previews: which stored things an expression matches now.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::explorer::Explorer;
use super::scan::{ScanCursor, decode_token, encode_token, scan};
use crate::explain;
use crate::explain::builder::{Analyzer, Diagnosis, MatchCounts};
use crate::model::Time;
use crate::services::{Result, conditions};
use crate::xpath::{Requirement, XPath};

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
    /// How many match, and would be told to a new subscription.
    pub matching: u64,
    /// How many past events of streams match. They would not be told.
    pub old_news: u64,
    /// For an expression with `previous()` or `ago()`: how many things have the values that it
    /// compares, but no such earlier event in their history.
    pub without_past: u64,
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
    matching: u64,
    old_news: u64,
    without_past: u64,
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
        matching,
        old_news,
        without_past,
        examples,
    } = &mut progress;
    let moments = Vec::from_iter(xpath.moments());
    // Mistakes are looked for in what the expression asks of the present event.
    let probe = Analyzer::new(match moments.is_empty() {
        true => xpath.clone(),
        false => xpath.without_past(Requirement::Exists),
    });
    let language = &explorer.services.language;
    let environment = language.environment(Time::now());
    let scan = scan(explorer, event_type, &moments, cursor, |thing| {
        let event = explorer.parse(thing.xml);
        let event = event.filter(|event| probe.count(event, environment, tally));
        let past = language.read_past(if event.is_some() { &thing.earlier } else { &[] });
        let event = event.filter(|event| {
            moments.is_empty() || {
                let outcome = xpath.evaluate_with_past(event.root(), &past, environment);
                *without_past += u64::from(past.len() < moments.len());
                tally.over_budget += u64::from(outcome.is_err());
                outcome.is_ok_and(|value| value.boolean())
            }
        });
        *matching += u64::from(event.is_some() && !thing.is_old_news);
        *old_news += u64::from(event.is_some() && thing.is_old_news);
        if let Some(event) = event.filter(|_| examples.len() < MAX_EXAMPLES) {
            let evidence = explain::evidence(xpath, &event, &past, environment).into_iter();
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
        matching: progress.matching,
        old_news: progress.old_news,
        without_past: progress.without_past,
        diagnosis,
        indexed: conditions::is_indexed(xpath),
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

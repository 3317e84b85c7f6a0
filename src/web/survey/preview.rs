//! What an expression would match now.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::scan::Cursor;
use super::{Survey, read_token, write_token};
use crate::explain::builder::{Diagnosis, Probe, Tally};
use crate::model::Time;
use crate::web::problem::Problem;
use crate::xpath::XPath;
use crate::{explain, filter};

const MAX_EXAMPLES: usize = 8;
/// Each costs a sample of its things.
const MAX_TYPES_TRIED: usize = 6;

/// The figures are of all things covered so far, also by the requests before.
#[derive(Serialize, ToSchema)]
pub(in crate::web) struct Preview {
    /// How many there are of the type.
    pub things: u64,
    pub covered: u64,
    pub matching: u64,
    /// The first few that match.
    pub examples: Vec<Example>,
    /// Empty until all things are covered.
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    /// False if the filter would have to evaluate it on every event.
    pub indexed: bool,
    /// It ran out of `limits.steps` on the last thing covered, so it would be paused.
    pub over_budget: bool,
    /// What to pass as `after`, with the same expression, to go on; null once the figures are final.
    pub next: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Thing)]
pub(in crate::web) struct Example {
    #[serde(rename = "type")]
    pub event_type: String,
    pub key: String,
    /// What made it match, or a search find it.
    pub values: Vec<LabelledValue>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(in crate::web) struct LabelledValue {
    pub label: String,
    pub value: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    cursor: Cursor,
    tally: Tally,
    examples: Vec<Example>,
}

impl Survey<'_> {
    pub async fn preview(
        &self,
        xpath: &XPath,
        event_type: Option<&str>,
        after: Option<&str>,
    ) -> Result<Preview, Problem> {
        let mut progress: Progress = read_token(after)?;
        let Progress {
            cursor,
            tally,
            examples,
        } = &mut progress;
        let probe = Probe::new(xpath.clone());
        let environment = self.app.services.language.environment(Time::now());
        let scan = self.scan(event_type, cursor, |thing| {
            if let Some(event) = self.parse(thing.xml)
                && probe.count(&event, environment, tally)
                && examples.len() < MAX_EXAMPLES
            {
                let evidence = explain::evidence(xpath, &event, environment).into_iter();
                examples.push(Example {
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
            true => probe.diagnose(&progress.tally, &*self.fields(event_type).await?),
            false => Diagnosis::default(),
        };
        if !diagnosis.hints.is_empty()
            && let Some(chosen) = event_type
            && let Some(other) = self.fitting_type(&probe, chosen).await?
        {
            let hint =
                format!("These names are those of {other}, not of {chosen}. Pick that type.");
            diagnosis.hints = vec![hint];
        }
        let covered = progress.tally.things;
        Ok(Preview {
            things: if is_complete {
                covered
            } else {
                self.things(event_type).max(covered)
            },
            covered,
            matching: progress.tally.matching,
            diagnosis,
            indexed: filter::is_indexed(xpath),
            over_budget,
            next: (!is_complete && !over_budget).then(|| write_token(&progress)),
            examples: progress.examples,
        })
    }

    /// Another type, whose things have all that the expression names.
    async fn fitting_type(&self, probe: &Probe, chosen: &str) -> Result<Option<&str>, Problem> {
        let others = self
            .types
            .iter()
            .filter(|known| known.name != chosen && known.things > 0);
        for other in others.take(MAX_TYPES_TRIED) {
            let fields = self.fields(Some(&other.name)).await?;
            if !fields.is_cut && probe.doubts(&fields).is_empty() {
                return Ok(Some(&other.name));
            }
        }
        Ok(None)
    }
}

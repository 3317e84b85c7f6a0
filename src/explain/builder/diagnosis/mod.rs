//! What an expression does to the things that there are, and why, if that is nothing.

mod dissect;
mod hints;
#[cfg(test)]
mod tests;

use roxmltree::Document;
use serde::{Deserialize, Serialize};

use super::{Condition, Fields, Group, Join, Part, path};
use crate::xpath::{Environment, Evaluator, Focus, OverBudget, XPath};
use dissect::{Clause, Use};

/// An expression, taken apart so that its parts can be counted.
pub(crate) struct Probe {
    xpath: XPath,
    clauses: Vec<Clause>,
    uses: Vec<Use>,
}

/// Counts over some things. It can be put aside, and carried on with the same expression.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub things: u64,
    pub matching: u64,
    /// Those on which the expression ran out of steps.
    pub over_budget: u64,
    /// For each path, the things that have it.
    having: Vec<u64>,
    /// For each clause, until something matches: the things that meet it, and all the others.
    meeting: Vec<(u64, u64)>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub(crate) struct Diagnosis {
    /// The fields that are compared, and that some things lack.
    pub lacking: Vec<Lack>,
    /// For paths that no thing has, what was probably meant.
    pub hints: Vec<String>,
    /// If nothing matches: each condition that must hold.
    pub conditions: Vec<Verdict>,
}

#[derive(Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub(crate) struct Lack {
    pub field: String,
    /// How many lack it.
    pub things: u64,
}

#[derive(Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub(crate) struct Verdict {
    /// In words, or else as XPath.
    pub condition: String,
    /// How many things meet it. With 0, it rules them all out.
    pub alone: u64,
    /// How many things meet all the other conditions.
    pub without: u64,
    /// If it rules all out: what values there are.
    pub hint: Option<String>,
    /// Whether the hint names a likely slip, and not merely that all is well for now.
    pub suspect: bool,
}

impl Diagnosis {
    /// Whether nothing matches though no one condition rules all out.
    pub fn blames_the_combination(&self) -> bool {
        self.conditions.len() > 1 && self.conditions.iter().all(|verdict| verdict.alone > 0)
    }

    /// Why the expression may never match as it was meant to.
    pub fn doubts(&self) -> Vec<String> {
        let suspects = self.conditions.iter().filter(|verdict| verdict.suspect);
        let slips = suspects.filter_map(|v| Some(slip(&v.condition, v.hint.as_ref()?)));
        self.hints.iter().cloned().chain(slips).collect()
    }
}

fn slip(condition: &str, hint: &str) -> String {
    format!("Nothing meets the condition {condition}. {hint}")
}

/// Its only condition, unless the form asks for that not to hold.
fn only(form: &Group) -> Option<&Condition> {
    match (form.join, &form.parts[..]) {
        (Join::All, [Part::Condition(only)]) => Some(only),
        _ => None,
    }
}

impl Probe {
    pub fn new(xpath: XPath) -> Self {
        Self {
            clauses: dissect::clauses(xpath.expr()),
            uses: dissect::uses(xpath.expr()),
            xpath,
        }
    }

    /// As [`Diagnosis::doubts`], judged by the fields alone, with no thing counted.
    pub fn doubts(&self, fields: &Fields) -> Vec<String> {
        if fields.events == 0 || fields.is_cut {
            return Vec::new();
        }
        let paths = self.uses.iter();
        let mut doubts: Vec<_> = paths
            .filter_map(|u| hints::for_path(&u.path, fields))
            .collect();
        doubts.dedup();
        if fields.is_partial {
            let caveat = format!(" (Judged by a sample of {} things.)", fields.events);
            doubts.iter_mut().for_each(|doubt| *doubt += &caveat);
        }
        doubts.extend(self.clauses.iter().filter_map(|clause| {
            let form = Group::read(&clause.alone, fields)?;
            let condition = only(&form)?;
            let hint = hints::for_slip(condition, fields)?;
            let is_sure = fields.knows_all_values(fields.get(&condition.field)?);
            is_sure.then(|| slip(&form.words(), &hint))
        }));
        doubts
    }

    /// Adds an event to the tally, and tells whether it matches.
    pub fn count(&self, event: &Document, environment: Environment, tally: &mut Tally) -> bool {
        let focus = Focus::on(event.root().into());
        let evaluator = || Evaluator::new(environment, self.xpath.is_strict());
        let outcome = evaluator().boolean(self.xpath.expr(), focus);
        add(&mut tally.things, true);
        add(&mut tally.matching, outcome == Ok(true));
        add(&mut tally.over_budget, outcome == Err(OverBudget));

        let mut evaluator = evaluator();
        let mut holds = |expr| evaluator.boolean(expr, focus) == Ok(true);
        tally.having.resize(self.uses.len(), 0);
        for (used, having) in self.uses.iter().zip(&mut tally.having) {
            add(having, holds(&used.path));
        }
        if tally.matching == 0 && outcome.is_ok() {
            tally.meeting.resize(self.clauses.len(), (0, 0));
            for (clause, (alone, without)) in self.clauses.iter().zip(&mut tally.meeting) {
                add(alone, holds(&clause.alone));
                add(without, holds(&clause.without));
            }
        }
        outcome == Ok(true)
    }

    pub fn diagnose(&self, tally: &Tally, fields: &Fields) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        if tally.over_budget > 0 {
            return diagnosis;
        }
        for (used, &having) in self.uses.iter().zip(&tally.having) {
            if having == 0 {
                let hint = hints::for_path(&used.path, fields);
                let is_new = |hint: &String| !diagnosis.hints.contains(hint);
                diagnosis.hints.extend(hint.filter(is_new));
            }
            if used.is_compared && having < tally.things {
                diagnosis.lacking.push(Lack {
                    field: path::label("", &used.text),
                    things: tally.things - having,
                });
            }
        }
        if tally.matching == 0 {
            let counted = self.clauses.iter().zip(&tally.meeting);
            let verdicts = counted.map(|(clause, &(alone, without))| {
                let form = Group::read(&clause.alone, fields);
                let words = form.as_ref().map(Group::words);
                let culprit = form.as_ref().and_then(only).filter(|_| alone == 0);
                let slip = culprit.and_then(|culprit| hints::for_slip(culprit, fields));
                Verdict {
                    condition: words.unwrap_or_else(|| clause.alone.to_string()),
                    alone,
                    without,
                    suspect: slip.is_some(),
                    hint: slip.or_else(|| hints::values_seen(culprit?, fields)),
                }
            });
            diagnosis.conditions = verdicts.collect();
        }
        diagnosis
    }
}

fn add(count: &mut u64, is_one: bool) {
    *count = count.saturating_add(is_one.into());
}

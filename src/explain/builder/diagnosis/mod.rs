//! Explains why an expression matches no thing.
//!
//! An [`Analyzer`] splits the expression into the clauses that must all hold, and counts over the
//! stored things how many meet each. For `//Host[@site = 'bari' and @load > 90]` it may find that
//! 12 things meet the first clause and none the second, and add that the loads seen run from 0 to
//! 8. Paths that no thing has get a "did you mean" hint.

mod clauses;
mod hints;
mod likely;
mod questions;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use super::form::{Condition, Group, Join, Part, from_xpath};
use super::{Fields, path};
use crate::xml::Document;
use crate::xpath::{Environment, Evaluator, Focus, OverBudget, XPath};
use clauses::{Clause, UsedPath};
pub(crate) use questions::{Question, questions};

/// An expression with its clauses and paths, which are counted separately.
pub(crate) struct Analyzer {
    xpath: XPath,
    clauses: Vec<Clause>,
    used_paths: Vec<UsedPath>,
}

/// Running totals over things. They are serializable, so that a later request can continue counting
/// for the same expression.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MatchCounts {
    pub things: u64,
    pub matching: u64,
    /// Things on which the expression exceeded its step budget.
    pub over_budget: u64,
    /// For each path, the number of things that have it.
    path_counts: Vec<u64>,
    /// For each clause, the things that meet it, and the things that meet all other clauses.
    /// Counting stops at the first match, since then there is nothing to explain.
    clause_counts: Vec<(u64, u64)>,
}

#[derive(Debug, Default, PartialEq, Eq, Serialize, utoipa::ToSchema)]
pub(crate) struct Diagnosis {
    /// The compared fields that some things do not have.
    pub lacking: Vec<MissingField>,
    /// For each path that no thing has, what was probably meant.
    pub hints: Vec<String>,
    /// If nothing matches: each condition that must hold.
    pub conditions: Vec<ClauseResult>,
}

#[derive(Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[schema(as = Lack)]
pub(crate) struct MissingField {
    pub field: String,
    /// How many things do not have the field.
    pub things: u64,
}

#[derive(Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[schema(as = Verdict)]
pub(crate) struct ClauseResult {
    /// The condition in words if possible, otherwise as XPath.
    pub condition: String,
    /// How many things meet this condition. If 0, it alone prevents a match.
    pub alone: u64,
    /// How many things meet all the other conditions.
    pub without: u64,
    /// If no thing meets the condition: a likely mistake, or the values that were seen.
    pub hint: Option<String>,
    /// Whether the hint names a likely mistake. If not, the things may simply be healthy.
    pub suspect: bool,
}

impl Diagnosis {
    /// Whether each condition is met by some thing, but no thing meets them all.
    pub fn blames_the_combination(&self) -> bool {
        self.conditions.len() > 1 && self.conditions.iter().all(|result| result.alone > 0)
    }

    /// The likely mistakes that would keep the expression from ever matching.
    pub fn doubts(&self) -> Vec<String> {
        let suspects = self.conditions.iter().filter(|result| result.suspect);
        let mistakes = suspects.filter_map(|v| Some(mistake(&v.condition, v.hint.as_ref()?)));
        self.hints.iter().cloned().chain(mistakes).collect()
    }
}

/// Whether the absence of a field or value from `fields` means anything.
fn is_usable(fields: &Fields) -> bool {
    fields.events > 0 && !fields.is_truncated
}

fn mistake(condition: &str, hint: &str) -> String {
    format!("Nothing meets the condition {condition}. {hint}")
}

/// The form's condition, if it has exactly one and does not negate it.
fn only(form: &Group) -> Option<&Condition> {
    match (form.join, &form.parts[..]) {
        (Join::All, [Part::Condition(only)]) => Some(only),
        _ => None,
    }
}

impl Analyzer {
    pub fn new(xpath: XPath) -> Self {
        Self {
            clauses: clauses::clauses(xpath.expr()),
            used_paths: clauses::used_paths(xpath.expr()),
            xpath,
        }
    }

    /// Like [`Diagnosis::doubts`], but from the learned fields alone, without counting things.
    pub fn doubts(&self, fields: &Fields) -> Vec<String> {
        [self.unknown_paths(fields), self.unlikely_values(fields)].concat()
    }

    /// A hint for each path that matches no learned field.
    pub fn unknown_paths(&self, fields: &Fields) -> Vec<String> {
        let paths = self.used_paths.iter().filter(|_| is_usable(fields));
        let mut hints: Vec<_> = paths
            .filter_map(|used| hints::for_path(&used.path, fields))
            .collect();
        hints.dedup();
        if fields.is_partial {
            let caveat = format!(" (Judged by a sample of {} things.)", fields.events);
            hints.iter_mut().for_each(|hint| *hint += &caveat);
        }
        hints
    }

    /// A hint for each condition whose value is a likely mistake.
    pub fn unlikely_values(&self, fields: &Fields) -> Vec<String> {
        let clauses = self.clauses.iter().filter(|_| is_usable(fields));
        let mistakes = clauses.filter_map(|clause| {
            let form = from_xpath(&clause.alone, fields)?;
            let condition = only(&form)?;
            let hint = hints::for_mistake(condition, fields)?;
            let is_sure = fields.knows_all_values(fields.get(&condition.field)?);
            is_sure.then(|| mistake(&form.words(), &hint))
        });
        mistakes.collect()
    }

    /// Adds an event to `counts`, and returns whether it matches.
    pub fn count(
        &self,
        event: &Document,
        environment: Environment,
        counts: &mut MatchCounts,
    ) -> bool {
        let focus = Focus::on(event.root().into());
        let evaluator = || Evaluator::new(environment, self.xpath.is_strict());
        let outcome = evaluator().boolean(self.xpath.expr(), focus);
        add(&mut counts.things, true);
        add(&mut counts.matching, outcome == Ok(true));
        add(&mut counts.over_budget, outcome == Err(OverBudget));

        let mut evaluator = evaluator();
        let mut holds = |expr| evaluator.boolean(expr, focus) == Ok(true);
        counts.path_counts.resize(self.used_paths.len(), 0);
        for (used, count) in self.used_paths.iter().zip(&mut counts.path_counts) {
            add(count, holds(&used.path));
        }
        if counts.matching == 0 && outcome.is_ok() {
            counts.clause_counts.resize(self.clauses.len(), (0, 0));
            for (clause, (alone, without)) in self.clauses.iter().zip(&mut counts.clause_counts) {
                add(alone, holds(&clause.alone));
                add(without, holds(&clause.without));
            }
        }
        outcome == Ok(true)
    }

    pub fn diagnose(&self, counts: &MatchCounts, fields: &Fields) -> Diagnosis {
        let mut diagnosis = Diagnosis::default();
        if counts.over_budget > 0 {
            return diagnosis;
        }
        for (used, &count) in self.used_paths.iter().zip(&counts.path_counts) {
            if count == 0 {
                let hint = hints::for_path(&used.path, fields);
                let is_new = |hint: &String| !diagnosis.hints.contains(hint);
                diagnosis.hints.extend(hint.filter(is_new));
            }
            if used.is_compared && count < counts.things {
                diagnosis.lacking.push(MissingField {
                    field: path::label("", &used.text),
                    things: counts.things - count,
                });
            }
        }
        if counts.matching == 0 {
            let counted = self.clauses.iter().zip(&counts.clause_counts);
            let clause_results = counted.map(|(clause, &(alone, without))| {
                let form = from_xpath(&clause.alone, fields);
                let words = form.as_ref().map(Group::words);
                let unmet = form.as_ref().and_then(only).filter(|_| alone == 0);
                let mistake = unmet.and_then(|unmet| hints::for_mistake(unmet, fields));
                ClauseResult {
                    condition: words.unwrap_or_else(|| clause.alone.to_string()),
                    alone,
                    without,
                    suspect: mistake.is_some(),
                    hint: mistake.or_else(|| hints::values_seen(unmet?, fields)),
                }
            });
            diagnosis.conditions = clause_results.collect();
        }
        diagnosis
    }
}

fn add(count: &mut u64, is_one: bool) {
    *count = count.saturating_add(is_one.into());
}

//! Evaluating conditions on the past, levels, the names of groups and the keys of causes.

use std::sync::Arc;

use super::budgets::Spender;
use super::results::{Fault, Matches, PastCondition};
use super::runner::{ExpressionRunner, Subject};
use crate::engine::inhibition::CauseKey;
use crate::engine::levels::HoldingLevels;
use crate::engine::rule::Rule;
use crate::xpath::{Moment, Value};

/// A longer name or key is cut, since it goes into an index.
const MAX_NAME_BYTES: usize = 1000;
/// One entry of `inhibited_by` names at most this many keys.
const MAX_CAUSE_KEYS: usize = 20;

/// Adds each candidate to the list of `matches` that its result calls for.
pub(super) fn match_candidates(
    runner: &mut ExpressionRunner,
    candidates: &[Arc<PastCondition>],
    subject: Subject,
    matches: &mut Matches,
) {
    for candidate in candidates {
        let id = candidate.subscription;
        // One batch may have matches from before and after an edit.
        let key = (
            Spender::subscription(id),
            ("candidate", matches.version.0 as usize),
        );
        let dialect = (&candidate.namespaces, candidate.strict);
        let is_known = |moment: &Moment| subject.past.iter().any(|(known, _)| known == moment);
        match runner.metered(key, &candidate.xpath, dialect, subject, |value| {
            value.boolean()
        }) {
            Ok(true) => matches.matched.push(id),
            Ok(false) if !candidate.moments.iter().all(is_known) => matches.undecided.push(id),
            Ok(false) => {}
            Err(_) => matches.over_budget.push(id),
        }
    }
    matches.matched.sort_unstable();
    matches.over_budget.sort_unstable();
}

pub(super) fn levels(
    runner: &mut ExpressionRunner,
    rule: &Rule,
    subject: Subject,
) -> Result<HoldingLevels, Fault> {
    let mut holding = HoldingLevels::default();
    for (position, level) in rule.levels.iter().enumerate() {
        if runner.evaluate_for(rule, ("level", position), &level.xpath, subject, |value| {
            value.boolean()
        })? {
            holding.insert(position);
        }
    }
    Ok(holding)
}

pub(super) fn group_name(
    runner: &mut ExpressionRunner,
    rule: &Rule,
    subject: Subject,
) -> Option<Result<String, Fault>> {
    let by = &rule.group.as_ref()?.by;
    Some(
        runner.evaluate_for(rule, ("group", 0), by, subject, |value| {
            as_name(&value.string())
        }),
    )
}

pub(super) fn cause_keys(
    runner: &mut ExpressionRunner,
    rule: &Rule,
    subject: Subject,
) -> Result<Vec<CauseKey>, Fault> {
    let names = |value: Value| match value {
        Value::Nodes(nodes) => (nodes.iter().take(MAX_CAUSE_KEYS))
            .map(|node| as_name(&node.text()))
            .collect(),
        other => vec![as_name(&other.string())],
    };
    let mut causes = Vec::new();
    for (position, inhibitor) in rule.inhibited_by.iter().enumerate() {
        if let Some(text) = &inhibitor.key {
            let keys =
                runner.evaluate_for(rule, ("inhibited_by", position), text, subject, names)?;
            causes.extend(keys.into_iter().map(|key| (inhibitor.subscription, key)));
        }
    }
    Ok(causes)
}

/// A value as the name of a group, or as a key.
fn as_name(value: &str) -> String {
    let name = value.trim();
    name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}

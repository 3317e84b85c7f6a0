//! Validating a subscription's expressions, and what they need: history, groups and causes.

use std::collections::{BTreeMap, BTreeSet};

use super::{Result, ServiceError, access, quotas};
use crate::engine::history::missing_history;
use crate::engine::inhibition::Inhibitor;
use crate::engine::levels::MAX_LEVELS;
use crate::engine::{Language, SourceRecord};
use crate::filter;
use crate::model::{Id, Mode, Span};
use crate::store::{Db, Subscription, SubscriptionRecord, User};
use crate::xpath::syntax::Expr;
use crate::xpath::{Moment, Requirement, XPath};

const MAX_INHIBITORS: usize = 20;
/// Each earlier event costs a lookup for every event that the subscription is evaluated on.
const MAX_MOMENTS: usize = 4;

fn invalid<T>(detail: impl ToString) -> Result<T> {
    Err(ServiceError::invalid(detail))
}

/// Whether the filter rules most events out before the expression is evaluated.
pub(super) fn is_indexed(xpath: &XPath) -> bool {
    if xpath.moments().is_empty() {
        return filter::is_indexed(xpath);
    }
    let necessary = xpath.without_past(Requirement::Exists);
    let mut is_constant = |part: &Expr| matches!(part, Expr::Literal(_) | Expr::Number(_));
    filter::is_indexed(&necessary) && necessary.expr().any_within(&mut is_constant)
}

/// Parses the subscription's expressions, sets the record's flags for matching, and adds the
/// expressions' size to `record.terms`.
pub(super) fn check_expressions(
    language: &Language,
    record: &mut SubscriptionRecord,
) -> Result<()> {
    let settings = &record.settings;
    if settings.levels.len() > MAX_LEVELS {
        return invalid(format!("levels: more than {MAX_LEVELS}"));
    }
    if settings.inhibited_by.len() > MAX_INHIBITORS {
        return invalid(format!("inhibited_by: more than {MAX_INHIBITORS}"));
    }
    let (mut moments, mut uses_now) = (BTreeSet::new(), false);
    for (key, text) in settings.expressions() {
        let xpath = language.parse(text, &settings.namespaces, settings.strict);
        let xpath = xpath.or_else(|error| invalid(format!("{key}: {error}")))?;
        record.terms += quotas::terms(text, &xpath);
        let own = xpath.moments();
        let reads_previous = own.contains(&Moment::Previous);
        match key {
            "xpath" => record.unindexed = !is_indexed(&xpath) || settings.group.is_some(),
            _ if own.is_empty() => {}
            "levels" if settings.group.is_some() => {
                return invalid(
                    "levels: they are evaluated on the group, which has no earlier events",
                );
            }
            "levels" if reads_previous && !moments.contains(&Moment::Previous) => {
                return invalid(
                    "levels: previous() needs a subscription that uses it too; try ago()",
                );
            }
            "restore_when" if reads_previous => {
                return invalid("restore_when: it can't use previous(); try ago()");
            }
            "levels" | "restore_when" => {}
            _ => return invalid(format!("{key}: it can't use previous() or ago()")),
        }
        moments.extend(own);
        uses_now |= xpath.uses_now();
    }
    if moments.len() > MAX_MOMENTS {
        return invalid(format!(
            "xpath: a subscription may read at most {MAX_MOMENTS} earlier events"
        ));
    }
    let is_about_changes = moments.contains(&Moment::Previous);
    let lasting = [
        ("hold", settings.hold > Span::ZERO),
        ("group", settings.group.is_some()),
    ];
    if let Some((key, _)) = lasting
        .iter()
        .find(|(_, is_set)| *is_set && is_about_changes)
    {
        return invalid(format!(
            "{key}: it needs a state that lasts, but previous() is about single changes; compare with ago() instead"
        ));
    }
    record.time_dependent = !is_about_changes && (uses_now || !moments.is_empty());
    record.moments = Vec::from_iter(moments);
    Ok(())
}

pub(super) async fn readable_sources(db: &mut Db, user: &User) -> Result<Vec<SourceRecord>> {
    let mut sources = db.sources().await?;
    sources.retain(|source| access::may_read_type(user, &source.event_type));
    Ok(sources)
}

/// The sources that the subscription can hear from.
pub(super) fn covered_sources<'s>(
    sources: &'s [SourceRecord],
    settings: &Subscription,
) -> Vec<&'s SourceRecord> {
    let covered = sources.iter().filter(|source| {
        source.retire_at.is_none()
            && (settings.event_type.as_ref()).is_none_or(|own| *own == source.event_type)
            && (settings.sources.is_empty() || settings.sources.contains(&source.name))
    });
    covered.collect()
}

/// Checks that the sources and the causes that these subscriptions need are there. `stored` has the
/// causes of the one that is being edited.
pub(super) async fn check_needs(
    db: &mut Db,
    user: &User,
    records: &mut [SubscriptionRecord],
    stored: &[Inhibitor],
) -> Result<()> {
    let sources = match records.iter().any(needs_sources) {
        true => readable_sources(db, user).await?,
        false => Vec::new(),
    };
    for record in records {
        if needs_sources(record) {
            check_sources(&sources, record)?;
        }
        check_causes(db, record, stored).await?;
    }
    Ok(())
}

fn looks_back(record: &SubscriptionRecord) -> bool {
    record.moments.iter().any(|moment| moment.span().is_some())
}

fn needs_sources(record: &SubscriptionRecord) -> bool {
    !record.settings.paused && (looks_back(record) || record.settings.group.is_some())
}

/// Checks that the sources, which are those that the user may read, offer what the subscription needs.
fn check_sources(sources: &[SourceRecord], record: &SubscriptionRecord) -> Result<()> {
    let (settings, looks_back) = (&record.settings, looks_back(record));
    let covered = covered_sources(sources, settings);
    let are_streams =
        !covered.is_empty() && covered.iter().all(|source| source.mode == Mode::Stream);
    if settings.group.is_some() && are_streams {
        return invalid("group: a stream's events are told once, and have no state to count");
    }
    let reasons = Vec::from_iter(
        covered
            .iter()
            .filter_map(|one| missing_history(one, &record.moments)),
    );
    match reasons.first() {
        _ if looks_back && covered.is_empty() => {
            invalid("xpath: ago() needs a source that keeps history, and it has none")
        }
        // Without a type, the expression itself may pick the things that have history.
        Some(reason) if settings.event_type.is_some() || reasons.len() == covered.len() => invalid(
            format!("xpath: {reason}; an admin can set the source's `history`"),
        ),
        _ => Ok(()),
    }
}

/// Checks that each cause is another subscription of the same owner, and that none leads back to
/// this one. A cause in `stored`, which was valid once, is dropped if it has since gone.
async fn check_causes(
    db: &mut Db,
    record: &mut SubscriptionRecord,
    stored: &[Inhibitor],
) -> Result<()> {
    let inhibitors = &mut record.settings.inhibited_by;
    if inhibitors.is_empty() {
        return Ok(());
    }
    let named = Vec::from_iter(BTreeSet::from_iter(
        inhibitors.iter().map(|one| one.subscription),
    ));
    let mut causes = db.subscriptions_by_id(&named).await?;
    causes.retain(|cause| cause.owner == record.owner && cause.deleted_at.is_none());
    let exists = |id: Id| causes.iter().any(|cause| cause.id == id);
    inhibitors.retain(|one| {
        exists(one.subscription)
            || stored
                .iter()
                .all(|old| old.subscription != one.subscription)
    });
    if !inhibitors.iter().all(|one| exists(one.subscription)) {
        return invalid("inhibited_by: one of them is not a subscription of the same owner");
    }
    if let Some(cause) = causes
        .iter()
        .find(|cause| cause.moments.contains(&Moment::Previous))
    {
        return invalid(format!(
            "inhibited_by: “{}” is about single changes, so its incidents are never open",
            cause.settings.name
        ));
    }
    // Nothing refers to a new subscription yet.
    if record.id == Id::default() {
        return Ok(());
    }
    let mut inhibitors_of = BTreeMap::from_iter(db.inhibitors_of(record.owner).await?);
    let mut reached = inhibitors.clone();
    while let Some(next) = reached.pop() {
        if next.subscription == record.id {
            return invalid(
                "inhibited_by: that would be a cycle, in which the subscriptions could hide each other",
            );
        }
        reached.extend(inhibitors_of.remove(&next.subscription).unwrap_or_default());
    }
    Ok(())
}

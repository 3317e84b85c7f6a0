//! The quotas that are checked when something is saved. Only what grows is refused, so an owner who
//! is past a quota that has been lowered keeps what they have, and can reduce it.

use std::collections::BTreeSet;

use super::{Result, ServiceError, Services, access};
use crate::model::Id;
use crate::store::{Db, SubscriptionRecord, SubscriptionUsage, User};
use crate::xpath::XPath;
use crate::xpath::syntax::Expr;

/// This much of an expression's text counts as a term, for its names and values.
const BYTES_PER_TERM: usize = 32;

/// A measure of the memory that an expression takes once compiled: its paths, its function calls and
/// the length of its text.
pub(super) fn terms(text: &str, xpath: &XPath) -> i64 {
    fn count(expr: &Expr) -> i64 {
        let own = match expr {
            Expr::Path(path) => 1 + path.predicates().map(count).sum::<i64>(),
            Expr::Call(..) => 1,
            _ => 0,
        };
        own + expr.operands().into_iter().map(count).sum::<i64>()
    }
    count(xpath.expr()) + text_terms(text.len())
}

pub(super) fn text_terms(bytes: usize) -> i64 {
    (bytes / BYTES_PER_TERM) as i64
}

fn usage(record: &SubscriptionRecord) -> SubscriptionUsage {
    SubscriptionUsage {
        subscriptions: 1,
        unindexed: record.unindexed.into(),
        terms: record.terms,
    }
}

/// Refuses a request whose subscriptions so far have too many terms by themselves.
pub(super) fn check_terms(services: &Services, user: &User, terms: i64) -> Result<()> {
    let added = SubscriptionUsage {
        terms,
        ..SubscriptionUsage::default()
    };
    match access::has_quotas(user) {
        true => check_growth(services, added, added),
        false => Ok(()),
    }
}

/// Checks the quotas after `saved` have been written. `replaced` is the one that an edit began with.
pub(super) async fn check_subscriptions(
    services: &Services,
    db: &mut Db,
    user: &User,
    saved: &[SubscriptionRecord],
    replaced: Option<&SubscriptionRecord>,
) -> Result<()> {
    if !access::has_quotas(user) {
        return Ok(());
    }
    for owner in BTreeSet::from_iter(saved.iter().map(|record| record.owner)) {
        let added = saved.iter().map(|record| (record, 1));
        let mut growth = SubscriptionUsage::default();
        for (record, sign) in added.chain(replaced.map(|record| (record, -1))) {
            let (one, sign) = (usage(record), sign * i64::from(record.owner == owner));
            growth.subscriptions += sign * one.subscriptions;
            growth.unindexed += sign * one.unindexed;
            growth.terms += sign * one.terms;
        }
        check_growth(services, db.subscription_usage(owner).await?, growth)?;
    }
    Ok(())
}

fn check_growth(
    services: &Services,
    used: SubscriptionUsage,
    growth: SubscriptionUsage,
) -> Result<()> {
    let quotas = services.settings.quotas;
    for (used, growth, quota, what) in [
        (
            used.subscriptions,
            growth.subscriptions,
            quotas.subscriptions,
            "subscriptions",
        ),
        (
            used.unindexed,
            growth.unindexed,
            quotas.unindexed_subscriptions,
            "subscriptions that are slow to match",
        ),
        (
            used.terms,
            growth.terms,
            quotas.expression_terms,
            "terms in the conditions of your subscriptions (a term is a path, a function call or 32 bytes of text)",
        ),
    ] {
        if growth > 0 && used > quota.into() {
            return Err(refusal(quota, what));
        }
    }
    Ok(())
}

/// Checks that `owner` may have one more channel.
pub(super) async fn check_new_channel(
    services: &Services,
    db: &mut Db,
    user: &User,
    owner: Id,
) -> Result<()> {
    let quota = services.settings.quotas.channels;
    match access::has_quotas(user) && db.channel_usage(owner).await? >= quota.into() {
        true => Err(refusal(quota, "channels")),
        false => Ok(()),
    }
}

fn refusal(quota: u32, what: &str) -> ServiceError {
    ServiceError::Forbidden(format!(
        "you may have at most {quota} {what}, counting those of any team that you have made or taken over; an admin can raise the limit"
    ))
}

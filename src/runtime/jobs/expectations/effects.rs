//! Carrying out the controller's decisions.

use crate::engine::{Changeset, Detail, Throttle};
use crate::model::{Id, NoticeKind};
use crate::qoi::{Action, Effect, Excess, Feedback};
use crate::runtime::quality::Quality;
use crate::runtime::writer::Transaction;
use crate::store::quality::SourceAdaptation;
use crate::store::{Result, Tx};

pub(super) async fn carry_out(
    transaction: &mut Transaction<'_>,
    quality: &Quality,
    effect: &Effect,
) -> Result<()> {
    let tx = &mut transaction.tx;
    match effect {
        Effect::Act(action) => act(transaction, quality, action).await,
        Effect::Log(entry) => tx.log_adaptation(entry).await,
        Effect::Notify {
            subscription,
            expectation,
        } => notify(transaction, *subscription, expectation).await,
        Effect::Degrade {
            subscription,
            degraded,
        } => tx.set_degraded(*subscription, *degraded).await,
        Effect::StoreExpectations {
            subscription,
            state,
        } => tx.put_expectation_state(*subscription, state.clone()).await,
        Effect::StoreSource { source, record } => tx.put_source_quality(source, record).await,
        Effect::Sample(sample) => tx.add_sample(sample).await,
    }
}

async fn act(transaction: &mut Transaction<'_>, quality: &Quality, action: &Action) -> Result<()> {
    let (tx, now) = (&mut transaction.tx, transaction.now);
    match action {
        Action::SetPeriod { source, period } => {
            steer(tx, quality, source, |one| one.period = Some(*period)).await
        }
        Action::Advise { source, advice } => {
            steer(tx, quality, source, |one| one.advice.clone_from(advice)).await
        }
        // Each thing gets its new leader when either source next reports it.
        Action::SetLeader { event_type, source } => {
            if !tx.prefer_source(event_type, source.as_deref()).await? {
                quality.with_controller(|controller, now| {
                    controller.handle_failure(action, "the source has been removed", now)
                });
            }
            Ok(())
        }
        Action::Limit {
            subscription,
            limit,
        } => {
            let throttle = limit.map(|limit| Throttle {
                gap: limit.gap,
                merges: limit.excess == Excess::Merge,
            });
            tx.set_throttle(*subscription, throttle, now).await
        }
        Action::Expedite { subscription, pace } => {
            tx.set_expedited(*subscription, *pace, now).await
        }
    }
}

/// Changes what is asked of a source. This node follows at once, and the others when they next sync.
pub(super) async fn steer(
    tx: &mut Tx,
    quality: &Quality,
    source: &str,
    change: impl FnOnce(&mut SourceAdaptation),
) -> Result<()> {
    let mut steering = SourceAdaptation::none(source);
    quality.steering.send_modify(|all| {
        let own = all.entry(source.to_owned()).or_insert(steering.clone());
        change(own);
        steering.clone_from(own);
    });
    tx.put_source_adaptation(&steering).await
}

async fn notify(
    transaction: &mut Transaction<'_>,
    subscription: Id,
    feedback: &Feedback,
) -> Result<()> {
    let tx = &mut transaction.tx;
    let Some(rule) = tx.rules(&[subscription]).await?.pop() else {
        return Ok(());
    };
    let detail = Detail {
        expectation: Some(serde_json::json!(feedback)),
        ..Detail::default()
    };
    let audience = Vec::from_iter(rule.channels.iter().map(|channel| (*channel, &rule)));
    let event_type = rule.event_type.as_deref().unwrap_or_default();
    let (about, mut ids) = ((event_type, feedback.state.into_str()), tx.ids());
    let mut changeset =
        Changeset::announcement(NoticeKind::Expectation, about, &detail, &audience, &mut ids);
    tx.use_ids(ids)?;
    transaction.write(&mut changeset).await
}

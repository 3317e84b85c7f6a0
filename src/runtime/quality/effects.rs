//! What the controller's decisions really do.

use crate::engine::{Detail, Throttle};
use crate::model::{Id, NoticeKind};
use crate::qoi::{Action, Effect, Excess, Feedback};
use crate::runtime::writer::Batch;
use crate::store::Result;
use crate::store::quality::Steering;

impl Batch<'_> {
    pub(super) async fn carry_out(&mut self, effect: &Effect) -> Result<()> {
        match effect {
            Effect::Act(action) => self.act(action).await,
            Effect::Log(entry) => self.tx.log_adaptation(entry).await,
            Effect::Tell {
                subscription,
                expectation,
            } => self.tell_of_expectation(*subscription, expectation).await,
            Effect::Degrade {
                subscription,
                degraded,
            } => self.tx.set_degraded(*subscription, *degraded).await,
            Effect::StoreStanding {
                subscription,
                standing,
            } => self.tx.put_standing(*subscription, standing.clone()).await,
            Effect::StoreSource { source, record } => {
                self.tx.put_source_quality(source, record).await
            }
            Effect::Sample(sample) => self.tx.add_sample(sample).await,
        }
    }

    async fn act(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::SetPeriod { source, period } => {
                self.steer(source, |steering| steering.period = Some(*period))
                    .await
            }
            Action::Advise { source, advice } => {
                self.steer(source, |steering| steering.advice.clone_from(advice))
                    .await
            }
            // Each thing changes hands when either source next reports it.
            Action::Lead { event_type, source } => {
                if !self.tx.prefer_source(event_type, source.as_deref()).await? {
                    let now = self.now;
                    self.writer.quality.feed(now, |controller| {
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
                self.tx
                    .set_throttle(*subscription, throttle, self.now)
                    .await
            }
            Action::Hasten { subscription, pace } => {
                self.tx.set_hastened(*subscription, *pace, self.now).await
            }
        }
    }

    /// This node follows at once, and the others when they next look.
    pub(super) async fn steer(
        &mut self,
        source: &str,
        change: impl FnOnce(&mut Steering),
    ) -> Result<()> {
        let mut steering = Steering::none(source);
        self.writer.quality.steering.send_modify(|all| {
            let own = all.entry(source.to_owned()).or_insert(steering.clone());
            change(own);
            steering.clone_from(own);
        });
        self.tx.put_steering(&steering).await
    }

    async fn tell_of_expectation(&mut self, subscription: Id, feedback: &Feedback) -> Result<()> {
        let Some(rule) = self.tx.rules(&[subscription]).await?.pop() else {
            return Ok(());
        };
        let detail = Detail {
            expectation: Some(serde_json::json!(feedback)),
            ..Detail::default()
        };
        let audience: Vec<_> = rule
            .channels
            .iter()
            .map(|channel| (*channel, &rule))
            .collect();
        let event_type = rule.event_type.as_deref().unwrap_or_default();
        self.announce(
            NoticeKind::Expectation,
            event_type,
            feedback.state.into_str(),
            &detail,
            &audience,
        )
        .await
    }
}

//! What pages, the API and links ask of the controller, on whichever node it runs.

use std::collections::HashMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Observation;
use super::negotiation::Negotiator;
use crate::cluster::SingletonJob;
use crate::model::{Id, Span};
use crate::qoi::{
    Advice, Declaration, Declared, Feedback, Forecast, GLOBAL_PROPERTIES, Invalid, Profile, Range,
    Subscriber,
};
use crate::runtime::Runtime;
use crate::runtime::writer::Writer;
use crate::sources::Pulse;
use crate::store::Result;

/// The controller's own refusal is inside; a failure to reach it, outside.
type Refusable<T> = Result<std::result::Result<T, Invalid>>;

#[derive(Serialize, Deserialize)]
pub(super) enum Question {
    Observe(Vec<Observation>),
    Negotiate,
    Assess(Vec<i64>),
    Profiles(String),
    Required {
        event_type: String,
        property: String,
    },
    DryRun(Subscriber),
    Declare {
        source: String,
        declaration: Declaration,
    },
    Pulse(String),
    NextPulse(Span),
}

/// How a subscription's expectations stand.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Assessment {
    /// In the order written.
    pub expectations: Vec<Feedback>,
    /// Of the time that it has had an active expectation, the share with a satisfied one.
    pub satisfied_share: Option<f64>,
}

impl Negotiator {
    pub async fn answer(&self, question: Question) -> Result<Value> {
        let (quality, now) = (&self.writer.quality, self.writer.now());
        Ok(match question {
            Question::Observe(observations) => {
                observations
                    .into_iter()
                    .for_each(|one| quality.take(one, now));
                Value::Null
            }
            Question::Negotiate => json!(self.negotiate().await?),
            Question::Assess(ids) => {
                let controller = quality.controller();
                let assess = |id| Assessment {
                    expectations: controller.expectations(Id(id), now),
                    satisfied_share: controller.satisfied_share(Id(id), now),
                };
                json!(Vec::from_iter(ids.into_iter().map(assess)))
            }
            Question::Profiles(event_type) => json!(quality.controller().profiles(&event_type)),
            Question::Required {
                event_type,
                property,
            } => {
                json!(quality.controller().required(&event_type, &property))
            }
            Question::DryRun(subscriber) => {
                json!(tokio::task::block_in_place(|| quality
                    .controller()
                    .dry_run(subscriber, now)))
            }
            Question::Declare {
                source,
                declaration,
            } => {
                self.negotiate().await?;
                let now = self.writer.now();
                let taken = quality.feed(now, |controller| {
                    controller.handle_declaration(&source, declaration, now)
                });
                self.negotiate().await?;
                json!(taken.map(|()| quality.advice(&source)))
            }
            Question::Pulse(source) => json!(
                quality
                    .pulses
                    .borrow()
                    .get(&source)
                    .copied()
                    .unwrap_or_default()
            ),
            Question::NextPulse(patience) => {
                let mut pulses = quality.pulses.subscribe();
                tokio::time::timeout(patience.duration(), pulses.changed())
                    .await
                    .ok();
                Value::Null
            }
        })
    }
}

impl Writer {
    pub(super) async fn ask<A: DeserializeOwned>(&self, question: Question) -> Result<A> {
        self.cluster
            .call(SingletonJob::Expectations, question)
            .await
    }

    /// Replaces what a publisher offers, durably. Returns the advice that it has then.
    pub async fn declare(&self, source: &str, declaration: Declaration) -> Refusable<Vec<Advice>> {
        let source = source.to_owned();
        self.ask(Question::Declare {
            source,
            declaration,
        })
        .await
    }
}

impl Runtime {
    /// Returns once the controller has decided on all that it has been told, or can't be reached.
    pub async fn negotiate(&self) {
        if let Err(error) = self.writer.ask::<()>(Question::Negotiate).await {
            tracing::warn!("{error}");
        }
    }

    /// Empty while the controller is starting, or moving to another node.
    pub async fn assess(&self, subscriptions: Vec<Id>) -> HashMap<Id, Assessment> {
        if subscriptions.is_empty() {
            return HashMap::new();
        }
        let ids = subscriptions.iter().map(|id| id.0).collect();
        let assessments: Result<Vec<_>> = self.writer.ask(Question::Assess(ids)).await;
        subscriptions
            .into_iter()
            .zip(assessments.unwrap_or_default())
            .collect()
    }

    /// What is on offer for a type, by rank.
    pub async fn profiles(&self, event_type: &str) -> Result<Vec<Profile>> {
        self.writer
            .ask(Question::Profiles(event_type.to_owned()))
            .await
    }

    /// The distinct ranges that are required of a type's sources.
    pub async fn required(&self, event_type: &str, property: &str) -> Result<Vec<Range>> {
        let (event_type, property) = (event_type.to_owned(), property.to_owned());
        self.writer
            .ask(Question::Required {
                event_type,
                property,
            })
            .await
    }

    pub async fn dry_run(&self, subscriber: Subscriber) -> Refusable<Forecast> {
        // Before it travels as JSON, which has no infinity.
        let qoi = &self.writer.settings.qoi;
        if let Err(invalid) =
            qoi.check_expectations(Some(&subscriber.event_type), &subscriber.expectations)
        {
            return Ok(Err(invalid));
        }
        self.writer.ask(Question::DryRun(subscriber)).await
    }

    pub async fn declare(&self, source: &str, declaration: Declaration) -> Refusable<Vec<Advice>> {
        self.writer.declare(source, declaration).await
    }

    pub fn advice(&self, source: &str) -> Vec<Advice> {
        self.writer.quality.advice(source)
    }

    pub fn observe(&self, observation: Observation) {
        self.writer.observe(observation)
    }

    /// For a downstream broker: the pulse and the capabilities of the source that leads a type.
    pub async fn offer(&self, event_type: &str) -> Result<(Pulse, Declaration)> {
        let profiles = self.profiles(event_type).await?;
        let Some(lead) = profiles
            .iter()
            .find(|profile| profile.leads)
            .or(profiles.first())
        else {
            return Ok(Default::default());
        };
        let declared = lead.capabilities.iter().filter_map(|capability| {
            let reach = capability.reach.unwrap_or_default();
            let value = match capability.property.as_str() {
                "sampling_rate" if reach.max.is_some() => None,
                // These are measured anew at each broker.
                "sampling_rate" | "latency" | "age" | "completeness" | "alternatives" => {
                    return None;
                }
                name if GLOBAL_PROPERTIES.contains(&name) => return None,
                _ => Some(capability.value),
            };
            let declared = Declared {
                value,
                min: reach.min,
                max: reach.max,
                cost: capability.cost,
            };
            Some((capability.property.clone(), declared))
        });
        let declared = declared.collect();
        Ok((
            self.writer
                .ask(Question::Pulse(lead.source.clone()))
                .await?,
            declared,
        ))
    }

    /// Returns when any source has had another view, or after `patience`.
    pub async fn next_pulse(&self, patience: Span) -> Result<()> {
        self.writer.ask(Question::NextPulse(patience)).await
    }
}

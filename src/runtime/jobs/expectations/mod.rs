//! The job that runs the expectation controller of [`crate::qoi`], and answers requests to it.

mod coverage;
mod effects;
mod negotiation;

use std::future::ready;

use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Calls, Handlers};
use crate::model::Id;
use crate::qoi::Controller;
use crate::runtime::quality::requests::*;
use crate::runtime::writer::Writer;
use negotiation::Negotiator;

/// Starts from what is stored, because another node may have run the controller until now.
pub(in crate::runtime) async fn run(writer: Writer, calls: Calls, stop: CancellationToken) {
    let (writer, quality) = (&writer, &writer.quality);
    *quality.controller() = Controller::new(writer.settings.qoi.clone());
    let negotiator = &Negotiator::new(writer);
    let handlers = Handlers::default()
        .on(|Negotiate| negotiator.negotiate())
        .on(|Observe(observations)| {
            observations.into_iter().for_each(|one| quality.record(one));
            ready(Ok(()))
        })
        .on(|Assess(ids)| {
            let (controller, now) = (quality.controller(), writer.now());
            let assess = |id| Assessment {
                expectations: controller.expectations(Id(id), now),
                satisfied_share: controller.satisfied_share(Id(id), now),
            };
            ready(Ok(ids.into_iter().map(assess).collect()))
        })
        .on(|GetProfiles(event_type)| ready(Ok(quality.controller().profiles(&event_type))))
        .on(|GetRequired(event_type, property)| {
            ready(Ok(quality.controller().required(&event_type, &property)))
        })
        .on(|DryRun(subscriber)| async move {
            coverage::read_if_unknown(writer, &subscriber.event_type).await?;
            let dry_run = || quality.controller().dry_run(subscriber, writer.now());
            Ok(block_in_place(dry_run))
        })
        .on(|Declare(source, declaration)| async move {
            negotiator.negotiate().await?;
            let accepted = quality.with_controller(|controller, now| {
                controller.handle_declaration(&source, declaration, now)
            });
            negotiator.negotiate().await?;
            Ok(accepted.map(|()| quality.advice(&source)))
        })
        .on(|GetSourceStats(source)| {
            let stats = quality.source_stats.borrow().get(&source).copied();
            ready(Ok(stats.unwrap_or_default()))
        })
        .on(|AwaitView(timeout)| async move {
            let mut stats = quality.source_stats.subscribe();
            tokio::time::timeout(timeout.duration(), stats.changed())
                .await
                .ok();
            Ok(())
        });
    let work = async {
        stop.run_until_cancelled(negotiator.run()).await;
    };
    calls.answer_during(work, handlers).await
}

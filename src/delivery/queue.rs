//! Claiming the front of channels' queues of reports, many channels in one transaction.
//!
//! In a cluster, a claim reserves the whole queue for one node, which keeps the queue in order and
//! sends nothing twice. The claim ends when the channel is next planned or the node is evicted.

use std::collections::{BTreeSet, HashMap};

use super::attempts::{self, StuckReports};
use super::channel::{Batching, ChannelKindExt, SendOutcome, Transport, batching};
use super::reports::NewReports;
use super::{channel_health, retry};
use crate::engine::reporting::{self, Plan};
use crate::model::{Id, Time};
use crate::store::{
    Channel, ChannelPlan, ChannelState, Db, Owner, ReportRecord, ReportState, Result, Tx, User,
    UserStatus,
};

pub(super) struct OutgoingReport {
    pub report: ReportRecord,
    pub channel: Channel,
    pub owner: Owner,
}

#[derive(Default)]
pub(super) struct Claims {
    /// By channel, the report to send now.
    pub outgoing: HashMap<Id, OutgoingReport>,
    /// The channels whose new reports did not fit the transaction.
    pub postponed: BTreeSet<Id>,
    /// The channels whose long queues of notices took that room.
    pub long_queues: BTreeSet<Id>,
    /// When the first of the other channels next needs attention.
    pub next_due: Option<Time>,
}

/// Creates the reports that are due on these channels, and claims for `node` those channels that
/// have one to send now. Stores when each next needs attention.
pub(super) async fn claim(
    tx: &mut Tx,
    ids: &[Id],
    stuck: &StuckReports,
    node: Option<Id>,
    now: Time,
) -> Result<Claims> {
    let mut channels = tx.unclaimed_channels(ids, node).await?;
    channels.sort_by_cached_key(|channel| ids.iter().position(|id| *id == channel.id));
    let owners = BTreeSet::from_iter(channels.iter().map(|channel| channel.owner));
    let owners = tx.owners_by_id(&Vec::from_iter(owners)).await?;
    let mut notice_queues = tx.notice_queues_of(ids).await?;
    let mut report_queues = tx.pending_reports_of(ids).await?;
    let mut new = NewReports::load(tx, &Vec::from_iter(notice_queues.keys().copied())).await?;

    let (mut claims, mut plans, mut refused) = (Claims::default(), Vec::new(), Vec::new());
    for channel in channels {
        let (id, owner) = (channel.id, &owners[&channel.owner]);
        if !is_sent_to(tx, &channel, now).await? {
            plans.push(ChannelPlan::idle(id));
            continue;
        }
        let waiting = notice_queues.remove(&id).unwrap_or_default();
        let receiver = channel.kind.receiver();
        let plan = reporting::plan(&waiting, receiver, owner.profile, &owner.zone(), now);
        if !plan.due.is_empty() && !new.has_room_for(id) {
            claims.postponed.insert(id);
            continue;
        }
        if !plan.due.is_empty() && !new.has_short_queue(id) {
            claims.long_queues.insert(id);
        }
        let mut queue = report_queues.remove(&id).unwrap_or_default();
        extend_queue(tx, &mut new, &channel, &mut queue, &plan, now).await?;
        let (report, due_at) = front(queue, &plan, stuck.get(&id), now);
        let mut sender = None;
        match report {
            None => claims.expect_work_at(due_at),
            Some(mut report) => match refusal(tx, &channel).await? {
                // The channel stays due, so the outbox comes back for the rest of its queue.
                Some(refusal) => {
                    report.state = ReportState::Failed;
                    refused.push((report, refusal));
                    claims.expect_work_at(due_at);
                }
                None => {
                    let outgoing = OutgoingReport {
                        report,
                        channel,
                        owner: owner.clone(),
                    };
                    claims.outgoing.insert(id, outgoing);
                    sender = node;
                }
            },
        }
        plans.push(ChannelPlan { id, due_at, sender });
    }
    new.store(tx).await?;
    attempts::store(tx, &mut refused, now).await?;
    tx.plan_channels(&plans).await?;
    Ok(claims)
}

impl Claims {
    fn expect_work_at(&mut self, at: Option<Time>) {
        self.next_due = self.next_due.into_iter().chain(at).min();
    }
}

/// Whether the outbox handles the channel's queue for now.
async fn is_sent_to(tx: &mut Tx, channel: &Channel, now: Time) -> Result<bool> {
    match channel.state {
        _ if channel.kind.info().transport == Transport::Pull => Ok(false),
        ChannelState::Disabled | ChannelState::Unverified => {
            // Clear the backoff, so that reports go out as soon as the channel is enabled or verified.
            channel_health::end_backoff(tx, channel.id, now).await?;
            Ok(false)
        }
        ChannelState::Active | ChannelState::Deleted => Ok(true),
    }
}

/// If notices are due, brings the front's retry forward, and adds a report of them to the queue.
async fn extend_queue(
    tx: &mut Tx,
    new: &mut NewReports,
    channel: &Channel,
    queue: &mut Vec<ReportRecord>,
    plan: &Plan,
    now: Time,
) -> Result<()> {
    if plan.due.is_empty() {
        return Ok(());
    }
    // No report is added behind one that is due, or to a queue of two. A slow or dead receiver
    // thus gets a few full reports instead of a backlog of small ones.
    let has_room = match &queue[..] {
        [] => true,
        [retried] => retried.schedule.due_at > now,
        _ => false,
    };
    if let Some(front) = queue.first_mut() {
        front.schedule = retry::expedited(front.schedule, now);
        new.changed.push(front.clone());
    }
    if has_room {
        queue.extend(new.create(tx, channel, &plan.due, now).await?);
    }
    Ok(())
}

/// The report to send now, if any, and when the channel is due.
///
/// If the first report is `stuck`, the second is returned. Its outcome shows whether the receiver
/// refuses every report, or only that one.
fn front(
    queue: Vec<ReportRecord>,
    plan: &Plan,
    stuck: Option<&Id>,
    now: Time,
) -> (Option<ReportRecord>, Option<Time>) {
    if let [first, second, ..] = &queue[..]
        && Some(&first.id) == stuck
    {
        return (Some(second.clone()), Some(now));
    }
    let first = queue.into_iter().next();
    let due_at = (first.iter().map(|report| report.schedule.due_at))
        .chain(plan.next)
        .min();
    (first.filter(|report| report.schedule.due_at <= now), due_at)
}

/// Returns a refusal if the channel is deleted, or a disabled user would read its reports.
/// A disabled owner's webhooks carry on, because they must close their incidents. So does a deleted
/// pager, for as long as it has its key.
pub(super) async fn refusal(db: &mut Db, channel: &Channel) -> Result<Option<SendOutcome>> {
    let info = channel.kind.info();
    let for_people = batching(channel.kind, &channel.settings) == Batching::Abridged;
    let reason = if channel.state == ChannelState::Deleted && channel.secret.is_none() {
        "the channel is deleted"
    } else if for_people && is_disabled(db.user(channel.owner).await?) {
        "the channel's owner is disabled"
    } else if info.transport == Transport::Mail && is_disabled_address(db, &channel.address).await?
    {
        "the address is that of a disabled user"
    } else {
        return Ok(None);
    };
    Ok(Some(SendOutcome::refused(format!("not sent: {reason}"))))
}

fn is_disabled(user: Option<User>) -> bool {
    user.is_some_and(|user| user.status == UserStatus::Disabled)
}

pub(super) async fn is_disabled_address(db: &mut Db, address: &str) -> Result<bool> {
    Ok(is_disabled(
        db.user_by_email(&address.to_lowercase()).await?,
    ))
}

//! Keeping owners within their quotas of reminders and of waiting notices.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use crate::delivery::{mail_owner, queue_system_mail};
use crate::engine::quotas::{Backlog, min_repeat};
use crate::model::wording::grouped;
use crate::model::{Id, Span, Time};
use crate::runtime::writer::Writer;
use crate::store::{ChannelState, Result, Tx, WaitingCount};

/// An owner who hovers around the quota of reminders is not mailed each time.
const MIN_MAIL_INTERVAL: Span = Span::days(1);
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// Counting reads every row, so the pause after it is this multiple of its duration.
const PAUSE_FACTOR: u32 = 50;

fn pause_after(began: Instant) -> Duration {
    (began.elapsed() * PAUSE_FACTOR).max(MIN_PAUSE)
}

#[derive(Default)]
pub(in crate::runtime) struct ReminderLimits {
    /// When each quota owner's reminders are next counted.
    next_counts: HashMap<Id, Instant>,
    /// When they were last told that their reminders are slowed.
    mailed_at: HashMap<Id, Time>,
}

impl ReminderLimits {
    /// Sets the shortest time between reminders, for the owners who have timers due by `at`.
    pub async fn update(&mut self, writer: &Writer, at: Time) -> Result<()> {
        self.next_counts.retain(|_, next| Instant::now() < *next);
        let mut owners = (writer.store.read().await?.quota_owners_with_reminders(at)).await?;
        owners.retain(|owner| !self.next_counts.contains_key(owner));
        for owner in owners {
            let (mut db, began) = (writer.store.read().await?, Instant::now());
            let quota = writer.settings.max_reminders_per_minute;
            let needed = min_repeat(db.reminder_loads(owner).await?, quota);
            let stored = db.min_repeat(owner).await?;
            drop(db);
            self.next_counts
                .insert(owner, Instant::now() + pause_after(began));
            if needed != stored {
                let mut tx = writer.store.write().await?;
                tx.set_min_repeat(owner, needed).await?;
                if needed < stored {
                    tx.replan_reminders(owner, needed, writer.now()).await?;
                }
                let now = writer.now();
                self.mailed_at.retain(|_, at| now - *at < MIN_MAIL_INTERVAL);
                let is_news = stored == Span::ZERO && !self.mailed_at.contains_key(&owner);
                if is_news {
                    tell_of_slowing(writer, &mut tx, owner, needed).await?;
                }
                tx.commit().await?;
                self.mailed_at.extend(is_news.then_some((owner, now)));
            }
        }
        Ok(())
    }
}

async fn tell_of_slowing(writer: &Writer, tx: &mut Tx, owner: Id, min_repeat: Span) -> Result<()> {
    let paragraphs = vec![
        format!(
            "The open incidents of you and your teams would make over {} reminders a minute, so each is now repeated at most every {}.",
            grouped(writer.settings.max_reminders_per_minute as usize),
            Span::seconds((min_repeat.0 + 999) / 1000),
        ),
        "Other notices are not delayed. Reminders get back their pace once fewer incidents are open and unacknowledged.".to_owned(),
    ];
    let mut addresses = BTreeSet::new();
    for sharing in tx.owners_sharing_quotas(owner).await? {
        addresses.extend(tx.addresses_of(sharing).await?);
    }
    for address in addresses {
        let subject = "Your reminders are slowed".to_owned();
        let action = ("See your incidents", writer.settings.urls.page("/"));
        queue_system_mail(tx, &address, subject, paragraphs.clone(), Some(action)).await?;
    }
    Ok(())
}

pub(super) async fn run(writer: Writer) {
    let mut backlogs = HashMap::new();
    loop {
        let began = Instant::now();
        if let Err(error) = limit_backlogs(&writer, &mut backlogs).await {
            tracing::error!(%error, "waiting notices could not be counted");
        }
        tokio::time::sleep(pause_after(began).min(Duration::from_secs(30))).await;
    }
}

/// Disables the channels that keep an owner past the quota of waiting notices. `backlogs` is what
/// the last call found, by quota owner.
pub(in crate::runtime) async fn limit_backlogs(
    writer: &Writer,
    backlogs: &mut HashMap<Id, Backlog>,
) -> Result<()> {
    let (quota, now) = (writer.settings.max_waiting_notices, writer.now());
    let counts = writer.store.read().await?.waiting_counts().await?;
    let mut totals: HashMap<Id, i64> = HashMap::new();
    for count in &counts {
        *totals.entry(count.quota_owner).or_default() += count.notices;
    }
    totals.retain(|_, total| *total > quota.into());
    let next = |(owner, total)| {
        (
            owner,
            Backlog::after(backlogs.get(&owner).copied(), total, now),
        )
    };
    *backlogs = totals.into_iter().map(next).collect();
    for count in &counts {
        if let Some(backlog) = backlogs.get(&count.quota_owner)
            && let Some(channel) = (writer.store.read().await?.channel(count.channel)).await?
            && channel.state == ChannelState::Active
            && backlog.disables(count.notices, channel.failing_since, quota, now)
        {
            disable(writer, count).await?;
        }
    }
    Ok(())
}

async fn disable(writer: &Writer, count: &WaitingCount) -> Result<()> {
    let mut tx = writer.store.write().await?;
    let channel = tx.channel(count.channel).await?;
    let Some(mut channel) = channel.filter(|one| one.state == ChannelState::Active) else {
        return Ok(());
    };
    let problem = format!(
        "{} notices wait for it, and its owner may have {} waiting in all",
        grouped(count.notices as usize),
        grouped(writer.settings.max_waiting_notices as usize),
    );
    tracing::warn!(channel = %channel.id, "disabled: {problem}");
    let subject = format!("Your channel “{}” has been disabled", channel.name);
    let paragraphs = vec![
        format!("{problem}."),
        "They are sent when you enable it again, and it is then told of the incidents that are open, but not of those that came and went meanwhile."
            .to_owned(),
    ];
    (channel.state, channel.problem) = (ChannelState::Disabled, Some(problem));
    tx.put_channel(&channel).await?;
    let action = ("See your channels", writer.settings.urls.page("/channels"));
    mail_owner(&mut tx, channel.owner, &subject, paragraphs, Some(action)).await?;
    tx.commit().await
}

//! Backtests: which incidents and reports a subscription would have made.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::things::TIME_BUDGET;
use super::{Result, ServiceError, Services, conditions, subscriptions};
use crate::engine::backtest::{Recording, Replay, ReportCounter};
use crate::engine::history::PastEvent;
use crate::engine::{Access, ActiveMute, Phase, ReportPace, Rule, SourceRecord};
use crate::model::wording::grouped;
use crate::model::{Id, Mode, Span, Time};
use crate::runtime::at_low_priority;
use crate::store::{Db, IncidentRecord, Subscription, SubscriptionRecord, User};

/// A backtest reads at most this much for its things, for its events and for each `ago()`. If there
/// are more events, it begins later.
const MAX_EVENTS: usize = 50_000;
const MAX_BYTES: usize = 32 << 20;
const EVENTS_PER_READ: i64 = 200;
const MAX_PROCESSOR_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Backtest {
    /// Later than was asked for, if history does not reach back so far or has too many events.
    pub start: Time,
    pub end: Time,
    /// Oldest first.
    pub incidents: Vec<TestedIncident>,
    pub notices: usize,
    pub reports: usize,
}

pub(crate) struct TestedIncident {
    pub record: IncidentRecord,
    /// The end of its `hold`.
    pub opened_at: Time,
    /// The event that opened it.
    pub xml: String,
}

/// Runs the subscription over the last `span` of history. With a span of zero it needs no history,
/// and gives the incidents that the subscription would have now.
pub(crate) async fn run(
    services: &Services,
    user: &User,
    mut settings: Subscription,
    span: Span,
) -> Result<Backtest> {
    settings.paused = false;
    let record = subscriptions::validate_new(services, user, settings).await?;
    let mut db = services.store.read().await?;
    let recording = record_history(services, &mut db, user, &record, span).await?;
    let (start, end, rule) = (recording.start, recording.end, &recording.rule);
    let channels = rule
        .escalate
        .iter()
        .flat_map(|to| &to.channels)
        .chain(&rule.channels);
    let channels = channels.chain(rule.levels.iter().flat_map(|level| &level.channels));
    let receivers = db
        .receivers(&Vec::from_iter(BTreeSet::from_iter(channels.copied())))
        .await?;
    let owner = db.owner(record.owner).await?;
    drop(db);
    let reports = ReportCounter::new(owner.profile, owner.zone(), receivers);
    let mut replay =
        tokio::task::block_in_place(|| Replay::new(recording, services.language.clone(), reports));
    run_to_end(services, user, &mut replay).await?;

    let (mut store, (notices, reports)) = (replay.store, replay.reports.finish());
    let opened = std::mem::take(&mut store.incidents).into_values();
    let incidents = opened
        .filter(|one| one.state.phase != Phase::Held)
        .map(|record| {
            let copy = record.event.and_then(|id| store.event_copies.get(&id));
            TestedIncident {
                opened_at: store.opened_at.get(&record.id).copied().unwrap_or(start),
                xml: copy.map(|[.., xml]| xml.clone()).unwrap_or_default(),
                record,
            }
        });
    let mut incidents = Vec::from_iter(incidents);
    incidents.sort_by(|a, b| (a.opened_at, &a.record.key).cmp(&(b.opened_at, &b.record.key)));
    Ok(Backtest {
        start,
        end,
        incidents,
        notices,
        reports,
    })
}

/// Takes turns with other users' previews, and counts against this user's budget.
async fn run_to_end(services: &Services, user: &User, replay: &mut Replay) -> Result<()> {
    let mut spent = Duration::ZERO;
    while spent < MAX_PROCESSOR_TIME {
        let turn = services.scans.turn(user.id).await;
        let steps = || {
            loop {
                match replay.step() {
                    Ok(true) if turn.elapsed() < TIME_BUDGET => {}
                    outcome => return outcome,
                }
            }
        };
        let has_more = tokio::task::block_in_place(|| at_low_priority(steps));
        services.runtime.record_scan(user.id, turn.elapsed());
        spent += turn.elapsed();
        match has_more {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(reason) => {
                return Err(ServiceError::Invalid(format!(
                    "it would have been paused: {reason}"
                )));
            }
        }
    }
    Err(ServiceError::invalid(
        "since: the backtest takes too long; choose a shorter time",
    ))
}

async fn record_history(
    services: &Services,
    db: &mut Db,
    user: &User,
    record: &SubscriptionRecord,
    span: Span,
) -> Result<Recording> {
    let (settings, end) = (&record.settings, Time::now());
    let access = db.access_of(record.owner).await?;
    let all = conditions::readable_sources(db, user).await?;
    let mut sources = conditions::covered_sources(&all, settings);
    sources.retain(|one| {
        access.may_read_type(&one.event_type) && (span == Span::ZERO || one.history.is_some())
    });
    if sources.is_empty() && span > Span::ZERO {
        return Err(ServiceError::invalid(
            "a backtest needs a source that keeps history, and this subscription has none",
        ));
    }
    let spans = Vec::from_iter(record.moments.iter().filter_map(|moment| moment.span()));
    let look_back = spans.iter().max().copied().unwrap_or_default();
    let kept = sources
        .iter()
        .filter_map(|one| one.history)
        .min()
        .unwrap_or_default();
    let reach = span.min(Span((kept.0 - look_back.0).max(0)));
    let (events, mut start) = newest_events(db, &sources, end - reach, end).await?;
    let mut earlier = Vec::new();
    for &span in &spans {
        let (events, complete_since) =
            newest_events(db, &sources, start - span, end - span).await?;
        start = start.max(complete_since + span);
        earlier.extend(events);
    }
    let events = Vec::from_iter(events.into_iter().filter(|event| event.at > start));
    let things = things_to_replay(db, &sources, &events).await?;
    let initial = match start < end {
        true => events_at(db, &things, start).await?,
        false => things.clone(),
    };
    // The sources may have begun to keep history later.
    if let Some(first) = events.first().filter(|_| initial.is_empty()) {
        start = first.at - Span(1);
    }
    for &span in &spans {
        earlier.extend(events_at(db, &things, start - span).await?);
    }
    earlier.sort_by_key(PastEvent::cursor);
    earlier.dedup_by_key(|event| event.cursor());
    let mut causes = Vec::new();
    for cause in BTreeSet::from_iter(settings.inhibited_by.iter().map(|one| one.subscription)) {
        causes.extend(db.causes_since(record.owner, cause, start).await?);
    }
    let owner = db.owner(record.owner).await?;
    let modes = BTreeMap::from_iter(sources.iter().map(|one| (one.event_type.clone(), one.mode)));
    let is_state =
        |event: &PastEvent| modes[&event.event_type] == Mode::State && !event.xml.is_empty();
    let parse = |(_, text): (_, &String)| {
        services
            .language
            .parse(text, &settings.namespaces, settings.strict)
            .ok()
    };
    Ok(Recording {
        rule: Rule {
            time_zone: Some(owner.zone()),
            ..rule_of(record, access)
        },
        uses_now: settings
            .expressions()
            .filter_map(parse)
            .any(|xpath| xpath.uses_now()),
        initial: initial.into_iter().filter(is_state).collect(),
        modes,
        events,
        earlier,
        causes,
        mutes: mute_windows(db, record, &owner.zone(), start..end).await?,
        gather: owner.profile.gather,
        reevaluate: services.runtime.reevaluate(),
        start,
        end,
    })
}

/// The windows in which the owner's mutes were in force during `period`. One that is limited to some
/// subscriptions counts if one of them has this one's name.
async fn mute_windows(
    db: &mut Db,
    record: &SubscriptionRecord,
    zone: &TimeZone,
    period: Range<Time>,
) -> Result<Vec<(Time, ActiveMute)>> {
    let mut windows = Vec::new();
    for mut mute in db.unexpired_mutes(&[record.owner], period.start).await? {
        let named = db.subscriptions_by_id(&mute.subscriptions).await?;
        let is_named = (named.iter()).any(|one| one.settings.name == record.settings.name);
        if !std::mem::take(&mut mute.subscriptions).is_empty() && !is_named {
            continue;
        }
        let mut at = mute.starts_at.max(period.start);
        while at < mute.ends_at.min(period.end) {
            windows.extend(mute.active(at, zone).map(|active| (at, active)));
            at = (mute.every).map_or(period.end, |every| every.next_change(at, zone));
        }
    }
    Ok(windows)
}

/// Counts events against the limits of one backtest.
#[derive(Default)]
struct Allowance {
    events: usize,
    bytes: usize,
}

impl Allowance {
    fn add(&mut self, events: &[PastEvent]) {
        self.events += events.len();
        self.bytes += events.iter().map(|event| event.xml.len()).sum::<usize>();
    }

    fn is_exceeded(&self) -> bool {
        self.events > MAX_EVENTS || self.bytes > MAX_BYTES
    }

    fn take(&mut self, events: &[PastEvent]) -> Result<()> {
        self.add(events);
        if self.is_exceeded() {
            return Err(ServiceError::Invalid(format!(
                "a backtest takes at most {} things, of {} MB together; name a type or some of its sources",
                grouped(MAX_EVENTS),
                MAX_BYTES >> 20
            )));
        }
        Ok(())
    }
}

/// The events after `since` and up to `until`, oldest first. If they are too many, the newest. Also
/// returns the time after which they are complete.
async fn newest_events(
    db: &mut Db,
    sources: &[&SourceRecord],
    mut since: Time,
    until: Time,
) -> Result<(Vec<PastEvent>, Time)> {
    let (mut events, mut allowance) = (Vec::new(), Allowance::default());
    // The source that has been read back least is read next, so that all are complete for as long.
    let mut cursors =
        BTreeSet::from_iter(sources.iter().map(|source| ((until, Id::LAST), source.id)));
    while let Some((cursor, source)) = cursors.pop_last() {
        if allowance.is_exceeded() {
            since = cursor.0;
            break;
        }
        let page = db
            .history_of_source(source, since + Span(1), cursor, EVENTS_PER_READ)
            .await?;
        allowance.add(&page);
        cursors.extend(page.last().map(|last| (last.cursor(), source)));
        events.extend(page);
    }
    events.retain(|event| event.at > since);
    events.sort_by_key(PastEvent::cursor);
    Ok((events, since))
}

/// The things that exist now, each with its event, and those that occur only in `events`, without XML.
async fn things_to_replay(
    db: &mut Db,
    sources: &[&SourceRecord],
    events: &[PastEvent],
) -> Result<Vec<PastEvent>> {
    let (mut things, mut allowance) = (Vec::new(), Allowance::default());
    for source in sources.iter().filter(|source| source.mode == Mode::State) {
        let mut after = String::new();
        loop {
            let page = db.things_led_by(source, &after).await?.into_iter();
            let page = Vec::from_iter(page.map(|thing| {
                PastEvent {
                    id: thing.id,
                    at: Time::default(),
                    event_type: thing.event_type,
                    key: thing.key,
                    xml: thing
                        .event
                        .map(|text| text.xml.into_owned())
                        .unwrap_or_default(),
                }
            }));
            let Some(last) = page.last() else { break };
            after.clone_from(&last.key);
            allowance.take(&page)?;
            things.extend(page);
        }
    }
    let mut known = BTreeSet::from_iter(
        things
            .iter()
            .map(|one| (one.event_type.clone(), one.key.clone())),
    );
    for event in events {
        if known.insert((event.event_type.clone(), event.key.clone())) {
            let xml = String::new();
            things.push(PastEvent {
                xml,
                ..event.clone()
            });
        }
    }
    things.sort_by(|a, b| a.event_type.cmp(&b.event_type));
    Ok(things)
}

/// The entries that were current at `time`, for things that are sorted by type.
async fn events_at(db: &mut Db, things: &[PastEvent], time: Time) -> Result<Vec<PastEvent>> {
    let (mut events, mut allowance) = (Vec::new(), Allowance::default());
    let of_types = things.chunk_by(|a, b| a.event_type == b.event_type);
    for things in of_types.flat_map(|all| all.chunks(EVENTS_PER_READ as usize)) {
        let keys = Vec::from_iter(things.iter().map(|thing| thing.key.as_str()));
        let found = db.history_at(&things[0].event_type, &keys, time, 0).await?;
        allowance.take(&found)?;
        events.extend(found);
    }
    Ok(events)
}

/// The rule that the subscription would have. Its `sources` have chosen the events already.
fn rule_of(record: &SubscriptionRecord, access: Access) -> Rule {
    let settings = record.settings.clone();
    Rule {
        id: Id(1),
        owner: record.owner,
        version: Id(1),
        access: access.into(),
        event_type: settings.event_type,
        xpath: settings.xpath,
        channels: settings.channels,
        hold: settings.hold,
        repeat: settings.repeat,
        restored: settings.restored,
        watch: settings.watch,
        restore_when: settings.restore_when,
        namespaces: settings.namespaces,
        strict: settings.strict,
        time_dependent: record.time_dependent,
        moments: record.moments.clone(),
        severity: settings.severity,
        levels: settings.levels,
        group: settings.group,
        inhibited_by: settings.inhibited_by,
        on_gone: settings.on_gone,
        escalate: settings.escalate,
        flapping: settings.flapping,
        pace: ReportPace {
            frequency: settings.frequency,
            hours: settings.deliver,
            ..ReportPace::default()
        },
        ..Rule::default()
    }
}

/// The longest history that a source of the subscription keeps.
pub(crate) async fn kept_history(
    services: &Services,
    user: &User,
    settings: &Subscription,
) -> Result<Option<Span>> {
    let sources = conditions::readable_sources(&mut services.store.read().await?, user).await?;
    let covered = conditions::covered_sources(&sources, settings);
    Ok(covered.iter().filter_map(|source| source.history).max())
}

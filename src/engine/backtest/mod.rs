//! The backtest: what one subscription would have done, found by running the engine over history.
//!
//! A [`Replay`] starts from the things as they were, lets the subscription catch up, and then feeds
//! [`decide`](super::decide()) the later events and the timers between them, in virtual time.

mod reports;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::changeset::Ids;
use super::evaluation::{Evaluations, Filters, SubscriptionChange};
use super::history::PastEvent;
use super::incident::IncidentRecord;
use super::language::Language;
use super::memory_store::MemoryStore;
use super::rule::Rule;
use super::snapshot::ActiveMute;
use super::source::SourceRecord;
use super::update::{IngestOptions, Recheck, StoredThing, ThingUpdate, Update, UpdateKind};
use crate::model::{Id, Mode, Span, Time};
pub(crate) use reports::ReportCounter;

/// How many things one step rechecks, which keeps each step short.
const THINGS_PER_STEP: usize = 100;
/// A subscription that uses `now()` is matched against every thing as often as this allows.
const MAX_CLOCK_RECHECKS: usize = 100_000;

/// What a replay starts from.
pub(crate) struct Recording {
    pub rule: Rule,
    pub uses_now: bool,
    /// The mode of each type that has events.
    pub modes: BTreeMap<String, Mode>,
    /// Each thing's event at the start.
    pub initial: Vec<PastEvent>,
    /// The later events, oldest first.
    pub events: Vec<PastEvent>,
    /// The events that `ago()` may read, oldest first.
    pub earlier: Vec<PastEvent>,
    /// The real incidents of the subscriptions that inhibit this one.
    pub causes: Vec<IncidentRecord>,
    /// The windows of the mutes that apply to it, each after its start.
    pub mutes: Vec<(Time, ActiveMute)>,
    pub gather: Span,
    /// How often the service evaluates `now()` and `ago()` again.
    pub reevaluate: Span,
    pub start: Time,
    pub end: Time,
}

/// Things to recheck, each as the time, its type and its key.
type Agenda = BTreeSet<(Time, String, String)>;

pub(crate) struct Replay {
    pub store: MemoryStore,
    pub reports: ReportCounter,
    language: Arc<Language>,
    filters: Filters,
    ids: Ids,
    now: Time,
    end: Time,
    rule: Id,
    /// By type: the one source that stands for all of the type's.
    sources: BTreeMap<String, IngestOptions>,
    initial: VecDeque<PastEvent>,
    /// The things that the subscription has still to catch up with.
    uncaught: Vec<StoredThing>,
    events: VecDeque<PastEvent>,
    /// When `now()` or `ago()` may give a thing another result.
    clock: Agenda,
}

impl Replay {
    pub fn new(recording: Recording, language: Arc<Language>, reports: ReportCounter) -> Self {
        let (mut store, mut ids) = (MemoryStore::default(), Ids(Id(1)));
        let mut sources = BTreeMap::new();
        for (event_type, mode) in &recording.modes {
            let source = SourceRecord {
                id: ids.take(),
                event_type: event_type.clone(),
                mode: *mode,
                ..SourceRecord::default()
            };
            sources.insert(
                event_type.clone(),
                IngestOptions::new(source.id, event_type),
            );
            store.sources.insert(source.id, source);
        }
        let clock = clock_agenda(&recording);
        for event in recording.earlier {
            store.add_history((&event.event_type, &event.key), event.at, event.xml);
        }
        store.receivers.clone_from(reports.receivers());
        store.set_causes(&recording.causes, recording.gather);
        // A mute takes back the notices that are still gathering when it begins.
        let earlier = |(start, mute): (Time, ActiveMute)| (start - recording.gather, mute);
        store.mutes = Vec::from_iter(recording.mutes.into_iter().map(earlier));
        let rule = recording.rule;
        let mut filters = Filters::default();
        filters.apply(&[SubscriptionChange::of(&rule)], &language);
        (filters.version, store.catch_up_target) = (rule.version, rule.version);
        let id = rule.id;
        store.rules.insert(id, rule);
        Self {
            store,
            reports,
            language,
            filters,
            ids,
            now: recording.start,
            end: recording.end,
            rule: id,
            sources,
            initial: recording.initial.into(),
            uncaught: Vec::new(),
            events: recording.events.into(),
            clock,
        }
    }

    /// Does a little of the work. Returns false once it is all done, and fails with the reason if
    /// the subscription would have been paused.
    pub fn step(&mut self) -> Result<bool, String> {
        if let Some(pause) = self.store.pauses.get(&self.rule) {
            return Err(pause.reason.clone());
        }
        let version = self.filters.version;
        if !self.initial.is_empty() {
            self.store_initial();
        } else if !self.uncaught.is_empty() {
            let things = self
                .uncaught
                .split_off(self.uncaught.len().saturating_sub(THINGS_PER_STEP));
            self.apply(&Update::rechecks(&things, Recheck::CatchUp(version)));
        } else if self.store.caught_up_version < version {
            self.store.finish_catching_up(version, self.now);
        } else {
            return Ok(self.pass_time());
        }
        Ok(true)
    }

    /// Stores things as they were before the subscription was made.
    fn store_initial(&mut self) {
        for event in self
            .initial
            .drain(..self.initial.len().min(THINGS_PER_STEP))
        {
            let source = self.sources[&event.event_type].source;
            self.store
                .add_thing(self.ids.take(), source, &event.key, event.xml);
            (self.uncaught).push(self.store.stored_thing(&event.event_type, &event.key));
        }
    }

    /// Moves on to the next events, timers or rechecks, and returns whether there were any.
    fn pass_time(&mut self) -> bool {
        let event = self.events.front().map(|event| event.at);
        let [timer, clock] =
            [&self.store.timers, &self.clock].map(|agenda| agenda.first().map(|next| next.0));
        let Some(next) = [event, timer, clock]
            .into_iter()
            .flatten()
            .min()
            .filter(|at| *at <= self.end)
        else {
            return false;
        };
        self.now = self.now.max(next);
        if event == Some(next) {
            self.apply_events();
        } else if timer == Some(next) {
            let due = take_due(&mut self.store.timers, next);
            let things = self.store.due_things(due);
            self.apply(&Update::rechecks(&things, Recheck::Timer));
        } else {
            let due = take_due(&mut self.clock, next).into_iter();
            let things = due.map(|(event_type, key)| self.store.stored_thing(&event_type, &key));
            let things = Vec::from_iter(things.filter(|thing| thing.event.is_some()));
            self.apply(&Update::rechecks(&things, Recheck::Clock));
        }
        true
    }

    /// Applies the events that were committed together.
    fn apply_events(&mut self) {
        let together = self.events.iter().take_while(|event| event.at <= self.now);
        let count = together.count();
        let events = Vec::from_iter(self.events.drain(..count));
        let sources = self.sources.clone();
        let things = Vec::from_iter(events.iter().map(|event| match event.xml.is_empty() {
            true => ThingUpdate {
                key: &event.key,
                kind: UpdateKind::Removed,
            },
            false => ThingUpdate::event(&event.key, &event.xml),
        }));
        let updates = events.iter().zip(&things);
        self.apply(&Vec::from_iter(updates.map(|(event, thing)| {
            Update::Thing(&sources[&event.event_type], thing)
        })));
    }

    fn apply(&mut self, updates: &[Update]) {
        let (filters, language, now) = (&self.filters, &*self.language, self.now);
        (self.store).apply(
            updates,
            Evaluations::default(),
            (filters, language),
            now,
            &mut self.ids,
        );
        for notice in std::mem::take(&mut self.store.notices) {
            self.reports.add(&notice, now);
        }
        // Only incidents need their copies, and reminders would add one at a time without end.
        if self.store.event_copies.len() > 2 * self.store.incidents.len() + THINGS_PER_STEP {
            let kept =
                BTreeSet::from_iter(self.store.incidents.values().filter_map(|one| one.event));
            self.store.event_copies.retain(|id, _| kept.contains(id));
        }
    }
}

fn take_due(agenda: &mut Agenda, at: Time) -> Vec<(String, String)> {
    let mut things = Vec::new();
    while things.len() < THINGS_PER_STEP && agenda.first().is_some_and(|next| next.0 == at) {
        things.extend(
            agenda
                .pop_first()
                .map(|(_, event_type, key)| (event_type, key)),
        );
    }
    things
}

/// The service rechecks every thing at each interval. Only those rechecks that can change a result
/// are replayed: for `ago()`, the first after an earlier event has come into view.
fn clock_agenda(recording: &Recording) -> Agenda {
    let Recording {
        start,
        end,
        reevaluate,
        ..
    } = *recording;
    let mut agenda = Agenda::new();
    if !recording.rule.time_dependent {
        return agenda;
    }
    let mut add = |at: Time, event: &PastEvent| {
        if start < at && at <= end && recording.modes[&event.event_type] == Mode::State {
            agenda.insert((at, event.event_type.clone(), event.key.clone()));
        }
    };
    let interval = reevaluate.0.max(1);
    for span in recording
        .rule
        .moments
        .iter()
        .filter_map(|moment| moment.span())
    {
        for event in &recording.earlier {
            add(Time(((event.at + span).0 / interval + 1) * interval), event);
        }
    }
    if recording.uses_now {
        let things = recording.initial.iter().chain(&recording.events);
        let things =
            BTreeMap::from_iter(things.map(|event| ((&event.event_type, &event.key), event)));
        let passes = (MAX_CLOCK_RECHECKS / things.len().max(1)).max(1);
        let interval = interval.max((end - start).0 / passes as i64);
        for pass in 1..=(end - start).0 / interval {
            (things.values()).for_each(|event| add(start + Span(pass * interval), event));
        }
    }
    agenda
}

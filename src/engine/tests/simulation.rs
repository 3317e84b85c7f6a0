//! Drives the engine as the runtime does: sources of hosts, subscriptions, and a clock.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::evaluation::{Filters, SubscriptionChange};
use crate::engine::health::{self, Health};
use crate::engine::memory_store::MemoryStore;
use crate::engine::outages::{self, BlindChannel, Visibility};
use crate::engine::*;
use crate::model::{Id, Mode, Span, Time};
use crate::xpath::XPath;

pub(super) const BUSY: &str = "//Host[@load > 5]";
pub(super) const CHANNEL: Id = Id(7);
pub(super) const NOTHING: [&str; 0] = [];

pub(super) struct Simulation {
    pub store: MemoryStore,
    pub language: Language,
    pub now: Time,
    /// Results that the next batch starts with, as if it had been matched before the latest edits.
    pub matched_ahead: Evaluations,
    filters: Filters,
    outages: BTreeMap<outages::Outage, Vec<BlindChannel>>,
    ids: Ids,
}

impl Simulation {
    pub fn new() -> Self {
        let mut simulation = Self {
            store: MemoryStore::default(),
            language: Language::default(),
            now: Time(1_700_000_000_000),
            matched_ahead: Evaluations::default(),
            filters: Filters::default(),
            outages: BTreeMap::new(),
            ids: Ids(Id(100)),
        };
        simulation.add_source("pathbell", health::EVENT_TYPE, Mode::State, -1);
        simulation
    }

    /// A source of hosts, ranked after the earlier ones. One missed poll removes a thing.
    pub fn source(&mut self, name: &str, mode: Mode) -> IngestOptions {
        let rank = self.store.sources.len() as i64;
        IngestOptions {
            gone_after: 1,
            ..self.add_source(name, "Host", mode, rank)
        }
    }

    pub fn subscribe(&mut self, xpath: &str, adjust: impl FnOnce(&mut Rule)) -> Id {
        let id = self.ids.take();
        let rule = Rule {
            id,
            channels: vec![CHANNEL],
            restored: true,
            ..Rule::default()
        };
        self.store.rules.insert(id, rule);
        self.edit(id, Some(xpath), adjust);
        id
    }

    /// Saves a change. It does not catch up until time passes.
    pub fn edit(&mut self, id: Id, xpath: Option<&str>, adjust: impl FnOnce(&mut Rule)) {
        let (rule, version) = (self.store.rules.get_mut(&id).unwrap(), self.ids.take());
        adjust(rule);
        rule.version = version;
        // Catching up does not reach incidents whose things are gone, so an edit makes them due.
        for incident in self
            .store
            .incidents
            .values_mut()
            .filter(|one| one.subscription == id)
        {
            if incident.state.latest == Latest::Absent && incident.state.closed_at.is_none() {
                incident.state.due_at = Some(self.now);
            }
        }
        if let Some(xpath) = xpath {
            rule.xpath = xpath.to_owned();
            let texts = rule
                .levels
                .iter()
                .map(|level| &level.xpath)
                .chain([&rule.xpath]);
            let parsed =
                texts.filter_map(|text| self.language.parse(text, &rule.namespaces, false).ok());
            let moments = BTreeSet::from_iter(parsed.flat_map(|xpath| XPath::moments(&xpath)));
            (rule.expression_version, rule.moments) = (version, Vec::from_iter(moments));
            rule.time_dependent =
                !rule.is_about_changes() && (xpath.contains("now()") || !rule.moments.is_empty());
            self.filters.apply(&[change_of(rule)], &self.language);
        }
        self.filters.publish(version);
    }

    pub fn mute(&mut self, xpath: &str, span: Span) {
        let mute = ActiveMute {
            id: self.ids.take(),
            xpath: xpath.to_owned(),
            ends_at: self.now + span,
            subscriptions: Vec::new(),
        };
        self.store.mutes.push((self.now, mute));
    }

    /// Drops what a restart loses, and builds it again from the store.
    pub fn restart(&mut self) {
        let changes = Vec::from_iter(self.store.rules.values().map(change_of));
        let version = self.filters.version;
        self.filters = Filters::default();
        self.filters.apply(&changes, &self.language);
        self.filters.publish(version);
    }

    /// Sends `blind` and `resumed`, as the runtime's check of outages does.
    fn check_outages(&mut self) {
        let store = &mut self.store;
        for source in Vec::from_iter(store.sources.values().filter(|one| one.rank >= 0).cloned()) {
            for (outage, visibility) in
                outages::of_source(&source, is_covered(store, &source), self.now)
            {
                let mut rules = Vec::from_iter(store.rules.values().cloned());
                let mut notified = self.outages.remove(&outage).unwrap_or_default();
                let changeset = match visibility {
                    Visibility::Blind => {
                        let column = outage.column(std::slice::from_ref(&source));
                        rules.retain(|rule| outage.affects(rule, &column, &["Host"].into()));
                        let changeset = outage.notify_blind(rules, None, &notified, &mut self.ids);
                        notified.extend(changeset.notices.iter().map(|notice| BlindChannel {
                            channel: notice.channels[0],
                            subscription: notice.subscription,
                        }));
                        changeset
                    }
                    Visibility::Visible => {
                        outage.notify_resumed(rules, &std::mem::take(&mut notified), &mut self.ids)
                    }
                    Visibility::Unchanged => Changeset::default(),
                };
                store.write(changeset, self.now);
                self.outages.insert(outage, notified);
            }
        }
    }

    /// Pushes hosts written as `a=9 b=1`, as `a=9@1700000000` with a time in seconds, as `a=?`
    /// without a load, or as `b=1>a` for an event that follows another.
    pub fn push(&mut self, source: &IngestOptions, hosts: &str) {
        let things = Vec::from_iter(hosts.split_whitespace().map(host));
        self.update_source(source, SourceUpdate::View(None));
        self.update_things(source, &things);
    }

    /// As [`push`](Self::push), and the hosts that it does not list are missed.
    pub fn poll(&mut self, source: &IngestOptions, hosts: &str) {
        self.push(source, hosts);
        let mut keys = self.keys_of(source);
        keys.retain(|key| hosts.split_whitespace().all(|word| host(word).key != key));
        self.update_things(
            source,
            &ThingUpdate::for_each_key(&keys, UpdateKind::Missed),
        );
    }

    pub fn update_source(&mut self, source: &IngestOptions, update: SourceUpdate) {
        let status = self.store.sources[&source.source].health.status;
        self.apply(&[Update::Source(source, &update)]);
        if self.store.sources[&source.source].health.status != status {
            let keys = self.keys_of(source);
            self.update_things(
                source,
                &ThingUpdate::for_each_key(&keys, UpdateKind::Failover),
            );
        }
    }

    pub fn fail(&mut self, source: &IngestOptions) {
        self.update_source(source, SourceUpdate::Failed("no such table".into()));
    }

    pub fn update_things(&mut self, source: &IngestOptions, things: &[ThingUpdate]) {
        self.apply(&Vec::from_iter(
            things.iter().map(|one| Update::Thing(source, one)),
        ));
    }

    /// Moves the clock, and runs what the background jobs would.
    pub fn pass(&mut self, span: Span) {
        self.now = self.now + span;
        if self.store.catch_up_target < self.filters.version {
            self.store.catch_up_target = self.filters.version;
            let things = self.leading_things(|source| source.mode == Mode::State);
            self.apply(&Update::rechecks(
                &things,
                Recheck::CatchUp(self.filters.version),
            ));
            self.store
                .finish_catching_up(self.filters.version, self.now);
        }
        let things = self.leading_things(SourceRecord::rechecks_time_dependent);
        self.apply(&Update::rechecks(&things, Recheck::Clock));
        self.wake_inhibited();
        let incidents = self.store.incidents.values();
        let due = incidents.filter(|one| one.state.due_at.is_some_and(|due| due <= self.now));
        let mut due = BTreeSet::from_iter(due.map(|one| (one.event_type.clone(), one.key.clone())));
        let timers = self.store.timers.extract_if(.., |(at, ..)| *at <= self.now);
        due.extend(timers.map(|(_, event_type, key)| (event_type, key)));
        let things = self.store.due_things(Vec::from_iter(due));
        self.apply(&Update::rechecks(&things, Recheck::Timer));
        self.check_outages();
    }

    /// Makes the incidents due whose causes have closed.
    fn wake_inhibited(&mut self) {
        let closed = self
            .store
            .incidents
            .values()
            .filter(|one| one.state.closed_at.is_some());
        let closed = BTreeSet::from_iter(closed.map(|one| one.id));
        for IncidentRecord { state, .. } in self.store.incidents.values_mut() {
            if state.closed_at.is_none()
                && state
                    .inhibition
                    .is_some_and(|one| closed.contains(&one.cause))
            {
                state.due_at = Some(self.now);
            }
        }
    }

    /// The notices since the last call, as kind and key.
    pub fn notices(&mut self) -> Vec<String> {
        let describe = |(kind, [_, key, _]): (String, [String; 3])| format!("{kind} {key}");
        self.notices_with_events()
            .into_iter()
            .map(describe)
            .collect()
    }

    /// The notices since the last call, each with its event's type, key and XML.
    pub fn notices_with_events(&mut self) -> Vec<(String, [String; 3])> {
        let notices = std::mem::take(&mut self.store.notices).into_iter();
        let event = |notice: &NewNotice| self.store.event_copies[&notice.event].clone();
        notices
            .map(|one| (one.kind.to_string(), event(&one)))
            .collect()
    }

    pub fn open_keys(&self) -> Vec<&str> {
        let open = (self.store.incidents.values()).filter(|one| one.state.phase == Phase::Open);
        open.map(|one| one.key.as_str()).collect()
    }

    /// Matches a host now, for a batch that commits later.
    pub fn match_ahead(&mut self, word: &str) {
        let UpdateKind::Event { text, .. } = host(word).kind else {
            unreachable!()
        };
        let request = evaluation::MatchRequest {
            event_type: "Host".into(),
            event: text.to_static(),
            payload_nodes: None,
            scope: evaluation::Scope::All,
        };
        (self.filters).evaluate(&request, &self.language, self.now, &mut self.matched_ahead);
    }

    pub fn apply(&mut self, updates: &[Update]) {
        let incidents = Vec::from_iter(self.store.incidents.values().cloned());
        self.store.set_causes(&incidents, Span::ZERO);
        let (evaluations, matching) = (
            std::mem::take(&mut self.matched_ahead),
            (&self.filters, &self.language),
        );
        (self.store).apply(updates, evaluations, matching, self.now, &mut self.ids);
    }

    fn keys_of(&self, source: &IngestOptions) -> Vec<String> {
        let own = (self.store.replicas.values()).filter(|(one, _)| one.source == source.source);
        own.map(|(one, _)| one.key.to_string()).collect()
    }

    fn leading_things(&self, wanted: fn(&SourceRecord) -> bool) -> Vec<StoredThing> {
        let thing = |(replica, _): &(Replica, String)| {
            let source = &self.store.sources[&replica.source];
            (replica.leads && wanted(source))
                .then(|| self.store.stored_thing(&source.event_type, &replica.key))
        };
        self.store.replicas.values().filter_map(thing).collect()
    }

    fn add_source(&mut self, name: &str, event_type: &str, mode: Mode, rank: i64) -> IngestOptions {
        let record = SourceRecord {
            id: self.ids.take(),
            name: name.to_owned(),
            event_type: event_type.to_owned(),
            mode,
            rank,
            blind_after: Span::minutes(5),
            health: Health {
                since: self.now,
                ..Health::default()
            },
            ..SourceRecord::default()
        };
        let options = IngestOptions::new(record.id, event_type);
        self.store.sources.insert(record.id, record);
        options
    }
}

pub(super) fn host(word: &str) -> ThingUpdate<'_> {
    let (word, follows) = word.split_once('>').unwrap_or((word, ""));
    let (key, rest) = word.split_once('=').unwrap();
    let (load, time) = rest.split_once('@').unwrap_or((rest, ""));
    let load = if load == "?" {
        String::new()
    } else {
        format!("load='{load}'")
    };
    let xml = format!(
        "<Event Type='Host' Key='{key}' {load} Follows='{follows}'>\
         <Host name='{key}' {load} time='{time}'/></Event>"
    );
    let kind = UpdateKind::Event {
        payload_nodes: None,
        text: EventText::new(xml),
        time: time.parse().ok().map(|seconds: i64| Time(seconds * 1000)),
        time_is_assumed: false,
        stream: None,
    };
    ThingUpdate { key, kind }
}

fn change_of(rule: &Rule) -> SubscriptionChange {
    SubscriptionChange {
        payer: Some(rule.owner),
        ..SubscriptionChange::of(rule)
    }
}

/// Whether the source has things, and healthy sources report them all.
fn is_covered(store: &MemoryStore, source: &SourceRecord) -> bool {
    let own = (store.replicas.values()).filter(|(one, _)| one.source == source.id);
    let is_reported = |(own, _): &(Replica, String)| {
        (store.replicas_of(&source.event_type, &own.key))
            .any(|(other, _)| store.sources[&other.source].is_healthy() && other.misses == 0)
    };
    own.clone().next().is_some() && own.clone().all(is_reported)
}

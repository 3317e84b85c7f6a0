//! The writer on real databases, in virtual time.

mod cache;
mod history;
mod incidents;
mod interventions;
mod pending;
mod quotas;
mod silence;
mod sources;
mod tables;
mod timelines;

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use prometheus_client::registry::Registry;

use super::RuntimeConfig;
use super::ingest::Ingest;
use super::jobs::{catch_up, outages, reevaluate, timers};
use super::polls;
use super::writer::Writer;
use crate::delivery::Urls;
use crate::engine::{Language, Profile};
use crate::model::{ChannelKind, Id, Limits, Span, Time};
use crate::services::users;
use crate::sources::{Checkpoint, GlobalSettings, Poll, Sink, Source, View};
use crate::store::{
    Channel, IncidentFilter, Mute, Page, ReportRecord, ReportState, ReportedNotice, Schedule,
    Store, Subscription, SubscriptionRecord, User, UserStatus,
};

thread_local! {
    static NOW: Cell<Time> = const { Cell::new(Time(1_700_000_000_000)) };
}

const BUSY: &str = "//Host[@load > 5]";
const RETENTION: Span = Span::days(30);

struct TestService {
    store: Store,
    writer: Writer,
    user: User,
    channel: Id,
}

impl TestService {
    async fn new(store: Store) -> Self {
        Self::with(store, false, |_| {}).await
    }

    async fn with(store: Store, admin: bool, adjust: fn(&mut RuntimeConfig)) -> Self {
        let mut tx = store.write().await.unwrap();
        let email = "operator@example.org";
        let user = users::create(
            &mut tx,
            crate::services::audit::Actor::CommandLine,
            email,
            admin,
            UserStatus::Active,
            Profile::default(),
        )
        .await
        .unwrap();
        let channel = tx.channels_of(user.id, Page::ALL).await.unwrap()[0].id;
        tx.commit().await.unwrap();
        let writer = Self::writer(&store, adjust);
        Self {
            store,
            writer,
            user,
            channel,
        }
    }

    fn writer(store: &Store, adjust: fn(&mut RuntimeConfig)) -> Writer {
        let mut settings = RuntimeConfig {
            language: Arc::new(Language::default()),
            urls: Urls::new("http://localhost", "key"),
            retention: RETENTION,
            max_open_incidents: 100_000,
            max_waiting_notices: 1_000_000,
            max_reminders_per_minute: 6000,
            reevaluate: Span::minutes(1),
            heartbeat_url: None,
            qoi: Default::default(),
            node: String::new(),
            lease: Span::seconds(10),
            clock: || NOW.get(),
        };
        adjust(&mut settings);
        let writer = Writer::new(store.clone(), settings, &mut Registry::default());
        if store.is_shared() {
            writer.cluster.simulate_other_nodes();
        }
        writer
    }

    /// A source of hosts, which is polled unless `keys` gives its kind.
    async fn source(&self, name: &str, rank: i64, keys: &str) -> Ingest {
        let kind = if keys.contains("kind") {
            ""
        } else {
            "kind = 'file'\nurl = 'unused.xml'"
        };
        let text = format!(
            "name = '{name}'\ntype = 'Host'\nsplit = '/hosts/Host'\nkey = '@name'\n{kind}\n{keys}"
        );
        let setting = GlobalSettings {
            namespaces: &Default::default(),
            folder: Path::new("/"),
            limits: &Limits::default(),
        };
        let source = Source::new(&toml::from_str(&text).unwrap(), &setting).unwrap();
        // As after a restart.
        let mut tx = self.store.write().await.unwrap();
        for record in tx
            .sources()
            .await
            .unwrap()
            .iter()
            .filter(|record| record.name == name)
        {
            tx.retire_source(record.id, NOW.get() + Span::minutes(5))
                .await
                .unwrap();
        }
        tx.commit().await.unwrap();
        let ingest = Ingest::register(self.writer.clone(), source, rank)
            .await
            .unwrap();
        ingest.start().await.unwrap();
        ingest
    }

    async fn subscribe(
        &self,
        xpath: &str,
        adjust: impl FnOnce(&mut Subscription),
    ) -> SubscriptionRecord {
        let mut tx = self.store.write().await.unwrap();
        let settings = Subscription::new("test", xpath, vec![self.channel]);
        let mut record = SubscriptionRecord::new(tx.next_id(), self.user.id, settings, NOW.get());
        tx.commit().await.unwrap();
        self.edit(&mut record, adjust).await;
        record
    }

    /// Saves a change, which does not catch up until time is let pass.
    async fn edit(&self, record: &mut SubscriptionRecord, change: impl FnOnce(&mut Subscription)) {
        change(&mut record.settings);
        record.time_dependent = record.settings.xpath.contains("now()");
        let mut tx = self.store.write().await.unwrap();
        tx.put_subscriptions(std::slice::from_mut(record), NOW.get())
            .await
            .unwrap();
        tx.wake_incidents_of(record.id, NOW.get()).await.unwrap();
        tx.commit().await.unwrap();
    }

    async fn mute(&self, xpath: &str, span: Span) -> Mute {
        let mut tx = self.store.write().await.unwrap();
        let (starts_at, ends_at) = (NOW.get(), NOW.get() + span);
        let (comment, author) = Default::default();
        let mute = Mute {
            id: tx.next_id(),
            owner: self.user.id,
            xpath: xpath.into(),
            comment,
            author,
            starts_at,
            ends_at,
            subscriptions: Vec::new(),
            every: None,
        };
        tx.put_mute(&mute, starts_at).await.unwrap();
        tx.commit().await.unwrap();
        mute
    }

    async fn add_channel(&self) -> Id {
        let mut tx = self.store.write().await.unwrap();
        let channel = Channel::new(
            tx.next_id(),
            self.user.id,
            ChannelKind::Webhook,
            String::new(),
            String::new(),
        );
        tx.put_channel(&channel).await.unwrap();
        tx.commit().await.unwrap();
        channel.id
    }

    /// Moves the clock, and lets all the tasks that run beside the sources do what is due.
    async fn pass(&self, span: Span) {
        NOW.set(NOW.get() + span);
        catch_up::pass(&self.writer).await.unwrap();
        reevaluate::pass(&self.writer).await.unwrap();
        outages::check(&self.writer).await.unwrap();
        while timers::fire(&self.writer).await.unwrap() == Span::ZERO {}
    }

    /// Delivers the notices that wait for a channel.
    async fn notices_on(&self, channel: Id) -> Vec<ReportedNotice> {
        let mut tx = self.store.write().await.unwrap();
        let now = NOW.get();
        let report = ReportRecord {
            id: tx.next_id(),
            owner: self.user.id,
            channel,
            created_at: now,
            notices: 0,
            size: 0,
            state: ReportState::Delivered,
            schedule: Schedule::immediate(now),
            finished_at: Some(now),
        };
        tx.put_reports(std::slice::from_ref(&report)).await.unwrap();
        let paces = [Default::default()];
        let waiting = tx.waiting_notices(channel, &paces, 1 << 30).await.unwrap();
        let assignments = Vec::from_iter(waiting.iter().map(|notice| (notice.id, report.id)));
        tx.assign_notices(&assignments).await.unwrap();
        let notices = tx.notices_of_report(report.id, Page::ALL).await.unwrap();
        tx.commit().await.unwrap();
        notices
    }

    /// The notices since the last call, as kind and key.
    async fn notices(&self) -> Vec<String> {
        let notices = self.notices_on(self.channel).await;
        notices
            .iter()
            .map(|notice| format!("{} {}", notice.kind, notice.event.key))
            .collect()
    }

    async fn open_keys(&self) -> Vec<String> {
        let mut db = self.store.read().await.unwrap();
        let open = db
            .incidents_of(&[self.user.id], Some(IncidentFilter::Open), Page::ALL)
            .await
            .unwrap();
        let mut keys: Vec<String> = open.into_iter().map(|listed| listed.incident.key).collect();
        keys.sort();
        keys
    }
}

impl Ingest {
    /// Polls or pushes hosts written as `a=9 b=1`, or as `a=9@1700000000` with a time.
    async fn reports(&self, hosts: &str) {
        self.reports_with(hosts, |_| {}).await
    }

    async fn reports_with(&self, hosts: &str, adjust: impl FnOnce(&mut View)) {
        let host = |word: &str| {
            let (name, rest) = word.split_once('=').unwrap();
            let (load, time) = rest.split_once('@').unwrap_or((rest, ""));
            format!("<Host name='{name}' load='{load}' time='{time}'/>")
        };
        let xml = format!(
            "<hosts>{}</hosts>",
            hosts.split_whitespace().map(host).collect::<String>()
        );
        let mut view = self.source.split(xml.as_bytes(), NOW.get()).unwrap();
        adjust(&mut view);
        match self.source.every() {
            Some(_) => polls::store(self, Ok(Poll::View(view, Checkpoint::default())), NOW.get())
                .await
                .unwrap(),
            None => self.submit(self.pushes(&[&view], NOW.get())).await.unwrap(),
        }
    }

    async fn expires(&self, listening_since: Time) {
        if let Some(expired) = self.expired(listening_since).await.unwrap() {
            self.expire(expired).await.unwrap();
        }
    }

    async fn fails(&self) {
        polls::store(self, Err("no such table".into()), NOW.get())
            .await
            .unwrap();
    }
}

const NOTHING: [&str; 0] = [];

//! Subscriptions as their owners write them. Every change raises a version, by which the writer
//! learns of it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::engine::group::Grouping;
use crate::engine::inhibition::Inhibitor;
use crate::engine::levels::Level;
use crate::engine::{Escalation, Flapping, Frequency, Language, OnGone, Repeat, WithdrawalReason};
use crate::model::{Hours, Id, Namespaces, Severity, Span, Time};
use crate::qoi::Expectation;
use crate::store::db::columns::row;
use crate::store::db::rows::{Row, flatten, from_row};
use crate::store::page::first_by_key;
use crate::store::{Db, Page, Result, Tx};
use crate::xpath::{Moment, SyntaxError, XPath};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subscription {
    pub name: String,
    pub xpath: String,
    /// Only events of this type; any if `None`.
    pub event_type: Option<String>,
    /// Only things that one of these sources reports; any if empty.
    pub sources: Vec<String>,
    pub namespaces: Namespaces,
    pub strict: bool,
    /// The team that owns it, if no user does.
    pub team: Option<Id>,
    pub channels: Vec<Id>,
    pub hold: Span,
    pub repeat: Repeat,
    pub restored: bool,
    /// Overrides the profile's.
    pub frequency: Option<Frequency>,
    pub watch: Option<String>,
    pub restore_when: Option<String>,
    pub on_gone: OnGone,
    pub escalate: Option<Escalation>,
    pub flapping: Option<Flapping>,
    pub severity: Severity,
    pub levels: Vec<Level>,
    pub group: Option<Grouping>,
    pub inhibited_by: Vec<Inhibitor>,
    pub expectations: Vec<Expectation>,
    pub paused: bool,
    pub templates: Templates,
    /// Outside these hours, its notices wait.
    pub deliver: Option<Hours>,
}

/// The templates of a subscription's notices, as their owner wrote them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Templates {
    pub subject: Option<String>,
    pub text: Option<String>,
    pub link: Option<String>,
}

impl Templates {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn templates(row: &Row) -> Result<Templates> {
    Ok(Templates {
        subject: row.get("subject_template")?,
        text: row.get("text_template")?,
        link: row.get("link_template")?,
    })
}

impl Subscription {
    pub fn new(name: &str, xpath: &str, channels: Vec<Id>) -> Self {
        Self {
            name: name.to_owned(),
            xpath: xpath.to_owned(),
            event_type: None,
            sources: Vec::new(),
            namespaces: Namespaces::new(),
            strict: false,
            team: None,
            channels,
            hold: Span::ZERO,
            repeat: Repeat::default(),
            restored: true,
            frequency: None,
            watch: None,
            restore_when: None,
            on_gone: OnGone::Close,
            escalate: None,
            flapping: None,
            severity: Severity::default(),
            levels: Vec::new(),
            group: None,
            inhibited_by: Vec::new(),
            expectations: Vec::new(),
            paused: false,
            templates: Templates::default(),
            deliver: None,
        }
    }

    /// Each of its XPath expressions, after the key that holds it. The first is `xpath`.
    pub fn expressions(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let causes = self.inhibited_by.iter().filter_map(|one| one.key.as_ref());
        std::iter::once(("xpath", &self.xpath))
            .chain(self.watch.iter().map(|text| ("watch", text)))
            .chain(self.restore_when.iter().map(|text| ("restore_when", text)))
            .chain(self.levels.iter().map(|level| ("levels", &level.xpath)))
            .chain(self.group.iter().map(|group| ("group.by", &group.by)))
            .chain(causes.map(|text| ("inhibited_by", text)))
    }

    pub fn compile(&self, language: &Language) -> std::result::Result<XPath, SyntaxError> {
        language.parse(&self.xpath, &self.namespaces, self.strict)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SubscriptionRecord {
    pub id: Id,
    pub owner: Id,
    pub version: Id,
    pub settings: Subscription,
    /// Set if the service paused the subscription.
    pub pause_reason: Option<String>,
    /// How a template has failed on an event since the subscription was last saved.
    pub template_problem: Option<String>,
    /// The filter has to evaluate it on every event.
    pub unindexed: bool,
    /// One of its expressions uses `now()` or `ago()`.
    pub time_dependent: bool,
    /// The earlier events that its expressions read.
    pub moments: Vec<Moment>,
    /// The size of its expressions, for `quotas.expression_terms`.
    pub terms: i64,
    pub created_at: Time,
    pub deleted_at: Option<Time>,
}

from_row! { Subscription {
    name, xpath, event_type, sources, namespaces, strict, team, channels, hold, repeat, restored, frequency,
    watch, restore_when, on_gone, severity, deliver, paused;
    levels: levels, group: group, inhibited_by: inhibited_by, escalate: escalation, flapping: flapping,
    expectations: expectations, templates: templates
} }
from_row! { SubscriptionRecord {
    id, owner, version, pause_reason, template_problem, unindexed, time_dependent, moments, terms, created_at, deleted_at;
    settings: flatten
} }

pub(super) fn escalation(row: &Row) -> Result<Option<Escalation>> {
    let after: Option<Span> = row.get("escalate_after")?;
    let channels = row.get("escalate_channels")?;
    Ok(after.map(|after| Escalation { after, channels }))
}

pub(super) fn flapping(row: &Row) -> Result<Option<Flapping>> {
    let episodes: Option<i64> = row.get("flapping_episodes")?;
    let within: Option<Span> = row.get("flapping_within")?;
    Ok(episodes.zip(within).map(|(episodes, within)| Flapping {
        episodes: episodes as u8,
        within,
    }))
}

pub(super) fn levels(row: &Row) -> Result<Vec<Level>> {
    row.get("levels").map(Option::unwrap_or_default)
}

pub(super) fn group(row: &Row) -> Result<Option<Grouping>> {
    row.get("group_rule")
}

pub(super) fn inhibited_by(row: &Row) -> Result<Vec<Inhibitor>> {
    row.get("inhibited_by").map(Option::unwrap_or_default)
}

pub(super) fn expectations(row: &Row) -> Result<Vec<Expectation>> {
    row.get("expectations").map(Option::unwrap_or_default)
}

impl SubscriptionRecord {
    pub fn new(id: Id, owner: Id, settings: Subscription, now: Time) -> Self {
        Self {
            id,
            owner,
            version: id,
            settings,
            pause_reason: None,
            template_problem: None,
            unindexed: false,
            time_dependent: false,
            moments: Vec::new(),
            terms: 0,
            created_at: now,
            deleted_at: None,
        }
    }

    pub fn is_active(&self) -> bool {
        !self.settings.paused && self.deleted_at.is_none()
    }
}

impl Db {
    /// The owners' subscriptions that are older than `before`, newest first.
    pub async fn subscriptions_before(
        &mut self,
        owners: &[Id],
        before: Id,
        limit: i64,
    ) -> Result<Vec<SubscriptionRecord>> {
        let sql = "SELECT * FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND id < $2
                   ORDER BY id DESC LIMIT $3";
        let records: Vec<SubscriptionRecord> =
            self.all_by_owner(sql, owners, &[&before, &limit]).await?;
        Ok(first_by_key(records, limit, |record| Reverse(record.id)))
    }

    pub async fn has_subscription_to(&mut self, owner: Id, xpath: &str) -> Result<bool> {
        let sql = "SELECT id FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND xpath = $2 LIMIT 1";
        self.exists(sql, &[&owner, &xpath]).await
    }

    /// The owner's subscriptions that notify this channel, or escalate to it.
    pub async fn subscriptions_with_channel(
        &mut self,
        owner: Id,
        channel: Id,
    ) -> Result<Vec<SubscriptionRecord>> {
        let sql = "SELECT * FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL
                   AND ' ' || channels || ' ' || escalate_channels || ' ' LIKE $2 ORDER BY id";
        self.all(sql, &[&owner, &format!("% {channel} %")]).await
    }

    pub async fn subscription_of_link(
        &mut self,
        channel: Id,
    ) -> Result<Option<SubscriptionRecord>> {
        let sql = "SELECT s.* FROM links l JOIN subscriptions s ON s.id = l.subscription WHERE l.channel = $1 AND s.deleted_at IS NULL";
        self.optional(sql, &[&channel]).await
    }

    pub async fn subscription(
        &mut self,
        owners: &[Id],
        id: Id,
    ) -> Result<Option<SubscriptionRecord>> {
        let sql =
            "SELECT * FROM subscriptions WHERE id = $1 AND owner IN (…) AND deleted_at IS NULL";
        Ok(self.all_in(sql, &[&id], owners).await?.pop())
    }

    /// Finds subscriptions of any owner, including deleted ones.
    pub async fn subscriptions_by_id(&mut self, ids: &[Id]) -> Result<Vec<SubscriptionRecord>> {
        let sql = "SELECT * FROM subscriptions WHERE id IN (…)";
        self.all_in(sql, &[], ids).await
    }

    pub async fn subscriptions_of(
        &mut self,
        owners: &[Id],
        page: Page,
    ) -> Result<Vec<SubscriptionRecord>> {
        let sql = "SELECT * FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND id > $2 ORDER BY id LIMIT $3";
        let after = page.above();
        let records: Vec<SubscriptionRecord> = self
            .all_by_owner(sql, owners, &[&after, &page.limit])
            .await?;
        Ok(first_by_key(records, page.limit, |record| record.id))
    }

    pub async fn has_subscriptions(&mut self, owner: Id) -> Result<bool> {
        let sql = "SELECT id FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL LIMIT 1";
        self.exists(sql, &[&owner]).await
    }
}

impl Tx {
    pub async fn put_link(&mut self, channel: Id, subscription: Id) -> Result<()> {
        let sql = "INSERT INTO links (channel, subscription) VALUES ($1, $2) ON CONFLICT (channel) DO UPDATE SET subscription = $2";
        self.run(sql, &[&channel, &subscription]).await
    }

    /// Adds or replaces subscriptions, under a new version. Those that are not active lose their incidents.
    pub async fn put_subscriptions(
        &mut self,
        records: &mut [SubscriptionRecord],
        now: Time,
    ) -> Result<()> {
        let version = self.next_version();
        let mut rows = Vec::with_capacity(records.len());
        for record in &mut *records {
            (record.version, record.template_problem) = (version, None);
            let settings = &record.settings;
            let escalate = settings.escalate.as_ref();
            rows.push(row![
                record.id,
                record.owner,
                settings.team,
                version,
                version,
                settings.name,
                settings.xpath,
                settings.event_type,
                settings.sources,
                settings.namespaces,
                settings.strict,
                settings.channels,
                settings.hold,
                settings.repeat,
                settings.restored,
                settings.frequency,
                settings.watch,
                settings.restore_when,
                settings.on_gone,
                escalate.map(|escalation| escalation.after),
                escalate.map_or(Vec::new(), |to| to.channels.clone()),
                settings
                    .flapping
                    .map(|flapping| i64::from(flapping.episodes)),
                settings.flapping.map(|flapping| flapping.within),
                Some(settings.expectations.clone()).filter(|expectations| !expectations.is_empty()),
                settings.templates.subject,
                settings.templates.text,
                settings.templates.link,
                settings.deliver,
                settings.severity,
                Some(settings.levels.clone()).filter(|levels| !levels.is_empty()),
                settings.group,
                Some(settings.inhibited_by.clone()).filter(|causes| !causes.is_empty()),
                record.moments,
                settings.paused,
                record.pause_reason,
                record.unindexed,
                record.time_dependent,
                record.terms,
                record.created_at,
                record.deleted_at,
            ]);
        }
        let sql = "INSERT INTO subscriptions AS s (id, owner, team, version, expression_version, name, xpath, event_type, sources, namespaces,
                strict, channels, hold, repeat, restored, frequency, watch, restore_when, on_gone, escalate_after,
                escalate_channels, flapping_episodes, flapping_within, expectations,
                subject_template, text_template, link_template, deliver,
                severity, levels, group_rule, inhibited_by, moments, paused, pause_reason,
                unindexed, time_dependent, terms, created_at, deleted_at)
            VALUES (…)
            ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, team = excluded.team, version = excluded.version,
                expression_version = CASE WHEN (s.xpath, s.namespaces, s.strict) = (excluded.xpath, excluded.namespaces, excluded.strict)
                                    AND coalesce(s.group_rule, '') = coalesce(excluded.group_rule, '')
                               THEN s.expression_version ELSE excluded.expression_version END,
                name = excluded.name, xpath = excluded.xpath, event_type = excluded.event_type, sources = excluded.sources,
                namespaces = excluded.namespaces, strict = excluded.strict, channels = excluded.channels,
                hold = excluded.hold, repeat = excluded.repeat, restored = excluded.restored,
                frequency = excluded.frequency, watch = excluded.watch, restore_when = excluded.restore_when,
                on_gone = excluded.on_gone, escalate_after = excluded.escalate_after,
                escalate_channels = excluded.escalate_channels, flapping_episodes = excluded.flapping_episodes,
                flapping_within = excluded.flapping_within,
                expectations = coalesce(excluded.expectations, CASE WHEN s.expectations IS NOT NULL THEN '[]' END),
                subject_template = excluded.subject_template, text_template = excluded.text_template,
                link_template = excluded.link_template, template_problem = NULL, deliver = excluded.deliver,
                severity = excluded.severity, levels = excluded.levels, group_rule = excluded.group_rule,
                inhibited_by = excluded.inhibited_by, moments = excluded.moments,
                paused = excluded.paused, pause_reason = excluded.pause_reason, unindexed = excluded.unindexed,
                time_dependent = excluded.time_dependent, terms = excluded.terms, deleted_at = excluded.deleted_at";
        let outdated = self.outdated;
        self.run_rows(sql, rows).await?;
        // No cache can have the rule of a new subscription.
        if records.iter().all(|record| self.is_new(record.id)) {
            self.outdated = outdated;
        }
        let mut ended: BTreeMap<(Id, bool), Vec<Id>> = BTreeMap::new();
        for record in records.iter().filter(|record| !record.is_active()) {
            let key = (record.owner, record.deleted_at.is_some());
            ended.entry(key).or_default().push(record.id);
        }
        for ((owner, is_deleted), subscriptions) in ended {
            let reason = match is_deleted {
                true => WithdrawalReason::Deleted,
                false => WithdrawalReason::Paused,
            };
            let incidents = self.unclosed_incidents(owner, Some(&subscriptions)).await?;
            self.withdraw_inactive(owner, &incidents, reason, now)
                .await?;
        }
        Ok(())
    }

    /// It raises no version, since a name changes nothing that would have to catch up.
    pub async fn rename_subscription(&mut self, id: Id, name: &str) -> Result<()> {
        let sql = "UPDATE subscriptions SET name = $2 WHERE id = $1";
        self.run(sql, &[&id, &name]).await
    }

    /// Makes an owner's subscriptions catch up again, after a change to their recipients or
    /// permissions.
    pub async fn renew_subscriptions_of(&mut self, owner: Id) -> Result<()> {
        let version = self.next_version();
        let sql = "UPDATE subscriptions SET version = $2 WHERE owner = $1 AND deleted_at IS NULL";
        self.run(sql, &[&owner, &version]).await
    }

    /// Triggers renegotiation of an owner's expectations, after a change to the pace of their reports.
    pub(in crate::store) async fn renew_expectations_of(&mut self, owner: Id) -> Result<()> {
        let sql = "SELECT id FROM subscriptions WHERE expectations IS NOT NULL AND owner = $1 AND deleted_at IS NULL";
        let ids: Vec<Id> = self.values(sql, &[&owner]).await?;
        if ids.is_empty() {
            return Ok(());
        }
        let version = self.next_version();
        let sql = "UPDATE subscriptions SET version = $1 WHERE id IN (…)";
        self.run_in(sql, &[&version], &ids).await
    }

    /// Takes a channel off its owner's subscriptions.
    pub async fn drop_channel_from_subscriptions(&mut self, owner: Id, channel: Id) -> Result<()> {
        for list in ["channels", "escalate_channels"] {
            let sql = format!(
                "UPDATE subscriptions SET {list} = trim(replace(' ' || {list} || ' ', $2, ' '))
                 WHERE owner = $1 AND deleted_at IS NULL AND ' ' || {list} || ' ' LIKE '%' || $2 || '%'"
            );
            self.run(&sql, &[&owner, &format!(" {channel} ")]).await?;
        }
        let sql = "SELECT * FROM subscriptions WHERE owner = $1 AND deleted_at IS NULL AND levels LIKE $2";
        for mut record in
            (self.all::<SubscriptionRecord>(sql, &[&owner, &format!("%{channel}%")])).await?
        {
            let levels = &mut record.settings.levels;
            (levels.iter_mut()).for_each(|level| level.channels.retain(|one| *one != channel));
            let sql = "UPDATE subscriptions SET levels = $2 WHERE id = $1";
            self.run(sql, &[&record.id, &*levels]).await?;
        }
        Ok(())
    }

    pub(in crate::store) fn next_version(&mut self) -> Id {
        self.counters.subscriptions_version = self.next_id();
        self.counters.subscriptions_version
    }
}

//! `blind` and `resumed`: notifying subscribers when silence stops meaning that all is well, and
//! when it does again.

use std::collections::{BTreeMap, BTreeSet};

use super::changeset::{Changeset, Ids};
use super::detail::Detail;
use super::reporting::Frequency;
use super::rule::Rule;
use super::source::SourceRecord;
use crate::model::columns::{self, LostColumn};
use crate::model::{Id, Mode, NoticeKind, Span, Time};

/// Data that subscribers can't see: a whole source, or one column of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Outage {
    pub event_type: String,
    /// The name of the source, or of an incomplete aggregate.
    pub source: String,
    /// The lost column's name, or the `group.by` whose value its things have lost. Empty if the whole source
    /// is out.
    pub field: String,
}

/// A channel that has been sent `blind`, and the subscription in whose name.
#[derive(Clone, Copy)]
pub(crate) struct BlindChannel {
    pub channel: Id,
    pub subscription: Id,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Visibility {
    Visible,
    Blind,
    /// Whatever subscribers were last told still stands.
    Unchanged,
}

/// Whether other sources can make up for this one, so that it matters whether they do.
pub(crate) fn may_be_covered(source: &SourceRecord) -> bool {
    source.mode == Mode::State && source.is_configured() && !source.is_healthy()
}

/// The outages that a source has or may have had, each with its present state. `is_covered` says
/// that the source has things, and that healthy sources report them all.
pub(crate) fn of_source(
    source: &SourceRecord,
    is_covered: bool,
    now: Time,
) -> impl Iterator<Item = (Outage, Visibility)> {
    let since = move |since: Option<Time>| match since {
        _ if !source.is_configured() => Visibility::Unchanged,
        Some(since) if since + source.blind_after <= now => Visibility::Blind,
        Some(_) => Visibility::Unchanged,
        None => Visibility::Visible,
    };
    let outage = |field: &str| Outage {
        event_type: source.event_type.clone(),
        source: source.name.clone(),
        field: field.to_owned(),
    };
    let is_replaced = may_be_covered(source) && is_covered;
    let is_out = !source.is_healthy() && !is_replaced;
    let whole = (outage(""), since(is_out.then_some(source.health.since)));
    let mut columns: BTreeMap<&str, Option<Time>> = BTreeMap::new();
    for (text, lost_at) in &source.columns {
        let latest = columns.entry(columns::name(text)).or_default();
        *latest = (*latest).max(*lost_at);
    }
    let columns = columns.into_iter();
    std::iter::once(whole).chain(columns.map(move |(name, lost_at)| (outage(name), since(lost_at))))
}

impl Outage {
    /// When the source's data, or its column, was last known to be good.
    pub fn since(&self, source: &SourceRecord) -> Option<Time> {
        match self.field.as_str() {
            "" => Some(source.health.out_since()),
            column => source.column_lost_at(column),
        }
    }

    /// The column of this outage, with its paths if its source is among `sources` and still lacks it.
    pub fn column(&self, sources: &[SourceRecord]) -> LostColumn {
        let own = sources
            .iter()
            .filter(|one| (&one.name, &one.event_type) == (&self.source, &self.event_type));
        let mut lost = own.flat_map(SourceRecord::lost_columns);
        (lost.find(|column| column.name == self.field))
            .unwrap_or_else(|| LostColumn::named(&self.field))
    }

    /// Whether a subscription could have been notified of the missing data. One without a type is
    /// taken to read another type's column if it names that type, and not this one.
    pub fn affects(&self, rule: &Rule, column: &LostColumn, all_types: &BTreeSet<&str>) -> bool {
        let is_of_type = || {
            rule.event_type.is_some()
                || rule.mentions(&self.event_type)
                || !all_types.iter().any(|other| rule.mentions(other))
        };
        rule.covers(&self.event_type)
            && rule.access.may_read_thing(&self.event_type, &self.source)
            && rule.covers_source(&self.source)
            && (self.field.is_empty()
                || (rule.reads(column) && is_of_type())
                || rule
                    .group
                    .as_ref()
                    .is_some_and(|group| group.by == self.field))
    }

    /// One `blind` notice for each channel of the affected rules that has not had one.
    pub fn notify_blind(
        &self,
        mut rules: Vec<Rule>,
        since: Option<Time>,
        notified: &[BlindChannel],
        ids: &mut Ids,
    ) -> Changeset<'_> {
        // Of a channel's subscriptions, use the one whose notices wait the shortest.
        rules.sort_by_key(|rule| match rule.pace.frequency {
            frequency if rule.pace.hours.is_some() => (2, frequency),
            Some(Frequency::Every(pause)) if pause < Span::minutes(1) => (0, rule.pace.frequency),
            frequency => (1, frequency),
        });
        let mut channels: BTreeSet<Id> = notified.iter().map(|one| one.channel).collect();
        let audience = rules
            .iter()
            .flat_map(|rule| rule.channels.iter().map(move |channel| (*channel, rule)))
            .filter(|(channel, _)| channels.insert(*channel));
        self.announce(NoticeKind::Blind, since, &Vec::from_iter(audience), ids)
    }

    /// `resumed` for exactly the channels that were sent `blind`, even if their subscriptions are no
    /// longer among the active `rules`.
    pub fn notify_resumed(
        &self,
        rules: Vec<Rule>,
        notified: &[BlindChannel],
        ids: &mut Ids,
    ) -> Changeset<'_> {
        let inactive = notified.iter().map(|one| Rule {
            id: one.subscription,
            ..Rule::default()
        });
        let rules: BTreeMap<Id, Rule> = inactive.chain(rules).map(|rule| (rule.id, rule)).collect();
        let audience = notified
            .iter()
            .map(|one| (one.channel, &rules[&one.subscription]));
        self.announce(NoticeKind::Resumed, None, &Vec::from_iter(audience), ids)
    }

    fn announce(
        &self,
        kind: NoticeKind,
        since: Option<Time>,
        audience: &[(Id, &Rule)],
        ids: &mut Ids,
    ) -> Changeset<'_> {
        let detail = Detail {
            source: Some(self.source.clone()),
            field: Some(self.field.clone()).filter(|field| !field.is_empty()),
            since,
            ..Detail::default()
        };
        let about = (&*self.event_type, &*self.source);
        Changeset::announcement(kind, about, &detail, audience, ids)
    }
}

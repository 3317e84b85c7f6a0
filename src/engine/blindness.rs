//! `blind` and `resumed`: telling subscribers when their silence stops meaning that all is well,
//! and when it does again.

use std::collections::{BTreeMap, BTreeSet};

use super::changeset::{Changeset, Ids};
use super::detail::Detail;
use super::reporting::Frequency;
use super::rule::Rule;
use super::source::SourceRecord;
use crate::model::{Id, NoticeKind, Span, Time};

/// Whether the sources of one event type deliver.
#[derive(Debug, PartialEq)]
pub(crate) enum Visibility<'a> {
    /// This source is healthy, and has delivered a view.
    Clear(&'a SourceRecord),
    /// Every source has been out for its `blind_after`. This one failed last.
    Blind(&'a SourceRecord),
    Uncertain,
}

/// A channel that has been sent `blind`, and the subscription in whose name.
#[derive(Clone, Copy)]
pub(crate) struct BlindChannel {
    pub channel: Id,
    pub subscription: Id,
}

pub(crate) fn visibility<'a>(
    sources: &'a [SourceRecord],
    event_type: &str,
    now: Time,
) -> Visibility<'a> {
    let sources = sources
        .iter()
        .filter(|source| source.is_configured() && source.event_type == event_type);
    let delivers =
        |source: &&SourceRecord| source.is_healthy() && source.health.last_view_at.is_some();
    let is_out = |source: &SourceRecord| {
        !source.is_healthy() && source.health.since + source.blind_after <= now
    };
    match sources.clone().find(delivers) {
        Some(source) => Visibility::Clear(source),
        None if sources.clone().all(is_out) => sources
            .max_by_key(|source| source.health.since)
            .map_or(Visibility::Uncertain, Visibility::Blind),
        None => Visibility::Uncertain,
    }
}

/// One `blind` notice for each channel of these rules that has not had one.
pub(crate) fn notify_blind<'a>(
    source: &'a SourceRecord,
    mut rules: Vec<Rule>,
    notified: &[BlindChannel],
    ids: &mut Ids,
) -> Changeset<'a> {
    // Of a channel's subscriptions, use the one whose notices wait the shortest.
    rules.sort_by_key(|rule| match rule.pace.frequency {
        Some(Frequency::Every(pause)) if pause < Span::minutes(1) => (0, rule.pace.frequency),
        frequency => (1, frequency),
    });
    let mut channels: BTreeSet<Id> = notified.iter().map(|one| one.channel).collect();
    let audience = rules
        .iter()
        .flat_map(|rule| rule.channels.iter().map(move |channel| (*channel, rule)))
        .filter(|(channel, _)| channels.insert(*channel));
    announce(NoticeKind::Blind, source, &Vec::from_iter(audience), ids)
}

/// `resumed` for exactly the channels that were sent `blind`, even if their subscriptions are no
/// longer among the active `rules`.
pub(crate) fn notify_resumed<'a>(
    source: &'a SourceRecord,
    rules: Vec<Rule>,
    notified: &[BlindChannel],
    ids: &mut Ids,
) -> Changeset<'a> {
    let inactive = notified.iter().map(|one| Rule {
        id: one.subscription,
        ..Rule::default()
    });
    let rules: BTreeMap<Id, Rule> = inactive.chain(rules).map(|rule| (rule.id, rule)).collect();
    let audience = notified
        .iter()
        .map(|one| (one.channel, &rules[&one.subscription]));
    announce(NoticeKind::Resumed, source, &Vec::from_iter(audience), ids)
}

fn announce<'a>(
    kind: NoticeKind,
    source: &'a SourceRecord,
    audience: &[(Id, &Rule)],
    ids: &mut Ids,
) -> Changeset<'a> {
    let detail = Detail {
        source: Some(source.name.clone()),
        ..Detail::default()
    };
    let about = (&*source.event_type, &*source.name);
    Changeset::announcement(kind, about, &detail, audience, ids)
}

//! Warnings about valid subscriptions that may never notify anyone: a misspelt type or field, no
//! active channel, or an escalation that can't work.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::things::Explorer;
use super::{Result, Services, access};
use crate::delivery::NoticeTemplates;
use crate::engine::group::GroupRecord;
use crate::engine::reporting::Profile;
use crate::engine::{Escalation, GONE_TYPE, Language};
use crate::explain::builder::{Analyzer, Fields};
use crate::model::wording::{duration, grouped};
use crate::model::{Id, Mode, Receiver, nearest};
use crate::store::{Channel, ChannelState, Db, Page, Subscription, SubscriptionRecord, User};
use crate::xml;
use crate::xpath::Moment;

/// The time that one request may spend on checking types and fields.
const TIME_LIMIT: Duration = Duration::from_secs(1);
/// Values differ among a bulk save's subscriptions, so only the first of each type get theirs checked.
const MAX_VALUE_CHECKS: usize = 100;
const MAX_NAMES: usize = 5;
const GROUP_ADVICE: &str =
    " It reads the group, and not its members: use //Group/@Name, @Matching or @Total.";

/// The warnings of each record, in order. It never fails, because the records are saved already:
/// a check that can't finish within [`TIME_LIMIT`] is left out.
pub(crate) async fn of_saved(
    services: &Services,
    user: &User,
    records: &[SubscriptionRecord],
) -> Vec<Vec<String>> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut warnings = vec![Vec::new(); records.len()];
    let check = async {
        warnings = of_channels(services, user, records).await?;
        check_names(services, user, records, &mut warnings, deadline).await
    };
    if let Ok(Err(error)) = tokio::time::timeout_at(deadline.into(), check).await {
        tracing::warn!(%error, "saved subscriptions could not be checked for mistakes");
    }
    warnings
}

/// Like [`of_saved`], but with only the cheap checks of the channels.
pub(crate) async fn of_channels(
    services: &Services,
    user: &User,
    records: &[SubscriptionRecord],
) -> Result<Vec<Vec<String>>> {
    let named = records.iter().flat_map(|record| &record.settings.channels);
    let named = Vec::from_iter(HashSet::<Id>::from_iter(named.copied()));
    let mut db = services.store.read().await?;
    let active = active(db.channels_by_id(&named).await?);
    let owners = access::owners(&mut db, user).await?;
    let access = db.access_of_each(&owners).await?;
    let check = |record: &SubscriptionRecord| {
        let is_hidden_from_team = record.settings.event_type.as_ref().is_some_and(|name| {
            let of_owner = access.get(&record.owner);
            access::may_read_type(user, name)
                && of_owner.is_some_and(|one| !one.may_read_type(name))
        });
        let of_levels = record
            .settings
            .levels
            .iter()
            .flat_map(|level| &level.channels);
        let mut channels = record.settings.channels.iter().chain(of_levels);
        let is_silent = !channels.any(|id| active.contains(id));
        let warning = "channels: it has no active channel, so it tells nobody.";
        let of_type = "type: a member of the team may not read it, so it matches nothing.";
        let found = [(is_silent, warning), (is_hidden_from_team, of_type)].into_iter();
        let found = found.filter(|(holds, _)| *holds);
        Vec::from_iter(found.map(|(_, warning)| warning.to_owned()))
    };
    let mut warnings = Vec::from_iter(records.iter().map(check));
    let settings = Vec::from_iter(records.iter().map(|record| &record.settings));
    drop(db);
    let of_escalations = of_escalations(services, user, &settings).await?;
    for (warnings, found) in warnings.iter_mut().zip(of_escalations) {
        warnings.extend(found.iter().map(|text| format!("escalate: {text}")));
    }
    Ok(warnings)
}

/// For each subscription, saved or not, why its escalation would not come as its owner expects.
pub(crate) async fn of_escalations(
    services: &Services,
    user: &User,
    subscriptions: &[&Subscription],
) -> Result<Vec<Vec<String>>> {
    let escalating = subscriptions.iter().filter(|one| one.escalate.is_some());
    let teams = BTreeSet::from_iter(escalating.map(|one| one.team));
    if teams.is_empty() {
        return Ok(vec![Vec::new(); subscriptions.len()]);
    }
    let (mut db, mut by_team) = (services.store.read().await?, HashMap::new());
    let owners = access::owners(&mut db, user).await?;
    for team in teams {
        if let Ok(owner) = access::choose_owner(user, &owners, team) {
            let channels = db.channels_of(owner, Page::ALL).await?.into_iter();
            let active = channels.filter(|channel| channel.state == ChannelState::Active);
            let receivers = HashMap::from_iter(active.map(|one| (one.id, one.kind.receiver())));
            by_team.insert(team, (db.owner(owner).await?.profile, receivers));
        }
    }
    let sources = db.sources().await?;
    let is_told_once = |settings: &Subscription| {
        let event_type = settings.event_type.as_deref().unwrap_or_default();
        let modes = sources.iter().filter(|one| one.event_type == event_type);
        let modes = Vec::from_iter(modes.map(|source| source.mode));
        let is_stream = modes.contains(&Mode::Stream) && !modes.contains(&Mode::State);
        event_type == GONE_TYPE
            || (is_stream && access::may_read_type(user, event_type))
            || (settings.compile(&services.language))
                .is_ok_and(|xpath| xpath.moments().contains(&Moment::Previous))
    };
    let check = |settings: &&Subscription| match by_team.get(&settings.team) {
        Some(_) if settings.escalate.is_some() && is_told_once(settings) => {
            vec!["news, changes and disappearances are told once and need no acknowledgement, so it never escalates.".to_owned()]
        }
        Some((profile, receivers)) => check_escalation(settings, *profile, receivers),
        None => Vec::new(),
    };
    Ok(subscriptions.iter().map(check).collect())
}

/// `profile` is the owner's, and `receivers` has the owner's active channels.
fn check_escalation(
    settings: &Subscription,
    profile: Profile,
    receivers: &HashMap<Id, Receiver>,
) -> Vec<String> {
    let Some(Escalation { after, channels }) = &settings.escalate else {
        return Vec::new();
    };
    let mut found = Vec::new();
    if !channels.iter().any(|id| receivers.contains_key(id)) {
        found.push("no channel to escalate to is active, so it escalates to nobody.".to_owned());
    }
    if channels.iter().any(|id| settings.channels.contains(id)) {
        found.push("a channel to escalate to is also told from the start, and so gets no second notice. Choose each channel only once.".to_owned());
    }
    let frequency = settings.frequency.unwrap_or(profile.frequency).period();
    // Pagers ignore the frequency.
    let waits = |id: &Id| receivers.get(id).is_some_and(|one| *one != Receiver::Pager);
    if frequency > *after && settings.channels.iter().chain(channels).any(waits) {
        found.push(format!(
            "reports may wait for {}, so it may escalate late, or before anyone is told. Send reports at least every {}.",
            duration(frequency),
            duration(*after)
        ));
    }
    found
}

/// Names the subscriptions that have no active channel to notify or to escalate to, once `channel`
/// is deleted.
pub(super) async fn of_deletion(db: &mut Db, channel: &Channel) -> Result<Vec<String>> {
    let mut others = active(db.channels_of(channel.owner, Page::ALL).await?);
    others.remove(&channel.id);
    let is_last =
        |ids: &[Id]| ids.contains(&channel.id) && !ids.iter().any(|id| others.contains(id));
    let (mut silent, mut unescalated) = (Vec::new(), Vec::new());
    for SubscriptionRecord { settings, .. } in db
        .subscriptions_with_channel(channel.owner, channel.id)
        .await?
    {
        if is_last(&settings.channels) {
            silent.push(settings.name);
        } else if settings.escalate.is_some_and(|to| is_last(&to.channels)) {
            unescalated.push(settings.name);
        }
    }
    let describe = |(names, effect): (Vec<String>, &str)| {
        let listed = names[..names.len().min(MAX_NAMES)].join("”, “");
        let rest = match names.len().saturating_sub(MAX_NAMES) {
            0 => String::new(),
            count => format!(" and {} more", grouped(count)),
        };
        (!names.is_empty()).then(|| {
            format!("“{listed}”{rest} will {effect} nobody until you choose another channel.")
        })
    };
    let groups = [(silent, "tell"), (unescalated, "escalate to")];
    Ok(groups.into_iter().filter_map(describe).collect())
}

fn active(mut channels: Vec<Channel>) -> BTreeSet<Id> {
    channels.retain(|channel| channel.state == ChannelState::Active);
    channels.iter().map(|channel| channel.id).collect()
}

/// Adds the warnings about unknown types and fields, until `deadline`.
async fn check_names(
    services: &Services,
    user: &User,
    records: &[SubscriptionRecord],
    warnings: &mut [Vec<String>],
    deadline: Instant,
) -> Result<()> {
    let mut by_type: BTreeMap<Option<&str>, Vec<_>> = BTreeMap::new();
    for (SubscriptionRecord { settings, .. }, warnings) in records.iter().zip(warnings) {
        let of_type = by_type.entry(settings.event_type.as_deref()).or_default();
        of_type.push((settings, warnings));
    }
    // This type has no source, and no stored things to check against.
    by_type.remove(&Some(GONE_TYPE));
    let explorer = Explorer::new(services, user).await?;
    for (mut event_type, mut subscriptions) in by_type {
        if Instant::now() > deadline {
            break;
        }
        if let Some(name) = event_type.filter(|name| explorer.named(name).is_err()) {
            // The fields are checked against the type that was probably meant.
            event_type = nearest(name, explorer.types.iter().map(|known| &*known.name));
            let guess = event_type.map(|likely| format!(" Did you mean {likely}?"));
            let warning = format!(
                "type: no source has the type {name}.{}",
                guess.unwrap_or_default()
            );
            for (_, warnings) in &mut subscriptions {
                warnings.push(warning.clone());
            }
            if event_type.is_none() {
                continue;
            }
        }
        let sources = explorer
            .selected(event_type)
            .flat_map(|known| &known.source_names);
        let sources: HashSet<&String> = sources.collect();
        for (settings, warnings) in &mut subscriptions {
            let unknown = settings.sources.iter().find(|name| !sources.contains(name));
            warnings.extend(
                unknown.map(|name| format!("sources: no source of its type is named {name}.")),
            );
        }
        let fields = explorer.fields(event_type).await?;
        tokio::task::block_in_place(|| {
            check_fields(&services.language, &fields, subscriptions, deadline);
        });
    }
    Ok(())
}

fn check_fields(
    language: &Language,
    fields: &Fields,
    subscriptions: Vec<(&Subscription, &mut Vec<String>)>,
    deadline: Instant,
) {
    // Generated subscriptions mostly differ only in their literals, and so share their paths.
    let (mut by_shape, group_fields) = (HashMap::new(), group_fields(language));
    for (position, (settings, warnings)) in subscriptions.into_iter().enumerate() {
        if Instant::now() >= deadline {
            break;
        }
        let templates = NoticeTemplates::parse(language, settings);
        let in_templates = templates
            .iter()
            .flat_map(NoticeTemplates::event_expressions);
        for (key, text) in settings.expressions().chain(in_templates) {
            let reads_group =
                settings.group.is_some() && !matches!(key, "xpath" | "restore_when" | "group.by");
            let (fields, advice) = match reads_group {
                true => (&group_fields, GROUP_ADVICE),
                false => (fields, ""),
            };
            let analyze = |check: fn(&Analyzer, &Fields) -> Vec<String>| {
                let xpath = language.parse(text, &settings.namespaces, settings.strict);
                xpath.map_or(Vec::new(), |xpath| check(&Analyzer::new(xpath), fields))
            };
            let shape = (
                without_literals(text),
                &settings.namespaces,
                settings.strict,
                reads_group,
            );
            let mut found = by_shape
                .entry(shape)
                .or_insert_with(|| analyze(Analyzer::unknown_paths))
                .clone();
            if key == "xpath" && position < MAX_VALUE_CHECKS {
                found.extend(analyze(Analyzer::unlikely_values));
            }
            for warning in found.iter().map(|hint| format!("{key}: {hint}{advice}")) {
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
        }
    }
}

/// The fields of a group's event.
fn group_fields(language: &Language) -> Fields {
    let (xml, mut fields) = (GroupRecord::default().event([""]), Fields::default());
    if let Ok(event) = xml::read::parse(&xml, &language.limits) {
        fields.learn(&event);
    }
    fields
}

/// An expression without its numbers and the contents of its strings.
fn without_literals(expression: &str) -> String {
    let (mut quote, mut in_name) = (None, false);
    let keep = |&c: &char| {
        if let Some(open) = quote {
            quote = Some(open).filter(|open| *open != c);
            return false;
        }
        quote = Some(c).filter(|c| "'\"".contains(*c));
        let is_digit = c.is_ascii_digit() || c == '.';
        in_name =
            !c.is_ascii() || c.is_alphabetic() || c == '_' || in_name && (is_digit || c == '-');
        in_name || !c.is_ascii_digit()
    };
    expression.chars().filter(keep).collect()
}

#[cfg(test)]
mod tests {
    use super::without_literals;

    #[test]
    fn digits_in_names_are_part_of_the_shape() {
        let shape = without_literals(r#"//Host[@name = "it's"][load-15 > 80 or cpu2 = '3']"#);
        assert_eq!(shape, r#"//Host[@name = "][load-15 >  or cpu2 = ']"#);
    }
}
